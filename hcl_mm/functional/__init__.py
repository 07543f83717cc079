"""Losses, class selection, decoders and metrics as functions, for any PyTorch loop."""

from hcl_mm.functional.baselines import (
    conditional_softmax_loss,
    hierarchical_cross_entropy,
    max_constraint_loss,
    soft_label_loss,
)
from hcl_mm.functional.curriculum import Curriculum, select_classes
from hcl_mm.functional.decoders import decode
from hcl_mm.functional.metrics import MetricOptions, hierarchical_metrics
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
