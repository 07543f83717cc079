"""Matrices with a row for each sample that are too large to hold, and are read a block of rows at a time."""

import tempfile
from collections.abc import Callable, Iterator
from typing import Protocol

import numpy as np
import torch
from scipy import sparse
from torch import Tensor

_IN_MEMORY = 64 << 20  # bytes
_BLOCK = 1 << 22  # values


class Rows(Protocol):
    """A matrix whose rows are read by a slice, by positions or by booleans, as a dense tensor. A tensor is one."""

    @property
    def shape(self) -> tuple[int, ...]:
        """Rows and columns."""

    def __len__(self) -> int: ...

    def __getitem__(self, rows: slice | Tensor, /) -> Tensor: ...


class SpooledRows:
    """Float32 rows, in memory while they are few and then in a temporary file. Indexing gives a tensor."""

    def __init__(self, width: int) -> None:
        self.shape = (0, width)
        self._file = tempfile.SpooledTemporaryFile(_IN_MEMORY)  # noqa: SIM115  (it lives as long as this object)

    def __len__(self) -> int:
        return self.shape[0]

    def __del__(self) -> None:
        self._file.close()

    def append(self, rows: Tensor) -> None:
        """Add ``(N, width)`` float32 rows on the host at the end."""
        self._file.seek(0, 2)
        self._file.write(rows.numpy().tobytes())
        self.shape = (len(self) + len(rows), self.shape[1])

    def __getitem__(self, rows: slice | Tensor) -> Tensor:
        positions = torch.arange(len(self))[rows].tolist()
        values = np.empty((len(positions), self.shape[1]), np.float32)
        for position, row in zip(positions, values):
            self._file.seek(position * row.nbytes)
            self._file.readinto(row.data)
        return torch.from_numpy(values)


class SparseRows:
    """Sparse booleans, of which indexing gives a dense tensor."""

    def __init__(self, marks: sparse.csr_array) -> None:
        self.shape = marks.shape
        self._marks = marks

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, rows: slice | Tensor) -> Tensor:
        return torch.from_numpy(self._marks[torch.arange(len(self))[rows].numpy()].toarray())


class _TakenRows:
    def __init__(self, matrix: Rows, positions: Tensor) -> None:
        self.shape = (len(positions), matrix.shape[1])
        self._matrix = matrix
        self._positions = positions

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, rows: slice | Tensor) -> Tensor:
        return self._matrix[self._positions[rows]]


def take_rows(matrix: Rows, rows: Tensor) -> Rows:
    """Some of the rows, by positions or booleans. None is read yet."""
    return _TakenRows(matrix, torch.arange(len(matrix))[rows])


def row_blocks(matrix: Rows) -> Iterator[slice]:
    """Slices that cover the rows, each of about 4 million values. There is at least one."""
    step = max(1, _BLOCK // matrix.shape[1])
    return (slice(start, start + step) for start in range(0, max(1, len(matrix)), step))


def by_blocks(function: Callable[[Tensor], Tensor], matrix: Rows) -> Tensor:
    """A function's values for each row."""
    return torch.cat([function(matrix[rows]) for rows in row_blocks(matrix)])


def some_rows(matrix: Rows) -> slice:
    """Evenly spaced rows that are few enough to hold: all of them, up to 8 million values."""
    return slice(None, None, max(1, -(-len(matrix) * matrix.shape[1] // (2 * _BLOCK))))
