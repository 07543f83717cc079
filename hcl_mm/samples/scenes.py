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
    pairs = [_named_pairs(signatures)]
    if _needs_looks(signatures):
        photos = Photos(signatures, folders)
        pairs += [
            photos.as_rows(part) for part in (photos.burst_pairs(), photos.near_copy_pairs(), photos.colour_pairs())
        ]
    return components(len(signatures), *pairs)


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
    sure_pairs, colour_pairs = _sure_and_colour_pairs(both)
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


def _sure_and_colour_pairs(signatures: Signatures) -> tuple[np.ndarray, np.ndarray]:
    """The pairs of :func:`scenes_of`: those that are surely of one scene, and those that only their colours join."""
    if not _needs_looks(signatures):
        return _named_pairs(signatures), NO_PAIRS
    photos = Photos(signatures)
    colour_pairs = photos.colour_pairs()
    sure = [photos.burst_pairs(), photos.near_copy_pairs(), colour_pairs[:, photos.are_shifted_copies(colour_pairs)]]
    return np.concatenate([_named_pairs(signatures), *map(photos.as_rows, sure)], 1), photos.as_rows(colour_pairs)


def _needs_looks(signatures: Signatures) -> bool:
    return signatures.looks is not None and not signatures.groups.all()


def _named_pairs(signatures: Signatures) -> np.ndarray:
    """``(2, pairs)`` of rows with the same photo or the same group."""
    same_photo = _equal_pairs(signatures.photos, np.arange(len(signatures)))
    return np.concatenate([same_photo, _equal_pairs(signatures.groups, np.flatnonzero(signatures.groups))], 1)


def _equal_pairs(keys: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """``(2, pairs)``: each of the rows with the first that has its key."""
    _, firsts, inverse = np.unique(keys[rows], return_index=True, return_inverse=True)
    return np.stack([rows, rows[firsts[inverse]]])


def _folders(samples: SampleTable) -> np.ndarray:
    return as_numbers(os.path.dirname(item.file or '') for item in samples.items or ())
