# The paper gives no length, and at its rate of 1e-5 this network is far from trained after 50 epochs. As in the paper,
# the settings were chosen with BCE on validation data. The peak rate is eta_max.
optim_wrapper = dict(optimizer=dict(type='Adam', lr=5e-3, fused=True))
param_scheduler = [dict(type='OneCycleLR', eta_max=5e-3, pct_start=0.2, by_epoch=False)]
train_cfg = dict(by_epoch=True, max_epochs=25, val_interval=5)
val_cfg = dict()
test_cfg = dict()
