"""The 95% intervals of counts: from a model's held-out confusions, or from a checked random sample."""

from typing import NamedTuple

import numpy as np
import scipy  # it loads scipy.special on first use
from scipy import sparse

from hcl_mm.hierarchy import LabelSpace
from hcl_mm.labelling.confusions import Confusions, by_scene

_TAIL = 0.025
_Z = 1.96
_PRIOR_SCENES = 2  # with the recall of all the classes, which steady that of a rare one
_PRIOR_MISSES = 0.5
_UNSEEN_MISTAKES = 4  # how much more a confusion that no held-out sample showed varies than an even spread would
_BIAS = 0.6  # of the samples that a node is expected to gain and lose by mistake
_CORRECTIONS = 12
_DRAWS = 4000
_NODES_A_PASS = 256


class ErrorModel:
    """How a model's held-out confusions would play out in one batch. Every array is ``(C + 1,)``, as counts are.

    Mistakes come in bursts, so a burst counts as one draw, both in the held-out data and in the batch.

    Args:
        confusions: The model's, with at least one sample.
        predicted: The batch's :func:`predicted_nodes`.
        scenes: Each of its samples' scene.
        space: The classes and the hierarchy.
        exclusive: Whether a sample has one class.
    """

    def __init__(
        self,
        confusions: Confusions,
        predicted: sparse.csr_array,
        scenes: np.ndarray,
        space: LabelSpace,
        exclusive: bool,
    ) -> None:
        self._record = record = {name: np.asarray(values, float) for name, values in confusions.items()}
        self._closure = space.hierarchy.closure
        self._classes = classes = len(space.classes)
        self._exclusive = exclusive
        self._total = len(scenes)
        self._tally = predicted.sum(axis=0)

        recalled = record['scenes'] * record['hits'] / record['samples'].clip(min=1)
        self._usual_recall = (recalled[:classes].sum() + 1) / (record['scenes'][:classes].sum() + 2)
        self._hits = recalled + _PRIOR_SCENES * self._usual_recall
        self._misses = record['scenes'] - recalled + _PRIOR_SCENES * (1 - self._usual_recall) + _PRIOR_MISSES
        self._recall = self._hits / (self._hits + self._misses)

        squares = by_scene(predicted, scenes).power(2).sum(axis=0)
        usual_burst = (squares[:classes].sum() + 1) / (self._tally[:classes].sum() + 1)
        self._burst = ((squares + usual_burst) / (self._tally + 1)).clip(min=record['burst'])

        # Some of each class's samples are false alarms of the unfamiliar flag.
        self._false_alarm_rate = record['false_hits'][-1] / max(1, record['others'][-1])
        false_alarms = min(self._tally[-1], self._total * self._false_alarm_rate)
        self._with_false_alarms = max(1, self._total) / max(1, self._total - false_alarms)

    def corrected(self, counts: np.ndarray) -> np.ndarray:
        """Estimates, moved towards the counts that would give the batch's tally, as far as the confusions are sure."""
        first = counts * self._with_false_alarms
        expected = first
        for _ in range(_CORRECTIONS):
            false_hits, false_variance = self._false_hits(expected)
            from_tally = (self._tally - false_hits) / self._recall
            moved = first + self._trust(expected, false_hits, false_variance) * (from_tally - first)
            expected = self._coherent((expected + moved.clip(0, self._total)) / 2, first)
        return np.append(expected[:-1] / self._with_false_alarms, counts[-1])

    def interval(self, counts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The lower and upper ends around :meth:`corrected` counts.

        Three errors add up as squares: a node's recall is known only from its held-out scenes; chance decides how many
        of its samples are missed; and how many others are taken for it.
        """
        recall = self._recall
        expected = counts * self._with_false_alarms
        least_recall = scipy.special.betaincinv(self._hits, self._misses, _TAIL)
        most_recall = scipy.special.betaincinv(self._hits, self._misses, 1 - _TAIL)
        false_hits, false_variance = self._false_hits(expected)
        miss_variance = expected * recall * (1 - recall)
        # A count from the tally has the tally's noise, divided by what one more sample of the node adds to the tally.
        contrast = (recall - false_hits / (self._total - expected).clip(min=1)).clip(min=recall / 2)
        trust = self._trust(expected, false_hits, false_variance)

        chance = _Z * np.sqrt(self._burst.clip(max=expected + 1) * miss_variance + false_variance)
        low = expected - np.hypot(expected * (1 - recall / most_recall), chance / contrast**trust)

        all_missed = _Z**2 * self._burst * (1 - recall) / 2  # as in Wilson's interval, which is not empty at 0
        chance = np.sqrt(_Z**2 * (self._burst * miss_variance + false_variance) + all_missed**2) + all_missed
        unsure_recall = expected * (recall / least_recall.clip(min=1e-6) - 1)
        high = expected + np.hypot(unsure_recall, chance / contrast ** trust.clip(min=0.5))

        true_hits = self._tally - false_hits - _Z * np.sqrt(false_variance)  # which are there, whatever the recall
        low = np.append(np.maximum(low, true_hits)[:-1], true_hits[-1])
        high = np.append(self._within_ancestors(high), counts[-1])
        return low.round().clip(0, self._total), high.round().clip(0, self._total)

    def _trust(self, expected: np.ndarray, false_hits: np.ndarray, false_variance: np.ndarray) -> np.ndarray:
        """From 0 to 1: the weight of the tally's count beside an estimate that is off by part of the mistakes."""
        recall = self._recall
        recall_variance = recall * (1 - recall) / (self._hits + self._misses + 1)
        variance = false_variance + self._burst * expected * recall * (1 - recall) + expected**2 * recall_variance
        squared_bias = np.square(_BIAS * (false_hits + expected * (1 - recall)))
        return squared_bias / (squared_bias + variance / recall**2 + 1e-9)

    def _false_hits(self, expected: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """How many other samples should be predicted at each node, and the variance of that."""
        record = self._record
        if not self._exclusive:
            scale = (self._total - expected).clip(min=0) / record['others'].clip(min=1)
            false_hits = scale * record['false_hits']
            return false_hits, self._burst * false_hits + scale**2 * (record['false_hits'] + 0.5) * record['burst']
        sources, nodes, times = record['mistakes'].astype(np.int64).T
        scale = expected[sources] / record['samples'][sources]
        false_hits = np.bincount(nodes, scale * times, len(expected))
        variance = self._burst * false_hits
        variance += np.bincount(nodes, scale**2 * times * times.clip(max=record['burst']), len(expected))
        classes = self._classes
        a_scene = expected[:classes] / (record['scenes'][:classes] + 1)
        variance[:-1] += _UNSEEN_MISTAKES * (1 - self._usual_recall) * np.square(a_scene).sum() / classes
        variance[-1] += a_scene @ expected[:classes] * self._false_alarm_rate
        return false_hits, variance

    def _coherent(self, counts: np.ndarray, first: np.ndarray) -> np.ndarray:
        """Classes add up as in the ``first`` counts, and no tag is above its ancestors."""
        if not self._exclusive:
            return np.append(self._within_ancestors(counts), first[-1])
        classes = self._classes
        of_classes = counts[:classes] * first[:classes].sum() / max(1e-12, counts[:classes].sum())
        return np.append(of_classes @ self._closure[:classes], first[-1])

    def _within_ancestors(self, counts: np.ndarray) -> np.ndarray:
        """``(C,)``: no more than any node above."""
        return np.minimum.reduceat(counts[self._closure.indices], self._closure.indptr[:-1])


class Stratum(NamedTuple):
    """What a random sample says of some of the samples, for each node: ``(C + 1,)`` each.

    Attributes:
        unchecked: The stratum's samples that were not drawn.
        checked: Those that were.
        true: How many of those are of the node.
        unknown: How many more may be, as their label is coarse or missing.
    """

    unchecked: np.ndarray
    checked: np.ndarray
    true: np.ndarray
    unknown: np.ndarray


def checked_intervals(strata: list[Stratum]) -> tuple[np.ndarray, np.ndarray]:
    """The lower and upper ends of each count, from strata that together hold every sample once.

    Each stratum has an exact binomial bound for its unchecked samples, and the bounds are melded by adding draws from
    them (Fay et al. 2015). Strata from a poor model make the intervals wide, but not wrong.
    """
    random = np.random.default_rng(0)

    def draws(stratum: Stratum, is_upper: bool) -> np.ndarray:
        true = stratum.true + is_upper * stratum.unknown
        shape = (_DRAWS, len(true))
        shares = random.beta(true + is_upper + 1e-9, stratum.checked - true + (not is_upper) + 1e-9, shape)
        return true + random.binomial(stratum.unchecked, shares)

    distinct, of_node = np.unique(np.array(strata), axis=2, return_inverse=True)
    lows = []
    highs = []
    for start in range(0, distinct.shape[2], _NODES_A_PASS):
        some = [Stratum(*stratum) for stratum in distinct[:, :, start : start + _NODES_A_PASS]]
        lows.append(np.quantile(sum(draws(stratum, False) for stratum in some), _TAIL, axis=0, method='lower'))
        highs.append(np.quantile(sum(draws(stratum, True) for stratum in some), 1 - _TAIL, axis=0, method='higher'))
    return np.concatenate(lows)[of_node.ravel()], np.concatenate(highs)[of_node.ravel()]
