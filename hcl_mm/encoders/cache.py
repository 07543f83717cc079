"""Features of images and clips from a frozen network, extracted once."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import groupby, islice
from pathlib import Path
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from hcl_mm.device import choose_device, has_fast_bfloat16, launched_rank
from hcl_mm.encoders.backbones import Backbone
from hcl_mm.encoders.encoder import Encoder, weights_digest
from hcl_mm.encoders.resizing import Resize
from hcl_mm.encoders.towers import TransformerTower
from hcl_mm.io.array_store import ArrayStore
from hcl_mm.io.digests import file_digests
from hcl_mm.io.progress import progress_bar
from hcl_mm.io.threads import default_workers, read_ahead

DEFAULT_MODEL = 'resnet50.a1_in1k'
_READ_ROWS = 512
_LEAST_COSINE = 0.999  # between a sample's features in bfloat16 and in float32


class EncoderCache:
    """An encoder's features, in one SQLite file with a row for each file's content.

    So data sets and splits share it, moved files stay cached, and changed ones do not. Runs may fill it together.

    Args:
        encoder: On the device that it is to run on.
        folder: Where the file is; ``data/cache`` by default.
        batch_size: Images a forward pass.
        keeps_tokens: Also keep the tokens between the halves of a transformer, for a fine-tune.

    Attributes:
        store: The features.
        token_store: The tokens, in bfloat16; None if they are not kept.
    """

    encoder: Any
    token_store: ArrayStore | None = None
    _uses_bfloat16: bool | None = None

    def __init__(
        self, encoder: Encoder, folder: str | Path | None = None, batch_size: int = 32, keeps_tokens: bool = False
    ) -> None:
        self.encoder = encoder
        self.batch_size = batch_size
        settings = encoder.settings.to_dict()
        name = f'{Path(encoder.settings.backbone.architecture).name}-{encoder.settings.resize.size}'
        self.store = ArrayStore(name, settings, folder)
        if keeps_tokens:
            self.token_store = ArrayStore(f'{name}-tokens', settings | {'blocks': encoder.tower.cut}, folder)

    @property
    def path(self) -> Path:
        """The file with the features."""
        return self.store.path

    def read(self, files: Sequence[str]) -> Iterator[np.ndarray]:
        """The files' features in order, a block of rows at a time. Those that are missing are extracted first.

        Args:
            files: Images or clips.
        """
        return self._blocks(self.fill(files))

    def features(self, files: Sequence[str]) -> Tensor:
        """The same as one ``(N, D)`` tensor.

        Args:
            files: Images or clips.
        """
        return self.stored(self.fill(files))

    def stored(self, digests: Sequence[str]) -> Tensor:
        """The same for files that are cached.

        Args:
            digests: From :meth:`fill`.
        """
        features = torch.empty(len(digests), sum(self.encoder.widths))
        for part, block in zip(features.split(_READ_ROWS), self._blocks(digests)):
            part.copy_(torch.from_numpy(block))
        return features

    def tokens(self, digests: Sequence[str]) -> Tensor:
        """Cached tokens, as ``(N, views, tokens, width)`` bfloat16.

        Args:
            digests: From :meth:`fill`, of samples with equally many views.
        """
        assert self.token_store is not None
        network = self.encoder.tower.network
        count = network.num_prefix_tokens + network.patch_embed.num_patches
        values = torch.frombuffer(bytearray().join(self.token_store.get(digests)), dtype=torch.bfloat16)
        return values.view(len(digests), -1, count, network.embed_dim)

    @torch.no_grad()
    def fill_from_tokens(self, frozen: 'EncoderCache', files: Sequence[str]) -> None:
        """Extract a fine-tuned encoder's features by its second half alone.

        Args:
            frozen: The cache, with tokens, of an encoder that has the same first half.
            files: Images or clips.
        """
        encoder = self.encoder
        missing = self.missing(files)
        digests = frozen.fill(list(missing.values()))
        streams = 2 if encoder.motion else 1
        step = max(1, self.batch_size // encoder.views)
        with progress_bar('Embedding again', len(digests), 'file') as bar:
            for start in range(0, len(digests), step):
                batch = digests[start : start + step]
                tokens = frozen.tokens(batch).to(encoder.mean.device).float()
                changed = encoder.pool(encoder.tower.second_half(tokens.flatten(0, 1)), tokens.shape[1])
                changed = changed.unflatten(1, (streams, -1)).numpy(force=True)
                rows = np.stack([np.frombuffer(row, '<f4').reshape(streams, -1) for row in frozen.store.get(batch)])
                rows[:, :, : changed.shape[2]] = changed
                self.store.put({digest: row.tobytes() for digest, row in zip(batch, rows)})
                bar.update(len(batch))

    def missing(self, files: Sequence[str]) -> dict[str, str]:
        """The files that have to be extracted, by their digests.

        Args:
            files: Images or clips.
        """
        return self._missing(dict(zip(file_digests(files), files)))

    def fill(self, files: Sequence[str]) -> list[str]:
        """Extract what is missing, and return the files' digests. Under a launcher, each rank starts with its share.

        Args:
            files: Images or clips.
        """
        digests = file_digests(files)
        by_digest = dict(zip(digests, files))
        rank, ranks = launched_rank()
        if ranks > 1:
            self._extract(self._missing(dict(islice(by_digest.items(), rank, None, ranks))))
        self._extract(self._missing(by_digest))
        return digests

    def _blocks(self, digests: Sequence[str]) -> Iterator[np.ndarray]:
        rows = self.store.get(digests)
        while block := list(islice(rows, _READ_ROWS)):
            yield np.stack([np.frombuffer(row, '<f4') for row in block])

    def _missing(self, files: dict[str, str]) -> dict[str, str]:
        cached = self.store.keys()
        if self.token_store is not None:
            cached &= self.token_store.keys()
        return {digest: file for digest, file in files.items() if digest not in cached}

    def _extract(self, files: dict[str, str]) -> None:
        if not files:
            return
        encoder = self.encoder

        def load(digest: str) -> tuple[str, Tensor]:
            return digest, encoder.prepare(encoder.read(files[digest]), files[digest])

        workers = default_workers()
        samples = read_ahead(load, files, workers, self.batch_size + workers)
        with progress_bar('Embedding', len(files), 'file') as bar:
            for views, alike in groupby(samples, lambda sample: len(sample[1])):
                while batch := dict(islice(alike, max(1, self.batch_size // views))):
                    self._add(batch)
                    bar.update(len(batch))

    @torch.no_grad()
    def _add(self, batch: dict[str, Tensor]) -> None:
        device = next(self.encoder.parameters()).device
        views = torch.stack(list(batch.values())).to(device)
        if self._uses_bfloat16 is None:
            self._uses_bfloat16 = has_fast_bfloat16(device) and self._agrees_in_bfloat16(views)
        with torch.autocast(device.type, torch.bfloat16, enabled=self._uses_bfloat16):
            if self.token_store is None:
                features = self.encoder(views)
            else:
                features, tokens = self._with_tokens(views)
                self.token_store.put({digest: row.tobytes() for digest, row in zip(batch, tokens)})
        rows = features.numpy(force=True).astype('<f4')
        self.store.put({digest: row.tobytes() for digest, row in zip(batch, rows)})

    def _with_tokens(self, views: Tensor) -> tuple[Tensor, np.ndarray]:
        tower: TransformerTower = self.encoder.tower
        tokens, early_parts = tower.first_half(self.encoder.normalise(views))
        features = self.encoder.pool([*tower.second_half(tokens), *early_parts], views.shape[1])
        return features, tokens.bfloat16().view(torch.int16).reshape(len(views), -1).numpy(force=True)

    def _agrees_in_bfloat16(self, views: Tensor) -> bool:
        exact = self.encoder(views[:8])
        with torch.autocast(views.device.type, torch.bfloat16):
            rounded = self.encoder(views[:8])
        return bool(F.cosine_similarity(exact, rounded).min() >= _LEAST_COSINE)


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

    _uses_bfloat16 = False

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
