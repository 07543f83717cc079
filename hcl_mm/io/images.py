"""Reading images of any usual kind as upright 8-bit RGB."""

import re
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
from PIL import ExifTags, Image, ImageOps
from PIL.TiffImagePlugin import ImageFileDirectory_v2, TiffImageFile

from hcl_mm.errors import HclError
from hcl_mm.io.boxes import Box
from hcl_mm.io.paths import existing_file

ValueRange = Sequence[int]  # the 16-bit values that become black and white
FULL_RANGE = (0, 65535)
IMAGE_SUFFIXES = (
    '.avif', '.bmp', '.gif', '.heic', '.heif', '.hif', '.jfif', '.jpe', '.jpeg', '.jpg', '.mpo', '.pgm', '.png', '.ppm',
    '.tif', '.tiff', '.webp',
)  # fmt: skip
UNREAD_IMAGE_SUFFIXES = ('.arw', '.cr2', '.cr3', '.dcm', '.dng', '.jp2', '.jxl', '.nef', '.orf', '.raf', '.rw2')


def read_image(path: str | Path, min_side: int | None = None, value_range: ValueRange | None = None) -> np.ndarray:
    """An image's first picture as ``(H, W, 3)`` uint8 RGB, upright, with transparency laid over white.

    Args:
        min_side: Lets a JPEG decode at a half, a quarter or an eighth of its size, as long as both sides keep this
            many pixels. That is several times faster.
        value_range: Of 16-bit images; by default the full one. Floating-point values run from 0 to 1.
    """
    return read_boxes(path, [None], min_side, value_range)[0]


def read_boxes(
    path: str | Path, boxes: Sequence[Box | None], min_side: int | None, value_range: ValueRange | None
) -> list[np.ndarray]:
    """:func:`read_image` of some boxes of a photo, which is decoded once. None stands for all of it.

    A box is always cut from the full size, so that its pixels do not depend on which other boxes are read with it.
    """
    with open_image(path) as image:
        if value_range and _is_deep_colour(image):
            colours = _deep_colours(path)
            return [_scaled(cut(colours, box), value_range) for box in boxes]
        is_jpeg = image.format in ('JPEG', 'MPO')  # HEIC would give its thumbnail, which may show anything
        if min_side and is_jpeg and not any(boxes):
            image.draft(None, (min_side, min_side))
        return boxes_as_rgb(image, boxes, str(path), value_range)


@contextmanager
def open_image(path: str | Path) -> Iterator[Image.Image]:
    """An image that is not decoded yet. Any failure to read it becomes a message that names the file."""
    path = existing_file(path)
    readers = _readers()
    try:
        # Pillow decodes, since OpenCV fills the rest of a cut-off JPEG with grey and reports success.
        with open(path, 'rb') as file:
            image = Image.open(file, formats=readers)
            _check_one_page(image, path)
            yield image
    except HclError:
        raise
    except PermissionError as error:
        raise HclError(f'{path}: could not be read ({error.strerror}). Check its permissions.') from None
    except Image.UnidentifiedImageError:
        problem = _unread_tiff(path) or 'is empty, or not an image of a known kind. Save it as JPEG or PNG'
        raise HclError(f'{path}: {problem}.') from None
    except Image.DecompressionBombError:
        raise HclError(f'{path}: has too many pixels. Scale it down, or cut it into tiles.') from None
    except Exception as error:  # Pillow's readers have no common error class
        raise HclError(f'{path}: is a damaged or cut-off image ({error}). Copy it again, or remove it.') from None


def upright_size(path: str | Path) -> tuple[int, int]:
    """The width and the height that :func:`read_image` gives, from the file's header."""
    with open_image(path) as image:
        width, height = image.size
        if isinstance(image, TiffImageFile):  # some versions of Pillow have turned its size already
            width, height = image.tag_v2[ExifTags.Base.ImageWidth], image.tag_v2[ExifTags.Base.ImageLength]
        with suppress(Exception):  # as in upright()
            if image.getexif().get(ExifTags.Base.Orientation) in (5, 6, 7, 8):
                return height, width
        return width, height


def upright(image: Image.Image, name: str) -> Image.Image:
    """The decoded image, turned as its EXIF data says."""
    try:
        image.load()
    except OSError as error:
        raise HclError(f'{name}: is a damaged or cut-off image ({error}). Copy it again, or remove it.') from None
    with suppress(Exception):  # Pillow turns it first, and may then fail to write a mistyped tag back
        if image.getexif().get(ExifTags.Base.Orientation, 1) != 1:
            image = image.copy()
            ImageOps.exif_transpose(image, in_place=True)
    return image


def as_rgb(image: Image.Image, name: str, value_range: ValueRange | None = None) -> np.ndarray:
    """As :func:`read_image`, for an image in memory.

    Args:
        image: It is left as it is.
        name: What messages call it.
    """
    return boxes_as_rgb(image, [None], name, value_range)[0]


def boxes_as_rgb(
    image: Image.Image, boxes: Sequence[Box | None], name: str, value_range: ValueRange | None
) -> list[np.ndarray]:
    """:func:`as_rgb` of some boxes. Making an array of the whole photo would take as long as decoding it."""
    is_fourth_band_data = isinstance(image, TiffImageFile) and not image.tag_v2.get(ExifTags.Base.ExtraSamples)
    image = upright(image, name)
    if image.mode == 'RGBA' and is_fourth_band_data:  # such as infrared, which Pillow takes for alpha
        image = image.convert('RGB')
    return [_rgb_pixels(_cropped(image, box), name, value_range) for box in boxes]


def _cropped(image: Image.Image, box: Box | None) -> Image.Image:
    if box is None:
        return image
    right = min(box.left + box.width, image.width)
    bottom = min(box.top + box.height, image.height)
    return image.crop((min(box.left, right), min(box.top, bottom), right, bottom))


def cut(pixels: np.ndarray, box: Box | None) -> np.ndarray:
    """A box of ``(..., H, W, 3)`` pixels."""
    if box is None:
        return pixels
    return np.ascontiguousarray(pixels[..., box.top : box.top + box.height, box.left : box.left + box.width, :])


def _rgb_pixels(image: Image.Image, name: str, value_range: ValueRange | None) -> np.ndarray:
    if image.mode.startswith(('I', 'F')):  # deep grey, which Pillow's own conversion clips at 255
        values = np.asarray(image)
        if image.mode == 'F' or not value_range:
            value_range = (0, 1) if image.mode == 'F' else FULL_RANGE
            if not 0 <= values.min() <= values.max() <= value_range[1]:
                raise HclError(f'{name}: has values outside 0 to {value_range[1]}. Save it as 8-bit or 16-bit.')
        grey = _scaled(values, value_range)
        if 'transparency' in image.info:
            grey[values == image.info['transparency']] = 255
        return np.repeat(grey[..., None], 3, axis=2)
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new('RGBA', image.size, 'white'), image.convert('RGBA'))
    return np.array(image if image.mode == 'RGB' else image.convert('RGB'))


def array_as_rgb(pixels: np.ndarray, name: str) -> np.ndarray:
    """As :func:`read_image`, for an array."""
    if pixels.dtype != np.uint8 or pixels.ndim < 2 or pixels.shape[2:] not in ((), (1,), (3,), (4,)) or not pixels.size:
        hint = 'Give uint8 values from 0 to 255, as (height, width, 3) or (images, height, width, 3).'
        raise HclError(f'{name}: is a {pixels.dtype} array of shape {pixels.shape}, and the model takes images. {hint}')
    return as_rgb(Image.fromarray(pixels[..., 0] if pixels.shape[2:] == (1,) else pixels), name)


def swap_red_and_blue(pixels: np.ndarray) -> np.ndarray:
    """RGB to the BGR of OpenCV and MMPretrain's pipelines, or back.

    Args:
        pixels: An array whose last axis holds the colours.
    """
    return np.ascontiguousarray(pixels[..., ::-1])


def deep_values(path: str | Path) -> np.ndarray | None:
    """A 16-bit image's values as they are stored; None for any other image."""
    with open_image(path) as image:
        if _is_deep_colour(image):
            return _deep_colours(path)
        return np.asarray(image) if image.mode.startswith('I') else None


def _is_deep_colour(image: Image.Image) -> bool:
    """Whether an image that is not decoded yet has 16 bits a colour, of which Pillow keeps only the upper 8."""
    return image.mode.startswith('RGB') and any(';16' in str(tile[3]) for tile in getattr(image, 'tile', ()))


def _deep_colours(path: str | Path) -> np.ndarray:
    """``(H, W, 3)`` uint16. Pillow gives the lower 8 bits when it is told the opposite byte order."""
    opposite = {'B': 'L', 'L': 'B', 'N': 'B' if sys.byteorder == 'little' else 'L'}

    def swapped(arguments: Any) -> Any:
        if isinstance(arguments, tuple):
            return swapped(arguments[0]), *arguments[1:]
        return re.sub(r'(?<=;16)[BLN]', lambda order: opposite[order[0]], arguments)

    with open_image(path) as image:
        upper = np.asarray(upright(image, str(path)), np.uint16)
    with open_image(path) as image:
        image.tile = [tile._replace(args=swapped(tile.args)) for tile in image.tile]  # type: ignore[attr-defined]
        lower = np.asarray(upright(image, str(path)))
    return np.ascontiguousarray((upper << 8 | lower)[..., :3])


def _check_one_page(image: Image.Image, path: Path) -> None:
    """Refuse a TIFF stack, as its first page may be any slice or channel. Smaller pages are only previews."""
    if isinstance(image, TiffImageFile) and image.is_animated:
        size = image.size
        image.seek(1)
        if image.size == size:
            raise HclError(f'{path}: is a stack of {image.n_frames} pages. Save the page that counts, or a projection.')
        image.seek(0)


def _unread_tiff(path: Path) -> str | None:
    """Why Pillow does not open a TIFF file, if its bands or its numbers are the cause."""
    with suppress(Exception), open(path, 'rb') as file:
        header = file.read(16)
        tags = ImageFileDirectory_v2(header if header[2] == 43 else header[:8])  # 43 is BigTIFF
        file.seek(tags.next)
        tags.load(file)
        bands = tags.get(ExifTags.Base.SamplesPerPixel, 1)
        kind = {2: 'signed', 3: 'floating-point'}.get(tags.get(ExifTags.Base.SampleFormat, [1])[0], 'whole')
        content = f'{bands} bands of {tags[ExifTags.Base.BitsPerSample][0]}-bit {kind} numbers'
        return f'is a TIFF file with {content}, which is not read. Save 1 or 3 bands, as 8-bit or 16-bit whole numbers'
    return None


def _scaled(values: np.ndarray, value_range: ValueRange) -> np.ndarray:
    black, white = value_range
    return np.rint((values - float(black)) * (255 / (white - black))).clip(0, 255).astype(np.uint8)


@cache
def _readers() -> list[str]:
    """Pillow picks a reader by content. Naming ours keeps out those that start other programs, such as EPS."""
    import pillow_heif

    Image.init()
    pillow_heif.register_heif_opener()
    return [name for name in ('JPEG', 'PNG', 'TIFF', 'WEBP', 'BMP', 'GIF', 'PPM', 'AVIF', 'HEIF') if name in Image.OPEN]
