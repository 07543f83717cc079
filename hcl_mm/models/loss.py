"""The base of our losses: learning the classes, checking targets, and reducing."""

from typing import Any

import torch
from mmengine.logging import MessageHub
from mmpretrain.registry import MODELS
from torch import Tensor, nn

from hcl_mm.errors import HclError
from hcl_mm.formats.classes import ClassesLike, as_classes
from hcl_mm.functional.elementwise import at_least_float32
from hcl_mm.hierarchy import Hierarchy, HierarchyLike, LabelSpace, as_hierarchy
from hcl_mm.models.binding import Binding, output_names

BAD_TARGETS = (
    'A target is outside 0 to 1, or a label index is outside the classes. Check gt_score and gt_label in the training '
    'data: gt_label lists each true class once, by index, and a 0/1 row belongs in gt_score.'
)
_SLACK = 1e-4  # Mixup's sums may round past 1


def build_module(config: Any) -> Any:
    """Build from a config, in which bare names are MMPretrain's. A module is taken as it is."""
    return config if isinstance(config, nn.Module) else MODELS.build({'_scope_': 'mmpretrain', **config})


class Loss(nn.Module):
    """A loss with MMPretrain's signature. A subclass implements :meth:`compute`.

    Args:
        reduction: ``'mean'`` sums over classes and averages over samples, as MMPretrain's heads do with BCE;
            ``'sum'``; or ``'none'``.
        loss_weight: A factor on the result.

    Attributes:
        bad_targets: While a hook watches: a count on the device, which the hook reads when it logs.
    """

    def __init__(self, reduction: str = 'mean', loss_weight: float = 1.0) -> None:
        super().__init__()
        if reduction not in ('mean', 'sum', 'none'):
            raise HclError(f"reduction={reduction!r} must be 'mean', 'sum' or 'none'.")
        self.reduction, self.loss_weight = reduction, loss_weight
        self.checks_targets = True
        self.bad_targets: Tensor | None = None

    def bind(self, binding: Binding) -> None:
        """Learn the head's classes and the hierarchy."""
        self.checks_targets = not binding.closed

    def compute(self, logits: Tensor, targets: Tensor) -> Tensor:
        """``(N, classes)`` logits and targets in float32 or better, to ``(N,)`` or ``(N, C)`` losses."""
        raise NotImplementedError

    def forward(
        self,
        cls_score: Tensor,
        label: Tensor,
        weight: Tensor | None = None,
        avg_factor: float | None = None,
        reduction_override: str | None = None,
    ) -> Tensor:
        """The loss.

        Args:
            cls_score: ``(N, classes)`` logits.
            label: ``(N,)`` class indices, or ``(N, classes)`` targets from 0 to 1.
            weight: ``(N,)``, a weight a sample.
            avg_factor: Replaces N in the mean.
            reduction_override: Replaces ``reduction``.
        """
        logits = at_least_float32(cls_score)
        losses = self.compute(logits, self.dense_targets(label, logits))
        if weight is not None:
            losses = losses * (weight[:, None] if losses.dim() > weight.dim() else weight)
        return self.reduce(losses, avg_factor or len(logits), reduction_override)

    def reduce(self, losses: Tensor, count: float, reduction_override: str | None) -> Tensor:
        """Apply the reduction and ``loss_weight``."""
        reduction = reduction_override or self.reduction
        if reduction == 'none':
            return losses if self.loss_weight == 1 else losses * self.loss_weight
        return losses.sum() * (self.loss_weight / (count if reduction == 'mean' else 1))

    def dense_targets(self, label: Tensor, logits: Tensor) -> Tensor:
        """``(N, classes)`` targets from either form of label, checked without waiting for the device."""
        if label.shape == logits.shape:
            targets = label.to(logits.dtype)
            if self.checks_targets and len(targets):
                low, high = targets.aminmax()
                self._require((low >= 0) & (high <= 1 + _SLACK))
            return targets
        return torch.zeros_like(logits).scatter_(1, self.checked_indices(label, logits)[:, None], 1)

    def checked_indices(self, label: Tensor, logits: Tensor) -> Tensor:
        """``(N,)`` class indices, checked in the same way."""
        if label.shape != logits.shape[:1] or label.is_floating_point():
            raise HclError(
                f'The logits are {tuple(logits.shape)} and the labels {tuple(label.shape)}. A softmax head needs one '
                'class index a sample; for several labels use a sigmoid head, with a column a class.'
            )
        inside = label.clamp(0, logits.shape[1] - 1)
        self._require((inside == label).all())
        return inside.long()

    def _require(self, is_valid: Tensor) -> None:
        if self.bad_targets is None:
            torch._assert_async(is_valid, BAD_TARGETS)
        else:
            self.bad_targets += ~is_valid


class BoundLoss(Loss):
    """A loss that needs to know the classes. ``BindingHook`` tells it, and these arguments take precedence.

    Args:
        hierarchy: The taxonomy, unless the data set or the head has it.
        classes: The node of each output, in order, where the data set's names are missing or do not match.
        activation: ``'sigmoid'`` or ``'softmax'``, as the head has it.
        **options: As for :class:`Loss`.
    """

    DEFAULT_ACTIVATION = 'sigmoid'

    def __init__(
        self,
        hierarchy: HierarchyLike | None = None,
        classes: ClassesLike | None = None,
        activation: str | None = None,
        **options: Any,
    ) -> None:
        super().__init__(**options)
        # Files are read when training starts, so that a trained model can be built without them.
        self.hierarchy, self.classes, self.activation = hierarchy, classes, activation
        self.space: LabelSpace | None = None

    def bind(self, binding: Binding) -> None:
        if self.activation not in (None, binding.activation):
            raise HclError(
                f'The loss has activation={self.activation!r}, but the head uses {binding.activation}. '
                f'Set activation={binding.activation!r}.'
            )
        super().bind(binding)
        self.space = binding.space

    def space_for(self, logits: Tensor) -> LabelSpace:
        """Where the outputs sit in the hierarchy."""
        if self.space is None:
            self.bind(self._own_binding(logits.shape[1]))
        assert self.space is not None
        if logits.shape[1] != len(self.space.classes):
            raise HclError(
                f'The head has {logits.shape[1]} outputs for {len(self.space.classes)} classes. '
                f'Set num_classes={len(self.space.classes)}.'
            )
        return self.space

    def _own_binding(self, outputs: int) -> Binding:
        """With no hook: from the arguments, and from the data set of a Runner that is training."""
        hub = MessageHub.get_current_instance()
        about = (hub.get_info('dataset_meta') or {}) if hub.get_info('loop_stage') == 'train' else {}
        source = self.hierarchy if self.hierarchy is not None else about.get('hierarchy')
        hierarchy: Hierarchy | None = None if source is None else as_hierarchy(source)
        given = None if self.classes is None else as_classes(self.classes)
        classes = output_names(given, about.get('classes'), hierarchy)
        if classes is None and hierarchy is not None and outputs == len(hierarchy):
            classes = hierarchy.names
        if classes is None:
            raise HclError(
                f'{type(self).__name__} does not know which class each of the {outputs} outputs is. Give it classes=, '
                "or add custom_hooks = [dict(type='hcl_mm.BindingHook')]."
            )
        return Binding(classes, self.activation or self.DEFAULT_ACTIVATION, hierarchy)


def bind_inner(loss: Any, binding: Binding) -> None:
    """Bind a loss inside another, if it is one of ours."""
    if hasattr(loss, 'bind'):
        loss.bind(binding)


def element_losses(loss: nn.Module, logits: Tensor, targets: Tensor) -> Tensor:
    """``(N, C)`` losses from an element-wise base loss, ours or MMPretrain's."""
    losses = loss(logits, targets, reduction_override='none')
    if losses.shape != logits.shape:
        raise HclError(
            f'base_loss={type(loss).__name__} does not give a loss for each class. Use hcl_mm.BCELoss, '
            'hcl_mm.FocalLoss, AsymmetricLoss, or CrossEntropyLoss with use_sigmoid=True.'
        )
    return losses
