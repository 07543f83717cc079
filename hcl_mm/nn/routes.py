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

    Args:
        base: The base loss, to ``(N, C)``.
        head_loss: The head's own loss, summed over the samples. HCL's gradient is scaled to its size. None leaves the
            gradient as it is.
        head_is_base: Whether that is the base loss on a logit a node, so that the targets are the nodes' already.
        constraint: Whether to take the maximum over ancestors.
        smooth: Smooths targets as the head's own loss does, so that both pull to the same place.
    """

    space: LabelSpace
    base: Callable
    head_loss: Callable | None
    head_is_base: bool
    constraint: bool
    smooth: Callable | None

    def __call__(
        self, logits: Tensor, target: Tensor, selection: Selection, weight: Tensor | None
    ) -> tuple[Tensor, Tensor]:
        """The loss summed over the samples, and each node's ``l_h`` summed over them, ``(C,)``.

        Args:
            logits: ``(N, classes)``.
            target: ``(N,)`` indices, or ``(N, classes)``.
            weight: ``(N,)``, a weight a sample.
        """
        if self.head_loss is None:
            return self.terms(logits, target, selection, weight)
        head_logits, logits = fork_with_matched_gradient(logits, selection.blend, self.space.activation == 'softmax')
        head_value = self.head_loss(head_logits, target, weight)
        if self.smooth:
            target = self.smooth(dense(target, logits))
        hcl_value, loss_sums = self.unscaled(logits, target, selection.nodes, weight)
        both = head_value + hcl_value  # the fork blends their gradients
        shown = hcl_value if self.head_is_base else hcl_value / len(selection.nodes)
        if selection.blend is not None:
            shown = shown.lerp(head_value, selection.blend)
        return both - both.detach() + shown.detach(), loss_sums  # the value of shown, with the gradient of both

    def unscaled(self, logits: Tensor, target: Tensor, nodes: Tensor, weight: Tensor | None) -> tuple[Tensor, Tensor]:
        """As a call, for HCL alone: with no scaling and no blend.

        Args:
            logits: ``(N, classes)``.
            target: ``(N,)`` indices, or ``(N, classes)``.
            nodes: ``(C,)``, 1 for a selected node.
            weight: ``(N,)``, a weight a sample.
        """
        targets = target if self.head_is_base else node_targets(dense(target, logits), self.space)
        return self.terms(node_logits(logits, self.space), targets, Selection(nodes, None), weight)

    def direction(self, logits: Tensor, target: Tensor, nodes: Tensor, counted: Tensor) -> tuple[Tensor, Tensor]:
        """The ``(N, classes)`` gradient of HCL alone, and each node's sum of ``l_h``.

        Args:
            logits: ``(N, classes)``.
            target: ``(N,)`` indices, or ``(N, classes)``.
            nodes: ``(C,)``, 1 for a selected node.
            counted: ``(N,)``, with 0 for a sample that the sums leave out.
        """
        with torch.enable_grad():
            logits = logits.detach().requires_grad_()
            if self.head_is_base:
                target = node_targets(target, self.space)
            value, loss_sums = self.unscaled(logits, target, nodes, counted)
            return torch.autograd.grad(value, logits)[0], loss_sums

    def terms(
        self, logits: Tensor, targets: Tensor, selection: Selection, weight: Tensor | None, unreduced: bool = False
    ) -> tuple[Tensor, Tensor]:
        """HCL from the nodes' logits and targets, and each node's sum of ``l_h``.

        Args:
            logits: ``(N, C)``.
            targets: ``(N, C)``, closed under ancestors.
            weight: ``(N,)``, a weight a sample.
            unreduced: Give the ``(N, C)`` terms in place of their sum.
        """
        losses = weighted(self.base(logits, targets), weight)
        if unreduced:
            terms = ancestor_max(losses, self.space.hierarchy) if self.constraint else losses
            return _blended(terms, losses, selection), terms.detach().sum(0)
        plain = losses.sum(0)
        terms = ancestor_max_sums(losses, self.space.hierarchy) if self.constraint else plain
        return _blended(terms, plain, selection).sum(), terms.detach()


class _Nodes(Route):
    """A logit a node."""

    def __call__(
        self, logits: Tensor, target: Tensor, selection: Selection, weight: Tensor | None
    ) -> tuple[Tensor, Tensor]:
        if weight is not None:
            return super().__call__(logits, target, selection, weight)
        return sigmoid_hcl(logits, target, self.space, selection.nodes, selection.blend, self.head_loss is not None)


class _Softmax(Route):
    """A softmax over a tree's classes."""

    def unscaled(self, logits: Tensor, target: Tensor, nodes: Tensor, weight: Tensor | None) -> tuple[Tensor, Tensor]:
        if weight is not None:
            return super().unscaled(logits, target, nodes, weight)
        return softmax_hcl(logits, target, self.space, nodes, None, False)

    def direction(self, logits: Tensor, target: Tensor, nodes: Tensor, counted: Tensor) -> tuple[Tensor, Tensor]:
        probs = logits.t().softmax(0).clamp_min_(FLOOR)
        factors, loss_sums = softmax_factors(probs, target, self.space, nodes, counted)
        return factors.mul_(probs).t(), loss_sums


class _Leaves(_Softmax):
    """A softmax over a tree's leaves, beside plain cross entropy."""

    def __call__(
        self, logits: Tensor, target: Tensor, selection: Selection, weight: Tensor | None
    ) -> tuple[Tensor, Tensor]:
        if weight is not None:
            return super().__call__(logits, target, selection, weight)
        if target.dim() == 2:
            return softmax_hcl(logits, target, self.space, selection.nodes, selection.blend, True)
        return one_leaf_hcl(logits, target, self.space, selection.nodes, selection.blend)


class _Partial(Route):
    """Targets that may be unknown. Such a node has no loss of its own, and inherits none."""

    def unscaled(self, logits: Tensor, target: Tensor, nodes: Tensor, weight: Tensor | None) -> tuple[Tensor, Tensor]:
        targets = target if self.head_is_base else known_node_targets(dense(target, logits), self.space)
        return self.terms(node_logits(logits, self.space), targets, Selection(nodes, None), weight)

    def terms(
        self, logits: Tensor, targets: Tensor, selection: Selection, weight: Tensor | None, unreduced: bool = False
    ) -> tuple[Tensor, Tensor]:
        """The second result is ``(2 C,)``: after the nodes' sums, how many samples each is unknown in."""
        plain = weighted(known_terms(self.base, logits, targets), weight)
        terms = plain
        if self.constraint:
            terms = ancestor_max(plain, self.space.hierarchy).masked_fill(targets.isnan(), 0)
        total = _blended(terms, plain, selection)
        if not unreduced:
            total = total.sum()
        return total, torch.cat([terms.detach().sum(0), targets.isnan().sum(0)])


def _blended(terms: Tensor, plain: Tensor, selection: Selection) -> Tensor:
    """The selected nodes' terms, blended with the plain losses of all nodes."""
    selected_terms = terms * selection.nodes
    if selection.blend is None:
        return selected_terms
    return torch.lerp(selected_terms, plain, selection.blend)


def choose_route(space: LabelSpace, is_plain: bool, has_head_loss: bool, unknown: bool) -> type[Route]:
    """The fastest route that fits.

    Args:
        is_plain: Whether the loss is the constraint over plain BCE.
        has_head_loss: Whether the head has an unusual loss.
    """
    if unknown:
        return _Partial
    if is_plain and space.per_node and not has_head_loss:
        return _Nodes
    if is_plain and space.activation == 'softmax' and space.hierarchy.is_tree:
        if has_head_loss or len(space.classes) > len(space.hierarchy.leaves):
            return _Softmax
        return _Leaves
    return Route


def dense(target: Tensor, logits: Tensor) -> Tensor:
    """The targets as ``(N, classes)``.

    Args:
        target: ``(N,)`` indices, or ``(N, classes)``.
    """
    if target.dim() == 2:
        return target
    return torch.zeros_like(logits).scatter_(1, target[:, None], 1)


def cross_entropy(logits: Tensor, target: Tensor, weight: Tensor | None) -> Tensor:
    """A softmax head's usual loss, summed over the samples.

    Args:
        logits: ``(N, classes)``.
        target: ``(N,)`` indices, or ``(N, classes)``.
        weight: ``(N,)``, a weight a sample.
    """
    return weighted(F.cross_entropy(logits, target, reduction='none'), weight).sum()


def known_loss(loss: Callable | None, logits: Tensor, target: Tensor, weight: Tensor | None) -> Tensor:
    """A head's loss, summed over the samples, where targets may be unknown.

    Args:
        loss: A sigmoid head's element-wise loss, or None for a softmax head.
        logits: ``(N, classes)``.
        target: ``(N,)`` indices, or ``(N, classes)`` with NaN where unknown.
        weight: ``(N,)``, a weight a sample.
    """
    targets = dense(target, logits)
    losses = known_terms(loss, logits, targets) if loss else marginal_cross_entropy(logits, targets)
    return weighted(losses, weight).sum()


def smoothed(share: float, mode: str, targets: Tensor) -> Tensor:
    """The targets that label smoothing makes.

    Args:
        mode: One of the modes of MMPretrain's ``LabelSmoothLoss``.
        targets: ``(N, classes)``.
    """
    if mode == 'multi_label':
        return torch.where(targets > 0, 1 - share, share).to(targets.dtype)
    if mode == 'classy_vision':
        share = share / (1 + share)
    return targets * (1 - share) + share / targets.shape[1]
