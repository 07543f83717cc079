_base_ = [
    '../_base_/models/mlp_tuned.py',
    '../_base_/datasets/diatoms.py',
    '../_base_/schedules/adamw_onecycle.py',
    '../_base_/default_runtime.py',
]
model = dict(backbone=dict(dropout=0.3, input_dropout=0.3))
train_cfg = dict(max_epochs=120)
