"""The threshold that keeps a promised accuracy on new samples."""

import math

import numpy as np
from torch import Tensor

from hcl_mm.decision.operating import AnswerPaths
from hcl_mm.errors import HclError

ASSURANCE = 0.9
_DOUBTFUL = 0.1  # chances of the validation data's mistakes
_REFUTED = 0.03


def samples_needed(accuracy: float, assurance: float) -> int:
    """The fewest independent samples that can carry a promise, which they do only where all of them are right."""
    check_share('accuracy', accuracy)
    check_share('assurance', assurance)
    return math.ceil(math.log1p(-assurance) / math.log(accuracy) - 1e-9)


def count_groups(groups: np.ndarray) -> int:
    """How many independent draws some samples are."""
    return len(np.unique(groups))


def allowed_mistakes(groups: np.ndarray, accuracy: float, assurance: float) -> int:
    """How many of the first samples may be wrong, with the promise still kept; -1 if none may.

    Two Clopper-Pearson bounds must hold. One is on the mean of the groups' error rates, with a group as one draw. The
    other is on the samples' error rate, in which large groups weigh more; its number of draws comes from how much the
    mistakes bunch in groups (Korn and Graubard 1998). For independent samples both are the usual binomial bound.

    Args:
        groups: Each sample's scene or group, in the order in which the samples become wrong as the threshold falls.
        accuracy: How often an answer must be right.
        assurance: The chance that this holds.
    """
    from scipy.special import betainc

    _, group_of, group_sizes = np.unique(groups, return_inverse=True, return_counts=True)
    sizes = group_sizes[group_of]
    order = np.argsort(group_of, kind='stable')
    earlier = np.empty(len(groups))  # the samples of its group that come before each
    earlier[order] = np.arange(len(groups)) - np.searchsorted(group_of[order], group_of[order])

    def before_each(values: np.ndarray) -> np.ndarray:
        return np.cumsum(values) - values

    def holds(rate: np.ndarray, draws: np.ndarray | int) -> np.ndarray:
        return betainc(rate * draws + 1, (1 - rate) * draws, 1 - accuracy) >= assurance - 1e-9

    rate = np.arange(len(groups)) / len(groups)
    # The sum over the groups of (mistakes - rate * size) squared.
    spread = before_each(2 * earlier + 1) - 2 * rate * before_each(sizes) + rate**2 * np.square(group_sizes).sum()
    draws = (rate * (1 - rate) * len(groups) ** 2 + 1e-6) / np.maximum(spread, 1e-12)
    is_kept = holds(rate, draws.clip(1, len(group_sizes)))
    is_kept &= holds(before_each(1 / sizes) / len(group_sizes), len(group_sizes))
    return int(np.append(is_kept, False).argmin()) - 1


def promise_threshold(
    safe_from: Tensor,
    accuracy: float,
    assurance: float,
    groups: np.ndarray | None = None,
    choices: int = 1,
    is_starved: Tensor | None = None,
) -> float:
    """The least threshold whose accuracy on new samples is at least ``accuracy``, with the chance ``assurance``.

    A sample is wrong exactly under its own ``safe_from``, so this is an order statistic of those. Ties only make it
    safer.

    Args:
        safe_from: ``(N,)``, from :meth:`AnswerPaths.safe_from`.
        accuracy: How often an answer must be right.
        assurance: The chance that this holds.
        groups: Each sample's scene or group; by default each is independent.
        choices: Among how many checkpoints these same samples chose the model. The risk is divided by it, down to the
            threshold at which every sample is right.
        is_starved: ``(N,)`` booleans: the samples whose head had hardly seen their class, as the final head has. They
            overstate the error, so they need no margin: the others carry the bound, and all must reach the accuracy.
    """
    groups = np.arange(len(safe_from)) if groups is None else groups
    check_enough(groups, accuracy, assurance)
    thresholds, order = safe_from.sort(descending=True, stable=True)
    assurance = 1 - (1 - assurance) / choices

    def bound(rows: Tensor) -> float:
        return float(safe_from[rows[max(0, allowed_mistakes(groups[rows.numpy()], accuracy, assurance))]])

    if is_starved is None or not is_starved.any():
        return bound(order)
    fed_rows = order[~is_starved[order]]
    if count_groups(groups[fed_rows.numpy()]) < samples_needed(accuracy, assurance):
        return bound(order)
    return max(bound(fed_rows), float(thresholds[_tolerated_mistakes(len(groups), accuracy)]))


def most_specific_threshold(paths: AnswerPaths, least: float) -> float:
    """Of the thresholds from ``least`` up, which all keep a promise, the one with the most specific answers.

    That is the least, unless the model beats the accuracy unaided: a right genus says more than a wrong species.
    """
    thresholds, _, specificity = paths.curve()
    best = specificity.masked_fill(thresholds.clamp_min(0) < least, -1).argmax()
    return max(least, float(thresholds[best]))


def validated_threshold(
    threshold: float, safe_from: Tensor, groups: np.ndarray, accuracy: float, assurance: float
) -> float:
    """A threshold that was fitted mostly on training data, raised as far as a few validation samples ask.

    They must reach the accuracy. If they missed it by more than chance, they are unlike the training data, and must
    carry the promise alone.

    Args:
        threshold: What the training and the validation samples give together.
        safe_from: ``(N,)`` of the validation samples, from :meth:`AnswerPaths.safe_from`.
        groups: Their scenes or groups.
        accuracy: How often an answer must be right.
        assurance: The chance that this holds.
    """
    from scipy.special import betainc

    thresholds, order = safe_from.sort(descending=True, stable=True)
    mistakes = int((safe_from > threshold).sum())
    tolerated = _tolerated_mistakes(len(groups), accuracy)
    if mistakes <= tolerated:
        return threshold
    draws = count_groups(groups)
    wrong_draws = mistakes / len(groups) * draws
    chance = betainc(wrong_draws, draws - wrong_draws + 1, 1 - accuracy)  # of so many mistakes under the promise
    needed = samples_needed(accuracy, assurance)
    if chance > _DOUBTFUL and draws >= needed:
        return float(thresholds[tolerated])
    if chance < _REFUTED and draws < needed:
        raise HclError(
            f'The validation data refutes a promise of {percent(accuracy)}: at the threshold that the training data '
            f'allows, only {1 - mistakes / len(groups):.0%} of it gets a right answer or none. So it must set the '
            f'threshold alone, but {_too_few(len(groups), draws, needed, accuracy, assurance)}'
        )
    return max(threshold, float(thresholds[max(0, allowed_mistakes(groups[order.numpy()], accuracy, assurance))]))


def _tolerated_mistakes(samples: int, accuracy: float) -> int:
    return math.floor((1 - accuracy) * samples + 1e-9)


def check_enough(groups: np.ndarray, accuracy: float, assurance: float) -> None:
    """Refuse samples that are too few for a promise."""
    needed = samples_needed(accuracy, assurance)
    if count_groups(groups) < needed:
        raise HclError(_too_few(len(groups), count_groups(groups), needed, accuracy, assurance))


def check_share(name: str, share: float) -> None:
    """Refuse a share that is not strictly between 0 and 1."""
    if not 0 < share < 1:
        raise HclError(f'The {name} must lie between 0 and 1, such as 0.95 for 95%, and not be {share:g}.')


def percent(share: float) -> str:
    """A share as it was asked for, never rounded up."""
    return f'{100 * share:.10g}%'


def _too_few(count: int, groups: int, needed: int, accuracy: float, assurance: float) -> str:
    samples = f'{count} labelled samples'
    fix = 'Add samples'
    if groups < count:
        samples += f', which count as {groups} since they come in scenes or groups,'
        fix += ' of other scenes'
    if count and (possible := math.floor(1000 * (1 - assurance) ** (1 / groups)) / 1000):
        fix += f', or ask for an accuracy of {possible:g} at most'
    return (
        f'{samples} are too few to promise {percent(accuracy)} with {percent(assurance)} assurance. That takes at '
        f'least {needed}, and about {5 * needed} for specific answers. {fix}.'
    )
