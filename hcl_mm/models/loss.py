"""The base of the registered losses that learn their classes from the run."""

from typing import Any

from mmengine.logging import MessageHub
from mmpretrain.registry import MODELS
from torch import Tensor, nn

from hcl_mm.errors import HclError
from hcl_mm.hierarchy import LabelSpace
from hcl_mm.models.binding import Binding, resolve
from hcl_mm.nn.loss import HierarchyLoss
from hcl_mm.type_aliases import MetaInfo


def build_module(config: Any) -> Any:
    """Build from a config, in which bare names are MMPretrain's. A module is taken as it is."""
    if isinstance(config, nn.Module):
        return config
    return MODELS.build({'_scope_': 'mmpretrain', **config})


class BoundLoss(HierarchyLoss):
    """A loss that needs to know the classes. ``BindingHook`` tells it, and these arguments take precedence.

    A subclass implements :meth:`compute`, and gets the hierarchy from :meth:`space_for`.

    Args:
        hierarchy: The taxonomy, unless the data set or the head has it.
        classes: The node of each output, in order, where the data set's names are missing or do not match.
        activation: ``'sigmoid'`` or ``'softmax'``, as the head has it.
        reduction: ``'mean'``, ``'sum'`` or ``'none'``.
        loss_weight: A factor on the result.
    """

    def bind(self, binding: Binding) -> None:
        """Learn the head's classes and the hierarchy."""
        if self.activation not in (None, binding.activation):
            raise HclError(
                f'The loss has activation={self.activation!r}, but the head uses {binding.activation}. '
                f'Set activation={binding.activation!r}.'
            )
        self.space = binding.space
        self.checks_targets = not binding.closed

    def space_for(self, logits: Tensor) -> LabelSpace:
        """Where the outputs sit in the hierarchy. A loss that is not bound yet binds itself."""
        if self.space is None:
            self.bind_alone(logits.shape[1])
        return super().space_for(logits)

    def bind_alone(self, outputs: int) -> None:
        """With no hook: bind from the arguments, and from the data set of a Runner that is training."""
        hub = MessageHub.get_current_instance()
        name = type(self).__name__
        dataset_meta: MetaInfo = {}
        if hub.get_info('loop_stage') == 'train':
            dataset_meta = hub.get_info('dataset_meta') or {}
        binding = resolve([self], dataset_meta, self.activation or self.DEFAULT_ACTIVATION, outputs)
        hint = "add custom_hooks = [dict(type='hcl_mm.BindingHook')]"
        if binding is None:
            raise HclError(
                f'{name} does not know which class each of the {outputs} outputs is. Give it classes=, or {hint}.'
            )
        if self.activation is None and binding.activation == 'sigmoid' and not binding.space.per_node:
            raise HclError(
                f"{name} cannot see whether its head is a 'sigmoid' or a 'softmax'. Say so with activation=, or {hint}."
            )
        self.bind(binding)

    def _first_space(self) -> None:
        """Files are read when training starts, so that a trained model can be built without them."""
