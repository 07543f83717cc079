"""How many samples of each node a batch holds."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from scipy import sparse
from torch import Tensor

from hcl_mm.decision.operating import coherent_scores, rows_a_pass
from hcl_mm.hierarchy import LabelSpace
from hcl_mm.labelling.confusions import Confusions, predicted_nodes
from hcl_mm.labelling.intervals import ErrorModel, Stratum, checked_intervals

_ROUNDS = 200
_TOLERANCE = 1e-5
_PRIOR_SAMPLES = 0.5  # for each class, which steady the shares of a small batch
_SHARPNESS = 2.5  # EM trusts small probabilities more than a real model's deserve, and this power shrinks them
_KEPT_CLASSES = 32  # of a sample
_KEPT_TAGS = 256


class Batch(NamedTuple):
    """What counting needs of ``N`` samples.

    Attributes:
        probs: Sparse ``(N, classes)``: the largest calibrated probabilities.
        predicted: From :func:`predicted_nodes`.
    """

    probs: sparse.csr_array
    predicted: sparse.csr_array

    @classmethod
    def of(cls, probs: Tensor, unfamiliar: Tensor, space: LabelSpace, exclusive: bool) -> 'Batch':
        """From a block of calibrated ``(N, classes)`` probabilities and ``(N,)`` flags, on the host."""
        kept = min(probs.shape[1], _KEPT_CLASSES if exclusive else _KEPT_TAGS)
        values, classes = probs.topk(kept)
        starts = np.arange(len(probs) + 1, dtype=np.int32) * kept
        largest = sparse.csr_array((values.numpy().ravel(), classes.int().numpy().ravel(), starts), probs.shape)
        return cls(largest, predicted_nodes(probs, unfamiliar, space, exclusive))

    @classmethod
    def blank(cls, count: int, space: LabelSpace) -> 'Batch':
        """Samples of which a model says nothing."""
        predicted = sparse.csr_array((count, len(space.hierarchy) + 1), dtype=bool)
        return cls(sparse.csr_array((count, len(space.classes))), predicted)

    @classmethod
    def joined(cls, blocks: Sequence['Batch']) -> 'Batch':
        """One block after another."""
        return cls(*(sparse.vstack(parts, format='csr') for parts in zip(*blocks)))

    def take(self, rows: np.ndarray) -> 'Batch':
        """Some of the samples."""
        return Batch(self.probs[rows], self.predicted[rows])

    def merged(self, parts: np.ndarray, count: int) -> 'Batch':
        """One row for each of ``count`` parts, such as a visit that has a row for each of two classes."""
        members = _members(parts, count).tocsr()
        return Batch(members @ self.probs, members @ self.predicted > 0)

    @property
    def unfamiliar(self) -> np.ndarray:
        """``(N,)`` booleans."""
        return self.predicted[:, [-1]].toarray()[:, 0]


class Check(NamedTuple):
    """A random sample of a batch.

    Attributes:
        rows: Its samples.
        labels: Each one's row of ``truths``.
        truths: ``(labels, C + 1)``: what a label says of each node and of a new class: 1, 0, or NaN for nothing.
        was_learned: The model was trained on some of it, so its errors there say nothing of the others.
    """

    rows: np.ndarray
    labels: np.ndarray
    truths: np.ndarray
    was_learned: bool = False


class Counts(NamedTuple):
    """``(C + 1,)`` each: the estimates and their 95% intervals, for each node and last for the unfamiliar samples."""

    counts: np.ndarray
    low: np.ndarray
    high: np.ndarray


@dataclass(frozen=True)
class Estimator:
    """What a model brings to a count.

    Attributes:
        exclusive: Whether a sample has one class.
        prior: ``(classes,)``: the shares under which its probabilities are calibrated. None shifts nothing.
        confusions: Without them nothing is known of its errors, and an interval spans the whole batch.
    """

    space: LabelSpace
    exclusive: bool
    prior: np.ndarray | None
    confusions: Confusions | None

    @property
    def knows_its_errors(self) -> bool:
        """Whether :meth:`estimate` can bound a count."""
        return self.confusions is not None and bool(self.confusions['samples'].any())

    def estimate(self, batch: Batch, scenes: np.ndarray) -> Counts:
        """The counts under the batch's own class shares, with intervals from the held-out confusions."""
        counts = self._sums(batch, np.zeros(len(scenes), int), 1)[0]
        if self.confusions is None or not self.knows_its_errors:
            return Counts(counts, np.zeros_like(counts), np.full_like(counts, len(scenes)))
        errors = ErrorModel(self.confusions, batch.predicted, scenes, self.space, self.exclusive)
        counts = errors.corrected(counts)
        return _around(counts, *errors.interval(counts))

    def count_checked(self, batch: Batch, check: Check) -> Counts:
        """The model's counts plus its mean error on a checked sample, with intervals that rest on that sample alone.

        The strata of a node are the samples that are predicted there, and the others.
        """
        total = batch.probs.shape[0]
        truths = check.truths
        if check.was_learned and len(check.rows):
            batch = Batch.blank(total, self.space)
        label_counts = np.bincount(check.labels, minlength=len(truths))[:, None]
        predicted = (_members(check.labels, len(truths)) @ batch.predicted[check.rows]).toarray()
        sizes = batch.predicted.sum(axis=0)
        strata = []
        for drawn, size in ((predicted, sizes), (label_counts - predicted, total - sizes)):
            true, unknown = ((drawn * marks).sum(0) for marks in (truths > 0, np.isnan(truths)))
            strata.append(Stratum(size - drawn.sum(0), drawn.sum(0), true, unknown))
        low, high = checked_intervals(strata)

        labels = np.full(total, len(truths))  # the samples that were not drawn come last
        labels[check.rows] = check.labels
        expected = self._sums(batch, labels, len(truths) + 1)
        errors = np.nansum(label_counts * truths - expected[:-1], 0) / max(1, len(check.rows))
        counts = (expected.sum(0) + total * errors).clip(low, high)
        classes = len(self.space.classes)
        if self.exclusive and (truths[:, :classes] > 0).sum(1).max() <= 1:  # clipping must not spoil the sums
            counts *= total / max(1e-9, counts[:classes].sum() + counts[-1])
            counts[:-1] = counts[:classes] @ self.space.hierarchy.closure[:classes]
        return _around(counts, low, high)

    def _sums(self, batch: Batch, parts: np.ndarray, count: int) -> np.ndarray:
        """``(count, C + 1)``: the expected samples of each node in each part of a batch."""
        unfamiliar = batch.unfamiliar
        sums = np.zeros((count, len(self.space.hierarchy) + 1))
        sums[:, -1] = np.bincount(parts[unfamiliar], minlength=count)
        probs = batch.probs[~unfamiliar].astype(float)
        if self.prior is not None:
            probs = shifted_probs(probs.power(_SHARPNESS if self.exclusive else 1), self.prior, self.exclusive)
        members = _members(parts[~unfamiliar], count)
        if self.exclusive:
            sums[:, :-1] = (members @ probs @ self.space.hierarchy.closure[: probs.shape[1]]).toarray()
            return sums
        step = rows_a_pass(self.space)
        for start in range(0, probs.shape[0], step):
            block = torch.from_numpy(probs[start : start + step].toarray()).float()
            sums[:, :-1] += members[:, start : start + step] @ coherent_scores(block, self.space).numpy()
        return sums


def _members(parts: np.ndarray, count: int) -> sparse.csc_array:
    """``(count, N)``: 1 where a sample is in a part."""
    return sparse.csc_array((np.ones(len(parts), int), (parts, np.arange(len(parts)))), (count, len(parts)))


def _around(counts: np.ndarray, low: np.ndarray, high: np.ndarray) -> Counts:
    """The ends are whole numbers. One moves out where the estimate lies beyond it."""
    counts = counts.round(6)
    return Counts(counts, np.minimum(low, np.floor(counts)), np.maximum(high, np.ceil(counts)))


def shifted_probs(probs: sparse.csr_array, prior: np.ndarray, exclusive: bool) -> sparse.csr_array:
    """The probabilities under the batch's own class shares, which EM finds (Saerens et al. 2002).

    It assumes that samples of a class look as they did in training, and that only the shares have changed.

    Args:
        probs: ``(N, classes)``, calibrated.
        prior: ``(classes,)``: the shares under which they are calibrated.
        exclusive: Whether a row must add up to 1. Otherwise each class is shifted on its own.
    """
    prior = prior.clip(1e-7, 1 - 1e-7)
    prior_samples = _PRIOR_SAMPLES * (len(prior) if exclusive else 2)
    classes = probs.indices
    rows = np.repeat(np.arange(probs.shape[0]), np.diff(probs.indptr))
    shares = prior
    for _ in range(_ROUNDS):
        shifted = probs.data * (shares / prior)[classes]
        if exclusive:
            shifted /= (probs @ (shares / prior)).clip(min=1e-300)[rows]
        else:
            shifted /= (shifted + (1 - probs.data) * ((1 - shares) / (1 - prior))[classes]).clip(min=1e-300)
        updated = (np.bincount(classes, shifted, len(prior)) + prior_samples * prior) / (probs.shape[0] + prior_samples)
        if np.abs(updated - shares).max() < _TOLERANCE:
            break
        shares = updated
    return sparse.csr_array((shifted, classes, probs.indptr), probs.shape)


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
