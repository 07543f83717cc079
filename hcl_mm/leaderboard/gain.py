"""The gain of one method over another, with an interval that covers both the seeds and the test samples."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from scipy import sparse, special
from torch import Tensor

from hcl_mm.decision.metrics import MetricOptions, MetricSums
from hcl_mm.errors import HclError
from hcl_mm.functional import ranking_metrics
from hcl_mm.functional.balance import class_averages, decisions
from hcl_mm.hierarchy import LabelSpace

Measure = Callable[[np.ndarray], float]
_BLOCKS = 30


def gain_interval(
    method: Sequence[Measure], baseline: Sequence[Measure], groups: np.ndarray, alpha: float = 0.05
) -> tuple[float, float, float]:
    """The mean paired difference, and the ends of its interval.

    Its variance is the seeds' plus the samples'. The latter is a jackknife's, which leaves out each of 30 random blocks
    of groups in turn, and so suits any metric. The interval is Student's, with Satterthwaite's degrees of freedom.

    Args:
        method: For each seed, what gives the metric on the rows that some booleans mark.
        baseline: The same, for the same seeds.
        groups: Each test sample's group. Samples of one group are not independent, and stay together.
        alpha: The chance that the interval misses.
    """

    def differences(rows: np.ndarray) -> np.ndarray:
        return np.array(
            [
                method_measure(rows) - baseline_measure(rows)
                for method_measure, baseline_measure in zip(method, baseline, strict=True)
            ]
        )

    group_of = np.unique(groups, return_inverse=True)[1]
    blocks = np.random.RandomState(0).permutation(group_of.max() + 1)[group_of] % _BLOCKS
    count = blocks.max() + 1
    if count < 2 or len(method) < 2:
        raise HclError('An interval needs two seeds, and test samples of two groups or more. Hold out more data.')
    by_seed = differences(np.ones(len(blocks), bool))
    jackknife = np.array([differences(blocks != block).mean() for block in range(count)])
    variances = np.array([by_seed.var(ddof=1) / len(by_seed), np.nanvar(jackknife) * (count - 1)])
    gain = float(by_seed.mean())
    if not variances.any():
        return gain, gain, gain
    freedom = variances.sum() ** 2 / (variances**2 / [len(by_seed) - 1, count - 1]).sum()
    half_width = float(special.stdtrit(freedom, 1 - alpha / 2) * np.sqrt(variances.sum()))
    return gain, gain - half_width, gain + half_width


@dataclass(frozen=True)
class Rescorer:
    """Works out a metric again, from a run's stored scores, on some of the samples.

    Args:
        metric: The metric's key, such as ``'ranking/map'``.
        space: Where the outputs sit in the hierarchy.
        single_label: Whether just one class is true of a sample.
        counts: The training samples of each class, if they are known.
    """

    metric: str
    space: LabelSpace
    single_label: bool
    counts: Sequence[float] | None

    def __post_init__(self) -> None:
        if self.metric.partition('/')[0] not in ('class', 'hier', 'ranking'):
            raise HclError(f'--metric {self.metric}: choose a key that starts with class/, hier/ or ranking/.')

    def of(self, path: Path) -> Measure:
        """A function from ``(N,)`` booleans that mark samples to the run's metric on those samples."""
        with np.load(path) as file:
            scores = torch.from_numpy(file['scores'])
            labels = torch.from_numpy(file['labels'])
        truth = labels > 0
        unknown = labels.isnan() if labels.is_floating_point() else torch.zeros_like(labels)
        family, _, name = self.metric.partition('/')
        if family == 'class':
            predicted, true = decisions(scores, truth, unknown, self.space, self.single_label)
            marks = sparse.csr_array(torch.cat([predicted & true, predicted, true], 1).T.numpy(), dtype=np.float64)
            return lambda rows: self._of_classes(*torch.from_numpy(marks @ rows).chunk(3)).get(name, np.nan)
        return lambda rows: self._of_scores(family, scores[rows], truth[rows], unknown[rows]).get(name, np.nan)

    def _of_classes(self, correct: Tensor, predicted_counts: Tensor, true_counts: Tensor) -> dict[str, float]:
        counts = None if self.counts is None else torch.tensor(self.counts)
        top1 = float(100 * correct.sum() / true_counts.sum())
        return {'top1': top1} | class_averages(correct, predicted_counts, true_counts, counts)

    def _of_scores(self, family: str, scores: Tensor, truth: Tensor, unknown: Tensor) -> dict[str, float]:
        if family == 'ranking':
            truth = truth[:, : scores.shape[1]]
            unknown = unknown[:, : scores.shape[1]]
            return ranking_metrics(scores, truth, 'micro' in self.metric, unknown).summary()
        sums = MetricSums(self.space.hierarchy, MetricOptions())
        sums.add_outputs(scores, truth, self.space, unknown=unknown)
        return sums.result()
