"""What there is to predict on: files, folders, arrays, PIL images and DataFrames."""

import os
from collections.abc import Collection, Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np
from PIL import Image
from scipy import sparse
from torch import Tensor

from hcl_mm.classifier.model import Model
from hcl_mm.errors import HclError, listing
from hcl_mm.formats.annotations.files import list_files
from hcl_mm.formats.features.rows import ROW_SUFFIXES, column_positions
from hcl_mm.io.images import array_as_rgb, as_rgb, swap_red_and_blue
from hcl_mm.io.paths import locate, suffix_of
from hcl_mm.io.table_files import read_table
from hcl_mm.samples.in_memory import INPUT_COLUMNS, input_column, is_frame
from hcl_mm.samples.photo_lists import MEDIA_SUFFIXES, TABLE_SUFFIXES, read_photo_table


class Input(NamedTuple):
    """A file of this name, or ``values`` from memory: feature rows, or one sample's ``(frames, H, W, 3)`` RGB."""

    name: str
    is_rows: bool
    values: Any = None


def files_of(path: str | os.PathLike, frames: bool = False, suffixes: Collection[str] = MEDIA_SUFFIXES) -> list[str]:
    """A folder's images and clips, or else the path itself.

    Args:
        path: A file or a folder.
        frames: Take a folder for the frames of one clip.
        suffixes: Of the files to take from a folder.
    """
    located = locate(os.fspath(path))
    if frames or not located.is_dir():
        return [str(located)]
    names = list_files(located, suffixes)
    if not names:
        raise HclError(f'{located}: holds no {"image or clip" if ".png" in suffixes else "video"}. Check the folder.')
    return [os.path.join(located, name) for name in names]


def holds_rows(file: str) -> bool:
    """Whether a file is one of feature rows.

    Args:
        file: It is told by its name.
    """
    return suffix_of(file) in ROW_SUFFIXES and not os.path.isdir(file)


def photos_in(file: str, model: Model) -> list[str]:
    """The photos that a table lists, or else the file itself.

    Args:
        file: From :func:`files_of`.
        model: A table with a column for each of its features holds feature rows, whatever else it lists.
    """
    if not model.takes_pictures or suffix_of(file) not in TABLE_SUFFIXES or not os.path.isfile(file):
        return [file]
    table = read_table(file).with_header(INPUT_COLUMNS)
    is_wide = model.takes_rows and len(table.header) >= len(model.head.centre)
    return [file] if is_wide or table.column(INPUT_COLUMNS) is None else read_photo_table(table).files


def inputs_of(inputs: Any, model: Model, frames: bool = False, bgr: bool = False) -> Iterator[Input]:
    """The samples of what a user gives. One that has no file is named by its position.

    Args:
        inputs: One path, array, image or DataFrame, or any iterable of them.
        model: It says whether an array is an image or feature rows.
        frames: Take each folder, or array of images, for the frames of one clip.
        bgr: Whether image arrays are BGR.
    """
    if is_frame(inputs):
        inputs = _from_frame(inputs, model)
    is_one = isinstance(inputs, str | os.PathLike | Tensor | Image.Image) or sparse.issparse(inputs)
    is_one |= isinstance(inputs, np.ndarray) and inputs.dtype.kind in 'fiub'
    position = 0
    for item in [inputs] if is_one or not isinstance(inputs, Iterable) else inputs:
        if isinstance(item, Tensor):
            item = item.numpy(force=True)
        if _are_rows(item, model):
            rows = sparse.csr_array(item) if sparse.issparse(item) else np.atleast_2d(item)
            yield Input(str(position), True, rows.astype(np.float32))
            position += rows.shape[0]
            continue
        for sample in _samples(item, position, model, frames, bgr):
            yield sample
            position += 1


def _samples(item: Any, position: int, model: Model, frames: bool, bgr: bool) -> list[Input]:
    if isinstance(item, str | os.PathLike):
        return [Input(file, holds_rows(file)) for path in files_of(item, frames) for file in photos_in(path, model)]
    if isinstance(item, Image.Image):
        return [Input(str(position), False, as_rgb(item, f'Image {position}', model.encoder.value_range)[None])]
    if not isinstance(item, np.ndarray) or item.dtype.kind not in 'fiub':
        raise HclError(f'Input {position}: is no path, PIL image or array of numbers. Give one of those.')
    _ = model.encoder  # refuses a model of rows
    images = [array_as_rgb(image, f'Input {position}') for image in (item if item.ndim == 4 else [item])]
    if bgr:
        images = [swap_red_and_blue(image) for image in images]
    if frames and images:
        return [Input(str(position), False, np.stack(images))]
    return [Input(str(position + index), False, image[None]) for index, image in enumerate(images)]


def _are_rows(item: Any, model: Model) -> bool:
    if sparse.issparse(item):
        return True
    if not isinstance(item, np.ndarray) or item.dtype.kind not in 'fiub' or not model.takes_rows:
        return False
    return item.ndim < 3 and not (model.takes_pictures and item.dtype == np.uint8)


def _from_frame(frame: Any, model: Model) -> Any:
    column = input_column(frame, {})
    if model.takes_pictures and column is not None:
        return frame[column].tolist()
    if model.stored.columns:
        header = list(map(str, frame.columns))
        frame = frame.iloc[:, column_positions(header, model.stored.columns, 'The DataFrame')]
    try:
        return frame.to_numpy(np.float32)
    except (TypeError, ValueError):
        raise HclError(
            f"The DataFrame has the columns {listing(frame.columns)}. Give one of them, or call it 'input'."
        ) from None
