"""Taxonomies written as tables or lines: telling edges, records, paths and levels apart, where that is certain."""

import re
from collections import Counter
from dataclasses import replace
from itertools import chain
from pathlib import Path

from hcl_mm.errors import HclError, warn
from hcl_mm.formats.headers import is_id, is_level
from hcl_mm.formats.options import NONE, choice_error
from hcl_mm.formats.taxonomy import paths, ranks, records
from hcl_mm.formats.taxonomy.taxonomy import REWRITE, UNSETTLED, Taxonomy, TaxonomyLayout
from hcl_mm.io import limits
from hcl_mm.io.table_files import read_table, table_of
from hcl_mm.io.tables import Table, filled, header_key, header_words

_PATH_KEYS = ('path', 'paths', 'fullpath', 'classpath', 'lineage')
_LINK_KEYS = {*records.PARENT_KEYS, *records.CHILDREN_KEYS, 'source', 'from'}
_LAST_WORDS = {
    'name', 'label', 'title', 'term', 'description', 'code', 'number', 'value', 'path', 'lineage', 'taxon', 'taxonomy',
    'level', 'depth', 'parent', 'child', 'children',
}  # fmt: skip
_NUMBERED = re.compile(r'(\d+(?:\.\d+)*\.?)\s+([^>]+)')
_NETWORKX_EDGE = re.compile(r"(\S+) (\S+) \{('.*|\})")
_FLOWCHART = re.compile(r'(graph|flowchart) (TD|TB|BT|LR|RL)')
_OTHER_LANGUAGES = {
    'DOT': r'(?i)(strict\s+)?(di)?graph\b[^{]*\{',
    'GML': r'graph\s*\[$',
    'NEXUS': r'(?i)#nexus$',
    'a Markdown table': r'\|.*\|$',
    'XML or HTML': r'(?i)<(\?xml|!doctype|html)',
    'JSON in a file whose name does not end in .json': r'[\[{]\s*([{"]|$)',
}


def read_taxonomy_table(path: str | Path, layout: TaxonomyLayout) -> Taxonomy:
    """Read a table, or lines of text.

    Args:
        layout: What the user has settled. Otherwise the header says the layout, or else the shape.
    """
    table = _without_comments(read_table(path, most_lines=limits.MAX_TAXONOMY_LINES))
    for language, start in _OTHER_LANGUAGES.items():  # their indented lines would pass for an outline
        if re.match(start, table.columns[0][0]):
            raise HclError(f'{table.place(0)}: starts {language}, which is not read as a taxonomy. {REWRITE}')
    arrows = _as_edges(table)
    if layout.settled().keys() - {'names'}:
        return _as_told(arrows or _as_pairs(table) or table, layout)
    if arrows:
        return _by_header(arrows) or _by_shape(arrows, are_arrows=True)
    if taxonomy := _by_header(table) or paths.read_outline(table):
        return taxonomy
    table = _with_whole_names(table)
    is_numbered = len(table.columns) == 1 and all(map(_NUMBERED.fullmatch, table.columns[0]))
    if is_numbered and (taxonomy := paths.from_codes(_split(table, r'\s+', 1).numbered())):
        return taxonomy
    table = _as_pairs(table) or table
    if len(table.columns) == 1:
        return paths.from_codes(table.numbered()) or paths.from_paths(table, 0)
    return _by_header(table) or _by_shape(_without_title(table))


def _with_whole_names(table: Table) -> Table:
    """Read again as one column, if only some lines were split: within a path, or in a name as in ``1.2 Nut, raw``."""
    split_count = sum(map(any, zip(*table.columns[1:])))
    name_count = sum('>' in cell or '/' in cell or bool(_NUMBERED.fullmatch(cell)) for cell in table.columns[0])
    if table.delimiter and 0 < split_count <= name_count and split_count < len(table):
        return _without_comments(read_table(table.path, split=False))
    return table


def _as_told(table: Table, layout: TaxonomyLayout) -> Taxonomy:
    layout.allow([key for key in layout.options() if key not in ('language', 'relations')], table.path, 'a table')
    names = [layout.id_column, layout.parent_column, layout.children_column, layout.name_column]
    names += layout.rank_columns or ()
    ends = [end for name in names if name and name != NONE for end in name.split('..')]
    keys = {header_key(end) for end in ends if not re.fullmatch(r'(column )?\d+', end)}
    row = table.find_row(keys, least=min(2, len(table.columns))) if keys else _header_row(table)
    if row is None and layout.rank_columns == ['1'] and len((whole := _with_whole_names(table)).columns) == 1:
        return paths.from_paths(whole, 0, is_told=True)
    if row is None:
        table = _without_title(table)
        if not keys and not _starts_with_header(table) and _may_be_header(table):
            raise HclError(f'{table.place(0)}: may be a header. If so, give the columns by name; if not, add one.')
    has_header = row is not None or bool(keys) or _starts_with_header(table)
    table = _below_header(table, row or 0) if has_header else table.numbered()
    if layout.rank_columns:
        columns = layout.columns(table, 'rank_columns')
        if len(columns) == 1 and not layout.name_column:
            return paths.from_paths(table if has_header else replace(table, header=()), columns[0], is_told=True)
        return ranks.from_levels(table, columns, layout)
    taxonomy = records.from_records(table, layout)
    if taxonomy is None and not (layout.parent_column or layout.children_column):
        levels = [] if layout.id_column else ranks.level_columns(table)
        taxonomy = ranks.from_levels(table, levels, layout) if levels else paths.from_codes(table, layout)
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
        if row == len(table) - 1 or _is_numbered_data(table, row):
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
    body = _below_header(table, row)
    if not body:
        raise HclError(f'{table.path}: has a header and no rows. Add the rows.')
    if not body.header[-1] and not any(above[-1] for above in table.head[:row]) and table.delimiter != '\t':
        spilled = next(row for row, cell in enumerate(body.columns[-1]) if cell)
        raise HclError(f'{body.place(spilled)}: has more cells than the header. Quote a name that has a comma.')
    if taxonomy := ranks.from_checklist(body) or records.from_records(body, by_content=False):
        return taxonomy
    path_column = body.column(_PATH_KEYS)
    if path_column is not None and sum(map(is_level, body.header)) < 2:
        return paths.from_paths(body, path_column)
    levels = ranks.level_columns(body)
    return ranks.from_levels(body, levels, UNSETTLED) if levels else None


def _by_shape(table: Table, are_arrows: bool = False) -> Taxonomy:
    """A table of several columns whose header, if it has one, does not say the layout."""
    has_header = _starts_with_header(table)
    body = _below_header(table, 0) if has_header else table.numbered()
    width = len(table.columns)
    if width == 2 and not has_header and (taxonomy := _from_darknet(body)):
        return taxonomy
    path_columns = [column for column, cells in enumerate(body.columns) if paths.are_paths(cells)]
    has_ids = any(len(set(cells)) == len(body) and re.search(r'\d', cells[0]) for cells in body.columns[:2])
    if len(path_columns) == 1 and has_ids and (has_header or width == 2):
        return paths.from_paths(body if has_header else table, path_columns[0])
    if width == 2 and (are_arrows or body.distinct(0) & body.distinct(1)):
        return _from_edge_list(body, is_first_row_certain=has_header or are_arrows)
    # A row of words above others may be a header in any language.
    doubtful = _below_header(table, 0) if _may_be_header(table) else body
    if taxonomy := records.from_records(body) or records.from_records(doubtful) or paths.from_depths(doubtful):
        return taxonomy
    headerless = None if has_header else ranks.from_rank_lines(table) or _from_child_lists(table)
    if taxonomy := headerless or paths.from_codes(doubtful):
        return taxonomy
    if width == 2 and not has_header and not all(map(str.isdecimal, body.columns[0])):
        return _from_edge_list(body, is_first_row_certain=not _may_be_header(table))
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


def _below_header(table: Table, row: int) -> Table:
    """The table whose header is a row, without the namespaces of headers such as ``dwc:taxonID``."""
    table = table.below(row)
    return replace(table, header=tuple(re.sub(r'^(https?://.*/|[a-z]+:)(?=\w)', '', name) for name in table.header))


def _starts_with_header(table: Table) -> bool:
    """Whether the first row certainly is one: most of its cells are usual headers, or text stands above numbers."""
    first_row = table.head[0]
    body = table.below(0)
    if not body or _is_numbered_data(table, 0):
        return False
    unused = set(first_row).difference(*map(body.distinct, range(len(first_row))), [''])
    usual = [cell for cell in unused if is_id(cell) or is_level(cell) or _LAST_WORDS & {*header_words(cell)[-1:]}]
    worded = [cells for cell, cells in zip(first_row, body.columns) if cell[:1].isalpha()]
    above_numbers = any(re.fullmatch(r'[-\d.]+', ''.join(cells)) for cells in worded)
    return 2 * len(usual) > filled(first_row) or above_numbers and _stands_apart(table) or bool(body.saved_index())


def _may_be_header(table: Table) -> bool:
    """Whether the first row is all words that stand nowhere else."""
    return all(re.fullmatch(r'[^\W\d]\D*', cell) for cell in table.head[0]) and _stands_apart(table)


def _stands_apart(table: Table) -> bool:
    """Whether no cell of the first row stands in any of the several others."""
    return len(table) > 2 and all(set(filter(None, table.head[0])).isdisjoint(cells[1:]) for cells in table.columns)


def _is_numbered_data(table: Table, row: int) -> bool:
    """Whether a row that reads as a header, as ``class_0,class_1`` does, is like the next but for its numbers."""
    pairs = [(cells[row], cells[row + 1]) for cells in table.columns if is_level(cells[row])]
    return any(cell != below and re.sub(r'\d+', '0', cell) == re.sub(r'\d+', '0', below) for cell, below in pairs)


def _as_edges(table: Table) -> Table | None:
    """The two ends of each line's arrow, or of each of NetworkX's edges; None if the lines are no such things."""
    lines = table.columns[0]
    if len(table) > 1 and _FLOWCHART.fullmatch(lines[0]):
        for row, line in enumerate(lines[1:], 1):
            if not re.fullmatch(r'[\w .-]+-->[\w .-]+', line) or any(cells[row] for cells in table.columns[1:]):
                raise HclError(f'{table.place(row)}: of Mermaid, only lines such as "a --> b" are read. {REWRITE}')
        return _split(table.after(1), '-->')
    if all(map(_NETWORKX_EDGE.fullmatch, lines)):
        return _split(table, r' \{.*| ')
    if len(table.columns) == 1 and 2 * sum('->' in line for line in lines) > len(lines):
        return _split(table, '--?>')
    return None


def _split(table: Table, pattern: str, most: int = 0) -> Table:
    return table_of(zip(table.lines, (re.split(pattern, line, maxsplit=most) for line in table.columns[0])), table.path)


def _as_pairs(table: Table) -> Table | None:
    """One column as two, if each line is two words and no path, or is one of Darknet's."""
    lines = table.columns[0]
    pattern = r'.+\s(-1|\d+)' if lines[0].endswith(' -1') else r'[^\s/>\\|]+\s+[^\s/>\\|]+'
    if len(table.columns) > 1 or not all(re.fullmatch(pattern, line) and '::' not in line for line in lines):
        return None
    return replace(table, columns=list(zip(*(line.rsplit(None, 1) for line in lines))))


def _from_darknet(table: Table) -> Taxonomy | None:
    """The taxonomy, if each row is a name and its parent's line, counted from 0."""
    labels, links = table.columns
    are_lines = '-1' in links and all(re.fullmatch(r'-1|\d{1,9}', link) for link in links)
    if not are_lines or all(map(str.isdecimal, labels)):
        return None
    counts = Counter(labels)
    names = [label if counts[label] == 1 else f'{label} ({row})' for row, label in enumerate(labels)]
    edges = [('', name) for name in names]
    for row, line in enumerate(map(int, links)):
        if line >= len(names):
            raise HclError(f'{table.place(row)}: there is no line {line} for its parent. They count from 0.')
        edges.append(('\0' if line < 0 else names[line], names[row]))  # no name has this character
    taxonomy = Taxonomy.from_edges(edges, str(table.path), "names with their parents' lines")
    return replace(taxonomy, labels=dict(zip(names, labels)))


def _from_edge_list(table: Table, is_first_row_certain: bool) -> Taxonomy:
    """A parent and a child in each row. A taxonomy widens downwards, so one that narrows is refused."""
    parents = table.distinct(0)
    children = table.distinct(1)
    is_child_first = len(children) < len(parents) == len(table)
    if is_child_first or len(parents - children) > max(len(children - parents), 2):
        choices = ['--id-column 1 --parent-column 2 if so', '--id-column 2 --parent-column 1 if not']
        raise choice_error(table, 'seems to list the child first', choices)
    if not is_first_row_certain and _stands_apart(table):
        raise HclError(f'{table.place(0)}: may be a header or an edge. Start the file with the header parent,child.')
    return Taxonomy.from_edges(zip(*table.columns), str(table.path))


def _from_child_lists(table: Table) -> Taxonomy | None:
    """The taxonomy, if each row is a parent and its children."""
    parents = table.distinct(0)
    children = Counter(filter(None, chain(*table.columns[1:])))
    is_ragged = len(set(map(filled, table.rows))) > 1
    linked = [not parents.isdisjoint(cells) for cells in table.columns[1:]]
    has_column_of_names = not is_ragged and not all(linked)
    has_holes = any('' in row[: filled(row)] for row in table.rows)
    are_shared = 4 * len(children) < 3 * children.total()
    if len(parents) < len(table) or not any(linked) or has_column_of_names or has_holes or are_shared:
        return None
    edges = ((row[0], child) for row in table.rows for child in row[1:] if child)
    return Taxonomy.from_edges(edges, str(table.path), 'a parent and its children on each line')
