"""Taxonomies in which a node's spelling or place shows its parent: paths, codes such as ``A01.378``, and outlines."""

import re
from collections.abc import Sequence
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

from hcl_mm.errors import HclError, quote, warn
from hcl_mm.formats.headers import is_id
from hcl_mm.formats.options import flag
from hcl_mm.formats.taxonomy.taxonomy import UNSETTLED, Taxonomy, TaxonomyLayout
from hcl_mm.io import limits
from hcl_mm.io.paths import suffix_of
from hcl_mm.io.table_files import BINARY_SUFFIXES
from hcl_mm.io.tables import Table, filled, header_key
from hcl_mm.io.text import read_text

_MARKS = (' > ', '::', ';', '|', '/', '\\', '>')
_UNKNOWN_RANKS = re.compile(r'(;\s*[a-z]__)+;?$')  # that end a lineage, as in "f__Felidae; g__; s__"
_ID_IN_FRONT = re.compile(r'(\S*\d\S*)\s+[-:\u2013]\s+(.+)')
_DOTTED = re.compile(r'[\w+-]+(\.[\w+-]+)*\.?')
_CODE = re.compile(r'[A-Z]{0,3}\d[\dA-Z.-]*|[A-Z]')
_LETTER = re.compile(r'[^\W\d]')
# Before a name stand spaces, the lines that `tree` draws, or a list's bullet.
_LINE = re.compile(r'((?:[\s│]|\|(?=\s))*(?:[├└]─+\s*|[|`+\\]--+\s*)?)([-*+•]\s+)?(.*)')
_HEADING = re.compile(r'(#{1,6})\s+(.*\S)\s*')
_CATCH_ALL_CLASSES = ('background', 'blank', 'empty', 'other', 'others', 'unknown', 'void')  # no title is called so
_LOOKED_AT = 20_000  # characters


class PossibleTitle(HclError):
    """A first line without children, which only the user or the data can call a class."""

    def __init__(self, place: str, name: str) -> None:
        hint = 'If it is a title, start it with "# ". If it is a class, give --rank-columns 1.'
        super().__init__(f'{place}: {quote(name)} has no children, and may be a title. {hint}')
        self.name = name


def _path_mark(cells: Sequence[str]) -> str | None:
    """What separates the levels: the first mark that a third of the cells have, or `` > `` in any cell."""
    counts = {mark: sum(mark in cell for cell in cells) for mark in _MARKS}
    marks = [mark for mark in _MARKS if 3 * counts[mark] >= len(cells) or mark == ' > ' and counts[mark]]
    return marks[0].strip() if marks else None


def are_paths(cells: Sequence[str]) -> bool:
    """Whether a column is paths. Unlike names with a slash, or lists of children, most have a mark and share tops."""
    some = cells[:200]
    mark = _path_mark(some)
    tops = [cell.partition(mark)[0] for cell in some if mark in cell] if mark else []
    is_arrow = ' > ' in ''.join(some)
    share_tops = is_arrow or 2 * len(set(tops)) <= len(tops)
    return 2 * len(tops) >= len(some) and all(tops) and '://' not in some[0] and share_tops


def from_paths(table: Table, column: int, is_told: bool = False) -> Taxonomy:
    """The paths in a column. An id beside a path, or in front of it, is an alias of its node.

    Args:
        table: With a header, or with none at all.
        column: The paths' position.
        is_told: Whether a flag names the column. Otherwise a first line that could be a title is refused.
    """
    cells = table.columns[column]
    others = [other for other in range(len(table.columns)) if other != column]
    ids = [table.columns[other] for other in others if not table.header or is_id(table.header[other])]
    prefixed = [match.groups() for match in map(_ID_IN_FRONT.fullmatch, cells) if match]
    if len({key for key, _ in prefixed}) == len(cells) > 1:  # numbers that are a part of the top names repeat
        keys, cells = zip(*prefixed)
        ids = [keys]
    mark = _path_mark(cells) or '/'
    taxonomy = Taxonomy(str(table.path), reading=f'paths separated by {quote(mark)}' + ', each with an id' * bool(ids))
    for row, cell in enumerate(cells):
        parts = _UNKNOWN_RANKS.sub('', cell).strip(mark).split(mark)
        node = taxonomy.add_path([part.strip() for part in parts], table.place(row))
        taxonomy.add_aliases(node, [keys[row] for keys in ids])
    is_first_alone = cells and taxonomy.parents.get(cells[0]) == [] and [cells[0]] not in taxonomy.parents.values()
    is_class = is_told or ids or table.header or cells and header_key(cells[0]) in _CATCH_ALL_CLASSES
    if is_first_alone and not is_class and any(taxonomy.parents.values()):
        raise PossibleTitle(table.place(0), cells[0])
    return taxonomy


def from_codes(table: Table, layout: TaxonomyLayout = UNSETTLED) -> Taxonomy | None:
    """The taxonomy, if a column holds such codes.

    Args:
        table: With a header, or with numbers for one.
        layout: Its ``id_column`` names the codes, which by default stand in one of the first two columns.
    """
    candidates = layout.columns(table, 'id_column') or range(len(table.columns))[:2]
    for column in candidates:
        if len(table.distinct(column)) == len(table) and all(map(_DOTTED.fullmatch, table.columns[column])):
            codes = [cell.rstrip('.') for cell in table.columns[column]]
            if parents := _parents(codes, table):
                break
    else:
        return None
    reading = f'codes that start with their parents, from {quote(table.name_of(column))}'
    taxonomy = Taxonomy.from_edges(((parent, code) for code, parent in parents.items()), str(table.path), reading)
    if undotted := next((code for code, parent in parents.items() if parent != code.rpartition('.')[0]), None):
        taxonomy.layout = TaxonomyLayout(id_column=table.name_of(column))
        if not layout.id_column:
            hint = f'If so, give {flag("id_column", table.name_of(column))}; if not, add a column of parents.'
            warn(f'{table.path}: {quote(undotted)} is put under {quote(parents[undotted])}, its start. {hint}')
    last_parts = {code: code.rpartition('.')[2] for code in parents if '.' in code}
    taxonomy.labels = {code: part for code, part in last_parts.items() if _LETTER.match(part)}
    ids = [other for other, header in enumerate(table.header) if other == column or is_id(header)]
    names = [cells for other, cells in enumerate(table.columns) if other not in ids and _LETTER.search(''.join(cells))]
    if layout.name_column:
        names = [table.columns[other] for other in layout.columns(table, 'name_column')]
    taxonomy.labels |= {code: name for code, name in zip(codes, names[0] if names else ()) if name}
    for code, *aliases in zip(codes, *(table.columns[other] for other in ids)):
        taxonomy.add_aliases(code, aliases)
    return taxonomy


def _parents(codes: list[str], table: Table) -> dict[str, str] | None:
    """Each code's parent, if enough have one. Dotted words need no rows for their parents; decimal numbers do."""
    if max(code.count('.') for code in codes) >= limits.MAX_DEPTH:
        raise HclError(f'{table.path}: is over {limits.MAX_DEPTH:,} levels deep, the limit. Shorten it.')
    parents = {code: code.rpartition('.')[0] for code in codes}
    numbers = [int(match[1]) for code in codes if (match := re.fullmatch(r'[A-Z]*(\d{1,18})', code))]
    are_counted = len(numbers) == len(codes) and max(numbers) - min(numbers) < 2 * len(codes)  # 10 is not under 1
    if all(code.count('.') < 2 and _CODE.fullmatch(code) for code in codes) and not are_counted:
        # A child follows its parent, which tells 1.10 after 1.1 from 1.10 after 1.9.
        above: list[str] = []
        for code in codes:
            while above and not code.startswith(above[-1]):
                above.pop()
            if above:
                parents[code] = above[-1]
            above.append(code)
    heads = [parent for parent in parents.values() if parent]
    share_tops = len({head.partition('.')[0] for head in heads}) < len(heads)
    are_words = len(table.columns) == 1 and all(map(_LETTER.match, heads))
    need_no_rows = share_tops and (are_words or any('.' in head for head in heads))
    linked = len(heads) if need_no_rows else sum(head in parents for head in heads)
    if 2 * linked < len(codes) or len(heads) < 2:
        return None
    for head in heads:
        while head and head not in parents:
            parents[head] = head.rpartition('.')[0]
            head = parents[head]
    return parents


class _Entry(NamedTuple):
    indent: int
    name: str
    place: str
    marks: str = ''  # the bullet or the drawn lines before the name
    aliases: Sequence[str] = ()


def read_outline(table: Table) -> Taxonomy | None:
    """The taxonomy, if a file is an outline."""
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
    """The taxonomy, if a column is headed as each row's depth, and the rows follow their parents."""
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
