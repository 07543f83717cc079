"""A fitted head: from features to the classes' probabilities."""

from dataclasses import dataclass
from typing import Any, NamedTuple, NotRequired, TypedDict

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from hcl_mm.heads.layers import LayerRecord, StoredLayer, as_layer
from hcl_mm.heads.scaling import Scaling


class Linear(NamedTuple):
    """A linear layer: its ``(classes, D)`` weight and its ``(classes,)`` bias."""

    weight: Tensor
    bias: Tensor

    def __call__(self, features: Tensor) -> Tensor:
        return torch.addmm(self.bias, features, self.weight.T)


class HeadRecord(TypedDict):
    """:class:`HeadSettings` as checkpoints hold them."""

    widths: tuple[int, ...]
    normalises: bool
    columns: tuple[int, int]
    outputs: int
    activation: str
    examples: int
    has_names: bool
    layer: NotRequired[LayerRecord | None]


@dataclass(frozen=True)
class HeadSettings:
    """The shape of a head.

    Attributes:
        widths: Of the parts of the features.
        normalises: Whether the features are an encoder's; see :class:`Scaling`.
        columns: The start and the end of the features that the layer uses.
        outputs: The number of classes.
        activation: ``'softmax'`` or ``'sigmoid'``.
        examples: How many training samples' features it holds.
        has_names: Whether it holds the embeddings of the class names.
        layer: What turns the scaled features into logits.
    """

    widths: tuple[int, ...]
    normalises: bool
    columns: tuple[int, int]
    outputs: int
    activation: str
    examples: int = 0
    has_names: bool = False
    layer: LayerRecord | None = None

    def layer_record(self) -> LayerRecord:
        """Without a ``layer``, a head is an exemplar head if it holds examples, and else a linear one."""
        shape = dict(width=self.columns[1] - self.columns[0], outputs=self.outputs)
        if self.layer is None and self.examples:
            return LayerRecord(name='exemplars', arguments=shape | dict(examples=self.examples))
        return self.layer or LayerRecord(name='linear', arguments=shape)


class Head(nn.Module):
    """A scaling, a layer, and optionally what the class names say.

    Args:
        settings: Its shape.
        layer: A fitted one of that shape; by default one whose weights are still to be filled in.

    Attributes:
        has_samples: ``(classes,)`` booleans. A class without training samples is known by its name alone, if at all.
        names: ``(classes, width)``: times a sample's unit embedding, they give its logits by the names alone.
        name_weight: How much of those logits is added to the layer's.
    """

    has_samples: Tensor
    names: Tensor | None
    name_weight: Tensor

    def __init__(self, settings: HeadSettings, layer: StoredLayer | None = None) -> None:
        super().__init__()
        self.settings = settings
        self.scaling = Scaling(settings.widths, settings.normalises)
        self.layer: Any = as_layer(layer or settings.layer_record())
        names = torch.zeros(settings.outputs, settings.widths[0]) if settings.has_names else None
        self.register_buffer('has_samples', torch.ones(settings.outputs, dtype=torch.bool))
        self.register_buffer('names', names)
        self.register_buffer('name_weight', torch.zeros(()))
        self.eval().requires_grad_(False)

    @property
    def centre(self) -> Tensor:
        """The features of a typical training sample."""
        return self.scaling.centre

    def forward(self, features: Tensor) -> Tensor:
        """``(N, D)`` to ``(N, classes)`` probabilities."""
        scaled = self.scaling(features)
        logits = self.layer(scaled if scaled.is_sparse else scaled[:, slice(*self.settings.columns)])
        if self.settings.activation == 'sigmoid':
            return logits.sigmoid()
        by_names = None if self.names is None else name_logits(features, self.names)
        if by_names is not None:
            logits = logits + self.name_weight * by_names
        return class_probabilities(logits, self.has_samples, by_names)


def head_from_names(names: Tensor, widths: tuple[int, ...]) -> Head:
    """A head that has seen no sample, from ``names`` as in :class:`Head` and the widths of the features' parts."""
    head = Head(HeadSettings(widths, True, (0, 1), len(names), 'softmax', has_names=True))
    head.has_samples.fill_(False)
    head.names = names
    return head


def name_logits(features: Tensor, names: Tensor) -> Tensor:
    """``(N, classes)`` logits from the class names alone, which are compared with the features' first part."""
    return F.normalize(features[:, : names.shape[1]]) @ names.T


def class_probabilities(logits: Tensor, has_samples: Tensor, by_names: Tensor | None) -> Tensor:
    """``(N, classes)``. The names decide the share of the classes without samples, and the logits divide the rest.

    Args:
        logits: ``(N, classes)`` of the fitted layer.
        has_samples: ``(classes,)`` or ``(N, classes)`` booleans.
        by_names: From :func:`name_logits`, if there are names.
    """
    probs = logits.masked_fill(~has_samples, -1e4).softmax(1)
    if by_names is None:
        return probs
    name_probs = by_names.softmax(1)
    return torch.where(has_samples, probs * (name_probs * has_samples).sum(1, keepdim=True), name_probs)
