# A rebuilt RCV1 subset, standing in for Reuters. A tenth of the training file is held out for validation.
_base_ = 'features.py'
train_dataloader = dict(
    dataset=dict(type='hcl_mm.ArffDataset', ann_file='data/reuters_rcv1/rcv1subset1_train.arff.gz', split='train')
)
val_dataloader = dict(
    dataset=dict(type='hcl_mm.ArffDataset', ann_file='data/reuters_rcv1/rcv1subset1_train.arff.gz', split='val')
)
test_dataloader = dict(dataset=dict(type='hcl_mm.ArffDataset', ann_file='data/reuters_rcv1/rcv1subset1_test.arff.gz'))
