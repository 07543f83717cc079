"""Telling a taxonomy's header from its first row of data."""

import re
from dataclasses import replace

from hcl_mm.formats.levels import is_id, is_level
from hcl_mm.io.tables import Table, filled, header_words

_LAST_WORDS = {
    'name', 'label', 'title', 'term', 'description', 'code', 'number', 'value', 'path', 'lineage', 'taxon', 'taxonomy',
    'level', 'depth', 'parent', 'child', 'children',
}  # fmt: skip


def below_header(table: Table, row: int) -> Table:
    """The table whose header is a row, without the namespaces of headers such as ``dwc:taxonID``.

    Args:
        table: With its header among the rows.
        row: The header's position.
    """
    table = table.below(row)
    return replace(table, header=tuple(re.sub(r'^(https?://.*/|[a-z]+:)(?=\w)', '', name) for name in table.header))


def starts_with_header(table: Table) -> bool:
    """Whether the first row certainly is one: most of its cells are usual headers, or text stands above numbers.

    Args:
        table: Without a title.
    """
    first_row = table.head[0]
    body = table.below(0)
    if not body or is_numbered_data(table, 0):
        return False
    unused = set(first_row).difference(*map(body.distinct, range(len(first_row))), [''])
    usual = [cell for cell in unused if is_id(cell) or is_level(cell) or _LAST_WORDS & {*header_words(cell)[-1:]}]
    worded = [cells for cell, cells in zip(first_row, body.columns) if cell[:1].isalpha()]
    above_numbers = any(re.fullmatch(r'[-\d.]+', ''.join(cells)) for cells in worded)
    return 2 * len(usual) > filled(first_row) or above_numbers and stands_apart(table) or bool(body.saved_index())


def may_be_header(table: Table) -> bool:
    """Whether the first row is all words that stand nowhere else.

    Args:
        table: Without a title.
    """
    return all(re.fullmatch(r'[^\W\d]\D*', cell) for cell in table.head[0]) and stands_apart(table)


def stands_apart(table: Table) -> bool:
    """Whether no cell of the first row stands in any of the several others.

    Args:
        table: Without a title.
    """
    return len(table) > 2 and all(set(filter(None, table.head[0])).isdisjoint(cells[1:]) for cells in table.columns)


def is_numbered_data(table: Table, row: int) -> bool:
    """Whether a row that reads as a header, as ``class_0,class_1`` does, is like the next but for its numbers.

    Args:
        table: With its header among the rows.
        row: Not the last.
    """
    pairs = [(cells[row], cells[row + 1]) for cells in table.columns if is_level(cells[row])]
    return any(cell != below and re.sub(r'\d+', '0', cell) == re.sub(r'\d+', '0', below) for cell, below in pairs)
