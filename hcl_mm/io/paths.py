"""Where data and caches live."""

import os
from importlib.util import find_spec
from pathlib import Path

from hcl_mm.errors import HclError

_PACKAGE = Path(__file__).parent.parent
PROJECTS = ('mmaction', 'mmseg', 'mmdet')  # beside MMPretrain: the OpenMMLab packages that have an adapter
VIDEO_SUFFIXES = (
    '.3gp', '.asf', '.avi', '.flv', '.m2ts', '.m4v', '.mkv', '.mov', '.mp4', '.mpeg', '.mpg', '.mts', '.mxf', '.ogv',
    '.ts', '.webm', '.wmv',
)  # fmt: skip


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
    file = locate(path)
    if file.is_dir():
        raise HclError(f'{file}: is a folder, where a file is needed.')
    if not file.exists():
        raise HclError(f'{file}: no such file. Check the path; a relative one starts in {Path.cwd()}.')
    return file


def config_path(name: str | Path) -> Path:
    """The file of a path, of ``mmpretrain::folder/config.py`` and the like, or of ``hcl_mm::folder/config.py``."""
    package, _, inner = str(name).rpartition('::')
    if package in ('mmpretrain', *PROJECTS) and (spec := find_spec(package)):
        path = Path(spec.origin or '').parent / '.mim' / 'configs' / inner
    elif package == 'hcl_mm':  # an installed package holds the configs, and a checkout has them beside it
        path = next(folder for folder in (_PACKAGE / 'configs', _PACKAGE.parent / 'configs') if folder.is_dir()) / inner
    else:
        path = Path(name).expanduser()
    if not path.is_file():
        raise HclError(f'{name}: no such file. Check the path; a shipped config is named hcl_mm::FOLDER/FILE.')
    return path


def suffix_of(path: str | Path) -> str:
    """The lower-case extension, looking through ``.gz``."""
    return Path(str(path).lower().removesuffix('.gz')).suffix
