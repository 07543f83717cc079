"""A table whose cells are all text, and finding its header and its columns."""

import re
import sys
from array import array
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import compress, islice
from pathlib import Path
from typing import Any

import numpy as np

from hcl_mm.errors import HclError, listing, quote
from hcl_mm.io.numbers import parse_numbers, whole_number

_BLOCK_ROWS = 256
_TITLE_ROWS = 20  # how far down a header is looked for


def header_key(cell: str) -> str:
    """A header cell without its case and punctuation: ``Image ID`` and ``image_id`` give ``imageid``."""
    return re.sub(r'[\W_]+', '', cell.casefold())


def header_words(cell: str) -> list[str]:
    """A header cell's words, without a note in brackets: ``ClassID (int)`` gives ``class`` and ``id``."""
    return re.findall(r'[^\W\d_]+|\d+', re.sub(r'(?<=[a-z])(?=[A-Z])|(?<=\S)\s*\(.*\)$', ' ', cell).casefold())


def filled(row: Sequence[str]) -> int:
    """How many cells of a row hold something."""
    return len(row) - row.count('')


@dataclass(eq=False)
class NumberColumn(Sequence[str]):
    """Numbers, or arrays of them, that become text only where they are looked at. ``head`` stands above them."""

    head: list[str]
    values: np.ndarray

    def __len__(self) -> int:
        return len(self.head) + len(self.values)

    def __iter__(self) -> Iterator[str]:
        """In blocks, as most readers want either the first few cells or all of a column of marks."""
        yield from self.head
        for start in range(0, len(self.values), _BLOCK_ROWS):
            block = self.values[start : start + _BLOCK_ROWS]
            if block.dtype == object:
                yield from map(NumberColumn([], block).__getitem__, range(len(block)))
            else:
                yield from (sys.intern(str(value)) if value == value else '' for value in block.tolist())

    def __getitem__(self, index: Any) -> Any:
        above = len(self.head)
        if isinstance(index, slice):
            start, stop, _ = index.indices(len(self))
            return NumberColumn(self.head[start:stop], self.values[max(0, start - above) : max(0, stop - above)])
        if 0 <= index < above:
            return self.head[index]
        value = self.values[index - above if index > 0 else index]
        return '' if value is None or value.ndim == 0 and np.isnan(value) else str(value.tolist())


@dataclass(frozen=True)
class Table:
    """Columns of equal length, without the empty rows. ``lines`` has each row's line number in the file."""

    path: Path
    columns: list[Sequence[str]]
    lines: Sequence[int]
    header: tuple[str, ...] = ()
    delimiter: str | None = None
    unit: str = 'line'
    _distinct: dict[int, set[str]] = field(default_factory=dict, init=False, compare=False, repr=False)

    def __len__(self) -> int:
        return len(self.lines)

    @cached_property
    def rows(self) -> list[list[str]]:
        """The cells by row, which takes far more memory than ``columns``."""
        return list(map(list, zip(*self.columns)))

    @cached_property
    def head(self) -> list[list[str]]:
        """The first rows, among which the header is."""
        return list(map(list, islice(zip(*self.columns), _TITLE_ROWS)))

    def place(self, row: int) -> str:
        """The start of a message about a row."""
        return f'{self.path}, {self.unit} {self.lines[row]}'

    def find_row(self, keys: Collection[str], least: int = 1) -> int | None:
        """The first row near the top with ``least`` filled cells or more, one of which is among the header ``keys``.

        Args:
            keys: As :func:`header_key` gives them.
            least: The fewest filled cells that it may have.
        """
        filled_rows = (row for row, cells in enumerate(self.head) if filled(cells) >= least)
        return next((row for row in filled_rows if any(header_key(cell) in keys for cell in self.head[row])), None)

    def after(self, count: int) -> 'Table':
        """Without the first rows."""
        return replace(self, columns=[column[count:] for column in self.columns], lines=self.lines[count:])

    def below(self, row: int) -> 'Table':
        """The table whose header is ``row``; what stands above it is a title. pandas' ``Unnamed: 0`` is no name."""
        names = (re.sub(r'^Unnamed: \d+(\.\d+)?$', '', column[row], flags=re.I) for column in self.columns)
        return replace(self.after(row + 1), header=tuple(names))

    def where(self, keep: Sequence[bool]) -> 'Table':
        """The marked rows."""
        return self.take(list(compress(range(len(self)), keep)))

    def take(self, rows: list[int]) -> 'Table':
        """The rows at some positions, which may repeat."""

        def taken(cells: Sequence[str]) -> Sequence[str]:
            if isinstance(cells, NumberColumn) and not cells.head:
                return NumberColumn([], cells.values[rows])
            return list(map(cells.__getitem__, rows))

        return replace(
            self, columns=list(map(taken, self.columns)), lines=array('q', map(self.lines.__getitem__, rows))
        )

    def with_column(self, name: str, cells: Sequence[str]) -> 'Table':
        """With one more column."""
        return replace(self, columns=[*self.columns, cells], header=(*self.header, name))

    def cells(self, *keys: str) -> Sequence[str]:
        """The cells of a column, which are all empty if the table lacks it."""
        column = self.column(keys)
        return [''] * len(self) if column is None else self.columns[column]

    def with_header(self, keys: Collection[str] = (), row: int | None = None) -> 'Table':
        """Split off and check the header. By default it is the row with one of ``keys``, or the first after a title."""
        if row is None:
            row = self.find_row(keys, least=2)
        if row is None:
            counts = [filled(cells) for cells in self.head]
            least = max(max(counts) - 1, min(2, max(counts)))  # the corner above the ids may be empty
            row = next(row for row, count in enumerate(counts) if count >= least)
        table = self.below(row)
        if repeated := [name for name, count in Counter(table.header).items() if name and count > 1]:
            raise HclError(f'{self.place(row)}: the header repeats {listing(repeated)}. Name each column once.')
        if not table:
            raise HclError(f'{self.path}: has a header and no rows. Add the rows.')
        return table

    def column(self, keys: Sequence[str]) -> int | None:
        """The position of the column that has the earliest of the header ``keys``."""
        present = [header_key(cell) for cell in self.header]
        return next((present.index(key) for key in keys if key in present), None)

    def numbered(self) -> 'Table':
        """With the header 1, 2, ..., for a table that has none."""
        return replace(self, header=tuple(str(column + 1) for column in range(len(self.columns))))

    def name_of(self, column: int) -> str:
        """What :meth:`find` knows a column by."""
        return self.header[column] or f'column {column + 1}'

    def find(self, names: Iterable[str], flag: str) -> list[int]:
        """The columns that a user names: by header, by number from 1, or as ``FIRST..LAST``.

        Args:
            names: What the user gave.
            flag: The option that gave them, for the message.
        """
        positions = {f'{word}{column + 1}': column for column in range(len(self.header)) for word in ('', 'column ')}
        positions |= {header_key(name): column for column, name in enumerate(self.header)}
        positions |= {name: column for column, name in enumerate(self.header)}
        columns: list[int] = []
        for name in map(str, names):
            ends = [name] if name in positions else name.split('..', 1)
            span = [positions.get(end, positions.get(header_key(end) or end, -1)) for end in ends]
            if -1 in span or span[0] > span[-1] or not name:
                present = listing(map(self.name_of, range(len(self.header))), 12)
                raise HclError(f'{self.path}: has no column {quote(name)}, only {present}. Correct {flag}.')
            columns += range(span[0], span[-1] + 1)
        return list(dict.fromkeys(columns))

    def distinct(self, column: int) -> set[str]:
        """A column's different cells, without the empty one."""
        if column not in self._distinct:
            cells = self.columns[column]
            if isinstance(cells, NumberColumn) and cells.values.dtype != object:
                cells = NumberColumn(cells.head, np.unique(cells.values))
            self._distinct[column] = set(filter(None, cells))
        return self._distinct[column]

    def saved_index(self) -> list[int]:
        """The leading columns of row numbers that pandas and R save: whole numbers under no name."""
        for column, (name, cells) in enumerate(zip(self.header, self.columns[:-1])):
            if name or not all(cell.isdecimal() or whole_number(cell) is not None for cell in cells):
                return list(range(column))
        return list(range(len(self.header) - 1))

    def numbers(
        self, columns: Sequence[int], hint: str = 'Write a plain one, such as 0.25.', missing: Collection[str] = ()
    ) -> np.ndarray:
        """The given columns as float64 ``(rows, columns)``: finite, but for NaN where a cell is among ``missing``.

        Args:
            columns: Their positions.
            hint: What the message about a bad cell advises.
            missing: The cells that stand for no value.
        """
        values = np.empty((len(self), len(columns)))
        try:
            for position, column in enumerate(columns):
                cells = self.columns[column]
                if isinstance(cells, NumberColumn) and cells.values.dtype != object:
                    values[:, position] = cells.values
                else:
                    values[:, position] = ['nan' if cell in missing else cell for cell in cells]
        except ValueError:
            texts = set().union(*(self.columns[column] for column in columns)).difference(missing)
            parsed = parse_numbers(texts, ',' if self.delimiter == ';' and ',' in ''.join(texts) else None)
            for position, column in enumerate(columns):
                values[:, position] = [parsed.get(cell, np.nan) for cell in self.columns[column]]
        for index, position in zip(*np.nonzero(~np.isfinite(values))):
            cell = self.columns[columns[position]][index]
            place = f'{self.place(index)}, column {quote(self.header[columns[position]])}'
            if re.fullmatch(r'[-+]?\d{1,3},\d{3}', cell):
                problem = f'{quote(cell)} could be {cell.replace(",", ".")} or {cell.replace(",", "")}'
                raise HclError(f'{place}: {problem}. Save numbers with a decimal point, and without grouped thousands.')
            if cell not in missing:
                raise HclError(f'{place}: {quote(cell)} is not a finite number. {hint}')
        return values
