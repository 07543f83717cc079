"""Answers that outlive a kill: they go through a journal on disk, a file at a time."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import replace
from itertools import groupby
from typing import Any

import numpy as np

from hcl_mm.classifier.answers import AnswerTable
from hcl_mm.classifier.predicting import Predictor
from hcl_mm.decision.labels import Label
from hcl_mm.errors import warn
from hcl_mm.io.journal import Journal
from hcl_mm.samples import Item, SampleTable
from hcl_mm.type_aliases import JsonObject

_BLOCK = 1024  # rows


def resumed_answers(
    table: SampleTable, answer: Callable[[SampleTable], Iterator[AnswerTable]], journal: Journal, predictor: Predictor
) -> Iterator[AnswerTable]:
    """What ``answer`` gives for a table. Files that an earlier run answered are not read again."""
    if table.files is None or table.items is None:
        return answer(table)
    rows_by_file: dict[str, dict[str, int]] = defaultdict(dict)
    for row, (item, reason) in enumerate(zip(table.items, table.reasons or [None] * len(table))):
        if not reason:
            rows_by_file[table.files[row]].setdefault(_box_of(item), row)
    left = {file: rows for file, rows in rows_by_file.items() if not _is_done(journal, file, rows)}
    if len(left) < len(rows_by_file):
        warn(f'Going on: {len(rows_by_file) - len(left)} of {len(rows_by_file)} inputs are done.')
    if left:
        remaining = table.take([row for rows in left.values() for row in rows.values()])
        records = (
            record
            for answers in predictor.with_progress(answer(remaining), len(remaining))
            for record in _records(answers)
        )
        for file, group in groupby(records, lambda record: record.pop('file')):
            journal.add(file, group)
    blocks = np.split(np.arange(len(table)), range(_BLOCK, len(table), _BLOCK))
    return (_restored(table.take(rows), journal, predictor, table.shows_boxes) for rows in blocks)


def _is_done(journal: Journal, file: str, boxes: dict[str, int]) -> bool:
    return journal.is_done(file) and boxes.keys() <= {record['box'] for record in journal.records([file])}


def _box_of(item: Item) -> str:
    return str(item.box and tuple(item.box))


def _records(answers: AnswerTable) -> Iterator[JsonObject]:
    samples = answers.samples
    for row, (item, reason) in enumerate(zip(samples.items or (), samples.reasons or [None] * len(answers))):
        record: JsonObject = {'file': item.file, 'box': _box_of(item), 'labels': list(map(vars, answers.labels[row]))}
        record |= {'unfamiliar': answers.unfamiliar[row], 'time': answers.times and answers.times[row]}
        yield record | ({'error': reason} if reason else {})


def _restored(table: SampleTable, journal: Journal, predictor: Predictor, shows_boxes: bool) -> AnswerTable:
    rows = []
    records: list[JsonObject] = []
    for row, (item, reason) in enumerate(zip(table.items or (), table.reasons or [None] * len(table))):
        stored = [record for record in journal.records([item.file or '']) if record['box'] == _box_of(item)]
        entries: list[JsonObject] = [{'error': reason}] if reason else stored
        for record in entries:
            rows.append(row)
            records.append(record)
    samples = replace(table.take(rows), reasons=[record.get('error') for record in records])
    answers = predictor.unanswered(samples, shows_boxes)
    for row, record in enumerate(records):
        if 'error' not in record:
            answers.labels[row] = [
                Label(**{name: _frozen(value) for name, value in label.items()}) for label in record['labels']
            ]
            answers.unfamiliar[row] = record['unfamiliar']
    times = [record['time'] for record in records if record.get('time')]
    return replace(answers, times=list(map(tuple, times)) if times else None)


def _frozen(value: Any) -> Any:
    return tuple(value) if isinstance(value, list) else value
