# The paper's raw weights, from all four factors, measured before training.
_base_ = 'bce_resnet50_corel5k.py'
model = dict(classifier=dict(head=dict(loss=dict(type='hcl_mm.DifficultyWeightedLoss'))))
custom_hooks = [dict(type='hcl_mm.BindingHook'), dict(type='hcl_mm.DifficultyHook', normalize=False)]
