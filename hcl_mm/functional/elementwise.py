"""Element-wise pieces that the losses share."""

import math
from typing import Any

import torch
from torch import Tensor


def at_least_float32(values: Tensor) -> Tensor:
    """Half precision overflows in a sum over classes, so losses are computed in float32 or better."""
    return values.to(torch.promote_types(values.dtype, torch.float32))


def binary_cross_entropy(logits: Tensor, targets: Tensor) -> Tensor:
    """``binary_cross_entropy_with_logits(reduction='none')`` in fewer passes over memory; targets get no gradient."""
    return _BinaryCrossEntropy.apply(logits, targets)


def bce_values(logits: Tensor, targets: Tensor) -> Tensor:
    """The values of :func:`binary_cross_entropy`, for where no gradient is recorded."""
    # Beyond 80 the term is under 1e-34, and would slow down on subnormal numbers. exp2 is twice as fast as exp.
    tail = logits.abs().clamp_max_(80).mul_(-math.log2(math.e)).exp2_().log1p_()
    return logits.clamp_min(0).addcmul_(logits, targets, value=-1).add_(tail)


def gradient_ratio(own: Tensor, other: Tensor) -> Tensor:
    """``(N, 1)``: what scales each row of ``other`` to the norm of that row of ``own``."""
    own_norm, other_norm = (torch.linalg.vector_norm(side, dim=1, keepdim=True) for side in (own, other))
    return (own_norm / other_norm).masked_fill_(other_norm < 1e-18, 0)


def fork_with_matched_gradient(logits: Tensor, blend: Tensor | None) -> tuple[Tensor, Tensor]:
    """Two copies of the logits: one for a head's own loss, and one for a loss that is to have the same scale.

    On the way back, each sample's second gradient is scaled to the norm of its first. The logits get ``blend`` of the
    first and ``1 - blend`` of the second. So the optimiser sees steps of the size that it was tuned for.
    """
    return _Fork.apply(logits, blend)


class _BinaryCrossEntropy(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, logits: Tensor, targets: Tensor) -> Tensor:
        ctx.save_for_backward(logits, targets)
        return bce_values(logits, targets)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, None]:
        logits, targets = ctx.saved_tensors
        return logits.sigmoid().sub_(targets).mul_(gradient), None


class _Fork(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, logits: Tensor, blend: Tensor | None) -> tuple[Tensor, Tensor]:
        ctx.save_for_backward(blend)
        return logits.view_as(logits), logits.view_as(logits)

    @staticmethod
    def backward(ctx: Any, own: Tensor, other: Tensor) -> tuple[Tensor, None]:
        (blend,) = ctx.saved_tensors
        matched = other * gradient_ratio(own, other)
        return matched if blend is None else matched.lerp_(own, blend.to(own.dtype)), None
