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
from hcl_mm.functional.plan import Plan, plan_for, transposed
from hcl_mm.functional.propagate import raise_to_ancestors, return_to_holders, sum_rows
from hcl_mm.hierarchy import LabelSpace

# On the CPU a block is as small as can be while each step of the plan has this many values to pay for its calls.
_VALUES_A_STEP, _LEAST_ROWS = 1 << 16, 32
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
        space: The nodes.
        weights: ``(C,)``, 1 for a selected node.
        blend: The weight of plain BCE, if there is any.
        matched: Scale each sample's HCL gradient to the norm of its BCE gradient.

    Returns:
        The differentiable sum over samples and nodes, and each node's ``l_h`` summed over the samples.
    """
    plan = plan_for(space.hierarchy, logits)
    weights = weights.to(logits.dtype)
    row_weights = weights.index_select(0, plan.order)

    def block(z: Tensor, y: Tensor, gradient: Tensor) -> tuple[Tensor, ...]:
        losses = bce_values(z, y)
        rows = plan.to_rows(losses)
        sums = _hold(rows, plan, row_weights)
        own = torch.sigmoid(z).sub_(y)
        torch.mul(own, plan.from_rows(rows, like_rows=True), out=gradient)
        if matched:
            gradient.mul_(gradient_ratio(own, gradient))
        if blend is None:
            return sums, sums[:0].sum()
        gradient.lerp_(own, blend)
        return sums, losses.sum()

    gradient, sums, base = in_blocks(block, logits, targets, _block_size(plan))
    value = (sums * row_weights).sum()
    value = value if blend is None else torch.lerp(value, base, blend)
    return WithGradient.apply(logits, value, gradient), sums.index_select(0, plan.row)


def softmax_hcl(logits: Tensor, targets: Tensor, space: LabelSpace, weights: Tensor) -> tuple[Tensor, Tensor]:
    """HCL on the sums of a softmax over a tree's classes; ``targets`` is ``(N,)`` indices or ``(N, classes)``.

    Subtracting from 1 would lose ``q = 1 - p`` for a confident node. But a level has at most one node above a half, and
    its ``q`` is the sum of the level's other nodes and of the classes that end higher up, in which nothing cancels.

    With ``w`` as for :func:`sigmoid_hcl`, a node's loss changes by ``w (p - y)`` for a unit of its logit ``log(p /
    q)``. For a class with the softmax value ``s``, that logit changes by ``s / p`` if the class is under the node, and
    by ``-s / q`` if not. So its gradient is ``s`` times the sum of ``w (p - y) (1 / p + 1 / q)`` along its path, less
    the sum of ``w (p - y) / q`` over all nodes. A confident node's ``1 / q`` is kept out of both sums, where it would
    cancel.
    """
    plan, count = plan_for(space.hierarchy, logits), logits.shape[1]
    class_rows, row_weights = plan.row[:count], weights.to(logits.dtype).index_select(0, plan.order)

    def as_rows(values: Tensor) -> Tensor:
        return values.new_zeros(len(weights), len(values)).index_copy_(0, class_rows, transposed(values))

    def by_level(rows: Tensor) -> Tensor:
        return torch.stack([level.sum(0) for level in rows.split(plan.sizes)])

    def block(z: Tensor, label: Tensor, gradient: Tensor) -> tuple[Tensor, ...]:
        chances = z.softmax(1).clamp_min_(FLOOR)
        p = as_rows(chances)
        y = as_rows(label) if label.dim() == 2 else torch.zeros_like(p).scatter_(0, class_rows[label][None], 1)
        ended = by_level(p)
        ended = torch.cat([torch.zeros_like(ended[:1]), ended[:-1].cumsum(0)])
        sum_rows(p, plan, upward=True)
        sum_rows(y, plan, upward=True).clamp_max_(1)
        light = p.clone().le_(0.6)  # two nodes of a level cannot both pass this, even by rounding
        q = p * light
        exact = by_level(q).add_(ended).clamp_min_(FLOOR)
        q.neg_().add_(light)
        heavy = 1 - light
        for rows, marks, value in zip(q.split(plan.sizes), heavy.split(plan.sizes), exact):
            rows.addcmul_(marks, value)
        w = (q.log().lerp_(p.log(), y) if label.dim() == 2 else q.lerp(p, y).log_()).neg_()
        sums = _hold(w, plan, row_weights)
        # The gradient is, over the nodes, w (p - y) times a class's share of the node, or minus its share of the rest.
        w.mul_(torch.addcmul(p, p, y, value=-1).addcmul_(q, y, value=-1))
        outer = torch.div(w, q)
        confident = by_level(heavy.mul_(outer))
        everywhere = outer.mul_(light).sum(0)
        w.div_(p).add_(outer)
        for rows, marks, value in zip(w.split(plan.sizes), light.split(plan.sizes), confident):
            rows.addcmul_(marks, value, value=-1)
        sum_rows(w, plan, upward=False)
        deeper = torch.cat([confident[1:].flip(0).cumsum(0).flip(0), torch.zeros_like(confident[:1])])
        for rows, value in zip(w.split(plan.sizes), deeper + everywhere):
            rows.sub_(value)
        torch.mul(chances, w.index_select(0, class_rows).t(), out=gradient)
        return (sums,)

    gradient, sums = in_blocks(block, logits, targets, _block_size(plan))
    return WithGradient.apply(logits, (sums * row_weights).sum(), gradient), sums.index_select(0, plan.row)


def _hold(rows: Tensor, plan: Plan, row_weights: Tensor) -> Tensor:
    """Turn rows of losses into the weight of the maxima that each one holds, and return each row's sum of ``l_h``."""
    inherited = raise_to_ancestors(rows, plan)
    sums = rows.sum(1)
    return_to_holders(rows.copy_(row_weights[:, None]), inherited, plan)
    return sums


def _block_size(plan: Plan) -> int:
    return _LEAST_ROWS * (1 + _VALUES_A_STEP * (len(plan.steps) + 1) // (_LEAST_ROWS * len(plan.order)))


@torch.no_grad()
def in_blocks(block: Callable, logits: Tensor, targets: Tensor, size: int) -> tuple[Tensor, ...]:
    """The gradient, which each block of ``size`` samples writes its part of, and the sums of the blocks' results."""
    logits, gradient = logits.detach(), logits.new_empty(logits.shape)
    if logits.device.type != 'cpu' or len(logits) <= size:
        return gradient, *block(logits, targets, gradient)
    totals = [block(*parts) for parts in zip(logits.split(size), targets.split(size), gradient.split(size))]
    return gradient, *(torch.stack(parts).sum(0) for parts in zip(*totals))


class WithGradient(torch.autograd.Function):
    """``apply(logits, value, gradient)``: the value, with that gradient on the logits."""

    @staticmethod
    def forward(ctx: Any, logits: Tensor, value: Tensor, gradient: Tensor) -> Tensor:
        ctx.save_for_backward(gradient)
        return value.clone()

    @staticmethod
    def backward(ctx: Any, upstream: Tensor) -> tuple[Tensor, None, None]:
        refuse_second_derivative()
        return ctx.saved_tensors[0] * upstream, None, None
