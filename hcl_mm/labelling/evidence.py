"""What the other samples say of each sample's class: with the rest of its scene, and without it.

Four witnesses each score every class. A Gaussian head, and its sums over near relatives, never see the sample's scene.
Kernel ridge regression and a vote of the neighbours leave out first the sample alone, and then its whole scene.
"""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from scipy import sparse
from torch import Tensor

from hcl_mm.heads.gaussian import class_statistics
from hcl_mm.heads.scaling import Scaling, rows_a_block
from hcl_mm.heads.targets import Targets
from hcl_mm.labelling.kinship import Kinship

USUAL_WEIGHTS = (2.0, 0.4, 1.0, 0.4)  # of the four witnesses
_WIDTH = 512
_AXES_SAMPLES = 4000
_BLOCK = 2048
_SHRINKAGE = 0.5
_LEAST_SUPPORT = 8  # samples of its class in other scenes, without which a larger burst is not doubted
_RIDGE = 0.3
_VOTE_SHARPNESS = 8
_KERNEL_WORK = 2e11  # samples times the squared size of a chunk
_LEAST_CHUNK = 1000
_CHUNK_SCORES = 1 << 22


class Evidence(NamedTuple):
    """The witnesses' ``(rows, classes, 4)`` scores for some samples, or for some bursts.

    Attributes:
        labels: ``(rows,)`` nodes.
        is_known: ``(rows,)`` booleans: whether other scenes show enough of that label's class to judge by.
    """

    scores: Tensor
    labels: Tensor
    is_known: Tensor

    def take(self, rows: Tensor | slice) -> 'Evidence':
        """Some of the rows."""
        return Evidence(*(part[rows] for part in self))


class Chunk(NamedTuple):
    """The evidence on some ``rows``, one by one and by burst. A burst is several samples of one scene and label.

    Attributes:
        burst_of: ``(rows,)``: each sample's position among the ``bursts``, or -1.
    """

    rows: Tensor
    samples: Evidence
    bursts: Evidence
    burst_of: Tensor


def compact_features(
    features_of: Callable[[np.ndarray], Tensor], count: int, widths: tuple[int, ...] | None, streams: int = 1
) -> Tensor:
    """``(N, at most 512)`` dense features with a mean length of 1. ``widths`` are those of an encoder's parts."""
    sample = features_of(np.arange(0, count, -(-count // _AXES_SAMPLES)))
    scaling = Scaling(widths or (sample.shape[1],), widths is not None).fit(sample)
    depths = torch.arange(len(scaling.widths)) % (len(scaling.widths) // streams)
    emphasis = (depths + 1.0).rsqrt().repeat_interleave(torch.tensor(scaling.widths))

    def scaled(features: Tensor) -> Tensor:
        return scaling(features) if features.is_sparse else scaling(features) * emphasis

    if sample.shape[1] <= _WIDTH:
        axes = torch.eye(sample.shape[1])
    else:
        with torch.random.fork_rng([]):
            torch.manual_seed(0)
            axes = torch.svd_lowrank(scaled(sample), min(_WIDTH, len(sample)), niter=1)[2]
    features = torch.cat([scaled(features_of(rows.numpy())) @ axes for rows in torch.arange(count).split(_BLOCK)])
    return features.div_(features.norm(dim=1).mean().clamp_min(1e-12))


def gather_evidence(features: Tensor, labels: Tensor, scenes: Tensor, folds: Tensor, kin: Kinship) -> Iterator[Chunk]:
    """The evidence on every sample, a chunk at a time, in a random order.

    A chunk holds the samples that seem to be of related classes, so the kernel finds their neighbours within it.

    Args:
        features: From :func:`compact_features`.
        labels: ``(N,)`` nodes, which may be coarse.
        scenes: ``(N,)`` numbers.
        folds: ``(N,)`` numbers, at least two different ones. No scene is in two folds.
        kin: The classes.
    """
    gaussian = _GaussianWitness(features, Targets(kin.classes_under[labels.numpy()], True), folds)
    _, bursts, sizes = torch.stack([scenes, labels], 1).unique(dim=0, return_inverse=True, return_counts=True)
    elsewhere = labels.bincount()[labels] - sizes[bursts]
    is_supported = (elsewhere >= sizes[bursts].clamp_max(_LEAST_SUPPORT)) | (labels >= len(kin.space.classes))
    classes = len(kin.space.classes)
    size = max(_LEAST_CHUNK, int(min((_KERNEL_WORK / len(features)) ** 0.5, _CHUNK_SCORES / classes)))
    order = torch.arange(len(features))
    if len(features) > size:
        best = torch.cat([gaussian.logits(rows)[0].argmax(1) for rows in order.split(rows_a_block(classes))])
        order = kin.tree_order[best].argsort(stable=True)
    chunks = order.tensor_split(-(-len(features) // size))
    for number in np.random.default_rng(0).permutation(len(chunks)):
        rows = chunks[number]
        shares = kin.classes_under[labels[rows].numpy()].astype(np.float32)
        shares = sparse.csr_array(shares / shares.sum(axis=1)[:, None], dtype=np.float32)
        logits, is_learned = gaussian.logits(rows)
        is_possible = kin.possible(labels[rows])
        head_scores = _head_scores(logits, is_learned, is_possible, kin)
        without_sample, without_scene = _kernel_scores(features[rows], shares, scenes[rows])
        is_known = (is_possible & is_learned).any(1)
        samples = Evidence(torch.stack([*head_scores, *without_sample], 2), labels[rows], is_known)
        is_judged = is_known & is_supported[rows]
        yield Chunk(rows, samples, *_by_burst([*head_scores, *without_scene], labels[rows], is_judged, bursts[rows]))


class _GaussianWitness:
    """A Gaussian head for each fold, fitted on the other folds."""

    def __init__(self, features: Tensor, possible: Targets, folds: Tensor) -> None:
        self._features = features
        self._folds = folds
        self._classes = possible.shape[1]
        self._heads = {}
        for fold in folds.unique().tolist():
            statistics = class_statistics(features, possible, (folds != fold).nonzero()[:, 0])
            self._heads[fold] = statistics.solve(_SHRINKAGE), statistics.counts > 0

    def logits(self, rows: Tensor) -> tuple[Tensor, Tensor]:
        """``(rows, classes)`` logits, and booleans of the classes that each row's head had samples of."""
        logits = torch.empty(len(rows), self._classes)
        is_learned = torch.empty_like(logits, dtype=torch.bool)
        for fold, (layer, has_samples) in self._heads.items():
            is_held = self._folds[rows] == fold
            logits[is_held] = layer(self._features[rows[is_held]])
            is_learned[is_held] = has_samples
        return logits.where(is_learned, logits.amin(1, keepdim=True)), is_learned


def _head_scores(logits: Tensor, is_learned: Tensor, is_possible: Tensor, kin: Kinship) -> list[Tensor]:
    """A Gaussian's tails are too thin, so the gaps count by their logarithm. A label that it lacks gets no gap."""
    gaps = (logits.amax(1, keepdim=True) - logits).masked_fill_(is_possible & ~is_learned, 0)
    scores = -torch.log1p(gaps / gaps.mean().clamp_min(1e-6))
    return [4 * scores, (kin.family_sums((12 * scores).softmax(1)) + 1e-12).log()]


def _kernel_scores(features: Tensor, shares: sparse.csr_array, scenes: Tensor) -> list[list[Tensor]]:
    """The scores of the ridge and of the vote: without each sample, and without its scene. Both are exact."""

    def times_shares(weights: Tensor) -> Tensor:
        """For symmetric weights."""
        return torch.from_numpy(np.ascontiguousarray((shares.T @ weights.contiguous().numpy()).T))

    distances = torch.cdist(features, features).square_()
    kernel = (-distances).exp_()
    kernel.diagonal().add_(_RIDGE)
    inverse = torch.cholesky_inverse(torch.linalg.cholesky(kernel)).T
    coefficients = times_shares(inverse)
    weights = torch.exp(distances.mul_(-_VOTE_SHARPNESS).clamp_min_(-60), out=kernel)
    scores = []
    for groups in (torch.arange(len(features)), scenes):
        predictions = torch.from_numpy(shares.toarray())
        for members in _members_by_size(groups):
            block = members[:, :, None], members[:, None, :]
            predictions[members] -= torch.linalg.solve(inverse[block], coefficients[members])
            weights[block] = 0
        votes = F.normalize(times_shares(weights), p=1, eps=1e-30)
        scores.append([torch.asinh(10 * predictions), (votes + 1e-4).log()])
    return scores


def _members_by_size(groups: Tensor) -> Iterator[Tensor]:
    """For each size that occurs, the ``(groups, size)`` rows of the groups of that size."""
    order = groups.argsort(stable=True)
    sizes = groups[order].unique_consecutive(return_counts=True)[1]
    for size in sizes.unique().tolist():
        yield order[(sizes == size).repeat_interleave(sizes)].view(-1, size)


def _by_burst(scores: list[Tensor], labels: Tensor, is_known: Tensor, bursts: Tensor) -> tuple[Evidence, Tensor]:
    """Each burst's mean scores, and each sample's burst. Its samples are not independent, so nothing is added up."""
    _, pairs, sizes = bursts.unique(return_inverse=True, return_counts=True)
    is_burst = sizes > 1
    burst_of = (is_burst.cumsum(0) - 1).masked_fill(~is_burst, -1)[pairs]
    members = (burst_of >= 0).nonzero()[:, 0]
    member_scores = torch.stack([witness[members] for witness in scores], 2)
    sums = torch.zeros(int(is_burst.sum()), *member_scores.shape[1:]).index_add_(0, burst_of[members], member_scores)
    one_member = torch.zeros(len(sums), dtype=torch.long).scatter_(0, burst_of[members], members)
    means = sums / sizes[is_burst, None, None]
    return Evidence(means, labels[one_member], is_known[one_member]), burst_of
