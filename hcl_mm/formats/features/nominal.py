"""Nominal columns of a table. Each value becomes a feature of ones and zeros that is named ``column=value``."""

from itertools import islice

import numpy as np

from hcl_mm.errors import HclError, quote
from hcl_mm.formats.headers import MISSING
from hcl_mm.io.numbers import is_number
from hcl_mm.io.tables import NumberColumn, Table

MOST_VALUES = 200
_LOOKED_AT = 200
_TRUTH_VALUES = ('true', 'false')  # they are the numbers 1 and 0


def holds_text(table: Table, column: int) -> bool:
    """Whether at least half of a column's first values are no numbers. Fewer are slips, which reading names."""
    cells = table.columns[column]
    if isinstance(cells, NumberColumn):
        return False
    values = list(islice((cell for cell in cells if cell not in MISSING), _LOOKED_AT))
    texts = [value for value in values if not is_number(value) and value.casefold() not in _TRUTH_VALUES]
    return bool(texts) and 2 * len(texts) >= len(values)


def one_hot(table: Table, column: int) -> tuple[list[str], np.ndarray]:
    """The names of a column's features, and their ``(N, values)`` matrix. A missing value is NaN in all of them."""
    name = table.name_of(column)
    values = sorted(table.distinct(column).difference(MISSING))
    if len(values) > MOST_VALUES:
        raise HclError(
            f'{table.path}: {quote(name)} holds {len(values):,} different texts, and a nominal feature may have '
            f'{MOST_VALUES}. Leave it out of the features, or join its rare values.'
        )
    if '=' in name:
        raise HclError(f'{table.path}: the nominal column {quote(name)} has = in its name. Rename it.')
    positions = {value: position for position, value in enumerate(values)}
    codes = np.array([positions.get(cell, -1) for cell in table.columns[column]])
    marks = (codes[:, None] == np.arange(len(values))).astype(np.float32)
    marks[codes < 0] = np.nan
    return [f'{name}={value}' for value in values], marks


def column_of(feature: str) -> str:
    """The column that a feature would come from, if it is a nominal one."""
    return feature.partition('=')[0]
