"""Tables from CSV, TSV, xlsx and Parquet files, with every cell kept as text."""

import csv
import re
import unicodedata
import warnings
from array import array
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import compress, islice, zip_longest
from pathlib import Path

import numpy as np

from hcl_mm.errors import HclError, listing, quote
from hcl_mm.io import limits
from hcl_mm.io.atomic import FORMULA
from hcl_mm.io.numbers import is_ambiguous, parse_numbers
from hcl_mm.io.parquet import PARQUET_SUFFIXES, parquet_rows
from hcl_mm.io.paths import existing_file, suffix_of
from hcl_mm.io.text import read_text

_DELIMITERS = '\t;,'
_TITLE_ROWS = 20  # how far down a header is looked for
_SNIFF_ROWS = 200
_BLOCK_ROWS = 500  # so few that the garbage collector never walks the finished columns
_SHARED_CELLS = 200_000


def header_key(cell: str) -> str:
    """A header cell without its case and punctuation: ``Image ID`` and ``image_id`` give ``imageid``."""
    return re.sub(r'[\W_]+', '', cell.casefold())


def filled(row: Sequence[str]) -> int:
    """How many cells of a row hold something."""
    return len(row) - row.count('')


@dataclass(frozen=True)
class Table:
    """Columns of equal length, without the empty rows. ``lines`` has each row's line number in the file."""

    path: Path
    columns: list[list[str]]
    lines: Sequence[int]
    header: tuple[str, ...] = ()
    delimiter: str | None = None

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
        return f'{self.path}, line {self.lines[row]}'

    def find_row(self, keys: Collection[str], least: int = 1) -> int | None:
        """The first row near the top with ``least`` filled cells or more, one of which is among the header ``keys``."""
        for index, row in enumerate(self.head):
            if filled(row) >= least and any(header_key(cell) in keys for cell in row):
                return index
        return None

    def after(self, count: int) -> 'Table':
        """Without the first rows."""
        return replace(self, columns=[column[count:] for column in self.columns], lines=self.lines[count:])

    def below(self, row: int) -> 'Table':
        """The table whose header is ``row``; what stands above it is a title. pandas' ``Unnamed: 0`` is no name."""
        names = (re.sub(r'^Unnamed: \d+(\.\d+)?$', '', column[row], flags=re.I) for column in self.columns)
        return replace(self.after(row + 1), header=tuple(names))

    def where(self, keep: Sequence[bool]) -> 'Table':
        """The marked rows."""
        columns = [list(compress(column, keep)) for column in self.columns]
        return replace(self, columns=columns, lines=array('q', compress(self.lines, keep)))

    def only(self, columns: Sequence[int]) -> 'Table':
        """The given columns."""
        header = tuple(self.header[column] for column in columns) if self.header else ()
        return replace(self, columns=[self.columns[column] for column in columns], header=header)

    def header_row(self, keys: Collection[str] = ()) -> int:
        """The row that has one of ``keys``, or else the first that is not a title."""
        found = self.find_row(keys, least=2)
        if found is not None:
            return found
        counts = [filled(row) for row in self.head]
        # One cell may be empty: the corner above the ids.
        return next(i for i, count in enumerate(counts) if count >= max(max(counts) - 1, min(2, max(counts))))

    def with_header(self, keys: Collection[str] = (), row: int | None = None) -> 'Table':
        """Split off and check the header, which is ``row`` or else :meth:`header_row`."""
        found = self.header_row(keys) if row is None else row
        table = self.below(found)
        repeated = [name for name, count in Counter(table.header).items() if name and count > 1]
        if repeated:
            raise HclError(f'{self.place(found)}: the header repeats {listing(repeated)}. Name each column once.')
        if not table:
            raise HclError(f'{self.path}: has a header and no rows. Add the rows.')
        return table

    def column(self, keys: Sequence[str]) -> int | None:
        """The position of the column that has the earliest of the header ``keys``."""
        present = [header_key(cell) for cell in self.header]
        return next((present.index(key) for key in keys if key in present), None)

    def saved_index(self) -> list[int]:
        """The leading columns of row numbers that pandas and R save: whole numbers under no name."""
        count = 0
        for name, cells in zip(self.header, self.columns[:-1]):
            if name not in ('', 'level_0') or not all(map(str.isdecimal, cells)):
                break
            count += 1
        return list(range(count))

    def without_index(self) -> 'Table':
        """Without :meth:`saved_index`."""
        return self.only(range(len(self.saved_index()), len(self.columns)))

    def numbers(
        self, columns: Sequence[int], cure: str = 'Write a plain one, such as 0.25.', missing: Collection[str] = ()
    ) -> np.ndarray:
        """The given columns as float64 ``(rows, columns)``: finite, but for NaN where a cell is among ``missing``."""
        values = np.empty((len(self), len(columns)))
        try:
            for position, column in enumerate(columns):
                values[:, position] = ['nan' if cell in missing else cell for cell in self.columns[column]]
        except ValueError:
            cells = set().union(*(self.columns[column] for column in columns)).difference(missing)
            parsed = parse_numbers(cells, ',' if self.delimiter == ';' and ',' in ''.join(cells) else None)
            for position, column in enumerate(columns):
                values[:, position] = [parsed.get(cell, np.nan) for cell in self.columns[column]]
        for index, position in zip(*np.nonzero(~np.isfinite(values))):
            cell, name = self.columns[columns[position]][index], self.header[columns[position]]
            if is_ambiguous(cell):
                raise HclError(
                    f'{self.place(index)}, column {quote(name)}: {quote(cell)} could be {cell.replace(",", ".")} or '
                    f'{cell.replace(",", "")}. Save the numbers with a decimal point, and without grouped thousands.'
                )
            if cell not in missing:
                raise HclError(
                    f'{self.place(index)}, column {quote(name)}: {quote(cell)} is not a finite number. {cure}'
                )
        return values


def read_table(path: str | Path, *, split: bool = True, most_lines: int | None = None) -> Table:
    """Read a table; the header, if it has one, is still among the rows.

    Args:
        path: An xlsx or Parquet file, or text whose cells are parted by tabs, semicolons or commas.
        split: False reads each line of a text file as one cell.
        most_lines: Refuse a longer text file before it is parsed.
    """
    path = existing_file(path)
    if suffix_of(path) in ('.xlsx', '.xlsm'):
        return table_of(_sheet_rows(path), path)
    if suffix_of(path) in PARQUET_SUFFIXES:
        return table_of(enumerate(parquet_rows(path)), path)
    if suffix_of(path) in ('.xls', '.ods', '.numbers'):
        raise HclError(f'{path}: this spreadsheet format is not read. Save it as xlsx or CSV.')
    text, delimiter = read_text(path), None
    if most_lines and text.count('\n') > most_lines:
        raise HclError(f'{path}: has over {most_lines:,} lines, the limit. Prune it.')
    if declared := re.match(r'"?sep=(.)"?\n', text):
        delimiter, text = declared[1], text[declared.end() - 1 :]
    elif split:
        delimiter = _sniff(text)
    return replace(table_of(_text_rows(text, delimiter, path), path), delimiter=delimiter)


def table_of(numbered: Iterable[tuple[int, Sequence[str]]], path: Path) -> Table:
    """From rows of any width, each with its line number. Equal cells of a column share their memory."""
    columns: list[list[str]] = []
    shared: list[dict[str, str]] = []
    lines, numbered = array('q'), iter(numbered)
    while block := list(islice(numbered, _BLOCK_ROWS)):
        # The fence is that of a table that was pasted from Markdown.
        block = [(line, row) for line, row in block if (text := ''.join(row).lstrip()) and text[:3] != '```']
        width = max([len(columns), *(len(row) for _, row in block)])
        limits.check_size(width * (len(lines) + len(block)) * 8, path)
        shared += [{} for _ in range(len(columns), width)]
        columns += [[''] * len(lines) for _ in range(len(columns), width)]
        lines.extend(line for line, _ in block)
        parts = zip_longest(*(row for _, row in block), fillvalue='')
        for column, known in zip(columns, shared):
            cells = list(map(str.strip, next(parts, [''] * len(block))))
            if "'" in ''.join(cells):
                cells = [cell[1:] if cell[:1] == "'" and FORMULA.match(cell) else cell for cell in cells]
            column += map(known.setdefault if len(known) * width < _SHARED_CELLS else known.get, cells, cells)
    if not lines:
        raise HclError(f'{path}: is empty. Check the path.')
    return Table(path, [column for column in columns if any(column)], lines)


def _lines(text: str) -> Iterator[str]:
    """As ``io.StringIO`` gives them, which takes four bytes a character."""
    return (line[0] for line in re.finditer(r'.*\n|.+', text))


def _sniff(text: str) -> str | None:
    """The delimiter that splits the most lines, and among those the most evenly.

    ``csv.Sniffer`` fails on a title, on rows of unequal length and on a single column.
    """
    lines = list(islice((line.rstrip('\n') for line in _lines(text[: 8 << 20]) if line.strip()), _SNIFF_ROWS))
    bare = [re.sub(r'"[^"]*"', 'x', line) for line in lines if not line.startswith('#')]

    def merit(delimiter: str) -> tuple[int, int]:
        counts = Counter(line.count(delimiter) for line in bare if delimiter in line)
        return counts.total(), max(counts.values(), default=0)

    best = max(_DELIMITERS, key=merit)
    return best if merit(best)[0] else None


def _text_rows(text: str, delimiter: str | None, path: Path) -> Iterator[tuple[int, list[str]]]:
    if delimiter is None:
        for number, line in enumerate(_lines(text), 1):
            quoted = '"' in line and re.fullmatch(r'\s*"((?:[^"]|"")*)"\s*', line)
            yield number, [quoted[1].replace('""', '"') if quoted else line]
        return
    csv.field_size_limit(limits.MAX_LINE_BYTES)
    start = 1
    try:
        reader = csv.reader(_lines(text), delimiter=delimiter, skipinitialspace=delimiter != ' ')
        for cells in reader:
            if reader.line_num > start and any('\n' in cell and delimiter in cell for cell in cells):
                raise HclError(f'{path}, line {start}: a quotation mark opens and swallows later rows. Close it.')
            yield start, cells
            start = reader.line_num + 1
    except HclError:
        raise
    except (csv.Error, ValueError) as error:
        raise HclError(f'{path}, line {start}: is not valid CSV ({error}). Mend that line.') from None


def _sheet_rows(path: Path) -> Iterator[tuple[int, list[str]]]:
    import openpyxl

    limits.check_zip(path)
    sheets = {}
    try:
        with warnings.catch_warnings(), open(path, 'rb') as file:
            warnings.simplefilter('ignore')  # about styles, which are not read
            for sheet in openpyxl.load_workbook(file, read_only=True, data_only=True).worksheets:
                sheet.reset_dimensions()
                rows = [[_cell_text(cell) for cell in row] for row in sheet.iter_rows()]
                if sheet.sheet_state == 'visible' and any(map(any, rows)):
                    sheets[sheet.title] = rows
    except Exception as error:  # openpyxl has no error class of its own
        raise HclError(f'{path}: is not a readable xlsx file ({error}). Save it again, or as CSV.') from None
    if len(sheets) > 1:
        raise HclError(f'{path}: has several filled sheets, {listing(sheets)}. Keep one, or save it as CSV.')
    yield from enumerate(next(iter(sheets.values()), []), 1)


def _cell_text(cell: object) -> str:
    value = getattr(cell, 'value', None)
    if value is None:
        return ''
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, int | float):
        # A format such as 000 or 0.0 is how a sheet shows the names 007 and 1.0. It never rounds a value here.
        shape = re.fullmatch(r'(0+)(?:\.(0+))?', getattr(cell, 'number_format', None) or '')
        if shape:
            decimals = len(shape[2] or '')
            shown = f'{value:0{len(shape[0])}.{decimals}f}'
            if float(shown) == value:
                return shown
        return str(int(value)) if float(value).is_integer() else repr(value)
    return unicodedata.normalize('NFC', str(value))
