"""Targets that are true, false or unknown. An unknown one is NaN.

Under a sigmoid it is left out. Under a softmax, the probability that the known targets leave over lies among the
unknown classes, so a label at an inner node is NaN on its leaves and 0 elsewhere. Mixup keeps both meanings, as
whatever is mixed with an unknown is unknown.
"""

from typing import Any

import torch
from torch import Tensor

from hcl_mm.functional.elementwise import at_least_float32, refuse_second_derivative
from hcl_mm.functional.fused import blocks, rows_a_block
from hcl_mm.functional.nodes import most_specific, node_targets, widen
from hcl_mm.functional.propagate import descendant_max, subtree_sum
from hcl_mm.hierarchy import LabelSpace

_FAR = 1e30  # below any logarithm of a probability


def marginal_cross_entropy(logits: Tensor, targets: Tensor) -> Tensor:
    """Softmax cross entropy, where the unknown classes count as one (Su and Maji 2021); ``(N, classes)`` to ``(N,)``.

    Args:
        logits: ``(N, classes)``.
        targets: ``(N, classes)``, with NaN for the unknown classes.

    Example:
        >>> logits, some_dog = torch.tensor([[0.5, 0.2, 0.2, 0.1]]).log(), torch.tensor([[torch.nan, torch.nan, 0, 0]])
        >>> marginal_cross_entropy(logits, some_dog)
        tensor([0.3567])
    """
    return _Marginal.apply(at_least_float32(logits), targets)


class _Marginal(torch.autograd.Function):
    """The gradient is the softmax, less the known targets, less what they leave over in the unknown's own shares."""

    @staticmethod
    def forward(ctx: Any, logits: Tensor, targets: Tensor) -> Tensor:
        gradient = logits.new_empty(logits.shape)
        losses = []
        for block_logits, block_targets, block_gradient in blocks(rows_a_block(logits, 4), logits, targets, gradient):
            log_probs = block_logits.log_softmax(1)
            known = block_targets.nan_to_num()
            shares = torch.eq(block_targets, block_targets, out=torch.empty_like(log_probs)).mul_(-_FAR).add_(log_probs)
            best = shares.amax(1, keepdim=True)
            # 80 below the best is as good as minus infinity, and spares exp its slow path.
            total = shares.sub_(best).clamp_min_(-80).exp_().sum(1, keepdim=True)
            known_mass = known.sum(1, keepdim=True)
            left_over = (1 - known_mass).clamp_min_(0) * (best > -_FAR / 2)
            losses.append(-(known * log_probs).sum(1) - (left_over * (best + total.log()))[:, 0])
            torch.mul(log_probs.exp_(), known_mass + left_over, out=block_gradient).sub_(known).addcmul_(
                shares, left_over / total, value=-1
            )
        ctx.save_for_backward(gradient)
        return torch.cat(losses)

    @staticmethod
    def backward(ctx: Any, upstream: Tensor) -> tuple[Tensor, None]:
        refuse_second_derivative()
        return ctx.saved_tensors[0] * upstream[:, None], None


def known_node_targets(targets: Tensor, space: LabelSpace) -> Tensor:
    """As :func:`node_targets`, with NaN for a node that the known targets do not decide.

    Args:
        targets: ``(N, classes)``, with NaN for the unknown classes.
    """
    is_unknown = targets.isnan()
    known = targets.nan_to_num()
    nodes = node_targets(known, space)
    if space.activation == 'sigmoid':
        above_unknown = descendant_max(widen(is_unknown, space.hierarchy), space.hierarchy)
        return nodes.masked_fill(above_unknown & (nodes < 1), torch.nan)
    holds_some, holds_all = _holds_unknown(is_unknown, space)
    return (nodes + holds_all * _left_over(known)).clamp_max(1).masked_fill(holds_some & ~holds_all, torch.nan)


def stop_distribution(targets: Tensor, space: LabelSpace) -> Tensor:
    """A softmax's targets as ``(N, C)`` over the nodes, with what is left over on the lowest node above the unknown.

    Args:
        targets: ``(N, classes)``, with NaN for the unknown classes.
    """
    known = targets.nan_to_num()
    _, holds_all = _holds_unknown(targets.isnan(), space)
    lowest = most_specific(holds_all.to(targets.dtype), space.hierarchy)
    # In a DAG, several nodes may hold them all and not be above one another. The label's has the fewest classes.
    sizes = subtree_sum(widen(torch.ones_like(known[:1]), space.hierarchy), space.hierarchy).where(holds_all, torch.inf)
    lowest = lowest * (sizes == sizes.amin(1, keepdim=True))
    return widen(known, space.hierarchy) + lowest / lowest.sum(1, keepdim=True).clamp_min(1) * _left_over(known)


def _left_over(known: Tensor) -> Tensor:
    return (1 - known.sum(1, keepdim=True)).clamp_min(0)


def _holds_unknown(is_unknown: Tensor, space: LabelSpace) -> tuple[Tensor, Tensor]:
    """Whether a node has some of the sample's unknown classes under it, and whether all of them."""
    counts = subtree_sum(widen(is_unknown.float(), space.hierarchy), space.hierarchy)
    return counts > 0, (counts > 0) & (counts == is_unknown.sum(1, keepdim=True))
