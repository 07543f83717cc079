"""A ready config for a user's own data."""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import numpy as np

from hcl_mm import compat
from hcl_mm.bridge import recipes
from hcl_mm.bridge.datasets import data_sets
from hcl_mm.classifier.planning import DEPTH, EPOCHS, LEAST_SIZE, build_encoder, default_size
from hcl_mm.datasets.describe import build_dataset
from hcl_mm.decision.promise import count_groups
from hcl_mm.encoders.backbones import Backbone
from hcl_mm.encoders.encoder import RANDOM
from hcl_mm.errors import HclError, quote, warn
from hcl_mm.functional.balance import is_skewed
from hcl_mm.hierarchy import LabelSpace
from hcl_mm.io.config_text import Name, write_config
from hcl_mm.io.paths import existing_file
from hcl_mm.recipe import DEFAULT_BACKBONE
from hcl_mm.samples import SampleTable
from hcl_mm.samples.checks import check_files, check_groups, with_missing_files
from hcl_mm.samples.loading import DataReader
from hcl_mm.samples.provenance import SEEN_SCENE, Provenance
from hcl_mm.samples.reading import Reading
from hcl_mm.samples.scenes import find_scenes
from hcl_mm.samples.survey import Renames, Survey, find_renames, survey, warn_of_untrained
from hcl_mm.samples.table import check_alike
from hcl_mm.samples.unreadable import leaving_out_unreadable
from hcl_mm.samples.value_range import measure_value_range
from hcl_mm.type_aliases import ConfigData, ConfigLike, ReadingOptions

DEFAULT_WEIGHTS = 'hf://timm/resnet18.a1_in1k'
TUNED_BACKBONE = 'resnet18.a1_in1k'
_MOST_SEEN = 0.1  # of the validation photos, which a config cannot leave out one by one
_INNER_MEANINGS = {'unknown': 'it is not known which node below it is true', 'class': 'no node below it is true'}


@dataclass(frozen=True)
class Initialized:
    """What was found in the data: its ``kind``, the ``samples`` of each split, and the ``classes`` and ``nodes``.

    ``reading`` says how each file is read, and ``choices`` what was chosen for the model, a line each.
    ``scenes`` is the number of scenes or groups, where a part is held out.
    """

    kind: str
    samples: dict[str, int]
    classes: int
    nodes: int | None
    multi_label: bool
    reading: tuple[str, ...] = ()
    choices: tuple[str, ...] = ()
    scenes: int | None = None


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
    reading: ReadingOptions | None = None,
    backbone: str | None = None,
    frozen: bool = False,
    inner_labels: Literal['unknown', 'class'] | None = None,
    hcl: bool = False,
    adjust: bool | None = None,
    preset: Literal['standard'] | None = None,
    scenes: bool | None = None,
    crops: bool | None = None,
) -> Initialized:
    """Read and check the data, and write a config that trains on it with the methods that suit it.

    Args:
        train: The training data: a folder of class folders, a label or feature table, or a COCO, ARFF or .npz file. It
            may hold the other splits too.
        out: The config to write.
        val: The validation data. By default a tenth of ``train`` is held out, and a file beside the config records
            which samples.
        test: The test data; by default the validation data.
        hierarchy: The taxonomy or its file. Not needed if the data has one, as nested folders do.
        files: The folder with the images or clips that a table names; by default the table's folder.
        classes: A file of class names in order, for labels that are ids or indices.
        weights: The backbone's starting weights: ``hf://owner/model``, a file, or none for random ones. By default they
            are its own pretrained weights.
        size: The side of the network's input in pixels. By default it is the images' own, but at least 64 (112 if
            ``frozen``) and at most the backbone's.
        epochs: The number of training epochs.
        force: Replace ``out`` if it is there.
        reading: How to read the tables, where their content is misread. The keys are the names of the command's flags,
            as in ``{'group': 'patient'}``.
        backbone: A timm name, or ``facebook/dinov2-small``. The default is DINOv2 if ``frozen``, and otherwise
            ResNet-18.
        frozen: Train only a head, on the backbone's cached features.
        inner_labels: What a label at an inner node means. ``'unknown'``: any class below it may be true. ``'class'``:
            none below it is, which is the default for ARFF.
        hcl: Train with the hierarchical curriculum loss.
        adjust: Whether to use logit adjustment. By default it is used if the classes' sizes are skewed.
        preset: ``'standard'`` writes the light fine-tune that ``fit`` runs. A pretrained transformer always gets that
            one.
        scenes: Treat photos that look alike as one scene, which no hold-out splits. With False, only copies and named
            groups stay together.
        crops: Whether each of the data's own boxes is a sample, or each whole photo.
    """
    scenes = scenes is not False
    reader = DataReader(hierarchy, Reading(reading or {}, files, classes, inner_labels, crops=crops))
    table = reader.read(train, val, test)
    check_files(with_missing_files(table))
    check_groups(table.used())
    datasets, shared, coarse = data_sets(reader, table, hierarchy)
    kind = reader.given[0].annotations.kind
    if kind == 'features' and (backbone or frozen or size or preset or weights not in (DEFAULT_WEIGHTS, None)):
        raise HclError(f'{train}: holds feature rows. Drop --backbone, --frozen, --preset, --size and --weights.')
    if preset and (frozen or weights is None):
        raise HclError('--preset standard fine-tunes pretrained weights. Drop it, or --frozen and --weights none.')
    meaning = reader.inner_labels
    named = {'classes': [*shared['classes'], *coarse]} if coarse else {}
    data = {split: build_dataset(dataset | named | {'multi_label': True}).data for split, dataset in datasets.items()}
    renames = {} if kind == 'features' else find_renames(data, hierarchy is not None)
    task = survey(data, renames, meaning, not _has_classless_samples(table))
    task.multi_label |= reader.is_arff
    if task.multi_label and 'test' in data and not reader.is_arff:
        _check_tags_are_learned(data, renames, meaning, table)
    warn_of_untrained(task.untrained, data['train'].source)
    stated = _complete(datasets, task, data, shared, meaning)
    if kind == 'features':  # there the head's classes are the outputs
        stated |= named
    is_val_dropped = False
    if scenes and 'val' in datasets and kind != 'features':
        training, validation = (build_dataset(datasets[split] | stated).data for split in ('train', 'val'))
        is_seen = [reason == SEEN_SCENE for reason in Provenance.of(training, True).why_seen(validation)]
        is_val_dropped = bool(np.mean(is_seen) > _MOST_SEEN)
    if is_val_dropped:
        del datasets['val']
    scene_count = None
    if 'val' not in datasets:
        scene_count = count_groups(find_scenes(build_dataset(datasets['train'] | stated).data, scenes))
        datasets['train'] |= {'split': 'train', 'holdout': _holdout_file(out, reading)}
        if not scenes:
            datasets['train']['scenes'] = False
        datasets['val'] = datasets['train'] | {'split': 'val'}
    splits = {}
    for split, dataset in datasets.items():
        with leaving_out_unreadable(split != 'test'):
            splits[split] = build_dataset(dataset | stated).data
    rows = splits['train']
    if len(rows) < 2:
        raise HclError(f'{train}: has one sample to train on. Add more.')
    for dataset in datasets.values():
        dataset |= {key: Name(key) for key in stated}

    objective, choices = _objective(task, rows, meaning, hcl, adjust)
    if is_val_dropped:
        choices.append(
            'The validation data is not used, as many of its photos are of the same scenes as training photos.'
        )
    if scene_count is not None:
        choices.append(f'The samples come in {scene_count:,} scenes or groups, and the hold-out takes whole ones.')
    blanks = int((np.diff(data['train'].labels.indptr) == 0).sum())
    if blanks and not task.multi_label:
        choices.append(f'{blanks:,} training samples have a blank label, so they are left out as unlabelled.')
    if inner_labels and not task.inner and not coarse:
        warn(f'--inner-labels changes nothing, as no label of {train} has another below it.')
    is_plain = False
    if kind == 'features':
        recipe = recipes.feature_recipe(datasets, rows, objective, epochs)
    else:
        name = backbone or (DEFAULT_BACKBONE if preset else None)
        network = _network(rows, kind == 'clips', name, frozen, weights, size)
        if frozen:
            state = 'frozen'
            recipe = recipes.frozen_recipe(datasets, len(rows), objective, network, epochs)
        elif preset or (network.about.is_sized and network.weights):
            state = 'fine-tuned in its last third'
            encoder = build_encoder(network.name, network.size, rows.items or [], RANDOM, 'cpu')
            start = None if network.weights == network.about.weights else network.weights
            recipe = recipes.light_recipe(
                datasets, len(rows), objective, network.name, encoder, start, epochs or EPOCHS, DEPTH
            )
        else:
            state = 'fine-tuned'
            recipe = recipes.image_recipe(datasets, len(rows), objective, network, epochs)
            is_plain = all(samples.unknown is None for samples in splits.values())
        choices.append(f'The backbone is {network.name} at {network.size} pixels, {state}.')
    runtime = recipes.runtime(objective, is_plain, 1 if 'encoder' in recipe else recipe['train_cfg']['val_interval'])
    comment = f'Written by hcl-mm init, for {kind}. Edit it freely, and train it with hcl-mm train.'
    if 'test' not in datasets:
        comment += ' No test data was given, so hcl-mm test scores the validation data.'
    write_config(out, comment, stated | recipe | runtime, force)
    return Initialized(
        kind=kind,
        samples={split: len(samples) for split, samples in splits.items()},
        classes=len(task.classes),
        nodes=len(task.hierarchy) if task.hierarchy else None,
        multi_label=task.multi_label,
        reading=tuple(reader.description),
        choices=tuple(choices),
        scenes=scene_count,
    )


def _has_classless_samples(table: SampleTable) -> bool:
    """Whether a sample is said to have no class, which a blank label does not say."""
    return bool((np.diff(table.used().marks().indptr) == 0).any())


def _check_tags_are_learned(data: dict[str, SampleTable], renames: Renames, meaning: str, table: SampleTable) -> None:
    """Test data must not turn a model of one label a sample into one of tags."""
    learned = {split: samples for split, samples in data.items() if split != 'test'}
    has_classless = _has_classless_samples(table.take(np.flatnonzero(~table.is_in('test'))))
    if survey(learned, renames, meaning, not has_classless).multi_label:
        return
    test = data['test']
    counts = np.diff(test.most_specific().indptr)
    row = int(np.argmax(counts > 1 if (counts > 1).any() else counts == 0))
    raise HclError(
        f'{test.place(row)}: {quote(test.ids[row])} has {counts[row]} labels, and each training sample has one. '
        'Give it one label, or remove it.'
    )


def _holdout_file(config: str | Path, reading: ReadingOptions | None) -> str:
    """The configs of one folder share it, so that a later one holds out what an earlier one did."""
    group = re.sub(r'\W+', '-', str((reading or {}).get('group', '')))
    return str(Path(config).absolute().with_name(f'holdout-by-{group}.json' if group else 'holdout.json'))


def _complete(
    datasets: dict[str, ConfigData], task: Survey, data: dict[str, SampleTable], shared: ConfigLike, meaning: str
) -> ConfigData:
    """Add to the data sets how their labels are read. Returns what they all share by name."""
    are_rows = data['train'].features is not None
    tree = task.hierarchy
    stated = {key: shared[key] for key in ('hierarchy', 'classes') if key in shared}
    trees_differ = any(samples.hierarchy != tree for samples in data.values())
    if tree is not None and 'hierarchy' not in stated and trees_differ and not are_rows:
        stated['hierarchy'] = tree.to_dict()
    if not are_rows:
        stated.setdefault('classes', task.classes)
    elif not task.multi_label:  # classes= would say what an .npz file's label indices stand for
        stated['outputs'] = stated.get('classes', task.classes)
    elif tree is None and 'classes' not in stated and set(task.classes) != set(data['train'].classes):
        raise HclError(f'{data["train"].source}: lacks a class of another split. List them all with --classes FILE.')
    for split, dataset in datasets.items():
        if are_rows:
            check_alike(data['train'], data[split])
        if not (are_rows and task.multi_label):
            dataset['multi_label'] = task.multi_label
        if tree is not None and tree.depth > 1:
            dataset['inner_labels'] = meaning
        if split in task.renames:
            dataset['rename'] = task.renames[split]
    return stated


def _objective(
    task: Survey, rows: SampleTable, meaning: str, hcl: bool, adjust: bool | None
) -> tuple[recipes.Objective, list[str]]:
    """The head and the loss that did best on such data, and a line for each choice."""
    tree = task.hierarchy if task.hierarchy is not None and task.hierarchy.depth > 1 else None
    if hcl and tree is None:
        raise HclError('--hcl needs a hierarchy. Give one with --hierarchy, or drop the flag.')
    if adjust and task.multi_label:
        raise HclError('--adjust needs one label a sample, and this data has several. Drop the flag.')
    counts = rows.counts()
    has_unknown = rows.unknown is not None
    adjusts = not task.multi_label and (is_skewed(counts) if adjust is None else adjust)
    choices = []
    if task.inner:
        other = 'class' if meaning == 'unknown' else 'unknown'
        choices.append(
            f'{task.inner} training labels stop at an inner node. Such a label is taken to say that '
            f'{_INNER_MEANINGS[meaning]}; --inner-labels {other} changes that.'
        )
    if adjusts:
        sizes = f'{counts.min():.0f} to {counts.max():.0f}'
        choices.append(f'The classes have {sizes} samples, so logit adjustment is on; --no-adjust turns it off.')
    nodes = None
    if tree is not None and not task.multi_label and (adjusts or has_unknown):
        choices.append('The head shares its weights along the tree.')
        nodes = len(LabelSpace.fit(tree, rows.classes).hierarchy)
    outputs = len(task.hierarchy) if task.hierarchy is not None and task.multi_label else len(rows.classes)
    return recipes.Objective(outputs, task.multi_label, tree is not None, has_unknown, hcl, adjusts, nodes), choices


def _network(
    data: SampleTable, are_clips: bool, name: str | None, frozen: bool, weights: str | None, size: int | None
) -> recipes.Network:
    """Weights with no backbone named are a ResNet-18's."""
    is_given = weights != DEFAULT_WEIGHTS
    if frozen and weights is None:
        raise HclError('--frozen needs pretrained weights, and --weights none gives none. Drop one of the two.')
    about = Backbone.named(chosen := name or (DEFAULT_BACKBONE if frozen and not is_given else TUNED_BACKBONE))
    if is_given and weights is not None and '://' not in weights:
        weights = ('safetensors://' if weights.endswith('.safetensors') else '') + str(
            existing_file(weights).absolute()
        )
    size = size or default_size(about, data.items or [], LEAST_SIZE if frozen or about.is_sized else 64)
    compat.allow_stock_checkpoints()
    about.check(size, weights if is_given else None)
    start = weights if is_given else about.weights
    return recipes.Network(chosen, about, size, start, name is None, are_clips, measure_value_range(data.files or []))
