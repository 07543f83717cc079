"""What the headers and cells of label tables are known by."""

import re
from collections.abc import Iterable

from hcl_mm.io.numbers import whole_number
from hcl_mm.io.tables import header_words

ID_KEYS = (
    'id', 'imageid', 'image', 'filename', 'file', 'filepath', 'imagepath', 'imgpath', 'path', 'img', 'imagename',
    'imagelabel', 'videoid', 'video', 'clip', 'sampleid',
)  # fmt: skip
FILE_KEYS = ('filename', 'file', 'filepath', 'imagepath', 'imgpath', 'path', *ID_KEYS)
LABEL_KEYS = ('labels', 'label', 'classes', 'class', 'tags', 'categories', 'category', 'keywords', 'target')
_LABEL_WORDS = {*LABEL_KEYS, 'tag', 'targets', 'species', 'breed', 'diagnosis', 'dx', 'genre', 'genres'}
MEDIA_SUFFIX = (
    r'\.(?i:jpe?g|jfif|mpo|hei[cf]|png|bmp|gif|tiff?|webp|avif|p[gp]m|mp4|m4v|mkv|avi|mov|webm|mpe?g|wmv|flv|ogv|ts)'
)
MEDIA_FILE = re.compile(rf'(?!https?:).+{MEDIA_SUFFIX}')
TIME = re.compile(r'(time)?(start|end)(time|seconds|sec|s)?')
MISSING = ('', '?', 'NA', 'NaN', 'nan')  # of a feature
TICKS = {'x', 'X', '✓'}  # true, in a column that has nothing else
NO_MARK = ('', 'NA')  # R writes the second
_WORDED_MARKS = {'true': 1, 'false': 0, 'yes': 1, 'no': 0}


def names_labels(header: str) -> bool:
    """Whether a header says that its column holds labels, as ``Finding Labels`` and ``category_id`` do.

    Args:
        header: One column's.
    """
    words = [word for word in header_words(header) if word not in ('name', 'names', 'id', 'ids') and word.isalpha()]
    return bool(words) and words[-1].removesuffix('name') in _LABEL_WORDS


def mark_of(cell: str) -> int | None:
    """1, 0 or -1, however it is spelled; None for anything else.

    Args:
        cell: Under a class.
    """
    value = whole_number(cell)
    return value if value in (1, 0, -1) and not cell.startswith(('00', '01')) else _WORDED_MARKS.get(cell.casefold())


def are_marks(cells: Iterable[str]) -> bool:
    """Whether each cell is a mark, or empty.

    Args:
        cells: Of one column.
    """
    return all(cell in NO_MARK or mark_of(cell) is not None for cell in cells)
