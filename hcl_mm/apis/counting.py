"""Counting what a batch of photos holds."""

import os
from pathlib import Path
from typing import Any

import numpy as np
import torch
from pandas import DataFrame

from hcl_mm.classifier.classifier import Classifier, as_classifier
from hcl_mm.classifier.counting import Batch, Counts, classify, count_batch, truth_of
from hcl_mm.classifier.model import Model
from hcl_mm.classifier.suggesting import RANDOM_REASON
from hcl_mm.decision.batch_check import BatchCheck
from hcl_mm.errors import HclError, listing, warn
from hcl_mm.io.atomic import write_csv
from hcl_mm.reports.counts import CountRow, write_counts_page
from hcl_mm.samples import SampleTable
from hcl_mm.samples.checks import readable
from hcl_mm.samples.inputs import InputReader
from hcl_mm.samples.reading import Reading
from hcl_mm.samples.unused import tell_of_unused
from hcl_mm.samples.visits import column_of

UNFAMILIAR = '(unfamiliar)'
_SHIFT_ONLY = (
    "The counts are corrected for the model's confusions and for this batch's own mix of classes. That assumes that "
    'photos of a class look as they did in training. For intervals that hold without that, check a random sample: '
    'hcl-mm suggest --random, and then --checked.'
)
_CHECKED = (
    "The 95% intervals rest on {:,} checked photos, and hold whatever the model's errors. They assume that those are a "
    'random sample of these photos, and that their labels are right.'
)


def count(
    model: Classifier | str | Path,
    photos: Any,
    out: str | Path | None = None,
    by: str | None = None,
    checked: Any = None,
    *,
    files: str | Path | None = None,
    file_column: str | None = None,
    device: str | None = None,
) -> DataFrame:
    """Count the photos of each class, corrected for the model's mistakes.

    The table has a row for each node, and a last row for the unfamiliar photos. Its columns are ``label``, ``path``,
    ``count``, ``share``, ``low`` and ``high``. ``share`` is the count as a share of the photos, from 0 to 1. With
    ``checked``, ``low`` and ``high`` are the ends of its 95% interval.

    The table's ``attrs`` hold the numbers of ``photos`` and of ``unfamiliar`` ones, what the method ``assumes``, and a
    ``warning`` if the photos are unlike the training data.

    Args:
        model: A classifier or its file.
        photos: Folders, files or images; or a table of them.
        out: Also write a table (.csv), or a page with a chart (.html).
        by: Count separately for each value of this column of the table, or for each ``'folder'``. The result then
            starts with a column ``by``.
        checked: A table with ``input`` and ``label`` for a random sample of the photos, as ``suggest`` draws it.
        files: The folder with the images or clips that a table names; by default the table's folder.
        file_column: The table's column that names the photos.
        device: Where to compute, such as ``'cpu'`` or ``'cuda:1'``; by default a GPU if one works.
    """
    if out is not None and Path(out).suffix.lower() not in ('.csv', '.html', '.htm'):
        raise HclError(f'{out}: must end in .csv for a table, or .html for a page.')
    trained = as_classifier(model, device).model
    pool = readable(InputReader(Reading({'file_column': file_column} if file_column else {}, files)).table(photos))
    groups = [''] * len(pool) if by is None else column_of(pool, by)
    if groups is None:
        choices = ['folder', *(() if pool.columns is None else pool.columns)]
        raise HclError(f'{pool.source}: has no column {by!r}. Give --by one of {listing(choices, 12)}.')
    truths = (
        None if checked is None else _checked(trained, pool, readable(InputReader(Reading(files=files)).table(checked)))
    )
    batch = classify(trained, pool)
    rows: list[CountRow] = []
    for group in sorted(set(groups), key=str):
        members = np.flatnonzero(np.array(groups) == group).tolist()
        sample = None if truths is None else {at: truths[row] for at, row in enumerate(members) if row in truths}
        counts = count_batch(trained, Batch(batch.probs[members], batch.unfamiliar[members]), sample)
        for row in _rows(trained, counts, len(members)):
            rows.append(row if by is None else {'by': group or '', **row})
    table = DataFrame(rows)
    flagged = int(batch.unfamiliar.sum())
    check = BatchCheck(trained.rule, None)
    check.samples, check.flagged = len(pool), flagged
    message = next(iter(check.warnings()), None)
    tell_of_unused(pool.unused, pool.source)
    assumes = _SHIFT_ONLY if truths is None else _CHECKED.format(len(truths))
    table.attrs = {'photos': len(pool), 'unfamiliar': flagged, 'assumes': assumes, 'warning': message}
    if out is not None and Path(out).suffix.lower() == '.csv':
        write_csv(out, [list(rows[0]), *(list(row.values()) for row in rows)])
    elif out is not None:
        write_counts_page(out, rows, trained.space, by, [f'{len(pool):,} photos of {pool.source}.', assumes], message)
    if message:
        warn(message)
    return table


def _checked(model: Model, pool: SampleTable, sample: SampleTable) -> dict[int, torch.Tensor]:
    """The truth of each checked photo, by its row in the pool. Blanks at the end were not reached, and are left out."""
    labels = [cell or '' for cell in column_of(sample, 'label') or ()]
    if not labels or not any(labels):
        raise HclError(f"{sample.source}: has no filled column 'label'. Label the photos first.")
    if set(column_of(sample, 'reason') or ()) - {RANDOM_REASON, None}:
        raise HclError(f'{sample.source}: was not drawn at random, so it cannot bound a count. Use suggest --random.')
    labels = labels[: max(row for row, label in enumerate(labels) if label) + 1]
    rows = {os.path.realpath(file): row for row, file in enumerate(pool.files or ())}
    files = list(map(os.path.realpath, (sample.files or [])[: len(labels)]))
    if strangers := [file for file in files if file not in rows]:
        raise HclError(f'{sample.source}: {listing(strangers, 2)} is not among the photos. Draw the sample from them.')
    return dict(zip(map(rows.__getitem__, files), truth_of(model, labels, sample.source)))


def _rows(model: Model, counts: Counts, photos: int) -> list[CountRow]:
    """Each node after its parent, and then the unfamiliar photos."""
    tree = model.space.hierarchy
    names = (*model.space.node_names, UNFAMILIAR)
    paths = [*map(tree.path, range(len(tree))), (UNFAMILIAR,)]
    return [
        {
            'label': names[node],
            'path': ' > '.join(paths[node]),
            'count': float(counts.counts[node]),
            'share': float(counts.counts[node] / photos),
            'low': None if counts.low is None else float(counts.low[node] / photos),
            'high': None if counts.high is None else float(counts.high[node] / photos),
        }
        for node in [*sorted(range(len(tree)), key=paths.__getitem__), len(tree)]
    ]
