# Yeast gene functions, in the FunCat tree.
_base_ = 'features.py'
train_dataloader = dict(dataset=dict(type='hcl_mm.ArffDataset', ann_file='data/hmc/eisen_FUN.train.arff'))
val_dataloader = dict(dataset=dict(type='hcl_mm.ArffDataset', ann_file='data/hmc/eisen_FUN.valid.arff'))
test_dataloader = dict(dataset=dict(type='hcl_mm.ArffDataset', ann_file='data/hmc/eisen_FUN.test.arff'))
