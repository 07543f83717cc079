"""Where a model goes wrong: counts at each node, and confusions."""

from typing import NamedTuple

import numpy as np
import torch
from scipy import sparse
from torch import Tensor

from hcl_mm.decision.decoders import top_node
from hcl_mm.decision.operating import coherent_scores, end_scores, has_end
from hcl_mm.functional.nodes import most_specific
from hcl_mm.hierarchy import LabelSpace

_BLOCK = 1 << 22  # scores a pass


class Confusion(NamedTuple):
    """The ``samples`` of node ``true`` that were taken for ``predicted``, whose common ancestor has this height."""

    true: int
    predicted: int
    height: int
    samples: np.ndarray


def _best_leaves(outputs: Tensor, truth: Tensor, space: LabelSpace) -> tuple[Tensor, Tensor]:
    """``(N, C)`` booleans of the most specific true nodes and predicted ones, for samples with a true end."""
    is_judged = has_end(truth > 0, space)[:, None]
    labels = (most_specific((truth > 0).float(), space.hierarchy) > 0) & is_judged
    best = top_node(end_scores(outputs, space), space.hierarchy)[:, None]
    return labels, torch.zeros_like(labels).scatter(1, best, is_judged)


def _tags(outputs: Tensor, truth: Tensor, space: LabelSpace, thresholds: Tensor) -> tuple[Tensor, Tensor]:
    scores = coherent_scores(outputs, space) * ~truth.isnan()
    labels = most_specific((truth > 0).float(), space.hierarchy) > 0
    return labels, most_specific((scores >= thresholds).float(), space.hierarchy) > 0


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
        for block_outputs, block_truth in zip(outputs.split(rows), truth.split(rows)):
            if thresholds is None:
                block = _best_leaves(block_outputs, block_truth, space)
            else:
                block = _tags(block_outputs, block_truth, space, thresholds)
            labels.append(sparse.csr_array(block[0].numpy()))
            predictions.append(sparse.csr_array(block[1].numpy()))
        # These two hold the most specific nodes alone.
        self._labels = sparse.csr_array(sparse.vstack(labels))
        self._predictions = sparse.csr_array(sparse.vstack(predictions))
        self.truth = hierarchy.close(self._labels)
        self.predicted = hierarchy.close(self._predictions)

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
