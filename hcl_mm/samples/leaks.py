"""Keeping the splits that a user gives apart."""

from itertools import combinations

import numpy as np

from hcl_mm.errors import HclError, listing
from hcl_mm.samples.contents import content_ids, group_ids
from hcl_mm.samples.samples import Samples

SPLIT_NAMES = {'train': 'training', 'val': 'validation', 'test': 'test'}


def check_groups(splits: dict[str, Samples]) -> None:
    """Refuse splits that share a patient, camera or source.

    Args:
        splits: By ``'train'``, ``'val'`` and ``'test'``.
    """
    groups = {split: group_ids(samples) for split, samples in splits.items()}
    for first, second in combinations(splits, 2):
        rows = np.flatnonzero(np.isin(groups[second], groups[first]) & (groups[second] != 0))
        shared = sorted({(splits[second].groups or [])[row] for row in rows})
        if shared:
            raise HclError(
                f'{splits[second].source}: the groups {listing(shared, 4)} are in both the {SPLIT_NAMES[first]} and '
                f'the {SPLIT_NAMES[second]} data, so the scores would be too high. Keep each group in one split, or '
                'give all the data as one, with --split-column none. If the column names no groups, give --group none.'
            )


def without_copies(samples: Samples, held_out: list[Samples]) -> Samples:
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
