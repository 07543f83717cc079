"""The hold-out of a config: whole scenes, whose sides are kept in a file."""

from pathlib import Path

import numpy as np

from hcl_mm.errors import HclError
from hcl_mm.io.paths import locate
from hcl_mm.samples.contents import content_ids
from hcl_mm.samples.parts import PARTS, assign_parts, read_parts, write_parts
from hcl_mm.samples.scenes import find_scenes
from hcl_mm.samples.table import SampleTable


def held_out_part(
    samples: SampleTable, split: str, val_share: float, test_share: float, holdout: str | Path, scenes: bool = True
) -> SampleTable:
    """One part of a split by scenes. Samples that the file does not know yet get a side, which is added to it."""
    bounds = np.cumsum([val_share, test_share]) * PARTS
    if split not in ('train', 'val', 'test') or bounds[1] >= PARTS or not np.allclose(bounds, bounds.round()):
        raise HclError(f"{holdout}: split must be 'train', 'val' or 'test', with shares in tenths, such as 0.1 or 0.2.")
    path = locate(holdout)
    earlier = read_parts(path)
    contents = content_ids(samples)
    parts = assign_parts(samples, contents, find_scenes(samples, scenes), earlier)
    if not earlier and (parts > 0).all():
        parts[parts == _spare_part(samples, parts)] = 0
    updated = earlier | dict(zip(contents.tolist(), parts.tolist()))
    if updated != earlier:
        write_parts(path, updated)
    sides = np.searchsorted(bounds.round(), parts, side='right')
    rows = np.flatnonzero(sides == ('val', 'test', 'train').index(split))
    if not len(rows):
        raise HclError(
            f'{samples.source}: the {split} part of its {len(samples)} samples is empty. Add samples of more scenes or '
            f'groups, or give that part as separate data. Deleting {path} draws a new hold-out.'
        )
    return samples.take(rows)


def _spare_part(samples: SampleTable, parts: np.ndarray) -> int:
    """Of few scenes, none may have fallen into the first part. This is another whose classes all stay in training."""
    for part in np.unique(parts).tolist():
        held, rest = (samples.labels[np.flatnonzero(rows)].sum(axis=0) for rows in (parts == part, parts != part))
        if not ((held > 0) & (rest == 0)).any():
            return part
    return -1
