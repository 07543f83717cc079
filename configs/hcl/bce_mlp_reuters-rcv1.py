_base_ = [
    '../_base_/models/mlp_paper.py',
    '../_base_/datasets/reuters-rcv1.py',
    '../_base_/schedules/adam_paper.py',
    '../_base_/default_runtime.py',
]
train_dataloader = dict(batch_size=256)
param_scheduler = [dict(type='OneCycleLR', eta_max=0.02, pct_start=0.2, by_epoch=False)]
train_cfg = dict(max_epochs=8, val_interval=4)
default_hooks = dict(checkpoint=dict(interval=4))
