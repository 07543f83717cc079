"""Keeping a search short as the data grows: fewer folds, and a sample to compare the heads on."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from hcl_mm.heads.data import Split, TrainingData
from hcl_mm.heads.scaling import take
from hcl_mm.hierarchy import LabelSpace

SCENES_TO_CALIBRATE = 15_000
SAMPLES_TO_CHOOSE = 5000
# Each fold of an ensemble trains networks, so it makes do with fewer.
ENSEMBLE_SCENES_TO_CALIBRATE = 800
ENSEMBLE_SAMPLES_TO_CHOOSE = 300
_MOST_LOGITS = 1 << 24  # of all the rows of all the splits that heads are compared on
_FEWEST_CLASSES = 150


def splits_to_calibrate_on(
    splits: Sequence[Split], scenes: np.ndarray, enough: int = SCENES_TO_CALIBRATE
) -> list[Split]:
    """The first splits, up to ``enough`` held-out scenes. More would hardly change a score or a threshold."""
    held_scenes = [len(np.unique(scenes[split.held.numpy()])) for split in splits]
    return list(splits[: _count_to_reach(held_scenes, enough)])


def splits_to_choose_on(data: TrainingData, splits: Sequence[Split]) -> list[Split]:
    """The first splits, up to enough held-out samples to compare heads on."""
    enough = SAMPLES_TO_CHOOSE if data.ensemble is None else ENSEMBLE_SAMPLES_TO_CHOOSE
    return list(splits[: _count_to_reach([len(split.held) for split in splits], enough)])


def sample_size(rows: int, classes: int, is_exclusive: bool) -> tuple[int, int]:
    """How many rows, summed over the splits, and how many classes the heads are compared on.

    Classes go first, with all their samples. A class then keeps its size, on which the best penalty depends.
    """
    share = min(1.0, _MOST_LOGITS / (rows * max(classes, _FEWEST_CLASSES)))
    class_share = share**0.5 if is_exclusive else share
    kept_classes = min(classes, max(_FEWEST_CLASSES, round(classes * class_share)))
    rows_of_classes = round(rows * kept_classes / classes) if is_exclusive else rows
    return min(rows_of_classes, round(1.2 * _MOST_LOGITS / max(kept_classes, _FEWEST_CLASSES))), kept_classes


def sample_to_choose_on(data: TrainingData, splits: Sequence[Split]) -> tuple[TrainingData, list[Split]]:
    """The data and its splits; or where they are large, a part of both that is always the same."""
    rows = _rows_in(splits_to_choose_on(data, splits))
    most_rows, classes = sample_size(rows, data.targets.shape[1], data.is_exclusive)
    if most_rows == rows and classes == data.targets.shape[1]:
        return data, list(splits)
    random = np.random.default_rng(0)
    kept_classes = _some_classes(data.space, classes, random)
    targets = data.targets.of_classes(kept_classes)
    is_kept = np.ones(len(targets), bool)
    if data.is_exclusive:
        is_kept = targets.marks_a_sample() == data.targets.marks_a_sample()
    is_kept &= random.random(len(targets)) * rows * is_kept.mean() < most_rows
    kept_rows = torch.from_numpy(np.flatnonzero(is_kept))
    hierarchy = data.space.hierarchy
    ensemble = data.ensemble
    if ensemble is not None and ensemble.class_weights is not None:
        ensemble = replace(ensemble, class_weights=ensemble.class_weights[kept_classes])
    sample = replace(
        data,
        features=take(data.features, kept_rows),
        targets=targets.take(kept_rows),
        space=LabelSpace.fit(hierarchy, [hierarchy.names[node] for node in kept_classes], data.space.activation),
        names=None if data.names is None else take(data.names, torch.from_numpy(kept_classes)),
        scenes=None if data.scenes is None else data.scenes[kept_rows],
        ensemble=ensemble,
    )

    def in_sample(rows: Tensor) -> Tensor:
        return torch.searchsorted(kept_rows, rows[torch.from_numpy(is_kept)[rows]])

    parts = [Split(in_sample(split.train), in_sample(split.held), split.is_validation) for split in splits]
    return sample, parts[: len(splits_to_choose_on(data, splits))]


def _some_classes(space: LabelSpace, count: int, random: np.random.Generator) -> np.ndarray:
    """Siblings are drawn together, as they are the ones that a head confuses."""
    keys = random.random(len(space.hierarchy))
    parents = [min(space.hierarchy.parents[node], default=node) for node in range(len(space.classes))]
    return np.sort(np.lexsort((keys[: len(parents)], keys[parents]))[:count])


def _rows_in(splits: Sequence[Split]) -> int:
    return sum(len(split.train) + len(split.held) for split in splits)


def _count_to_reach(sizes: Sequence[int], total: int) -> int:
    return int(np.searchsorted(np.cumsum(sizes), total)) + 1
