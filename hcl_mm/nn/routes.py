"""The ways to compute HCL. They give the same loss, and :func:`choose_route` takes the fastest that fits."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from hcl_mm.functional import ancestor_max, node_logits, node_targets
from hcl_mm.functional.fused import FLOOR, sigmoid_hcl
from hcl_mm.functional.matching import fork_with_matched_gradient
from hcl_mm.functional.partial import known_node_targets, marginal_cross_entropy
from hcl_mm.functional.propagate import ancestor_max_sums
from hcl_mm.functional.siblings import one_leaf_hcl
from hcl_mm.functional.softmax_sums import softmax_factors, softmax_hcl
from hcl_mm.hierarchy import LabelSpace
from hcl_mm.nn.loss import known_terms, weighted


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
        shown = hcl if self.is_own_base else hcl / len(chosen.nodes)
        return both - both.detach() + (shown if chosen.blend is None else shown.lerp(own, chosen.blend)).detach(), sums

    def unscaled(self, logits: Tensor, target: Tensor, nodes: Tensor, weight: Tensor | None) -> tuple[Tensor, Tensor]:
        """HCL alone, from the head's logits."""
        targets = target if self.is_own_base else node_targets(dense(target, logits), self.space)
        return self.terms(node_logits(logits, self.space), targets, Selection(nodes, None), weight)

    def direction(self, logits: Tensor, target: Tensor, nodes: Tensor, counted: Tensor) -> tuple[Tensor, Tensor]:
        """The gradient of HCL alone, and the nodes' sums over the samples that have 1 in ``counted``."""
        with torch.enable_grad():
            logits = logits.detach().requires_grad_()
            target = node_targets(target, self.space) if self.is_own_base else target
            value, sums = self.unscaled(logits, target, nodes, counted)
            return torch.autograd.grad(value, logits)[0], sums

    def terms(
        self, logits: Tensor, targets: Tensor, chosen: Selection, weight: Tensor | None, apart: bool = False
    ) -> tuple[Tensor, Tensor]:
        """HCL from the nodes' logits and targets. ``apart`` gives the ``(N, C)`` terms in place of their sum."""
        losses = weighted(self.base(logits, targets), weight)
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
        return softmax_hcl(logits, target, self.space, nodes, None, False)

    def direction(self, logits: Tensor, target: Tensor, nodes: Tensor, counted: Tensor) -> tuple[Tensor, Tensor]:
        chances = logits.t().softmax(0).clamp_min_(FLOOR)
        factors, sums = softmax_factors(chances, target, self.space, nodes, counted)
        return factors.mul_(chances).t(), sums


class _Leaves(_Softmax):
    """A softmax over a tree's leaves, beside plain cross entropy."""

    def __call__(
        self, logits: Tensor, target: Tensor, chosen: Selection, weight: Tensor | None
    ) -> tuple[Tensor, Tensor]:
        if weight is not None:
            return super().__call__(logits, target, chosen, weight)
        if target.dim() == 2:
            return softmax_hcl(logits, target, self.space, *chosen, True)
        return one_leaf_hcl(logits, target, self.space, *chosen)


class _Partial(Route):
    """Targets that may be unknown. Such a node has no loss of its own, and inherits none."""

    def unscaled(self, logits: Tensor, target: Tensor, nodes: Tensor, weight: Tensor | None) -> tuple[Tensor, Tensor]:
        targets = target if self.is_own_base else known_node_targets(dense(target, logits), self.space)
        return self.terms(node_logits(logits, self.space), targets, Selection(nodes, None), weight)

    def terms(
        self, logits: Tensor, targets: Tensor, chosen: Selection, weight: Tensor | None, apart: bool = False
    ) -> tuple[Tensor, Tensor]:
        """The second result is ``(2 C,)``: after the nodes' sums, how many samples each is unknown in."""
        terms = plain = weighted(known_terms(self.base, logits, targets), weight)
        if self.constraint:
            terms = ancestor_max(plain, self.space.hierarchy).masked_fill(targets.isnan(), 0)
        total = terms * chosen.nodes if chosen.blend is None else torch.lerp(terms * chosen.nodes, plain, chosen.blend)
        return total if apart else total.sum(), torch.cat([terms.detach().sum(0), targets.isnan().sum(0)])


def choose_route(space: LabelSpace, is_plain: bool, has_head_loss: bool, unknown: bool) -> type[Route]:
    """``is_plain`` is the constraint over plain BCE; ``has_head_loss``, that the head has an unusual loss."""
    if unknown:
        return _Partial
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
    return weighted(F.cross_entropy(logits, target, reduction='none'), weight).sum()


def known_loss(loss: Callable | None, logits: Tensor, target: Tensor, weight: Tensor | None) -> Tensor:
    """The same where targets may be unknown: of a sigmoid head's element-wise ``loss``, or else of a softmax."""
    targets = dense(target, logits)
    losses = known_terms(loss, logits, targets) if loss else marginal_cross_entropy(logits, targets)
    return weighted(losses, weight).sum()


def smoothed(share: float, mode: str, targets: Tensor) -> Tensor:
    """The targets that label smoothing makes, in one of the modes of MMPretrain's ``LabelSmoothLoss``."""
    if mode == 'multi_label':
        return torch.where(targets > 0, 1 - share, share).to(targets.dtype)
    share = share / (1 + share) if mode == 'classy_vision' else share
    return targets * (1 - share) + share / targets.shape[1]
