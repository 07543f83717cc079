"""The base of our losses: fitting the classes to a hierarchy, checking targets, and reducing."""

import inspect
from collections.abc import Callable
from functools import partial

import torch
from torch import Tensor, nn

from hcl_mm.errors import HclError
from hcl_mm.formats.classes import ClassesLike
from hcl_mm.functional.elementwise import at_least_float32
from hcl_mm.hierarchy import HierarchyLike, LabelSpace, as_hierarchy
from hcl_mm.hierarchy.outputs import classes_of

BAD_TARGETS = (
    'A target is outside 0 to 1, or a label index is outside the classes. Check gt_score and gt_label in the training '
    'data: gt_label lists each true class once, by index, and a 0/1 row belongs in gt_score.'
)
_SLACK = 1e-4  # Mixup's sums may round past 1


class Loss(nn.Module):
    """A loss that is called as ``loss(logits, target)``, or as MMPretrain's heads call theirs.

    A subclass implements :meth:`compute`.

    Args:
        reduction: ``'mean'`` sums over classes and averages over samples, as MMPretrain's heads do with BCE;
            ``'sum'``; or ``'none'``.
        unknown: Treat a target of NaN as unknown. Without this, NaN is an error.

    Attributes:
        bad_targets: Set it to a scalar tensor on the device to count bad targets there. Without it, they raise an
            error.
        checks_targets: False skips that check, for targets that are sure to be valid and closed under ancestors.
    """

    def __init__(self, reduction: str = 'mean', loss_weight: float = 1.0, unknown: bool = False) -> None:
        super().__init__()
        if reduction not in ('mean', 'sum', 'none'):
            raise HclError(f"reduction={reduction!r} must be 'mean', 'sum' or 'none'.")
        self.reduction = reduction
        self.loss_weight = loss_weight
        self.unknown = unknown
        self.checks_targets = True
        self.bad_targets: Tensor | None = None

    def compute(self, logits: Tensor, targets: Tensor) -> Tensor:
        """The ``(N,)`` or ``(N, C)`` losses, before any weight or reduction.

        Args:
            logits: ``(N, classes)``, in float32 or better.
            targets: ``(N, classes)``, from 0 to 1, of the same type.
        """
        raise NotImplementedError

    def compute_known(self, logits: Tensor, targets: Tensor) -> Tensor:
        """The losses where a target of NaN is unknown. By default it counts as false, and its own term is left out.

        Args:
            logits: ``(N, classes)``, in float32 or better.
            targets: ``(N, classes)``, from 0 to 1 or NaN.
        """
        return known_terms(self.compute, logits, targets)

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
            weight: ``(N,)``, a weight for each sample.
            avg_factor: Replaces N in the mean.
        """
        logits = at_least_float32(cls_score)
        targets = self.dense_targets(label, logits)
        compute = self.compute_known if self.unknown else self.compute
        losses = compute(logits, targets)
        return self.reduce(weighted(losses, weight), avg_factor or len(logits), reduction_override)

    def reduce(self, losses: Tensor, count: float, reduction_override: str | None) -> Tensor:
        """Apply the reduction and ``loss_weight``."""
        reduction = reduction_override or self.reduction
        if reduction == 'none':
            return losses if self.loss_weight == 1 else losses * self.loss_weight
        divisor = count if reduction == 'mean' else 1
        return losses.sum() * (self.loss_weight / divisor)

    def dense_targets(self, label: Tensor, logits: Tensor) -> Tensor:
        """``(N, classes)`` targets from either form of label, checked without waiting for the device.

        Args:
            label: ``(N,)`` class indices, or ``(N, classes)`` targets from 0 to 1.
            logits: ``(N, classes)``, whose shape and type the result takes.
        """
        if label.shape == logits.shape:
            targets = label.to(logits.dtype)
            if self.checks_targets and len(targets):
                checked = targets.nan_to_num() if self.unknown else targets
                low, high = checked.aminmax()
                self._require((low >= 0) & (high <= 1 + _SLACK))
            return targets
        return torch.zeros_like(logits).scatter_(1, self.checked_indices(label, logits)[:, None], 1)

    def checked_indices(self, label: Tensor, logits: Tensor) -> Tensor:
        """``(N,)`` class indices, checked without waiting for the device.

        Args:
            label: ``(N,)`` integers.
        """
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


class HierarchyLoss(Loss):
    """A loss that knows where the outputs sit in a hierarchy.

    Args:
        classes: The node of each output, in order. By default the outputs are all the nodes, or the leaves for a
            softmax.
        activation: ``'sigmoid'`` or ``'softmax'``: how the logits become scores.
        reduction: ``'mean'`` sums over the classes and averages over the samples. The others are ``'sum'`` and
            ``'none'``.
        unknown: Treat a target of NaN as unknown. Without this, NaN is an error.
    """

    DEFAULT_ACTIVATION = 'sigmoid'

    def __init__(
        self,
        hierarchy: HierarchyLike | None = None,
        classes: ClassesLike | None = None,
        activation: str | None = None,
        reduction: str = 'mean',
        loss_weight: float = 1.0,
        unknown: bool = False,
    ) -> None:
        super().__init__(reduction, loss_weight, unknown)
        self.hierarchy = hierarchy
        self.classes = classes
        self.activation = activation
        self.space = self._first_space()

    def space_for(self, logits: Tensor) -> LabelSpace:
        """Where the outputs sit in the hierarchy.

        Args:
            logits: ``(N, classes)``. Any other number of columns is refused.
        """
        assert self.space is not None
        count = len(self.space.classes)
        if logits.shape[1:] != (count,):
            raise HclError(
                f'The logits are {tuple(logits.shape)}, for {count} classes. Set num_classes={count}, or give the loss '
                'classes= with the node of each output.'
            )
        return self.space

    def _first_space(self) -> LabelSpace | None:
        if self.hierarchy is None:
            raise HclError(f"{type(self).__name__} has no hierarchy. Give it hierarchy='taxonomy.csv'.")
        tree = as_hierarchy(self.hierarchy)
        activation = self.activation or self.DEFAULT_ACTIVATION
        classes: ClassesLike
        if self.classes is not None:
            classes = self.classes
        elif activation == 'softmax':
            classes = [tree.names[leaf] for leaf in tree.leaves]
        else:
            classes = tree.names
        return LabelSpace.fit(tree, classes_of(classes, tree), activation)


def weighted(losses: Tensor, weight: Tensor | None) -> Tensor:
    """Losses times a weight a sample, or a weight an element.

    Args:
        losses: ``(N,)`` or ``(N, C)``.
        weight: ``(N,)``, the shape of the losses, or None for no weights.
    """
    if weight is None:
        return losses
    if losses.dim() > weight.dim():
        weight = weight[:, None]
    return losses * weight


def known_terms(loss: Callable[[Tensor, Tensor], Tensor], logits: Tensor, targets: Tensor) -> Tensor:
    """A loss without the terms of the targets that are NaN.

    Args:
        loss: A function of logits and targets. If it gives no term for each target, nothing is left out.
        logits: ``(N, C)``.
        targets: ``(N, C)``, with NaN where unknown.
    """
    losses = loss(logits, targets.nan_to_num())
    if losses.shape != targets.shape:
        return losses
    return losses.masked_fill(targets.isnan(), 0)


def by_element(loss: Callable) -> Callable[[Tensor, Tensor], Tensor]:
    """Wrap a loss as a function of ``(N, C)`` logits and targets to ``(N, C)`` losses.

    Args:
        loss: A loss of ours, of MMPretrain, or of PyTorch with no reduction.
    """
    options = {}
    if _takes(loss, 'reduction_override'):
        options['reduction_override'] = 'none'
    return partial(_by_element, loss, options)


def summed(loss: Callable) -> Callable[..., Tensor]:
    """Wrap a loss as a function of logits, targets and weights to the sum over the samples.

    Args:
        loss: A loss that gives the mean over the samples.
    """
    if _takes(loss, 'avg_factor'):
        return partial(loss, avg_factor=1)
    return partial(_times_samples, loss)


def _takes(loss: Callable, argument: str) -> bool:
    parameters = inspect.signature(getattr(loss, 'forward', loss)).parameters
    return argument in parameters or 'kwargs' in parameters


def _times_samples(loss: Callable, logits: Tensor, target: Tensor, weight: Tensor | None) -> Tensor:
    if weight is not None:
        raise HclError(f'{type(loss).__name__} takes no weight a sample. Use a loss of hcl_mm.nn as head_loss.')
    return loss(logits, target) * len(logits)


def _by_element(loss: Callable, options: dict, logits: Tensor, targets: Tensor) -> Tensor:
    losses = loss(logits, targets, **options)
    if losses.shape != logits.shape:
        raise HclError(
            f'base_loss={type(loss).__name__} does not give a loss for each class. Use BCELoss, FocalLoss, '
            "AsymmetricLoss, CrossEntropyLoss with use_sigmoid=True, or a PyTorch loss with reduction='none'."
        )
    return losses
