"""Whether one model beats another on the same held-out samples."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from hcl_mm.functional.ranking import ranking_metrics

_BLOCKS = 20
_LEAST_GAIN = 0.1


class Lead(NamedTuple):
    """The ``gain`` in points, and its standard ``error``."""

    gain: float
    error: float

    @property
    def is_clear(self) -> bool:
        """Whether the gain exceeds its standard error, and is large enough to matter."""
        return self.gain > max(self.error, _LEAST_GAIN)


def held_out_score(probs: Tensor, targets: Tensor) -> float:
    """In percent: how often the best class is one that the label allows; or for tags, the mAP.

    Args:
        probs: ``(N, classes)``.
        targets: As in :class:`TrainingData`.
    """
    if targets.dtype == torch.bool:
        return 100 * float(targets.gather(1, probs.argmax(1, keepdim=True)).float().mean())
    return ranking_metrics(probs, targets > 0, micro=False, unknown=targets.isnan()).summary().get('map', 0.0)


def answer_losses(probs: Tensor, possible: Tensor) -> Tensor:
    """``(N,)``: each sample's Brier score, plus 1 if its best class is wrong. It is steadier than the error alone.

    Args:
        probs: ``(N, classes)``.
        possible: ``(N, classes)`` booleans: each sample's class, or all those that it could be.
    """
    brier = (1 - (probs * possible).sum(1)).square() + (probs * ~possible).square().sum(1)
    is_wrong = ~possible.gather(1, probs.argmax(1, keepdim=True))[:, 0]
    return brier + is_wrong


def class_scores(probs: Tensor, targets: Tensor) -> Tensor:
    """``(classes,)`` from 0 to 1: each class's accuracy or AP. That of a class with few samples tends to a half.

    Args:
        probs: ``(N, classes)``.
        targets: As in :class:`TrainingData`.
    """
    if targets.dtype == torch.bool:
        members = targets & (targets.sum(1, keepdim=True) == 1)
        right = members[members.gather(1, probs.argmax(1, keepdim=True))[:, 0]].sum(0)
        return (right + 0.5) / (members.sum(0) + 1)
    counts = (targets > 0).sum(0)
    ap = ranking_metrics(probs, targets > 0, micro=False, unknown=targets.isnan()).ap.nan_to_num() if len(probs) else 0
    return ((ap * counts + 0.5) / (counts + 1)).float()


def lead_of(probs: Tensor, other_probs: Tensor, targets: Tensor, groups: np.ndarray) -> Lead:
    """The lead of one model over another: in mAP for tags, and else in :func:`answer_losses`.

    Its error is a jackknife's, over blocks of whole groups.

    Args:
        probs: The one's ``(N, classes)``.
        other_probs: The other's.
        targets: As in :class:`TrainingData`.
        groups: Each sample's scene or group.
    """

    def gain(rows: Tensor | slice) -> float:
        if targets.dtype == torch.bool:
            losses, other_losses = (answer_losses(values[rows], targets[rows]) for values in (probs, other_probs))
            return 50 * float((other_losses - losses).mean())
        return held_out_score(probs[rows], targets[rows]) - held_out_score(other_probs[rows], targets[rows])

    blocks = torch.from_numpy(np.unique(groups, return_inverse=True)[1] % _BLOCKS)
    count = int(blocks.max()) + 1
    if count < 2:
        return Lead(gain(slice(None)), np.inf)
    gains = [gain(blocks != block) for block in range(count)]
    return Lead(gain(slice(None)), float(np.sqrt(np.var(gains) * (count - 1))))
