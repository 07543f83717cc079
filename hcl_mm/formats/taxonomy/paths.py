"""Taxonomies with a path in each row."""

import re
from collections.abc import Sequence

from hcl_mm.errors import quote, warn
from hcl_mm.formats.levels import is_id
from hcl_mm.formats.taxonomy.taxonomy import Taxonomy
from hcl_mm.io.tables import Table

_MARKS = (' > ', '::', ';', '|', '/', '\\', '>')
_UNKNOWN_RANKS = re.compile(r'(;\s*[a-z]__)+;?$')  # that end a lineage, as in "f__Felidae; g__; s__"
_ID_IN_FRONT = re.compile(r'(\S*\d\S*)\s+[-:\u2013]\s+(.+)')


def path_mark(cells: Sequence[str]) -> str | None:
    """What parts the levels: the first mark that a third of some cells have, or else any mark of ``/`` and `` > ``.

    Args:
        cells: A column.
    """
    counts = {mark: sum(mark in cell for cell in cells) for mark in _MARKS}
    marks = [mark for mark in _MARKS if 3 * counts[mark] >= len(cells) or mark == ' > ' and counts[mark]]
    return marks[0].strip() if marks else None


def are_paths(cells: Sequence[str]) -> bool:
    """Whether a column is paths. Unlike names with a slash, or lists of children, most are parted and share tops.

    Args:
        cells: A column.
    """
    some = cells[:200]
    mark = path_mark(some)
    tops = [cell.partition(mark)[0] for cell in some if mark in cell] if mark else []
    is_arrow = ' > ' in ''.join(some)
    share_tops = is_arrow or 2 * len(set(tops)) <= len(tops)
    return 2 * len(tops) >= len(some) and all(tops) and '://' not in some[0] and share_tops


def from_paths(table: Table, column: int) -> Taxonomy:
    """The paths in a column. An id beside a path, or in front of it, is an alias of its node.

    Args:
        table: With a header, or with none at all.
        column: The paths' position.
    """
    cells = table.columns[column]
    others = [other for other in range(len(table.columns)) if other != column]
    ids = [table.columns[other] for other in others if not table.header or is_id(table.header[other])]
    prefixed = [match.groups() for match in map(_ID_IN_FRONT.fullmatch, cells) if match]
    if len({key for key, _ in prefixed}) == len(cells) > 1:  # numbers that are a part of the top names repeat
        keys, cells = zip(*prefixed)
        ids = [keys]
    mark = path_mark(cells) or '/'
    taxonomy = Taxonomy(str(table.path), reading=f'paths parted by {quote(mark)}' + ', each with an id' * bool(ids))
    for row, cell in enumerate(cells):
        parts = _UNKNOWN_RANKS.sub('', cell).strip(mark).split(mark)
        node = taxonomy.add_path([part.strip() for part in parts], table.place(row))
        taxonomy.add_aliases(node, [keys[row] for keys in ids])
    is_first_alone = cells and taxonomy.parents.get(cells[0]) == [] and [cells[0]] not in taxonomy.parents.values()
    if is_first_alone and not ids and any(taxonomy.parents.values()):
        warn(f'{table.place(0)}: read as a class with no children. If it is a title, start it with "# ".')
    return taxonomy
