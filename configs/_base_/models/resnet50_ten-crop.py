# The difficulty paper's pipeline: ResNet-50, its augmentation, and the mean of ten crops. It gives no jitter strengths.
_base_ = ['../datasets/images.py', '../schedules/sgd_difficulty_paper.py', '../default_runtime.py']
model = dict(
    type='hcl_mm.MultiViewClassifier',
    classifier=dict(
        type='ImageClassifier',
        backbone=dict(
            type='ResNet', depth=50, init_cfg=dict(type='Pretrained', checkpoint='hf://timm/resnet50.a1_in1k')
        ),
        neck=dict(type='GlobalAveragePooling'),
        head=dict(type='MultiLabelLinearClsHead', in_channels=2048, loss=dict(type='hcl_mm.BCELoss')),
    ),
)
train_pipeline = [
    dict(type='hcl_mm.LoadImage'),
    dict(type='RandomResizedCrop', scale=224),
    dict(type='RandomFlip', prob=0.5),
    dict(type='hcl_mm.ColorJitter', brightness=0.4, contrast=0.4, saturation=0.4, hue=0.1),
    dict(type='PackInputs'),
]
test_pipeline = [
    dict(type='hcl_mm.LoadImage'),
    dict(type='ResizeEdge', scale=256),
    dict(type='hcl_mm.TenCrop', crop_size=224),
    dict(type='PackInputs'),
]
train_dataloader = dict(batch_size=28, sampler=dict(type='InfiniteSampler'), dataset=dict(pipeline=train_pipeline))
val_dataloader = dict(batch_size=4, dataset=dict(pipeline=test_pipeline))
test_dataloader = val_dataloader.copy()
val_evaluator = [dict(type='hcl_mm.RankingMetric')]
test_evaluator = val_evaluator
default_hooks = dict(checkpoint=dict(by_epoch=False, interval=10_000))
log_processor = dict(by_epoch=False)
