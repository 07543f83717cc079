"""Finding the samples that are not independent: exact copies, named groups, and photos of one scene."""

import os
from dataclasses import replace

import numpy as np

from hcl_mm.samples.contents import as_numbers, group_ids
from hcl_mm.samples.links import NO_PAIRS, Photos, components
from hcl_mm.samples.signatures import Signatures
from hcl_mm.samples.table import SampleTable

_CHANCE_SHARE = 1 / 3  # in splits that were shot apart, fewer of the photos have a training scene's colours
_LEAST_SHARED = 20  # photos that are not surely of one scene


def find_scenes(samples: SampleTable, by_looks: bool = True) -> np.ndarray:
    """``(N,)`` numbers from 0. Samples with the same number must stay on one side of any hold-out.

    Exact copies always share one, and so do the boxes of a photo and the samples of a group that the data names. With
    ``by_looks``, so do photos whose capture times or looks say so. Without any labels, a scene is a visit.
    """
    signatures = Signatures.of(samples, by_looks and not group_ids(samples).all())
    if signatures.looks is not None and not signatures.has_labels:
        return scenes_of(signatures, _folders(samples))
    return scenes_of(signatures)


def find_visits(samples: SampleTable) -> np.ndarray:
    """The scenes that are found without looking at labels or groups, as they will be among new photos."""
    signatures = Signatures.of(samples).without_labels()
    return scenes_of(replace(signatures, groups=np.zeros_like(signatures.groups)), _folders(samples))


def scenes_of(signatures: Signatures, folders: np.ndarray | None = None) -> np.ndarray:
    """:func:`find_scenes` by signatures alone. ``(N,)`` numbers of ``folders`` tell apart cameras of one model."""
    return components(len(signatures), *_links(signatures, folders))


def shares_scene(samples: SampleTable, seen: Signatures) -> np.ndarray:
    """``(N,)`` booleans: the samples that are of a scene of ``seen``. They may have any classes, or none.

    Like colours alone may be chance, and leaving out such samples would lower a score. So they count only where far
    more samples have them than chance explains, as after a random split of bursts.
    """
    if not len(samples) or not len(seen):
        return np.zeros(len(samples), bool)
    new = Signatures.of(samples, by_looks=seen.looks is not None)
    both = seen.followed_by(new)
    if not (seen.has_labels and new.has_labels):
        both = both.without_labels()
    sure_pairs, colour_pairs = _links(both, None)
    sure_scenes = components(len(both), sure_pairs)
    is_sure = np.isin(sure_scenes[len(seen) :], sure_scenes[: len(seen)])
    scenes = components(len(both), sure_pairs, colour_pairs)
    is_alike = np.isin(scenes[len(seen) :], scenes[: len(seen)])
    # Where most of a class has like colours, they may be the class's own.
    is_telling = (2 * np.bincount(scenes)[scenes] <= np.bincount(both.labels)[both.labels])[len(seen) :]
    independent = np.unique(sure_scenes[len(seen) :], return_index=True)[1]
    evidence = is_alike[independent[(is_telling & ~is_sure)[independent]]]
    by_chance = _CHANCE_SHARE * len(evidence) + np.sqrt(len(evidence))  # with two standard errors
    return is_alike if evidence.sum() >= max(_LEAST_SHARED, by_chance) else is_sure


def _links(signatures: Signatures, folders: np.ndarray | None) -> tuple[np.ndarray, np.ndarray]:
    """``(2, pairs)`` of rows that are surely of one scene, and of those that only their colours join."""
    groups = signatures.groups
    everyone = np.arange(len(signatures))
    pairs = [_equal_pairs(signatures.photos, everyone), _equal_pairs(groups, np.flatnonzero(groups))]
    if signatures.looks is None or groups.all():
        return np.concatenate(pairs, axis=1), NO_PAIRS
    photos = Photos(signatures, folders)

    def as_rows(photo_pairs: np.ndarray) -> np.ndarray:
        """The data has the last word on two groups: one chance likeness would join all their samples."""
        rows = photos.rows[photo_pairs]
        return rows[:, ~groups[rows].all(0)]

    pairs += [as_rows(photos.burst_pairs()), as_rows(photos.near_copy_pairs())]
    return np.concatenate(pairs, axis=1), as_rows(photos.colour_pairs())


def _equal_pairs(keys: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """``(2, pairs)``: each of the rows with the first that has its key."""
    _, firsts, inverse = np.unique(keys[rows], return_index=True, return_inverse=True)
    return np.stack([rows, rows[firsts[inverse]]])


def _folders(samples: SampleTable) -> np.ndarray:
    return as_numbers(os.path.dirname(item.file or '') for item in samples.items or ())
