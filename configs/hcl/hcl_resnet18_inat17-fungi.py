_base_ = 'hcl_resnet18_inat17-reptiles.py'
train_dataloader = dict(dataset=dict(group='Fungi'))
val_dataloader = dict(dataset=dict(group='Fungi'))
test_dataloader = dict(dataset=dict(group='Fungi'))
