"""The labels that a head learns from, kept sparse."""

from dataclasses import dataclass

import numpy as np
import torch
from scipy import sparse
from torch import Tensor


@dataclass(frozen=True)
class Targets:
    """``(N, classes)`` labels, of which indexing gives some rows as a dense tensor.

    For one label a sample those are booleans: its class, or all those that it could be. For tags they are floats: 0, 1,
    or NaN for unknown.

    Attributes:
        marks: Each sample's class, possible classes, or tags.
        is_exclusive: Whether just one class is true of a sample.
        unknown: The tags that are neither true nor false, if there are any.
    """

    marks: sparse.csr_array
    is_exclusive: bool
    unknown: sparse.csr_array | None = None

    @classmethod
    def of(cls, labels: sparse.csr_array, unknown: sparse.csr_array | None, activation: str) -> 'Targets':
        """From a table's sparse booleans, for a ``'softmax'`` or a ``'sigmoid'`` head."""
        if activation == 'sigmoid':
            return cls(labels, False, unknown)
        return cls(labels if unknown is None else labels + unknown, True)

    @classmethod
    def from_dense(cls, targets: Tensor) -> 'Targets':
        """From what indexing gives."""
        unknown = sparse.csr_array(targets.isnan().numpy()) if targets.isnan().any() else None
        return cls(sparse.csr_array((targets > 0).numpy()), targets.dtype == torch.bool, unknown)

    @property
    def shape(self) -> tuple[int, int]:
        """The samples and the classes."""
        return self.marks.shape

    @property
    def members(self) -> 'Targets':
        """The marks alone, so that indexing gives booleans for tags too."""
        return Targets(self.marks, True)

    @property
    def has_unknown(self) -> bool:
        """Whether some label is coarse, or some tag is not known."""
        return bool(self.marks_a_sample().max() > 1) if self.is_exclusive else self.unknown is not None

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, rows: slice | Tensor) -> Tensor:
        part = self.take(rows)
        marks = torch.from_numpy(part.marks.toarray())
        if self.is_exclusive:
            return marks
        if part.unknown is None:
            return marks.float()
        return marks.float().masked_fill_(torch.from_numpy(part.unknown.toarray()), torch.nan)

    def take(self, rows: slice | Tensor | np.ndarray) -> 'Targets':
        """Some of the samples."""
        index = rows.numpy(force=True) if isinstance(rows, Tensor) else rows
        return Targets(self.marks[index], self.is_exclusive, None if self.unknown is None else self.unknown[index])

    def of_classes(self, classes: np.ndarray) -> 'Targets':
        """Some of the columns."""
        unknown = None if self.unknown is None else self.unknown[:, classes]
        return Targets(self.marks[:, classes], self.is_exclusive, unknown)

    def marks_a_sample(self) -> np.ndarray:
        """``(N,)``. With one label a sample, more than 1 is a coarse label."""
        return self.marks.sum(axis=1)

    def counts(self) -> Tensor:
        """``(classes,)`` samples a class. A coarse label counts as equal parts of its possible classes."""
        shares = 1 / np.maximum(self.marks_a_sample(), 1) if self.is_exclusive else np.ones(len(self))
        return torch.from_numpy(shares @ self.marks).float()

    def expected(self) -> Tensor:
        """All of them, from 0 to 1. A coarse label is shared equally, and an unknown tag gets its usual share."""
        values = self[:].float()
        if self.is_exclusive:
            return values / values.sum(1, keepdim=True)
        return values.where(~values.isnan(), values.nanmean(0).nan_to_num())

    def for_loss(self, rows: Tensor) -> Tensor:
        """Some rows as the losses take them: 0, 1, and NaN for an unknown tag or a coarse label's possible classes."""
        values = self[rows]
        if not self.is_exclusive:
            return values
        return values.float().masked_fill(values & (values.sum(1, keepdim=True) > 1), torch.nan)
