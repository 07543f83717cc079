"""Element-wise pieces that the losses share."""

import math
from typing import Any

import torch
from torch import Tensor

from hcl_mm.errors import HclError


def at_least_float32(values: Tensor) -> Tensor:
    """Promote to float32 or better, because half precision overflows in a sum over classes."""
    return values.to(torch.promote_types(values.dtype, torch.float32))


def binary_cross_entropy(logits: Tensor, targets: Tensor) -> Tensor:
    """``binary_cross_entropy_with_logits(reduction='none')`` in fewer passes over memory; targets get no gradient."""
    return _BinaryCrossEntropy.apply(logits, targets)


def bce_values(logits: Tensor, targets: Tensor) -> Tensor:
    """The values of :func:`binary_cross_entropy`, for where no gradient is recorded."""
    # Beyond 80 the term is under 1e-34, and would slow down on subnormal numbers. exp2 is twice as fast as exp.
    tail = logits.abs().clamp_max_(80).mul_(-math.log2(math.e)).exp2_().log1p_()
    return logits.clamp_min(0).addcmul_(logits, targets, value=-1).add_(tail)


def refuse_second_derivative() -> None:
    """For the backward pass of a gradient that is worked out by hand, which autograd would take for a constant."""
    if torch.is_grad_enabled():
        raise HclError(
            'HCL has no second derivative here, so it cannot run under create_graph=True. Build the loss from '
            'hcl_mm.functional.ancestor_max, which has one.'
        )


class _BinaryCrossEntropy(torch.autograd.Function):
    """The loss is ``log(1 + exp(z)) - y z``, so its derivative is ``sigmoid(z) - y``."""

    @staticmethod
    def forward(ctx: Any, logits: Tensor, targets: Tensor) -> Tensor:
        ctx.save_for_backward(logits, targets)
        return bce_values(logits, targets)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, None]:
        logits, targets = ctx.saved_tensors
        if torch.is_grad_enabled():  # a second derivative needs the steps kept
            return (logits.sigmoid() - targets) * gradient, None
        return logits.sigmoid().sub_(targets).mul_(gradient), None
