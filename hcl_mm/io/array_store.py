"""An SQLite file with an array for each file's content. Several processes may fill it together."""

import hashlib
import json
import re
import sqlite3
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

from hcl_mm.errors import HclError
from hcl_mm.io.paths import data_root, locate
from hcl_mm.io.stored import check_stamp, stamp

_KEYS_A_QUERY = 500


class ArrayStore:
    """Arrays as bytes, by the digest of the file that each was made from.

    Args:
        name: The start of the file's name.
        settings: All that the arrays depend on. Other settings get another file.
        folder: Where the file is; ``data/cache`` by default.
    """

    def __init__(self, name: str, settings: Mapping[str, Any], folder: str | Path | None = None) -> None:
        self.settings = json.loads(json.dumps(settings))
        digest = hashlib.sha256(json.dumps(settings).encode()).hexdigest()[:10]
        stem = re.sub(r'[^\w.]+', '-', name)
        parent = data_root() / 'cache' if folder is None else locate(folder)
        self.path = parent / f'{stem}-{digest}.sqlite'

    def keys(self) -> set[str]:
        """The digests that have an array."""
        with self._connect() as database:
            return {key for (key,) in database.execute('SELECT file FROM features')}

    def get(self, keys: Sequence[str]) -> Iterator[bytes]:
        """The arrays, in order.

        Args:
            keys: Digests that are there.
        """
        with self._connect() as database:
            for start in range(0, len(keys), _KEYS_A_QUERY):
                some = keys[start : start + _KEYS_A_QUERY]
                query = f'SELECT file, float32 FROM features WHERE file IN ({",".join("?" * len(some))})'
                arrays = dict(database.execute(query, some).fetchall())
                yield from map(arrays.__getitem__, some)

    def put(self, arrays: Mapping[str, bytes]) -> None:
        """Add arrays, all or none. One that another process has added meanwhile stays.

        Args:
            arrays: By digest.
        """
        with self._connect() as database, database:
            database.executemany('INSERT OR IGNORE INTO features VALUES (?, ?)', arrays.items())

    @contextmanager
    def _connect(self) -> Iterator[sqlite3.Connection]:
        try:
            self.path.parent.mkdir(parents=True, exist_ok=True)
            with closing(sqlite3.connect(self.path, timeout=600)) as database:
                self._check(database)
                yield database
        except (sqlite3.Error, OSError) as error:
            hint = 'Free some space, or delete the file if it is damaged; then run again.'
            raise HclError(f'{self.path}: the feature cache could not be used ({error}). {hint}') from None

    def _check(self, database: sqlite3.Connection) -> None:
        if not database.execute("SELECT 1 FROM sqlite_master WHERE name = 'about'").fetchone():
            with database:
                database.execute('BEGIN IMMEDIATE')
                database.execute('CREATE TABLE IF NOT EXISTS features (file TEXT PRIMARY KEY, float32 BLOB)')
                database.execute('CREATE TABLE IF NOT EXISTS about (id INTEGER PRIMARY KEY, json TEXT)')
                about = json.dumps(stamp('feature-cache') | self.settings)
                database.execute('INSERT OR IGNORE INTO about VALUES (1, ?)', [about])
        record = json.loads(database.execute('SELECT json FROM about').fetchone()[0])
        check_stamp(record, 'feature-cache', self.path)
        if any(record.get(name) != value for name, value in self.settings.items()):
            raise HclError(f'{self.path}: was made with another network, {record.get("model")}. Move the file away.')
