"""Losses as plain PyTorch modules, for any training loop. They need no OpenMMLab."""

from hcl_mm.nn.baselines import (
    ConditionalSoftmaxLoss,
    HierarchicalCrossEntropyLoss,
    MaxConstraintLoss,
    SoftLabelLoss,
    SoftmaxLoss,
)
from hcl_mm.nn.elementwise import BCELoss, DifficultyWeightedLoss, FocalLoss
from hcl_mm.nn.hcl import HCLoss

__all__ = [
    'BCELoss',
    'ConditionalSoftmaxLoss',
    'DifficultyWeightedLoss',
    'FocalLoss',
    'HCLoss',
    'HierarchicalCrossEntropyLoss',
    'MaxConstraintLoss',
    'SoftLabelLoss',
    'SoftmaxLoss',
]
