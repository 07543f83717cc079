"""Taxonomies written as JSON or YAML, among them the categories of COCO and iNaturalist."""

import unicodedata
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import chain
from pathlib import Path
from typing import Any

from hcl_mm.errors import HclError, listing, quote, warn
from hcl_mm.formats.taxonomy.records import from_records
from hcl_mm.formats.taxonomy.taxonomy import REWRITE, Taxonomy, TaxonomyLayout
from hcl_mm.io import limits
from hcl_mm.io.paths import existing_file
from hcl_mm.io.table_files import table_of_records
from hcl_mm.io.tables import header_key
from hcl_mm.io.text import read_tree

_NAME_KEYS = ('name', 'Name', 'label', 'title', 'text', 'value', 'id')
_CHILDREN_KEYS = ('children', 'subcategories', 'subcategory', 'subclasses')
_WRAPPERS = ('taxonomy', 'hierarchy', 'ontology', 'categories', 'classes', 'labels', 'items', 'data')
_CHOICES = 'If the values are parents, give --parent-column value; if children, --children-column value.'
_NO_RANK = (None, '', 'NA', 'none', 'None')  # Roboflow writes none above its top category
CATEGORY_RANKS = ('kingdom', 'phylum', 'class', 'order', 'family', 'genus')


def read_taxonomy_nested(path: str | Path, layout: TaxonomyLayout) -> Taxonomy:
    """Read ``{name: children}``, nested records, records that refer to each other, or COCO's categories."""
    tree = read_tree(path)
    source = str(path)
    top = tree if isinstance(tree, list) else [tree]
    if top and all(isinstance(record, dict) and 'LabelName' in record for record in top):
        layout.allow(['names', 'relations'], path, "Open Images' nesting")
        return _from_open_images(top, source, layout)
    records = _flat_records(tree)
    if records and (taxonomy := _from_flat_records(records, existing_file(path), layout)):
        return taxonomy
    keys = [key for key, value in tree.items() if not isinstance(value, str | bool)] if isinstance(tree, dict) else []
    if len(keys) == 1 and header_key(keys[0]) in _WRAPPERS:  # as in {"version": "2", "taxonomy": ...}
        tree = tree[keys[0]]
    if isinstance(tree, dict) and _name_of(tree) is None and (taxonomy := _from_flat_mapping(tree, source, layout)):
        return taxonomy
    layout.allow(['names'], path, 'nested names')
    return _from_nesting(tree, source)


def _holds_records(value: Any) -> bool:
    return isinstance(value, list) and bool(value) and isinstance(value[0], dict)


def _flat_records(tree: Any) -> list[dict[str, Any]]:
    """Records that hold no records: in a list, in an object's one such list, or under their ids."""
    if isinstance(tree, dict):
        lists = list(filter(_holds_records, tree.values()))
        if links := [records for records in lists if {'source', 'target'} <= records[0].keys()]:  # as NetworkX saves
            tree = links[0]
        elif 'categories' in tree:
            tree = tree['categories']
        elif len(lists) == 1 and _name_of(tree) is None:
            tree = lists[0]
        elif all(_name_of(record) is not None for record in tree.values()):
            tree = [{'id': key} | record for key, record in tree.items()]
    if not isinstance(tree, list) or not all(isinstance(record, dict) for record in tree):
        return []
    have_text = all(any(isinstance(value, str) for value in record.values()) for record in tree)
    return tree if have_text and not any(any(map(_holds_records, record.values())) for record in tree) else []


def _from_flat_records(records: list[dict[str, Any]], path: Path, layout: TaxonomyLayout) -> Taxonomy | None:
    keys = {str(record.get(key)) for record in records for key in _NAME_KEYS if key in record}
    parents = [record for record in records if isinstance(record.get('children'), list)]
    refer_to_records = any(keys & set(map(str, record['children'])) - {_name_of(record)} for record in parents)
    if parents and not refer_to_records and not layout.settled():  # the children are new leaves
        return None
    table = table_of_records(records, path).below(0)
    are_categories = not records[0].keys().isdisjoint(['supercategory', 'kingdom'])
    taxonomy = from_records(table, layout, by_content=not are_categories)
    if taxonomy is None and all({'id', 'name'} <= record.keys() for record in records):
        layout.allow(['names'], path, 'categories')
        return category_taxonomy(records, str(path))[0]
    return taxonomy


def _from_flat_mapping(tree: dict[str, Any], source: str, layout: TaxonomyLayout) -> Taxonomy | None:
    """The taxonomy, if each value is a name or a list of names. Bare or shared ones could stand above their keys."""
    lists = {key: [value] if isinstance(value, str) else value or [] for key, value in tree.items()}
    if not all(isinstance(names, list) and all(isinstance(name, str) for name in names) for names in lists.values()):
        return None
    edges = [(key, name) for key, names in lists.items() for name in names or ['']]
    options = replace(layout, names=None, id_column=None).settled()
    if options == {'parent_column': 'value'}:
        return Taxonomy.from_edges(((parent, key) for key, parent in edges), source, 'names with their parents')
    if options not in ({}, {'children_column': 'value'}):
        raise HclError(f'{source}: is a mapping, whose only columns are key and value. {_CHOICES}')
    counts = Counter(chain.from_iterable(lists.values()))
    are_shared = 2 * counts.total() >= 3 * len(counts) and 2 * len(lists.keys() - counts) > len(lists) > 2
    if counts and not options and (are_shared or any(isinstance(value, str) for value in tree.values())):
        raise HclError(f'{source}: {quote(counts.most_common(1)[0][0])} could be a child or a parent. {_CHOICES}')
    if any(child in lists and child != key for key, child in edges):
        return Taxonomy.from_edges(edges, source)
    return _from_nesting(lists, source)


def _from_open_images(top: list[Any], source: str, layout: TaxonomyLayout) -> Taxonomy:
    """A class may stand in several places, so it is known by its id. A ``Part`` is no kind of its parent."""
    keys = ['Subcategory', *(layout.relations or ())]
    edges = []
    pending = [('', record) for record in reversed(top)]
    while pending:
        parent, record = pending.pop()
        is_whole = isinstance(record, dict) and all(isinstance(record.get(key, []), list) for key in keys)
        if not is_whole or not isinstance(record.get('LabelName'), str):
            raise HclError(f'{source}: an entry under {quote(parent or "the top")} needs a LabelName. Mend it.')
        edges.append((parent, record['LabelName']))
        pending += reversed([(record['LabelName'], child) for key in keys for child in record.get(key, [])])
    return Taxonomy.from_edges(edges, source, f'ids nested by {" and ".join(keys)}')


def _name_of(record: Any) -> str | None:
    if not isinstance(record, dict):
        return None
    return next((record[key] for key in _NAME_KEYS if isinstance(record.get(key), str)), None)


def _from_nesting(tree: Any, source: str) -> Taxonomy:
    taxonomy = Taxonomy(source, reading='nested names')
    pending = [('', 0, entry) for entry in _entries(tree, source, '')][::-1]
    while pending:
        parent, depth, (part, children, key) = pending.pop()
        if not isinstance(part, str) or not part.strip():
            raise HclError(f'{source}: a class under {quote(parent or "the top")} has no name. Put it in quotes.')
        if depth >= limits.MAX_DEPTH:
            raise HclError(f'{source}: is over {limits.MAX_DEPTH:,} levels deep, the limit. Shorten it.')
        name = taxonomy.add_path([unicodedata.normalize('NFC', part.strip())], parent=parent)
        if isinstance(key, str):
            taxonomy.add_aliases(name, [key])
        pending += [(name, depth + 1, entry) for entry in _entries(children, source, name)][::-1]
    return taxonomy


def _entries(children: Any, source: str, parent: str) -> Iterator[tuple[Any, Any, Any]]:
    """Each child's name, its children and its id."""
    if not isinstance(children, list | dict | None):
        raise HclError(f'{source}: under {quote(parent)} stands {quote(children)}, not a list of children. {REWRITE}')
    for item in [children] if isinstance(children, dict) else children or ():
        if not isinstance(item, dict):
            yield item, None, None
        elif _name_of(item) is None:
            yield from ((key, value, None) for key, value in item.items())
        elif key := next((key for key in item if header_key(key) in _CHILDREN_KEYS), None):
            yield _name_of(item), item[key], item.get('id')
        elif key := next((key for key, value in item.items() if _holds_records(value)), None):
            raise HclError(f'{source}: {quote(key)} may or may not hold children. Call it "children", or remove it.')
        else:
            yield _name_of(item), None, item.get('id')


def category_taxonomy(categories: Sequence[Mapping[str, Any]], source: str) -> tuple[Taxonomy, list[str]]:
    """The taxonomy that the records spell, and each record's node.

    The path is the biological ranks where a record has them, and else its ``supercategory``. A rank of ``NA`` is
    unknown and skipped, so that it does not make relatives of unrelated species.
    """
    taxonomy = Taxonomy(source, reading='categories under their supercategories or ranks')
    nodes = []
    for category in categories:
        keys = CATEGORY_RANKS if CATEGORY_RANKS[0] in category else ('supercategory',)
        above = {key: str(category[key]).strip() for key in keys if category.get(key) not in _NO_RANK}
        if not (name := '' if category['name'] is None else str(category['name']).strip()):
            raise HclError(f'{source}: the category {quote(category.get("id"))} has no name. Fill it in.')
        ranks = [*above, 'species' if keys is CATEGORY_RANKS else 'category']
        nodes.append(taxonomy.add_path([*above.values(), name], ranks=ranks))
    if repeated := [node for node, count in Counter(nodes).items() if count > 1]:
        warn(f'{source}: the categories {listing(repeated)} repeat under several ids, and each is read as one class.')
    return taxonomy, nodes
