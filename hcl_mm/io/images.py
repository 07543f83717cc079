"""Reading images of any usual kind as upright 8-bit RGB."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps

from hcl_mm.errors import HclError
from hcl_mm.io.paths import existing_file

IMAGE_SUFFIXES = (
    '.avif', '.bmp', '.gif', '.jfif', '.jpe', '.jpeg', '.jpg', '.pgm', '.png', '.ppm', '.tif', '.tiff', '.webp',
)  # fmt: skip
UNREAD_IMAGE_SUFFIXES = (
    '.arw', '.cr2', '.cr3', '.dcm', '.dng', '.heic', '.heif', '.hif', '.jp2', '.jxl', '.nef', '.orf', '.raf', '.rw2',
)  # fmt: skip
# Pillow picks a reader by content. Naming ours keeps out those that start other programs, such as EPS.
_READERS = ('JPEG', 'PNG', 'TIFF', 'WEBP', 'BMP', 'GIF', 'PPM', 'AVIF')


def read_image(path: str | Path, min_side: int | None = None) -> np.ndarray:
    """An image as ``(H, W, 3)`` uint8 RGB, turned as its EXIF data says, with transparency laid over white.

    16-bit values are scaled from their full range, and floating-point ones from 0 to 1. Of an animation or a
    many-page TIFF, the first picture is read.

    Args:
        path: The file.
        min_side: Lets a JPEG decode at a half, a quarter or an eighth of its size, as long as both sides keep this
            many pixels. That is several times faster.
    """
    with open_image(path) as image:
        if min_side:
            image.draft(None, (min_side, min_side))
        image.load()
        ImageOps.exif_transpose(image, in_place=True)
        return _as_rgb(image, path)


@contextmanager
def open_image(path: str | Path) -> Iterator[Image.Image]:
    """An image that is not decoded yet. Any failure to read it becomes a message that names the file.

    Args:
        path: The file.
    """
    path = existing_file(path)
    try:
        # Pillow decodes, since OpenCV fills the rest of a cut-off JPEG with grey and reports success.
        with open(path, 'rb') as file:
            Image.init()
            yield Image.open(file, formats=[name for name in _READERS if name in Image.OPEN])
    except HclError:
        raise
    except PermissionError as error:
        raise HclError(f'{path}: could not be read ({error.strerror}). Check its permissions.') from None
    except Image.UnidentifiedImageError:
        raise HclError(f'{path}: is empty, or not an image of a known kind. Save it as JPEG or PNG.') from None
    except Image.DecompressionBombError:
        raise HclError(f'{path}: has too many pixels. Scale it down, or cut it into tiles.') from None
    except Exception as error:  # Pillow's readers have no common error class
        raise HclError(f'{path}: is a damaged or cut-off image ({error}). Copy it again, or remove it.') from None


def as_rgb(image: Image.Image, name: str) -> np.ndarray:
    """As :func:`read_image`, for an image in memory.

    Args:
        image: It is left as it is.
        name: What messages call it.
    """
    try:
        return _as_rgb(ImageOps.exif_transpose(image), name)
    except OSError as error:  # Pillow reads a file only now
        raise HclError(f'{name}: is a damaged or cut-off image ({error}). Copy it again, or remove it.') from None


def array_as_rgb(pixels: np.ndarray, name: str) -> np.ndarray:
    """As :func:`read_image`, for an array.

    Args:
        pixels: uint8 grey, RGB or RGBA.
        name: What messages call it.
    """
    if pixels.dtype != np.uint8 or pixels.ndim < 2 or pixels.shape[2:] not in ((), (1,), (3,), (4,)) or not pixels.size:
        raise HclError(
            f'{name}: is a {pixels.dtype} array of shape {pixels.shape}, and the model takes images. Give uint8 values '
            'from 0 to 255, as (height, width, 3) or (images, height, width, 3).'
        )
    return _as_rgb(Image.fromarray(pixels[..., 0] if pixels.shape[2:] == (1,) else pixels), name)


def swap_red_and_blue(pixels: np.ndarray) -> np.ndarray:
    """RGB to the BGR of OpenCV and MMPretrain's pipelines, or back.

    Args:
        pixels: An array whose last axis holds the colours.
    """
    return np.ascontiguousarray(pixels[..., ::-1])


def _as_rgb(image: Image.Image, path: str | Path) -> np.ndarray:
    if image.mode.startswith(('I', 'F')):  # deep grey, which Pillow's own conversion clips at 255
        values = np.asarray(image)
        white = 1 if image.mode == 'F' else 65535
        if not 0 <= values.min() <= values.max() <= white:
            raise HclError(f'{path}: has values outside 0 to {white}, so its white is unknown. Save it as 8-bit.')
        grey = np.rint(values * (255 / white)).astype(np.uint8)
        if 'transparency' in image.info:
            grey[values == image.info['transparency']] = 255
        return np.repeat(grey[..., None], 3, axis=2)
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new('RGBA', image.size, 'white'), image.convert('RGBA'))
    return np.array(image if image.mode == 'RGB' else image.convert('RGB'))
