"""Dividing a fit's samples by their scenes, and the ways in which they are then held out."""

from dataclasses import replace

import numpy as np
import torch
from scipy import sparse
from torch import Tensor

from hcl_mm.heads.data import Split
from hcl_mm.samples import SampleTable
from hcl_mm.samples.contents import content_ids
from hcl_mm.samples.parts import FOLDS, HELD_PARTS, assign_parts
from hcl_mm.samples.provenance import Provenance
from hcl_mm.samples.repeats import check_not_mixed, with_repeats_apart
from hcl_mm.samples.visits import with_scenes

VALIDATION = -1  # the part of the samples that the user gave as validation data
_TENTH_IS_ENOUGH = 2500  # scenes


def divided(table: SampleTable, by_looks: bool, seed: int = 0, earlier: Provenance | None = None) -> SampleTable:
    """The training samples and then the validation samples, each with its content, scene and part.

    A validation sample of a training scene cannot judge anything, so it becomes a training sample. One that an
    ``earlier`` model divided keeps its part.
    """
    given = table.take(np.argsort(table.is_in('val'), kind='stable'))
    table = with_repeats_apart(given)
    is_validation = table.is_in('val')
    if is_validation.any():
        provenance = Provenance.of(table.of_split('train'), by_looks)
        if table is not given:
            check_not_mixed(given.of_split('val'), provenance.trained)
        reasons = provenance.why_seen(table.of_split('val'))
        is_validation[is_validation] = [reason is None for reason in reasons]
    table = replace(table, splits=np.where(is_validation, 'val', 'train').tolist())
    table = table.take(np.argsort(is_validation, kind='stable'))
    contents = content_ids(table)
    training = with_scenes(table.of_split('train'), by_looks)
    scenes = scenes_in(training)
    known_parts = {} if earlier is None else dict(zip(earlier.contents.tolist(), earlier.parts.tolist()))
    parts = assign_parts(training, contents[: len(training)], scenes, known_parts, seed)
    if is_validation.any():
        later_scenes = scenes_in(with_scenes(table.of_split('val'), by_looks))
        scenes = np.concatenate([scenes, later_scenes + scenes.max() + 1])
        parts = np.concatenate([parts, np.full(len(later_scenes), VALIDATION)])
    return replace(table, scenes=scenes, parts=parts)


def scenes_in(table: SampleTable) -> np.ndarray:
    """Those of a table that has them."""
    assert table.scenes is not None
    return table.scenes


def parts_in(table: SampleTable) -> np.ndarray:
    """Those of a table that is :func:`divided`."""
    assert table.parts is not None
    return table.parts


def training_rows(table: SampleTable) -> Tensor:
    """All but the validation samples."""
    return _rows(parts_in(table) != VALIDATION)


def folds(table: SampleTable) -> list[Split]:
    """The validation data if there is any, and then five folds of the training data."""
    parts = parts_in(table)
    is_training = parts != VALIDATION
    splits = [Split(_rows(is_training), _rows(~is_training), is_validation=True)]
    for fold in range(FOLDS):
        is_held = is_training & (parts % FOLDS == fold)
        splits.append(Split(_rows(is_training & ~is_held), _rows(is_held)))
    return splits


def one_hold_out(table: SampleTable, least_scenes: int) -> Split:
    """For a fine-tune: the validation data; or else a fifth of the samples, or of many a tenth.

    Up to two fifths are held out to have ``least_scenes``.
    """
    parts = parts_in(table)
    scenes = scenes_in(table)
    is_held = parts == VALIDATION
    if not is_held.any():
        fewest = 1 if scenes.max() >= _TENTH_IS_ENOUGH else 2
        for count in range(fewest, len(HELD_PARTS) + 1):
            is_held = np.isin(parts, HELD_PARTS[:count])
            if len(np.unique(scenes[is_held])) >= least_scenes:
                break
    return Split(_rows(~is_held), _rows(is_held))


def has_one_scene(table: SampleTable) -> np.ndarray:
    """``(classes,)`` booleans. A class whose one scene is held out is not learned, so no fold can score it."""
    rows = training_rows(table).numpy()
    members = sparse.csr_array((np.ones(len(rows), np.int64), (scenes_in(table)[rows], np.arange(len(rows)))))
    return ((members @ table.labels[rows].astype(np.int64)) > 0).sum(axis=0) == 1


def can_score(table: SampleTable) -> np.ndarray:
    """``(N,)`` booleans: False for a training sample whose only classes have one scene."""
    is_lone_class = has_one_scene(table)
    labels = table.labels.astype(np.int64)
    is_lone = (labels @ is_lone_class > 0) & (labels @ ~is_lone_class == 0)
    return ~is_lone | (parts_in(table) == VALIDATION)


def _rows(marks: np.ndarray) -> Tensor:
    return torch.from_numpy(np.flatnonzero(marks))
