"""Sharing an epoch among the ranks."""

from collections.abc import Iterator
from itertools import islice
from typing import Any

from mmengine.dataset import DefaultSampler

from hcl_mm.registry import DATA_SAMPLERS


@DATA_SAMPLERS.register_module()
class EvenSampler(DefaultSampler):
    """MMEngine's ``DefaultSampler``, but it drops the last few samples that the ranks do not divide, and repeats none.

    With ``drop_last``, any number of ranks then take the very batches that one process does.

    Args:
        dataset: The data set.
        shuffle: Draw another order in each epoch.
        seed: Of that order; by default the run's.
    """

    def __init__(self, dataset: Any, shuffle: bool = True, seed: int | None = None) -> None:
        super().__init__(dataset, shuffle, seed, round_up=False)
        self.num_samples = len(dataset) // self.world_size

    def __iter__(self) -> Iterator[int]:
        return islice(super().__iter__(), self.num_samples)
