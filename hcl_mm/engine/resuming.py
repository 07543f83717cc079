"""Resuming a loop by iterations at once. MMEngine would load every batch that was trained, and throw it away."""

import copy
import itertools
from collections.abc import Iterator, Sequence
from typing import Any

from mmengine.dataset import InfiniteSampler
from mmengine.hooks import Hook
from mmengine.runner import IterBasedTrainLoop
from torch.utils.data import DataLoader, Dataset, IterableDataset

from hcl_mm import compat
from hcl_mm.engine.seeding import kept_random_state, reseed
from hcl_mm.errors import HclError

# These keep the seeds for loading and drawing apart from those of the training steps.
_LOADING = 1
_DRAWING = 2


class ResumingHook(Hook):
    """Makes each batch of a loop by iterations depend on the seed, the iteration and the rank alone.

    So a resumed run passes over the indices of the batches before it, loads none of them, and gets the augmentation
    that an unbroken run gets, with any number of workers.
    """

    priority = 'HIGH'

    def before_train_epoch(self, runner: Any) -> None:
        """Replace the loop's batches."""
        loop = runner.train_loop
        loader = runner.train_dataloader
        if not isinstance(loop, IterBasedTrainLoop):
            return
        if getattr(loader, 'batch_sampler', None) is None or isinstance(loader.dataset, IterableDataset):
            return  # it has no indices to pass over
        # MMEngine skips by asking for that many batches, and its fork by calling skip_iter.
        blanks = 0 if hasattr(loop.dataloader_iterator, 'skip_iter') else runner.iter
        batches = itertools.chain(itertools.repeat(None, blanks), _load(runner, loader))
        loop.dataloader_iterator = _Batches(batches)
        compat.restart_workers(loader)

    def after_train(self, runner: Any) -> None:
        """Let the workers go."""
        batches = getattr(runner.train_loop, 'dataloader_iterator', None)
        if isinstance(batches, _Batches):
            batches.batches = iter(())


class _Batches(Iterator):
    def __init__(self, batches: Iterator) -> None:
        self.batches = batches

    def __next__(self) -> Any:
        return next(self.batches)

    def skip_iter(self, count: int) -> None:
        """They start where the run does."""


class _SeededBatches(Dataset):
    """Gives the whole batch for an iteration and its indices."""

    def __init__(self, dataset: Any, seed: int, rank: int) -> None:
        self.dataset = dataset
        self.seed = seed
        self.rank = rank

    def __getitem__(self, key: tuple[int, Sequence[int]]) -> Any:
        step, indices = key
        reseed(self.seed, step, self.rank, _LOADING)
        fetch = getattr(self.dataset, '__getitems__', None)
        return fetch(indices) if fetch else [self.dataset[index] for index in indices]


def _load(runner: Any, loader: Any) -> Iterator:
    shared = ('num_workers', 'collate_fn', 'pin_memory', 'timeout', 'worker_init_fn', 'multiprocessing_context')
    yield from DataLoader(
        _SeededBatches(loader.dataset, runner.seed, runner.rank),
        batch_size=None,
        sampler=itertools.islice(enumerate(_indices(runner, loader)), runner.iter, None),
        prefetch_factor=loader.prefetch_factor,
        **{name: getattr(loader, name) for name in shared},
    )


def _indices(runner: Any, loader: Any) -> Iterator[Sequence[int]]:
    """The batches' indices from the start of the run, pass after pass."""
    batches = copy.copy(loader.batch_sampler)
    sampler = getattr(batches, 'sampler', batches)
    loader_config = runner.cfg.get('train_dataloader') or {}
    sampler_config = loader_config.get('sampler') or {}
    has_own_seed = sampler_config.get('seed') is not None
    if (
        runner._resume
        and hasattr(sampler, 'seed')
        and not (has_own_seed or runner._randomness_cfg.get('diff_rank_seed'))
    ):
        sampler.seed = runner.seed  # it was built before the checkpoint's was read
    if type(sampler) is InfiniteSampler:  # the loop's own workers have drawn from it
        sampler = InfiniteSampler(sampler.dataset, sampler.shuffle, sampler.seed)
        batches.sampler = sampler
    for epoch in itertools.count():
        if hasattr(sampler, 'set_epoch'):
            sampler.set_epoch(epoch)
        with kept_random_state():  # PyTorch's samplers seed themselves from the global generator
            reseed(runner.seed, epoch, runner.rank, _DRAWING)
            rest = iter(batches)
            first = next(rest, None)
        if first is None:
            raise HclError('The training data does not fill one batch. Lower batch_size, or set drop_last=False.')
        yield first
        yield from rest
