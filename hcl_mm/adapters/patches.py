"""Training a segmenter's head on a CPU: a frozen backbone with cached features, and masks at the size of those."""

import hashlib
from typing import Any

import numpy as np
import timm
import torch
from mmcv.transforms import BaseTransform
from mmengine.model import BaseModule
from torch import Tensor

from hcl_mm.encoders.backbones import Backbone, load_pretrained
from hcl_mm.encoders.encoder import RANDOM
from hcl_mm.errors import HclError
from hcl_mm.io.array_store import ArrayStore
from hcl_mm.type_aliases import DataInfo


class FrozenBackbone(BaseModule):
    """The last feature map of a pretrained network that does not learn.

    Args:
        name: ``facebook/dinov2-small``, or one of timm's networks.
        size: The height and the width of the images.
        weights: ``hf://owner/model`` or a file; by default the network's own.
        cache_gb: Keep up to this much of the maps in ``data/cache``, by their images' pixels. That makes every epoch
            after the first quick, if the pipeline has no random step.
    """

    def __init__(self, name: str, size: tuple[int, int], weights: str | None = None, cache_gb: float = 0) -> None:
        super().__init__()
        self.about = Backbone.named(name)
        if self.about.clip_config or size[0] % self.about.step or size[1] % self.about.step:
            raise HclError(f"FrozenBackbone needs one of timm's networks, and sides that {self.about.step} divides.")
        options = {'img_size': tuple(size)} if self.about.is_sized else {}
        self.network = timm.create_model(self.about.architecture, num_classes=0, **options).requires_grad_(False).eval()
        self.weights = weights or self.about.weights
        self.cache_bytes = cache_gb * 1e9
        self._store: ArrayStore | None = None
        self._cached: set[str] = set()
        self.register_load_state_dict_pre_hook(self._forget_store)

    def init_weights(self) -> None:
        if self.weights != RANDOM and not self._is_init:
            load_pretrained(self.network, self.weights)
            self._store = None
        self._is_init: bool = True

    def train(self, mode: bool = True) -> 'FrozenBackbone':
        """The network keeps its norms' statistics, and drops nothing."""
        return super().train(False)

    @torch.no_grad()
    def forward(self, images: Tensor) -> tuple[Tensor]:
        """Normalised ``(N, 3, H, W)`` images to ``(N, width, rows, columns)``, rounded to float16 as in the cache."""
        if not self.cache_bytes:
            return (self._maps(images).float(),)
        store = self._store or self._open_store()
        keys = [hashlib.sha256(image).hexdigest() + str(image.shape) for image in images.contiguous().numpy(force=True)]
        stored = [key for key in keys if key in self._cached]
        maps = {key: _from_bytes(content) for key, content in zip(stored, store.get(stored))}
        if missing := [row for row, key in enumerate(keys) if key not in maps]:
            new = {keys[row]: values for row, values in zip(missing, self._maps(images[missing]).cpu())}
            maps |= new
            if (len(self._cached) + len(new)) * maps[keys[0]].nbytes <= self.cache_bytes:
                store.put({key: _as_bytes(values) for key, values in new.items()})
                self._cached.update(new)
        return (torch.stack([maps[key] for key in keys]).to(images.device, torch.float32),)

    def _maps(self, images: Tensor) -> Tensor:
        return self.network.forward_intermediates(images, indices=1, norm=True, intermediates_only=True)[0].half()

    def _open_store(self) -> ArrayStore:
        """Keyed by the weights as they are now, wherever they came from."""
        digest = hashlib.sha256()
        for value in self.network.state_dict().values():
            digest.update(value.numpy(force=True).tobytes())
        architecture = self.about.architecture
        self._store = ArrayStore(f'{architecture}-maps', {'model': architecture, 'digest': digest.hexdigest()})
        self._cached = self._store.keys()
        return self._store

    def _forget_store(self, *_: Any) -> None:
        self._store = None


def _as_bytes(values: Tensor) -> bytes:
    """A map's three sides, and then its values."""
    return np.array(values.shape, '<i4').tobytes() + values.numpy().astype('<f2').tobytes()


def _from_bytes(content: bytes) -> Tensor:
    shape = np.frombuffer(content, '<i4', 3)
    return torch.from_numpy(np.frombuffer(content, '<f2', offset=shape.nbytes).reshape(shape).copy())


class SampleMask(BaseTransform):
    """Keep the mask's pixel at the centre of each cell of a grid. The model then trains and predicts at that size.

    Args:
        size: The rows and the columns of the grid.
    """

    def __init__(self, size: tuple[int, int]) -> None:
        self.size = tuple(size)

    def transform(self, results: DataInfo) -> DataInfo:
        mask = results['gt_seg_map']
        centres = [((np.arange(cells) + 0.5) * side / cells).astype(int) for cells, side in zip(self.size, mask.shape)]
        return results | {'gt_seg_map': mask[np.ix_(*centres)], 'img_shape': self.size, 'ori_shape': self.size}
