"""Matching the features of some rows, by name, to those that a model was trained on."""

import re
from collections import Counter
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from hcl_mm.errors import HclError, listing, quote
from hcl_mm.formats.features.nominal import column_of, warn_of_new_values
from hcl_mm.io.numbers import parse_numbers


def matched_features(
    features: Any, present: Sequence[str], nominal_columns: Collection[str], wanted: Sequence[str], source: str
) -> Any:
    """``(N, wanted)``, from the ``(N, present)`` features. A nominal value that is not wanted is none of the others.

    ``nominal_columns`` are those of a table, which gives a feature only to the values that it happens to hold.
    """
    if tuple(present) == tuple(wanted):
        return features
    numeric = {name: position for position, name in enumerate(present) if column_of(name) not in nominal_columns}
    columns = {plain_name(name): name for name in (*numeric, *nominal_columns)}
    known = set(map(plain_name, numeric))
    values_of: dict[str, dict[int, str]] = {}
    others: dict[int, str] = {}
    for position, name in enumerate(wanted):
        header, equals, value = name.partition('=')
        column = header if header in nominal_columns else columns.get(plain_name(header))
        if equals and column is not None and plain_name(name) not in known and isinstance(features, np.ndarray):
            values_of.setdefault(column, {})[position] = value
        elif column in nominal_columns and name not in numeric:
            raise HclError(f'{source}: {quote(column)} holds text, and the training data has numbers there. Mend it.')
        else:
            others[position] = name
    names = list(numeric)
    positions = [numeric[names[index]] for index in column_positions(names, list(others.values()), source)]
    if not values_of:
        return features[:, positions]
    matched = np.empty((len(features), len(wanted)), np.float32)
    matched[:, list(others)] = features[:, positions]
    for column, values in values_of.items():
        if column in numeric:
            marks = _marks_of_numbers(features[:, numeric[column]], list(values.values()))
        else:
            marks = _marks_of_values(features, present, column, list(values.values()))
        warn_of_new_values(marks, column, list(values.values()), source)
        matched[:, list(values)] = marks
    return matched


def _marks_of_values(features: np.ndarray, present: Sequence[str], column: str, values: Sequence[str]) -> np.ndarray:
    marks = {name.partition('=')[2]: features[:, at] for at, name in enumerate(present) if column_of(name) == column}
    absent = 0 * next(iter(marks.values()))  # NaN stays where the value is missing
    return np.stack([marks.get(value, absent) for value in values], 1)


def _marks_of_numbers(numbers: np.ndarray, values: Sequence[str]) -> np.ndarray:
    """For a column that was not known to be nominal, and in these rows holds only blanks and numbers."""
    parsed = parse_numbers(values)
    marks = numbers[:, None] == np.array([parsed[value] for value in values], np.float32)
    return np.where(np.isnan(numbers)[:, None], np.nan, marks)


def column_positions(present: Sequence[str], names: Sequence[str], source: str | Path) -> list[int]:
    """The column of each training feature. Case and spacing count only where two columns differ in nothing else.

    Args:
        present: The columns of some rows.
        names: The features that a model was trained on.
    """
    counts = Counter(map(plain_name, present))
    positions = {plain_name(name): column for column, name in enumerate(present) if counts[plain_name(name)] == 1}
    positions |= {name: column for column, name in enumerate(present)}
    if missing := [name for name in names if name not in positions and plain_name(name) not in positions]:
        raise HclError(f'{source}: lacks the features {listing(missing)}, which the model was trained on. Add them.')
    columns = [positions[name if name in positions else plain_name(name)] for name in names]
    if len(set(columns)) < len(columns):
        raise HclError(f'{source}: has one column for two features that differ only in case. Name each as in training.')
    return columns


def plain_name(name: str) -> str:
    """Without case, and with spaces for underscores."""
    return re.sub(r'[\s_]+', ' ', name.strip().casefold())
