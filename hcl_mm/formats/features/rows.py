"""Feature rows in a table, and rows to predict on from ARFF, .npz or a table."""

from collections.abc import Collection, Sequence
from typing import Any, NamedTuple

import numpy as np

from hcl_mm.errors import HclError, quote
from hcl_mm.formats.annotated import Annotations
from hcl_mm.formats.annotations.cells import list_items
from hcl_mm.formats.features.arff import read_arff
from hcl_mm.formats.features.matching import column_positions, matched_features, plain_name
from hcl_mm.formats.features.nominal import column_of, holds_text, one_hot
from hcl_mm.formats.features.npz import read_features
from hcl_mm.formats.headers import ID_KEYS, MISSING
from hcl_mm.io.numbers import is_number
from hcl_mm.io.paths import suffix_of
from hcl_mm.io.table_files import BINARY_SUFFIXES, is_frame, read_table, table_of_frame
from hcl_mm.io.tables import NumberColumn, Table

ROW_SUFFIXES = ('.arff', '.npz', '.csv', '.tsv', *BINARY_SUFFIXES)


class FeatureMatrix(NamedTuple):
    """The features' ``names``, their ``(N, D)`` float32 ``values`` with NaN for missing, and the nominal columns."""

    names: tuple[str, ...]
    values: np.ndarray
    nominal_columns: tuple[str, ...]


def read_feature_rows(source: Any, names: Sequence[str] | None) -> Annotations:
    """Unlabelled rows of a file or a DataFrame. Where both the model and the rows name the features, they are matched.

    Args:
        source: The rows. A table's other columns are kept, and its ids may repeat.
        names: The features that the model was trained on, if they have names.
    """
    if not is_frame(source) and suffix_of(source) in ('.arff', '.npz'):
        samples = read_arff(source) if suffix_of(source) == '.arff' else read_features(source, labelled=False)
        return _with_features(samples, names)
    table = table_of_frame(source) if is_frame(source) else read_table(source)
    first = list(table.header) or table.head[0]
    is_pandas = first in ([*map(str, range(len(first)))], ['', *map(str, range(len(first) - 1))]) and len(first) > 2
    if table.unit == 'line' and not is_pandas and all(is_number(cell) or cell in MISSING for cell in first):
        table = table.numbered()
        names = None
    elif not table.header:
        table = table.with_header(['id'])
    wanted = _columns_of(names or (), table.header)
    id_column = table.column([key for key in ID_KEYS if key not in wanted])
    index = table.saved_index() or [0] * (not table.header[0])
    if id_column is None and index:
        id_column = index[0]
    columns = [column for column in range(len(table.header)) if column != id_column and column not in index]
    is_matched = bool(wanted and not is_pandas or set(wanted) & set(table.header))
    if is_matched:
        columns = column_positions(table.header, wanted, table.path)
    numeric = [column for column, name in zip(columns, wanted) if name in (names or ())] if is_matched else columns
    ids = list(map(str, range(len(table)) if id_column is None else table.columns[id_column]))
    ids = [name or str(row) for row, name in enumerate(ids)]
    samples = Annotations(str(table.path), ids, [[]] * len(ids), is_labelled=[False] * len(ids), ids_may_repeat=True)
    samples.kind = 'features'
    samples.feature_names, samples.features, samples.nominal_columns = feature_matrix(table, columns, numeric)
    samples.positions = list(range(len(ids)))
    others = sorted(set(range(len(table.header))).difference(columns))
    samples.columns = {table.name_of(column): list(table.columns[column]) for column in others}
    return _with_features(samples, names) if is_matched else samples


def _columns_of(names: Sequence[str], header: Sequence[str]) -> list[str]:
    """The columns that some features come from. Those of vectors and of nominal values give several."""
    present = set(map(plain_name, header))

    def source_of(name: str) -> str:
        if plain_name(name) in present:
            return name
        return column_of(name) if '=' in name else name.rpartition('[')[0] or name

    return list(dict.fromkeys(map(source_of, names)))


def _with_features(samples: Annotations, names: Sequence[str] | None) -> Annotations:
    if names and samples.feature_names:
        present = samples.feature_names
        samples.features = matched_features(samples.features, present, samples.nominal_columns, names, samples.source)
        samples.feature_names = tuple(names)
    return samples


def feature_matrix(table: Table, columns: Sequence[int], numeric: Collection[int] = ()) -> FeatureMatrix:
    """A column of vectors gives ``name[0]``, ``name[1]``, ..., and one of text is nominal unless it is ``numeric``."""
    first_cells = {column: next(filter(None, table.columns[column]), '') for column in columns}
    vectors = {column: _vectors(table, column) for column, cell in first_cells.items() if list_items(cell)}
    single = [column for column in columns if column not in vectors]
    may_be_nominal = sorted(set(single).difference(numeric))
    nominal = {column: one_hot(table, column) for column in may_be_nominal if holds_text(table, column)}
    plain = [column for column in single if column not in nominal]
    numbers = dict(zip(plain, table.numbers(plain, missing=MISSING).T))
    parts = [nominal.get(column) or ([table.name_of(column)], numbers[column][:, None]) for column in single]
    for column, rows in vectors.items():
        parts.append(([f'{table.name_of(column)}[{position}]' for position in range(rows.shape[1])], rows))
    names = tuple(name for part_names, _ in parts for name in part_names)
    with np.errstate(over='ignore'):
        values = np.concatenate([part for _, part in parts], 1, dtype=np.float32)
    for row, position in np.argwhere(np.isinf(values))[:1]:
        raise HclError(f'{table.place(row)}: {quote(names[position])} is too large. Scale it down.')
    return FeatureMatrix(names, values, tuple(map(table.name_of, nominal)))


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
