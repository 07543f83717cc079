"""The layers that a head can hold beside a linear one."""

import torch
from torch import Tensor

from hcl_mm.nn.exemplars import ExemplarClassifier


class WeightedExemplars(ExemplarClassifier):
    """Some features count more in the likeness than others. The arguments are those of the base class.

    Attributes:
        emphasis: ``(in_features,)``, a factor on each.
    """

    emphasis: Tensor

    def __init__(self, in_features: int, out_features: int, examples: int, ridge: float = 0.5) -> None:
        super().__init__(in_features, out_features, examples, ridge)
        self.register_buffer('emphasis', torch.ones(in_features))

    def forward(self, features: Tensor) -> Tensor:
        return super().forward(features * self.emphasis)

    def fit(self, features: Tensor, targets: Tensor) -> Tensor:
        """Store the weighted examples and solve. Returns the mean leave-one-out loss.

        Args:
            features: ``(N, in_features)``, before the emphasis.
            targets: ``(N, out_features)`` from 0 to 1, with NaN for a label that is not known.
        """
        return super().fit(features * self.emphasis, targets)
