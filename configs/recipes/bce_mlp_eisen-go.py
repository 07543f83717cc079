_base_ = [
    '../_base_/models/mlp_tuned.py',
    '../_base_/datasets/eisen-go.py',
    '../_base_/schedules/adamw_onecycle.py',
    '../_base_/default_runtime.py',
]
model = dict(backbone=dict(norm=None, activation='relu', dropout=0.7, input_dropout=0.2, input_noise=0.3))
train_cfg = dict(max_epochs=60)
