"""The digests of a data set's files, wherever its pipeline reads them from, with the work shared among the ranks."""

import json
import os
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from mmengine import dist, fileio
from mmengine.logging import print_log

from hcl_mm.errors import HclError, listing, warn
from hcl_mm.io.digests import file_digests, remote_digests
from hcl_mm.io.progress import progress_bar
from hcl_mm.type_aliases import Keywords

_BLOCK = 64  # files that are read and noted together, at first
_LARGEST_BLOCK = 1024
_ROUND_SECONDS = 10.0  # that a rank works before it meets the others; NCCL gives up after 600


@dataclass(frozen=True)
class Backend:
    """How MMEngine reads a file. By default the file's prefix, such as ``s3://``, tells it.

    Attributes:
        arguments: The ``backend_args`` of the transform that loads images.
        client_arguments: Its ``file_client_args``, which older configs have.
    """

    arguments: Keywords | None = None
    client_arguments: Keywords | None = None

    def read(self, file: str) -> bytes:
        """A file's content."""
        if self.client_arguments is not None:
            return bytes(fileio.FileClient.infer_client(self.client_arguments, file).get(file))
        return bytes(fileio.get(file, backend_args=self.arguments))

    def digests(self, files: Sequence[str]) -> list[str | None]:
        """Each file's digest, or None if it cannot be read."""
        options = self.client_arguments or self.arguments or {}
        if options.get('backend', 'local') in ('local', 'disk') and not any('://' in file for file in files):
            with suppress(HclError):
                return list(file_digests(files))
            present = list(filter(os.path.exists, files))
            return list(map(dict(zip(present, file_digests(present))).get, files))
        # A local database, such as LMDB's, may be built again under the same keys.
        databases = [value for value in options.values() if isinstance(value, str) and os.path.exists(value)]
        state = json.dumps([options, *map(_last_change, databases)], sort_keys=True, default=str)
        return remote_digests(files, self._read_if_there, state)

    def _read_if_there(self, file: str) -> bytes | None:
        try:
            return self.read(file)
        except Exception:  # each backend has errors of its own
            return None


def backend_of(dataset: Any) -> Backend:
    """The backend that a data set's pipeline loads its images through."""
    for step in getattr(getattr(dataset, 'pipeline', None), 'transforms', ()):
        backend = Backend(getattr(step, 'backend_args', None), getattr(step, 'file_client_args', None))
        if backend != Backend():
            return backend
    return Backend()


def content_digests(files: Sequence[str], backend: Backend) -> list[str]:
    """Each file's digest, or its name if it cannot be read. Every rank has to call this, with the same files.

    Each rank reads a share. They meet after every round of work, so none waits long in a collective call. The digests
    are noted as they come, so a run that is stopped loses one block of them.
    """
    rank, ranks = dist.get_dist_info()
    share = files[rank::ranks]
    by_rank: list[list[str | None]] = [[] for _ in range(ranks)]
    done = 0
    with progress_bar('Checking for leaks', len(files), 'file') as bar:
        while done < len(files):
            new = _one_round(share, len(by_rank[rank]), backend)
            for digests, more in zip(by_rank, dist.all_gather_object(new)):
                digests += more
            bar.update(sum(map(len, by_rank)) - done)
            done = sum(map(len, by_rank))
            if done < len(files):
                print_log(f'Checking for leaks: read {done:,} of {len(files):,} files.', 'current')
    in_order = [by_rank[index % ranks][index // ranks] for index in range(len(files))]
    unread = [file for file, digest in zip(files, in_order) if digest is None]
    if unread and rank == 0:
        warn(
            f'The leak check could not read {len(unread):,} of {len(files):,} files, such as {listing(unread, 1)}. '
            'It compares those by name, and will miss their copies.'
        )
    return [digest or file for file, digest in zip(files, in_order)]


def _one_round(files: Sequence[str], start: int, backend: Backend) -> list[str | None]:
    """The digests from ``start`` on, for as many files as a round has time for. Blocks grow while they are quick."""
    digests: list[str | None] = []
    size = _BLOCK
    deadline = time.monotonic() + _ROUND_SECONDS
    while start < len(files):
        block_start = time.monotonic()
        digests += backend.digests(files[start : start + size])
        start += size
        if time.monotonic() >= deadline:
            break
        if time.monotonic() - block_start < _ROUND_SECONDS / 100:
            size = min(2 * size, _LARGEST_BLOCK)
    return digests


def _last_change(path: str) -> int:
    """Of a file, or of the files in a folder but for a lock, which reading touches."""
    if not os.path.isdir(path):
        return os.stat(path).st_mtime_ns
    return max((entry.stat().st_mtime_ns for entry in os.scandir(path) if 'lock' not in entry.name), default=0)
