"""The long tail: adjusting for it, and scoring each class alike."""

from typing import Any

import torch
from torch import Tensor

from hcl_mm.functional.nodes import most_specific
from hcl_mm.functional.plan import plan_for
from hcl_mm.hierarchy import LabelSpace

BANDS = ('frequent', 'middling', 'rare')


def log_prior(counts: Tensor) -> Tensor:
    """What logit adjustment adds in training (Menon et al. 2021), from ``(C,)`` samples a class.

    A class with no sample gets the largest value, so that training pushes it down, where minus infinity would spare it.
    """
    return (counts.where(counts > 0, counts.max()) / counts.sum()).log()


def is_skewed(counts: Any) -> bool:
    """Whether the largest tenth of the classes has at least five times the samples of the smallest tenth."""
    sizes = sorted(count for count in counts if count > 0)
    tenth = -(-len(sizes) // 10)
    return bool(sizes) and bool(sum(sizes[-tenth:]) >= 5 * sum(sizes[:tenth]))


def frequency_bands(counts: Tensor) -> dict[str, Tensor]:
    """``(C,)`` booleans for each of :data:`BANDS`: thirds, on a log scale, from the largest class to the smallest."""
    sizes = counts.double().clamp_min(1).log()
    band = (3 * (sizes.max() - sizes) / (sizes.max() - sizes.min()).clamp_min(1e-9)).floor().clamp_max(2)
    return {name: band == number for number, name in enumerate(BANDS)}


def decisions(
    scores: Tensor, truth: Tensor, unknown: Tensor | None, space: LabelSpace, single_label: bool
) -> tuple[Tensor, Tensor]:
    """The predicted and the true classes, each ``(N, classes)`` booleans, without those that cannot be judged.

    Args:
        scores: ``(N, classes)`` probabilities.
        truth: ``(N, C)`` booleans, with ancestors.
        unknown: The same of the nodes that are neither true nor false.
        space: Where the classes sit in the hierarchy.
        single_label: Whether to predict the best class, and not each that reaches 0.5.
    """
    count = scores.shape[1]
    if not single_label:
        return (scores >= 0.5) if unknown is None else (scores >= 0.5) & ~unknown[:, :count], truth[:, :count]
    true = most_specific(truth.float(), space.hierarchy)[:, :count] > 0
    if space.activation == 'sigmoid':  # an inner node's score is for all that is below it
        is_leaf = plan_for(space.hierarchy, scores).heights[:count] == 0
        scores, true = scores.masked_fill(~is_leaf, -1), true & is_leaf
    return torch.zeros_like(true).scatter_(1, scores.argmax(1, keepdim=True), true.any(1, keepdim=True)), true


def class_averages(right: Tensor, said: Tensor, true: Tensor, counts: Tensor | None = None) -> dict[str, float]:
    """Recall and F1 in percent, averaged over the classes that occur, and with ``counts`` over those of each band.

    Args:
        right: ``(C,)``, how often each class was both predicted and true.
        said: How often it was predicted.
        true: How often it was true.
        counts: Its training samples.
    """
    groups = {'': torch.ones_like(true, dtype=torch.bool)}
    groups |= {} if counts is None else {f'{name}_': band for name, band in frequency_bands(counts).items()}
    values = {'accuracy': right / true, 'macro_f1': 2 * right / (said + true)}
    return {
        band + name: 100 * float(own[among & (true > 0)].mean())
        for band, among in groups.items()
        for name, own in values.items()
        if (among & (true > 0)).any()
    }
