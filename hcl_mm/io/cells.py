"""The cells of delimited text and of xlsx files, as columns of text."""

import csv
import io
import re
import unicodedata
import warnings
from array import array
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, compress, islice, zip_longest
from pathlib import Path

import numpy as np

from hcl_mm.errors import HclError, listing
from hcl_mm.io import limits
from hcl_mm.io.atomic import FORMULA

Block = tuple[Sequence[int], Sequence[Sequence[str]]]  # line numbers, and their rows
_DELIMITERS = '\t;,'
_SNIFF_ROWS = 200
_BLOCK_ROWS = 500  # so few that they are gone before the garbage collector looks
_LARGE_TEXT = 1 << 20
_SHARED_CELLS = 200_000


def gather(blocks: Iterable[Block], path: Path) -> tuple[list[Sequence[str]], Sequence[int]]:
    """The filled columns of rows of any width, and the filled rows' lines. Equal cells share their memory."""
    columns: list[list[str]] = []
    shared: list[dict[str, str]] = []
    lines = array('q')
    for numbers, rows in blocks:
        width = max(len(columns), *map(len, rows), 1)
        limits.check_size(width * (len(lines) + len(rows)) * 8, path)
        parts = list(map(_clean, zip_longest(*rows, fillvalue='')))
        if not parts:
            continue
        if '' in parts[0] or '```' in ''.join(parts[0]):  # the fence of a table that was pasted from Markdown
            keep = [any(row) and not row[0].startswith('```') for row in zip(*parts)]
            numbers, parts = list(compress(numbers, keep)), [list(compress(part, keep)) for part in parts]
        shared += [{} for _ in range(len(columns), width)]
        columns += [[''] * len(lines) for _ in range(len(columns), width)]
        lines.extend(numbers)
        for column, known, cells in zip(columns, shared, parts + [[''] * len(numbers)] * (width - len(parts))):
            column += map(known.setdefault, cells, cells) if len(known) * width < _SHARED_CELLS else cells
    if not lines:
        raise HclError(f'{path}: is empty. Check the path.')
    # The garbage collector stops looking into a tuple of strings.
    return [tuple(column) for column in columns if any(column)], lines


def _clean(cells: Sequence[str]) -> Sequence[str]:
    """Without stray spaces, and without the apostrophe that keeps text from being run as a formula."""
    text = ''.join(cells)
    if ' ' in text or not text.isprintable():
        cells = list(map(str.strip, cells))
    return [cell[1:] if cell[:1] == "'" and FORMULA.match(cell) else cell for cell in cells] if "'" in text else cells


def blocks_of(rows: Iterable[Sequence[str]], lines: Sequence[int] = range(1, 1 << 62)) -> Iterator[Block]:
    """Rows, a few at a time."""
    start, rows = 0, iter(rows)
    while block := list(islice(rows, _BLOCK_ROWS)):
        yield lines[start : start + len(block)], block
        start += len(block)


def sniff(text: str) -> str | None:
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


def text_columns(text: str, delimiter: str | None, path: Path) -> tuple[list[Sequence[str]], Sequence[int]]:
    """As :func:`gather`, of CSV text; without a delimiter, each line is one cell."""
    is_large = len(text) > _LARGE_TEXT and delimiter and delimiter.isascii() and ' "' not in text
    columns = _by_arrow(text, delimiter or '') if is_large else None
    return (columns, range(1, len(columns[0]) + 1)) if columns else gather(_text_blocks(text, delimiter, path), path)


def _by_arrow(text: str, delimiter: str) -> list[Sequence[str]] | None:
    """Three times as fast, but only for a row a line and rows of one width, as Arrow keeps no line numbers."""
    import pyarrow
    from pyarrow import csv as arrow

    names = list(map(str, range(len(next(csv.reader(_lines(text[:65536]), delimiter=delimiter))))))
    found: list[list[str]] = [[] for _ in names]
    try:
        for batch in arrow.open_csv(
            pyarrow.py_buffer(text.encode()),
            arrow.ReadOptions(use_threads=False, block_size=1 << 22, column_names=names),
            arrow.ParseOptions(delimiter=delimiter, newlines_in_values=True),
            arrow.ConvertOptions(
                column_types=dict.fromkeys(names, pyarrow.dictionary(pyarrow.int32(), pyarrow.string()))
            ),
        ):
            for column, coded in zip(found, batch.columns):
                column += np.array(_clean(coded.dictionary.to_pylist()), object)[coded.indices.to_numpy()].tolist()
    except (pyarrow.ArrowException, UnicodeError):
        return None
    if not names or len(found[0]) != text.count('\n', 0, -1) + 1 or '```' in text:
        return None
    columns: list[Sequence[str]] = [tuple(found.pop(0)) for _ in names]
    has_empty_rows = '' in columns[0][1:] and not all(map(any, zip(*columns)))
    return None if has_empty_rows or not any(column[0] for column in columns) else list(filter(any, columns))


def _text_blocks(text: str, delimiter: str | None, path: Path) -> Iterator[Block]:
    if delimiter is None:
        yield from blocks_of(zip(map(_unquoted, _lines(text)) if '"' in text else _lines(text)))
        return
    csv.field_size_limit(limits.MAX_LINE_BYTES)
    start = 1
    try:
        reader = csv.reader(_lines(text), delimiter=delimiter, skipinitialspace=delimiter != ' ')
        while rows := list(islice(reader, _BLOCK_ROWS)):
            numbers: Sequence[int] = range(start, start + len(rows))
            if reader.line_num >= start + len(rows):  # a quoted cell spans lines
                numbers = []
                for row in rows:
                    if any('\n' in cell and delimiter in cell for cell in row):
                        raise HclError(
                            f'{path}, line {start}: a quotation mark opens and swallows later rows. Close it.'
                        )
                    numbers.append(start)
                    start += 1 + ''.join(row).count('\n')
            yield numbers, rows
            start = reader.line_num + 1
    except HclError:
        raise
    except (csv.Error, ValueError) as error:
        raise HclError(f'{path}, line {start}: is not valid CSV ({error}). Mend that line.') from None


def _lines(text: str) -> Iterator[str]:
    """Through ``io.StringIO`` a piece at a time, as it takes four bytes a character."""
    return chain.from_iterable(io.StringIO(piece[0]) for piece in re.finditer(r'(?s:.{0,65536}).*\n?', text))


def _unquoted(line: str) -> str:
    quoted = re.fullmatch(r'\s*"((?:[^"]|"")*)"\s*', line)
    return quoted[1].replace('""', '"') if quoted else line


def sheet_rows(path: Path) -> list[list[str]]:
    """The rows of the one filled sheet."""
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
    return next(iter(sheets.values()), [])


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
