_base_ = '../_base_/models/resnet50_ten-crop.py'
model = dict(classifier=dict(head=dict(num_classes=17)))
data = dict(
    type='hcl_mm.LabelTableDataset',
    ann_file='data/ucmerced_multilabel/LandUse_Multilabeled.txt',
    data_root='data/ucmerced_multilabel/Images',
    val_share=0.1,
    test_share=0.2,
)
train_dataloader = dict(dataset=dict(data, split='train'))
val_dataloader = dict(dataset=dict(data, split='val'))
test_dataloader = dict(dataset=dict(data, split='test'))
