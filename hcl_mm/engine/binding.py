"""The binding step: find the class names and the hierarchy of a run, and check that its parts agree on them."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from mmengine.model import is_model_wrapper
from torch import nn

from hcl_mm.datasets.describe import about, classes_of, own_data
from hcl_mm.datasets.features import check_alike
from hcl_mm.engine.checkpoint import StoredModel
from hcl_mm.errors import HclError
from hcl_mm.models import Binding, BoundLoss
from hcl_mm.models.binding import activation_of, check_same_classes, find_head, resolve


def model_of(runner: Any) -> Any:
    """The model, without its distributed wrapper."""
    return runner.model.module if is_model_wrapper(runner.model) else runner.model


def bind_to(
    model: nn.Module, dataset: Any, metrics: Sequence[Any], stored: StoredModel | None = None
) -> Binding | None:
    """The binding of a model to a data set, or None for a model that has no single head or no class names."""
    head, losses = find_head(model), [module for module in model.modules() if isinstance(module, BoundLoss)]
    if head is None:
        if losses:
            raise HclError("hcl_mm's losses need a model with one head, a ClsHead or a MultiLabelClsHead.")
        return None
    outputs, per_node = getattr(head, 'num_classes', None), getattr(head, 'per_node', False)
    binding = resolve([head, *losses], about(dataset), str(activation_of(head)), outputs, per_node, stored, metrics)
    if binding is None and (losses or per_node):
        raise HclError('The data set has no class names. Give classes= to it, or to the loss.')
    if binding is not None and outputs not in (None, count := len(binding.classes)):
        what = f'nodes of {binding.hierarchy.source}' if binding.hierarchy and per_node else 'classes of the data'
        raise HclError(f'The head has {outputs} outputs for the {count} {what}. Set num_classes={count}.')
    return binding and replace(binding, dataset=dataset)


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
