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

    def block(z: Tensor, label: Tensor, gradient: Tensor) -> tuple[Tensor, ...]:
        logs = z.log_softmax(1)
        base = -torch.dot(logs.flatten(), label.flatten()) if blend is not None else logs[:0].sum()
        chances = logs.clamp_min_(math.log(FLOOR)).exp_()
        factors, sums = softmax_factors(transposed(chances), label, space, weights)
        torch.mul(chances, transposed(factors), out=gradient)
        if matched:
            own = chances.mul_(label.sum(1, keepdim=True)).sub_(label)
            gradient.mul_(softmax_gradient_ratio(own, gradient, blend))
            if blend is not None:
                gradient.lerp_(own, blend)
        return sums, base

    gradient, sums, base = in_blocks(block, logits, targets, rows_a_block(logits, 32))
    value = (sums * weights).sum() / (len(sums) if matched else 1)
    return WithGradient.apply(logits, value if blend is None else value.lerp(base, blend), gradient), sums


def softmax_factors(
    chances: Tensor, targets: Tensor, space: LabelSpace, weights: Tensor, counted: Tensor | None = None
) -> tuple[Tensor, Tensor]:
    """What turns ``(classes, N)`` softmax values into HCL's gradient, as a factor; and each node's sum of ``l_h``.

    The values are at least ``FLOOR``. ``counted`` is ``(N,)``, with 0 for a sample that the sums leave out.
    """
    at = _bags(space.hierarchy, len(chances), chances.device)
    plan, p = plan_for(at.tree, chances), at.under(chances)
    if targets.dim() == 2:
        y = at.under(transposed(targets)).clamp_max_(1)
    else:
        y = at.under(torch.zeros_like(chances).scatter_(0, targets[None], 1))

    # Two nodes of a level cannot both pass 0.6, even by rounding. A level with none picks its first row, to no effect.
    q = torch.gt(p, 0.6, out=torch.empty_like(p))
    number = at.level(q, at.level.members.to(q.dtype) + 1).long()
    is_heavy, heavy = number > 0, torch.maximum(number - 1, at.level.offsets[:-1, None])
    heavy_p, heavy_y = p.gather(0, heavy), y.gather(0, heavy)
    others = at.level(p.scatter_(0, heavy, heavy_p * ~is_heavy)) + F.pad(at.ended(chances)[:-1].cumsum(0), (0, 0, 1, 0))
    heavy_q = others.clamp_min_(FLOOR).where(is_heavy, 1 - heavy_p)
    torch.sub(1, p.scatter_(0, heavy, heavy_p), out=q).scatter_(0, heavy, heavy_q)

    w = (q.log2().lerp_(p.log2(), y) if targets.dim() == 2 else q.lerp(p, y).log2_()).mul_(
        -math.log(2) if counted is None else counted * -math.log(2)
    )
    inherited, by_level = raise_to_ancestors(w, plan), w.split(plan.sizes)
    sums = w.sum(1)
    w.copy_(w.new_zeros(len(w)).scatter_add_(0, at.row, weights.to(w.dtype))[:, None])
    for above, own, moved, children in list(zip(by_level, by_level[1:], inherited, at.children))[::-1]:
        own.sub_(moved.mul_(own))  # each weight goes up to the node that holds its maximum
        above.add_(children(moved))
    pull = w.gather(0, heavy) * (heavy_p * (1 - heavy_y) - heavy_q * heavy_y)
    outer = pull / heavy_q
    confident = outer * is_heavy
    w.mul_(y.sub_(p)).div_(q).scatter_(0, heavy, confident - outer)  # from here on, with the opposite sign
    everywhere = w.sum(0)
    for rows, chance, value in zip(by_level, p.split(plan.sizes), confident):
        torch.addcdiv(-value, rows, chance, value=-1, out=rows)
    w.scatter_(0, heavy, pull.where(is_heavy, outer) / heavy_p)
    deeper = F.pad(confident[1:].flip(0).cumsum(0).flip(0), (0, 0, 0, 1))
    return at.path(w).add_((everywhere - deeper).index_select(0, at.class_level)), sums.index_select(0, at.row)


@derived
def _bags(hierarchy: Hierarchy, classes: int, device: torch.device) -> _Tables:
    same = np.arange(len(hierarchy))  # the lowest node with the same classes
    for node in hierarchy.top_down[::-1]:
        if node >= classes and len(hierarchy.children[node]) == 1:
            same[node] = same[hierarchy.children[node][0]]
    kept, same = np.unique(same, return_inverse=True)
    above = {
        same[node]: [same[top] for top in own]
        for node, own in enumerate(hierarchy.parents)
        if same[node] not in same[list(own)]
    }
    tree = Hierarchy([hierarchy.names[node] for node in kept], [above[node] for node in range(len(kept))])
    order, levels = np.argsort(tree.depths, kind='stable'), tree.depths - 1  # the order of its plan's rows
    paths = tree.closure[:classes][:, order]

    def bags(owners: np.ndarray, count: int) -> Bags:
        return Bags.of(
            sparse.coo_array((np.ones(len(owners)), (owners, np.arange(len(owners)))), (count, len(owners))), device
        )

    rows, starts = np.argsort(order), np.searchsorted(levels[order], np.arange(tree.depth + 1))
    parents = rows[[(*tree.parents[node], 0)[0] for node in order]]
    children = [
        bags(parents[middle:stop] - start, middle - start)
        for start, middle, stop in zip(starts, starts[1:], starts[2:])
    ]
    row, class_level = (torch.tensor(own, dtype=torch.long, device=device) for own in (rows[same], levels[:classes]))
    sets = (
        Bags.of(paths.T, device),
        Bags.of(paths, device),
        bags(levels[order], tree.depth),
        bags(levels[:classes], tree.depth),
    )
    return _Tables(tree, row, *sets, children, class_level)
