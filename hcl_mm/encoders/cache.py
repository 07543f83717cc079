"""Features of images and clips from a frozen network, extracted once."""

import os
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from torch import Tensor

from hcl_mm.device import choose_device
from hcl_mm.encoders.backbones import Backbone
from hcl_mm.encoders.batching import BATCH_SIZE, view_batches
from hcl_mm.encoders.encoder import Encoder, weights_digest
from hcl_mm.encoders.resizing import Resize
from hcl_mm.errors import HclError
from hcl_mm.io.array_store import ArrayStore, fill_together, missing_keys
from hcl_mm.io.progress import progress_bar
from hcl_mm.samples.item import Item, as_items, keys_of
from hcl_mm.type_aliases import JsonObject

if TYPE_CHECKING:
    from hcl_mm.encoders.embedder import Embedder

DEFAULT_MODEL = 'resnet50.a1_in1k'
_READ_ROWS = 512
_CHECKED_ROWS = 4
Items = Sequence[Item | str | os.PathLike]


class EncoderCache:
    """An embedder's features on disk, by each item's content.

    So data sets and splits share them, moved files stay cached, and changed ones do not. Runs may fill it together.

    Args:
        encoder: With a ``key``, on the device that it is to run on.
        folder: ``data/cache`` by default.
        batch_size: Images a forward pass.
        keeps_tokens: Also keep the tokens between the halves of a transformer, for a fine-tune.
        workers: Threads that decode.

    Attributes:
        store: The features.
        token_store: The tokens, in bfloat16; None if they are not kept.
    """

    encoder: Any
    token_store: ArrayStore | None = None
    workers: int | None = None
    _unpinned_store: ArrayStore | None = None

    def __init__(
        self,
        encoder: 'Embedder',
        folder: str | Path | None = None,
        batch_size: int = BATCH_SIZE,
        keeps_tokens: bool = False,
        workers: int | None = None,
    ) -> None:
        self.encoder = encoder
        self.batch_size = batch_size
        self.workers = workers
        key = encoder.key
        assert key is not None
        name = cache_name(key)
        self.store = ArrayStore(name, key, folder)
        if key['precision'] == 'float32':
            unpinned = {entry: value for entry, value in key.items() if entry != 'precision'}
            self._unpinned_store = ArrayStore(name, unpinned, folder)
        if keeps_tokens:
            self.token_store = ArrayStore(f'{name}-tokens', key | {'blocks': self.encoder.tower.cut}, folder)

    @property
    def path(self) -> Path:
        """Where the features are."""
        return self.store.path

    def read(self, items: Items) -> Iterator[np.ndarray]:
        """The features in order, a block of rows at a time. Those that are missing are extracted first."""
        return self.blocks(self.fill(items))

    def features(self, items: Items) -> Tensor:
        """The same as one ``(N, D)`` tensor."""
        return self.stored(self.fill(items))

    def blocks(self, keys: Sequence[str]) -> Iterator[np.ndarray]:
        """:meth:`read` of the keys that :meth:`fill` gave."""
        rows = self.store.get(keys)
        while block := list(islice(rows, _READ_ROWS)):
            yield np.stack([np.frombuffer(row, '<f4') for row in block])

    def stored(self, keys: Sequence[str]) -> Tensor:
        """:meth:`features` of the keys that :meth:`fill` gave."""
        features = torch.empty(len(keys), sum(self.encoder.widths))
        for part, block in zip(features.split(_READ_ROWS), self.blocks(keys)):
            part.copy_(torch.from_numpy(block))
        return features

    def tokens(self, keys: Sequence[str]) -> Tensor:
        """The cached ``(N, views, tokens, width)`` bfloat16 tokens of items with equally many views."""
        assert self.token_store is not None
        values = torch.frombuffer(bytearray().join(self.token_store.get(keys)), dtype=torch.bfloat16)
        return values.view(len(keys), -1, *self.encoder.tower.token_shape)

    def missing(self, items: Items) -> dict[str, Item]:
        """The items that have to be extracted, by their keys."""
        listed = as_items(items)
        return self._missing(dict(zip(keys_of(listed), listed)))

    def fill(self, items: Items) -> list[str]:
        """Extract what is missing, and return the items' keys."""
        listed = as_items(items)
        keys = keys_of(listed)
        self.fill_keyed(dict(zip(keys, listed)))
        return keys

    def fill_keyed(self, items: Mapping[str, Item], skips_unreadable: bool = False) -> None:
        """:meth:`fill` of items by their keys. The ranks of a group share the work, so all of them must call it."""
        self._adopt_unpinned(items)
        fill_together(self._stores, items, lambda keys: self._extract({key: items[key] for key in keys}, True))
        self._extract(self._missing(items), skips_unreadable)

    @property
    def _stores(self) -> list[ArrayStore]:
        return [self.store] if self.token_store is None else [self.store, self.token_store]

    def _missing(self, items: Mapping[str, Item]) -> dict[str, Item]:
        return {key: items[key] for key in missing_keys(self._stores, items)}

    def _extract(self, items: dict[str, Item], skips_unreadable: bool) -> None:
        if not items:
            return
        keys = list(items)
        with progress_bar('Embedding', len(items), 'file') as bar:
            for rows, views in view_batches(self.encoder, items.values(), self.batch_size, self.workers):
                if not isinstance(views, HclError):
                    self._add(dict(zip(keys[rows.start : rows.stop], views)))
                elif not skips_unreadable:
                    raise views
                bar.update(len(rows))

    @torch.no_grad()
    def _add(self, batch: dict[str, Tensor]) -> None:
        views = torch.stack(list(batch.values())).to(self.encoder.device)
        if self.token_store is None:
            features = self.encoder(views)
        else:
            features, tokens = self.encoder.with_tokens(views)
            rows = tokens.bfloat16().view(torch.int16).reshape(len(views), -1).numpy(force=True)
            self.token_store.put({key: row.tobytes() for key, row in zip(batch, rows)})
        rows = features.numpy(force=True).astype('<f4')
        self.store.put({key: row.tobytes() for key, row in zip(batch, rows)})

    @torch.no_grad()
    def _adopt_unpinned(self, items: Mapping[str, Item]) -> None:
        """Take over the features of a cache whose key had no precision, unless they were computed in bfloat16."""
        old = self._unpinned_store
        if old is None or not (cached := old.keys()):
            return
        keys = [key for key in missing_keys([self.store], items) if key in cached]
        checked = keys[:: max(1, len(keys) // _CHECKED_ROWS)]
        for rows, views in view_batches(self.encoder, [items[key] for key in checked]):
            stored = np.frombuffer(b''.join(old.get([checked[row] for row in rows])), '<f4')
            if isinstance(views, HclError):
                return
            exact = self.encoder(views.to(self.encoder.device)).numpy(force=True).ravel()
            if np.linalg.norm(stored - exact) > 1e-4 * np.linalg.norm(exact):
                return
        for start in range(0, len(keys), _READ_ROWS):
            some = keys[start : start + _READ_ROWS]
            self.store.put(dict(zip(some, old.get(some))))


def cache_name(key: JsonObject) -> str:
    """The start of the names of an encoder's folders in the cache."""
    return f'{Path(key["backbone"]["architecture"]).name}-{key["resize"]["size"]}'


class FeatureCache(EncoderCache):
    """The cached output of a network that is given by name, and is built only if a file is missing.

    Args:
        model: A timm model name, or ``facebook/dinov2-small``. In a config or a command it may also be an
            MMPretrain config, with ``weights``.
        size: Images are resized, whole, to this side.
        weights: ``hf://owner/model`` or a local file; by default timm's own on huggingface.co. ``'random'`` takes a
            seeded, untrained network, which is only good for tests.
        frames: How many keyframes of a clip are averaged.
        folder: Where the file is; ``data/cache`` by default.
        batch_size: Images a forward pass.
        backend: What resizes the images: ``'torch'``, or ``'pillow'`` as in every model that ``fit`` makes.
        value_range: The 16-bit values that become black and white; by default 0 and 65535.
    """

    def __init__(
        self,
        model: str = DEFAULT_MODEL,
        size: int = 224,
        weights: str | None = None,
        frames: int = 10,
        folder: str | Path | None = None,
        batch_size: int = 32,
        backend: str = 'torch',
        value_range: Sequence[int] | None = None,
    ) -> None:
        self.value_range = value_range
        self.model = model
        self.frames = frames
        self.batch_size = batch_size
        self.resize = Resize(size, backend=backend)
        self.weights = weights or Backbone.named(model).weights
        source = self.weights if self.weights.startswith('hf://') else weights_digest(self.weights)
        self.settings = {'model': self.identity(), 'size': size, 'weights': source, 'frames': frames}
        if backend != 'torch':
            self.settings['backend'] = backend
        if value_range:
            self.settings['value_range'] = list(value_range)
        self.store = ArrayStore(f'{Path(model).name}-{size}', self.settings, folder)

    def identity(self) -> str:
        """What tells this network from others."""
        return self.model

    def build(self) -> Any:
        """The encoder with its weights, on the CPU."""
        options = dict(resize=self.resize, depths=False, frames=self.frames, value_range=self.value_range)
        return Encoder.pretrained(self.model, None, self.weights, **options)

    @cached_property
    def encoder(self) -> Any:
        """The encoder, on a GPU if there is one."""
        return self.build().to(choose_device()).to(memory_format=torch.channels_last)
