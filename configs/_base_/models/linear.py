# A linear head on feature rows, under SGD with momentum at a fixed rate.
model = dict(
    type='hcl_mm.FeatureClassifier',
    backbone=dict(type='hcl_mm.MLP', in_channels='auto', hidden_channels=[]),
    head=dict(
        type='hcl_mm.HierarchicalClsHead',
        in_channels='auto',
        num_classes='auto',
        prior_bias=True,
        loss=dict(type='hcl_mm.BCELoss'),
    ),
)
optim_wrapper = dict(optimizer=dict(type='SGD', lr=0.1, momentum=0.9))
train_cfg = dict(by_epoch=True, max_epochs=20, val_interval=10)
val_cfg = dict()
test_cfg = dict()
