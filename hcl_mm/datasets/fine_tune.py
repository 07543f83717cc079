"""The data of a light fine-tune: cached tokens, or augmented images."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass

import numpy as np
import torch
from mmengine.logging import print_log
from torch import Tensor

from hcl_mm.datasets.describe import build_dataset, describe
from hcl_mm.datasets.features import FeatureDataset
from hcl_mm.datasets.mirroring import mirrorable_classes
from hcl_mm.device import choose_device
from hcl_mm.encoders.cache import EncoderCache
from hcl_mm.encoders.encoder import Encoder
from hcl_mm.encoders.precision import in_int8
from hcl_mm.encoders.tokens import uses_tokens
from hcl_mm.errors import HclError, listing
from hcl_mm.registry import DATASETS
from hcl_mm.samples import SampleTable
from hcl_mm.samples.holdout import held_out_part
from hcl_mm.samples.sample_list import read_sample_list

_LEAST_CROP = 0.5  # of the area
_MOST_STRETCH = 4 / 3  # of the crop's shape, beside the picture's
LOADED_ENCODER: ContextVar[Encoder | None] = ContextVar('loaded_encoder', default=None)


@contextmanager
def reusing(encoder: Encoder) -> Iterator[None]:
    """A fine-tune that is built within the block takes this frozen encoder, and does not load its own."""
    token = LOADED_ENCODER.set(encoder)
    try:
        yield
    finally:
        LOADED_ENCODER.reset(token)


@DATASETS.register_module()
class SampleList:
    """The samples that ``fit`` wrote beside a config, for :class:`FineTuneDataset`.

    Args:
        ann_file: The JSON file.
        split: ``'train'`` or ``'val'`` takes that part of a split by scenes; None takes everything.
        holdout: With ``split``, the file that keeps each sample's side.
    """

    def __init__(self, ann_file: str, split: str | None = None, holdout: str = 'holdout.json') -> None:
        self.data = read_sample_list(ann_file)
        if split is not None:
            self.data = held_out_part(self.data, split, 0.1, 0.0, holdout)


@DATASETS.register_module()
@dataclass(eq=False)
class FineTuneDataset(FeatureDataset):
    """Batches for ``LightFineTune``.

    Args:
        dataset: The config of a data set of images or clips. Its pipeline is not used.
        encoder: The model's ``encoder``.
        pretrained: The model's ``pretrained``.
        tokens: True gives the cached output of the frozen blocks, and False gives images. By default it is tokens for
            a vision transformer on a CPU, unless they would take too much disk.
        augment: Crop the images at random, and mirror half of them.
        mirror: Whether ``augment`` mirrors. By default it mirrors the classes that the frozen network still recognises
            in a mirror, on held-out scenes.
        int8: Take the cached tokens from the 8-bit network.
    """

    dataset: dict
    encoder: dict
    pretrained: bool | str = True
    tokens: bool | None = None
    augment: bool = False
    mirror: bool | None = None
    int8: bool = False

    def __post_init__(self) -> None:
        super().__post_init__()
        weights = self.pretrained if isinstance(self.pretrained, str) else None
        encoder = LOADED_ENCODER.get() or Encoder.pretrained(weights=weights, **self.encoder).to(choose_device())
        if self.tokens is None:
            self.tokens = uses_tokens(encoder, len(self.data))
        if self.int8 and self.tokens:
            encoder = in_int8(encoder)
        self.cache = EncoderCache(encoder, keeps_tokens=self.tokens)
        self.items = self.data.items or []
        self.may_mirror = np.full(len(self.data), bool(self.mirror))
        self.epoch_seed: tuple[int, int] | None = None  # SeedingHook sets it
        self._keys = self.cache.fill(self.items) if self.tokens else []

    def read(self) -> SampleTable:
        samples = describe(build_dataset(self.dataset))
        if samples.items is None:
            raise HclError(f'{samples.source}: has no files to fine-tune on. Use a data set of images or clips.')
        return samples

    def choose_mirrored(self) -> None:
        """Settle ``mirror=None`` before training. A sample is mirrored if every class that it may be of is."""
        if self.mirror is not None or self.tokens or not self.augment:
            return
        data = self.data
        is_one_sided = ~mirrorable_classes(data, self.cache.encoder)
        possible = data.labels if data.unknown is None else data.labels + data.unknown
        self.may_mirror = possible @ is_one_sided.astype(int) == 0
        if names := [name for name, stays in zip(data.classes, is_one_sided) if stays]:
            print_log(f'{len(names)} of {len(data.classes)} classes are never mirrored: {listing(names)}.', 'current')

    def inputs_of(self, rows: np.ndarray) -> Tensor:
        """``(N, views, tokens, width)`` bfloat16, or ``(N, views, H, W, 3)`` RGB bytes."""
        if self.tokens:
            return self.cache.tokens([self._keys[row] for row in rows])
        return torch.stack([self._views(row) for row in rows])

    def _views(self, row: int) -> Tensor:
        encoder = self.cache.encoder
        item = self.items[row]
        frames = encoder.read(item)
        if not self.augment:
            return encoder.prepare(frames, str(item))
        # Drawn by the sample and the epoch, so that any number of ranks and workers train on the same crops.
        random = np.random.default_rng([*self.epoch_seed, row] if self.epoch_seed else np.random.randint(1 << 31))
        views = encoder.prepare(_random_crop(frames, random), str(item))
        return views.flip(2) if self.may_mirror[row] and random.random() < 0.5 else views


def _random_crop(frames: np.ndarray, random: np.random.Generator) -> np.ndarray:
    area = random.uniform(_LEAST_CROP, 1)
    stretch = _MOST_STRETCH ** random.uniform(-1, 1)
    sides = np.array(frames.shape[1:3])
    height, width = np.clip(np.round(sides * np.sqrt([area / stretch, area * stretch])), 1, sides).astype(int)
    top, left = random.integers(sides - [height, width], endpoint=True)
    return frames[:, top : top + height, left : left + width]
