# Frozen ResNet-18 features of multi-label UC Merced, which has no official split: a seeded 7:1:2 one.
_base_ = 'features.py'
features = dict(
    type='hcl_mm.CachedFeatureDataset',
    extractor=dict(model='resnet18.a1_in1k', size=160),
    dataset=dict(
        type='hcl_mm.LabelTableDataset',
        ann_file='data/ucmerced_multilabel/LandUse_Multilabeled.txt',
        data_root='data/ucmerced_multilabel/Images',
    ),
    val_share=0.1,
    test_share=0.2,
)
train_dataloader = dict(dataset=dict(features, split='train'))
val_dataloader = dict(dataset=dict(features, split='val'))
test_dataloader = dict(dataset=dict(features, split='test'))
val_evaluator = [dict(type='hcl_mm.RankingMetric')]
test_evaluator = val_evaluator
