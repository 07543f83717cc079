"""The hierarchical class-based curriculum loss."""

from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import Tensor, distributed

from hcl_mm.errors import HclError
from hcl_mm.formats.classes import ClassesLike
from hcl_mm.functional import Curriculum, ancestor_max, node_logits, node_targets
from hcl_mm.functional.curriculum import HANDOVER, RELEASE, START_BLEND
from hcl_mm.functional.elementwise import at_least_float32
from hcl_mm.functional.partial import known_node_targets
from hcl_mm.hierarchy import HierarchyLike
from hcl_mm.nn.elementwise import BCELoss
from hcl_mm.nn.loss import HierarchyLoss, by_element, summed
from hcl_mm.nn.routes import Selection, choose_route, cross_entropy, dense, known_loss, smoothed

_USUAL_SAMPLES = 10_000


class HCLoss(HierarchyLoss):
    """HCL (Goyal et al. 2021): over the selected nodes, the sum of the largest base loss on the way up from each.

    Call it as any loss, and call :meth:`step` after each optimiser step. It counts the losses of the calls in between,
    unless it is in ``eval()`` mode. Until the first step all nodes are selected; to select before training, call it on
    some batches under ``torch.no_grad()`` and then ``step(0)``. Its ``state_dict`` holds the curriculum.

    On a head with one logit a leaf, with ``head_loss``, or with a handover, each sample's gradient is scaled to the
    size that the head's own loss gives it, so the learning rate needs no change. The value is then the mean over the
    nodes, unless the head has a logit a node and no ``head_loss``.

    Args:
        hierarchy: The taxonomy, or its file.
        classes: The node of each output, in order. By default every node, or for a softmax every leaf.
        activation: ``'sigmoid'`` or ``'softmax'``: how the logits become scores.
        base_loss: An element-wise loss on the nodes' logits; BCE by default.
        head_loss: The loss that the model had before, to which the handover goes. By default that is cross entropy for
            a softmax head, and the base loss for a sigmoid head.
        constraint: False leaves out the maximum over ancestors: the paper's HCL-CL.
        curriculum: False trains all classes, with no handover and no need of :meth:`step`: the paper's HCL-Hier.
        share: Set the threshold so that the first step selects this share of the classes; 0.4 by default.
        threshold: Instead of a share: a number, or ``'eq9'`` for the paper's ``C + e_h``.
        release: The share of the run by which a rising floor has brought in all classes. None is the paper's.
        handover: The shares of the run between which HCL blends into the head's own loss. None is the paper's.
        start_blend: That loss's weight before the handover, if there is one.
        samples: The size of the training set, to which a class's loss is scaled. A threshold needs it; a share is
            nearly the same for any large size, and takes 10,000.
        hardness: ``(C,)``. If given, it orders the nodes in place of their losses.
        reduction: ``'mean'`` over the samples, ``'sum'``, or ``'none'`` for ``(N, C)`` terms where nothing is scaled.
        loss_weight: A factor on the result.
        unknown: Take a target of NaN as unknown. A label at an inner node is NaN on the outputs below it.

    Attributes:
        selected: ``(C,)`` booleans, in the order of ``space.node_names``: the nodes that are being trained.
        blend: The weight of the head's own loss.
        statistics: While there is something to select, ``(C + 2,)`` sums: each node's loss, the samples, and ``e_h``.
            With ``unknown``, how often each node was unknown stands after the losses.

    Example:
        >>> from hcl_mm import Hierarchy
        >>> loss = HCLoss(Hierarchy.from_paths(['animal/dog', 'animal/cat', 'vehicle/car']), activation='softmax')
        >>> loss(torch.zeros(3, 3, requires_grad=True), torch.tensor([0, 1, 2])).backward()
        >>> loss.step(0.01)
        >>> int(loss.selected.sum()), len(loss.selected)
        (2, 5)
    """

    def __init__(
        self,
        hierarchy: HierarchyLike,
        classes: ClassesLike | None = None,
        activation: str = 'sigmoid',
        base_loss: Callable | None = None,
        head_loss: Callable | None = None,
        constraint: bool = True,
        curriculum: bool = True,
        share: float | None = None,
        threshold: float | str | None = None,
        release: float | None = RELEASE,
        handover: tuple[float, float] | None = HANDOVER,
        start_blend: float = START_BLEND,
        samples: int | None = None,
        hardness: Tensor | None = None,
        reduction: str = 'mean',
        loss_weight: float = 1.0,
        unknown: bool = False,
    ) -> None:
        super().__init__(hierarchy, classes, activation, reduction, loss_weight, unknown)
        assert self.space is not None
        space, tree, handover = self.space, self.space.hierarchy, handover if curriculum else None
        self.curriculum = Curriculum(tree, share, threshold, release, handover, constraint, hardness, start_blend)
        if threshold is not None and samples is None:
            raise HclError('A threshold is compared with sums over the training set. Give its size as samples=.')
        self.base_loss, self.head_loss = BCELoss() if base_loss is None else base_loss, head_loss
        self.samples, self._selects = samples or _USUAL_SAMPLES, curriculum

        is_own_base = head_loss is None and space.per_node
        own = cross_entropy if head_loss is None and activation == 'softmax' else summed(head_loss or self.base_loss)
        if unknown and activation == 'softmax' and head_loss is not None:
            raise HclError(f'{type(head_loss).__name__} cannot take unknown labels. Remove head_loss.')
        if unknown:
            own = partial(known_loss, by_element(head_loss or self.base_loss) if activation == 'sigmoid' else None)
        smoothing = getattr(head_loss, 'label_smooth_val', 0) or getattr(head_loss, 'label_smoothing', 0)
        smooth = partial(smoothed, smoothing, getattr(head_loss, 'mode', 'original')) if smoothing else None
        is_bce = type(self.base_loss).compute is BCELoss.compute if isinstance(self.base_loss, BCELoss) else False
        is_plain = is_bce and getattr(self.base_loss, 'loss_weight', 1) == 1 and constraint
        self._route = choose_route(space, is_plain, head_loss is not None, unknown)(
            space,
            by_element(self.base_loss),
            None if is_own_base and not handover else own,
            is_own_base,
            constraint,
            smooth,
        )
        self.set_extra_state({'threshold': None, 'selected': [True] * len(tree), 'progress': 0.0})

    def forward(
        self,
        cls_score: Tensor,
        label: Tensor,
        weight: Tensor | None = None,
        avg_factor: float | None = None,
        reduction_override: str | None = None,
    ) -> Tensor:
        """The loss of ``(N, classes)`` logits, for ``(N,)`` class indices or ``(N, classes)`` targets from 0 to 1."""
        logits, route = at_least_float32(cls_score), self._route
        space, apart = self.space_for(logits), (reduction_override or self.reduction) == 'none'
        if apart and route.own is not None:
            raise HclError("HCL is scaled to the head's own loss here, so it needs reduction='mean' or 'sum'.")
        is_index = label.dim() == 1 and space.activation == 'softmax'
        target = self.checked_indices(label, logits) if is_index else self.dense_targets(label, logits)
        close = known_node_targets if self.unknown else node_targets
        target = close(target, space) if route.is_own_base and self.checks_targets else target
        if self.blend == 1 and route.own is not None:
            return self.reduce(route.own(logits, target, weight), avg_factor or len(logits), reduction_override)
        chosen = self._selection_like(logits)
        total, sums = (
            route.terms(logits, target, chosen, weight, True) if apart else route(logits, target, chosen, weight)
        )
        if self.statistics is not None and self.training:
            self.statistics[:-2].add_(sums)
            self.statistics[-2].add_(len(logits))
            if self.curriculum.is_eq9:
                truth = close(dense(target, logits), space)
                wrong = torch.where(node_logits(logits.detach(), space) > 0, truth <= 0.5, truth > 0.5).float()
                self.statistics[-1].add_((ancestor_max(wrong, space.hierarchy) if route.constraint else wrong).sum())
        return self.reduce(total, avg_factor or len(logits), reduction_override)

    def step(self, progress: float) -> None:
        """Select for the next iteration, the same on all ranks; ``progress`` is the share of the run that is done.

        It never waits for the device, and makes at most one collective call, in which ``bad_targets`` travels too.
        """
        if not 0 <= progress <= 1:
            raise HclError(f'progress={progress} must be from 0 to 1: the iterations done, over all of them.')
        if self.statistics is not None:
            total = self.statistics
            if distributed.is_available() and distributed.is_initialized():
                flag = total.new_zeros(()) if self.bad_targets is None else self.bad_targets
                distributed.all_reduce(total := torch.cat([total, flag[None].clamp_max(1)]))
                flag.copy_(total[-1])
                total = total[:-1]
            scaled = total * (self.samples / total[-2])  # as if summed over the whole training set
            losses = scaled[: len(self.selected)]
            if self.unknown:  # a node's mean is over the samples in which it is known
                losses = losses / (1 - total[len(losses) : -2] / total[-2]).clamp_min(1e-9)
            self.curriculum.update(losses, progress, scaled[-1])
            self.statistics.zero_()
        self._advance(progress)

    def select(self, selected: Tensor, blend: float = 0.0) -> None:
        """Train these ``(C,)`` nodes, and give the head's own loss this weight, until the next :meth:`step`."""
        self.selected, self.blend = selected, blend
        self._selection = Selection(selected.float(), torch.full((), blend, device=selected.device) if blend else None)

    def get_extra_state(self) -> dict[str, Any]:
        """The threshold, the selection and the progress, as plain data."""
        return self.curriculum.state_dict() | {'progress': self.progress}

    def set_extra_state(self, state: dict[str, Any]) -> None:
        """The reverse of :meth:`get_extra_state`."""
        if len(state['selected']) != len(self.curriculum.hierarchy):
            raise HclError(
                'The stored curriculum is of another hierarchy. Give the loss the one that it was made with.'
            )
        self.curriculum.load_state_dict(state)
        # Plain attributes, not buffers, which DDP would overwrite with the first rank's and EMA would average.
        self.statistics: Tensor | None = torch.zeros(
            len(state['selected']) * (1 + self.unknown) + 2, dtype=torch.float64
        )
        self.blend = 0.0
        self._advance(state['progress'])

    def _advance(self, progress: float) -> None:
        self.progress, selected, blend = progress, self.curriculum.selected, self.curriculum.blend(progress)
        assert selected is not None
        if min(blend, self.blend) < 1:
            self.select(torch.ones_like(selected) if blend == 1 else selected, blend)
        if blend == 1 or progress >= (self.curriculum.release or 2) or not self._selects:  # nothing is left to select
            self.statistics = None

    def _selection_like(self, logits: Tensor) -> Selection:
        """The selection in the logits' type. The state follows them to their device, once."""
        if self.selected.device != logits.device:
            self.select(self.selected.to(logits.device), self.blend)
            self.curriculum.to(logits.device)
            self.statistics = None if self.statistics is None else self.statistics.to(logits.device)
        nodes, blend = self._selection
        return Selection(nodes.to(logits.dtype), None if blend is None else blend.to(logits.dtype))
