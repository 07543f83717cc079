# The whole video pipeline on a CPU, on the synthetic clips that tools/make_synthetic_clips.py composes.
_base_ = '../_base_/models/resnet50_ten-crop.py'
model = dict(
    classifier=dict(
        backbone=dict(depth=18, init_cfg=dict(checkpoint='hf://timm/resnet18.a1_in1k')),
        head=dict(in_channels=512, num_classes=17, loss=dict(type='hcl_mm.DifficultyWeightedLoss')),
    )
)
custom_hooks = [
    dict(type='hcl_mm.BindingHook'),
    dict(type='hcl_mm.DifficultyHook', norms='wordnet', extractor=dict(model='resnet18.a1_in1k', size=64, frames=3)),
]
train_pipeline = [
    dict(type='hcl_mm.LoadRandomFrame'),
    dict(type='RandomResizedCrop', scale=96, crop_ratio_range=(0.6, 1.0)),
    dict(type='RandomFlip', prob=0.5),
    dict(type='PackInputs'),
]
test_pipeline = [
    dict(type='hcl_mm.LoadKeyframes', count=10),
    dict(
        type='hcl_mm.EachFrame', transforms=[dict(type='ResizeEdge', scale=110), dict(type='CenterCrop', crop_size=96)]
    ),
    dict(type='PackInputs'),
]
root = 'data/ucmerced_clips'
clips = dict(type='hcl_mm.VideoKeyframeDataset', data_root=f'{root}/clips', classes=f'{root}/classes.txt')
train_dataloader = dict(
    batch_size=14, num_workers=1, dataset=dict(clips, ann_file=f'{root}/train.csv', pipeline=train_pipeline)
)
val_dataloader = dict(num_workers=1, dataset=dict(clips, ann_file=f'{root}/val.csv', pipeline=test_pipeline))
test_dataloader = dict(num_workers=1, dataset=dict(clips, ann_file=f'{root}/test.csv', pipeline=test_pipeline))
optim_wrapper = dict(optimizer=dict(lr=0.01))
train_cfg = dict(max_iters=150)
