# Two hidden layers with batch norm. 'auto' is filled in from the data by tools/train.py and tools/test.py.
model = dict(
    type='hcl_mm.FeatureClassifier',
    backbone=dict(
        type='hcl_mm.MLP',
        in_channels='auto',
        hidden_channels=[512, 512],
        norm='batch',
        activation='gelu',
        dropout=0.3,
        input_dropout=0.1,
    ),
    head=dict(
        type='hcl_mm.HierarchicalClsHead',
        in_channels='auto',
        num_classes='auto',
        prior_bias=True,
        loss=dict(type='hcl_mm.BCELoss'),
    ),
)
