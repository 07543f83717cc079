"""The hierarchical class-based curriculum loss."""

from collections.abc import Callable
from functools import partial

import torch
from torch import Tensor, distributed

from hcl_mm.errors import HclError
from hcl_mm.formats.classes import ClassesLike
from hcl_mm.functional import Curriculum, ancestor_max, node_logits, node_targets
from hcl_mm.functional.curriculum import HANDOVER, RELEASE, START_BLEND, CurriculumState
from hcl_mm.functional.elementwise import at_least_float32
from hcl_mm.functional.partial import known_node_targets
from hcl_mm.hierarchy import HierarchyLike
from hcl_mm.nn.elementwise import BCELoss
from hcl_mm.nn.loss import HierarchyLoss, by_element, summed
from hcl_mm.nn.routes import Selection, choose_route, cross_entropy, dense, known_loss, smoothed

_USUAL_SAMPLES = 10_000


class HclState(CurriculumState):
    """What a checkpoint holds of an :class:`HCLoss`: its curriculum, and the share of the run that is done."""

    progress: float


def _summed_head_loss(head_loss: Callable | None, base_loss: Callable, activation: str, unknown: bool) -> Callable:
    """The head's own loss, as a function of logits, targets and weights to the sum over the samples."""
    if activation == 'sigmoid':
        if unknown:
            return partial(known_loss, by_element(head_loss or base_loss))
        return summed(head_loss or base_loss)
    if head_loss is None:
        return partial(known_loss, None) if unknown else cross_entropy
    if unknown:
        raise HclError(f'{type(head_loss).__name__} cannot take unknown labels. Remove head_loss.')
    return summed(head_loss)


def _smoothing_of(head_loss: Callable | None) -> Callable | None:
    """A function that smooths targets as this loss of MMPretrain or PyTorch does, or None if it does not."""
    smoothing = getattr(head_loss, 'label_smooth_val', 0) or getattr(head_loss, 'label_smoothing', 0)
    if not smoothing:
        return None
    return partial(smoothed, smoothing, getattr(head_loss, 'mode', 'original'))


def _is_plain_bce(loss: Callable) -> bool:
    return isinstance(loss, BCELoss) and type(loss).compute is BCELoss.compute and loss.loss_weight == 1


class HCLoss(HierarchyLoss):
    """The hierarchical curriculum loss, or HCL (Goyal et al. 2021).

    Each node's loss is the largest base loss among the node and its ancestors. HCL is the sum of these over the nodes
    that the curriculum has selected.

    Call it like any loss, and call :meth:`step` after each optimiser step. The selection goes by the losses of the
    calls since the last step, except those in ``eval()`` mode. Until the first step all nodes are selected. To select
    before training, call the loss on some batches under ``torch.no_grad()``, and then call ``step(0)``. The
    ``state_dict`` holds the curriculum.

    Each sample's gradient is scaled to the size that the head's own loss would give it, so the learning rate needs no
    change. This happens if the head has a logit for each leaf, if ``head_loss`` is given, or if there is a handover.
    The loss's value is then the mean over the nodes, unless the head has a logit for each node and there is no
    ``head_loss``.

    Args:
        hierarchy: The taxonomy, or its file.
        classes: The node of each output, in order. By default the outputs are all the nodes, or the leaves for a
            softmax.
        activation: ``'sigmoid'`` or ``'softmax'``: how the logits become scores.
        base_loss: An element-wise loss on the nodes' logits; BCE by default.
        head_loss: The loss that the model had before HCL, which takes over in the handover. By default it is cross
            entropy for a softmax head, and the base loss for a sigmoid head.
        constraint: False leaves out the maximum over ancestors: the paper's HCL-CL.
        curriculum: False trains all classes throughout, with no handover and no need to call :meth:`step`: the paper's
            HCL-Hier.
        share: Set the threshold so that the first step selects this share of the classes; 0.4 by default.
        threshold: The selection threshold, in place of ``share``: a number, or ``'eq9'`` for the paper's ``C + e_h``.
        release: The share of the run by which all classes are selected; until then the least number selected rises.
            None turns this off, as in the paper.
        handover: The two shares of the run between which HCL blends into the head's own loss. None keeps HCL to the
            end, as in the paper.
        start_blend: The weight of the head's own loss before the handover starts.
        samples: The size of the training set, to which each class's loss is scaled. ``threshold`` needs it. With
            ``share`` the size hardly matters, and 10,000 is assumed.
        hardness: ``(C,)``, a value for each node. If given, the nodes are selected in this order, and not by their
            losses.
        reduction: ``'mean'`` over the samples, or ``'sum'``. ``'none'`` gives the ``(N, C)`` terms, if the gradient is
            not scaled.
        loss_weight: A factor on the result.
        unknown: Treat a target of NaN as unknown. For a label at an inner node, set the outputs below it to NaN.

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
        space = self.space
        tree = space.hierarchy
        if not curriculum:
            handover = None
        self.curriculum = Curriculum(tree, share, threshold, release, handover, constraint, hardness, start_blend)
        if threshold is not None and samples is None:
            raise HclError('A threshold is compared with sums over the training set. Give its size as samples=.')
        self.base_loss = BCELoss() if base_loss is None else base_loss
        self.head_loss = head_loss
        self.samples = samples or _USUAL_SAMPLES
        self._selects = curriculum

        head_is_base = head_loss is None and space.per_node
        summed_head_loss = _summed_head_loss(head_loss, self.base_loss, activation, unknown)
        route_class = choose_route(space, _is_plain_bce(self.base_loss) and constraint, head_loss is not None, unknown)
        self._route = route_class(
            space=space,
            base=by_element(self.base_loss),
            head_loss=None if head_is_base and not handover else summed_head_loss,
            head_is_base=head_is_base,
            constraint=constraint,
            smooth=_smoothing_of(head_loss),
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
        """The loss.

        Args:
            cls_score: ``(N, classes)`` logits.
            label: ``(N,)`` class indices, or ``(N, classes)`` targets from 0 to 1.
            weight: ``(N,)``, a weight for each sample.
            avg_factor: Replaces N in the mean.
            reduction_override: Replaces ``reduction``.
        """
        logits = at_least_float32(cls_score)
        route = self._route
        space = self.space_for(logits)
        unreduced = (reduction_override or self.reduction) == 'none'
        if unreduced and route.head_loss is not None:
            raise HclError("HCL is scaled to the head's own loss here, so it needs reduction='mean' or 'sum'.")
        if label.dim() == 1 and space.activation == 'softmax':
            target = self.checked_indices(label, logits)
        else:
            target = self.dense_targets(label, logits)
        to_node_targets = known_node_targets if self.unknown else node_targets
        if route.head_is_base and self.checks_targets:
            target = to_node_targets(target, space)
        if self.blend == 1 and route.head_loss is not None:
            return self.reduce(route.head_loss(logits, target, weight), avg_factor or len(logits), reduction_override)
        selection = self._selection_like(logits)
        if unreduced:
            total, loss_sums = route.terms(logits, target, selection, weight, unreduced=True)
        else:
            total, loss_sums = route(logits, target, selection, weight)
        if self.statistics is not None and self.training:
            self.statistics[:-2].add_(loss_sums)
            self.statistics[-2].add_(len(logits))
            if self.curriculum.is_eq9:
                truth = to_node_targets(dense(target, logits), space)
                errors = torch.where(node_logits(logits.detach(), space) > 0, truth <= 0.5, truth > 0.5).float()
                if route.constraint:
                    errors = ancestor_max(errors, space.hierarchy)
                self.statistics[-1].add_(errors.sum())
        return self.reduce(total, avg_factor or len(logits), reduction_override)

    def step(self, progress: float) -> None:
        """Select the nodes for the next iteration. All ranks get the same selection.

        It never waits for the device. It makes at most one collective call, which also carries ``bad_targets``.

        Args:
            progress: The share of the run that is done.
        """
        if not 0 <= progress <= 1:
            raise HclError(f'progress={progress} must be from 0 to 1: the iterations done, over all of them.')
        if self.statistics is not None:
            statistics = self.statistics
            if distributed.is_available() and distributed.is_initialized():
                bad_targets = statistics.new_zeros(()) if self.bad_targets is None else self.bad_targets
                statistics = torch.cat([statistics, bad_targets[None].clamp_max(1)])
                distributed.all_reduce(statistics)
                bad_targets.copy_(statistics[-1])
                statistics = statistics[:-1]
            scaled = statistics * (self.samples / statistics[-2])  # as if summed over the whole training set
            losses = scaled[: len(self.selected)]
            if self.unknown:  # a node's mean is over the samples in which it is known
                unknown_share = statistics[len(losses) : -2] / statistics[-2]
                losses = losses / (1 - unknown_share).clamp_min(1e-9)
            self.curriculum.update(losses, progress, scaled[-1])
            self.statistics.zero_()
        self._advance(progress)

    def select(self, selected: Tensor, blend: float = 0.0) -> None:
        """Set the selection until the next :meth:`step`.

        Args:
            selected: ``(C,)`` booleans: the nodes to train.
            blend: The weight of the head's own loss.
        """
        self.selected = selected
        self.blend = blend
        blend_tensor = torch.full((), blend, device=selected.device) if blend else None
        self._selection = Selection(selected.float(), blend_tensor)

    def get_extra_state(self) -> HclState:
        """The threshold, the selection and the progress, as plain data."""
        state = self.curriculum.state_dict()
        return HclState(threshold=state['threshold'], selected=state['selected'], progress=self.progress)

    def set_extra_state(self, state: HclState) -> None:
        """The reverse of :meth:`get_extra_state`.

        Args:
            state: An :class:`HclState` of the same hierarchy.
        """
        selected = state['selected']
        if selected is None or len(selected) != len(self.curriculum.hierarchy):
            raise HclError(
                'The stored curriculum is of another hierarchy. Give the loss the one that it was made with.'
            )
        self.curriculum.load_state_dict(state)
        num_sums = len(selected)
        if self.unknown:  # each node also has a count of the samples in which it is unknown
            num_sums *= 2
        # Plain attributes, not buffers, which DDP would overwrite with the first rank's and EMA would average.
        self.statistics: Tensor | None = torch.zeros(num_sums + 2, dtype=torch.float64)
        self.blend = 0.0
        self._advance(state['progress'])

    def _advance(self, progress: float) -> None:
        self.progress = progress
        selected = self.curriculum.selected
        blend = self.curriculum.blend(progress)
        assert selected is not None
        if min(blend, self.blend) < 1:
            if blend == 1:
                selected = torch.ones_like(selected)
            self.select(selected, blend)
        release = self.curriculum.release
        is_released = release is not None and progress >= release
        if blend == 1 or is_released or not self._selects:  # nothing is left to select
            self.statistics = None

    def _selection_like(self, logits: Tensor) -> Selection:
        """The selection in the logits' type. The state follows them to their device, once."""
        if self.selected.device != logits.device:
            self.select(self.selected.to(logits.device), self.blend)
            self.curriculum.to(logits.device)
            if self.statistics is not None:
                self.statistics = self.statistics.to(logits.device)
        nodes, blend = self._selection
        if blend is not None:
            blend = blend.to(logits.dtype)
        return Selection(nodes.to(logits.dtype), blend)
