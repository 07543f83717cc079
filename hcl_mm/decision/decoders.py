"""From node scores to one node a sample. No decoder needs retraining."""

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from hcl_mm.errors import HclError
from hcl_mm.functional.baselines import common_ancestor_sum
from hcl_mm.functional.plan import check_columns, derived, plan_for, require_tree
from hcl_mm.functional.propagate import ancestor_max, descendant_max
from hcl_mm.hierarchy import Hierarchy

DECODERS = ('best_leaf', 'top_down', 'conditional_risk', 'back_off')


def decode(
    scores: Tensor,
    hierarchy: Hierarchy,
    method: str = 'best_leaf',
    confidence: float = 0.5,
    class_probs: Tensor | None = None,
) -> Tensor:
    """One node for each sample. Among equals the shallower node wins, and then class order.

    Args:
        scores: ``(N, C)`` probabilities, such as :func:`node_scores` gives.
        hierarchy: The classes.
        method: ``'best_leaf'``; ``'top_down'``, the best child at each step; ``'conditional_risk'``, the leaf with the
            least expected height of its common ancestor with the truth (Karthik et al. 2021; trees only); or
            ``'back_off'``, the first node on the way up from the best leaf whose coherent score reaches ``confidence``.
        confidence: For ``'back_off'``.
        class_probs: ``(N, C)``, for a softmax head with a class above another class: each class's own probability,
            and 0 for the other nodes. Such a class can then be chosen like a leaf.

    Returns:
        ``(N,)`` positions in ``hierarchy.names``. It is -1, the root, where ``'back_off'`` trusts no node.
    """
    check_columns(scores, hierarchy)
    check_decoder(method)
    plan = plan_for(hierarchy, scores)
    is_end = plan.heights == 0
    end_probs = scores
    if class_probs is not None:
        is_end = is_end | (class_probs > 0)
        end_probs = class_probs
    if method == 'top_down':
        return _top_down(scores, hierarchy, class_probs)
    if method == 'conditional_risk':
        require_tree(hierarchy, 'The conditional risk decoder')
        heights = F.pad(plan.heights, (0, 1), value=hierarchy.depth).double()
        chances = end_probs.double() * is_end
        risk = common_ancestor_sum(chances, heights, hierarchy) - chances * plan.heights  # an exact hit costs nothing
        return top_node((-risk).masked_fill(~is_end, -torch.inf), hierarchy)
    best = top_node(end_probs.masked_fill(~is_end, -torch.inf), hierarchy)
    if method == 'best_leaf':
        return best
    nodes, path_scores = path_up(best, descendant_max(scores, hierarchy), hierarchy)
    return back_off(nodes, path_scores, just_under(confidence), hierarchy)


def path_up(start: Tensor, scores: Tensor, hierarchy: Hierarchy) -> tuple[Tensor, Tensor]:
    """The ``(N, depth + 1)`` nodes from a node up to the root, and their scores. In a DAG it is the longest way.

    The root is numbered C, repeats to fill a row, and scores infinity.
    """
    parents = longest_way_up(hierarchy, scores.device)
    steps = [start]
    for _ in range(hierarchy.depth):
        steps.append(parents.index_select(0, steps[-1]))
    nodes = torch.stack(steps, 1)
    return nodes, F.pad(scores, (0, 1), value=torch.inf).gather(1, nodes)


def back_off(nodes: Tensor, path_scores: Tensor, threshold: float, hierarchy: Hierarchy) -> Tensor:
    """``(N,)``: the first node of each path whose score exceeds the threshold; -1 for the root."""
    node = nodes.gather(1, (path_scores <= threshold).sum(1, keepdim=True))[:, 0]
    return node.masked_fill(node == len(hierarchy), -1)


def just_under(confidence: float) -> float:
    """The threshold that a float32 score exceeds exactly if it reaches the confidence."""
    return float(np.nextafter(np.float32(confidence), np.float32(-1)))


@derived
def longest_way_up(hierarchy: Hierarchy, device: torch.device) -> Tensor:
    """``(C + 1,)``: each node's deepest parent. The root is numbered C, and is its own."""
    root = len(hierarchy)
    parents = [max(above, key=hierarchy.depths.__getitem__, default=root) for above in hierarchy.parents]
    return torch.tensor([*parents, root], device=device)


def check_decoder(method: str) -> None:
    """Refuse an unknown decoder."""
    if method not in DECODERS:
        raise HclError(f'There is no decoder {method!r}. Choose among: {", ".join(DECODERS)}.')


def top_node(scores: Tensor, hierarchy: Hierarchy) -> Tensor:
    """``(N,)``: the best node of ``(N, C)`` scores; among equals the shallower one, and then class order."""
    top_down = plan_for(hierarchy, scores).top_down
    return top_down[scores.index_select(1, top_down).argmax(1)]


def distances_to_truth(truth: Tensor, hierarchy: Hierarchy) -> Tensor:
    """``(N, C)``: 0 where the closed truth is true, else the least height of an ancestor shared with a true node."""
    nearness = truth * (hierarchy.depth - plan_for(hierarchy, truth).heights).float()
    return (hierarchy.depth - ancestor_max(nearness, hierarchy)) * ~truth


def _top_down(scores: Tensor, hierarchy: Hierarchy, class_probs: Tensor | None) -> Tensor:
    plan = plan_for(hierarchy, scores)
    node = top_node(scores.masked_fill(plan.depths > 1, -torch.inf), hierarchy)
    for _ in plan.levels:
        under = (plan.edge_parents == node[:, None]).to(scores.dtype)
        is_child = torch.zeros_like(scores).index_add_(1, plan.edge_children, under) > 0
        child = top_node(scores.masked_fill(~is_child, -torch.inf), hierarchy)
        goes_on = is_child.any(1)
        if class_probs is not None:
            goes_on &= (scores.gather(1, child[:, None]) > class_probs.gather(1, node[:, None]))[:, 0]
        node = torch.where(goes_on, child, node)
    return node
