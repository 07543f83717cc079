# The paper's pipeline, cut down to fit a CPU: ResNet-18, 96 pixels, 300 iterations at a higher rate.
_base_ = 'weighted_resnet50_ucmerced.py'
model = dict(
    classifier=dict(
        backbone=dict(depth=18, init_cfg=dict(checkpoint='hf://timm/resnet18.a1_in1k')), head=dict(in_channels=512)
    )
)
custom_hooks = [
    dict(type='hcl_mm.BindingHook'),
    dict(type='hcl_mm.DifficultyHook', extractor=dict(model='resnet18.a1_in1k', size=160)),
]
train_pipeline, test_pipeline = _base_.train_pipeline, _base_.test_pipeline
train_pipeline[1].update(scale=96, crop_ratio_range=(0.5, 1.0))
test_pipeline[1].update(scale=110)
test_pipeline[2].update(crop_size=96)
train_dataloader = dict(num_workers=0, dataset=dict(pipeline=train_pipeline))
val_dataloader = dict(num_workers=0, dataset=dict(pipeline=test_pipeline))
test_dataloader = val_dataloader.copy()
optim_wrapper = dict(optimizer=dict(lr=0.01))
train_cfg = dict(max_iters=300)
