"""The hierarchical class-based curriculum loss."""

import copy
from dataclasses import replace
from typing import Any

import torch
from mmpretrain.models import CrossEntropyLoss
from torch import Tensor

from hcl_mm.errors import HclError
from hcl_mm.formats.classes import ClassesLike
from hcl_mm.functional import ancestor_max, node_logits, node_targets
from hcl_mm.functional.elementwise import at_least_float32
from hcl_mm.functional.fused import sigmoid_hcl, softmax_hcl
from hcl_mm.functional.matching import fork_with_matched_gradient
from hcl_mm.functional.propagate import ancestor_max_sums
from hcl_mm.functional.siblings import one_leaf_hcl
from hcl_mm.hierarchy import Hierarchy, HierarchyLike, LabelSpace
from hcl_mm.models.binding import Binding
from hcl_mm.models.elementwise import BCELoss
from hcl_mm.models.loss import BoundLoss, bind_inner, build_module, element_losses
from hcl_mm.registry import MODELS

HOOK_LINE = "custom_hooks = [dict(type='hcl_mm.CurriculumHook')]"


@MODELS.register_module()
class HierarchicalCurriculumLoss(BoundLoss):
    """HCL (Goyal et al. 2021): over the selected nodes, the sum of the largest base loss on the way up from each.

    On a head with one logit a leaf, with ``head_loss``, or under a hook with a handover, each sample's gradient is
    scaled to the size that the head's own loss gives it. So under the default hook the learning rate needs no change,
    and the optimiser meets no jump at the handover. With a head loss, the reported value is the mean over nodes.

    Args:
        hierarchy: The taxonomy, unless the data set or the head has it.
        activation: ``'sigmoid'`` or ``'softmax'``, as the head has it. The hook finds it out.
        classes: The node of each output, in order, where the data set's names are missing or do not match.
        base_loss: An element-wise loss on logits; BCE by default.
        head_loss: The loss that the model had before, to which the handover goes. By default that is cross entropy for
            a softmax head, and the base loss for a sigmoid head.
        constraint: False leaves out the maximum over ancestors: the paper's HCL-CL.
        curriculum: False trains all classes, and needs no hook: the paper's HCL-Hier.
        **options: ``reduction`` and ``loss_weight``.

    Attributes:
        statistics: While the hook collects, ``(C + 2,)`` running sums: each node's loss, the samples, and ``e_h``.
    """

    def __init__(
        self,
        hierarchy: HierarchyLike | None = None,
        activation: str | None = None,
        classes: ClassesLike | None = None,
        base_loss: dict | None = None,
        head_loss: dict | None = None,
        constraint: bool = True,
        curriculum: bool = True,
        **options: Any,
    ) -> None:
        options.pop('_delete_', None)  # MMEngine leaves it in where the base config has no loss to replace
        super().__init__(hierarchy, classes, activation, **options)
        self.base_loss = BCELoss() if base_loss is None else build_module(base_loss)
        self.head_loss = None if head_loss is None else build_module(head_loss)
        self.constraint, self.curriculum = constraint, curriculum
        self.closed = self.counts_errors = self.hands_over = self.handed_over = False
        # Plain attributes, not buffers: they must stay out of the state dict, EMA and DDP's broadcasts.
        self.statistics: Tensor | None = None
        self.node_weights: Tensor | None = None
        self.blend: Tensor | None = None

    def bind(self, binding: Binding) -> None:
        if binding.hierarchy is None and self.constraint:
            raise HclError(
                "HierarchicalCurriculumLoss has no hierarchy. Give it hierarchy='taxonomy.csv', or set "
                'constraint=False for a curriculum over flat classes.'
            )
        super().bind(binding)
        space, self.closed = binding.space, binding.closed and binding.space.per_node
        self._is_tree = space.hierarchy.is_tree
        self._is_over_leaves = self._is_tree and len(space.classes) == len(space.hierarchy.leaves)
        if self.head_loss is None and not space.per_node:
            self.head_loss = CrossEntropyLoss() if space.activation == 'softmax' else copy.deepcopy(self.base_loss)
        bind_inner(self.head_loss, replace(binding, closed=True))
        names = space.node_names  # the base loss sees every node
        hierarchy = Hierarchy(names, space.hierarchy.parents, space.hierarchy.labels, space.hierarchy.source)
        labels = binding.label_classes or binding.classes
        over_nodes = dict(classes=names, activation='sigmoid', hierarchy=hierarchy, label_classes=labels, closed=True)
        bind_inner(self.base_loss, replace(binding, **over_nodes))  # type: ignore[arg-type]

    def select(self, selected: Tensor, blend: float = 0.0) -> None:
        """Set the ``(C,)`` booleans of the nodes to train, and the base loss's weight. The hook calls this."""
        self.handed_over = blend >= 1
        self.node_weights = selected.float()
        self.blend = torch.full((), blend, device=selected.device) if blend else None

    def forward(
        self,
        cls_score: Tensor,
        label: Tensor,
        weight: Tensor | None = None,
        avg_factor: float | None = None,
        reduction_override: str | None = None,
    ) -> Tensor:
        """As :meth:`Loss.forward`. With no reduction the result is ``(N, C)``, a column a node."""
        if self.curriculum and self.node_weights is None:
            raise HclError(
                f'HierarchicalCurriculumLoss needs its hook to select classes. Add {HOOK_LINE} to the config, or set '
                'curriculum=False.'
            )
        logits = at_least_float32(cls_score)
        space, count = self.space_for(logits), avg_factor or len(logits)
        reduction = reduction_override or self.reduction
        if reduction == 'none' and (self.head_loss is not None or self.hands_over):
            raise HclError("HCL is scaled to the head's own loss here, so it needs reduction='mean' or 'sum'.")
        if self.head_loss is not None:
            is_index = label.dim() == 1 and space.activation == 'softmax'
            label = self.checked_indices(label, logits) if is_index else self.dense_targets(label, logits)
            return self.reduce(self._beside(self.head_loss, logits, label, weight, space), count, reduction)
        targets = self.dense_targets(label, logits)
        targets = targets if self.closed else node_targets(targets, space)
        if reduction != 'none' and self._is_plain(weight):
            blend = None if self.blend is None else self.blend.to(logits.dtype)
            total, sums = sigmoid_hcl(logits, targets, space, self._weights(logits), blend, self.hands_over)
            self._count(sums, len(logits))
        elif self.hands_over:
            total = self._beside(self.base_loss, logits, targets, weight, space)
        else:
            total = self._terms(logits, targets, weight, reduction, self.blend)
        return self.reduce(total, count, reduction)

    def _beside(self, own_loss: Any, logits: Tensor, label: Tensor, weight: Tensor | None, space: LabelSpace) -> Tensor:
        """The sum over the samples, with HCL's gradient scaled to that of ``own_loss`` and blended with it."""
        if self.handed_over:
            return own_loss(logits, label, weight, avg_factor=1)
        blend = None if self.blend is None else self.blend.to(logits.dtype)
        if label.dim() == 1 and self._is_over_leaves and self._is_plain(weight) and _is_cross_entropy(own_loss):
            total, sums = one_leaf_hcl(logits, label, space, self._weights(logits), blend)
            self._count(sums, len(logits))
            return total
        own_logits, logits = fork_with_matched_gradient(logits, blend, space.activation == 'softmax')
        own = own_loss(own_logits, label, weight, avg_factor=1)
        if getattr(own_loss, 'label_smooth_val', 0):
            label = self._smoothed(self.dense_targets(label, logits))
        if space.activation == 'softmax' and self._is_tree and self._is_plain(weight):
            hcl, sums = softmax_hcl(logits, label, space, self._weights(logits))
            self._count(sums, len(logits))
        else:
            targets = label if self.head_loss is None else node_targets(self.dense_targets(label, logits), space)
            hcl = self._terms(node_logits(logits, space), targets, weight, 'sum', None).sum()
        both = own + hcl  # the fork blends their gradients
        shown = hcl if self.head_loss is None else hcl / len(space.hierarchy)
        return both - both.detach() + (shown if blend is None else shown.lerp(own, blend)).detach()

    def _is_plain(self, weight: Tensor | None) -> bool:
        """Whether this is the constraint over plain BCE, for which there is a fused version."""
        is_bce = type(self.base_loss) is BCELoss and self.base_loss.loss_weight == 1
        return is_bce and self.constraint and weight is None and not (self.counts_errors or self.handed_over)

    def _weights(self, logits: Tensor) -> Tensor:
        assert self.space is not None
        return logits.new_ones(len(self.space.hierarchy)) if self.node_weights is None else self.node_weights

    def _count(self, sums: Tensor, samples: int) -> None:
        if self.statistics is not None and self.training:
            self.statistics[:-2].add_(sums)
            self.statistics[-2].add_(samples)

    def _terms(
        self, logits: Tensor, targets: Tensor, weight: Tensor | None, reduction: str, blend: Tensor | None
    ) -> Tensor:
        """The selected nodes' losses, blended with the base loss: ``(N, C)``, or already summed over the samples."""
        assert self.space is not None
        hierarchy, summed = self.space.hierarchy, reduction != 'none'
        losses = element_losses(self.base_loss, logits, targets)
        if weight is not None:
            losses = losses * (weight[:, None] if weight.dim() == 1 else weight)
        if self.constraint:
            terms = (ancestor_max_sums if summed else ancestor_max)(losses, hierarchy)
        else:
            terms = losses.sum(0) if summed else losses
        self._count(terms.detach() if summed else terms.detach().sum(0), len(losses))
        if self.counts_errors and self.statistics is not None and self.training:
            wrong = ((logits.detach() > 0) != (targets > 0.5)).float()
            self.statistics[-1].add_((ancestor_max(wrong, hierarchy) if self.constraint else wrong).sum())
        if self.node_weights is not None:
            terms = terms * self.node_weights
        return terms if blend is None else torch.lerp(terms, losses.sum(0) if summed else losses, blend.to(terms.dtype))

    def _smoothed(self, targets: Tensor) -> Tensor:
        """The targets that MMPretrain's ``LabelSmoothLoss`` would make, so that both losses pull to the same place."""
        smooth, mode = getattr(self.head_loss, 'label_smooth_val', 0), getattr(self.head_loss, 'mode', 'original')
        if mode == 'multi_label':
            return torch.where(targets > 0, 1 - smooth, smooth).to(targets.dtype)
        smooth = smooth / (1 + smooth) if mode == 'classy_vision' else smooth
        return targets * (1 - smooth) + smooth / targets.shape[1]


def _is_cross_entropy(loss: Any) -> bool:
    """Whether this is MMPretrain's softmax cross entropy on indices, with no option set."""
    if type(loss) is not CrossEntropyLoss or loss.use_sigmoid or loss.use_soft:
        return False
    return loss.class_weight is None and loss.loss_weight == 1 and loss.reduction == 'mean'
