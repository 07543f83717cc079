"""The layers that a stored head can hold. A model's file gives each by a registered name and plain numbers."""

from collections.abc import Callable, Sequence
from typing import Any, ClassVar, TypedDict, TypeVar

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from hcl_mm.errors import HclError, quote
from hcl_mm.functional.propagate import descendant_max
from hcl_mm.hierarchy import Hierarchy

LAYERS: dict[str, type['StoredLayer']] = {}
_Layer = TypeVar('_Layer', bound=type['StoredLayer'])
_TINY = 1e-6  # of a probability


class LayerRecord(TypedDict):
    """A layer's registered ``name``, and the ``arguments`` of its class."""

    name: str
    arguments: dict[str, Any]


class StoredLayer(nn.Module):
    """From ``(N, D)`` scaled features, dense or sparse, to ``(N, classes)`` logits.

    Args:
        **arguments: Those of the subclass, as plain data.
    """

    name: ClassVar[str]

    def __init__(self, **arguments: Any) -> None:
        super().__init__()
        self.record = LayerRecord(name=self.name, arguments=arguments)

    @property
    def example_count(self) -> int:
        """How many training samples' features it holds."""
        parts = [part for part in self.modules() if isinstance(part, StoredLayer) and part is not self]
        return max((part.example_count for part in parts), default=0)


def register_layer(name: str) -> Callable[[_Layer], _Layer]:
    """A class decorator that lets a model's file name a layer. The name and the arguments must then never change."""

    def register(layer: _Layer) -> _Layer:
        layer.name = name
        LAYERS[name] = layer
        return layer

    return register


def as_layer(record: LayerRecord | StoredLayer) -> StoredLayer:
    """A layer as it is; or from a record, one whose weights are still to be filled in."""
    if isinstance(record, StoredLayer):
        return record
    if record['name'] not in LAYERS:
        raise HclError(f'The model has a layer {quote(record["name"])}, which this version lacks. Upgrade hcl_mm.')
    return LAYERS[record['name']](**record['arguments'])


def as_logits(probs: Tensor, is_exclusive: bool, least: float = _TINY) -> Tensor:
    """The logits whose softmax or sigmoids are some estimates, which are first kept ``least`` away from 0 and 1."""
    probs = probs.clamp(least, 1 - least)
    return probs.log() if is_exclusive else (probs / (1 - probs)).log()


def as_probs(logits: Tensor, is_exclusive: bool) -> Tensor:
    """Their softmax or their sigmoids."""
    return logits.softmax(1) if is_exclusive else logits.sigmoid()


@register_layer('linear')
class LinearLayer(StoredLayer):
    """A weight for each feature and class, and a bias."""

    weight: Tensor
    bias: Tensor

    def __init__(self, width: int, outputs: int) -> None:
        super().__init__(width=width, outputs=outputs)
        self.register_buffer('weight', torch.zeros(outputs, width))
        self.register_buffer('bias', torch.zeros(outputs))

    def forward(self, features: Tensor) -> Tensor:
        return torch.addmm(self.bias, features, self.weight.T)


@register_layer('adjusted')
class AdjustedLayer(StoredLayer):
    """Another layer's logits, divided by a ``temperature``, plus a ``shift`` for each class."""

    temperature: Tensor
    shift: Tensor

    def __init__(self, inner: LayerRecord | StoredLayer, outputs: int) -> None:
        layer = as_layer(inner)
        super().__init__(inner=layer.record, outputs=outputs)
        self.inner = layer
        self.register_buffer('temperature', torch.ones(()))
        self.register_buffer('shift', torch.zeros(outputs))

    def forward(self, features: Tensor) -> Tensor:
        return self.inner(features) / self.temperature + self.shift


@register_layer('coherent')
class CoherentLayer(StoredLayer):
    """Raises each tag's logit to the highest below it. The outputs are the first nodes, whose ``parents`` it takes."""

    def __init__(self, inner: LayerRecord | StoredLayer, parents: Sequence[Sequence[int]]) -> None:
        layer = as_layer(inner)
        super().__init__(inner=layer.record, parents=[list(nodes) for nodes in parents])
        self.inner = layer
        self.hierarchy = Hierarchy([str(node) for node in range(len(parents))], parents)

    def forward(self, features: Tensor) -> Tensor:
        logits = self.inner(features)
        nodes = F.pad(logits, (0, len(self.hierarchy) - logits.shape[1]), value=-1e4)
        return descendant_max(nodes, self.hierarchy)[:, : logits.shape[1]]


@register_layer('ensemble')
class EnsembleLayer(StoredLayer):
    """The weighted mean of some layers' probabilities."""

    def __init__(
        self, members: Sequence[LayerRecord | StoredLayer], weights: Sequence[float], is_exclusive: bool
    ) -> None:
        layers = [as_layer(member) for member in members]
        super().__init__(members=[layer.record for layer in layers], weights=list(weights), is_exclusive=is_exclusive)
        self.members = nn.ModuleList(layers)
        self.weights = weights
        self.is_exclusive = is_exclusive

    def forward(self, features: Tensor) -> Tensor:
        parts = [as_probs(member(features), self.is_exclusive) for member in self.members]
        probs = torch.stack([weight * part for weight, part in zip(self.weights, parts)]).sum(0)
        return as_logits(probs, self.is_exclusive, 1e-12 if self.is_exclusive else _TINY)
