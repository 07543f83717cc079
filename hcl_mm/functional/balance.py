"""The long tail: adjusting for it, and scoring each class alike."""

import math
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

    Args:
        counts: ``(C,)``, the training samples of each class.
    """
    return (counts.where(counts > 0, counts.max()) / counts.sum()).log()


def is_skewed(counts: Any) -> bool:
    """Whether the largest tenth of the classes has at least five times the samples of the smallest tenth.

    Args:
        counts: The training samples of each class. Classes with none are left out.
    """
    sizes = sorted(count for count in counts if count > 0)
    if not sizes:
        return False
    tenth = math.ceil(len(sizes) / 10)
    return bool(sum(sizes[-tenth:]) >= 5 * sum(sizes[:tenth]))


def frequency_bands(counts: Tensor) -> dict[str, Tensor]:
    """``(C,)`` booleans for each of :data:`BANDS`: thirds, on a log scale, from the largest class to the smallest.

    Args:
        counts: ``(C,)``, the training samples of each class.
    """
    log_counts = counts.double().clamp_min(1).log()
    log_range = (log_counts.max() - log_counts.min()).clamp_min(1e-9)
    band = (3 * (log_counts.max() - log_counts) / log_range).floor().clamp_max(2)
    return {name: band == number for number, name in enumerate(BANDS)}


def decisions(
    scores: Tensor, truth: Tensor, unknown: Tensor | None, space: LabelSpace, single_label: bool
) -> tuple[Tensor, Tensor]:
    """The predicted and the true classes, each ``(N, classes)`` booleans, without those that cannot be judged.

    Args:
        scores: ``(N, classes)`` probabilities.
        truth: ``(N, C)`` booleans, with ancestors.
        unknown: ``(N, C)`` booleans: the nodes that are neither true nor false.
        single_label: Whether to predict the best class, and not each that reaches 0.5.
    """
    num_classes = scores.shape[1]
    if not single_label:
        predicted = scores >= 0.5
        if unknown is not None:
            predicted = predicted & ~unknown[:, :num_classes]
        return predicted, truth[:, :num_classes]
    targets = most_specific(truth.float(), space.hierarchy)[:, :num_classes] > 0
    if space.activation == 'sigmoid':  # an inner node's score is for all that is below it
        is_leaf = plan_for(space.hierarchy, scores).heights[:num_classes] == 0
        scores = scores.masked_fill(~is_leaf, -1)
        targets = targets & is_leaf
    has_label = targets.any(1, keepdim=True)
    predicted = torch.zeros_like(targets).scatter_(1, scores.argmax(1, keepdim=True), has_label)
    return predicted, targets


def class_averages(
    true_positives: Tensor, predicted: Tensor, support: Tensor, counts: Tensor | None = None
) -> dict[str, float]:
    """Recall and F1 in percent, averaged over the classes that occur, and with ``counts`` over those of each band.

    Args:
        true_positives: ``(C,)``, how often each class was both predicted and true.
        predicted: How often it was predicted.
        support: How often it was true.
        counts: Its training samples.
    """
    groups = {'': torch.ones_like(support, dtype=torch.bool)}
    if counts is not None:
        for name, band in frequency_bands(counts).items():
            groups[f'{name}_'] = band
    per_class = {'accuracy': true_positives / support, 'macro_f1': 2 * true_positives / (predicted + support)}
    averages = {}
    for prefix, in_group in groups.items():
        occurring = in_group & (support > 0)
        if occurring.any():
            for name, values in per_class.items():
                averages[prefix + name] = 100 * float(values[occurring].mean())
    return averages
