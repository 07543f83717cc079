"""What a model keeps of its samples, so that it knows their scenes again."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TypedDict

import numpy as np
import torch
from scipy import sparse
from torch import Tensor

from hcl_mm.samples.contents import as_numbers, content_ids, group_ids
from hcl_mm.samples.looks import LOOK, blank_looks, photo_keys, read_looks
from hcl_mm.samples.table import SampleTable

REVEALS = (
    "A photo's scene signature holds its labels, its capture time, digests of its content, camera and group, the "
    'shares of 216 colours, and the strengths of 135 coarse patterns without their positions, so it can confirm that a '
    'given photo or a near copy was used, but no photo can be rebuilt from it.'
)
LabelSet = tuple[str, ...]


class SignaturesRecord(TypedDict):
    """:class:`Signatures` as checkpoints hold them. ``looks`` has a row of bytes for each distinct photo, in order."""

    photos: Tensor
    groups: Tensor
    labels: Tensor
    label_sets: list[list[str]]
    looks: Tensor | None


@dataclass(frozen=True, eq=False)
class Signatures:
    """All that scenes are found by, with a row for each sample.

    Attributes:
        photos: ``(N,)`` digests of the whole photos, clips or feature rows.
        groups: ``(N,)`` digests of the groups; 0 for none.
        labels: ``(N,)`` positions in ``label_sets``.
        label_sets: The most specific class names of a sample. A coarse label is all the classes that it could be.
        looks: ``(N,)`` of the type :data:`LOOK`; None for feature rows, or where looks are not to count.
    """

    photos: np.ndarray
    groups: np.ndarray
    labels: np.ndarray
    label_sets: tuple[LabelSet, ...]
    looks: np.ndarray | None

    @classmethod
    def of(cls, table: SampleTable, by_looks: bool = True) -> 'Signatures':
        """Of samples with or without labels. Without ``by_looks`` they tell only copies and groups."""
        if table.items is None or table.contents is not None:
            photos = content_ids(table)
        else:
            photos = as_numbers(photo_keys(table.items))
        looks = read_looks(table.items) if by_looks and table.items is not None else None
        return cls(photos, group_ids(table), *numbered(_label_names(table)), looks)

    def __len__(self) -> int:
        return len(self.photos)

    @property
    def has_labels(self) -> bool:
        """Whether any sample has one."""
        return any(self.label_sets)

    def take(self, rows: Sequence[int] | np.ndarray) -> 'Signatures':
        """Some of the rows, by position or by ``(N,)`` booleans."""
        rows = np.arange(len(self))[rows]
        used, labels = np.unique(self.labels[rows], return_inverse=True)
        label_sets = tuple(self.label_sets[position] for position in used)
        looks = None if self.looks is None else self.looks[rows]
        return Signatures(self.photos[rows], self.groups[rows], labels, label_sets, looks)

    def followed_by(self, other: 'Signatures') -> 'Signatures':
        """These rows, and then some others, over any classes."""
        both = (self, other)
        positions, label_sets = numbered([*self.label_sets, *other.label_sets])
        looks = None
        if self.looks is not None or other.looks is not None:
            looks = np.concatenate([blank_looks(len(part)) if part.looks is None else part.looks for part in both])
        return Signatures(
            photos=np.concatenate([self.photos, other.photos]),
            groups=np.concatenate([self.groups, other.groups]),
            labels=positions[np.concatenate([self.labels, other.labels + len(self.label_sets)])],
            label_sets=label_sets,
            looks=looks,
        )

    def renamed(self, new_names: Mapping[str, str]) -> 'Signatures':
        """With some classes renamed or merged."""
        renamed = [tuple(sorted({new_names.get(name, name) for name in names})) for names in self.label_sets]
        positions, label_sets = numbered(renamed)
        return replace(self, labels=positions[self.labels], label_sets=label_sets)

    def without_labels(self) -> 'Signatures':
        """As if no sample had one."""
        return replace(self, labels=np.zeros_like(self.labels), label_sets=((),))

    def to_record(self) -> SignaturesRecord:
        """Plain data, which loads with ``weights_only``."""
        looks = None
        if self.looks is not None:
            first_rows = np.unique(self.photos, return_index=True)[1]
            looks = torch.from_numpy(self.looks[first_rows].view(np.uint8).reshape(-1, LOOK.itemsize))
        return SignaturesRecord(
            photos=torch.tensor(self.photos),
            groups=torch.tensor(self.groups),
            labels=torch.tensor(self.labels),
            label_sets=[list(names) for names in self.label_sets],
            looks=looks,
        )

    @classmethod
    def from_record(cls, record: SignaturesRecord) -> 'Signatures':
        """The reverse of :meth:`to_record`."""
        photos = record['photos'].numpy()
        looks = None
        if record['looks'] is not None:
            looks = np.frombuffer(record['looks'].numpy().tobytes(), LOOK)[np.unique(photos, return_inverse=True)[1]]
        label_sets = tuple(map(tuple, record['label_sets']))
        return cls(photos, record['groups'].numpy(), record['labels'].numpy(), label_sets, looks)


def numbered(label_sets: Sequence[LabelSet]) -> tuple[np.ndarray, tuple[LabelSet, ...]]:
    """Each one's position among the distinct ones, and those."""
    positions: dict[LabelSet, int] = {}
    numbers = [positions.setdefault(names, len(positions)) for names in label_sets]
    return np.array(numbers, np.int64), tuple(positions)


def _label_names(table: SampleTable) -> list[LabelSet]:
    if not table.classes or not len(table):
        return [()] * len(table)
    marks = table.labels if table.single_label else table.most_specific()
    if table.single_label and table.unknown is not None:
        marks = marks + table.unknown
    marks = sparse.csr_array(marks > 0)
    rows = [columns.tobytes() for columns in np.split(marks.indices, marks.indptr[1:-1])]
    classes = np.array(table.classes, object)
    names = {row: tuple(sorted(map(str, classes[np.frombuffer(row, marks.indices.dtype)]))) for row in set(rows)}
    return [names[row] for row in rows]
