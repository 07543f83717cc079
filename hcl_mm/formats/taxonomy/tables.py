"""Taxonomies written as tables: telling records, paths and levels apart, where that is certain."""

import re
from dataclasses import replace
from pathlib import Path

from hcl_mm.errors import HclError, warn
from hcl_mm.formats.levels import is_level
from hcl_mm.formats.options import NONE, choice_error
from hcl_mm.formats.taxonomy import checklists, codes, edges, headers, lines, outlines, paths, ranks, records
from hcl_mm.formats.taxonomy.headers import below_header, may_be_header, starts_with_header
from hcl_mm.formats.taxonomy.taxonomy import UNSETTLED, Taxonomy, TaxonomyLayout
from hcl_mm.io import limits
from hcl_mm.io.tables import Table, filled, header_key, header_words, read_table

_PATH_KEYS = ('path', 'paths', 'fullpath', 'classpath', 'lineage')
_LINK_KEYS = {*records.PARENT_KEYS, *records.CHILDREN_KEYS, 'source', 'from'}


def read_taxonomy_table(path: str | Path, layout: TaxonomyLayout) -> Taxonomy:
    """Read a table, or lines of text.

    Args:
        path: The file.
        layout: What the user has settled. Otherwise the header says the layout, or else the shape.
    """
    table = _without_comments(read_table(path, most_lines=limits.MAX_TAXONOMY_LINES))
    lines.check_is_no_source(table)
    arrows = lines.as_edges(table)
    if layout.settled().keys() - {'names'}:
        return _as_told(arrows or lines.as_pairs(table) or table, layout)
    if arrows:
        return _by_header(arrows) or _by_shape(arrows, are_arrows=True)
    if taxonomy := _by_header(table) or outlines.read_outline(table):
        return taxonomy
    numbered_names = lines.as_numbered_names(table)
    if numbered_names and (taxonomy := codes.from_codes(numbered_names.numbered())):
        return taxonomy
    if len(table.columns) > 1 and table.delimiter:
        path_count = sum('>' in cell or '/' in cell for cell in table.columns[0])
        parted_count = sum(map(any, zip(*table.columns[1:])))
        if path_count >= parted_count < len(table):  # the commas belong to the paths' names
            table = _without_comments(read_table(path, split=False))
    table = lines.as_pairs(table) or table
    if len(table.columns) == 1:
        return codes.from_codes(table.numbered()) or paths.from_paths(table, 0)
    return _by_header(table) or _by_shape(_without_title(table))


def _as_told(table: Table, layout: TaxonomyLayout) -> Taxonomy:
    layout.allow([key for key in layout.options() if key not in ('language', 'relations')], table.path, 'a table')
    names = [layout.id_column, layout.parent_column, layout.children_column, layout.name_column]
    names += layout.rank_columns or ()
    ends = [end for name in names if name and name != NONE for end in name.split('..')]
    keys = {header_key(end) for end in ends if not re.fullmatch(r'(column )?\d+', end)}
    row = table.find_row(keys, least=min(2, len(table.columns))) if keys else _header_row(table)
    if row is None:
        table = _without_title(table)
        if not keys and not starts_with_header(table) and may_be_header(table):
            raise HclError(f'{table.place(0)}: may be a header. If so, give the columns by name; if not, add one.')
    has_header = row is not None or bool(keys) or starts_with_header(table)
    table = below_header(table, row or 0) if has_header else table.numbered()
    if layout.rank_columns:
        columns = table.find(layout.rank_columns, '--rank-columns')
        if len(columns) == 1 and not layout.name_column:
            return paths.from_paths(table if has_header else replace(table, header=()), columns[0])
        return ranks.from_levels(table, columns, layout)
    taxonomy = records.from_records(table, layout)
    if taxonomy is None and not (layout.parent_column or layout.children_column):
        levels = [] if layout.id_column else ranks.level_columns(table)
        taxonomy = ranks.from_levels(table, levels, layout) if levels else codes.from_codes(table, layout)
    if taxonomy is None:
        raise _doubt(table)
    return taxonomy


def _header_row(table: Table) -> int | None:
    """The first row near the top that names a column of parents, children or paths, or two levels."""
    for row, cells in enumerate(table.head):
        names = [cell.rpartition(':')[2].rpartition('/')[2] for cell in cells]
        names_link = any(header_key(name) in _LINK_KEYS or row < 3 and 'parent' in header_words(name) for name in names)
        if filled(cells) > 1 and names_link:
            return row
        if row == len(table) - 1 or headers.is_numbered_data(table, row):
            break
        if sum(map(is_level, names)) > 1 or row < 4 and any(header_key(cell) in _PATH_KEYS for cell in cells):
            return row
        if filled(cells) == len(cells) > 1:
            break
    return None


def _by_header(table: Table) -> Taxonomy | None:
    row = _header_row(table)
    if row is None:
        return None
    body = below_header(table, row)
    if not body:
        raise HclError(f'{table.path}: has a header and no rows. Add the rows.')
    if not body.header[-1] and not any(above[-1] for above in table.head[:row]) and table.delimiter != '\t':
        spilled = next(row for row, cell in enumerate(body.columns[-1]) if cell)
        raise HclError(f'{body.place(spilled)}: has more cells than the header. Quote a name that has a comma.')
    if taxonomy := checklists.from_checklist(body) or records.from_records(body, by_content=False):
        return taxonomy
    path_column = body.column(_PATH_KEYS)
    if path_column is not None and sum(map(is_level, body.header)) < 2:
        return paths.from_paths(body, path_column)
    levels = ranks.level_columns(body)
    return ranks.from_levels(body, levels, UNSETTLED) if levels else None


def _by_shape(table: Table, are_arrows: bool = False) -> Taxonomy:
    """A table of several columns whose header, if it has one, does not say the layout."""
    has_header = starts_with_header(table)
    body = below_header(table, 0) if has_header else table.numbered()
    width = len(table.columns)
    if width == 2 and not has_header and (taxonomy := edges.from_darknet(body)):
        return taxonomy
    path_columns = [column for column, cells in enumerate(body.columns) if paths.are_paths(cells)]
    has_ids = any(len(set(cells)) == len(body) and re.search(r'\d', cells[0]) for cells in body.columns[:2])
    if len(path_columns) == 1 and has_ids and (has_header or width == 2):
        return paths.from_paths(body if has_header else table, path_columns[0])
    if width == 2 and (are_arrows or body.distinct(0) & body.distinct(1)):
        return edges.from_edge_list(body, is_first_row_certain=has_header or are_arrows)
    # A row of words above others may be a header in any language.
    doubtful = below_header(table, 0) if may_be_header(table) else body
    if taxonomy := records.from_records(body) or records.from_records(doubtful) or outlines.from_depths(doubtful):
        return taxonomy
    headerless = None if has_header else checklists.from_rank_lines(table) or edges.from_child_lists(table)
    if taxonomy := headerless or codes.from_codes(doubtful):
        return taxonomy
    if width == 2 and not has_header and not all(map(str.isdecimal, body.columns[0])):
        return edges.from_edge_list(body, is_first_row_certain=not may_be_header(table))
    raise _doubt(doubtful)


def _doubt(table: Table) -> HclError:
    choices = ['--rank-columns from the top down', '--id-column with --parent-column', 'add a column of parents']
    return choice_error(table, 'it is not certain which columns hold the taxonomy', choices)


def _without_comments(table: Table) -> Table:
    """Drop the ``#`` lines at the top; further down, a name may start with one."""
    start = next((row for row, cell in enumerate(table.columns[0]) if not re.match(r'#(\s|$)', cell)), None)
    if start is None:
        raise HclError(f'{table.path}: holds only comments. Add the classes.')
    table = table.after(start)
    width = max(column for column, cells in enumerate(table.columns) if any(cells)) + 1
    return replace(table, columns=table.columns[:width])


def _without_title(table: Table) -> Table:
    """Drop the lone cells at the top that nothing else mentions."""
    while len(table) > 1 < len(table.columns) and filled(table.head[0]) == 1 and table.head[0][0]:
        if any(table.head[0][0] in cells[1:] for cells in table.columns):
            break
        warn(f'{table.place(0)}: read as a title, since nothing else mentions it. If it is a class, add a header.')
        table = table.after(1)
    return table
