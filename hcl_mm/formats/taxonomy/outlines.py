"""Taxonomies in which a class stands under its parent and further in: indented text, and a sheet's staircase."""

import re
from collections.abc import Sequence
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

from hcl_mm.errors import HclError, quote
from hcl_mm.formats.taxonomy.taxonomy import Taxonomy
from hcl_mm.io.paths import suffix_of
from hcl_mm.io.table_files import BINARY_SUFFIXES
from hcl_mm.io.tables import Table, filled
from hcl_mm.io.text import read_text

# Before a name stand spaces, the lines that `tree` draws, or a list's bullet.
_LINE = re.compile(r'((?:[\s│]|\|(?=\s))*(?:[├└]─+\s*|[|`+\\]--+\s*)?)([-*+•]\s+)?(.*)')
_HEADING = re.compile(r'(#{1,6})\s+(.*\S)\s*')
_LOOKED_AT = 20_000  # characters


class _Entry(NamedTuple):
    indent: int
    name: str
    place: str
    marks: str = ''  # the bullet or the drawn lines before the name
    aliases: Sequence[str] = ()


def read_outline(table: Table) -> Taxonomy | None:
    """The taxonomy, if a file is an outline.

    Args:
        table: The file's.
    """
    if len(table.columns) > 1 and all(filled(row) == 1 for row in zip(*table.columns)):
        steps = [_Entry(row.index(max(row)), max(row), table.place(number)) for number, row in enumerate(table.rows)]
        return _nest(steps, table.path)
    if suffix_of(table.path) in BINARY_SUFFIXES or not table.path.is_file():  # or a pipe
        return None
    text = read_text(table.path)
    start = _entries(text[:_LOOKED_AT], table.path)
    if _has_headings(start, table.path):
        return _from_headings(_entries(text, table.path), table.path)
    if not _are_indented([entry for entry in start if not _HEADING.fullmatch(entry.name)]):
        return None
    entries = [entry for entry in _entries(text, table.path) if not _HEADING.fullmatch(entry.name)]
    drawn = [position for position, entry in enumerate(entries) if re.search('─|--', entry.marks)]
    if drawn and len(drawn) == drawn[-1] - drawn[0] + 1:  # `tree` names its folder first, and counts last
        entries = entries[drawn[0] : drawn[-1] + 1]
    return _nest(entries, table.path)


def from_depths(table: Table) -> Taxonomy | None:
    """The taxonomy, if a column is headed as each row's depth, and the rows follow their parents.

    Args:
        table: With a header.
    """
    depth_cells = table.cells('level', 'depth', 'indent', 'tier')
    others = [cells for cells in table.columns if cells is not depth_cells]
    names = others[0] if len(others) == 1 else table.cells('name', 'label', 'title', 'description')
    if not all(names) or not all(re.fullmatch(r'\d{1,4}', cell) for cell in depth_cells):
        return None
    depths = list(map(int, depth_cells))
    is_sorted = depths == sorted(depths) and depths.count(depths[0]) > 1 and depths[0] < depths[-1]
    if is_sorted or depths[0] > min(depths) or any(below > above + 1 for above, below in pairwise(depths)):
        raise HclError(f"{table.path}: has depths, but the rows' order shows no parents. Add a column of parents.")
    ids = table.cells('id', 'code')
    rows = enumerate(zip(depths, names, ids))
    return _nest([_Entry(depth, name, table.place(row), '', keys) for row, (depth, name, *keys) in rows], table.path)


def _entries(text: str, path: Path) -> list[_Entry]:
    entries = []
    for number, line in enumerate(text.split('\n'), 1):
        match = _LINE.fullmatch(line.expandtabs().rstrip())
        if match and match[3].strip('|'):
            marks = (match[1] + (match[2] or '')).strip()
            entries.append(_Entry(len(match[1]), match[3], f'{path}, line {number}', marks))
    return entries


def _has_headings(entries: list[_Entry], path: Path) -> bool:
    """Whether Markdown's headings are classes here, rather than comments or a title."""
    headings = [match[1] for entry in entries if (match := _HEADING.fullmatch(entry.name))]
    if suffix_of(path) in ('.md', '.markdown'):
        return len(headings) > 1
    return len(set(headings)) > 1 and all(_HEADING.fullmatch(entry.name) or entry.marks for entry in entries[:-1])


def _from_headings(lines: list[_Entry], path: Path) -> Taxonomy:
    """Bullets stand below any heading. A first heading above all the others is the title."""
    entries = []
    for line in lines:
        if heading := _HEADING.fullmatch(line.name):
            entries.append(_Entry(len(heading[1]) - 7, heading[2], line.place))
        elif line.marks:
            entries.append(line)
        else:
            raise HclError(f'{line.place}: is neither a heading nor a bullet. Remove it, or start it with "- ".')
    has_title = all(entry.indent > entries[0].indent for entry in entries[1:])
    return _nest(entries[has_title:], path)


def _are_indented(entries: list[_Entry]) -> bool:
    """Stray spaces before paths, pairs or rows of cells make no outline."""
    if len(entries) < 3:
        return False
    indents = [entry.indent for entry in entries]
    names = [entry.name for entry in entries]
    if indents[0] > min(indents) or sum(indent > indents[0] + 1 for indent in indents) < 2:
        return False
    if 2 * sum(bool(entry.marks) for entry in entries) > len(entries):
        return True
    are_rows = any(4 * sum(mark in name for name in names) > 3 * len(names) for mark in '/>,;\\|')
    pairs = [name.split() for name in names if len(name.split()) == 2]
    are_edges = len(pairs) == len(names) and not {pair[0] for pair in pairs}.isdisjoint(pair[1] for pair in pairs)
    is_darknet = names[0].endswith(' -1')
    return not (are_rows or are_edges or is_darknet)


def _nest(entries: list[_Entry], path: Path) -> Taxonomy:
    taxonomy = Taxonomy(str(path), reading='an outline')
    above: list[_Entry] = []
    for entry in entries:
        closed = [ancestor for ancestor in above if ancestor.indent >= entry.indent]
        if closed and closed[0].indent != entry.indent:
            raise HclError(f'{entry.place}: {quote(entry.name)} is in line with no class above it. Indent it alike.')
        above = [*above[: len(above) - len(closed)], entry]
        taxonomy.add_aliases(taxonomy.add_path([step.name for step in above], entry.place), entry.aliases)
    return taxonomy
