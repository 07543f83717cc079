"""Resizing a picture to the network's input: by Pillow, and the same arithmetic as tensor code for an export."""

from dataclasses import dataclass

import numpy as np
import torch
import torch.nn.functional as F
from PIL import Image
from torch import Tensor

_FILTERS = {'bilinear': Image.Resampling.BILINEAR, 'bicubic': Image.Resampling.BICUBIC}
_FIXED_POINT = 2.0**22  # Pillow rounds its filter weights to this many parts


@dataclass(frozen=True)
class Resize:
    """How a picture becomes a square.

    Attributes:
        size: The side of the square.
        interpolation: ``'bilinear'`` or ``'bicubic'``.
        crops: Take the largest square in the middle, and not the whole picture.
        backend: ``'pillow'``. Feature caches and frozen checkpoints of version 0.2 were made with ``'torch'``.
    """

    size: int
    interpolation: str = 'bilinear'
    crops: bool = False
    backend: str = 'pillow'

    @property
    def min_side(self) -> int | None:
        """How small a JPEG may be decoded. Twice the size leaves the resizing enough to smooth."""
        return 2 * self.size if self.backend == 'pillow' else None

    def __call__(self, pixels: np.ndarray) -> Tensor:
        """``(H, W, 3)`` bytes to ``(size, size, 3)``."""
        if self.crops:
            rows, columns = _middle_square(*pixels.shape[:2])
            pixels = pixels[rows, columns]
        square = (self.size, self.size)
        if self.backend == 'torch':
            image = torch.tensor(pixels).permute(2, 0, 1)[None]
            return F.interpolate(image, square, mode=self.interpolation, antialias=True)[0].permute(1, 2, 0)
        # Each pass rounds to bytes. In one call, Pillow's version and the picture's shape would decide their order.
        resample = _FILTERS[self.interpolation]
        narrowed = Image.fromarray(pixels).resize((self.size, len(pixels)), resample)
        return torch.from_numpy(np.array(narrowed.resize(square, resample)))

    def traced(self, images: Tensor) -> Tensor:
        """The same bytes as Pillow gives, by operations that can be exported for any height and width.

        Args:
            images: ``(..., H, W, 3)`` bytes, or with a fourth channel of opacity, which is laid over white.
        """
        pixels = F.pad(images.double(), (0, 1), value=255)
        opacity = pixels[..., 3:4] / 255
        pixels = (pixels[..., :3] * opacity + 255 * (1 - opacity)).round()
        pixels = pixels.movedim(-1, -3)
        height, width = pixels.shape[-2:]
        # Rounding comes last, as ONNX Runtime 1.24 and older fail on a float64 product with a transposed factor.
        pixels = _as_bytes(pixels @ self._weights(width, height).T.round())
        pixels = _as_bytes(self._weights(height, width).round() @ pixels)
        return pixels.movedim(-3, -1).to(torch.uint8)

    def _weights(self, length: int, other_length: int) -> Tensor:
        """``(size, length)``: each input pixel's part in each output pixel, in units of the fixed point."""
        centres = torch.arange(length, dtype=torch.float64) + 0.5
        whole = torch.ones_like(centres).sum()
        used = whole.minimum(torch.ones(other_length, dtype=torch.float64).sum()) if self.crops else whole
        centres = centres - ((whole - used) / 2).floor()
        scale = used / self.size
        targets = (torch.arange(self.size, dtype=torch.float64) + 0.5) * scale
        distances = (centres - targets[:, None]).abs() / scale.clamp_min(1)
        if self.interpolation == 'bilinear':
            weights = (1 - distances).clamp_min(0)
        else:
            near = (1.5 * distances - 2.5) * distances * distances + 1
            far = (((distances - 5) * distances + 8) * distances - 4) * -0.5
            weights = near * (distances < 1) + far * ((distances >= 1) & (distances < 2))
        weights = weights * ((centres > 0) & (centres < used))
        return weights / weights.sum(1, keepdim=True) * _FIXED_POINT


def _middle_square(height: int, width: int) -> tuple[slice, slice]:
    side = min(height, width)
    top = (height - side) // 2
    left = (width - side) // 2
    return slice(top, top + side), slice(left, left + side)


def _as_bytes(sums: Tensor) -> Tensor:
    return (sums / _FIXED_POINT + 0.5).floor().clamp(0, 255)
