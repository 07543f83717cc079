"""HCL on a softmax over a tree's leaves, for one true leaf a sample, without visiting most of the tree.

Off the true path, a node is no likelier than its parent, so its loss is no larger. A subtree that branches off the path
therefore has one ``l_h`` throughout: its top's loss, or that of the path node above. Only those tops are computed.

The gradient: a loss is ``log(1 + A / B) = log(A + B) - log(B)``, where ``B`` is the probability on the right side of
the node and ``A = 1 - B``. For a leaf with the softmax value ``s``, its derivative is ``s`` if the leaf counts in
``A``, and ``s - s / B = -s A / B`` if in ``B``. Each loss counts once for every selected node whose maximum it holds.

So the leaves are visited twice. First they are summed into *groups*, which are small subtrees and the same for all
samples. A sample's *cells* are the groups, and then the leaves of its own group one by one: every top is a span of
them. At the end each leaf's softmax value is multiplied by its cell's factor.
"""

from typing import Any, NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from hcl_mm.functional.elementwise import refuse_second_derivative
from hcl_mm.functional.fused import FLOOR, blocks, rows_a_block
from hcl_mm.functional.matching import softmax_gradient_ratio
from hcl_mm.functional.nodes import spans
from hcl_mm.functional.plan import derived, plan_for, transposed
from hcl_mm.functional.propagate import Bags, path_sum, subtree_sum
from hcl_mm.hierarchy import Hierarchy, LabelSpace

_SCALE = FLOOR**-0.5  # times this, the square of every softmax value fits in float32


class _Tables(NamedTuple):
    """The nodes by *rank*: level by level and depth-first within one, so that siblings are neighbours."""

    nodes: Tensor  # the node of each rank
    ranks: Tensor  # and the reverse
    keys: Tensor  # ascending: level * leaves + start
    start: Tensor  # the span of a rank's cells, where its parent is on the true path
    stop: Tensor
    eldest: Tensor  # the rank of its first sibling
    siblings: Tensor  # their number, with itself
    position: Tensor  # of each leaf
    level: Tensor  # a *slot* is a place among the siblings of one level
    place: Tensor
    groups: Bags  # their leaves, depth-first
    group: Tensor  # of each leaf
    within: Tensor  # the places in the largest group


def one_leaf_hcl(
    logits: Tensor, labels: Tensor, space: LabelSpace, weights: Tensor, blend: Tensor | None
) -> tuple[Tensor, Tensor]:
    """HCL beside cross entropy, with each sample's gradient scaled to the size that cross entropy gives it.

    Args:
        logits: ``(N, leaves)``.
        labels: ``(N,)`` indices.
        space: A tree whose leaves are the classes.
        weights: ``(C,)``, 1 for a selected node.
        blend: The weight of cross entropy, if there is any.

    Returns:
        The differentiable sum over the samples of the mean over the nodes, and each node's ``l_h`` summed over them.
    """
    hierarchy, count, weights = space.hierarchy, logits.shape[1], weights.to(logits.dtype)
    plan, at = plan_for(hierarchy, logits), _tables(hierarchy, count, logits.device)
    own_weight, tree_weight = weights[at.nodes], subtree_sum(weights[None], hierarchy)[0][at.nodes]
    levels = torch.arange(len(plan.sizes), device=logits.device)
    slots = torch.arange(1, len(at.level) + 1, device=logits.device)

    def spread(by_level: Tensor) -> Tensor:
        return by_level.gather(1, at.level.expand(len(by_level), -1))

    def gathered(by_slot: Tensor) -> Tensor:
        return by_slot.new_zeros(len(by_slot), len(levels)).scatter_add_(1, at.level.expand_as(by_slot), by_slot)

    def of_tops(by_rank: Tensor) -> Tensor:
        return by_rank.take(tops)

    def by_rank(ranks: Tensor, values: Tensor) -> Tensor:
        return torch.zeros_like(weights).scatter_add_(0, ranks.flatten(), values.flatten())

    z, chances = logits.detach(), logits.new_empty(logits.shape)
    parts = [_sum_groups(rows, out, at.groups) for rows, out in blocks(rows_a_block(z), z, chances)]
    group_masses, group_squares, normaliser = (torch.cat(part) for part in zip(*parts))
    group = at.group[labels, None]
    places = at.groups.offsets[group] + at.within
    is_member = places < at.groups.offsets[group + 1]
    members = at.groups.members.take(places.clamp_max_(count - 1)).where(is_member, labels[:, None])
    near = chances.gather(1, members).mul_(is_member)

    path = torch.searchsorted(at.keys, levels * count + at.position[labels, None], right=True) - 1
    on_path = levels < plan.depths[labels, None]
    tops = (spread(at.eldest[path]) + at.place).clamp_max_(len(hierarchy) - 1)
    is_top = (at.place < spread(at.siblings[path] * on_path)) & (tops != spread(path))

    # Each cell's slot, counted from 1, with 0 for the true leaf and the empty cells.
    widths = [group_masses.shape[1], len(at.within)]
    marks, numbers = path.new_zeros(len(z), sum(widths) + 1), slots * is_top
    marks.scatter_add_(1, of_tops(at.start), numbers).scatter_add_(1, of_tops(at.stop), -numbers)
    slot_of = marks.cumsum_(1)[:, :-1].split(widths, 1)

    def in_slots(of_groups: Tensor, of_members: Tensor) -> Tensor:
        sums = z.new_zeros(len(z), len(slots) + 1).scatter_add_(1, slot_of[0], of_groups.scatter_(1, group, 0))
        return sums.scatter_add_(1, slot_of[1], of_members)

    masses, norms = in_slots(group_masses, near) / _SCALE, in_slots(group_squares, near.square()).sqrt_() / _SCALE
    true, p = masses[:, :1], masses[:, 1:]

    # A loss is log(1 + odds). Both sides of the odds are sums, so nothing cancels for a confident node.
    off_path = gathered(p)
    path_odds = off_path.cumsum(1) / (true + _before(off_path.flip(1)).flip(1))
    heavy = p > 0.6
    odds = p / torch.where(heavy, true + p.masked_fill(heavy, 0).sum(1, keepdim=True), 1 - p)
    above = spread(F.pad(path_odds[:, :-1], (1, 0)))
    losses = torch.maximum(odds, above).log1p_().mul_(is_top)

    # A loss's gradient is 1 on the masses that count against it, and minus its odds on the others.
    weight = of_tops(tree_weight).mul_(is_top)
    passed = weight * (above > odds)
    weight.sub_(passed)
    path_weight = own_weight[path] * on_path + F.pad(gathered(passed)[:, 1:], (0, 1))
    path_pull, pull = path_weight * path_odds, weight * odds
    light_pull = pull.masked_fill(heavy, 0)
    of_light, of_all = light_pull.sum(1, keepdim=True), pull.sum(1, keepdim=True)
    factor = weight + light_pull - torch.where(heavy, of_light, of_all)
    factor += spread(path_weight.flip(1).cumsum(1).flip(1) - _before(path_pull))
    factor = torch.cat([-of_all - path_pull.sum(1, keepdim=True), factor], 1)

    wrong = off_path.sum(1, keepdim=True)
    own = F.pad(-wrong / true, (0, len(slots)), value=1)  # cross entropy's factors
    mass = factor.abs().mul_(masses).sum(1, keepdim=True)
    factor.mul_(softmax_gradient_ratio(own * norms, factor * norms, blend, (2 * wrong, mass)))
    factor = factor if blend is None else factor.lerp_(own, blend)
    sums = path_sum(by_rank(tops, losses)[None, at.ranks], hierarchy)[0]
    sums = sums + by_rank(path, path_odds.log1p() * on_path)[at.ranks]
    value = (sums * weights).mean()
    if blend is not None:
        value = value.lerp((normaliser - z.gather(1, labels[:, None])).sum(), blend)
    by_cell = (factor.gather(1, cells) for cells in slot_of)
    return _ByCell.apply(logits, value, at.group, chances, members, *by_cell), sums


def _sum_groups(logits: Tensor, chances: Tensor, groups: Bags) -> tuple[Tensor, Tensor, Tensor]:
    """Write the softmax times ``_SCALE``. Return each group's sum of that and of its squares, and the log-sum-exp."""
    top = logits.amax(1, keepdim=True)
    total = torch.sub(logits, top, out=chances).clamp_min_(-80).exp_().sum(1, keepdim=True)  # exp is slow further down
    rows = transposed(chances.mul_(_SCALE / total).clamp_min_(FLOOR * _SCALE))
    masses = groups(rows)
    # A single row or column is its own transpose, and may not be written over.
    return masses.t(), groups(rows.square() if 1 in rows.shape else rows.square_()).t(), top + total.log()


class _ByCell(torch.autograd.Function):
    """The value, whose gradient is each leaf's softmax value times its cell's factor."""

    @staticmethod
    def forward(ctx: Any, logits: Tensor, value: Tensor, *saved: Tensor) -> Tensor:
        ctx.save_for_backward(*saved)
        return value.clone()

    @staticmethod
    def backward(ctx: Any, upstream: Tensor) -> tuple[Tensor | None, ...]:
        refuse_second_derivative()
        group, chances, members, of_groups, of_members = ctx.saved_tensors
        # A factor may be near the largest float, so a loss scale goes on the products.
        gradient, scale, group = torch.empty_like(chances), upstream / _SCALE, group.int()
        parts = blocks(rows_a_block(chances), gradient, chances, members, of_groups, of_members)
        for out, own, columns, far, near in parts:
            torch.index_select(far, 1, group, out=out).scatter_(1, columns, near).mul_(own).mul_(scale)
        return gradient, *[None] * 6


def _before(values: Tensor) -> Tensor:
    """The sum of the columns before each."""
    return F.pad(values[:, :-1].cumsum(1), (1, 0))


@derived
def _tables(hierarchy: Hierarchy, leaves: int, device: torch.device) -> _Tables:
    order, start, after = (part.numpy() for part in spans(hierarchy, leaves, torch.device('cpu'))[:3])
    keys = (hierarchy.depths.astype(np.int64) - 1) * leaves + start
    nodes = np.argsort(keys)
    parents = np.array([own[0] if own else -1 for own in hierarchy.parents])[nodes]
    _, eldest, family, sizes = np.unique(parents, return_index=True, return_inverse=True, return_counts=True)
    widths = np.zeros(hierarchy.depth, np.int64)
    np.maximum.at(widths, hierarchy.depths[nodes] - 1, sizes[family])
    of_slots = np.repeat(np.arange(len(widths)), widths), np.concatenate([np.arange(width) for width in widths])

    # The groups are the largest subtrees within a limit, which is chosen for the fewest cells.
    start, stop = start[nodes], leaves - after[nodes]
    of_parent = np.append(leaves - after - keys % leaves, 2 * leaves)[parents]  # its leaves; the root's pass any limit
    limits = 2 ** np.arange(leaves.bit_length())
    limit = min(limits, key=lambda most: most + ((stop - start <= most) & (of_parent > most)).sum())
    offsets = np.append(np.sort(start[(stop - start <= limit) & (of_parent > limit)]), leaves)
    first, position = np.searchsorted(offsets, start, 'right') - 1, np.argsort(order)
    inside, shift = of_parent <= limit, len(offsets) - 1 - offsets[first]
    cells = np.where(inside, start + shift, first), np.where(inside, stop + shift, np.searchsorted(offsets, stop))

    def tensors(*parts: np.ndarray) -> list[Tensor]:
        return [torch.tensor(part, dtype=torch.long, device=device) for part in parts]

    of_ranks = tensors(
        nodes, np.argsort(nodes), keys[nodes], *cells, eldest[family], sizes[family], position, *of_slots
    )
    of_groups = tensors(np.searchsorted(offsets, position, 'right') - 1, np.arange(np.diff(offsets).max()))
    return _Tables(*of_ranks, Bags(*tensors(order, offsets)), *of_groups)  # type: ignore[call-arg, arg-type]
