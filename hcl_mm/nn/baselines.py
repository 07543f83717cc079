"""The hierarchical losses that HCL is compared with. Each takes the arguments of ``HierarchyLoss``."""

import torch.nn.functional as F
from torch import Tensor

from hcl_mm import functional
from hcl_mm.formats.classes import ClassesLike
from hcl_mm.functional.baselines import label_distribution
from hcl_mm.functional.nodes import leaf_space, widen
from hcl_mm.functional.partial import known_node_targets, marginal_cross_entropy, stop_distribution
from hcl_mm.functional.plan import plan_for
from hcl_mm.hierarchy import HierarchyLike, LabelSpace
from hcl_mm.nn.loss import HierarchyLoss


class SoftmaxLoss(HierarchyLoss):
    """Softmax cross entropy over the leaves.

    If the head has a logit for each node (``activation='sigmoid'``), only the leaves' logits are used. A sample with
    several paths counts equally towards each, and a label may stop at an inner node.
    """

    DEFAULT_ACTIVATION = 'softmax'
    scoring = 'softmax'

    def on_distribution(self, logits: Tensor, labels: Tensor, space: LabelSpace) -> Tensor:
        """The ``(N,)`` losses. A subclass overrides this.

        Args:
            logits: ``(N, classes)``.
            labels: ``(N, C)``, a distribution over the nodes.
            space: Where the classes sit in the hierarchy.
        """
        return functional.hierarchical_cross_entropy(logits, labels, space, alpha=0)

    def compute_known(self, logits: Tensor, targets: Tensor) -> Tensor:
        """The losses where some targets are unknown, before any weight or reduction.

        Args:
            logits: ``(N, classes)``, in float32 or better.
            targets: ``(N, classes)``, from 0 to 1, or NaN where unknown.
        """
        space = self.space_for(logits)
        if space.activation != 'softmax':
            return super().compute_known(logits, targets)
        if self._is_cross_entropy:
            return marginal_cross_entropy(logits, targets)
        return self.on_distribution(logits, stop_distribution(targets, space), space)

    @property
    def _is_cross_entropy(self) -> bool:
        return type(self).on_distribution is SoftmaxLoss.on_distribution

    def compute(self, logits: Tensor, targets: Tensor) -> Tensor:
        """The ``(N,)`` losses, before any weight or reduction.

        Args:
            logits: ``(N, classes)``, in float32 or better.
            targets: ``(N, classes)``, from 0 to 1.
        """
        space = self.space_for(logits)
        if space.activation == 'softmax' and self._is_cross_entropy:
            return F.cross_entropy(logits, targets, reduction='none')
        if space.activation == 'softmax':
            return self.on_distribution(logits, widen(targets, space.hierarchy), space)
        over_leaves, order = leaf_space(space.hierarchy, logits.device)
        labels = label_distribution(targets, space.hierarchy).index_select(1, order)
        leaf_logits = logits.index_select(1, plan_for(space.hierarchy, logits).leaves)
        return self.on_distribution(leaf_logits, labels, over_leaves)


class HierarchicalCrossEntropyLoss(SoftmaxLoss):
    """Hierarchical cross entropy, or HXE (Bertinetto et al. 2020). The hierarchy must be a tree.

    Args:
        alpha: How fast deeper levels count less; 0 is cross entropy.
        hierarchy: The taxonomy, or its file.
        classes: The node of each output, in order. By default the outputs are all the nodes, or the leaves for a
            softmax.
        activation: ``'sigmoid'`` or ``'softmax'``: how the logits become scores.
        reduction: ``'mean'`` sums over the classes and averages over the samples. The others are ``'sum'`` and
            ``'none'``.
        loss_weight: A factor on the result.
        unknown: Treat a target of NaN as unknown. Without this, NaN is an error.
    """

    def __init__(
        self,
        alpha: float = 0.1,
        hierarchy: HierarchyLike | None = None,
        classes: ClassesLike | None = None,
        activation: str | None = None,
        reduction: str = 'mean',
        loss_weight: float = 1.0,
        unknown: bool = False,
    ) -> None:
        super().__init__(hierarchy, classes, activation, reduction, loss_weight, unknown)
        self.alpha = alpha

    def on_distribution(self, logits: Tensor, labels: Tensor, space: LabelSpace) -> Tensor:
        """The ``(N,)`` losses.

        Args:
            logits: ``(N, classes)``.
            labels: ``(N, C)``, a distribution over the nodes.
            space: Where the classes sit in the hierarchy.
        """
        return functional.hierarchical_cross_entropy(logits, labels, space, self.alpha)


class SoftLabelLoss(SoftmaxLoss):
    """Cross entropy against targets that fall off with the distance in a tree (Bertinetto et al. 2020).

    Args:
        beta: How fast the targets fall off; a large one is cross entropy.
        hierarchy: The taxonomy, or its file.
        classes: The node of each output, in order. By default the outputs are all the nodes, or the leaves for a
            softmax.
        activation: ``'sigmoid'`` or ``'softmax'``: how the logits become scores.
        reduction: ``'mean'`` sums over the classes and averages over the samples. The others are ``'sum'`` and
            ``'none'``.
        loss_weight: A factor on the result.
        unknown: Treat a target of NaN as unknown. Without this, NaN is an error.
    """

    def __init__(
        self,
        beta: float = 10.0,
        hierarchy: HierarchyLike | None = None,
        classes: ClassesLike | None = None,
        activation: str | None = None,
        reduction: str = 'mean',
        loss_weight: float = 1.0,
        unknown: bool = False,
    ) -> None:
        super().__init__(hierarchy, classes, activation, reduction, loss_weight, unknown)
        self.beta = beta

    def on_distribution(self, logits: Tensor, labels: Tensor, space: LabelSpace) -> Tensor:
        """The ``(N,)`` losses.

        Args:
            logits: ``(N, classes)``.
            labels: ``(N, C)``, a distribution over the nodes.
            space: Where the classes sit in the hierarchy.
        """
        return functional.soft_label_loss(logits, labels, space, self.beta)


class ConditionalSoftmaxLoss(HierarchyLoss):
    """A softmax over each node's children. The hierarchy must be a tree, and the head has a logit for each node."""

    scoring = 'conditional'

    def compute(self, logits: Tensor, targets: Tensor) -> Tensor:
        """The losses, before any weight or reduction.

        Args:
            logits: ``(N, classes)``, in float32 or better.
            targets: ``(N, classes)``, from 0 to 1.
        """
        hierarchy = self.space_for(logits).hierarchy
        return functional.conditional_softmax_loss(logits, label_distribution(targets, hierarchy), hierarchy)


class MaxConstraintLoss(HierarchyLoss):
    """C-HMCNN's loss (Giunchiglia and Lukasiewicz 2020), for a head with a logit for each node.

    To predict, pass the head's probabilities through ``descendant_max``.
    """

    coherent = True

    def compute_known(self, logits: Tensor, targets: Tensor) -> Tensor:
        """The losses where some targets are unknown, before any weight or reduction.

        Args:
            logits: ``(N, classes)``, in float32 or better.
            targets: ``(N, classes)``, from 0 to 1, or NaN where unknown.
        """
        return super().compute_known(logits, known_node_targets(targets, self.space_for(logits)))

    def compute(self, logits: Tensor, targets: Tensor) -> Tensor:
        """The losses, before any weight or reduction.

        Args:
            logits: ``(N, classes)``, in float32 or better.
            targets: ``(N, classes)``, from 0 to 1.
        """
        space = self.space_for(logits)
        if self.checks_targets:
            targets = functional.node_targets(targets, space)
        return functional.max_constraint_loss(logits, targets, space.hierarchy)
