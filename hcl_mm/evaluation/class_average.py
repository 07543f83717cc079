"""Metrics in which every class counts alike, for MMEngine."""

import torch
from torch import Tensor

from hcl_mm.evaluation.base import BatchMetric, ScoredBatch
from hcl_mm.functional.balance import class_averages, decisions
from hcl_mm.registry import METRICS


@METRICS.register_module()
class ClassAverageMetric(BatchMetric):
    """``class/accuracy`` and ``class/macro_f1``, also for frequent, middling and rare classes; and ``class/top1``.

    Where a sample has one label, the prediction is the best leaf, and a sample whose leaf is unknown is skipped. Else
    it is each class that reaches 0.5, and the accuracy is its recall. The arguments are those of :class:`BatchMetric`.
    """

    default_prefix = 'class'

    def add(self, batch: ScoredBatch) -> None:
        """Count each class's correct, predicted and true samples."""
        predicted, true = decisions(batch.scores, batch.truth, batch.unknown, self.space, self.single_label)
        counts = torch.stack([(predicted & true).sum(0), predicted.sum(0), true.sum(0)]).cpu().double()
        self.results = [sum(self.results, counts)]

    def take_state(self) -> list[Tensor]:
        state = self.results
        self.results = []
        return state

    def compute_metrics(self, results: list[list[Tensor]]) -> dict[str, float]:
        """Add up the ranks' counts."""
        assert self.binding is not None
        correct, predicted, true = torch.stack([counts for state in results for counts in state]).sum(0)
        trained = None if self.binding.counts is None else torch.tensor(self.binding.counts)
        metrics = {}
        if self.single_label and true.any():
            metrics['top1'] = float(100 * correct.sum() / true.sum())
        return metrics | class_averages(correct, predicted, true, trained)
