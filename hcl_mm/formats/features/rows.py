"""Feature rows in a table, and rows to predict on from ARFF, .npz or a table."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from hcl_mm.errors import HclError, quote
from hcl_mm.formats.annotated import Annotations
from hcl_mm.formats.annotations.cells import list_items
from hcl_mm.formats.features.arff import read_arff
from hcl_mm.formats.features.matching import column_positions, matched_features, plain_name
from hcl_mm.formats.features.nominal import one_hot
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
        if names and samples.feature_names:
            samples.features = matched_features(samples.features, samples.feature_names, (), names, samples.source)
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
    values_of = _columns_of(names or (), table.header)
    wanted = list(values_of)
    id_column = table.column([key for key in ID_KEYS if key not in wanted])
    index = table.saved_index() or [0] * (not table.header[0])
    if id_column is None and index:
        id_column = index[0]
    columns = [column for column in range(len(table.header)) if column != id_column and column not in index]
    nominal = {}
    if wanted and not is_pandas or set(wanted) & set(table.header):
        columns = column_positions(table.header, wanted, table.path)
        nominal = {column: values for column, values in zip(columns, values_of.values()) if values}
    ids = list(map(str, range(len(table)) if id_column is None else table.columns[id_column]))
    ids = [name or str(row) for row, name in enumerate(ids)]
    samples = Annotations(str(table.path), ids, [[]] * len(ids), is_labelled=[False] * len(ids), ids_may_repeat=True)
    samples.kind = 'features'
    samples.feature_names, samples.features = feature_matrix(table, columns, nominal)
    samples.positions = list(range(len(ids)))
    others = sorted(set(range(len(table.header))).difference(columns).union(nominal))
    samples.columns = {table.name_of(column): list(table.columns[column]) for column in others}
    return samples


def _columns_of(names: Sequence[str], header: Sequence[str]) -> dict[str, list[str]]:
    """The columns that some features come from, each with its values if it is nominal."""
    present = set(map(plain_name, header))
    columns: dict[str, list[str]] = {}
    for name in names:
        if plain_name(name) in present:
            columns[name] = []
        elif '=' in name:
            column, _, value = name.partition('=')
            columns.setdefault(column, []).append(value)
        else:
            columns[name.rpartition('[')[0] or name] = []
    return columns


def feature_matrix(
    table: Table, columns: Sequence[int], nominal: Mapping[int, Sequence[str] | None]
) -> tuple[tuple[str, ...], np.ndarray]:
    """Names, and ``(N, D)`` float32 with NaN for missing. A column of vectors gives ``name[0]``, ``name[1]``, ...

    ``nominal`` has each such column's values, or None for all that it holds.
    """
    first_cells = {column: next(filter(None, table.columns[column]), '') for column in columns}
    vectors = {
        column: _vectors(table, column)
        for column, cell in first_cells.items()
        if column not in nominal and list_items(cell)
    }
    single = [column for column in columns if column not in vectors]
    plain = [column for column in single if column not in nominal]
    numbers = dict(zip(plain, table.numbers(plain, missing=MISSING).T))
    parts = [
        one_hot(table, column, nominal[column])
        if column in nominal
        else ([table.name_of(column)], numbers[column][:, None])
        for column in single
    ]
    for column, rows in vectors.items():
        parts.append(([f'{table.name_of(column)}[{position}]' for position in range(rows.shape[1])], rows))
    names = tuple(name for part_names, _ in parts for name in part_names)
    with np.errstate(over='ignore'):
        values = np.concatenate([part for _, part in parts], 1, dtype=np.float32)
    for row, position in np.argwhere(np.isinf(values))[:1]:
        raise HclError(f'{table.place(row)}: {quote(names[position])} is too large. Scale it down.')
    return names, values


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
