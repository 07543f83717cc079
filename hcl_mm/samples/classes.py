"""From the labels as they are written to a model's classes."""

from dataclasses import replace

import numpy as np
from scipy import sparse

from hcl_mm.errors import HclError, listing, quote
from hcl_mm.hierarchy import Hierarchy, LabelSpace
from hcl_mm.samples.loading import DataReader
from hcl_mm.samples.survey import match_absent, survey
from hcl_mm.samples.table import SampleTable, lowest
from hcl_mm.samples.trees import grown, lowest_known, pruned, respelled


def settle_splits(table: SampleTable, reader: DataReader, every_leaf: bool = False) -> tuple[SampleTable, LabelSpace]:
    """:func:`settle_classes` without the test data, which is only checked against a taxonomy that was given."""
    is_test = table.is_in('test')
    if reader.tree is not None and is_test.any():
        table.of_split('test').matched(reader.tree)
    return settle_classes(table.take(np.flatnonzero(~is_test)), reader, every_leaf)


def settle_classes(table: SampleTable, reader: DataReader, every_leaf: bool = False) -> tuple[SampleTable, LabelSpace]:
    """The classes that some samples call for, and the samples over them.

    Args:
        table: With the labels as they are written.
        reader: What read it.
        every_leaf: Make each leaf of the given taxonomy a class, also one without a sample.
    """
    if not table.marks().nnz:
        raise HclError(f'{table.source}: no sample has a label. Check the file.')
    if reader.tree is None and table.features is None:
        trained, validated = (table.of_split(split).in_use().classes for split in ('train', 'val'))
        table = table.renamed(match_absent(validated, trained, 'The validation data', False))
    table = table.in_use()
    tree = _tree_for(table, reader)
    table = _open_below(table.matched(tree))
    nodes = table.fitted(tree.names, False, 'class')
    if table.has_boxes:  # a box's unknown classes are those that it could be, and no tags
        nodes = replace(nodes, unknown=None).take(np.flatnonzero(np.diff(nodes.labels.indptr)))
    task = survey({'train': nodes}, {}, reader.inner_labels)
    is_single = not task.multi_label and not reader.is_arff
    if is_single:
        classes = [*task.classes, *_open_leaves(table, tree)]
        if every_leaf and reader.tree is not None:
            classes += [tree.names[leaf] for leaf in tree.leaves]
        classes = list(dict.fromkeys(classes))
        if len(classes) > len(task.classes) and reader.inner_labels != 'class':
            classes = list(lowest(classes, tree))
        space = LabelSpace.fit(tree, classes, 'softmax')
    else:
        space = LabelSpace(tree, tree.names, 'sigmoid')
    table = replace(table, single_label=is_single)
    if is_single:
        table = table.without(~table.has_label(), 'has no class, where the other samples have one')
    table = table.fitted(space.classes, is_single, reader.inner_labels)
    return replace(table, hierarchy=space.hierarchy), space


def over_model(
    table: SampleTable, space: LabelSpace, single_label: bool, inner_labels: str, taxonomy: Hierarchy | None = None
) -> tuple[SampleTable, LabelSpace]:
    """Samples to score a model on, with a column for each node.

    The space that is returned has the model's classes, and after them those that only the samples have. No answer can
    be right for these. ``taxonomy`` is the whole one that the model was given, which says where they belong.
    """
    table = table.in_use()
    names = _model_names(table, space, taxonomy)
    table = table.renamed(names)
    spellings = space.hierarchy.spellings()
    is_above_all = [any(name.startswith(f'{top}/') for name in spellings) for top in table.classes]
    tops = [
        column
        for column, is_top in enumerate(is_above_all)
        if is_top and not space.hierarchy.has(table.classes[column])
    ]
    table = table.without(_has_any(table, tops), 'has a label that is above all the classes').in_use()
    strangers = [name for name in table.classes if not space.hierarchy.has(name)]
    if strangers:
        if taxonomy is not None:
            table.take(np.flatnonzero(_has_any(table, list(map(table.classes.index, strangers))))).matched(taxonomy)
        if 2 * _has_any(table, list(map(table.classes.index, strangers))).sum() > len(table):
            raise HclError(
                f"{table.source}: has {listing(strangers)}, which the model's classes do not hold. Correct the names "
                'or give --rename, or fit a model that has those classes.'
            )
        space = _widened(space, strangers)
    tree = space.hierarchy
    table = _open_below(table.matched(tree))
    if single_label:
        label_counts = np.diff(table.over(tree).most_specific().indptr)
        is_open = np.diff(table.marks().indptr) > 0
        table = table.with_reason(~is_open, 'has no class, where the model gives one')
        if space.activation == 'softmax':
            table = table.with_reason(label_counts > 1, 'has several labels, where the model gives one')
        table = table.used()
    if not len(table):
        raise HclError(f'{table.source}: no sample has a label that the model can be scored on. Check the file.')
    if space.activation == 'softmax':
        table = replace(table, single_label=True).fitted(tree.names[: len(space.classes)], True, 'unknown')
        return table.over(tree), space
    return table.fitted(tree.names, False, inner_labels), space


def over_own_classes(
    table: SampleTable, space: LabelSpace, single_label: bool, inner_labels: str, taxonomy: Hierarchy | None = None
) -> SampleTable:
    """As :func:`over_model`, but samples of other classes are left out. A promise is for a model's own classes."""
    table, wider = over_model(table, space, single_label, inner_labels, taxonomy)
    if wider is space:
        return table
    if space.activation == 'softmax':
        strangers = list(range(len(space.classes), len(wider.classes)))
        table = table.without(table.labels[:, strangers].sum(axis=1) > 0, 'is of a class that the model lacks')
    columns = wider.hierarchy.indices(space.hierarchy.names)
    unknown = None if table.unknown is None else table.unknown[:, columns]
    labels = table.labels[:, columns]
    return replace(table, classes=space.hierarchy.names, labels=labels, unknown=unknown, hierarchy=space.hierarchy)


def _tree_for(table: SampleTable, reader: DataReader) -> Hierarchy:
    stated = reader.stated_classes
    if table.hierarchy is None:
        later = sorted(set(table.classes).difference(stated))
        if stated and len(reader.given) == 1:
            return Hierarchy.flat(stated)
        return Hierarchy.flat([*stated, *later])
    is_declared = reader.given[0].annotations.format in ('arff', 'npz')  # whose header has the whole hierarchy
    if reader.tree is None and not stated and not is_declared:
        return respelled(pruned(table.hierarchy, table.classes), table)
    return respelled(table.hierarchy, table)


def _open_below(table: SampleTable) -> SampleTable:
    """A box that may be a dog may be any breed."""
    if table.unknown is None or not table.has_boxes or table.hierarchy is None:
        return table
    return replace(table, unknown=sparse.csr_array(table.unknown @ table.hierarchy.closure.T))


def _open_leaves(table: SampleTable, tree: Hierarchy) -> list[str]:
    """Classes that were seen only together with others, so that no box is known to be one."""
    if table.unknown is None or not table.has_boxes:
        return []
    is_labelled = tree.close(table.labels).sum(axis=0) > 0
    is_open = table.unknown.sum(axis=0) > 0
    return [
        tree.names[node]
        for node in np.flatnonzero(is_open & ~is_labelled)
        if not is_open[list(tree.parents[node])].any()
    ]


def _model_names(table: SampleTable, space: LabelSpace, taxonomy: Hierarchy | None) -> dict[str, str]:
    """The model's node for each label. A label that it lacks becomes a path, or the class that it lies under."""
    tree = space.hierarchy
    names = dict(zip(space.classes, tree.names))
    strangers = [name for name in table.classes if name not in names and not tree.has(name)]
    paths = {
        name: '/'.join(taxonomy.path(taxonomy.index(name))) for name in strangers if taxonomy and taxonomy.has(name)
    }
    used = {tree.index(name) for name in table.classes if tree.has(name)}
    absent = [name for node, name in enumerate(space.classes) if node not in used]
    moved = match_absent([name for name in strangers if name not in paths], absent, table.source, table.items is None)
    names |= {name: names[known] for name, known in moved.items()}
    for name in set(strangers) - moved.keys():
        names[name] = paths.get(name, name)
        node = lowest_known(tree, names[name])[0]
        if node is not None and not tree.children[node] and space.activation == 'softmax':
            names[name] = tree.names[node]
    return names


def _widened(space: LabelSpace, paths: list[str]) -> LabelSpace:
    tree = grown(space.hierarchy, paths)
    if space.activation == 'softmax':
        added = [tree.index(name) for name in lowest(paths, tree)]
    else:
        added = list(range(len(space.hierarchy), len(tree)))
    outputs = [*range(len(space.classes)), *added]
    order = [*outputs, *sorted(set(range(len(tree))).difference(outputs))]
    return LabelSpace(tree.subset(order), (*space.classes, *(tree.names[node] for node in added)), space.activation)


def _has_any(table: SampleTable, columns: list[int]) -> np.ndarray:
    return table.marks()[:, columns].sum(axis=1) > 0


def check_trainable(table: SampleTable, space: LabelSpace) -> None:
    """Refuse samples that nothing can be learned from."""
    if table.is_in('train').sum() < 2:
        raise HclError(f'{table.source}: has one sample to train on. Add more.')
    if len(space.classes) < 2 and table.labels.nnz == len(table):
        raise HclError(f'{table.source}: all its samples are {quote(space.classes[0])}. Add some of another class.')
