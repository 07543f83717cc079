_base_ = [
    '../_base_/models/mlp_paper.py',
    '../_base_/datasets/imclef07d.py',
    '../_base_/schedules/adam_paper.py',
    '../_base_/default_runtime.py',
]
model = dict(backbone=dict(in_channels=80), head=dict(num_classes=46))
