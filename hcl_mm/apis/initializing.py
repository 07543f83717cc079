"""A ready config for a user's own data."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from hcl_mm import compat
from hcl_mm.apis import recipes
from hcl_mm.apis.config_text import Name, write_config
from hcl_mm.datasets.describe import build_dataset
from hcl_mm.samples.samples import check_alike
from hcl_mm.encoders.backbones import Backbone
from hcl_mm.errors import HclError, warn
from hcl_mm.functional.balance import is_skewed
from hcl_mm.hierarchy import LabelSpace
from hcl_mm.io.images import read_image
from hcl_mm.io.paths import existing_file
from hcl_mm.samples import Samples
from hcl_mm.samples.sources import find_sources
from hcl_mm.samples.survey import Survey, find_renames, survey, warn_of_missing_leaves
from hcl_mm.video.clips import check_clip

DEFAULT_WEIGHTS = 'hf://timm/resnet18.a1_in1k'
FROZEN_BACKBONE, TUNED_BACKBONE = 'facebook/dinov2-small', 'resnet18.a1_in1k'


@dataclass(frozen=True)
class Initialized:
    """What was found in the data: its ``kind``, the ``samples`` of each split, and the ``classes`` and ``nodes``.

    ``reading`` says how each file is read, and ``choices`` what was chosen for the model, a line each.
    """

    kind: str
    samples: dict[str, int]
    classes: int
    nodes: int | None
    multi_label: bool
    reading: tuple[str, ...] = ()
    choices: tuple[str, ...] = ()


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
    backbone: str | None = None,
    frozen: bool = False,
    inner_labels: str | None = None,
    hcl: bool = False,
    adjust: bool | None = None,
) -> Initialized:
    """Read and check the data, and write a config that trains on it with the methods that suit it.

    Args:
        train: A folder of class folders, a label or feature table, or a COCO, ARFF or .npz file; with splits or not.
        out: The config to write.
        val: The same for validation; by default a stratified tenth of ``train`` is held out.
        test: The same for testing; by default the validation data.
        hierarchy: The taxonomy, unless the data has one.
        files: The folder with a table's images or clips; by default the table's own.
        classes: A file of class names, also for labels that are ids or indices.
        weights: The backbone's: ``hf://owner/model``, a file, or None to start from nothing. By default its own.
        size: The side of the network's input; by default the images' own, from 64 (frozen, 112) to the backbone's.
        epochs: The length of training.
        force: Replace ``out`` if it is there.
        reading: Overrules how the files are read, by the names of the flags: ``{'group': 'patient'}``.
        backbone: A timm name, or ``facebook/dinov2-small``. By default that if ``frozen``, and else ResNet-18.
        frozen: Train only a head, on the backbone's cached features.
        inner_labels: ``'unknown'``: a label at an inner node leaves open what is below it. ``'class'``: nothing below
            it is true, which is the default for ARFF.
        hcl: Train with the hierarchical curriculum loss.
        adjust: Whether to use logit adjustment; by default where the classes' sizes are skewed.
    """
    sources = find_sources(dict(train=train, val=val, test=test), hierarchy, files, classes, reading)
    datasets, kind = sources.datasets(), sources.kind
    is_arff = 'Arff' in datasets['train']['type']
    if kind == 'features' and (backbone or frozen or size or weights not in (DEFAULT_WEIGHTS, None)):
        raise HclError(f'{train}: holds feature rows. Drop --backbone, --frozen, --size and --weights.')
    meaning = inner_labels or ('class' if is_arff else 'unknown')
    coarse = sources.coarse_labels() if meaning == 'unknown' else []
    named = {'classes': [*sources.shared['classes'], *coarse]} if coarse else {}
    data = {split: build_dataset(own | named | {'multi_label': True}).data for split, own in datasets.items()}
    found = survey(data, {} if kind == 'features' else find_renames(data, hierarchy is not None), meaning)
    found.multi_label |= is_arff
    stated = _complete(datasets, found, data, sources.shared, meaning)
    stated |= named if kind == 'features' else {}  # there the head's classes are the outputs
    built = {split: build_dataset(own | stated).data for split, own in datasets.items()}
    if len(rows := built['train']) < 2:
        raise HclError(f'{train}: has one sample to train on. Add more.')
    for own in datasets.values():
        own |= {key: Name(key) for key in stated}

    method, choices = _method(found, rows, meaning, hcl, adjust)
    if meaning == 'unknown' and not found.multi_label:
        warn_of_missing_leaves(data, rows)
    if inner_labels and not found.inner and not coarse:
        warn(f'--inner-labels changes nothing, as no label of {train} has another below it.')
    if kind == 'features':
        recipe = recipes.feature_recipe(datasets, rows, method, epochs)
    else:
        network = _network(rows, kind == 'clips', backbone, frozen, weights, size)
        choices.append(
            f'The backbone is {network.name} at {network.size} pixels, {"frozen" if frozen else "fine-tuned"}.'
        )
        recipe = (recipes.frozen_recipe if frozen else recipes.image_recipe)(
            datasets, len(rows), method, network, epochs
        )
    is_plain = kind != 'features' and not frozen and all(own.unknown is None for own in built.values())
    runtime = recipes.runtime(method, is_plain, recipe['train_cfg']['val_interval'])
    comment = f'Written by hcl-mm init, for {kind}. Edit it freely, and train it with hcl-mm train.'
    comment += '' if 'test' in datasets else ' No test data was given, so hcl-mm test scores the validation data.'
    write_config(out, comment, stated | recipe | runtime, force)
    samples, nodes = {split: len(own) for split, own in built.items()}, found.hierarchy and len(found.hierarchy)
    lines = tuple(sources.description), tuple(choices)
    return Initialized(kind, samples, len(found.classes), nodes or None, found.multi_label, *lines)


def _complete(
    datasets: dict[str, dict], found: Survey, data: dict[str, Samples], shared: Mapping[str, Any], meaning: str
) -> dict[str, Any]:
    """Add to the data sets how their labels are read, and the held-out part. Returns what they all share by name."""
    are_rows, tree = data['train'].features is not None, found.hierarchy
    stated = {key: shared[key] for key in ('hierarchy', 'classes') if key in shared}
    if tree is not None and 'hierarchy' not in stated and any(own.hierarchy != tree for own in data.values()):
        stated |= {} if are_rows else {'hierarchy': tree.to_dict()}
    if not are_rows:
        stated.setdefault('classes', found.classes)
    elif not found.multi_label:  # classes= would say what an .npz file's label indices stand for
        stated['outputs'] = stated.get('classes', found.classes)
    elif tree is None and 'classes' not in stated and set(found.classes) != set(data['train'].classes):
        raise HclError(f'{data["train"].source}: lacks a class of another split. List them all with --classes FILE.')
    for split, dataset in datasets.items():
        if are_rows:
            check_alike(data['train'], data[split])
        dataset |= {'multi_label': found.multi_label} if not (are_rows and found.multi_label) else {}
        dataset |= {'inner_labels': meaning} if tree is not None and tree.depth > 1 else {}
        dataset |= {'rename': found.renames[split]} if split in found.renames else {}
    if 'val' not in datasets:
        datasets['train'] |= {'stratify': True, 'split': 'train'}
        datasets['val'] = datasets['train'] | {'split': 'val'}
    return stated


def _method(
    found: Survey, rows: Samples, meaning: str, hcl: bool, adjust: bool | None
) -> tuple[recipes.Method, list[str]]:
    """The head and the loss that did best on such data, and a line for each choice."""
    tree = found.hierarchy if found.hierarchy is not None and found.hierarchy.depth > 1 else None
    if hcl and tree is None:
        raise HclError('--hcl needs a hierarchy. Give one with --hierarchy, or drop the flag.')
    if adjust and found.multi_label:
        raise HclError('--adjust needs one label a sample, and this data has several. Drop the flag.')
    counts, choices = rows.counts(), []
    adjusts = not found.multi_label and (is_skewed(counts) if adjust is None else adjust)
    shares = tree is not None and not found.multi_label and (adjusts or rows.unknown is not None)
    if found.inner:
        said, other = ('that it is not known which node below it is true', 'class')
        said, other = (said, other) if meaning == 'unknown' else ('that no node below it is true', 'unknown')
        choices.append(
            f'{found.inner} training labels stop at an inner node. Such a label is taken to say {said}; '
            f'--inner-labels {other} changes that.'
        )
    if adjusts:
        sizes = f'{counts.min():.0f} to {counts.max():.0f}'
        choices.append(f'The classes have {sizes} samples, so logit adjustment is on; --no-adjust turns it off.')
    choices += ['The head shares its weights along the tree.'] * shares
    nodes = len(LabelSpace.fit(tree, rows.classes).hierarchy) if tree is not None and shares else None
    outputs = len(found.hierarchy) if found.hierarchy is not None and found.multi_label else len(rows.classes)
    unknown = rows.unknown is not None
    return recipes.Method(outputs, found.multi_label, tree is not None, unknown, hcl, adjusts, nodes), choices


def _network(
    data: Samples, are_clips: bool, name: str | None, frozen: bool, weights: str | None, size: int | None
) -> recipes.Network:
    """Weights with no backbone named are a ResNet-18's."""
    is_given = weights != DEFAULT_WEIGHTS
    if frozen and weights is None:
        raise HclError('--frozen needs pretrained weights, and --weights none gives none. Drop one of the two.')
    about = Backbone.named(chosen := name or (FROZEN_BACKBONE if frozen and not is_given else TUNED_BACKBONE))
    if is_given and weights is not None and '://' not in weights:
        weights = ('safetensors://' if weights.endswith('.safetensors') else '') + str(
            existing_file(weights).absolute()
        )
    if size is None:
        some = (data.files or [])[:: max(1, len(data) // 8)]
        side = np.median([min(check_clip(file).size if are_clips else read_image(file).shape[:2]) for file in some])
        least = -(-(112 if frozen else 64) // about.step) * about.step
        size = int(min(max(side // about.step * about.step, least), about.size))
    compat.allow_stock_checkpoints()
    about.check(size, weights if is_given else None)
    return recipes.Network(chosen, about, size, weights if is_given else about.weights, name is None, are_clips)
