"""A checkpoint with its config, as a model and labelled samples. It may have been trained without hcl_mm."""

import copy
import io
import os
import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numpy as np
from mmengine.config import Config
from mmengine.registry import DefaultScope
from PIL import Image

from hcl_mm.checkpoint import StoredModel
from hcl_mm.classifier.model import Model
from hcl_mm.classifier.storage import build_model, read_any_checkpoint
from hcl_mm.datasets.describe import build_dataset, parts_of, samples_of
from hcl_mm.datasets.file_contents import backend_of
from hcl_mm.datasets.overlap import ON_PURPOSE, count_seen, identities_of, provenance_of
from hcl_mm.engine.binding import bind_to, check_trained_classes, for_dataset, stock_classes
from hcl_mm.engine.config import innermost
from hcl_mm.engine.leak_hook import of_same_source
from hcl_mm.engine.lora import missing_base_weights
from hcl_mm.engine.records import stored_model_of
from hcl_mm.engine.running import our_errors
from hcl_mm.engine.sizing import fill_auto
from hcl_mm.errors import HclError, warn
from hcl_mm.formats.classes import ClassesLike
from hcl_mm.hierarchy import HierarchyLike, as_hierarchy
from hcl_mm.hierarchy.outputs import output_names
from hcl_mm.models.binding import Binding, find_head
from hcl_mm.models.loss import build_module
from hcl_mm.samples import SampleTable
from hcl_mm.samples.contents import content_ids
from hcl_mm.samples.item import Item
from hcl_mm.samples.loading import SPLIT_NAMES
from hcl_mm.samples.sources import item_of
from hcl_mm.type_aliases import Checkpoint, DataInfo

_EXAMPLES_A_CLASS = 20
_MOST_EXAMPLES = 20_000
_DEFAULT_CHOICES = 20  # checkpoints that a best one is taken to have been chosen among, where its file does not say


class ConfiguredModel:
    """A model, with the config that gives its data.

    Attributes:
        model: On the CPU.
        samples: The split, over the model's nodes.
    """

    def __init__(
        self,
        cfg: Config,
        checkpoint: str | Path,
        split: str,
        hierarchy: HierarchyLike | None,
        classes: ClassesLike | None,
    ) -> None:
        if split not in SPLIT_NAMES or not cfg.get(f'{split}_dataloader'):
            raise HclError(
                f'{cfg.filename or "The config"}: has no {split}_dataloader. Add one, or choose with --split.'
            )
        self.cfg = copy.deepcopy(cfg)
        self.split = split
        content = read_any_checkpoint(checkpoint)
        before = StoredModel.of(content, str(checkpoint))
        if before is not None and before.solved_head:
            raise HclError(f'{checkpoint}: was made by fit, and needs no config. Give it, and then the data.')
        with DefaultScope.overwrite_default_scope('mmpretrain'), our_errors():
            dataset = self._dataset(split)
            fill_auto(self.cfg, f'{split}_dataloader')
            network = build_module(self.cfg.model)
            self.binding = _bind(network, dataset, before, hierarchy, classes)
            check_trained_classes(
                str(checkpoint), self.binding, before, stock_classes(content), 'Use the data that it was trained for.'
            )
            stored = self._record(str(checkpoint), network, before, content)
            if stored.provenance is None and split != 'train' and (seen := of_same_source(self.cfg, 'train', split)):
                stored = replace(stored, provenance=provenance_of(seen))
            if stored.provenance is None and self.same_data(split, 'train'):
                stored = replace(stored, provenance=provenance_of(identities_of(dataset)))
            if stored.provenance is not None and split != 'train':
                on_purpose = self.cfg.get(ON_PURPOSE, False)
                count_seen(identities_of(dataset), stored.provenance, SPLIT_NAMES[split], 'training', on_purpose)
            self.samples = self._samples(dataset, None)
        state = {name.removeprefix('module.'): value for name, value in content.get('state_dict', content).items()}
        state |= missing_base_weights(network, state, str(checkpoint))
        modules = content.get('modules', {}) if 'state_dict' in content else {}
        self.model: Model = build_model(stored, state, modules)

    def same_data(self, first: str, second: str) -> bool:
        """Whether two splits are the same data set, whatever their pipelines."""
        one, other = (_bare((self.cfg.get(f'{split}_dataloader') or {}).get('dataset')) for split in (first, second))
        return one is not None and one == other

    def training_examples(self) -> SampleTable | None:
        """A few training samples of each class; None if the training data is not on this machine."""
        count = min(_MOST_EXAMPLES, _EXAMPLES_A_CLASS * len(self.binding.classes))
        with (
            suppress(HclError, OSError, AssertionError, KeyError, AttributeError),
            DefaultScope.overwrite_default_scope('mmpretrain'),
        ):
            return self._samples(self._dataset('train'), count)
        return None

    def _dataset(self, split: str) -> Any:
        config = copy.deepcopy(self.cfg[f'{split}_dataloader'].dataset)
        if split == 'train' and 'datasets' not in config:
            config = innermost(config)  # without repeats
            config.pop('skip_bad', None)
        return build_dataset(config)

    def _record(self, source: str, network: Any, before: StoredModel | None, content: Checkpoint) -> StoredModel:
        """What the checkpoint says of itself, made to say how the model is run here."""
        now = stored_model_of(self.binding, find_head(network), self.cfg)
        if now.inference is None:
            raise HclError(
                f'{self.cfg.filename}: its model or pipeline holds Python objects. Name them by type= instead.'
            )
        stored = replace(now, source=source)
        if before is not None:
            if before.inference and 'extractor_digest' in before.inference:
                digest = before.inference['extractor_digest']
                if digest != now.inference.get('extractor_digest', digest):
                    raise HclError(f"{source}: was trained on other weights than its backbone's are now. Restore them.")
            changes = dict(classes=now.classes, hierarchy=now.hierarchy, inference=now.inference, example_probs=None)
            stored = replace(before, **changes)  # type: ignore[arg-type]
            if before.space != stored.space and (before.calibration or before.rule):
                warn(f'{source}: was calibrated on another taxonomy, so it is taken uncalibrated.')
                stored = replace(stored, calibration=None, rule=None)
        if stored.chosen_on is None and _is_best(source, content):
            runs = content.get('message_hub', {}).get('runtime_info', {}).get('max_epochs')
            stored = replace(stored, chosen_on='val', choices=max(2, runs or _DEFAULT_CHOICES))
        if stored.chosen_on is not None and stored.choices is None:
            stored = replace(stored, choices=_DEFAULT_CHOICES)
        return stored

    def _samples(self, dataset: Any, most: int | None) -> SampleTable:
        """Over the model's nodes, with items or feature rows."""
        samples = for_dataset(self.binding, dataset).data
        rows = np.arange(len(samples))
        if most is not None and len(samples) > most:
            rows = _spread_over_classes(samples, most)
            samples = samples.take(rows)
        if samples.features is not None or (samples.files and os.path.exists(samples.files[0])):
            return samples
        if samples_of(parts_of(dataset)[0]):
            return samples
        records = (dataset.get_data_info(int(row)) for row in rows)
        items = [_in_memory(record, dataset) for record in records]
        contents = content_ids(identities_of(dataset))[rows] if most is None else None
        return replace(samples, items=items, contents=contents)


def _in_memory(record: DataInfo, dataset: Any) -> Item:
    """The image of a data set that has no local files. One from a remote store is decoded only when it is read."""
    if 'img' in record:
        return item_of(record['img'], 'An image of the data set')
    return Item(Image.open(io.BytesIO(backend_of(parts_of(dataset)[0]).read(record['img_path']))))


def _bind(
    network: Any, dataset: Any, stored: StoredModel | None, hierarchy: HierarchyLike | None, classes: ClassesLike | None
) -> Binding:
    tree = as_hierarchy(hierarchy) if hierarchy else None
    if tree is None and stored is not None and stored.calibration:
        tree = stored.hierarchy
    is_per_node = stored is not None and 'coherent' in stored.head
    if is_per_node and stored and tree and (stored.hierarchy is None or tree.differences(stored.hierarchy)):
        raise HclError(f'{stored.source}: has an output a node, so it cannot take another taxonomy. Drop --hierarchy.')
    binding = bind_to(network, dataset, [SimpleNamespace(hierarchy=tree, classes=classes)], stored)
    if binding is None:
        raise HclError('The model needs one head, and its data set class names. Give the names with --classes FILE.')
    head: Any = find_head(network)
    if hasattr(head, 'bind'):
        head.bind(replace(binding, trained_head=stored.head if stored else {}))
    if tree is not None:
        binding = replace(binding, hierarchy=tree)
    if classes is not None:
        binding = replace(binding, classes=output_names(classes, binding.classes, binding.hierarchy) or ())
    return binding


def _spread_over_classes(samples: SampleTable, count: int) -> np.ndarray:
    """A seeded choice of rows, in which every class has one before any has two."""
    labels = samples.most_specific().astype(np.int8).argmax(axis=1).ravel()
    order = np.lexsort((np.random.RandomState(0).permutation(len(labels)), labels))
    ranks = np.arange(len(labels)) - np.searchsorted(labels[order], labels[order])
    return np.sort(order[np.argsort(ranks, kind='stable')[:count]])


def _bare(config: Any) -> Any:
    if not isinstance(config, Mapping):
        return config
    return {key: _bare(value) for key, value in config.items() if key not in ('pipeline', 'test_mode')}


def _is_best(path: str, content: Checkpoint) -> bool:
    """Whether a validation score picked this checkpoint among others. It may have been renamed since."""
    meta = content.get('meta', {})
    runtime = content.get('message_hub', {}).get('runtime_info', {})
    pattern = rf'best_.*_(epoch_{meta.get("epoch")}|iter_{meta.get("iter")})\.pth'
    best_names = [Path(str(value)).name for name, value in runtime.items() if name.startswith('best_ckpt')]
    # An epoch's regular checkpoint names the best too, but it alone holds the optimiser.
    is_renamed = 'optimizer' not in content and any(re.fullmatch(pattern, name) for name in best_names)
    return is_renamed or Path(path).name.startswith('best_')
