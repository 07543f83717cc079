"""Adding HCL to a config that a user already has."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from mmengine.config import Config
from mmpretrain.models import ClsHead, MultiLabelClsHead
from mmpretrain.registry import DATASETS, MODELS

from hcl_mm.apis.config_text import write_config
from hcl_mm.datasets.describe import build_dataset, classes_of
from hcl_mm.engine.checkpoint import innermost, plain
from hcl_mm.engine.config import as_list, classifier_of, is_type, load_config
from hcl_mm.errors import HclError
from hcl_mm.formats.classes import as_classes, read_classes
from hcl_mm.hierarchy import Hierarchy, LabelSpace
from hcl_mm.io.paths import config_path, existing_file
from hcl_mm.models import HierarchicalClsHead
from hcl_mm.models.binding import output_names


def attach(
    config: str | Path, hierarchy: str | Path, out: str | Path, classes: str | Path | None = None, force: bool = False
) -> LabelSpace:
    """Write a config that inherits from ``config``, and adds the loss, the hook and the metric.

    Args:
        config: A file, or ``mmpretrain::folder/config.py``.
        hierarchy: The taxonomy file.
        out: The new config.
        classes: A file with the node of each output in order, where the data set's names repeat or are missing.
        force: Replace ``out`` if it is there.

    Returns:
        How the head's classes fit the taxonomy.
    """
    source, cfg = config_path(config), load_config(config)
    if Path(out).resolve() == source.resolve():
        raise HclError(f'{out}: the new config inherits from this one, so it needs another name.')
    if Config._is_lazy_import(str(source)):
        raise HclError(
            f'{config}: is a pure-Python config, which _base_ cannot inherit. Add the lines of the README to it.'
        )
    head = classifier_of(cfg).get('head') or {}
    kind = MODELS.get(head['type']) if 'type' in head else None
    if not (isinstance(kind, type) and issubclass(kind, ClsHead | MultiLabelClsHead)):
        raise HclError(f'{config}: its head, {head.get("type")}, is no ClsHead or MultiLabelClsHead. Use one of those.')
    activation, per_node = (
        'sigmoid' if issubclass(kind, MultiLabelClsHead) else 'softmax',
        issubclass(kind, HierarchicalClsHead),
    )
    default = dict(type='CrossEntropyLoss', use_sigmoid=activation == 'sigmoid')
    own = _unscoped(head.get('loss') or (dict(type='hcl_mm.BCELoss') if per_node else default))
    if is_type(own, 'HierarchicalCurriculumLoss'):
        raise HclError(f'{config}: has HCL already. Attach to the config that it inherits from.')
    tree = Hierarchy.from_file(hierarchy)
    space = (
        LabelSpace(tree, tree.names, activation)
        if per_node
        else _fit(cfg, head, tree, classes, activation, str(config))
    )

    loss = dict(
        _delete_=True, type='hcl_mm.HierarchicalCurriculumLoss', hierarchy=_absolute(hierarchy), activation=activation
    )
    loss |= {'classes': _absolute(classes)} if classes else {}
    model: dict[str, Any] = dict(head=dict(loss=loss | {'base_loss' if per_node else 'head_loss': own}))
    hooks = [_unscoped(hook) for hook in as_list(cfg.get('custom_hooks')) if not is_type(hook, 'BindingHook')]
    is_packaged = str(config).startswith('mmpretrain::')
    variables = {
        '_base_': [str(config) if is_packaged else os.path.relpath(source.resolve(), Path(out).resolve().parent)],
        'model': dict(classifier=model) if 'classifier' in cfg.model else model,
        'custom_hooks': [*hooks, dict(type='hcl_mm.CurriculumHook')],
    }
    for name in ('val_evaluator', 'test_evaluator'):
        metrics = list(map(_unscoped, as_list(cfg.get(name))))
        if metrics and not any(is_type(metric, 'HierarchicalMetric') for metric in metrics):
            variables[name] = [*metrics, dict(type='hcl_mm.HierarchicalMetric')]
    comment = (
        "HCL on top of the base config. A list replaces its base's, so the base's hooks and metrics stand here again."
    )
    write_config(out, comment, variables, force)
    return space


def _fit(
    cfg: Config, head: Any, tree: Hierarchy, classes: str | Path | None, activation: str, config: str
) -> LabelSpace:
    given = None if classes is None else read_classes(classes)
    try:
        from_data = _class_names(innermost((cfg.get('train_dataloader') or {}).get('dataset') or {}))
    except (OSError, AssertionError, HclError) as error:
        if given is None:
            raise HclError(f'{config}: its class names could not be read ({error}). Give --classes FILE.') from None
        from_data = None
    names = output_names(given, from_data, tree)
    if names is None:
        raise HclError(f'{config}: its training data has no class names. List them in order with --classes FILE.')
    if head.get('num_classes', len(names)) != len(names):
        raise HclError(
            f'{config}: the head has {head["num_classes"]} outputs for {len(names)} classes. Make them agree.'
        )
    return LabelSpace.fit(tree, names, activation, str(classes or f'the classes of {config}'))


def _class_names(dataset: Mapping[str, Any]) -> tuple[str, ...] | None:
    """From the config or the data set's class where they say, so that the data itself need not be there."""
    if 'type' not in dataset:
        return None
    stated = (dataset.get('metainfo') or {}).get('classes') or dataset.get('classes')
    stated = stated or getattr(DATASETS.get(dataset['type']), 'METAINFO', {}).get('classes')
    return as_classes(stated, unique=False) if stated else classes_of(build_dataset({**dataset, 'pipeline': []}))


def _absolute(path: str | Path) -> str:
    return str(existing_file(path).absolute())


def _unscoped(config: Any) -> Any:
    """Plain data, without the marks that inheriting from ``mmpretrain::`` leaves."""
    if isinstance(config, Mapping):
        return {key: _unscoped(value) for key, value in config.items() if (key, value) != ('_scope_', 'mmpretrain')}
    return plain(config)
