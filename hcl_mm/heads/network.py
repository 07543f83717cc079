"""The network: two hidden layers, trained in one cycle of AdamW, with or without the two papers' losses."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import NamedTuple

import torch
from torch import Tensor, nn

from hcl_mm.heads.candidates import Choice, Family, register_kind
from hcl_mm.heads.data import TrainingData
from hcl_mm.heads.fitter import HeadFitter
from hcl_mm.heads.layers import StoredLayer, register_layer
from hcl_mm.heads.normaliser import Normaliser
from hcl_mm.heads.seeds import seeded
from hcl_mm.io.progress import progress_bar
from hcl_mm.nn import BCELoss, DifficultyWeightedLoss, HCLoss, SoftmaxLoss
from hcl_mm.nn.loss import Loss

_BATCH = 128
_PEAK_RATE = 3e-3
_WEIGHT_DECAY = 0.1
_MOST_EPOCHS = 120
FEWEST_EPOCHS = 15
_PRODUCTS = 2.4e11  # in the forward passes of one training
_MANY_INPUTS = 200
_MANY_OUTPUTS = 1000


class NetworkRecipe(NamedTuple):
    """How a network is regularised.

    Attributes:
        has_norm: Batch norm and GELU, and else ReLU alone.
        dropout: After each hidden layer.
        input_dropout: On the features.
        input_noise: The standard deviation of the noise on continuous features.
        length: The share of the epochs that it trains for.
    """

    has_norm: bool
    dropout: float
    input_dropout: float
    input_noise: float
    length: float = 1.0


# For labels that the features decide, and for labels that are mostly noise. On many features, a network learns
# that noise by heart in a long run.
_NARROW_RECIPES = (NetworkRecipe(True, 0.1, 0.1, 0.4), NetworkRecipe(False, 0.7, 0.2, 0.3))
_WIDE_RECIPES = (
    NetworkRecipe(True, 0.3, 0.3, 0.0),
    NetworkRecipe(False, 0.7, 0.4, 0.0),
    NetworkRecipe(False, 0.7, 0.4, 0.0, length=0.25),
)


@register_layer('network')
class NetworkLayer(StoredLayer):
    """A multi-layer perceptron."""

    def __init__(self, width: int, hidden: Sequence[int], outputs: int, has_norm: bool, dropout: float) -> None:
        super().__init__(width=width, hidden=list(hidden), outputs=outputs, has_norm=has_norm, dropout=dropout)
        self.inputs = Normaliser(width)
        layers: list[nn.Module] = []
        for in_width, out_width in pairwise([self.inputs.outputs, *hidden]):
            activation = [nn.BatchNorm1d(out_width), nn.GELU()] if has_norm else [nn.ReLU()]
            layers += [nn.Linear(in_width, out_width), *activation, _Dropout(dropout)]
        self.hidden = nn.Sequential(*layers)
        self.output = nn.Linear(hidden[-1], outputs)

    def forward(self, features: Tensor) -> Tensor:
        return self.output(self.hidden(self.inputs(features)))


@register_kind('network')
@dataclass(frozen=True)
class NetworkFamily(Family):
    """For the ensemble. Its settings are recipes.

    Attributes:
        has_hcl: Whether it trains with the hierarchical curriculum loss.
        has_weights: Whether it weighs the classes by their difficulty.
    """

    has_hcl: bool
    has_weights: bool
    prior_strength = 1.0

    @classmethod
    def offered(cls, data: TrainingData, ranking: Sequence[Choice]) -> list[Family]:
        options = data.ensemble
        if options is None:
            return []
        rows, classes = data.targets.shape
        is_wanted = options.hcl or options.class_weights is not None
        if not is_wanted and affordable_epochs(rows, data.inputs.outputs, classes) < FEWEST_EPOCHS:
            return []
        recipes = _NARROW_RECIPES if data.inputs.outputs < _MANY_INPUTS else _WIDE_RECIPES
        return [cls(data.output_columns, recipes, options.hcl, options.class_weights is not None)]

    def describe(self, setting: NetworkRecipe) -> str:
        papers = ' and '.join(['HCL'] * self.has_hcl + ['difficulty weights'] * self.has_weights)
        return f'a network with {papers}' if papers else 'a network'

    def fit(self, fitter: HeadFitter, settings: Sequence[NetworkRecipe]) -> list[NetworkLayer]:
        assert fitter.data.ensemble is not None
        layers = []
        for recipe in settings:
            with seeded(fitter.data.ensemble.seed, fitter.data.device), torch.enable_grad():
                layers.append(self._trained(fitter, recipe))
        return layers

    def _trained(self, fitter: HeadFitter, recipe: NetworkRecipe) -> NetworkLayer:
        data = fitter.data
        inputs = data.inputs(fitter.features(self.columns))
        classes = len(fitter.counts)
        layer = NetworkLayer(self.columns.width, _hidden_widths(classes), classes, recipe.has_norm, recipe.dropout)
        layer.inputs = data.inputs
        shares = (fitter.counts + 0.5) / (len(inputs) + 1)
        layer.to(data.device).output.bias.data = shares.log() if data.is_exclusive else shares.logit()
        loss = self._loss(data).to(data.device)
        weights = self._sample_weights(fitter)
        epochs = round(recipe.length * affordable_epochs(len(data.targets), inputs.shape[1], classes))
        epochs = max(FEWEST_EPOCHS, epochs)
        batches = max(1, round(len(inputs) / _BATCH))
        optimiser = torch.optim.AdamW(layer.parameters(), weight_decay=_WEIGHT_DECAY, fused=True)
        schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, _PEAK_RATE, epochs * batches, pct_start=0.2)
        input_dropout = _Dropout(recipe.input_dropout)
        noise = recipe.input_noise * data.inputs.is_continuous
        with progress_bar('Training a network', epochs, 'epoch') as bar:
            for _ in range(epochs):
                for rows in torch.randperm(len(inputs)).tensor_split(batches):
                    batch = inputs[rows]
                    batch = input_dropout(batch + noise * torch.randn_like(batch))
                    targets = fitter.targets.for_loss(rows).to(data.device)
                    optimiser.zero_grad()
                    loss(
                        layer.output(layer.hidden(batch)), targets, None if weights is None else weights[rows]
                    ).backward()
                    optimiser.step()
                    schedule.step()
                    if isinstance(loss, HCLoss):
                        loss.step(schedule.last_epoch / (epochs * batches))
                bar.update()
        optimiser.zero_grad()
        return layer.eval().requires_grad_(False)

    def _loss(self, data: TrainingData) -> Loss:
        assert data.ensemble is not None
        space = data.space
        unknown = data.targets.has_unknown
        classes = space.hierarchy.names[: len(space.classes)]
        weighted = None
        if data.ensemble.class_weights is not None and not data.is_exclusive:
            weighted = DifficultyWeightedLoss(data.ensemble.class_weights, unknown=unknown)
        if self.has_hcl and space.per_node:
            return HCLoss(space.hierarchy, classes, space.activation, base_loss=weighted, unknown=unknown)
        if self.has_hcl:
            return HCLoss(space.hierarchy, classes, space.activation, head_loss=weighted, unknown=unknown)
        if data.is_exclusive:
            return SoftmaxLoss(space.hierarchy, classes, unknown=unknown)
        return weighted or BCELoss(unknown=unknown)

    def _sample_weights(self, fitter: HeadFitter) -> Tensor | None:
        """With one label a sample, its class's weight is on the whole of its loss."""
        options = fitter.data.ensemble
        if options is None or options.class_weights is None or not fitter.data.is_exclusive:
            return None
        weights = fitter.targets.marks @ options.class_weights.numpy() / fitter.targets.marks_a_sample()
        return torch.from_numpy(weights / weights.mean()).float().to(fitter.data.device)


@register_kind('network with HCL')
class HclNetworkFamily(NetworkFamily):
    """The best recipe once more, with HCL."""

    stage = 1

    @classmethod
    def offered(cls, data: TrainingData, ranking: Sequence[Choice]) -> list[Family]:
        for choice in ranking:
            if (
                isinstance(choice.family, NetworkFamily)
                and not choice.family.has_hcl
                and data.space.hierarchy.depth > 1
            ):
                return [replace(choice.family, settings=(choice.setting,), has_hcl=True)]
        return []


def affordable_epochs(rows: int, width: int, classes: int) -> int:
    """As many as take about half a minute on one core, up to 120."""
    return min(_MOST_EPOCHS, int(_PRODUCTS / (rows * weight_count(width, classes))))


def weight_count(width: int, classes: int) -> int:
    """Of a network's linear layers."""
    return sum(inputs * outputs for inputs, outputs in pairwise([width, *_hidden_widths(classes), classes]))


def _hidden_widths(classes: int) -> list[int]:
    return [512, 512 if classes < _MANY_OUTPUTS else 256]


class _Dropout(nn.Dropout):
    """On a CPU, uniform numbers are drawn several times faster than Bernoulli ones."""

    def forward(self, values: Tensor) -> Tensor:
        return values * torch.rand_like(values).ge_(self.p).div_(1 - self.p) if self.training else values
