"""Telling a taxonomy's header from its first row of data."""

import re

from hcl_mm.formats.levels import is_id, is_level
from hcl_mm.formats.taxonomy.doubts import NUMBER
from hcl_mm.io.tables import Table, filled, header_words

_LAST_WORDS = {
    'name', 'label', 'title', 'term', 'description', 'code', 'number', 'value', 'path', 'lineage', 'taxon', 'taxonomy',
    'level', 'depth', 'parent', 'child', 'children',
}  # fmt: skip


def stands_above_numbers(table: Table) -> bool:
    """Whether the first row has text above numbers, or an empty corner above row numbers."""
    first, below = table.head[0], table.below(0)
    numbers = [c for c in range(len(first)) if all(re.fullmatch(r'(-?\d+(\.0)?)?', cell) for cell in below.columns[c])]
    is_text = any(re.search(r'[^\W\d]', first[c]) and below.distinct(c) for c in numbers)
    is_text = is_text and not below.distinct(0).intersection(first[1:])  # as a root's numbered children are
    return len(table) > 2 and (is_text and all(first[1:]) or bool(below.saved_index()))


def worded_header(table: Table) -> int | None:
    """The first row below any title, if most of its cells read as headers and stand nowhere else."""
    least = min(2, len(table.columns))
    row = next((row for row, cells in enumerate(table.head[:-1]) if filled(cells) >= least), None)
    if row is None:
        return None
    cells = table.head[row]
    worded = [
        cell
        for cell, own in zip(cells, table.columns)
        if is_id(cell)
        or is_level(cell)
        or _LAST_WORDS.intersection(header_words(cell)[-1:])
        or cell[:1].isalpha()
        and '.' in own[-1]
        and all(map(NUMBER.fullmatch, own[row + 1 :]))
    ]
    if 2 * len(worded) <= filled(cells) or is_numbered_data(table, row):
        return None
    below = table.below(row)
    unused = set(worded).difference(*map(below.distinct, range(len(cells))))
    return row if 2 * len(unused) > filled(cells) else None


def may_be_header(table: Table) -> bool:
    """Whether the first row is all words that stand nowhere else."""
    first = table.head[0]
    are_words = len(table) > 2 and len(first) > 1 and all(re.fullmatch(r'[^\W\d]\D*', cell) for cell in first)
    return are_words and all(set(first).isdisjoint(cells[1:]) for cells in table.columns)


def is_numbered_data(table: Table, row: int) -> bool:
    """Whether a row that reads as a header, as ``class_0,class_1`` does, is like the next but for its numbers."""
    pairs = list(zip(*table.head[row : row + 2])) if row + 1 < len(table.head) else []
    return any(a != b and re.sub(r'\d+', '0', a) == re.sub(r'\d+', '0', b) and is_level(a) for a, b in pairs)
