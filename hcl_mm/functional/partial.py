"""Targets that are true, false or unknown. An unknown one is NaN.

Under a sigmoid it is left out. Under a softmax, the probability that the known targets leave over lies among the
unknown classes, so a label at an inner node is NaN on its leaves and 0 elsewhere. Mixup keeps both meanings, as
whatever is mixed with an unknown is unknown.
"""

import torch
from torch import Tensor

from hcl_mm.functional.nodes import most_specific, node_targets, widen
from hcl_mm.functional.propagate import descendant_max, subtree_sum
from hcl_mm.hierarchy import LabelSpace


def marginal_cross_entropy(logits: Tensor, targets: Tensor) -> Tensor:
    """Softmax cross entropy, where the unknown classes count as one (Su and Maji 2021); ``(N, classes)`` to ``(N,)``.

    Example:
        >>> logits, some_dog = torch.tensor([[0.5, 0.2, 0.2, 0.1]]).log(), torch.tensor([[torch.nan, torch.nan, 0, 0]])
        >>> marginal_cross_entropy(logits, some_dog)
        tensor([0.3567])
    """
    is_known, known, logs = targets == targets, targets.nan_to_num(), logits.log_softmax(1)
    # 80 below the best is as good as minus infinity, and spares exp its slow path.
    best = logs.detach().masked_fill(is_known, -torch.inf).amax(1, keepdim=True).nan_to_num(neginf=0)
    among = torch.where(is_known, best - 80, logs).logsumexp(1).where(~is_known.all(1), 0)
    return -(known * logs).sum(1) - _left_over(known)[:, 0] * among


def known_node_targets(targets: Tensor, space: LabelSpace) -> Tensor:
    """As :func:`node_targets`, with NaN for a node that the known targets do not decide."""
    is_unknown, known = targets.isnan(), targets.nan_to_num()
    nodes = node_targets(known, space)
    if space.activation == 'sigmoid':
        above_unknown = descendant_max(widen(is_unknown, space.hierarchy), space.hierarchy)
        return nodes.masked_fill(above_unknown & (nodes < 1), torch.nan)
    some, every = _holds_unknown(is_unknown, space)
    return (nodes + every * _left_over(known)).clamp_max(1).masked_fill(some & ~every, torch.nan)


def stop_distribution(targets: Tensor, space: LabelSpace) -> Tensor:
    """A softmax's targets as ``(N, C)`` over the nodes, with what is left over on the lowest node above the unknown."""
    known, every = targets.nan_to_num(), _holds_unknown(targets.isnan(), space)[1]
    lowest = most_specific(every.to(targets.dtype), space.hierarchy)
    return widen(known, space.hierarchy) + lowest / lowest.sum(1, keepdim=True).clamp_min(1) * _left_over(known)


def _left_over(known: Tensor) -> Tensor:
    return (1 - known.sum(1, keepdim=True)).clamp_min(0)


def _holds_unknown(is_unknown: Tensor, space: LabelSpace) -> tuple[Tensor, Tensor]:
    """Whether a node has some of the sample's unknown classes under it, and whether all of them."""
    counts = subtree_sum(widen(is_unknown.float(), space.hierarchy), space.hierarchy)
    return counts > 0, (counts > 0) & (counts == is_unknown.sum(1, keepdim=True))
