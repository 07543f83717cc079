"""Each row's labels, from a column of names, a column a level or a column a class."""

import re
from collections.abc import Collection, Sequence
from dataclasses import replace
from itertools import chain, compress
from typing import Any

import numpy as np

from hcl_mm.errors import HclError, listing, quote, warn
from hcl_mm.formats.annotated import marked_names
from hcl_mm.formats.annotations.cells import propose_path_separator, propose_separator, split_cells
from hcl_mm.formats.annotations.layout import Layout
from hcl_mm.formats.annotations.marks import NO_MARK, TICKS, are_marks, mark_of
from hcl_mm.formats.annotations.shapes import Opened
from hcl_mm.formats.classes import ClassList
from hcl_mm.formats.levels import are_ranks, filled_levels
from hcl_mm.formats.options import NONE, flag
from hcl_mm.formats.taxonomy.taxonomy import Taxonomy
from hcl_mm.io.tables import header_key

_SHARED = ['header', 'file_column', 'feature_columns', 'names', 'first_index', 'split_column', 'group', 'no_label']
_MARK_KEYS = ('confidence', 'present', 'presence', 'ispositive', 'value')
_NOTHING = ('nofinding', 'nofindings', 'nolabel', 'nolabels', 'unlabeled', 'unlabelled')


class Labels:
    """Reads the labels, and completes ``layout`` with what it had to propose.

    Attributes:
        true: Each row's labels; rows with the same share one list.
        unknown: Each row's classes that are neither true nor false, if any is.
        classes: Their order, if the table gives one.
        taxonomy: What levels or paths imply.
    """

    def __init__(self, opened: Opened, layout: Layout, known: Collection[str], listed: ClassList | None) -> None:
        self.opened, self.table, self.layout, self.known, self.listed = opened, opened.table, layout, known, listed
        self.source = str(self.table.path)
        self.true: list[list[str]] = []
        self.unknown: list[list[str]] | None = None
        self.classes: tuple[str, ...] | None = None
        self.taxonomy: Taxonomy | None = None

    def read(self, ids: Sequence[str]) -> Sequence[int]:
        """Fill the attributes, and give the rows that stand for a sample."""
        layout, rows = self.layout, range(len(ids))
        if layout.class_columns:
            layout.allow(
                [*_SHARED, 'class_columns', 'minus_one', 'blank', 'path_separator'], self.source, '0/1 columns'
            )
            self._matrix(self.table.find(layout.class_columns, '--class-columns'))
            return rows
        if layout.level_columns:
            layout.allow([*_SHARED[:-1], 'level_columns', 'row_per_label', 'blank'], self.source, 'a column a level')
            unsure = self._levels(self.table.find(layout.level_columns, '--level-columns'))
        else:
            unsure = self._cells(self.table.find(layout.label_columns or (), '--label-columns'))
        kept = self._join_rows(ids) or rows
        if unsure is not None:
            sure = [row for row in kept if self.true[row] is not unsure]
            if len(sure) < len(kept):
                warn(f'{self.source}: {len(kept) - len(sure)} samples whose label is unknown are not used.')
            return sure
        return kept

    def _settle(self, name: str, value: Any) -> Any:
        if getattr(self.layout, name) is None:
            self.layout = replace(self.layout, **{name: value})
        return getattr(self.layout, name)

    def _cells(self, columns: list[int]) -> list[str] | None:
        """Gives the list that stands for an unknown label, if a row has it."""
        cells = [self._spilled(columns[0])] if len(columns) == 1 else [self.table.columns[c] for c in columns]
        distinct = dict.fromkeys(chain(*cells))
        if self.layout.separator is None:
            header = self.table.header[columns[0]]
            self._settle('separator', propose_separator(distinct.keys() - {''}, self.source, self.known, header))
            if self.layout.separator == NONE and self.table.is_sheet and 2 * cells[0].count('') > len(cells[0]):
                warn(
                    f'{self.source}: most rows under {quote(header)} have no label. If cells are merged, fill each one.'
                )
        parsed = split_cells(distinct, self.layout.separator or NONE, self.source, self.known)
        names = dict.fromkeys(chain.from_iterable(parsed.values())).keys()
        dropped, unsure = self._no_labels(names), list[str]()
        minus = names & {'-1', '-1.0'}
        if minus and self.layout.minus_one is None:
            indices = all(re.fullmatch(r'\d+(\.0)?', name) for name in names - minus)
            is_scale = indices and len(names) < 4 or '-2' in names
            is_class = '-1' in self.known or is_scale and not self.listed
            if self._settle('minus_one', 'true' if is_class else 'unknown') == 'unknown':
                warn(f'{self.source}: the label -1 is read as unknown. To keep it as a class, give --minus-one true.')
        dropped |= set() if self.layout.minus_one == 'true' else minus
        if self.layout.path_separator is None:
            are_known = self.known and all(name in self.known for name in names - dropped)
            mark = NONE if are_known else propose_path_separator(names - dropped)
            if mark != NONE and not self.known:
                warn(f'{self.source}: the labels are read as paths. If they are names, give --path-separator none.')
            self._settle('path_separator', mark)
        renamed = self._paths([name for name in names if name not in dropped])
        for cell, own in parsed.items():
            is_unsure = self.layout.minus_one == 'unknown' and len(own) == 1 and own[0] in minus
            is_unsure |= not cell and self.layout.blank == 'unknown'
            parsed[cell] = unsure if is_unsure else [renamed[name] for name in own if name not in dropped]
        if len(cells) == 1:
            self.true = list(map(parsed.__getitem__, cells[0]))
        else:
            self.true = [
                list(dict.fromkeys(chain(*lists))) or lists[0]
                for lists in zip(*(map(parsed.get, own) for own in cells))
            ]
        return unsure if any(own is unsure for own in parsed.values()) else None

    def _no_labels(self, names: Collection[str]) -> set[str]:
        if absent := [name for name in self.layout.no_label or () if name not in names and name != NONE]:
            warn(f'{self.source}: has no label {listing(absent)}. Check --no-label.')
        nothing = [name for name in names if name[:2].lower() in ('no', 'un') and header_key(name) in _NOTHING]
        if nothing and self.layout.no_label is None and self.layout.path_separator is None:
            warn(f'{self.source}: {quote(nothing[0])} is read as a class. If not, give {flag("no_label", *nothing)}.')
        return set(self.layout.no_label or ())

    def _paths(self, names: Sequence[str]) -> dict[str, str]:
        """Each label's node, with the taxonomy that they imply, if they are paths."""
        mark = self.layout.path_separator
        if mark is None or mark == NONE:
            return dict(zip(names, names))
        self.taxonomy = taxonomy = Taxonomy(self.source)
        return {name: taxonomy.add_path([part.strip() for part in name.strip(mark).split(mark)]) for name in names}

    def _spilled(self, column: int) -> Sequence[str]:
        """Unquoted lists spill into the columns after the last header; they belong to the labels if those are last."""
        table = self.table
        named = max(index for index, name in enumerate(table.header) if name or index == column) + 1
        if named == len(table.header):
            return table.columns[column]
        if column + 1 == named:
            return [(table.delimiter or '|').join(filter(None, row)) for row in zip(*table.columns[column:])]
        row = next(row for row, cells in enumerate(zip(*table.columns[named:], range(len(table)))) if any(cells[:-1]))
        raise HclError(f'{table.place(row)}: has more cells than the header. Join the labels with |.')

    def _levels(self, columns: list[int]) -> list[str] | None:
        table, self.taxonomy = self.table, Taxonomy(self.source)
        headers = [table.header[column] for column in columns]
        ranks = are_ranks(headers)
        nothing: list[str] = []
        labels: dict[tuple[str, ...], list[str]] = {}
        for row, cells in enumerate(zip(*(table.columns[column] for column in columns))):
            if cells not in labels:
                path, names = ([own[level] for level in filled_levels(cells, ranks)] for own in (cells, headers))
                labels[cells] = [self.taxonomy.add_path(path, table.place(row), names)] if path else nothing
            self.true.append(labels[cells])
        return nothing if self.layout.blank == 'unknown' else None

    def _matrix(self, columns: list[int]) -> None:
        table, layout = self.table, self.layout
        names = [table.header[column] for column in columns]
        if not self.opened.has_header:
            if self.listed is None or len(self.listed.names) != len(columns):
                raise HclError(
                    f'{self.source}: seems to have no header. Name its {len(columns)} classes there, or with --classes.'
                )
            names = list(self.listed.names)
        if not all(names):
            raise HclError(
                f'{self.source}: a column has no header. Start with the line id,labels, or name every class.'
            )
        dropped = self._no_labels(names)
        columns, names = [c for c, n in zip(columns, names) if n not in dropped], [n for n in names if n not in dropped]
        if not columns:
            raise HclError(f'{self.source}: --no-label leaves no class. Drop it.')
        marks = np.stack([self._marks(column) for column in columns], 1)
        blank, minus = marks == 2, marks == -1
        if blank.any() and layout.blank is None:
            self._settle('blank', 'false')
            where = listing(compress(names, blank.any(0)))
            warn(f'{self.source}: the empty cells under {where} are read as 0. Or give --blank unknown.')
        if minus.any() and layout.minus_one is None:
            self._settle('minus_one', 'unknown' if blank.any() or (marks == 0).any() else 'false')
            warn(
                f'{self.source}: -1 is read as {self.layout.minus_one}. Choose with --minus-one unknown, false or true.'
            )
        self._settle('path_separator', NONE)
        self.classes = tuple(map(self._paths(names).__getitem__, names))
        self.true = marked_names((marks == 1) | minus & (self.layout.minus_one == 'true'), self.classes)
        unknown = minus & (self.layout.minus_one == 'unknown') | blank & (self.layout.blank == 'unknown')
        self.unknown = marked_names(unknown, self.classes) if unknown.any() else None

    def _marks(self, column: int) -> np.ndarray:
        """1, 0 and -1, and 2 for an empty cell."""
        cells = self.table.columns[column]
        values = {cell: 3 if (mark := mark_of(cell)) is None else mark for cell in self.table.distinct(column)}
        values = (dict.fromkeys(TICKS, 1) if values.keys() <= TICKS else values) | dict.fromkeys(NO_MARK, 2)
        marks = np.frombuffer(bytes(map({cell: own % 256 for cell, own in values.items()}.__getitem__, cells)), np.int8)
        for row in np.flatnonzero(marks == 3)[:1].tolist():
            raise HclError(
                f'{self.table.place(row)}, column {quote(self.table.header[column])}: is {cells[row][:40]}. Write 0 or '
                '1 under each class, or say where the labels are with --class-columns or --label-columns.'
            )
        return marks

    def _join_rows(self, ids: Sequence[str]) -> list[int] | None:
        """Where a sample has a row a label, gather them in its first row; give those rows."""
        table, repeats = self.table, len(ids) - len(set(ids))
        column = table.column(_MARK_KEYS)
        if column is not None and self.layout.label_columns and table.header[column] not in self.layout.label_columns:
            is_marked = are_marks(table.distinct(column))
            is_confidence = header_key(table.header[column]) == 'confidence'
            if table.distinct(column) and is_marked + is_confidence + bool(repeats) > 1:
                self._settle('mark_column', table.header[column])
        has_marks = self.layout.mark_column not in (None, NONE)
        if self.layout.row_per_label is None and (repeats or has_marks) and '' not in ids:
            more = len(set(zip(ids, map(id, self.true)))) - (len(ids) - repeats)
            is_plural = any(name.casefold().endswith(('labels', 'tags')) for name in self.layout.label_columns or ())
            if not has_marks and (more <= is_plural or more < 0.1 * (len(ids) - repeats)):
                seen: set[str] = set()
                row = next(row for row, name in enumerate(ids) if name in seen or seen.add(name))  # type: ignore[func-returns-value]
                raise HclError(
                    f'{table.place(row)}: the id {quote(ids[row])} repeats. Give each sample one row; or give '
                    '--row-per-label if it has a row for each label, or --file-column if another column names it.'
                )
            if not has_marks:
                warn(f'{self.source}: ids repeat, so it is read as a row a label. If not, check --file-column.')
            self._settle('row_per_label', True)
        if not self.layout.row_per_label:
            return None
        marks = self._row_marks() if has_marks else [1] * len(ids)
        first: dict[str, int] = {}
        given, self.true = self.true, [[]] * len(ids)
        unknown = list(self.true)
        for row, (name, own, mark) in enumerate(zip(ids, given, marks)):
            start = first.setdefault(name, row)
            if mark:
                lists = self.true if mark > 0 else unknown
                lists[start] = list(dict.fromkeys(lists[start] + own)) if lists[start] else own
        if -1 in marks:
            self.unknown = [[name for name in own if name not in true] for own, true in zip(unknown, self.true)]
        return list(first.values())

    def _row_marks(self) -> list[int]:
        """1 from a confidence of a half, 0 below, and -1 for unknown."""
        column = self.table.find([self.layout.mark_column or ''], '--mark-column')[0]
        if are_marks(self.table.distinct(column)):
            values = self._marks(column).astype(float)
            values[values == 2] = np.nan
        else:
            values = self.table.numbers([column], 'Write 0 or 1, or give --mark-column none.', [''])[:, 0]
            column_name = quote(self.layout.mark_column)
            warn(f'{self.source}: a label is true from 0.5 under {column_name}. Or give --mark-column none.')
        marks, meaning = (values >= 0.5).astype(int), {'unknown': -1, 'false': 0, 'true': 1}
        for name, usual, cells in (('minus_one', 'unknown', values == -1), ('blank', 'false', np.isnan(values))):
            if cells.any():
                marks[cells] = meaning[self._settle(name, usual)]
        return marks.tolist()
