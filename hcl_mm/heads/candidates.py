"""The heads that are tried on some training data."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import accumulate

import torch
from torch import Tensor

from hcl_mm.functional.balance import is_skewed, log_prior
from hcl_mm.heads.exemplars import WeightedExemplars
from hcl_mm.heads.gaussian import Linear, fit_gaussian
from hcl_mm.heads.head import name_logits
from hcl_mm.heads.logistic import fit_sigmoids, fit_softmax
from hcl_mm.heads.scaling import BLOCK_ROWS, Scaling, take
from hcl_mm.hierarchy import LabelSpace

Layer = Linear | WeightedExemplars
MOST_COVARIANCE_WIDTH = 4096
_SHRINKAGES = (0.03, 0.1, 0.3, 0.6, 0.9)
_FEW_SAMPLES = 1000
_PENALTIES = (0.1, 0.01)
_ROW_PENALTIES = (1.0, 0.1, 0.01, 0.001)
_TAG_PENALTIES = (1.0, 0.3, 0.1)
_NAME_PENALTIES = (0.1, 0.03, 0.01, 0.001)
_NAME_WEIGHT = 0.5
_MOST_EXAMPLES = 5000


@dataclass
class TrainingData:
    """Features with their labels.

    Attributes:
        features: ``(N, D)``, dense or sparse.
        targets: For a softmax, ``(N, classes)`` booleans: each sample's class, or all those that it could be. For
            tags, floats: 0, 1, or NaN for unknown.
        space: The classes and the hierarchy.
        widths: Of the parts of an encoder's features; None for feature rows.
        streams: 2 where a second half of the parts describes motion.
        names: As in :class:`Head`, for an image and text model.
        unlabelled: The features of more samples, which have no label.
        scenes: For images and clips, each labelled sample's scene or group.
    """

    features: Tensor
    targets: Tensor
    space: LabelSpace
    widths: tuple[int, ...] | None = None
    streams: int = 1
    names: Tensor | None = None
    unlabelled: Tensor | None = None
    scenes: Tensor | None = None

    @cached_property
    def scaling(self) -> Scaling:
        """It reads no label, so all the folds share it."""
        scaling = Scaling(self.widths or (self.features.shape[1],), self.widths is not None)
        return scaling.to(self.features.device).fit(self.features)

    @cached_property
    def scaled(self) -> Tensor:
        """The features after the scaling."""
        if self.features.is_sparse:
            return self.scaling(self.features).coalesce()
        scaled = torch.empty_like(self.features)
        for out, block in zip(scaled.split(BLOCK_ROWS), self.features.split(BLOCK_ROWS)):
            out.copy_(self.scaling(block))
        return scaled

    @cached_property
    def by_names(self) -> Tensor | None:
        """The ``(N, classes)`` logits from the class names alone."""
        return None if self.names is None else name_logits(self.features, self.names)

    @property
    def shrinkages(self) -> Sequence[float]:
        """Those that a Gaussian head tries. Few samples tell little about a covariance."""
        return _SHRINKAGES[1:] if len(self.targets) < _FEW_SAMPLES else _SHRINKAGES[:-1]

    def counts(self, rows: Tensor) -> Tensor:
        """``(classes,)`` samples a class. A coarse label counts as equal parts of its possible classes.

        Args:
            rows: The samples to count.
        """
        counts = torch.zeros(self.targets.shape[1], device=self.targets.device)
        for block in rows.split(BLOCK_ROWS):
            possible = self.targets[block]
            counts += (possible / possible.sum(1, keepdim=True)).sum(0)
        return counts


@dataclass(frozen=True)
class Family:
    """One kind of head, at several values of its setting.

    Attributes:
        name: For people.
        settings: A few words for each value.
        columns: The features that it uses.
        fit: From the training rows to a layer for each value.
        prior_strength: 1 if its logits hold the classes' shares of the training data, and 0 if they do not.
        name_weight: How much of the names' logits is added to its own.
        is_gaussian: Whether it is a Gaussian head.
    """

    name: str
    settings: Sequence[str]
    columns: slice
    fit: Callable[[Tensor], Sequence[Layer]]
    prior_strength: float = 0.0
    name_weight: float = 0.0
    is_gaussian: bool = False


def families_for(data: TrainingData) -> list[Family]:
    """The heads that suit some data. The first is the plain linear head, on the network's own output.

    Args:
        data: The training data.
    """
    views = _column_choices(data)
    plain_columns = next(iter(views.values()))
    if data.space.activation == 'sigmoid':
        return _tag_families(data, views)
    penalties = _PENALTIES if data.widths else _ROW_PENALTIES
    settings = [f'penalty {penalty:g}' for penalty in penalties]

    def plain(rows: Tensor) -> list[Linear]:
        return fit_softmax(take(data.scaled, rows, plain_columns), data.targets[rows], penalties)

    def shared(rows: Tensor) -> list[Linear]:
        features = take(data.scaled, rows, plain_columns)
        return fit_softmax(features, data.targets[rows], penalties, log_prior(data.counts(rows)), data.space.hierarchy)

    def with_names(rows: Tensor) -> list[Linear]:
        assert data.by_names is not None
        counts = data.counts(rows)
        offset = (_NAME_WEIGHT * data.by_names[rows] + log_prior(counts)).masked_fill(counts == 0, -1e4)
        return fit_softmax(take(data.scaled, rows, plain_columns), data.targets[rows], _NAME_PENALTIES, offset)

    families = [Family('a softmax head', settings, plain_columns, plain, prior_strength=1.0)]
    if data.names is not None:
        name_settings = [f'penalty {penalty:g}' for penalty in _NAME_PENALTIES]
        families.append(
            Family('a softmax head with the class names', name_settings, plain_columns, with_names, 0.0, _NAME_WEIGHT)
        )
    has_coarse_labels = int(data.targets.sum()) > len(data.targets)
    counts = data.counts(torch.arange(len(data.targets), device=data.targets.device))
    if data.space.hierarchy.depth > 1 and (has_coarse_labels or is_skewed(counts.tolist())):
        families.append(Family('a softmax head that shares along the tree', settings, plain_columns, shared))
    shrinkages = [f'shrinkage {shrinkage:g}' for shrinkage in data.shrinkages]
    for words, columns in views.items():
        if not data.features.is_sparse and columns.stop - columns.start <= MOST_COVARIANCE_WIDTH:
            fit = partial(fit_gaussian, data.scaled, data.targets, columns=columns, shrinkages=data.shrinkages)
            families.append(Family(f'a Gaussian head{words}', shrinkages, columns, fit, is_gaussian=True))
    return families


def _tag_families(data: TrainingData, views: dict[str, slice]) -> list[Family]:
    plain_columns = next(iter(views.values()))
    penalties = _TAG_PENALTIES if data.widths else _ROW_PENALTIES

    def plain(rows: Tensor) -> list[Linear]:
        return fit_sigmoids(take(data.scaled, rows, plain_columns), data.targets[rows], penalties)

    # The k-th part of an encoder's features counts with the weight 1 / k in the likeness.
    widths = torch.tensor(data.scaling.widths)
    depths = torch.arange(len(widths)) % (len(widths) // data.streams)
    emphasis = (depths + 1.0).rsqrt().repeat_interleave(widths)
    ridge = 0.2 if data.widths else 0.5

    def exemplars(rows: Tensor, columns: slice) -> list[WeightedExemplars]:
        features = take(data.scaled, rows, columns)
        layer = WeightedExemplars(features.shape[1], data.targets.shape[1], min(len(rows), _MOST_EXAMPLES), ridge)
        layer.emphasis = emphasis[columns]
        layer.to(features.device).fit(features, data.targets[rows])
        return [layer]

    families = [Family('a sigmoid head', [f'penalty {penalty:g}' for penalty in penalties], plain_columns, plain)]
    if not data.features.is_sparse and len(data.features) >= 10:
        if data.streams == 1 and len(widths) > 1:
            views = {'': plain_columns, ' on several depths': slice(0, len(emphasis))}
        for words, columns in views.items():
            families.append(Family(f'an exemplar head{words}', [''], columns, partial(exemplars, columns=columns)))
    return families


def _column_choices(data: TrainingData) -> dict[str, slice]:
    """The runs of features that are tried, by the words that describe them."""
    if data.widths is None:
        return {'': slice(0, data.features.shape[1])}
    ends = list(accumulate(data.widths))
    parts = len(ends) // data.streams
    choices = {'': slice(0, ends[0])}
    if parts > 1:
        choices[' on the last block'] = slice(0, ends[1])
    if parts > 3:
        choices[' on several depths'] = slice(0, ends[parts - 2])
    if data.streams > 1:
        choices[' on motion'] = slice(ends[parts - 1], ends[-1])
        choices[' on frames and motion'] = slice(0, ends[-1])
    return choices
