"""A progress bar in place of the log."""

import logging
import sys
import time
from typing import Any

from mmengine.hooks import Hook
from tqdm.auto import tqdm

_NOISE = (
    'will be deprecated',
    'is skipped since its requires_grad=False',
    'skip saving parameter schedulers',
    'skip resuming parameter schedulers',
)
_QUIET_SECONDS = 20.0
_SHOWN = ('class/top1', 'accuracy/top1', 'hier/leaf_hit@1', 'ranking/map')


def quieten(logger: logging.Logger, level: int) -> None:
    """Leave the terminal only the warnings that concern the user. The log's file still gets everything.

    Args:
        level: The least that the terminal gets.
    """
    for handler in logger.handlers:
        if not isinstance(handler, logging.FileHandler):
            handler.setLevel(max(handler.level, level))
            handler.addFilter(lambda record: not any(noise in record.getMessage() for noise in _NOISE))


class HeartbeatHook(Hook):
    """Gives a long validation or test a line every 20 seconds. MMEngine's logger counts batches, however large."""

    priority = 'LOW'

    def __init__(self) -> None:
        self._last_line = 0.0

    def before_val_epoch(self, runner: Any) -> None:
        self._last_line = time.monotonic()

    before_test_epoch = before_val_epoch

    def after_val_iter(self, runner: Any, batch_idx: int, data_batch: Any = None, outputs: Any = None) -> None:
        self._say(runner, f'Validating: batch {batch_idx + 1} of {len(runner.val_dataloader)}.')

    def after_test_iter(self, runner: Any, batch_idx: int, data_batch: Any = None, outputs: Any = None) -> None:
        self._say(runner, f'Testing: batch {batch_idx + 1} of {len(runner.test_dataloader)}.')

    def _say(self, runner: Any, line: str) -> None:
        if time.monotonic() - self._last_line >= _QUIET_SECONDS:
            self._last_line = time.monotonic()
            runner.logger.info(line)
            if runner.cfg.get('progress') and runner.rank == 0:  # the terminal is not getting the log
                tqdm.write(line, file=sys.stderr)


class ProgressHook(Hook):
    """Shows the iterations, the loss and the last validation on standard error; in a file, a line a validation.

    Args:
        is_brief: Leave no trace of the bar, as it is one step of a longer job.
    """

    priority = 'LOW'

    def __init__(self, is_brief: bool = False) -> None:
        self.is_brief = is_brief
        self.bar: Any = None
        self.values: dict[str, str] = {}

    def before_train(self, runner: Any) -> None:
        self.bar = tqdm(
            total=runner.max_iters,
            initial=runner.iter,
            desc='training',
            unit='step',
            disable=None,
            leave=not self.is_brief,
        )

    def after_train_iter(self, runner: Any, batch_idx: int, data_batch: Any = None, outputs: Any = None) -> None:
        if self.bar.update() and 'train/loss' in runner.message_hub.log_scalars:  # the bar has been drawn again
            self.values['loss'] = f'{runner.message_hub.get_scalar("train/loss").mean(20):.3f}'
            self.bar.set_postfix(self.values, refresh=False)

    def after_val_epoch(self, runner: Any, metrics: Any = None) -> None:
        name = next((name for name in (*_SHOWN, *metrics) if isinstance(metrics.get(name), float)), None)
        if name is not None and self.bar is not None:
            self.values[name] = f'{metrics[name]:.2f}'
            if self.bar.disable:
                print(f'step {runner.iter} of {runner.max_iters}: {name} {self.values[name]}', file=sys.stderr)

    def after_train(self, runner: Any) -> None:
        self.bar.close()
