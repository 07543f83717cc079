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
    hierarchy = space.hierarchy
    num_leaves = logits.shape[1]
    weights = weights.to(logits.dtype)
    plan = plan_for(hierarchy, logits)
    tables = _tables(hierarchy, num_leaves, logits.device)
    node_weight = weights[tables.nodes]
    subtree_weight = subtree_sum(weights[None], hierarchy)[0][tables.nodes]
    levels = torch.arange(len(plan.sizes), device=logits.device)
    slots = torch.arange(1, len(tables.level) + 1, device=logits.device)

    def spread(by_level: Tensor) -> Tensor:
        """``(N, levels)`` to ``(N, slots)``: each slot takes its level's value."""
        return by_level.gather(1, tables.level.expand(len(by_level), -1))

    def gathered(by_slot: Tensor) -> Tensor:
        """``(N, slots)`` to ``(N, levels)``: the sum over each level's slots."""
        return by_slot.new_zeros(len(by_slot), len(levels)).scatter_add_(1, tables.level.expand_as(by_slot), by_slot)

    def of_tops(rank_values: Tensor) -> Tensor:
        """``(C,)`` by rank to ``(N, slots)``: the value of each slot's top."""
        return rank_values.take(tops)

    def by_rank(ranks: Tensor, values: Tensor) -> Tensor:
        """``(C,)``: the sum of the values at each rank."""
        return torch.zeros_like(weights).scatter_add_(0, ranks.flatten(), values.flatten())

    detached_logits = logits.detach()
    probs = logits.new_empty(logits.shape)
    # Sum the softmax over each group, and pick out the leaves of the label's own group.
    parts = [
        _sum_groups(rows, out, tables.groups)
        for rows, out in blocks(rows_a_block(detached_logits), detached_logits, probs)
    ]
    group_masses, group_squares, normaliser = (torch.cat(part) for part in zip(*parts))
    group = tables.group[labels, None]
    places = tables.groups.offsets[group] + tables.within
    is_member = places < tables.groups.offsets[group + 1]
    members = tables.groups.members.take(places.clamp_max_(num_leaves - 1)).where(is_member, labels[:, None])
    member_probs = probs.gather(1, members).mul_(is_member)

    # The ranks on the true path, and the tops: their siblings.
    path = torch.searchsorted(tables.keys, levels * num_leaves + tables.position[labels, None], right=True) - 1
    on_path = levels < plan.depths[labels, None]
    tops = (spread(tables.eldest[path]) + tables.place).clamp_max_(len(hierarchy) - 1)
    is_top = (tables.place < spread(tables.siblings[path] * on_path)) & (tops != spread(path))

    # Each cell's slot, counted from 1, with 0 for the true leaf and the empty cells.
    widths = [group_masses.shape[1], len(tables.within)]
    marks = path.new_zeros(len(detached_logits), sum(widths) + 1)
    numbers = slots * is_top
    marks.scatter_add_(1, of_tops(tables.start), numbers).scatter_add_(1, of_tops(tables.stop), -numbers)
    slot_of = marks.cumsum_(1)[:, :-1].split(widths, 1)

    def in_slots(of_groups: Tensor, of_members: Tensor) -> Tensor:
        """``(N, 1 + slots)``: the cells' values summed by slot, with the true leaf first."""
        slot_sums = detached_logits.new_zeros(len(detached_logits), len(slots) + 1)
        slot_sums.scatter_add_(1, slot_of[0], of_groups.scatter_(1, group, 0))
        return slot_sums.scatter_add_(1, slot_of[1], of_members)

    masses = in_slots(group_masses, member_probs) / _SCALE
    norms = in_slots(group_squares, member_probs.square()).sqrt_() / _SCALE
    true_prob = masses[:, :1]
    top_probs = masses[:, 1:]

    # A loss is log(1 + odds). Both sides of the odds are sums, so nothing cancels for a confident node.
    off_path = gathered(top_probs)
    path_odds = off_path.cumsum(1) / (true_prob + _before(off_path.flip(1)).flip(1))
    is_heavy = top_probs > 0.6
    light_prob = true_prob + top_probs.masked_fill(is_heavy, 0).sum(1, keepdim=True)
    odds = top_probs / torch.where(is_heavy, light_prob, 1 - top_probs)
    parent_odds = spread(F.pad(path_odds[:, :-1], (1, 0)))
    losses = torch.maximum(odds, parent_odds).log1p_().mul_(is_top)

    # A loss's gradient is 1 on the masses that count against it, and minus its odds on the others.
    weight = of_tops(subtree_weight).mul_(is_top)
    passed = weight * (parent_odds > odds)
    weight.sub_(passed)
    path_weight = node_weight[path] * on_path + F.pad(gathered(passed)[:, 1:], (0, 1))
    path_pull = path_weight * path_odds
    pull = weight * odds
    light_pull = pull.masked_fill(is_heavy, 0)
    of_light = light_pull.sum(1, keepdim=True)
    of_all = pull.sum(1, keepdim=True)
    factor = weight + light_pull - torch.where(is_heavy, of_light, of_all)
    factor += spread(path_weight.flip(1).cumsum(1).flip(1) - _before(path_pull))
    factor = torch.cat([-of_all - path_pull.sum(1, keepdim=True), factor], 1)

    # Scale to the size of cross entropy's gradient, and blend with it.
    wrong_prob = off_path.sum(1, keepdim=True)
    cross_entropy_factor = F.pad(-wrong_prob / true_prob, (0, len(slots)), value=1)
    mass = factor.abs().mul_(masses).sum(1, keepdim=True)
    factor.mul_(softmax_gradient_ratio(cross_entropy_factor * norms, factor * norms, blend, (2 * wrong_prob, mass)))
    if blend is not None:
        factor.lerp_(cross_entropy_factor, blend)
    loss_sums = path_sum(by_rank(tops, losses)[None, tables.ranks], hierarchy)[0]
    loss_sums = loss_sums + by_rank(path, path_odds.log1p() * on_path)[tables.ranks]
    value = (loss_sums * weights).mean()
    if blend is not None:
        value = value.lerp((normaliser - detached_logits.gather(1, labels[:, None])).sum(), blend)
    by_cell = (factor.gather(1, cells) for cells in slot_of)
    return _ByCell.apply(logits, value, tables.group, probs, members, *by_cell), loss_sums


def _sum_groups(logits: Tensor, probs: Tensor, groups: Bags) -> tuple[Tensor, Tensor, Tensor]:
    """Write the softmax times ``_SCALE``. Return each group's sum of that and of its squares, and the log-sum-exp."""
    max_logit = logits.amax(1, keepdim=True)
    torch.sub(logits, max_logit, out=probs).clamp_min_(-80)  # exp is slow further down
    total = probs.exp_().sum(1, keepdim=True)
    rows = transposed(probs.mul_(_SCALE / total).clamp_min_(FLOOR * _SCALE))
    masses = groups(rows)
    # A single row or column is its own transpose, and may not be written over.
    squares = rows.square() if 1 in rows.shape else rows.square_()
    return masses.t(), groups(squares).t(), max_logit + total.log()


class _ByCell(torch.autograd.Function):
    """The value, whose gradient is each leaf's softmax value times its cell's factor."""

    @staticmethod
    def forward(ctx: Any, logits: Tensor, value: Tensor, *saved: Tensor) -> Tensor:
        ctx.save_for_backward(*saved)
        return value.clone()

    @staticmethod
    def backward(ctx: Any, upstream: Tensor) -> tuple[Tensor | None, ...]:
        refuse_second_derivative()
        group, probs, members, of_groups, of_members = ctx.saved_tensors
        # A factor may be near the largest float, so a loss scale goes on the products.
        gradient = torch.empty_like(probs)
        scale = upstream / _SCALE
        group = group.int()
        parts = blocks(rows_a_block(probs), gradient, probs, members, of_groups, of_members)
        for block_gradient, block_probs, columns, group_factors, member_factors in parts:
            torch.index_select(group_factors, 1, group, out=block_gradient)
            block_gradient.scatter_(1, columns, member_factors)
            block_gradient.mul_(block_probs).mul_(scale)
        return gradient, None, None, None, None, None, None


def _before(values: Tensor) -> Tensor:
    """The sum of the columns before each."""
    return F.pad(values[:, :-1].cumsum(1), (1, 0))


@derived
def _tables(hierarchy: Hierarchy, leaves: int, device: torch.device) -> _Tables:
    order, start, after = (part.numpy() for part in spans(hierarchy, leaves, torch.device('cpu'))[:3])
    keys = (hierarchy.depths.astype(np.int64) - 1) * leaves + start
    nodes = np.argsort(keys)
    parents = np.array([node_parents[0] if node_parents else -1 for node_parents in hierarchy.parents])[nodes]
    _, eldest, family, sizes = np.unique(parents, return_index=True, return_inverse=True, return_counts=True)
    widths = np.zeros(hierarchy.depth, np.int64)
    np.maximum.at(widths, hierarchy.depths[nodes] - 1, sizes[family])
    slot_levels = np.repeat(np.arange(len(widths)), widths)
    slot_places = np.concatenate([np.arange(width) for width in widths])

    # The groups are the largest subtrees within a limit, which is chosen for the fewest cells.
    start = start[nodes]
    stop = leaves - after[nodes]
    num_leaves_under = leaves - after - keys % leaves
    parent_size = np.append(num_leaves_under, 2 * leaves)[parents]  # the root's passes any limit
    limits = 2 ** np.arange(leaves.bit_length())
    limit = min(limits, key=lambda most: most + ((stop - start <= most) & (parent_size > most)).sum())
    offsets = np.append(np.sort(start[(stop - start <= limit) & (parent_size > limit)]), leaves)
    first_group = np.searchsorted(offsets, start, 'right') - 1
    position = np.argsort(order)
    is_inside_group = parent_size <= limit
    shift = len(offsets) - 1 - offsets[first_group]
    cell_start = np.where(is_inside_group, start + shift, first_group)
    cell_stop = np.where(is_inside_group, stop + shift, np.searchsorted(offsets, stop))

    def tensor(values: np.ndarray) -> Tensor:
        return torch.tensor(values, dtype=torch.long, device=device)

    return _Tables(
        nodes=tensor(nodes),
        ranks=tensor(np.argsort(nodes)),
        keys=tensor(keys[nodes]),
        start=tensor(cell_start),
        stop=tensor(cell_stop),
        eldest=tensor(eldest[family]),
        siblings=tensor(sizes[family]),
        position=tensor(position),
        level=tensor(slot_levels),
        place=tensor(slot_places),
        groups=Bags(tensor(order), tensor(offsets)),
        group=tensor(np.searchsorted(offsets, position, 'right') - 1),
        within=tensor(np.arange(np.diff(offsets).max())),
    )
