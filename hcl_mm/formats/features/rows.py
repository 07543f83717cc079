"""Feature rows to predict on, from ARFF, .npz or a table."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from hcl_mm.errors import HclError, listing, warn
from hcl_mm.formats.features.arff import read_arff
from hcl_mm.formats.features.npz import read_features
from hcl_mm.io.paths import suffix_of
from hcl_mm.io.tables import read_table

ROW_SUFFIXES = ('.arff', '.npz', '.csv', '.tsv', '.xlsx')


def read_rows(path: str | Path, names: Sequence[str] | None) -> tuple[list[str], Any]:
    """The rows' ids and ``(N, D)`` features. Where both the model and the file name the columns, they are matched."""
    if suffix_of(path) in ('.arff', '.npz'):
        samples = read_arff(path) if suffix_of(path) == '.arff' else read_features(path, labelled=False)
        if names and samples.feature_names and tuple(names) != samples.feature_names:
            return samples.ids, samples.features[:, _positions(samples.feature_names, names, path)]
        return samples.ids, samples.features
    table = read_table(path)
    if not all(_is_number(cell) for cell in table.rows[0]):
        table = table.with_header(['id'])
    else:
        table = replace(table, header=tuple(f'{column + 1}' for column in range(len(table.rows[0]))))
        names = None
    id_column = table.column(['id'])
    columns = [column for column in range(len(table.header)) if column != id_column]
    if names and set(names) & set(table.header):
        columns = _positions(table.header, names, path)
    elif names:
        warn(f'{path}: no column is named like a training feature, such as {names[0]!r}, so they are taken in order.')
    values = table.numbers(columns, missing=('', '?'))
    ids = [str(index) if id_column is None else row[id_column] for index, row in enumerate(table.rows)]
    return ids, values.astype(np.float32)


def _is_number(cell: str) -> bool:
    try:
        return cell in ('', '?') or float(cell.replace(',', '.')) is not None
    except ValueError:
        return False


def _positions(present: Sequence[str], names: Sequence[str], path: str | Path) -> list[int]:
    position = {name: column for column, name in enumerate(present)}
    if missing := [name for name in names if name not in position]:
        raise HclError(f'{path}: lacks the features {listing(missing)}, which the model was trained on. Add them.')
    return [position[name] for name in names]
