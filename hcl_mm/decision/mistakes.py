"""Where a model goes wrong: counts at each node, confusions, and labels that it doubts."""

from typing import NamedTuple

import numpy as np
import torch
from scipy import sparse
from torch import Tensor

from hcl_mm.decision.decoders import top_node
from hcl_mm.decision.operating import ancestry_of, coherent_scores, end_scores, has_end
from hcl_mm.functional.nodes import most_specific
from hcl_mm.hierarchy import LabelSpace

_BLOCK = 1 << 22  # scores a pass


class Confusion(NamedTuple):
    """The ``samples`` of node ``true`` that were taken for ``predicted``, whose common ancestor has this height."""

    true: int
    predicted: int
    height: int
    samples: np.ndarray


class Doubt(NamedTuple):
    """A sample's ``given`` label and the ``suggested`` one, with their scores. Either is -1 where there is none."""

    sample: int
    given: int
    given_score: float
    suggested: int
    suggested_score: float


class _Judged(NamedTuple):
    """The results for a block of samples."""

    labels: Tensor  # (N, C) booleans: the most specific true nodes
    predictions: Tensor  # and the most specific predicted ones
    doubts: Tensor  # (N, 5): the margin, the label and its score, and the suggested node and its score


def _judge_single_label(outputs: Tensor, truth: Tensor, space: LabelSpace) -> _Judged:
    is_true = truth > 0
    is_judged = has_end(is_true, space)[:, None]
    labels = (most_specific(is_true.float(), space.hierarchy) > 0) & is_judged
    scores = end_scores(outputs, space)
    best = top_node(scores, space.hierarchy)[:, None]
    predictions = torch.zeros_like(is_true).scatter(1, best, is_judged)
    label_score, label = scores.masked_fill(~labels, -1).max(1)
    best_score = scores.amax(1)
    # The margin between the best class and the given one (Northcutt et al. 2021).
    margin = (best_score - label_score) * (label_score >= 0)
    return _Judged(labels, predictions, torch.stack([margin, label, label_score, best[:, 0], best_score], 1))


def _judge_multi_label(outputs: Tensor, truth: Tensor, space: LabelSpace, thresholds: Tensor) -> _Judged:
    is_true = truth > 0
    labels = most_specific(is_true.float(), space.hierarchy) > 0
    scores = coherent_scores(outputs, space) * ~truth.isnan()
    predictions = most_specific((scores >= thresholds).float(), space.hierarchy) > 0
    # A label that is missing counts only at a leaf, as its ancestors would always score higher.
    surprise = torch.where(is_true, (1 - scores) * labels, scores * ancestry_of(space, is_true.device).is_end)
    max_surprise, node = surprise.max(1, keepdim=True)
    is_label = is_true.gather(1, node)
    score = scores.gather(1, node)
    label = node.where(is_label, -1)
    suggested = node.where(~is_label, -1)
    return _Judged(labels, predictions, torch.cat([max_surprise - 0.5, label, score, suggested, score], 1))


class Mistakes:
    """Predictions beside the truth, as sparse ``(N, C)`` booleans, so that thousands of classes cost little.

    Args:
        outputs: ``(N, classes)`` probabilities, on the host.
        truth: ``(N, C)`` closed 0/1, with NaN where a label is unknown.
        space: The classes and the hierarchy.
        thresholds: ``(C,)``, for samples with several labels. Without them the prediction is the best leaf, and samples
            with no true leaf are left out.
    """

    def __init__(self, outputs: Tensor, truth: Tensor, space: LabelSpace, thresholds: Tensor | None) -> None:
        self.space = space
        hierarchy = space.hierarchy
        rows = max(1, _BLOCK // len(hierarchy))
        self.is_single = thresholds is None
        labels = []
        predictions = []
        doubts = []
        for block_outputs, block_truth in zip(outputs.split(rows), truth.split(rows)):
            if thresholds is None:
                block = _judge_single_label(block_outputs, block_truth, space)
            else:
                block = _judge_multi_label(block_outputs, block_truth, space, thresholds)
            labels.append(sparse.csr_array(block.labels.numpy()))
            predictions.append(sparse.csr_array(block.predictions.numpy()))
            doubts.append(block.doubts)
        # These two hold the most specific nodes alone.
        self._labels = sparse.csr_array(sparse.vstack(labels))
        self._predictions = sparse.csr_array(sparse.vstack(predictions))
        self.truth = hierarchy.close(self._labels)
        self.predicted = hierarchy.close(self._predictions)
        self._doubts = torch.cat(doubts)

    def counts(self) -> dict[str, np.ndarray]:
        """For each node, the samples that are ``true`` there, ``predicted`` there, ``both``, and wholly ``right``."""
        if self.is_single:
            num_errors = (self._predictions > self._labels).sum(1)
        else:
            num_errors = (self.truth != self.predicted).sum(1)
        return {
            'true': self.truth.sum(0),
            'predicted': self.predicted.sum(0),
            'both': self.truth.multiply(self.predicted).sum(0),
            'right': self.truth[np.flatnonzero(num_errors == 0)].sum(0),
        }

    def confusions(self, most: int) -> list[Confusion]:
        """Pairs of a missed and a false label, costliest first: by their count times their common ancestor's height.

        Args:
            most: The most pairs to return.
        """
        hierarchy = self.space.hierarchy
        if self.is_single:
            missed = sparse.csc_array(self._labels > self._predictions)
            false = sparse.csc_array(self._predictions > self._labels)
        else:
            missed = sparse.csc_array(self._labels > self.predicted)
            false = sparse.csc_array(self._predictions > self.truth)
        pairs = (missed.T.astype(np.int64) @ false.astype(np.int64)).tocoo()
        if not pairs.nnz:
            return []
        shared = hierarchy.closure[pairs.row].multiply(hierarchy.closure[pairs.col])
        nearness = shared.multiply((hierarchy.depth - hierarchy.heights)[None]).max(axis=1).toarray().ravel()
        heights = hierarchy.depth - nearness
        confusions = []
        for pair in np.lexsort((pairs.col, pairs.row, -pairs.data * heights))[:most]:
            true = int(pairs.row[pair])
            predicted = int(pairs.col[pair])
            samples = np.intersect1d(missed[:, [true]].indices, false[:, [predicted]].indices)
            confusions.append(Confusion(true, predicted, int(heights[pair]), samples))
        return confusions

    def doubts(self, most: int) -> list[Doubt]:
        """The samples whose labels the model contradicts most surely.

        Args:
            most: The most samples to return.
        """
        order = self._doubts[:, 0].argsort(descending=True, stable=True)[:most]
        doubts = []
        for sample, row in zip(order.tolist(), self._doubts[order].tolist()):
            margin, label, label_score, suggested, suggested_score = row
            if margin > 0:
                doubts.append(Doubt(sample, int(label), label_score, int(suggested), suggested_score))
        return doubts
