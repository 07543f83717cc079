"""The table of a count."""

from collections.abc import Iterator, Mapping

import numpy as np
from pandas import DataFrame, concat

from hcl_mm.classifier.checked_sample import CheckedSample
from hcl_mm.classifier.counting import AnsweredBatch, estimator_of
from hcl_mm.reports.tables import node_table

UNFAMILIAR = '(unfamiliar)'
_COLUMNS = (
    *('label', 'path', 'level', 'leaf', 'answered', 'answered_below', 'count', 'count_low', 'count_high'),
    *('confirmed', 'total', 'share', 'low', 'high', 'individuals', 'most_in_frame'),
)


def column_for(key: str) -> str:
    """The column that holds a key of ``--by``."""
    return f'by_{key}' if key in ('by', *_COLUMNS) else key


def groups_of(answered: AnsweredBatch, keys: Mapping[str, np.ndarray]) -> Iterator[tuple[tuple[str, ...], np.ndarray]]:
    """Each combination of the keys' values, in order, with its rows. A row that failed is in none."""
    rows = np.flatnonzero([not error for error in answered.answers.errors])
    if not keys:
        yield (), rows
        return
    values = DataFrame({key: cells[answered.first_samples[rows]] for key, cells in keys.items()})
    groups = {name: rows[members.index] for name, members in values.groupby(list(keys))}
    for name in sorted(groups, key=lambda name: [cell.zfill(20) if cell.isdecimal() else cell for cell in name]):
        yield name, groups[name]


def count_table(
    answered: AnsweredBatch, keys: Mapping[str, np.ndarray], sample: CheckedSample | None
) -> tuple[DataFrame, list[np.ndarray], np.ndarray]:
    """The table that ``count`` documents; and for each of its rows, the classified rows of its group, and its node.

    The node is -1 for what the model was not asked about, and ``C`` for the unfamiliar samples.
    """
    space = answered.model.space
    estimator = estimator_of(answered.model)
    named = node_table(space)
    kinds = sorted(set(answered.unclassified) - {''})
    extra = [*kinds, UNFAMILIAR]
    nodes = np.array([*named.index, *[-1] * len(kinds), len(named)])
    named = concat([named, DataFrame({'label': extra, 'path': extra, 'level': None, 'leaf': True})], ignore_index=True)
    within = space.hierarchy.close(answered.answered)
    is_unnamed = answered.batch.unfamiliar & (np.diff(within.indptr) == 0)
    places = np.full(len(answered.answers), -1)
    places[answered.classified] = np.arange(len(answered.classified))
    parts = []
    members = []
    for name, rows in groups_of(answered, keys):
        some = places[rows][places[rows] >= 0]
        if sample is None:
            counts = estimator.estimate(answered.batch.take(some), answered.scenes[some])
        else:
            counts = sample.count(estimator, some)
        exact = answered.answered[some].sum(axis=0)
        by_node = dict(zip(('count', 'count_low', 'count_high'), counts))
        by_node['answered'] = np.append(exact, is_unnamed[some].sum())
        part = named.assign(**{column: values[nodes] for column, values in by_node.items()})
        # The detector's word is taken as it is.
        tallies = np.array([(answered.unclassified[rows] == kind).sum() for kind in kinds], np.int64)
        part.loc[nodes < 0, list(by_node)] = tallies[:, None].repeat(len(by_node), 1)
        further = {'answered_below': within[some].sum(axis=0) - exact}
        if answered.individuals is not None:
            individuals = within[some].astype(np.int64).multiply(answered.individuals[some, None]).tocsc()
            further['individuals'] = individuals.sum(axis=0)
            further['most_in_frame'] = individuals.max(axis=0).toarray().ravel() if len(some) else exact
        further = {column: np.append(values, 0)[nodes] for column, values in further.items()}
        group = {'by': ' / '.join(name), **dict(zip(map(column_for, keys), name))} if keys else {}
        parts.append(part.assign(**further, **group, total=len(rows)))
        members += [some] * len(part)
    table = concat(parts, ignore_index=True).astype({'count_low': np.int64, 'count_high': np.int64})
    shares = {'share': 'count', 'low': 'count_low', 'high': 'count_high'}
    table = table.assign(**{share: table[count] / table['total'] for share, count in shares.items()})
    table['confirmed'] = table['count_low'] > 0
    columns = [column for column in ('by', *map(column_for, keys), *_COLUMNS) if column in table]
    return table[columns], members, np.tile(nodes, len(parts))
