"""The binding step: find the class names and the hierarchy of a run, and check that its parts agree on them."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from mmengine.model import is_model_wrapper
from torch import nn

from hcl_mm.datasets.describe import classes_of, hierarchy_of, own_data
from hcl_mm.datasets.features import check_alike
from hcl_mm.engine.checkpoint import StoredModel
from hcl_mm.errors import HclError, listing
from hcl_mm.formats.classes import as_classes
from hcl_mm.hierarchy import Hierarchy, as_hierarchy
from hcl_mm.io.paths import locate
from hcl_mm.models import Binding, BoundLoss, HierarchicalClsHead
from hcl_mm.models.binding import activation_of, check_same_classes, find_head, output_names


def model_of(runner: Any) -> Any:
    """The model, without its distributed wrapper."""
    return runner.model.module if is_model_wrapper(runner.model) else runner.model


def resolve(
    model: nn.Module, dataset: Any, metrics: Sequence[Any], stored: StoredModel | None = None
) -> Binding | None:
    """The binding of a model to a data set, or None for a model that has no single head or no class names.

    The hierarchy is the first that is named by the head, a loss, the data set, the checkpoint or a metric.
    """
    head = find_head(model)
    if head is None:
        if any(isinstance(module, BoundLoss) for module in model.modules()):
            raise HclError("hcl_mm's losses need a model with one head, a ClsHead or a MultiLabelClsHead.")
        return None
    parts = [module for module in head.modules() if isinstance(module, BoundLoss | HierarchicalClsHead)]
    hierarchy = _setting(parts, 'hierarchy', stored) or hierarchy_of(dataset) or (stored and stored.hierarchy)
    hierarchy = hierarchy or _setting(metrics, 'hierarchy', stored)
    hierarchy = as_hierarchy(hierarchy) if hierarchy else None
    from_data = classes_of(dataset)
    if isinstance(head, HierarchicalClsHead):
        binding = _over_nodes(hierarchy, from_data, stored)
    else:
        given = _setting(parts, 'classes', stored) or _setting(metrics, 'classes', stored)
        classes = output_names(as_classes(given) if given else None, from_data, hierarchy)
        if stored is not None and (classes is None or (not given and from_data == stored.label_classes)):
            classes = stored.classes
        if classes is None:
            return None
        binding = Binding(classes, activation_of(head), hierarchy)
    outputs = getattr(head, 'num_classes', len(binding.classes))
    if outputs != len(binding.classes):
        what = f'nodes of {hierarchy.source}' if hierarchy and binding.scores_by_loss else 'classes of the data'
        raise HclError(
            f'The head has {outputs} outputs for the {len(binding.classes)} {what}. '
            f'Set num_classes={len(binding.classes)}.'
        )
    return replace(binding, dataset=dataset)


def for_dataset(binding: Binding, dataset: Any) -> Binding:
    """The same model's binding to another split. Ours may list its classes differently; MMPretrain's heads' may not."""
    if dataset is binding.dataset:
        return binding
    first, second = own_data(binding.dataset), own_data(dataset)
    names, trained = classes_of(dataset), classes_of(binding.dataset)
    if first and second:
        check_alike(first, second)
    if binding.scores_by_loss:
        return replace(binding, dataset=dataset, label_classes=names)
    if names and trained:
        cure = 'Give both data sets the same classes=.'
        check_same_classes(
            names, trained, second.source if second else 'The evaluation data', 'the training data', cure
        )
    return replace(binding, dataset=dataset)


def _over_nodes(hierarchy: Hierarchy | None, from_data: tuple[str, ...] | None, stored: StoredModel | None) -> Binding:
    """For a head with a logit a node. A checkpoint's order of the nodes is kept, whatever the files' order."""
    if stored is not None:
        if hierarchy and stored.hierarchy and (different := hierarchy.differences(stored.hierarchy)):
            raise HclError(
                f'{stored.source}: was trained on another hierarchy than {hierarchy.source}; they differ at '
                f'{listing(different)}. Use the data and the taxonomy that it was trained with.'
            )
        classes, hierarchy = stored.classes, stored.hierarchy or hierarchy
    elif hierarchy or from_data:
        classes = hierarchy.names if hierarchy else from_data or ()
    else:
        raise HclError('HierarchicalClsHead has neither a hierarchy nor class names. Give the data set one of them.')
    return Binding(
        classes, 'sigmoid', hierarchy, label_classes=output_names(None, from_data, hierarchy), scores_by_loss=True
    )


def _setting(parts: Sequence[Any], name: str, stored: StoredModel | None) -> Any:
    """The first part's that has it. A file that is gone is passed over where a checkpoint holds its content."""
    for part in parts:
        value = getattr(part, name, None)
        if value is not None and not (stored and isinstance(value, str) and not locate(value).exists()):
            return value
    return None
