"""The labelled samples of a fit, and the ways in which they are held out."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
from scipy import sparse
from torch import Tensor

from hcl_mm.heads.selection import Split
from hcl_mm.hierarchy import LabelSpace
from hcl_mm.samples import SampleTable
from hcl_mm.samples.contents import content_ids
from hcl_mm.samples.leaks import in_training_scenes, without_copies
from hcl_mm.samples.loading import Splits
from hcl_mm.samples.parts import FOLDS, HELD_PARTS, assign_parts
from hcl_mm.samples.scenes import find_scenes

VALIDATION = -1  # the part of the samples that the user gave as validation data
_TENTH_IS_ENOUGH = 2500  # scenes


@dataclass(frozen=True)
class Pool:
    """The training samples, followed by the validation samples.

    Attributes:
        samples: Over the classes of ``space``.
        space: The classes and the hierarchy.
        contents: Each sample's digest.
        scenes: Each sample's scene or group.
        parts: Each sample's part from 0 to 9, or :data:`VALIDATION`.
        copies: How many samples were left out, as a later split has them too.
        pooled: The validation samples that became training data, as most were of the training data's scenes.
    """

    samples: SampleTable
    space: LabelSpace
    contents: np.ndarray
    scenes: np.ndarray
    parts: np.ndarray
    copies: int = 0
    pooled: int = 0

    @classmethod
    def of(cls, splits: Splits, by_looks: bool, earlier: Mapping[int, int], seed: int) -> 'Pool':
        """Find the scenes, and divide them.

        Args:
            splits: The data of a fit.
            by_looks: As for :func:`find_scenes`.
            earlier: As for :func:`assign_parts`.
            seed: The same.
        """
        tests = [splits.samples['test']] if 'test' in splits.samples else []
        vals = [without_copies(splits.samples['val'], tests)] if 'val' in splits.samples else []
        samples = without_copies(splits.samples['train'], vals + tests)
        pooled = 0
        if by_looks and vals and in_training_scenes(samples, vals[0]).any():
            pooled = len(vals[0])
            samples = samples.followed_by(vals.pop())
        contents = content_ids(samples)
        scenes = find_scenes(samples, by_looks)
        parts = assign_parts(samples, contents, scenes, earlier, seed)
        for val in vals:
            samples = samples.followed_by(val)
            contents = np.concatenate([contents, content_ids(val)])
            scenes = np.concatenate([scenes, find_scenes(val, by_looks) + scenes.max() + 1])
            parts = np.concatenate([parts, np.full(len(val), VALIDATION)])
        total = sum(len(part) for split, part in splits.samples.items() if split != 'test')
        return cls(samples, splits.space, contents, scenes, parts, total - len(samples), pooled)

    @classmethod
    def divided(cls, samples: SampleTable, space: LabelSpace, by_looks: bool) -> 'Pool':
        """The same for some samples that have no validation data.

        Args:
            samples: Over the classes of ``space``.
            space: The classes and the hierarchy.
            by_looks: As for :func:`find_scenes`.
        """
        return cls.of(Splits({'train': samples}, space, None, []), by_looks, {}, 0)

    def take(self, rows: np.ndarray) -> 'Pool':
        """Some of the samples.

        Args:
            rows: Their positions.
        """
        return Pool(self.samples.take(rows), self.space, self.contents[rows], self.scenes[rows], self.parts[rows])

    @cached_property
    def targets(self) -> Tensor:
        """As in :class:`TrainingData`."""
        samples = self.samples
        if self.space.activation == 'sigmoid':
            return torch.from_numpy(samples.targets(np.arange(len(samples))))
        return torch.from_numpy(
            (samples.labels if samples.unknown is None else samples.labels + samples.unknown).toarray()
        )

    @cached_property
    def has_one_scene(self) -> np.ndarray:
        """``(classes,)`` booleans. A class whose one scene is held out is not learned, so no fold can score it."""
        rows = self.training_rows.numpy()
        members = sparse.csr_array((np.ones(len(rows), np.int64), (self.scenes[rows], np.arange(len(rows)))))
        return ((members @ self.samples.labels[rows].astype(np.int64)) > 0).sum(axis=0) == 1

    def can_score(self, rows: Tensor) -> Tensor:
        """For each of some rows, False if it is a training sample whose only classes have one scene.

        Args:
            rows: Their positions.
        """
        labels = self.samples.labels[rows.numpy()].astype(np.int64)
        is_lone = (labels @ self.has_one_scene > 0) & (labels @ ~self.has_one_scene == 0)
        return torch.from_numpy(~is_lone | (self.parts[rows.numpy()] == VALIDATION))

    @property
    def has_validation(self) -> bool:
        """Whether the user gave validation data."""
        return bool((self.parts == VALIDATION).any())

    @property
    def training_rows(self) -> Tensor:
        """All but the validation samples."""
        return _rows(self.parts != VALIDATION)

    def folds(self) -> list[Split]:
        """The validation data if there is any, and then five folds of the training data."""
        is_training = self.parts != VALIDATION
        splits = [Split(self.training_rows, _rows(~is_training), is_validation=True)]
        for fold in range(FOLDS):
            is_held = is_training & (self.parts % FOLDS == fold)
            splits.append(Split(_rows(is_training & ~is_held), _rows(is_held)))
        return splits

    def one_hold_out(self, least_scenes: int) -> Split:
        """For a fine-tune: the validation data; or else a fifth of the samples, or of many a tenth.

        Args:
            least_scenes: Up to two fifths are held out to have so many.
        """
        if self.has_validation:
            is_held = self.parts == VALIDATION
        else:
            fewest = 1 if self.scenes.max() >= _TENTH_IS_ENOUGH else 2
            for count in range(fewest, len(HELD_PARTS) + 1):
                is_held = np.isin(self.parts, HELD_PARTS[:count])
                if len(np.unique(self.scenes[is_held])) >= least_scenes:
                    break
        return Split(_rows(~is_held), _rows(is_held))


def _rows(marks: np.ndarray) -> Tensor:
    return torch.from_numpy(np.flatnonzero(marks))
