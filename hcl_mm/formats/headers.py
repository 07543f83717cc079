"""What the headers and cells of tables are known by, be they taxonomies or labels."""

import re
from collections.abc import Iterable, Sequence

from hcl_mm.io.numbers import whole_number
from hcl_mm.io.tables import Table, header_words

RANKS = (
    'domain', 'superkingdom', 'kingdom', 'subkingdom', 'phylum', 'division', 'subphylum', 'superclass', 'class',
    'subclass', 'infraclass', 'superorder', 'order', 'suborder', 'infraorder', 'superfamily', 'family', 'subfamily',
    'supertribe', 'tribe', 'subtribe', 'genus', 'subgenus', 'species', 'specificepithet', 'subspecies',
    'infraspecificepithet', 'variety', 'cultivar', 'breed',
)  # fmt: skip
MISSING_RANKS = ('', 'NA', 'N/A', 'NaN', 'nan', 'NULL', 'None')
_KIND = '(class|category|cat|group|type|label)'
_LEVEL = re.compile(
    rf'{_KIND}?(level|lvl|l|depth|tier|rank)\d+|(coarse|middle|medium|fine|top|leaf|main|master){_KIND}?|'
    rf'(super|sub)*(class|category|group|type)|(category|cat)\d|{"|".join(RANKS)}'
)
_PLAIN_KEYS = ('class', 'category', 'group', 'type', 'order', 'domain', 'division', 'species')
ID_KEYS = (
    'input', 'id', 'imageid', 'image', 'filename', 'file', 'filepath', 'imagepath', 'imgpath', 'path', 'img',
    'imagename', 'imagelabel', 'videoid', 'video', 'clip', 'sampleid',
)  # fmt: skip
FILE_KEYS = ('input', 'filename', 'file', 'filepath', 'imagepath', 'imgpath', 'path', *ID_KEYS)
LABEL_KEYS = ('labels', 'label', 'classes', 'class', 'tags', 'categories', 'category', 'keywords', 'target')
_LABEL_WORDS = {*LABEL_KEYS, 'tag', 'targets', 'species', 'breed', 'diagnosis', 'dx', 'genre', 'genres'}
MEDIA_SUFFIX = (
    r'\.(?i:jpe?g|jfif|mpo|hei[cf]|png|bmp|gif|tiff?|webp|avif|p[gp]m|mp4|m4v|mkv|avi|mov|webm|mpe?g|wmv|flv|ogv|ts)'
)
MEDIA_FILE = re.compile(rf'(?!https?:).+{MEDIA_SUFFIX}')
TIME = re.compile(r'(time)?(start|end)(time|seconds|sec|s)?')
# The splits that a column's false and true stand for.
SPLIT_FLAGS = {'isvalid': ('train', 'val'), 'istest': ('train', 'test'), 'istrain': ('test', 'train')}
MISSING = ('', '?', 'NA', 'NaN', 'nan')  # of a feature
TICKS = {'x', 'X', '✓'}  # true, in a column that has nothing else
NO_MARK = ('', 'NA')  # R writes the second
_WORDED_MARKS = {'true': 1, 'false': 0, 'yes': 1, 'no': 0}


def level_key(header: str) -> str:
    """A header without its case and punctuation, and without ``taxon`` at its start or ``name`` at its end."""
    words = header_words(header)
    if len(words) > 1 and words[-1] == 'name':
        words.pop()
    return ''.join(words).removeprefix('taxon')


def is_level(header: str) -> bool:
    """Whether a header is that of a level, as ``Tier 2``, ``genus`` and ``coarse_label`` are."""
    return _LEVEL.fullmatch(level_key(header)) is not None


def is_id(header: str) -> bool:
    """Whether a header ends in ``id`` or the like."""
    return header_words(header)[-1:] in (['id'], ['index'], ['idx'], ['uuid'], ['key'], ['ytid'])


def are_ranks(headers: Sequence[str]) -> bool:
    """Whether some levels are biological ranks, and not just ``class`` and ``subclass``."""
    return any(level_key(header) in ('kingdom', 'phylum', 'family', 'genus') for header in headers)


def stated_levels(table: Table, columns: Sequence[int]) -> list[int]:
    """The columns whose headers say that they are levels, from the top down; none unless there are two."""
    levels = [column for column in columns if is_level(table.header[column])]
    headers = [table.header[column] for column in levels]
    keys = dict(zip(levels, map(level_key, headers)))
    if are_ranks(headers):
        levels = [column for column in levels if keys[column] in RANKS]
        levels.sort(key=lambda column: RANKS.index(keys[column]))
        return levels if len(levels) > 1 else []
    if len(levels) < 2 or all(key in _PLAIN_KEYS for key in keys.values()):
        return []
    levels.sort(key=lambda column: (_stated_depth(keys[column]), len(table.distinct(column))))
    paths = set(zip(*(table.columns[column] for column in levels)))
    counts_upwards = len(table.distinct(levels[-1])) < len(table.distinct(levels[0])) == len(paths)
    return levels[::-1] if counts_upwards and all(map(all, paths)) else levels


def _stated_depth(key: str) -> int:
    """What orders headers of one kind: ``Level 1`` before ``Level 2``, ``class`` before ``subclass``."""
    if number := re.search(r'\d{1,8}$', key):
        return int(number[0])
    return len(re.findall('sub|fine|leaf', key)) - len(re.findall('super|coarse|top|main|master', key))


def filled_levels(cells: Sequence[str], ranks: bool, skips_blanks: bool = False) -> Sequence[int]:
    """The positions of a row's levels, down to its last.

    Args:
        cells: The row's, from the top down.
        ranks: Whether they are biological ranks, of which a blank or ``NA`` is skipped.
        skips_blanks: Skip a blank level of any kind.
    """
    missing = MISSING_RANKS if ranks else ('',)
    levels = [level for level, cell in enumerate(cells) if cell not in missing]
    return levels if ranks or skips_blanks or not levels else range(levels[-1] + 1)


def names_labels(header: str) -> bool:
    """Whether a header says that its column holds labels, as ``Finding Labels`` and ``category_id`` do."""
    words = [word for word in header_words(header) if word not in ('name', 'names', 'id', 'ids') and word.isalpha()]
    return bool(words) and words[-1].removesuffix('name') in _LABEL_WORDS


def mark_of(cell: str) -> int | None:
    """1, 0 or -1, however it is spelled; None for anything else."""
    value = whole_number(cell)
    return value if value in (1, 0, -1) and not cell.startswith(('00', '01')) else _WORDED_MARKS.get(cell.casefold())


def are_marks(cells: Iterable[str]) -> bool:
    """Whether each cell is a mark, or empty."""
    return all(cell in NO_MARK or mark_of(cell) is not None for cell in cells)
