"""Losses and layers as plain PyTorch modules, for any training loop. They need no OpenMMLab."""

from hcl_mm.nn.adjustment import LogitAdjustedLoss
from hcl_mm.nn.baselines import (
    ConditionalSoftmaxLoss,
    HierarchicalCrossEntropyLoss,
    MaxConstraintLoss,
    SoftLabelLoss,
    SoftmaxLoss,
)
from hcl_mm.nn.calibrator import Calibrator
from hcl_mm.nn.elementwise import BCELoss, DifficultyWeightedLoss, DistributionBalancedLoss, FocalLoss
from hcl_mm.nn.exemplars import ExemplarClassifier
from hcl_mm.nn.hcl import HCLoss
from hcl_mm.nn.sharing import SharingLinear

__all__ = [
    'BCELoss',
    'Calibrator',
    'ConditionalSoftmaxLoss',
    'DifficultyWeightedLoss',
    'DistributionBalancedLoss',
    'ExemplarClassifier',
    'FocalLoss',
    'HCLoss',
    'HierarchicalCrossEntropyLoss',
    'LogitAdjustedLoss',
    'MaxConstraintLoss',
    'SharingLinear',
    'SoftLabelLoss',
    'SoftmaxLoss',
]
