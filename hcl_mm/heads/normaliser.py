"""Feature rows as the heads that are not linear take them: dense, not too wide, and with no wild value."""

from typing import cast

import torch
from torch import Tensor, nn

from hcl_mm.heads.seeds import seeded

_MOST_WIDTH = 2048
_COMPONENTS = 256  # that wider rows are reduced to
_MOST_MEASURED = 10_000  # rows
_LIMIT = 6.0  # standard deviations


class Normaliser(nn.Module):
    """Gives each column a spread of 1; or a gap of 1 if it has only two values, so that a rare flag does not dominate.

    Wide rows, such as bags of words, are first reduced to their principal components.

    Args:
        width: Of the scaled features.

    Attributes:
        is_continuous: For each output, whether it takes more than two values.
    """

    axes: Tensor | None
    factor: Tensor
    shift: Tensor
    is_continuous: Tensor

    def __init__(self, width: int) -> None:
        super().__init__()
        self.outputs = input_width(width)
        self.register_buffer('axes', None if width <= _MOST_WIDTH else torch.zeros(width, _COMPONENTS))
        self.register_buffer('factor', torch.ones(self.outputs))
        self.register_buffer('shift', torch.zeros(self.outputs))
        self.register_buffer('is_continuous', torch.ones(self.outputs, dtype=torch.bool))

    def fit(self, features: Tensor) -> 'Normaliser':
        """Measure some scaled features, and return this module."""
        rows = torch.arange(0, len(features), -(-len(features) // _MOST_MEASURED), device=features.device)
        features = features.index_select(0, rows)
        if self.axes is not None:
            with seeded(0, features.device):
                axes = torch.svd_lowrank(features, min(_COMPONENTS, len(features)))[2]
            self.axes[:, : axes.shape[1]] = axes
        values = self._dense(features)
        low, high = values.aminmax(dim=0)
        self.is_continuous = ((values > low) & (values < high)).any(0)
        spread = values.std(0).where(self.is_continuous, high - low)
        if self.axes is not None:  # the components keep their sizes, as the small ones are mostly noise
            spread = spread.square().mean().sqrt().expand_as(spread)
        self.factor = (1 / spread).where(spread > 0, 0)
        self.shift = -values.mean(0) * self.factor
        return self

    def forward(self, features: Tensor) -> Tensor:
        return (self._dense(features) * self.factor + self.shift).clamp(-_LIMIT, _LIMIT)

    def _dense(self, features: Tensor) -> Tensor:
        if self.axes is not None:
            return cast(Tensor, features @ self.axes)
        return features.to_dense() if features.is_sparse else features


def input_width(width: int) -> int:
    """What :class:`Normaliser` makes of so many features."""
    return width if width <= _MOST_WIDTH else _COMPONENTS
