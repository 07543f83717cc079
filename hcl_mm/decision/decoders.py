"""From node scores to one node a sample. No decoder needs retraining."""

import torch
import torch.nn.functional as F
from torch import Tensor

from hcl_mm.errors import HclError
from hcl_mm.functional.baselines import common_ancestor_sum
from hcl_mm.functional.plan import check_columns, plan_for, require_tree
from hcl_mm.functional.propagate import ancestor_max, descendant_max
from hcl_mm.hierarchy import Hierarchy

DECODERS = ('best_leaf', 'top_down', 'conditional_risk', 'back_off')


def decode(
    scores: Tensor,
    hierarchy: Hierarchy,
    method: str = 'best_leaf',
    confidence: float = 0.5,
    own: Tensor | None = None,
) -> Tensor:
    """One node for each sample. Among equals the shallower node wins, and then class order.

    Args:
        scores: ``(N, C)`` probabilities, such as :func:`node_scores` gives.
        hierarchy: The classes.
        method: ``'best_leaf'``; ``'top_down'``, the best child at each step; ``'conditional_risk'``, the leaf with the
            least expected height of its common ancestor with the truth (Karthik et al. 2021; trees only); or
            ``'back_off'``, the deepest node whose coherent score reaches ``confidence``.
        confidence: For ``'back_off'``.
        own: ``(N, C)``, for a softmax head with a class above another class: each class's own probability, and 0 for
            the other nodes. Such a class can then be chosen like a leaf.

    Returns:
        ``(N,)`` positions in ``hierarchy.names``. It is -1, the root, where ``'back_off'`` trusts no node.
    """
    check_columns(scores, hierarchy)
    check_decoder(method)
    plan = plan_for(hierarchy, scores)
    is_end = (plan.heights == 0) if own is None else (plan.heights == 0) | (own > 0)
    ends = scores if own is None else own
    if method == 'best_leaf':
        return top_node(ends.masked_fill(~is_end, -torch.inf), hierarchy)
    if method == 'conditional_risk':
        require_tree(hierarchy, 'The conditional risk decoder')
        heights = F.pad(plan.heights, (0, 1), value=hierarchy.depth).double()
        chances = ends.double() * is_end
        risk = common_ancestor_sum(chances, heights, hierarchy) - chances * plan.heights  # an exact hit costs nothing
        return top_node((-risk).masked_fill(~is_end, -torch.inf), hierarchy)
    if method == 'back_off':
        scores = descendant_max(scores, hierarchy)
        depths = plan.depths * (scores >= confidence)
        deepest = depths.amax(1, keepdim=True)
        return top_node(scores.masked_fill(depths < deepest, -torch.inf), hierarchy).where(deepest[:, 0] > 0, -1)
    node = top_node(scores.masked_fill(plan.depths > 1, -torch.inf), hierarchy)
    for _ in plan.levels:
        under = (plan.edge_parents == node[:, None]).to(scores.dtype)
        is_child = torch.zeros_like(scores).index_add_(1, plan.edge_children, under) > 0
        child = top_node(scores.masked_fill(~is_child, -torch.inf), hierarchy)
        goes_on = is_child.any(1)
        if own is not None:
            goes_on &= (scores.gather(1, child[:, None]) > own.gather(1, node[:, None]))[:, 0]
        node = torch.where(goes_on, child, node)
    return node


def check_decoder(method: str) -> None:
    """Refuse an unknown decoder."""
    if method not in DECODERS:
        raise HclError(f'There is no decoder {method!r}. Choose among: {", ".join(DECODERS)}.')


def top_node(scores: Tensor, hierarchy: Hierarchy) -> Tensor:
    """``(N,)``, the best node; among equals the shallower one, and then class order."""
    top_down = plan_for(hierarchy, scores).top_down
    return top_down[scores.index_select(1, top_down).argmax(1)]


def distances_to_truth(truth: Tensor, hierarchy: Hierarchy) -> Tensor:
    """``(N, C)``: 0 for a true node, else the least height of an ancestor that it shares with a true node."""
    nearness = truth * (hierarchy.depth - plan_for(hierarchy, truth).heights).float()
    return (hierarchy.depth - ancestor_max(nearness, hierarchy)) * ~truth
