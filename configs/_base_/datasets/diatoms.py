# Diatoms. A tenth of the training file is held out for validation.
_base_ = 'features.py'
train_dataloader = dict(dataset=dict(type='hcl_mm.ArffDataset', ann_file='data/hmc/Diatoms_train.arff', split='train'))
val_dataloader = dict(dataset=dict(type='hcl_mm.ArffDataset', ann_file='data/hmc/Diatoms_train.arff', split='val'))
test_dataloader = dict(dataset=dict(type='hcl_mm.ArffDataset', ann_file='data/hmc/Diatoms_test.arff'))
