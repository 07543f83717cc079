"""Taxonomies written as tables: telling records, paths and levels apart, with a header or without."""

import re
from collections import Counter
from dataclasses import replace
from itertools import chain
from pathlib import Path

from hcl_mm.errors import HclError, listing, warn
from hcl_mm.formats.levels import is_id, is_level, top_down
from hcl_mm.formats.options import NONE
from hcl_mm.formats.taxonomy import doubts
from hcl_mm.formats.taxonomy.codes import from_codes
from hcl_mm.formats.taxonomy.headers import is_numbered_data, may_be_header, stands_above_numbers, worded_header
from hcl_mm.formats.taxonomy.lines import are_pairs, as_cells, as_pairs, is_flowchart, numbered_names
from hcl_mm.formats.taxonomy.outlines import are_depths, from_depths, read_outline
from hcl_mm.formats.taxonomy.paths import commonest_mark, from_paths, path_column, path_mark
from hcl_mm.formats.taxonomy.ranks import check_cells_have_headers, from_levels, level_columns, ranks_header
from hcl_mm.formats.taxonomy.records import CHILDREN_KEYS, PARENT_KEYS, from_records, whole_numbers
from hcl_mm.formats.taxonomy.taxonomy import Taxonomy, TaxonomyLayout, check_node_count
from hcl_mm.io import limits
from hcl_mm.io.tables import Table, filled, header_key, header_words, read_table

_PATH_KEYS = ('path', 'paths', 'fullpath', 'classpath')


def read_taxonomy_table(path: str | Path, layout: TaxonomyLayout) -> Taxonomy:
    """Read as ``layout`` says, or else tell the layout from the header, or from the shape where there is none."""
    table = _without_comments(read_table(path, most_lines=limits.MAX_TAXONOMY_LINES))
    if len(table) > limits.MAX_NODES:
        check_node_count(len(set(table.columns[-1])) - (len(table.columns) > 1) * 20, path)
    doubts.check_is_no_source(table)
    if layout.given().keys() - {'names'}:
        return _as_told(table, layout)
    if not is_flowchart(table) and (taxonomy := _by_header(table) or read_outline(table)) is not None:
        return taxonomy
    if (parted := as_cells(table)) is not None:
        return _by_header(parted) or _unnamed(parted)
    if (taxonomy := _by_codes(numbered_names(table) or table)) is not None:
        return taxonomy
    if len(table.columns) > 1 and table.delimiter:
        # Commas in a path list belong to its names.
        separated = sum('>' in cell or '/' in cell for cell in table.columns[0])
        split = sum(map(any, zip(*table.columns[1:])))
        if separated and split < len(table) and separated >= split:
            table = _without_comments(read_table(path, split=False))
    if len(table.columns) == 1:
        if not are_pairs(table.columns[0]):
            return from_paths(table, 0)
        table = as_pairs(table)
        if table.find_row(PARENT_KEYS, least=2) == 0 and (taxonomy := _by_header(table)) is not None:
            return taxonomy
    return _unnamed(table)


def _as_told(table: Table, layout: TaxonomyLayout) -> Taxonomy:
    layout.allow([key for key in layout.options() if key not in ('language', 'relations')], table.path, 'a table')
    is_paired = len(table.columns) == 1 and are_pairs(table.columns[0])
    table = as_cells(table) or (as_pairs(table) if is_paired else table)
    told = [layout.id_column, layout.parent_column, layout.children_column, layout.name_column]
    names = [name for name in (*told, *(layout.rank_columns or ())) if name and name != NONE]
    keys = {header_key(end) for name in names for end in name.split('..') if not end.isdecimal()}
    row = table.find_row(keys, least=2) if keys else _header_row(table)
    if row is None and not keys and may_be_header(table):
        warn(
            f'{table.place(0)}: {listing(table.head[0])} is read as data. If it is the header, give the columns by '
            'these names; if not, add a header.'
        )
    table = table.numbered() if row is None and not keys else _below(table, row or 0)
    if layout.rank_columns:
        layout.allow(['names', 'rank_columns'], table.path, 'a column a level')
        columns = table.find(layout.rank_columns, '--rank-columns')
        if len(columns) == 1 and (mark := commonest_mark(table.columns[columns[0]])):
            return from_paths(table if row is not None else replace(table, header=()), columns[0], mark)
        return from_levels(table, columns, row is not None, adds_species=layout.name_column != NONE)
    taxonomy = from_records(table, layout)
    if taxonomy is None and layout.id_column and not (layout.parent_column or layout.children_column):
        taxonomy = from_codes(table, layout, row is not None)
    if taxonomy is None:
        raise HclError(f'{table.path}: needs both --id-column and --parent-column. Give the other one too.')
    return taxonomy


def _header_row(table: Table) -> int | None:
    return 0 if stands_above_numbers(table) else worded_header(table)


def _by_codes(table: Table) -> Taxonomy | None:
    """By codes that start with their parents', or by a column of depths."""
    row = _header_row(table)
    if row is None and may_be_header(table) and all(re.search(r'[\d.]', ''.join(own)) for own in table.head[1:]):
        row = 0
    named = table.numbered() if row is None else _below(table, row)
    return from_codes(named, TaxonomyLayout(), row is not None) or from_depths(named)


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
            return from_paths(named, named.column(_PATH_KEYS) or 0)
    for row, cells in enumerate(table.head[:-1]):
        levels = [cell for cell in cells if is_level(cell.rpartition(':')[2]) and not is_id(cell)]
        if is_numbered_data(table, row):
            break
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


def _unnamed(table: Table) -> Taxonomy:
    """A table whose first row is not a header that we know."""
    mentions = Counter(chain(*table.columns))
    while len(table) > 1 and filled(table.head[0]) == 1 and mentions[max(table.head[0])] == 1:
        warn(f'{table.place(0)}: read as a title, since nothing else mentions it. If it is a class, add a header.')
        table = table.after(1)
    isolated = len(table) > 2 and all(mentions[cell] == 1 for cell in table.head[0] if cell)
    has_header = stands_above_numbers(table) and (
        len(table.columns) > 2 or not table.head[0][0].isdecimal() and isolated
    )
    has_header = has_header or worded_header(table) == 0
    body = table.after(has_header)
    paths = [(c, mark) for c, cells in enumerate(body.columns) if (mark := path_mark(cells))]
    # Other marks may be within the names of an edge list or of levels, so they count only beside a column of ids.
    has_id = any(
        len(body.distinct(c)) == len(body)
        and all(re.search(r'\d', own) for own in cells[:200])
        and c not in dict(paths)
        for c, cells in enumerate(body.columns[:2])
    )
    paths = [(c, mark) for c, mark in paths if mark == '>' or has_id and len(table.columns) == 2]
    if len(paths) == 1:
        return from_paths(table.below(0) if has_header else table, *paths[0])
    if len(table.columns) == 2:
        if has_header and body.distinct(0).isdisjoint(body.distinct(1)):
            doubts.check_are_levels(table.below(0))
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
    doubts.check_has_no_bars(body)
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
    named = table.below(0) if has_header or isolated and not is_adjacency else table.numbered()
    if not is_adjacency and (found := path_column(named if has_header else table)):
        return from_paths(named if has_header else table, *found)
    doubts.check_has_no_links(named, has_header)
    if is_adjacency and not (has_header and worded_header(table) == 0):
        check_node_count(len(firsts.union(*rest)) - 1, table.path)
        edges = ((row[0], cell) for row in zip(*body.columns) for cell in row[1:] if cell)
        taxonomy = replace(
            Taxonomy.from_edges(edges, str(table.path)), reading='a parent and its children on each line'
        )
        return doubts.warn_if_upside_down(taxonomy, 'If so, give the levels, from the top down, with --rank-columns.')
    if has_header:
        doubts.check_is_no_matrix(named)
        doubts.check_are_levels(named)
    if isolated and not has_header:
        warn(f'{table.place(0)}: read as the names of the levels. If it is data, add the header level1,level2,...')
    elif has_header:
        warn(f'{table.path}: no column refers to other rows, so each is read as a level. Or give --rank-columns.')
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
    if are_depths(firsts) and children.isdisjoint(firsts):
        warn(f'{source}: the numbers are read as parents. If they are depths, add the header depth,name.')
    if is_doubtful:
        doubt = f'{table.place(0)}: {listing(table.head[0])} may be a header or an edge'
        if len(set(firsts[1:]) - children) == 1 and set(firsts[1:]) & children:
            raise HclError(f'{doubt}. Start the file with the header parent,child.')
        warn(f'{doubt}, and is read as an edge. To be sure, start the file with the header parent,child.')
    taxonomy = Taxonomy.from_edges(zip(firsts, seconds), source)
    return doubts.warn_if_upside_down(taxonomy, 'If the child is first, give --id-column 1 --parent-column 2.')
