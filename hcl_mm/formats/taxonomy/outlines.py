"""Taxonomies in which a class stands under its parent and further in: indented text, and a sheet's staircase."""

import re
from pathlib import Path

from hcl_mm.errors import HclError, quote
from hcl_mm.formats.taxonomy.taxonomy import Taxonomy
from hcl_mm.io.tables import Table, filled
from hcl_mm.io.text import read_text

# Before a name stand spaces, the lines that `tree` draws, or a list's bullet.
_LINE = re.compile(r'((?:[\s│]|\|(?=\s))*(?:[├└]─+\s*|[|`+]--+\s*)?)([-*+•]\s+)?(.*)')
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
    if not _are_indented(list(_named_lines(text[:_LOOKED_AT]).values())):
        return None
    lines = _named_lines(text)
    if re.search(r'[├└`|]', _entry(list(lines.values())[1])[2]):  # `tree` names its folder first, and counts last
        lines = {n: line for n, line in lines.items() if _entry(line)[0]}
    return _nest([_entry(line)[:2] for line in lines.values()], [f'{table.path}, line {n}' for n in lines], table.path)


def _named_lines(text: str) -> dict[int, str]:
    return {number: line for number, line in enumerate(text.split('\n'), 1) if not re.match(r'\s*(#\s|$)', line)}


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
    are_pairs = all(len(name.split()) == 2 for name in names)
    return are_marked or not (are_rows or has_cells or are_pairs)


def _nest(entries: list[tuple[int, str]], places: list[str], path: Path) -> Taxonomy:
    taxonomy, above = Taxonomy(str(path), reading='an outline'), list[tuple[int, str]]()
    for (indent, name), place in zip(entries, places):
        closed = [own for own in above if own[0] >= indent]
        if closed and closed[0][0] != indent:
            raise HclError(f'{place}: {quote(name)} is in line with no class above it. Indent it as its siblings are.')
        above = [*above[: len(above) - len(closed)], (indent, name)]
        taxonomy.add_path([own for _, own in above], place)
    return taxonomy
