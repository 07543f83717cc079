"""Keeping the splits that a user gives apart."""

from itertools import combinations

import numpy as np

from hcl_mm.errors import HclError, listing
from hcl_mm.samples.contents import content_ids, group_ids
from hcl_mm.samples.scenes import shares_scene
from hcl_mm.samples.signatures import Signatures
from hcl_mm.samples.table import SampleTable

SPLIT_NAMES = {'train': 'training', 'val': 'validation', 'test': 'test'}
_CHANCE_SHARE = 0.5  # in splits that were shot apart, up to a third of the photos look like a training scene
_LEAST_SHARED = 20  # photos


def check_groups(splits: dict[str, SampleTable]) -> None:
    """Refuse splits that share a patient, camera or source.

    Args:
        splits: By ``'train'``, ``'val'`` and ``'test'``.
    """
    groups = {split: group_ids(samples) for split, samples in splits.items()}
    for first, second in combinations(splits, 2):
        rows = np.flatnonzero(np.isin(groups[second], groups[first]) & (groups[second] != 0))
        shared = sorted({str((splits[second].groups or [])[row]) for row in rows})
        if shared:
            raise HclError(
                f'{splits[second].source}: the groups {listing(shared, 4)} are in both the {SPLIT_NAMES[first]} and '
                f'the {SPLIT_NAMES[second]} data, so the scores would be too high. Keep each group in one split, or '
                'give all the data as one, with --split-column none. If the column names no groups, give --group none.'
            )


def without_copies(samples: SampleTable, held_out: list[SampleTable]) -> SampleTable:
    """The samples that have no exact copy in the held-out data.

    Args:
        samples: The training or the validation data.
        held_out: The splits after it, which stay whole.
    """
    if not held_out:
        return samples
    is_copy = np.isin(content_ids(samples), np.concatenate([content_ids(other) for other in held_out]))
    if is_copy.all():
        raise HclError(f'{samples.source}: all its samples are in {held_out[-1].source} too. Hold out other data.')
    return samples.take(np.flatnonzero(~is_copy)) if is_copy.any() else samples


def in_training_scenes(training: SampleTable, held_out: SampleTable) -> np.ndarray:
    """``(held_out,)`` booleans: the photos whose scene is in the training data too, as after a random split of bursts.

    Some photos look alike by chance. So none is marked unless over half would be.

    Args:
        training: Files or feature rows.
        held_out: The validation or the test data, over the same classes.
    """
    none = np.zeros(len(held_out), bool)
    if training.files is None:
        return none
    is_shared = shares_scene(held_out, Signatures.of(training))
    return is_shared if is_shared.sum() >= _LEAST_SHARED and is_shared.mean() > _CHANCE_SHARE else none
