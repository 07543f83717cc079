"""Parquet files, as columns of text."""

import json
import unicodedata
from collections.abc import Iterator, Sequence
from json.encoder import encode_basestring
from pathlib import Path
from typing import Any

import numpy as np

from hcl_mm.errors import HclError
from hcl_mm.io import limits

PARQUET_SUFFIXES = ('.parquet', '.pq')


class NumberColumn(Sequence[str]):
    """Floats, or lists of them, that become text only where they are looked at. ``head`` stands above them."""

    def __init__(self, head: list[str], values: Any) -> None:
        self.head = head
        self.values = values
        self.has_lists = hasattr(values.type, 'value_type')

    def __len__(self) -> int:
        return len(self.head) + len(self.values)

    def __getitem__(self, index: Any) -> Any:
        if isinstance(index, slice):
            start, stop, _ = index.indices(len(self))
            above = len(self.head)
            return NumberColumn(self.head[start:stop], self.values[max(0, start - above) : max(0, stop - above)])
        if index < len(self.head):
            return self.head[index]
        return as_text(self.values[index - len(self.head)].as_py())

    def __iter__(self) -> Iterator[str]:
        yield from self.head
        for start in range(0, len(self.values), 64):
            yield from map(as_text, self.values[start : start + 64].to_pylist())

    def array(self) -> np.ndarray:
        """The values, with NaN for the missing; lists give an array of arrays."""
        return self.values.to_numpy()


def parquet_columns(path: Path) -> list[Sequence[str]]:
    """Each column under its name. An index that pandas saved comes first and has no name, as in its CSV files.

    Args:
        path: The file.
    """
    import pyarrow
    from pyarrow.parquet import ParquetFile

    columns: list[Sequence[str]] = []
    try:
        with ParquetFile(path) as file:
            limits.check_size(file.metadata.num_rows * file.metadata.num_columns * 8, path)
            groups = map(file.metadata.row_group, range(file.num_row_groups))
            limits.check_size(sum(group.total_byte_size for group in groups), path)
            table = file.read(use_threads=False)
        for name, values in zip(table.column_names, table.columns):
            head = ['' if name.startswith('__index_level_') else as_text(name)]
            is_float = pyarrow.types.is_floating(getattr(values.type, 'value_type', values.type))
            column = NumberColumn(head, values) if is_float else [*head, *map(as_text, values.to_pylist())]
            columns.insert(len(columns) if head[0] else 0, column)
    except (pyarrow.ArrowException, OSError, UnicodeDecodeError) as error:
        raise HclError(f'{path}: is not a readable Parquet file ({str(error)[:100]}). Save it again.') from None
    if not columns:
        raise HclError(f'{path}: is empty. Check the path.')
    return columns


def as_text(value: Any) -> str:
    """A value as a cell of CSV would have it. A record becomes its path, its id or its one value, or else JSON.

    Args:
        value: From Parquet or JSON.
    """
    if isinstance(value, str):
        return unicodedata.normalize('NFC', value.strip())
    if isinstance(value, list):
        return f'[{", ".join(map(encode_basestring, map(as_text, value)))}]'  # as json.dumps, without its set-up
    if isinstance(value, dict):
        if 'path' in value or 'id' in value:
            return as_text(value.get('path', value.get('id')))
        if len(value) < 2:
            return as_text(next(iter(value.values()), None))
        return json.dumps(value, ensure_ascii=False, default=str)
    if isinstance(value, bytes):
        return as_text(value.decode(errors='replace')) if len(value) < 1000 else ''
    if isinstance(value, bool):
        return str(value).lower()
    return '' if value is None or value != value else str(value)
