_base_ = 'bce_mlp_imclef07d.py'
model = dict(head=dict(loss=dict(type='hcl_mm.HierarchicalCurriculumLoss')))
custom_hooks = [dict(type='hcl_mm.CurriculumHook', share=0.4, release=None, handover=None)]
