"""Replacing only files that a command wrote itself, and that nobody has changed since."""

import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path

from hcl_mm.errors import HclError
from hcl_mm.io.digests import file_digests, open_notes

_TABLE = ('outputs', 'digest TEXT PRIMARY KEY')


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
        hint = 'Choose another name, or replace it with --force.'
        raise HclError(f'{path}: is there already, and was not written by hcl-mm or has been changed since. {hint}')
    try:
        yield
    finally:
        after = _digest(path)
        if after and after != before:
            with suppress(sqlite3.Error, OSError), closing(open_notes(*_TABLE)) as notes, notes:
                notes.execute('INSERT OR IGNORE INTO outputs VALUES (?)', [after])


def _digest(path: str | Path | None) -> str | None:
    if path is None or not Path(path).is_file() or not Path(path).stat().st_size:
        return None
    return f'{ascii(str(Path(path).resolve()))} {file_digests([path])[0]}'


def _is_noted(digest: str) -> bool:
    with suppress(sqlite3.Error, OSError), closing(open_notes(*_TABLE)) as notes:
        return notes.execute('SELECT 1 FROM outputs WHERE digest = ?', [digest]).fetchone() is not None
    return False
