"""What there is to predict on: files, folders, arrays and PIL images, and reading them ahead of the model."""

import os
from collections import deque
from collections.abc import Callable, Collection, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, NamedTuple, TypeVar

import numpy as np
from PIL import Image
from torch import Tensor

from hcl_mm.apis.trained import Trained
from hcl_mm.errors import HclError
from hcl_mm.formats.annotations.files import list_files
from hcl_mm.formats.features.rows import ROW_SUFFIXES
from hcl_mm.io.images import IMAGE_SUFFIXES, as_rgb, swap_red_and_blue
from hcl_mm.io.paths import locate, suffix_of
from hcl_mm.video.clips import VIDEO_SUFFIXES

T = TypeVar('T')
MEDIA_SUFFIXES = frozenset({*IMAGE_SUFFIXES, *VIDEO_SUFFIXES})


class Input(NamedTuple):
    """A file of this name, or ``values`` from memory: feature rows, or one sample's ``(frames, H, W, 3)`` BGR."""

    name: str
    is_rows: bool
    values: np.ndarray | None = None


def files_of(given: str | os.PathLike, frames: bool, suffixes: Collection[str] = MEDIA_SUFFIXES) -> list[str]:
    """A folder's images and clips; or the path itself, as for a folder of one clip's ``frames``."""
    path = locate(os.fspath(given))
    if frames or not path.is_dir():
        return [str(path)]
    if not (names := list_files(path, suffixes)):
        raise HclError(f'{path}: holds no {"image or clip" if ".png" in suffixes else "video"}. Check the folder.')
    return [os.path.join(path, name) for name in names]


def holds_rows(file: str) -> bool:
    """Whether a file is one of feature rows, by its name."""
    return suffix_of(file) in ROW_SUFFIXES and not os.path.isdir(file)


def inputs_of(inputs: Any, trained: Trained, frames: bool, bgr: bool) -> Iterator[Input]:
    """One path, array or image, or any iterable of them. What has no file is named by its position."""
    is_one = isinstance(inputs, str | os.PathLike | np.ndarray | Tensor | Image.Image)
    position = 0
    for given in [inputs] if is_one or not isinstance(inputs, Iterable) else inputs:
        given = given.numpy(force=True) if isinstance(given, Tensor) else given
        if isinstance(given, str | os.PathLike):
            found = [Input(file, holds_rows(file)) for file in files_of(given, frames)]
        elif isinstance(given, Image.Image):
            found = [Input(str(position), False, as_bgr(given, f'Image {position}')[None])]
        elif not isinstance(given, np.ndarray) or given.dtype.kind not in 'fiub':
            raise HclError(f'Input {position}: is no path, PIL image or array of numbers. Give one of those.')
        elif trained.takes_rows and given.ndim < 3 and not (trained.takes_pictures and given.dtype == np.uint8):
            yield Input(str(position), True, np.atleast_2d(given).astype(np.float32))
            position += len(np.atleast_2d(given))
            continue
        else:
            _ = trained.pictures  # refuses a model of rows
            images = [_from_array(image, bgr, position) for image in (given if given.ndim == 4 else [given])]
            samples = [np.stack(images)] if frames and images else [image[None] for image in images]
            found = [Input(str(position + index), False, sample) for index, sample in enumerate(samples)]
        yield from found
        position += len(found)


def read_ahead(read: Callable[[Input], T], inputs: Iterable[Input], workers: int, ahead: int) -> Iterator[T]:
    """``map(read, inputs)`` in threads, for which the decoders release the lock, at most ``ahead`` inputs early."""
    pool, pending = ThreadPoolExecutor(workers), deque[Future]()
    try:
        for given in inputs:
            pending.append(pool.submit(read, given))
            if len(pending) > ahead:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)


def as_bgr(image: Image.Image, name: str) -> np.ndarray:
    return swap_red_and_blue(as_rgb(image, name))


def _from_array(image: np.ndarray, bgr: bool, position: int) -> np.ndarray:
    if image.dtype != np.uint8 or image.ndim < 2 or image.shape[2:] not in ((), (1,), (3,), (4,)) or not image.size:
        raise HclError(
            f'Input {position}: is a {image.dtype} array of shape {image.shape}, and the model takes images. Give '
            'uint8 values from 0 to 255, as (height, width, 3) or (images, height, width, 3).'
        )
    swapped = as_bgr(Image.fromarray(image[..., 0] if image.shape[2:] == (1,) else image), f'Input {position}')
    return np.ascontiguousarray(swapped[..., ::-1]) if bgr else swapped
