"""Feature rows in a table, and rows to predict on from ARFF, .npz or a table."""

import re
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from hcl_mm.errors import HclError, listing, quote
from hcl_mm.formats.annotated import Annotations
from hcl_mm.formats.annotations.cells import list_items
from hcl_mm.formats.features.arff import read_arff
from hcl_mm.formats.features.npz import read_features
from hcl_mm.formats.headers import ID_KEYS, MISSING
from hcl_mm.io.numbers import is_number
from hcl_mm.io.paths import suffix_of
from hcl_mm.io.table_files import BINARY_SUFFIXES, is_frame, read_table, table_of_frame
from hcl_mm.io.tables import NumberColumn, Table

ROW_SUFFIXES = ('.arff', '.npz', '.csv', '.tsv', *BINARY_SUFFIXES)


def read_feature_rows(source: Any, names: Sequence[str] | None) -> Annotations:
    """Unlabelled rows of a file or a DataFrame. Where both the model and the rows name the features, they are matched.

    Args:
        source: The rows. A table's other columns are kept, and its ids may repeat.
        names: The features that the model was trained on, if they have names.
    """
    if not is_frame(source) and suffix_of(source) in ('.arff', '.npz'):
        samples = read_arff(source) if suffix_of(source) == '.arff' else read_features(source, labelled=False)
        if names and samples.feature_names and tuple(names) != samples.feature_names:
            samples.features = samples.features[:, column_positions(samples.feature_names, names, source)]
            samples.feature_names = tuple(names)
        return samples
    table = table_of_frame(source) if is_frame(source) else read_table(source)
    first = list(table.header) or table.head[0]
    is_pandas = first in ([*map(str, range(len(first)))], ['', *map(str, range(len(first) - 1))]) and len(first) > 2
    if table.unit == 'line' and not is_pandas and all(is_number(cell) or cell in MISSING for cell in first):
        table = table.numbered()
        names = None
    elif not table.header:
        table = table.with_header(['id'])
    wanted = [*dict.fromkeys(name if name in table.header else name.rpartition('[')[0] or name for name in names or ())]
    id_column = table.column([key for key in ID_KEYS if key not in wanted])
    index = table.saved_index() or [0] * (not table.header[0])
    if id_column is None and index:
        id_column = index[0]
    columns = [column for column in range(len(table.header)) if column != id_column and column not in index]
    if wanted and not is_pandas or set(wanted) & set(table.header):
        columns = column_positions(table.header, wanted, table.path)
    ids = list(map(str, range(len(table)) if id_column is None else table.columns[id_column]))
    ids = [name or str(row) for row, name in enumerate(ids)]
    samples = Annotations(str(table.path), ids, [[]] * len(ids), is_labelled=[False] * len(ids), ids_may_repeat=True)
    samples.kind = 'features'
    samples.feature_names, samples.features = feature_matrix(table, columns)
    samples.positions = list(range(len(ids)))
    others = sorted(set(range(len(table.header))).difference(columns))
    samples.columns = {table.name_of(column): list(table.columns[column]) for column in others}
    return samples


def feature_matrix(table: Table, columns: Sequence[int]) -> tuple[tuple[str, ...], np.ndarray]:
    """Names, and ``(N, D)`` float32 with NaN for missing. A column of vectors gives ``name[0]``, ``name[1]``, ..."""
    first_cells = {column: next(filter(None, table.columns[column]), '') for column in columns}
    vectors = {column: _vectors(table, column) for column, cell in first_cells.items() if list_items(cell)}
    plain = [column for column in columns if column not in vectors]
    names = [table.name_of(column) for column in plain]
    for column, rows in vectors.items():
        names += [f'{table.name_of(column)}[{position}]' for position in range(rows.shape[1])]
    with np.errstate(over='ignore'):
        values = np.concatenate([table.numbers(plain, missing=MISSING), *vectors.values()], 1, dtype=np.float32)
    for row, position in np.argwhere(np.isinf(values))[:1]:
        raise HclError(f'{table.place(row)}: {quote(names[position])} is too large. Scale it down.')
    return tuple(names), values


def _vectors(table: Table, column: int) -> np.ndarray:
    cells = table.columns[column]
    rows: list[np.ndarray] = []
    for row, items in enumerate(cells.values if isinstance(cells, NumberColumn) else map(list_items, cells)):
        try:
            rows.append(np.asarray(items, np.float32))
            if rows[-1].ndim != 1 or len(rows[-1]) != len(rows[0]):
                raise ValueError
        except ValueError:
            place = f'{table.place(row)}, column {quote(table.header[column])}'
            raise HclError(f'{place}: is no list of numbers as long as the others. Save it in full.') from None
    return np.stack(rows)


def column_positions(present: Sequence[str], names: Sequence[str], source: str | Path) -> list[int]:
    """The column of each training feature. Case and spacing count only where two columns differ in nothing else.

    Args:
        present: The columns of some rows.
        names: The features that a model was trained on.
    """
    counts = Counter(map(_plain_name, present))
    positions = {_plain_name(name): column for column, name in enumerate(present) if counts[_plain_name(name)] == 1}
    positions |= {name: column for column, name in enumerate(present)}
    if missing := [name for name in names if name not in positions and _plain_name(name) not in positions]:
        raise HclError(f'{source}: lacks the features {listing(missing)}, which the model was trained on. Add them.')
    columns = [positions[name if name in positions else _plain_name(name)] for name in names]
    if len(set(columns)) < len(columns):
        raise HclError(f'{source}: has one column for two features that differ only in case. Name each as in training.')
    return columns


def _plain_name(name: str) -> str:
    return re.sub(r'[\s_]+', ' ', name.strip().casefold())
