"""Taxonomies in which a class stands under its parent and further in: indented text, and a sheet's staircase."""

import re
from collections.abc import Sequence
from itertools import pairwise
from pathlib import Path

from hcl_mm.errors import HclError, quote
from hcl_mm.formats.levels import is_id
from hcl_mm.formats.taxonomy.taxonomy import Taxonomy
from hcl_mm.io.paths import suffix_of
from hcl_mm.io.tables import Table, filled, header_words
from hcl_mm.io.text import read_text

# Before a name stand spaces, the lines that `tree` draws, or a list's bullet.
_LINE = re.compile(r'((?:[\s│]|\|(?=\s))*(?:[├└]─+\s*|[|`+\\]--+\s*)?)([-*+•]\s+)?(.*)')
_HEADING = re.compile(r'(#{1,6})\s+(.*\S)\s*')
_LOOKED_AT = 20_000  # characters


def read_outline(table: Table) -> Taxonomy | None:
    """The taxonomy, if the file of this table is an outline."""
    is_staircase = len(table.columns) > 1 and all(filled(row) == 1 for row in table.head)
    if is_staircase and all(filled(row) == 1 for row in zip(*table.columns)):
        entries = [next((at, cell) for at, cell in enumerate(row) if cell) for row in zip(*table.columns)]
        return _nest(entries, [table.place(row) for row in range(len(table))], table.path)
    if table.is_sheet or not table.path.is_file():  # a pipe can be read only once
        return None
    text = read_text(table.path)
    if _has_headings(text[:_LOOKED_AT], table.path):
        return _from_headings(text, table.path)
    if not _are_indented(list(_named_lines(text[:_LOOKED_AT]).values())):
        return None
    lines = _named_lines(text)
    indented = {n: line for n, line in lines.items() if _entry(line)[0]}
    start, end = min(indented), max(indented)
    is_drawn = re.search(r'[├└│`|\\]|\+---', _entry(indented[start])[2])
    if is_drawn and not any(start < n < end for n in lines.keys() - indented.keys()):
        lines = indented  # `tree` names its folder first, and counts last
    return _nest([_entry(line)[:2] for line in lines.values()], [f'{table.path}, line {n}' for n in lines], table.path)


def from_depths(table: Table) -> Taxonomy | None:
    """The taxonomy, if a column is headed as each row's depth, and the rows follow their parents."""
    column = table.column(['level', 'depth', 'indent', 'lvl', 'tier'])
    if column is None or not all(re.fullmatch(r'\d{1,4}', cell) for cell in table.columns[column]):
        return None
    others = [c for c, cells in enumerate(table.columns) if c != column and not all(map(str.isdecimal, cells))]
    worded = [c for c in others if {'name', 'label', 'title', 'description'} & {*header_words(table.header[c])}]
    if len(others) > 1 and not worded or not others or any(2 * len(table.distinct(c)) <= len(table) for c in others):
        return None
    depths, name = list(map(int, table.columns[column])), (worded or others)[0]
    is_sorted = depths == sorted(depths) and depths.count(depths[0]) > 1 and depths[0] < depths[-1]
    if is_sorted or not _step_down(depths):
        raise HclError(
            f"{table.path}: {quote(table.name_of(column))} gives depths, but the rows' order does not show their "
            'parents. Add a column of parents.'
        )
    ids = [own for key, own in zip(table.header, table.columns) if is_id(key) or 'code' in header_words(key)]
    places = [table.place(row) for row in range(len(table))]
    return _nest(list(zip(depths, table.columns[name])), places, table.path, ids)


def are_depths(cells: Sequence[str]) -> bool:
    """Whether these numbers rise and fall as the depths of an outline do."""
    if cells[0] not in ('0', '1') or not all(re.fullmatch(r'\d{1,4}', cell) for cell in cells):
        return False
    depths = list(map(int, cells))
    return _step_down(depths) and depths != sorted(depths)


def _step_down(depths: list[int]) -> bool:
    return depths[0] == min(depths) and all(below <= above + 1 for above, below in pairwise(depths))


def _has_headings(text: str, path: Path) -> bool:
    """Whether Markdown's headings are classes here, rather than comments or a title."""
    lines = [line for line in text.split('\n') if line.strip()]
    marks = [match[1] for match in map(_HEADING.fullmatch, lines) if match]
    if suffix_of(path) in ('.md', '.markdown'):
        return len(marks) > 1 and not any(line.startswith('|') for line in lines)
    return len(set(marks)) > 1 and all(_HEADING.fullmatch(line) or _entry(line)[2].strip() for line in lines[:-1])


def _from_headings(text: str, path: Path) -> Taxonomy:
    """Bullets stand below any heading. A first heading above all the others is the title."""
    entries, places = [], []
    for number, line in enumerate(text.split('\n'), 1):
        if not line.strip():
            continue
        heading, (indent, name, mark) = _HEADING.fullmatch(line), _entry(line)
        places.append(f'{path}, line {number}')
        if not heading and not mark.strip():
            raise HclError(f'{places[-1]}: is neither a heading nor a bullet. Remove it, or start it with "- ".')
        entries.append((len(heading[1]) - 7, heading[2]) if heading else (indent, name))
    has_title = all(indent > entries[0][0] for indent, _ in entries[1:])
    return _nest(entries[has_title:], places[has_title:], path)


def _named_lines(text: str) -> dict[int, str]:
    lines = enumerate(text.split('\n'), 1)
    return {number: line for number, line in lines if not re.match(r'\s*#\s|[\s|│]*$', line)}


def _entry(line: str) -> tuple[int, str, str]:
    """How far in a line's name stands, the name, and the marks before it."""
    match = _LINE.fullmatch(line.expandtabs().rstrip())
    assert match is not None
    return len(match[1]), match[3], match[1] + (match[2] or '')


def _are_indented(lines: list[str]) -> bool:
    """Stray spaces before paths, pairs or rows of cells make no outline."""
    if len(lines) < 3:
        return False
    indents, names, marks = zip(*map(_entry, lines))
    if indents[0] > min(indents) or sum(indent > indents[0] + 1 for indent in indents) < 2:
        return False
    are_marked = 2 * sum(bool(mark.strip()) for mark in marks) > len(lines)
    are_rows = any(4 * sum(mark in name for name in names) > 3 * len(lines) for mark in ('/', '>', ',', ';', '\\', '|'))
    has_cells = all('\t' in line.strip() for line in lines)
    are_pairs = all(len(name.split()) == 2 for name in names) and not _are_nested_names(indents, names)
    return are_marked or not (are_rows or has_cells or are_pairs)


def _are_nested_names(indents: Sequence[int], names: Sequence[str]) -> bool:
    """Whether no word is both a first and a last one, as an edge's end would be, and the lines step in one by one."""
    firsts, lasts = map(set, zip(*map(str.split, names)))
    steps = {indent: step for step, indent in enumerate(sorted(set(indents)))}
    are_words = not any(map(str.isdecimal, firsts | lasts))
    return are_words and firsts.isdisjoint(lasts) and _step_down([steps[indent] for indent in indents])


def _nest(entries: list[tuple[int, str]], places: list[str], path: Path, ids: Sequence[Sequence[str]] = ()) -> Taxonomy:
    taxonomy, above = Taxonomy(str(path), reading='an outline'), list[tuple[int, str]]()
    for (indent, name), place, *aliases in zip(entries, places, *ids):
        closed = [own for own in above if own[0] >= indent]
        if closed and closed[0][0] != indent:
            raise HclError(f'{place}: {quote(name)} is in line with no class above it. Indent it as its siblings are.')
        above = [*above[: len(above) - len(closed)], (indent, name)]
        taxonomy.add_aliases(taxonomy.add_path([own for _, own in above], place), aliases)
    return taxonomy
