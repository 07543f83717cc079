"""The cells of delimited text, as columns."""

import csv
import io
import re
from array import array
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice, zip_longest
from pathlib import Path

from hcl_mm.errors import HclError
from hcl_mm.io import limits
from hcl_mm.io.atomic import FORMULA

NumberedRow = tuple[int, Sequence[str]]  # a row's line in the file, and its cells
_DELIMITERS = '\t;,'
_SNIFFED_CHARACTERS = 1 << 20
_SNIFFED_ROWS = 200
_BLOCK_ROWS = 500  # so few that they are gone before the garbage collector looks
_SHARED_CELLS = 200_000


def gather(rows: Iterable[NumberedRow], path: Path) -> tuple[list[Sequence[str]], Sequence[int]]:
    """The filled columns, and the filled rows' lines. Equal cells share their memory.

    Args:
        rows: Of any width.
        path: The file, for messages.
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
    return [tuple(column) for column in columns if any(column)], lines


def _clean(cells: Sequence[str]) -> list[str]:
    """Without stray spaces, and without the apostrophe that keeps text from being run as a formula."""
    stripped = list(map(str.strip, cells))
    if "'" not in ''.join(stripped):
        return stripped
    return [cell[1:] if cell[:1] == "'" and FORMULA.match(cell) else cell for cell in stripped]


def choose_delimiter(text: str) -> str | None:
    """The one that splits the most rows, and among those the most evenly. ``csv.Sniffer`` fails on a title.

    Args:
        text: The file's content.
    """
    unquoted = re.sub(r'(?m)(^|[\t;,]) *"(?:[^"]|"")*+"', r'\1x', text[:_SNIFFED_CHARACTERS])
    lines = [line for line in unquoted.split('\n') if line.strip() and line[0] != '#'][:_SNIFFED_ROWS]

    def merit(delimiter: str) -> tuple[int, int]:
        widths = Counter(line.count(delimiter) for line in lines if delimiter in line)
        return widths.total(), max(widths.values(), default=0)

    best = max(_DELIMITERS, key=merit)
    return best if merit(best)[0] else None


def csv_rows(text: str, delimiter: str, path: Path) -> Iterator[NumberedRow]:
    """Each row with the line that it starts on.

    Args:
        text: The file's content.
        delimiter: What parts the cells.
        path: The file, for messages.
    """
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
