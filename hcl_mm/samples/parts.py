"""Dividing scenes among ten parts, so that a sample keeps its side of a hold-out as the data grows."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np
from scipy import sparse

from hcl_mm.errors import HclError
from hcl_mm.io.atomic import write_json
from hcl_mm.io.stored import check_stamp, stamp
from hcl_mm.io.text import read_json
from hcl_mm.samples.contents import as_numbers
from hcl_mm.samples.table import SampleTable

PARTS = 10
FOLDS = 5  # a part's fold is its number modulo this
HELD_PARTS = (0, 5, 1, 2)  # a single hold-out takes only these, in this order
_STARVING_SHARE = 2 / 3
_ALWAYS_TRAINED = ~np.isin(np.arange(PARTS), HELD_PARTS)


def assign_parts(
    samples: SampleTable, contents: np.ndarray, scenes: np.ndarray, earlier: Mapping[int, int], seed: int = 0
) -> np.ndarray:
    """``(N,)`` parts from 0 to 9. No scene is cut, and each class is spread evenly over the parts and the folds.

    Hold-outs take the lowest parts. Where a new photo joins two earlier scenes, both go to the higher of their parts,
    so nothing that was trained on is ever held out later.

    Args:
        samples: The labelled data.
        contents: Each sample's :func:`content_ids`.
        scenes: Each sample's :func:`find_scenes`.
        earlier: The parts that samples already have, by content.
        seed: Orders the scenes of a class.
    """
    count = scenes.max() + 1
    parts = np.full(count, -1)
    np.maximum.at(parts, scenes, [earlier.get(content, -1) for content in contents.tolist()])
    hashes = np.full(count, np.iinfo(np.int64).max)
    np.minimum.at(hashes, scenes, as_numbers(f'{seed} {content}' for content in contents.tolist()))
    sizes = np.bincount(scenes)
    strata = _rarest_classes(samples, scenes)
    loads = np.zeros((strata.max() + 1, PARTS))
    np.add.at(loads, (strata[parts >= 0], parts[parts >= 0]), sizes[parts >= 0])
    totals = loads.sum(0)
    order = np.lexsort((hashes, strata))
    for scene in order[parts[order] < 0].tolist():
        load = loads[strata[scene]]
        is_barred = ~_ALWAYS_TRAINED if not load.any() else np.zeros(PARTS, bool)
        fold_load = load + np.roll(load, FOLDS)
        part = np.lexsort((totals, load, fold_load, is_barred))[0]
        parts[scene] = part
        load[part] += sizes[scene]
        totals[part] += sizes[scene]
    return parts[scenes]


def starved_by_folds(samples: SampleTable, parts: np.ndarray) -> np.ndarray:
    """``(N,)`` booleans: the samples whose fold holds most of their class, as one large scene may.

    The head that predicts them has hardly seen the class, and errs in ways that the final head does not. A negative
    part is of validation data, which is never starved. Neither are samples with tags or a coarse label.
    """
    is_starved = np.zeros(len(samples), bool)
    if samples.single_label:
        rows, classes = samples.labels.nonzero()
        rows, classes = rows[parts[rows] >= 0], classes[parts[rows] >= 0]
        cells = classes.astype(np.int64) * FOLDS + parts[rows] % FOLDS
        is_starved[rows] = np.bincount(cells)[cells] > _STARVING_SHARE * np.bincount(classes)[classes]
    return is_starved


def _rarest_classes(samples: SampleTable, scenes: np.ndarray) -> np.ndarray:
    """For each scene, the rank of its rarest class, from the rarest. Scenes without a class come last."""
    labels = samples.most_specific().astype(np.int64)
    members = sparse.csr_array((np.ones(len(scenes), np.int64), (scenes, np.arange(len(scenes)))))
    present = sparse.csr_array(members @ labels).tocoo()
    ranks = np.argsort(np.lexsort((np.array(samples.classes), labels.sum(axis=0))))
    rarest = np.full(scenes.max() + 1, len(ranks))
    np.minimum.at(rarest, present.row, ranks[present.col])
    return rarest


def read_parts(path: Path) -> dict[int, int]:
    """The parts in a hold-out file, by content; none if there is no file yet."""
    if not path.exists():
        return {}
    record = read_json(path.absolute())
    check_stamp(record, 'holdout', path)
    try:
        return {int(content): part for part, contents in enumerate(record['parts']) for content in contents.split()}
    except (KeyError, TypeError, ValueError, AttributeError):
        raise HclError(f'{path}: is damaged. Restore it, or delete it to draw a new hold-out.') from None


def write_parts(path: Path, parts: Mapping[int, int]) -> None:
    """Write a hold-out file."""
    contents: list[list[str]] = [[] for _ in range(PARTS)]
    for content, part in sorted(parts.items()):
        contents[part].append(str(content))
    write_json(path, stamp('holdout') | {'parts': [' '.join(names) for names in contents]})
