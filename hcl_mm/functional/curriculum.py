"""Choosing which classes to train: the paper's Algorithm 1, and its schedule over a run."""

import math
from typing import Any, TypedDict

import torch
from torch import Tensor

from hcl_mm.errors import HclError
from hcl_mm.functional.plan import plan_for
from hcl_mm.functional.propagate import ancestor_max
from hcl_mm.hierarchy import Hierarchy

SHARE = 0.4
RELEASE = 0.1
HANDOVER = (0.25, 0.3)
START_BLEND = 0.5


class CurriculumState(TypedDict):
    """What a checkpoint holds of a :class:`Curriculum`. Each value is None until it is known."""

    threshold: float | None
    selected: list[bool] | None


def select_classes(class_losses: Tensor, threshold: float | Tensor, hierarchy: Hierarchy | None = None) -> Tensor:
    """Algorithm 1: sort upward, and select up to the first K whose running sum exceeds ``threshold + 1 - K``.

    Args:
        class_losses: ``(C,)``, each class's loss summed over the samples.
        threshold: The paper's ``thresh``.
        hierarchy: If given, shallower nodes come first among equal losses. Otherwise class order decides.

    Returns:
        ``(C,)`` booleans. They may all be false.

    Example:
        >>> select_classes(torch.tensor([1, 2, 6, 3, 1, 0.5, 4]), 8).nonzero().flatten().tolist()
        [0, 1, 4, 5]
    """
    if class_losses.dim() != 1:
        raise HclError(f'select_classes needs one loss a class, not {tuple(class_losses.shape)}. Sum over the samples.')
    order, costs = _costs(class_losses, hierarchy)
    return _mask(order, (costs > threshold).cumsum(0) == 0)


def check_schedule(share: float | None, threshold: Any, release: float | None, handover: Any, start_blend: Any) -> None:
    """Refuse settings that :class:`Curriculum` cannot use."""

    def is_number(value: Any, low: float = 0, high: float = 1) -> bool:
        return isinstance(value, int | float) and not isinstance(value, bool) and low <= value <= high

    if share is not None and threshold is not None:
        raise HclError('Both share and threshold are set, but a share only serves to find the threshold. Remove one.')
    for name, value in (('share', share), ('release', release)):
        if value is not None and (not is_number(value) or value == 0):
            raise HclError(f'{name}={value!r} must be above 0 and at most 1 (0.4 is 40%), or None.')
    if threshold not in (None, 'eq9') and not is_number(threshold, 0, math.inf):
        raise HclError(f"threshold={threshold!r} must be a number that is not negative, 'eq9', or None.")
    is_pair = isinstance(handover, list | tuple) and len(handover) == 2 and all(map(is_number, handover))
    if handover is not None and not (is_pair and handover[0] <= handover[1]):
        raise HclError(f'handover={handover!r} must be two rising shares of the run, such as (0.25, 0.5), or None.')
    if not is_number(start_blend) or start_blend == 1:
        raise HclError(f'start_blend={start_blend!r} must be at least 0 and under 1.')


class Curriculum:
    """The selected classes over a run. :meth:`update` stays on the device, and never waits for it.

    Args:
        hierarchy: The classes.
        share: Set the threshold so that the first update selects this share of the classes; 0.4 by default.
        threshold: Instead of a share: a number, or ``'eq9'`` for the paper's ``C + e_h``, with losses in bits.
        release: The share of the run by which a rising floor has brought in all classes. None leaves it to the losses.
        handover: The shares of the run between which HCL blends into the base loss. None keeps HCL to the end.
        closed: Whether a class must wait for its ancestors.
        hardness: ``(C,)``. If given, it orders the classes in place of their losses, and their number rises evenly
            from ``share`` to all by ``release``.
        start_blend: The base loss's weight before the handover, if there is one.

    Attributes:
        selected: ``(C,)`` booleans, or None before the first update.

    Example:
        >>> curriculum = Curriculum(Hierarchy.from_paths(['a/b', 'c/d']), share=0.5)
        >>> curriculum.update(torch.tensor([10.0, 20.0, 30.0, 40.0]), progress=0.0).tolist()
        [True, True, False, False]
    """

    def __init__(
        self,
        hierarchy: Hierarchy,
        share: float | None = None,
        threshold: float | str | None = None,
        release: float | None = RELEASE,
        handover: tuple[float, float] | None = HANDOVER,
        closed: bool = True,
        hardness: Tensor | None = None,
        start_blend: float = START_BLEND,
    ) -> None:
        check_schedule(share, threshold, release, handover, start_blend)
        self.hierarchy = hierarchy
        self.release = release
        self.handover = handover
        self.start_blend = start_blend
        self.waits_for_ancestors = closed
        self.hardness = hardness
        self.is_eq9 = threshold == 'eq9'
        self.first_count = max(1, round((share or SHARE) * len(hierarchy)))
        self._fixed_threshold: float | None = None
        if threshold is not None and not self.is_eq9:
            self._fixed_threshold = float(threshold)
        self.threshold: float | Tensor | None = self._fixed_threshold
        self.selected: Tensor | None = None

    def update(self, class_losses: Tensor, progress: float, errors: float | Tensor = 0.0) -> Tensor:
        """Select for the next iteration. Losses that are not finite leave the selection as it was.

        Args:
            class_losses: ``(C,)``, each class's mean loss times the size of the training set.
            progress: The share of the run that is done.
            errors: ``e_h`` on the same scale, for ``threshold='eq9'``.

        Returns:
            :attr:`selected`.
        """
        num_classes = len(self.hierarchy)
        released = min(1.0, progress / self.release) if self.release else 0.0
        if released == 1:
            self.selected = torch.ones_like(class_losses, dtype=torch.bool)
            return self.selected
        if self.hardness is not None:
            self.hardness = self.hardness.to(class_losses.device)
            class_losses = self.hardness
        if self.waits_for_ancestors:  # sums of l_h are in this order already, but for rounding
            class_losses = ancestor_max(class_losses[None], self.hierarchy)[0]
        if self.is_eq9:
            class_losses = class_losses / math.log(2)  # in bits
        order, costs = _costs(class_losses, self.hierarchy)
        if self.is_eq9:
            self.threshold = num_classes + errors
        elif self.threshold is None:
            self.threshold = costs[self.first_count - 1] + 0.5  # the next cost is at least 1 higher
        elif isinstance(self.threshold, Tensor):  # the first losses may not have been finite
            self.threshold = self.threshold.where(self.threshold < math.inf, costs[self.first_count - 1] + 0.5)
        if self.hardness is None:
            chosen = costs <= self.threshold
            min_selected = max(1, math.ceil(released * num_classes))
        else:
            chosen = torch.zeros_like(costs, dtype=torch.bool)
            min_selected = self.first_count + round(released * (num_classes - self.first_count))
        chosen[:min_selected].fill_(True)
        selected = _mask(order, chosen)
        if self.selected is not None:
            selected = torch.where(costs[-1] < math.inf, selected, self.selected)
        self.selected = selected
        return selected

    def blend(self, progress: float) -> float:
        """The base loss's weight: ``start_blend`` before the handover and 1 after it, or 0 if there is none.

        Args:
            progress: The share of the run that is done.
        """
        if self.handover is None:
            return 0.0
        start, end = self.handover
        if progress >= end:
            return 1.0
        done = (progress - start) / (end - start) if progress > start else 0.0
        return self.start_blend + (1 - self.start_blend) * done

    def to(self, device: torch.device) -> None:
        """Move the state.

        Args:
            device: Where the state's tensors go.
        """
        for name, value in list(vars(self).items()):
            if isinstance(value, Tensor):
                setattr(self, name, value.to(device))

    def state_dict(self) -> CurriculumState:
        """The threshold and the selection, as plain data."""
        state: CurriculumState = {'threshold': None, 'selected': None}
        if self.threshold is not None and self.threshold < math.inf:
            state['threshold'] = float(self.threshold)
        if self.selected is not None:
            state['selected'] = self.selected.tolist()
        return state

    def load_state_dict(self, state: CurriculumState, device: torch.device | str = 'cpu') -> None:
        """The reverse of :meth:`state_dict`. A threshold that was given as a number stays.

        Args:
            state: A :class:`CurriculumState`.
            device: Where the selection goes.
        """
        self.threshold = state['threshold'] if self._fixed_threshold is None else self._fixed_threshold
        self.selected = None if state['selected'] is None else torch.tensor(state['selected'], device=device)


def _costs(class_losses: Tensor, hierarchy: Hierarchy | None) -> tuple[Tensor, Tensor]:
    """The classes from easy to hard, and for each K the running sum plus K - 1."""
    losses = class_losses.detach().double()
    if hierarchy is None:
        losses, order = losses.sort(stable=True)
    else:
        top_down = plan_for(hierarchy, losses).top_down
        losses, order = losses.index_select(0, top_down).sort(stable=True)
        order = top_down.index_select(0, order)
    return order, losses.cumsum(0) + torch.arange(len(losses), device=losses.device)


def _mask(order: Tensor, chosen: Tensor) -> Tensor:
    return torch.empty_like(chosen).scatter_(0, order, chosen)
