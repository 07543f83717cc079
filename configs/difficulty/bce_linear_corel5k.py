# A linear head on frozen features, under the paper's optimiser. It takes seconds, so many seeds can be compared.
_base_ = ['../_base_/datasets/corel5k_features.py', '../_base_/models/linear.py', '../_base_/default_runtime.py']
