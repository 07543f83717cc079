"""Replacing only files that a command wrote itself, and that nobody has changed since."""

import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path

import platformdirs

from hcl_mm.errors import HclError
from hcl_mm.io.digests import file_digests


@contextmanager
def protected_output(path: str | Path | None, force: bool) -> Iterator[None]:
    """Refuse to start if a file of the user's is in the way, and note what the block writes there.

    The notes are the digests of earlier outputs, in the user's cache folder. Without them, any file counts as the
    user's.

    Args:
        path: The command's output, if it has one.
        force: Replace whatever is there.
    """
    before = _digest(path)
    if before and not force and not _is_noted(before):
        raise HclError(
            f'{path}: is there already, and was not written by hcl-mm or has been changed since. Choose another name, '
            'or replace it with --force.'
        )
    try:
        yield
    finally:
        after = _digest(path)
        if after and after != before:
            with suppress(sqlite3.Error, OSError), closing(_notes()) as notes, notes:
                notes.execute('INSERT OR IGNORE INTO outputs VALUES (?)', [after])


def _digest(path: str | Path | None) -> str | None:
    if path is None or not Path(path).is_file() or not Path(path).stat().st_size:
        return None
    return f'{ascii(str(Path(path).resolve()))} {file_digests([path])[0]}'


def _is_noted(digest: str) -> bool:
    with suppress(sqlite3.Error, OSError), closing(_notes()) as notes:
        return notes.execute('SELECT 1 FROM outputs WHERE digest = ?', [digest]).fetchone() is not None
    return False


def _notes() -> sqlite3.Connection:
    notes = sqlite3.connect(platformdirs.user_cache_path('hcl_mm', ensure_exists=True) / 'outputs.sqlite')
    notes.execute('CREATE TABLE IF NOT EXISTS outputs (digest TEXT PRIMARY KEY)')
    return notes
