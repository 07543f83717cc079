"""Nearest neighbours, in time that grows little faster than the number of samples.

A few samples are searched exactly. More are searched within the cells of a few random trees, which finds near copies
reliably, and may miss a farther neighbour.
"""

from collections.abc import Iterator

import torch
from torch import Tensor

_CELL = 2048  # samples that are compared with each other
_TREES = 3


def nearest_neighbours(features: Tensor, count: int, cell_size: int = _CELL) -> tuple[Tensor, Tensor]:
    """The ``(N, count)`` cosines and positions of each sample's nearest others, nearest first.

    Args:
        features: ``(N, D)`` of length 1.
        count: At most ``N - 1``.
        cell_size: The search is exact up to 3 times as many samples.
    """
    squares, positions, _ = _nearest(features, count, None, cell_size)
    return 1 - squares / 2, positions


def nearest_with_rivals(features: Tensor, count: int, labels: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """The same with Euclidean distances, and each sample's ``(N,)`` distance to the nearest with another label.

    Where no other label is in sight, that is the distance to the farthest of the ``count``.
    """
    squares, positions, rivals = _nearest(features - features.mean(0), count, labels, _CELL)
    rivals = rivals.where(rivals.isfinite(), squares[:, -1])
    return squares.clamp_min(0).sqrt(), positions, rivals.clamp_min(0).sqrt()


def _nearest(features: Tensor, count: int, labels: Tensor | None, cell_size: int) -> tuple[Tensor, Tensor, Tensor]:
    """Squared distances and positions of the neighbours, and squared distances of the rivals."""
    everyone = torch.arange(len(features), device=features.device)
    if len(features) <= _TREES * cell_size:
        return _search(features, everyone, count, labels)
    squares = features.new_full((len(features), count), torch.inf)
    positions = everyone[:, None].repeat(1, count)
    rivals = features.new_full((len(features),), torch.inf)
    generator = torch.Generator().manual_seed(0)
    for _ in range(_TREES):
        for cell in _cells(features, everyone, cell_size, generator):
            new_squares, new_positions, new_rivals = _search(features, cell, count, labels)
            is_known = (new_positions[:, :, None] == positions[cell][:, None]).any(2)
            best = torch.cat([squares[cell], new_squares.masked_fill(is_known, torch.inf)], 1).topk(
                count, largest=False
            )
            squares[cell] = best.values
            positions[cell] = torch.cat([positions[cell], new_positions], 1).gather(1, best.indices)
            rivals[cell] = rivals[cell].minimum(new_rivals)
    return squares, positions, rivals


def _search(features: Tensor, members: Tensor, count: int, labels: Tensor | None) -> tuple[Tensor, Tensor, Tensor]:
    values = features[members]
    lengths = values.square().sum(1)
    squares = []
    positions = []
    rivals = values.new_full((len(members),), torch.inf)
    for start in range(0, len(members), _CELL):
        rows = slice(start, start + _CELL)
        block = torch.addmm(lengths, values[rows], values.T, alpha=-2)  # a row's own length changes no order
        block.diagonal(start).fill_(torch.inf)
        best = block.topk(count, largest=False)
        squares.append(best.values + lengths[rows, None])
        positions.append(members[best.indices])
        if labels is not None:
            is_same_label = labels[members[rows], None] == labels[members]
            rivals[rows] = block.masked_fill_(is_same_label, torch.inf).amin(1) + lengths[rows]
    return torch.cat(squares), torch.cat(positions), rivals


def _cells(features: Tensor, members: Tensor, cell_size: int, generator: torch.Generator) -> Iterator[Tensor]:
    """Cut the members in two along a direction in which a few of them vary much, until the parts are small and even."""
    cells = -(-len(members) // cell_size)
    if cells == 1:
        yield members
        return
    few = features[members[torch.randint(len(members), (64,), generator=generator)]]
    few = few - few.mean(0)
    direction = few.T @ (few @ few[0])
    heights = torch.cat([features[block] @ direction for block in members.split(_CELL)])
    for part in members[heights.argsort(stable=True)].tensor_split([len(members) * (cells // 2) // cells]):
        yield from _cells(features, part, cell_size, generator)
