"""Bringing features to one scale, and taking them a block of rows at a time."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from scipy import sparse
from torch import Tensor, nn

from hcl_mm.errors import HclError

BLOCK_ROWS = 4096
_BLOCK_VALUES = 1 << 21


class Scaling(nn.Module):
    """Standardises feature rows, or gives each part of an encoder's features the length 1 about its training mean.

    A missing value gets the training mean. Sparse rows are neither centred nor scaled.

    Args:
        widths: Of the parts; feature rows are one part.
        normalises: Whether the features are an encoder's.
    """

    mean: Tensor
    centre: Tensor
    scale: Tensor

    def __init__(self, widths: Sequence[int], normalises: bool) -> None:
        super().__init__()
        self.widths = tuple(widths)
        self.normalises = normalises
        self.register_buffer('mean', torch.zeros(sum(widths)))
        self.register_buffer('centre', torch.zeros(sum(widths)))
        self.register_buffer('scale', torch.ones(sum(widths)))

    def fit(self, features: Tensor) -> 'Scaling':
        """Measure the ``(N, D)`` training features, dense or sparse, and return this module."""
        if features.is_sparse:
            return self
        blocks = features.split(BLOCK_ROWS)
        if self.normalises:
            self.centre += sum(self._unit_parts(block).sum(0) for block in blocks) / len(features)
            return self
        counts = torch.stack([(~block.isnan()).sum(0) for block in blocks]).sum(0).clamp_min(1)
        mean = sum(block.double().nansum(0) for block in blocks) / counts
        spread = (sum((block - mean).square().nansum(0) for block in blocks) / counts).sqrt()
        self.mean.copy_(mean)
        self.centre.copy_(mean)
        # Rows then have a length of about 1, as each part of an encoder's features has.
        self.scale.copy_(spread.where(spread > 1e-6 * mean.abs(), 1) * len(mean) ** 0.5)
        return self

    def forward(self, features: Tensor) -> Tensor:
        """``(N, D)`` to the same."""
        if self.normalises:
            return self._unit_parts(self._unit_parts(features) - self.centre)
        if features.is_sparse:
            entries = features.coalesce()
            values = entries.values().where(~entries.values().isnan(), self.mean[entries.indices()[1]])
            return torch.sparse_coo_tensor(entries.indices(), values, features.shape, check_invariants=False)
        return (features.where(~features.isnan(), self.mean) - self.centre) / self.scale

    def in_blocks(self, features: Tensor) -> Tensor:
        """The same, with no copy of the whole but the result."""
        if features.is_sparse:
            return self(features).coalesce()
        scaled = torch.empty_like(features)
        for out, block in zip(scaled.split(BLOCK_ROWS), features.split(BLOCK_ROWS)):
            out.copy_(self(block))
        return scaled

    def check(self, rows: Any, source: str) -> None:
        """Refuse feature rows that cannot be scaled as the training rows were."""
        check_rows(rows, self.centre, source)

    def _unit_parts(self, features: Tensor) -> Tensor:
        return torch.cat([F.normalize(part) for part in features.split(list(self.widths), 1)], 1)


def check_rows(rows: Any, centre: Tensor, source: str) -> None:
    """Refuse rows of another width, and sparse rows for a model that was trained on centred ones."""
    if rows.ndim != 2 or rows.shape[1] != len(centre):
        raise HclError(
            f'{source}: has rows of {" x ".join(map(str, rows.shape[1:]))} features, and the model takes '
            f'{len(centre)}. Give the columns that it was trained on.'
        )
    if sparse.issparse(rows) and centre.any():
        raise HclError(f'{source}: is sparse, but the model was trained on dense rows. Save this file as dense too.')


def as_tensor(features: Any) -> Tensor:
    """Rows as a tensor; sparse ones stay sparse."""
    if not sparse.issparse(features):
        return torch.from_numpy(features)
    entries = features.tocoo()
    indices = torch.from_numpy(np.stack([entries.row, entries.col]).astype(np.int64))
    return torch.sparse_coo_tensor(indices, torch.from_numpy(entries.data), features.shape, check_invariants=False)


def take(features: Tensor, rows: Tensor, columns: slice = slice(None)) -> Tensor:
    """Some rows of dense or sparse features. Sparse rows keep all their columns."""
    rows = rows.to(features.device)
    if features.is_sparse:
        return features.index_select(0, rows).coalesce()
    return features[:, columns].index_select(0, rows)


def rows_a_block(classes: int) -> int:
    """So many rows' logits fit in a processor's cache."""
    return min(BLOCK_ROWS, 1 + _BLOCK_VALUES // classes)


def position_blocks(matrix: Any) -> tuple[Tensor, ...]:
    """The positions of the rows of an ``(N, classes)`` matrix, in blocks."""
    return torch.arange(matrix.shape[0]).split(rows_a_block(matrix.shape[1]))
