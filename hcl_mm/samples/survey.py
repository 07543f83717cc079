"""What the labels of a user's splits are like: their classes, their hierarchy, and what their inner labels mean."""

from collections.abc import Collection
from dataclasses import dataclass, field

import numpy as np

from hcl_mm.errors import HclError, listing, quote, warn
from hcl_mm.hierarchy import Hierarchy
from hcl_mm.hierarchy.matching import loose
from hcl_mm.samples.table import SampleTable, lowest

Renames = dict[str, dict[str, str]]


@dataclass
class Survey:
    """All the splits together.

    Attributes:
        hierarchy: That of the data, or the one that was given.
        classes: Of all the splits; with one label a sample, those that a softmax has an output for.
        multi_label: Whether a sample may have no label, or several.
        inner: How many training samples have a label with other labels below it.
        renames: For each split, its classes that are the training data's under another name.
        untrained: The classes that only the validation or the test data has.
    """

    hierarchy: Hierarchy | None
    classes: list[str]
    multi_label: bool
    inner: int = 0
    renames: Renames = field(default_factory=dict)
    untrained: list[str] = field(default_factory=list)


def find_renames(splits: dict[str, SampleTable], has_taxonomy: bool) -> Renames:
    """For each split, its classes that :func:`match_absent` finds among the training classes."""
    trained = _in_use(splits['train'])
    renames = {
        split: match_absent(_in_use(samples), trained, samples.source, has_taxonomy)
        for split, samples in splits.items()
    }
    return {split: names for split, names in renames.items() if names}


def match_absent(used: Collection[str], trained: Collection[str], source: str, has_taxonomy: bool) -> dict[str, str]:
    """A class that training lacks is one of its own if just one differs only in spelling, or by a level of folders."""
    absent = set(trained).difference(used)
    renames = {}
    for name in sorted(set(used).difference(trained)):
        matches = [other for other in absent if loose(other) == loose(name)]
        if not matches and not has_taxonomy:
            matches = [other for other in absent if _differs_by_a_level(name, other)]
        if len(matches) == 1:
            renames[name] = matches[0]
            warn(f'{source}: {quote(name)} is read as the training class {quote(matches[0])}.')
    return renames


def _differs_by_a_level(first: str, second: str) -> bool:
    """As ``Vegetables/Cap`` and ``Vegetables/Mushroom/Cap`` do, and ``Juice/Orange`` and ``Fruit/Orange`` do not."""
    short, long = sorted(([loose(step) for step in name.split('/')] for name in (first, second)), key=len)
    remaining = iter(long)
    return short[-1] == long[-1] and all(step in remaining for step in short)


def survey(
    splits: dict[str, SampleTable], renames: Renames, inner_labels: str, blank_is_unlabelled: bool = False
) -> Survey:
    """Settle the classes, the hierarchy, and whether the labels are tags."""
    used = {
        split: [renames.get(split, {}).get(name, name) for name in _in_use(samples)]
        for split, samples in splits.items()
    }
    renamed = {name: known for split in renames.values() for name, known in split.items()}
    tree = _joint_hierarchy(splits, renamed)
    names = list(dict.fromkeys(name for samples in splits.values() for name in samples.classes if name not in renamed))
    in_use = {name for split in used.values() for name in split}
    label_counts = np.concatenate([np.diff(samples.most_specific().indptr) for samples in splits.values()])
    multi_label = len(in_use) < 2 or bool((label_counts > 1).any())
    multi_label |= not blank_is_unlabelled and bool((label_counts == 0).any())
    multi_label |= any(_has_unknown_marks(samples) for samples in splits.values())
    ordered = [name for name in names if name in in_use]
    leaves = in_use
    if tree is not None and ordered:
        leaves = set(lowest(ordered, tree))
    is_inner = np.array([name not in leaves for name in splits['train'].classes])
    inner = int(np.count_nonzero(splits['train'].most_specific() @ is_inner))
    if not multi_label:
        names = [name for name in ordered if name in leaves or inner_labels == 'class']
    lacking = leaves.difference(used['train'])
    untrained = [name for name in names if name in lacking]
    if not multi_label and tree is not None and inner_labels != 'class':
        names += _leaves_that_keep_labels_open(tree, names, in_use)
    return Survey(tree, names, multi_label, inner, renames, untrained)


def warn_of_untrained(untrained: list[str], source: str) -> None:
    """Name the classes that cannot be learned."""
    if untrained:
        warn(
            f'{source}: has no sample of {listing(untrained)}, which another split has. The model gets an '
            'output for each that it cannot learn. Add samples, or correct the name.'
        )


def _has_unknown_marks(samples: SampleTable) -> bool:
    """A row of which nothing at all is known is only unlabelled."""
    if samples.unknown is None:
        return False
    counts = np.diff(samples.unknown.indptr)
    return bool(((counts > 0) & (counts < len(samples.classes))).any())


def _joint_hierarchy(splits: dict[str, SampleTable], renamed: dict[str, str]) -> Hierarchy | None:
    """The splits' one hierarchy, or what their nested folders imply together."""
    trees = [samples.hierarchy for samples in splits.values() if samples.hierarchy is not None]
    if not trees:
        return None
    tree = trees[0]
    has_moved = any(name in tree.names and known in tree.names for name, known in renamed.items())
    if not has_moved and not any(map(tree.differences, trees)):
        return tree
    if splits['train'].features is not None:
        raise HclError(f'{splits["train"].source}: the hierarchies of its splits differ. Give one with --hierarchy.')
    paths = []
    for samples in splits.values():
        hierarchy = samples.hierarchy or Hierarchy.flat(samples.classes)
        nodes = hierarchy.indices(samples.classes)
        paths += [hierarchy.path(node) for name, node in zip(samples.classes, nodes) if name not in renamed]
    return Hierarchy.from_paths(paths)


def _leaves_that_keep_labels_open(tree: Hierarchy, classes: list[str], in_use: Collection[str]) -> list[str]:
    """A coarse label with one class below it would be trained as that class. Its other leaves become classes too."""
    nodes = tree.indices(classes)
    coarse = np.setdiff1d(tree.indices(in_use), nodes)
    narrowed = coarse[tree.closure[nodes].sum(axis=0)[coarse] == 1]
    is_below_narrowed = tree.closure @ np.isin(np.arange(len(tree)), narrowed)
    is_below_class = tree.closure @ np.isin(np.arange(len(tree)), nodes)
    return [tree.names[leaf] for leaf in tree.leaves if is_below_narrowed[leaf] and not is_below_class[leaf]]


def _in_use(samples: SampleTable) -> list[str]:
    return [samples.classes[column] for column in np.unique(samples.most_specific().indices)]
