"""Knowing files by their whole content, without reading them again while they stay as they are."""

import hashlib
import os
import sqlite3
import time
from collections.abc import Callable, Iterable
from contextlib import closing, suppress
from pathlib import Path
from stat import S_ISDIR

import platformdirs

from hcl_mm.errors import HclError

Digest = Callable[[str], str]
_COLUMNS = 'file TEXT PRIMARY KEY, state TEXT, digest TEXT'


def sized_sha256(file: str) -> str:
    """The SHA-256 of a file's size and content, which is the key of the feature cache.

    Args:
        file: Its path.
    """
    with open(file, 'rb') as stream:
        start = hashlib.sha256(b'%d\0' % os.fstat(stream.fileno()).st_size)
        return hashlib.file_digest(stream, lambda: start).hexdigest()


def plain_sha256(file: str) -> str:
    """The SHA-256 of a file's content, of which the keys of the keyframe cache are made.

    Args:
        file: Its path.
    """
    with open(file, 'rb') as stream:
        return hashlib.file_digest(stream, 'sha256').hexdigest()


def file_digests(paths: Iterable[str | Path], digest: Digest = sized_sha256) -> list[str]:
    """Each file's digest; for a folder, the digest of those of the files in it.

    Digests are noted in the user's cache folder by path, size and times. The notes may be deleted at any time. General
    memoisers would not do: they pickle, and trust a file that changed within one step of the clock.

    Args:
        paths: Files or folders.
        digest: Gives one file's.
    """
    new_notes: list[tuple[str, str, str]] = []
    here = os.getcwd()

    def digest_of(path: str) -> str:
        if S_ISDIR((stat := os.stat(path)).st_mode):
            files = [entry.path for entry in sorted(os.scandir(path), key=lambda e: e.name) if entry.is_file()]
            return hashlib.sha256(''.join(map(digest_of, files)).encode()).hexdigest()
        name = ascii(f'{digest.__name__} {os.path.join(here, path)}')
        state = f'{stat.st_size} {stat.st_mtime_ns} {stat.st_ctime_ns}'
        with suppress(sqlite3.Error, TypeError):
            return notes.execute('SELECT digest FROM digests WHERE file=? AND state=?', (name, state)).fetchone()[0]
        clock_step = 0.02 if stat.st_ctime_ns % 10**9 else 2  # some file systems keep only even seconds
        is_settled = abs(time.time() - stat.st_ctime) > clock_step
        checksum = digest(path)
        if is_settled:
            new_notes.append((name, state, checksum))
        return checksum

    with closing(open_notes('digests', _COLUMNS)) as notes:
        try:
            digests = [digest_of(str(path)) for path in paths]
        except OSError as error:
            raise HclError(f'{error.filename}: could not be read ({error.strerror}). Check the path.') from None
        with suppress(sqlite3.Error), notes:
            notes.executemany('REPLACE INTO digests VALUES (?, ?, ?)', new_notes)
    return digests


def remote_digests(names: Iterable[str], read: Callable[[str], bytes | None], state: str) -> list[str | None]:
    """:func:`sized_sha256` of files that are not on a disk. Each is read once, and then taken to stay as it is.

    Args:
        names: Their addresses or keys.
        read: Gives a file's content, or None if it has none, which is then its digest too.
        state: Tells this store, and this version of it, from others.
    """
    store = hashlib.sha256(state.encode()).hexdigest()[:16]
    digests: list[str | None] = []
    new = []
    with closing(open_notes('digests', _COLUMNS)) as notes:
        for name in names:
            key = ascii(f'remote {store} {name}')
            note = None
            with suppress(sqlite3.Error):
                note = notes.execute('SELECT digest FROM digests WHERE file = ?', (key,)).fetchone()
            if note is not None:
                digests.append(note[0])
            elif (content := read(name)) is None:
                digests.append(None)
            else:
                digests.append(hashlib.sha256(b'%d\0%b' % (len(content), content)).hexdigest())
                new.append((key, store, digests[-1]))
        with suppress(sqlite3.Error), notes:
            notes.executemany('REPLACE INTO digests VALUES (?, ?, ?)', new)
    return digests


def open_notes(table: str, columns: str) -> sqlite3.Connection:
    """A table in the user's cache folder, or in memory if that cannot be written.

    Args:
        table: Its name, and that of its file.
        columns: In SQL.
    """
    create = f'CREATE TABLE IF NOT EXISTS {table} ({columns})'
    try:
        path = platformdirs.user_cache_path('hcl_mm', ensure_exists=True) / f'{table}.sqlite'
        return sqlite3.connect(path).execute(create).connection
    except (sqlite3.Error, OSError):
        return sqlite3.connect(':memory:').execute(create).connection
