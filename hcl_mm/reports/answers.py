"""Predictions as text, a record at a time: CSV, JSON and WebVTT.

A record has its ``input`` and ``labels``; a span also its ``start`` and ``end``; and an unreadable input an ``error``.
"""

import html
import json
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from hcl_mm.io.atomic import csv_text

Record = dict[str, Any]
_OWN_COLUMNS = ('input', 'start', 'end', 'label', 'path', 'score', 'guess', 'error')


def level_cells(label: Record, levels: Sequence[str]) -> list[tuple[str, float | None]]:
    """A label's node at each level, with its probability. Below the label there is none."""
    steps = dict(zip(label.get('levels', ()), zip(label.get('path', ()), label.get('path_scores', ()))))
    return [steps.get(level, ('', None)) for level in levels]


def as_csv(records: Iterable[Record], levels: Sequence[str], timed: bool) -> Iterator[str]:
    """A row for each label, and one for each input or span without any."""
    lead = _OWN_COLUMNS[: 3 if timed else 1]
    names = [f'{level}_level' if level in _OWN_COLUMNS else level for level in levels]
    yield csv_text([[*lead, *_OWN_COLUMNS[3:-1], *(c for name in names for c in (name, f'{name}_score')), 'error']])
    for record in records:
        yield csv_text(
            [
                *map(record.get, lead),
                *(label.get('label'), ' > '.join(label.get('path', ())), label.get('score'), label.get('guess', False)),
                *(cell for pair in level_cells(label, levels) for cell in pair),
                record.get('error'),
            ]
            for label in record['labels'] or [{}]
        )


def as_json(records: Iterable[Record]) -> Iterator[str]:
    """A list of the records."""
    before = '['
    for record in records:
        text = json.dumps(record, indent=2, ensure_ascii=False, allow_nan=False)
        yield f'{before}\n  ' + text.replace('\n', '\n  ')
        before = ','
    yield '[]\n' if before == '[' else '\n]\n'


def as_webvtt(records: Iterable[Record]) -> Iterator[str]:
    """One video's spans as subtitles, with a line a label. A span with no label has no cue."""
    yield 'WEBVTT\n'
    for record in records:
        if lines := [caption(own['path'], own['score'], own['guess']) for own in record['labels']]:
            text = html.escape('\n'.join(lines), quote=False)
            yield f'\n{timestamp(record["start"])} --> {timestamp(record["end"])}\n{text}\n'


def caption(path: Sequence[str], score: float, guess: bool) -> str:
    """A label on one line."""
    return f'{score:.2f}{"?" * guess}  {" › ".join(" ".join(step.split()) for step in path)}'


def timestamp(seconds: float) -> str:
    """``hh:mm:ss.mmm``."""
    minutes, milliseconds = divmod(round(1000 * seconds), 60_000)
    return f'{minutes // 60:02}:{minutes % 60:02}:{milliseconds / 1000:06.3f}'
