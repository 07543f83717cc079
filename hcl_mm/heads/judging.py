"""Whether one model beats another on the same held-out samples.

The ``probs`` and the ``targets`` are both ``(N, classes)``, and are read a block of rows at a time. The targets are as
:class:`Targets` gives them.
"""

from collections.abc import Callable
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import torch
from torch import Tensor

from hcl_mm.functional.ranking import Ranking, ranking_metrics
from hcl_mm.heads.scaling import position_blocks

if TYPE_CHECKING:
    from hcl_mm.decision.blocks import Rows

_BLOCKS = 20
_LEAST_GAIN = 0.1
_MOST_RANKED = 1 << 25  # scores


class Lead(NamedTuple):
    """The ``gain`` in points, and its standard ``error``."""

    gain: float
    error: float

    @property
    def is_clear(self) -> bool:
        """Whether the gain exceeds its standard error, and is large enough to matter."""
        return self.gain > max(self.error, _LEAST_GAIN)


def held_out_score(probs: 'Rows', targets: 'Rows') -> float:
    """In percent: how often the best class is one that the label allows; or for tags, the mAP."""
    if _is_exclusive(targets):
        return 100 * float(_by_sample(_is_right, probs, targets).float().mean())
    rows = _rows_to_rank(probs)
    return _tag_ranking(probs[rows], targets[rows]).summary().get('map', 0.0)


def answer_losses(probs: Tensor, possible: Tensor) -> Tensor:
    """``(N,)``: each sample's Brier score, plus 1 if its best class is wrong. It is steadier than the error alone."""
    true_probs = probs * possible
    brier = (1 - true_probs.sum(1)).square() + (probs - true_probs).square_().sum(1)
    return brier + ~_is_right(probs, possible)


def class_scores(probs: 'Rows', targets: 'Rows') -> Tensor:
    """``(classes,)`` from 0 to 1: each class's accuracy or AP. That of a class with few samples tends to a half."""
    if not len(probs):
        return torch.full((probs.shape[1],), 0.5)
    if _is_exclusive(targets):
        labels = _by_sample(_exact_labels, probs, targets)
        is_exact = labels[:, 0] >= 0
        counts = torch.bincount(labels[is_exact, 0], minlength=probs.shape[1])
        right = torch.bincount(labels[labels[:, 0] == labels[:, 1], 0], minlength=probs.shape[1])
        return (right + 0.5) / (counts + 1)
    rows = _rows_to_rank(probs)
    ranking = _tag_ranking(probs[rows], targets[rows])
    return ((ranking.ap.nan_to_num() / 100 * ranking.positives + 0.5) / (ranking.positives + 1)).float()


def lead_of(probs: 'Rows', other_probs: 'Rows', targets: 'Rows', groups: np.ndarray) -> Lead:
    """The lead of one model over another: in mAP for tags, and else in :func:`answer_losses`.

    Its error is a jackknife's, over blocks of whole ``groups``, which are each sample's scene or group.
    """
    if _is_exclusive(targets):
        gains = _by_sample(answer_losses, other_probs, targets) - _by_sample(answer_losses, probs, targets)
        return _jackknife(lambda rows: 50 * float(gains[rows].mean()), groups)
    ranked = _rows_to_rank(probs)
    first, second, truth = probs[ranked], other_probs[ranked], targets[ranked]

    def gain(rows: Tensor | slice) -> float:
        return held_out_score(first[rows], truth[rows]) - held_out_score(second[rows], truth[rows])

    return _jackknife(gain, groups[ranked])


def _jackknife(gain: Callable[[Tensor | slice], float], groups: np.ndarray) -> Lead:
    blocks = torch.from_numpy(np.unique(groups, return_inverse=True)[1] % _BLOCKS)
    count = int(blocks.max()) + 1
    if count < 2:
        return Lead(gain(slice(None)), np.inf)
    gains = [gain(blocks != block) for block in range(count)]
    return Lead(gain(slice(None)), float(np.sqrt(np.var(gains) * (count - 1))))


def _is_exclusive(targets: 'Rows') -> bool:
    return targets[:0].dtype == torch.bool


def _is_right(probs: Tensor, possible: Tensor) -> Tensor:
    return possible.gather(1, probs.argmax(1, keepdim=True))[:, 0]


def _exact_labels(probs: Tensor, possible: Tensor) -> Tensor:
    """``(N, 2)``: each sample's class, or -1 if its label is coarse; and the model's best class."""
    labels = possible.byte().argmax(1).masked_fill(possible.sum(1) != 1, -1)
    return torch.stack([labels, probs.argmax(1)], 1)


def _by_sample(function: Callable[[Tensor, Tensor], Tensor], probs: 'Rows', targets: 'Rows') -> Tensor:
    return torch.cat([function(probs[block], targets[block]) for block in position_blocks(probs)])


def _rows_to_rank(probs: 'Rows') -> slice:
    """A ranking needs all its scores at once, so of very many it takes evenly spaced rows."""
    return slice(None, None, max(1, -(-len(probs) * probs.shape[1] // _MOST_RANKED)))


def _tag_ranking(probs: Tensor, targets: Tensor) -> Ranking:
    return ranking_metrics(probs, targets > 0, micro=False, unknown=targets.isnan())
