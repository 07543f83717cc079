"""Picking the photos that cover a pool best (MaxHerding; Bae et al. 2024)."""

from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

_SHARPNESS = 4
_BLOCK = 256  # candidates whose gains are worked out together
_MOST_PHOTOS = 8000
_PHOTOS_A_PICK = 4


class Picks(NamedTuple):
    """The picked ``rows``, best first, and the share of the pool for which each is the nearest labelled photo."""

    rows: Tensor
    shares: Tensor


def sample_size(count: int) -> int:
    """How many photos of a large pool are looked at. The picks stand for the pool as a random sample does.

    Args:
        count: The number of picks.
    """
    return max(_MOST_PHOTOS, _PHOTOS_A_PICK * count)


def unit_features(features: Tensor, centre: Tensor | None = None) -> Tensor:
    """Features of length 1 about their mean, whose dot products tell how alike two photos are.

    Args:
        features: ``(N, D)`` outputs of a network.
        centre: The mean of the outputs at length 1; by default that of these.
    """
    features = F.normalize(features)
    return F.normalize(features - (features.mean(0) if centre is None else centre))


def pick_by_coverage(
    features: Tensor, count: int, weights: Tensor | None = None, labelled: Tensor | None = None
) -> Picks:
    """Greedily take the photo that most raises the pool's summed likeness to its nearest labelled photo.

    A photo's gain only falls as others are picked, so only the few with the highest old gains are worked out again.

    Args:
        features: ``(N, D)`` from :func:`unit_features`.
        count: The number of picks; at most ``N``.
        weights: ``(N,)``: how much each photo's likeness counts.
        labelled: The ``(M, D)`` features of photos that have a label already.
    """
    weights = features.new_ones(len(features)) if weights is None else weights
    covered = features.new_zeros(len(features))
    for block in () if labelled is None or not len(labelled) else labelled.split(_BLOCK):
        covered = covered.maximum(_likeness(block, features).amax(0))
    gains = torch.full_like(covered, torch.inf)
    nearest = torch.full((len(features),), count, device=features.device)
    picks: list[int] = []
    while len(picks) < count:
        rows = gains.topk(min(_BLOCK, len(features) - len(picks))).indices
        likeness = _likeness(features[rows], features)
        gains[rows] = -torch.inf
        best_of_others = float(gains.max())
        is_picked = torch.zeros_like(rows, dtype=torch.bool)
        while True:
            fresh = ((likeness - covered).clamp_min_(0) @ weights).masked_fill(is_picked, -torch.inf)
            best = int(fresh.argmax())
            if len(picks) == count or is_picked.all() or fresh[best] < best_of_others:
                break
            nearest[likeness[best] > covered] = len(picks)
            covered = covered.maximum(likeness[best])
            is_picked[best] = True
            picks.append(int(rows[best]))
        gains[rows] = fresh
    shares = nearest.bincount(minlength=count + 1)[:count] / len(features)
    return Picks(torch.tensor(picks, dtype=torch.long), shares)


def _likeness(some: Tensor, features: Tensor) -> Tensor:
    return (some @ features.T).sub_(1).mul_(_SHARPNESS).exp_()
