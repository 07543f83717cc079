"""The part of the 16-bit range that a data set's images use."""

from collections.abc import Sequence
from contextlib import suppress

import numpy as np

from hcl_mm.errors import HclError
from hcl_mm.io.images import FULL_RANGE, deep_values
from hcl_mm.io.threads import default_workers, read_ahead

DEEP_SUFFIXES = ('.pgm', '.png', '.tif', '.tiff')
_MEASURED_FILES = 200


def measure_value_range(files: Sequence[str]) -> tuple[int, int] | None:
    """The values that become black and white, by about 200 files; None without 16-bit ones that use only a part."""
    candidates = [file for file in files if file.lower().endswith(DEEP_SUFFIXES)]
    spread = candidates[:: max(1, len(candidates) // _MEASURED_FILES)]
    extremes = [pair for pair in read_ahead(_extremes, spread, default_workers(), 8) if pair is not None]
    if not extremes:
        return None
    black = int(np.quantile([darkest for darkest, _ in extremes], 0.01, method='nearest'))
    white = int(np.quantile([brightest for _, brightest in extremes], 0.99, method='nearest'))
    # Rounded outwards, so that a few more images seldom change it, and with it the cached features.
    step = 2 ** max(0, (white - black).bit_length() - 4)
    value_range = (black // step * step, (white // step + 1) * step - 1)
    return None if value_range == FULL_RANGE or black == white else value_range


def _extremes(file: str) -> np.ndarray | None:
    """A 16-bit image's darkest and brightest values, apart from a few dead or hot pixels."""
    with suppress(HclError):
        values = deep_values(file)
        return None if values is None else np.quantile(values, (0.001, 0.999))
    return None
