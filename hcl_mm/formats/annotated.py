"""What the readers of labelled data return."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import chain, compress
from typing import Any

import numpy as np

from hcl_mm.errors import HclError, listing, quote, warn
from hcl_mm.formats.annotations.layout import Layout
from hcl_mm.formats.boxes import Rectangle
from hcl_mm.formats.taxonomy.taxonomy import Taxonomy
from hcl_mm.io.boxes import Box

SPLITS = ('train', 'val', 'test')
Unused = list[tuple[str, str]]  # an input as the user wrote it, and the reason: a fixed phrase, then perhaps ': detail'
_PER_SAMPLE = (
    'ids', 'labels', 'lines', 'files', 'unknown', 'groups', 'splits', 'is_labelled', 'positions', 'boxes', 'rectangles',
)  # fmt: skip
_FORMAT_PHRASES = {'folder': 'a folder a class', 'coco': 'COCO', 'arff': 'ARFF', 'npz': 'arrays'}
_SPLIT_NAME = re.compile(
    r'(?:[a-z]+[\W_])?(?:(train(?:ing|val)?)|(val(?:id|idate|idation)?|dev|eval)|(test(?:ing)?|holdout))'
    r'(?:[\W_]?(?:\d+|set|data|images|imgs|split|dir|folder|mini|small|large))?'
)


def split_named(name: str) -> str | None:
    """The split that a folder or a cell names, as ``Training``, ``valid`` and ``test_set`` do."""
    match = _SPLIT_NAME.fullmatch(name.casefold())
    return SPLITS[(match.lastindex or 1) - 1] if match else None


def marked_names(marks: np.ndarray, names: Sequence[str]) -> list[list[str]]:
    """The names that each row of booleans marks. Equal rows share one list.

    Args:
        marks: ``(N, C)``.
        names: One for each column.
    """
    packed = np.ascontiguousarray(np.packbits(marks, axis=1))
    _, first, position = np.unique(packed.view(f'V{packed.shape[1]}').ravel(), return_index=True, return_inverse=True)
    lists = [list(compress(names, marks[row].tolist())) for row in first]
    return list(map(lists.__getitem__, position.tolist()))


def first_repeat(ids: Sequence[str]) -> int:
    """The position of the first id that has stood before."""
    first_rows: dict[str, int] = {}
    return next(row for row, name in enumerate(ids) if first_rows.setdefault(name, row) != row)


@dataclass
class Annotations:
    """Labelled samples as a file gave them.

    Attributes:
        source: The file or folder, for messages.
        ids: A name for each sample.
        labels: Each sample's class names.
        classes: The class order, where the file states one.
        taxonomy: The hierarchy, where the file has one.
        lines: Each sample's line in the file, where it has lines.
        features: ``(N, D)`` float32, as an array or a SciPy CSR array; NaN is a missing value.
        feature_names: The names of those columns, where the file has them.
        nominal_columns: The columns of a table that gave a feature for each of their values.
        files: Each sample's image or clip.
        unknown: Each sample's classes that the file marks as neither true nor false, where it can.
        groups: Each sample's patient, camera or source, which no split may cut through, where the file has them.
        splits: Each sample's ``'train'``, ``'val'`` or ``'test'``, or nothing, where the file has splits.
        is_labelled: False for a sample that nobody has labelled yet. One that is said to have no class is labelled.
        positions: Each sample's row in its table or DataFrame, from 0.
        columns: The source's columns as text by header, but for its features, its boxes and its 0/1 classes.
        boxes: Each sample's box, where boxes are the samples; None for a photo that has none.
        rectangles: The boxes as the file states them, until the photos' sizes turn them into ``boxes``.
        visit_column: The column of the visits, if the source says that its labels hold for those and not for frames.
        has_boxes: Whether the source has boxes, be they the samples or not.
        ids_may_repeat: Whether several samples may name one file, as boxes always may.
        unused: What was found and is no sample.
        kind: ``'images'``, ``'clips'`` or ``'features'``.
        format: ``'folder'``, ``'table'``, ``'coco'``, ``'arff'`` or ``'npz'``.
        tool: What wrote the source, if its signature is known.
        folder: Where the files were looked for.
        layout: How the source was read.
    """

    source: str
    ids: list[str]
    labels: list[list[str]]
    classes: tuple[str, ...] | None = None
    taxonomy: Taxonomy | None = None
    lines: Sequence[int] | None = None
    features: Any = None
    feature_names: tuple[str, ...] | None = None
    nominal_columns: tuple[str, ...] = ()
    files: list[str] | None = None
    unknown: list[list[str]] | None = None
    groups: list[str | None] | None = None
    splits: list[str] | None = None
    is_labelled: list[bool] = field(default_factory=list)
    positions: list[int] | None = None
    columns: dict[str, list[str]] = field(default_factory=dict)
    boxes: list[Box | None] | None = None
    rectangles: list[Rectangle | None] | None = None
    has_boxes: bool = False
    visit_column: str | None = None
    ids_may_repeat: bool = False
    unused: Unused = field(default_factory=list)
    kind: str = 'images'
    format: str = 'table'
    tool: str | None = None
    folder: str | None = None
    layout: Layout = Layout()

    def __post_init__(self) -> None:
        if not self.ids:
            raise HclError(f'{self.source}: holds no sample. Check the path.')
        if '' in self.ids:
            raise HclError(f'{self.place(self.ids.index(""))}: the id is missing. Fill it in.')
        if self.boxes is None and not self.ids_may_repeat and len(set(self.ids)) < len(self.ids):
            row = first_repeat(self.ids)
            raise HclError(f'{self.place(row)}: the id {quote(self.ids[row])} repeats. Give each sample one row.')
        self.is_labelled = self.is_labelled or [True] * len(self.ids)

    @property
    def description(self) -> str:
        """How the source was read, in a line."""
        phrases = [f'written by {self.tool}' if self.tool else _FORMAT_PHRASES.get(self.format)]
        if self.format == 'folder' and not any(self.is_labelled):
            phrases = ['every file in the folder']
        if self.splits and not self.layout.split_column:
            phrases.append(f'splits from the folders: {listing(sorted(set(self.splits)))}')
        if self.visit_column:
            phrases.append(f'labels hold for the visits under {quote(self.visit_column)}')
        if self.boxes is not None:
            phrases.append('a sample a box')
        return '; '.join(filter(None, [*phrases, self.layout.describe()]))

    def label_names(self) -> set[str]:
        """The distinct names among the labels, true or unknown."""
        return set(chain.from_iterable(chain(self.labels, self.unknown or ())))

    def take(self, rows: Sequence[int]) -> 'Annotations':
        """Some of the samples."""
        lists: dict[str, Any] = {name: getattr(self, name) for name in _PER_SAMPLE}
        lists = {name: [values[row] for row in rows] for name, values in lists.items() if values is not None}
        columns = {header: [cells[row] for row in rows] for header, cells in self.columns.items()}
        features = None if self.features is None else self.features[list(rows)]
        return replace(self, **lists, columns=columns, features=features)

    def without(self, reasons: Mapping[int, str]) -> 'Annotations':
        """With some rows moved to ``unused``, each with its reason."""
        if not reasons:
            return self
        if len(reasons) == len(self.ids):
            raise HclError(f'{self.source}: no sample is left to use. {quote(self.ids[0])} {reasons[0]}.')
        rest = self.take([row for row in range(len(self.ids)) if row not in reasons])
        rest.unused = self.unused + [(self.ids[row], reason) for row, reason in sorted(reasons.items())]
        return rest

    def labelled(self) -> 'Annotations':
        """Without the rows that nobody has labelled, unless that is all of them, as in data to predict on."""
        reason = "has no label yet: if a blank means no class, give reading=dict(blank='false')"
        blank_rows = [row for row, is_labelled in enumerate(self.is_labelled) if not is_labelled]
        return self.without(dict.fromkeys(blank_rows, reason)) if any(self.is_labelled) else self

    def warn_of_unused(self) -> None:
        """A warning for each kind of reason, for callers that print no summary."""
        kinds: dict[str, Unused] = {}
        for name, reason in self.unused:
            kinds.setdefault(reason.partition(': ')[0], []).append((name, reason))
        for kind, entries in kinds.items():
            names = listing((name for name, _ in entries), 3)
            detail = entries[0][1].partition(': ')[2]
            warn(f'{self.source}: leaves out what {kind}, {len(entries):,} in all: {names}{detail and f" ({detail})"}.')

    def part(self, name: str | None, has_hierarchy: bool = True) -> 'Annotations':
        """One of the file's own splits.

        Args:
            name: The split; None for a file that has only one.
            has_hierarchy: Without one, the part's classes are those of all the splits.
        """
        present = list(filter(None, dict.fromkeys(self.splits or ())))
        if name is None:
            if len(present) > 1:
                raise HclError(f"{self.source}: holds the splits {listing(present)}. Choose one with part='train'.")
            return self
        if name not in present:
            raise HclError(f'{self.source}: has no split {quote(name)}, but {listing(present) or "none"}. Mend part=.')
        part = self.take([row for row, split in enumerate(self.splits or ()) if split == name])
        if not (has_hierarchy or self.taxonomy or self.classes):
            part.classes = tuple(sorted(set(chain.from_iterable(self.labels))))
        return part

    def renamed(self, names: Mapping[str, str]) -> 'Annotations':
        """With some labels read as others."""
        if not names:
            return self

        def rename(rows: list[list[str]]) -> list[list[str]]:
            distinct = {id(row): row for row in rows}  # samples that share a list still do
            renamed = {key: [names.get(name, name) for name in row] for key, row in distinct.items()}
            return [renamed[id(row)] for row in rows]

        classes = self.classes and tuple(dict.fromkeys(names.get(name, name) for name in self.classes))
        return replace(self, labels=rename(self.labels), unknown=self.unknown and rename(self.unknown), classes=classes)

    def place(self, row: int) -> str:
        """The start of a message about a sample."""
        if self.lines is not None:
            return f'{self.source}, line {self.lines[row]}'
        return f'{self.source}, sample {quote(self.ids[row]) if self.ids[row] else row}'
