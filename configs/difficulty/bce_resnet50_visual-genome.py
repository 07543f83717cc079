_base_ = '../_base_/models/resnet50_ten-crop.py'
model = dict(classifier=dict(head=dict(num_classes=250)))
data = dict(
    type='hcl_mm.VisualGenomeDataset',
    ann_file='data/visual_genome/v1.2/attributes.json',
    image_data='data/visual_genome/v1.2/image_data.json',
    data_root='data/visual_genome',
)
train_dataloader = dict(dataset=dict(data, split='train'))
val_dataloader = dict(dataset=dict(data, split='val'))
test_dataloader = dict(dataset=dict(data, split='test'))
