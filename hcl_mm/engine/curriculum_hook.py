"""The hook that selects HCL's classes."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from hcl_mm.engine.binding import model_of
from hcl_mm.engine.binding_hook import BindingHook
from hcl_mm.engine.calibration import forward_samples
from hcl_mm.errors import HclError, listing
from hcl_mm.functional.curriculum import HANDOVER, RELEASE, START_BLEND, Curriculum, check_schedule
from hcl_mm.models import HierarchicalCurriculumLoss
from hcl_mm.registry import HOOKS

_SNAPSHOTS = 100


@HOOKS.register_module()
class CurriculumHook(BindingHook):
    """Reselects the classes of ``HierarchicalCurriculumLoss`` after every optimiser step, the same on all ranks.

    Args:
        share: Set the threshold so that this share of the classes is selected at the start; 0.4 by default.
        threshold: Instead of a share: a number, or ``'eq9'`` for the paper's ``C + e_h``.
        release: The share of the run by which a rising floor has brought in all classes. None is the paper's.
        handover: The shares of the run between which HCL blends into the base loss. None is the paper's.
        order: ``'loss'`` is the paper's Algorithm 1. ``'difficulty'`` brings classes in from easy to hard by their
            difficulty score, from ``share`` to all by ``release``.
        calibration_samples: How many samples, over all ranks, give the first selection.
        start_blend: The base loss's weight before the handover, if there is one.

    Attributes:
        history: ``(iteration, selected, blend)`` at up to 100 evenly spaced iterations.
    """

    def __init__(
        self,
        share: float | None = None,
        threshold: float | str | None = None,
        release: float | None = RELEASE,
        handover: tuple[float, float] | None = HANDOVER,
        order: str = 'loss',
        calibration_samples: int = 2048,
        start_blend: float = START_BLEND,
    ) -> None:
        super().__init__()
        self.schedule: dict[str, Any] = dict(
            share=share, threshold=threshold, release=release, handover=handover, start_blend=start_blend
        )
        check_schedule(**self.schedule)
        if order not in ('loss', 'difficulty') or (
            order == 'difficulty' and (release is None or threshold is not None)
        ):
            raise HclError("order must be 'loss', or 'difficulty' with a release and no threshold.")
        self.order, self.calibration_samples = order, calibration_samples
        self.history: list[tuple[int, Tensor, float]] = []
        self.curriculum: Curriculum
        self.loss: HierarchicalCurriculumLoss

    def before_train(self, runner: Any) -> None:
        """Take up a resumed run's state, or else calibrate."""
        losses = [m for m in model_of(runner).modules() if isinstance(m, HierarchicalCurriculumLoss) and m.curriculum]
        if len(losses) != 1 or not self._active:
            raise HclError(
                "CurriculumHook needs one loss to steer. Set model.head.loss = dict(type='hcl_mm."
                "HierarchicalCurriculumLoss') with curriculum=True, or remove the hook."
            )
        super().before_train(runner)
        if self.binding is None:
            raise HclError('The data set has no class names. Give classes= to it, or to the loss.')
        self.loss, device = losses[0], self._faults.device
        hierarchy = self.binding.space.hierarchy
        self.curriculum = Curriculum(hierarchy, **self.schedule, closed=self.loss.constraint, hardness=self._hardness())
        self.loss.statistics = torch.zeros(len(hierarchy) + 2, dtype=torch.float64, device=device)
        self.loss.counts_errors, self.loss.hands_over = self.curriculum.is_eq9, self.curriculum.handover is not None
        self._samples, self.history = len(runner.train_dataloader.dataset), []
        if runner.iter and self.stored and self.stored.curriculum:
            self._load_state(self.stored.curriculum, device)
        else:
            self.loss.select(torch.ones(len(hierarchy), dtype=torch.bool, device=device))
            forward_samples(runner, self.calibration_samples)
            self._faults[0] += self.loss.statistics.sum()
            self._reselect(runner.iter / runner.max_iters)
            self._check_faults(runner)
        self._apply(runner.iter, runner.max_iters)

    def step(self, runner: Any, logs: bool) -> None:
        """Select for the next iteration, from the losses since the last optimiser step."""
        if logs:
            self._log(runner)
        updates = getattr(runner.optim_wrapper, 'should_update', lambda: True)()
        if updates and self.loss.statistics is not None:
            self._reselect((runner.iter + 1) / runner.max_iters)
        else:
            super().step(runner, logs)
        if updates:
            self._apply(runner.iter + 1, runner.max_iters)

    def after_train(self, runner: Any) -> None:
        """Name the classes that were hardly trained."""
        if self.binding is None or not self.history:
            return
        names = self.binding.space.node_names
        shares = torch.stack([selected for _, selected, _ in self.history]).float().mean(0)
        starved = [name for name, share in zip(names, shares.tolist()) if share < 0.1]
        if starved and not self.curriculum.blend(1 - 1 / runner.max_iters):
            runner.logger.warning(
                f'{len(starved)} of {len(names)} classes were never selected, or for under a tenth of the run: '
                f'{listing(starved, 30)}. Set release on CurriculumHook to bring all classes in early.'
            )

    def state(self) -> dict[str, Any] | None:
        """The threshold, the selection and its history, with each mask of the history as hexadecimal bits."""
        if not self.history:
            return None
        return self.curriculum.state_dict() | {
            'history': [[iteration, _pack(selected), blend] for iteration, selected, blend in self.history],
        }

    def _load_state(self, state: dict[str, Any], device: torch.device) -> None:
        self.curriculum.load_state_dict(state, device)
        count = len(self.curriculum.hierarchy)
        self.history = [
            (iteration, unpack(bits, count).to(device), blend) for iteration, bits, blend in state['history']
        ]

    def _hardness(self) -> Tensor | None:
        if self.order == 'loss':
            return None
        assert self.binding is not None
        if self.binding.difficulty is None:
            raise HclError("order='difficulty' needs scores. Add dict(type='hcl_mm.DifficultyHook') to custom_hooks.")
        return -torch.from_numpy(self.binding.difficulty.values('score', self.binding.space.node_names))

    def _reselect(self, progress: float) -> None:
        local = self.loss.statistics
        assert local is not None
        total = self.share(local)
        assert total is not None
        scaled = total * (self._samples / total[-2])  # as if summed over the whole training set
        self.curriculum.update(scaled[:-2], progress, scaled[-1])
        local.zero_()

    def _apply(self, iteration: int, iterations: int) -> None:
        selected, progress = self.curriculum.selected, iteration / iterations
        assert selected is not None
        blend = self.curriculum.blend(progress)
        if not self.loss.handed_over or blend < 1:
            selected = torch.ones_like(selected) if blend == 1 else selected
            self.loss.select(selected, blend)
            self._selected, self._blend = selected, blend
        if blend == 1 or progress >= (self.curriculum.release or 2):  # there is nothing left to select
            self.loss.statistics = None
        if iteration < iterations and (not self.history or iteration >= self.history[-1][0] + iterations / _SNAPSHOTS):
            self.history.append((iteration, self._selected, blend))

    def _log(self, runner: Any) -> None:
        selected, depths = self._selected.cpu().numpy(), self.curriculum.hierarchy.depths
        by_depth = np.bincount(depths, selected)[1:] / np.bincount(depths)[1:]
        values = {
            'selected': selected.mean(),
            **{f'depth{d}': v for d, v in enumerate(by_depth, 1)},
            'blend': self._blend,
        }
        for name, value in values.items():
            runner.message_hub.update_scalar(f'train/curriculum/{name}', float(value))


def _pack(mask: Tensor) -> str:
    return np.packbits(mask.cpu().numpy()).tobytes().hex()


def unpack(bits: str, count: int) -> Tensor:
    """A mask of the stored history, as ``(count,)`` booleans."""
    return torch.from_numpy(np.unpackbits(np.frombuffer(bytes.fromhex(bits), np.uint8), count=count).astype(bool))
