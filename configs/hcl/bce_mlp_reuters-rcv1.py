_base_ = [
    '../_base_/models/mlp_paper.py',
    '../_base_/datasets/reuters-rcv1.py',
    '../_base_/schedules/adam_paper.py',
    '../_base_/default_runtime.py',
]
train_cfg = dict(max_epochs=10)
default_hooks = dict(checkpoint=dict(interval=5))
