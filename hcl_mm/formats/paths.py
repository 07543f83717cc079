"""Where data and caches live."""

import os
from pathlib import Path

from hcl_mm.errors import HclError


def data_root() -> Path:
    """``$HCL_MM_DATA``, or ``data`` in the current folder."""
    return Path(os.environ.get('HCL_MM_DATA') or 'data').expanduser()


def locate(path: str | Path) -> Path:
    """Expand ``~``, and move a relative path that starts with ``data/`` under ``$HCL_MM_DATA`` when that is set."""
    path = Path(path).expanduser()
    if path.parts[:1] == ('data',):
        moved = data_root().joinpath(*path.parts[1:])
        if moved.exists() or not path.exists():
            return moved
    return path


def existing_file(path: str | Path) -> Path:
    """:func:`locate` a file that must be there."""
    found = locate(path)
    if found.is_dir():
        raise HclError(f'{found}: is a folder, where a file is needed.')
    if not found.exists():
        raise HclError(f'{found}: no such file. Check the path; a relative one starts in {Path.cwd()}.')
    return found


def suffix_of(path: str | Path) -> str:
    """The lower-case extension, looking through ``.gz``."""
    return Path(str(path).lower().removesuffix('.gz')).suffix
