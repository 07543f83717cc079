"""The keys that a count is split by: a column, the folder, the date or the month."""

import re

import numpy as np
from pandas import Series

from hcl_mm.errors import HclError, listing, quote, warn
from hcl_mm.io.tables import header_key
from hcl_mm.samples.looks import capture_times
from hcl_mm.samples.table import SampleTable
from hcl_mm.samples.visits import column_of, visit_numbers

_PERIODS = {'date': len('2024-03-31'), 'month': len('2024-03')}
_TIME_COLUMNS = ('date', 'datetime', 'timestamp', 'date_captured', 'DateTimeOriginal', 'eventStart', 'eventDate')
_DAY = re.compile(r'(\d{4})[-:/.](\d\d?)[-:/.](\d\d?)(?!\d)')
_PERIOD = re.compile(r'\d{4}-(0[1-9]|1[0-2])(-\d\d)?')


def values_of(table: SampleTable, key: str) -> np.ndarray:
    """``(N,)`` texts, blank where a sample has none. A visit has one value: its first day, or its first folder."""
    period = header_key(key)
    cells = _times(table, period) if period in _PERIODS else column_of(table, key)
    if cells is None:
        choices = ['folder', *_PERIODS, *(() if table.columns is None else map(str, table.columns))]
        raise HclError(f'{table.source}: has no column {key!r}. Give --by one of {listing(choices, 12)}.')
    values = Series([cell or None for cell in cells], dtype='string')
    if table.visits is not None:
        by_visit = values.groupby(visit_numbers(table))
        is_mixed = by_visit.transform('nunique') > 1
        if is_mixed.any() and period not in (*_PERIODS, 'folder'):
            visit = table.visits[int(is_mixed.argmax())] or table.ids[int(is_mixed.argmax())]
            raise HclError(
                f'{table.source}: the visit {quote(visit)} has several values of {key!r}, so it cannot be counted '
                'under one. Give each visit a name of its own.'
            )
        values = by_visit.transform('min')
    if period in _PERIODS and values.isna().any():
        warn(f'{table.source}: {values.isna().sum():,} of {len(values):,} have no {period}, and are counted apart.')
    return values.fillna('').to_numpy(object)


def is_period(key: str, values: np.ndarray) -> bool:
    """Whether some values of a key are days, or months, that can be put on a line."""
    written = set(values) - {''}
    lengths = {_PERIODS.get(header_key(key))}
    return set(map(len, written)) == lengths and all(map(_PERIOD.fullmatch, written))


def _times(table: SampleTable, period: str) -> list[str | None]:
    """From the column of that name, or else from a column of times, or else from the photos' EXIF data."""
    for name in (period, *_TIME_COLUMNS):
        if (cells := column_of(table, name)) is None or not any(cells):
            continue
        days = {cell: _day(cell) for cell in set(cells) if cell}
        if all(days.values()):
            return [cell and days[cell][: _PERIODS[period]] for cell in cells]
        if name == period:
            return cells
        odd = min(cell for cell, day in days.items() if not day)
        raise HclError(
            f'{table.source}: the column {name!r} has {quote(odd)}, which is not clearly a date. Write dates as '
            f'2024-03-31, or add a column {period!r}.'
        )
    seconds = np.full(len(table), np.nan) if table.items is None else capture_times(table.items)
    if np.isnan(seconds).all():
        raise HclError(
            f'{table.source}: has no dates, in a column or in the EXIF data of its photos. List the photos in a table '
            "with a column 'date', written as 2024-03-31."
        )
    taken = np.nan_to_num(seconds).astype('datetime64[s]').astype(str)
    return [None if np.isnan(second) else time[: _PERIODS[period]] for second, time in zip(seconds, taken.tolist())]


def _day(cell: str) -> str:
    """As 2024-03-31; blank unless the year comes first, as 03/04 may be in March or in April."""
    match = _DAY.match(cell)
    try:
        return str(np.datetime64('{}-{:0>2}-{:0>2}'.format(*match.groups()))) if match else ''
    except ValueError:
        return ''
