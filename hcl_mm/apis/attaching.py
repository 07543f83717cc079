"""Adding HCL to a config that a user already has."""

import copy
from collections.abc import Mapping
from importlib import import_module
from pathlib import Path
from typing import Any

from mmengine.config import Config
from mmengine.registry import DefaultScope

from hcl_mm import compat
from hcl_mm.adapters.base import MatchedHeads
from hcl_mm.difficulty.factors import PAPER_FACTORS
from hcl_mm.engine.config import as_list, classifier_of, innermost, is_type, load_config, losses_of, project_of
from hcl_mm.engine.inheriting import write_child
from hcl_mm.engine.runner import runner_class
from hcl_mm.engine.type_names import typed_parts
from hcl_mm.errors import HclError, listing, warn
from hcl_mm.formats.classes import read_classes
from hcl_mm.hierarchy import LabelSpace, as_hierarchy
from hcl_mm.hierarchy.outputs import output_names
from hcl_mm.io.paths import config_path, existing_file
from hcl_mm.lexicon.norms import default_norms_path
from hcl_mm.registry import adapter_of
from hcl_mm.type_aliases import ConfigData, Overrides, ReadingOptions

_COMMENT = "Written by hcl-mm attach. A list replaces its base's, so the base's hooks and metrics stand here again."


def attach(
    config: str | Path,
    hierarchy: str | Path,
    out: str | Path,
    classes: str | Path | None = None,
    force: bool = False,
    reading: ReadingOptions | None = None,
    options: Overrides | None = None,
    difficulty: bool = False,
    inner_labels: str | None = None,
) -> LabelSpace:
    """Write a config that inherits from ``config``, and adds HCL and the hierarchical metrics.

    A base from a package is named by its real path, so that MMEngine reads it without ``pkg_resources``.

    Args:
        config: A config file, or ``PACKAGE::folder/config.py``, where the package is ``mmpretrain``, ``mmdet``,
            ``mmseg`` or ``mmaction``.
        hierarchy: The taxonomy file.
        out: The config to write. It is in MMEngine's pure Python style if ``config`` is.
        classes: A file that names each output's node, in order. Needed if the data set's class names repeat or are
            missing.
        force: Replace ``out`` if it is there.
        reading: How to read the taxonomy, where its content is misread. The keys are the names of the command's flags,
            such as ``parent_column`` and ``encoding``.
        options: Changes to the config by dotted key. They are applied first, and are written into the new config.
        difficulty: Also weight a classifier's or a segmenter's own loss by each class's difficulty, which is measured
            before training.
        inner_labels: For a segmenter with classes that lie above others, as ``shoes`` does above ``boots``. By default
            it is ``'unknown'``: their pixels train the classes below, and they are never predicted. ``'class'`` keeps
            them as classes of their own.

    Returns:
        How the head's classes fit the taxonomy.
    """
    cfg = load_config(config, options)
    if Path(out).resolve() == config_path(config).resolve():
        raise HclError(f'{out}: the new config inherits from this one, so it needs another name.')
    runner_class(cfg)  # refuses what could not be trained
    files: ConfigData = {'hierarchy': _taxonomy(hierarchy, reading or {})}
    if classes:
        files['classes'] = _absolute(classes)
    hooks = [hook for hook in as_list(cfg.get('custom_hooks')) if not is_type(hook, 'BindingHook')]
    project = project_of(cfg)
    if inner_labels and project != 'mmseg':
        raise HclError(f'{config}: attach takes --inner-labels for the masks of MMSegmentation alone. Drop it.')
    if project:
        if difficulty and project != 'mmseg':
            raise HclError(
                f'{config}: --difficulty is for classifiers and segmenters, and this is of {project}. Drop it.'
            )
        arguments = files | ({'inner_labels': inner_labels or 'unknown'} if project == 'mmseg' else {})
        matched = _match_project(copy.deepcopy(cfg), project, arguments, str(config))  # building changes a config
        space = matched.space
        hooks.append(dict(type=f'hcl_mm.{project}.CurriculumHook', **(arguments if matched.coarse else files)))
        if difficulty:
            factors = [name for name in PAPER_FACTORS if name != 'semantic' or default_norms_path().exists()]
            hooks.append(dict(type='hcl_mm.mmseg.DifficultyHook', factors=factors))
        if matched.coarse:
            _score_coarse_masks(cfg, [space.classes[index] for index in matched.coarse], str(config))
        metric_types = [f'{project}.HierarchicalMetric']
    else:
        space = _add_loss(cfg, files, str(config), difficulty)
        hooks.append(dict(type='hcl_mm.CurriculumHook'))
        if difficulty and not any(is_type(hook, 'DifficultyHook') for hook in hooks):
            hooks.append(dict(type='hcl_mm.DifficultyHook', factors=['frequency', 'cooccurrence']))
        metric_types = ['HierarchicalMetric']
        if space.activation == 'softmax':
            metric_types.append('OperatingMetric')
    cfg.custom_hooks = hooks
    for name in ('val_evaluator', 'test_evaluator'):
        _add_metrics(cfg, name, metric_types, str(config))
    write_child(cfg, config, out, _COMMENT, force)
    return space


def _add_metrics(cfg: Config, name: str, metric_types: list[str], config: str) -> None:
    evaluator = cfg.get(name)
    if isinstance(evaluator, Mapping) and 'metrics' in evaluator and evaluator.get('type', 'Evaluator') != 'Evaluator':
        warn(f'{config}: its {name} is a {evaluator["type"]}, so no hierarchical metric was added to it.')
        return
    metrics = as_list(evaluator)
    if not metrics or any(metric.get('format_only') for metric in metrics):  # such data has no labels
        return
    missing = [kind for kind in metric_types if not any(is_type(metric, kind.split('.')[-1]) for metric in metrics)]
    if missing:
        cfg[name] = [*metrics, *(dict(type=f'hcl_mm.{kind}') for kind in missing)]


def _score_coarse_masks(cfg: Config, names: list[str], config: str) -> None:
    warn(
        f'{config}: other classes lie below {listing(names)}. Their pixels will train those classes, and they will '
        'never be predicted. If they are classes of their own, attach with --inner-labels class.'
    )
    for part in typed_parts([cfg.get('val_evaluator'), cfg.get('test_evaluator')]):
        if is_type(part, 'IoUMetric') and not part.get('format_only'):
            part['type'] = 'hcl_mm.mmseg.IoUMetric'


def _match_project(cfg: Config, project: str, arguments: ConfigData, config: str) -> MatchedHeads:
    """Build the model, and fit it as the project's hook will."""
    if any(is_type(hook, 'CurriculumHook') for hook in as_list(cfg.get('custom_hooks'))):
        raise HclError(f'{config}: has HCL already. Attach to the config that it inherits from.')
    hook = adapter_of(project).CurriculumHook(**arguments)
    registry = import_module(f'{project}.registry')
    with DefaultScope.overwrite_default_scope(project):
        part_classes = [registry.MODELS.get(part['type']) for part in typed_parts(cfg.get('model'))]
        hook.check_classes([kind for kind in part_classes if isinstance(kind, type)], config)  # building may download
        names = _class_names(cfg, registry.DATASETS, 'classes' in arguments, config)
        return hook.fit(registry.MODELS.build(classifier_of(cfg)), names, config)


def _add_loss(cfg: Config, files: ConfigData, config: str, difficulty: bool) -> LabelSpace:
    """Give a classifier's head the loss, and say how the head fits the taxonomy."""
    compat.import_models()
    from mmpretrain.models import BaseClassifier, ClsHead, MultiLabelClsHead
    from mmpretrain.registry import DATASETS, MODELS

    from hcl_mm.models import HierarchicalClsHead

    model_type = classifier_of(cfg).get('type')
    model_class = MODELS.get(model_type) if model_type else None
    # MMPretrain registers a placeholder for each model that lacks a library.
    is_stock = not isinstance(model_class, type) or model_class.__module__.startswith('mmpretrain.')
    if is_stock and not (isinstance(model_class, type) and issubclass(model_class, BaseClassifier)):
        raise HclError(
            f'{config}: its model, {model_type}, is no ImageClassifier, so it has no class scores for HCL to train. '
            'Attach to a config that classifies.'
        )
    head = classifier_of(cfg).get('head') or {}
    head_class = MODELS.get(head['type']) if 'type' in head else None
    if not (isinstance(head_class, type) and issubclass(head_class, ClsHead | MultiLabelClsHead)):
        raise HclError(f'{config}: its head, {head.get("type")}, is no ClsHead or MultiLabelClsHead. Use one of those.')
    if is_type(head, 'LeViTClsHead', 'EfficientFormerClsHead') and head.get('distillation', True):
        raise HclError(
            f'{config}: MMPretrain cannot train a {head["type"]} with distillation. Add --cfg-options '
            'model.head.distillation=False.'
        )
    activation = 'sigmoid' if issubclass(head_class, MultiLabelClsHead) else 'softmax'
    per_node = issubclass(head_class, HierarchicalClsHead)
    default_loss = dict(type='CrossEntropyLoss', use_sigmoid=activation == 'sigmoid')
    if per_node:
        default_loss = dict(type='hcl_mm.BCELoss')
    original_loss = head.get('loss') or default_loss
    if is_type(original_loss, 'HierarchicalCurriculumLoss'):
        raise HclError(f'{config}: has HCL already. Attach to the config that it inherits from.')
    tree = as_hierarchy(files['hierarchy'])
    classes = files.get('classes')
    if per_node:
        space = LabelSpace(tree, tree.names, activation)
    else:
        with DefaultScope.overwrite_default_scope('mmpretrain'):
            from_data = _class_names(copy.deepcopy(cfg), DATASETS, bool(classes), config)
        names = output_names(classes, from_data, tree)
        if names is None:
            raise HclError(f'{config}: its training data has no class names. List them in order with --classes FILE.')
        if head.get('num_classes', len(names)) != len(names):
            raise HclError(
                f'{config}: the head has {head["num_classes"]} outputs for {len(names)} classes. Make them agree.'
            )
        space = LabelSpace.fit(tree, names, activation, classes or f'the classes of {config}')
    loss: ConfigData = dict(type='hcl_mm.HierarchicalCurriculumLoss', **files, activation=activation)
    if difficulty and not any(is_type(part, 'DifficultyWeightedLoss') for part in losses_of(head)):
        original_loss = dict(type='hcl_mm.DifficultyWeightedLoss', base_loss=original_loss)
        if activation == 'sigmoid':  # HCL weights its nodes too, as a sample may have several classes
            loss['base_loss'] = dict(type='hcl_mm.DifficultyWeightedLoss')
    loss['base_loss' if per_node else 'head_loss'] = original_loss
    head['loss'] = loss
    return space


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
        return read_classes(names, unique=False) if names else None
    except (OSError, AssertionError, HclError) as error:
        if has_class_file:
            return None
        raise HclError(f'{config}: its class names could not be read ({error}). Give --classes FILE.') from None


def _taxonomy(path: str | Path, reading: ReadingOptions) -> Any:
    """The config's ``hierarchy``: the file, with how to read it where that was given."""
    return {'file': _absolute(path), **reading} if reading else _absolute(path)


def _absolute(path: str | Path) -> str:
    return str(existing_file(path).absolute())
