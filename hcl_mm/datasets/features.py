"""Data sets of feature rows. A batch is two tensors, with no object a row."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
from torch.utils.data import Dataset

from hcl_mm.datasets.describe import build_dataset, carve, describe, metainfo_of
from hcl_mm.datasets.extractor import feature_cache
from hcl_mm.encoders.cache import DEFAULT_MODEL
from hcl_mm.errors import HclError
from hcl_mm.heads.scaling import as_tensor
from hcl_mm.hierarchy import Hierarchy, HierarchyLike, as_hierarchy
from hcl_mm.hierarchy.hierarchy import index_rows
from hcl_mm.io.text import text_encoding
from hcl_mm.registry import DATASETS, FUNCTIONS
from hcl_mm.samples.table import SampleTable, lowest
from hcl_mm.type_aliases import MetaInfo

_DENSE_BYTES = 1 << 26  # up to this size the targets are kept dense, which indexes faster


@FUNCTIONS.register_module()
def tensor_batch(batch: Any) -> Any:
    """The ``collate_fn`` of the feature data sets, whose batches are whole already.

    Args:
        batch: A whole batch, or a list of samples from a wrapper.
    """
    return torch.utils.data.default_collate(batch) if isinstance(batch, list) else batch


@dataclass(eq=False, kw_only=True)
class FeatureDataset(Dataset):
    """Feature rows with labels; a subclass implements :meth:`read`. With a hierarchy, the classes are its nodes.

    Args:
        split: ``'train'``, ``'val'`` or ``'test'`` takes that part of a random split; None takes everything.
        val_share: The share of the ``'val'`` part.
        test_share: The share of the ``'test'`` part.
        split_seed: Seeds the split and the label noise.
        label_noise: The share of samples that are moved to a wrong leaf, for experiments.
        encoding: Of the text files, where it is not told right from their bytes.
        inner_labels: What a label at an inner node says. ``'class'``: that nothing below it is true. ``'unknown'``:
            that it is not known which. ``'skip'`` leaves such samples out.
        stratify: Keep each class's share in every part of the split, and a sample of every class for training.
        multi_label: False gives one label a sample, for a softmax head.
        outputs: That head's classes, in order; by default the hierarchy's leaves, or the file's classes.
        repeat: How often an epoch goes through the samples.
        holdout: A file that keeps each sample's side. The split is then by whole scenes, stratified, and stable as the
            data grows.
        scenes: With ``holdout``, False keeps only copies and named groups together.
    """

    split: str | None = None
    val_share: float = 0.1
    test_share: float = 0.0
    split_seed: int = 0
    label_noise: float = 0.0
    encoding: str | None = None
    inner_labels: str = 'class'
    stratify: bool = False
    multi_label: bool = True
    outputs: Sequence[str] | None = None
    repeat: int = 1
    holdout: str | None = None
    scenes: bool = True

    def __post_init__(self) -> None:
        with text_encoding(self.encoding):
            data = self.read()
        tree = data.hierarchy
        classes = data.classes
        if self.multi_label and self.outputs:
            raise HclError(f'{data.source}: outputs= is for a softmax head. Set multi_label=False, or remove it.')
        if self.multi_label:
            data = data.over(tree) if tree else data
            data = data if self.inner_labels == 'class' else data.fitted(data.classes, False, self.inner_labels)
        elif self.outputs or not data.single_label:
            if tree is not None and (self.inner_labels != 'class' or classes == tree.names):
                classes = lowest(classes, tree)
            data = data.fitted(self.outputs or classes, True, self.inner_labels)
        data = carve(data, self)
        data = (data.known() if self.inner_labels == 'skip' else data).repeated(self.repeat)
        self.data = with_wrong_leaves(data, self.label_noise, self.split_seed) if self.label_noise else data
        labels = self.data.labels
        is_known = self.data.unknown is None
        self._targets = None
        self._type = np.int64 if is_known and not self.multi_label else np.float32
        if self._type is np.int64:
            self._targets = labels.indices
        elif np.prod(labels.shape) * (1 if is_known else 4) <= _DENSE_BYTES:
            self._targets = labels.toarray() if is_known else self.data.targets(np.arange(len(self.data)))

    def read(self) -> SampleTable:
        """All the samples."""
        raise NotImplementedError

    @property
    def metainfo(self) -> MetaInfo:
        """The class names and the hierarchy."""
        return metainfo_of(self.data)

    def inputs_of(self, rows: np.ndarray) -> torch.Tensor:
        """What the model gets of some samples."""
        return as_tensor(self.data.features[rows])

    def __len__(self) -> int:
        return len(self.data)

    def __getitem__(self, index: int) -> dict[str, torch.Tensor]:
        return {name: values[0] for name, values in self.__getitems__([index]).items()}

    def __getitems__(self, indices: Sequence[int]) -> dict[str, torch.Tensor]:
        rows = np.asarray(indices)
        targets = self.data.targets(rows) if self._targets is None else self._targets[rows]
        return {
            'inputs': self.inputs_of(rows),
            'targets': torch.from_numpy(targets.astype(self._type, copy=False)),
            'indices': torch.from_numpy(rows),
        }


@DATASETS.register_module()
@dataclass(eq=False)
class CachedFeatureDataset(FeatureDataset):
    """The features that a frozen, pretrained network gives for a data set of images or clips.

    Args:
        dataset: That data set's config. Its pipeline is not used.
        extractor: Arguments of :class:`hcl_mm.difficulty.FeatureCache`. What the cache lacks is extracted now.
        hierarchy: Replaces the data set's.
    """

    dataset: dict
    extractor: Any = None
    hierarchy: HierarchyLike | None = None

    def read(self) -> SampleTable:
        self.extractor = {'model': DEFAULT_MODEL, **(self.extractor or {})}
        data = describe(build_dataset(self.dataset))
        if data.items is None:
            raise HclError(f'{data.source}: has no files to extract features from. Use a data set of images or clips.')
        cache = feature_cache(**self.extractor)
        features = np.concatenate(list(cache.read(data.items)))
        self.extractor_digest = None if cache.weights.startswith('hf://') else cache.settings['weights']
        chosen = data.hierarchy if self.hierarchy is None else as_hierarchy(self.hierarchy)
        return replace(data, features=features, hierarchy=chosen)


def with_wrong_leaves(table: SampleTable, share: float, seed: int = 0) -> SampleTable:
    """Label noise: a share of the samples get one leaf that they did not have, in place of their labels."""
    if table.unknown is not None:
        raise HclError(f'{table.source}: label_noise needs labels that are all known. Remove it.')
    hierarchy = table.hierarchy or Hierarchy.flat(table.classes)
    data = table.over(hierarchy)
    random = np.random.RandomState(seed)
    rows = np.split(data.labels.indices, data.labels.indptr[1:-1])
    for row in random.permutation(len(table))[: round(share * len(table))]:
        wrong = np.setdiff1d(hierarchy.leaves, rows[row])
        rows[row] = random.choice(wrong, 1) if len(wrong) else rows[row]
    noisy = replace(data, labels=hierarchy.close(index_rows(rows, len(hierarchy))), hierarchy=table.hierarchy)  # type: ignore[arg-type]
    return noisy.fitted(table.classes, True, 'class') if table.single_label else noisy
