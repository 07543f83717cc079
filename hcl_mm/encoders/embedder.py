"""The one route from items to features."""

from collections.abc import Iterator, Sequence
from itertools import chain, groupby, islice
from typing import Any, NamedTuple, Protocol

import numpy as np
import torch
from torch import Tensor

from hcl_mm.encoders.batching import BATCH_SIZE, by_photo, view_batches
from hcl_mm.encoders.cache import EncoderCache
from hcl_mm.encoders.joined import JoinedEncoder
from hcl_mm.errors import HclError
from hcl_mm.io.images import ValueRange
from hcl_mm.io.ranks import gathered, group_rank, share_of
from hcl_mm.samples.item import Item, keys_of
from hcl_mm.type_aliases import JsonObject

_BATCHES_A_ROUND = 16  # that a rank embeds before the ranks exchange their features


class Embedder(Protocol):
    """What turns items into features. :class:`PictureReader` gives all but ``name``, ``widths`` and the call."""

    @property
    def name(self) -> str:
        """The network and its size, for messages."""

    @property
    def widths(self) -> tuple[int, ...]:
        """Of the parts of the features, which add up to D."""

    @property
    def streams(self) -> int:
        """2 where the second half of the features is of motion, and else 1."""

    @property
    def device(self) -> torch.device:
        """Where it computes."""

    @property
    def key(self) -> JsonObject | None:
        """All that its features depend on, precision included. None if they cannot be cached."""

    @property
    def min_side(self) -> int | None:
        """How small a JPEG may be decoded; None is its full size."""

    @property
    def value_range(self) -> ValueRange | None:
        """The 16-bit values that it reads as black and white; None is the full range."""

    def read(self, item: Item) -> np.ndarray:
        """An item's ``(frames, H, W, 3)`` RGB bytes."""

    def prepare(self, frames: np.ndarray, name: str) -> Tensor:
        """Those frames as ``(views, height, width, 3)`` bytes. ``name`` is for messages."""

    def __call__(self, views: Tensor) -> Tensor:
        """``(N, views, height, width, 3)`` bytes on its device to ``(N, D)`` features."""

    def to(self, device: torch.device) -> Any:
        """Move it, and return it."""


class Embedded(NamedTuple):
    """Some items' positions with their ``(N, D)`` features on the host, or one item's with why it has none."""

    rows: range
    features: Tensor | HclError


def embed(
    embedder: Embedder,
    items: Sequence[Item],
    *,
    cache: bool = False,
    batch_size: int | None = None,
    workers: int | None = None,
) -> Iterator[Embedded]:
    """The items' features in order, a batch at a time.

    Within ``io.ranks.together()``, the ranks of a group each embed a share, and all get everything. So all of them must
    call it with the same items, and read it to the end.

    Args:
        embedder: On the device that it is to run on.
        items: Consecutive boxes of one photo are decoded together.
        cache: Keep the features on disk, and compute only those that are missing. They are the same either way.
        batch_size: Images a forward pass; by default 32.
        workers: Threads that decode; by default one a core, up to 8.
    """
    batch_size = batch_size or BATCH_SIZE
    if isinstance(embedder, JoinedEncoder):
        options: Any = dict(cache=cache, batch_size=batch_size, workers=workers)
        return _joined([embed(member, items, **options) for member in embedder.members])
    if cache and embedder.key is not None:
        return _cached(EncoderCache(embedder, batch_size=batch_size, workers=workers), items)
    if group_rank()[1] > 1:
        return _computed_together(embedder, items, batch_size, workers)
    return _computed(embedder, items, batch_size, workers)


def features_of(embedder: Embedder, items: Sequence[Item]) -> Tensor:
    """The ``(N, D)`` features, through the cache. The first unreadable item raises its error."""
    if embedder.key is not None:
        return EncoderCache(embedder).features(items)
    batches = []
    for _, features in embed(embedder, items, cache=True):
        if isinstance(features, HclError):
            raise features
        batches.append(features)
    return torch.cat(batches) if batches else torch.empty(0, sum(embedder.widths))


def _joined(streams: list[Iterator[Embedded]]) -> Iterator[Embedded]:
    """The features of several embedders side by side, in the batches of the first."""
    first, *others = streams
    other_rows = [chain.from_iterable(map(_by_row, stream)) for stream in others]
    for batch in first:
        rows = list(zip(_by_row(batch), *other_rows))
        if errors := [part for parts in rows for part in parts if isinstance(part, HclError)]:
            if len(rows) > 1:  # it changed between two readings
                raise errors[0]
            yield Embedded(batch.rows, errors[0])
        else:
            yield Embedded(batch.rows, torch.stack([torch.cat(parts) for parts in rows]))


def _by_row(batch: Embedded) -> Any:
    return [batch.features] if isinstance(batch.features, HclError) else batch.features.unbind()


def _computed(embedder: Embedder, items: Sequence[Item], batch_size: int, workers: int | None) -> Iterator[Embedded]:
    for rows, views in view_batches(embedder, items, batch_size, workers):
        if isinstance(views, HclError):
            yield Embedded(rows, views)
            continue
        with torch.no_grad():
            features = embedder(views.to(embedder.device)).float().cpu()
        yield Embedded(rows, features)


def _computed_together(
    embedder: Embedder, items: Sequence[Item], batch_size: int, workers: int | None
) -> Iterator[Embedded]:
    photos = by_photo(items)
    start = 0
    while some := list(islice(photos, _BATCHES_A_ROUND * batch_size * group_rank()[1])):
        share = list(_computed(embedder, list(chain(*share_of(some))), batch_size, workers))
        for rows, features in chain(*gathered(share)):
            yield Embedded(range(start, start + len(rows)), features)
            start += len(rows)


def _cached(cache: EncoderCache, items: Sequence[Item]) -> Iterator[Embedded]:
    keys = _readable_keys(items)
    cache.fill_keyed({key: item for key, item in zip(keys, items) if key}, skips_unreadable=True)
    stored = cache.store.keys()
    for is_stored, rows in groupby(range(len(items)), lambda row: keys[row] in stored):
        run = list(rows)
        if is_stored:
            start = run[0]
            for block in cache.blocks([keys[row] for row in run]):
                yield Embedded(range(start, start + len(block)), torch.from_numpy(block))
                start += len(block)
        else:  # reading each again gives its error, under its own name
            for row in run:
                yield Embedded(range(row, row + 1), next(_computed(cache.encoder, [items[row]], 1, 1)).features)


def _readable_keys(items: Sequence[Item]) -> list[str]:
    """An item whose file cannot be read has an empty key."""
    try:
        return keys_of(items)
    except HclError:
        half = len(items) // 2
        return _readable_keys(items[:half]) + _readable_keys(items[half:]) if half else ['']
