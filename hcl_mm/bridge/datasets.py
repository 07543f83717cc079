"""The configs of the data sets that read a user's data as ``fit`` has read it."""

from pathlib import Path

from hcl_mm.formats.sources import dataset_config
from hcl_mm.hierarchy import Hierarchy, HierarchyLike
from hcl_mm.hierarchy.outputs import classes_of
from hcl_mm.io.paths import existing_file
from hcl_mm.samples import SampleTable
from hcl_mm.samples.loading import SPLIT_NAMES, DataReader
from hcl_mm.type_aliases import ConfigData


def data_sets(
    reader: DataReader, table: SampleTable, hierarchy: HierarchyLike | None
) -> tuple[dict[str, ConfigData], ConfigData, list[str]]:
    """Each split's config, the ``hierarchy`` and ``classes`` that they share, and any coarse labels beside those."""
    shared: ConfigData = {}
    if isinstance(hierarchy, str | Path) and reader.taxonomy is not None:
        file = str(existing_file(hierarchy).absolute())
        options = reader.taxonomy.layout.settled()
        shared['hierarchy'] = {'file': file} | options if options else file
    elif table.hierarchy is not None and (hierarchy is not None or _are_tables_of_rows(reader)):
        shared['hierarchy'] = table.hierarchy.to_dict()
    if reader.reading.classes:
        listed = [
            name
            for source in reader.given
            for name in source.annotations.classes or ()
            if source.annotations.format in ('folder', 'table')
        ]
        names = listed or classes_of(
            str(existing_file(reader.reading.classes)), reader.tree, set(reader.given[0].table.classes)
        )
        shared['classes'] = list(dict.fromkeys(names))
    encoding = {'encoding': reader.reading.encoding} if reader.reading.encoding else {}
    configs = {}
    for source in reader.given:
        has_splits = len(set(source.annotations.splits or ())) > 1
        for split in set(source.table.used().splits or ()):
            configs[split] = dataset_config(source.annotations) | encoding | ({'part': split} if has_splits else {})
    datasets = {split: configs[split] | shared for split in SPLIT_NAMES if split in configs}
    has_coarse = reader.tree is not None and 'classes' in shared and reader.inner_labels == 'unknown'
    return datasets, shared, _coarse_labels(table, reader.tree, shared['classes']) if reader.tree and has_coarse else []


def _are_tables_of_rows(reader: DataReader) -> bool:
    """Each of several such files implies a part of the hierarchy."""
    tables = [source for source in reader.given if source.annotations.format == 'table' and source.annotations.taxonomy]
    return len(tables) > 1 and tables[0].annotations.kind == 'features'


def _coarse_labels(table: SampleTable, tree: Hierarchy, classes: list[str]) -> list[str]:
    """The nodes that labels name, and that are not among the listed classes but above some."""
    listed = tree.indices(filter(tree.has, classes))
    above = set(tree.closure[listed].indices.tolist()).difference(listed)
    return [tree.names[node] for node in sorted(above.intersection(tree.indices(filter(tree.has, table.classes))))]
