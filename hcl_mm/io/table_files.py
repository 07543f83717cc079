"""Reading CSV, TSV, xlsx, Parquet, JSON records and DataFrames as tables of text."""

import csv
import io
import json
import re
import unicodedata
import warnings
from array import array
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import chain, islice, zip_longest
from json.encoder import encode_basestring
from pathlib import Path
from typing import Any

import numpy as np

from hcl_mm.errors import HclError, listing
from hcl_mm.io import limits
from hcl_mm.io.atomic import FORMULA
from hcl_mm.io.paths import existing_file, suffix_of
from hcl_mm.io.tables import NumberColumn, Table
from hcl_mm.io.text import read_text

FRAME = Path('The DataFrame')  # the path of a table that has no file
_DELIMITERS = '\t;,'
_SNIFFED_CHARACTERS = 1 << 20
_SNIFFED_ROWS = 200
_BLOCK_ROWS = 500  # so few that they are gone before the garbage collector looks
_SHARED_CELLS = 200_000
_SHEET_SUFFIXES = ('.xlsx', '.xlsm')
_PARQUET_SUFFIXES = ('.parquet', '.pq')
BINARY_SUFFIXES = (*_SHEET_SUFFIXES, *_PARQUET_SUFFIXES)


def read_table(path: str | Path, *, split: bool = True, most_lines: int | None = None) -> Table:
    """Read a table; the header, if it has one, is still among the rows.

    Args:
        path: An xlsx or Parquet file, or text whose cells are separated by tabs, semicolons or commas.
        split: False reads each line of a text file as one cell.
        most_lines: Refuse a longer text file before it is parsed.
    """
    path = existing_file(path)
    if suffix_of(path) in _SHEET_SUFFIXES:
        return table_of(enumerate(_sheet_rows(path), 1), path)
    if suffix_of(path) in _PARQUET_SUFFIXES:
        columns = _parquet_columns(path)
        return Table(path, columns, range(len(columns[0])), unit='row')
    if suffix_of(path) in ('.xls', '.ods', '.numbers'):
        raise HclError(f'{path}: this spreadsheet format is not read. Save it as xlsx or CSV.')
    text = read_text(path)
    if most_lines and text.count('\n') > most_lines:
        raise HclError(f'{path}: has over {most_lines:,} lines, the limit. Prune it.')
    if not split:
        return table_of(enumerate(zip(text.split('\n')), 1), path)
    if declared := re.match(r'"?sep=(.)"?\n', text):  # Excel's way to name the delimiter
        delimiter: str | None = declared[1]
        text = text[declared.end() - 1 :]
    else:
        delimiter = _choose_delimiter(text)
    return replace(table_of(_csv_rows(text, delimiter or ',', path), path), delimiter=delimiter)


def is_frame(data: Any) -> bool:
    """Whether something is a DataFrame, without importing pandas."""
    return hasattr(data, 'columns') and hasattr(data, 'iloc')


def table_of_frame(frame: Any) -> Table:
    """A DataFrame below its header, with the cells that its CSV file would have. ``lines`` are positions from 0."""
    if not len(frame) or not len(frame.columns):
        raise HclError(f'{FRAME}: is empty. Add the rows.')
    columns = [_frame_column(_as_text(str(name)), series) for name, series in frame.items()]
    return Table(FRAME, columns, range(-1, len(frame)), unit='row').with_header(row=0)


def _frame_column(name: str, series: Any) -> Sequence[str]:
    if isinstance(series.dtype, np.dtype) and series.dtype.kind in 'fiu':
        return NumberColumn([name], series.to_numpy())
    is_missing = series.isna().tolist()
    values = series.tolist()
    if not any(is_missing) and all(isinstance(value, np.ndarray) and value.dtype.kind == 'f' for value in values):
        return NumberColumn([name], series.to_numpy())

    def text(value: Any) -> str:
        if isinstance(value, list | tuple | set | np.ndarray):
            items = sorted(value, key=str) if isinstance(value, set) else value
            return _as_text([text(item) for item in items if item is not None])
        return _as_text(str(value))

    return [name, *_clean(['' if is_blank else text(value) for value, is_blank in zip(values, is_missing)])]


def table_of_records(records: Sequence[Mapping[str, Any]], path: Path) -> Table:
    """From JSON records, with their keys as the first row."""
    keys = list(dict.fromkeys(chain.from_iterable(records)))
    rows = ([_as_text(record.get(key)) for key in keys] for record in records)
    return replace(table_of(enumerate(chain([keys], rows)), path), unit='record')


def table_of(rows: Iterable[tuple[int, Sequence[str]]], path: Path) -> Table:
    """The filled rows and columns. Equal cells share their memory.

    Args:
        rows: Each row's line in the file, and its cells, of any number.
    """
    columns: list[list[str]] = []
    shared_cells: list[dict[str, str]] = []
    lines = array('q')
    filled_rows = (row for row in rows if any(map(str.strip, row[1])) and not row[1][0].startswith('```'))
    while block := list(islice(filled_rows, _BLOCK_ROWS)):
        parts = list(zip_longest(*(cells for _, cells in block), fillvalue=''))
        limits.check_size(max(len(columns), len(parts)) * (len(lines) + len(block)) * 8, path)
        while len(columns) < len(parts):
            columns.append([''] * len(lines))
            shared_cells.append({})
        lines.extend(line for line, _ in block)
        parts += [('',) * len(block)] * (len(columns) - len(parts))
        for column, shared, cells in zip(columns, shared_cells, map(_clean, parts)):
            column += map(shared.setdefault, cells, cells) if len(shared) * len(columns) < _SHARED_CELLS else cells
    if not lines:
        raise HclError(f'{path}: is empty. Check the path.')
    # The garbage collector stops looking into a tuple of strings.
    return Table(path, [tuple(column) for column in columns if any(column)], lines)


def _clean(cells: Sequence[str]) -> list[str]:
    """Without stray or no-break spaces, and without the apostrophe that keeps text from being run as a formula."""
    stripped = list(map(str.strip, cells))
    if "'" not in (text := ''.join(stripped)) and '\xa0' not in text:
        return stripped
    return [(cell[1:] if cell[:1] == "'" and FORMULA.match(cell) else cell).replace('\xa0', ' ') for cell in stripped]


def _choose_delimiter(text: str) -> str | None:
    """The one that splits the most rows, and among those the most evenly. ``csv.Sniffer`` fails on a title."""
    unquoted = re.sub(r'(?m)(^|[\t;,]) *"(?:[^"]|"")*+"', r'\1x', text[:_SNIFFED_CHARACTERS])
    lines = [line for line in unquoted.split('\n') if line.strip() and line[0] != '#'][:_SNIFFED_ROWS]

    def merit(delimiter: str) -> tuple[int, int]:
        widths = Counter(line.count(delimiter) for line in lines if delimiter in line)
        return widths.total(), max(widths.values(), default=0)

    best = max(_DELIMITERS, key=merit)
    return best if merit(best)[0] else None


def _csv_rows(text: str, delimiter: str, path: Path) -> Iterator[tuple[int, list[str]]]:
    """Each row with the line that it starts on."""
    csv.field_size_limit(limits.MAX_LINE_BYTES)
    # As bytes, since StringIO takes four for each character.
    stream = io.TextIOWrapper(io.BytesIO(text.encode()), 'utf-8')
    line = 1
    try:
        reader = csv.reader(stream, delimiter=delimiter, skipinitialspace=delimiter != ' ', strict=True)
        for cells in reader:
            yield line, cells
            line = reader.line_num + 1
    except (csv.Error, ValueError) as error:
        raise HclError(f'{path}, line {line}: is not valid CSV ({error}). Check its quotation marks.') from None


def _sheet_rows(path: Path) -> list[list[str]]:
    """The rows of the one filled sheet."""
    import openpyxl

    limits.check_zip(path)
    sheets = {}
    try:
        with warnings.catch_warnings(action='ignore'), open(path, 'rb') as file:  # about styles, which are not read
            for sheet in openpyxl.load_workbook(file, read_only=True, data_only=True).worksheets:
                sheet.reset_dimensions()
                rows = [[_cell_text(cell) for cell in row] for row in sheet.iter_rows()]
                if sheet.sheet_state == 'visible' and any(map(any, rows)):
                    sheets[sheet.title] = rows
    except Exception as error:  # openpyxl has no error class of its own
        raise HclError(f'{path}: is not a readable xlsx file ({error}). Save it again, or as CSV.') from None
    if len(sheets) > 1:
        raise HclError(f'{path}: has several filled sheets, {listing(sheets)}. Keep one, or save it as CSV.')
    return next(iter(sheets.values()), [])


def _cell_text(cell: Any) -> str:
    value = cell.value
    if value is None:
        return ''
    if isinstance(value, bool):
        return str(value).lower()
    if not isinstance(value, int | float):
        return unicodedata.normalize('NFC', str(value))
    # A format such as 000 or 0.0 is how a sheet shows the names 007 and 1.0. It never rounds a value here.
    if shape := re.fullmatch(r'0+(?:\.(0+))?', cell.number_format or ''):
        shown = f'{value:0{len(shape[0])}.{len(shape[1] or "")}f}'
        if float(shown) == value:
            return shown
    return str(int(value)) if float(value).is_integer() else repr(value)


def _parquet_columns(path: Path) -> list[Sequence[str]]:
    """Each column under its name. An index that pandas saved comes first and has no name, as in its CSV files."""
    import pyarrow
    from pyarrow.parquet import ParquetFile

    columns: list[Sequence[str]] = []
    try:
        with ParquetFile(path) as file:
            limits.check_size(file.metadata.num_rows * file.metadata.num_columns * 8, path)
            groups = map(file.metadata.row_group, range(file.num_row_groups))
            limits.check_size(sum(group.total_byte_size for group in groups), path)
            table = file.read(use_threads=False)
        for name, values in zip(table.column_names, table.columns):
            head = ['' if name.startswith('__index_level_') else _as_text(name)]
            is_float = pyarrow.types.is_floating(getattr(values.type, 'value_type', values.type))
            column = NumberColumn(head, values.to_numpy()) if is_float else [*head, *map(_as_text, values.to_pylist())]
            columns.insert(len(columns) if head[0] else 0, column)
    except (pyarrow.ArrowException, OSError, UnicodeDecodeError) as error:
        raise HclError(f'{path}: is not a readable Parquet file ({str(error)[:100]}). Save it again.') from None
    if not columns:
        raise HclError(f'{path}: is empty. Check the path.')
    return columns


def _as_text(value: Any) -> str:
    """A value as a cell of CSV would have it. A record becomes its path, its id or its one value, or else JSON."""
    if isinstance(value, str):
        return unicodedata.normalize('NFC', value.strip()).replace('\xa0', ' ')
    if isinstance(value, list):
        return f'[{", ".join(map(encode_basestring, map(_as_text, value)))}]'  # as json.dumps, without its set-up
    if isinstance(value, dict):
        if 'path' in value or 'id' in value:
            return _as_text(value.get('path', value.get('id')))
        if len(value) < 2:
            return _as_text(next(iter(value.values()), None))
        return json.dumps(value, ensure_ascii=False, default=str)
    if isinstance(value, bytes):
        return _as_text(value.decode(errors='replace')) if len(value) < 1000 else ''
    if isinstance(value, bool):
        return str(value).lower()
    return '' if value is None or value != value else str(value)
