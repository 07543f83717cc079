"""The table of samples that every source becomes, and every command reads."""

import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy import sparse

from hcl_mm.errors import HclError, listing, quote
from hcl_mm.formats.annotated import Annotations
from hcl_mm.formats.features.matching import matched_features
from hcl_mm.hierarchy.hierarchy import Hierarchy, index_rows
from hcl_mm.samples.item import Item
from hcl_mm.samples.unused import NO_BOX, Unused

if TYPE_CHECKING:
    from pandas import DataFrame

# A label at an inner node is a class of its own, so that nothing below it is true; or it leaves unknown what is below
# it; or that, and a sample with anything unknown is skipped.
INNER_LABELS = ('class', 'unknown', 'skip')
DETECTION = 'detection'  # the column with a detector's name for each box
_LISTS = ('ids', 'items', 'groups', 'splits', 'reasons', 'places', 'visits')
_ARRAYS = ('labels', 'features', 'contents', 'scenes', 'parts')


@dataclass(frozen=True)
class SampleTable:
    """A row for each sample. A field that is None says nothing about any row.

    Attributes:
        source: The file or folder, for messages.
        ids: Each sample's name, as the user wrote it.
        classes: The columns of ``labels``.
        labels: Sparse ``(N, classes)`` booleans.
        hierarchy: A hierarchy that holds the classes.
        items: Each sample's image, box or clip, if they are pictures.
        features: ``(N, D)``, dense or sparse, if they are rows of numbers.
        feature_names: The names of those columns.
        nominal_columns: The columns of a table that gave a feature for each of their values.
        unknown: Like ``labels``: the classes that are neither true nor false.
        single_label: Whether just one class is true of a sample: its label, or else one of its unknown classes.
        groups: Each sample's patient, camera or source.
        visits: The name of the visit that it gets one answer with.
        splits: Its ``'train'``, ``'val'`` or ``'test'``.
        scenes: Samples with the same number stay on one side of a hold-out.
        parts: Its tenth of the training data, which decides when it is held out.
        columns: The user's other columns, with the index of their DataFrame.
        places: Its file and line, for messages.
        reasons: Why it cannot be used, or None.
        unused: What else the source had, and why it is no row here.
        origin: For a part of a data set: a digest of the whole one's ids.
        contents: Each sample's digest, once it is known.
    """

    source: str
    ids: list[str]
    classes: tuple[str, ...]
    labels: sparse.csr_array
    hierarchy: Hierarchy | None = None
    items: list[Item] | None = None
    features: Any = None
    feature_names: tuple[str, ...] | None = None
    nominal_columns: tuple[str, ...] = ()
    unknown: sparse.csr_array | None = None
    single_label: bool = False
    groups: list[str | None] | None = None
    visits: list[str | None] | None = None
    splits: list[str] | None = None
    scenes: np.ndarray | None = None
    parts: np.ndarray | None = None
    columns: 'DataFrame | None' = None
    places: list[str] | None = None
    reasons: list[str | None] | None = None
    unused: tuple[Unused, ...] = ()
    origin: str | None = None
    contents: np.ndarray | None = None

    @classmethod
    def unlabelled(cls, source: str, ids: list[str], **fields: Any) -> 'SampleTable':
        """A table with no classes."""
        return cls(source, ids, (), sparse.csr_array((len(ids), 0), dtype=bool), **fields)

    @classmethod
    def as_written(cls, annotations: Annotations) -> 'SampleTable':
        """What a reader returned, with a class for each spelling of a label. No ancestor is added yet."""
        names = tuple(sorted(annotations.label_names()))
        positions = {name: position for position, name in enumerate(names)}

        def as_matrix(rows: list[list[str]]) -> sparse.csr_array:
            return index_rows([[positions[name] for name in row] for row in rows], len(names))

        items = None
        if annotations.files is not None:
            boxes = annotations.boxes or [None] * len(annotations.files)
            items = list(map(Item, annotations.files, boxes))
        return cls(
            source=annotations.source,
            ids=annotations.ids,
            classes=names,
            labels=as_matrix(annotations.labels),
            items=items,
            features=annotations.features,
            feature_names=annotations.feature_names,
            nominal_columns=annotations.nominal_columns,
            unknown=as_matrix(annotations.unknown or []) if any(annotations.unknown or ()) else None,
            groups=annotations.groups,
            splits=annotations.splits,
            places=None if annotations.lines is None else list(map(annotations.place, range(len(annotations.ids)))),
            unused=tuple(Unused(*entry) for entry in annotations.unused),
        )

    @classmethod
    def from_annotations(
        cls,
        annotations: Annotations,
        hierarchy: Hierarchy | None = None,
        classes: Sequence[str] | None = None,
        single_label: bool = False,
        inner_labels: str = 'class',
    ) -> 'SampleTable':
        """Match each label to a class."""
        if hierarchy is None and annotations.taxonomy is not None:
            hierarchy = Hierarchy.from_taxonomy(annotations.taxonomy)
        written = cls.as_written(annotations)
        wants_lowest = classes is None and single_label and inner_labels != 'class'
        classes = classes or annotations.classes
        if classes is None and hierarchy is not None:
            classes = [hierarchy.names[leaf] for leaf in hierarchy.leaves] if single_label else hierarchy.names
        classes = tuple(classes or written.classes)
        if not classes:
            raise HclError(f'{annotations.source}: no sample has a label. Check the file.')
        tree = hierarchy or Hierarchy.flat(classes)
        table = replace(written.matched(tree), hierarchy=hierarchy)
        return table.fitted(lowest(classes, tree) if wants_lowest else classes, single_label, inner_labels)

    def matched(self, tree: Hierarchy) -> 'SampleTable':
        """With each written label at its node of ``tree``. One that matches no node is refused."""
        table = self.in_use()
        unmatched = [column for column, name in enumerate(table.classes) if not tree.has(name)]
        rows = table.marks()[:, unmatched].nonzero()[0]
        nodes = tree.indices(table.classes, table.place(rows.min()) if len(rows) else '')
        return replace(table._with_columns(tree.names, nodes), hierarchy=tree)

    def renamed(self, names: Mapping[str, str]) -> 'SampleTable':
        """With some classes under new names. Classes that get the same name become one."""
        new_names = [names.get(name, name) for name in self.classes]
        positions = {name: position for position, name in enumerate(dict.fromkeys(new_names))}
        return self._with_columns(tuple(positions), [positions[name] for name in new_names])

    def in_use(self) -> 'SampleTable':
        """Without the classes that no sample has."""
        columns = np.unique(self.marks().indices)
        unknown = None if self.unknown is None else self.unknown[:, columns]
        classes = tuple(self.classes[column] for column in columns)
        return replace(self, classes=classes, labels=self.labels[:, columns], unknown=unknown)

    def marks(self) -> sparse.csr_array:
        """The classes that are true of each sample, or may be."""
        return self.labels if self.unknown is None else sparse.csr_array(self.labels + self.unknown)

    def _with_columns(self, classes: Sequence[str], columns: Sequence[int]) -> 'SampleTable':
        moves = index_rows([[column] for column in columns], len(classes))
        unknown = None if self.unknown is None else sparse.csr_array(self.unknown @ moves)
        return replace(self, classes=tuple(classes), labels=sparse.csr_array(self.labels @ moves), unknown=unknown)

    def fitted(self, classes: Sequence[str], single_label: bool, inner_labels: str) -> 'SampleTable':
        """With a column for each of ``classes``. With one label a sample, those without any are left out."""
        if inner_labels not in INNER_LABELS:
            raise HclError(f'inner_labels={inner_labels!r} must be one of {listing(INNER_LABELS)}.')
        if single_label and not self.has_label().all():
            return self.labelled().fitted(classes, single_label, inner_labels)
        tree = self.hierarchy or Hierarchy.flat(self._with(classes))
        nodes = self.over(tree)
        columns = tree.indices(classes, f'the classes of {self.source}')
        ends = nodes.most_specific()
        to_nodes = index_rows([[column] for column in columns], len(tree))
        unknown = sparse.csr_array(ends.shape, dtype=bool) if nodes.unknown is None else nodes.unknown
        if inner_labels != 'class':
            unknown = (unknown + ends @ tree.closure.T) > nodes.labels
        labels = nodes.labels[:, columns]
        unknown = sparse.csr_array(unknown)[:, columns]

        def refuse(rows: np.ndarray, problem: str) -> None:
            for row in rows[:1].tolist():
                names = [tree.names[end] for end in ends[[row]].indices]
                facts = dict(id=quote(self.ids[row]), names=listing(names), count=len(names))
                raise HclError(f'{self.place(row)}: {problem.format(**facts)}')

        # A label that is no class is fine only as the ancestor of one that is true or unknown.
        refuse(
            (ends > tree.close((labels + unknown) @ to_nodes)).nonzero()[0],
            f'{{names}} is not among the {len(classes)} classes. Add it to classes=, or correct the label; or, if it '
            "stands for any of the classes below it, set inner_labels='unknown'.",
        )
        if single_label:  # a label that is one of the classes is that class, whatever is below it
            labels = sparse.csr_array(ends[:, columns])
            refuse(
                np.flatnonzero((np.diff(ends.indptr) > 1) | (np.diff((labels + unknown).indptr) == 0)),
                '{id} has {count} labels, where one is needed. Mend it, or set multi_label=True for a sigmoid head.',
            )
            unknown = sparse.csr_array(unknown.multiply((np.diff(labels.indptr) == 0)[:, None]) > 0)
        labels.sort_indices()
        kept = unknown if unknown.count_nonzero() else None
        return replace(self, classes=tuple(classes), labels=labels, unknown=kept, single_label=single_label)

    def _with(self, classes: Sequence[str]) -> list[str]:
        present = Hierarchy.flat(self.classes)
        return [*self.classes, *(name for name in classes if not present.has(name))]

    @cached_property
    def files(self) -> list[str] | None:
        """Each item's file, where all have one."""
        files = [item.file for item in self.items or () if item.file]
        return files if self.items is not None and len(files) == len(self) else None

    @property
    def has_boxes(self) -> bool:
        """Whether any sample is a box in a photo."""
        return any(item.box for item in self.items or ())

    @property
    def shows_boxes(self) -> bool:
        """Whether its photos were searched for boxes, even if none was found."""
        return self.has_boxes or NO_BOX in (self.reasons or ()) or DETECTION in getattr(self.columns, 'columns', ())

    def __len__(self) -> int:
        return len(self.ids)

    def labelled(self) -> 'SampleTable':
        """The samples that have a label, of any depth."""
        rows = np.flatnonzero(self.has_label())
        if not len(rows):
            raise HclError(f'{self.source}: no sample has a label. Check the file.')
        return self if len(rows) == len(self) else replace(self.take(rows), origin=self.origin)

    def has_label(self) -> np.ndarray:
        """``(N,)`` booleans: whether anything is known of a sample."""
        is_labelled = np.diff(self.labels.indptr) > 0
        if self.unknown is not None:
            unknown_counts = np.diff(self.unknown.indptr)
            is_labelled |= (unknown_counts > 0) & (self.single_label | (unknown_counts < len(self.classes)))
        return is_labelled

    def most_specific(self) -> sparse.csr_array:
        """Of labels that are closed among the classes, those with no label below them."""
        if self.hierarchy is None:
            return self.labels
        nodes = self.hierarchy.indices(self.classes)
        closure = self.hierarchy.closure[nodes][:, nodes]
        return sparse.csr_array(self.labels.astype(np.int32) @ closure.astype(np.int32) == 1)

    def counts(self) -> np.ndarray:
        """Samples a class. One whose single label is unknown counts as equal parts of those that it could be."""
        counts = self.labels.sum(axis=0).astype(float)
        if self.single_label and self.unknown is not None:
            counts += self.unknown.T @ (1 / np.maximum(self.unknown.sum(axis=1), 1))
        return counts

    def targets(self, rows: np.ndarray | list[int]) -> np.ndarray:
        """Dense ``(rows, classes)`` float32: 1, 0, and NaN for unknown."""
        targets = self.labels[rows].toarray().astype(np.float32)
        return targets if self.unknown is None else np.where(self.unknown[rows].toarray(), np.float32('nan'), targets)

    def whole_digest(self) -> str:
        """The same for all the parts of one data set, under whatever name its file goes."""
        return self.origin or self._digest_of_ids

    @cached_property
    def _digest_of_ids(self) -> str:
        return hashlib.sha256(ascii(self.ids).encode()).hexdigest()

    def place(self, row: int) -> str:
        """The start of a message about a sample."""
        return (self.places and self.places[row]) or f'{self.source}, sample {quote(self.ids[row])}'

    def take(self, rows: Sequence[int] | np.ndarray) -> 'SampleTable':
        """The samples at some positions."""
        rows = np.asarray(rows, np.int64)
        fields: dict[str, Any] = {}
        for name in (*_LISTS, *_ARRAYS):
            if (values := getattr(self, name)) is not None:
                fields[name] = values[rows] if name in _ARRAYS else [values[row] for row in rows.tolist()]
        unknown = None if self.unknown is None or not self.unknown[rows].nnz else self.unknown[rows]
        columns = None if self.columns is None else self.columns.iloc[rows]
        return replace(self, **fields, unknown=unknown, columns=columns, origin=self.whole_digest())

    def is_in(self, split: str) -> np.ndarray:
        """``(N,)`` booleans. Without splits, every sample is for training."""
        return np.array(self.splits or ['train'] * len(self), str) == split

    def of_split(self, split: str) -> 'SampleTable':
        """One split's samples, with nothing unused."""
        return replace(self.take(np.flatnonzero(self.is_in(split))), unused=())

    def with_reason(self, is_affected: np.ndarray | Sequence[bool], reason: str) -> 'SampleTable':
        """Some rows get a reason not to be used, unless they have one already."""
        reasons = self.reasons or [None] * len(self)
        return replace(self, reasons=[old or (reason if is_new else None) for old, is_new in zip(reasons, is_affected)])

    def used(self) -> 'SampleTable':
        """The rows that have no reason against them. The others move to ``unused``."""
        if not any(self.reasons or ()):
            return self
        reasons = self.reasons or []
        unused = [Unused(self.name_of(row), reason) for row, reason in enumerate(reasons) if reason]
        kept = self.take([row for row, reason in enumerate(reasons) if not reason])
        return replace(kept, reasons=None, unused=(*self.unused, *unused), origin=self.origin)

    def without(self, is_affected: np.ndarray | Sequence[bool], reason: str) -> 'SampleTable':
        """With some rows moved to ``unused``."""
        return self.with_reason(is_affected, reason).used()

    def name_of(self, row: int) -> str:
        """A sample's id, with its box."""
        box = self.items and self.items[row].box
        return f'{self.ids[row]}, box {tuple(box)}' if box else self.ids[row]

    def followed_by(self, *others: 'SampleTable') -> 'SampleTable':
        """These samples and then some of the same kind, over all their classes. Scenes have to be found anew."""
        if not others:
            return self
        classes = tuple(dict.fromkeys(chain(self.classes, *(other.classes for other in others))))
        positions = {name: position for position, name in enumerate(classes)}
        tables = [
            table._with_columns(classes, [positions[name] for name in table.classes]) for table in (self, *others)
        ]
        fields: dict[str, Any] = {'contents': None, 'scenes': None, 'parts': None}
        for name in _LISTS:
            if any(getattr(table, name) is not None for table in tables):
                fields[name] = list(
                    chain.from_iterable(getattr(table, name) or [None] * len(table) for table in tables)
                )
        fields['labels'] = sparse.csr_array(sparse.vstack([table.labels for table in tables]))
        if any(table.unknown is not None for table in tables):
            fields['unknown'] = sparse.csr_array(sparse.vstack([table.marks() > table.labels for table in tables]))
        if any(sparse.issparse(table.features) for table in tables):
            fields['features'] = sparse.csr_array(sparse.vstack([sparse.csr_array(table.features) for table in tables]))
        elif self.features is not None:
            fields['features'] = np.concatenate([table.features for table in tables])
        if any(table.columns is not None for table in tables):
            fields['columns'] = _stacked_columns(tables)
        unused = tuple(chain.from_iterable(table.unused for table in tables))
        return replace(self, **fields, classes=classes, unused=unused)

    def with_features(self, names: Sequence[str] | None) -> 'SampleTable':
        """With these features in this order, where both sides have names."""
        if not names or not self.feature_names or tuple(names) == self.feature_names:
            return self
        features = matched_features(self.features, self.feature_names, self.nominal_columns, names, self.source)
        return replace(self, features=features, feature_names=tuple(names), contents=None)

    def repeated(self, times: int) -> 'SampleTable':
        """Each sample several times."""
        return self if times == 1 else replace(self.take(np.tile(np.arange(len(self)), times)), origin=self.origin)

    def known(self) -> 'SampleTable':
        """The samples of which nothing is unknown."""
        rows = np.arange(len(self)) if self.unknown is None else np.flatnonzero(np.diff(self.unknown.indptr) == 0)
        if not len(rows):
            raise HclError(f"{self.source}: no sample is labelled in full. Label some, or set inner_labels='unknown'.")
        return self.take(rows) if len(rows) < len(self) else self

    def over(self, hierarchy: Hierarchy, nodes: Sequence[int] | None = None) -> 'SampleTable':
        """With a column for each node of ``hierarchy``, closed under ancestors."""
        nodes = hierarchy.indices(self.classes, f'the classes of {self.source}') if nodes is None else nodes
        to_nodes = index_rows([[node] for node in nodes], len(hierarchy))
        labels = hierarchy.close(self.labels @ to_nodes)
        unknown = None
        if self.unknown is not None:
            under = sparse.csr_array(self.unknown.astype(np.int32) @ (to_nodes @ hierarchy.closure).astype(np.int32))
            if self.single_label:  # a node above all that a sample could be is true
                certain = under.copy()
                certain.data = under.data == np.repeat(self.unknown.sum(axis=1), np.diff(under.indptr))
                labels = hierarchy.close(labels + certain)
            unknown = sparse.csr_array((under > 0) > labels)
        return replace(
            self, classes=hierarchy.names, labels=labels, hierarchy=hierarchy, unknown=unknown, single_label=False
        )


def _stacked_columns(tables: Sequence[SampleTable]) -> 'DataFrame':
    import pandas

    frames = [pandas.DataFrame(index=range(len(table))) if table.columns is None else table.columns for table in tables]
    return pandas.concat(frames)


def lowest(classes: Sequence[str], hierarchy: Hierarchy) -> tuple[str, ...]:
    """The classes that have no other below them."""
    nodes = hierarchy.indices(classes)
    return tuple(
        name for name, count in zip(classes, hierarchy.closure[sorted(set(nodes))].sum(axis=0)[nodes]) if count == 1
    )


def check_alike(first: SampleTable, second: SampleTable) -> None:
    """Refuse two parts of a data set whose hierarchies or feature columns differ."""
    if first.hierarchy and second.hierarchy and (different := first.hierarchy.differences(second.hierarchy)):
        raise HclError(
            f'{second.source}: its hierarchy differs from that of {first.source}, at {listing(different)}. '
            'Give both files the same one.'
        )
    if first.features is not None and second.features is not None:
        names = first.feature_names, second.feature_names
        if first.features.shape[1] != second.features.shape[1] or (all(names) and names[0] != names[1]):
            raise HclError(
                f'{second.source}: its features are not those of {first.source}. Give both the same columns.'
            )
