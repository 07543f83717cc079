"""The threshold that keeps a promised accuracy on new samples."""

import math

import numpy as np
from torch import Tensor

from hcl_mm.decision.operating import AnswerPaths
from hcl_mm.errors import HclError

ASSURANCE = 0.9


def samples_needed(accuracy: float, assurance: float) -> int:
    """The fewest independent samples that can carry a promise, which they do only where all of them are right.

    Args:
        accuracy: How often an answer must be right.
        assurance: The chance that this holds.
    """
    check_share('accuracy', accuracy)
    check_share('assurance', assurance)
    return math.ceil(math.log1p(-assurance) / math.log(accuracy) - 1e-9)


def effective_samples(groups: np.ndarray) -> float:
    """How many independent samples these are worth if those of a group are right or wrong together (Kish 1965).

    Args:
        groups: Each sample's scene or group.
    """
    sizes = np.unique(groups, return_counts=True)[1].astype(float)
    return float(sizes.sum() ** 2 / max(1, (sizes**2).sum()))


def allowed_mistakes(samples: int, accuracy: float, assurance: float, effective: float | None = None) -> int:
    """The most mistakes at which the Clopper-Pearson bound on the error rate keeps the promise; -1 if none does.

    Args:
        samples: How many are judged.
        accuracy: How often an answer must be right.
        assurance: The chance that this holds.
        effective: From :func:`effective_samples`; by default the samples are independent.
    """
    from scipy.special import betainc

    effective = effective or samples
    mistakes = np.arange(samples) * effective / samples
    return int((betainc(mistakes + 1, effective - mistakes, 1 - accuracy) >= assurance - 1e-12).sum()) - 1


def promise_threshold(
    safe_from: Tensor, accuracy: float, assurance: float, groups: np.ndarray | None = None, choices: int = 1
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
    """
    count = len(safe_from)
    effective = count if groups is None else effective_samples(groups)
    needed = samples_needed(accuracy, assurance)
    if effective < needed - 1e-9:
        raise HclError(_too_few(count, effective, needed, accuracy, assurance))
    mistakes = max(0, allowed_mistakes(count, accuracy, 1 - (1 - assurance) / choices, effective))
    return float(safe_from.kthvalue(count - mistakes).values)


def fit_threshold(
    paths: AnswerPaths, accuracy: float, assurance: float, groups: np.ndarray | None = None, choices: int = 1
) -> float:
    """Of the thresholds that keep the promise, which all above the least do, the one with the most specific answers.

    That is the least, unless the model beats the accuracy unaided: a right genus says more than a wrong species.

    Args:
        paths: Of held-out samples.
        accuracy: As for :func:`promise_threshold`.
        assurance: The same.
        groups: The same.
        choices: The same.
    """
    least = promise_threshold(paths.safe_from(), accuracy, assurance, groups, choices)
    thresholds, _, specificity = paths.curve()
    best = specificity.masked_fill(thresholds.clamp_min(0) < least, -1).argmax()
    return max(least, float(thresholds[best]))


def check_share(name: str, share: float) -> None:
    """Refuse a share that is not strictly between 0 and 1.

    Args:
        name: What the message calls it.
        share: Its value.
    """
    if not 0 < share < 1:
        raise HclError(f'The {name} must lie between 0 and 1, such as 0.95 for 95%, and not be {share:g}.')


def percent(share: float) -> str:
    """A share as it was asked for, never rounded up.

    Args:
        share: From 0 to 1.
    """
    return f'{100 * share:.10g}%'


def _too_few(count: int, effective: float, needed: int, accuracy: float, assurance: float) -> str:
    samples = f'{count} labelled samples'
    fix = 'Add samples'
    if effective < count:
        samples += f', which count as {math.floor(effective)} since they come in scenes or groups,'
        fix += ' of other scenes'
    if count and (possible := math.floor(1000 * (1 - assurance) ** (1 / effective)) / 1000):
        fix += f', or ask for an accuracy of {possible:g} at most'
    return (
        f'{samples} are too few to promise {percent(accuracy)} with {percent(assurance)} assurance. That takes at '
        f'least {needed}, and about {5 * needed} for specific answers. {fix}.'
    )
