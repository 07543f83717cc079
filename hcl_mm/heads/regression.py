"""The heads that are logistic regressions on the network's own output, or on feature rows."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar

from torch import Tensor

from hcl_mm.functional.balance import is_skewed, log_prior
from hcl_mm.heads.candidates import Choice, Family, register_kind
from hcl_mm.heads.data import TrainingData
from hcl_mm.heads.fitter import HeadFitter
from hcl_mm.heads.head import Linear, name_logits
from hcl_mm.heads.logistic import fit_sigmoids, fit_softmax
from hcl_mm.heads.scaling import take

PENALTIES = (0.1, 0.01)
ROW_PENALTIES = (1.0, 0.1, 0.01, 0.001)
TAG_PENALTIES = (1.0, 0.3, 0.1)
_NAME_PENALTIES = (0.1, 0.03, 0.01, 0.001)
_NAME_WEIGHT = 0.5


@dataclass(frozen=True)
class Regression(Family):
    """Its settings are penalties on the squared weights, from the largest down."""

    name: ClassVar[str]

    def describe(self, setting: float) -> str:
        return f'{self.name} (penalty {setting:g})'


@register_kind('softmax')
class PlainSoftmax(Regression):
    """The plain linear head for one label a sample."""

    name = 'a softmax head'
    prior_strength = 1.0

    @classmethod
    def offered(cls, data: TrainingData, ranking: Sequence[Choice]) -> list[Family]:
        return [cls(data.output_columns, _penalties(data))] if data.is_exclusive else []

    def fit(self, fitter: HeadFitter, settings: Sequence[float]) -> list[Linear]:
        return fit_softmax(fitter.features(self.columns), fitter.targets, settings)


@register_kind('softmax along the tree')
class SharingSoftmax(Regression):
    """A class's weights are the sum along its path, so a rare class borrows from its relatives."""

    name = 'a softmax head that shares along the tree'

    @classmethod
    def offered(cls, data: TrainingData, ranking: Sequence[Choice]) -> list[Family]:
        if not data.is_exclusive or data.space.hierarchy.depth < 2:
            return []
        if data.targets.has_unknown or is_skewed(data.targets.counts().tolist()):
            return [cls(data.output_columns, _penalties(data))]
        return []

    def fit(self, fitter: HeadFitter, settings: Sequence[float]) -> list[Linear]:
        prior = log_prior(fitter.counts)
        hierarchy = fitter.data.space.hierarchy
        return fit_softmax(fitter.features(self.columns), fitter.targets, settings, lambda _: prior, hierarchy)


@register_kind('softmax with names')
class NamedSoftmax(Regression):
    """It learns what the class names of an image and text model leave out."""

    name = 'a softmax head with the class names'

    @classmethod
    def offered(cls, data: TrainingData, ranking: Sequence[Choice]) -> list[Family]:
        return [cls(data.output_columns, _NAME_PENALTIES)] if data.is_exclusive and data.names is not None else []

    @property
    def name_weight(self) -> float:
        return _NAME_WEIGHT

    def fit(self, fitter: HeadFitter, settings: Sequence[float]) -> list[Linear]:
        data = fitter.data
        prior = log_prior(fitter.counts).masked_fill(fitter.counts == 0, -1e4)

        def offset(block: Tensor) -> Tensor:
            assert data.names is not None
            features = take(data.features, fitter.rows[block], self.columns.span)
            return _NAME_WEIGHT * name_logits(features, data.names) + prior

        return fit_softmax(fitter.features(self.columns), fitter.targets, settings, offset)


@register_kind('sigmoid')
class PlainSigmoid(Regression):
    """The plain linear head for tags."""

    name = 'a sigmoid head'

    @classmethod
    def offered(cls, data: TrainingData, ranking: Sequence[Choice]) -> list[Family]:
        penalties = TAG_PENALTIES if data.widths else ROW_PENALTIES
        return [] if data.is_exclusive else [cls(data.output_columns, penalties)]

    def fit(self, fitter: HeadFitter, settings: Sequence[float]) -> list[Linear]:
        return fit_sigmoids(fitter.features(self.columns), fitter.targets, settings)


def plain_family(data: TrainingData) -> Family:
    """The plain linear head, which a fit reports as its baseline."""
    kind = PlainSoftmax if data.is_exclusive else PlainSigmoid
    return kind.offered(data, [])[0]


def untried_choices(data: TrainingData) -> tuple[Choice, Choice]:
    """The head to use and the plain one, where too few samples are held out to compare any."""
    plain = plain_family(data)
    (family,) = NamedSoftmax.offered(data, []) or [plain]
    return (
        Choice(family, family.settings[1], prior_strength=family.prior_strength),
        Choice(plain, plain.settings[1], prior_strength=plain.prior_strength),
    )


def _penalties(data: TrainingData) -> tuple[float, ...]:
    return PENALTIES if data.widths else ROW_PENALTIES
