"""Which features the nominal columns of some labelled rows give, and whether those may be trained on."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from itertools import chain

import numpy as np
from scipy import sparse

from hcl_mm.errors import HclError, quote
from hcl_mm.formats.features.nominal import column_of
from hcl_mm.formats.options import flag
from hcl_mm.samples.table import SampleTable

_FEW_ERRORS = 0.05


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


def with_training_values(table: SampleTable) -> SampleTable:
    """Without the nominal values that no training row has. Test data must not shape a model."""
    if not table.nominal_columns or not table.feature_names:
        return table
    is_present = (table.features[table.is_in('train')] == 1).any(0)
    names = zip(table.feature_names, is_present)
    kept = [name for name, has in names if has or column_of(name) not in table.nominal_columns]
    return replace(replace(table, source='The held-out data').with_features(kept), source=table.source)


def check_hide_no_labels(table: SampleTable, vouched_for: Collection[str]) -> None:
    """Refuse a nominal column that follows the labels. It may be an id, a group, or another name for them."""
    columns = [column for column in table.nominal_columns if column not in vouched_for]
    if not columns:
        return
    training = table.of_split('train').in_use()
    label_sets = np.split(training.labels.indices, training.labels.indptr[1:-1])
    labels = np.unique([str(sorted(label_set)) for label_set in label_sets], return_inverse=True)[1]
    labels_repeat = 2 * labels.max(initial=0) < len(labels)
    for column in columns:
        marks = training.features[:, [column_of(name) == column for name in table.feature_names or ()]]
        rows, values = np.nonzero(marks == 1)
        if _follows(labels[rows], values) or labels_repeat and _follows(values, labels[rows]):
            raise HclError(
                f'{table.source}: {quote(column)} may give the labels away. Leave it out with --feature-columns. If '
                f'it names groups, give {flag("group", column)}; if it is a feature, {flag("nominal_columns", column)}.'
            )


def _follows(targets: np.ndarray, causes: np.ndarray) -> bool:
    """Whether knowing the cause removes nearly all errors of guessing the target: Goodman and Kruskal's lambda."""
    if not len(targets):
        return False
    counts = sparse.csr_array((np.ones(len(targets)), (causes, targets)))
    blind_errors = len(targets) - counts.sum(axis=0).max()
    return bool(len(targets) - counts.max(axis=1).sum() < _FEW_ERRORS * blind_errors)
