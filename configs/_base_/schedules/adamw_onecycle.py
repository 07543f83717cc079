# One cycle over the whole run, so max_epochs alone sets its length. Its peak is eta_max.
optim_wrapper = dict(optimizer=dict(type='AdamW', lr=3e-3, weight_decay=0.1, fused=True))
param_scheduler = [dict(type='OneCycleLR', eta_max=3e-3, pct_start=0.2, by_epoch=False)]
train_cfg = dict(by_epoch=True, max_epochs=40, val_interval=10)
val_cfg = dict()
test_cfg = dict()
