"""One view of any data set, ours or MMPretrain's: its class names, hierarchy, labels and files."""

from typing import Any, TypedDict

import numpy as np
from mmengine.dataset import ClassBalancedDataset, ConcatDataset, RepeatDataset
from mmpretrain.registry import DATASETS

from hcl_mm.errors import HclError
from hcl_mm.hierarchy import Hierarchy
from hcl_mm.hierarchy.hierarchy import index_rows
from hcl_mm.samples import SampleTable
from hcl_mm.samples.holdout import held_out_part
from hcl_mm.samples.item import as_items
from hcl_mm.samples.splitting import part_of
from hcl_mm.type_aliases import MetaInfo


class DatasetClasses(TypedDict, total=False):
    """A data set's class names and hierarchy, each None if it has none."""

    classes: tuple[str, ...] | None
    hierarchy: Hierarchy | None


def build_dataset(config: Any) -> Any:
    """Build from a config, in which bare names are MMPretrain's."""
    return DATASETS.build({'_scope_': 'mmpretrain', **config})


def carve(samples: SampleTable, dataset: Any) -> SampleTable:
    """The part that one of our data sets asks for.

    Args:
        dataset: With ``split``, the shares, and how to split.
    """
    if dataset.holdout is None or dataset.split is None:
        return part_of(
            samples, dataset.split, dataset.val_share, dataset.test_share, dataset.split_seed, dataset.stratify
        )
    return held_out_part(samples, dataset.split, dataset.val_share, dataset.test_share, dataset.holdout, dataset.scenes)


def metainfo_of(data: SampleTable) -> MetaInfo:
    """What our data sets tell MMEngine: plain data, as it ends up in checkpoints."""
    return {'classes': data.classes} | ({'hierarchy': data.hierarchy.to_dict()} if data.hierarchy else {})


def samples_of(dataset: Any) -> SampleTable | None:
    """The samples of one of our data sets, and None for any other."""
    data = getattr(dataset, 'data', None)
    return data if isinstance(data, SampleTable) else None


def parts_of(dataset: Any) -> list[Any]:
    """The data sets inside any that repeat or join them; else the data set itself."""
    if isinstance(dataset, RepeatDataset | ClassBalancedDataset | ConcatDataset):
        return [part for inner in getattr(dataset, 'datasets', None) or [dataset.dataset] for part in parts_of(inner)]
    return [dataset]


def has_unknown(dataset: Any) -> bool:
    """Whether some of its targets are NaN."""
    return any(data and data.unknown is not None for data in map(samples_of, parts_of(dataset)))


def classes_of(dataset: Any) -> tuple[str, ...] | None:
    """The class names, if the data set has them."""
    data = samples_of(dataset)
    classes = data.classes if data else getattr(dataset, 'metainfo', {}).get('classes')
    return None if classes is None else tuple(map(str, classes))


def about(dataset: Any) -> DatasetClasses:
    """The ``classes`` and the ``hierarchy`` of a data set, each None if it has none."""
    data = samples_of(dataset)
    record = getattr(dataset, 'metainfo', {}).get('hierarchy')
    hierarchy = data.hierarchy if data else record and Hierarchy.from_dict(record, "the data set's hierarchy")
    return {'classes': classes_of(dataset), 'hierarchy': hierarchy}


def describe(dataset: Any, classes: tuple[str, ...] | None = None) -> SampleTable:
    """The labels and files of any data set, without loading an image.

    Args:
        classes: The class names, for one that has none.
    """
    if data := samples_of(dataset):
        return data
    name = type(dataset).__name__
    classes = classes or classes_of(dataset)
    if classes is None:
        raise HclError(f'The data set {name} has no class names. Give it classes=[...].')
    rows = []
    files = []
    for index in range(len(dataset)):
        info = dataset.get_data_info(index)
        labels = np.flatnonzero(np.asarray(info['gt_score']) > 0.5) if 'gt_score' in info else info.get('gt_label', [])
        rows.append(np.atleast_1d(labels).astype(int).tolist())
        files.append(info.get('img_path'))
        check_indices(rows[-1], len(classes), f'{name}, sample {index}')
    has_files = all(files)
    ids = list(map(str, files if has_files else range(len(rows))))
    return SampleTable(
        name,
        ids,
        classes,
        index_rows(rows, len(classes)),
        about(dataset)['hierarchy'],
        items=as_items(ids) if has_files else None,
    )


def check_indices(indices: list[int], classes: int, place: str) -> None:
    """Refuse a ``gt_label`` that is out of range, or that is a multi-hot row."""
    if len(indices) == classes > 2 and set(indices) <= {0, 1}:
        raise HclError(
            f'{place}: gt_label is a 0/1 row, where indices are expected. List the true classes, or use gt_score.'
        )
    if indices and not 0 <= min(indices) <= max(indices) < classes:
        raise HclError(f'{place}: gt_label is {indices}, but there are {classes} classes, from 0. Mend the label.')
