"""Results that outlive a kill: each input's records, kept on disk until the whole output is written."""

import json
import os
import sqlite3
import time
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import Any

from hcl_mm.errors import HclError, warn

_COMMIT_SECONDS = 1


class Journal:
    """Made by :func:`open_journal`. An input counts as done while its size and time stay as they were."""

    def __init__(self, database: sqlite3.Connection) -> None:
        self._database = database
        self._committed = time.monotonic()

    def is_done(self, file: str) -> bool:
        """Whether an earlier run finished this input."""
        query = 'SELECT 1 FROM done WHERE file = ? AND state = ?'
        return self._database.execute(query, (ascii(file), _state(file))).fetchone() is not None

    def add(self, file: str, records: Iterable[dict[str, Any]]) -> None:
        """Store all an input's records. One with an ``error`` is tried again by a later run."""
        key = ascii(file)
        state = _state(file)
        for table in ('done', 'records'):
            self._database.execute(f'DELETE FROM {table} WHERE file = ?', [key])
        for record in records:
            state = None if 'error' in record else state
            self._database.execute('INSERT INTO records VALUES (?, ?)', (key, json.dumps(record)))
        self._database.execute('INSERT INTO done VALUES (?, ?)', (key, state))
        if time.monotonic() > self._committed + _COMMIT_SECONDS:
            self._database.commit()
            self._committed = time.monotonic()

    def records(self, files: Iterable[str]) -> Iterator[dict[str, Any]]:
        """What was stored for these inputs, in order."""
        for file in files:
            rows = self._database.execute('SELECT json FROM records WHERE file = ? ORDER BY rowid', [ascii(file)])
            yield from (json.loads(text) for (text,) in rows)


@contextmanager
def open_journal(out: str | Path, settings: Any) -> Iterator[Journal]:
    """The journal beside ``out``, which is deleted if the block succeeds. One with other ``settings`` is emptied."""
    path = Path(f'{out}.partial')
    wanted = json.dumps(settings)
    is_spent = False
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with closing(sqlite3.connect(path, timeout=0)) as database:
            database.executescript(
                'PRAGMA locking_mode = EXCLUSIVE; BEGIN EXCLUSIVE; CREATE TABLE IF NOT EXISTS settings (json);'
                'CREATE TABLE IF NOT EXISTS done (file PRIMARY KEY, state); CREATE TABLE IF NOT EXISTS records '
                '(file, json); CREATE INDEX IF NOT EXISTS by_file ON records (file); COMMIT'
            )
            if database.execute('SELECT json FROM settings').fetchall() != [(wanted,)]:
                if database.execute('DELETE FROM done').rowcount:
                    warn(f'{path}: was left by a run with another checkpoint or other flags, so this one starts anew.')
                database.executescript('DELETE FROM records; DELETE FROM settings')
                database.execute('INSERT INTO settings VALUES (?)', [wanted])
            try:
                yield Journal(database)
            finally:
                with suppress(sqlite3.Error):
                    database.commit()
                    is_spent = database.execute('SELECT 1 FROM done').fetchone() is None
        is_spent = True
    except sqlite3.Error as error:
        hint = f'Let any other run that writes {out} end, free some space, or delete this file if it is damaged.'
        raise HclError(f'{path}: could not be used ({error}). {hint}') from None
    finally:
        if is_spent:  # only now, as Windows deletes no open file
            path.unlink(missing_ok=True)


def _state(file: str) -> str | None:
    try:
        stats = [os.stat(path) for path in (sorted(Path(file).iterdir()) if os.path.isdir(file) else [file])]
    except OSError:
        return None
    return f'{sum(stat.st_size for stat in stats)} {sum(stat.st_mtime_ns for stat in stats)}'
