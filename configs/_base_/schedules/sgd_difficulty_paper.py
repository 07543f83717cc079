# The difficulty paper's: 100,000 iterations of SGD at a fixed rate, 28 images each.
optim_wrapper = dict(optimizer=dict(type='SGD', lr=0.001, momentum=0.9))
train_cfg = dict(by_epoch=False, max_iters=100_000, val_interval=10_000)
val_cfg = dict()
test_cfg = dict()
