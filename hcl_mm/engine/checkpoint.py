"""What a checkpoint carries under ``meta['hcl_mm']``, all of it plain data."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from mmengine.logging import HistoryBuffer

from hcl_mm import __version__
from hcl_mm.datasets.describe import classes_of, own_data
from hcl_mm.difficulty import DifficultyWeights
from hcl_mm.engine.config import innermost, plain
from hcl_mm.errors import HclError
from hcl_mm.hierarchy import Hierarchy
from hcl_mm.io.stored import check_stamp, stamp
from hcl_mm.models import Binding

_TRAINING_KEYS = ('loss', 'init_cfg', 'pretrained', 'train_cfg', 'batch_augments', 'hierarchy')
_HISTORY_KEPT = 1000  # of each logged value: more than any smoothing window needs


@dataclass(frozen=True)
class StoredModel:
    """The ``hcl_mm`` entry of a checkpoint.

    Attributes:
        source: The checkpoint, for messages.
        classes: The outputs' names.
        label_classes: The training data's own class names.
        activation: ``'sigmoid'`` or ``'softmax'``.
        hierarchy: The hierarchy, fitted to the outputs.
        difficulty: The weights that it was trained with.
        curriculum: The hook's state.
        inference: The model's config, the test pipeline and the feature columns.
        counts: The training samples of each output.
    """

    source: str
    classes: tuple[str, ...]
    label_classes: tuple[str, ...] | None
    activation: str
    hierarchy: Hierarchy | None
    difficulty: DifficultyWeights | None
    curriculum: dict[str, Any] | None
    inference: dict[str, Any] | None
    counts: tuple[float, ...] | None = None

    @property
    def head(self) -> dict[str, Any]:
        """The config of the head that was trained."""
        model = (self.inference or {}).get('model', {})
        return model.get('classifier', model).get('head') or {}

    @classmethod
    def of(cls, checkpoint: Mapping[str, Any], source: str) -> 'StoredModel | None':
        """None for a checkpoint that was trained without hcl_mm."""
        record = checkpoint.get('meta', {}).get('hcl_mm')
        if record is None:
            return None
        check_stamp(record, 'checkpoint', source)
        return cls(
            source,
            tuple(record['classes']),
            record['label_classes'] and tuple(record['label_classes']),
            record['activation'],
            record['hierarchy'] and Hierarchy.from_dict(record['hierarchy'], source),
            record['difficulty'] and DifficultyWeights.from_dict(record['difficulty'], source),
            record['curriculum'],
            record['inference'],
            record.get('counts') and tuple(record['counts']),
        )


def record_of(binding: Binding, head: Any, cfg: Any) -> dict[str, Any]:
    """The entry for a checkpoint that is being saved."""
    return stamp('checkpoint') | {
        'release': __version__,
        'classes': list(binding.classes),
        'label_classes': plain(classes_of(binding.dataset)),
        'activation': binding.activation,
        'hierarchy': binding.space.hierarchy.to_dict() if binding.hierarchy else None,
        'difficulty': binding.difficulty.to_dict() if binding.difficulty else None,
        'curriculum': None,
        'counts': plain(binding.counts),
        'inference': _inference(binding, head, cfg),
    }


def strip_objects(checkpoint: dict[str, Any]) -> None:
    """Replace MMEngine's own objects by plain data, so that ``torch.load`` needs no exception from its guard."""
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


def restore_objects(checkpoint: dict[str, Any]) -> None:
    """The reverse of :func:`strip_objects`."""
    scalars = checkpoint.get('message_hub', {}).get('log_scalars', {})
    scalars.update({name: HistoryBuffer(*parts) for name, parts in scalars.items() if isinstance(parts, list)})


def _inference(binding: Binding, head: Any, cfg: Any) -> dict[str, Any] | None:
    if not isinstance(cfg.get('model'), Mapping):
        return None
    loader = cfg.get('test_dataloader') or cfg.get('val_dataloader') or {}
    dataset = innermost(loader.get('dataset', {})) if isinstance(loader, Mapping) else {}
    model = _for_inference(cfg['model'])
    if hasattr(head, 'inference_options') and (own := model.get('classifier', model).get('head')):
        for key, value in head.inference_options().items():
            own.pop(key, None) if value is None else own.update({key: value})
    if cfg.get('data_preprocessor') and 'data_preprocessor' not in model:
        model['data_preprocessor'] = _for_inference(cfg['data_preprocessor'])
    data = own_data(binding.dataset)
    extractor = getattr(binding.dataset, 'extractor', None)
    try:
        return plain(
            {
                'model': model,
                'pipeline': dataset.get('pipeline') or cfg.get('test_pipeline'),
                'feature_names': data and data.feature_names,
                'extractor': extractor and {key: value for key, value in extractor.items() if key != 'folder'},
            }
        )
    except HclError:
        return None


def _for_inference(config: Any) -> Any:
    """A model's config without what only training needs, and so without any file."""
    if not isinstance(config, Mapping):
        return config
    return {key: _for_inference(value) for key, value in config.items() if key not in _TRAINING_KEYS}
