"""The kernel head: ridge regression on each sample's nearness to the training rows."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from hcl_mm.heads.candidates import Choice, Family, register_kind
from hcl_mm.heads.data import TrainingData
from hcl_mm.heads.fitter import HeadFitter
from hcl_mm.heads.layers import StoredLayer, as_logits, register_layer
from hcl_mm.heads.logistic import fit_sigmoids
from hcl_mm.heads.normaliser import Normaliser
from hcl_mm.heads.targets import Targets

_MOST_ROWS = 6000
_MOST_TARGETS = 1 << 24
_LEAST_PROB = 1e-3  # a regression's scores say nothing below this
_LEAST_DISTANCE = 0.01
_MOST_CALIBRATED = 1 << 19  # scores


class KernelSetting(NamedTuple):
    """Nearness is ``exp(-sharpness * distance / median distance)``, and ``ridge`` is the penalty."""

    sharpness: float
    ridge: float


_SETTINGS = (KernelSetting(1, 0.1), KernelSetting(1, 1), KernelSetting(3, 0.1), KernelSetting(3, 1))


@register_layer('kernel')
class KernelLayer(StoredLayer):
    """It holds the training rows as ``examples``, and each one's part in each class's score."""

    examples: Tensor
    coefficients: Tensor
    mean: Tensor
    decay: Tensor
    curve: Tensor

    def __init__(self, width: int, outputs: int, examples: int, is_exclusive: bool) -> None:
        super().__init__(width=width, outputs=outputs, examples=examples, is_exclusive=is_exclusive)
        self.is_exclusive = is_exclusive
        self.inputs = Normaliser(width)
        self.register_buffer('examples', torch.zeros(examples, self.inputs.outputs))
        self.register_buffer('coefficients', torch.zeros(examples, outputs))
        self.register_buffer('mean', torch.zeros(outputs))
        self.register_buffer('decay', torch.ones(()))
        self.register_buffer('curve', torch.tensor([1.0, 0.0]))  # the slope and the bias that calibrate its logits

    @property
    def example_count(self) -> int:
        return len(self.examples)

    def forward(self, features: Tensor) -> Tensor:
        nearness = (-self.decay * _distances(self.inputs(features), self.examples)).exp()
        logits = as_logits(nearness @ self.coefficients + self.mean, self.is_exclusive, _LEAST_PROB)
        return self.curve[0] * logits + self.curve[1]


@register_kind('kernel')
class Kernel(Family):
    """For the ensemble, where a matrix of all the pairs of rows fits."""

    prior_strength = 1.0

    @classmethod
    def offered(cls, data: TrainingData, ranking: Sequence[Choice]) -> list[Family]:
        rows, classes = data.targets.shape
        if data.ensemble is None or rows > _MOST_ROWS or rows * classes > _MOST_TARGETS:
            return []
        return [cls(data.output_columns, _SETTINGS)]

    def describe(self, setting: KernelSetting) -> str:
        return 'a kernel head'

    def fit(self, fitter: HeadFitter, settings: Sequence[KernelSetting]) -> list[KernelLayer]:
        data = fitter.data
        examples = data.inputs(fitter.features(self.columns))
        distances = _distances(examples, examples)
        usual_distance = distances.median().clamp_min(10 * _LEAST_DISTANCE)
        targets = fitter.targets.expected().to(data.device)
        mean = targets.mean(0)
        layers = []
        for sharpness, ridge in settings:
            layer = KernelLayer(self.columns.width, len(mean), len(examples), data.is_exclusive)
            layer.inputs = data.inputs
            layer.examples = examples
            layer.mean = mean
            layer.decay = sharpness / usual_distance
            nearness = (-layer.decay * distances).exp_()
            nearness.diagonal().add_(ridge)
            inverse = torch.cholesky_inverse(torch.linalg.cholesky(nearness))
            layer.coefficients = inverse @ (targets - mean)
            if not data.is_exclusive:  # a softmax gets its temperature from the folds
                layer.curve = _curve(targets - layer.coefficients / inverse.diagonal()[:, None], fitter.targets)
            layers.append(layer.to(data.device))
        return layers


def _curve(left_out_scores: Tensor, targets: Targets) -> Tensor:
    """Platt's scaling, on the scores that each row gets from all the others."""
    rows = slice(None, None, 1 + left_out_scores.numel() // _MOST_CALIBRATED)
    logits = as_logits(left_out_scores[rows], False, _LEAST_PROB)
    (line,) = fit_sigmoids(logits.reshape(-1, 1), targets[rows].reshape(-1, 1), [0.01])
    return torch.cat([line.weight[0].clamp_min(0), line.bias])


def _distances(rows: Tensor, examples: Tensor) -> Tensor:
    """Root mean square differences. The root is smoothed near 0, where it would magnify rounding."""
    squares = rows.square().sum(1, keepdim=True) + examples.square().sum(1) - 2 * rows @ examples.T
    return (squares.clamp_min(0) / rows.shape[1] + _LEAST_DISTANCE**2).sqrt()
