"""Choosing a head on held-out samples, and fitting it."""

import copy
from collections.abc import Sequence
from typing import TYPE_CHECKING

import torch
from torch import Tensor

from hcl_mm.heads.candidates import KINDS, Choice, kinds_by_stage
from hcl_mm.heads.comparison import HeadComparison
from hcl_mm.heads.data import Split, TrainingData
from hcl_mm.heads.ensemble import Ensemble
from hcl_mm.heads.fitter import HeadFitter
from hcl_mm.heads.head import Head
from hcl_mm.heads.regression import plain_family, untried_choices
from hcl_mm.heads.sampling import sample_to_choose_on, splits_to_choose_on
from hcl_mm.heads.scaling import rows_a_block, take
from hcl_mm.io.progress import progress_bar

if TYPE_CHECKING:
    from hcl_mm.decision.blocks import Rows

_FEW_SCENES = 0.5  # a photo
_MOST_KEPT_PROBS = 1 << 25


class HeadSearch:
    """Tries the heads that suit some data on its held-out samples.

    Args:
        data: The features and the labels.
        splits: Folds for cross-validation, or one hold-out.
        device: Where to solve; by default where the features are. Whatever it returns is on the host.

    Attributes:
        splits: Those that have samples on both sides.
        held: Their held-out rows, in their order.
    """

    def __init__(self, data: TrainingData, splits: Sequence[Split], device: torch.device | None = None) -> None:
        self.data = data if device is None else data.to(device)
        self.splits = _usable(splits)
        self.held = torch.cat([split.held for split in self.splits] or [torch.zeros(0, dtype=torch.long)])
        self._fitters: dict[bytes, HeadFitter] = {}

    def choose(self) -> tuple[Choice, Choice]:
        """The best head, and the best plain linear one."""
        comparison = self._comparison()
        if comparison is None or not comparison.has_enough_samples:
            return untried_choices(self.data)
        with progress_bar('Choosing a head', len(KINDS), 'kind') as bar:
            for kinds in kinds_by_stage():
                ranking = comparison.ranking()
                for kind in kinds:
                    for family in kind.offered(self.data, ranking):
                        comparison.add(family)
                    bar.update()
        ranking = comparison.ranking()
        if self.data.ensemble is not None and (ensemble := Ensemble.of(comparison)):
            comparison.add(ensemble)
            ranking = [choice for choice in comparison.ranking() if choice.family is ensemble]
        best = ranking[0]
        is_of_whole_photos = self.data.streams == 1 and self.data.samples_a_photo == 1
        if self._has_bursts() or (is_of_whole_photos and best.family.needs_clear_lead):
            default = next((choice for choice in ranking if choice.family.is_default), best)
            best = best if default is best or comparison.is_clearly_better(best, default) else default
        return best, comparison.best_unadjusted(plain_family(self.data))

    def held_out_probabilities(self, choice: Choice) -> 'Rows':
        """``(held, classes)``: each from a head that was fitted without that sample's split."""
        heads = [self._fitter(split.train).head(choice) for split in self.splits]
        probs = _HeldOutProbs(self.data, self.splits, self.held, heads)
        return probs[:] if len(probs) * probs.shape[1] <= _MOST_KEPT_PROBS else probs

    def fit(self, choice: Choice, rows: Tensor) -> Head:
        """A head that has learned from some rows."""
        return copy.deepcopy(self._fitter(rows).head(choice)).cpu()

    def _comparison(self) -> HeadComparison | None:
        if not self.splits:
            return None
        sample, splits = sample_to_choose_on(self.data, self.splits)
        splits = splits_to_choose_on(self.data, _usable(splits))
        if not splits:
            return None
        if sample is self.data:
            return HeadComparison(sample, splits, [self._fitter(split.train) for split in splits])
        return HeadComparison(sample, splits, [HeadFitter(sample, split.train) for split in splits])

    def _fitter(self, rows: Tensor) -> HeadFitter:
        return self._fitters.setdefault(rows.numpy().tobytes(), HeadFitter(self.data, rows))

    def _has_bursts(self) -> bool:
        """Scenes are found by their colours, so a held-out scene has new colours by design, and new photos need not.

        In the folds, that counts against the heads that use the earlier depths. The boxes of one photo are no
        burst: they are of one scene whatever their colours.
        """
        scenes = self.data.scenes
        if scenes is None or self.data.streams > 1 or len(self.splits) < 2:
            return False
        return len(scenes.unique()) < _FEW_SCENES * len(scenes) / self.data.samples_a_photo


class _HeldOutProbs:
    """Each split's head on its held-out rows, computed whenever some of them are read."""

    def __init__(self, data: TrainingData, splits: Sequence[Split], held: Tensor, heads: Sequence[Head]) -> None:
        self.shape = (len(held), data.targets.shape[1])
        self._features = data.features
        self._held = held
        self._heads = heads
        self._head_numbers = torch.repeat_interleave(torch.tensor([len(split.held) for split in splits]).long())

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, positions: slice | Tensor) -> Tensor:
        rows = self._held[positions]
        numbers = self._head_numbers[positions]
        probs = torch.empty(len(rows), self.shape[1])
        for number in numbers.unique().tolist():
            for block in (numbers == number).nonzero()[:, 0].split(rows_a_block(self.shape[1])):
                probs[block] = self._heads[number](take(self._features, rows[block])).cpu()
        return probs


def _usable(splits: Sequence[Split]) -> list[Split]:
    return [split for split in splits if len(split.train) > 1 and len(split.held)]
