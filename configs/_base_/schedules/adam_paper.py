# The paper gives no length, and at its rate of 1e-5 this network is far from trained after 50 epochs.
optim_wrapper = dict(optimizer=dict(type='Adam', lr=1e-3, fused=True))
train_cfg = dict(by_epoch=True, max_epochs=50, val_interval=10)
val_cfg = dict()
test_cfg = dict()
