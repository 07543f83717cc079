"""Labels in plain text lists: Corel5k's and MMAction2's, and a list of clips beside a 0/1 matrix."""

import re
from collections.abc import Sequence
from itertools import takewhile
from pathlib import Path

from hcl_mm.errors import HclError, quote
from hcl_mm.formats.annotated import Annotations
from hcl_mm.io.text import read_text


def read_index_list(
    path: str | Path, classes: Sequence[str] | None, first_index: int = 0, frame_counts: bool = False
) -> Annotations:
    """Lines of ``name index index ...``.

    Args:
        classes: The names that the indices stand for. Without them, the indices are the names.
        first_index: The index of the first class.
        frame_counts: Whether a frame count stands before the indices, as in MMAction2's lists of frame folders.
    """
    ids = []
    labels = []
    lines = []
    for number, line in _lines(path):
        words = line.split()
        count = len(list(takewhile(str.isdecimal, reversed(words[1:]))))
        name = line.rsplit(None, count)[0] if count else line
        indices = [int(word[:18]) - first_index for word in words[len(words) - count :][frame_counts:]]
        if len(indices) > 2 and set(indices) <= {-first_index, 1 - first_index}:
            raise HclError(f'{path}, line {number}: is a 0/1 row, where indices are expected. List the true classes.')
        if any(index < 0 or (classes is not None and index >= len(classes)) for index in indices):
            raise HclError(f'{path}, line {number}: an index names no class. Count them from {first_index}.')
        ids.append(name)
        labels.append([classes[index] if classes is not None else str(index) for index in indices])
        lines.append(number)
    if ids and not any(labels):
        raise HclError(f'{path}: no line ends in a class index. Write lines such as "clip.mp4 3 17".')
    if classes is None:
        classes = sorted({name for names in labels for name in names}, key=int)
    return Annotations(str(path), ids, labels, tuple(classes), lines=lines)


def read_label_matrix(names: str | Path, matrix: str | Path, classes: Sequence[str]) -> Annotations:
    """A list of names, and a 0/1 matrix with a row for each and a column a class.

    Args:
        classes: One for each of its columns.
    """
    listed = _lines(names)
    rows = _lines(matrix)
    if len(listed) != len(rows):
        raise HclError(f'{matrix}: has {len(rows)} rows for the {len(listed)} lines of {names}. Give each a row.')
    labels = []
    for number, line in rows:
        cells = [cell.removesuffix('.0') for cell in re.split(r'[\s,;]+', line.strip(',;'))]
        if len(cells) != len(classes) or not set(cells) <= {'0', '1'}:
            raise HclError(f'{matrix}, line {number}: is {quote(line)}. Write {len(classes)} marks, each 0 or 1.')
        labels.append([name for name, cell in zip(classes, cells) if cell == '1'])
    ids = [name for _, name in listed]
    return Annotations(str(names), ids, labels, tuple(classes), lines=[number for number, _ in listed])


def _lines(path: str | Path) -> list[tuple[int, str]]:
    return [(number, line.strip()) for number, line in enumerate(read_text(path).split('\n'), 1) if line.strip()]
