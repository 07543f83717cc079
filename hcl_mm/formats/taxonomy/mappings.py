"""A flat JSON or YAML mapping, whose values may be the keys' children, parents or ancestors."""

from collections import Counter
from itertools import chain
from typing import Any

from hcl_mm.errors import HclError, quote, warn
from hcl_mm.formats.taxonomy.taxonomy import Taxonomy, TaxonomyLayout

AS_PARENTS = '--parent-column value'
_CURE = (
    f'If the values are parents, give {AS_PARENTS}; if ancestors, --rank-columns value key; if children, '
    '--children-column value.'
)


def flat_lists(tree: Any) -> dict[str, list[str]] | None:
    """Each key's values, if they are all names or lists of names."""
    if not isinstance(tree, dict):
        return None
    lists = {key: value if isinstance(value, list) else [value] if value else [] for key, value in tree.items()}
    return lists if all(isinstance(item, str) for item in chain.from_iterable(lists.values())) else None


def from_upward(lists: dict[str, list[str]], source: str, layout: TaxonomyLayout) -> Taxonomy | None:
    """The taxonomy if ``layout`` says that the values stand above the keys; None if it says that they are below."""
    told = {name: value for name, value in layout.given().items() if name != 'names'}
    if told.get('id_column') == 'key':
        del told['id_column']
    if told == {'children_column': 'value'}:
        return None
    if told == {'parent_column': 'value'}:
        taxonomy = Taxonomy.from_edges(((up, key) for key, own in lists.items() for up in own or ['']), source)
        taxonomy.reading = 'names with their parents'
        return taxonomy
    if told != {'rank_columns': ['value', 'key']}:
        raise HclError(f'{source}: is a mapping, whose only columns are key and value. {_CURE}')
    firsts, lasts = ({own[end] for own in lists.values() if own} for end in (0, -1))
    step = -1 if len(lasts) < len(firsts) else 1
    taxonomy = Taxonomy(source, reading=f'names with their ancestors, the top one {"first" if step > 0 else "last"}')
    for key, own in lists.items():
        path = own[::step]
        taxonomy.add_path(path if path[-1:] == [key] else [*path, key])
    return taxonomy


def check_are_children(tree: dict[str, Any], lists: dict[str, list[str]], source: str) -> None:
    """Refuse bare values, which could stand above or below, and point out lists that share most of their names."""
    counts = Counter(chain.from_iterable(lists.values()))
    bare = [key for key, value in tree.items() if isinstance(value, str)]
    if bare and not any(isinstance(value, list) for value in tree.values()):
        raise HclError(
            f'{source}: under {quote(bare[0])} stands {quote(tree[bare[0]])}, which could be a child or a parent. '
            f'For a parent, give {AS_PARENTS}; for a child, --children-column value.'
        )
    if counts and not bare and 2 * counts.total() >= 3 * len(counts) and 2 * len(lists.keys() - counts) > len(lists):
        name, count = counts.most_common(1)[0]
        warn(f'{source}: {quote(name)} is read as a child of {count} classes, so the file may be upside down. {_CURE}')
