"""The binding step: find the class names and the hierarchy of a run, and check that its parts agree on them."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from torch import nn

from hcl_mm.checkpoint import StoredModel
from hcl_mm.datasets.describe import about, classes_of, has_unknown, samples_of
from hcl_mm.engine.runner import model_of as model_of
from hcl_mm.errors import HclError, listing, warn
from hcl_mm.models import Binding, BoundLoss
from hcl_mm.models.binding import activation_of, check_same_classes, find_head, resolve
from hcl_mm.nn.loss import Loss
from hcl_mm.samples.table import check_alike
from hcl_mm.type_aliases import Checkpoint

_COUNTED_SAMPLES = 200_000  # another project's data set gives its labels one by one, which takes seconds for so many


def bind_to(
    model: nn.Module, dataset: Any, metrics: Sequence[Any], stored: StoredModel | None = None
) -> Binding | None:
    """The binding of a model to a data set, or None for a model that has no single head or no class names.

    Args:
        metrics: The metrics or their configs, which may name the hierarchy and the classes.
    """
    head = find_head(model)
    losses = [module for module in model.modules() if isinstance(module, BoundLoss)]
    if head is None:
        if losses:
            raise HclError("hcl_mm's losses need a model with one head, a ClsHead or a MultiLabelClsHead.")
        return None
    outputs = getattr(head, 'num_classes', None)
    per_node = getattr(head, 'per_node', False)
    binding = resolve([head, *losses], about(dataset), str(activation_of(head)), outputs, per_node, stored, metrics)
    if binding is None and (losses or per_node):
        raise HclError('The data set has no class names. Give classes= to it, or to the loss.')
    if binding is None:
        return None
    count = len(binding.classes)
    if outputs not in (None, count):
        what = f'nodes of {binding.hierarchy.source}' if binding.hierarchy and per_node else 'classes of the data'
        raise HclError(f'The head has {outputs} outputs for the {count} {what}. Set num_classes={count}.')
    counts = stored.counts if stored else None
    return replace(binding, dataset=dataset, unknown=has_unknown(dataset), counts=counts)


def checked_for_training(binding: Binding, model: nn.Module) -> Binding:
    """Add each output's sample count, warn of empty classes, and refuse a loss that cannot take the labels."""
    if binding.unknown and not any(isinstance(module, Loss) for module in model.modules()):
        loss = 'hcl_mm.SoftmaxLoss' if binding.activation == 'softmax' else 'hcl_mm.BCELoss'
        raise HclError(f"Some training labels are unknown, which MMPretrain's losses cannot take. Use {loss}, or HCL.")
    is_ours = samples_of(binding.dataset) is not None
    if not is_ours and (not hasattr(binding.dataset, 'get_data_info') or len(binding.dataset) > _COUNTED_SAMPLES):
        return binding
    counts = binding.count_samples()
    if unseen := [name for name, count in zip(binding.classes, counts) if not count]:
        warn(
            f'{len(unseen)} of the {len(counts)} classes have no training sample, so the model cannot learn them: '
            f'{listing(unseen)}. Add samples, or check that each class is spelled and placed alike in every split.'
        )
    return replace(binding, counts=tuple(counts.tolist()))


def for_dataset(binding: Binding, dataset: Any) -> Binding:
    """The same model's binding to another split. Ours may list its classes differently; MMPretrain's heads' may not."""
    if dataset is binding.dataset:
        return binding
    binding = replace(binding, unknown=has_unknown(dataset))
    train_data = samples_of(binding.dataset)
    split_data = samples_of(dataset)
    names = classes_of(dataset)
    train_names = classes_of(binding.dataset)
    if train_data and split_data:
        check_alike(train_data, split_data)
    if binding.scores_by_loss:
        return replace(binding, dataset=dataset, label_classes=names)
    if names and train_names:
        hint = 'Give both data sets the same classes=.'
        check_same_classes(
            names, train_names, split_data.source if split_data else 'The evaluation data', 'the training data', hint
        )
    return replace(binding, dataset=dataset)


def stock_classes(checkpoint: Checkpoint) -> tuple[str, ...] | None:
    """The class names that MMPretrain itself keeps in a checkpoint."""
    names = (checkpoint.get('meta', {}).get('dataset_meta') or {}).get('classes')
    return None if names is None else tuple(map(str, names))


def check_trained_classes(
    source: str, binding: Binding, stored: StoredModel | None, stock_names: tuple[str, ...] | None, hint: str
) -> None:
    """Refuse a checkpoint unless it has the outputs' names, or was trained on data with the same names.

    Args:
        hint: The end of the message.
    """
    names = classes_of(binding.dataset)
    if stored is not None:
        if binding.scores_by_loss or not names or names != stored.label_classes:
            check_same_classes(stored.classes, binding.classes, source, 'this run', hint)
    elif stock_names and names and not binding.scores_by_loss:
        check_same_classes(stock_names, names, source, 'this data', hint)
