# The original annotation files have not been run. Each split is a list of clips beside a 0/1 matrix.
_base_ = '../_base_/models/resnet50_ten-crop.py'
model = dict(classifier=dict(head=dict(num_classes=94)))
train_pipeline = [dict(type='hcl_mm.LoadRandomFrame'), *_base_.train_pipeline[1:]]
test_pipeline = [
    dict(type='hcl_mm.LoadKeyframes', count=10),
    dict(type='hcl_mm.EachFrame', transforms=[dict(type='ResizeEdge', scale=256)]),
    dict(type='hcl_mm.TenCrop', crop_size=224),
    dict(type='PackInputs'),
]
data = dict(type='hcl_mm.VideoKeyframeDataset', data_root='data/www_crowd/clips', classes='data/www_crowd/classes.txt')
train_dataloader = dict(
    dataset=dict(
        data,
        ann_file='data/www_crowd/train_clips.txt',
        matrix='data/www_crowd/train_labels.txt',
        pipeline=train_pipeline,
    )
)
val_dataloader = dict(
    batch_size=1,
    dataset=dict(
        data, ann_file='data/www_crowd/val_clips.txt', matrix='data/www_crowd/val_labels.txt', pipeline=test_pipeline
    ),
)
test_dataloader = dict(
    batch_size=1,
    dataset=dict(
        data, ann_file='data/www_crowd/test_clips.txt', matrix='data/www_crowd/test_labels.txt', pipeline=test_pipeline
    ),
)
