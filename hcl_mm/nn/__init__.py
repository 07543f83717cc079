"""Losses and layers as plain PyTorch modules, for any training loop. They need no OpenMMLab."""

from importlib import import_module
from typing import Any

from hcl_mm.nn.adjustment import LogitAdjustedLoss
from hcl_mm.nn.baselines import (
    ConditionalSoftmaxLoss,
    HierarchicalCrossEntropyLoss,
    MaxConstraintLoss,
    SoftLabelLoss,
    SoftmaxLoss,
)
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


def __getattr__(name: str) -> Any:
    """``Calibrator`` is the decision rule, which builds on this package."""
    if name != 'Calibrator':
        raise AttributeError(f'module hcl_mm.nn has no attribute {name!r}')
    return import_module('hcl_mm.decision.rule').DecisionRule
