"""Building a taxonomy from class names or ImageNet ids."""

from collections import Counter
from collections.abc import Mapping, Sequence
from functools import cache

from hcl_mm.errors import HclError
from hcl_mm.formats.classes import check_unique
from hcl_mm.hierarchy.hierarchy import Hierarchy
from hcl_mm.hierarchy.matching import NameMatcher, loose
from hcl_mm.lexicon.overrides import read_overrides
from hcl_mm.lexicon.senses import Sense, choose_senses
from hcl_mm.lexicon.wordnet import Synset, ancestors, hypernyms, imagenet_table
from hcl_mm.lexicon.words import IMAGENET_ID

__all__ = ['Sense', 'from_wordnet', 'imagenet_hierarchy', 'imagenet_ids', 'read_overrides']

_Node = int | Synset  # a class's position, or the synset of an inner node


def from_wordnet(classes: Sequence[str], overrides: Mapping[str, str] | None = None) -> tuple[Hierarchy, list[Sense]]:
    """A tree over the classes, from WordNet's nouns.

    Args:
        classes: English names, or ImageNet ids such as ``n01440764``.
        overrides: For some classes, the synset to use, as a name (``seal.n.09``) or an id.

    Returns:
        The tree, whose first nodes are the classes, in their order and under their names; and each class's sense.
    """
    classes = list(classes)
    if not classes or not all(name.strip() for name in classes):
        raise HclError('classes: the list is empty, or a name in it is. Name each class.')
    check_unique(classes, 'classes')
    chosen = choose_senses(classes, _by_class(overrides or {}, classes))
    parents = _collapse(_link([(synset, is_kind) for _, synset, is_kind in chosen]))
    inner = [node for node in parents if not isinstance(node, int)]
    inner.sort(key=lambda synset: (len(ancestors(synset)), synset.name()))
    nodes = [*range(len(classes)), *inner]
    position = {node: index for index, node in enumerate(nodes)}
    labels = [_word(synset) if IMAGENET_ID.fullmatch(sense.name) else sense.name for sense, synset, _ in chosen]
    names = _inner_names(inner, [*classes, *labels])
    parent_positions = [[] if parents[node] is None else [position[parents[node]]] for node in nodes]
    tree = Hierarchy([*classes, *names], parent_positions, [*labels, *names], 'the WordNet taxonomy')
    return tree, [sense for sense, _, _ in chosen]


def imagenet_ids() -> tuple[str, ...]:
    """ImageNet-1k's ids, in logit order."""
    return tuple(imagenet_table('synsets'))


@cache
def imagenet_hierarchy() -> Hierarchy:
    """WordNet's tree over ImageNet-1k. Its first 1,000 nodes are :func:`imagenet_ids`."""
    return from_wordnet(imagenet_ids())[0]


def _by_class(overrides: Mapping[str, str], classes: Sequence[str]) -> dict[str, str]:
    matcher = NameMatcher(classes, classes, 'the class list')
    names = [classes[index] for index in matcher.match(overrides, 'overrides', 'Correct the name, or remove it.')]
    check_unique(names, 'overrides')
    return dict(zip(names, overrides.values()))


def _link(places: Sequence[tuple[Synset | None, bool]]) -> dict[_Node, _Node | None]:
    """One parent for each class and each synset above it. A class stands for its synset, unless it shares it."""
    claims = Counter(synset for synset, is_kind in places if synset is not None and not is_kind)
    owners = {synset: index for index, (synset, is_kind) in enumerate(places) if not is_kind and claims[synset] == 1}
    parents: dict[_Node, _Node | None] = {}

    def merit(synset: Synset) -> tuple[int, int]:
        # Keep a class above its descendants; otherwise take the longer way, which says more.
        return sum(node in claims for node in ancestors(synset)), synset.max_depth()

    for index, (synset, _) in enumerate(places):
        if synset is None or owners.get(synset) != index:
            parents[index] = owners.get(synset, synset)
        while synset is not None and owners.get(synset, synset) not in parents:
            parent = max(hypernyms(synset), key=merit, default=None)
            parents[owners.get(synset, synset)] = owners.get(parent, parent)
            synset = parent
    return parents


def _collapse(parents: Mapping[_Node, _Node | None]) -> dict[_Node, _Node | None]:
    """Drop the inner nodes that have one child, and those that are the root in all but name."""
    children = Counter(parents.values())
    kept = {node for node in parents if isinstance(node, int) or (children[node] > 1 and parents[node] is not None)}

    def kept_ancestor(node: _Node) -> _Node | None:
        parent = parents[node]
        if parent is None or parent in kept:
            return parent
        return kept_ancestor(parent)

    tops = [node for node in kept if kept_ancestor(node) is None]
    if len(tops) == 1 and not isinstance(tops[0], int):
        kept.remove(tops[0])
    return {node: kept_ancestor(node) for node in parents if node in kept}


def _word(synset: Synset) -> str:
    return synset.lemma_names()[0].replace('_', ' ')


def _inner_names(inner: Sequence[Synset], taken: Sequence[str]) -> list[str]:
    """Each synset's word; where a class or another node has that word, the synset's name is added."""
    uses = Counter(map(loose, [*taken, *map(_word, inner)]))
    names = []
    for synset in inner:
        name = _word(synset)
        allowed_uses = 1  # the synset's own use of its word
        while uses[loose(name)] > allowed_uses:
            name = f'{name} ({synset.name()})'
            allowed_uses = 0
        names.append(name)
    return names
