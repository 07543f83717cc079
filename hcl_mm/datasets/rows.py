"""Data sets that read feature rows from files."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import chain
from pathlib import Path

import numpy as np
from scipy import sparse

from hcl_mm.datasets.features import FeatureDataset
from hcl_mm.errors import HclError
from hcl_mm.formats.annotated import Annotations
from hcl_mm.formats.annotations.layout import Layout
from hcl_mm.formats.annotations.tables import read_labels
from hcl_mm.formats.catalog import check_prepared
from hcl_mm.formats.classes import ClassesLike
from hcl_mm.formats.features.arff import read_arff
from hcl_mm.formats.features.npz import read_features
from hcl_mm.hierarchy import Hierarchy, HierarchyLike, as_hierarchy
from hcl_mm.hierarchy.outputs import classes_of
from hcl_mm.registry import DATASETS
from hcl_mm.samples import SampleTable
from hcl_mm.samples.table import check_alike
from hcl_mm.type_aliases import ReadingOptions

Files = str | Path | Sequence[str | Path]


@DATASETS.register_module()
@dataclass(eq=False)
class ArffDataset(FeatureDataset):
    """A Clus ARFF file: a tree or a DAG, dense or sparse, gzipped or not.

    Args:
        ann_file: The file, or several with the same header, which are joined.
        target: The hierarchical attribute with the labels, if there are several.
        hierarchy: Replaces the header's.
    """

    ann_file: Files
    target: str | None = None
    hierarchy: HierarchyLike | None = None

    def read(self) -> SampleTable:
        parts = []
        for path in _listed(self.ann_file):
            check_prepared(path)
            parts.append(read_arff(path, self.target))
            if parts[-1].taxonomy is None:
                raise HclError(f'{path}: has no labels. Declare them as "@attribute class hierarchical a,a/b".')
        return _joined(parts, self.hierarchy, None)


@DATASETS.register_module()
@dataclass(eq=False)
class NpzDataset(FeatureDataset):
    """An .npz file with ``features`` and ``labels``, and optionally ``classes`` and ``ids``.

    Args:
        ann_file: The file, or several, which are joined.
        hierarchy: The taxonomy, unless the file holds one.
        classes: The class names; where the file has none, its label indices or columns stand for these.
    """

    ann_file: Files
    hierarchy: HierarchyLike | None = None
    classes: ClassesLike | None = None

    def read(self) -> SampleTable:
        tree = None if self.hierarchy is None else as_hierarchy(self.hierarchy)
        parts = [read_features(path, classes=_names(self.classes, tree)) for path in _listed(self.ann_file)]
        return _joined(parts, tree, _names(self.classes, tree, parts[0].labels))


@DATASETS.register_module()
@dataclass(eq=False)
class FeatureTableDataset(FeatureDataset):
    """A CSV, xlsx or Parquet table with labels, and features in columns of numbers or in a column of vectors.

    Args:
        ann_file: The table.
        hierarchy: The taxonomy, unless the labels are levels or paths.
        classes: The class order.
        reading: Which column is what, as ``hcl-mm init`` writes it. What it leaves open is told from the content.
        part: ``'train'``, ``'val'`` or ``'test'``: the rows that the table's split column marks so.
    """

    ann_file: str | Path
    hierarchy: HierarchyLike | None = None
    classes: ClassesLike | None = None
    reading: ReadingOptions | None = None
    part: str | None = None

    def read(self) -> SampleTable:
        tree = None if self.hierarchy is None else as_hierarchy(self.hierarchy)
        names = _names(self.classes, tree)
        known = {*(names or ()), *(tree.spellings() if tree else ())}
        samples = read_labels(self.ann_file, Layout.of(self.reading), known, names, features=True)
        part = samples.part(self.part, tree is not None).labelled()
        part.warn_of_unused()
        return SampleTable.from_annotations(part, tree, _names(self.classes, tree, samples.labels))


def _names(
    classes: ClassesLike | None, tree: Hierarchy | None, labels: Sequence[list[str]] = ()
) -> tuple[str, ...] | None:
    return None if classes is None else classes_of(classes, tree, chain.from_iterable(labels))


def _listed(files: Files) -> Sequence[str | Path]:
    return [files] if isinstance(files, str | Path) else files


def _joined(parts: list[Annotations], hierarchy: HierarchyLike | None, classes: Sequence[str] | None) -> SampleTable:
    first = SampleTable.from_annotations(parts[0], None if hierarchy is None else as_hierarchy(hierarchy), classes)
    if len(parts) == 1:
        return first
    tables = [first]
    for part in parts[1:]:
        table = SampleTable.from_annotations(part, None if hierarchy is None else first.hierarchy, first.classes)
        check_alike(first, table)
        tables.append(table)
    is_sparse = any(sparse.issparse(table.features) for table in tables)
    features = [table.features for table in tables]
    unknown = [sparse.csr_array(t.labels.shape, dtype=bool) if t.unknown is None else t.unknown for t in tables]
    return replace(
        first,
        ids=[f'{number}:{name}' for number, table in enumerate(tables) for name in table.ids],
        labels=sparse.csr_array(sparse.vstack([table.labels for table in tables])),
        unknown=sparse.csr_array(sparse.vstack(unknown)) if any(marks.nnz for marks in unknown) else None,
        features=sparse.vstack(list(map(sparse.csr_array, features)), 'csr') if is_sparse else np.concatenate(features),
    )
