"""The registered adapter of :class:`hcl_mm.nn.LogitAdjustedLoss`."""

from typing import Any

from torch import Tensor

from hcl_mm import nn
from hcl_mm.errors import HclError
from hcl_mm.models.binding import Binding
from hcl_mm.models.loss import build_module
from hcl_mm.registry import MODELS
from hcl_mm.type_aliases import ConfigData


@MODELS.register_module()
class LogitAdjustedLoss(nn.LogitAdjustedLoss):
    """A softmax head's loss on logits that are shifted by the log of the classes' shares of the training data.

    Args:
        base_loss: Any loss of a softmax head, also HCL; ``hcl_mm.SoftmaxLoss`` by default.
        tau: How much of the skew is taken out; 0 is none.
    """

    def __init__(self, base_loss: ConfigData | None = None, tau: float = 1.0) -> None:
        super().__init__([1], build_module(base_loss or dict(type='hcl_mm.SoftmaxLoss')))
        self.tau = tau

    def bind(self, binding: Binding) -> Binding:
        """Count the training samples."""
        if binding.activation != 'softmax':
            raise HclError('LogitAdjustedLoss needs a softmax head. For a sigmoid head use hcl_mm.ClassBalancedLoss.')
        self.shift = nn.LogitAdjustedLoss(binding.counts or binding.count_samples(), tau=self.tau).shift
        return binding

    def forward(self, logits: Tensor, *arguments: Any, **keywords: Any) -> Tensor:
        """Compute the base loss on the shifted logits."""
        if len(self.shift) != logits.shape[1]:
            raise HclError("LogitAdjustedLoss needs the data. Add custom_hooks = [dict(type='hcl_mm.BindingHook')].")
        return super().forward(logits, *arguments, **keywords)
