"""Bounds on input, well above real use, so that a damaged or hostile file is refused quickly."""

import os
import zipfile
from pathlib import Path

from hcl_mm.errors import HclError

MAX_NODES = 1_000_000
MAX_TAXONOMY_LINES = 5_000_000
MAX_DEPTH = 1_000
MAX_ANCESTOR_PAIRS = 100_000_000
MAX_LINE_BYTES = 64 << 20
_SIZE_VARIABLE = 'HCL_MM_MAX_UNPACKED_GB'


def check_size(size: int, path: str | Path, default_gb: float = 2) -> None:
    """Refuse a file that holds more than the limit once unpacked.

    Args:
        size: In bytes.
        default_gb: The limit, unless the environment sets one.
    """
    try:
        limit = float(os.environ.get(_SIZE_VARIABLE, default_gb))
    except ValueError:
        raise HclError(f'{_SIZE_VARIABLE} must be a number of gigabytes, such as 8.') from None
    if size > limit * 2**30:
        raise HclError(f'{path}: holds over {limit:g} GB unpacked. If that is right, raise {_SIZE_VARIABLE}.')


def check_zip(path: str | Path, default_gb: float = 2) -> None:
    """Refuse a zip file (.xlsx and .npz too) that is damaged or too large, without unpacking it."""
    try:
        with zipfile.ZipFile(path) as archive:
            size = sum(member.file_size for member in archive.infolist())
    except (zipfile.BadZipFile, NotImplementedError, UnicodeDecodeError):
        raise HclError(f'{path}: is damaged, or is not the kind of file that its name says. Save it again.') from None
    check_size(size, path, default_gb)
