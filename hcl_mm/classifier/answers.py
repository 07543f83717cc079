"""Answers as records, as rows of a table, and as CSV, JSON and WebVTT."""

import html
import json
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, TypedDict, cast

from hcl_mm.classifier.predicting import Answer
from hcl_mm.decision.levels import level_names
from hcl_mm.hierarchy import LabelSpace
from hcl_mm.io.atomic import csv_text

_FIXED_COLUMNS = ('input', 'start', 'end', 'label', 'path', 'score', 'guess', 'unfamiliar', 'error')


class LabelRecord(TypedDict, total=False):
    """The fields of a :class:`~hcl_mm.decision.labels.Label`. An empty record stands for no answer."""

    label: str
    path: tuple[str, ...]
    score: float
    guess: bool
    levels: tuple[str, ...]
    path_scores: tuple[float, ...]


class Record(TypedDict, total=False):
    """One input's answer. A span also has its ``start`` and ``end``, and an unreadable input an ``error``."""

    input: str
    start: float
    end: float
    labels: list[LabelRecord]
    unfamiliar: bool
    error: str


def record_of(answer: Answer) -> Record:
    """Plain data.

    Args:
        answer: One sample's.
    """
    labels = [cast(LabelRecord, vars(label)) for label in answer.labels]
    return {'input': answer.name, 'labels': labels, 'unfamiliar': answer.unfamiliar}


def levels_of(space: LabelSpace) -> list[str]:
    """The levels that get a column; none for flat classes.

    Args:
        space: The classes and the hierarchy.
    """
    return level_names(space.hierarchy) if space.hierarchy.depth > 1 else []


def level_cells(label: LabelRecord, levels: Sequence[str]) -> list[tuple[str | None, float | None]]:
    """A label's node at each level, with its probability. Below the label there is none.

    Args:
        label: One of a record's, or empty.
        levels: From :func:`levels_of`.
    """
    steps = dict(zip(label.get('levels', ()), zip(label.get('path', ()), label.get('path_scores', ()))))
    return [steps.get(level, (None, None)) for level in levels]


def columns_of(levels: Sequence[str], timed: bool) -> list[str]:
    """The header of the table.

    Args:
        levels: From :func:`levels_of`.
        timed: Whether the records are spans.
    """
    names = [f'{level}_level' if level in _FIXED_COLUMNS else level for level in levels]
    level_columns = [column for name in names for column in (name, f'{name}_score')]
    times = ['start', 'end'] if timed else []
    return ['input', *times, 'label', 'path', 'score', 'guess', *level_columns, 'unfamiliar', 'error']


def rows_of(record: Record, levels: Sequence[str], timed: bool) -> Iterator[list[Any]]:
    """A row for each label, or one row if there is none.

    Args:
        record: One input's or span's.
        levels: As for :func:`columns_of`.
        timed: The same.
    """
    times = [record.get('start'), record.get('end')] if timed else []
    for label in record['labels'] or [{}]:
        path = ' > '.join(label['path']) if label else None
        answer = [label.get('label'), path, label.get('score'), label.get('guess', False)]
        cells = [cell for pair in level_cells(label, levels) for cell in pair]
        yield [record['input'], *times, *answer, *cells, record['unfamiliar'], record.get('error')]


def as_csv(records: Iterable[Record], levels: Sequence[str], timed: bool) -> Iterator[str]:
    """The table, a record at a time.

    Args:
        records: They are read as the text is.
        levels: As for :func:`columns_of`.
        timed: The same.
    """
    yield csv_text([columns_of(levels, timed)])
    for record in records:
        yield csv_text(rows_of(record, levels, timed))


def as_json(records: Iterable[Record]) -> Iterator[str]:
    """A list of the records.

    Args:
        records: They are read as the text is.
    """
    before = '['
    for record in records:
        text = json.dumps(record, indent=2, ensure_ascii=False, allow_nan=False)
        yield f'{before}\n  ' + text.replace('\n', '\n  ')
        before = ','
    yield '[]\n' if before == '[' else '\n]\n'


def as_webvtt(records: Iterable[Record]) -> Iterator[str]:
    """One video's spans as subtitles, with a line a label. A span with no label has no cue.

    Args:
        records: They are read as the text is.
    """
    yield 'WEBVTT\n'
    for record in records:
        if lines := [caption(label['path'], label['score'], label['guess']) for label in record['labels']]:
            text = html.escape('\n'.join(lines), quote=False)
            yield f'\n{timestamp(record["start"])} --> {timestamp(record["end"])}\n{text}\n'


def caption(path: Sequence[str], score: float, guess: bool) -> str:
    """A label on one line.

    Args:
        path: Its names from the top down.
        score: Its probability.
        guess: Whether it is merely the best there is.
    """
    return f'{score:.2f}{"?" * guess}  {" › ".join(" ".join(step.split()) for step in path)}'


def timestamp(seconds: float) -> str:
    """``hh:mm:ss.mmm``.

    Args:
        seconds: From the start.
    """
    minutes, milliseconds = divmod(round(1000 * seconds), 60_000)
    return f'{minutes // 60:02}:{minutes % 60:02}:{milliseconds / 1000:06.3f}'
