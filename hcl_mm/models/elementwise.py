"""The element-wise losses of :mod:`hcl_mm.nn`, registered."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from hcl_mm import nn
from hcl_mm.difficulty import DifficultyWeights
from hcl_mm.difficulty.weights import class_balanced_weights
from hcl_mm.errors import HclError
from hcl_mm.formats.classes import ClassesLike
from hcl_mm.hierarchy import HierarchyLike
from hcl_mm.models.binding import Binding, bind_all
from hcl_mm.models.loss import BoundLoss, build_module
from hcl_mm.nn import BCELoss, FocalLoss
from hcl_mm.nn.loss import Loss
from hcl_mm.registry import MODELS
from hcl_mm.type_aliases import ConfigData

MODELS.register_module(module=BCELoss)
MODELS.register_module(module=FocalLoss)


class _SigmoidLoss(BoundLoss):
    """A loss of :mod:`hcl_mm.nn` that can be built only once the run's classes are known, in :meth:`core_for`."""

    def core_for(self, binding: Binding) -> Loss:
        """The loss itself."""
        raise NotImplementedError

    def bind(self, binding: Binding) -> None:
        if binding.activation != 'sigmoid':
            raise HclError(f"{type(self).__name__} needs a sigmoid head. On this one, use it as HCL's base_loss.")
        super().bind(binding)
        vars(self)['core'] = self.core_for(binding)  # as no submodule

    def compute(self, logits: Tensor, targets: Tensor) -> Tensor:
        self.space_for(logits)
        return vars(self)['core'].compute(logits, targets)


class _ClassWeightedLoss(_SigmoidLoss):
    """A base loss times a weight for each class. A subclass sets ``base_loss``, and implements :meth:`weights_for`."""

    base_loss: Any

    def weights_for(self, binding: Binding) -> np.ndarray:
        """``(classes,)``."""
        raise NotImplementedError

    def core_for(self, binding: Binding) -> Loss:
        bind_all(self.base_loss, replace(binding, closed=True))
        return nn.DifficultyWeightedLoss(self.weights_for(binding), self.base_loss)


@MODELS.register_module()
class DifficultyWeightedLoss(_ClassWeightedLoss):
    """Each class's loss, positive and negative terms alike, times its difficulty weight (Marsden et al.).

    On a softmax head, a sample's loss is multiplied by the weight of its class.

    Args:
        weights: A file from ``hcl-mm difficulty``, matched to the classes by name. None takes those that
            ``DifficultyHook`` measures before training.
        base_loss: The loss to weight; by default BCE, or cross entropy on a softmax head.
        hierarchy: The taxonomy, unless the data set or the head has it.
        classes: The node of each output, in order, where the data set's names are missing or do not match.
        activation: ``'sigmoid'`` or ``'softmax'``, as the head has it.
        reduction: ``'mean'``, ``'sum'`` or ``'none'``.
        loss_weight: A factor on the result.
    """

    def __init__(
        self,
        weights: str | Path | None = None,
        base_loss: ConfigData | None = None,
        hierarchy: HierarchyLike | None = None,
        classes: ClassesLike | None = None,
        activation: str | None = None,
        reduction: str = 'mean',
        loss_weight: float = 1.0,
    ) -> None:
        super().__init__(hierarchy, classes, activation, reduction, loss_weight)
        self.base_loss = build_module(base_loss or BCELoss())
        self._has_default_loss = base_loss is None
        self.weights = weights
        self._softmax_weights: Tensor | None = None

    def bind(self, binding: Binding) -> None:
        """Take the classes' weights, and choose the base loss that suits the head's activation."""
        if binding.activation == 'softmax' and self._has_default_loss:
            self.base_loss = build_module(dict(type='hcl_mm.SoftmaxLoss'))
        if binding.activation != 'softmax' or isinstance(self.base_loss, BCELoss | FocalLoss):
            super().bind(binding)
            return
        BoundLoss.bind(self, binding)
        bind_all(self.base_loss, binding)
        self._softmax_weights = torch.from_numpy(self.weights_for(binding)).float()

    def forward(
        self,
        cls_score: Tensor,
        label: Tensor,
        weight: Tensor | None = None,
        avg_factor: float | None = None,
        reduction_override: str | None = None,
    ) -> Tensor:
        """Compute the loss. Under a softmax, a coarse label has the mean weight of the classes below it.

        Args:
            cls_score: ``(N, classes)`` logits.
            label: ``(N,)`` class indices, or ``(N, classes)`` targets.
            avg_factor: The divisor of the mean.
        """
        if self._softmax_weights is None:
            return super().forward(cls_score, label, weight, avg_factor, reduction_override)
        self._softmax_weights = self._softmax_weights.to(cls_score.device)
        if label.dim() == 1:
            by_class = self._softmax_weights[label]
        else:
            shares = label.nan_to_num(1)
            by_class = (shares * self._softmax_weights).sum(1) / shares.sum(1)
        weight = by_class if weight is None else by_class * weight
        return self.loss_weight * self.base_loss(
            cls_score, label, weight, avg_factor, reduction_override or self.reduction
        )

    def weights_for(self, binding: Binding) -> np.ndarray:
        """The ``(classes,)`` difficulty weights, from the binding or else from the file."""
        difficulty = binding.difficulty or (self.weights and DifficultyWeights.from_file(self.weights))
        if not difficulty:
            raise HclError(
                "DifficultyWeightedLoss has no weights. Give it weights='weights.json', or add "
                "dict(type='hcl_mm.DifficultyHook') to custom_hooks."
            )
        return difficulty.values('weight', binding.classes)

    def reweigh(self, difficulty: DifficultyWeights) -> None:
        """Take other weights, once it is bound."""
        assert self.space is not None
        weights = difficulty.values('weight', self.space.classes)
        if self._softmax_weights is None:
            vars(self)['core'] = nn.DifficultyWeightedLoss(weights, self.base_loss)
        else:
            self._softmax_weights = torch.from_numpy(weights).float()


@MODELS.register_module()
class ClassBalancedLoss(_ClassWeightedLoss):
    """Each class's loss over its effective number of training samples (Cui et al. 2019).

    Args:
        beta: 0 weights all classes alike; near 1, the weight approaches the inverse frequency.
        base_loss: An element-wise loss; BCE by default.
        hierarchy: The taxonomy, unless the data set or the head has it.
        classes: The node of each output, in order, where the data set's names are missing or do not match.
        activation: ``'sigmoid'`` or ``'softmax'``, as the head has it.
        reduction: ``'mean'``, ``'sum'`` or ``'none'``.
        loss_weight: A factor on the result.
    """

    def __init__(
        self,
        beta: float = 0.99,
        base_loss: ConfigData | None = None,
        hierarchy: HierarchyLike | None = None,
        classes: ClassesLike | None = None,
        activation: str | None = None,
        reduction: str = 'mean',
        loss_weight: float = 1.0,
    ) -> None:
        super().__init__(hierarchy, classes, activation, reduction, loss_weight)
        self.base_loss = build_module(base_loss or BCELoss())
        if not 0 <= beta < 1:
            raise HclError(f'beta={beta} must be at least 0 and under 1.')
        self.beta = beta

    def weights_for(self, binding: Binding) -> np.ndarray:
        """The ``(classes,)`` weights, from the training data's counts."""
        return class_balanced_weights(binding.data.labels.sum(axis=0)[: len(binding.classes)], self.beta)


@MODELS.register_module()
class DistributionBalancedLoss(_SigmoidLoss):
    """:class:`hcl_mm.nn.DistributionBalancedLoss` (Wu et al. 2020), on the counts of the run's training data.

    Args:
        alpha: The least weight of a term.
        beta: The slope of the sigmoid that smooths the rebalancing weights.
        mu: The centre of that sigmoid.
        negative_scale: Above 1, negatives that are right already are pushed less.
        kappa: The share of each class's prior that shifts its logit.
        hierarchy: The taxonomy, unless the data set or the head has it.
        classes: The node of each output, in order, where the data set's names are missing or do not match.
        activation: ``'sigmoid'`` or ``'softmax'``, as the head has it.
        reduction: ``'mean'``, ``'sum'`` or ``'none'``.
        loss_weight: A factor on the result.
    """

    def __init__(
        self,
        alpha: float = 0.1,
        beta: float = 10.0,
        mu: float = 0.2,
        negative_scale: float = 2.0,
        kappa: float = 0.05,
        hierarchy: HierarchyLike | None = None,
        classes: ClassesLike | None = None,
        activation: str | None = None,
        reduction: str = 'mean',
        loss_weight: float = 1.0,
    ) -> None:
        super().__init__(hierarchy, classes, activation, reduction, loss_weight)
        self.options = alpha, beta, mu, negative_scale, kappa

    def core_for(self, binding: Binding) -> Loss:
        """Build the loss from the training data's counts."""
        counts = binding.data.labels.sum(axis=0)[: len(binding.classes)]
        return nn.DistributionBalancedLoss(counts, len(binding.data), *self.options)
