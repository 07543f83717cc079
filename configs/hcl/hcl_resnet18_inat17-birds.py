_base_ = 'hcl_resnet18_inat17-reptiles.py'
train_dataloader = dict(dataset=dict(group='Aves'))
val_dataloader = dict(dataset=dict(group='Aves'))
test_dataloader = dict(dataset=dict(group='Aves'))
