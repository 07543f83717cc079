"""The data of a light fine-tune: cached tokens, or augmented images."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torchvision.transforms import v2

from hcl_mm.datasets.describe import build_dataset, describe
from hcl_mm.datasets.features import FeatureDataset
from hcl_mm.device import choose_device
from hcl_mm.encoders.cache import EncoderCache
from hcl_mm.encoders.encoder import Encoder
from hcl_mm.encoders.tokens import uses_tokens
from hcl_mm.errors import HclError
from hcl_mm.registry import DATASETS
from hcl_mm.samples import SampleTable
from hcl_mm.samples.holdout import held_out_part
from hcl_mm.samples.sample_list import read_sample_list

_LEAST_CROP = 0.5  # of the area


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
        augment: Crop and mirror the images at random.
    """

    dataset: dict
    encoder: dict
    pretrained: bool | str = True
    tokens: bool | None = None
    augment: bool = False

    def __post_init__(self) -> None:
        super().__post_init__()
        weights = self.pretrained if isinstance(self.pretrained, str) else None
        encoder = Encoder.pretrained(weights=weights, **self.encoder).to(choose_device())
        if self.tokens is None:
            self.tokens = uses_tokens(encoder, len(self.data))
        self.cache = EncoderCache(encoder, keeps_tokens=self.tokens)
        self._digests = self.cache.fill(self.data.files or []) if self.tokens else []

    def read(self) -> SampleTable:
        samples = describe(build_dataset(self.dataset))
        if samples.files is None:
            raise HclError(f'{samples.source}: has no files to fine-tune on. Use a data set of images or clips.')
        return samples

    def inputs_of(self, rows: np.ndarray) -> Tensor:
        """``(N, views, tokens, width)`` bfloat16, or ``(N, views, H, W, 3)`` RGB bytes.

        Args:
            rows: The samples' positions.
        """
        if self.tokens:
            return self.cache.tokens([self._digests[row] for row in rows])
        return torch.stack([self._views((self.data.files or [])[row]) for row in rows])

    def _views(self, file: str) -> Tensor:
        encoder: Any = self.cache.encoder
        frames = encoder.read(file)
        if self.augment:
            height, width = frames.shape[1:3]
            ratios = (0.75 * width / height, 1.33 * width / height)
            box = v2.RandomResizedCrop.get_params(torch.empty(0, height, width), [_LEAST_CROP, 1.0], ratios)
            top, left, height, width = box
            frames = frames[:, top : top + height, left : left + width]
        views = encoder.prepare(frames, file)
        return views.flip(2) if self.augment and torch.rand(()) < 0.5 else views
