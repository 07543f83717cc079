"""The exemplar head: tags by likeness to stored training samples."""

from collections.abc import Sequence

import torch
from torch import Tensor

from hcl_mm.heads.candidates import Choice, Family, register_kind
from hcl_mm.heads.data import ColumnRun, TrainingData
from hcl_mm.heads.fitter import HeadFitter
from hcl_mm.heads.layers import StoredLayer, register_layer
from hcl_mm.nn.exemplars import ExemplarClassifier

MOST_EXAMPLES = 5000
MOST_TARGETS = 1 << 25  # it holds them all, several times over
_LEAST_SAMPLES = 10


@register_layer('exemplars')
class WeightedExemplars(ExemplarClassifier, StoredLayer):
    """Some features count more in the likeness than others, by the ``(width,)`` factors of ``emphasis``."""

    emphasis: Tensor

    def __init__(self, width: int, outputs: int, examples: int, ridge: float = 0.5) -> None:
        super().__init__(width, outputs, examples, ridge)
        self.record['arguments'] = dict(width=width, outputs=outputs, examples=examples)
        self.register_buffer('emphasis', torch.ones(width))

    @property
    def example_count(self) -> int:
        return len(self.examples)

    def forward(self, features: Tensor) -> Tensor:
        return super().forward(features * self.emphasis)

    def fit(self, features: Tensor, targets: Tensor) -> Tensor:
        return super().fit(features * self.emphasis, targets)


@register_kind('exemplars')
class Exemplars(Family):
    """Its one setting is the ridge penalty."""

    @classmethod
    def offered(cls, data: TrainingData, ranking: Sequence[Choice]) -> list[Family]:
        samples, tags = data.targets.shape
        if data.is_exclusive or data.features.is_sparse or samples < _LEAST_SAMPLES or samples * tags > MOST_TARGETS:
            return []
        choices = data.column_choices
        if data.streams == 1 and len(data.scaling.widths) > 1:
            choices = [data.output_columns, ColumnRun(0, data.features.shape[1], ' on several depths')]
        ridge = 0.2 if data.widths else 0.5
        return [cls(columns, (ridge,)) for columns in choices]

    def describe(self, setting: float) -> str:
        return f'an exemplar head{self.columns.words}'

    def fit(self, fitter: HeadFitter, settings: Sequence[float]) -> list[WeightedExemplars]:
        data = fitter.data
        (ridge,) = settings
        # The k-th part of an encoder's features counts with the weight 1 / k in the likeness.
        widths = torch.tensor(data.scaling.widths)
        depths = torch.arange(len(widths)) % (len(widths) // data.streams)
        samples, tags = fitter.targets.shape
        layer = WeightedExemplars(self.columns.width, tags, min(samples, MOST_EXAMPLES), ridge)
        layer.emphasis = (depths + 1.0).rsqrt().repeat_interleave(widths)[self.columns.span]
        layer.to(data.device).fit(fitter.features(self.columns), fitter.targets[:])
        return [layer]
