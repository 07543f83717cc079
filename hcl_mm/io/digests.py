"""Knowing files by their content, from notes in the user's cache folder that may be deleted at any time."""

import ast
import hashlib
import os
import sqlite3
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from stat import S_ISDIR

import platformdirs

from hcl_mm.errors import HclError

Digest = Callable[[str], str]
_COLUMNS = {'digests': 'file TEXT PRIMARY KEY, state TEXT, digest TEXT', 'outputs': 'digest TEXT PRIMARY KEY'}


def _sized_sha256(file: str) -> str:
    """The SHA-256 of a file's size and content, which is the key of the feature cache."""
    with open(file, 'rb') as stream:
        start = hashlib.sha256(b'%d\0' % os.fstat(stream.fileno()).st_size)
        return hashlib.file_digest(stream, lambda: start).hexdigest()


def plain_sha256(file: str) -> str:
    """The SHA-256 of a file's content, of which the keys of the keyframe cache are made."""
    with open(file, 'rb') as stream:
        return hashlib.file_digest(stream, 'sha256').hexdigest()


def file_digests(paths: Iterable[str | Path], digest: Digest = _sized_sha256) -> list[str]:
    """Each file's digest; for a folder, the digest of those of the files in it.

    They are noted by path, size and times. General memoisers pickle, and miss a change within one step of the clock.
    """
    new_notes: list[tuple[str, str, str]] = []
    here = os.getcwd()

    def digest_of(path: str) -> str:
        if S_ISDIR((stat := os.stat(path)).st_mode):
            files = [entry.path for entry in sorted(os.scandir(path), key=lambda e: e.name) if entry.is_file()]
            return hashlib.sha256(''.join(map(digest_of, files)).encode()).hexdigest()
        name = ascii(f'{digest.__name__} {os.path.join(here, path)}')
        state = f'{stat.st_size} {stat.st_mtime_ns} {stat.st_ctime_ns}'
        if checksum := _noted(notes, 'SELECT digest FROM digests WHERE file = ? AND state = ?', name, state):
            return checksum
        clock_step = 0.02 if stat.st_ctime_ns % 10**9 else 2  # some file systems keep only even seconds
        is_settled = abs(time.time() - stat.st_ctime) > clock_step
        checksum = digest(path)
        if is_settled:
            new_notes.append((name, state, checksum))
        return checksum

    with _notes() as notes:
        try:
            digests = [digest_of(str(path)) for path in paths]
        except OSError as error:
            raise HclError(f'{error.filename}: could not be read ({error.strerror}). Check the path.') from None
        with suppress(sqlite3.Error), notes:
            notes.executemany('REPLACE INTO digests VALUES (?, ?, ?)', new_notes)
    return digests


def file_with_digest(digest: str) -> str | None:
    """A file that had this one of :func:`file_digests` when it was last read, and has it still."""
    with _notes() as notes:
        names = notes.execute('SELECT file FROM digests WHERE digest = ?', [digest]).fetchall()
    files = [ast.literal_eval(name).partition(' ')[2] for (name,) in names]
    return next((file for file in files if os.path.isfile(file) and file_digests([file]) == [digest]), None)


def remote_digests(names: Iterable[str], read: Callable[[str], bytes | None], state: str) -> list[str | None]:
    """:func:`file_digests` of files that are not on a disk. Each is read once, and then taken to stay as it is."""
    store = hashlib.sha256(state.encode()).hexdigest()[:16]
    digests: list[str | None] = []
    new = []
    with _notes() as notes:
        for name in names:
            key = ascii(f'remote {store} {name}')
            checksum = _noted(notes, 'SELECT digest FROM digests WHERE file = ?', key)
            if checksum is None and (content := read(name)) is not None:
                checksum = hashlib.sha256(b'%d\0%b' % (len(content), content)).hexdigest()
                new.append((key, store, checksum))
            digests.append(checksum)
        with suppress(sqlite3.Error), notes:
            notes.executemany('REPLACE INTO digests VALUES (?, ?, ?)', new)
    return digests


@contextmanager
def protected_output(path: str | Path | None, force: bool) -> Iterator[None]:
    """Refuse to start if a file of the user's is in the way, and note what the block writes there.

    Without the notes of earlier outputs, any file counts as the user's.
    """
    before = _output_digest(path)
    if before and not force:
        with _notes('outputs') as notes:
            if not _noted(notes, 'SELECT digest FROM outputs WHERE digest = ?', before):
                problem = 'is there already, and was not written by hcl-mm or has been changed since'
                raise HclError(f'{path}: {problem}. Choose another name, or replace it with --force.')
    try:
        yield
    finally:
        after = _output_digest(path)
        if after and after != before:
            with suppress(sqlite3.Error), _notes('outputs') as notes, notes:
                notes.execute('INSERT OR IGNORE INTO outputs VALUES (?)', [after])


def _output_digest(path: str | Path | None) -> str | None:
    if path is None or not Path(path).is_file() or not Path(path).stat().st_size:
        return None
    return f'{ascii(str(Path(path).resolve()))} {file_digests([path])[0]}'


@contextmanager
def _notes(table: str = 'digests') -> Iterator[sqlite3.Connection]:
    """A table in the user's cache folder, or in memory if that cannot be written."""
    create = f'CREATE TABLE IF NOT EXISTS {table} ({_COLUMNS[table]})'
    try:
        path = platformdirs.user_cache_path('hcl_mm', ensure_exists=True) / f'{table}.sqlite'
        notes = sqlite3.connect(path).execute(create).connection
    except (sqlite3.Error, OSError):
        notes = sqlite3.connect(':memory:').execute(create).connection
    with closing(notes):
        yield notes


def _noted(notes: sqlite3.Connection, query: str, *values: str) -> str | None:
    with suppress(sqlite3.Error, TypeError):
        return notes.execute(query, values).fetchone()[0]
    return None
