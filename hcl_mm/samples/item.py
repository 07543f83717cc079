"""What is classified: a file or a picture in memory, whole or within a box."""

import hashlib
import os
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

import numpy as np
from PIL import Image

from hcl_mm.io.boxes import Box
from hcl_mm.io.digests import file_digests
from hcl_mm.io.images import ValueRange, as_rgb, boxes_as_rgb, cut, read_boxes, upright


@dataclass(frozen=True, eq=False, slots=True)
class Item:
    """One thing to classify.

    Attributes:
        source: The path of an image or a clip, a PIL image, or a clip's ``(frames, H, W, 3)`` RGB bytes.
        box: The part of the photo that counts; None is all of it.
    """

    source: str | Image.Image | np.ndarray
    box: Box | None = None

    def __str__(self) -> str:
        name = self.file or 'An image in memory'
        return name if self.box is None else f'{name}, box {tuple(self.box)}'

    @property
    def file(self) -> str | None:
        """None for a picture in memory."""
        return self.source if isinstance(self.source, str) else None

    @property
    def photo(self) -> 'Item':
        """The whole photo that it is in."""
        return replace(self, box=None)

    def key(self) -> str:
        """A digest of the content and the box. Copies share it, whatever their names."""
        return keys_of([self])[0]

    def load(self, min_side: int | None = None, value_range: ValueRange | None = None) -> np.ndarray:
        """``(frames, H, W, 3)`` upright RGB bytes. An image is one frame. Files of clips need a video reader."""
        return load_together([self], min_side, value_range)[0]


def as_items(inputs: Iterable[Item | str | os.PathLike]) -> list[Item]:
    """A path stands for its whole file."""
    return [item if isinstance(item, Item) else Item(os.fspath(item)) for item in inputs]


def keys_of(items: Sequence[Item]) -> list[str]:
    """Each item's :meth:`Item.key`, with one look-up for all the files."""
    files = list(dict.fromkeys(item.file for item in items if item.file))
    digests = dict(zip(files, file_digests(files)))
    keys = []
    for item in items:
        digest = digests[item.source] if isinstance(item.source, str) else _pixel_digest(item.source)
        keys.append(digest if item.box is None else ' '.join([digest, *map(str, item.box)]))
    return keys


def load_together(items: Sequence[Item], min_side: int | None, value_range: ValueRange | None) -> list[np.ndarray]:
    """:meth:`Item.load` of the boxes of one photo, which is decoded once."""
    source = items[0].source
    boxes = [item.box for item in items]
    if isinstance(source, np.ndarray):
        return [cut(source, box) for box in boxes]
    if isinstance(source, Image.Image):
        pictures = boxes_as_rgb(source, boxes, str(items[0]), value_range)
    else:
        pictures = read_boxes(source, boxes, min_side, value_range)
    return [picture[None] for picture in pictures]


def _pixel_digest(picture: Image.Image | np.ndarray) -> str:
    if isinstance(picture, Image.Image):
        name = 'An image in memory'
        is_deep = picture.mode.startswith(('I', 'F'))
        picture = np.asarray(upright(picture, name)) if is_deep else as_rgb(picture, name)
    return hashlib.sha256(f'{picture.shape} {picture.dtype}'.encode() + picture.tobytes()).hexdigest()
