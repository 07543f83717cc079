# The paper's iNaturalist setting. The 2017 files have no taxonomy, so their species are placed in 2018's.
_base_ = ['../_base_/models/resnet18.py', '../_base_/datasets/images.py', '../_base_/default_runtime.py']
model = dict(
    head=dict(
        type='hcl_mm.HierarchicalClsHead', num_classes='auto', loss=dict(type='hcl_mm.HierarchicalCurriculumLoss')
    )
)
custom_hooks = [dict(type='hcl_mm.CurriculumHook', share=0.4, release=None, handover=None)]

images = dict(
    type='hcl_mm.INaturalistDataset',
    data_root='data/inaturalist/2017',
    group='Reptilia',
    taxonomy='data/inaturalist/2018/categories.json',
)
train_pipeline = [
    dict(type='hcl_mm.LoadImage'),
    dict(type='RandomResizedCrop', scale=224),
    dict(type='RandomFlip', prob=0.5),
    dict(type='PackInputs'),
]
test_pipeline = [
    dict(type='hcl_mm.LoadImage'),
    dict(type='ResizeEdge', scale=256),
    dict(type='CenterCrop', crop_size=224),
    dict(type='PackInputs'),
]
# The official test labels are not public, so the official validation file is the test data.
train_file, test_file = 'data/inaturalist/2017/train2017.json', 'data/inaturalist/2017/val2017.json'
train_dataloader = dict(dataset=dict(images, ann_file=train_file, split='train', pipeline=train_pipeline))
val_dataloader = dict(dataset=dict(images, ann_file=train_file, split='val', pipeline=test_pipeline))
test_dataloader = dict(dataset=dict(images, ann_file=test_file, pipeline=test_pipeline))
val_evaluator = [dict(type='hcl_mm.HierarchicalMetric')]
test_evaluator = val_evaluator

optim_wrapper = dict(optimizer=dict(type='Adam', lr=1e-5))
train_cfg = dict(by_epoch=True, max_epochs=100, val_interval=5)  # the paper gives no length
val_cfg = dict()
test_cfg = dict()
