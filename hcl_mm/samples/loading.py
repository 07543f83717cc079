"""All the labelled sources of a command as one table."""

import os
import warnings
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from hcl_mm.errors import HclError, listing
from hcl_mm.formats.annotated import Annotations
from hcl_mm.formats.annotations.layout import Layout
from hcl_mm.formats.options import NONE
from hcl_mm.formats.sources import applicable
from hcl_mm.formats.taxonomy.taxonomy import Taxonomy
from hcl_mm.hierarchy import Hierarchy, HierarchyLike, as_hierarchy
from hcl_mm.io.paths import existing_file
from hcl_mm.io.table_files import is_frame
from hcl_mm.io.text import text_encoding
from hcl_mm.samples.corrections import corrected, with_moved_classes, with_moved_files
from hcl_mm.samples.detected import with_detections
from hcl_mm.samples.features import check_hide_no_labels, with_same_features, with_training_values
from hcl_mm.samples.reading import Reading, open_taxonomy, split_reading
from hcl_mm.samples.sources import read_labelled_source
from hcl_mm.samples.table import SampleTable, check_alike
from hcl_mm.samples.trees import grown, rename_classes

# A folder, a label or feature file, a DataFrame, a pair of inputs and labels, or a list of several of those.
Data = Any
SPLIT_NAMES = {'train': 'training', 'val': 'validation', 'test': 'test'}
_OUR_COLUMNS = Layout(file_column='input', label_columns=['label'])


class Given(NamedTuple):
    """One source: the ``split`` that it was given as, what its reader returned, and its rows."""

    split: str
    annotations: Annotations
    table: SampleTable


class DataReader:
    """Reads labelled data. The tables that it gives have the labels as the user wrote them.

    Args:
        hierarchy: The taxonomy, unless the data has one.
        reading: What else the user has settled.
        earlier_classes: Those of an earlier model, by which a class that has moved is known.
        finds_files: False reads only the labels of a table.

    Attributes:
        given_names: The names of ``tree`` as it was given.
        given: The sources that were read last.
        description: How each file was read, a line each.
    """

    def __init__(
        self,
        hierarchy: HierarchyLike | None = None,
        reading: Reading | None = None,
        earlier_classes: Sequence[str] = (),
        finds_files: bool = True,
    ) -> None:
        self.reading = reading or Reading()
        self.earlier_classes = earlier_classes
        self.finds_files = finds_files
        self.given: list[Given] = []
        self.description: list[str] = []
        self.taxonomy: Taxonomy | None = None
        self.given_names: set[str] = set()
        self._hierarchy = hierarchy
        self._first_source: Any = None

    @cached_property
    def tree(self) -> Hierarchy | None:
        """The taxonomy that was given. Reading data adds the renames, and the classes that a labelling page added."""
        tree = self._open_tree(self._hierarchy)
        self.given_names = tree.spellings() if tree else set()
        return tree

    @property
    def inner_labels(self) -> str:
        """What a label at an inner node means."""
        return self.reading.inner_labels or ('class' if self.is_arff else 'unknown')

    @property
    def is_arff(self) -> bool:
        """ARFF's labels are tags over a whole hierarchy."""
        return any(source.annotations.format == 'arff' for source in self.given)

    @property
    def stated_classes(self) -> tuple[str, ...]:
        """The classes in order, where the training data lists them apart from its labels."""
        first = self.given[0].annotations
        if first.format == 'folder' and not self.reading.classes or self.given[0].table.has_boxes:
            return ()
        return tuple(dict.fromkeys(self.reading.renames.get(name, name) for name in first.classes or ()))

    def read(self, train: Data, val: Data = None, test: Data = None) -> SampleTable:
        """The data of a fit. ``train`` may hold the other splits, and its later sources correct all the others."""
        first, *corrections = _sources(train)
        self._first_source = first
        held = {split: data for split, data in (('val', val), ('test', test)) if data is not None}
        held = {
            split: data for split, data in held.items() if not (_is_path(data) and _is_path(first)) or data != first
        }
        sources = [('train', first), *((split, source) for split in held for source in _sources(held[split]))]
        sources += [('train', source) for source in corrections]
        table = self._joined(sources, self.tree, {'train', 'val', 'test'} - held.keys())
        table = with_training_values(table)
        if not self.reading.layout.feature_columns:
            check_hide_no_labels(table, self.reading.layout.nominal_columns or ())
        table = with_moved_classes(table, self.given, self.tree, self.earlier_classes)
        table = replace(table, hierarchy=self._hierarchy_of(table))
        table = rename_classes(table, self.reading.renames)
        if self.tree is not None:
            self.tree = table.hierarchy
        return table

    def read_split(self, data: Data, split: str, known: Hierarchy) -> SampleTable:
        """Data to score a model on. Of a source with splits of its own, the others are left out."""
        table = self._joined([(split, source) for source in _sources(data)], known, {split})
        return rename_classes(replace(table, hierarchy=None), self.reading.renames, known)

    def _open_tree(self, hierarchy: HierarchyLike | None) -> Hierarchy | None:
        if hierarchy is not None and not isinstance(hierarchy, str | Path):
            return as_hierarchy(hierarchy)
        _, layout, encoding = split_reading(self.reading.options)
        with text_encoding(encoding):
            self.taxonomy = open_taxonomy(
                hierarchy, layout, str(self.reading.classes or '') or None, self._first_labels
            )
        if self.taxonomy is None:
            return None
        self.description.append(f'{hierarchy}: {self.taxonomy.reading}.')
        return Hierarchy.from_taxonomy(self.taxonomy)

    def _first_labels(self) -> set[str]:
        """Those of the training data, read without a taxonomy."""
        if self._first_source is None:
            return set()
        with warnings.catch_warnings(action='ignore'):  # the reading that counts comes later
            (layout,) = self._layouts([self._first_source])
            return self._read_one(self._first_source, layout, set())[0].label_names()

    def _joined(self, sources: list[tuple[str, Any]], known: Hierarchy | None, splits: set[str]) -> SampleTable:
        """``splits`` are those that a source may bring beside the one that it is given as."""
        spellings = {*known.spellings(), *self.reading.renames} if known else set()
        self.given = []
        with text_encoding(self.reading.encoding):
            for (split, source), layout in zip(sources, self._layouts([source for _, source in sources])):
                annotations, table = self._read_one(source, layout, spellings)
                self.description.append(f'{source if _is_path(source) else table.source}: {annotations.description}.')
                table = _with_splits(table, split, splits if split == 'train' else {split}, not self.given)
                self.given.append(Given(split, annotations, table))
        self._check_kinds()
        self._match_features()
        tables = with_moved_files(self.given, self.reading.renames)
        if self.reading.boxes:
            tables = with_detections(tables, self.reading)
        self.given = [source._replace(table=table) for source, table in zip(self.given, tables)]
        return corrected(self.given)

    def _read_one(self, source: Any, layout: Layout, known: set[str]) -> tuple[Annotations, SampleTable]:
        reading = self.reading
        earlier = self.given[0].annotations if self.given else None
        crops = None if reading.boxes else reading.crops
        options: dict[str, Any] = dict(known=known, earlier=earlier, crops=crops, finds_files=self.finds_files)
        files = None if reading.is_remembered('files') else reading.files
        annotations, table = read_labelled_source(source, layout, files=files, **options)
        if files != reading.files and table.files and not any(map(os.path.exists, table.files)):
            annotations, table = read_labelled_source(source, layout, files=reading.files, **options)
        return annotations, table

    def _layouts(self, sources: list[Any]) -> list[Layout]:
        """Each option goes to the sources that it suits. One that suits none goes to the first, which refuses it."""
        layout = self.reading.layout
        if self.reading.classes:
            layout = replace(layout, names=str(existing_file(self.reading.classes).absolute()))
        if not layout.settled() or len(sources) == 1 and not self.reading.remembered:
            return [layout] * len(sources)

        def suited(wanted: Layout, source: Any) -> Layout:
            if isinstance(source, tuple) and is_frame(source[0]):
                source = source[0]
            return applicable(wanted, source) if _is_path(source) or is_frame(source) else wanted

        layouts = [suited(layout, source) for source in sources]
        is_ours = [_is_path(source) and suited(_OUR_COLUMNS, source) == _OUR_COLUMNS for source in sources]
        if not is_ours[0]:  # a table from a labelling page may still have the column that it corrects
            kept = [Layout(group=settled.group, no_label=settled.no_label) for settled in layouts]
            layouts = [plain if ours else settled for plain, settled, ours in zip(kept, layouts, is_ours)]
        used = {name for settled in layouts for name in settled.settled()} | self.reading.remembered
        idle = {name: value for name, value in layout.settled().items() if name not in used}
        return [Layout.of(layouts[0].settled() | idle), *layouts[1:]]

    def _check_kinds(self) -> None:
        first = self.given[0]
        are_boxes = [source.annotations.boxes is not None for source in self.given]
        for source, has_boxes in zip(self.given, are_boxes):
            kind = source.annotations.kind
            if kind != first.annotations.kind and _is_path_source(source) and _is_path_source(first):
                raise HclError(f'{source.table.source}: holds {kind}, and other data does not. Give all the same kind.')
            if (source.table.features is None) != (first.table.features is None):
                raise HclError(f'{source.table.source}: holds {kind}, and other data does not. Give all the same kind.')
            if (self.reading.crops or any(are_boxes)) and not has_boxes and not self.reading.boxes:
                raise self.reading.no_boxes_error(source.table.source)

    def _match_features(self) -> None:
        if self.given[0].table.features is None:
            return
        tables = with_same_features([source.table for source in self.given])
        self.given = [source._replace(table=table) for source, table in zip(self.given, tables)]
        for source in self.given[1:]:
            check_alike(_with_stated_tree(self.given[0]), _with_stated_tree(source))

    def _hierarchy_of(self, table: SampleTable) -> Hierarchy | None:
        """The given or implied taxonomy, with the classes that later sources add."""
        taxonomies = [source.annotations.taxonomy for source in self.given if source.annotations.taxonomy]
        tree = self.tree
        if tree is None and not taxonomies:
            return None
        names = set(table.in_use().classes) - self.reading.renames.keys()
        if tree is None:
            tree = Hierarchy.from_taxonomy(Taxonomy.joined(taxonomies))
            flat = [source for source in self.given if source is self.given[0] or source.annotations.format == 'folder']
            tops = chain.from_iterable(source.table.classes for source in flat if not source.annotations.taxonomy)
            tree = grown(tree, [name for name in tops if '/' not in name and name not in tree.names])
            tree = grown(tree, [name for name in sorted(names) if not tree.has(name) and not tree.nearest(name)])
        pages = [source for source in self.given if 'unusable' in source.annotations.columns]
        added = names.intersection(chain.from_iterable(source.table.classes for source in pages))
        return grown(tree, [name for name in sorted(added) if not tree.has(name)])


def _with_splits(table: SampleTable, split: str, allowed: set[str], is_first: bool) -> SampleTable:
    """A source that names one split, or none, is all of the split that it was given as.

    But a further source of training data may say that all its rows are held out.
    """
    named = set(table.splits or ())
    is_further = split == 'train' and not is_first
    if len(named) < 2 and not (is_further and named - {''}):
        return replace(table, splits=[split] * len(table))
    splits = [name or ('' if 'train' in named else 'train') for name in table.splits or ()]
    if split not in splits and not is_further:
        raise HclError(
            f'{table.source}: has the splits {listing(sorted(named - {""}))}, and no {split}. To use all of it, give '
            f'--split-column {NONE}.'
        )
    table = replace(table, splits=splits)
    table = _overruled(table, table.is_in(''), 'names no split')
    for other in sorted(SPLIT_NAMES.keys() - allowed):
        table = _overruled(table, table.is_in(other), f'is in the split {other}, which is not asked for')
    return table


def _overruled(table: SampleTable, is_affected: np.ndarray, reason: str) -> SampleTable:
    """Unlike a missing label, this reason stays when a later source corrects the row."""
    reasons = table.reasons or [None] * len(table)
    return replace(table, reasons=[reason if is_new else old for old, is_new in zip(reasons, is_affected)])


def _with_stated_tree(source: Given) -> SampleTable:
    """Only files of arrays state a whole hierarchy. A table's paths imply a part of one."""
    taxonomy = source.annotations.taxonomy
    if taxonomy is None or source.annotations.format == 'table':
        return source.table
    return replace(source.table, hierarchy=Hierarchy.from_taxonomy(taxonomy))


def _sources(data: Data) -> list[Any]:
    if isinstance(data, list) and not data:
        raise HclError('The list of data is empty. Give a folder, a label file or a DataFrame.')
    return data if isinstance(data, list) else [data]


def _is_path(source: Any) -> bool:
    return isinstance(source, str | os.PathLike)


def _is_path_source(source: Given) -> bool:
    """The kind of pictures in memory is not known."""
    return source.annotations.files is not None
