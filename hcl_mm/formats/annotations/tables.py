"""Label tables: a list of labels in a cell, or a 0/1 column a class."""

import re
from collections.abc import Collection, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from hcl_mm.errors import HclError, listing, quote, warn
from hcl_mm.formats.samples import Samples
from hcl_mm.io.tables import Table, read_table

ID_KEYS = (
    'id', 'imageid', 'image', 'filename', 'file', 'filepath', 'imagepath', 'imgpath', 'path', 'img', 'imagename',
    'imagelabel', 'videoid', 'video', 'clip', 'sampleid',
)  # fmt: skip
FILE_KEYS = ('filename', 'file', 'filepath', 'imagepath', 'imgpath', 'path', *ID_KEYS)
_LABEL_KEYS = ('labels', 'label', 'classes', 'class', 'tags', 'categories', 'category', 'keywords', 'target')
_BINARY = ('0', '1', '0.0', '1.0', '0,0', '1,0', 'true', 'false', '')
_SEPARATORS = '|;,'


def read_label_table(path: str | Path, known: Collection[str] = (), id_keys: Sequence[str] = ID_KEYS) -> Samples:
    """Read a CSV, TSV or xlsx file with a row a sample.

    Args:
        path: The table. Its ids are in the column ``id``, ``image``, ``file`` or the like, or else in the first.
        known: Names that are never split, even if they hold a separator.
        id_keys: The headers of the id column, the preferred one first.
    """
    table = read_table(path)
    if len(table.rows[0]) < 2:
        raise HclError(f'{path}: has one column. Give it two, id and labels, parted by commas, semicolons or tabs.')
    table = table.with_header(id_keys)
    binary = [all(row[c].casefold() in _BINARY for row in table.rows) for c in range(len(table.header))]
    # A class of a 0/1 table may itself be called "path" or "target".
    named = replace(
        table,
        header=tuple('' if is_class and len(table.rows) > 2 else name for name, is_class in zip(table.header, binary)),
    )
    id_column = named.column(id_keys) or 0
    ids = [row[id_column] for row in table.rows]
    others = [column for column in range(len(table.header)) if column != id_column]
    label_column = table.column(_LABEL_KEYS)
    is_matrix = len(others) > 1 and all(binary[column] for column in others)
    if table.column(id_keys) is None and all(table.header[column] in _BINARY for column in others):
        raise HclError(f'{path}: seems to have no header. Start it with the line id,labels, or name each class.')
    if is_matrix and label_column in others:
        name = quote(table.header[label_column or 0])
        warn(f'{path}: every column holds 0 or 1, so {name} is read as a class. If it is the label, remove the others.')
    if label_column is not None and label_column != id_column and not is_matrix:
        cells = _label_cells(table, label_column)
        return Samples(str(table.path), ids, split_label_cells(cells, str(table.path), known), lines=table.lines)
    classes, marks = _matrix(table, others)
    labels = [[classes[column] for column in np.flatnonzero(row)] for row in marks]
    return Samples(str(table.path), ids, labels, classes, lines=table.lines)


def split_label_cells(cells: Sequence[str], source: str, known: Collection[str] = ()) -> list[list[str]]:
    """Each cell's names, joined by ``|``, ``;`` or ``,``, or written as a Python list.

    A file has one separator: the first of the three that it uses. Another is tried only where it yields known names.
    """
    known = set(known)
    rows = {tuple(re.split(r'[\s,;|]+', cell.strip('[]() '))) for cell in cells if cell}
    if rows and len({len(row) for row in rows}) == 1 and all(len(row) > 2 and set(row) <= {'0', '1'} for row in rows):
        raise HclError(
            f'{source}: the labels are 0/1 rows such as {quote(max(cells, key=len))}, where names or indices are '
            'expected. List the true classes, or give each class its own column.'
        )
    separator = next((s for s in _SEPARATORS if any(s in cell and cell not in known for cell in cells)), '|')

    def split(cell: str, separators: str) -> list[str]:
        return [name for part in re.split(f'[{separators}]', cell) if (name := part.strip())]

    def names(cell: str) -> list[str]:
        if cell in known:
            return [cell]
        if cell[:1] == '[' and cell[-1:] == ']':
            return [a or b or c.strip() for a, b, c in re.findall(r"""\s*'([^']+)'|\s*"([^"]+)"|([^,]+)""", cell[1:-1])]
        parts = split(cell, separator)
        finer = split(cell, _SEPARATORS) if not known.issuperset(parts) else parts
        return finer if known.issuperset(finer) else parts

    parsed = {cell: list(dict.fromkeys(filter(None, names(cell)))) for cell in set(cells)}
    return [parsed[cell] for cell in cells]


def _label_cells(table: Table, column: int) -> list[str]:
    """Unquoted lists spill into the columns after the last header; they belong to the labels if those are last."""
    named = max(index for index, name in enumerate(table.header) if name) + 1
    if column + 1 == named:
        return [(table.delimiter or '|').join(filter(None, row[column:])) for row in table.rows]
    for index, row in enumerate(table.rows):
        if any(row[named:]):
            raise HclError(f'{table.place(index)}: has more cells than the header. Join the labels with |.')
    return [row[column] for row in table.rows]


def _matrix(table: Table, columns: list[int]) -> tuple[tuple[str, ...], np.ndarray]:
    if not table.header[columns[0]] and columns[0] == 0:  # the row numbers that pandas writes
        columns = columns[1:]
    if not columns or not all(table.header[column] for column in columns):
        raise HclError(f'{table.path}: a column has no header. Start with the line id,labels, or name every class.')
    cure = 'Write 0 or 1 under each class, or put the names in one column headed "labels".'
    if blank := [table.header[column] for column in columns if any(not row[column] for row in table.rows)]:
        warn(f'{table.path}: the empty cells under {listing(blank)} are read as 0.')
        table = replace(table, columns=[[cell or '0' for cell in column] for column in table.columns])
    marks = table.numbers(columns, cure)
    for row, position in np.argwhere((marks != 0) & (marks != 1))[:1]:
        column = columns[position]
        raise HclError(
            f'{table.place(row)}, column {quote(table.header[column])}: is {table.rows[row][column]}. {cure}'
        )
    return tuple(table.header[column] for column in columns), marks
