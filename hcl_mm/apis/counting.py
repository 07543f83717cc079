"""Counting what a batch of photos holds."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from pandas import DataFrame

from hcl_mm.classifier.checked_sample import CheckedSample
from hcl_mm.classifier.classifier import Classifier, as_classifier
from hcl_mm.classifier.counting import EMPTY, AnsweredBatch, estimator_of
from hcl_mm.classifier.reading import read_inputs
from hcl_mm.errors import warn
from hcl_mm.formats.options import NONE
from hcl_mm.recipe import Recipe
from hcl_mm.reports.count_table import column_for, count_table
from hcl_mm.reports.counts import write_counts_page
from hcl_mm.reports.tables import is_page, write_table
from hcl_mm.reports.unconfirmed import write_unconfirmed
from hcl_mm.samples import SampleTable
from hcl_mm.samples.grouping import is_period, values_of
from hcl_mm.samples.inputs import InputReader, Inputs
from hcl_mm.samples.reading import Reading
from hcl_mm.samples.unused import tell_of_unused
from hcl_mm.samples.visits import PHOTO

_CHECK = 'check a random sample: hcl-mm suggest --random, and then --checked.'
_FROM_CONFUSIONS = (
    "The 95% intervals come from the model's confusions on {held:,} held-out samples. That assumes that photos of a "
    'class look as they did there, and that a new class is flagged as unfamiliar. For intervals that hold without '
    f'that, {_CHECK}'
)
_UNBOUNDED = (
    'This model keeps no record of its held-out mistakes, so nothing bounds these estimates, and each interval spans '
    f'the whole batch. Fit it again with --from, run hcl-mm calibrate on labelled data, or {_CHECK}'
)
_FROM_SAMPLE = (
    "The 95% intervals rest on {checked:,} checked {unit}, and hold whatever the model's errors. They assume that "
    '{random}those labels are right.'
)


def count(
    model: Classifier | str | Path,
    photos: Inputs,
    out: str | Path | None = None,
    by: str | Sequence[str] | None = None,
    checked: str | Path | DataFrame | Sequence[str | Path | DataFrame] | None = None,
    *,
    files: str | Path | None = None,
    file_column: str | None = None,
    crops: bool | None = None,
    boxes: str | Path | None = None,
    min_detection: float | None = None,
    per: str | None = None,
    device: str | None = None,
) -> DataFrame:
    """Count the photos, boxes or visits of each class, corrected for the model's mistakes, with 95% intervals.

    The table has a row for each node, rows for empty photos, people and vehicles if there are any, and a last row for
    what is unfamiliar. A node's count includes the nodes below it, so add up only the rows where ``leaf`` is true.

    - ``label``, ``path``, ``level`` and ``leaf`` name the row.
    - ``answered`` is how many got just that answer from ``predict``, and ``answered_below`` one below it.
    - ``count`` is the estimate, between ``count_low`` and ``count_high``. ``confirmed`` says that 0 lies outside.
    - ``share``, ``low`` and ``high`` are the same as shares of the ``total``, from 0 to 1.
    - For visits of boxes, ``individuals`` adds up each visit's most in one frame, and ``most_in_frame`` is the largest.

    The table's ``attrs`` hold the ``unit``, how many were ``counted``, the numbers of ``photos`` and of ``unfamiliar``
    ones, a ``summary`` in words, ``has_intervals``, what the method ``assumes``, and a ``warning`` if there is one.

    Args:
        model: A classifier or its file.
        photos: Folders, files or images; or a table of them.
        out: Also write a table (.csv), or a page with a chart (.html). Photos that would settle the page's unconfirmed
            classes go to NAME-review.html.
        by: Count separately for each value of this column of the table, or for each ``folder``, ``date`` or ``month``.
            It may be repeated. The result then starts with a column ``by``, and a column for each key.
        checked: The labelled table of a sample that ``suggest --random`` drew from these photos. It may be repeated, to
            add a top-up. The intervals then hold whatever the model's errors.
        files: The folder with the images or clips that a table names; by default the table's folder.
        file_column: The table's column that names the photos.
        crops: Whether each of the data's own boxes is counted, or each whole photo; by default as in training.
        boxes: A detector's file with the boxes of the photos: MegaDetector's, SpeciesNet's, or COCO results.
        min_detection: The confidence from which a detector's box counts; by default as in training, or 0.2.
        per: Count visits: the column that names them, ``scene`` for bursts, ``photo`` for all the boxes of a photo, or
            ``none``; by default as in training.
        device: Where to compute, such as ``cpu`` or ``cuda:1``; by default a GPU if one works.
    """
    wants_page = is_page(out)
    trained = as_classifier(model, device).model
    reading = {'file_column': file_column} if file_column else {}
    given = Recipe(files=files, reading=reading, crops=crops, min_detection=min_detection, per=per)
    pool = read_inputs(trained, photos, given, boxes)
    keys = {key: values_of(pool, key) for key in _listed(by)}
    sample_tables = [InputReader(Reading(files=files)).table(source) for source in _listed(checked)]
    answered = AnsweredBatch(trained, pool)
    sample = CheckedSample(pool, answered, sample_tables) if sample_tables else None
    table, members, nodes = count_table(answered, keys, sample)
    messages: list[str] = list(answered.warnings)
    if sample is not None and (advice := sample.advice()):
        messages.append(advice)
    unit = _unit(pool, answered, given.over(trained.recipe).per)
    counted = _counted(answered, unit)
    table.attrs = {
        'unit': unit,
        'counted': counted,
        'summary': _summary(answered, unit, counted, pool.source),
        'photos': len(pool) if pool.items is None else len({item.file or id(item.source) for item in pool.items}),
        'unfamiliar': int(answered.batch.unfamiliar.sum()),
        'has_intervals': sample is not None or estimator_of(trained).knows_its_errors,
        'assumes': _assumptions(answered, sample, unit),
        'warning': ' '.join(messages) or None,
    }
    if out is not None and wants_page:
        periods = [column_for(key) for key, values in keys.items() if is_period(key, values)]
        links = write_unconfirmed(out, table, answered, members, nodes)
        write_counts_page(out, table, by=list(map(column_for, keys)), period=next(iter(periods), None), links=links)
    elif out is not None:
        write_table(out, table)
    tell_of_unused(answered.unused, pool.source)
    for message in messages:
        warn(message)
    return table


def _listed(value: object) -> list:
    return [] if value is None else list(value) if isinstance(value, list | tuple) else [value]


def _unit(pool: SampleTable, answered: AnsweredBatch, per: str | None) -> str:
    if pool.visits is not None:
        return 'photos' if per == PHOTO else 'visits'
    if pool.items is None:
        return 'samples'
    return 'boxes' if answered.answers.shows_boxes else 'photos'


def _counted(answered: AnsweredBatch, unit: str) -> int:
    """An empty photo is no box, and a visit of two classes is one visit."""
    is_counted = np.array([not error for error in answered.answers.errors])
    if unit == 'boxes':
        is_counted &= answered.unclassified != EMPTY
    return len(np.unique(answered.first_samples[is_counted]))


def _summary(answered: AnsweredBatch, unit: str, counted: int, source: str) -> str:
    summary = f'Counted {counted:,} {unit} of {source}.'
    extra = answered.answers.errors.count(None) - counted
    if extra and unit == 'boxes':
        return f'{summary} The total also has {extra:,} empty photos.'
    return f'{summary} One that shows several classes counts under each, which adds {extra:,}.' if extra else summary


def _assumptions(answered: AnsweredBatch, sample: CheckedSample | None, unit: str) -> str:
    if sample is not None:
        random = 'those are a random sample of just these photos, which their table does not record, and that '
        return _FROM_SAMPLE.format(checked=sample.checked, unit=unit, random=random * (sample.tickets is None))
    model = answered.model
    confusions = model.stored.confusions
    if confusions is None or not estimator_of(model).knows_its_errors:
        return _UNBOUNDED
    text = _FROM_CONFUSIONS.format(held=int(confusions['others'][-1]))
    if model.recipe.per not in (None, NONE) and not answered.has_visits:
        text += ' Those samples were whole visits, and single frames are wrong more often.'
    return text
