"""The Gaussian head: class means and one shrunk covariance, which is linear discriminant analysis."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from hcl_mm.heads.candidates import Choice, Family, register_kind
from hcl_mm.heads.data import ColumnRun, TrainingData
from hcl_mm.heads.fitter import HeadFitter
from hcl_mm.heads.head import Linear
from hcl_mm.heads.scaling import rows_a_block, take

if TYPE_CHECKING:
    from hcl_mm.decision.blocks import Rows

MOST_COVARIANCE_WIDTH = 4096
_SHRINKAGES = (0.03, 0.1, 0.3, 0.6, 0.9)
_LEAST_SHRINKAGE = 0.001
_FEW_SAMPLES = 1000
_MANY_SAMPLES = 50  # a feature
_EM_ROUNDS = 5
_EM_SHRINKAGE = 0.3


class ClassStatistics(NamedTuple):
    """The ``(classes,)`` counts, the ``(classes, D)`` means, and the ``(D, D)`` covariance within the classes."""

    counts: Tensor
    means: Tensor
    covariance: Tensor

    def factor(self, shrinkage: float) -> Tensor:
        """The Cholesky factor of ``(1 - shrinkage) * S + shrinkage * mean(diag S) * I``."""
        # With one sample a class nothing varies within a class, and a share of the means' spread stands in.
        variance = self.covariance.diagonal().mean().clamp_min(1e-2 * self.means.square().mean() + 1e-12)
        shrunk = self.covariance * (1 - shrinkage)
        shrunk.diagonal().add_(shrinkage * variance)
        return torch.linalg.cholesky(shrunk)

    def solve(self, shrinkage: float) -> Linear:
        """The layer whose logits are the classes' log densities, but for a constant."""
        weight = torch.cholesky_solve(self.means.T, self.factor(shrinkage)).T
        return Linear(weight, -(weight * self.means).sum(1) / 2)


@register_kind('gaussian')
class Gaussian(Family):
    """Its settings are the shrinkages of the covariance."""

    @classmethod
    def offered(cls, data: TrainingData, ranking: Sequence[Choice]) -> list[Family]:
        if not data.is_exclusive or data.features.is_sparse:
            return []
        narrow = [columns for columns in data.column_choices if columns.width <= MOST_COVARIANCE_WIDTH]
        return [cls(columns, _shrinkages(len(data.targets), columns)) for columns in narrow]

    @property
    def name(self) -> str:
        """Without the setting."""
        return f'a Gaussian head{self.columns.words}'

    def describe(self, setting: float) -> str:
        return f'{self.name} (shrinkage {setting:g})'

    def fit(self, fitter: HeadFitter, settings: Sequence[float]) -> list[Linear]:
        return fit_gaussian(fitter.data.scaled, fitter.data.targets, fitter.rows, self.columns.span, settings)


def class_statistics(features: Tensor, possible: 'Rows', rows: Tensor, columns: slice = slice(None)) -> ClassStatistics:
    """The statistics of some samples. One with a coarse label is shared among its possible classes, by EM.

    Args:
        features: ``(N, D)``.
        possible: ``(N, classes)`` booleans: each sample's class, or all those that it could be.
        rows: The samples to use.
        columns: The features to use.
    """
    classes = possible.shape[1]
    width = features[:, columns].shape[1]
    scatter = features.new_zeros(width, width)
    exact_counts = features.new_zeros(classes)
    exact_sums = features.new_zeros(classes, width)
    coarse_blocks = []
    for block in rows.cpu().split(rows_a_block(classes)):
        values = take(features, block, columns)
        scatter.addmm_(values.T, values)
        positions, labels = possible[block].cpu().nonzero(as_tuple=True)
        lengths = torch.bincount(positions, minlength=len(block))
        is_exact = lengths[positions] == 1
        counts, sums = _class_sums(values, positions[is_exact], labels[is_exact], classes)
        exact_counts += counts
        exact_sums += sums
        if (lengths > 1).any():
            coarse_blocks.append(block[lengths > 1])

    def estimate(layer: Linear | None) -> ClassStatistics:
        counts = exact_counts.clone()
        sums = exact_sums.clone()
        for block in coarse_blocks:
            values = take(features, block, columns)
            shares = _shares(values, possible[block].to(values.device), layer)
            counts += shares.sum(0)
            sums.addmm_(shares.T, values)
        means = sums / counts.clamp_min(1e-9)[:, None]
        return ClassStatistics(counts, means, (scatter - sums.T @ means) / len(rows))

    statistics = estimate(None)
    for _ in range(_EM_ROUNDS if coarse_blocks else 0):
        statistics = estimate(statistics.solve(_EM_SHRINKAGE))
    return statistics


def fit_gaussian(
    features: Tensor, possible: 'Rows', rows: Tensor, columns: slice, shrinkages: Sequence[float]
) -> list[Linear]:
    """A Gaussian head for each shrinkage. The other arguments are those of :func:`class_statistics`."""
    statistics = class_statistics(features, possible, rows, columns)
    return [statistics.solve(shrinkage) for shrinkage in shrinkages]


def _shrinkages(samples: int, columns: ColumnRun) -> tuple[float, ...]:
    """Few samples tell little about a covariance, and many tell all."""
    if samples < _FEW_SAMPLES:
        return _SHRINKAGES[1:]
    if samples < _MANY_SAMPLES * columns.width:
        return _SHRINKAGES[:-1]
    return (_LEAST_SHRINKAGE, *_SHRINKAGES[:-1])


def _class_sums(values: Tensor, positions: Tensor, labels: Tensor, classes: int) -> tuple[Tensor, Tensor]:
    """Each class's count and sum of some rows. On a GPU, bags add in a fixed order, and ``index_add`` does not."""
    counts = torch.bincount(labels, minlength=classes).to(values.device)
    members = positions[labels.argsort(stable=True)].to(values.device)
    return counts, F.embedding_bag(members, values, counts.cumsum(0) - counts, mode='sum')


def _shares(features: Tensor, possible: Tensor, layer: Linear | None) -> Tensor:
    """Each sample's part in each class: by the layer, or else equal."""
    if layer is None:
        return possible / possible.sum(1, keepdim=True)
    return layer(features).masked_fill(~possible, -torch.inf).softmax(1)
