"""A ready config for a user's own data."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from hcl_mm.apis import recipes
from hcl_mm.apis.config_text import Name, write_config
from hcl_mm.apis.sources import find_sources
from hcl_mm.datasets.describe import build_dataset
from hcl_mm.datasets.features import check_alike
from hcl_mm.errors import HclError, listing
from hcl_mm.hierarchy import Hierarchy
from hcl_mm.hierarchy.labelled import Labelled
from hcl_mm.io.images import read_image
from hcl_mm.io.paths import existing_file
from hcl_mm.video.clips import check_clip

DEFAULT_WEIGHTS = 'hf://timm/resnet18.a1_in1k'


@dataclass(frozen=True)
class Initialized:
    """What was found in the data: its ``kind``, the ``samples`` of each split, and the ``classes`` and ``nodes``.

    ``reading`` says how each file is read, in a line.
    """

    kind: str
    samples: dict[str, int]
    classes: int
    nodes: int | None
    multi_label: bool
    reading: tuple[str, ...] = ()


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
    reading: Mapping[str, Any] | None = None,
) -> Initialized:
    """Read and check the data, and write a config that trains on it, with HCL if there is a hierarchy.

    Args:
        train: A folder of class folders, a label or feature table, or a COCO, ARFF or .npz file; with splits or not.
        out: The config to write.
        val: The same for validation; by default a tenth of ``train`` is held out.
        test: The same for testing; by default the validation data.
        hierarchy: The taxonomy, unless the data has one.
        files: The folder with a table's images or clips; by default the table's own.
        classes: A file of class names, also for labels that are ids or indices.
        weights: The pretrained ResNet-18: ``hf://owner/model``, a file, or None to start from nothing.
        size: The side of the network's input; by default the images' own, from 64 to 224.
        epochs: The length of training.
        force: Replace ``out`` if it is there.
        reading: Overrules how the files are read, by the names of the flags: ``{'group': 'patient'}``.
    """
    sources = find_sources(dict(train=train, val=val, test=test), hierarchy, files, classes, reading)
    datasets, shared, kind = sources.datasets(), sources.shared, sources.kind
    has_val = 'val' in datasets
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
    if not has_val:
        datasets['val'] = datasets['train'] | {'split': 'val'}
        datasets['train']['split'] = 'train'
        samples |= {split: len(data['train'].split(split)) for split in ('train', 'val')}
    if samples['train'] < 2:
        raise HclError(f'{train}: has one sample to train on. Add more.')
    has_tree = tree is not None and tree.depth > 1
    outputs = len(tree) if tree is not None and multi_label else len(stated.get('classes', names))
    if kind == 'features':
        rows = data['train'].split(None if has_val else 'train')
        recipe = recipes.feature_recipe(datasets, rows, outputs, recipes.HCL if has_tree else recipes.BCE, epochs)
    else:
        size = size or _size(data['train'], kind == 'clips')
        arguments = (outputs, samples['train'], multi_label, recipes.HCL if has_tree else None, size, _weights(weights))
        recipe = recipes.image_recipe(datasets, *arguments, kind == 'clips', epochs)
    runtime = recipes.runtime(has_tree, multi_label, recipe['train_cfg']['val_interval'])
    comment = f'Written by hcl-mm init, for {kind}. Edit it freely, and train it with hcl-mm train.'
    comment += '' if 'test' in datasets else ' No test data was given, so hcl-mm test scores the validation data.'
    write_config(out, comment, stated | recipe | runtime, force)
    return Initialized(kind, samples, len(names), len(tree) if tree else None, multi_label, tuple(sources.description))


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
