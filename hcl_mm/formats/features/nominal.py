"""Nominal columns of a table. Each value becomes a feature of ones and zeros that is named ``column=value``."""

import re
from collections.abc import Sequence
from itertools import islice

import numpy as np

from hcl_mm.errors import HclError, listing, quote, warn
from hcl_mm.formats.annotations.cells import list_items
from hcl_mm.formats.headers import MISSING
from hcl_mm.io.numbers import is_number
from hcl_mm.io.tables import NumberColumn, Table

MOST_VALUES = 200
_TRUTH_VALUES = {'true', 'false'}  # they are the numbers 1 and 0
_TIME = re.compile(r'\d+[-/.]\d+[-/.]\d+|\d+:\d\d|\d+ days\b')


def holds_text(table: Table, column: int) -> bool:
    """Whether at least half of a column's different values are words. Fewer are slips, which reading names."""
    cells = table.columns[column]
    if isinstance(cells, NumberColumn) or list_items(next(filter(None, cells), '')):
        return False
    values = list(islice((cell for cell in dict.fromkeys(cells) if cell not in MISSING), MOST_VALUES))
    words = [value for value in values if not is_number(value) and not _TIME.match(value)]
    return 2 * len(words) >= len(values) and not _TRUTH_VALUES.issuperset(map(str.casefold, words))


def one_hot(table: Table, column: int, values: Sequence[str] | None = None) -> tuple[list[str], np.ndarray]:
    """The names of a column's features, and their ``(N, values)`` matrix; by default for all the values that it has.

    A missing value is NaN in all of them.
    """
    name = table.name_of(column)
    cells = [re.sub(r'^(-?\d+)\.0$', r'\1', cell) for cell in table.columns[column]]  # pandas adds that beside a blank
    is_known = bool(values)
    values = values or sorted(set(cells).difference(MISSING)) or ['']  # a blank column still has a feature
    if len(values) > MOST_VALUES and not is_known:
        raise HclError(
            f'{table.path}: {quote(name)} holds {len(values):,} different texts, and a nominal feature may have '
            f'{MOST_VALUES}. Leave it out of the features, or join its rare values.'
        )
    if any(column_of(header) == name != header for header in table.header) or '=' in name:
        raise HclError(f'{table.path}: the features of {quote(name)} are named with =, as a column is. Rename that.')
    positions = {value: position for position, value in enumerate(values)}
    codes = np.array([positions.get(cell, -1) for cell in cells])
    marks = (codes[:, None] == np.arange(len(values))).astype(np.float32)
    marks[[cell in MISSING for cell in cells]] = np.nan
    warn_of_new_values(marks, name, values, table.path)
    return [f'{name}={value}' for value in values], marks


def warn_of_new_values(marks: np.ndarray, column: str, values: Sequence[str], source: object) -> None:
    """For the rows whose ``(N, values)`` marks are all 0."""
    if count := int((marks.sum(1) == 0).sum()):
        warn(
            f'{source}: {count:,} rows have a value under {quote(column)} that the training data lacks. It counts as '
            f'none of {listing(values)}.'
        )


def column_of(feature: str) -> str:
    """The column that a feature would come from, if it is a nominal one."""
    return feature.partition('=')[0]
