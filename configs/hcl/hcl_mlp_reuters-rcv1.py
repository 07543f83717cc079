_base_ = 'bce_mlp_reuters-rcv1.py'
model = dict(head=dict(loss=dict(type='hcl_mm.HierarchicalCurriculumLoss')))
custom_hooks = [dict(type='hcl_mm.CurriculumHook', share=0.4, release=None, handover=None)]
