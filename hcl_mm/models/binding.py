"""What a loss or a metric needs to know about the head and the data, and cannot see for itself."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from mmpretrain.models import ClsHead, MultiLabelClsHead
from torch import nn

from hcl_mm.datasets.describe import describe, own_data
from hcl_mm.difficulty import DifficultyWeights
from hcl_mm.errors import HclError, quote
from hcl_mm.hierarchy import Hierarchy, LabelSpace
from hcl_mm.hierarchy.imagenet import unique_imagenet_names
from hcl_mm.hierarchy.labelled import Labelled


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
    """

    classes: tuple[str, ...]
    activation: str
    hierarchy: Hierarchy | None = None
    dataset: Any = None
    label_classes: tuple[str, ...] | None = None
    difficulty: DifficultyWeights | None = None
    closed: bool = False
    scores_by_loss: bool = False

    @cached_property
    def space(self) -> LabelSpace:
        """The hierarchy fitted to the outputs. Without one, every class is at the top."""
        return LabelSpace.fit(self.hierarchy or Hierarchy.flat(self.classes), self.classes, self.activation)

    @cached_property
    def data(self) -> Labelled:
        """The data set's samples, with closed labels over the nodes of :attr:`space`."""
        if self.dataset is None:
            raise HclError("This needs the training data. Add custom_hooks = [dict(type='hcl_mm.BindingHook')].")
        data = describe(self.dataset, self.label_classes or self.classes)
        return data.over(self.space.hierarchy, self.label_nodes(self.space))

    def label_nodes(self, space: LabelSpace) -> list[int]:
        """The node in ``space`` of each of the data set's labels."""
        if self.label_classes is None:
            return list(range(len(self.classes)))
        data = own_data(self.dataset)
        return space.nodes_of(self.label_classes, f'the classes of {data.source if data else "the data set"}')


def find_head(model: nn.Module) -> Any:
    """A classifier's one head, or None."""
    heads = [module for module in model.modules() if isinstance(module, ClsHead | MultiLabelClsHead)]
    return heads[0] if len(heads) == 1 else None


def activation_of(head: nn.Module) -> str:
    """How a head turns its logits into scores."""
    return 'sigmoid' if isinstance(head, MultiLabelClsHead) else 'softmax'


def output_names(
    given: Sequence[str] | None, from_data: Sequence[str] | None, hierarchy: Hierarchy | None = None
) -> tuple[str, ...] | None:
    """The outputs' names: the ``classes`` that a config gave, which rename the data set's in order, or else those."""
    if given is None:
        return None if from_data is None else unique_imagenet_names(from_data, hierarchy)
    if from_data is not None and len(given) != len(from_data):
        raise HclError(
            f'classes= lists {len(given)} names for the {len(from_data)} classes of the data. List them all.'
        )
    if from_data is not None and sorted(given) == sorted(from_data):
        check_same_classes(given, from_data, 'classes=', 'the data set', 'Remove classes=, or put it in that order.')
    return tuple(given)


def check_same_classes(first: Sequence[str], second: Sequence[str], one: str, other: str, cure: str) -> None:
    """Refuse two class lists that differ, by their first difference; ``one`` and ``other`` say whose they are."""
    if len(first) != len(second):
        raise HclError(f'{one} has {len(first)} classes, and {other} has {len(second)}. {cure}')
    for index, (a, b) in enumerate(zip(first, second)):
        if a != b:
            raise HclError(f'{one} has {quote(a)} as class {index}, where {other} has {quote(b)}. {cure}')
