"""The base of the registered losses that learn their classes from the run."""

from typing import Any

from mmengine.logging import MessageHub
from mmpretrain.registry import MODELS
from torch import Tensor, nn

from hcl_mm.errors import HclError, warn
from hcl_mm.hierarchy import LabelSpace
from hcl_mm.models.binding import Binding, resolve
from hcl_mm.nn.loss import HierarchyLoss


def build_module(config: Any) -> Any:
    """Build from a config, in which bare names are MMPretrain's. A module is taken as it is."""
    return config if isinstance(config, nn.Module) else MODELS.build({'_scope_': 'mmpretrain', **config})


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
        self.space, self.checks_targets = binding.space, not binding.closed

    def space_for(self, logits: Tensor) -> LabelSpace:
        if self.space is None:
            self.bind_alone(logits.shape[1])
        return super().space_for(logits)

    def bind_alone(self, outputs: int) -> None:
        """With no hook: bind from the arguments, and from the data set of a Runner that is training."""
        hub, name = MessageHub.get_current_instance(), type(self).__name__
        about = (hub.get_info('dataset_meta') or {}) if hub.get_info('loop_stage') == 'train' else {}
        binding = resolve([self], about, self.activation or self.DEFAULT_ACTIVATION, outputs)
        hook = "add custom_hooks = [dict(type='hcl_mm.BindingHook')]"
        if binding is None:
            raise HclError(
                f'{name} does not know which class each of the {outputs} outputs is. Give it classes=, or {hook}.'
            )
        if self.activation is None and binding.activation == 'sigmoid' and not binding.space.per_node:
            warn(f'{name} cannot see its head, and takes it for a sigmoid head. Say which with activation=, or {hook}.')
        self.bind(binding)

    def _first_space(self) -> None:
        """Files are read when training starts, so that a trained model can be built without them."""
