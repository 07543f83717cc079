"""Maxima and sums along a hierarchy, level by level, in O(batch x edges)."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from hcl_mm.functional.plan import Plan, check_columns, derived, plan_for
from hcl_mm.hierarchy import Hierarchy


def ancestor_max(losses: Tensor, hierarchy: Hierarchy) -> Tensor:
    """Each node's maximum over itself and all its ancestors: the paper's constrained loss ``l_h``.

    The gradient goes to the node that holds the maximum. In a tie a node keeps its own.

    Args:
        losses: ``(N, C)``, in the order of ``hierarchy.names``.
        hierarchy: A tree, forest or DAG.

    Returns:
        ``(N, C)``.

    Example:
        >>> chain = Hierarchy.from_paths(['a/b/c'])
        >>> ancestor_max(torch.tensor([[5.0, 1.0, 7.0]]), chain)
        tensor([[5., 5., 7.]])
    """
    check_columns(losses, hierarchy)
    plan = plan_for(hierarchy, losses)
    if losses.requires_grad:
        return _AncestorMax.apply(losses, plan, False)
    rows = plan.to_rows(losses)
    for start, stop, parents in plan.steps:
        rows[start:stop].clamp_min_(rows.index_select(0, parents))
    return plan.from_rows(rows)


def ancestor_max_sums(losses: Tensor, hierarchy: Hierarchy) -> Tensor:
    """``ancestor_max(losses, hierarchy).sum(0)``, without laying out the ``(N, C)`` result.

    Args:
        losses: ``(N, C)``, in the order of ``hierarchy.names``.
    """
    check_columns(losses, hierarchy)
    return _AncestorMax.apply(losses, plan_for(hierarchy, losses), True)


def descendant_max(values: Tensor, hierarchy: Hierarchy) -> Tensor:
    """Each node's maximum over itself and all its descendants, ``(N, C)`` to ``(N, C)``; differentiable.

    On scores this makes them coherent (no child above its parent), and on 0/1 labels it closes them under ancestors.

    Args:
        values: ``(N, C)`` numbers or booleans, in the order of ``hierarchy.names``.
        hierarchy: A tree, forest or DAG.
    """
    check_columns(values, hierarchy)
    if values.dtype == torch.bool:  # CUDA has no maximum of booleans
        return descendant_max(values.view(torch.uint8), hierarchy).view(torch.bool)
    plan = plan_for(hierarchy, values)
    rows = plan.to_rows(values.detach())
    maxima = rows.clone() if values.requires_grad else rows
    batch_size = maxima.shape[1]
    for start, children, parents in reversed(plan.levels):
        maxima[:start].scatter_reduce_(
            0, parents[:, None].expand(-1, batch_size), maxima.index_select(0, children), 'amax'
        )
    if not values.requires_grad:
        return plan.from_rows(maxima, like_rows=not values.is_contiguous())
    # A second pass carries up the row that holds each maximum. The least row wins a tie, so a node keeps its own.
    last_row = len(maxima) - 1
    holder = torch.arange(len(maxima), device=maxima.device)[:, None].masked_fill(rows < maxima, last_row)
    for start, children, parents in reversed(plan.levels):
        loses = maxima.index_select(0, children) < maxima.index_select(0, parents)
        offered = holder.index_select(0, children).masked_fill_(loses, last_row)
        holder[:start].scatter_reduce_(0, parents[:, None].expand(-1, batch_size), offered, 'amin')
    return values.gather(1, plan.from_rows(plan.order[holder]))


def subtree_sum(values: Tensor, hierarchy: Hierarchy) -> Tensor:
    """Each node's sum over itself and its descendants, each counted once; ``(N, C)`` to ``(N, C)``.

    Args:
        values: ``(N, C)``, in the order of ``hierarchy.names``.
    """
    return _Sum.apply(values, hierarchy, True)


def path_sum(values: Tensor, hierarchy: Hierarchy) -> Tensor:
    """Each node's sum over itself and its ancestors, each counted once; ``(N, C)`` to ``(N, C)``.

    Args:
        values: ``(N, C)``, in the order of ``hierarchy.names``.
    """
    return _Sum.apply(values, hierarchy, False)


@derived
def ancestor_pairs(hierarchy: Hierarchy, device: torch.device) -> Tensor:
    """``(2, pairs)``: each node beside each of its ancestors and itself, sorted."""
    return torch.stack([torch.tensor(side, dtype=torch.long) for side in hierarchy.closure.nonzero()]).to(device)


class Bags(NamedTuple):
    """Sets of rows, as a sparse matrix holds them. A call sums each set, several times faster than scattering does."""

    members: Tensor
    offsets: Tensor  # where each set starts, and then the end

    @classmethod
    def of(cls, matrix: Any, device: torch.device) -> 'Bags':
        """From a SciPy matrix.

        Args:
            matrix: Sparse, with a row for each set and an entry for each of its members.
        """
        rows = matrix.tocsr()
        members = torch.tensor(rows.indices, dtype=torch.long, device=device)
        offsets = torch.tensor(rows.indptr, dtype=torch.long, device=device)
        return cls(members, offsets)

    def __call__(self, rows: Tensor, weights: Tensor | None = None) -> Tensor:
        """The sum of each set, ``(sets, D)``.

        Args:
            rows: ``(R, D)``.
            weights: A factor for each entry of ``members``.
        """
        return F.embedding_bag(
            self.members, rows, self.offsets, mode='sum', per_sample_weights=weights, include_last_offset=True
        )


def class_path_sum(rows: Tensor, hierarchy: Hierarchy, classes: int) -> Tensor:
    """For each class, the sum of its own row and its ancestors', ``(classes, D)``.

    Args:
        rows: ``(C, D)``, a row a node.
        hierarchy: The nodes, with the classes first.
    """
    return _SparseProduct.apply(rows, *_class_paths(hierarchy, classes, rows.device))


@derived
def _class_paths(hierarchy: Hierarchy, classes: int, device: torch.device) -> tuple[Bags, Bags]:
    return Bags.of(hierarchy.closure[:classes], device), Bags.of(hierarchy.closure[:classes].T, device)


def raise_to_ancestors(rows: Tensor, plan: Plan) -> list[Tensor]:
    """:func:`ancestor_max` on rows, in place. Returns a mask a step, with 1 where the parent's value was larger.

    Args:
        rows: ``(C, N)``, from :meth:`Plan.to_rows`.
    """
    inherited = []
    for start, stop, parents in plan.steps:
        parent_rows = rows.index_select(0, parents)
        child_rows = rows[start:stop]
        # A mask of floats multiplies twice as fast as one of booleans.
        inherited.append(torch.gt(parent_rows, child_rows, out=torch.empty_like(parent_rows)))
        child_rows.clamp_min_(parent_rows)
    return inherited


def return_to_holders(rows: Tensor, inherited: Sequence[Tensor], plan: Plan) -> None:
    """The gradient of :func:`raise_to_ancestors`, in place: each value goes to the row that held its maximum.

    Args:
        rows: ``(C, N)``, the gradient of the maxima.
        inherited: The masks that :func:`raise_to_ancestors` returned.
    """
    for (start, stop, parents), mask in zip(plan.steps[::-1], inherited[::-1]):
        child_rows = rows[start:stop]
        moved = child_rows * mask
        child_rows.sub_(moved)
        rows.scatter_add_(0, parents[:, None].expand_as(moved), moved)


def sum_rows(rows: Tensor, plan: Plan, upward: bool) -> Tensor:
    """:func:`subtree_sum` or :func:`path_sum` on the rows of a tree, in place.

    Args:
        rows: ``(C, N)``, from :meth:`Plan.to_rows`.
        upward: True sums over subtrees, and False over paths.
    """
    if upward:
        for start, stop, parents in reversed(plan.steps):
            rows[:start].scatter_add_(0, parents[:, None].expand(-1, rows.shape[1]), rows[start:stop])
    else:
        for start, stop, parents in plan.steps:
            rows[start:stop].add_(rows.index_select(0, parents))
    return rows


class _AncestorMax(torch.autograd.Function):
    """A maximum equals the value that holds it, so its gradient goes there: up the edges on which it was inherited."""

    @staticmethod
    def forward(ctx: Any, losses: Tensor, plan: Plan, summed: bool) -> Tensor:
        rows = plan.to_rows(losses)
        ctx.save_for_backward(*raise_to_ancestors(rows, plan))
        ctx.plan = plan
        ctx.summed = summed
        ctx.batch = len(losses)
        ctx.like_rows = not losses.is_contiguous()
        if summed:
            return rows.sum(1).index_select(0, plan.row)
        return plan.from_rows(rows).clone()

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, None, None]:
        plan = ctx.plan
        if ctx.summed:
            rows = gradient.index_select(0, plan.order)[:, None].expand(-1, ctx.batch).contiguous()
        else:
            rows = plan.to_rows(gradient)
        return_to_holders(rows, ctx.saved_tensors, plan)
        return plan.from_rows(rows, ctx.like_rows), None, None


class _SparseProduct(torch.autograd.Function):
    """``apply(rows, bags, transpose)``, whose gradient is the same product with the two exchanged."""

    @staticmethod
    def forward(ctx: Any, rows: Tensor, bags: Bags, transpose: Bags) -> Tensor:
        ctx.reverse = transpose, bags
        return bags(rows.detach().contiguous())

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, None, None]:
        return _SparseProduct.apply(gradient, *ctx.reverse), None, None


class _Sum(torch.autograd.Function):
    """The sum upward and the sum downward are each other's gradient."""

    @staticmethod
    def forward(ctx: Any, values: Tensor, hierarchy: Hierarchy, upward: bool) -> Tensor:
        ctx.hierarchy = hierarchy
        ctx.upward = upward
        return _sum(values, hierarchy, upward)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, None, None]:
        return _sum(gradient, ctx.hierarchy, not ctx.upward), None, None


def _sum(values: Tensor, hierarchy: Hierarchy, upward: bool) -> Tensor:
    plan = plan_for(hierarchy, values)
    if len(plan.steps) > len(plan.levels):  # in a DAG, adding along edges would count a node once for each way
        nodes, ancestors = ancestor_pairs(hierarchy, values.device)
        if upward:
            source = nodes
            target = ancestors
        else:
            source = ancestors
            target = nodes
        rows = values.t().contiguous()
        return torch.zeros_like(rows).index_add_(0, target, rows.index_select(0, source)).t()
    return plan.from_rows(sum_rows(plan.to_rows(values), plan, upward), like_rows=True)
