"""The features that several sources of rows share, where each has other values in its nominal columns."""

from collections.abc import Sequence
from itertools import chain

from hcl_mm.formats.features.nominal import column_of
from hcl_mm.samples.table import SampleTable


def with_same_features(tables: Sequence[SampleTable]) -> list[SampleTable]:
    """Each table with the first one's features, and with every value that one of them has in a nominal column."""
    first = tables[0]
    if not any(table.nominal_columns for table in tables):
        return list(tables)
    every_name = sorted(set(chain.from_iterable(table.feature_names or () for table in tables)))
    names: list[str] = []
    for name in first.feature_names or ():
        if column_of(name) not in first.nominal_columns:
            names.append(name)
        elif not names or column_of(names[-1]) != column_of(name):
            names += [other for other in every_name if other.startswith(f'{column_of(name)}=')]
    return [table.with_features(names) for table in tables]


def without_test_values(table: SampleTable) -> SampleTable:
    """Without the nominal values that only test rows have, since test data must not shape a model."""
    if not table.nominal_columns or not table.feature_names:
        return table
    is_present = (table.features[~table.is_in('test')] == 1).any(0)
    names = zip(table.feature_names, is_present)
    return table.with_features([name for name, has in names if has or column_of(name) not in table.nominal_columns])
