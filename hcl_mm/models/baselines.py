"""The baselines of :mod:`hcl_mm.nn`, registered. They learn the classes from the run, and refuse a wrong head."""

from hcl_mm import nn
from hcl_mm.errors import HclError
from hcl_mm.models.binding import Binding
from hcl_mm.models.loss import BoundLoss
from hcl_mm.registry import MODELS


class _Baseline(BoundLoss):
    def bind(self, binding: Binding) -> None:
        scoring = getattr(self, 'scoring', 'sigmoid')
        head_supports = {
            'softmax': binding.activation == 'softmax',
            'sigmoid': binding.space.per_node,
            'conditional': False,
        }
        if not binding.scores_by_loss and not head_supports[scoring]:
            needs = 'a softmax head' if scoring == 'softmax' else 'a logit for each node'
            raise HclError(f"{type(self).__name__} needs {needs}. Use type='hcl_mm.HierarchicalClsHead'.")
        super().bind(binding)


@MODELS.register_module()
class SoftmaxLoss(_Baseline, nn.SoftmaxLoss):
    """Softmax cross entropy over the leaves. On ``HierarchicalClsHead`` it uses the leaves' logits alone."""


@MODELS.register_module()
class HierarchicalCrossEntropyLoss(_Baseline, nn.HierarchicalCrossEntropyLoss):
    """HXE (Bertinetto et al. 2020), for trees. ``alpha`` is how fast deeper levels count less."""


@MODELS.register_module()
class SoftLabelLoss(_Baseline, nn.SoftLabelLoss):
    """Cross entropy against targets that fall off with the distance in a tree, as fast as ``beta`` says."""


@MODELS.register_module()
class ConditionalSoftmaxLoss(_Baseline, nn.ConditionalSoftmaxLoss):
    """A softmax over each node's children, for ``HierarchicalClsHead`` on a tree."""


@MODELS.register_module()
class MaxConstraintLoss(_Baseline, nn.MaxConstraintLoss):
    """C-HMCNN's loss (Giunchiglia and Lukasiewicz 2020). ``HierarchicalClsHead`` then gives coherent scores."""
