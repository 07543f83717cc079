"""Each row's labels, from a column of names, a column a level or a column a class."""

import re
import shlex
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import replace
from itertools import chain
from typing import Any

import numpy as np

from hcl_mm.errors import HclError, listing, quote, warn
from hcl_mm.formats.annotated import Annotations, first_repeat, marked_names, split_named
from hcl_mm.formats.annotations.cells import list_items, split_cells
from hcl_mm.formats.annotations.layout import Layout
from hcl_mm.formats.annotations.opened import Opened
from hcl_mm.formats.classes import spelling
from hcl_mm.formats.features.nominal import holds_text
from hcl_mm.formats.features.rows import feature_matrix
from hcl_mm.formats.headers import (
    MEDIA_FILE,
    MISSING_RANKS,
    NO_MARK,
    SPLIT_FLAGS,
    TICKS,
    are_marks,
    are_ranks,
    filled_levels,
    mark_of,
)
from hcl_mm.formats.options import NONE, choice_error, flag
from hcl_mm.formats.taxonomy.taxonomy import Taxonomy
from hcl_mm.io.numbers import whole_number
from hcl_mm.io.table_files import FRAME
from hcl_mm.io.tables import Table, header_key

UNKNOWN_LABEL = 'has an unknown label'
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
_NAME_OR_LABELS = 'may be several labels. Give --separator {} or --separator none.'
_BLANK = 2  # among the marks 1, 0 and -1


def read_samples(
    opened: Opened, layout: Layout, ids: Sequence[str], known: Collection[str], has_classes: bool
) -> Annotations:
    """A table's samples, with their features, groups and splits.

    Args:
        layout: With its columns settled. Without columns of labels, each row is an unlabelled sample. The result's
            layout also has what the cells settle.
        ids: Each row's sample.
        known: The names that a label may have.
        has_classes: Whether the classes are listed, so that -1 is none of them.
    """
    table = opened.table
    labels = _Labels(opened, layout, known, has_classes)
    rows = labels.read(ids if opened.rectangles is None else list(zip(ids, opened.rectangles)))
    layout = labels.layout

    def kept(values: Sequence) -> list:
        return list(values) if len(rows) == len(table) else [values[row] for row in rows]

    feature_columns = layout.columns(table, 'feature_columns')
    number_columns = {*feature_columns, *opened.box_columns, *layout.columns(table, 'class_columns')}
    other_columns = [column for column in range(len(table.header)) if column not in number_columns]
    samples = Annotations(
        str(table.path),
        kept(ids),
        kept(labels.true),
        labels.classes,
        labels.taxonomy,
        lines=kept(table.lines) if table.unit == 'line' else None,
        unknown=labels.unknown and kept(labels.unknown),
        is_labelled=kept(labels.is_labelled),
        positions=kept(table.lines if table.path == FRAME else range(len(table))),
        columns={table.name_of(column): kept(table.columns[column]) for column in other_columns},
        ids_may_repeat=not layout.has_labels or opened.rectangles is not None,
        rectangles=opened.rectangles and kept(opened.rectangles),
        has_boxes=opened.has_boxes,
        unused=opened.unused + [(ids[row], UNKNOWN_LABEL) for row in labels.unknown_rows],
        tool=opened.tool,
        layout=layout,
    )
    names = labels.taxonomy.parents if labels.taxonomy else samples.label_names()
    twins = sorted(name for name in names if '’' in name and name.replace('’', "'") in names)
    if twins and not known:
        raise HclError(f'{table.path}: {listing(twins)} is also spelled with a straight apostrophe. Spell it one way.')
    if feature_columns:
        samples.kind = 'features'
        stated = layout.columns(table, 'nominal_columns')
        nominal = [column for column in feature_columns if column in stated or holds_text(table, column)]
        samples.feature_names, values = feature_matrix(table, feature_columns, dict.fromkeys(nominal))
        samples.nominal_columns = tuple(map(table.name_of, nominal))
        samples.features = values if len(rows) == len(table) else values[list(rows)]
    for column in layout.columns(table, 'group')[:1]:
        samples.groups = kept(_groups(table.columns[column]))
    for column in layout.columns(table, 'split_column')[:1]:
        splits = _splits(table, column)
        if layout.row_per_label and len(set(zip(ids, splits))) > len(set(ids)):
            raise HclError(f'{table.path}: the rows of one sample are in different splits. Give each sample one split.')
        samples.splits = kept(splits)
        samples.layout = replace(layout, split_column=table.name_of(column))
    return samples


def _groups(cells: Sequence[str]) -> list[str | None]:
    """``North`` and ``north`` are one group, under its commonest spelling, or one site would be in two splits."""
    counts = Counter(filter(None, cells))
    whole = _whole_numbers(counts)
    usual: dict[object, str] = {}
    names = {cell: usual.setdefault(spelling(cell), whole.get(cell, cell)) for cell, _ in counts.most_common()}
    return list(map(names.get, cells))


def _splits(table: Table, column: int) -> list[str]:
    flags = SPLIT_FLAGS.get(header_key(table.header[column]))
    named = {cell: flags[mark_of(cell) == 1] if flags else split_named(cell) for cell in set(table.columns[column])}
    if any(named) and not any(named.values()):
        problem = f'{quote(table.name_of(column))} holds {listing(sorted(named))}'
        raise HclError(f'{table.path}: {problem}. Write train, val or test there.')
    return [named[cell] or '' for cell in table.columns[column]]


def _whole_numbers(cells: Collection[str]) -> dict[str, str]:
    """``3`` for ``3.0``, if all cells are written so. pandas does that to whole numbers beside a blank."""
    if all(re.fullmatch(r'-?\d+\.0', cell) for cell in cells):
        return {cell: cell.removesuffix('.0') for cell in cells}
    return {}


class _Labels:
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
            self._settle('separator', self._separator(distinct.keys() - {''}, self.table.header[columns[0]]))
        parsed = split_cells(distinct, self.layout.separator or NONE, self.source, self.known)
        names = dict.fromkeys(chain.from_iterable(parsed.values())).keys()
        minus_ones = self._minus_ones(names)
        dropped = self._no_labels(names) | minus_ones
        dropped |= self._find_gaps(names - dropped)
        nodes = self._nodes([name for name in names if name not in dropped])
        if '' in distinct and not any(name in self.known for name in names):
            nodes |= _whole_numbers(nodes)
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

    def _separator(self, cells: set[str], header: str) -> str:
        """What separates a cell's labels: Python's lists, the first of ``|;,`` in use, or else perhaps spaces."""
        counts = {len(cell.split()) for cell in cells}
        are_columns = len(counts) == 1 and 1 not in counts and re.fullmatch(r'[\d ]+', ''.join(cells))
        if self.opened.is_list and len(self.table) > 2 and are_columns:
            hint = 'If they are all labels, give --separator space. If they are columns, separate them by commas.'
            raise HclError(f'{self.source}: every line has {min(counts)} numbers. {hint}')
        new_cells = [cell for cell in cells if cell not in self.known]
        plain = [cell for cell in new_cells if cell[-1:] not in ')]}' or list_items(cell) is None]
        text = '\n'.join(plain)
        if separator := next((mark for mark in '|;,' if mark in text), None):
            several = [cell for cell in plain if separator in cell]
            parts = [part.strip() for cell in several for part in cell.split(separator) if part.strip()]
            are_labels = any(part in cells or part in self.known or part.isdecimal() for part in parts)
            if separator == ',' and ', ' in text and not are_labels and len(set(parts)) == len(parts):
                raise HclError(f'{self.source}: {quote(min(several))} {_NAME_OR_LABELS.format(",")}')
            return separator
        if len(plain) < len(new_cells):
            return 'list'
        for mark in '#+&':  # these are also found within names
            sets = [frozenset(map(str.strip, cell.split(mark))) for cell in plain if mark in cell.strip(mark)]
            are_reordered = len(set(sets)) < len(sets)
            stand_alone = any(all(part in cells or part in self.known for part in parts) for parts in sets)
            if mark == '#' and (are_reordered or stand_alone):  # as doccano joins labels
                return mark
            if are_reordered:
                example = min(cell for cell in plain if mark in cell)
                raise HclError(f'{self.source}: {quote(example)} {_NAME_OR_LABELS.format(shlex.quote(mark))}')
        return 'space' if self._are_tags(cells, header.casefold()) else NONE

    def _are_tags(self, cells: set[str], header: str) -> bool:
        """Tags recombine and change places. Of the words of names, many come once, and "black" stays before "bear"."""
        phrases = [cell.split() for cell in cells if ' ' in cell]
        if not phrases or any(' ' in cell and cell in self.known for cell in cells):
            return False
        words = Counter(word for cell in cells for word in set(cell.split()))
        if None not in map(whole_number, words) or all(word in self.known for word in chain(*phrases)):
            return True
        recombine = len(words) < len(cells) and sum(count > 1 for count in words.values()) >= 0.7 * len(words)
        move = not {phrase[0] for phrase in phrases}.isdisjoint(word for phrase in phrases for word in phrase[1:])
        stand_alone = any(all(word in cells for word in phrase) for phrase in phrases)
        is_plural = header.endswith('s') and not header.endswith(('class', 'species'))
        example = quote(' '.join(min(phrases)))
        if header == 'tags' and (move or stand_alone) or is_plural and recombine and move:
            warn(f'{self.source}: {example} is read as several labels. If it is one name, give --separator none.')
            return True
        if header == 'tags' or is_plural and (move or stand_alone) or recombine and move:
            raise HclError(f'{self.source}: {example} {_NAME_OR_LABELS.format("space")}')
        return False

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
            self._settle('path_separator', NONE if are_known else _propose_path_separator(names))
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


def _propose_path_separator(labels: Collection[str]) -> str:
    """The mark between levels, if most labels are paths and some share their top."""
    for mark in (' > ', '>', '::', '/', '\\'):
        paths = [label.split(mark) for label in labels if mark in label]
        tops = {label.partition(mark)[0] for label in labels}
        if paths and 2 * len(paths) >= len(labels) and all(map(all, paths)) and len(tops) < len(labels):
            return mark.strip()
    return NONE
