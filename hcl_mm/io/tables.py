"""Tables from CSV, TSV and xlsx files, with every cell kept as text."""

import csv
import io
import re
import unicodedata
import warnings
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path

import numpy as np

from hcl_mm.errors import HclError, listing, quote
from hcl_mm.io import limits
from hcl_mm.io.atomic import FORMULA
from hcl_mm.io.paths import existing_file, suffix_of
from hcl_mm.io.text import read_text

_DELIMITERS = '\t;,'
_TITLE_ROWS = 20  # how far down a header is looked for
_SNIFF_ROWS = 200


def header_key(cell: str) -> str:
    """A header cell without its case and punctuation: ``Image ID`` and ``image_id`` give ``imageid``."""
    return re.sub(r'[\W_]+', '', cell.casefold())


def filled(row: Sequence[str]) -> int:
    """How many cells of a row hold something."""
    return len(row) - row.count('')


@dataclass(frozen=True)
class Table:
    """Rows of equal width, without the empty ones. ``lines`` has each row's line number in the file."""

    path: Path
    rows: list[list[str]]
    lines: list[int]
    header: tuple[str, ...] = ()
    delimiter: str | None = None

    def place(self, row: int) -> str:
        """The start of a message about a row."""
        return f'{self.path}, line {self.lines[row]}'

    def find_row(self, keys: Collection[str], least: int = 1) -> int | None:
        """The first row near the top with ``least`` filled cells or more, one of which is among the header ``keys``."""
        for index, row in enumerate(self.rows[:_TITLE_ROWS]):
            if filled(row) >= least and any(header_key(cell) in keys for cell in row):
                return index
        return None

    def below(self, row: int) -> 'Table':
        """The table whose header is ``row``; what stands above it is a title."""
        return replace(self, header=tuple(self.rows[row]), rows=self.rows[row + 1 :], lines=self.lines[row + 1 :])

    def with_header(self, keys: Collection[str] = ()) -> 'Table':
        """Split off the header: the row that has one of ``keys``, or else the first that is not a title."""
        found = self.find_row(keys, least=2)
        if found is None:
            counts = [filled(row) for row in self.rows[:_TITLE_ROWS]]
            # One cell may be empty: the corner above the ids.
            found = next(i for i, count in enumerate(counts) if count >= max(max(counts) - 1, min(2, max(counts))))
        table = self.below(found)
        repeated = [name for name, count in Counter(table.header).items() if name and count > 1]
        if repeated:
            raise HclError(f'{self.place(found)}: the header repeats {listing(repeated)}. Name each column once.')
        if not table.rows:
            raise HclError(f'{self.path}: has a header and no rows. Add the rows.')
        return table

    def column(self, keys: Sequence[str]) -> int | None:
        """The position of the column that has the earliest of the header ``keys``."""
        present = [header_key(cell) for cell in self.header]
        return next((present.index(key) for key in keys if key in present), None)

    def numbers(self, columns: Sequence[int], cure: str = 'Write a plain one, such as 0.25.') -> np.ndarray:
        """The given columns as finite float64 values ``(rows, columns)``. A decimal comma is accepted."""
        values = np.empty((len(self.rows), len(columns)))
        for index, row in enumerate(self.rows):
            try:
                values[index] = [float(row[column]) for column in columns]
            except ValueError:
                values[index] = [_number(row[column]) for column in columns]
        for index, position in np.argwhere(~np.isfinite(values))[:1]:
            column = columns[position]
            raise HclError(
                f'{self.place(index)}, column {quote(self.header[column])}: {quote(self.rows[index][column])} is not '
                f'a finite number. {cure}'
            )
        return values


def read_table(path: str | Path, *, split: bool = True) -> Table:
    """Read a table; the header, if it has one, is still among the rows.

    Args:
        path: An xlsx file, or text whose cells are parted by tabs, semicolons or commas.
        split: False reads each line of a text file as one cell.
    """
    path = existing_file(path)
    delimiter = None
    if suffix_of(path) in ('.xlsx', '.xlsm'):
        numbered = _sheet_rows(path)
    elif suffix_of(path) in ('.xls', '.ods', '.numbers'):
        raise HclError(f'{path}: this spreadsheet format is not read. Save it as xlsx or CSV.')
    else:
        text = read_text(path)
        if declared := re.match(r'"?sep=(.)"?\n', text):
            delimiter, text = declared[1], text[declared.end() - 1 :]
        elif split:
            delimiter = _sniff(text)
        numbered = _text_rows(text, delimiter, path)
    rows, lines = [], []
    for line, cells in numbered:
        row = [cell.strip() for cell in cells]
        if any(row) and not row[0].startswith('```'):  # the fence of a table that was pasted from Markdown
            rows.append([cell[1:] if cell[:1] == "'" and FORMULA.match(cell) else cell for cell in row])
            lines.append(line)
    if not rows:
        raise HclError(f'{path}: is empty. Check the path.')
    width = max(map(len, rows))
    limits.check_size(width * len(rows) * 8, path)
    for row in rows:
        row.extend([''] * (width - len(row)))
    used = [column for column in range(width) if any(row[column] for row in rows)]
    if len(used) < width:
        rows = [[row[column] for column in used] for row in rows]
    return Table(path, rows, lines, delimiter=delimiter)


def _number(cell: str) -> float:
    cell = cell.replace('\u2212', '-').replace(',', '.')
    cell = {'true': '1', 'false': '0'}.get(cell.casefold(), cell)
    try:
        return float(cell)
    except ValueError:
        return float('nan')


def _sniff(text: str) -> str | None:
    """The delimiter that splits the most lines, and among those the most evenly.

    ``csv.Sniffer`` fails on a title, on rows of unequal length and on a single column.
    """
    lines = list(islice((line.rstrip('\n') for line in io.StringIO(text[: 8 << 20]) if line.strip()), _SNIFF_ROWS))
    bare = [re.sub(r'"[^"]*"', 'x', line) for line in lines if not line.startswith('#')]

    def merit(delimiter: str) -> tuple[int, int]:
        counts = Counter(line.count(delimiter) for line in bare if delimiter in line)
        return counts.total(), max(counts.values(), default=0)

    best = max(_DELIMITERS, key=merit)
    return best if merit(best)[0] else None


def _text_rows(text: str, delimiter: str | None, path: Path) -> Iterator[tuple[int, list[str]]]:
    if delimiter is None:
        for number, line in enumerate(text.split('\n'), 1):
            quoted = re.fullmatch(r'\s*"((?:[^"]|"")*)"\s*', line)
            yield number, [quoted[1].replace('""', '"') if quoted else line]
        return
    csv.field_size_limit(limits.MAX_LINE_BYTES)
    start = 1
    try:
        reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=delimiter != ' ')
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
