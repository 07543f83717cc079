"""Taxonomies written as tables: telling records, paths and levels apart, with a header or without."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from itertools import chain
from pathlib import Path

from hcl_mm.errors import HclError, listing, quote, warn
from hcl_mm.formats.levels import is_id, is_level, top_down
from hcl_mm.formats.options import NONE
from hcl_mm.formats.taxonomy.outlines import read_outline
from hcl_mm.formats.taxonomy.ranks import check_cells_have_headers, from_levels, level_columns, ranks_header
from hcl_mm.formats.taxonomy.records import CHILDREN_KEYS, PARENT_KEYS, from_records, whole_numbers
from hcl_mm.formats.taxonomy.taxonomy import Taxonomy, TaxonomyLayout, check_node_count, check_path_count
from hcl_mm.io import limits
from hcl_mm.io.tables import Table, filled, header_key, header_words, read_table, table_of

_PATH_KEYS = ('path', 'paths', 'fullpath', 'classpath')
_ID_IN_FRONT = re.compile(r'(\S*\d\S*|\w+://\S+)\s+[-:\u2013]\s+(.+)|(\d+)[:\s]\s*(.+)')


def read_taxonomy_table(path: str | Path, layout: TaxonomyLayout) -> Taxonomy:
    """Read as ``layout`` says, or else tell the layout from the header, or from the shape where there is none."""
    table = _without_comments(read_table(path, most_lines=limits.MAX_TAXONOMY_LINES))
    if len(table) > limits.MAX_NODES:
        check_node_count(len(set(table.columns[-1])) - (len(table.columns) > 1) * 20, path)
    if layout.given().keys() - {'names'}:
        return _as_told(table, layout)
    if (taxonomy := _by_header(table) or read_outline(table)) is not None:
        return taxonomy
    if (parted := _parted(table)) is not None:
        return _by_header(parted) or _unnamed(parted)
    if len(table.columns) > 1 and table.delimiter:
        # Commas in a path list belong to its names.
        separated = sum('>' in cell or '/' in cell for cell in table.columns[0])
        split = sum(map(any, zip(*table.columns[1:])))
        if separated and split < len(table) and separated >= split:
            table = _without_comments(read_table(path, split=False))
    if len(table.columns) == 1:
        if not _are_pairs(table.columns[0]):
            return _paths(table, 0)
        table = _words(table)
        if table.find_row(PARENT_KEYS, least=2) == 0 and (taxonomy := _by_header(table)) is not None:
            return taxonomy
    return _unnamed(table)


def _as_told(table: Table, layout: TaxonomyLayout) -> Taxonomy:
    layout.allow([key for key in layout.options() if key not in ('language', 'relations')], table.path, 'a table')
    table = _parted(table) or (_words(table) if len(table.columns) == 1 and _are_pairs(table.columns[0]) else table)
    told = [layout.id_column, layout.parent_column, layout.children_column, layout.name_column]
    names = [name for name in (*told, *(layout.rank_columns or ())) if name and name != NONE]
    keys = {header_key(end) for name in names for end in name.split('..') if not end.isdecimal()}
    row = table.find_row(keys, least=2) if keys else 0 if _has_header(table) else None
    table = table.numbered() if row is None and not keys else _below(table, row or 0)
    if layout.rank_columns:
        layout.allow(['names', 'rank_columns'], table.path, 'a column a level')
        return from_levels(table, table.find(layout.rank_columns, '--rank-columns'), row is not None)
    taxonomy = from_records(table, layout)
    if taxonomy is None:
        raise HclError(f'{table.path}: needs both --id-column and --parent-column. Give the other one too.')
    return taxonomy


def _by_header(table: Table) -> Taxonomy | None:
    for row, cells in enumerate(table.head):
        keys = {header_key(cell.rpartition(':')[2]) for cell in cells}
        is_worded = row < 3 and any('parent' in header_words(cell) for cell in cells)
        if filled(cells) > 1 and (is_worded or keys & {*PARENT_KEYS, *CHILDREN_KEYS, 'source', 'from'}):
            named = _below(table, row)
            if not named and (not keys.isdisjoint(PARENT_KEYS) or len(table) == 1):
                raise HclError(f'{table.path}: has a header and no rows. Add the rows.')
            if (taxonomy := from_records(named, TaxonomyLayout(), by_content=False)) is not None:
                if table.delimiter in (',', ';') and not any(above[-1] for above in table.head[:row]):
                    check_cells_have_headers(named)
                return taxonomy
    header = table.find_row(_PATH_KEYS)
    if header is not None and header < 4 and sum(map(is_level, table.head[header])) < 3:
        named = table.below(header)
        first = rf'{re.escape(named.header[0])}\s*[/>]'
        if len(named.header) > 1 or not any(re.match(first, cell) for cell in named.columns[0]):
            return _paths(named, named.column(_PATH_KEYS) or 0)
    for row, cells in enumerate(table.head[:-1]):
        levels = [cell for cell in cells if is_level(cell.rpartition(':')[2]) and not is_id(cell)]
        if len(levels) > 1 and (2 * len(levels) > filled(cells) or row == table.header_row()):
            named = _below(table, row)
            check_cells_have_headers(named)
            return from_levels(named, level_columns(named, table.place(row)))
    return None


def _below(table: Table, row: int) -> Table:
    """Without the namespaces of headers such as ``dwc:taxonID``."""
    table = table.below(row)
    return replace(table, header=tuple(re.sub(r'^(https?://.*/|[a-z]+:)(?=\w)', '', name) for name in table.header))


def _without_comments(table: Table) -> Table:
    """Drop the ``#`` lines at the top; further down, a name may start with one."""
    start = next((i for i, cell in enumerate(table.columns[0]) if not re.match(r'#(\s|$)', cell)), None)
    if start is None:
        raise HclError(f'{table.path}: holds only comments. Add the classes.')
    table = table.after(start)
    return table.only(range(max(i for i, column in enumerate(table.columns) if any(column)) + 1))


def _are_pairs(lines: Sequence[str]) -> bool:
    """Whether each line is two words, and no path. Before a number, the first may be an id with a slash."""
    return all(re.fullmatch(r'[^\s/>\\]+\s+[^\s/>\\]+', line) for line in lines) or (
        lines[0].endswith(' -1') and all(re.fullmatch(r'.+\s(-1|\d+)', line) for line in lines)
    )


def _words(table: Table) -> Table:
    return replace(table, columns=list(zip(*(line.rsplit(None, 1) for line in table.columns[0]))))


def _parted(table: Table) -> Table | None:
    """One column as several, if most of its lines have bars or arrows, and are no paths."""
    lines = table.columns[0]
    for mark in ('|', '->', '→') if len(table.columns) == 1 else ():
        if 2 * sum(mark in line for line in lines) > len(lines) and not any(' > ' in line for line in lines):
            kept = [(line, n) for line, n in zip(lines, table.lines) if not re.fullmatch(r'[-|: ]+', line)]  # Markdown
            return table_of((line.split(mark) for line, _ in kept), table.path, [n for _, n in kept])
    return None


def _path_mark(cells: Sequence[str]) -> str | None:
    """What parts the levels, if most of these cells are paths. Unlike lists of children, paths share their starts."""
    some = cells[:200]
    for mark in (' > ', '::', ';', '|', '/'):
        starts = [cell.partition(mark)[0] for cell in some if mark in cell]
        if 2 * len(starts) >= len(some) and (mark == ' > ' or all(starts) and len(set(starts)) <= len(starts) / 2):
            return mark.strip()
    return None


def _has_header(table: Table) -> bool:
    """Whether the first row is a header, as it has text above numbers, or an empty corner above row numbers."""
    first, below = table.head[0], table.below(0)
    numbers = [c for c in range(len(first)) if all(re.fullmatch(r'(-?\d+(\.0)?)?', cell) for cell in below.columns[c])]
    is_text = any(re.search(r'[^\W\d]', first[c]) and below.distinct(c) for c in numbers)
    return len(table) > 2 and (is_text and all(first[1:]) or bool(below.saved_index()))


def _paths(table: Table, column: int, separator: str | None = None) -> Taxonomy:
    cells = table.columns[column]
    ids = [own for c, own in enumerate(table.columns) if c != column and (not table.header or is_id(table.header[c]))]
    if all(map(_ID_IN_FRONT.fullmatch, cells)):
        found = [[part for part in match.groups() if part] for match in map(_ID_IN_FRONT.fullmatch, cells) if match]
        keys, rest = zip(*found) if found else ((), ())
        # Numbers that are part of the top names, as in "1 Animals > Dogs", repeat.
        are_apart = all(re.match(r'\S+(\s+[-:\u2013]\s|[:\t])', cell) for cell in cells[:200])
        are_nested = any(' > ' in cell for cell in rest) or not {*rest}.isdisjoint(c.rpartition('/')[0] for c in rest)
        if len(set(keys)) == len(keys) > 1 and (are_nested or are_apart and any('/' in cell for cell in rest)):
            cells, ids = rest, [keys]
    text = '\n'.join(cells)
    separator = separator or next((mark for mark in (' > ', '/', '\\', '>', '::') if mark in text), '/').strip()
    check_path_count(cells, separator, table.path)
    taxonomy = Taxonomy(
        str(table.path), reading=f'paths parted by {quote(separator)}' + ', each with an id' * bool(ids)
    )
    for index, cell in enumerate(cells):
        node = taxonomy.add_path([part.strip() for part in cell.strip(separator).split(separator)], table.place(index))
        if ids:
            taxonomy.add_aliases(node, [own[index] for own in ids])
    is_alone = len(cells) > 1 and taxonomy.parents.get(cells[0]) == [] and [cells[0]] not in taxonomy.parents.values()
    if is_alone and not ids and any(taxonomy.parents.values()):
        warn(f'{table.place(0)}: read as a class with no children. If it is a title, start it with "# ".')
    return taxonomy


def _unnamed(table: Table) -> Taxonomy:
    """A table whose first row is not a header that we know."""
    mentions = Counter(chain(*table.columns))
    while len(table) > 1 and filled(table.head[0]) == 1 and mentions[max(table.head[0])] == 1:
        warn(f'{table.place(0)}: read as a title, since nothing else mentions it. If it is a class, add a header.')
        table = table.after(1)
    isolated = len(table) > 2 and all(mentions[cell] == 1 for cell in table.head[0] if cell)
    has_header = _has_header(table) and (len(table.columns) > 2 or not table.head[0][0].isdecimal() and isolated)
    body = table.after(has_header)
    paths = [(c, mark) for c, cells in enumerate(body.columns) if (mark := _path_mark(cells))]
    # Other marks may be within the names of an edge list or of levels, so they count only beside a column of ids.
    has_id = any(
        len(body.distinct(c)) == len(body)
        and all(re.search(r'\d', own) for own in cells[:200])
        and c not in dict(paths)
        for c, cells in enumerate(body.columns[:2])
    )
    paths = [(c, mark) for c, mark in paths if mark == '>' or has_id and len(table.columns) == 2]
    if len(paths) == 1:
        return _paths(table.below(0) if has_header else table, *paths[0])
    if len(table.columns) == 2:
        return _edges(body, isolated and not has_header)
    if not has_header and (header := ranks_header(table)):
        taxonomy = from_levels(replace(table, header=header), list(range(1, len(header) - 1)))
        return replace(taxonomy, layout=TaxonomyLayout())
    firsts, rest = body.distinct(0), [body.distinct(c) for c in range(1, len(table.columns))]
    is_adjacency = len(firsts) == len(body) and sum(not firsts.isdisjoint(own) for own in rest)
    # A parent repeats, or has no row. Among lists of children neither happens, but several columns hold ids.
    if not is_adjacency or any(all(own) and firsts.isdisjoint(own) for own in body.columns[1:]) or has_header:
        for own in [table.below(0)] if has_header else [table.numbered(), *[table.below(0)] * isolated]:
            is_repeated = any(len(own.distinct(c)) < filled(list(cells)) for c, cells in enumerate(own.columns))
            if is_repeated and (linked := from_records(own, TaxonomyLayout())) is not None:
                return linked
    is_counted = list(body.columns[0]) == list(map(str, range(len(body))))
    is_indexed = has_header and table.below(0).saved_index()
    if is_indexed or (
        is_counted
        and not is_adjacency
        or is_counted
        and len(rest) == 2
        and rest[0] & rest[1]
        and all(map(all, body.columns))
    ):
        rows = body.only(range(1, len(table.columns)))  # an index that pandas saved
        if len(rows.columns) == 2:
            return _edges(rows, False)
        if is_indexed:
            return _unnamed(rows)
    if is_adjacency:
        check_node_count(len(firsts.union(*rest)) - 1, table.path)
        edges = ((row[0], cell) for row in zip(*body.columns) for cell in row[1:] if cell)
        return replace(Taxonomy.from_edges(edges, str(table.path)), reading='a parent and its children on each line')
    if isolated and not has_header:
        warn(f'{table.place(0)}: read as the names of the levels. If it is data, add the header level1,level2,...')
    elif has_header:
        warn(f'{table.path}: no column refers to other rows, so each is read as a level. Or give --parent-column.')
    named = table.below(0) if isolated or has_header else table.numbered()
    has_ids = len(named.distinct(0)) == len(named) > 2 and all(re.fullmatch(r'\S*\d\S*', c) for c in named.columns[0])
    has_ids = has_ids and (
        all(map(str.isdecimal, named.columns[0])) or len(named.distinct(1)) <= len(named.distinct(len(rest)))
    )
    named = replace(named, header=('id', *named.header[1:])) if has_ids else named
    check_cells_have_headers(named)
    columns = [c for c, name in enumerate(named.header) if name and not is_id(name)]
    taxonomy = from_levels(named, top_down(named, columns), isolated or has_header)
    return replace(taxonomy, layout=TaxonomyLayout())


def _edges(table: Table, is_doubtful: bool) -> Taxonomy:
    """Two columns: a parent and a child, or Darknet's name and its parent's line, counted from 0."""
    table = whole_numbers(table)
    firsts, seconds = table.columns
    children, source = set(seconds), str(table.path)
    check_node_count(len(children.union(firsts)) - 2, source)
    is_unique = len(set(firsts)) == len(firsts)
    if (
        '-1' in children
        and not all(map(str.isdecimal, firsts))
        and all(re.fullmatch(r'-1|\d{1,9}', c) for c in children)
    ):
        for row, cell in enumerate(seconds):
            if int(cell) >= len(firsts):
                raise HclError(f'{table.place(row)}: there is no line {cell} for its parent. They count from 0.')
        counts = Counter(firsts)
        names = [name if counts[name] == 1 else f'{name} ({row})' for row, name in enumerate(firsts)]
        parents = ('\0' if cell == '-1' else names[int(cell)] for cell in seconds)  # no name has this character
        taxonomy = Taxonomy.from_edges(chain((('', name) for name in names), zip(parents, names)), source)
        return replace(taxonomy, labels=dict(zip(names, firsts)), reading="names with their parents' lines")
    if is_unique and len(children) < len(table):
        raise HclError(
            f'{source}: seems to list the child first. Give --id-column 1 --parent-column 2, or add the header '
            'child,parent or parent,child.'
        )
    if is_doubtful:
        doubt = f'{table.place(0)}: {listing(table.head[0])} may be a header or an edge'
        if len(set(firsts[1:]) - children) == 1 and set(firsts[1:]) & children:
            raise HclError(f'{doubt}. Start the file with the header parent,child.')
        warn(f'{doubt}, and is read as an edge. To be sure, start the file with the header parent,child.')
    return Taxonomy.from_edges(zip(firsts, seconds), source)
