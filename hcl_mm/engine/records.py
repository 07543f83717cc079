"""The record of a run that its checkpoints carry, and keeping those plain data."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from mmengine.logging import HistoryBuffer

from hcl_mm.checkpoint import InferenceConfig, StoredModel
from hcl_mm.datasets.describe import classes_of, samples_of
from hcl_mm.engine.config import innermost, plain
from hcl_mm.errors import HclError
from hcl_mm.models import Binding
from hcl_mm.type_aliases import Checkpoint

_TRAINING_KEYS = ('loss', 'init_cfg', 'pretrained', 'train_cfg', 'batch_augments', 'hierarchy')
_HISTORY_KEPT = 1000  # of each logged value: more than any smoothing window needs


def stored_model_of(binding: Binding, head: Any, cfg: Any) -> StoredModel:
    """The record for a checkpoint that is being saved."""
    return StoredModel(
        source=cfg.filename or 'The config',
        classes=binding.classes,
        activation=binding.activation,
        hierarchy=binding.space.hierarchy if binding.hierarchy else None,
        label_classes=classes_of(binding.dataset),
        counts=plain(binding.counts),
        difficulty=binding.difficulty,
        inference=_inference(binding, head, cfg),
    )


def strip_objects(checkpoint: Checkpoint) -> None:
    """Replace MMEngine's own objects by plain data, so that ``torch.load`` needs no exception from its guard.

    Args:
        checkpoint: It is changed in place.
    """
    hub = checkpoint.get('message_hub', {})
    for name, history in hub.get('log_scalars', {}).items():
        if isinstance(history, HistoryBuffer):
            hub['log_scalars'][name] = [part[-_HISTORY_KEPT:].tolist() for part in history.data]
    for name, value in hub.get('runtime_info', {}).items():
        hub['runtime_info'][name] = value.item() if isinstance(value, np.generic) else value
    schedulers = checkpoint.get('param_schedulers', [])
    for state in sum(schedulers.values(), []) if isinstance(schedulers, dict) else schedulers:
        for name in [name for name, value in state.items() if callable(value)]:
            del state[name]  # the config builds it again


def restore_objects(checkpoint: Checkpoint) -> None:
    """The reverse of :func:`strip_objects`.

    Args:
        checkpoint: It is changed in place.
    """
    scalars = checkpoint.get('message_hub', {}).get('log_scalars', {})
    scalars.update({name: HistoryBuffer(*parts) for name, parts in scalars.items() if isinstance(parts, list)})


def _inference(binding: Binding, head: Any, cfg: Any) -> InferenceConfig | None:
    if not isinstance(cfg.get('model'), Mapping):
        return None
    loader = cfg.get('test_dataloader') or cfg.get('val_dataloader') or {}
    dataset = innermost(loader.get('dataset', {})) if isinstance(loader, Mapping) else {}
    model = _for_inference(cfg['model'])
    head_config = model.get('classifier', model).get('head')
    if hasattr(head, 'inference_options') and head_config:
        for key, value in head.inference_options().items():
            if value is None:
                head_config.pop(key, None)
            else:
                head_config[key] = value
    if cfg.get('data_preprocessor') and 'data_preprocessor' not in model:
        model['data_preprocessor'] = _for_inference(cfg['data_preprocessor'])
    samples = samples_of(binding.dataset)
    inference = {
        'model': model,
        'pipeline': dataset.get('pipeline') or cfg.get('test_pipeline'),
        'feature_names': samples and samples.feature_names,
        'extractor': None,
    }
    if extractor := getattr(binding.dataset, 'extractor', None):
        inference['extractor'] = {key: value for key, value in extractor.items() if key != 'folder'}
        if digest := binding.dataset.extractor_digest:
            inference['extractor_digest'] = digest
    try:
        return plain(inference)
    except HclError:
        return None


def _for_inference(config: Any) -> Any:
    """A model's config without what only training needs, and so without any file."""
    if not isinstance(config, Mapping):
        return config
    return {key: _for_inference(value) for key, value in config.items() if key not in _TRAINING_KEYS}
