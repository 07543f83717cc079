"""Average precision and ROC AUC, exact under ties."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from hcl_mm.errors import HclError
from hcl_mm.formats.per_class import Records
from hcl_mm.functional.elementwise import at_least_float32
from hcl_mm.functional.plan import check_scores, transposed

_BLOCK = 1 << 21  # scores a pass


@dataclass(frozen=True)
class Ranking:
    """Results in percent. AP is NaN for a class with no positive, and AUC also for one with no negative.

    Attributes:
        ap: ``(C,)``.
        auc: ``(C,)``.
        positives: ``(C,)`` counts.
        micro_ap: The AP of all scores pooled, which the literature calls AU(PRC).
    """

    ap: Tensor
    auc: Tensor
    positives: Tensor
    micro_ap: float

    def summary(self) -> dict[str, float]:
        """The means over the classes that define them, and how many classes do not."""
        means = {'map': float(self.ap.nanmean()), 'auc': float(self.auc.nanmean()), 'micro_ap': self.micro_ap}
        undefined = {'no_ap': int(self.ap.isnan().sum()), 'no_auc': int(self.auc.isnan().sum())}
        defined = {name: value for name, value in means.items() if not np.isnan(value)}
        return defined | undefined

    def records(self, names: Sequence[str]) -> Records:
        """A record a class, with None for what is not defined."""
        return [
            {
                'name': name,
                'positives': count,
                'ap': None if np.isnan(ap) else ap,
                'auc': None if np.isnan(auc) else auc,
            }
            for name, count, ap, auc in zip(names, self.positives.tolist(), self.ap.tolist(), self.auc.tolist())
        ]


def ranking_metrics(scores: Tensor, truth: Tensor, micro: bool = True, unknown: Tensor | None = None) -> Ranking:
    """AP and AUC of each class, and micro AP. Equal scores form one threshold, as in scikit-learn.

    Only the scores are sorted; each positive's rank then comes from a binary search.

    Args:
        scores: ``(N, C)``.
        truth: ``(N, C)`` 0/1.
        micro: False saves the sort for micro AP, and leaves it NaN.
        unknown: ``(N, C)`` booleans: the scores that are left out, as their truth is not known.
    """
    if scores.dim() != 2 or truth.shape != scores.shape or not scores.numel():
        raise HclError(f'The truth is {tuple(truth.shape)} and the scores {tuple(scores.shape)}. Make both (N, C).')
    check_scores(scores)
    scores = at_least_float32(scores.detach())
    truth = truth.bool()
    if unknown is not None:  # below every other score, they change no precision
        scores = scores.masked_fill(unknown, -torch.inf)
        truth = truth & ~unknown
    return ranking_of_batches([(scores, truth)], micro)


def ranking_of_batches(batches: Sequence[tuple[Tensor, Tensor]], micro: bool = True) -> Ranking:
    """:func:`ranking_metrics` of batches, which are never joined, so that it needs little memory beside theirs.

    Args:
        batches: ``(n, C)`` scores with their booleans. A score that is left out is -inf, and false.
    """
    width = max(1, _BLOCK // sum(len(scores) for scores, _ in batches))
    blocks = []
    for start in range(0, batches[0][0].shape[1], width):
        columns = (torch.cat([part[:, start : start + width] for part in side]) for side in zip(*batches))
        blocks.append(_by_row(*map(transposed, columns)))
    ap, auc, positives = (torch.cat(parts) for parts in zip(*blocks))
    return Ranking(ap, auc, positives, _micro_ap(batches) if micro else float('nan'))


def _micro_ap(batches: Sequence[tuple[Tensor, Tensor]]) -> float:
    """The AP of all the scores together. Each block of rows is sorted apart, and adds to the positives' ranks."""
    positive_scores = _sorted(torch.cat([scores[truth] for scores, truth in batches])[None])[0]
    size = max(_BLOCK, len(positive_scores))  # each block is searched for every positive
    at_or_above = torch.zeros_like(positive_scores, dtype=torch.long)
    waiting: list[Tensor] = []
    parts = [part for scores, _ in batches for part in scores.split(max(1, size // scores.shape[1]))]
    for number, part in enumerate(parts, 1):
        waiting.append(part)
        if number == len(parts) or 2 * sum(map(torch.numel, waiting)) >= size:
            block = _sorted(torch.cat(waiting).reshape(1, -1))[0]
            at_or_above += len(block) - torch.searchsorted(block, positive_scores)
            waiting = []
    positives_at_or_above = len(positive_scores) - torch.searchsorted(positive_scores, positive_scores)
    return float(100 * (positives_at_or_above.double() / at_or_above).mean())


def _by_row(scores: Tensor, truth: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """AP, AUC and the number of positives, each ``(C,)``, of ``(C, N)`` scores and truth."""
    num_samples = scores.shape[1]
    rows, columns = truth.nonzero(as_tuple=True)
    num_positives = torch.bincount(rows, minlength=len(scores))
    slots = torch.arange(len(rows), device=rows.device) - (num_positives.cumsum(0) - num_positives)[rows]
    # Padded with infinity, which sorts last.
    positive_scores = scores.new_full((len(scores), int(num_positives.max())), torch.inf)
    positive_scores[rows, slots] = scores[rows, columns]
    positive_scores = _sorted(positive_scores)
    sorted_scores = _sorted(scores)
    is_real = positive_scores < torch.inf
    below = torch.searchsorted(sorted_scores, positive_scores)
    positive_below = torch.searchsorted(positive_scores, positive_scores)
    precision = (num_positives[:, None] - positive_below).double() / (num_samples - below).clamp_min(1)
    # Mann-Whitney: twice the positives' mid-ranks, less what they give each other.
    twice_ranks = ((below + torch.searchsorted(sorted_scores, positive_scores, right=True)) * is_real).sum(1)
    left_out = torch.searchsorted(sorted_scores, scores.new_full((len(scores), 1), -torch.inf), right=True)[:, 0]
    auc = (twice_ranks - num_positives * (num_positives + 2 * left_out)).double() / (
        2 * num_positives * (num_samples - left_out - num_positives)
    )
    return 100 * (precision * is_real).sum(1) / num_positives, 100 * auc, num_positives


def _sorted(values: Tensor) -> Tensor:
    """Rows sorted upward. On the CPU numpy's vectorised sort is about ten times faster than torch's."""
    if values.device.type == 'cpu':
        return torch.from_numpy(np.sort(values.numpy()))
    return values.sort().values
