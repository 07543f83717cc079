"""Telling samples of classes that the model never saw, and what can still be said of them."""

import math
from dataclasses import dataclass

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from hcl_mm.decision.operating import ancestry_of, best_path, rows_a_pass
from hcl_mm.decision.promise import count_groups
from hcl_mm.heads.candidates import MOST_COVARIANCE_WIDTH
from hcl_mm.heads.gaussian import class_statistics
from hcl_mm.heads.scaling import BLOCK_ROWS, Scaling, take
from hcl_mm.hierarchy import LabelSpace

FALSE_ALARMS = 0.05
_SHRINKAGE = 0.3
_ANCESTOR_PRECISION = 0.85
_FLOOR_QUANTILE = 0.1
_LEAST_HIDDEN = 30


class Familiarity(nn.Module):
    """The cosine between a sample's whitened features and the nearest class mean. It stores no sample.

    Args:
        widths: As for :class:`Scaling`.
        normalises: The same.
        columns: The start and the end of the features that it uses.
        classes: The number of means.
        whitens: False compares the features as they are, for sparse or very wide ones.
    """

    whitening: Tensor | None
    means: Tensor

    def __init__(
        self, widths: tuple[int, ...], normalises: bool, columns: tuple[int, int], classes: int, whitens: bool
    ) -> None:
        super().__init__()
        self.settings = dict(widths=widths, normalises=normalises, columns=columns, classes=classes, whitens=whitens)
        self.columns = slice(*columns)
        self.scaling = Scaling(widths, normalises)
        width = columns[1] - columns[0]
        self.register_buffer('whitening', torch.zeros(width, width) if whitens else None)
        self.register_buffer('means', torch.zeros(classes, width))

    @classmethod
    def fit(cls, scaling: Scaling, scaled: Tensor, members: Tensor, rows: Tensor, columns: slice) -> 'Familiarity':
        """Measure the classes of some training samples.

        Args:
            scaling: Of the features.
            scaled: ``(N, D)`` features after it.
            members: ``(N, classes)`` booleans: each sample's class, possible classes, or tags.
            rows: The samples to use.
            columns: The features to use.
        """
        whitens = not scaled.is_sparse and columns.stop - columns.start <= MOST_COVARIANCE_WIDTH
        module = cls(scaling.widths, scaling.normalises, (columns.start, columns.stop), members.shape[1], whitens)
        module.scaling = scaling
        if not whitens:
            module.means = F.normalize((take(scaled, rows, columns).t() @ members[rows].float()).T)
            return module
        statistics = class_statistics(scaled, members, rows, columns)
        factor = statistics.factor(_SHRINKAGE)
        identity = torch.eye(len(factor), device=factor.device)
        module.whitening = torch.linalg.solve_triangular(factor, identity, upper=False).T.contiguous()
        module.means = F.normalize(statistics.means @ module.whitening)
        return module

    def forward(self, features: Tensor) -> Tensor:
        """``(N, D)`` features to ``(N,)`` cosines."""
        return self._cosines(self.scaling(features).to_dense()[:, self.columns]).amax(1)

    def held_out(self, scaled: Tensor, members: Tensor, rows: Tensor) -> Tensor:
        """``(rows, 2)``: some samples' familiarity, and what it would be if their own class were not known.

        Args:
            scaled: As for :meth:`fit`.
            members: The same.
            rows: Samples that it was not fitted on.
        """
        parts = []
        for block in rows.split(BLOCK_ROWS // 4):
            cosines = self._cosines(take(scaled, block, self.columns).to_dense())
            parts.append(torch.stack([cosines.amax(1), cosines.masked_fill(members[block], -1).amax(1)], 1))
        return torch.cat(parts)

    def _cosines(self, features: Tensor) -> Tensor:
        if self.whitening is not None:
            features = features @ self.whitening
        return F.normalize(features) @ self.means.T


@dataclass(frozen=True)
class UnfamiliarFlag:
    """When a sample is flagged, and which ancestor it then gets.

    Attributes:
        false_alarms: The share of the known classes' samples that may be flagged.
        threshold: A sample is flagged if its familiarity is lower.
        floor: Under this familiarity it is like nothing in the taxonomy, and gets no class.
        coefficients: Of a logistic model of whether an ancestor is right: on the familiarity, the logit of the
            ancestor's probability, its information, and 1. Without them a flagged sample gets no class.
    """

    false_alarms: float
    threshold: float
    floor: float = 1.0
    coefficients: tuple[float, ...] = ()

    @classmethod
    def fit(
        cls,
        outputs: Tensor,
        truth: Tensor,
        familiarity: Tensor,
        groups: np.ndarray,
        space: LabelSpace,
        false_alarms: float,
    ) -> 'UnfamiliarFlag':
        """From held-out samples of known classes. For the ancestors, each sample's own class is hidden in turn.

        Args:
            outputs: ``(N, classes)`` calibrated probabilities.
            truth: ``(N, C)`` closed booleans.
            familiarity: ``(N, 2)``, from :meth:`Familiarity.held_out`.
            groups: Each sample's scene or group.
            space: The classes and the hierarchy.
            false_alarms: From 0 to under 1.
        """
        # As in conformal prediction, a new sample falls under the k-th lowest with a chance of k / (n + 1).
        draws = count_groups(groups)
        rank = math.floor(math.floor(false_alarms * (draws + 1) + 1e-9) * len(groups) / max(draws, 1))
        if rank < 1:
            return cls(false_alarms, -1.0)
        threshold = float(familiarity[:, 0].kthvalue(rank).values)
        hidden = familiarity[:, 1]
        would_be_flagged = (hidden < threshold) & (truth[:, : outputs.shape[1]].sum(1) == 1)
        if space.activation != 'softmax' or space.hierarchy.depth < 2 or would_be_flagged.sum() < _LEAST_HIDDEN:
            return cls(false_alarms, threshold)
        rows = would_be_flagged.nonzero()[:, 0]
        floor = float(hidden[rows].quantile(_FLOOR_QUANTILE))
        return cls(false_alarms, threshold, floor, _fit_ancestor_model(outputs, truth, hidden, rows, space))

    def barred(self, nodes: Tensor, path_scores: Tensor, familiarity: Tensor, space: LabelSpace) -> Tensor:
        """``(N, depth + 1)`` booleans: the answers on each path that are too specific for an unfamiliar sample.

        Args:
            nodes: From :func:`best_path`.
            path_scores: The same.
            familiarity: ``(N,)``.
            space: The classes and the hierarchy.
        """
        is_allowed = nodes == len(space.hierarchy)
        if self.coefficients:
            terms = _ancestor_terms(nodes, path_scores, familiarity, space)
            logits = sum(term * weight for term, weight in zip(terms, self.coefficients)) + self.coefficients[-1]
            is_likely = logits >= math.log(_ANCESTOR_PRECISION / (1 - _ANCESTOR_PRECISION))
            is_ancestor = torch.arange(nodes.shape[1], device=nodes.device) > 0
            is_allowed = is_allowed | (is_likely & is_ancestor & (familiarity[:, None] >= self.floor))
        return (is_allowed.float().cumsum(1) == 0) & (familiarity[:, None] < self.threshold)


def _ancestor_terms(nodes: Tensor, path_scores: Tensor, familiarity: Tensor, space: LabelSpace) -> list[Tensor]:
    probs = path_scores.clamp(1e-3, 1 - 1e-3)
    information = ancestry_of(space, nodes.device).information.float()[nodes]
    return [familiarity[:, None].expand_as(probs), (probs / (1 - probs)).log(), information]


def _fit_ancestor_model(
    outputs: Tensor, truth: Tensor, hidden: Tensor, rows: Tensor, space: LabelSpace
) -> tuple[float, ...]:
    from sklearn.linear_model import LogisticRegression

    terms = []
    right = []
    for block in rows.split(rows_a_pass(space)):
        others = outputs[block].clamp_min(1e-30).masked_fill(truth[block, : outputs.shape[1]], 0)
        nodes, path_scores = best_path(others / others.sum(1, keepdim=True), space)
        is_ancestor = (nodes < len(space.hierarchy)) & (torch.arange(nodes.shape[1]) > 0)
        terms.append(torch.stack(_ancestor_terms(nodes, path_scores, hidden[block], space), 2)[is_ancestor])
        right.append(F.pad(truth[block], (0, 1)).gather(1, nodes)[is_ancestor])
    targets = torch.cat(right).numpy()
    if not targets.any():
        return ()
    if targets.all():
        return (0.0, 0.0, 0.0, 10.0)
    model = LogisticRegression(C=100, max_iter=500).fit(torch.cat(terms).numpy(), targets)
    return (*model.coef_[0].tolist(), float(model.intercept_[0]))
