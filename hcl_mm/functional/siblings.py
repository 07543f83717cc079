"""HCL on a softmax over a tree's leaves, for one true leaf a sample, without visiting most of the tree.

Off the true path, a node is no likelier than its parent, so its loss is no larger. A subtree that branches off the path
therefore has one ``l_h`` throughout: its top's loss, or that of the path node above. Only those tops are computed.

The gradient: a loss is ``log(1 + A / B) = log(A + B) - log(B)``, where ``B`` is the probability on the right side of
the node and ``A = 1 - B``. For a leaf with the softmax value ``s``, its derivative is ``s`` if the leaf counts in
``A``, and ``s - s / B = -s A / B`` if in ``B``. Each loss counts once for every selected node whose maximum it holds.
"""

from typing import NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from hcl_mm.functional.fused import FLOOR, WithGradient, in_blocks
from hcl_mm.functional.matching import softmax_gradient_ratio
from hcl_mm.functional.nodes import spans
from hcl_mm.functional.plan import derived, plan_for
from hcl_mm.functional.propagate import path_sum, subtree_sum
from hcl_mm.hierarchy import Hierarchy, LabelSpace

_VALUES_A_BLOCK = 1 << 19


class _Tables(NamedTuple):
    """The nodes by *rank*: level by level and depth-first within one, so that siblings are neighbours."""

    nodes: Tensor  # the node of each rank
    ranks: Tensor  # and the reverse
    keys: Tensor  # ascending: level * leaves + start
    start: Tensor  # the span of a rank's leaves, in depth-first positions
    stop: Tensor
    eldest: Tensor  # the rank of its first sibling
    siblings: Tensor  # their number, with itself
    position: Tensor  # of each leaf
    level: Tensor  # a *slot* is a place among the siblings of one level
    place: Tensor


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
    # Neighbouring leaves add to one slot, and each addition would wait for the last. So they take turns among copies.
    lanes = 4 if count >= 8 * len(slots) else 1
    lane_of = torch.arange(count, device=logits.device) % lanes * (len(slots) + 1)

    def spread(by_level: Tensor) -> Tensor:
        return by_level.gather(1, at.level.expand(len(by_level), -1))

    def gathered(by_slot: Tensor) -> Tensor:
        return by_slot.new_zeros(len(by_slot), len(levels)).scatter_add_(1, at.level.expand_as(by_slot), by_slot)

    def by_rank(ranks: Tensor, values: Tensor) -> Tensor:
        return torch.zeros_like(weights).scatter_add_(0, ranks.flatten(), values.flatten())

    def block(z: Tensor, label: Tensor, gradient: Tensor) -> tuple[Tensor, ...]:
        path = torch.searchsorted(at.keys, levels * count + at.position[label, None], right=True) - 1
        on_path = levels < plan.depths[label, None]
        tops = (spread(at.eldest[path]) + at.place).clamp_max_(len(hierarchy) - 1)
        is_top = (at.place < spread(at.siblings[path] * on_path)) & (tops != spread(path))

        # Each leaf's slot, counted from 1, with 0 for the true leaf.
        marks, numbers = path.new_zeros(len(z), count + 1), slots * is_top
        marks.scatter_add_(1, at.start.take(tops), numbers).scatter_add_(1, at.stop.take(tops), -numbers)
        slot_of = marks.cumsum_(1).gather(1, at.position.expand(len(z), -1)).add_(lane_of)
        chances = z.softmax(1).clamp_min_(FLOOR)
        masses = chances.new_zeros(len(z), lanes * (len(slots) + 1)).scatter_add_(1, slot_of, chances)
        masses = masses.unflatten(1, (lanes, -1)).sum(1)
        true, p = masses[:, :1], masses[:, 1:]

        # A loss is log(1 + odds). Both sides of the odds are sums, so nothing cancels for a confident node.
        off_path = gathered(p)
        path_odds = off_path.cumsum(1) / (true + _before(off_path.flip(1)).flip(1))
        heavy = p > 0.6
        odds = p / torch.where(heavy, true + p.masked_fill(heavy, 0).sum(1, keepdim=True), 1 - p)
        above = spread(F.pad(path_odds[:, :-1], (1, 0)))
        losses = torch.maximum(odds, above).log1p_().mul_(is_top)

        # A loss's gradient is 1 on the masses that count against it, and minus its odds on the others.
        weight = tree_weight.take(tops).mul_(is_top)
        passed = weight * (above > odds)
        weight.sub_(passed)
        path_weight = own_weight[path] * on_path + F.pad(gathered(passed)[:, 1:], (0, 1))
        path_pull, pull = path_weight * path_odds, weight * odds
        light_pull = pull.masked_fill(heavy, 0)
        of_light, of_all = light_pull.sum(1, keepdim=True), pull.sum(1, keepdim=True)
        by_slot = weight + light_pull - torch.where(heavy, of_light, of_all)
        by_slot += spread(path_weight.flip(1).cumsum(1).flip(1) - _before(path_pull))
        by_slot = torch.cat([-of_all - path_pull.sum(1, keepdim=True), by_slot], 1)
        torch.mul(chances, by_slot.repeat(1, lanes).gather(1, slot_of), out=gradient)
        wrong = off_path.sum(1, keepdim=True)
        own, mass = chances.scatter_(1, label[:, None], -wrong), by_slot.abs_().mul_(masses).sum(1, keepdim=True)
        gradient.mul_(softmax_gradient_ratio(own, gradient, blend, (2 * wrong, mass)))
        of_tops, of_path = by_rank(tops, losses), by_rank(path, path_odds.log1p() * on_path)
        if blend is None:
            return of_tops, of_path, of_path[:0].sum()
        gradient.lerp_(own, blend)
        return of_tops, of_path, F.cross_entropy(z, label, reduction='sum')

    gradient, of_tops, of_path, base = in_blocks(block, logits, labels, 1 + _VALUES_A_BLOCK // count)
    sums = path_sum(of_tops[None, at.ranks], hierarchy)[0] + of_path[at.ranks]
    value = (sums * weights).mean()
    return WithGradient.apply(logits, value if blend is None else value.lerp(base, blend), gradient), sums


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
    of_ranks = keys[nodes], start[nodes], leaves - after[nodes], eldest[family], sizes[family]
    of_slots = np.repeat(np.arange(len(widths)), widths), np.concatenate([np.arange(width) for width in widths])
    parts = nodes, np.argsort(nodes), *of_ranks, np.argsort(order), *of_slots
    return _Tables(*(torch.tensor(part, dtype=torch.long, device=device) for part in parts))
