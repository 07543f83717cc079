"""Data sets of feature rows. A batch is two tensors, with no object a row."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
from scipy import sparse
from torch.utils.data import Dataset

from hcl_mm.datasets.describe import build_dataset, describe, metainfo_of
from hcl_mm.datasets.extractor import feature_cache
from hcl_mm.difficulty.features import DEFAULT_MODEL
from hcl_mm.errors import HclError, listing
from hcl_mm.formats.arff import read_arff
from hcl_mm.formats.catalog import check_prepared
from hcl_mm.formats.classes import ClassesLike, as_classes
from hcl_mm.formats.npz import read_features
from hcl_mm.formats.samples import Samples
from hcl_mm.hierarchy import HierarchyLike, as_hierarchy
from hcl_mm.hierarchy.labelled import Labelled
from hcl_mm.registry import DATASETS, FUNCTIONS

Files = str | Path | Sequence[str | Path]
_DENSE_LABELS = 1 << 26  # up to this many cells, a byte a cell is kept, which indexes faster


@FUNCTIONS.register_module()
def tensor_batch(batch: Any) -> Any:
    """The ``collate_fn`` of the feature data sets, whose batches are whole already."""
    return torch.utils.data.default_collate(batch) if isinstance(batch, list) else batch


def as_tensor(features: Any) -> torch.Tensor:
    """Rows as a tensor; sparse ones stay sparse."""
    if not sparse.issparse(features):
        return torch.from_numpy(features)
    entries = features.tocoo()
    indices = torch.from_numpy(np.stack([entries.row, entries.col]).astype(np.int64))
    return torch.sparse_coo_tensor(indices, torch.from_numpy(entries.data), features.shape, check_invariants=False)


class FeatureDataset(Dataset):
    """Feature rows with labels. With a hierarchy, the classes are its nodes and the labels are closed.

    Args:
        data: The samples.
        split: ``'train'``, ``'val'`` or ``'test'`` takes that part of a random split; None takes everything.
        val_share: The share of the ``'val'`` part.
        test_share: The share of the ``'test'`` part.
        split_seed: Seeds the split and the label noise.
        label_noise: The share of samples that are moved to a wrong leaf, for experiments.
    """

    def __init__(
        self,
        data: Labelled,
        split: str | None = None,
        val_share: float = 0.1,
        test_share: float = 0.0,
        split_seed: int = 0,
        label_noise: float = 0.0,
    ) -> None:
        data = (data.over(data.hierarchy) if data.hierarchy else data).split(split, val_share, test_share, split_seed)
        self.data = data.with_wrong_leaves(label_noise, split_seed) if label_noise else data
        labels = self.data.labels
        self._labels = labels.toarray() if np.prod(labels.shape) <= _DENSE_LABELS else labels

    @property
    def metainfo(self) -> dict[str, Any]:
        """The class names and the hierarchy."""
        return metainfo_of(self.data)

    def __len__(self) -> int:
        return len(self.data)

    def __getitem__(self, index: int) -> dict[str, torch.Tensor]:
        return {name: values[0] for name, values in self.__getitems__([index]).items()}

    def __getitems__(self, indices: Sequence[int]) -> dict[str, torch.Tensor]:
        rows = np.asarray(indices)
        labels = self._labels[rows]
        return {
            'inputs': as_tensor(self.data.features[rows]),
            'targets': torch.from_numpy((labels.toarray() if sparse.issparse(labels) else labels).astype(np.float32)),
            'indices': torch.from_numpy(rows),
        }


@DATASETS.register_module()
class ArffDataset(FeatureDataset):
    """A Clus ARFF file: a tree or a DAG, dense or sparse, gzipped or not.

    Args:
        ann_file: The file, or several with the same header, which are joined.
        target: The hierarchical attribute with the labels, if there are several.
        hierarchy: Replaces the header's.
        **options: As for :class:`FeatureDataset`.
    """

    def __init__(
        self, ann_file: Files, target: str | None = None, hierarchy: HierarchyLike | None = None, **options: Any
    ) -> None:
        parts = []
        for path in _listed(ann_file):
            check_prepared(path)
            parts.append(read_arff(path, target))
            if parts[-1].taxonomy is None:
                raise HclError(f'{path}: has no labels. Declare them as "@attribute class hierarchical a,a/b".')
        super().__init__(_joined(parts, hierarchy, None), **options)


@DATASETS.register_module()
class NpzDataset(FeatureDataset):
    """An .npz file with ``features`` and ``labels``, and optionally ``classes`` and ``ids``.

    Args:
        ann_file: The file, or several, which are joined.
        hierarchy: The taxonomy, unless the file holds one.
        classes: The class names; where the file has none, its label indices or columns stand for these.
        **options: As for :class:`FeatureDataset`.
    """

    def __init__(
        self,
        ann_file: Files,
        hierarchy: HierarchyLike | None = None,
        classes: ClassesLike | None = None,
        **options: Any,
    ) -> None:
        names = None if classes is None else as_classes(classes)
        parts = [read_features(path, classes=names) for path in _listed(ann_file)]
        super().__init__(_joined(parts, hierarchy, names), **options)


@DATASETS.register_module()
class CachedFeatureDataset(FeatureDataset):
    """The features that a frozen, pretrained network gives for a data set of images or clips.

    Args:
        dataset: That data set's config. Its pipeline is not used.
        extractor: Arguments of :class:`hcl_mm.difficulty.FeatureCache`. What the cache lacks is extracted now.
        hierarchy: Replaces the data set's.
        **options: As for :class:`FeatureDataset`.
    """

    def __init__(
        self, dataset: dict, extractor: dict | None = None, hierarchy: HierarchyLike | None = None, **options: Any
    ) -> None:
        self.extractor = {'model': DEFAULT_MODEL, **(extractor or {})}
        data = describe(build_dataset(dataset))
        if data.files is None:
            raise HclError(f'{data.source}: has no files to extract features from. Use a data set of images or clips.')
        features = np.concatenate(list(feature_cache(**self.extractor).read(data.files)))
        chosen = data.hierarchy if hierarchy is None else as_hierarchy(hierarchy)
        super().__init__(replace(data, features=features, hierarchy=chosen), **options)


def _listed(files: Files) -> Sequence[str | Path]:
    return [files] if isinstance(files, str | Path) else files


def _joined(parts: list[Samples], hierarchy: HierarchyLike | None, classes: Sequence[str] | None) -> Labelled:
    first = Labelled.from_samples(parts[0], None if hierarchy is None else as_hierarchy(hierarchy), classes)
    if len(parts) == 1:
        return first
    tables = [first]
    for part in parts[1:]:
        table = Labelled.from_samples(part, None if hierarchy is None else first.hierarchy, first.classes)
        check_alike(first, table)
        tables.append(table)
    is_sparse = any(sparse.issparse(table.features) for table in tables)
    features = [table.features for table in tables]
    return replace(
        first,
        ids=[f'{number}:{name}' for number, table in enumerate(tables) for name in table.ids],
        labels=sparse.csr_array(sparse.vstack([table.labels for table in tables])),
        features=sparse.vstack(list(map(sparse.csr_array, features)), 'csr') if is_sparse else np.concatenate(features),
    )


def check_alike(first: Labelled, second: Labelled) -> None:
    """Refuse two parts of a data set whose hierarchies or feature columns differ."""
    if first.hierarchy and second.hierarchy and (different := first.hierarchy.differences(second.hierarchy)):
        raise HclError(
            f'{second.source}: its hierarchy differs from that of {first.source}, at {listing(different)}. '
            'Give both files the same one.'
        )
    if first.features is not None and second.features is not None:
        names = first.feature_names, second.feature_names
        if first.features.shape[1] != second.features.shape[1] or (all(names) and names[0] != names[1]):
            raise HclError(
                f'{second.source}: its features are not those of {first.source}. Give both the same columns.'
            )
