"""Taxonomies written as tables: edge lists, path lists, and a column a level."""

import re
from collections import Counter
from pathlib import Path

from hcl_mm.errors import HclError, listing, warn
from hcl_mm.formats.taxonomy.taxonomy import Taxonomy, check_node_count
from hcl_mm.io import limits
from hcl_mm.io.tables import Table, filled, header_key, read_table

_PARENT = ('parent', 'parentid', 'parentname', 'parentnode', 'parentclass', 'parentlabel', 'hypernym', 'source', 'from')
_CHILD = ('child', 'childid', 'childname', 'hyponym', 'target', 'to', 'id', 'node', 'name', 'class', 'label', 'code')
_PATH = ('path', 'paths', 'fullpath', 'classpath')
_LEVEL = re.compile(
    r'(level|lvl|l|depth|tier|rank)\d+|coarse|middle|medium|fine|top|leaf|label|name|kingdom|phylum|order|family|genus|'
    r'species|(super|sub)*(class|category|group|type)\d*'
)


def read_taxonomy_table(path: str | Path) -> Taxonomy:
    """Tell the layout from the header, or from the shape where there is none."""
    table = _without_comments(read_table(path, most_lines=limits.MAX_TAXONOMY_LINES))
    check_node_count(len(set(table.columns[-1])) - (len(table.columns) > 1) * 20, table.path)
    header = table.find_row(_PARENT, least=2)
    if header is not None and (table.below(header).column(_CHILD) is not None or filled(table.rows[header]) == 2):
        named = table.below(header)
        if named.column(_CHILD) is not None or named.column(_PARENT[:-2]) is not None:
            return _named_edges(named)
    header = table.find_row(_PATH)
    if header is not None and header < 4:
        named = table.below(header)
        if len(named.header) > 1 or not any(re.match(rf'{named.header[0]}\s*[/>]', row[0]) for row in named.rows):
            return _paths(named, named.column(_PATH) or 0)
    for index, row in enumerate(table.rows[:20]):
        cells = [cell for cell in row if cell and not _is_id(cell)]
        others = [cell for cell in cells if not _LEVEL.fullmatch(header_key(cell))]
        if len(cells) - len(others) > max(1, len(others)):
            if others:
                warn(f'{table.place(index)}: {listing(others)} is read as a level too. If it is none, remove it.')
            return _levels(table.below(index))
    if len(table.rows[0]) > 1 and table.delimiter:
        # Commas in a path list belong to its names.
        separated = sum('>' in row[0] or '/' in row[0] for row in table.rows)
        split = sum(filled(row) > 1 for row in table.rows)
        if separated and split < len(table.rows) and separated >= split:
            table = _without_comments(read_table(path, split=False))
    if len(table.rows[0]) == 1:
        pairs = [row[0].split() for row in table.rows]
        if not all(len(pair) == 2 and not re.search(r'[/>\\]', row[0]) for pair, row in zip(pairs, table.rows)):
            return _paths(table, 0)
        table = Table(table.path, list(map(list, zip(*pairs))), table.lines)
        if table.find_row(_PARENT, least=2) == 0:
            return _named_edges(table.below(0))
    return _unnamed(table)


def _is_id(cell: str) -> bool:
    return re.search(r'(^|[\W_])(id|index)$', cell.casefold()) is not None


def _without_comments(table: Table) -> Table:
    """Drop the ``#`` lines at the top; further down, a name may start with one."""
    start = next((i for i, row in enumerate(table.columns[0]) if not re.match(r'#(\s|$)', row)), None)
    if start is None:
        raise HclError(f'{table.path}: holds only comments. Add the classes.')
    table = table.after(start)
    return table.only(range(max(i for i, column in enumerate(table.columns) if any(column)) + 1))


def _named_edges(table: Table) -> Taxonomy:
    parent = table.column(_PARENT) or 0
    child = table.column(_CHILD)
    if child is None:
        child = next(i for i, cell in enumerate(table.header) if cell and i != parent)
    if table.column(['id']) == child and table.column(['name']) is not None:  # the parents may be given by either
        name = table.column(['name']) or 0
        parents = {row[parent] for row in table.rows}
        if len(parents & {row[name] for row in table.rows}) > len(parents & {row[child] for row in table.rows}):
            child = name
    for index, row in enumerate(table.rows):
        if any(cell and not name for cell, name in zip(row[child:], table.header[child:])):
            raise HclError(f'{table.place(index)}: has more cells than the header. Quote a name that has a comma.')
        if not row[child]:
            raise HclError(f'{table.place(index)}: the child is missing. For a top-level class, leave out the parent.')
    taxonomy = Taxonomy.from_edges(((row[parent], row[child]) for row in table.rows), str(table.path))
    label = table.column(['name', 'label'])
    if label is not None and label != child:
        taxonomy.labels = {row[child]: row[label] for row in table.rows if row[label]}
    return taxonomy


def _paths(table: Table, column: int) -> Taxonomy:
    cells = [row[column] for row in table.rows]
    separator = next((mark for mark in (' > ', '/', '\\', '>') if any(mark in cell for cell in cells)), '/').strip()
    taxonomy = Taxonomy(str(table.path))
    for index, cell in enumerate(cells):
        taxonomy.add_path([part.strip() for part in cell.strip(separator).split(separator)], table.place(index))
    if len(cells) > 1 and not any(taxonomy.parents.values()):
        warn(f'{table.path}: no class has a parent. To give one, write paths such as animal/dog.')
    elif len(cells) > 1 and taxonomy.parents.get(cells[0]) == [] and [cells[0]] not in taxonomy.parents.values():
        warn(f'{table.place(0)}: read as a class with no children. If it is a title, start it with "# ".')
    return taxonomy


def _levels(table: Table) -> Taxonomy:
    columns = [i for i in range(len(table.rows[0]) if table.rows else 0) if not table.header or table.header[i]]
    if table.header:
        for index, row in enumerate(table.rows):
            if filled(row) > sum(bool(row[i]) for i in columns):
                raise HclError(f'{table.place(index)}: has a cell under no header. Name that column, or remove it.')
        columns = [i for i in columns if not _is_id(table.header[i])]
    rows = [[row[i] for i in columns] for row in table.rows]
    ranks = [table.header[i] for i in columns] if table.header else []
    if rows and columns and all(row[-1] for row in rows):
        first, last = ({row[i] for row in rows} - {''} for i in (0, -1))
        if len(last) < len(first) == len({tuple(row) for row in rows if row[0]}):  # the finest level comes first
            rows, ranks = [row[::-1] for row in rows], ranks[::-1]
    taxonomy = Taxonomy(str(table.path))
    for index, row in enumerate(rows):
        while row and not row[-1]:
            row.pop()
        taxonomy.add_path(row, table.place(index), ranks)
    return taxonomy


def _unnamed(table: Table) -> Taxonomy:
    """A table whose first row is not a header that we know."""
    mentions = Counter(cell for row in table.rows for cell in row if cell)
    while len(table.rows) > 1 and filled(table.rows[0]) == 1 and mentions[max(table.rows[0])] == 1:
        warn(f'{table.place(0)}: read as a title, since nothing else mentions it. If it is a class, add a header.')
        table = table.after(1)
    rows = table.rows
    isolated = len(rows) > 2 and all(mentions[cell] == 1 for cell in rows[0] if cell)
    firsts = [row[0] for row in rows]
    if len(rows[0]) > 2:
        if len(set(firsts)) == len(firsts) and set(firsts) & {cell for row in rows for cell in row[1:] if cell}:
            return Taxonomy.from_edges(((row[0], cell) for row in rows for cell in row[1:] if cell), str(table.path))
        if isolated:
            warn(f'{table.place(0)}: read as the names of the levels. If it is data, add the header level1,level2,...')
        return _levels(table.below(0) if isolated else table)
    children = {row[1] for row in rows}
    if len(set(firsts)) == len(firsts) and len(children) < len(rows):
        raise HclError(f'{table.path}: seems to list the child first. Add the header child,parent or parent,child.')
    if isolated:
        doubt = f'{table.place(0)}: {listing(rows[0])} may be a header or an edge'
        if len(set(firsts[1:]) - children) == 1 and set(firsts[1:]) & children:
            raise HclError(f'{doubt}. Start the file with the header parent,child.')
        warn(f'{doubt}, and is read as an edge. To be sure, start the file with the header parent,child.')
    return Taxonomy.from_edges(((row[0], row[1]) for row in rows), str(table.path))
