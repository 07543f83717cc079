"""Reading JSON files that are too large to hold, one record at a time."""

import codecs
import gzip
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import ijson

from hcl_mm.errors import HclError
from hcl_mm.io import limits


def json_items(path: Path, prefix: str) -> Iterator[Any]:
    """The values at a place in a UTF-8 file, which may be zipped. ``images.item`` is each entry of ``images``."""
    count = 0
    try:
        with _open(path) as stream:
            if stream.peek(3).startswith(codecs.BOM_UTF8):
                stream.read(3)
            for item in ijson.items(stream, prefix, use_float=True):
                count += 1
                yield item
    except (ijson.JSONError, UnicodeDecodeError, OSError, EOFError, zlib.error, zipfile.BadZipFile) as error:
        reason = getattr(error, 'strerror', None) or 'it is cut off, damaged, or not JSON in UTF-8'
        raise HclError(
            f'{path}, after record {count}: could not be read ({reason}). Download or save it again.'
        ) from None


def json_start(path: Path) -> str:
    """``[`` for a file that holds a list, and ``{`` for one that holds a mapping."""
    try:
        with _open(path) as stream:
            return stream.read(1 << 16).decode('utf-8-sig', 'replace').lstrip()[:1]
    except (OSError, EOFError, zlib.error, zipfile.BadZipFile):
        return ''


@contextmanager
def _open(path: Path) -> Iterator[Any]:
    if path.suffix.lower() != '.zip':
        with gzip.open(path) if path.suffix.lower() == '.gz' else open(path, 'rb') as stream:
            yield stream
        return
    limits.check_zip(path)
    with zipfile.ZipFile(path) as archive:
        names = [name for name in archive.namelist() if name.endswith('.json') and not name.startswith('__MACOSX')]
        if len(names) != 1:
            raise HclError(f'{path}: holds {len(names)} JSON files, where one is needed. Unpack it and name the file.')
        with archive.open(names[0]) as member:
            yield member
