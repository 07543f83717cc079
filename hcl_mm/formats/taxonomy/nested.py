"""Taxonomies written as nested JSON or YAML."""

import unicodedata
from pathlib import Path
from typing import Any

import yaml

from hcl_mm.errors import HclError, quote
from hcl_mm.formats.taxonomy.categories import category_taxonomy
from hcl_mm.formats.taxonomy.taxonomy import Taxonomy
from hcl_mm.io import limits
from hcl_mm.io.paths import suffix_of
from hcl_mm.io.text import read_json, read_yaml_nodes


def read_taxonomy_nested(path: str | Path) -> Taxonomy:
    """Read ``{name: children}``, ``{"name":, "children":}``, or the categories of a COCO or iNaturalist file."""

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
            tree = plain(read_yaml_nodes(path))
        except RecursionError:
            raise HclError(f'{path}: is nested too deeply for YAML. Use an edge list.') from None
    records = tree.get('categories') if isinstance(tree, dict) else tree
    if isinstance(records, list) and records and all(_is_category(record) for record in records):
        return category_taxonomy(records, str(path))[0]
    if _is_adjacency(tree):
        return Taxonomy.from_edges(((key, child) for key, value in tree.items() for child in value or ['']), str(path))
    return _walk(tree, str(path))


def _is_category(record: Any) -> bool:
    return isinstance(record, dict) and {'id', 'name'} <= record.keys() and 'children' not in record


def _is_adjacency(tree: Any) -> bool:
    """Whether this is a flat ``{parent: [children]}`` in which a child has its own entry."""
    if not isinstance(tree, dict) or not all(isinstance(value, list | None) for value in tree.values()):
        return False
    pairs = [(key, child) for key, value in tree.items() for child in value or []]
    return all(isinstance(child, str) for _, child in pairs) and any(c in tree and c != key for key, c in pairs)


def _walk(tree: Any, source: str) -> Taxonomy:
    taxonomy = Taxonomy(source)
    pending = [('', 0, entry) for entry in reversed(_entries(tree, source, ''))]
    while pending:
        parent, depth, (part, children) = pending.pop()
        if not isinstance(part, str) or not part.strip():
            raise HclError(f'{source}: a class under {quote(parent or "the top")} has no name. Put it in quotes.')
        if depth >= limits.MAX_DEPTH:
            raise HclError(f'{source}: is over {limits.MAX_DEPTH:,} levels deep, the limit. Shorten it.')
        name = taxonomy.add_child(parent, unicodedata.normalize('NFC', part.strip()), source)
        pending += [(name, depth + 1, entry) for entry in reversed(_entries(children, source, name))]
    return taxonomy


def _entries(value: Any, source: str, parent: str) -> list[tuple[Any, Any]]:
    """One level, as ``(name, children)`` pairs."""
    if value is None:
        return []
    if not isinstance(value, list | dict):
        raise HclError(
            f'{source}: under {quote(parent or "the top")} stands {quote(value)}, which could be a child or a parent. '
            'Write children as a list.'
        )
    entries: list[tuple[Any, Any]] = []
    for item in value if isinstance(value, list) else [value]:
        if not isinstance(item, dict):
            entries.append((item, None))
        elif isinstance(item.get('name'), str):
            entries.append((item['name'], item.get('children')))
        else:
            entries += item.items()
    return entries
