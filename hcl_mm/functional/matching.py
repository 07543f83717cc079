"""Scaling HCL's gradient to that of a head's own loss, a sample at a time."""

from typing import Any

import torch
from torch import Tensor

from hcl_mm.functional.elementwise import refuse_second_derivative

_LEAST_NORM = 0.5


def gradient_ratio(own: Tensor, other: Tensor) -> Tensor:
    """``(N, 1)``: what scales each row of ``other`` to the norm of that row of ``own``."""
    return _ratio(_norm(own), _norm(other))


def softmax_gradient_ratio(
    own: Tensor, other: Tensor, blend: Tensor | None, masses: tuple[Tensor, Tensor] | None = None
) -> Tensor:
    """``(N, 1)``: what scales each row of ``other`` to the mass, the sum of absolute values, of that row of ``own``.

    A pull on a node is shared among its k leaves, which divides its norm by up to the root of k but keeps its mass.
    Matching the norms would thus raise the learning rate of the coarse nodes. The result is still at most the norms'
    ratio, and large enough that the norms of the two blended parts sum to at least half of ``own``'s.

    Args:
        own: ``(N, leaves)``, the gradient of the head's own loss.
        other: The same of HCL.
        blend: The weight that ``own`` will have.
        masses: ``(N, 1)`` for each side, if the caller has a faster way to them.
    """
    by_norm = gradient_ratio(own, other)
    by_mass = _ratio(*(masses or (side.abs().sum(1, keepdim=True) for side in (own, other))))
    least = _LEAST_NORM if blend is None else (_LEAST_NORM - blend) / (1 - blend.clamp_max(_LEAST_NORM))
    return by_mass.clamp(by_norm * least, by_norm)


def matched(own: Tensor, other: Tensor, blend: Tensor | None, softmax: bool) -> Tensor:
    """``blend`` of the gradient ``own``, and the rest of ``other`` at its size: by norm, or a softmax's by mass."""
    scaled = other * (softmax_gradient_ratio(own, other, blend) if softmax else gradient_ratio(own, other))
    return scaled if blend is None else scaled.lerp_(own, blend.to(own.dtype))


def fork_with_matched_gradient(logits: Tensor, blend: Tensor | None, softmax: bool = False) -> tuple[Tensor, Tensor]:
    """Two copies of the logits: one for a head's own loss, and one for a loss that is to have the same scale.

    On the way back the two gradients are :func:`matched`, so the optimiser sees steps of the size it was tuned for.
    """
    return _Fork.apply(logits, blend, softmax)


def _norm(rows: Tensor) -> Tensor:
    if rows.stride(1) == 1:
        return torch.linalg.vector_norm(rows, dim=1, keepdim=True)
    return rows.square().sum(1, keepdim=True).sqrt_()  # across strides, vector_norm is 20 times slower on the CPU


def _ratio(own: Tensor, other: Tensor) -> Tensor:
    return (own / other).masked_fill_(other < 1e-18, 0)


class _Fork(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, logits: Tensor, blend: Tensor | None, softmax: bool) -> tuple[Tensor, Tensor]:
        ctx.save_for_backward(blend)
        ctx.softmax = softmax
        return logits.view_as(logits), logits.view_as(logits)

    @staticmethod
    def backward(ctx: Any, own: Tensor, other: Tensor) -> tuple[Tensor, None, None]:
        refuse_second_derivative()
        (blend,) = ctx.saved_tensors
        return matched(own, other, blend, ctx.softmax), None, None
