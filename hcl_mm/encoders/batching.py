"""Decoding items in threads, into the batches that a network takes."""

from collections.abc import Iterable, Iterator
from itertools import chain, groupby, islice
from typing import TYPE_CHECKING

import numpy as np
import torch
from torch import Tensor

from hcl_mm.errors import HclError
from hcl_mm.io.threads import default_workers, read_ahead
from hcl_mm.samples.item import Item, load_together
from hcl_mm.video.clips import is_clip

if TYPE_CHECKING:
    from hcl_mm.encoders.embedder import Embedder

BATCH_SIZE = 32


def view_batches(
    embedder: 'Embedder', items: Iterable[Item], batch_size: int = BATCH_SIZE, workers: int | None = None
) -> Iterator[tuple[range, Tensor | HclError]]:
    """Positions with their ``(N, views, H, W, 3)`` bytes, in order. An unreadable item comes alone, with its error.

    A batch holds at most ``batch_size`` images, or one item.
    """
    workers = workers or default_workers()
    photos = read_ahead(lambda boxes: _views_of(embedder, boxes), by_photo(items), workers, batch_size + workers)
    start = 0
    for shape, alike in groupby(chain.from_iterable(photos), lambda views: getattr(views, 'shape', None)):
        while batch := list(islice(alike, max(1, batch_size // shape[0]) if shape else 1)):
            views = [sample for sample in batch if isinstance(sample, Tensor)]
            yield range(start, start + len(batch)), torch.stack(views) if views else batch[0]
            start += len(batch)


def by_photo(items: Iterable[Item]) -> Iterator[list[Item]]:
    """Consecutive boxes of one photo together, and any other item alone."""

    def photo_of(item: Item) -> object:
        is_box_in_photo = item.box is not None and item.file is not None and not is_clip(item.file)
        return item.file if is_box_in_photo else object()

    return (list(boxes) for _, boxes in groupby(items, photo_of))


def _views_of(embedder: 'Embedder', boxes: list[Item]) -> list[Tensor | HclError]:
    try:
        if len(boxes) == 1:
            pictures = [embedder.read(boxes[0])]
        else:
            pictures = load_together(boxes, embedder.min_side, embedder.value_range)
    except HclError as error:
        return [error] * len(boxes)
    return [_prepared(embedder, frames, str(item)) for item, frames in zip(boxes, pictures)]


def _prepared(embedder: 'Embedder', frames: np.ndarray, name: str) -> Tensor | HclError:
    try:
        return embedder.prepare(frames, name)
    except HclError as error:
        return error
    except Exception as error:  # MMPretrain's transforms share no error class
        return HclError(f'{name}: does not pass the test pipeline ({error}). Check its size.')
