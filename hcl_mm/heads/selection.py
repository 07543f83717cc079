"""Choosing a head on held-out samples."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from hcl_mm.functional.balance import is_skewed, log_prior
from hcl_mm.functional.ranking import ranking_metrics
from hcl_mm.heads.candidates import Family, Layer, TrainingData, families_for
from hcl_mm.heads.gaussian import Linear, class_statistics
from hcl_mm.heads.head import Head, HeadSettings, class_probabilities
from hcl_mm.heads.judging import answer_losses
from hcl_mm.heads.scaling import BLOCK_ROWS, take
from hcl_mm.heads.self_training import is_near_labelled, self_train
from hcl_mm.io.progress import progress_bar

_ENOUGH_SAMPLES = 5000  # to choose a head on
_LEAST_SAMPLES = 10
_LEAST_VALIDATION = 100  # samples, to count for half
_FEW_SCENES = 0.5  # a sample
_GAUSSIAN_ODDS = (1, 3)  # its weight in a blend, beside the softmax head's 1


class Split(NamedTuple):
    """The rows to ``train`` on, and those that are ``held`` out from that, which may be the user's validation data."""

    train: Tensor
    held: Tensor
    is_validation: bool = False


@dataclass(frozen=True)
class Choice:
    """A head of a family, and how its logits are adjusted.

    Attributes:
        family: The kind of head.
        setting: The position of its setting.
        temperature: Divides its logits.
        prior_strength: How much the classes' shares of the training data count, from 0 to 1.
    """

    family: Family
    setting: int
    temperature: float = 1.0
    prior_strength: float = 0.0

    @property
    def name(self) -> str:
        """For people."""
        setting = self.family.settings[self.setting]
        return f'{self.family.name} ({setting})' if setting else self.family.name

    def prior_shift(self, counts: Tensor) -> Tensor:
        """What is added to the logits after the temperature.

        Args:
            counts: The training samples of each class.
        """
        return (self.prior_strength - self.family.prior_strength / self.temperature) * log_prior(counts)


class HeadSearch:
    """Tries the heads that suit some data on its held-out samples.

    Args:
        data: The features and the labels.
        splits: Folds for cross-validation, or one hold-out.

    Attributes:
        held: The held-out rows of all the splits, in their order.
    """

    def __init__(self, data: TrainingData, splits: Sequence[Split]) -> None:
        self.data = data
        self.splits = [split for split in splits if len(split.train) > 1 and len(split.held)]
        self.held = torch.cat([split.held for split in self.splits] or [torch.zeros(0, dtype=torch.long)])
        self.families = families_for(data)
        self._is_single = data.space.activation == 'softmax'
        self._counts = [data.counts(split.train) for split in self.splits] if self._is_single else []
        self._logits: dict[tuple[str, int], list[Tensor]] = {}
        self._layers: dict[tuple[str, int], Sequence[Layer]] = {}

    def choose(self) -> tuple[Choice, Choice]:
        """The best head, and the best plain linear one.

        Tags are judged by mAP. Single labels are judged by the error rate plus the Brier score, which varies less by
        chance. On a long tail, a quarter of the weight is on the mean over the classes. Validation data counts as much
        as all the folds together, as it is the user's own picture of what the model will meet.
        """
        splits = self._splits_to_choose_on()
        rows = torch.cat([self.splits[number].held for number in splits] or [self.held])
        if not self._can_judge(splits, rows):
            family = max(self.families, key=lambda family: family.name_weight)
            return self._unadjusted(family, 1), self._unadjusted(self.families[0], 1)
        losses: list[tuple[Choice, Tensor]] = []  # each sample's, times its weight

        def ranking() -> list[Choice]:
            return [choice for choice, _ in sorted(losses, key=lambda pair: float(pair[1].sum()))]

        def try_family(family: Family) -> None:
            per_split = [self._held_logits(family, number) for number in splits]
            for setting, logits in enumerate(zip(*per_split)):
                losses.extend(self._judge(family, setting, torch.cat(logits), splits, rows))

        with progress_bar('Choosing a head', len(self.families), 'head') as bar:
            for family in self.families:
                try_family(family)
                bar.update()
        blend = None
        gaussians = [choice for choice in ranking() if choice.family.is_gaussian]
        if gaussians:
            softmax = next(choice for choice in ranking() if not choice.family.is_gaussian)
            widest = max(gaussians, key=lambda choice: choice.family.columns.stop - choice.family.columns.start)
            best = ranking()[0]
            blend = self._blend(softmax, widest.family, ranking())
            try_family(blend)
            if self.data.unlabelled is not None:
                self_trained = self._self_trained(best, gaussians[0].family)
                try_family(self_trained)
                try_family(self._blend(softmax, self_trained, ranking()))
        ranked = ranking()
        plain = self._best_plain(ranked, splits, rows)
        if blend is not None and self._underrates_colour():
            default = next(choice for choice in ranked if choice.family is blend and choice.setting % 2)
            loss_of = {id(choice): loss for choice, loss in losses}
            if not self._is_clear(loss_of[id(default)] - loss_of[id(ranked[0])], rows):
                return default, plain
        return ranked[0], plain

    def held_out_probabilities(self, choice: Choice) -> Tensor:
        """``(held, classes)``: each from a head that was fitted without that sample's split.

        Args:
            choice: From :meth:`choose`.
        """
        probs = [
            self._probabilities(choice, self._held_logits(choice.family, number)[choice.setting], [number])
            for number in range(len(self.splits))
        ]
        return torch.cat(probs or [torch.zeros(0, self.data.targets.shape[1])])

    def fit(self, choice: Choice, rows: Tensor) -> Head:
        """The chosen head, fitted on some rows.

        Args:
            choice: From :meth:`choose`.
            rows: The training samples.
        """
        data = self.data
        layer = self._fitted(choice.family, rows)[choice.setting]
        settings = HeadSettings(
            widths=data.scaling.widths,
            normalises=data.scaling.normalises,
            columns=(choice.family.columns.start, choice.family.columns.stop),
            outputs=data.targets.shape[1],
            activation=data.space.activation,
            examples=0 if isinstance(layer, Linear) else len(layer.examples),
            has_names=data.names is not None,
        )
        head = Head(settings).to(data.targets.device)
        head.scaling = data.scaling
        head.names = data.names
        if not isinstance(layer, Linear):
            head.layer = layer
            return head
        head.layer.weight.copy_(layer.weight / choice.temperature)
        head.layer.bias.copy_(layer.bias / choice.temperature)
        if self._is_single:
            counts = data.counts(rows)
            head.layer.bias += choice.prior_shift(counts)
            head.has_samples = counts > 0
            head.name_weight.fill_(choice.family.name_weight / choice.temperature)
        return head

    def is_learnable(self, splits: Sequence[int] | None = None) -> Tensor:
        """For each held-out sample, whether its class is in the training data of its split.

        Args:
            splits: The positions of the splits; all by default.
        """
        if not self._is_single or not self.splits:
            return torch.ones_like(self.held, dtype=torch.bool)
        numbers = range(len(self.splits)) if splits is None else splits
        return torch.cat([(self.data.targets[self.splits[n].held] & (self._counts[n] > 0)).any(1) for n in numbers])

    def _best_plain(self, ranked: Sequence[Choice], splits: list[int], rows: Tensor) -> Choice:
        """The plain linear head keeps the classes' training shares, and its penalty is chosen with those in place."""
        family = self.families[0]
        temperatures = {choice.setting: choice.temperature for choice in ranked if choice.family is family}
        choices = [Choice(family, setting, value, 1 / value) for setting, value in temperatures.items()]
        if not self._is_single:
            return choices[0]

        def loss(choice: Choice) -> float:
            logits = torch.cat([self._held_logits(family, number)[choice.setting] for number in splits])
            losses = answer_losses(self._probabilities(choice, logits, splits), self.data.targets[rows])
            return float(losses[self.is_learnable(splits)].sum())

        return min(choices, key=loss)

    def _underrates_colour(self) -> bool:
        """Scenes are found by their colours, so a held-out scene has new colours by design, and new photos need not.

        In the folds, that counts against the heads that use the earlier depths. The blend that leans on those is then
        kept unless another head is clearly better.
        """
        data = self.data
        if data.scenes is None or data.streams > 1 or len(self.splits) < 2:
            return False
        return len(data.scenes.unique()) < _FEW_SCENES * len(data.scenes)

    def _is_clear(self, gains: Tensor, rows: Tensor) -> bool:
        """Whether some samples' summed gain exceeds its 95% margin, with a scene as one draw."""
        assert self.data.scenes is not None
        scenes = self.data.scenes[rows].unique(return_inverse=True)[1]
        by_scene = torch.zeros(int(scenes.max()) + 1).index_add(0, scenes, gains - gains.mean())
        return bool(gains.sum() > 2 * by_scene.norm())

    def _blend(self, softmax: Choice, family: Family, ranked: Sequence[Choice]) -> Family:
        """A softmax and a Gaussian head make different mistakes, and a weighted mean of their logits is one layer."""
        width = max(softmax.family.columns.stop, family.columns.stop)
        gaussians = list({choice.setting: choice for choice in ranked if choice.family is family}.values())

        def tempered_layer(choice: Choice, rows: Tensor) -> Linear:
            family = choice.family
            layer = self._fitted(family, rows)[choice.setting]
            assert isinstance(layer, Linear)
            weight = F.pad(layer.weight, (family.columns.start, width - family.columns.stop))
            bias = layer.bias - family.prior_strength * log_prior(self.data.counts(rows))
            return Linear(weight / choice.temperature, bias / choice.temperature)

        def fit(rows: Tensor) -> list[Linear]:
            first = tempered_layer(softmax, rows)
            # The softmax head keeps its scale, which the names' logits share.
            return [
                Linear(first.weight + odds * second.weight, first.bias + odds * second.bias)
                for second in (tempered_layer(gaussian, rows) for gaussian in gaussians)
                for odds in _GAUSSIAN_ODDS
            ]

        name = f'a blend of {softmax.family.name} and {family.name}'
        settings = [''] * (len(gaussians) * len(_GAUSSIAN_ODDS))
        return Family(
            name, settings, slice(0, width), fit, name_weight=softmax.family.name_weight / softmax.temperature
        )

    def _self_trained(self, teacher: Choice, gaussian: Family) -> Family:
        """It is fitted anew for each split, so the held-out labels judge it as they do any other head."""
        data = self.data
        assert data.unlabelled is not None and data.scenes is not None
        features = data.unlabelled
        scenes = data.scenes
        scaled = torch.cat([data.scaling(block)[:, gaussian.columns] for block in features.split(BLOCK_ROWS)])
        output = slice(0, data.scaling.widths[0])
        outputs = torch.cat([data.scaling(block)[:, output] for block in features.split(BLOCK_ROWS)])

        def fit(rows: Tensor) -> list[Linear]:
            statistics = class_statistics(data.scaled, data.targets, rows, gaussian.columns)
            is_near = is_near_labelled(take(data.scaled, rows, output), outputs, scenes[rows])
            if is_near.any():
                probs = self.fit(teacher, rows)(features[is_near])
                statistics = self_train(statistics, scaled[is_near], probs, data.space)
            return [statistics.solve(shrinkage) for shrinkage in data.shrinkages]

        name = f'{gaussian.name} that also learned from the unlabelled photos'
        return Family(name, gaussian.settings, gaussian.columns, fit, is_gaussian=True)

    def _fitted(self, family: Family, rows: Tensor) -> Sequence[Layer]:
        """A family's layers. Linear ones are kept, as a blend and the final head need them again."""
        key = (family.name, hash(rows.numpy(force=True).tobytes()))
        layers = self._layers.get(key) or family.fit(rows)
        if self._is_single:
            self._layers[key] = layers
        return layers

    def _splits_to_choose_on(self) -> list[int]:
        splits: list[int] = []
        while len(splits) < len(self.splits) and sum(len(self.splits[n].held) for n in splits) < _ENOUGH_SAMPLES:
            splits.append(len(splits))
        return splits

    def _can_judge(self, splits: list[int], rows: Tensor) -> bool:
        if not len(rows):
            return False
        if self._is_single:
            return int(self.is_learnable(splits).sum()) >= _LEAST_SAMPLES
        return len(rows) >= _LEAST_SAMPLES and bool((self.data.targets[rows] > 0).any())

    @staticmethod
    def _unadjusted(family: Family, setting: int) -> Choice:
        return Choice(family, setting, prior_strength=family.prior_strength)

    def _held_logits(self, family: Family, number: int) -> list[Tensor]:
        """A split's held-out logits for each of a family's settings."""
        if (family.name, number) not in self._logits:
            train, held, _ = self.splits[number]
            self._logits[family.name, number] = [
                self._apply(layer, family, held) for layer in self._fitted(family, train)
            ]
        return self._logits[family.name, number]

    def _apply(self, layer: Layer, family: Family, rows: Tensor) -> Tensor:
        logits = []
        for block in rows.split(BLOCK_ROWS):
            features = take(self.data.scaled, block, family.columns)
            logits.append(features @ layer.weight.T + layer.bias if isinstance(layer, Linear) else layer(features))
        if self.data.by_names is None or not family.name_weight:
            return torch.cat(logits)
        return torch.cat(logits) + family.name_weight * self.data.by_names[rows]

    def _probabilities(self, choice: Choice, logits: Tensor, splits: Sequence[int]) -> Tensor:
        if not self._is_single:
            return logits.sigmoid()
        probs = []
        for number, block in zip(splits, logits.split([len(self.splits[number].held) for number in splits])):
            held = self.splits[number].held
            counts = self._counts[number]
            by_names = None if self.data.by_names is None else self.data.by_names[held]
            shifted = block / choice.temperature + choice.prior_shift(counts)
            probs.append(class_probabilities(shifted, counts > 0, by_names))
        return torch.cat(probs)

    def _judge(
        self, family: Family, setting: int, logits: Tensor, splits: list[int], rows: Tensor
    ) -> Iterator[tuple[Choice, Tensor]]:
        """Each adjustment of a head, with its loss."""
        targets = self.data.targets[rows]
        if not self._is_single:
            ranking = ranking_metrics(logits, targets > 0, micro=False, unknown=targets.isnan())
            yield Choice(family, setting), -ranking.ap.nanmean()
            return
        is_learnable = self.is_learnable(splits)
        has_samples = torch.cat([(self._counts[n] > 0).expand(len(self.splits[n].held), -1) for n in splits])
        temperature = _fit_temperature(logits.masked_fill(~has_samples, -1e4)[is_learnable], targets[is_learnable])
        counts = self.data.counts(self.held)
        weights = is_learnable.float()
        first = self.splits[0]
        if first.is_validation and _LEAST_VALIDATION <= len(first.held) < len(rows) / 2:
            weights[: len(first.held)] *= len(rows) / len(first.held) - 1
        weights /= weights.sum()
        strengths: tuple[float, ...] = (0.0,)
        if is_skewed(counts.tolist()):
            strengths = (0.0, 0.5, 1.0)
            rarity = weights / (targets * counts).sum(1).clamp_min(1e-9) * targets.sum(1)
            weights = weights + rarity / rarity.sum() / 3
        for strength in strengths:
            choice = Choice(family, setting, temperature, strength)
            probs = self._probabilities(choice, logits, splits)
            yield choice, answer_losses(probs, targets) * weights


def _fit_temperature(logits: Tensor, possible: Tensor) -> float:
    """By likelihood. A sample's worth of doubt keeps it from falling without end where no answer is wrong."""
    from scipy.optimize import minimize_scalar

    gaps = logits - logits.amax(1, keepdim=True)
    doubt = 1 / (len(logits) + 1)
    even = possible.sum(1) / possible.shape[1]

    def loss(log_temperature: float) -> float:
        masses = (gaps / math.exp(log_temperature)).clamp_min(-60).exp()
        true_share = (masses * possible).sum(1) / masses.sum(1)
        false_share = (1 - true_share).clamp_min(1e-7)
        return -float((torch.lerp(true_share, even, doubt).log() + doubt * false_share.log()).mean())

    return math.exp(minimize_scalar(loss, bounds=(-2.5, 6), options={'xatol': 0.02}).x)
