"""From a head's outputs to values for every node."""

import numpy as np
import torch
from torch import Tensor

from hcl_mm.functional.plan import derived, plan_for, transposed
from hcl_mm.functional.propagate import descendant_max, subtree_sum
from hcl_mm.hierarchy import Hierarchy, LabelSpace

_LOGIT_GAP = 300  # exp(300) squared, which a quotient's gradient needs, fits in float64
_DAG_FLOOR = 1e-10  # the least 1 - p that a subtraction in float64 gives accurately enough for a gradient


def node_logits(logits: Tensor, space: LabelSpace) -> Tensor:
    """``(N, classes)`` logits to ``(N, C)`` values ``log(p / (1 - p))``.

    Under softmax a node's probability is the sum over the classes at or below it; under sigmoid it is their maximum.

    Args:
        logits: ``(N, classes)``.
        space: Where the classes sit in the hierarchy.
    """
    if space.activation == 'sigmoid':
        return _maximum(logits, space, -torch.inf)
    masses = _masses(logits)
    inside = subtree_sum(widen(masses, space.hierarchy), space.hierarchy)
    return (inside / _outside(masses, inside, space)).log().to(logits.dtype)


def node_log_probabilities(logits: Tensor, space: LabelSpace) -> Tensor:
    """``(N, classes)`` softmax logits to the ``(N, C)`` logarithms of the nodes' probabilities.

    Args:
        logits: ``(N, classes)``.
    """
    masses = _masses(logits)
    inside = subtree_sum(widen(masses, space.hierarchy), space.hierarchy)
    return (inside.log() - masses.sum(1, keepdim=True).log()).to(logits.dtype)


def node_scores(scores: Tensor, space: LabelSpace) -> Tensor:
    """``(N, classes)`` probabilities to ``(N, C)``. A head with a sigmoid for every node keeps its raw scores.

    Args:
        scores: ``(N, classes)`` probabilities.
        space: Where the classes sit in the hierarchy.
    """
    if space.activation == 'sigmoid':
        return _maximum(scores, space, -torch.inf)
    summed = subtree_sum(widen(scores, space.hierarchy), space.hierarchy)
    # Rounding could lift a sum above 1, or in a DAG above a parent's.
    return descendant_max(summed.clamp(max=1), space.hierarchy)


def class_scores(scores: Tensor, space: LabelSpace) -> Tensor | None:
    """Each node's probability without its descendants', ``(N, C)``, for :func:`decode`.

    It is None unless a softmax head has a class above another.

    Args:
        scores: ``(N, classes)`` probabilities.
    """
    if space.activation != 'softmax' or len(space.classes) == len(space.hierarchy.leaves):
        return None
    return widen(scores.clamp_min(torch.finfo(scores.dtype).tiny), space.hierarchy)


def node_targets(targets: Tensor, space: LabelSpace) -> Tensor:
    """``(N, classes)`` targets, hard or soft, to ``(N, C)`` targets that are closed under ancestors.

    Args:
        targets: ``(N, classes)``, from 0 to 1.
        space: Where the classes sit in the hierarchy.
    """
    targets = widen(targets, space.hierarchy)
    if space.activation == 'sigmoid':
        return descendant_max(targets, space.hierarchy)
    return subtree_sum(targets, space.hierarchy).clamp_max_(1)


def most_specific(marked: Tensor, hierarchy: Hierarchy) -> Tensor:
    """What each node has beyond the largest value of its children, ``(N, C)``.

    Args:
        marked: ``(N, C)`` values that are closed under ancestors.
    """
    plan = plan_for(hierarchy, marked)
    child_values = marked.index_select(1, plan.edge_children)
    child_max = torch.zeros_like(marked).scatter_reduce_(
        1, plan.edge_parents.expand_as(child_values), child_values, 'amax'
    )
    return marked - child_max


def widen(values: Tensor, hierarchy: Hierarchy, fill: float = 0) -> Tensor:
    """Append a column for each node that is no output, which gives ``(N, C)``.

    Args:
        values: ``(N, classes)``.
        hierarchy: The nodes, with the classes first.
    """
    extra = len(hierarchy) - values.shape[1]
    if not extra:
        return values
    return torch.cat([transposed(values), values.new_full((extra, values.shape[0]), fill)]).t()


def _maximum(values: Tensor, space: LabelSpace, fill: float) -> Tensor:
    if space.per_node:
        return values
    return descendant_max(widen(values, space.hierarchy, fill), space.hierarchy)


def _masses(logits: Tensor) -> Tensor:
    """Unnormalised softmax in float64, whose range makes plain sums as exact as sums in log space."""
    return (logits - logits.detach().amax(1, keepdim=True)).clamp_min(-_LOGIT_GAP).double().exp()


def _outside(masses: Tensor, inside: Tensor, space: LabelSpace) -> Tensor:
    """The mass that is not under each node.

    The total minus the inside would cancel for a confident node. In depth-first order a tree node's classes are one
    span, so what is outside is the mass before it plus the mass after it.
    """
    order, first, after, has_gaps = spans(space.hierarchy, len(space.classes), masses.device)
    ordered = masses.index_select(1, order)
    least = masses.new_full((len(masses), 1), float(np.exp(-_LOGIT_GAP)))
    before = torch.cat([least, ordered], 1).cumsum(1)
    behind = torch.cat([least, ordered.flip(1)], 1).cumsum(1)
    outside = (transposed(before).index_select(0, first) + transposed(behind).index_select(0, after)).t()
    if has_gaps is None:
        return outside
    total = before[:, -1:]
    return torch.where(has_gaps, torch.maximum(total - inside, total.detach() * _DAG_FLOOR), outside)


@derived
def spans(hierarchy: Hierarchy, classes: int, device: torch.device) -> tuple[Tensor, Tensor, Tensor, Tensor | None]:
    """Where each node's classes lie in depth-first order.

    Args:
        hierarchy: The nodes, with the classes first.

    Returns:
        The ``(classes,)`` depth-first order; ``(C,)`` counts of the classes before each node's span, and of those after
        it; and ``(C,)`` booleans for the spans with gaps, or None if none has any.
    """
    visited: dict[int, None] = {}
    pending = [node for node, parents in enumerate(hierarchy.parents) if not parents]
    while pending:
        node = pending.pop()
        if node not in visited:
            visited[node] = None
            pending += hierarchy.children[node]
    order = [node for node in visited if node < classes]
    members = hierarchy.closure[order].tocsc()  # a column a node: the positions of its classes, ascending
    members.sort_indices()
    first = members.indices[members.indptr[:-1]]
    last = members.indices[members.indptr[1:] - 1]
    has_gaps = last - first + 1 > np.diff(members.indptr)
    class_order = torch.tensor(order, dtype=torch.long, device=device)
    num_before = torch.tensor(first, dtype=torch.long, device=device)
    num_after = torch.tensor(classes - 1 - last, dtype=torch.long, device=device)
    if not has_gaps.any():
        return class_order, num_before, num_after, None
    return class_order, num_before, num_after, torch.tensor(has_gaps, device=device)


@derived
def leaf_space(hierarchy: Hierarchy, device: torch.device) -> tuple[LabelSpace, Tensor]:
    """A softmax over the leaves that keeps every node, and the position in ``hierarchy`` of each of its nodes.

    Args:
        device: Where the ``(C,)`` positions go.
    """
    order = np.argsort(hierarchy.heights > 0, kind='stable').tolist()
    leaves_first = hierarchy.subset(order)
    space = LabelSpace(leaves_first, leaves_first.names[: len(hierarchy.leaves)], 'softmax')
    return space, torch.tensor(order, device=device)
