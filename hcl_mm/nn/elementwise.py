"""Losses with a term for each class. Each serves a sigmoid head by itself, and HCL as its base loss."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from hcl_mm.functional.elementwise import binary_cross_entropy
from hcl_mm.nn.loss import Loss, by_element


class BCELoss(Loss):
    """Binary cross entropy on logits."""

    def compute(self, logits: Tensor, targets: Tensor) -> Tensor:
        return binary_cross_entropy(logits, targets)


class FocalLoss(Loss):
    """Sigmoid focal loss (Lin et al. 2017).

    Args:
        gamma: How much less easy terms count.
        alpha: The weight of positives, against ``1 - alpha`` for negatives; None weights both by 1.
    """

    def __init__(
        self, gamma: float = 2.0, alpha: float | None = None, reduction: str = 'mean', loss_weight: float = 1.0
    ) -> None:
        super().__init__(reduction, loss_weight)
        self.gamma, self.alpha = gamma, alpha

    def compute(self, logits: Tensor, targets: Tensor) -> Tensor:
        from torchvision.ops import sigmoid_focal_loss  # seconds to import, and needed by this loss alone

        if self.gamma < 1:  # the power has no finite slope at 0, so keep a right answer off certainty
            logits = torch.where(targets > 0.5, logits.clamp_max(15), logits.clamp_min(-15))
        return sigmoid_focal_loss(logits, targets, -1 if self.alpha is None else self.alpha, self.gamma)


class DifficultyWeightedLoss(Loss):
    """Each class's loss, positive and negative terms alike, times its weight (Marsden et al.).

    Args:
        weights: One for each output, such as ``DifficultyWeights.from_file(path).values('weight', classes)``.
        base_loss: An element-wise loss; BCE by default.

    Example:
        >>> round(DifficultyWeightedLoss([1, 3])(torch.zeros(1, 2), torch.ones(1, 2)).item(), 3)  # 4 log 2
        2.773
    """

    def __init__(
        self, weights: Any, base_loss: Callable | None = None, reduction: str = 'mean', loss_weight: float = 1.0
    ) -> None:
        super().__init__(reduction, loss_weight)
        self.class_weights = torch.as_tensor(weights, dtype=torch.float32)
        self.base_loss = BCELoss() if base_loss is None else base_loss
        self._by_element = by_element(self.base_loss)

    def compute(self, logits: Tensor, targets: Tensor) -> Tensor:
        if self.class_weights.device != logits.device:
            self.class_weights = self.class_weights.to(logits.device)
        return self._by_element(logits, targets) * self.class_weights
