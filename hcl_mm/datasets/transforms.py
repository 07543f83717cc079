"""Transforms. Those for several views leave ``img`` as ``(views, H, W, 3)``, for ``MultiViewClassifier``."""

import os
from collections.abc import Sequence

import numpy as np
import torchvision
from mmcv.transforms import BaseTransform
from mmengine.dataset import Compose
from PIL import Image

from hcl_mm.encoders.resizing import Resize
from hcl_mm.errors import HclError
from hcl_mm.io.boxes import Box
from hcl_mm.io.images import ValueRange, swap_red_and_blue
from hcl_mm.registry import TRANSFORMS
from hcl_mm.samples.item import Item
from hcl_mm.type_aliases import DataInfo


def with_image(results: DataInfo, image: np.ndarray) -> DataInfo:
    """Put a loaded image, or several frames, where MMPretrain's transforms look for it.

    Args:
        image: BGR bytes.
    """
    return results | {'img': image, 'img_shape': image.shape[-3:-1], 'ori_shape': image.shape[-3:-1]}


@TRANSFORMS.register_module()
class LoadImage(BaseTransform):
    """Like ``LoadImageFromFile``, but right for transparent, CMYK, 16-bit and rotated files, and names a bad one.

    Where a sample is a box, it gives that part of the photo.

    Args:
        value_range: The 16-bit values that become black and white; by default 0 and 65535.
    """

    def __init__(self, value_range: ValueRange | None = None) -> None:
        self.value_range = value_range

    def transform(self, results: DataInfo) -> DataInfo:
        if 'img_path' not in results and 'img' in results:  # MMPretrain's inferencer has loaded it
            return results
        item = Item(os.fspath(results['img_path']), Box(*results['box']) if 'box' in results else None)
        return with_image(results, swap_red_and_blue(item.load(None, self.value_range)[0]))


@TRANSFORMS.register_module()
class SquareResize(BaseTransform):
    """The bilinear resize that an export holds, and that gives the same bytes under every version of Pillow.

    Args:
        size: The side of the square.
    """

    def __init__(self, size: int) -> None:
        self.resize = Resize(size)

    def transform(self, results: DataInfo) -> DataInfo:
        image = self.resize(results['img']).numpy()
        return results | {'img': image, 'img_shape': image.shape[:2]}


@TRANSFORMS.register_module()
class ColorJitter(BaseTransform):
    """Torchvision's colour jitter on BGR images. MMPretrain 1.2's own overflows on numpy 2 when it changes the hue.

    Args:
        brightness: The brightness is scaled by a random factor within this much of 1.
        contrast: The contrast is scaled by a random factor within this much of 1.
        saturation: The saturation is scaled by a random factor within this much of 1.
        hue: The hue is shifted by up to this share of the colour circle, at most 0.5.
    """

    def __init__(self, brightness: float = 0, contrast: float = 0, saturation: float = 0, hue: float = 0) -> None:
        self.jitter = torchvision.transforms.ColorJitter(brightness, contrast, saturation, hue)

    def transform(self, results: DataInfo) -> DataInfo:
        jittered = self.jitter(Image.fromarray(results['img'][..., ::-1]))
        return results | {'img': np.ascontiguousarray(np.asarray(jittered)[..., ::-1])}


@TRANSFORMS.register_module()
class FlipViews(BaseTransform):
    """Each view, and its mirror image."""

    def transform(self, results: DataInfo) -> DataInfo:
        return results | {'img': _with_mirrored(_views(results))}


@TRANSFORMS.register_module()
class TenCrop(BaseTransform):
    """The four corners and the centre of each view, and their mirror images.

    Args:
        crop_size: The side of a crop.
    """

    def __init__(self, crop_size: int) -> None:
        self.size = crop_size

    def transform(self, results: DataInfo) -> DataInfo:
        views = _views(results)
        size = self.size
        down = views.shape[1] - size
        across = views.shape[2] - size
        if min(down, across) < 0:
            raise HclError(f'{results.get("img_path")}: is smaller than the crop of {size}. Resize it before TenCrop.')
        corners = [(0, 0), (0, across), (down, 0), (down, across), (down // 2, across // 2)]
        crops = np.concatenate([views[:, top : top + size, left : left + size] for top, left in corners])
        return results | {'img': _with_mirrored(crops), 'img_shape': (size, size)}


@TRANSFORMS.register_module()
class EachFrame(BaseTransform):
    """Apply image transforms to each frame of a clip.

    Args:
        transforms: Their configs.
    """

    def __init__(self, transforms: Sequence[dict]) -> None:
        self.transforms = Compose(transforms)

    def transform(self, results: DataInfo) -> DataInfo:
        views = _views(results)
        if views.shape[-1] == 1:  # a loader gives a grey image no channel axis
            views = views[..., 0]
        frames = [self.transforms(results | {'img': frame}) for frame in views]
        return frames[0] | {'img': np.stack([np.atleast_3d(frame['img']) for frame in frames])}


def _views(results: DataInfo) -> np.ndarray:
    return results['img'][None] if results['img'].ndim == 3 else results['img']


def _with_mirrored(views: np.ndarray) -> np.ndarray:
    return np.concatenate([views, views[:, :, ::-1]])
