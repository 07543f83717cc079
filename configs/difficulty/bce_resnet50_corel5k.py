_base_ = '../_base_/models/resnet50_ten-crop.py'
model = dict(classifier=dict(head=dict(num_classes=374)))
data = dict(type='hcl_mm.Corel5kDataset', data_root='data/corel5k')
train_dataloader = dict(dataset=dict(data, split='train'))
val_dataloader = dict(dataset=dict(data, split='val'))
test_dataloader = dict(dataset=dict(data, part='test'))
