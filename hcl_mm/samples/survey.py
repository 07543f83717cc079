"""What the labels of a user's splits are like: their classes, their hierarchy, and what their inner labels mean."""

from collections import Counter
from dataclasses import dataclass, field

import numpy as np

from hcl_mm.errors import HclError, listing, quote, warn
from hcl_mm.hierarchy import Hierarchy
from hcl_mm.hierarchy.matching import loose
from hcl_mm.samples.samples import Samples, lowest


@dataclass
class Survey:
    """All the splits together.

    Attributes:
        hierarchy: That of the data, or the one that was given.
        classes: Of all the splits; with one label a sample, those in use that a softmax has an output for.
        multi_label: Whether a sample may have no label, or several.
        inner: How many training samples have a label with other labels below it.
        renames: For each split, its classes that are the training data's under another name.
    """

    hierarchy: Hierarchy | None
    classes: list[str]
    multi_label: bool
    inner: int = 0
    renames: dict[str, dict[str, str]] = field(default_factory=dict)


def find_renames(data: dict[str, Samples], has_taxonomy: bool) -> dict[str, dict[str, str]]:
    """A class that training lacks is one of its classes if just one differs only in spelling, or in its folder."""
    trained = dict.fromkeys(_in_use(data['train']))
    renames: dict[str, dict[str, str]] = {}
    for split, own in data.items():
        used = dict.fromkeys(_in_use(own))
        unseen, absent = [name for name in used if name not in trained], [name for name in trained if name not in used]
        # A taxonomy that was given says where a class is, so then only its spelling may differ.
        for key in (loose, *[lambda name: loose(name.rpartition('/')[2])] * (not has_taxonomy)):
            counts, known = Counter(map(key, absent)), {key(name): name for name in absent}
            found = {name: known[key(name)] for name in unseen if counts[key(name)] == 1}
            renames[split] = found | renames.get(split, {})
        for name, known_name in renames[split].items():
            warn(f'{own.source}: {quote(name)} is read as the training class {quote(known_name)}, by rename=.')
    return {split: own for split, own in renames.items() if own}


def survey(data: dict[str, Samples], renames: dict[str, dict[str, str]], inner_labels: str) -> Survey:
    """From each split's samples, which are read as if they could have several labels."""
    used = {split: [renames.get(split, {}).get(name, name) for name in _in_use(own)] for split, own in data.items()}
    trees = [own.hierarchy for own in data.values() if own.hierarchy is not None]
    tree = trees[0] if trees else None
    renamed = {name: known for own in renames.values() for name, known in own.items()}
    moved = tree is not None and any(name in tree.names and known in tree.names for name, known in renamed.items())
    if tree is not None and (moved or any(map(tree.differences, trees))):  # the splits' nested folders differ
        if data['train'].features is not None:
            raise HclError(f'{data["train"].source}: the hierarchies of its splits differ. Give one with --hierarchy.')
        paths = [
            own.hierarchy.path(node) if own.hierarchy else (name,)
            for own in data.values()
            for name, node in zip(own.classes, (own.hierarchy or Hierarchy.flat(own.classes)).indices(own.classes))
            if name not in renamed
        ]
        tree = Hierarchy.from_paths(paths)
    listed = (name for own in data.values() for name in own.classes if name not in renamed)
    names, in_use = list(dict.fromkeys(listed)), {name for own in used.values() for name in own}
    ends = [own.most_specific() for own in data.values()]
    multi_label = len(in_use) < 2 or any((np.diff(own.indptr) != 1).any() for own in ends)
    multi_label |= any(own.unknown is not None for own in data.values())
    ordered = [name for name in names if name in in_use]
    leaves = set(lowest(ordered, tree)) if tree is not None and ordered else in_use
    is_inner = np.array([name not in leaves for name in data['train'].classes])
    inner = int(np.count_nonzero(ends[0] @ is_inner))
    if not multi_label:
        names = [name for name in ordered if name in leaves or inner_labels == 'class']
    lacking = leaves.difference(used['train'])
    if unseen := [name for name in names if name in lacking]:
        warn(
            f'{data["train"].source}: has no sample of {listing(unseen)}, which another split has. The model gets an '
            'output for each that it cannot learn. Add samples, or correct the name.'
        )
    return Survey(tree, names, multi_label, inner, renames)


def warn_of_missing_leaves(data: dict[str, Samples], trained: Samples) -> None:
    """A softmax takes a coarse label for one of its classes, which is a guess where it has just one of several."""
    if (tree := trained.hierarchy) is None:
        return
    classes, source = tree.indices(trained.classes), trained.source
    used = tree.indices(filter(tree.has, {name for own in data.values() for name in _in_use(own)}))
    nodes = sorted(set(used).difference(classes))
    coarse = [tree.names[node] for node in nodes]
    ours, every = (tree.closure[own].sum(axis=0)[nodes] for own in (classes, list(tree.leaves)))
    if narrowed := [name for name, count, total in zip(coarse, ours, every) if count == 1 < total]:
        warn(
            f'{source}: of the leaves under {listing(narrowed)}, the labels name only one each, so a sample with such '
            'a label is trained and scored as that leaf. To leave it open, list the other leaves too with --classes.'
        )


def _in_use(data: Samples) -> list[str]:
    return [data.classes[column] for column in np.unique(data.most_specific().indices)]
