"""How many photos of each class a batch holds: from a model's probabilities, and from a checked random sample."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

CONFIDENCE = 0.95
_ROUNDS = 200
_TOLERANCE = 1e-5
_PRIOR_PHOTOS = 0.5  # for each class, which steady the shares of a small batch
_DRAWS = 4000


def shifted_probs(probs: Tensor, prior: Tensor, exclusive: bool) -> Tensor:
    """The probabilities under the batch's own class shares, which EM finds (Saerens et al. 2002).

    It assumes that photos of a class look as they did in training, and that only the shares have changed.

    Args:
        probs: ``(N, classes)``, calibrated.
        prior: ``(classes,)``: the shares under which they are calibrated.
        exclusive: Whether a row adds up to 1. Otherwise each class is shifted on its own.
    """
    prior = prior.clamp(1e-7, 1 - 1e-7)
    prior_photos = _PRIOR_PHOTOS * (len(prior) if exclusive else 2)
    shares = prior
    for _ in range(_ROUNDS):
        shifted = probs * (shares / prior)
        if exclusive:
            shifted /= shifted.sum(1, keepdim=True).clamp_min(1e-30)
        else:
            shifted /= (shifted + (1 - probs) * ((1 - shares) / (1 - prior))).clamp_min(1e-30)
        updated = (shifted.sum(0) + prior_photos * prior) / (len(probs) + prior_photos)
        if (updated - shares).abs().max() < _TOLERANCE:
            break
        shares = updated
    return shifted


def implied_prior(probs: Tensor, possible: Tensor, exclusive: bool) -> Tensor:
    """``(classes,)``: the shares under which some held-out probabilities are calibrated.

    A head that is adjusted for a long tail acts as if the classes were more even than its training data's. So this is
    the held-out shares to the power, from 0 to 1, at which correcting back to those shares fits the labels best.

    Args:
        probs: ``(N, classes)``, calibrated.
        possible: ``(N, classes)`` booleans: each sample's class or possible classes, or its tags.
        exclusive: Whether a row adds up to 1.
    """
    if not exclusive:
        return probs.mean(0)
    counts = (possible / possible.sum(1, keepdim=True).clamp_min(1)).sum(0) + 1

    def log_likelihood(power: float) -> float:
        shifted = probs * counts ** (1 - power)
        return float(((shifted * possible).sum(1) / shifted.sum(1)).clamp_min(1e-6).log().sum())

    prior = counts ** max((1.0, 0.75, 0.5, 0.25, 0.0), key=log_likelihood)
    return prior / prior.sum()


class Checked(NamedTuple):
    """What a random sample says of one stratum of photos, for each node: ``(C,)`` each.

    Attributes:
        unchecked: The stratum's photos that are not in the sample.
        checked: Those that are.
        true: How many of those are of the node.
        unknown: How many more may be, as their label is coarse or missing.
    """

    unchecked: np.ndarray
    checked: np.ndarray
    true: np.ndarray
    unknown: np.ndarray


def count_intervals(strata: list[Checked]) -> tuple[np.ndarray, np.ndarray]:
    """The ``(C,)`` lower and upper ends of each count's 95% interval.

    The strata are the photos that the model gave a node, and the others. Each has an exact binomial bound for its
    unchecked photos, and the bounds are melded by adding draws from them (Fay et al. 2015). A poor model makes the
    intervals wide, but not wrong.

    Args:
        strata: Together they hold every photo once.
    """
    random = np.random.default_rng(0)

    def draws(stratum: Checked, is_upper: bool) -> np.ndarray:
        true = stratum.true + is_upper * stratum.unknown
        shape = (_DRAWS, len(true))
        shares = random.beta(true + is_upper + 1e-9, stratum.checked - true + (not is_upper) + 1e-9, shape)
        return true + random.binomial(stratum.unchecked, shares)

    tail = (1 - CONFIDENCE) / 2
    low = np.quantile(sum(draws(stratum, False) for stratum in strata), tail, axis=0, method='lower')
    high = np.quantile(sum(draws(stratum, True) for stratum in strata), 1 - tail, axis=0, method='higher')
    return low, high


def checked_counts(expected: Tensor, predicted: Tensor, rows: Tensor, truth: Tensor) -> tuple[np.ndarray, ...]:
    """Each node's count with its interval. The count is the model's, plus its mean error on the checked photos.

    Args:
        expected: ``(N, C)``: each photo's probability of each node.
        predicted: ``(N, C)`` booleans: the nodes that the model gives each photo.
        rows: The photos that were checked, which are a random sample.
        truth: ``(rows, C)``: 1, 0, or NaN for unknown.
    """
    strata = []
    for is_predicted in (True, False):
        members = predicted[rows] == is_predicted
        total = (predicted == is_predicted).sum(0)
        parts = total - members.sum(0), members.sum(0), (members & (truth > 0)).sum(0), (members & truth.isnan()).sum(0)
        strata.append(Checked(*(part.numpy() for part in parts)))
    low, high = count_intervals(strata)
    errors = (truth - expected[rows]).nan_to_num().sum(0) / max(1, len(rows))
    counts = (expected.sum(0) + len(expected) * errors).to(torch.float64).numpy()
    return counts.clip(low, high), low, high
