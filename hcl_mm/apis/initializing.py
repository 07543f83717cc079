"""A ready config for a user's own data."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from hcl_mm.apis import recipes
from hcl_mm.apis.config_text import Name, write_config
from hcl_mm.datasets.describe import build_dataset
from hcl_mm.datasets.features import check_alike
from hcl_mm.errors import HclError, listing
from hcl_mm.formats.annotations.files import list_files
from hcl_mm.formats.classes import read_classes
from hcl_mm.hierarchy import Hierarchy
from hcl_mm.hierarchy.labelled import Labelled
from hcl_mm.io.images import IMAGE_SUFFIXES, read_image
from hcl_mm.io.paths import existing_file, locate, suffix_of
from hcl_mm.video.clips import VIDEO_SUFFIXES, check_clip

DEFAULT_WEIGHTS = 'hf://timm/resnet18.a1_in1k'


@dataclass(frozen=True)
class Initialized:
    """What was found in the data: its ``kind``, the ``samples`` of each split, and the ``classes`` and ``nodes``."""

    kind: str
    samples: dict[str, int]
    classes: int
    nodes: int | None
    multi_label: bool


def init_config(
    train: str | Path,
    out: str | Path,
    val: str | Path | None = None,
    test: str | Path | None = None,
    hierarchy: str | Path | None = None,
    files: str | Path | None = None,
    classes: str | Path | None = None,
    weights: str | None = DEFAULT_WEIGHTS,
    size: int | None = None,
    epochs: int | None = None,
    force: bool = False,
) -> Initialized:
    """Read and check the data, and write a config that trains on it, with HCL if there is a hierarchy.

    Args:
        train: A folder of class folders, a label table, a COCO file, an ARFF file or an .npz file.
        out: The config to write.
        val: The same for validation; by default a tenth of ``train`` is held out.
        test: The same for testing; by default the validation data.
        hierarchy: The taxonomy, unless the data has one.
        files: The folder with a table's images or clips; by default the table's own.
        classes: A file of class names, for labels that are given as indices.
        weights: The pretrained ResNet-18: ``hf://owner/model``, a file, or None to start from nothing.
        size: The side of the network's input; by default the images' own, from 64 to 224.
        epochs: The length of training.
        force: Replace ``out`` if it is there.
    """
    shared: dict[str, Any] = {} if hierarchy is None else {'hierarchy': str(existing_file(hierarchy).absolute())}
    shared |= {} if classes is None else {'classes': list(read_classes(classes))}
    given = {split: path for split, path in (('train', train), ('val', val), ('test', test)) if path is not None}
    datasets = {split: _dataset(path, files, classes is not None) | shared for split, path in given.items()}
    if len({_kind(dataset) for dataset in datasets.values()}) > 1:
        raise HclError(
            f'{train}: holds {_kind(datasets["train"])}, and another split does not. Give all the same kind.'
        )
    kind = _kind(datasets['train'])
    probe = {} if kind == 'features' else {'multi_label': True}
    data = {split: build_dataset(dataset | probe).data for split, dataset in datasets.items()}
    tree, multi_label, names = _labels(data, kind == 'features')
    stated: dict[str, Any] = {key: value for key, value in shared.items() if key == 'hierarchy'}
    if classes is not None or kind != 'features':  # an .npz file's label indices would be read as positions in the list
        stated['classes'] = shared.get('classes', names)
    elif tree is None and (unseen := [name for name in names if name not in data['train'].classes]):
        raise HclError(f'{train}: has no sample of {listing(unseen)}. List all the classes with --classes FILE.')
    if tree is not None and hierarchy is None and any(tree.differences(own.hierarchy or tree) for own in data.values()):
        if kind == 'features':
            for own in data.values():
                check_alike(data['train'], own)
        stated['hierarchy'] = tree.to_dict()  # a split lacks some of the nested folders
    for split, dataset in datasets.items():
        dataset |= {key: Name(key) for key in stated} | ({} if kind == 'features' else {'multi_label': multi_label})
        if kind == 'features':
            check_alike(data['train'], data[split])
    samples = {split: len(own) for split, own in data.items()}
    if val is None:
        datasets['val'] = datasets['train'] | {'split': 'val'}
        datasets['train']['split'] = 'train'
        samples |= {split: len(data['train'].split(split)) for split in ('train', 'val')}
    if samples['train'] < 2:
        raise HclError(f'{train}: has one sample to train on. Add more.')
    has_tree = tree is not None and tree.depth > 1
    outputs = len(tree) if tree is not None and multi_label else len(stated.get('classes', names))
    if kind == 'features':
        rows = data['train'].split('train' if val is None else None)
        recipe = recipes.feature_recipe(datasets, rows, outputs, recipes.HCL if has_tree else recipes.BCE, epochs)
    else:
        size = size or _size(data['train'], kind == 'clips')
        arguments = (outputs, samples['train'], multi_label, recipes.HCL if has_tree else None, size, _weights(weights))
        recipe = recipes.image_recipe(datasets, *arguments, kind == 'clips', epochs)
    runtime = recipes.runtime(has_tree, multi_label, recipe['train_cfg']['val_interval'])
    comment = f'Written by hcl-mm init, for {kind}. Edit it freely, and train it with hcl-mm train.'
    comment += '' if test else ' No test data was given, so hcl-mm test scores the validation data.'
    write_config(out, comment, stated | recipe | runtime, force)
    return Initialized(kind, samples, len(names), len(tree) if tree else None, multi_label)


def _dataset(path: str | Path, files: str | Path | None, has_classes: bool) -> dict[str, Any]:
    """The data set that reads this path."""
    path = locate(path).absolute()
    suffix = None if path.is_dir() else suffix_of(existing_file(path))
    if suffix in ('.arff', '.npz'):
        if has_classes and suffix == '.arff':
            raise HclError(f'{path}: an ARFF file names its own classes. Drop --classes.')
        return dict(type=f'hcl_mm.{suffix[1:].capitalize()}Dataset', ann_file=str(path))
    folder = path if suffix is None else locate(files).absolute() if files else path.parent
    images, clips = (len(list_files(folder, kinds)) for kinds in (IMAGE_SUFFIXES, VIDEO_SUFFIXES))
    if not images and not clips:
        raise HclError(f'{folder}: holds no image or clip. For a table, give their folder with --files.')
    where = dict(data_root=str(folder)) | ({} if suffix is None else dict(ann_file=str(path)))
    if suffix == '.json':
        return dict(type='hcl_mm.CocoDataset', **where)
    if clips > images:
        return dict(type='hcl_mm.VideoKeyframeDataset', **where)
    return dict(type='hcl_mm.ImageFolderDataset' if suffix is None else 'hcl_mm.LabelTableDataset', **where)


def _kind(dataset: dict[str, Any]) -> str:
    return 'clips' if 'Video' in dataset['type'] else 'images' if 'data_root' in dataset else 'features'


def _labels(data: dict[str, Labelled], are_features: bool) -> tuple[Hierarchy | None, bool, list[str]]:
    """The hierarchy, whether a sample can have several labels, and the classes of all the splits."""
    trees = [own.hierarchy for own in data.values() if own.hierarchy is not None]
    tree = trees[0] if trees else None
    if tree is not None and not are_features and any(map(tree.differences, trees)):
        tree = Hierarchy.from_paths(own.path(node) for own in trees for node in range(len(own)))
    names = list(dict.fromkeys(name for own in data.values() for name in own.classes))
    if are_features:
        return tree, True, names
    ends = [own.most_specific() for own in data.values()]
    if any((np.diff(own.indptr) != 1).any() for own in ends) or len(names) == 1:
        return tree, True, names
    used = {own.classes[column] for own, marks in zip(data.values(), ends) for column in np.unique(marks.indices)}
    return (tree, False, [name for name in names if name in used]) if len(used) > 1 else (tree, True, names)


def _size(data: Labelled, are_clips: bool) -> int:
    some = (data.files or [])[:: max(1, len(data) // 8)]
    side = np.median([min(check_clip(file).size if are_clips else read_image(file).shape[:2]) for file in some])
    return int(np.clip(side // 32 * 32, 64, 224))


def _weights(weights: str | None) -> str | None:
    if weights is None or '://' in weights:
        return weights
    return ('safetensors://' if weights.endswith('.safetensors') else '') + str(existing_file(weights).absolute())
