"""A temperature, and thresholds for several labels a sample."""

import math

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from hcl_mm.decision.blocks import row_blocks
from hcl_mm.decision.operating import ancestry_of
from hcl_mm.functional.propagate import subtree_sum
from hcl_mm.hierarchy import Hierarchy, LabelSpace

_BORROWED_POSITIVES = 3
_BORROWED_LABELS = 30
_TINY = 1e-30
_TAIL = 1e-3
_TEMPERATURES = (0.05, 20)
_FIT_SCORES = 1 << 22  # one parameter needs no more
_GRID = torch.linspace(-9, 9, 361).sigmoid()


def tempered(
    outputs: Tensor, space: LabelSpace, temperature: float, exclusive: bool, allowed: Tensor | None = None
) -> Tensor:
    """``(N, classes)`` probabilities with their logits divided by a temperature.

    Args:
        outputs: The head's, or their mean over a sample's views.
        space: Their place in the hierarchy.
        temperature: Above 1 it makes the model less sure.
        exclusive: Whether the ends' probabilities add up to 1. Else each output is a sigmoid of its own.
        allowed: ``(C,)`` booleans. The other nodes get 0, and exclusive ends are renormalised.
    """
    width = len(space.classes)
    if exclusive:
        kept = ancestry_of(space, outputs.device).is_end[:width]
        kept = kept if allowed is None else kept & allowed[:width]
        ends = (outputs.clamp_min(_TINY).log() / temperature).masked_fill(~kept, -torch.inf).softmax(1)
        return subtree_sum(ends, space.hierarchy).clamp_max(1) if space.per_node else ends
    if temperature != 1:
        # Close to 0 and 1 a logit magnifies rounding, in which runtimes differ. A straight line keeps the order there.
        inner = outputs.clamp(_TAIL, 1 - _TAIL)
        slope = 1 / (_TAIL * (1 + (1 / _TAIL - 1) ** (1 / temperature)))
        outputs = (((inner / (1 - inner)).log() / temperature).sigmoid() + (outputs - inner) * slope).clamp(0, 1)
    return outputs if allowed is None else outputs.clamp_min(_TINY) * allowed[:width]


def fit_temperature(
    outputs: Tensor, truth: Tensor, space: LabelSpace, exclusive: bool, unknown: Tensor | None = None
) -> float:
    """The temperature under which some labels are likeliest; 1 if no sample is a mistake to learn from.

    Args:
        outputs: The head's ``(N, classes)`` probabilities.
        truth: ``(N, C)`` closed booleans.
        space: The classes and the hierarchy.
        exclusive: As for :func:`tempered`.
        unknown: ``(N, C)`` booleans of the nodes that are neither true nor false.
    """
    from scipy.optimize import minimize_scalar

    every = math.ceil(outputs.numel() / _FIT_SCORES)
    outputs = outputs[::every]
    truth = truth[::every]
    unknown = torch.zeros_like(truth) if unknown is None else unknown[::every]
    width = len(space.classes)
    if exclusive:
        ends = ancestry_of(space, outputs.device).is_end
        # Of a class and the class above it, the lower one is the label. A coarse label stands for the ends below it.
        labels = (subtree_sum((truth & ends).float(), space.hierarchy) == 1) & truth
        possible = torch.where((labels & ends).any(1, keepdim=True), labels, unknown)[:, ends]
        probs = outputs[:, ends[:width]]
        can_be_right = (probs * possible).amax(1) > 0  # no temperature helps a class that the head does not know
        logs = probs[can_be_right].clamp_min(_TINY).log().double()
        true_logs = logs.masked_fill(~possible[can_be_right], -torch.inf)
        is_separable = bool((true_logs.amax(1) == logs.amax(1)).all())

        def loss(temperature: float) -> Tensor:
            return ((logs / temperature).logsumexp(1) - (true_logs / temperature).logsumexp(1)).mean()
    else:
        targets = truth[:, :width].double()
        outputs = outputs.masked_fill(unknown[:, :width], 0)  # a score of 0 beside a label of 0 counts for nothing
        is_separable = bool(((outputs >= 0.5) == targets).all())

        def loss(temperature: float) -> Tensor:
            return F.binary_cross_entropy(tempered(outputs.double(), space, temperature, False), targets)

    if is_separable:  # the likelihood would rise without end as the temperature falls
        return 1.0
    best = minimize_scalar(lambda x: float(loss(math.exp(x))), bounds=np.log(_TEMPERATURES), options={'xatol': 1e-3})
    return math.exp(best.x)


def count_scores(scores: Tensor, truth: Tensor, counts: Tensor | None = None) -> Tensor:
    """``(2, bands, C)``: the wrong and the right labels in each band of scores, added in place to any ``counts``.

    Args:
        scores: ``(N, C)`` coherent probabilities, on the host.
        truth: ``(N, C)`` closed booleans.
        counts: Of earlier rows.
    """
    if counts is None:
        counts = torch.zeros(2, len(_GRID) + 1, scores.shape[1], dtype=torch.int32)
    for rows in row_blocks(scores):
        places = torch.bucketize(scores[rows].float().contiguous(), _GRID, right=True) + truth[rows] * counts.shape[1]
        counts.flatten(0, 1).scatter_add_(0, places, counts.new_ones(()).expand_as(places))
    return counts


def fit_thresholds(
    counts: Tensor, hierarchy: Hierarchy, precision: float | None = None, borrowed: float | None = None
) -> Tensor:
    """``(C,)`` thresholds: for each node that of the best F1, or the lowest that gives ``precision``.

    A node's counts of right and wrong labels at each threshold are added to those of its family, scaled to ``borrowed``
    positives, or for a precision to as many labels. The family is all that lies under its parent, and borrows from the
    grandparent's in turn. So a frequent class decides for itself, and one with no positive follows its relatives.

    Args:
        counts: From :func:`count_scores`.
        hierarchy: The C nodes.
        precision: From 0 to 1. A node that never reaches it gets the threshold 2, and is not predicted.
        borrowed: The weight of the relatives; by default 3 positives, or 30 labels.
    """
    if borrowed is None:
        borrowed = _BORROWED_POSITIVES if precision is None else _BORROWED_LABELS
    # (wrong or right, threshold, node): the labels that reach it. The first threshold is 0, which all do.
    reached = counts.flip(1).cumsum(1, dtype=torch.float64).flip(1)
    below = subtree_sum(reached.flatten(0, 1), hierarchy).unflatten(0, (2, -1)) - reached
    family = torch.cat([below, reached.sum(2, keepdim=True)], 2)
    ancestry = ancestry_of(LabelSpace(hierarchy, hierarchy.names, 'sigmoid'), counts.device)

    def with_lent(labels: Tensor, nodes: Tensor) -> Tensor:
        lent = family[:, :, ancestry.up[nodes]]
        size = lent[1, :1] if precision is None else lent.sum(0, keepdim=True)
        return labels + lent * borrowed / size.clamp_min(1e-9)

    for depth in range(1, hierarchy.depth):
        nodes = (ancestry.depths == depth).nonzero()[:, 0]
        family[:, :, nodes] = with_lent(family[:, :, nodes], nodes)
    wrong, right = with_lent(reached, torch.arange(len(hierarchy)))
    if precision is None:
        merit = right[1:] / (right[1:] + wrong[1:] + right[0]).clamp_min(1e-9)
    else:
        # The most right labels, and then the fewest wrong ones.
        is_precise = (right >= precision * (right + wrong)) & (right > 0)
        merit = ((1 + reached[1] - reached[0] / (reached[:, :1].sum(0) + 1)) * is_precise)[1:]
    # The middle of the thresholds that are equally good leaves a margin on both sides.
    best = (merit == merit.amax(0)).cumsum(0)
    return _GRID[(2 * best < best[-1]).sum(0)].where(merit.amax(0) > 0, 2)


def label_metrics(predicted: Tensor, truth: Tensor) -> dict[str, float]:
    """:func:`metrics_of_labels` of ``(N, C)`` closed booleans and closed 0/1 truth, which is NaN where unknown."""
    return metrics_of_labels(count_labels(predicted & ~truth.isnan(), truth > 0))


def count_labels(predicted: Tensor, truth: Tensor) -> Tensor:
    """``(3, C)``: each node's right, predicted and true labels, of ``(N, C)`` booleans."""
    return torch.stack([side.sum(0) for side in (predicted & truth, predicted, truth)])


def metrics_of_labels(counts: Tensor) -> dict[str, float]:
    """Of :func:`count_labels`, in percent: pooled precision, recall and F1, and the mean F1 of the true nodes."""
    both, chosen, true = counts.double()
    pooled = {'precision': chosen.sum(), 'recall': true.sum(), 'f1': (chosen + true).sum() / 2}
    metrics = {name: float(100 * both.sum() / whole) for name, whole in pooled.items() if whole}
    return metrics | ({'macro_f1': float((200 * both / (chosen + true))[true > 0].mean())} if true.any() else {})


def reliability(scores: Tensor, right: Tensor, bins: int = 10) -> tuple[Tensor, Tensor, Tensor]:
    """For each band of scores that has any: their mean, the share that is right, and their count.

    Args:
        scores: Probabilities.
        right: Whether each is of something true.
        bins: The number of bands.
    """
    band = (scores.flatten() * bins).long().clamp(0, bins - 1)
    counts = torch.bincount(band, minlength=bins)
    means, shares = (torch.bincount(band, side.flatten().double(), bins) / counts for side in (scores, right))
    return means[counts > 0], shares[counts > 0], counts[counts > 0]
