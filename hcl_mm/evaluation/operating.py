"""Accuracy against specificity, for MMEngine."""

import numpy as np
import torch

from hcl_mm.decision.operating import AnswerPaths, operating_metrics
from hcl_mm.evaluation.base import BatchMetric, ScoredBatch
from hcl_mm.registry import METRICS


@METRICS.register_module()
class OperatingMetric(BatchMetric):
    """The ``operating/`` metrics of ``docs/metrics.md``: how specific answers can be at a given accuracy.

    It takes the arguments of :class:`BatchMetric`, and keeps a few numbers for each sample and level.
    """

    default_prefix = 'operating'

    def add(self, batch: ScoredBatch) -> None:
        """Keep each sample's path of answers."""
        self.results.append([part.numpy() for part in AnswerPaths.of(batch.scores, batch.truth, self.space)])

    def take_state(self) -> list:
        state = self.results
        self.results = []
        return state

    def compute_metrics(self, results: list[list]) -> dict[str, float]:
        """Put all the ranks' samples on one curve."""
        batches = [batch for state in results for batch in state]
        columns = [torch.from_numpy(np.concatenate(parts)) for parts in zip(*batches)]
        return operating_metrics(AnswerPaths(*columns))
