# X-rays by anatomy. A tenth of the training file is held out for validation.
_base_ = 'features.py'
train_dataloader = dict(
    dataset=dict(type='hcl_mm.ArffDataset', ann_file='data/hmc/ImCLEF07A_Train.arff', split='train')
)
val_dataloader = dict(dataset=dict(type='hcl_mm.ArffDataset', ann_file='data/hmc/ImCLEF07A_Train.arff', split='val'))
test_dataloader = dict(dataset=dict(type='hcl_mm.ArffDataset', ann_file='data/hmc/ImCLEF07A_Test.arff'))
