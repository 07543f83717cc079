"""Adding HCL to a config that a user already has."""

import os
from collections.abc import Mapping
from importlib import import_module
from pathlib import Path
from typing import Any

from mmengine.config import Config
from mmengine.registry import DefaultScope

from hcl_mm import compat
from hcl_mm.engine.config import as_list, classifier_of, innermost, is_type, load_config, plain, project_of
from hcl_mm.errors import HclError, warn
from hcl_mm.formats.classes import as_classes
from hcl_mm.hierarchy import LabelSpace, as_hierarchy
from hcl_mm.hierarchy.outputs import output_names
from hcl_mm.io.config_text import write_config
from hcl_mm.io.paths import config_path, existing_file
from hcl_mm.registry import adapter_of


def attach(
    config: str | Path,
    hierarchy: str | Path,
    out: str | Path,
    classes: str | Path | None = None,
    force: bool = False,
    reading: Mapping[str, Any] | None = None,
) -> LabelSpace:
    """Write a config that inherits from ``config``, and adds HCL and the hierarchical metrics.

    Args:
        config: A file, or ``PACKAGE::folder/config.py``, of ``mmpretrain``, ``mmdet``, ``mmseg`` or ``mmaction``.
        hierarchy: The taxonomy file.
        out: The new config.
        classes: A file with the node of each output in order, where the data set's names repeat or are missing.
        force: Replace ``out`` if it is there.
        reading: Overrules how the taxonomy is read, as for :meth:`Hierarchy.from_file`; and its ``encoding``.

    Returns:
        How the head's classes fit the taxonomy.
    """
    source = config_path(config).resolve()
    cfg = load_config(config)
    if Path(out).resolve() == source:
        raise HclError(f'{out}: the new config inherits from this one, so it needs another name.')
    if Config._is_lazy_import(str(source)):
        raise HclError(
            f'{config}: is a pure-Python config, which _base_ cannot inherit. Add the lines of the README to it.'
        )
    files: dict[str, Any] = {'hierarchy': _taxonomy(hierarchy, reading or {})}
    if classes:
        files['classes'] = _absolute(classes)
    # MMEngine by itself finds a package's configs through pkg_resources, which setuptools no longer has.
    base = str(source) if '::' in str(config) else os.path.relpath(source, Path(out).resolve().parent)
    variables: dict[str, Any] = {'_base_': [base]}
    if project := project_of(cfg):
        space = _fit_project(cfg, project, files, str(config))
        hook = dict(type=f'hcl_mm.{project}.CurriculumHook', **files)
        metric_types = [f'{project}.HierarchicalMetric']
    else:
        space, variables['model'] = _with_loss(cfg, files, str(config))
        hook = dict(type='hcl_mm.CurriculumHook')
        metric_types = ['HierarchicalMetric']
        if space.activation == 'softmax':
            metric_types.append('OperatingMetric')
    hooks = [
        _unscoped(config_hook)
        for config_hook in as_list(cfg.get('custom_hooks'))
        if not is_type(config_hook, 'BindingHook')
    ]
    variables['custom_hooks'] = [*hooks, hook]
    for name in ('val_evaluator', 'test_evaluator'):
        evaluator = cfg.get(name)
        metrics = list(map(_unscoped, as_list(evaluator)))
        missing_types = [
            kind for kind in metric_types if not any(is_type(metric, kind.split('.')[-1]) for metric in metrics)
        ]
        if (
            isinstance(evaluator, Mapping)
            and 'metrics' in evaluator
            and evaluator.get('type', 'Evaluator') != 'Evaluator'
        ):
            warn(f'{config}: its {name} is a {evaluator["type"]}, so no hierarchical metric was added to it.')
        elif metrics and missing_types and not any(metric.get('format_only') for metric in metrics):
            # A format_only evaluator is passed over, as its data has no labels.
            variables[name] = [*metrics, *(dict(type=f'hcl_mm.{kind}') for kind in missing_types)]
    comment = (
        "HCL on top of the base config. A list replaces its base's, so the base's hooks and metrics stand here again."
    )
    write_config(out, comment, variables, force)
    return space


def _fit_project(cfg: Config, project: str, files: dict[str, Any], config: str) -> LabelSpace:
    """Build the model, and fit it as the project's hook will."""
    if any(is_type(hook, 'CurriculumHook') for hook in as_list(cfg.get('custom_hooks'))):
        raise HclError(f'{config}: has HCL already. Attach to the config that it inherits from.')
    hook = adapter_of(project).CurriculumHook(**files)
    registry = import_module(f'{project}.registry')
    with DefaultScope.overwrite_default_scope(project):
        names = _class_names(cfg, registry.DATASETS, 'classes' in files, config)
        return hook.fit(registry.MODELS.build(classifier_of(cfg)), names, config).space


def _with_loss(cfg: Config, files: dict[str, Any], config: str) -> tuple[LabelSpace, dict[str, Any]]:
    """How a classifier's head fits, and the change to ``model`` that gives it the loss."""
    compat.import_models()
    from mmpretrain.models import ClsHead, MultiLabelClsHead
    from mmpretrain.registry import DATASETS, MODELS

    from hcl_mm.models import HierarchicalClsHead

    head = classifier_of(cfg).get('head') or {}
    head_class = MODELS.get(head['type']) if 'type' in head else None
    if not (isinstance(head_class, type) and issubclass(head_class, ClsHead | MultiLabelClsHead)):
        raise HclError(f'{config}: its head, {head.get("type")}, is no ClsHead or MultiLabelClsHead. Use one of those.')
    activation = 'sigmoid' if issubclass(head_class, MultiLabelClsHead) else 'softmax'
    per_node = issubclass(head_class, HierarchicalClsHead)
    default_loss = dict(type='CrossEntropyLoss', use_sigmoid=activation == 'sigmoid')
    if per_node:
        default_loss = dict(type='hcl_mm.BCELoss')
    original_loss = _unscoped(head.get('loss') or default_loss)
    if is_type(original_loss, 'HierarchicalCurriculumLoss'):
        raise HclError(f'{config}: has HCL already. Attach to the config that it inherits from.')
    tree = as_hierarchy(files['hierarchy'])
    classes = files.get('classes')
    if per_node:
        space = LabelSpace(tree, tree.names, activation)
    else:
        with DefaultScope.overwrite_default_scope('mmpretrain'):
            from_data = _class_names(cfg, DATASETS, bool(classes), config)
        names = output_names(classes, from_data, tree)
        if names is None:
            raise HclError(f'{config}: its training data has no class names. List them in order with --classes FILE.')
        if head.get('num_classes', len(names)) != len(names):
            raise HclError(
                f'{config}: the head has {head["num_classes"]} outputs for {len(names)} classes. Make them agree.'
            )
        space = LabelSpace.fit(tree, names, activation, classes or f'the classes of {config}')
    loss = dict(_delete_=True, type='hcl_mm.HierarchicalCurriculumLoss', **files, activation=activation)
    loss['base_loss' if per_node else 'head_loss'] = original_loss
    model: dict[str, Any] = dict(head=dict(loss=loss))
    if 'classifier' in cfg.model:
        model = dict(classifier=model)
    return space, model


def _class_names(cfg: Config, datasets: Any, has_class_file: bool, config: str) -> tuple[str, ...] | None:
    """From the config or the data set's class where they say, so that the data itself need not be there."""
    dataset = innermost((cfg.get('train_dataloader') or {}).get('dataset') or {})
    if is_type(dataset, 'MultiImageMixDataset'):  # a wrapper with a pipeline of its own
        dataset = innermost(dataset['dataset'])
    if 'type' not in dataset:
        return None
    try:
        dataset_class = datasets.get(dataset['type'])
        # Feature rows have no pipeline, and their classes= need not be the outputs.
        if hasattr(dataset_class, 'outputs'):
            return datasets.build(dataset).metainfo['classes']
        names = (dataset.get('metainfo') or {}).get('classes') or dataset.get('classes')
        names = names or getattr(dataset_class, 'METAINFO', {}).get('classes')
        names = names or datasets.build({**dataset, 'pipeline': []}).metainfo.get('classes')
        return as_classes(names, unique=False) if names else None
    except (OSError, AssertionError, HclError) as error:
        if has_class_file:
            return None
        raise HclError(f'{config}: its class names could not be read ({error}). Give --classes FILE.') from None


def _taxonomy(path: str | Path, reading: Mapping[str, Any]) -> Any:
    """The config's ``hierarchy``: the file, with how to read it where that was given."""
    return {'file': _absolute(path), **reading} if reading else _absolute(path)


def _absolute(path: str | Path) -> str:
    return str(existing_file(path).absolute())


def _unscoped(config: Any) -> Any:
    """Plain data, without the marks that inheriting from ``mmpretrain::`` leaves."""
    if isinstance(config, Mapping):
        return {key: _unscoped(value) for key, value in config.items() if (key, value) != ('_scope_', 'mmpretrain')}
    return plain(config)
