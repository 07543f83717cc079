"""Training and testing."""

import itertools
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from hcl_mm import compat
from hcl_mm.errors import HclError

compat.require_stack()

from mmengine.config import Config  # noqa: E402
from mmengine.hooks import Hook  # noqa: E402

from hcl_mm.engine.config import LOADERS, as_list, is_type, load_config, project_of  # noqa: E402
from hcl_mm.engine.hardware import complete_loaders, start_group  # noqa: E402
from hcl_mm.engine.progress import ProgressHook  # noqa: E402
from hcl_mm.engine.run_folder import flat_metrics, latest_checkpoint, write_results  # noqa: E402
from hcl_mm.engine.runner import SafeRunner, runner_class  # noqa: E402
from hcl_mm.engine.tracking import add_logger  # noqa: E402
from hcl_mm.engine.type_names import typed_parts  # noqa: E402
from hcl_mm.io.ranks import together  # noqa: E402
from hcl_mm.samples.unreadable import leaving_out_unreadable  # noqa: E402
from hcl_mm.type_aliases import Overrides, RawMetrics  # noqa: E402

_RUNS = itertools.count()


def train(config: str | Path | Config, options: Overrides | None = None) -> dict[str, float]:
    """Train, and leave ``metrics.json`` in the work folder.

    Args:
        config: A config or its file.
        options: Changes to it by dotted key, such as ``{'work_dir': 'runs/a', 'resume': 'auto'}``. ``'log_to'`` takes
            ``'tensorboard'``, ``'wandb'`` or ``'mlflow'``.

    Returns:
        The metrics of the last validation; none if there is no validation.
    """
    return run_training(build_runner(load_config(config, options), 'train_dataloader'))


def test(config: str | Path | Config, checkpoint: str | Path, options: Overrides | None = None) -> dict[str, float]:
    """Score a checkpoint on the test data, and leave ``test_metrics.json`` in the work folder.

    Args:
        config: A config or its file.
        checkpoint: The weights to score.
        options: Changes to the config by dotted key.
    """
    cfg = load_config(config, {**(options or {}), 'load_from': str(checkpoint), 'resume': False})
    return run_test(build_runner(cfg, 'test_dataloader'))


test.__test__ = False  # type: ignore[attr-defined]  # so that pytest does not collect it where it is imported


@together()
def build_runner(cfg: Config, loader: str) -> SafeRunner:
    """Complete the config as MMPretrain's scripts do, add the binding hook, and build.

    Args:
        cfg: It is changed in place.
        loader: The key of a data loader that must be there.
    """
    if not cfg.get(loader):
        raise HclError(f'{cfg.filename or "The config"}: has no {loader}. Add one.')
    runner_type = runner_class(cfg)
    if loader == 'train_dataloader':
        _check_weights_are_named(cfg)
    cfg.setdefault('default_scope', 'mmpretrain')
    cfg.setdefault('work_dir', str(Path('work_dirs') / Path(cfg.filename or 'run').stem))
    if cfg.get('resume') and (cfg.resume == 'auto' or not cfg.get('load_from')):
        latest = latest_checkpoint(Path(cfg.work_dir))  # with none, the run starts as it would without resuming
        cfg.resume = latest is not None
        cfg.load_from = latest or cfg.get('load_from')
    if number := next(_RUNS):  # MMEngine's logger and messages are shared by name, which ends in the time in seconds
        cfg.experiment_name = f'{cfg.get("experiment_name") or Path(cfg.filename or "run").stem}-{number}'
    for name in LOADERS:
        if cfg.get(name):
            cfg[name].setdefault('collate_fn', dict(type='pseudo_collate' if project_of(cfg) else 'default_collate'))
    if cfg.get('log_to'):
        add_logger(cfg, cfg.log_to)
    hooks = as_list(cfg.get('custom_hooks'))
    if not project_of(cfg) and not any(is_type(hook, 'BindingHook', 'CurriculumHook') for hook in hooks):
        cfg.custom_hooks = [*hooks, dict(type='hcl_mm.BindingHook')]
    start_group(cfg)
    complete_loaders(cfg)
    with our_errors(), leaving_out_unreadable(loader == 'train_dataloader'):
        if not project_of(cfg):
            from hcl_mm.engine.sizing import fill_auto

            fill_auto(cfg, loader)
        return runner_type.from_cfg(cfg)


def _check_weights_are_named(cfg: Config) -> None:
    """MMPretrain's fine-tuning configs leave their checkpoint blank, for the user to fill in."""
    for part in typed_parts(cfg.get('model')):
        if is_type(part, 'Pretrained') and not part.get('checkpoint'):
            raise HclError(
                f'{cfg.filename or "The config"}: an init_cfg in its model has a blank checkpoint. Name the pretrained '
                'weights there, such as by --cfg-options model.backbone.init_cfg.checkpoint=FILE.'
            )


def run_training(runner: SafeRunner) -> dict[str, float]:
    """Train, and write the results."""
    last = _LastValidation()
    runner.register_hook(last)
    if runner.cfg.get('progress') and runner.rank == 0:
        runner.register_hook(ProgressHook(is_brief=runner.cfg.progress == 'bar'))
    with _running(runner), leaving_out_unreadable():
        runner.train()
        if last.metrics is None and runner.val_loop is not None:  # resumed after the last epoch, or never due
            runner.val_loop.run()
    return _write_results(runner, last.metrics or {}, 'val')


def run_test(runner: SafeRunner, trained: bool = False) -> dict[str, float]:
    """Test, and write the results.

    Args:
        trained: It has just trained, and keeps those weights and their EMA.
    """
    with _running(runner):
        return _write_results(runner, runner.test_loop.run() if trained else runner.test(), 'test')


@contextmanager
def our_errors() -> Iterator[None]:
    """A data loader wraps a worker's error in its traceback. Give back our short message, also for an unknown type."""
    try:
        yield
    except KeyError as error:
        if 'registry' not in str(error):
            raise
        name = str(error.args[0]).split()[0]
        raise HclError(
            f'The config names the type {name}, which is not registered. Check its spelling and scope.'
        ) from None
    except HclError as error:
        if 'Original Traceback' not in str(error):
            raise
        raise HclError(str(error).rpartition('Error: ')[2].strip()) from None
    except ValueError as error:
        if 'more than 1 value per channel' not in str(error):
            raise
        raise HclError(
            'A training batch has one sample, and batch norm needs two. Set train_dataloader.batch_size=2 or more, '
            'and train_dataloader.drop_last=True.'
        ) from None


@contextmanager
def _running(runner: SafeRunner) -> Iterator[None]:
    try:
        with our_errors(), together():
            yield
    finally:
        runner.stop_workers()


class _LastValidation(Hook):
    metrics: dict[str, float] | None = None

    def after_val_epoch(self, runner: Any, metrics: dict[str, float] | None = None) -> None:
        self.metrics = metrics


def _write_results(runner: SafeRunner, metrics: RawMetrics, split: str) -> dict[str, float]:
    flat = flat_metrics(metrics)
    loop = getattr(runner, f'{split}_loop')
    if runner.rank == 0:
        tables = (getattr(metric, 'per_class', None) for metric in getattr(loop and loop.evaluator, 'metrics', []))
        write_results(Path(runner.work_dir), split, flat, next(filter(None, tables), None))
    return flat
