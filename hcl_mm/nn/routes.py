"""The ways to compute HCL. They give the same loss, and :func:`choose_route` takes the fastest that fits."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from hcl_mm.functional import ancestor_max, node_logits, node_targets
from hcl_mm.functional.fused import sigmoid_hcl, softmax_hcl
from hcl_mm.functional.matching import fork_with_matched_gradient
from hcl_mm.functional.propagate import ancestor_max_sums
from hcl_mm.functional.siblings import one_leaf_hcl
from hcl_mm.hierarchy import LabelSpace


class Selection(NamedTuple):
    """``(C,)`` with 1 for a selected node, and the weight of the head's own loss, if it has any."""

    nodes: Tensor
    blend: Tensor | None


@dataclass(frozen=True)
class Route:
    """HCL through autograd, for any head and base loss. The subclasses are fused, for the constraint over plain BCE.

    A call gives the loss summed over the samples, and each node's ``l_h`` summed over them.

    Attributes:
        space: Where the outputs sit in the hierarchy.
        base: The base loss, to ``(N, C)``.
        own: The head's own loss, summed over the samples. HCL's gradient is scaled to its size. None leaves it as it
            is.
        is_own_base: Whether that is the base loss on a logit a node, so that the targets are the nodes' already.
        constraint: Whether to take the maximum over ancestors.
        smooth: Smooths targets as the head's own loss does, so that both pull to the same place.
    """

    space: LabelSpace
    base: Callable
    own: Callable | None
    is_own_base: bool
    constraint: bool
    smooth: Callable | None

    def __call__(
        self, logits: Tensor, target: Tensor, chosen: Selection, weight: Tensor | None
    ) -> tuple[Tensor, Tensor]:
        if self.own is None:
            return self.terms(logits, target, chosen, weight)
        own_logits, logits = fork_with_matched_gradient(logits, chosen.blend, self.space.activation == 'softmax')
        own = self.own(own_logits, target, weight)
        target = self.smooth(dense(target, logits)) if self.smooth else target
        hcl, sums = self.unscaled(logits, target, chosen.nodes, weight)
        both = own + hcl  # the fork blends their gradients
        shown = hcl if self.is_own_base else hcl / len(sums)
        return both - both.detach() + (shown if chosen.blend is None else shown.lerp(own, chosen.blend)).detach(), sums

    def unscaled(self, logits: Tensor, target: Tensor, nodes: Tensor, weight: Tensor | None) -> tuple[Tensor, Tensor]:
        """HCL alone, from the head's logits."""
        targets = target if self.is_own_base else node_targets(dense(target, logits), self.space)
        return self.terms(node_logits(logits, self.space), targets, Selection(nodes, None), weight)

    def terms(
        self, logits: Tensor, targets: Tensor, chosen: Selection, weight: Tensor | None, apart: bool = False
    ) -> tuple[Tensor, Tensor]:
        """HCL from the nodes' logits and targets. ``apart`` gives the ``(N, C)`` terms in place of their sum."""
        losses = self.base(logits, targets)
        if weight is not None:
            losses = losses * (weight[:, None] if weight.dim() == 1 else weight)
        terms = plain = losses if apart else losses.sum(0)
        if self.constraint:
            terms = (ancestor_max if apart else ancestor_max_sums)(losses, self.space.hierarchy)
        total = terms * chosen.nodes if chosen.blend is None else torch.lerp(terms * chosen.nodes, plain, chosen.blend)
        return (total, terms.detach().sum(0)) if apart else (total.sum(), terms.detach())


class _Nodes(Route):
    """A logit a node."""

    def __call__(
        self, logits: Tensor, target: Tensor, chosen: Selection, weight: Tensor | None
    ) -> tuple[Tensor, Tensor]:
        if weight is not None:
            return super().__call__(logits, target, chosen, weight)
        return sigmoid_hcl(logits, target, self.space, *chosen, self.own is not None)


class _Softmax(Route):
    """A softmax over a tree's classes."""

    def unscaled(self, logits: Tensor, target: Tensor, nodes: Tensor, weight: Tensor | None) -> tuple[Tensor, Tensor]:
        if weight is not None:
            return super().unscaled(logits, target, nodes, weight)
        return softmax_hcl(logits, target, self.space, nodes)


class _Leaves(_Softmax):
    """A softmax over a tree's leaves, beside plain cross entropy."""

    def __call__(
        self, logits: Tensor, target: Tensor, chosen: Selection, weight: Tensor | None
    ) -> tuple[Tensor, Tensor]:
        if weight is not None or target.dim() == 2:
            return super().__call__(logits, target, chosen, weight)
        return one_leaf_hcl(logits, target, self.space, *chosen)


def choose_route(space: LabelSpace, is_plain: bool, has_head_loss: bool) -> type[Route]:
    """``is_plain`` is the constraint over plain BCE; ``has_head_loss``, that the head has an unusual loss."""
    if is_plain and space.per_node and not has_head_loss:
        return _Nodes
    if is_plain and space.activation == 'softmax' and space.hierarchy.is_tree:
        return _Softmax if has_head_loss or len(space.classes) > len(space.hierarchy.leaves) else _Leaves
    return Route


def dense(target: Tensor, logits: Tensor) -> Tensor:
    """``(N, classes)`` targets, from those or from ``(N,)`` indices."""
    return target if target.dim() == 2 else torch.zeros_like(logits).scatter_(1, target[:, None], 1)


def cross_entropy(logits: Tensor, target: Tensor, weight: Tensor | None) -> Tensor:
    """A softmax head's usual loss, summed over the samples."""
    losses = F.cross_entropy(logits, target, reduction='none')
    return (losses if weight is None else losses * weight).sum()


def smoothed(share: float, mode: str, targets: Tensor) -> Tensor:
    """The targets that label smoothing makes, in one of the modes of MMPretrain's ``LabelSmoothLoss``."""
    if mode == 'multi_label':
        return torch.where(targets > 0, 1 - share, share).to(targets.dtype)
    share = share / (1 + share) if mode == 'classy_vision' else share
    return targets * (1 - share) + share / targets.shape[1]
