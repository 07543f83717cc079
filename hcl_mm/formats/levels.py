"""Tables with a column a level, be they taxonomies or labels."""

import re
from collections.abc import Sequence

from hcl_mm.io.tables import Table, header_words

RANKS = (
    'domain', 'superkingdom', 'kingdom', 'subkingdom', 'phylum', 'division', 'subphylum', 'superclass', 'class',
    'subclass', 'infraclass', 'superorder', 'order', 'suborder', 'infraorder', 'superfamily', 'family', 'subfamily',
    'tribe', 'subtribe', 'genus', 'subgenus', 'species', 'specificepithet', 'subspecies', 'infraspecificepithet',
)  # fmt: skip
_KIND = '(class|category|cat|group|type|label)'
_LEVEL = re.compile(
    rf'{_KIND}?(level|lvl|l|depth|tier|rank)\d+|(coarse|middle|medium|fine|top|leaf|main|master){_KIND}?|label|name|'
    rf'(super|sub)*(class|category|group|type)\d*|cat\d|{"|".join(RANKS)}'
)
_MISSING = ('', 'NA', 'N/A', 'NaN', 'nan', 'NULL', 'None')  # of a biological rank


def level_key(cell: str) -> str:
    """A header without its case and punctuation, and without ``taxon`` at its start or ``name`` at its end."""
    words = header_words(cell)
    words = words[1:] if len(words) > 2 and words[0] == 'taxon' else words
    return ''.join(words[:-1] if len(words) > 1 and words[-1] == 'name' else words)


def is_level(cell: str) -> bool:
    """Whether a header is that of a level, as ``Tier 2``, ``genus`` and ``coarse_label`` are."""
    return _LEVEL.fullmatch(level_key(cell)) is not None


def is_id(cell: str) -> bool:
    """Whether a header ends in ``id`` or the like."""
    return header_words(cell)[-1:] in (['id'], ['index'], ['idx'], ['uuid'], ['key'])


def are_ranks(headers: Sequence[str]) -> bool:
    """Whether these are biological ranks, and not just ``class`` and ``subclass``."""
    keys = [level_key(cell) for cell in headers]
    return all(key in RANKS for key in keys) and any(key in ('kingdom', 'order', 'family', 'genus') for key in keys)


def top_down(table: Table, columns: list[int]) -> list[int]:
    """Level columns with the coarsest first."""
    if table.header and are_ranks([table.header[column] for column in columns]):
        return sorted(columns, key=lambda column: RANKS.index(level_key(table.header[column])))
    if len(columns) < 2 or not all(table.columns[columns[-1]]):
        return columns
    cells = [table.columns[column] for column in columns]
    paths = set(zip(*cells))
    first, last = len(table.distinct(columns[0])), len(table.distinct(columns[-1]))
    stop_early = all(list(map(bool, path)) == sorted(map(bool, path)) for path in paths) and '' in cells[0]
    if stop_early and cells[0][0]:  # the blanks may also repeat the row above, as under merged cells
        stated = [_stated_depth(table.header[columns[end]]) for end in (0, -1)] if table.header else [0, 0]
        is_upward = stated[0] > stated[1] if stated[0] != stated[1] else last <= max(first, len(paths) / 2)
    else:
        is_upward = stop_early or last < first == sum(bool(path[0]) for path in paths)
    return columns[::-1] if is_upward else columns


def _stated_depth(cell: str) -> int:
    """What orders headers of one kind: ``Level 1`` before ``Level 2``, ``class`` before ``subclass``."""
    key = level_key(cell)
    if number := re.search(r'\d{1,9}$', key):
        return int(number[0])
    return len(re.findall('sub|fine|leaf', key)) - len(re.findall('super|coarse|top|main|master', key))


def filled_levels(cells: Sequence[str], ranks: bool) -> Sequence[int]:
    """The positions of a row's levels down to its last. Of biological ranks, one that is unknown is skipped."""
    if ranks:
        return [level for level, cell in enumerate(cells) if cell not in _MISSING]
    return range(max((level + 1 for level, cell in enumerate(cells) if cell), default=0))
