"""HCL over plain BCE, with its gradient worked out by hand in the same pass.

Autograd keeps a dozen ``(N, C)`` tensors for this loss, and moving them costs more than the arithmetic. Here a block of
samples goes from logits to gradient while it is in the cache. The tests hold these functions to the autograd versions.
"""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from hcl_mm.functional.elementwise import bce_values, refuse_second_derivative
from hcl_mm.functional.matching import gradient_ratio
from hcl_mm.functional.plan import Plan, plan_for
from hcl_mm.functional.propagate import raise_to_ancestors, return_to_holders
from hcl_mm.hierarchy import LabelSpace

# On the CPU a block is as small as can be while each step of the plan has this many values to pay for its calls.
_VALUES_A_STEP = 1 << 16
_LEAST_ROWS = 32
_VALUES_A_BLOCK = 1 << 17
FLOOR = 1e-30  # a softmax probability under this counts as this, which caps a node's loss at 69


def sigmoid_hcl(
    logits: Tensor, targets: Tensor, space: LabelSpace, weights: Tensor, blend: Tensor | None, matched: bool
) -> tuple[Tensor, Tensor]:
    """HCL on a head with a logit a node.

    Each selected node's maximum is one node's loss. So the total is the sum of ``w[j] * BCE[j]``, where ``w[j]`` counts
    the selected nodes whose maximum ``j`` holds, and is constant nearby. Its gradient is ``w * (sigmoid(z) - y)``.

    Args:
        logits: ``(N, C)``.
        targets: ``(N, C)``, closed under ancestors.
        weights: ``(C,)``, 1 for a selected node.
        blend: The weight of plain BCE, if there is any.
        matched: Scale each sample's HCL gradient to the norm of its BCE gradient.

    Returns:
        The differentiable sum over samples and nodes, and each node's ``l_h`` summed over the samples.
    """
    plan = plan_for(space.hierarchy, logits)
    weights = weights.to(logits.dtype)
    row_weights = weights.index_select(0, plan.order)

    def process_block(block_logits: Tensor, block_targets: Tensor, gradient: Tensor) -> tuple[Tensor, ...]:
        losses = bce_values(block_logits, block_targets)
        rows = plan.to_rows(losses)
        loss_sums = _hold(rows, plan, row_weights)
        bce_gradient = torch.sigmoid(block_logits).sub_(block_targets)
        torch.mul(bce_gradient, plan.from_rows(rows, like_rows=True), out=gradient)
        if matched:
            gradient.mul_(gradient_ratio(bce_gradient, gradient))
        if blend is None:
            return loss_sums, loss_sums[:0].sum()
        gradient.lerp_(bce_gradient, blend)
        return loss_sums, losses.sum()

    gradient, loss_sums, bce_sum = in_blocks(process_block, logits, targets, _block_size(plan))
    value = (loss_sums * row_weights).sum()
    if blend is not None:
        value = torch.lerp(value, bce_sum, blend)
    return WithGradient.apply(logits, value, gradient), loss_sums.index_select(0, plan.row)


def _hold(rows: Tensor, plan: Plan, row_weights: Tensor) -> Tensor:
    """Turn rows of losses into the weight of the maxima that each one holds, and return each row's sum of ``l_h``."""
    inherited = raise_to_ancestors(rows, plan)
    sums = rows.sum(1)
    return_to_holders(rows.copy_(row_weights[:, None]), inherited, plan)
    return sums


def _block_size(plan: Plan) -> int:
    return _LEAST_ROWS * (1 + _VALUES_A_STEP * (len(plan.steps) + 1) // (_LEAST_ROWS * len(plan.order)))


def rows_a_block(logits: Tensor, least: int = 16) -> int:
    """The samples in a block of a softmax head: a multiple of ``least``, which fills vector registers.

    Args:
        least: The smallest block.
    """
    return least * (1 + _VALUES_A_BLOCK // (least * logits.shape[1]))


def blocks(size: int, *values: Tensor) -> list[tuple[Tensor, ...]]:
    """Tensors cut into ``size`` samples at a time for the CPU's cache, and whole on any other device.

    Args:
        *values: Tensors of shape ``(N, ...)``.

    Returns:
        For each block, a view of each tensor.
    """
    if values[0].device.type != 'cpu' or len(values[0]) <= size:
        return [values]
    return list(zip(*(tensor.split(size) for tensor in values)))


@torch.no_grad()
def in_blocks(block: Callable, logits: Tensor, targets: Tensor, size: int) -> tuple[Tensor, ...]:
    """Run a function over blocks of samples, with no gradient recorded.

    Args:
        block: Takes a block's logits, its targets, and the part of the gradient to write. Returns a tuple of tensors.
        logits: ``(N, classes)``.
        targets: ``(N, classes)`` or ``(N,)``.

    Returns:
        The ``(N, classes)`` gradient, and then each of the function's results summed over the blocks.
    """
    gradient = logits.new_empty(logits.shape)
    totals = [block(*parts) for parts in blocks(size, logits.detach(), targets, gradient)]
    if len(totals) == 1:
        return gradient, *totals[0]
    return gradient, *(torch.stack(parts).sum(0) for parts in zip(*totals))


class WithGradient(torch.autograd.Function):
    """``apply(logits, value, gradient)``: the value, with that gradient on the logits.

    Args:
        logits: ``(N, classes)``.
        gradient: ``(N, classes)``, the derivative of the value.
    """

    @staticmethod
    def forward(ctx: Any, logits: Tensor, value: Tensor, gradient: Tensor) -> Tensor:
        ctx.save_for_backward(gradient)
        return value.clone()

    @staticmethod
    def backward(ctx: Any, upstream: Tensor) -> tuple[Tensor, None, None]:
        refuse_second_derivative()
        return ctx.saved_tensors[0] * upstream, None, None
