"""Loading a config, and completing it for a run."""

import ast
import copy
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from mmengine.config import Config, ConfigDict

import hcl_mm.registry  # noqa: F401  (registers the scope, and the schemes of pretrained weights)
from hcl_mm import compat
from hcl_mm.engine.type_names import type_name, typed_parts, with_type_names
from hcl_mm.errors import HclError, is_full_disk
from hcl_mm.hierarchy import Hierarchy
from hcl_mm.io.paths import PROJECTS, config_path
from hcl_mm.type_aliases import ConfigData, ConfigLike, Overrides

LOADERS = ('train_dataloader', 'val_dataloader', 'test_dataloader')
_CONFIG_ERRORS = (SyntaxError, NameError, OSError, KeyError, TypeError, ImportError, AttributeError, RuntimeError)


def load_config(config: str | Path | Config, options: Overrides | None = None) -> Config:
    """Read a config, and apply options to it. A config is code: it is run.

    A pure-Python config comes back in the text style, with names in place of classes. A second ``model = dict(...)``
    that has no ``type`` changes the first, so lines that were written for a config with a ``_base_`` can be pasted. An
    option for a top-level variable, such as ``tokens``, also reaches those of our parts that were given it.

    Args:
        config: A file, or a config, which is copied.
        options: Values by dotted key, such as ``{'train_cfg.max_epochs': 5}``.
    """
    if isinstance(config, Config):
        loaded = _in_text_style(copy.deepcopy(config))
    else:
        loaded = read_config_file(config)
        _join_model_statements(loaded)
    uses = _uses_of(loaded, {key.partition('.')[0] for key in options or ()})
    try:
        loaded.merge_from_dict(copy.deepcopy(dict(options or {})))  # merging takes _delete_ out of them
        for part, name, value in uses:
            if part.get(name) == value:  # no option has changed this one by its own key
                part[name] = copy.deepcopy(loaded[name])
    except (TypeError, KeyError) as error:
        raise HclError(f'{loaded.filename}: an option does not fit the config: {error}') from None
    return loaded


def read_config_file(name: str | Path) -> Config:
    """A file's variables as a config that inherits from it gets them, with names in place of classes.

    Args:
        name: The file, or ``PACKAGE::folder/config.py``.
    """
    path = config_path(name)
    compat.resolve_packages_without_pkg_resources()
    try:
        return _in_text_style(Config.fromfile(str(path)))
    except _CONFIG_ERRORS as error:
        if is_full_disk(error):  # MMEngine copies a config before it runs it
            raise
        raise HclError(f'{path}: is not a valid config ({type(error).__name__}: {error}). Mend it.') from None


def is_pure_python(path: str | Path) -> bool:
    """Whether a config imports its classes and its bases, where the text style names them."""
    return Config._is_lazy_import(str(path))


def _uses_of(cfg: Config, variables: set[str]) -> list[tuple[Any, str, Any]]:
    """Our parts that were given a top-level variable as the argument of the same name: each with that name and value.

    MMEngine applies options after the file has run, so ``tokens=False`` alone would reach no data set.
    """
    parts = [part for part in typed_parts(list(cfg.values())) if str(part['type']).startswith('hcl_mm.')]
    return [
        (part, name, copy.deepcopy(cfg[name]))
        for name in variables & set(cfg.keys())
        for part in parts
        if name in part and part[name] == cfg[name]
    ]


def _in_text_style(cfg: Config) -> Config:
    return with_type_names(cfg) if hasattr(cfg, '_imported_names') else cfg


def _join_model_statements(cfg: Config) -> None:
    """Python lets a second ``model = dict(head=...)`` replace the first, which leaves no model."""
    if not isinstance(cfg.get('model'), Mapping) or 'type' in cfg.model or not cfg.filename.endswith('.py'):
        return
    if is_pure_python(cfg.filename):
        raise HclError(
            f"{cfg.filename}: its model has no type, as a second 'model =' replaces the first. In a pure-Python "
            "config write model['head']['loss'] = ..., or use hcl-mm attach."
        )
    text = Path(cfg.filename).read_text(encoding='utf-8')
    lines = [
        statement.end_lineno
        for statement in ast.parse(text).body
        if isinstance(statement, ast.Assign) and ast.unparse(statement.targets[0]) == 'model'
    ]
    if len(lines) < 2 or '_base_' in text:
        return
    model: ConfigData = {}
    changes = [Config.fromstring('\n'.join(text.split('\n')[:line]), '.py').model for line in lines[:-1]]
    for change in (*changes, cfg.model):
        if 'classifier' in model and not change.keys() & {'type', 'classifier'}:
            change = {'classifier': change}
        model = _changed(model, change)
    cfg.model = ConfigDict(model)


def _changed(value: Any, change: Any) -> Any:
    """A part with a ``type`` replaces the old one, so that a new loss does not keep the old one's arguments."""
    if not isinstance(change, Mapping):
        return change
    if not isinstance(value, Mapping) or 'type' in change or change.get('_delete_'):
        value = {}
    return {**value, **{key: _changed(value.get(key), item) for key, item in change.items() if key != '_delete_'}}


def project_of(cfg: Config) -> str | None:
    """``'mmaction'``, ``'mmseg'`` or ``'mmdet'`` for a config of that project, and None for one of MMPretrain."""
    return cfg.default_scope if cfg.get('default_scope') in PROJECTS else None


def plain(value: Any) -> Any:
    """Convert to lists, dicts and scalars. A class becomes its name, and anything else is refused."""
    if isinstance(value, Mapping):
        return {key: plain(item) for key, item in value.items()}
    if isinstance(value, tuple):
        return tuple(map(plain, value))
    if isinstance(value, list):
        return list(map(plain, value))
    if isinstance(value, np.ndarray | np.generic):
        return value.tolist()
    if isinstance(value, type):
        return type_name(value)
    if isinstance(value, Path):
        return str(value)
    if isinstance(value, Hierarchy):
        return value.to_dict()
    if value is None or isinstance(value, str | int | float):
        return value
    raise HclError(f'{type(value).__name__} is not plain data.')


def innermost(dataset: ConfigLike) -> Any:
    """The config of the data set inside any wrappers."""
    while 'pipeline' not in dataset and 'CachedFeatureDataset' not in str(dataset.get('type')):
        inner = dataset.get('dataset') or next(iter(dataset.get('datasets', ())), None)
        if inner is None:
            break
        dataset = inner
    return dataset


def classifier_of(cfg: Config) -> Any:
    """The config of the classifier, inside any ``MultiViewClassifier``."""
    if 'model' not in cfg:
        raise HclError(f'{cfg.filename}: has no model. Give a whole training config.')
    return cfg.model.get('classifier', cfg.model)


def as_list(value: Any) -> list:
    """Hooks or metrics, which a config may give as one, several or none.

    Args:
        value: None, one config, a sequence of them, or an evaluator's config with ``metrics``.
    """
    if isinstance(value, Mapping) and 'metrics' in value:
        value = value['metrics']
    if value is None:
        return []
    if isinstance(value, Mapping):
        return [value]
    return list(value)


def is_type(config: ConfigLike, *names: str) -> bool:
    """Whether a config's ``type``, a string with or without a scope or a class, has one of the names.

    Args:
        *names: Class names, without a scope.
    """
    kind = config.get('type')
    if isinstance(kind, type):
        return kind.__name__ in names
    return str(kind).rpartition('.')[2] in names


def losses_of(head: ConfigLike) -> list[Any]:
    """The configs of a head's loss and of those inside it."""
    losses = [head['loss']] if head.get('loss') else []
    for loss in losses:  # grows
        losses += [value for value in loss.values() if isinstance(value, Mapping) and 'type' in value]
    return losses
