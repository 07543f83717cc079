"""Frames extracted from clips once, so that training and testing need not decode video."""

import json
import time
import zipfile
from collections.abc import Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import TypedDict

import cv2
import numpy as np
from filelock import FileLock
from tqdm import tqdm

from hcl_mm.errors import HclError, warn
from hcl_mm.io import stored
from hcl_mm.io.atomic import atomic_path, write_json
from hcl_mm.io.paths import locate
from hcl_mm.io.text import read_json
from hcl_mm.type_aliases import JsonObject
from hcl_mm.video.clip_digests import clip_digest
from hcl_mm.video.clips import ClipError, exact_share, read_frames_at, read_keyframes, span_middles
from hcl_mm.video.pictures import check_positive, shrink

__all__ = ['KeyframeCache', 'fill_cache', 'shrink']

_KIND = 'keyframe-cache'
_SETTINGS_FILE = 'keyframe-cache.json'
_SETTINGS = ('count', 'train_count', 'short_side', 'fast')
_ENCODING = {'.png': [], '.jpg': [cv2.IMWRITE_JPEG_QUALITY, 95]}
_DAMAGE = (zipfile.BadZipFile, KeyError, EOFError, OSError, ValueError, RuntimeError)  # all that zipfile raises
_ABANDONED_SECONDS = 3600


class CacheSettings(TypedDict):
    """What a cache's folder records: the arguments of :class:`KeyframeCache`."""

    count: int
    train_count: int
    short_side: int | None
    fast: bool


class KeyframeCache:
    """A folder with a zip file of frames for each clip, named after the clip's content.

    Reading never writes. A clip that is not stored is decoded instead, and gives the very same frames.

    Args:
        folder: Where the cache is, or will be once a clip is stored. One made with other settings is refused.
        count: Test frames a clip, stored without loss.
        train_count: Training frames a clip, at the middles of as many equal spans, stored as JPEG.
        short_side: What larger frames are scaled down to; None keeps their size.
        fast: Take the nearest I-frames.
    """

    def __init__(
        self,
        folder: str | Path,
        count: int = 10,
        train_count: int = 16,
        short_side: int | None = 256,
        fast: bool = False,
    ) -> None:
        check_positive('count', count)
        check_positive('train_count', train_count)
        if short_side is not None:
            check_positive('short_side', short_side)
        self.folder = locate(folder)
        self.count = int(count)
        self.train_count = int(train_count)
        self.fast = bool(fast)
        self.short_side = None if short_side is None else int(short_side)
        self._names = [f'test/{index}.png' for index in range(count)]
        self._names += [f'train/{index}.jpg' for index in range(train_count)]
        self._label = json.dumps(self._record()).encode()
        self._exists()

    @classmethod
    def open(cls, folder: str | Path) -> 'KeyframeCache | None':
        """The cache in a folder, with the settings that it was made with, or None if there is none."""
        settings = _read_settings(locate(folder))
        return None if settings is None else cls(folder, **settings)

    @property
    def settings(self) -> CacheSettings:
        """The constructor's arguments, less the folder."""
        return CacheSettings(count=self.count, train_count=self.train_count, short_side=self.short_side, fast=self.fast)

    def has(self, clip: str | Path) -> bool:
        """Whether the clip, as it is now, is stored."""
        try:
            return self._load(self._entry(clip), []) is not None
        except ClipError:
            return False

    def keyframes(self, clip: str | Path) -> np.ndarray:
        """The test frames, ``(count, H, W, 3)``: exactly ``shrink(read_keyframes(clip, count), short_side)``."""
        files = self._load(self._entry(clip), self._names[: self.count])
        if files is None:
            return read_keyframes(clip, self.count, fast=self.fast, short_side=self.short_side)
        return np.stack([_decode(file) for file in files])

    def training_frame(self, clip: str | Path, position: float) -> np.ndarray:
        """The ``(H, W, 3)`` training frame of the span that holds a position.

        Args:
            position: A share of the duration, in [0, 1).
        """
        span = int(exact_share(position) * self.train_count)
        name = self._names[self.count + span]
        files = self._load(self._entry(clip), [name])
        if files is None:
            middle = span_middles(self.train_count)[span]
            frame = read_frames_at(clip, [middle], fast=self.fast, short_side=self.short_side)[0]
            files = [_encode(name, frame)]
        return _decode(files[0])

    def store(self, clip: str | Path) -> None:
        """Extract a clip's frames, unless they are stored and intact. A bad clip raises :class:`ClipError`."""
        self.create()
        entry = self._entry(clip)
        if self._load(entry, self._names) is not None:
            return
        positions = span_middles(self.count) + span_middles(self.train_count)
        frames = read_frames_at(clip, positions, fast=self.fast, short_side=self.short_side)
        if self._entry(clip) != entry:
            raise ClipError(f'{clip}: changed while it was read. Run again once it is complete.')
        with atomic_path(entry) as partial, zipfile.ZipFile(partial, 'w') as archive:
            archive.comment = self._label
            for name, frame in zip(self._names, frames):
                archive.writestr(zipfile.ZipInfo(name), _encode(name, frame))

    def create(self) -> None:
        """Make the folder and write its settings, unless this run or another has done so."""
        if self._exists():
            return
        try:
            self.folder.mkdir(parents=True, exist_ok=True)
            with FileLock(self.folder / '.lock'):
                if not self._exists():
                    write_json(self.folder / _SETTINGS_FILE, self._record())
        except OSError as error:
            raise HclError(f'{self.folder}: could not be made ({error.strerror}). Choose another folder.') from None

    def _record(self) -> JsonObject:
        return {**stored.stamp(_KIND), **self.settings}

    def _exists(self) -> bool:
        """Whether the folder holds this cache. Raises if it holds another."""
        recorded = _read_settings(self.folder)
        if recorded is None:
            return False
        differences = [
            f'{name}={recorded[name]}, not {wanted}'
            for name, wanted in self.settings.items()
            if recorded[name] != wanted
        ]
        if differences:
            raise HclError(
                f'{self.folder}: this keyframe cache was made with {"; ".join(differences)}. Use the same settings, '
                'choose another folder, or delete it.'
            )
        return True

    def _entry(self, clip: str | Path) -> Path:
        digest = clip_digest(clip)
        return self.folder / 'clips' / digest[:2] / f'{digest}.zip'

    def _load(self, entry: Path, names: Sequence[str]) -> list[bytes] | None:
        """The named files of an entry, checked against their CRCs; None if it is absent or cannot be used."""
        try:
            with zipfile.ZipFile(entry) as archive:
                if archive.comment == self._label:
                    return [archive.read(name) for name in names]
        except FileNotFoundError:
            return None
        except _DAMAGE:
            pass
        warn(f'{entry}: is damaged or from another cache, so its clip is decoded. `hcl-mm keyframes` replaces it.')
        return None


def fill_cache(
    cache: KeyframeCache, clips: Iterable[str | Path], workers: int = 1, progress: bool = False
) -> dict[str, str]:
    """Store all the clips that are not stored yet.

    Args:
        workers: How many clips are read at once. They run as threads, since decoding releases the GIL.

    Returns:
        Each bad clip, as it was given, with the reason. A fault of the cache, such as a full disk, raises instead.
    """

    def fault(clip: str) -> str | None:
        try:
            cache.store(clip)
        except ClipError as error:
            return str(error)
        return None

    names = list(dict.fromkeys(map(str, clips)))
    cache.create()
    _remove_abandoned(cache.folder)
    with ThreadPoolExecutor(max(workers, 1)) as pool:
        try:
            faults = tqdm(pool.map(fault, names), 'Keyframes', len(names), unit='clip', disable=not progress)
            return {name: reason for reason, name in zip(faults, names) if reason}
        finally:
            pool.shutdown(cancel_futures=True)


def _read_settings(folder: Path) -> JsonObject | None:
    path = folder / _SETTINGS_FILE
    if not path.exists():
        return None
    record = read_json(path.absolute())
    stored.check_stamp(record, _KIND, path)
    missing = [name for name in _SETTINGS if name not in record]
    if missing:
        raise HclError(f'{path}: lacks {", ".join(missing)}. Delete the folder, and fill the cache again.')
    return {name: record[name] for name in _SETTINGS}


def _remove_abandoned(folder: Path) -> None:
    """Delete what killed runs left half-written. A recent file may belong to a run that is still going."""
    for partial in folder.glob('*/??/.partial-*'):
        with suppress(OSError):
            if time.time() - partial.stat().st_mtime > _ABANDONED_SECONDS:
                partial.unlink()


def _encode(name: str, frame: np.ndarray) -> bytes:
    suffix = Path(name).suffix
    return cv2.imencode(suffix, frame, _ENCODING[suffix])[1].tobytes()


def _decode(file: bytes) -> np.ndarray:
    return np.asarray(cv2.imdecode(np.frombuffer(file, np.uint8), cv2.IMREAD_COLOR))
