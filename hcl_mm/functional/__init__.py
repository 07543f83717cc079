"""Losses, class selection, decoders and metrics as functions, for any PyTorch loop."""

from importlib import import_module
from typing import Any

from hcl_mm.functional.baselines import (
    conditional_softmax_loss,
    hierarchical_cross_entropy,
    max_constraint_loss,
    soft_label_loss,
)
from hcl_mm.functional.curriculum import Curriculum, select_classes
from hcl_mm.functional.nodes import node_logits, node_scores, node_targets
from hcl_mm.functional.partial import marginal_cross_entropy
from hcl_mm.functional.propagate import ancestor_max, descendant_max
from hcl_mm.functional.ranking import ranking_metrics

__all__ = [
    'Curriculum',
    'MetricOptions',
    'ancestor_max',
    'conditional_softmax_loss',
    'decode',
    'descendant_max',
    'hierarchical_cross_entropy',
    'hierarchical_metrics',
    'marginal_cross_entropy',
    'max_constraint_loss',
    'node_logits',
    'node_scores',
    'node_targets',
    'ranking_metrics',
    'select_classes',
    'soft_label_loss',
]

_IN_DECISION = {'decode': 'decoders', 'MetricOptions': 'metrics', 'hierarchical_metrics': 'metrics'}


def __getattr__(name: str) -> Any:
    """The decoders and their metrics live in ``hcl_mm.decision``, which builds on this package."""
    if name not in _IN_DECISION:
        raise AttributeError(f'module hcl_mm.functional has no attribute {name!r}')
    return getattr(import_module(f'hcl_mm.decision.{_IN_DECISION[name]}'), name)
