"""Nearest neighbours by cosine, in time that grows little faster than the number of samples."""

from collections.abc import Iterator

import torch
from torch import Tensor

_CELL = 2048  # samples that are compared with each other
_EXACT = 6000
_TREES = 3


def nearest_neighbours(features: Tensor, count: int) -> tuple[Tensor, Tensor]:
    """The ``(N, count)`` cosines and positions of each sample's nearest others, nearest first.

    Up to 6,000 samples the search is exact. Beyond that it is made within the cells of a few random trees, which
    finds near copies reliably, and may miss a farther neighbour.

    Args:
        features: ``(N, D)`` of length 1.
        count: At most ``N - 1``.
    """
    everyone = torch.arange(len(features), device=features.device)
    if len(features) <= _EXACT:
        return _search(features, everyone, count)
    cosines = features.new_full((len(features), count), -2)
    positions = everyone[:, None].repeat(1, count)
    generator = torch.Generator().manual_seed(0)
    for _ in range(_TREES):
        for cell in _cells(features, everyone, generator):
            new_cosines, new_positions = _search(features, cell, count)
            is_known = (new_positions[:, :, None] == positions[cell][:, None]).any(2)
            best = torch.cat([cosines[cell], new_cosines.masked_fill(is_known, -2)], 1).topk(count)
            cosines[cell] = best.values
            positions[cell] = torch.cat([positions[cell], new_positions], 1).gather(1, best.indices)
    return cosines, positions


def _search(features: Tensor, members: Tensor, count: int) -> tuple[Tensor, Tensor]:
    values = features[members]
    cosines = []
    positions = []
    for start in range(0, len(members), _CELL):
        block = values[start : start + _CELL] @ values.T
        block.diagonal(start).fill_(-2)
        best = block.topk(count)
        cosines.append(best.values)
        positions.append(members[best.indices])
    return torch.cat(cosines), torch.cat(positions)


def _cells(features: Tensor, members: Tensor, generator: torch.Generator) -> Iterator[Tensor]:
    """Halve the members along a direction in which a few of them vary much, until the parts are small."""
    if len(members) <= _CELL:
        yield members
        return
    few = features[members[torch.randint(len(members), (64,), generator=generator)]]
    few = few - few.mean(0)
    direction = few.T @ (few @ few[0])
    heights = torch.cat([features[block] @ direction for block in members.split(_CELL)])
    for half in members[heights.argsort(stable=True)].tensor_split(2):
        yield from _cells(features, half, generator)
