"""Parquet files, as rows of text and as blocks of numbers."""

import json
import unicodedata
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from hcl_mm.errors import HclError
from hcl_mm.io import limits

PARQUET_SUFFIXES = ('.parquet', '.pq')


@contextmanager
def open_parquet(path: Path) -> Iterator[Any]:
    """A ``pyarrow.parquet.ParquetFile``. What goes wrong while it is read becomes our own error."""
    import pyarrow
    from pyarrow.parquet import ParquetFile

    try:
        with ParquetFile(path) as file:
            limits.check_size(file.metadata.num_rows * file.metadata.num_columns * 8, path)
            groups = map(file.metadata.row_group, range(file.num_row_groups))
            limits.check_size(sum(group.total_byte_size for group in groups), path)
            yield file
    except (pyarrow.ArrowException, OSError, UnicodeDecodeError) as error:
        raise HclError(f'{path}: is not a readable Parquet file ({str(error)[:100]}). Save it again.') from None


def parquet_rows(path: Path) -> Iterator[Sequence[str]]:
    """The header, then each row as CSV would have it. A list becomes a JSON list, and an embedded file its path."""
    with open_parquet(path) as file:
        names = file.schema_arrow.names
        order = sorted(range(len(names)), key=lambda column: not names[column].startswith('__index_level_'))
        yield ['' if names[column].startswith('__index_level_') else _text(names[column]) for column in order]
        for batch in file.iter_batches(10_000):
            yield from zip(*(map(_text, batch.column(column).to_pylist()) for column in order))


def _text(value: Any) -> str:
    if isinstance(value, str):
        return unicodedata.normalize('NFC', value)
    if isinstance(value, list):
        return json.dumps(list(map(_text, value)), ensure_ascii=False)
    if isinstance(value, dict):
        return _text(value.get('path'))
    if isinstance(value, bytes):
        return _text(value.decode(errors='replace')) if len(value) < 1000 else ''
    return '' if value is None or value != value else str(value).lower() if isinstance(value, bool) else str(value)
