# For MMSegmentation: a light head on frozen DINOv2 patch features, which trains on a CPU. See README.md beside it.
default_scope = 'mmseg'
root = '{{$HCL_MM_DATA:data}}/garments'
height, width, patch = 336, 224, 14

model = dict(
    type='EncoderDecoder',
    data_preprocessor=dict(
        type='SegDataPreProcessor',
        mean=[123.675, 116.28, 103.53],
        std=[58.395, 57.12, 57.375],
        bgr_to_rgb=True,
        size=(height, width),
    ),
    backbone=dict(type='hcl_mm.mmseg.FrozenBackbone', name='facebook/dinov2-small', size=(height, width), cache_gb=1),
    decode_head=dict(
        type='FCNHead',
        in_channels=384,
        in_index=0,
        channels=128,
        num_convs=1,
        kernel_size=1,
        concat_input=False,
        num_classes=59,
        loss_decode=dict(type='CrossEntropyLoss'),
    ),
    test_cfg=dict(mode='whole'),
)

# No step is random, so each photo goes through the backbone once.
loading = [
    dict(type='LoadImageFromFile'),
    dict(type='Resize', scale=(width, height), interpolation='area'),
    dict(type='LoadAnnotations'),
]
pack = dict(type='PackSegInputs')
photos = dict(type='BaseSegDataset', data_root=root, metainfo=dict(classes=f'{root}/classes.txt'))
train_dataloader = dict(
    batch_size=8,
    num_workers=0,
    sampler=dict(type='DefaultSampler', shuffle=True),
    dataset=dict(
        photos,
        data_prefix=dict(img_path='images/train', seg_map_path='masks/train'),
        pipeline=[*loading, dict(type='hcl_mm.mmseg.SampleMask', size=(height // patch, width // patch)), pack],
    ),
)
val_dataloader = dict(
    batch_size=1,
    num_workers=0,
    sampler=dict(type='DefaultSampler', shuffle=False),
    dataset=dict(
        photos,
        data_prefix=dict(img_path='images/val', seg_map_path='masks/val'),
        pipeline=[*loading, dict(type='hcl_mm.mmseg.SampleMask', size=(120, 80)), pack],
    ),
)
test_dataloader = dict(
    val_dataloader,
    dataset=dict(
        photos, data_prefix=dict(img_path='images/test', seg_map_path='masks/test'), pipeline=[*loading, pack]
    ),
)
val_evaluator = dict(type='IoUMetric')
test_evaluator = val_evaluator

optim_wrapper = dict(optimizer=dict(type='AdamW', lr=0.01, weight_decay=0.05, fused=True))
param_scheduler = [dict(type='CosineAnnealingLR', by_epoch=False)]
train_cfg = dict(by_epoch=True, max_epochs=5, val_interval=5)
val_cfg = dict()
test_cfg = dict()
default_hooks = dict(checkpoint=dict(type='CheckpointHook', interval=1, max_keep_ckpts=2))
randomness = dict(seed=0)
