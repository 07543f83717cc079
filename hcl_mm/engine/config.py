"""Loading a config, and completing it for a run."""

import copy
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from mmengine.config import Config
from mmpretrain.registry import MODELS

import hcl_mm.registry  # noqa: F401  (registers the scope, and the schemes of pretrained weights)
from hcl_mm import compat
from hcl_mm.datasets.describe import about, build_dataset, own_data
from hcl_mm.errors import HclError, is_full_disk
from hcl_mm.io.paths import config_path
from hcl_mm.models.binding import resolve

LOADERS = ('train_dataloader', 'val_dataloader', 'test_dataloader')


def load_config(config: str | Path | Config, options: Mapping[str, Any] | None = None) -> Config:
    """Read a config, and apply options such as ``{'train_cfg.max_epochs': 5}``. A config is code: it is run."""
    if isinstance(config, Config):
        cfg = copy.deepcopy(config)
    else:
        path = config_path(config)
        compat.resolve_packages_without_pkg_resources()
        try:
            cfg = Config.fromfile(str(path))
        except (SyntaxError, NameError, OSError, KeyError, TypeError, ImportError) as error:
            if is_full_disk(error):  # MMEngine copies a config before it runs it
                raise
            raise HclError(f'{path}: is not a valid config ({type(error).__name__}: {error}). Mend it.') from None
    try:
        cfg.merge_from_dict(copy.deepcopy(dict(options or {})))  # merging takes _delete_ out of them
    except (TypeError, KeyError) as error:
        raise HclError(f'{cfg.filename}: an option does not fit the config: {error}') from None
    return cfg


def classifier_of(cfg: Config) -> Any:
    """The config of the classifier, inside any ``MultiViewClassifier``."""
    if 'model' not in cfg:
        raise HclError(f'{cfg.filename}: has no model. Give a whole training config.')
    return cfg.model.get('classifier', cfg.model)


def as_list(value: Any) -> list:
    """Hooks or metrics, which a config may give as one, several or none."""
    if isinstance(value, Mapping) and 'metrics' in value:
        value = value['metrics']
    return [] if value is None else [value] if isinstance(value, Mapping) else list(value)


def is_type(config: Mapping[str, Any], *names: str) -> bool:
    """Whether a config's ``type``, a string with or without a scope or a class, has one of the names."""
    kind = config.get('type')
    return (kind.__name__ if isinstance(kind, type) else str(kind).rpartition('.')[2]) in names


def fill_auto(cfg: Config, loader: str) -> None:
    """Replace ``'auto'`` in the model's ``num_classes`` and ``in_channels`` by what the data has."""
    model = classifier_of(cfg)
    backbone, head = model.get('backbone') or {}, model.get('head') or {}
    if 'auto' in (backbone.get('in_channels'), head.get('num_classes')):
        dataset = build_dataset(cfg[loader].dataset)
        if head.get('num_classes') == 'auto':
            per_node = getattr(MODELS.get(head['type']), 'per_node', False)
            binding = resolve([head, head.get('loss')], about(dataset), 'sigmoid', per_node=per_node)
            head['num_classes'] = len(binding.classes) if binding else 0
        if backbone.get('in_channels') == 'auto' and (data := own_data(dataset)) is not None:
            backbone['in_channels'] = data.features.shape[1]
    if head.get('in_channels') == 'auto' and is_type(backbone, 'MLP'):
        head['in_channels'] = [backbone['in_channels'], *backbone.get('hidden_channels', (800,))][-1]
