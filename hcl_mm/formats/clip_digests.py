"""Knowing a clip by its content, without reading all of it each time."""

import hashlib
import os
import re
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import lru_cache
from pathlib import Path

from hcl_mm.formats.atomic import write_text
from hcl_mm.formats.frame_folders import list_frames
from hcl_mm.formats.video import ClipError, existing_clip


def clip_digest(clip: str | Path, notes: Path, *, remember: bool = False) -> str:
    """The SHA-256 of the SHA-256s of a clip's files, in hex. It survives copying and renaming.

    Args:
        clip: A video file or a folder of frames.
        notes: A folder of digests, each named after the paths, sizes and times that its files had.
        remember: Add this clip's note, so that other processes need not read it.
    """
    path = existing_clip(clip)
    with _reading(path):
        state, is_settled = _state(path)
    if not is_settled:
        return _hash(path)
    note = notes / state[:2] / state
    with suppress(OSError, UnicodeDecodeError):
        if re.fullmatch('[0-9a-f]{64}', digest := note.read_text('ascii')):
            return digest
    digest = _hash_once(path, state)
    if remember:
        write_text(note, digest)
    return digest


def _files(path: Path) -> list[Path]:
    return list_frames(path) if path.is_dir() else [path]


def _state(path: Path) -> tuple[str, bool]:
    """A name that changes when the clip does, and whether the last change is old enough to be told from the next."""
    stats = [(os.path.abspath(file), file.stat()) for file in _files(path)]
    facts = [(name, stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns) for name, stat in stats]
    changed = max(stat.st_ctime_ns for _, stat in stats)
    clock_step = 0.02 if changed % 10**9 else 2  # some file systems keep whole seconds, or only even ones
    return hashlib.sha256(ascii(facts).encode()).hexdigest(), abs(time.time() - changed / 1e9) > clock_step


def _hash(path: Path) -> str:
    digest = hashlib.sha256()
    with _reading(path):
        for name in _files(path):
            with open(name, 'rb') as file:
                digest.update(hashlib.file_digest(file, 'sha256').digest())
    return digest.hexdigest()


@lru_cache(maxsize=1 << 14)
def _hash_once(path: Path, state: str) -> str:
    return _hash(path)


@contextmanager
def _reading(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise ClipError(f'{path}: could not be read ({error.strerror}). Check it and its permissions.') from None
