# Frozen ResNet-18 features of Corel5k. A tenth of the official training part is held out for validation.
_base_ = 'features.py'
features = dict(type='hcl_mm.CachedFeatureDataset', extractor=dict(model='resnet18.a1_in1k', size=160))
images = dict(type='hcl_mm.Corel5kDataset', data_root='data/corel5k')
train_dataloader = dict(dataset=dict(features, dataset=images, split='train'))
val_dataloader = dict(dataset=dict(features, dataset=images, split='val'))
test_dataloader = dict(dataset=dict(features, dataset=dict(images, part='test')))
val_evaluator = [dict(type='hcl_mm.RankingMetric')]
test_evaluator = val_evaluator
