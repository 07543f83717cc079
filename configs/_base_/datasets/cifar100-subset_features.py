# Frozen ResNet-18 features of a CIFAR-100 subset in class folders, under its 20 superclasses.
_base_ = 'features.py'
features = dict(type='hcl_mm.CachedFeatureDataset', extractor=dict(model='resnet18.a1_in1k', size=128))
images = dict(type='hcl_mm.ImageFolderDataset', hierarchy='data/cifar100_subset/classes.csv')
train_images = dict(images, data_root='data/cifar100_subset/train')
train_dataloader = dict(dataset=dict(features, dataset=train_images, split='train'))
val_dataloader = dict(dataset=dict(features, dataset=train_images, split='val'))
test_dataloader = dict(dataset=dict(features, dataset=dict(images, data_root='data/cifar100_subset/test')))
