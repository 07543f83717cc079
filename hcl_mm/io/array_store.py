"""A folder with an array for each item's content, which several processes and machines may fill together.

Each write adds a whole safetensors file under a new name, and no file ever changes. That needs no locks, which the
network file systems of clusters often lack.
"""

import hashlib
import json
import os
import re
import secrets
import shutil
import sqlite3
import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.numpy
from safetensors import SafetensorError, safe_open

from hcl_mm.errors import HclError
from hcl_mm.io.atomic import atomic_path, write_json
from hcl_mm.io.paths import data_root, locate
from hcl_mm.io.ranks import alone, gathered, group_rank, share_of
from hcl_mm.io.stored import check_stamp, stamp

_KEYS_TOGETHER = 256


class ArrayStore:
    """Arrays as bytes, by the key of the item that each was made from.

    Args:
        name: The start of the folder's name.
        settings: All that the arrays depend on. Other settings get another folder.
        folder: Where that folder is; ``data/cache`` by default.
    """

    def __init__(self, name: str, settings: Mapping[str, Any], folder: str | Path | None = None) -> None:
        self.settings = json.loads(json.dumps(settings))
        digest = hashlib.sha256(json.dumps(settings).encode()).hexdigest()[:10]
        stem = re.sub(r'[^\w.]+', '-', name)
        parent = data_root() / 'cache' if folder is None else locate(folder)
        self.path = parent / f'{stem}-{digest}'
        self._file_of: dict[str, str] = {}
        self._indexed: set[str] = set()

    def keys(self) -> set[str]:
        """Those that have an array."""
        self._refresh()
        return set(self._file_of)

    def get(self, keys: Sequence[str]) -> Iterator[bytes]:
        """The arrays of keys that are there, in order."""
        if not all(key in self._file_of for key in keys):
            self._refresh()
        for start in range(0, len(keys), _KEYS_TOGETHER):
            some = keys[start : start + _KEYS_TOGETHER]
            arrays = {}
            with self._errors():
                by_file = defaultdict(list)
                for key in some:
                    by_file[self._file_of[key]].append(key)
                for name, its_keys in by_file.items():
                    with safe_open(self.path / name, 'np') as file:
                        arrays.update({key: file.get_tensor(key).tobytes() for key in its_keys})
            yield from map(arrays.__getitem__, some)

    def put(self, arrays: Mapping[str, bytes]) -> None:
        """Add arrays, all or none. Where a key is added twice, the first array stays."""
        if not arrays:
            return
        if not (self.path / 'about.json').exists():
            write_json(self.path / 'about.json', stamp('feature-cache') | self.settings)
        content = safetensors.numpy.save({key: np.frombuffer(array, np.uint8) for key, array in arrays.items()})
        with atomic_path(self.path / f'{time.time_ns():020}-{secrets.token_hex(4)}.safetensors') as partial:
            partial.write_bytes(content)

    def delete(self) -> None:
        """Remove it from the disk."""
        shutil.rmtree(self.path, ignore_errors=True)

    def _refresh(self) -> None:
        """Note the files that have come since the last look."""
        with self._errors():
            self._convert_version_1()
            listed = os.listdir(self.path) if self.path.exists() else []
            if 'about.json' in listed:
                self._check(json.loads((self.path / 'about.json').read_bytes()))
            names = {name for name in listed if name.endswith('.safetensors') and not name.startswith('.')}
            if not self._indexed <= names:  # somebody has cleared the cache
                self._indexed, self._file_of = set(), {}
            for name in sorted(names - self._indexed):
                # What a damaged file held is computed again.
                with suppress(SafetensorError), safe_open(self.path / name, 'np') as file:
                    for key in file.keys():  # noqa: SIM118
                        self._file_of.setdefault(key, name)
            self._indexed = names

    def _convert_version_1(self) -> None:
        """That was one SQLite file. It is read once, and left for the release that made it."""
        old_file = self.path.with_name(f'{self.path.name}.sqlite')
        if self.path.exists() or not old_file.exists():
            return
        with closing(sqlite3.connect(old_file, timeout=600)) as database:
            self._check(json.loads(database.execute('SELECT json FROM about').fetchone()[0]))
            rows = database.execute('SELECT file, float32 FROM features')
            while arrays := dict(rows.fetchmany(_KEYS_TOGETHER)):
                self.put(arrays)

    def _check(self, record: Any) -> None:
        check_stamp(record, 'feature-cache', self.path)
        if any(record.get(name) != value for name, value in self.settings.items()):
            raise HclError(f'{self.path}: was made with another network, {record.get("model")}. Move it away.')

    @contextmanager
    def _errors(self) -> Iterator[None]:
        try:
            yield
        except HclError:
            raise
        except (sqlite3.Error, OSError, SafetensorError, ValueError, KeyError) as error:
            hint = 'Delete it if it is damaged; then run again.'
            raise HclError(f'{self.path}: the feature cache could not be used ({error}). {hint}') from None


def missing_keys(stores: Sequence[ArrayStore], keys: Iterable[str]) -> list[str]:
    """The keys that any of the stores lacks, in order."""
    cached = set.intersection(*(store.keys() for store in stores))
    return [key for key in dict.fromkeys(keys) if key not in cached]


def fill_together(stores: Sequence[ArrayStore], keys: Iterable[str], compute: Callable[[Sequence[str]], None]) -> None:
    """Let each rank of a group compute a share of what no rank has, and pass the arrays to the ranks that lack them.

    All ranks must call it. Their stores may be one folder, or each machine's own. Without a group it does nothing, so
    the caller goes on to compute what is still missing, and meets the errors of unreadable items there.

    Args:
        stores: Those that ``compute`` fills.
        keys: What this rank needs.
        compute: Puts the arrays of some keys into the stores, and passes over those that it cannot make.
    """
    if group_rank()[1] == 1:
        return
    keys = list(keys)
    first, *others = gathered(missing_keys(stores, keys))
    everywhere = set(first).intersection(*others)
    by_photo = defaultdict(list)  # a box's key starts with its photo's
    for key in first:
        if key in everywhere:
            by_photo[key.partition(' ')[0]].append(key)
    share = [key for boxes in share_of(list(by_photo.values())) for key in boxes]
    with alone():
        compute(share)
    for store in stores:
        _exchange(store, keys)


def _exchange(store: ArrayStore, keys: Sequence[str]) -> None:
    gathered(None)  # every rank has written its share
    present = store.keys()
    lacking = set(keys) - present
    wanted = set().union(*gathered(lacking))
    offered: set[str] = set()
    offers = []
    for offer in gathered(wanted & present):
        offers.append(sorted(offer - offered))
        offered |= offer
    to_send = offers[group_rank()[0]]
    for start in range(0, max(map(len, offers)), _KEYS_TOGETHER):
        some = to_send[start : start + _KEYS_TOGETHER]
        for arrays in gathered(dict(zip(some, store.get(some)))):
            store.put({key: array for key, array in arrays.items() if key in lacking})
