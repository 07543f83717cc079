_base_ = 'ce_resnet18_cifar100-subset.py'
model = dict(head=dict(loss=dict(type='hcl_mm.HierarchicalCurriculumLoss')))
custom_hooks = [dict(type='hcl_mm.CurriculumHook')]
