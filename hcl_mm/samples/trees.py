"""Changing a taxonomy as the data asks: new classes, new names, and the user's own spelling."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from hcl_mm.errors import HclError, listing, quote
from hcl_mm.hierarchy import Hierarchy
from hcl_mm.io.table_files import read_table
from hcl_mm.samples.table import SampleTable


def last_name(path: str) -> str:
    """``poodle`` of ``dog/poodle``."""
    return path.rpartition('/')[2]


def lowest_known(tree: Hierarchy, path: str) -> tuple[int | None, list[str]]:
    """The last node of a path that the tree has, and the steps below it."""
    steps = path.split('/')
    for count in range(len(steps) - 1, 0, -1):
        if tree.has('/'.join(steps[:count])):
            return tree.index('/'.join(steps[:count])), steps[count:]
    return None, steps


def grown(tree: Hierarchy, paths: Iterable[str]) -> Hierarchy:
    """With a node for each path, under as much of the path as the tree has already."""
    positions = {name: node for node, name in enumerate(tree.names)}
    parents = list(tree.parents)
    labels = list(tree.labels)
    for path in paths:
        parent, steps = lowest_known(tree, path)
        name = path.removesuffix('/'.join(steps))
        for step in steps:
            if (name := name + step) not in positions:
                positions[name] = len(positions)
                parents.append(() if parent is None else (parent,))
                labels.append(step)
            parent = positions[name]
            name += '/'
    added = len(positions) - len(tree)
    if not added:
        return tree
    aliases = [*tree.aliases, *[()] * added] if tree.aliases else []
    ranks = _with_ranks(tree, parents) if tree.ranks else []
    return Hierarchy(list(positions), parents, labels, tree.source, ranks, aliases)


def pruned(tree: Hierarchy, names: Iterable[str]) -> Hierarchy:
    """The named nodes and their ancestors, in the order of their paths. Other names are passed over."""
    nodes = np.unique(tree.closure[[tree.index(name) for name in names if tree.has(name)]].indices).tolist()
    return tree.subset(sorted(nodes, key=tree.path)) if nodes else tree


def respelled(tree: Hierarchy, table: SampleTable) -> Hierarchy:
    """Each node is named as the labels most often write it. Where they use short names, so do the other nodes."""
    counts = zip(table.classes, table.marks().sum(axis=0).tolist())
    names = {tree.index(name): name for name, _ in sorted(counts, key=lambda entry: entry[1]) if tree.has(name)}
    if all(tree.names[node] == name for node, name in names.items()):
        return tree
    if not any(name == tree.names[node] != tree.labels[node] for node, name in names.items()):
        uses = Counter([*tree.labels, *(name for node, name in names.items() if name != tree.labels[node])])
        names = {node: label for node, label in enumerate(tree.labels) if uses[label] == 1} | names
    new_names = [names.get(node, name) for node, name in enumerate(tree.names)]
    if len(set(new_names)) < len(tree):
        return tree
    aliases = [(*others, name) for others, name in zip(tree.aliases or [()] * len(tree), tree.names)]
    return Hierarchy(new_names, tree.parents, tree.labels, tree.source, tree.ranks, aliases)


def read_renames(source: str | Path | Mapping[str, str]) -> dict[str, str]:
    """The new name of each class in a table of ``old,new``."""
    if isinstance(source, Mapping):
        return {str(old): str(new) for old, new in source.items()}
    table = read_table(source)
    has_header = any({'old', 'new'} <= {cell.casefold() for cell in row} for row in table.head)
    table = table.with_header(['old', 'new']) if has_header else table.numbered()
    if not has_header and len(table.header) != 2:
        raise HclError(f'{source}: needs two columns, with the header old,new.')
    old_names, new_names = (table.cells(name) for name in ('old', 'new')) if has_header else table.columns
    renames: dict[str, str] = {}
    for row, (old, new) in enumerate(zip(old_names, new_names)):
        if not old or not new:
            raise HclError(f'{table.place(row)}: lacks a name. Give the old and the new one.')
        if renames.setdefault(old, new) != new:
            raise HclError(f'{table.place(row)}: {quote(old)} has two new names. To split a class, label it anew.')
    return renames


def new_names_of(
    names: Sequence[str], renames: Mapping[str, str], tree: Hierarchy | None, is_model: bool = False
) -> dict[str, str]:
    """What some class names become.

    An old name may be a whole label, the last name of a path, or a node above. A new name that ``tree`` lacks stays
    under the parent of the first class that gets it, unless ``is_model`` says that the tree may not grow.
    """
    by_node = {tree.index(old): new for old, new in renames.items() if tree and tree.has(old)}
    places: dict[str, str] = {}
    new_names = {}
    for name in names:
        steps = name.split('/')
        for count in range(len(steps), 0, -1):
            above = '/'.join(steps[:count])
            is_node = tree is not None and tree.has(above)
            new = renames.get(above) or (by_node.get(tree.index(above)) if tree and is_node else None)
            if new is None and not is_node:
                new = renames.get(steps[count - 1])
            if new is None:
                continue
            if tree and is_node and not is_model and '/' not in new and not tree.has(new):
                new = places.setdefault(new, '/'.join([*tree.path(tree.index(above))[:-1], new]))
            new_names[name] = '/'.join([new, *steps[count:]])
            break
    return new_names


def rename_classes(table: SampleTable, renames: Mapping[str, str], known: Hierarchy | None = None) -> SampleTable:
    """With the labels renamed and merged, in the table's own taxonomy or else for a model's ``known`` one."""
    if not renames:
        return table
    tree = table.hierarchy
    new_names = new_names_of(table.classes, renames, known or tree, known is not None)
    if tree is None:
        return table.renamed(new_names)
    was_short = {new for old, new in new_names.items() if '/' not in old}
    tree = grown(tree, [name for name in dict.fromkeys(new_names.values()) if not tree.has(name)])
    old_leaves = {tree.index(old) for old in new_names if tree.has(old) and not tree.children[tree.index(old)]}
    old_leaves -= {tree.index(new) for new in new_names.values()}
    tree = tree.subset([node for node in range(len(tree)) if node not in old_leaves])
    short = {new: last_name(new) for new in was_short if tree.has(last_name(new))}
    return replace(table.renamed(new_names).renamed(short), hierarchy=tree)


def check_renames(renames: Mapping[str, str], names: Iterable[str], source: object) -> None:
    """Refuse an old name that nothing has, as it may be mistyped."""
    known: set[str] = set()
    for name in names:
        steps = name.split('/')
        known.update(steps, ('/'.join(steps[:count]) for count in range(1, len(steps) + 1)))
    if strangers := [old for old in renames if old not in known]:
        raise HclError(
            f'{source}: neither the data nor the model has the class {listing(strangers)}. Correct the name.'
        )


def _with_ranks(tree: Hierarchy, parents: Sequence[Sequence[int]]) -> list[str]:
    """A new node gets the rank of its siblings, or else that of the leaves."""
    by_parents = dict(zip(tree.parents, tree.ranks))
    leaf_rank = tree.ranks[tree.leaves[0]]
    return [*tree.ranks, *(by_parents.get(tuple(above), leaf_rank) for above in parents[len(tree) :])]
