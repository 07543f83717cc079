"""A flat JSON or YAML mapping, whose values may be the keys' children or parents."""

from collections import Counter
from dataclasses import replace
from itertools import chain
from typing import Any

from hcl_mm.errors import HclError, quote
from hcl_mm.formats.taxonomy.taxonomy import Taxonomy, TaxonomyLayout

_CHOICES = 'If the values are parents, give --parent-column value; if children, --children-column value.'


def from_flat_mapping(tree: Any, source: str, layout: TaxonomyLayout) -> Taxonomy | None:
    """The taxonomy, if each value is a name or a list of names.

    Args:
        tree: The file's content.
        source: The file, for messages.
        layout: It says what the values are; by default lists of children.
    """
    if not isinstance(tree, dict):
        return None
    lists = {key: [value] if isinstance(value, str) else value or [] for key, value in tree.items()}
    if not all(isinstance(names, list) and all(isinstance(name, str) for name in names) for names in lists.values()):
        return None
    options = replace(layout, names=None, id_column=None).settled()
    if options == {'parent_column': 'value'}:
        edges = ((parent, key) for key, parents in lists.items() for parent in parents or [''])
        return replace(Taxonomy.from_edges(edges, source), reading='names with their parents')
    if not options:
        _check_are_children(tree, lists, source)
    elif options != {'children_column': 'value'}:
        raise HclError(f'{source}: is a mapping, whose only columns are key and value. {_CHOICES}')
    if any(child in lists and child != key for key, children in lists.items() for child in children):
        return Taxonomy.from_edges(((key, child) for key, names in lists.items() for child in names or ['']), source)
    taxonomy = Taxonomy(source, reading='nested names')
    for key, children in lists.items():
        for path in [[key], *([key, child] for child in children)]:
            taxonomy.add_path([name.strip() for name in path])
    return taxonomy


def _check_are_children(tree: dict[str, Any], lists: dict[str, list[str]], source: str) -> None:
    """Refuse bare values, and lists that share most of their names, as both could stand above their keys."""
    counts = Counter(chain.from_iterable(lists.values()))
    is_bare = any(isinstance(value, str) for value in tree.values())
    are_shared = 2 * counts.total() >= 3 * len(counts) and 2 * len(lists.keys() - counts) > len(lists) > 2
    if counts and (is_bare or are_shared):
        raise HclError(f'{source}: {quote(counts.most_common(1)[0][0])} could be a child or a parent. {_CHOICES}')
