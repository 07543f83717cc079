"""HCL on the sums of a softmax over a tree's classes, for any targets, with its gradient worked out by hand.

With ``w`` as for :func:`fused.sigmoid_hcl`, a node's loss changes by ``w (p - y)`` for a unit of its logit ``log(p /
q)``, where ``q = 1 - p``. For a class with the softmax value ``s``, that logit changes by ``s / p`` if the class is
under the node, and by ``-s / q`` if not. So its gradient is ``s`` times the sum of ``w (p - y) / (p q)`` along its
path, less the sum of ``w (p - y) / q`` over all nodes.

Subtracting from 1 would lose ``q`` for a confident node. But a level has at most one *heavy* node, above 0.6, and its
``q`` is the sum of the level's other nodes and of the classes that end higher up, in which nothing cancels. Its
``1 / q`` is kept out of both sums above, where it would cancel too. The heavy nodes are few, so they are picked out,
computed apart and written back. A node above an only child has that child's loss, so the two are computed as one.
"""

import math
from typing import NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from scipy import sparse
from torch import Tensor

from hcl_mm.functional.fused import FLOOR, WithGradient, in_blocks, rows_a_block
from hcl_mm.functional.matching import softmax_gradient_ratio
from hcl_mm.functional.plan import derived, plan_for, transposed
from hcl_mm.functional.propagate import Bags, raise_to_ancestors
from hcl_mm.hierarchy import Hierarchy, LabelSpace


class _Tables(NamedTuple):
    tree: Hierarchy  # without the nodes that only repeat their child
    row: Tensor  # of each node of the whole tree
    under: Bags  # the classes at or below each row
    path: Bags  # the rows at or above each class
    level: Bags  # the rows of each level
    ended: Bags  # the classes that end on each level
    children: list[Bags]  # of each row, level by level
    class_level: Tensor


def softmax_hcl(
    logits: Tensor, targets: Tensor, space: LabelSpace, weights: Tensor, blend: Tensor | None, matched: bool
) -> tuple[Tensor, Tensor]:
    """HCL on a softmax head.

    Args:
        logits: ``(N, classes)``.
        targets: ``(N,)`` indices, or ``(N, classes)``.
        space: A tree.
        weights: ``(C,)``, 1 for a selected node.
        blend: The weight of cross entropy, if there is any.
        matched: Scale each sample's gradient to the size that cross entropy gives it, for ``(N, classes)`` targets.
            The value is then the mean over the nodes.

    Returns:
        The differentiable sum over samples and nodes, and each node's ``l_h`` summed over the samples.
    """

    def block(block_logits: Tensor, block_targets: Tensor, gradient: Tensor) -> tuple[Tensor, ...]:
        log_probs = block_logits.log_softmax(1)
        if blend is None:
            cross_entropy = log_probs[:0].sum()
        else:
            cross_entropy = -torch.dot(log_probs.flatten(), block_targets.flatten())
        probs = log_probs.clamp_min_(math.log(FLOOR)).exp_()
        factors, loss_sums = softmax_factors(transposed(probs), block_targets, space, weights)
        torch.mul(probs, transposed(factors), out=gradient)
        if matched:
            cross_entropy_gradient = probs.mul_(block_targets.sum(1, keepdim=True)).sub_(block_targets)
            gradient.mul_(softmax_gradient_ratio(cross_entropy_gradient, gradient, blend))
            if blend is not None:
                gradient.lerp_(cross_entropy_gradient, blend)
        return loss_sums, cross_entropy

    gradient, loss_sums, cross_entropy = in_blocks(block, logits, targets, rows_a_block(logits, 32))
    value = (loss_sums * weights).sum() / (len(loss_sums) if matched else 1)
    if blend is not None:
        value = value.lerp(cross_entropy, blend)
    return WithGradient.apply(logits, value, gradient), loss_sums


def softmax_factors(
    probs: Tensor, targets: Tensor, space: LabelSpace, weights: Tensor, counted: Tensor | None = None
) -> tuple[Tensor, Tensor]:
    """What turns softmax values into HCL's gradient. ``p``, ``q``, ``y`` and ``w`` are as in the module's docstring.

    Args:
        probs: ``(classes, N)`` softmax values, each at least ``FLOOR``.
        targets: ``(N,)`` indices, or ``(N, classes)``.
        space: A tree.
        weights: ``(C,)``, 1 for a selected node.
        counted: ``(N,)``, with 0 for a sample that the sums leave out.

    Returns:
        The ``(classes, N)`` factors on the softmax values, and each node's sum of ``l_h``, ``(C,)``.
    """
    tables = _bags(space.hierarchy, len(probs), probs.device)
    plan = plan_for(tables.tree, probs)
    p = tables.under(probs)
    if targets.dim() == 2:
        y = tables.under(transposed(targets)).clamp_max_(1)
    else:
        y = tables.under(torch.zeros_like(probs).scatter_(0, targets[None], 1))

    # Two nodes of a level cannot both pass 0.6, even by rounding. A level with none picks its first row, to no effect.
    q = torch.gt(p, 0.6, out=torch.empty_like(p))
    heavy_number = tables.level(q, tables.level.members.to(q.dtype) + 1).long()
    is_heavy = heavy_number > 0
    heavy = torch.maximum(heavy_number - 1, tables.level.offsets[:-1, None])
    heavy_p = p.gather(0, heavy)
    heavy_y = y.gather(0, heavy)
    light_mass = tables.level(p.scatter_(0, heavy, heavy_p * ~is_heavy))
    ended_higher = F.pad(tables.ended(probs)[:-1].cumsum(0), (0, 0, 1, 0))
    others = light_mass + ended_higher
    heavy_q = others.clamp_min_(FLOOR).where(is_heavy, 1 - heavy_p)
    p.scatter_(0, heavy, heavy_p)
    torch.sub(1, p, out=q).scatter_(0, heavy, heavy_q)

    # One buffer holds the nodes' losses, then their weights, and then their terms of the gradient.
    if targets.dim() == 2:
        log_q = q.log2()
        w = log_q.lerp_(p.log2(), y)
    else:
        w = q.lerp(p, y).log2_()
    if counted is None:
        w.mul_(-math.log(2))
    else:
        w.mul_(counted * -math.log(2))
    inherited = raise_to_ancestors(w, plan)
    by_level = w.split(plan.sizes)
    loss_sums = w.sum(1)
    w.copy_(w.new_zeros(len(w)).scatter_add_(0, tables.row, weights.to(w.dtype))[:, None])
    for parent_rows, child_rows, moved, children in list(zip(by_level, by_level[1:], inherited, tables.children))[::-1]:
        child_rows.sub_(moved.mul_(child_rows))  # each weight goes up to the node that holds its maximum
        parent_rows.add_(children(moved))
    pull = w.gather(0, heavy) * (heavy_p * (1 - heavy_y) - heavy_q * heavy_y)
    outer = pull / heavy_q
    confident = outer * is_heavy
    w.mul_(y.sub_(p)).div_(q).scatter_(0, heavy, confident - outer)  # from here on, with the opposite sign
    everywhere = w.sum(0)
    for rows, level_probs, value in zip(by_level, p.split(plan.sizes), confident):
        torch.addcdiv(-value, rows, level_probs, value=-1, out=rows)
    w.scatter_(0, heavy, pull.where(is_heavy, outer) / heavy_p)
    deeper = F.pad(confident[1:].flip(0).cumsum(0).flip(0), (0, 0, 0, 1))
    factors = tables.path(w).add_((everywhere - deeper).index_select(0, tables.class_level))
    return factors, loss_sums.index_select(0, tables.row)


@derived
def _bags(hierarchy: Hierarchy, classes: int, device: torch.device) -> _Tables:
    merged_into = np.arange(len(hierarchy))  # the lowest node with the same classes
    for node in hierarchy.top_down[::-1]:
        if node >= classes and len(hierarchy.children[node]) == 1:
            merged_into[node] = merged_into[hierarchy.children[node][0]]
    kept, merged_into = np.unique(merged_into, return_inverse=True)
    kept_parents = {
        merged_into[node]: [merged_into[parent] for parent in node_parents]
        for node, node_parents in enumerate(hierarchy.parents)
        if merged_into[node] not in merged_into[list(node_parents)]
    }
    tree = Hierarchy([hierarchy.names[node] for node in kept], [kept_parents[node] for node in range(len(kept))])
    # The order of its plan's rows.
    order = np.argsort(tree.depths, kind='stable')
    levels = tree.depths - 1
    paths = tree.closure[:classes][:, order]

    def bags(owners: np.ndarray, count: int) -> Bags:
        members = np.arange(len(owners))
        matrix = sparse.coo_array((np.ones(len(owners)), (owners, members)), (count, len(owners)))
        return Bags.of(matrix, device)

    rows = np.argsort(order)
    starts = np.searchsorted(levels[order], np.arange(tree.depth + 1))
    parents = rows[[(*tree.parents[node], 0)[0] for node in order]]
    children = [
        bags(parents[middle:stop] - start, middle - start)
        for start, middle, stop in zip(starts, starts[1:], starts[2:])
    ]
    return _Tables(
        tree=tree,
        row=torch.tensor(rows[merged_into], dtype=torch.long, device=device),
        under=Bags.of(paths.T, device),
        path=Bags.of(paths, device),
        level=bags(levels[order], tree.depth),
        ended=bags(levels[:classes], tree.depth),
        children=children,
        class_level=torch.tensor(levels[:classes], dtype=torch.long, device=device),
    )
