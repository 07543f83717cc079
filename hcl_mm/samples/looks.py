"""What tells one scene from another: when and by what a photo was taken, its colours, and the strength of its patterns.

Models store these records, so a change to how one is computed needs a new version of the checkpoint.
"""

import calendar
import os
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from functools import cache
from itertools import islice

import numpy as np
import scipy  # it loads scipy.fft on first use
from PIL import ExifTags, Image

from hcl_mm.errors import HclError
from hcl_mm.io.array_store import ArrayStore, fill_together, missing_keys
from hcl_mm.io.images import ValueRange, deep_values, open_image, swap_red_and_blue, upright
from hcl_mm.io.progress import progress_bar
from hcl_mm.io.threads import default_workers, read_ahead
from hcl_mm.samples.contents import as_numbers
from hcl_mm.samples.item import Item, keys_of
from hcl_mm.samples.value_range import DEEP_SUFFIXES
from hcl_mm.video.clips import is_clip, read_keyframes

_SIDE = 32
_COLOUR_STEPS = 6
_GREY_WAVES = 8  # along each side
_TINT_WAVES = 3
_RINGS = 7  # waves from the centre to the rim
_SPOKES = 8  # waves around the centre
_FLAT = 4  # grey levels of contrast, under which a pattern is mostly noise
_MEAN_WEIGHT = 0.3
_PHOTOS_A_WRITE = 256
LOOK = np.dtype(
    [
        ('time', '<f8'),  # seconds, or NaN
        ('camera', '<i8'),
        # Each byte is 255 times the square root of a value from 0 to 1.
        ('colours', 'u1', _COLOUR_STEPS**3),  # the share of the pixels in each cell of the RGB cube
        ('layout', 'u1', _GREY_WAVES**2 + 2 * _TINT_WAVES**2),  # the same after mirroring and quarter turns
        ('centre', 'u1', _RINGS * _SPOKES),  # the same after mirroring and any turn
    ]
)


def read_looks(items: Sequence[Item]) -> np.ndarray:
    """A :data:`LOOK` of each item's whole photo, or of a clip's middle frame. That of an unreadable one is blank."""
    return _looks_and_problems(items)[0]


def unreadable(items: Sequence[Item]) -> dict[int, str]:
    """The problem of each item that cannot be read, by position. A photo that was read once is not decoded again."""
    return _looks_and_problems(items)[1]


def capture_times(items: Sequence[Item]) -> np.ndarray:
    """``(N,)`` seconds since 1970 on the camera's clock; NaN for an item without a capture time."""
    return read_looks(items)['time'].copy()


def blank_looks(count: int) -> np.ndarray:
    """The looks of samples that have no picture."""
    looks = np.zeros(count, LOOK)
    looks['time'] = np.nan
    return looks


def photo_keys(items: Sequence[Item]) -> list[str]:
    """The key of each item's whole photo."""
    photos = {id(item.source): item.photo for item in items}
    keys = dict(zip(photos, keys_of(list(photos.values()))))
    return [keys[id(item.source)] for item in items]


def _looks_and_problems(items: Sequence[Item]) -> tuple[np.ndarray, dict[int, str]]:
    """The looks of files are cached beside the features. A picture in memory leaves nothing on the disk."""
    problems = {row: problem for row, item in enumerate(items) if (problem := _opening_problem(item))}
    rows = [row for row in range(len(items)) if row not in problems]
    keys = dict(zip(rows, photo_keys([items[row] for row in rows])))
    photos = {key: items[row].photo for row, key in keys.items()}
    files = {key: photo for key, photo in photos.items() if photo.file}
    results = _cached_looks(files) if files else {}
    results.update(_decoded({key: photo for key, photo in photos.items() if key not in files}))
    records = {}
    for row, key in keys.items():
        if isinstance(result := results[key], bytes):
            records[row] = result
        else:  # copies of a damaged file share a key, and each is named itself
            problems[row] = str(result).replace(str(photos[key]), str(items[row].photo))
    looks = blank_looks(len(items))
    looks[list(records)] = np.frombuffer(b''.join(records.values()), LOOK)
    return looks, dict(sorted(problems.items()))


def _cached_looks(photos: Mapping[str, Item]) -> dict[str, bytes | HclError]:
    """The ranks of a process group share the work, so all of them must call this."""
    store = ArrayStore('looks', {'model': 'looks', 'record': str(LOOK)})
    results: dict[str, bytes | HclError] = {}

    def fill(keys: Sequence[str]) -> None:
        decoded = _decoded({key: photos[key] for key in keys if key not in results})
        while batch := dict(islice(decoded, _PHOTOS_A_WRITE)):
            store.put({key: look for key, look in batch.items() if isinstance(look, bytes)})
            results.update(batch)

    fill_together([store], photos, fill)
    fill(missing_keys([store], photos))
    cached = [key for key in photos if key not in results]
    return results | dict(zip(cached, store.get(cached)))


def _decoded(photos: Mapping[str, Item]) -> Iterator[tuple[str, bytes | HclError]]:
    if not photos:
        return
    with progress_bar('Opening files', len(photos), 'file') as bar:
        for key, look in zip(photos, read_ahead(_look_or_error, photos.values(), default_workers(), 64)):
            bar.update()
            yield key, look


def _opening_problem(item: Item) -> str | None:
    """Why an item has no key, if it has none."""
    if item.file and not os.access(item.file, os.R_OK):
        return f'{item.file}: is missing, or may not be read.'
    if isinstance(item.source, Image.Image):
        try:
            upright(item.source, str(item))
        except HclError as error:
            return str(error)
    return None


def _look_or_error(photo: Item) -> bytes | HclError:
    try:
        return _read_look(photo).tobytes()
    except HclError as error:
        return error


def _read_look(photo: Item) -> np.ndarray:
    taken = (np.nan, 0)
    if photo.file and is_clip(photo.file):
        pixels = swap_red_and_blue(read_keyframes(photo.file, 1)[0])
    else:
        frames = photo.load(2 * _SIDE, _own_value_range(photo))
        pixels = frames[len(frames) // 2]
        if isinstance(photo.source, Image.Image):
            taken = _capture(photo.source)
        elif photo.file:
            with open_image(photo.file) as image:
                taken = _capture(image)
    look = look_of(pixels)
    look['time'], look['camera'] = taken
    return look


def _own_value_range(photo: Item) -> ValueRange | None:
    """A 16-bit picture is stretched by its own values, so that its look depends on no other picture."""
    values = None
    if isinstance(photo.source, Image.Image) and photo.source.mode.startswith('I'):
        values = np.asarray(photo.source)
    elif photo.file and photo.file.lower().endswith(DEEP_SUFFIXES):
        values = deep_values(photo.file)
    if values is None:
        return None
    black, white = np.quantile(values, (0.001, 0.999)).astype(int).tolist()
    return black, max(white, black + 1)


def _capture(image: Image.Image) -> tuple[float, int]:
    """The capture time and the camera, where the EXIF data has a valid time."""
    with suppress(KeyError, ValueError, TypeError, SyntaxError):
        exif = image.getexif()
        details = exif.get_ifd(ExifTags.IFD.Exif)
        seconds: float = calendar.timegm(
            time.strptime(details[ExifTags.Base.DateTimeOriginal][:19], '%Y:%m:%d %H:%M:%S')
        )
        if (digits := str(details.get(ExifTags.Base.SubsecTimeOriginal)).strip(' \0')).isdecimal():
            seconds += float(f'0.{digits}')
        camera = f'{exif.get(ExifTags.Base.Model)} {details.get(ExifTags.Base.BodySerialNumber)}'
        return seconds, as_numbers([camera])[0]
    return np.nan, 0


def look_of(pixels: np.ndarray) -> np.ndarray:
    """The :data:`LOOK` of ``(H, W, 3)`` RGB bytes, without a time.

    A picture is a sum of waves. Only their strengths are kept, and not the signs and phases that say where anything is.
    """
    image = Image.fromarray(pixels)
    small = np.asarray(image.resize((_SIDE, _SIDE), Image.Resampling.BILINEAR))
    side = min(image.size)
    left, top = (image.width - side) / 2, (image.height - side) / 2
    middle = image.convert('L').resize((_SIDE, _SIDE), Image.Resampling.BILINEAR, (left, top, left + side, top + side))
    cells = (small.astype(np.int64) * _COLOUR_STEPS // 256) @ [_COLOUR_STEPS**2, _COLOUR_STEPS, 1]
    look = blank_looks(1)
    look['colours'] = _as_bytes(np.bincount(cells.ravel(), minlength=_COLOUR_STEPS**3) / cells.size)
    look['layout'] = _as_bytes(_layout(small))
    look['centre'] = _as_bytes(_at_unit_contrast(np.abs(_disc_waves() @ np.asarray(middle, float).ravel())))
    return look


def _layout(small: np.ndarray) -> np.ndarray:
    """The mean colour, and the strengths of the cosine waves of the grey values and of two tints."""
    red, green, blue = small.transpose(2, 0, 1).astype(float)
    planes = ((red + green + blue) / 3, (red - blue) / 2, (red + blue) / 4 - green / 2)
    strengths = []
    for plane, count in zip(planes, (_GREY_WAVES, _TINT_WAVES, _TINT_WAVES)):
        waves = np.abs(scipy.fft.dctn(plane, norm='ortho')[:count, :count]) / _SIDE
        across, down = np.indices(waves.shape)
        # A quarter turn swaps two waves, so the stronger is put first. Fine waves are weaker, and weigh more.
        waves = np.where(across < down, np.maximum(waves, waves.T), np.minimum(waves, waves.T))
        strengths.append((waves * np.hypot(across, down) ** 0.5).ravel()[1:])
    return np.concatenate([_MEAN_WEIGHT * small.mean((0, 1)) / 255, _at_unit_contrast(np.concatenate(strengths))])


@cache
def _disc_waves() -> np.ndarray:
    """``(waves, pixels)`` complex: the waves on the disc in a square. A turn changes only their phases."""
    down, across = (np.indices((_SIDE, _SIDE)).reshape(2, -1) + 0.5) * 2 / _SIDE - 1
    radius = np.hypot(across, down)
    window = np.clip(5 * (1 - radius), 0, 1)
    waves = []
    for ring in range(1, _RINGS + 1):
        for spoke in range(_SPOKES):
            hub = np.minimum(1, 10 * radius / spoke) ** 2 if spoke else 1  # the spokes are too close to draw there
            wave = window * hub * np.cos(np.pi * (ring - (spoke > 0)) * radius)
            wave = wave * np.exp(1j * spoke * np.arctan2(down, across))
            wave -= window * wave.sum() / window.sum()
            waves.append(wave / np.linalg.norm(wave) / _SIDE * np.hypot(ring, spoke / 2) ** 0.5)
    return np.array(waves)


def _at_unit_contrast(strengths: np.ndarray) -> np.ndarray:
    return strengths / np.hypot(np.linalg.norm(strengths), _FLAT)


def _as_bytes(values: np.ndarray) -> np.ndarray:
    return np.rint(255 * np.sqrt(values))
