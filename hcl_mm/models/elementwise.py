"""Losses with a term for each class. Each serves a sigmoid head by itself, and HCL as its base loss."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torchvision.ops import sigmoid_focal_loss

from hcl_mm.difficulty import DifficultyWeights
from hcl_mm.difficulty.weights import class_balanced_weights
from hcl_mm.errors import HclError
from hcl_mm.functional.elementwise import binary_cross_entropy
from hcl_mm.models.binding import Binding
from hcl_mm.models.loss import BoundLoss, Loss, bind_inner, build_module, element_losses
from hcl_mm.registry import MODELS


@MODELS.register_module()
class BCELoss(Loss):
    """Binary cross entropy on logits."""

    def compute(self, logits: Tensor, targets: Tensor) -> Tensor:
        return binary_cross_entropy(logits, targets)


@MODELS.register_module()
class FocalLoss(Loss):
    """Sigmoid focal loss (Lin et al. 2017).

    Args:
        gamma: How much less easy terms count.
        alpha: The weight of positives, against ``1 - alpha`` for negatives; None weights both by 1.
    """

    def __init__(self, gamma: float = 2.0, alpha: float | None = None, **options: Any) -> None:
        super().__init__(**options)
        self.gamma, self.alpha = gamma, alpha

    def compute(self, logits: Tensor, targets: Tensor) -> Tensor:
        if self.gamma < 1:  # the power has no finite slope at 0, so keep a right answer off certainty
            logits = torch.where(targets > 0.5, logits.clamp_max(15), logits.clamp_min(-15))
        return sigmoid_focal_loss(logits, targets, -1 if self.alpha is None else self.alpha, self.gamma)


class ClassWeightedLoss(BoundLoss):
    """A base loss times a weight for each class. A subclass implements :meth:`weights_for`."""

    def __init__(self, base_loss: dict | None = None, **options: Any) -> None:
        super().__init__(**options)
        self.base_loss = BCELoss() if base_loss is None else build_module(base_loss)
        self.class_weights = torch.ones(())

    def weights_for(self, binding: Binding) -> np.ndarray:
        """``(classes,)``."""
        raise NotImplementedError

    def bind(self, binding: Binding) -> None:
        if binding.activation != 'sigmoid':
            raise HclError(f"{type(self).__name__} needs a sigmoid head. On this one, use it as HCL's base_loss.")
        super().bind(binding)
        bind_inner(self.base_loss, replace(binding, closed=True))
        self.class_weights = torch.tensor(self.weights_for(binding), dtype=torch.float32)

    def compute(self, logits: Tensor, targets: Tensor) -> Tensor:
        self.space_for(logits)
        if self.class_weights.device != logits.device:
            self.class_weights = self.class_weights.to(logits.device)
        return element_losses(self.base_loss, logits, targets) * self.class_weights


@MODELS.register_module()
class DifficultyWeightedLoss(ClassWeightedLoss):
    """Each class's loss, positive and negative terms alike, times its difficulty weight (Marsden et al.).

    Args:
        weights: A file from ``hcl-mm difficulty``, matched to the classes by name. None takes those that
            ``DifficultyHook`` measures before training.
        base_loss: An element-wise loss; BCE by default.
    """

    def __init__(self, weights: str | Path | None = None, base_loss: dict | None = None, **options: Any) -> None:
        super().__init__(base_loss, **options)
        self.weights = weights

    def weights_for(self, binding: Binding) -> np.ndarray:
        difficulty = binding.difficulty or (self.weights and DifficultyWeights.from_file(self.weights))
        if not difficulty:
            raise HclError(
                "DifficultyWeightedLoss has no weights. Give it weights='weights.json', or add "
                "dict(type='hcl_mm.DifficultyHook') to custom_hooks."
            )
        return difficulty.values('weight', binding.classes)


@MODELS.register_module()
class ClassBalancedLoss(ClassWeightedLoss):
    """Each class's loss over its effective number of training samples (Cui et al. 2019).

    Args:
        beta: 0 weights all classes alike; near 1, the weight approaches the inverse frequency.
        base_loss: An element-wise loss; BCE by default.
    """

    def __init__(self, beta: float = 0.99, base_loss: dict | None = None, **options: Any) -> None:
        super().__init__(base_loss, **options)
        if not 0 <= beta < 1:
            raise HclError(f'beta={beta} must be at least 0 and under 1.')
        self.beta = beta

    def weights_for(self, binding: Binding) -> np.ndarray:
        return class_balanced_weights(binding.data.labels.sum(axis=0)[: len(binding.classes)], self.beta)
