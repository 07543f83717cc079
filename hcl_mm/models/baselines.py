"""The hierarchical losses that HCL is compared with."""

from typing import Any

from torch import Tensor

from hcl_mm import functional
from hcl_mm.errors import HclError
from hcl_mm.functional.baselines import label_distribution
from hcl_mm.functional.nodes import leaf_space, widen
from hcl_mm.functional.plan import plan_for
from hcl_mm.hierarchy import LabelSpace
from hcl_mm.models.binding import Binding
from hcl_mm.models.loss import BoundLoss
from hcl_mm.registry import MODELS


class LeafSoftmaxLoss(BoundLoss):
    """A loss on a softmax over leaves. On ``HierarchicalClsHead`` it uses the leaves' logits alone.

    A sample with several paths counts as equal parts of each, and a label may stop at an inner node.
    """

    DEFAULT_ACTIVATION = 'softmax'
    scoring = 'softmax'

    def on_distribution(self, logits: Tensor, labels: Tensor, space: LabelSpace) -> Tensor:
        """``(N, classes)`` logits and an ``(N, C)`` distribution over nodes, to ``(N,)``."""
        raise NotImplementedError

    def bind(self, binding: Binding) -> None:
        if binding.activation != 'softmax' and not binding.scores_by_loss:
            raise HclError(f'{type(self).__name__} needs a softmax head, or hcl_mm.HierarchicalClsHead.')
        super().bind(binding)

    def compute(self, logits: Tensor, targets: Tensor) -> Tensor:
        space = self.space_for(logits)
        if space.activation == 'softmax':
            return self.on_distribution(logits, widen(targets, space.hierarchy), space)
        over_leaves, order = leaf_space(space.hierarchy, logits.device)
        labels = label_distribution(targets, space.hierarchy).index_select(1, order)
        return self.on_distribution(
            logits.index_select(1, plan_for(space.hierarchy, logits).leaves), labels, over_leaves
        )


@MODELS.register_module()
class SoftmaxLoss(LeafSoftmaxLoss):
    """Softmax cross entropy over the leaves."""

    def on_distribution(self, logits: Tensor, labels: Tensor, space: LabelSpace) -> Tensor:
        return functional.hierarchical_cross_entropy(logits, labels, space, alpha=0)


@MODELS.register_module()
class HierarchicalCrossEntropyLoss(LeafSoftmaxLoss):
    """HXE (Bertinetto et al. 2020), for trees.

    Args:
        alpha: How fast deeper levels count less; 0 is cross entropy.
    """

    def __init__(self, alpha: float = 0.1, **options: Any) -> None:
        super().__init__(**options)
        self.alpha = alpha

    def on_distribution(self, logits: Tensor, labels: Tensor, space: LabelSpace) -> Tensor:
        return functional.hierarchical_cross_entropy(logits, labels, space, self.alpha)


@MODELS.register_module()
class SoftLabelLoss(LeafSoftmaxLoss):
    """Cross entropy against targets that fall off with the distance in a tree (Bertinetto et al. 2020).

    Args:
        beta: How fast they fall off; a large one is cross entropy.
    """

    def __init__(self, beta: float = 10.0, **options: Any) -> None:
        super().__init__(**options)
        self.beta = beta

    def on_distribution(self, logits: Tensor, labels: Tensor, space: LabelSpace) -> Tensor:
        return functional.soft_label_loss(logits, labels, space, self.beta)


@MODELS.register_module()
class ConditionalSoftmaxLoss(BoundLoss):
    """A softmax over each node's children, for ``HierarchicalClsHead`` on a tree."""

    scoring = 'conditional'

    def bind(self, binding: Binding) -> None:
        if not binding.scores_by_loss:
            raise HclError("ConditionalSoftmaxLoss needs a logit for each node. Use type='hcl_mm.HierarchicalClsHead'.")
        super().bind(binding)

    def compute(self, logits: Tensor, targets: Tensor) -> Tensor:
        hierarchy = self.space_for(logits).hierarchy
        return functional.conditional_softmax_loss(logits, label_distribution(targets, hierarchy), hierarchy)


@MODELS.register_module()
class MaxConstraintLoss(BoundLoss):
    """C-HMCNN's loss (Giunchiglia and Lukasiewicz 2020). ``HierarchicalClsHead`` then gives coherent scores."""

    coherent = True

    def bind(self, binding: Binding) -> None:
        if not binding.space.per_node:
            raise HclError("MaxConstraintLoss needs a logit for each node. Use type='hcl_mm.HierarchicalClsHead'.")
        super().bind(binding)

    def compute(self, logits: Tensor, targets: Tensor) -> Tensor:
        space = self.space_for(logits)
        closed = functional.node_targets(targets, space) if self.checks_targets else targets
        return functional.max_constraint_loss(logits, closed, space.hierarchy)
