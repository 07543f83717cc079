"""Downloading files against a checksum, and unpacking archives safely."""

import hashlib
import shutil
import sys
import tarfile
import tempfile
import zipfile
from pathlib import Path, PurePosixPath

from filelock import FileLock

from hcl_mm.errors import HclError, quote
from hcl_mm.io import limits
from hcl_mm.io.atomic import atomic_path


def checksum(path: Path, algorithm: str = 'sha256') -> str:
    """A file's digest, as ``algorithm:hex``. The algorithm ``git`` is the blob id that ``git hash-object`` prints."""
    start = hashlib.sha1(b'blob %d\0' % path.stat().st_size) if algorithm == 'git' else hashlib.new(algorithm)
    with open(path, 'rb') as file:
        return f'{algorithm}:{hashlib.file_digest(file, lambda: start).hexdigest()}'


def download(url: str, path: Path, expected: str | None) -> Path:
    """Fetch ``url`` to ``path``, unless the right file is there. Several processes may ask at once.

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
                raise HclError(
                    f'{url}: could not be downloaded ({type(error).__name__}). Check the connection and run again, '
                    f'or fetch it elsewhere and save it as {path}.'
                ) from None
            if not is_right(partial):
                raise HclError(
                    f'{url}: the download does not match its checksum. Run again, or save the file as {path}.'
                )
    return path


def unpack(archive: Path, folder: Path, max_gb: float = 2) -> Path:
    """Unpack a zip or tar file into ``folder``, which appears only once it is whole. An existing folder is kept."""
    folder.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(folder.with_name(f'.{folder.name}.lock')):
        if folder.exists():
            return folder
        partial = Path(tempfile.mkdtemp(prefix='.partial-', dir=folder.parent))
        try:
            _extract(archive, partial, max_gb)
            partial.chmod(folder.parent.stat().st_mode)
            partial.rename(folder)
        except (OSError, EOFError, tarfile.TarError, zipfile.BadZipFile) as error:
            raise HclError(f'{archive}: could not be unpacked ({error}). Check the file and the free space.') from None
        finally:
            shutil.rmtree(partial, ignore_errors=True)
    return folder


def _extract(archive: Path, folder: Path, max_gb: float) -> None:
    def check(name: str, is_plain: bool = True) -> None:
        inner = PurePosixPath(name.replace('\\', '/'))
        if inner.is_absolute() or '..' in inner.parts or not is_plain:
            raise HclError(f'{archive}: {quote(name)} is a link or would be written outside the folder. Do not use it.')

    if zipfile.is_zipfile(archive):
        limits.check_zip(archive, max_gb)
        with zipfile.ZipFile(archive) as zipped:
            for name in zipped.namelist():
                check(name)
            zipped.extractall(folder)
        return
    with tarfile.open(archive) as tar:
        size = 0
        for member in tar:
            check(member.name, member.isfile() or member.isdir())
            size += member.size
            limits.check_size(size, archive, max_gb)
            tar.extract(member, folder, filter='data')
