"""Taxonomies whose rows refer to each other: edge lists with a header, and records with parents or children."""

import re
from collections.abc import Collection
from dataclasses import replace
from graphlib import CycleError, TopologicalSorter
from itertools import chain

from hcl_mm.errors import HclError, listing, quote
from hcl_mm.formats.annotations.cells import list_items
from hcl_mm.formats.headers import is_id
from hcl_mm.formats.options import choice_error, flag
from hcl_mm.formats.taxonomy.taxonomy import UNSETTLED, Taxonomy, TaxonomyLayout
from hcl_mm.io.numbers import whole_number
from hcl_mm.io.tables import Table, header_key, header_words

PARENT_KEYS = (
    'parent', 'parentid', 'parentnameusageid', 'parentname', 'parentnode', 'parentclass', 'parentlabel', 'hypernym',
    'parents', 'parentids', 'broader', 'ancestry',
)  # fmt: skip
CHILDREN_KEYS = ('childids', 'children', 'childrenids', 'narrower', 'subcategories')
OTHER_NAMES = (
    'commonname', 'commonnameenglish', 'primarycomname', 'englishname', 'vernacularname', 'canonicalname',
    'scientificname',
)  # fmt: skip
_CHILD_KEYS = ('child', 'childid', 'childname', 'hyponym', 'target', 'to')
_ID_KEYS = ('id', 'node', 'name', 'class', 'label', 'code')
_NAME_KEYS = ('name', 'label', 'childname', 'displayname', 'canonicalname', 'scientificname', 'title', 'preflabel')
_NO_PARENT = {'', '-1', '0', 'null', 'none', 'nan', 'na', 'n/a', '\\n', '-', 'root', '[]'}
_SEARCHED_COLUMNS = 40
_ROLES = ('id_column', 'parent_column', 'children_column', 'name_column')


def from_records(table: Table, layout: TaxonomyLayout = UNSETTLED, by_content: bool = True) -> Taxonomy | None:
    """The taxonomy, if a column refers to other rows.

    Args:
        table: With a header, or with numbers for one.
        layout: It may name the columns, which their headers do otherwise.
        by_content: Where neither does, take the one column that holds another's ids.
    """
    if not table:
        return None
    table, synonyms = without_synonyms(table)
    table = _with_plain_ids(table)
    columns = {role: column for role in _ROLES for column in layout.columns(table, role)[:1]}
    key = columns.get('id_column')
    link = columns.get('children_column', columns.get('parent_column'))
    is_down = 'children_column' in columns
    if link is None:
        link = _named_link(table, key)
        is_down = link is not None and header_key(table.header[link]) in CHILDREN_KEYS
    if link is None and by_content:
        key, link = _link_by_content(table, key)
    if key is None and link is not None:
        key = _key_column(table, link)
    if key is None or link is None:
        return None
    layout.allow(['names', *_ROLES], table.path, 'records')
    name_column = columns.get('name_column') if layout.name_column else _name_column(table, key, link)
    taxonomy = _build(table, key, link, is_down, name_column, 'parent_column' in columns)
    for aliases, accepted_id in synonyms:
        taxonomy.add_aliases(accepted_id, aliases)
    roles = {'id': key, 'children' if is_down else 'parent': link, 'name': name_column}
    headers = {role: table.name_of(column) for role, column in roles.items() if column is not None}
    taxonomy.reading = 'records; ' + '; '.join(f'{role} from {quote(header)}' for role, header in headers.items())
    if len(table.columns) > 2:
        taxonomy.layout = TaxonomyLayout.of({f'{role}_column': header for role, header in headers.items()})
    return taxonomy


def without_synonyms(table: Table) -> tuple[Table, list[tuple[list[str], str]]]:
    """Darwin Core's accepted taxa; and each synonym's id and name, with the id of the taxon that it stands for."""
    if table.column(['acceptednameusageid', 'taxonomicstatus']) is None:
        return table, []
    is_accepted = []
    synonyms = []
    columns = map(table.cells, ('scientificname', 'acceptednameusageid', 'taxonomicstatus'))
    for key, name, accepted_id, status in zip(table.cells('taxonid', 'id'), *columns):
        is_accepted.append(accepted_id in ('', key) and not re.search('(?i)synonym|misapplied', status))
        if accepted_id and not is_accepted[-1]:
            synonyms.append(([key, name], accepted_id))
    return table.where(is_accepted), synonyms


def _with_plain_ids(table: Table) -> Table:
    """With the parent for iNaturalist's ``ancestry``, and without the ``.0`` that pandas adds beside an empty cell."""
    has_whole_numbers = any(all(map(str.isdecimal, cells)) for cells in table.columns)
    columns = list(table.columns)
    for column, cells in enumerate(columns):
        if header_key(table.header[column]) == 'ancestry':
            columns[column] = [cell.rstrip('/').rpartition('/')[2] for cell in cells]
        elif has_whole_numbers and all(not cell or whole_number(cell) is not None for cell in cells):
            columns[column] = [cell if re.fullmatch('[0-9]*', cell) else str(whole_number(cell)) for cell in cells]
    return replace(table, columns=columns)


def _named_link(table: Table, key: int | None) -> int | None:
    keys = [*PARENT_KEYS, *CHILDREN_KEYS]
    if table.column(['target', 'to']) is not None:
        keys += ['source', 'from']
    named = [column for header in keys if (column := table.column([header])) not in (None, key)]
    if len(table.columns) == 2 and len(named) == 2 and len(table.distinct(named[0])) == len(table):
        return named[1]  # a parent, and a cell with its children
    for column, header in enumerate(table.header):
        others = (other for other in range(len(table.columns)) if other != column)
        if 'parent' in header_words(header) and any(table.distinct(column) & table.distinct(other) for other in others):
            named.append(column)
    return next((column for column in named if len(table.columns) == 2 or table.distinct(column) - {'[]'}), None)


def _link_by_content(table: Table, key: int | None) -> tuple[int | None, int | None]:
    """A column of ids that differ, and one that refers to them without a cycle, but for the top rows."""
    columns = range(len(table.columns))[:_SEARCHED_COLUMNS]
    unique = [column for column in columns if len(table.distinct(column)) == len(table) and key in (None, column)]
    pairs = [(ids, link) for ids in unique for link in columns if link != ids and _refers_to(table, link, ids)]
    pairs = [pair for pair in pairs if pair[0] not in table.saved_index()] or pairs
    if len(pairs) > 1:
        names = [(table.name_of(ids), table.name_of(link)) for ids, link in pairs[:4]]
        choices = [f'{flag("id_column", ids)} {flag("parent_column", link)}' for ids, link in names]
        raise choice_error(table, 'several columns could hold the parents', choices)
    return pairs[0] if pairs else (key, None)


def _refers_to(table: Table, link: int, key: int) -> bool:
    outside = table.distinct(link) - table.distinct(key)
    if outside == table.distinct(link) or not all(cell.casefold() in _NO_PARENT for cell in outside):
        return False
    parents = {child: [parent] for child, parent in zip(table.columns[key], table.columns[link]) if child != parent}
    try:
        TopologicalSorter(parents).prepare()
    except CycleError:
        return False
    return len(parents) >= len(table) - 1 and len(table.distinct(link)) < sum(map(bool, table.columns[link]))


def _key_column(table: Table, link: int) -> int | None:
    """The one that is headed as the child; or else the one that most of the links are found in."""
    child = table.column(_CHILD_KEYS)
    if child not in (None, link):
        return child
    others = [column for column in range(len(table.header)) if column != link and table.distinct(column)]
    if len(others) > 1:
        others = [column for column in others if not header_key(table.header[column]).startswith('parent')]
    index = table.saved_index()
    named = [column for key in _ID_KEYS for column in others if header_key(table.header[column]) == key]
    # A column that repeats is a count or a depth, whose numbers match ids by chance.
    unique = [column for column in others if is_id(table.header[column]) or len(table.distinct(column)) == len(table)]
    referred = set(chain(table.distinct(link), *(_linked_ids(cell, (), True) for cell in table.distinct(link))))
    for choices in (named + [column for column in unique if column not in index], index):
        best = max(choices, key=lambda column: len(referred & table.distinct(column)), default=None)
        if best is not None and referred & table.distinct(best):
            return best
    others = [column for column in others if column not in index]
    return (named + others)[0] if named or len(others) == 1 else None


def _name_column(table: Table, key: int, link: int) -> int | None:
    column = table.column(_NAME_KEYS)
    if column is not None:
        return None if column in (key, link) else column
    others = [column for column, header in enumerate(table.header) if not (is_id(header) or 'parent' in header.lower())]
    others = [column for column in others if column not in (key, link)]
    named = [column for column in others if 'name' in header_words(table.header[column])]
    if all(re.search(r'\d', cell) for cell in table.columns[key][:200]):
        for column in others:
            if 2 * sum(any(map(str.isalpha, cell)) for cell in table.distinct(column)) > len(table):
                named.append(column)
    return next(iter(named), None)


def _linked_ids(cell: str, ids: Collection[str], has_lists: bool) -> list[str]:
    """The ids in a cell, which may list several. Under a header such as ``parent``, they must all have rows."""
    if cell in ids or not cell:
        return [cell] if cell else []
    items = list_items(cell)
    if items is None:
        mark = next((mark for mark in '|;,' if mark in cell), None)
        items = [part.strip() for part in cell.split(mark) if part.strip()]
        has_lists = has_lists and mark is not None
    return items if has_lists or all(item in ids for item in items) else [cell]


def _build(table: Table, key: int, link: int, is_down: bool, name_column: int | None, is_told: bool) -> Taxonomy:
    ids = table.columns[key]
    distinct_ids = table.distinct(key)
    if '' in ids:
        raise HclError(f'{table.place(ids.index(""))}: the child is missing. For a top class, leave out the parent.')
    has_lists = (is_down or table.header[link].casefold().endswith('s')) and len(distinct_ids) == len(ids)
    linked = {cell: _linked_ids(cell, distinct_ids, has_lists) for cell in set(table.columns[link])}
    rows = list(zip(ids, map(linked.__getitem__, table.columns[link])))
    if is_down:
        edges = [('', node) for node in ids] + [(node, child) for node, children in rows for child in children]
    else:
        edges = _rooted([(parent, node) for node, parents in rows for parent in parents or ['']], table, link, is_told)
    taxonomy = Taxonomy.from_edges(edges, str(table.path))
    if name_column is not None:
        taxonomy.labels = {node: name for node, name in zip(ids, table.columns[name_column]) if name}
    taxonomy.ranks = {node: rank for node, rank in zip(ids, table.cells('taxonrank', 'rank')) if rank[:1].isalpha()}
    for column, header in enumerate(table.header):
        is_other_id = is_id(header) and column not in (key, link) and len(table.distinct(column)) == len(distinct_ids)
        if is_other_id or header_key(header) in OTHER_NAMES and column != name_column:
            for node, alias in zip(ids, table.columns[column]):
                taxonomy.add_aliases(node, [alias])
    return taxonomy


def _rooted(edges: list[tuple[str, str]], table: Table, link: int, is_told: bool) -> list[tuple[str, str]]:
    """Without what only says that a row is at the top: itself as its parent, or a mark such as -1 beside other tops."""
    if len(edges) > 1:
        with_parents = {child for parent, child in edges if parent != child}
        edges = [(parent if parent != child or child in with_parents else '', child) for parent, child in edges]
    outside = {parent for parent, _ in edges} - {child for _, child in edges}
    if len(table.columns) == 2 or len(outside) < 2:
        return edges
    marks = {parent for parent in outside if parent.casefold() in _NO_PARENT - {'root'}}
    if marks and outside - marks and not is_told:
        doubt = f'the parents {listing(sorted(outside - marks))} have no row, which the other top nodes have'
        raise choice_error(table, doubt, [f'{flag("parent_column", table.name_of(link))} if they are top nodes too'])
    return [('' if parent in marks else parent, child) for parent, child in edges]
