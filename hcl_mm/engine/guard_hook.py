"""The hook that stops a run that has gone wrong."""

from typing import Any

import torch
from mmengine import dist
from mmengine.hooks import Hook, LoggerHook
from torch import Tensor

from hcl_mm.engine.binding import model_of
from hcl_mm.errors import HclError
from hcl_mm.nn.loss import BAD_TARGETS, Loss

_OVERFLOWS = 20  # in a row, after which a loss scaler is not going to recover


def is_logged(runner: Any, batch_idx: int) -> bool:
    """Whether the logger reads this iteration's values, so that waiting for the device costs nothing more."""
    interval = next((hook.interval for hook in runner.hooks if isinstance(hook, LoggerHook)), 50)
    done = batch_idx + 1
    return done % interval == 0 or done == len(runner.train_dataloader) or runner.iter + 1 == runner.max_iters


class GuardHook(Hook):
    """Stops on targets out of range, and on a loss or weights that are not finite, before a checkpoint holds them.

    Under a loss scaler, which skips a step that overflows, it stops only if the weights are bad or the loss stays so.
    """

    priority = 'HIGH'

    def __init__(self) -> None:
        self._losses: list[Tensor] = []
        self._bad_targets = torch.zeros(())
        self._in_a_row = 0

    def before_train(self, runner: Any) -> None:
        model = model_of(runner)
        self._bad_targets = torch.zeros((), device=next(model.parameters()).device)
        self._loss_modules = [module for module in model.modules() if isinstance(module, Loss)]
        for loss in self._loss_modules:
            loss.bad_targets = self._bad_targets

    def after_train_iter(self, runner: Any, batch_idx: int, data_batch: Any = None, outputs: Any = None) -> None:
        if outputs and isinstance(outputs.get('loss'), Tensor):
            self._losses.append(outputs['loss'].detach())
        if is_logged(runner, batch_idx):
            # While HCL selects, its own collective call carries the flag.
            if not any(
                getattr(getattr(loss, 'core', None), 'statistics', None) is not None for loss in self._loss_modules
            ):
                dist.all_reduce(self._bad_targets)
            self._check(runner, weights=runner.iter + 1 == runner.max_iters)

    def before_save_checkpoint(self, runner: Any, checkpoint: dict) -> None:
        self._check(runner, weights=True)

    def _check(self, runner: Any, weights: bool) -> None:
        if self._bad_targets:
            raise HclError(f'By iteration {runner.iter + 1}: {BAD_TARGETS}')
        scaler = getattr(runner.optim_wrapper, 'loss_scaler', None)
        longest = 0
        finite_flags = torch.stack(self._losses).isfinite().tolist() if self._losses else []
        for is_finite in finite_flags:
            self._in_a_row = 0 if is_finite else self._in_a_row + 1
            longest = max(longest, self._in_a_row)
        self._losses = []
        patience = 1
        if scaler is not None and scaler.is_enabled():
            patience = min(_OVERFLOWS, runner.max_iters)
        if longest >= patience or ((longest or weights) and _is_broken(model_of(runner))):
            raise HclError(
                f'The loss or the weights became NaN or infinite by iteration {runner.iter + 1}; no checkpoint holds '
                'that state. Lower the learning rate, and check the input for NaN.'
            )


def _is_broken(model: Any) -> bool:
    """A buffer may be infinite on purpose, as a mask is."""
    flags = [~parameter.isfinite().all() for parameter in model.parameters()]
    flags += [buffer.isnan().any() for buffer in model.buffers()]
    return bool(torch.stack(flags).any())
