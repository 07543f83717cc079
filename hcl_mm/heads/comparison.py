"""Comparing heads on held-out samples."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor

from hcl_mm.functional.balance import is_skewed
from hcl_mm.functional.ranking import ranking_metrics
from hcl_mm.heads.candidates import Choice, Family
from hcl_mm.heads.data import Split, TrainingData
from hcl_mm.heads.fitter import HeadFitter
from hcl_mm.heads.head import class_probabilities, name_logits
from hcl_mm.heads.judging import answer_losses
from hcl_mm.heads.scaling import BLOCK_ROWS, take

_LEAST_SAMPLES = 10
_LEAST_VALIDATION = 100  # samples, to count for half
_PRIOR_STRENGTHS = (0.0, 0.5, 1.0)


class HeadComparison:
    """The held-out losses of the heads that were tried so far.

    Tags are judged by mAP; or for an ensemble, which has few held-out rows, by the steadier Brier score. Single labels
    are judged by the error rate plus the Brier score. On a long tail, a quarter of the weight is on the mean over the
    classes. Validation data counts as much as all the folds together, as it is the user's own picture of what the model
    will meet.

    Args:
        data: The features and the labels.
        splits: At least one. All their held-out logits must fit in memory.
        fitters: One for the training rows of each split.
    """

    def __init__(self, data: TrainingData, splits: Sequence[Split], fitters: Sequence[HeadFitter]) -> None:
        self.data = data
        self.splits = splits
        self.fitters = fitters
        self.rows = torch.cat([split.held for split in splits])
        self.targets = data.targets[self.rows].to(data.device)
        self._losses: dict[Choice, Tensor] = {}  # each sample's, times its weight
        self._by_names = None if data.names is None else name_logits(take(data.features, self.rows), data.names)
        if data.is_exclusive:
            self._has_samples = self._for_each_row([fitter.counts > 0 for fitter in fitters])
            self._is_learnable = (self.targets & self._has_samples).any(1)
            self._is_skewed = is_skewed(data.targets.counts().tolist())
            self._weights = self._sample_weights()

    @property
    def has_enough_samples(self) -> bool:
        """Whether its ranking would mean anything."""
        if self.data.is_exclusive:
            return int(self._is_learnable.sum()) >= _LEAST_SAMPLES
        return len(self.rows) >= _LEAST_SAMPLES and bool((self.targets > 0).any())

    def add(self, family: Family) -> None:
        """Fit and judge each of a family's heads, with each adjustment of its logits."""
        for fitter in self.fitters:
            fitter.layers(family, family.settings)
        for setting in family.settings:
            logits = self.logits(Choice(family, setting))
            if not self.data.is_exclusive:
                self._losses[Choice(family, setting)] = self._tag_loss(logits)
                continue
            known_logits = logits.masked_fill(~self._has_samples, -1e4)
            temperature = _fit_temperature(known_logits[self._is_learnable], self.targets[self._is_learnable])
            for strength in _PRIOR_STRENGTHS if self._is_skewed else (0.0,):
                choice = Choice(family, setting, temperature, strength)
                self._losses[choice] = self._answer_losses(choice, logits) * self._weights

    def ranking(self) -> list[Choice]:
        """From the best down."""
        return sorted(self._losses, key=lambda choice: float(self._losses[choice].sum()))

    def best_unadjusted(self, family: Family) -> Choice:
        """The best head of a family that was added, where it keeps the classes' training shares."""
        choices = [choice for choice in self.ranking() if choice.family == family]
        if not self.data.is_exclusive:
            return choices[0]
        temperatures = {choice.setting: choice.temperature for choice in choices}
        choices = [Choice(family, setting, value, 1 / value) for setting, value in temperatures.items()]

        def loss(choice: Choice) -> float:
            return float(self._answer_losses(choice, self.logits(choice))[self._is_learnable].sum())

        return min(choices, key=loss)

    def is_clearly_better(self, choice: Choice, other: Choice) -> bool:
        """Whether one head's lead over another exceeds its 95% margin, with a scene as one draw."""
        gains = (self._losses[other] - self._losses[choice]).cpu()
        scenes = (self.rows if self.data.scenes is None else self.data.scenes[self.rows]).unique(return_inverse=True)[1]
        return bool(gains.sum() > 2 * torch.bincount(scenes, gains - gains.mean()).norm())

    def logits(self, choice: Choice) -> Tensor:
        """``(rows, classes)``, before the choice's temperature and prior."""
        family = choice.family
        parts = [
            fitter.layer(choice)(take(self.data.scaled, block, family.columns.span))
            for split, fitter in zip(self.splits, self.fitters)
            for block in split.held.split(BLOCK_ROWS)
        ]
        if self._by_names is None or not family.name_weight:
            return torch.cat(parts)
        return torch.cat(parts) + family.name_weight * self._by_names

    def residuals(self, choice: Choice) -> Tensor:
        """A head's errors for each row, whose squares add up to its Brier score."""
        logits = self.logits(choice)
        if not self.data.is_exclusive:
            return (logits.sigmoid() - self.targets).nan_to_num()
        probs = self._probabilities(choice, logits)
        shortfall = 1 - (probs * self.targets).sum(1, keepdim=True)
        return torch.cat([probs * ~self.targets, shortfall], 1) * self._is_learnable[:, None]

    def _tag_loss(self, logits: Tensor) -> Tensor:
        if self.data.ensemble is not None:
            return (logits.sigmoid() - self.targets).square().nansum(1)
        return -ranking_metrics(logits, self.targets > 0, micro=False, unknown=self.targets.isnan()).ap.nanmean()

    def _answer_losses(self, choice: Choice, logits: Tensor) -> Tensor:
        return answer_losses(self._probabilities(choice, logits), self.targets)

    def _probabilities(self, choice: Choice, logits: Tensor) -> Tensor:
        shifts = self._for_each_row([choice.prior_shift(fitter.counts) for fitter in self.fitters])
        return class_probabilities(logits / choice.temperature + shifts, self._has_samples, self._by_names)

    def _for_each_row(self, values: Sequence[Tensor]) -> Tensor:
        """Each split's ``(classes,)`` values, repeated for its held-out rows."""
        return torch.cat([value.expand(len(split.held), -1) for value, split in zip(values, self.splits)])

    def _sample_weights(self) -> Tensor:
        weights = self._is_learnable.float()
        first = self.splits[0]
        if first.is_validation and _LEAST_VALIDATION <= len(first.held) < len(self.rows) / 2:
            weights[: len(first.held)] *= len(self.rows) / len(first.held) - 1
        weights /= weights.sum()
        if not self._is_skewed:
            return weights
        counts = self.data.targets.take(self.rows).counts().to(weights.device)
        rarity = weights / (self.targets * counts).sum(1).clamp_min(1e-9) * self.targets.sum(1)
        return weights + rarity / rarity.sum() / 3


def _fit_temperature(logits: Tensor, possible: Tensor) -> float:
    """By likelihood. A sample's worth of doubt keeps it from falling without end where no answer is wrong."""
    from scipy.optimize import minimize_scalar

    gaps = logits - logits.amax(1, keepdim=True)
    doubt = 1 / (len(logits) + 1)
    marks = possible.float()
    even = marks.mean(1)

    def loss(log_temperature: float) -> float:
        masses = (gaps / math.exp(log_temperature)).clamp_min_(-60).exp_()
        totals = masses.sum(1)
        true_share = masses.mul_(marks).sum(1) / totals
        false_share = (1 - true_share).clamp_min(1e-7)
        return -float((torch.lerp(true_share, even, doubt).log() + doubt * false_share.log()).mean())

    return math.exp(minimize_scalar(loss, bounds=(-2.5, 6), options={'xatol': 0.02}).x)
