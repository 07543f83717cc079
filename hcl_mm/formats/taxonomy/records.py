"""Taxonomies whose rows refer to each other: edge lists, and records with parents or children."""

import re
from collections.abc import Collection, Sequence
from dataclasses import replace
from itertools import chain

from hcl_mm.errors import HclError, listing, quote, warn
from hcl_mm.formats.annotations.cells import list_items
from hcl_mm.formats.levels import is_id
from hcl_mm.formats.options import NONE, flag
from hcl_mm.formats.taxonomy.doubts import link_flags, warn_if_upside_down
from hcl_mm.formats.taxonomy.taxonomy import Taxonomy, TaxonomyLayout, check_node_count
from hcl_mm.io.numbers import whole_number
from hcl_mm.io.tables import Table, header_key, header_words

PARENT_KEYS = (
    'parent', 'parentid', 'parentnameusageid', 'parentname', 'parentnode', 'parentclass', 'parentlabel', 'hypernym',
    'parents', 'parentids', 'broader', 'ancestry',
)  # fmt: skip
CHILDREN_KEYS = ('childids', 'children', 'childrenids', 'narrower', 'subcategories')
OTHER_NAMES = ('commonname', 'vernacularname', 'canonicalname', 'scientificname', 'englishname')
_CHILD_KEYS = (
    'child',
    'childid',
    'childname',
    'hyponym',
    'target',
    'to',
    'id',
    'node',
    'name',
    'class',
    'label',
    'code',
)
_NAME_KEYS = ('name', 'label', 'childname', 'displayname', 'canonicalname', 'scientificname', 'title', 'preflabel')
_NO_PARENT = {'', '-1', '0', 'null', 'none', 'nan', 'na', 'n/a', '\\n', '-', 'root', '[]'}


def from_records(table: Table, layout: TaxonomyLayout, by_content: bool = True) -> Taxonomy | None:
    """The taxonomy, if a column refers to other rows: by ``layout``, by its header, or ``by_content``."""
    if layout.rank_columns or not table:
        return None
    accepted, synonyms = without_synonyms(table)
    table = whole_numbers(_last_ancestors(accepted))
    given = {
        name: table.find([own], flag(name))[0] for name, own in layout.given().items() if '_col' in name and own != NONE
    }
    is_down = 'children_column' in given
    link = given.get('children_column' if is_down else 'parent_column')
    key = given.get('id_column')
    if link is None:
        link = _named_link(table)
        is_pair = link is not None and len(table.columns) == 2 and len(table.distinct(link)) == len(table)
        if link is not None and key is None and is_pair and header_key(table.header[1 - link]) in CHILDREN_KEYS:
            key, link = link, 1 - link  # a parent, and a cell with its children
        is_down = link is not None and header_key(table.header[link]) in CHILDREN_KEYS
    if link is None and (by_content or key is not None):
        key, link = _link_by_content(table, key)
    if link is None:
        return None
    layout.allow(['names', 'id_column', 'parent_column', 'children_column', 'name_column'], table.path, 'records')
    key = _key(table, link) if key is None else key
    if key is None:
        return None
    name = given.get('name_column', None if layout.name_column == NONE else _name(table, key, link))
    taxonomy = _build(table, key, link, is_down, name)
    if not is_down and not given:
        warn_if_upside_down(taxonomy, f'If so, give {link_flags(table, link, key)}.')
    for others, target in synonyms:
        taxonomy.add_aliases(target, others)
    roles = {'id_column': key, 'children_column' if is_down else 'parent_column': link, 'name_column': name}
    found = {role: table.name_of(column) for role, column in roles.items() if column is not None}
    taxonomy.reading = 'records; ' + '; '.join(f'{role[:-7]} from {quote(own)}' for role, own in found.items())
    if len(table.columns) > 2:
        taxonomy.layout = TaxonomyLayout.of(found)
    return taxonomy


def _last_ancestors(table: Table) -> Table:
    """iNaturalist's ``ancestry`` lists the ids from the top down, as ``1/2/3``. The last is the parent."""
    if (column := table.column(['ancestry'])) is None:
        return table
    parents = [cell.rstrip('/').rpartition('/')[2] for cell in table.columns[column]]
    return replace(table, columns=[parents if c == column else own for c, own in enumerate(table.columns)])


def whole_numbers(table: Table) -> Table:
    """Without the ``.0`` that pandas adds to a whole column of ids if one cell is empty."""
    columns = list(table.columns)
    if any(all(map(str.isdecimal, cells)) for cells in columns):
        for column, cells in enumerate(columns):
            if all(
                cell.casefold() in ('', 'nan') or re.search('[.eE]', cell) and whole_number(cell) is not None
                for cell in cells
            ):
                columns[column] = [
                    cell if cell.casefold() in ('', 'nan') else str(whole_number(cell)) for cell in cells
                ]
    return replace(table, columns=columns)


def without_synonyms(table: Table) -> tuple[Table, list[tuple[list[str], str]]]:
    """Darwin Core's accepted taxa; and each synonym's id and name, with the id of the taxon that it stands for."""
    keys = (['taxonid', 'id'], ['scientificname'], ['acceptednameusageid'], ['taxonomicstatus'])
    if table.column([*keys[2], *keys[3]]) is None:
        return table, []
    rows = list(zip(*([''] * len(table) if (c := table.column(own)) is None else table.columns[c] for own in keys)))
    keep = [to in ('', own) and not re.search('(?i)synonym|misapplied', status) for own, _, to, status in rows]
    return table.where(keep), [([own, name], to) for (own, name, to, _), kept in zip(rows, keep) if not kept and to]


def _named_link(table: Table) -> int | None:
    keys = (*PARENT_KEYS, *CHILDREN_KEYS, *('source', 'from') * (table.column(['target', 'to']) is not None))
    named = [column for key in keys if (column := table.column([key])) is not None]
    worded = [c for c, name in enumerate(table.header) if {'parent', 'pid'} & {*header_words(name)}]
    others = range(len(table.columns))
    named += [c for c in worded if any(table.distinct(c) & table.distinct(other) for other in others if other != c)]
    is_pair = len(table.columns) == 2
    return next((column for column in named if is_pair or table.distinct(column) - {'[]'}), None)


def _link_by_content(table: Table, key: int | None) -> tuple[int | None, int | None]:
    """A column of ids that differ, and one that refers to them without a cycle, but for the top rows."""
    columns = range(min(len(table.columns), 40))
    keys = [c for c in columns if len(table.distinct(c)) == len(table)] if key is None else [key]
    pairs = []
    for own, link in ((own, link) for own in keys for link in columns if link != own):
        outside = table.distinct(link) - table.distinct(own)
        if len(outside) < len(table.distinct(link)) and all(cell.casefold() in _NO_PARENT for cell in outside):
            pairs += [(own, link)] * _is_forest(dict(zip(table.columns[own], table.columns[link])))
    pairs = [pair for pair in pairs if pair[0] not in table.saved_index()] or pairs
    if len(pairs) > 1:
        options = (link_flags(table, *pair) for pair in pairs[:4])
        raise HclError(f'{table.path}: several columns could hold the parents. Give {", or ".join(options)}.')
    return pairs[0] if pairs else (key, None)


def _is_forest(parents: dict[str, str]) -> bool:
    settled = {node for node, parent in parents.items() if node == parent}
    if len(settled) > 1:
        return False
    for node in parents:
        path = set()
        while node in parents and node not in settled:
            if node in path:
                return False
            path.add(node)
            node = parents[node]
        settled |= path
    return True


def _key(table: Table, link: int) -> int | None:
    """The column that most of the links are found in; a saved index only if no other has any."""
    referred = set(chain.from_iterable(_items(cell, (), True) + [cell] for cell in table.distinct(link)))
    index, keys = table.saved_index(), [header_key(name) for name in table.header]
    others = [c for c in range(len(keys)) if c != link and table.distinct(c) and not keys[c].startswith('parent')]
    named = [c for key in _CHILD_KEYS for c in others if keys[c] == key]
    # Beside a column of children, one that repeats is a count or a depth, whose numbers match ids by chance.
    unique = [
        c
        for c in others
        if c not in named and c not in index and (is_id(table.header[c]) or len(table.distinct(c)) == len(table))
    ]
    # A column that is headed as the child is the child, though a column of names may match a parent or two more.
    children = [c for c in named if keys[c].startswith(('child', 'hyponym'))]
    for choices in (children, named + unique, index, [c for c in others if c not in index] * (not named)):
        best = max(choices, key=lambda column: len(referred & table.distinct(column)), default=None)
        if best is not None and referred & table.distinct(best):
            return best
    others = named or [c for c in others if c not in index]
    return others[0] if named or len(others) == 1 else None


def _name(table: Table, key: int, link: int) -> int | None:
    name = table.column(_NAME_KEYS)
    if name is None:
        others = [c for c in range(len(table.header)) if c not in (key, link) and not is_id(table.header[c])]
        others = [c for c in others if 'parent' not in header_key(table.header[c])]
        named = [c for c in others if 'name' in header_words(table.header[c])]
        are_ids = all(re.search(r'\d', cell) for cell in table.columns[key][:200])
        texts = [
            c
            for c in others
            if are_ids and sum(bool(re.search(r'[^\W\d]', cell)) for cell in table.distinct(c)) > len(table) / 2
        ]
        name = next(iter(named or texts), None)
    return None if name in (key, link) else name


def _items(cell: str, ids: Collection[str], has_lists: bool) -> list[str]:
    """The ids in a cell, which may list several. Under a header such as ``parent``, only plain lists count."""
    if cell in ids or not cell:
        return [cell] if cell else []
    items = list_items(cell)
    if not has_lists:
        items = cell.split('|') if items is None else items
        return items if all(item in ids for item in items) else [cell]
    for pattern in (r'\s*[|;,]\s*', r'\s+') if items is None else ():
        parts = re.split(pattern, cell)
        if len(parts) > 1 and (not ids or all(part in ids for part in parts)):
            return parts
    return [cell] if items is None else items


def _build(table: Table, key: int, link: int, is_down: bool, name: int | None) -> Taxonomy:
    ids, known = table.columns[key], table.distinct(key)
    check_node_count(len(known) - 1, table.path)
    if '' in ids:
        raise HclError(
            f'{table.place(ids.index(""))}: the child is missing. For a top-level class, leave out the parent.'
        )
    has_lists = is_down or table.header[link].casefold().endswith('s') or header_key(table.header[link]) == 'broader'
    linked = {cell: _items(cell, known, has_lists) for cell in set(table.columns[link])}
    referred = set(chain.from_iterable(linked.values()))
    if is_down:
        # Where each parent has one row, its cell lists all its children, though they have no rows themselves.
        whole = [cell for cell, items in linked.items() if items == [cell] and cell not in known]
        mark = next((mark for mark in '|;,' if any(mark in cell for cell in linked)), None)
        if mark and len(known) == len(ids):
            linked |= {cell: list(filter(None, map(str.strip, cell.split(mark)))) for cell in whole}
        pairs = [(own, child) for own, cell in zip(ids, table.columns[link]) for child in linked[cell]]
        edges = [('', own) for own in ids] + pairs
    else:
        edges = [(parent, own) for own, cell in zip(ids, table.columns[link]) for parent in linked[cell] or ['']]
        edges = _rooted(edges, known, referred, table)
    nodes = _node_names(table, key, link)
    taxonomy = Taxonomy.from_edges(((nodes.get(a, a), nodes.get(b, b)) for a, b in edges), str(table.path))
    ids = [nodes.get(own, own) for own in ids]
    if name is not None:
        taxonomy.labels = {own: label for own, label in zip(ids, table.columns[name]) if label}
    if (column := table.column(['taxonrank', 'rank'])) is not None and not table.columns[column][0].isdecimal():
        taxonomy.ranks = dict(zip(ids, table.columns[column]))
    for column, header in enumerate(table.header):
        is_other_id = is_id(header) and column != link and len(table.distinct(column)) == len(known)
        if (is_other_id and (column != key or nodes)) or (header_key(header) in OTHER_NAMES and column != name):
            for own, alias in zip(ids, table.columns[column]):
                taxonomy.add_aliases(own, [alias])
    return taxonomy


def _rooted(edges: list[tuple[str, str]], known: set[str], referred: set[str], table: Table) -> list[tuple[str, str]]:
    """Without what only says that a row is at the top: itself as its parent, or a mark such as -1 beside other tops."""
    loops = {child for parent, child in edges if parent == child}
    if loops and len(edges) > 1:
        loops -= {child for parent, child in edges if parent != child}
        edges = [('' if parent == child in loops else parent, child) for parent, child in edges]
    outside = referred - known
    marks = {name for name in outside if name.casefold() in _NO_PARENT - {'root'}}
    has_tops = any(not parent for parent, _ in edges)
    if outside - marks and (marks or has_tops) and len(table.columns) > 2:
        warn(f'{table.path}: the parents {listing(sorted(outside - marks))} have no row, and become top nodes.')
    if marks and (has_tops or len(outside) > 1) and len(table.columns) > 2:
        edges = [('' if parent in marks else parent, child) for parent, child in edges]
    return edges


def _node_names(table: Table, key: int, link: int) -> dict[str, str]:
    """Where links are row numbers and the rows also have ids, the ids name the nodes."""
    if table.header[key] and header_words(table.header[key])[-1:] not in (['index'], ['idx']):
        return {}
    others: Sequence[int] = [c for c, name in enumerate(table.header) if c not in (key, link) and is_id(name)]
    column = next((c for c in others if len(table.distinct(c) - table.distinct(link)) == len(table)), None)
    return {} if column is None else dict(zip(table.columns[key], table.columns[column]))
