"""The Gaussian head: class means and one shrunk covariance, which is linear discriminant analysis."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from hcl_mm.heads.scaling import BLOCK_ROWS, take

_EM_ROUNDS = 5
_BLOCK_SHARES = 1 << 22
_EM_SHRINKAGE = 0.3


class Linear(NamedTuple):
    """A linear layer: its ``(classes, D)`` weight and its ``(classes,)`` bias."""

    weight: Tensor
    bias: Tensor


class ClassStatistics(NamedTuple):
    """The ``(classes,)`` counts, the ``(classes, D)`` means, and the ``(D, D)`` covariance within the classes."""

    counts: Tensor
    means: Tensor
    covariance: Tensor

    def factor(self, shrinkage: float) -> Tensor:
        """The Cholesky factor of ``(1 - s) * S + s * mean(diag S) * I``.

        Args:
            shrinkage: That ``s``.
        """
        # With one sample a class nothing varies within a class, and a share of the means' spread stands in.
        variance = self.covariance.diagonal().mean().clamp_min(1e-2 * self.means.square().mean() + 1e-12)
        shrunk = self.covariance * (1 - shrinkage)
        shrunk.diagonal().add_(shrinkage * variance)
        return torch.linalg.cholesky(shrunk)

    def solve(self, shrinkage: float) -> Linear:
        """The layer whose logits are the classes' log densities, but for a constant.

        Args:
            shrinkage: As for :meth:`factor`.
        """
        weight = torch.cholesky_solve(self.means.T, self.factor(shrinkage)).T
        return Linear(weight, -(weight * self.means).sum(1) / 2)


def class_statistics(features: Tensor, possible: Tensor, rows: Tensor, columns: slice = slice(None)) -> ClassStatistics:
    """The statistics of some samples. One with a coarse label is shared among its possible classes, by EM.

    Args:
        features: ``(N, D)``.
        possible: ``(N, classes)`` booleans: each sample's class, or all those that it could be.
        rows: The samples to use.
        columns: The features to use.
    """
    blocks = rows.split(min(BLOCK_ROWS, 1 + _BLOCK_SHARES // possible.shape[1]))
    width = features[:, columns].shape[1]
    scatter = features.new_zeros(width, width)
    for block in blocks:
        values = take(features, block, columns)
        scatter.addmm_(values.T, values)

    def estimate(layer: Linear | None) -> ClassStatistics:
        counts = features.new_zeros(possible.shape[1])
        sums = features.new_zeros(possible.shape[1], width)
        for block in blocks:
            values = take(features, block, columns)
            shares = _shares(values, possible[block], layer)
            counts += shares.sum(0)
            sums.addmm_(shares.T, values)
        means = sums / counts.clamp_min(1e-9)[:, None]
        return ClassStatistics(counts, means, (scatter - sums.T @ means) / len(rows))

    statistics = estimate(None)
    has_coarse_labels = any(bool((possible[block].sum(1) > 1).any()) for block in blocks)
    for _ in range(_EM_ROUNDS if has_coarse_labels else 0):
        statistics = estimate(statistics.solve(_EM_SHRINKAGE))
    return statistics


def fit_gaussian(
    features: Tensor, possible: Tensor, rows: Tensor, columns: slice, shrinkages: Sequence[float]
) -> list[Linear]:
    """A Gaussian head for each shrinkage.

    Args:
        features: As for :func:`class_statistics`.
        possible: The same.
        rows: The same.
        columns: The same.
        shrinkages: From 0 to 1.
    """
    statistics = class_statistics(features, possible, rows, columns)
    return [statistics.solve(shrinkage) for shrinkage in shrinkages]


def _shares(features: Tensor, possible: Tensor, layer: Linear | None) -> Tensor:
    """Each sample's part in each class: by the layer, or else equal."""
    if layer is None:
        return possible / possible.sum(1, keepdim=True).clamp_min(1)
    logits = features @ layer.weight.T + layer.bias
    return logits.masked_fill(~possible, -torch.inf).softmax(1).nan_to_num()
