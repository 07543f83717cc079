"""Fitting heads on some rows, each of them once."""

from collections.abc import Hashable
from functools import cached_property

import torch
from torch import Tensor

from hcl_mm.heads.candidates import Choice, Family, Layer
from hcl_mm.heads.data import ColumnRun, TrainingData
from hcl_mm.heads.head import Head, HeadSettings, Linear
from hcl_mm.heads.layers import AdjustedLayer, CoherentLayer, LinearLayer, StoredLayer
from hcl_mm.heads.scaling import take
from hcl_mm.heads.targets import Targets


class HeadFitter:
    """Fits heads on some ``rows`` of the ``data``. It keeps their layers, which blends and the final head reuse."""

    def __init__(self, data: TrainingData, rows: Tensor) -> None:
        self.data = data
        self.rows = rows
        self._layers: dict[tuple[Family, Hashable], Layer] = {}

    @cached_property
    def targets(self) -> Targets:
        """Of its rows."""
        return self.data.targets.take(self.rows)

    @cached_property
    def counts(self) -> Tensor:
        """``(classes,)`` samples a class among its rows."""
        return self.targets.counts().to(self.data.device)

    def features(self, columns: ColumnRun) -> Tensor:
        """Some of the scaled features of its rows."""
        return take(self.data.scaled, self.rows, columns.span)

    def layers(self, family: Family, settings: tuple[Hashable, ...]) -> list[Layer]:
        """A layer for each of some of a family's settings. Fitting them together shares the work."""
        missing = [setting for setting in settings if (family, setting) not in self._layers]
        if missing:
            for setting, layer in zip(missing, family.fit(self, missing), strict=True):
                self._layers[family, setting] = layer
        return [self._layers[family, setting] for setting in settings]

    def layer(self, choice: Choice) -> Layer:
        """A choice's layer, before its temperature and its prior."""
        return self.layers(choice.family, (choice.setting,))[0]

    def stored_layer(self, choice: Choice) -> StoredLayer:
        """A choice's layer, with its temperature and its prior. A class without samples gets no chance."""
        layer = self.layer(choice)
        classes = len(self.counts)
        shift = torch.zeros_like(self.counts)
        if self.data.is_exclusive:
            shift = choice.prior_shift(self.counts).masked_fill(self.counts == 0, -1e4)
        if isinstance(layer, Linear):
            linear = LinearLayer(choice.family.columns.width, classes)
            linear.weight = (layer.weight / choice.temperature).contiguous()
            linear.bias = layer.bias / choice.temperature + shift
            return linear
        if not self.data.is_exclusive:
            return layer
        adjusted = AdjustedLayer(layer, classes).to(self.data.device)
        adjusted.temperature.fill_(choice.temperature)
        adjusted.shift = shift
        return adjusted

    def head(self, choice: Choice) -> Head:
        """A whole head, on the data's device."""
        data = self.data
        layer = self.stored_layer(choice)
        if data.widths is None and not data.is_exclusive and data.space.hierarchy.depth > 1:
            layer = CoherentLayer(layer, data.space.hierarchy.parents)
        settings = HeadSettings(
            widths=data.scaling.widths,
            normalises=data.scaling.normalises,
            columns=(choice.family.columns.start, choice.family.columns.stop),
            outputs=len(self.counts),
            activation=data.space.activation,
            examples=layer.example_count,
            has_names=data.names is not None,
            layer=layer.record,
        )
        head = Head(settings, layer).to(data.device)
        head.scaling = data.scaling
        head.names = data.names
        if data.is_exclusive:
            head.has_samples = self.counts > 0
            head.name_weight.fill_(choice.family.name_weight / choice.temperature)
        return head
