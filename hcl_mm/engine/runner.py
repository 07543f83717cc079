"""A Runner whose checkpoints are written whole and read safely."""

import logging
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from mmengine.config import Config
from mmengine.device import get_device
from mmengine.model import is_model_wrapper
from mmengine.registry import MODEL_WRAPPERS, RUNNERS
from mmengine.runner import Runner
from mmengine.runner.checkpoint import _load_checkpoint_to_model

from hcl_mm import compat
from hcl_mm.device import chosen_device, gpu_count
from hcl_mm.engine.config import is_type
from hcl_mm.engine.progress import quieten
from hcl_mm.engine.run_folder import RUN_KEY, start_run
from hcl_mm.engine.type_names import typed_parts
from hcl_mm.errors import HclError, listing
from hcl_mm.io.atomic import atomic_path
from hcl_mm.io.weights import read_checkpoint
from hcl_mm.type_aliases import Checkpoint, ConfigData, StateDict


class SafeRunner(Runner):
    """MMEngine's Runner, but for how it treats local checkpoints."""

    _run: str | None = None
    built: Sequence[tuple[Any, Any]] = ()  # configs of data sets, each with one that need not be built again
    _loaders: Sequence[Any] = ()

    def build_dataloader(self, dataloader: Any, *args: Any, **kwargs: Any) -> Any:
        """With the data set that is built already, if there is one. An only batch is kept, though it is not full."""
        if not isinstance(dataloader, dict):
            return super().build_dataloader(dataloader, *args, **kwargs)
        for config, dataset in self.built:
            if dataloader['dataset'] == config:
                dataloader = {**dataloader, 'dataset': dataset}
        loader = super().build_dataloader(dataloader, *args, **kwargs)
        if dataloader.get('drop_last') and not len(loader):
            self.logger.warning(f'The data does not fill a batch of {loader.batch_size}, so drop_last is turned off.')
            whole = {**dataloader, 'dataset': loader.dataset, 'drop_last': False}
            loader = super().build_dataloader(whole, *args, **kwargs)
        self._loaders = [*self._loaders, loader]
        return loader

    def wrap_model(self, model_wrapper_cfg: Any, model: Any) -> Any:
        """A fit's own choice of a device overrules MMEngine's, whose wrapper also assumes a card for each rank."""
        device = chosen_device()
        is_on_cpu = get_device() == 'mps' or (self.distributed and not gpu_count())  # Apple's GPU has no float64
        if device is None and not is_on_cpu:
            return super().wrap_model(model_wrapper_cfg, model)
        model = model.to(device or 'cpu')
        if not self.distributed:
            return model
        unused = self.cfg.get('find_unused_parameters', False)
        wrapper = model_wrapper_cfg or dict(broadcast_buffers=False, find_unused_parameters=unused)
        return MODEL_WRAPPERS.build({'type': 'MMDistributedDataParallel', **wrapper}, default_args={'module': model})

    def scale_lr(self, optim_wrapper: Any, auto_scale_lr: ConfigData | None = None) -> None:
        """Also scale the peak of a one-cycle schedule, which replaces the optimiser's own rate."""
        super().scale_lr(optim_wrapper, auto_scale_lr)
        if not auto_scale_lr or not auto_scale_lr.get('enable'):
            return
        ratio = self.world_size * self.train_dataloader.batch_size / auto_scale_lr['base_batch_size']
        for schedule in typed_parts(self.param_schedulers):
            if is_type(schedule, 'OneCycleLR'):
                schedule['eta_max'] = np.multiply(schedule['eta_max'], ratio).tolist()  # one, or one a group

    def stop_workers(self) -> None:
        """End persistent workers. Left to the garbage collector, each would be waited for five seconds."""
        for loader in self._loaders:
            compat.restart_workers(loader)

    def train(self) -> Any:
        """Mark the run first, so that no checkpoint of an earlier one in its folder is taken for its own."""
        if self.rank == 0:
            self._run = start_run(Path(self.work_dir), self._load_from if self._resume else None)
        try:
            return super().train()
        finally:  # after an error MMEngine would go on saying that this data is being trained on
            self.message_hub.update_info('loop_stage', None)

    def build_logger(self, *args: Any, **kwargs: Any) -> Any:
        """With ``progress = True`` in the config, the terminal gets a bar in place of the log."""
        logger = super().build_logger(*args, **kwargs)
        if self.cfg.get('progress'):
            quieten(logger, logging.ERROR if self.cfg.progress == 'bar' else logging.WARNING)
        return logger

    def save_checkpoint(self, out_dir: str, filename: str, *args: Any, **kwargs: Any) -> None:
        """Write under another name first, so that a kill or a full disk leaves no half checkpoint."""
        kwargs['meta'] = (kwargs.get('meta') or {}) | {RUN_KEY: self._run}
        if '://' in str(out_dir) or self.rank:
            super().save_checkpoint(out_dir, filename, *args, **kwargs)
            return
        with atomic_path(Path(out_dir) / filename) as partial:
            super().save_checkpoint(str(partial.parent), partial.name, *args, **kwargs)

    def load_checkpoint(
        self, filename: str, map_location: Any = 'cpu', strict: bool = False, **options: Any
    ) -> Checkpoint:
        """Load under torch's guard, and refuse to evaluate a model that the checkpoint does not fill."""
        compat.allow_stock_checkpoints()
        if '://' in str(filename):
            return super().load_checkpoint(filename, map_location, strict, **options)
        checkpoint = read_checkpoint(filename, map_location)
        checkpoint.get('meta', {}).pop('config', None)  # MMEngine would run this text
        self.call_hook('after_load_checkpoint', checkpoint=checkpoint)
        model = model_of(self)
        if self._resume or not hasattr(self._train_loop, 'run'):
            _check_fills(checkpoint.get('state_dict', checkpoint), model, filename)
        _load_checkpoint_to_model(model, checkpoint, strict, revise_keys=[(r'^module\.', '')])
        self._has_loaded = True
        self.logger.info(f'Load checkpoint from {filename}')
        return checkpoint

    def _log_env(self, env_cfg: ConfigData) -> None:
        if self.cfg.get('log_level', 'INFO') in ('INFO', 'DEBUG'):  # collecting it takes a second
            super()._log_env(env_cfg)


def runner_class(cfg: Config) -> type[SafeRunner]:
    """The class that runs a config: its ``runner_type``, with the safeguards of :class:`SafeRunner`.

    Args:
        cfg: One with a ``strategy``, or with a runner that is no ``Runner``, is refused.
    """
    runner_type = cfg.get('runner_type') or Runner
    chosen = RUNNERS.get(runner_type) if isinstance(runner_type, str) else runner_type
    source = cfg.filename or 'The config'
    if chosen is None:
        raise HclError(f'{source}: its runner_type, {runner_type}, is not registered. Check its spelling and scope.')
    if cfg.get('strategy') or not issubclass(chosen, Runner):
        asked = f'strategy {cfg.strategy.get("type")}' if cfg.get('strategy') else f'runner_type {chosen.__name__}'
        raise HclError(
            f"{source}: has the {asked}, but hcl_mm needs MMEngine's Runner, with the whole model on each rank. "
            'Remove runner_type and strategy, and use a plain optim_wrapper.'
        )
    return SafeRunner if issubclass(SafeRunner, chosen) else type(chosen.__name__, (SafeRunner, chosen), {})


def model_of(runner: Any) -> Any:
    """The model, without its distributed wrapper."""
    return runner.model.module if is_model_wrapper(runner.model) else runner.model


def _check_fills(state: StateDict, model: Any, source: str) -> None:
    """MMEngine only warns, and then scores layers that are still random."""
    shapes = {name.removeprefix('module.'): getattr(value, 'shape', None) for name, value in state.items()}
    same_names = shapes.keys() <= model.state_dict().keys()
    # A backbone may rename or resize its own weights as it loads them, so only its plain misfits count.
    wrong = []
    for name, value in model.state_dict().items():
        if re.search('num_batches_tracked|loss_module|pos_embed|relative_', name):
            continue
        is_required = name.startswith('head.') or same_names
        if (name in shapes or is_required) and shapes.get(name) != value.shape:
            wrong.append(name)
    if wrong:
        raise HclError(
            f'{source}: was made for another head, backbone or set of classes; it does not fit {listing(wrong, 3)}. '
            'Use the config that it was trained with.'
        )
