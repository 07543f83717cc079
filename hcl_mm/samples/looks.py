"""What tells one scene from another: a picture's colours, a thumbnail, and when and by what it was taken."""

import calendar
import time
from collections.abc import Sequence
from contextlib import suppress

import numpy as np
from PIL import ExifTags, Image

from hcl_mm.io.array_store import ArrayStore
from hcl_mm.io.digests import file_digests
from hcl_mm.io.images import open_image, read_image, swap_red_and_blue
from hcl_mm.io.progress import progress_bar
from hcl_mm.io.threads import default_workers, read_ahead
from hcl_mm.samples.contents import as_numbers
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


def read_looks(files: Sequence[str]) -> np.ndarray:
    """A record of the type :data:`LOOK` for each file. They are cached beside the features.

    Args:
        files: Images or clips. A clip is known by its middle frame.
    """
    store = ArrayStore('looks', {'model': 'looks', 'side': _SIDE})
    digests = file_digests(files)
    cached = store.keys()
    missing = {digest: file for digest, file in zip(digests, files) if digest not in cached}
    batch = {}
    with progress_bar('Finding scenes', len(missing), 'file') as bar:
        for digest, look in zip(missing, read_ahead(_read_look, missing.values(), default_workers(), 64)):
            batch[digest] = look.tobytes()
            bar.update()
            if len(batch) == _FILES_A_WRITE:
                store.put(batch)
                batch = {}
    store.put(batch)
    return np.frombuffer(b''.join(store.get(digests)), LOOK)


def _read_look(file: str) -> np.ndarray:
    look = np.zeros((), LOOK)
    look['time'] = np.nan
    if is_clip(file):
        image = Image.fromarray(swap_red_and_blue(read_keyframes(file, 1)[0]))
    else:
        image = Image.fromarray(read_image(file, 2 * _SIDE))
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
