"""A softmax and a Gaussian head make different mistakes, and a weighted mean of their logits is still one layer."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import torch.nn.functional as F

from hcl_mm.functional.balance import log_prior
from hcl_mm.heads.candidates import Choice, Family, register_kind
from hcl_mm.heads.data import ColumnRun, TrainingData
from hcl_mm.heads.fitter import HeadFitter
from hcl_mm.heads.gaussian import Gaussian
from hcl_mm.heads.head import Linear
from hcl_mm.heads.regression import Regression

_EVEN_ODDS = 1
_HIGH_ODDS = 3


@register_kind('blend')
@dataclass(frozen=True)
class Blend(Family):
    """Its settings are Gaussian heads, each at its own temperature.

    Attributes:
        softmax: The best softmax head.
        odds: The Gaussian head's weight, beside the softmax head's 1.
    """

    settings: tuple[Choice, ...]
    softmax: Choice
    odds: int
    stage = 1

    @classmethod
    def offered(cls, data: TrainingData, ranking: Sequence[Choice]) -> list[Family]:
        gaussians = cls.gaussians(ranking)
        if not gaussians:
            return []
        widest = max(gaussians, key=lambda choice: choice.family.columns.width).family
        softmax = next(choice for choice in ranking if isinstance(choice.family, Regression))
        without_priors = (replace(choice, prior_strength=0.0) for choice in gaussians if choice.family == widest)
        settings = tuple(dict.fromkeys(without_priors))
        columns = ColumnRun(0, max(softmax.family.columns.stop, widest.columns.stop))
        return [cls(columns, settings, softmax, odds) for odds in (_EVEN_ODDS, _HIGH_ODDS)]

    @staticmethod
    def gaussians(ranking: Sequence[Choice]) -> list[Choice]:
        """The heads that it can blend with a softmax head."""
        return [choice for choice in ranking if isinstance(choice.family, Gaussian)]

    @property
    def name_weight(self) -> float:
        """The softmax head keeps its scale, which the names' logits share."""
        return self.softmax.family.name_weight / self.softmax.temperature

    @property
    def uses_unlabelled(self) -> bool:
        return self.settings[0].family.uses_unlabelled

    @property
    def is_default(self) -> bool:
        """Its Gaussian head uses the earlier depths, which see colour."""
        return self.odds == _HIGH_ODDS and not self.uses_unlabelled

    @property
    def needs_clear_lead(self) -> bool:
        """On several depths, the even blend can tie in the Brier score with a point less of held-out top-1."""
        has_depths = self.columns.width > self.softmax.family.columns.width
        return self.odds == _EVEN_ODDS and has_depths and not self.name_weight and not self.uses_unlabelled

    def describe(self, setting: Choice) -> str:
        assert isinstance(self.softmax.family, Regression) and isinstance(setting.family, Gaussian)
        return f'a blend of {self.softmax.family.name} and {setting.family.name}'

    def fit(self, fitter: HeadFitter, settings: Sequence[Choice]) -> list[Linear]:
        first = self._tempered(fitter, self.softmax)
        seconds = [self._tempered(fitter, gaussian) for gaussian in settings]
        return [
            Linear(first.weight + self.odds * second.weight, first.bias + self.odds * second.bias) for second in seconds
        ]

    def _tempered(self, fitter: HeadFitter, choice: Choice) -> Linear:
        """Over the blend's columns, and without the classes' shares."""
        columns = choice.family.columns
        layer = fitter.layer(choice)
        assert isinstance(layer, Linear)
        weight = F.pad(layer.weight, (columns.start, self.columns.stop - columns.stop))
        bias = layer.bias - choice.family.prior_strength * log_prior(fitter.counts)
        return Linear(weight / choice.temperature, bias / choice.temperature)
