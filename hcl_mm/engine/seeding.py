"""Random state that depends on the seed, the position in the run and the rank alone, so that none has to be saved."""

import random
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch
from mmengine.hooks import Hook
from mmengine.runner import IterBasedTrainLoop

from hcl_mm import compat


class SeedingHook(Hook):
    """Reseeds each epoch, or in a loop by iterations each of those, so that a resumed run equals an unbroken one."""

    priority = 'HIGH'

    def before_train_epoch(self, runner: Any) -> None:
        """Reseed the process and the workers."""
        if isinstance(runner.train_loop, IterBasedTrainLoop):
            return
        sampler = getattr(runner.train_dataloader, 'sampler', None)
        if runner._resume and hasattr(sampler, 'seed') and not runner._randomness_cfg.get('diff_rank_seed'):
            sampler.seed = runner.seed  # type: ignore[union-attr]  # it was built before the checkpoint's was read
        if hasattr(runner.train_dataloader.dataset, 'epoch_seed'):
            runner.train_dataloader.dataset.epoch_seed = (runner.seed, runner.epoch)
        reseed(runner.seed, runner.epoch, runner.rank)
        reseed_workers(runner.train_dataloader, runner.seed, runner.epoch, runner.rank)

    def before_train_iter(self, runner: Any, batch_idx: int, data_batch: Any = None) -> None:
        """A loop by iterations may be resumed at any of them, so reseed each."""
        if isinstance(runner.train_loop, IterBasedTrainLoop):
            reseed(runner.seed, runner.iter, runner.rank)


def reseed(*keys: int) -> None:
    """Seed Python, numpy and torch from some whole numbers."""
    seed = int(np.random.SeedSequence(keys).generate_state(1)[0])
    random.seed(seed)
    np.random.seed(seed)
    torch.default_generator.manual_seed(seed)
    if torch.cuda.is_initialized():
        torch.cuda.manual_seed(seed)


def reseed_workers(loader: Any, *keys: int) -> None:
    """Have the workers of the next pass start from ``keys`` and their own number."""
    if getattr(loader, 'num_workers', 0):
        init_worker = loader.worker_init_fn
        if isinstance(init_worker, _SeedWorker):
            init_worker = init_worker.first
        loader.worker_init_fn = _SeedWorker(init_worker, keys)
        compat.restart_workers(loader)


@contextmanager
def kept_random_state() -> Iterator[None]:
    """Leave every random generator as it was found."""
    python_state = random.getstate()
    numpy_state = np.random.get_state()
    devices = [torch.cuda.current_device()] if torch.cuda.is_initialized() else []
    with torch.random.fork_rng(devices=devices):
        try:
            yield
        finally:
            random.setstate(python_state)
            np.random.set_state(numpy_state)


class _SeedWorker:
    """MMEngine's ``worker_init_fn`` gives a worker the same seed in every epoch. This runs after it."""

    def __init__(self, first: Callable[[int], None] | None, keys: tuple[int, ...]) -> None:
        self.first = first
        self.keys = keys

    def __call__(self, worker: int) -> None:
        if self.first is not None:
            self.first(worker)
        reseed(*self.keys, worker + 1)
