"""Telling samples of classes that the model never saw, and what can still be said of them."""

import math
from dataclasses import dataclass, replace
from typing import Any, TypedDict

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from hcl_mm.decision.operating import ancestry_of, best_path, rows_a_pass
from hcl_mm.decision.promise import count_groups
from hcl_mm.heads.gaussian import MOST_COVARIANCE_WIDTH, class_statistics
from hcl_mm.heads.scaling import Scaling, take
from hcl_mm.hierarchy import LabelSpace

FALSE_ALARMS = 0.05
NEVER = -2.0  # no familiarity is lower
_BORDERLINE = 2.5  # times the false alarms, with those
_SHRINKAGE = 0.3
_RIVAL_SHARE = 0.5
_USUAL_SHARE = 0.4
_BORROWED_SAMPLES = 3  # of the mean class, for the usual cosine of a small one
_ANCESTOR_PRECISION = 0.85
_FLOOR_QUANTILE = 0.1
_LEAST_HIDDEN = 30
_ROWS = 512


class FamiliaritySettings(TypedDict):
    """The arguments of :class:`Familiarity`, as checkpoints hold them."""

    widths: tuple[int, ...]
    normalises: bool
    columns: tuple[int, int]
    classes: int
    whitens: bool
    exclusive: bool


class Familiarity(nn.Module):
    """How much a sample is like one of the training classes. It stores their means, and no sample.

    It is the cosine between the whitened features and the nearest class mean, less two things. One is a share of the
    cosine to the second nearest, as a new class often lies between two known ones. The other is a share of the cosine
    that is usual for the nearest class, as some classes are tighter than others.

    Args:
        widths: As for :class:`Scaling`.
        normalises: The same.
        columns: The start and the end of the features that it uses.
        classes: The number of means.
        whitens: False compares the features as they are, for sparse or very wide ones.
        exclusive: Whether a sample has one class. With tags, the second nearest does not count against it.
    """

    whitening: Tensor | None
    means: Tensor
    usual: Tensor

    def __init__(
        self,
        widths: tuple[int, ...],
        normalises: bool,
        columns: tuple[int, int],
        classes: int,
        whitens: bool,
        exclusive: bool,
    ) -> None:
        super().__init__()
        self.settings = FamiliaritySettings(
            widths=widths, normalises=normalises, columns=columns, classes=classes, whitens=whitens, exclusive=exclusive
        )
        self.rival_share = _RIVAL_SHARE if exclusive else 0.0
        self.columns = slice(*columns)
        self.scaling = Scaling(widths, normalises)
        width = columns[1] - columns[0]
        self.register_buffer('whitening', torch.zeros(width, width) if whitens else None)
        self.register_buffer('means', torch.zeros(classes, width))
        self.register_buffer('usual', torch.zeros(classes))

    @classmethod
    def fit(cls, scaling: Scaling, scaled: Tensor, members: Any, rows: Tensor, exclusive: bool) -> 'Familiarity':
        """Measure the classes of some training samples.

        Args:
            scaling: Of the features.
            scaled: ``(N, D)`` features after it.
            members: ``(N, classes)`` booleans: each sample's class, possible classes, or tags. They are read
                a block of rows at a time.
            rows: The samples to use.
            exclusive: As for the class.
        """
        columns = slice(0, scaling.widths[0])  # the network's own output tells new classes better than its depths do
        whitens = not scaled.is_sparse and columns.stop <= MOST_COVARIANCE_WIDTH
        module = cls(scaling.widths, scaling.normalises, (0, columns.stop), members.shape[1], whitens, exclusive)
        module.scaling = scaling
        if whitens:
            statistics = class_statistics(scaled, members, rows, columns)
            factor = statistics.factor(_SHRINKAGE)
            identity = torch.eye(len(factor), device=factor.device)
            module.whitening = torch.linalg.solve_triangular(factor, identity, upper=False).T.contiguous()
            module.means = F.normalize(statistics.means @ module.whitening)
        else:
            module.means = F.normalize((take(scaled, rows, columns).t() @ members[rows].float()).T)
        sums = torch.zeros_like(module.means[:, 0])
        counts = torch.zeros_like(sums)
        for block in rows.split(_ROWS):
            shares = F.normalize(members[block].float(), p=1)
            sums += (module._cosines(take(scaled, block, columns).to_dense()) * shares).sum(0)
            counts += shares.sum(0)
        module.usual = (sums + _BORROWED_SAMPLES * sums.sum() / counts.sum().clamp_min(1)) / (
            counts + _BORROWED_SAMPLES
        )
        return module

    def forward(self, features: Tensor) -> Tensor:
        """``(N, D)`` features to ``(N,)`` scores."""
        return self._score(self._cosines(self.scaling(features).to_dense()[:, self.columns]))

    def held_out(self, scaled: Tensor, members: Any, rows: Tensor) -> Tensor:
        """``(rows, 2)``: some samples' familiarity, and what it would be if their own class were not known.

        Args:
            scaled: As for :meth:`fit`.
            members: The same.
            rows: Samples that it was not fitted on.
        """
        parts = []
        for block in rows.split(_ROWS):
            cosines = self._cosines(take(scaled, block, self.columns).to_dense())
            parts.append(torch.stack([self._score(cosines), self._score(cosines.masked_fill(members[block], -1))], 1))
        return torch.cat(parts)

    def _score(self, cosines: Tensor) -> Tensor:
        nearest = cosines.topk(min(2, cosines.shape[1]))
        rival = nearest.values[:, -1].clamp_min(0)
        return nearest.values[:, 0] - self.rival_share * rival - _USUAL_SHARE * self.usual[nearest.indices[:, 0]]

    def _cosines(self, features: Tensor) -> Tensor:
        if self.whitening is not None:
            features = features @ self.whitening
        return F.normalize(features) @ self.means.T


class FlagRecord(TypedDict):
    """An :class:`UnfamiliarFlag` as checkpoints hold it."""

    false_alarms: float
    threshold: float
    floor: float
    coefficients: tuple[float, ...]
    borderline: float


@dataclass(frozen=True)
class UnfamiliarFlag:
    """When a sample is flagged, and which ancestor it then gets.

    Attributes:
        false_alarms: The share of the known classes' samples that may be flagged.
        threshold: A sample is flagged if its familiarity is lower.
        floor: Under this familiarity it is like nothing in the taxonomy, and gets no class.
        coefficients: Of a logistic model of whether an ancestor is right: on the familiarity, the logit of the
            ancestor's probability, its information, and 1. Without them a flagged sample gets no class.
        borderline: Under this familiarity a sample is not flagged, but gets the nearest node above its best leaf that
            has other leaves. Most unflagged photos of a new class are of a close relative, so that is often right.
    """

    false_alarms: float
    threshold: float
    floor: float = 1.0
    coefficients: tuple[float, ...] = ()
    borderline: float = NEVER

    @classmethod
    def fit(cls, familiarity: Tensor, groups: np.ndarray, false_alarms: float) -> 'UnfamiliarFlag':
        """The threshold, from held-out samples of known classes.

        Args:
            familiarity: ``(N,)``.
            groups: Each sample's scene or group.
            false_alarms: From 0 to under 1.
        """
        # As in conformal prediction, a new sample falls under the k-th lowest with a chance of k / (n + 1).
        draws = count_groups(groups)
        rank = math.floor(math.floor(false_alarms * (draws + 1) + 1e-9) * len(groups) / max(draws, 1))
        return cls(false_alarms, float(familiarity.kthvalue(rank).values) if rank else NEVER)

    def with_ancestors(self, outputs: Tensor, truth: Tensor, hidden: Tensor, space: LabelSpace) -> 'UnfamiliarFlag':
        """This flag with a rule for the ancestors, for which each held-out sample's own class is hidden in turn.

        Args:
            outputs: ``(N, classes)`` calibrated probabilities.
            truth: ``(N, C)`` closed booleans.
            hidden: ``(N,)``: each sample's familiarity if its class were not known.
            space: The classes and the hierarchy.
        """
        rows = ((hidden < self.threshold) & (truth[:, : outputs.shape[1]].sum(1) == 1)).nonzero()[:, 0]
        if space.activation != 'softmax' or space.hierarchy.depth < 2 or len(rows) < _LEAST_HIDDEN:
            return self
        coefficients = _fit_ancestor_model(outputs, truth, hidden, rows, space)
        return replace(self, floor=float(hidden[rows].quantile(_FLOOR_QUANTILE)), coefficients=coefficients)

    def with_borderline(self, familiarity: Tensor) -> 'UnfamiliarFlag':
        """This flag for a model with a promise, by the ``(N,)`` familiarity of held-out samples of known classes."""
        if self.threshold == NEVER:
            return self
        return replace(self, borderline=float(familiarity.quantile(min(1.0, _BORDERLINE * self.false_alarms))))

    def barred(self, nodes: Tensor, path_scores: Tensor, familiarity: Tensor, space: LabelSpace) -> Tensor:
        """``(N, depth + 1)`` booleans: the answers on each path that are too specific for an unfamiliar sample."""
        is_allowed = nodes == len(space.hierarchy)
        if self.coefficients:
            terms = _ancestor_terms(nodes, path_scores, familiarity, space)
            logits = sum(term * weight for term, weight in zip(terms, self.coefficients)) + self.coefficients[-1]
            is_likely = logits >= math.log(_ANCESTOR_PRECISION / (1 - _ANCESTOR_PRECISION))
            is_ancestor = torch.arange(nodes.shape[1], device=nodes.device) > 0
            is_allowed = is_allowed | (is_likely & is_ancestor & (familiarity[:, None] >= self.floor))
        is_barred = (is_allowed.float().cumsum(1) == 0) & (familiarity[:, None] < self.threshold)
        information = ancestry_of(space, nodes.device).information.float()[nodes]
        names_one_leaf = information >= information[:, :1]
        has_relatives = (information * ~names_one_leaf).amax(1, keepdim=True) > 0
        return is_barred | (names_one_leaf & has_relatives & (familiarity[:, None] < self.borderline))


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
