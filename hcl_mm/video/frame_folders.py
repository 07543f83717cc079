"""A folder of images as a clip."""

import os
import re
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path

import numpy as np

from hcl_mm.errors import HclError
from hcl_mm.io.images import IMAGE_SUFFIXES, read_image, swap_red_and_blue
from hcl_mm.video.container import ClipError


def list_frames(folder: Path) -> list[Path]:
    """The folder's images in natural order, ``2.jpg`` before ``10.jpg``, without the hidden ones."""
    try:
        names = [name for name in os.listdir(folder) if name.lower().endswith(IMAGE_SUFFIXES) and name[0] != '.']
    except OSError as error:
        raise ClipError(f'{folder}: could not be read ({error.strerror}). Check its permissions.') from None
    if not names:
        raise ClipError(f'{folder}: is a folder with no images in it. Give a video file, or a folder of its frames.')
    return [folder / name for name in sorted(names, key=_natural)]


def read_listed(files: Sequence[Path], frames: Collection[int]) -> Iterator[tuple[int, np.ndarray]]:
    """Yield the chosen frames with their numbers. They must be of one size."""
    shape = None
    for frame in sorted(frames):
        try:
            picture = swap_red_and_blue(read_image(files[frame]))
        except HclError as error:
            raise ClipError(str(error)) from None
        shape = shape or picture.shape
        if picture.shape != shape:
            raise ClipError(
                f'{files[frame]}: is {picture.shape[1]}x{picture.shape[0]}, but {files[min(frames)].name} is '
                f"{shape[1]}x{shape[0]}. Keep only one clip's frames in the folder."
            )
        yield frame, picture


def _natural(name: str) -> tuple[list[int | str], str]:
    parts = re.split(r'(\d+)', name.casefold())
    return [int(part) if index % 2 else part for index, part in enumerate(parts)], name
