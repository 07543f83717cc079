"""Scaling HCL's gradient to that of a head's own loss, a sample at a time."""

from typing import Any

import torch
from torch import Tensor

from hcl_mm.functional.elementwise import refuse_second_derivative

_LEAST_NORM = 0.5


def gradient_ratio(head_gradient: Tensor, hcl_gradient: Tensor) -> Tensor:
    """``(N, 1)``: what scales each row of ``hcl_gradient`` to the norm of that row of ``head_gradient``.

    Args:
        head_gradient: ``(N, classes)``, the gradient of the head's own loss.
        hcl_gradient: ``(N, classes)``, the gradient of HCL.
    """
    return _ratio(_norm(head_gradient), _norm(hcl_gradient))


def softmax_gradient_ratio(
    head_gradient: Tensor, hcl_gradient: Tensor, blend: Tensor | None, masses: tuple[Tensor, Tensor] | None = None
) -> Tensor:
    """``(N, 1)``: what scales each row of HCL's gradient to the mass, the sum of absolute values, of the head's.

    A pull on a node is shared among its k leaves, which divides its norm by up to the root of k but keeps its mass.
    Matching the norms would thus raise the learning rate of the coarse nodes. The result is still at most the norms'
    ratio, and large enough that the norms of the two blended parts sum to at least half of the head's.

    Args:
        head_gradient: ``(N, leaves)``, the gradient of the head's own loss.
        hcl_gradient: ``(N, leaves)``, the gradient of HCL.
        blend: The weight that ``head_gradient`` will have.
        masses: ``(N, 1)`` for each side, if the caller has a faster way to them.
    """
    by_norm = gradient_ratio(head_gradient, hcl_gradient)
    if masses is None:
        masses = (head_gradient.abs().sum(1, keepdim=True), hcl_gradient.abs().sum(1, keepdim=True))
    by_mass = _ratio(*masses)
    least: float | Tensor = _LEAST_NORM
    if blend is not None:
        least = (_LEAST_NORM - blend) / (1 - blend.clamp_max(_LEAST_NORM))
    return by_mass.clamp(by_norm * least, by_norm)


def matched(head_gradient: Tensor, hcl_gradient: Tensor, blend: Tensor | None, softmax: bool) -> Tensor:
    """HCL's gradient, scaled to the size of the head's and then blended with it.

    Args:
        head_gradient: ``(N, classes)``, the gradient of the head's own loss.
        hcl_gradient: ``(N, classes)``, the gradient of HCL.
        blend: The scalar weight of ``head_gradient``, if it has any.
        softmax: Whether to match the mass, as for a softmax head, and not the norm.
    """
    if softmax:
        scaled = hcl_gradient * softmax_gradient_ratio(head_gradient, hcl_gradient, blend)
    else:
        scaled = hcl_gradient * gradient_ratio(head_gradient, hcl_gradient)
    if blend is None:
        return scaled
    return scaled.lerp_(head_gradient, blend.to(head_gradient.dtype))


def fork_with_matched_gradient(logits: Tensor, blend: Tensor | None, softmax: bool = False) -> tuple[Tensor, Tensor]:
    """Two copies of the logits: one for a head's own loss, and one for a loss that is to have the same scale.

    On the way back the two gradients are :func:`matched`, so the optimiser sees steps of the size it was tuned for.

    Args:
        logits: ``(N, classes)``.
        softmax: Whether the head is a softmax.
    """
    return _Fork.apply(logits, blend, softmax)


def _norm(rows: Tensor) -> Tensor:
    if rows.stride(1) == 1:
        return torch.linalg.vector_norm(rows, dim=1, keepdim=True)
    return rows.square().sum(1, keepdim=True).sqrt_()  # across strides, vector_norm is 20 times slower on the CPU


def _ratio(numerator: Tensor, denominator: Tensor) -> Tensor:
    return (numerator / denominator).masked_fill_(denominator < 1e-18, 0)


class _Fork(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, logits: Tensor, blend: Tensor | None, softmax: bool) -> tuple[Tensor, Tensor]:
        ctx.save_for_backward(blend)
        ctx.softmax = softmax
        return logits.view_as(logits), logits.view_as(logits)

    @staticmethod
    def backward(ctx: Any, head_gradient: Tensor, hcl_gradient: Tensor) -> tuple[Tensor, None, None]:
        refuse_second_derivative()
        (blend,) = ctx.saved_tensors
        return matched(head_gradient, hcl_gradient, blend, ctx.softmax), None, None
