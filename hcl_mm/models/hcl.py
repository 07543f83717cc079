"""The registered adapter of :class:`hcl_mm.nn.HCLoss`."""

import copy
from dataclasses import replace
from typing import Any

from mmpretrain.models import CrossEntropyLoss
from torch import Tensor

from hcl_mm.errors import HclError
from hcl_mm.formats.classes import ClassesLike
from hcl_mm.hierarchy import Hierarchy, HierarchyLike
from hcl_mm.models.baselines import SoftmaxLoss
from hcl_mm.models.binding import Binding, bind_all
from hcl_mm.models.loss import BoundLoss, build_module
from hcl_mm.nn import BCELoss, HCLoss
from hcl_mm.registry import MODELS
from hcl_mm.type_aliases import ConfigData


@MODELS.register_module()
class HierarchicalCurriculumLoss(BoundLoss):
    """:class:`hcl_mm.nn.HCLoss`, built once the run's classes are known, with the schedule of ``CurriculumHook``.

    Each sample's gradient has the size of the head's own loss's. The value is HCL's mean over the nodes, blended with
    that loss's as the gradients are. Under a softmax the size is the mass, as a pull on a node is shared among its k
    leaves, which divides its norm by up to √k: matching the norms would raise the coarse nodes' learning rate.

    Two bounds override the mass, to keep the norm within a factor of 3 of the head's loss's. HCL's norm never exceeds
    that loss's, and the norms of the two blended parts sum to at least half of it. The second matters only where that
    loss has under half the weight. An untrained head's coarse nodes are then pulled about √k / 2 times as hard.

    Under a softmax, ``1 - p`` is found without subtracting, so a confident mistake keeps its gradient. A node's loss is
    capped at 69 (a probability of 1e-30) with plain BCE on a tree, and otherwise at 300. In a DAG it is capped at 23
    for a wrong node whose classes are not one span in depth-first order.

    Args:
        hierarchy: The taxonomy, unless the data set or the head has it.
        activation: ``'sigmoid'`` or ``'softmax'``, as the head has it. The hook finds it out.
        classes: The node of each output, in order, where the data set's names are missing or do not match.
        base_loss: An element-wise loss on logits; BCE by default.
        head_loss: The loss that the model had before, to which the handover goes. By default that is cross entropy for
            a softmax head, and the base loss for a sigmoid head.
        constraint: False leaves out the maximum over ancestors: the paper's HCL-CL.
        curriculum: False trains all classes, and needs no hook: the paper's HCL-Hier.
        reduction: ``'mean'``, ``'sum'`` or ``'none'``.
        loss_weight: A factor on the result.
        _delete_: Unused. MMEngine leaves it in where the base config has no loss to replace.

    Attributes:
        core: The ``HCLoss``. It is no submodule, so that the model's state dict stays the stock one.
    """

    core: HCLoss

    def __init__(
        self,
        hierarchy: HierarchyLike | None = None,
        activation: str | None = None,
        classes: ClassesLike | None = None,
        base_loss: ConfigData | None = None,
        head_loss: ConfigData | None = None,
        constraint: bool = True,
        curriculum: bool = True,
        reduction: str = 'mean',
        loss_weight: float = 1.0,
        _delete_: bool = False,
    ) -> None:
        super().__init__(hierarchy, classes, activation, reduction, loss_weight)
        self.base_loss = build_module(base_loss or BCELoss())
        self.head_loss = head_loss and build_module(head_loss)
        self.constraint = constraint
        self.curriculum = curriculum
        self._is_steered = not curriculum

    def bind(self, binding: Binding) -> None:
        """Bind the inner losses, and build the core."""
        if binding.hierarchy is None and self.constraint:
            raise HclError(
                "HierarchicalCurriculumLoss has no hierarchy. Give it hierarchy='taxonomy.csv', or set "
                'constraint=False for a curriculum over flat classes.'
            )
        super().bind(binding)
        space = binding.space
        names = space.node_names
        if self.head_loss is None and not space.per_node and space.activation == 'sigmoid':
            self.head_loss = copy.deepcopy(self.base_loss)  # which is bound to the outputs, and not to the nodes
        tree = Hierarchy(names, space.hierarchy.parents, space.hierarchy.labels, space.hierarchy.source)
        labels = binding.label_classes or binding.classes
        bind_all(self.head_loss, replace(binding, closed=True, unknown=False))
        over_nodes = replace(binding, classes=names, activation='sigmoid', hierarchy=tree, label_classes=labels)
        bind_all(self.base_loss, replace(over_nodes, closed=True, unknown=False))
        head_loss: Any = self.head_loss
        if space.activation == 'softmax' and _is_cross_entropy(head_loss):
            head_loss = None  # the core's default
        options = {
            'reduction': self.reduction,
            'loss_weight': self.loss_weight,
            'handover': None,
            'unknown': self.unknown,
        }
        options |= binding.curriculum or {}
        parts = (tree, space.classes, space.activation, self.base_loss, head_loss, self.constraint, self.curriculum)
        vars(self)['core'] = HCLoss(*parts, **options)  # type: ignore[arg-type]
        self.core.checks_targets = self.checks_targets
        self._is_steered = self._is_steered or bool(binding.curriculum)

    def select(self, selected: Tensor, blend: float = 0.0) -> None:
        """Choose the nodes to train, where no hook does.

        Args:
            selected: ``(C,)`` booleans, one a node.
            blend: The base loss's weight.
        """
        if self.space is None:
            self.bind_alone(len(selected))
        self._is_steered = True
        self.core.select(selected, blend)

    def forward(
        self,
        cls_score: Tensor,
        label: Tensor,
        weight: Tensor | None = None,
        avg_factor: float | None = None,
        reduction_override: str | None = None,
    ) -> Tensor:
        """Compute the core's loss.

        Args:
            cls_score: ``(N, outputs)`` logits.
            label: ``(N,)`` class indices, or ``(N, outputs)`` targets.
        """
        if not self._is_steered:
            raise HclError(
                'HierarchicalCurriculumLoss needs its hook to select classes. Add custom_hooks = '
                "[dict(type='hcl_mm.CurriculumHook')] to the config, or set curriculum=False."
            )
        self.space_for(cls_score)
        self.core.training = self.training
        self.core.bad_targets = self.bad_targets
        return self.core(cls_score, label, weight, avg_factor, reduction_override)


def _is_cross_entropy(loss: Any) -> bool:
    """Whether this is softmax cross entropy, with no option set."""
    if type(loss) is SoftmaxLoss:
        return loss.loss_weight == 1
    if type(loss) is not CrossEntropyLoss or loss.use_sigmoid:
        return False
    return loss.class_weight is None and loss.loss_weight == 1 and loss.reduction == 'mean'
