# HCL to the end, with no handover, which gives the most consistent rankings. It trains on the whole training file.
_base_ = 'bce_mlp_imclef07d.py'
model = dict(head=dict(loss=dict(type='hcl_mm.HierarchicalCurriculumLoss')))
custom_hooks = [dict(type='hcl_mm.CurriculumHook', handover=None)]
train_dataloader = dict(dataset=dict(split=None))
val_cfg = val_dataloader = val_evaluator = None
