"""Each row's labels, from a column of names, a column a level or a column a class."""

import re
from collections.abc import Collection, Sequence
from dataclasses import replace
from itertools import chain
from typing import Any

import numpy as np

from hcl_mm.errors import HclError, listing, quote, warn
from hcl_mm.formats.annotated import first_repeat, marked_names
from hcl_mm.formats.annotations.cells import split_cells, whole_numbers
from hcl_mm.formats.annotations.layout import Layout
from hcl_mm.formats.annotations.opened import Opened
from hcl_mm.formats.annotations.separators import label_separator, path_separator
from hcl_mm.formats.headers import (
    MEDIA_FILE,
    MISSING_RANKS,
    NO_MARK,
    TICKS,
    are_marks,
    are_ranks,
    filled_levels,
    mark_of,
)
from hcl_mm.formats.options import NONE, choice_error, flag
from hcl_mm.formats.taxonomy.taxonomy import Taxonomy
from hcl_mm.io.tables import header_key

_SHARED = [
    'header',
    'file_column',
    'feature_columns',
    'nominal_columns',
    'names',
    'first_index',
    'split_column',
    'group',
]
OPTIONS_BY_ROLE = {
    'class_columns': [*_SHARED, 'class_columns', 'minus_one', 'blank', 'path_separator', 'no_label'],
    'level_columns': [*_SHARED, 'level_columns', 'row_per_label', 'blank', 'blank_names'],
}
_MARK_KEYS = ('confidence', 'present', 'presence', 'ispositive', 'value')
_NOTHING = ('nofinding', 'nofindings', 'nolabel', 'nolabels')
_MISSING = ('?', 'na', 'n/a', '#n/a', 'nan', 'null', 'unlabeled', 'unlabelled')
_BLANK = 2  # among the marks 1, 0 and -1


class LabelReader:
    """``true`` has each row's labels; equal rows share one list. ``layout`` gains what the cells settle."""

    def __init__(self, opened: Opened, layout: Layout, known: Collection[str], has_classes: bool) -> None:
        self.opened = opened
        self.layout = layout
        self.known = known
        self.has_classes = has_classes
        self.table = opened.table
        self.source = str(self.table.path)
        self.true: list[list[str]] = []
        self.is_labelled: list[bool] = []
        self.unknown: list[list[str]] | None = None
        self.unknown_rows: list[int] = []
        self._blanks = {''}
        self.classes: tuple[str, ...] | None = None
        self.taxonomy: Taxonomy | None = None
        self._unknown_label: list[str] = []  # the rows whose label is unknown have this very list

    def read(self, ids: Sequence[Any]) -> Sequence[int]:
        """Fill the attributes, and give the rows that stand for a sample. An id may be a file with its box."""
        if not self.layout.has_labels:
            self.true = [[]] * len(ids)
            self.is_labelled = [False] * len(ids)
            return range(len(ids))
        if columns := self.layout.columns(self.table, 'class_columns'):
            self.layout.allow(OPTIONS_BY_ROLE['class_columns'], self.source, '0/1 columns')
            self._read_matrix(columns)
            return range(len(ids))
        if columns := self.layout.columns(self.table, 'level_columns'):
            self.layout.allow(OPTIONS_BY_ROLE['level_columns'], self.source, 'a column a level')
            self._read_levels(columns)
        else:
            columns = self.table.find(self.layout.label_columns or [NONE], '--label-columns')
            self._read_cells(columns)
        rows_of_cells = zip(*(self.table.columns[column] for column in columns))
        self.is_labelled = [
            self.layout.blank == 'false' or bool(labels) or not self._blanks.issuperset(cells)
            for labels, cells in zip(self.true, rows_of_cells)
        ]
        self._settle_row_per_label(ids)
        rows = self._join_rows(ids) if self.layout.row_per_label else range(len(ids))
        kept = [row for row in rows if self.true[row] is not self._unknown_label]
        if not kept:
            raise HclError(f'{self.source}: no sample has a known label. Check --label-columns, --blank, --minus-one.')
        self.unknown_rows = [row for row in rows if self.true[row] is self._unknown_label]
        return kept

    def _settle(self, name: str, value: Any) -> Any:
        if getattr(self.layout, name) is None:
            self.layout = replace(self.layout, **{name: value})
        return getattr(self.layout, name)

    def _read_cells(self, columns: list[int]) -> None:
        cells = [self.table.columns[column] for column in columns]
        if len(columns) == 1:
            cells = [self._with_spilled_cells(columns[0])]
        distinct = dict.fromkeys(chain(*cells))
        if self.layout.separator is None:
            header = self.table.header[columns[0]]
            self._settle('separator', label_separator(distinct.keys() - {''}, header, self.opened, self.known))
        parsed = split_cells(distinct, self.layout.separator or NONE, self.source, self.known)
        names = dict.fromkeys(chain.from_iterable(parsed.values())).keys()
        minus_ones = self._minus_ones(names)
        dropped = self._no_labels(names) | minus_ones
        dropped |= self._find_gaps(names - dropped)
        nodes = self._nodes([name for name in names if name not in dropped])
        if '' in distinct and not any(name in self.known for name in names):
            nodes |= whole_numbers(nodes)
        for cell, cell_names in parsed.items():
            is_minus_one = len(cell_names) == 1 and cell_names[0] in minus_ones
            if (
                is_minus_one
                and self.layout.minus_one == 'unknown'
                or cell in self._blanks
                and self.layout.blank == 'unknown'
            ):
                parsed[cell] = self._unknown_label
            else:
                parsed[cell] = [nodes[name] for name in cell_names if name not in dropped]
        self.true = [parsed[cell] for cell in cells[0]]
        for further_cells in cells[1:]:
            self.true = [self._union(labels, parsed[cell]) for labels, cell in zip(self.true, further_cells)]

    def _union(self, first: list[str], second: list[str]) -> list[str]:
        if first and second:
            return list(dict.fromkeys(first + second))
        return second if first is self._unknown_label else first or second

    def _minus_ones(self, names: Collection[str]) -> set[str]:
        """The spellings of -1 among the labels, unless it is a class."""
        minus_ones = {'-1', '-1.0'}.intersection(names)
        if minus_ones and self.layout.minus_one is None:
            are_indices = all(re.fullmatch(r'-?\d+(\.0)?', name) for name in names)
            is_scale = are_indices and len(names) < 4 or '-2' in names
            is_class = '-1' in self.known or is_scale and not self.has_classes
            self._settle('minus_one', 'true' if is_class else 'unknown')
        return set() if self.layout.minus_one == 'true' else minus_ones

    def _no_labels(self, names: Collection[str]) -> set[str]:
        if absent := [name for name in self.layout.no_label or () if name not in names and name != NONE]:
            warn(f'{self.source}: has no label {listing(absent)}. Check --no-label.')
        nothing = [name for name in names if name[:2].lower() == 'no' and header_key(name) in _NOTHING]
        if nothing and self.layout.no_label is None and self.layout.path_separator is None:
            warn(f'{self.source}: {quote(nothing[0])} is read as a class. If not, give {flag("no_label", *nothing)}.')
        return set(self.layout.no_label or ()) - {NONE}

    def _find_gaps(self, names: Collection[str]) -> set[str]:
        """The names, such as ``NA``, that stand for a blank cell. Only the classes or a flag can tell."""
        stated = self.layout.blank_names or []
        gaps = sorted(
            name for name in names if name.lower() in _MISSING and name not in self.known and name not in stated
        )
        if NONE in stated or self.layout.no_label == [NONE]:
            gaps = []
        if gaps and not self.known:
            readings = f'If nobody has labelled those rows, give {flag("blank_names", *stated, *gaps)}'
            if self.layout.label_columns:
                readings += f'; if they have no class, {flag("no_label", *gaps)}'
            hint = f'{readings}; if it is a class, --blank-names none.'
            raise HclError(f'{self.source}: the label {listing(gaps)} may be a class or a gap. {hint}')
        if gaps:
            self.layout = replace(self.layout, blank_names=[*stated, *gaps])
        blanks = {*stated, *gaps} - {NONE}
        self._blanks |= blanks
        return blanks

    def _nodes(self, names: Sequence[str]) -> dict[str, str]:
        """Each label's node. If the labels are paths, this also builds the taxonomy that they imply."""
        if self.layout.path_separator is None:
            are_known = all(name in self.known for name in names)
            self._settle('path_separator', NONE if are_known else path_separator(names))
            if self.layout.path_separator != NONE and not self.known:
                warn(f'{self.source}: the labels are read as paths. If they are names, give --path-separator none.')
        mark = self.layout.path_separator or NONE
        if mark == NONE or not any(mark in name for name in names):
            return dict(zip(names, names))
        self.taxonomy = Taxonomy(self.source)
        nodes = {}
        for name in names:
            parts = [name] if name.startswith(mark) else name.removesuffix(mark).split(mark)
            nodes[name] = self.taxonomy.add_path([part.strip() for part in parts])
        return nodes

    def _with_spilled_cells(self, column: int) -> Sequence[str]:
        """Unquoted lists spill into the columns after the last header; they belong to the labels if those are last."""
        table = self.table
        width = max(position for position, name in enumerate(table.header) if name or position == column) + 1
        if width == len(table.header):
            return table.columns[column]
        if column + 1 == width and not all(table.columns[width]):
            return [(table.delimiter or '|').join(filter(None, row)) for row in zip(*table.columns[column:])]
        row = next((row for row, cells in enumerate(zip(*table.columns[width:])) if any(cells)), 0)
        raise HclError(f'{table.place(row)}: has more cells than the header. Name each column, and join labels with |.')

    def _read_levels(self, columns: list[int]) -> None:
        self.taxonomy = Taxonomy(self.source)
        headers = [self.table.header[column] for column in columns]
        ranks = are_ranks(headers)
        blank = self._unknown_label if self.layout.blank == 'unknown' else []
        names = set().union(*map(self.table.distinct, columns))
        gaps = self._find_gaps(names.difference(MISSING_RANKS) if ranks else names)
        self._blanks.update(MISSING_RANKS if ranks else ())
        labels: dict[tuple[str, ...], list[str]] = {}
        for row, cells in enumerate(zip(*(self.table.columns[column] for column in columns))):
            if cells not in labels:
                filled = ['' if cell in gaps else cell for cell in cells]
                levels = filled_levels(filled, ranks)
                path = [filled[level] for level in levels]
                node = self.taxonomy.add_path(path, self.table.place(row), [headers[level] for level in levels])
                labels[cells] = [node] if node else blank
            self.true.append(labels[cells])

    def _read_matrix(self, columns: list[int]) -> None:
        names = [self.table.header[column] for column in columns]
        if not self.opened.has_header or not all(names):
            choices = ['each class its name in a header', '--label-columns COLUMN']
            raise choice_error(self.table, 'a 0/1 column has no header', choices)
        dropped = self._no_labels(names)
        class_columns = {name: column for name, column in zip(names, columns) if name not in dropped}
        if not class_columns:
            raise HclError(f'{self.source}: --no-label leaves no class. Drop it.')
        marks = np.stack([self._marks(column) for column in class_columns.values()], 1)
        is_blank = marks == _BLANK
        is_minus = marks == -1
        is_labelled = ~is_blank.all(1) | (self.layout.blank == 'false')
        if dropped:
            is_labelled |= np.any([self._marks(c) != _BLANK for name, c in zip(names, columns) if name in dropped], 0)
        self.is_labelled = is_labelled.tolist()
        if is_minus.any() and self.layout.minus_one is None:
            meaning = self._settle('minus_one', 'unknown' if is_blank.any() or (marks == 0).any() else 'false')
            warn(f'{self.source}: -1 is read as {meaning}. Choose with --minus-one unknown, false or true.')
        self._settle('path_separator', NONE)
        self.classes = tuple(self._nodes(list(class_columns)).values())
        self.true = marked_names((marks == 1) | is_minus & (self.layout.minus_one == 'true'), self.classes)
        is_unknown = is_minus & (self.layout.minus_one == 'unknown') | is_blank & (self.layout.blank == 'unknown')
        if is_unknown.any():
            self.unknown = marked_names(is_unknown, self.classes)

    def _marks(self, column: int) -> np.ndarray:
        cells = self.table.columns[column]
        distinct = self.table.distinct(column)
        values = {cell: 1 if distinct <= TICKS else mark_of(cell) for cell in distinct}
        values |= dict.fromkeys(NO_MARK, _BLANK)
        if None in values.values():
            row = next(row for row, cell in enumerate(cells) if values[cell] is None)
            place = f'{self.table.place(row)}, column {quote(self.table.header[column])}'
            raise HclError(f'{place}: is {cells[row][:40]}. Write 0 or 1, or give --class-columns or --label-columns.')
        return np.fromiter(map(values.__getitem__, cells), np.int8, len(cells))

    def _settle_row_per_label(self, ids: Sequence[Any]) -> None:
        """It is certain with a column of confidences, or where many files each have several labels."""
        table = self.table
        sample_count = len(set(ids))
        has_repeats = sample_count < len(ids)
        column = table.column(_MARK_KEYS)
        label_columns = self.layout.label_columns
        if column is not None and label_columns and table.header[column] not in label_columns and not self.opened.tool:
            is_confidence = header_key(table.header[column]) == 'confidence'
            if table.distinct(column) and are_marks(table.distinct(column)) + is_confidence + has_repeats > 1:
                self._settle('mark_column', table.header[column])
        if self.layout.mark_column not in (None, NONE):
            self._settle('row_per_label', True)
        if self.layout.row_per_label is not None or not has_repeats or '' in ids or self.opened.rectangles is not None:
            return
        has_further_labels = len(set(zip(ids, map(id, self.true)))) - sample_count >= max(2, 0.1 * sample_count)
        if not (has_further_labels and (len(table.header) == 2 or MEDIA_FILE.fullmatch(ids[0]))):
            row = first_repeat(ids)
            hint = 'Give each sample one row, or give --row-per-label, or another --file-column.'
            raise HclError(f'{table.place(row)}: the id {quote(ids[row])} repeats. {hint}')
        self._settle('row_per_label', True)

    def _join_rows(self, ids: Sequence[Any]) -> list[int]:
        """Gather each sample's labels in its first row, and give those rows."""
        columns = self.layout.columns(self.table, 'mark_column')
        marks = self._row_marks(columns[0]) if columns else [1] * len(ids)
        first_rows: dict[str, int] = {}
        unknown: list[list[str]] = [[]] * len(ids)
        for row, (name, labels, mark) in enumerate(zip(ids, list(self.true), marks)):
            first = first_rows.setdefault(name, row)
            self.is_labelled[first] |= self.is_labelled[row]
            if mark < 0:
                unknown[first] = self._union(unknown[first], labels)
            if mark <= 0:
                self.true[row] = []
            elif first != row and labels is not self._unknown_label:
                self.true[first] = self._union(self.true[first], labels)
        if -1 in marks:
            self.unknown = [[name for name in names if name not in true] for names, true in zip(unknown, self.true)]
        return list(first_rows.values())

    def _row_marks(self, column: int) -> list[int]:
        """1 from a confidence of a half, 0 below, and -1 for unknown."""
        if are_marks(self.table.distinct(column)):
            values = self._marks(column).astype(float)
            values[values == _BLANK] = np.nan
        else:
            values = self.table.numbers([column], 'Write 0 or 1, or give --mark-column none.', [''])[:, 0]
        marks = (values >= 0.5).astype(int)
        if (values == -1).any():
            marks[values == -1] = {'unknown': -1, 'false': 0, 'true': 1}[self._settle('minus_one', 'unknown')]
        marks[np.isnan(values)] = -1 if self.layout.blank == 'unknown' else 0
        return marks.tolist()
