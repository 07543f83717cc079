"""Downloading files against a checksum."""

import hashlib
import sys
from pathlib import Path

from filelock import FileLock

from hcl_mm.errors import HclError
from hcl_mm.io.atomic import atomic_path


def checksum(path: Path, algorithm: str = 'sha256') -> str:
    """A file's digest, as ``algorithm:hex``. The algorithm ``git`` is the blob id that ``git hash-object`` prints.

    Args:
        path: The file.
        algorithm: One of hashlib's, or ``git``.
    """
    start = hashlib.sha1(b'blob %d\0' % path.stat().st_size) if algorithm == 'git' else hashlib.new(algorithm)
    with open(path, 'rb') as file:
        return f'{algorithm}:{hashlib.file_digest(file, lambda: start).hexdigest()}'


def download(url: str, path: Path, expected: str | None) -> Path:
    """Fetch ``url`` to ``path``, unless the right file is there. Several processes may ask at once.

    Pooch downloads. Its ``retrieve`` is not used: it knows no git checksum, and would replace a file that a user
    edited.

    Args:
        url: The address.
        path: Where the file goes. It appears only once it is whole and checked.
        expected: Its :func:`checksum`, or None where none is known.
    """
    import pooch

    def is_right(file: Path) -> bool:
        return expected is None or checksum(file, expected.partition(':')[0]) == expected

    path.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(path.with_name(f'.{path.name}.lock')):
        if path.exists():
            if not is_right(path):
                raise HclError(f'{path}: differs from the published file. Move it away, and run again to download it.')
            return path
        with atomic_path(path) as partial:
            try:
                pooch.HTTPDownloader(progressbar=sys.stderr.isatty(), timeout=30)(url, str(partial), None)
            except OSError as error:
                if error.errno is not None:  # the disk's fault, not the network's
                    raise
                hint = f'Check the connection and run again, or fetch it elsewhere and save it as {path}.'
                raise HclError(f'{url}: could not be downloaded ({type(error).__name__}). {hint}') from None
            if not is_right(partial):
                raise HclError(f'{url}: the download does not match its checksum. Run again, or save it as {path}.')
    return path
