"""Taxonomies written as nested JSON or YAML."""

import re
import unicodedata
from pathlib import Path
from typing import Any

import yaml

from hcl_mm.errors import HclError, quote
from hcl_mm.formats.taxonomy.categories import category_taxonomy
from hcl_mm.formats.taxonomy.doubts import REWRITE
from hcl_mm.formats.taxonomy.mappings import check_are_children, flat_lists, from_upward
from hcl_mm.formats.taxonomy.records import PARENT_KEYS, from_records
from hcl_mm.formats.taxonomy.taxonomy import Taxonomy, TaxonomyLayout, check_node_count
from hcl_mm.io import limits
from hcl_mm.io.paths import existing_file, suffix_of
from hcl_mm.io.tables import header_key, header_words, table_of_records
from hcl_mm.io.text import read_json, read_yaml_nodes

_NAME_KEYS = ('name', 'Name', 'label', 'title', 'text', 'id')
_CHILDREN_KEYS = ('children', 'subcategories', 'subcategory', 'subclasses', 'childs', 'childnodes', 'nodes', 'items')
_WRAPPERS = ('taxonomy', 'hierarchy', 'ontology', 'categories', 'classes', 'labels')
_RECORD_WRAPPERS = (*_WRAPPERS, *_CHILDREN_KEYS, 'data', 'results', 'result', 'records', 'terms', 'choices', 'options')


def read_taxonomy_nested(path: str | Path, layout: TaxonomyLayout) -> Taxonomy:
    """Read ``{name: children}``, nested records, records that refer to each other, or COCO's categories."""

    def mapping(pairs: list[tuple[Any, Any]]) -> dict[str, Any]:
        result: dict[str, Any] = {}
        for key, value in pairs:
            if not isinstance(key, str):
                raise HclError(f'{path}: a key must be a plain name. Put it in quotes.')
            if key in result:
                raise HclError(f'{path}: {quote(key)} stands twice under one parent. Merge the two entries.')
            result[key] = value
        return result

    def plain(node: yaml.Node | None, is_value: bool = False) -> Any:
        if isinstance(node, yaml.MappingNode):
            return mapping([(plain(key), plain(value, True)) for key, value in node.value])
        if isinstance(node, yaml.SequenceNode):
            return [plain(item) for item in node.value]
        return None if node is None or (is_value and node.tag.endswith(':null')) else node.value

    if suffix_of(path) == '.json':
        tree = read_json(path, parse_int=str, parse_float=str, parse_constant=str, object_pairs_hook=mapping)
    else:
        try:
            tree = plain(read_yaml_nodes(path, most_names=limits.MAX_NODES))
        except RecursionError:
            raise HclError(f'{path}: is nested too deeply for YAML. Use an edge list.') from None
    source, records = str(path), _flat_records(tree) or _grouped_records(tree)
    check_node_count(len(records), path)
    if records:
        by_content = records[0].keys().isdisjoint(['children', 'supercategory', 'kingdom'])
        linked = from_records(table_of_records(records, existing_file(path)).below(0), layout, by_content)
        if linked is not None and (layout.given() or 'children' not in records[0] or _children_are_listed(records)):
            return linked
    top = tree if isinstance(tree, list) else [tree]
    if top and all(isinstance(record, dict) and 'LabelName' in record for record in top):
        layout.allow(['names', 'relations'], path, "Open Images' nesting")
        return _open_images(top, source, layout)
    categories = tree.get('categories') if isinstance(tree, dict) else tree
    if isinstance(categories, list) and categories and all(_is_category(record) for record in categories):
        layout.allow(['names'], path, 'nested names')
        return category_taxonomy(categories, source)[0]
    tree = _unwrapped(tree)
    lists = flat_lists(tree)
    if lists and layout.given().keys() - {'names'}:
        if (upward := from_upward(lists, source, layout)) is not None:
            return upward
        tree = lists
    else:
        layout.allow(['names'], path, 'nested names')
        if lists and _name_of(tree) is None:
            check_are_children(tree, lists, source)
    if _is_adjacency(tree):
        check_node_count(len(set(tree).union(*filter(None, tree.values()))) - 1, path)
        return Taxonomy.from_edges(((key, child) for key, value in tree.items() for child in value or ['']), source)
    return _walk(tree, source)


def _flat_records(tree: Any) -> list[dict[str, Any]]:
    """Records that hold no records: in a list, in an object's one such list, or under their ids."""
    if isinstance(tree, dict):
        lists = [own for own in tree.values() if isinstance(own, list) and own and isinstance(own[0], dict)]
        if links := next((own for own in lists if {'source', 'target'} <= own[0].keys()), None):  # as NetworkX saves
            tree = links
        elif 'categories' in tree or len(lists) == 1 and _name_of(tree) is None:
            tree = tree.get('categories') or (lists or [[]])[0]
        elif all(isinstance(own, dict) and _name_of(own) is not None for own in tree.values()):
            tree = [{'id': key} | own for key, own in tree.items()]
    if not isinstance(tree, list) or not all(isinstance(record, dict) and record for record in tree):
        return []
    values = (value for record in tree for value in record.values())
    is_nested = any(isinstance(own, list) and own and isinstance(own[0], dict) for own in values)
    return [] if is_nested or not all(any(isinstance(v, str) for v in own.values()) for own in tree) else tree


def _grouped_records(tree: Any) -> list[dict[str, Any]]:
    """Records in lists at any depth, if one's parent stands beside it, so that the nesting is not the taxonomy."""
    records, pending, is_flat = [], [tree], False
    for value in pending:  # grows
        items = list(value.values()) if isinstance(value, dict) else value if isinstance(value, list) else []
        pending += [item for item in items if isinstance(item, list | dict)]
        own = [item for item in items if isinstance(item, dict) and isinstance(item.get('id'), str)]
        links = [[str(link) for key, link in item.items() if header_key(key) in PARENT_KEYS] for item in own]
        ids = {item['id'] for item in own}
        is_flat = is_flat or any(ids.intersection(link) - {item['id']} for item, link in zip(own, links))
        if any(links):
            records += own
    return [{key: own for key, own in record.items() if not _holds_records(own)} for record in records if is_flat]


def _holds_records(value: Any) -> bool:
    return isinstance(value, dict) or isinstance(value, list) and any(isinstance(item, dict) for item in value)


def _unwrapped(tree: Any) -> Any:
    """Without an object around the classes, known by its key or by the version and the like that stand beside it."""
    while isinstance(tree, dict) and _name_of({key: own for key, own in tree.items() if key != 'id'}) is None:
        inner = [key for key, own in tree.items() if own and isinstance(own, list | dict)]
        if len(inner) != 1:
            break
        key, value = header_key(inner[0]), tree[inner[0]]
        first = value[0] if isinstance(value, list) else value
        name = _name_of(first) if isinstance(first, dict) else None
        has_facts = any(isinstance(own, str | bool) for own in tree.values())
        is_node = 'id' in tree and (key in _CHILDREN_KEYS or name is None or name == first.get('id'))
        is_wrapper = key in _WRAPPERS or name is not None and (key in _RECORD_WRAPPERS or has_facts)
        if is_node or not is_wrapper or len(tree) > 1 and not has_facts:
            break
        tree = value
    return tree


def _children_are_listed(records: list[dict[str, Any]]) -> bool:
    """Whether ``children`` refers to other records, rather than naming new leaves."""
    listed = {str(record.get(key)) for record in records for key in _NAME_KEYS if key in record}
    lists = ((own, own['children']) for own in records if isinstance(own.get('children'), list))
    return any(str(child) in listed and child != _name_of(own) for own, children in lists for child in children)


def _open_images(top: list[Any], source: str, layout: TaxonomyLayout) -> Taxonomy:
    """A class may stand in several places, so it is known by its id. A ``Part`` is no kind of its parent."""
    keys, edges = ['Subcategory', *(layout.relations or ())], []
    pending = [('', record) for record in reversed(top)]
    while pending:
        parent, record = pending.pop()
        is_whole = isinstance(record, dict) and all(isinstance(record.get(key, []), list) for key in keys)
        if not is_whole or not isinstance(record.get('LabelName'), str):
            raise HclError(f'{source}: an entry under {quote(parent or "the top")} needs a LabelName. Mend it.')
        edges.append((parent, record['LabelName']))
        pending += [(record['LabelName'], child) for key in keys[::-1] for child in record.get(key, [])[::-1]]
    taxonomy = Taxonomy.from_edges(edges, source)
    taxonomy.reading = f'ids nested by {" and ".join(keys)}'
    return taxonomy


def _name_of(record: dict[str, Any]) -> str | None:
    """By a usual key. Where that gives only a numbered id, or nothing, by one such as ``value``."""
    key = next((key for key in _NAME_KEYS if isinstance(record.get(key), str)), None)
    if key == 'id' and re.search(r'\d', record[key]) or key is None and ('children' in record or 'value' in record):
        worded = (own for own in record if header_words(own)[-1:] in (['name'], ['label'], ['value'], ['term']))
        texts = (own for own in worded if isinstance(record[own], str) and re.search(r'[^\W\d]', record[own]))
        key = next((own for own in texts if 'parent' not in own.casefold()), key)
    return None if key is None else record[key]


def _children_of(record: dict[str, Any]) -> Any:
    named = (own for key, own in record.items() if header_key(key) in _CHILDREN_KEYS and isinstance(own, list | dict))
    nested = (own for own in record.values() if isinstance(own, list) and own and isinstance(own[0], dict))
    alike = (own for own in nested if all(key in own[0] for key in _NAME_KEYS if key in record))
    return record['children'] if 'children' in record else next(named, None) or next(alike, None)


def _is_category(record: Any) -> bool:
    return (
        isinstance(record, dict)
        and {'id', 'name'} <= record.keys()
        and 'children' not in record
        and not _children_of(record)
    )


def _is_adjacency(tree: Any) -> bool:
    """Whether this is a flat ``{parent: [children]}`` in which a child has its own entry."""
    if not isinstance(tree, dict) or not all(isinstance(value, list | None) for value in tree.values()):
        return False
    pairs = [(key, child) for key, value in tree.items() for child in value or []]
    return all(isinstance(child, str) for _, child in pairs) and any(c in tree and c != key for key, c in pairs)


def _walk(tree: Any, source: str) -> Taxonomy:
    level, count = [tree], 0
    for _ in range(limits.MAX_DEPTH):  # counting is far quicker than building
        level = [
            children
            for value in level
            if isinstance(value, list | dict)
            for _, children, _ in _entries(value, source, '')
        ]
        check_node_count(count := count + len(level), source)
        if not level:
            break
    taxonomy = Taxonomy(source, reading='nested names')
    pending = [('', 0, entry) for entry in reversed(_entries(tree, source, ''))]
    while pending:
        parent, depth, (part, children, key) = pending.pop()
        if not isinstance(part, str) or not part.strip():
            raise HclError(f'{source}: a class under {quote(parent or "the top")} has no name. Put it in quotes.')
        if depth >= limits.MAX_DEPTH:
            raise HclError(f'{source}: is over {limits.MAX_DEPTH:,} levels deep, the limit. Shorten it.')
        name = taxonomy.add_child(parent, unicodedata.normalize('NFC', part.strip()), source)
        if isinstance(key, str):
            taxonomy.add_aliases(name, [key])
        pending += [(name, depth + 1, entry) for entry in reversed(_entries(children, source, name))]
    return taxonomy


def _entries(value: Any, source: str, parent: str) -> list[tuple[Any, Any, Any]]:
    """One level: each name, with its children and its id."""
    if value is None:
        return []
    if not isinstance(value, list | dict):
        raise HclError(
            f'{source}: under {quote(parent or "the top")} stands {quote(value)}, not a list of children. If it is a '
            f'child, put it in a list. If not, this layout is not read. {REWRITE}'
        )
    entries: list[tuple[Any, Any, Any]] = []
    for item in value if isinstance(value, list) else [value]:
        if not isinstance(item, dict):
            entries.append((item, None, None))
        elif (name := _name_of(item)) is not None:
            entries.append((name, _children_of(item), item.get('id')))
        else:
            entries += [(name, children, None) for name, children in item.items()]
    return entries
