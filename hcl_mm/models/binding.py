"""What a loss or a metric needs to know about the head and the data, and the one place that finds it out."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Protocol

import numpy as np
from mmpretrain.models import ClsHead, MultiLabelClsHead
from torch import nn

from hcl_mm.datasets.describe import DatasetClasses, describe, samples_of
from hcl_mm.difficulty import DifficultyWeights
from hcl_mm.errors import HclError, listing
from hcl_mm.hierarchy import Hierarchy, LabelSpace, as_hierarchy
from hcl_mm.hierarchy.outputs import check_same_classes as check_same_classes
from hcl_mm.hierarchy.outputs import output_names
from hcl_mm.hierarchy.space import ACTIVATIONS
from hcl_mm.io.paths import locate
from hcl_mm.nn.loss import Loss
from hcl_mm.samples import SampleTable
from hcl_mm.type_aliases import ConfigLike, Keywords, MetaInfo


class BindableHead(Protocol):
    """What makes a module a head. MMPretrain's need neither attribute, as their classes tell.

    A head may also have ``per_node = True``, if its outputs are the hierarchy's nodes and not the data's classes;
    ``bind(binding)``, which returns the binding for its losses; and ``inference_options()``, the changes to its config
    with which it predicts alone.
    """

    activation: str
    num_classes: int


@dataclass(frozen=True)
class Binding:
    """Given to each head, loss and metric that has a ``bind`` method, before a loop starts.

    Attributes:
        classes: The names of the head's outputs, in order.
        activation: ``'sigmoid'`` or ``'softmax'``.
        hierarchy: The hierarchy, wherever it was named; None if there is none.
        dataset: The loop's data set.
        label_classes: The names of the data set's labels, where they are not the outputs themselves.
        difficulty: The class difficulty, where it was measured for this run or stored in its checkpoint.
        closed: Whether the loss is sure to get valid targets that are closed under ancestors.
        scores_by_loss: Whether the head makes its scores as the loss asks, which ``HierarchicalClsHead`` does.
        curriculum: The arguments that a hook has for :class:`hcl_mm.nn.HCLoss`.
        trained_head: Where a checkpoint is scored and nothing is trained: the config of its head.
        unknown: Whether a target may be NaN, for unknown.
        counts: The training samples of each output, where the data set or the checkpoint tells.
    """

    classes: tuple[str, ...]
    activation: str
    hierarchy: Hierarchy | None = None
    dataset: Any = None
    label_classes: tuple[str, ...] | None = None
    difficulty: DifficultyWeights | None = None
    closed: bool = False
    scores_by_loss: bool = False
    curriculum: Keywords | None = None
    trained_head: ConfigLike | None = None
    unknown: bool = False
    counts: tuple[float, ...] | None = None

    @cached_property
    def space(self) -> LabelSpace:
        """The hierarchy fitted to the outputs. Without one, every class is at the top."""
        return LabelSpace.fit(self.hierarchy or Hierarchy.flat(self.classes), self.classes, self.activation)

    @cached_property
    def data(self) -> SampleTable:
        """The data set's samples, with closed labels over the nodes of :attr:`space`."""
        if self.dataset is None:
            raise HclError("This needs the training data. Add custom_hooks = [dict(type='hcl_mm.BindingHook')].")
        data = describe(self.dataset, self.label_classes or self.classes)
        return data.over(self.space.hierarchy, self.label_nodes(self.space))

    def count_samples(self) -> np.ndarray:
        """The data set's samples of each output."""
        if self.scores_by_loss or self.dataset is None:
            return self.data.counts()[: len(self.classes)]
        return describe(self.dataset, self.classes).counts()

    def label_nodes(self, space: LabelSpace) -> list[int]:
        """The node in ``space`` of each of the data set's labels."""
        if self.label_classes is None:
            return list(range(len(self.classes)))
        data = samples_of(self.dataset)
        hint = 'The model was made for other classes: give it data with its own, or train one on these.'
        return space.nodes_of(self.label_classes, f'the classes of {data.source if data else "the data set"}', hint)


def resolve(
    parts: Sequence[Any],
    about: DatasetClasses | MetaInfo,
    activation: str,
    outputs: int | None = None,
    per_node: bool = False,
    stored: Any = None,
    metrics: Sequence[Any] = (),
) -> Binding | None:
    """The outputs' names and the hierarchy, or None if nothing names the classes.

    Args:
        parts: The head and its losses, or their configs. The first that names ``hierarchy`` or ``classes`` decides.
        about: What the data set tells, which comes next.
        outputs: Their number, where it is known.
        per_node: Whether they are the hierarchy's nodes.
        stored: The ``StoredModel`` of a checkpoint, which comes next.
        metrics: They come last.
    """

    def setting(sources: Iterable[Any], name: str) -> Any:
        """The first value of an attribute. A file that is gone is passed over where a checkpoint holds its content."""
        for source in sources:
            value = getattr(source, name, None)
            if not value:
                continue
            file = value.get('file') if isinstance(value, Mapping) else value
            is_gone = stored and isinstance(file, str) and not locate(file).exists()
            if not is_gone:
                return value
        return None

    taxonomy = setting(parts, 'hierarchy') or about.get('hierarchy') or (stored and stored.hierarchy)
    taxonomy = taxonomy or setting(metrics, 'hierarchy')
    hierarchy = as_hierarchy(taxonomy) if taxonomy else None
    explicit_classes = None
    if not per_node:
        explicit_classes = setting(parts, 'classes') or setting(metrics, 'classes')
    label_classes = output_names(explicit_classes, about.get('classes'), hierarchy)
    classes = label_classes
    if stored is not None and per_node:  # the checkpoint's order of the nodes is kept, whatever the files' order
        check_same_hierarchy(stored, hierarchy)
        classes = stored.classes
        hierarchy = stored.hierarchy or hierarchy
    elif stored is not None and (
        classes is None or (not explicit_classes and about.get('classes') == stored.label_classes)
    ):
        classes = stored.classes
    elif hierarchy is not None and (per_node or (classes is None and outputs == len(hierarchy))):
        classes = hierarchy.names
    if classes is None:
        return None
    binding = Binding(classes, activation, hierarchy)
    if per_node:
        return replace(binding, label_classes=label_classes, scores_by_loss=True)
    return binding


def bind_all(module: Any, binding: Binding) -> None:
    """Give a binding to a module and all inside it, through any wrapper.

    Args:
        module: A model, head, loss or metric. If its ``bind`` returns None, it has bound its children itself.
    """
    if isinstance(module, Loss):
        module.unknown = binding.unknown
    child_binding = module.bind(binding) if hasattr(module, 'bind') else binding
    if child_binding is not None and isinstance(module, nn.Module):
        for child in module.children():
            bind_all(child, child_binding)


def find_head(model: nn.Module) -> Any:
    """A classifier's one :class:`BindableHead`, or None."""
    heads = [module for module in model.modules() if activation_of(module)]
    return heads[0] if len(heads) == 1 else None


def activation_of(module: nn.Module) -> str | None:
    """How a head turns its logits into scores; None for a module that is no head."""
    if getattr(module, 'activation', None) in ACTIVATIONS and hasattr(module, 'num_classes'):
        return str(module.activation)
    if isinstance(module, MultiLabelClsHead):
        return 'sigmoid'
    if isinstance(module, ClsHead):
        return 'softmax'
    return None


def check_same_hierarchy(stored: Any, hierarchy: Hierarchy | None) -> None:
    """Refuse a checkpoint that was trained on another hierarchy."""
    if not hierarchy or not stored.hierarchy:
        return
    different = hierarchy.differences(stored.hierarchy)
    if different:
        raise HclError(
            f'{stored.source}: was trained on another hierarchy than {hierarchy.source}; they differ at '
            f'{listing(different)}. Use the data and the taxonomy that it was trained with.'
        )
