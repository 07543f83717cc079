"""The hook that selects HCL's classes."""

from dataclasses import replace
from typing import Any

import numpy as np
import torch
from mmengine.hooks import Hook
from torch import Tensor

from hcl_mm.checkpoint import CurriculumRecord
from hcl_mm.engine.binding import model_of
from hcl_mm.engine.binding_hook import BindingHook
from hcl_mm.engine.first_pass import forward_samples
from hcl_mm.engine.guard_hook import is_logged
from hcl_mm.errors import HclError, listing
from hcl_mm.functional.curriculum import HANDOVER, RELEASE, START_BLEND, check_schedule
from hcl_mm.models import Binding, HierarchicalCurriculumLoss
from hcl_mm.registry import HOOKS
from hcl_mm.type_aliases import Keywords

_SNAPSHOTS = 100


@HOOKS.register_module()
class CurriculumHook(Hook):
    """Gives ``HierarchicalCurriculumLoss`` its schedule, and steps it after every optimiser step.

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

    priority = 'ABOVE_NORMAL'  # after the binding and the record, and before the logger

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
        self.schedule: Keywords = dict(
            share=share, threshold=threshold, release=release, handover=handover, start_blend=start_blend
        )
        check_schedule(**self.schedule)
        allows_difficulty = release is not None and threshold is None
        if order not in ('loss', 'difficulty') or (order == 'difficulty' and not allows_difficulty):
            raise HclError("order must be 'loss', or 'difficulty' with a release and no threshold.")
        self.order = order
        self.calibration_samples = calibration_samples
        self.history: list[tuple[int, Tensor, float]] = []

    def before_run(self, runner: Any) -> None:
        self._binder = BindingHook.of(runner)

    def complete(self, runner: Any, binding: Binding) -> Binding:
        """Add the schedule to the binding."""
        options = self.schedule | {'samples': len(runner.train_dataloader.dataset)}
        if self.order == 'difficulty':
            if binding.difficulty is None:
                raise HclError(
                    "order='difficulty' needs scores. Add dict(type='hcl_mm.DifficultyHook') to custom_hooks."
                )
            options['hardness'] = -torch.from_numpy(binding.difficulty.values('score', binding.space.node_names))
        return replace(binding, curriculum=options)

    def before_train(self, runner: Any) -> None:
        """Take up a resumed run's state, or else select from a first pass."""
        losses = [
            module
            for module in model_of(runner).modules()
            if isinstance(module, HierarchicalCurriculumLoss) and module.curriculum
        ]
        if len(losses) != 1 or sum(isinstance(hook, CurriculumHook) for hook in runner.hooks) > 1:
            raise HclError(
                "CurriculumHook needs one loss to steer. Set model.head.loss = dict(type='hcl_mm."
                "HierarchicalCurriculumLoss') with curriculum=True, or remove the hook."
            )
        self.loss = losses[0].core
        self.binding = self._binder.binding
        self.history = []
        self.curriculum = self.loss.curriculum
        stored = self._binder.stored
        state = stored.curriculum if runner.iter and stored else None
        if state:
            progress = runner.iter / runner.max_iters
            self.loss.set_extra_state(
                {'threshold': state['threshold'], 'selected': state['selected'], 'progress': progress}
            )
            self.history = [
                (iteration, unpack(bits, len(self.loss.selected)), blend) for iteration, bits, blend in state['history']
            ]
        else:
            forward_samples(runner, self.calibration_samples)
            self.loss.step(runner.iter / runner.max_iters)
        self._take_snapshot(runner.iter, runner.max_iters)

    def after_train_iter(self, runner: Any, batch_idx: int, data_batch: Any = None, outputs: Any = None) -> None:
        """Log the selection, and make the next from the losses since the last optimiser step."""
        if is_logged(runner, batch_idx):
            selected = self.loss.selected.cpu().numpy()
            depths = self.curriculum.hierarchy.depths
            by_depth = {f'depth{depth}': share for depth, share in enumerate(shares_by_depth(selected, depths), 1)}
            for name, value in {'selected': selected.mean(), **by_depth, 'blend': self.loss.blend}.items():
                runner.message_hub.update_scalar(f'train/curriculum/{name}', float(value))
        if getattr(runner.optim_wrapper, 'should_update', lambda: True)():
            self.loss.step(min(1, (runner.iter + 1) / runner.max_iters))
            self._take_snapshot(runner.iter + 1, runner.max_iters)

    def after_train(self, runner: Any) -> None:
        """Name the classes that were hardly trained."""
        if self.binding is None or not self.history:
            return
        names = self.binding.space.node_names
        shares = torch.stack([selected.cpu() for _, selected, _ in self.history]).float().mean(0)
        starved = [name for name, share in zip(names, shares.tolist()) if share < 0.1]
        if starved and not self.curriculum.blend(1 - 1 / runner.max_iters):
            runner.logger.warning(
                f'{len(starved)} of {len(names)} classes were never selected, or for under a tenth of the run: '
                f'{listing(starved, 30)}. Set release on CurriculumHook to bring all classes in early.'
            )

    def before_save_checkpoint(self, runner: Any, checkpoint: dict) -> None:
        if 'hcl_mm' in checkpoint['meta']:
            checkpoint['meta']['hcl_mm']['curriculum'] = self.state()

    def state(self) -> CurriculumRecord | None:
        """The threshold, the selection and its history, with each mask of the history as hexadecimal bits."""
        if not self.history:
            return None
        return {
            **self.curriculum.state_dict(),
            'history': [[iteration, _pack(selected), blend] for iteration, selected, blend in self.history],
        }

    def _take_snapshot(self, iteration: int, iterations: int) -> None:
        if iteration < iterations and (not self.history or iteration >= self.history[-1][0] + iterations / _SNAPSHOTS):
            self.history.append((iteration, self.loss.selected, self.loss.blend))


def shares_by_depth(selected: np.ndarray, depths: np.ndarray) -> np.ndarray:
    """The selected share of the nodes at each depth.

    Args:
        selected: ``(C,)`` booleans.
        depths: ``(C,)`` depths of the nodes, from 1.
    """
    return np.bincount(depths, selected)[1:] / np.bincount(depths)[1:]


def _pack(mask: Tensor) -> str:
    return np.packbits(mask.cpu().numpy()).tobytes().hex()


def unpack(bits: str, count: int) -> Tensor:
    """A mask of the stored history, as ``(count,)`` booleans.

    Args:
        bits: The mask in hexadecimal.
    """
    packed = np.frombuffer(bytes.fromhex(bits), np.uint8)
    return torch.from_numpy(np.unpackbits(packed, count=count).astype(bool))
