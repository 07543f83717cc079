"""Changing what a segmenter's own loss sees, so that it learns from coarse masks and weighs its classes."""

import numpy as np
import torch
from torch import Tensor

from hcl_mm.hierarchy import LabelSpace

NEVER = -1e4  # a logit with no probability, which float16 can still hold


def coarse_classes(space: LabelSpace) -> np.ndarray:
    """The positions of the classes that have other classes below them."""
    return np.flatnonzero(space.hierarchy.heights[: len(space.classes)] > 0)


def leaves_below(space: LabelSpace) -> Tensor:
    """``(classes, classes)`` booleans: in the row of each coarse class, its leaves. Masks have few classes."""
    count = len(space.classes)
    below = space.hierarchy.closure[:count, :count].T.toarray().astype(bool)
    is_leaf = space.hierarchy.heights[:count] == 0
    return torch.from_numpy(below & is_leaf & ~is_leaf[:, None])


def merge_coarse(logits: Tensor, target: Tensor, below: Tensor) -> Tensor:
    """At each coarse pixel, give the label's channel all the probability of its leaves.

    Cross entropy on the result is minus the log of their summed probability (Su and Maji 2021).

    Args:
        logits: ``(N, classes, H, W)``, with :data:`NEVER` in the channels of the coarse classes.
        target: ``(N, H, W)`` class indices. Any other value is an ignored pixel, whose logits do not matter.
        below: From :func:`leaves_below`.
    """
    label = target.clamp(0, len(below) - 1)
    is_below = below[label].movedim(-1, 1)
    summed = logits.masked_fill(~is_below, NEVER).logsumexp(1, keepdim=True).to(logits.dtype)
    at_label = summed.where(below.any(1)[label][:, None], logits.gather(1, label[:, None]))
    return logits.masked_fill(is_below, NEVER).scatter(1, label[:, None], at_label)


def weigh_pixels(logits: Tensor, target: Tensor, weights: Tensor) -> Tensor:
    """The same ``(N, classes, H, W)`` logits, whose gradient at each pixel is scaled by the weight of its label."""
    if not logits.requires_grad:
        return logits
    factors = weights[target.clamp(0, len(weights) - 1)][:, None]
    logits = logits.view_as(logits)
    logits.register_hook(lambda gradient: gradient * factors.to(gradient.dtype))
    return logits
