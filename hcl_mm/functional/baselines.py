"""The losses that HCL is compared with. None builds a C x C array.

The softmax losses take ``labels``, a ``(N, C)`` distribution over nodes: all of it on the true leaf for an ordinary
sample, equal parts for a sample with several paths, and on an inner node for a label that stops there.
"""

import torch
import torch.nn.functional as F
from torch import Tensor

from hcl_mm.functional.elementwise import binary_cross_entropy
from hcl_mm.functional.nodes import most_specific, node_log_probabilities, widen
from hcl_mm.functional.plan import plan_for, require_tree
from hcl_mm.functional.propagate import descendant_max, path_sum, subtree_sum
from hcl_mm.hierarchy import Hierarchy, LabelSpace


def label_distribution(closed_targets: Tensor, hierarchy: Hierarchy) -> Tensor:
    """Multi-hot targets to ``(N, C)`` equal parts on their most specific nodes. A row with no label stays 0.

    Args:
        closed_targets: ``(N, C)``, closed under ancestors.
    """
    ends = most_specific(closed_targets, hierarchy)
    return ends / ends.sum(1, keepdim=True).clamp_min(1e-12)


def hierarchical_cross_entropy(logits: Tensor, labels: Tensor, space: LabelSpace, alpha: float = 0.1) -> Tensor:
    """HXE (Bertinetto et al. 2020): along the true path, the sum of ``-exp(-alpha * depth) * log p(node | parent)``.

    At ``alpha=0`` it is softmax cross entropy, which also works on a DAG.

    Args:
        logits: ``(N, classes)``.
        labels: ``(N, C)``.
        space: Where the classes sit in the hierarchy.
        alpha: How fast deeper levels count less.

    Returns:
        ``(N,)``.
    """
    hierarchy = space.hierarchy
    num_classes = len(space.classes)
    plan = plan_for(hierarchy, logits)
    node_log_probs = node_log_probabilities(logits, space)
    # A class that has classes below it is one more step, from its node to its own share of it.
    class_steps = (
        labels[:, :num_classes]
        * (logits.log_softmax(1) - node_log_probs[:, :num_classes])
        * (plan.heights[:num_classes] > 0)
    )
    if alpha == 0:
        return -(labels * node_log_probs).sum(1) - class_steps.sum(1)
    require_tree(hierarchy, 'HXE')
    weights = torch.exp(-alpha * plan.depths.to(logits.dtype))
    steps = node_log_probs - F.pad(node_log_probs, (0, 1)).index_select(1, plan.parent)
    class_step_weights = torch.exp(-alpha * (plan.depths[:num_classes] + 1).to(logits.dtype))
    return -(subtree_sum(labels, hierarchy) * steps * weights).sum(1) - (class_steps * class_step_weights).sum(1)


def soft_label_loss(logits: Tensor, labels: Tensor, space: LabelSpace, beta: float = 10.0) -> Tensor:
    """Cross entropy against ``softmax(-beta * d)`` (Bertinetto et al. 2020).

    ``d`` is the height of the common ancestor of a class and the label, over the root's. Several labels give the mean
    of their targets.

    Args:
        logits: ``(N, classes)``.
        labels: ``(N, C)``, a distribution over the nodes.
        space: Where the classes sit in a tree.
        beta: How fast the targets fall off with the distance.

    Returns:
        ``(N,)``.
    """
    hierarchy = space.hierarchy
    num_classes = len(space.classes)
    require_tree(hierarchy, 'The soft label loss')
    heights = F.pad(plan_for(hierarchy, logits).heights, (0, 1), value=hierarchy.depth)
    kernel = torch.exp(-beta * heights.double() / hierarchy.depth)
    totals = common_ancestor_sum(widen(kernel.new_ones(1, num_classes), hierarchy), kernel, hierarchy)
    targets = common_ancestor_sum(labels / totals, kernel, hierarchy)[:, :num_classes]
    return -(targets.to(logits.dtype) * logits.log_softmax(1)).sum(1)


def common_ancestor_sum(weights: Tensor, kernel: Tensor, hierarchy: Hierarchy) -> Tensor:
    """For each node ``i`` of a tree, the sum over nodes ``j`` of ``weights[:, j] * kernel[lca(i, j)]``.

    The kernel at the lowest common ancestor is the root's value plus the change at each shared ancestor, so two passes
    replace the C x C product.

    Args:
        weights: ``(N, C)``.
        kernel: ``(C + 1,)``, with the root last.
        hierarchy: A tree.
    """
    change = kernel[:-1] - kernel.index_select(0, plan_for(hierarchy, weights).parent)
    return kernel[-1] * weights.sum(1, keepdim=True) + path_sum(subtree_sum(weights, hierarchy) * change, hierarchy)


def sibling_log_softmax(logits: Tensor, hierarchy: Hierarchy) -> Tensor:
    """``log p(node | parent)``, ``(N, C)``, from a softmax over each node's children.

    Args:
        logits: ``(N, C)``.
        hierarchy: A tree.
    """
    require_tree(hierarchy, 'Conditional softmax')
    parent = plan_for(hierarchy, logits).parent.expand_as(logits)
    groups = logits.new_zeros(logits.shape[0], len(hierarchy) + 1)
    sibling_max = groups.scatter_reduce(1, parent, logits.detach(), 'amax', include_self=False).gather(1, parent)
    shifted = logits - sibling_max
    sibling_sum = groups.scatter_add(1, parent, shifted.exp()).gather(1, parent)
    return shifted - sibling_sum.log()


def conditional_softmax_loss(logits: Tensor, labels: Tensor, hierarchy: Hierarchy) -> Tensor:
    """The negative log-likelihood of the true path under a softmax at each node, ``(N,)``.

    Args:
        logits: ``(N, C)``.
        labels: ``(N, C)``, a distribution over the nodes.
        hierarchy: A tree.
    """
    return -(subtree_sum(labels, hierarchy) * sibling_log_softmax(logits, hierarchy)).sum(1)


def max_constraint_loss(logits: Tensor, targets: Tensor, hierarchy: Hierarchy) -> Tensor:
    """C-HMCNN's loss (Giunchiglia and Lukasiewicz 2020): BCE on ``(1 - y) * M(p) + y * M(y * p)``.

    ``M`` is :func:`descendant_max`, taken on logits. Soft targets weight the two terms.

    Args:
        logits: ``(N, C)``.
        targets: ``(N, C)``, closed under ancestors.
        hierarchy: A tree, forest or DAG.

    Returns:
        ``(N, C)``.
    """
    among_true = logits.masked_fill(targets == 0, torch.finfo(logits.dtype).min)
    negative, positive = descendant_max(torch.cat([logits, among_true]), hierarchy).chunk(2)
    positive = positive.masked_fill(targets == 0, 0)
    ones = torch.ones_like(targets)
    return torch.lerp(binary_cross_entropy(-negative, ones), binary_cross_entropy(positive, ones), targets)
