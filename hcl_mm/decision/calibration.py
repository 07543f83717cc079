"""A temperature, the threshold that keeps a promised accuracy, and thresholds for several labels a sample."""

import math

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from hcl_mm.decision.operating import AnswerPaths, ancestry_of
from hcl_mm.errors import HclError
from hcl_mm.functional.propagate import subtree_sum
from hcl_mm.hierarchy import Hierarchy, LabelSpace

_BORROWED_POSITIVES, _BORROWED_LABELS = 3, 30  # chosen with tools/experiments/thresholds.py --validate
_TINY = 1e-30
_TAIL = 1e-3
_TEMPERATURES = (0.05, 20)
_FIT_SCORES = 1 << 23  # one parameter needs no more
_BLOCK = 1 << 22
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
        inner, slope = outputs.clamp(_TAIL, 1 - _TAIL), 1 / (_TAIL * (1 + (1 / _TAIL - 1) ** (1 / temperature)))
        outputs = (((inner / (1 - inner)).log() / temperature).sigmoid() + (outputs - inner) * slope).clamp(0, 1)
    return outputs if allowed is None else outputs.clamp_min(_TINY) * allowed[:width]


def fit_temperature(outputs: Tensor, truth: Tensor, space: LabelSpace, exclusive: bool) -> float:
    """The temperature under which ``(N, C)`` closed labels are likeliest; 1 if no sample is a mistake to learn from."""
    from scipy.optimize import minimize_scalar

    every, width = math.ceil(outputs.numel() / _FIT_SCORES), len(space.classes)
    outputs, truth = outputs[::every], truth[::every]
    if exclusive:
        ends = ancestry_of(space, outputs.device).is_end
        # Of a class and the class above it, the lower one is the label.
        truth = (subtree_sum((truth & ends).float(), space.hierarchy) == 1) & truth
        logs, truth = outputs[:, ends[:width]].clamp_min(_TINY).log().double(), truth[:, ends]
        logs, truth = logs[truth.any(1)], truth[truth.any(1)]
        true_logs = logs.masked_fill(~truth, -torch.inf)
        is_separable = bool((true_logs.amax(1) == logs.amax(1)).all())

        def loss(temperature: float) -> Tensor:
            return ((logs / temperature).logsumexp(1) - (true_logs / temperature).logsumexp(1)).mean()
    else:
        targets = truth[:, :width].double()
        is_separable = bool(((outputs >= 0.5) == targets).all())

        def loss(temperature: float) -> Tensor:
            return F.binary_cross_entropy(tempered(outputs.double(), space, temperature, False), targets)

    if is_separable:  # the likelihood would rise without end as the temperature falls
        return 1.0
    found = minimize_scalar(lambda x: float(loss(math.exp(x))), bounds=np.log(_TEMPERATURES), options={'xatol': 1e-3})
    return math.exp(found.x)


def samples_needed(accuracy: float, assurance: float) -> int:
    """The fewest samples that can carry a promise, which they do only at a threshold that makes them all right."""
    for name, share in (('accuracy', accuracy), ('assurance', assurance)):
        check_share(name, share)
    return math.ceil(math.log1p(-assurance) / math.log(accuracy) - 1e-9)


def allowed_mistakes(samples: int, accuracy: float, assurance: float) -> int:
    """The most mistakes that a rule with just that accuracy would exceed with the chance ``assurance``; -1 if none."""
    from scipy.special import bdtr

    return int((bdtr(np.arange(samples), samples, 1 - accuracy) <= 1 - assurance + 1e-12).sum()) - 1


def promise_threshold(safe_from: Tensor, accuracy: float, assurance: float) -> float:
    """The least threshold whose accuracy on new samples is at least ``accuracy``, with the chance ``assurance``.

    A sample is wrong exactly under its own ``safe_from``, so this is a one-sided tolerance limit of those: an order
    statistic, whose rank the binomial distribution gives, whatever theirs is. Ties only make it safer.
    """
    count, needed = len(safe_from), samples_needed(accuracy, assurance)
    if count < needed:
        possible = math.floor(1000 * (1 - assurance) ** (1 / count)) / 1000 if count else 0
        other = f', or ask for an accuracy of {possible:g} at most' if possible else ''
        raise HclError(
            f'{count} labelled samples are too few to promise {percent(accuracy)} with {percent(assurance)} '
            f'assurance. That takes at least {needed}, and about {5 * needed} for specific answers. Add samples{other}.'
        )
    return float(safe_from.kthvalue(count - allowed_mistakes(count, accuracy, assurance)).values)


def fit_threshold(paths: AnswerPaths, accuracy: float, assurance: float) -> float:
    """Of the thresholds that keep the promise, which all above the least do, the one with the most specific answers.

    That is the least, unless the model beats the accuracy unaided: a right genus says more than a wrong species.
    """
    least = promise_threshold(paths.safe_from(), accuracy, assurance)
    thresholds, _, specificity = paths.curve()
    return max(least, float(thresholds[specificity.masked_fill(thresholds.clamp_min(0) < least, -1).argmax()]))


def fit_thresholds(
    scores: Tensor, truth: Tensor, hierarchy: Hierarchy, precision: float | None = None, borrowed: float | None = None
) -> Tensor:
    """``(C,)`` thresholds: for each node that of the best F1, or the lowest that gives ``precision``.

    A node's counts of right and wrong labels at each threshold are added to those of its family, scaled to ``borrowed``
    positives, or for a precision to as many labels. The family is all that lies under its parent, and borrows from the
    grandparent's in turn. So a frequent class decides for itself, and one with no positive follows its relatives.

    Args:
        scores: ``(N, C)`` coherent probabilities, on the host.
        truth: ``(N, C)`` closed booleans.
        hierarchy: The classes.
        precision: From 0 to 1. A node that never reaches it gets the threshold 2, and is not predicted.
        borrowed: The weight of the relatives; by default 3 positives, or 30 labels.
    """
    if borrowed is None:
        borrowed = _BORROWED_POSITIVES if precision is None else _BORROWED_LABELS
    bins = torch.zeros(2 * (len(_GRID) + 1), len(hierarchy), dtype=torch.float64)
    rows = max(1, _BLOCK // len(hierarchy))
    for block, true in zip(scores.float().split(rows), truth.split(rows)):
        places = torch.bucketize(block.contiguous(), _GRID, right=True) + true * (len(_GRID) + 1)
        bins.scatter_add_(0, places, bins.new_ones(()).expand_as(places))
    # (wrong or right, threshold, node): the labels that reach it. The first threshold is 0, which all do.
    own = bins.unflatten(0, (2, -1)).flip(1).cumsum(1).flip(1)
    below = subtree_sum(own.flatten(0, 1), hierarchy).unflatten(0, (2, -1)) - own
    family = torch.cat([below, own.sum(2, keepdim=True)], 2)
    ancestry = ancestry_of(LabelSpace(hierarchy, hierarchy.names, 'sigmoid'), scores.device)

    def with_lent(counts: Tensor, nodes: Tensor) -> Tensor:
        lent = family[:, :, ancestry.up[nodes]]
        size = lent[1, :1] if precision is None else lent.sum(0, keepdim=True)
        return counts + lent * borrowed / size.clamp_min(1e-9)

    for depth in range(1, hierarchy.depth):
        nodes = (ancestry.depths == depth).nonzero()[:, 0]
        family[:, :, nodes] = with_lent(family[:, :, nodes], nodes)
    wrong, right = with_lent(own, torch.arange(len(hierarchy)))
    if precision is None:
        merit = right[1:] / (right[1:] + wrong[1:] + right[0]).clamp_min(1e-9)
    else:
        # The most right labels, and then the fewest wrong ones.
        merit = (1 + own[1] - own[0] / (len(scores) + 1)) * ((right >= precision * (right + wrong)) & (right > 0))
        merit = merit[1:]
    # The middle of the thresholds that are equally good leaves a margin on both sides.
    best = (merit == merit.amax(0)).cumsum(0)
    return _GRID[(2 * best < best[-1]).sum(0)].where(merit.amax(0) > 0, 2)


def label_metrics(predicted: Tensor, truth: Tensor) -> dict[str, float]:
    """Of ``(N, C)`` labels, in percent: pooled precision, recall and F1, and the mean F1 of nodes with a positive.

    Where the truth is NaN, a prediction does not count.
    """
    predicted, truth = predicted & ~truth.isnan(), truth > 0
    both, said, true = (side.sum(0).double() for side in (predicted & truth, predicted, truth))
    pooled = {'precision': said.sum(), 'recall': true.sum(), 'f1': (said + true).sum() / 2}
    metrics = {name: float(100 * both.sum() / whole) for name, whole in pooled.items() if whole}
    return metrics | ({'macro_f1': float((200 * both / (said + true))[true > 0].mean())} if true.any() else {})


def reliability(scores: Tensor, right: Tensor, bins: int = 10) -> tuple[Tensor, Tensor, Tensor]:
    """For each band of scores that has any: their mean, the share that is right, and their count."""
    band = (scores.flatten() * bins).long().clamp(0, bins - 1)
    counts = torch.bincount(band, minlength=bins)
    means, shares = (torch.bincount(band, side.flatten().double(), bins) / counts for side in (scores, right))
    return means[counts > 0], shares[counts > 0], counts[counts > 0]


def check_share(name: str, share: float) -> None:
    """Refuse a share that is not strictly between 0 and 1."""
    if not 0 < share < 1:
        raise HclError(f'The {name} must lie between 0 and 1, such as 0.95 for 95%, and not be {share:g}.')


def percent(share: float) -> str:
    """A share as it was asked for, never rounded up."""
    return f'{100 * share:.10g}%'
