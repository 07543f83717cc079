"""The labels within a cell."""

import ast
import re
import sys
import warnings
from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from contextlib import suppress
from itertools import chain

from hcl_mm.errors import HclError, quote, warn
from hcl_mm.formats.options import NONE
from hcl_mm.io.numbers import whole_number

_LIST = re.compile(
    r'(?:array\(|tensor\()?(?:\[(.*)\]|\{(.*)\})(?:,\s*dtype=[^()]*)?\)?|'
    r'\((\s*(?:[\'"].*[\'"]|np\..*|[\d\s.]*,[\d\s.,]*)?,?\s*)\)|set\(\)',
    re.DOTALL,
)
_QUOTED = r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*\""""
_ITEM = re.compile(rf"""\s*(?:np\.\w+\()?({_QUOTED})\)?(?=[\s,]|$)|\s*np\.\w+\(([^)]*)\)|([^,]+)""")
_CHOICES = re.compile(r"""\{\s*['"]choices['"]\s*:\s*(\[.*\])\s*\}""", re.DOTALL)
_MARK_WORDS = {'0', '1', '-1', '0.0', '1.0'}
_MAPPING = re.compile(r"""\[?\s*"?\{\s*\\?(['"])[^'"]*\1\s*:""")


def list_items(cell: str) -> list[str] | None:
    """The items of a printed list, tuple, set or NumPy array; None if the cell is no such thing.

    Args:
        cell: Its text.
    """
    if choices := _CHOICES.fullmatch(cell):
        cell = choices[1]
    match = _LIST.fullmatch(cell)
    if match is None:
        return None
    inner = match[match.lastindex] if match.lastindex else ''
    if re.fullmatch(r'[\d\s,.eE+-]*', inner):
        return [item if item == '...' else item.removesuffix('.') for item in inner.replace(',', ' ').split()]
    return _tidy(_unquoted(quoted) or number or bare.strip(' ‘’“”') for quoted, number, bare in _ITEM.findall(inner))


def propose_separator(cells: Collection[str], source: str, known: Collection[str] = (), header: str = '') -> str:
    """What parts a cell's labels: Python's lists, the first of ``|;,`` in use, or else perhaps spaces.

    Args:
        cells: The column's different cells.
        source: The file, for messages.
        known: Names that stay whole.
        header: The column's.
    """
    new_cells = [cell for cell in cells if cell not in known]
    plain = [cell for cell in new_cells if cell[-1:] not in ')]}' or not _LIST.fullmatch(cell)]
    text = '\n'.join(plain)
    if separator := next((mark for mark in '|;,' if mark in text), None):
        several = [cell for cell in plain if separator in cell]
        parts = _tidy(part for cell in several for part in cell.split(separator))
        are_labels = any(part in cells or part in known or part.isdecimal() for part in parts)
        if separator == ',' and ', ' in text and not are_labels and len(set(parts)) == len(parts):
            raise _name_or_labels(source, min(several), ',')
        return separator
    if len(plain) < len(new_cells):
        return 'list'
    return 'space' if _are_tags(cells, source, known, header) else NONE


def _are_tags(cells: Collection[str], source: str, known: Collection[str], header: str) -> bool:
    """Tags recombine, and change places. Of the words of names, many come once, and "black" keeps before "bear"."""
    phrases = [cell.split() for cell in cells if ' ' in cell]
    if not phrases or any(' ' in cell and cell in known for cell in cells):
        return False
    words = Counter(word for cell in cells for word in set(cell.split()))
    if all(whole_number(word) is not None for word in words) or all(word in known for word in chain(*phrases)):
        return True
    recombine = len(words) < len(cells) and sum(count > 1 for count in words.values()) >= 0.7 * len(words)
    move = not {phrase[0] for phrase in phrases}.isdisjoint(word for phrase in phrases for word in phrase[1:])
    stand_alone = any(all(word in cells for word in phrase) for phrase in phrases)
    header = header.casefold()
    is_plural = header.endswith('s') and not header.endswith(('class', 'species'))
    example = ' '.join(min(phrases))
    if header == 'tags' and (move or stand_alone) or is_plural and recombine and move:
        warn(f'{source}: {quote(example)} is read as several labels. If it is one name, give --separator none.')
        return True
    if header == 'tags' or is_plural and (move or stand_alone) or recombine and move:
        raise _name_or_labels(source, example, 'space')
    return False


def _name_or_labels(source: str, cell: str, separator: str) -> HclError:
    return HclError(f'{source}: {quote(cell)} may be several labels. Give --separator {separator} or --separator none.')


def split_cells(cells: Iterable[str], separator: str, source: str, known: Collection[str] = ()) -> dict[str, list[str]]:
    """The names in each cell.

    Args:
        cells: The column's different cells.
        separator: As in :class:`Layout`.
        source: The file, for messages.
        known: Names that stay whole.
    """

    def names_in(cell: str) -> list[str]:
        if cell not in known and _MAPPING.match(cell) and not _CHOICES.fullmatch(cell):
            raise HclError(f'{source}: {quote(cell)} is a mapping, where labels are expected. List the true classes.')
        if cell in known or separator == NONE:
            return _tidy([cell])
        if separator != 'list':
            return _tidy(cell.split(None if separator in ('space', ' ') else separator))
        items = list_items(cell)
        if items and '...' in items:
            raise HclError(f'{source}: {quote(cell)} was cut short when it was printed. Save it as a list.')
        return _tidy([cell]) if items is None else items

    parsed = {cell: names_in(cell) for cell in cells}
    mark_rows = [cell for cell, names in parsed.items() if len(names) > 2 and _MARK_WORDS.issuperset(names)]
    if mark_rows and 2 * len(mark_rows) >= len(parsed):
        raise HclError(f'{source}: has 0/1 rows such as {quote(mark_rows[0])}. Give each class its own column.')
    return {cell: list(dict.fromkeys(names)) for cell, names in parsed.items()}


def split_label_cells(cells: Sequence[str], source: str, known: Collection[str] = ()) -> list[list[str]]:
    """Each cell's names, where no flag can say what parts them: a printed list, or ``|``.

    Args:
        cells: One for each sample.
        source: The file, for messages.
        known: Names that stay whole.
    """
    separator = 'list' if any(map(_LIST.fullmatch, set(cells))) else '|'
    parsed = split_cells(set(cells), separator, source, set(known))
    return [parsed[cell] for cell in cells]


def propose_path_separator(labels: Collection[str]) -> str:
    """The mark between levels, if most labels are paths and some share their top.

    Args:
        labels: The different ones.
    """
    for mark in (' > ', '>', '::', '/', '\\'):
        paths = [label.split(mark) for label in labels if mark in label]
        tops = {label.partition(mark)[0] for label in labels}
        if paths and 2 * len(paths) >= len(labels) and all(map(all, paths)) and len(tops) < len(labels):
            return mark.strip()
    return NONE


def _tidy(parts: Iterable[str]) -> list[str]:
    return list(map(sys.intern, filter(None, map(str.strip, parts))))  # a million cells share a few names


def _unquoted(text: str) -> str:
    if '\\' in text:
        with warnings.catch_warnings(action='ignore'), suppress(SyntaxError, ValueError):
            return ast.literal_eval(text)
    return text[1:-1]
