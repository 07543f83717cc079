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
        self.space, hierarchy = space, space.hierarchy
        rows, self.is_single = max(1, _BLOCK // len(hierarchy)), thresholds is None
        given, said, doubts = [], [], []
        for block, marks in zip(outputs.split(rows), truth.split(rows)):
            true = marks > 0
            own = most_specific(true.float(), hierarchy) > 0
            if thresholds is None:
                scores, judged = end_scores(block, space), has_end(true, space)[:, None]
                best, own = top_node(scores, hierarchy)[:, None], own & judged
                chosen = torch.zeros_like(true).scatter(1, best, judged)
                label_score, label = scores.masked_fill(~own, -1).max(1)
                best_score = scores.amax(1)
                # The margin between the best class and the given one (Northcutt et al. 2021).
                margin = (best_score - label_score) * (label_score >= 0)
                doubts.append(torch.stack([margin, label, label_score, best[:, 0], best_score], 1))
            else:
                scores = coherent_scores(block, space) * ~marks.isnan()
                chosen = most_specific((scores >= thresholds).float(), hierarchy) > 0
                # A label that is missing counts only at a leaf, as its ancestors would always score higher.
                surprise = torch.where(true, (1 - scores) * own, scores * ancestry_of(space, true.device).is_end)
                most, node = surprise.max(1, keepdim=True)
                is_given, score = true.gather(1, node), scores.gather(1, node)
                nodes = node.where(is_given, -1), node.where(~is_given, -1)
                doubts.append(torch.cat([most - 0.5, nodes[0], score, nodes[1], score], 1))
            given.append(sparse.csr_array(own.numpy()))
            said.append(sparse.csr_array(chosen.numpy()))
        self._given, self._said = (sparse.csr_array(sparse.vstack(parts)) for parts in (given, said))
        self.truth, self.predicted = hierarchy.close(self._given), hierarchy.close(self._said)
        self._doubts = torch.cat(doubts)

    def counts(self) -> dict[str, np.ndarray]:
        """For each node, the samples that are ``true`` there, ``predicted`` there, ``both``, and wholly ``right``."""
        is_wrong = (self._said > self._given).sum(1) if self.is_single else (self.truth != self.predicted).sum(1)
        return {
            'true': self.truth.sum(0),
            'predicted': self.predicted.sum(0),
            'both': self.truth.multiply(self.predicted).sum(0),
            'right': self.truth[np.flatnonzero(is_wrong == 0)].sum(0),
        }

    def confusions(self, most: int) -> list[Confusion]:
        """Pairs of a missed and a false label, costliest first: by their count times their common ancestor's height."""
        hierarchy = self.space.hierarchy
        missed = sparse.csc_array(self._given > (self._said if self.is_single else self.predicted))
        false = sparse.csc_array(self._said > (self._given if self.is_single else self.truth))
        pairs = (missed.T.astype(np.int64) @ false.astype(np.int64)).tocoo()
        if not pairs.nnz:
            return []
        shared = hierarchy.closure[pairs.row].multiply(hierarchy.closure[pairs.col])
        nearness = shared.multiply((hierarchy.depth - hierarchy.heights)[None]).max(axis=1).toarray().ravel()
        heights = hierarchy.depth - nearness
        return [
            Confusion(int(a), int(b), int(heights[at]), np.intersect1d(missed[:, [a]].indices, false[:, [b]].indices))
            for at in np.lexsort((pairs.col, pairs.row, -pairs.data * heights))[:most]
            for a, b in [(pairs.row[at], pairs.col[at])]
        ]

    def doubts(self, most: int) -> list[Doubt]:
        """The samples whose labels the model contradicts most surely."""
        order = self._doubts[:, 0].argsort(descending=True, stable=True)[:most]
        return [
            Doubt(sample, int(given), given_score, int(suggested), suggested_score)
            for sample, (margin, given, given_score, suggested, suggested_score) in zip(
                order.tolist(), self._doubts[order].tolist()
            )
            if margin > 0
        ]
