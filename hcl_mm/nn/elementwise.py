"""Losses with a term for each class. Each serves a sigmoid head by itself, and HCL as its base loss."""

from collections.abc import Callable
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from hcl_mm.errors import HclError
from hcl_mm.functional.elementwise import binary_cross_entropy
from hcl_mm.nn.loss import Loss, by_element


class BCELoss(Loss):
    """Binary cross entropy on logits."""

    def compute(self, logits: Tensor, targets: Tensor) -> Tensor:
        """The ``(N, classes)`` terms, before any sample weight or reduction.

        Args:
            logits: ``(N, classes)``, in float32 or better.
            targets: ``(N, classes)``, from 0 to 1.
        """
        return binary_cross_entropy(logits, targets)


class FocalLoss(Loss):
    """Sigmoid focal loss (Lin et al. 2017).

    Args:
        gamma: How strongly easy terms are weighted down; 0 is BCE.
        alpha: The weight of positives, against ``1 - alpha`` for negatives; None weights both by 1.
        reduction: ``'mean'`` sums over the classes and averages over the samples. The others are ``'sum'`` and
            ``'none'``.
        loss_weight: A factor on the result.
        unknown: Treat a target of NaN as unknown. Without this, NaN is an error.
    """

    def __init__(
        self,
        gamma: float = 2.0,
        alpha: float | None = None,
        reduction: str = 'mean',
        loss_weight: float = 1.0,
        unknown: bool = False,
    ) -> None:
        super().__init__(reduction, loss_weight, unknown)
        self.gamma = gamma
        self.alpha = alpha

    def compute(self, logits: Tensor, targets: Tensor) -> Tensor:
        """The ``(N, classes)`` terms, before any sample weight or reduction.

        Args:
            logits: ``(N, classes)``, in float32 or better.
            targets: ``(N, classes)``, from 0 to 1.
        """
        from torchvision.ops import sigmoid_focal_loss  # seconds to import, and needed by this loss alone

        if self.gamma < 1:  # the power has no finite slope at 0, so keep a right answer off certainty
            logits = torch.where(targets > 0.5, logits.clamp_max(15), logits.clamp_min(-15))
        alpha = -1 if self.alpha is None else self.alpha
        return sigmoid_focal_loss(logits, targets, alpha, self.gamma)


class DifficultyWeightedLoss(Loss):
    """Multiplies each class's loss by the class's weight, for positives and negatives alike (Marsden et al.).

    Args:
        weights: One for each output, such as ``DifficultyWeights.from_file(path).values('weight', classes)``.
        base_loss: An element-wise loss; BCE by default.
        reduction: ``'mean'`` sums over the classes and averages over the samples. The others are ``'sum'`` and
            ``'none'``.
        loss_weight: A factor on the result.
        unknown: Treat a target of NaN as unknown. Without this, NaN is an error.

    Example:
        >>> round(DifficultyWeightedLoss([1, 3])(torch.zeros(1, 2), torch.ones(1, 2)).item(), 3)  # 4 log 2
        2.773
    """

    def __init__(
        self,
        weights: Any,
        base_loss: Callable | None = None,
        reduction: str = 'mean',
        loss_weight: float = 1.0,
        unknown: bool = False,
    ) -> None:
        super().__init__(reduction, loss_weight, unknown)
        self.class_weights = torch.as_tensor(weights, dtype=torch.float32)
        self.base_loss = BCELoss() if base_loss is None else base_loss
        self._by_element = by_element(self.base_loss)

    def compute(self, logits: Tensor, targets: Tensor) -> Tensor:
        """The ``(N, classes)`` terms, before any sample weight or reduction.

        Args:
            logits: ``(N, classes)``, in float32 or better.
            targets: ``(N, classes)``, from 0 to 1.
        """
        if self.class_weights.device != logits.device:
            self.class_weights = self.class_weights.to(logits.device)
        return self._by_element(logits, targets) * self.class_weights


class DistributionBalancedLoss(Loss):
    """The distribution-balanced loss for long-tailed tags (Wu et al. 2020).

    Let ``n`` be a class's count, and ``r`` be ``1 / n`` divided by the sum of ``1 / n`` over the sample's true classes.
    A term's weight is ``alpha + sigmoid(beta * (r - mu))``.

    Let ``z`` be the logit minus ``kappa * log(samples / n - 1)``. A positive costs ``softplus(-z)``, and a negative
    costs ``softplus(negative_scale * z) / negative_scale``.

    Args:
        counts: Each class's number of training samples.
        samples: The number of training samples.
        alpha: The least weight.
        beta: How steeply the weight rises.
        mu: The value of ``r`` at which the weight rises most steeply.
        negative_scale: Above 1, negatives that are right already are pushed less.
        kappa: How much of a class's prior its logit must make up for.
        reduction: ``'mean'`` sums over the classes and averages over the samples. The others are ``'sum'`` and
            ``'none'``.
        loss_weight: A factor on the result.
        unknown: Treat a target of NaN as unknown. Without this, NaN is an error.
    """

    def __init__(
        self,
        counts: Any,
        samples: int,
        alpha: float = 0.1,
        beta: float = 10.0,
        mu: float = 0.2,
        negative_scale: float = 2.0,
        kappa: float = 0.05,
        reduction: str = 'mean',
        loss_weight: float = 1.0,
        unknown: bool = False,
    ) -> None:
        super().__init__(reduction, loss_weight, unknown)
        counts = torch.as_tensor(counts, dtype=torch.float32)
        if counts.dim() != 1 or not ((counts >= 0) & (counts <= samples)).all():
            raise HclError(f'counts must give each class a number from 0 to samples={samples}.')
        if not (negative_scale > 0 and alpha >= 0):
            raise HclError(f'negative_scale={negative_scale} must be above 0, and alpha={alpha} at least 0.')
        self.alpha = alpha
        self.beta = beta
        self.mu = mu
        self.negative_scale = negative_scale
        self._rarity = 1 / counts.clamp_min(1)
        self._shift = kappa * ((samples - counts).clamp_min(1) * self._rarity).log()

    def compute(self, logits: Tensor, targets: Tensor) -> Tensor:
        """The ``(N, classes)`` terms, before any sample weight or reduction.

        Args:
            logits: ``(N, classes)``, in float32 or better.
            targets: ``(N, classes)``, from 0 to 1.
        """
        if self._rarity.device != logits.device:
            self._rarity = self._rarity.to(logits.device)
            self._shift = self._shift.to(logits.device)
        shares = self._rarity / (targets * self._rarity).sum(1, keepdim=True).clamp_min(1e-12)
        weights = self.alpha + (self.beta * (shares - self.mu)).sigmoid()
        logits = logits - self._shift
        return weights * (targets * F.softplus(-logits) + (1 - targets) * F.softplus(logits, self.negative_scale))
