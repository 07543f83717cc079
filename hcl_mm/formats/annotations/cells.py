"""The labels within a cell."""

import ast
import re
import sys
import warnings
from collections.abc import Collection, Iterable
from contextlib import suppress

from hcl_mm.errors import HclError, quote
from hcl_mm.formats.options import NONE

NO_CLASS = '[]'  # under any separator, it says that a sample has no class, which a blank cell does not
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
    """The items of a printed list, tuple, set or NumPy array; None if the cell is no such thing."""
    if choices := _CHOICES.fullmatch(cell):
        cell = choices[1]
    match = _LIST.fullmatch(cell)
    if match is None:
        return None
    inner = match[match.lastindex] if match.lastindex else ''
    if re.fullmatch(r'[\d\s,.eE+-]*', inner):
        return [item if item == '...' else item.removesuffix('.') for item in inner.replace(',', ' ').split()]
    return _tidy(_unquoted(quoted) or number or bare.strip(' ‘’“”') for quoted, number, bare in _ITEM.findall(inner))


def split_cells(cells: Iterable[str], separator: str, source: str, known: Collection[str] = ()) -> dict[str, list[str]]:
    """The names in each cell.

    Args:
        cells: The column's different cells.
        known: Names that stay whole.
    """

    def names_in(cell: str) -> list[str]:
        if cell not in known and _MAPPING.match(cell) and not _CHOICES.fullmatch(cell):
            raise HclError(f'{source}: {quote(cell)} is a mapping, where labels are expected. List the true classes.')
        if cell == NO_CLASS:
            return []
        if cell in known or separator == NONE:
            return _tidy([cell])
        if separator != 'list' and not (cell.startswith(('["', "['")) and cell.endswith(']')):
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


def _tidy(parts: Iterable[str]) -> list[str]:
    return list(map(sys.intern, filter(None, map(str.strip, parts))))  # a million cells share a few names


def _unquoted(text: str) -> str:
    if '\\' in text:
        with warnings.catch_warnings(action='ignore'), suppress(SyntaxError, ValueError):
            return ast.literal_eval(text)
    return text[1:-1]


def whole_numbers(cells: Collection[str]) -> dict[str, str]:
    """``3`` for ``3.0``, if all cells are written so. pandas does that to whole numbers beside a blank."""
    if all(re.fullmatch(r'-?\d+\.0', cell) for cell in cells):
        return {cell: cell.removesuffix('.0') for cell in cells}
    return {}
