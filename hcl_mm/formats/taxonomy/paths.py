"""Taxonomies with a path in each row."""

import re
from collections.abc import Sequence

from hcl_mm.errors import quote, warn
from hcl_mm.formats.levels import is_id
from hcl_mm.formats.taxonomy.taxonomy import Taxonomy, check_path_count
from hcl_mm.io.tables import Table, header_words

_MARKS = (' > ', '::', ';', '|', '/')
_UNKNOWN_RANKS = re.compile(r'(;\s*[a-z]__)+;?$')  # that end a lineage, as in "f__Felidae; g__; s__"
_ID_IN_FRONT = re.compile(r'(\S*\d\S*|\w+://\S+)\s+[-:\u2013]\s+(.+)|(\d+)[:\s]\s*(.+)')


def path_mark(cells: Sequence[str]) -> str | None:
    """What parts the levels, if most of these cells are paths. Unlike lists of children, paths share their starts."""
    some = cells[:200]
    for mark in _MARKS:
        starts = [cell.partition(mark)[0] for cell in some if mark in cell]
        if 2 * len(starts) >= len(some) and (mark == ' > ' or all(starts) and len(set(starts)) <= len(starts) / 2):
            return mark.strip()
    return None


def commonest_mark(cells: Sequence[str]) -> str | None:
    """What parts the levels of a column that is said to hold the whole taxonomy, if a third of its cells have it."""
    marks = (mark for mark in (*_MARKS, '>', '\\') if 3 * sum(mark in cell for cell in cells) >= len(cells))
    return next(marks, '').strip() or None


def path_column(table: Table) -> tuple[int, str] | None:
    """The one column of paths among others, with its mark. Names that merely have a slash do not count."""
    found = []
    for column, cells in enumerate(table.columns):
        if all(cells) and (mark := path_mark(cells)) and '://' not in cells[0]:
            own = {cell.strip(mark) for cell in cells}
            is_headed = table.header and {'path', 'lineage', 'taxonomy'} & {*header_words(table.header[column])}
            is_deep = mark != '/' and any(cell.count(mark) > 1 for cell in own)
            if is_headed or is_deep or 3 * sum(cell.rpartition(mark)[0].rstrip() in own for cell in own) > len(own):
                found.append((column, mark))
    return found[0] if len(found) == 1 else None


def from_paths(table: Table, column: int, separator: str | None = None) -> Taxonomy:
    """The paths in a column. An id beside a path, or in front of it, is an alias of its node."""
    cells = table.columns[column]
    ids = [own for c, own in enumerate(table.columns) if c != column and (not table.header or is_id(table.header[c]))]
    if not table.header and len(ids) > 1:
        ids = [own for own in ids if len(set(own)) == len(own)]
    if separator == ';':
        cells = [_UNKNOWN_RANKS.sub('', cell) for cell in cells]
    if all(map(_ID_IN_FRONT.fullmatch, cells)):
        found = [[part for part in match.groups() if part] for match in map(_ID_IN_FRONT.fullmatch, cells) if match]
        keys, rest = zip(*found) if found else ((), ())
        # Numbers that are part of the top names, as in "1 Animals > Dogs", repeat.
        are_apart = all(re.match(r'\S+(\s+[-:\u2013]\s|[:\t])', cell) for cell in cells[:200])
        are_nested = any(' > ' in cell for cell in rest) or not {*rest}.isdisjoint(c.rpartition('/')[0] for c in rest)
        if len(set(keys)) == len(keys) > 1 and (are_nested or are_apart and any('/' in cell for cell in rest)):
            cells, ids = rest, [keys]
    text = '\n'.join(cells)
    separator = separator or next((mark for mark in (' > ', '/', '\\', '>', '::') if mark in text), '/').strip()
    check_path_count(cells, separator, table.path)
    taxonomy = Taxonomy(
        str(table.path), reading=f'paths parted by {quote(separator)}' + ', each with an id' * bool(ids)
    )
    for index, cell in enumerate(cells):
        node = taxonomy.add_path([part.strip() for part in cell.strip(separator).split(separator)], table.place(index))
        if ids:
            taxonomy.add_aliases(node, [own[index] for own in ids])
    is_alone = len(cells) > 1 and taxonomy.parents.get(cells[0]) == [] and [cells[0]] not in taxonomy.parents.values()
    if is_alone and not ids and any(taxonomy.parents.values()):
        warn(f'{table.place(0)}: read as a class with no children. If it is a title, start it with "# ".')
    return taxonomy
