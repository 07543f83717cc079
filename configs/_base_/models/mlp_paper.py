# The HCL paper's network. 'auto' is filled in from the data by tools/train.py and tools/test.py.
model = dict(
    type='hcl_mm.FeatureClassifier',
    backbone=dict(type='hcl_mm.MLP', in_channels='auto', hidden_channels=[800], dropout=0.25),
    head=dict(type='hcl_mm.HierarchicalClsHead', in_channels=800, num_classes='auto', loss=dict(type='hcl_mm.BCELoss')),
)
