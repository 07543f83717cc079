"""What tells one scene from another: a picture's colours, a thumbnail, and when and by what it was taken."""

import calendar
import time
from collections.abc import Sequence
from contextlib import suppress
from itertools import compress

import numpy as np
from PIL import ExifTags, Image

from hcl_mm.errors import HclError
from hcl_mm.io.array_store import ArrayStore
from hcl_mm.io.digests import file_digests
from hcl_mm.io.images import ValueRange, open_image, read_image, swap_red_and_blue
from hcl_mm.io.progress import progress_bar
from hcl_mm.io.threads import default_workers, read_ahead
from hcl_mm.samples.contents import as_numbers
from hcl_mm.samples.value_range import measure_value_range
from hcl_mm.type_aliases import JsonObject
from hcl_mm.video.clips import is_clip, read_keyframes

_SIDE = 32
_THUMBNAIL_SIDE = 12
_FILES_A_WRITE = 256
LOOK = np.dtype(
    [
        ('colours', '<u2', 8**3),  # the pixels in each cell of the RGB cube
        ('thumbnail', 'u1', 3 * _THUMBNAIL_SIDE**2),
        ('time', '<f8'),  # seconds, or NaN
        ('camera', '<i8'),
    ]
)


class LookStore:
    """The looks of some files, which are cached beside the features. Those that the cache lacks are read now.

    Args:
        files: Images or clips. A clip is known by its middle frame.

    Attributes:
        problems: Why an image cannot be read, by its file.
    """

    def __init__(self, files: Sequence[str]) -> None:
        self._value_range = measure_value_range(files)
        settings: JsonObject = {'model': 'looks', 'side': _SIDE}
        if self._value_range:
            settings['value_range'] = self._value_range
        self._store = ArrayStore('looks', settings)
        self._files = files
        self._digests = file_digests(files)
        cached = self._store.keys()
        missing = {file: digest for file, digest in zip(files, self._digests) if digest not in cached}
        self.problems: dict[str, str] = {}
        batch = {}
        with progress_bar('Opening files', len(missing), 'file') as bar:
            for file, look in zip(missing, read_ahead(self._read, missing, default_workers(), 64)):
                if isinstance(look, HclError):
                    self.problems[file] = str(look)
                else:
                    batch[missing[file]] = look.tobytes()
                bar.update()
                if len(batch) == _FILES_A_WRITE:
                    self._store.put(batch)
                    batch = {}
        self._store.put(batch)

    def looks(self) -> np.ndarray:
        """A record of the type :data:`LOOK` for each file. That of an unreadable image is black."""
        is_read = np.array([file not in self.problems for file in self._files], bool)
        looks = np.zeros(len(is_read), LOOK)
        looks['time'] = np.nan
        looks[is_read] = np.frombuffer(b''.join(self._store.get(list(compress(self._digests, is_read)))), LOOK)
        return looks

    def _read(self, file: str) -> np.ndarray | HclError:
        try:
            return _read_look(file, self._value_range)
        except HclError as error:
            if is_clip(file):
                raise
            return error


def read_looks(files: Sequence[str]) -> np.ndarray:
    """As :meth:`LookStore.looks`.

    Args:
        files: Images or clips.
    """
    return LookStore(files).looks()


def _read_look(file: str, value_range: ValueRange | None) -> np.ndarray:
    look = np.zeros((), LOOK)
    look['time'] = np.nan
    if is_clip(file):
        image = Image.fromarray(swap_red_and_blue(read_keyframes(file, 1)[0]))
    else:
        image = Image.fromarray(read_image(file, 2 * _SIDE, value_range))
        look['time'], look['camera'] = _capture(file)
    small = image.resize((_SIDE, _SIDE), Image.Resampling.BILINEAR)
    cells = (np.asarray(small) // 32).astype(np.int64) @ [64, 8, 1]
    look['colours'] = np.bincount(cells.ravel(), minlength=8**3)
    look['thumbnail'] = np.asarray(small.resize((_THUMBNAIL_SIDE, _THUMBNAIL_SIDE), Image.Resampling.BILINEAR)).ravel()
    return look


def _capture(file: str) -> tuple[float, int]:
    """The capture time and the camera, where the EXIF data has a valid time."""
    with open_image(file) as image, suppress(KeyError, ValueError, TypeError, SyntaxError):
        exif = image.getexif()
        details = exif.get_ifd(ExifTags.IFD.Exif)
        taken = time.strptime(details[ExifTags.Base.DateTimeOriginal][:19], '%Y:%m:%d %H:%M:%S')
        camera = f'{exif.get(ExifTags.Base.Model)} {details.get(ExifTags.Base.BodySerialNumber)}'
        return calendar.timegm(taken), as_numbers([camera])[0]
    return np.nan, 0
