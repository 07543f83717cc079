# A short fine-tune that fits a CPU: a CIFAR-100 subset in class folders, at 64 pixels, under its 20 superclasses.
_base_ = ['../_base_/models/resnet18.py', '../_base_/datasets/images.py', '../_base_/default_runtime.py']
model = dict(head=dict(type='LinearClsHead', num_classes=100, loss=dict(type='CrossEntropyLoss')))

images = dict(type='hcl_mm.ImageFolderDataset', hierarchy='data/cifar100_subset/classes.csv')
test_pipeline = [dict(type='hcl_mm.LoadImage'), dict(type='Resize', scale=(64, 64)), dict(type='PackInputs')]
train_pipeline = [*test_pipeline[:2], dict(type='RandomFlip', prob=0.5), dict(type='PackInputs')]
train_images = dict(images, data_root='data/cifar100_subset/train')
train_dataloader = dict(num_workers=0, dataset=dict(train_images, split='train', pipeline=train_pipeline))
val_dataloader = dict(num_workers=0, dataset=dict(train_images, split='val', pipeline=test_pipeline))
test_dataloader = dict(
    num_workers=0, dataset=dict(images, data_root='data/cifar100_subset/test', pipeline=test_pipeline)
)
val_evaluator = [
    dict(type='Accuracy'),
    dict(type='hcl_mm.HierarchicalMetric', decoders=['best_leaf', 'top_down', 'conditional_risk', 'back_off']),
]
test_evaluator = val_evaluator

# These weights have large norms in the deep stages, which SGD hardly moves at the head's rate.
stages = {'backbone.layer1': dict(lr_mult=5), **{f'backbone.layer{n}': dict(lr_mult=20) for n in (2, 3, 4)}}
optim_wrapper = dict(
    optimizer=dict(type='SGD', lr=0.025, momentum=0.9, weight_decay=1e-4),
    paramwise_cfg=dict(custom_keys=stages),
)
param_scheduler = [
    dict(type='LinearLR', start_factor=0.04, by_epoch=False, end=40),
    dict(type='CosineAnnealingLR', by_epoch=False, begin=40),
]
train_cfg = dict(by_epoch=True, max_epochs=3)
val_cfg = dict()
test_cfg = dict()
