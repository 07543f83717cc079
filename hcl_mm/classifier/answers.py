"""The table of answers, and its forms: a DataFrame, CSV, JSON and WebVTT."""

import html
import json
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

from pandas import DataFrame, concat, isna

from hcl_mm.decision.labels import Label
from hcl_mm.decision.levels import level_names
from hcl_mm.hierarchy import LabelSpace
from hcl_mm.io.atomic import csv_text
from hcl_mm.io.boxes import BOX_COLUMNS
from hcl_mm.samples import SampleTable
from hcl_mm.samples.unused import NO_ANIMAL, NO_BOX, UNREADABLE, Unused
from hcl_mm.type_aliases import JsonObject

_FIXED_COLUMNS = ('input', 'start', 'end', 'label', 'path', 'score', 'guess', 'unfamiliar', 'empty', 'error')


@dataclass(frozen=True)
class AnswerTable:
    """A row for each item, visit or span of a video.

    Attributes:
        samples: Each row's id, item and the user's columns. A row with a reason was not classified.
        space: The classes and the hierarchy.
        labels: Each row's, from the best down.
        unfamiliar: Whether it is unlike every training class.
        shows_boxes: Whether the inputs are boxes, so that a photo may be empty.
        times: Each span's start and end, in seconds. A row with an error has None for both.
        is_pooled: Whether a row is a whole visit.
        pooled_without: The samples that failed, and so are missing from their visits' answers.
    """

    samples: SampleTable
    space: LabelSpace
    labels: list[list[Label]]
    unfamiliar: list[bool]
    shows_boxes: bool = False
    times: list[tuple[Any, Any]] | None = None
    is_pooled: bool = False
    pooled_without: tuple[Unused, ...] = ()

    def __len__(self) -> int:
        return len(self.samples)

    @property
    def empty(self) -> list[bool]:
        """The photos in which nothing was found."""
        return [reason == NO_BOX for reason in self._reasons]

    @property
    def errors(self) -> list[str | None]:
        """Why a row has no answer, unless it is empty or holds a person or a vehicle."""
        return [_error_text(name, reason) for name, reason in zip(self.samples.ids, self._reasons)]

    @property
    def levels(self) -> list[str]:
        """The levels that get a column; none for flat classes."""
        return level_names(self.space.hierarchy) if self.space.hierarchy.depth > 1 else []

    @property
    def _reasons(self) -> Sequence[str | None]:
        return self.samples.reasons or [None] * len(self)

    def take(self, rows: Sequence[int]) -> 'AnswerTable':
        """The rows at some positions."""
        return replace(
            self,
            samples=self.samples.take(rows),
            labels=[self.labels[row] for row in rows],
            unfamiliar=[self.unfamiliar[row] for row in rows],
            times=self.times and [self.times[row] for row in rows],
        )

    def records(self) -> Iterator[JsonObject]:
        """Plain data for each row. The user's columns are under ``columns``."""
        columns = self._user_columns()
        cells = columns.astype(object).where(columns.notna(), None).to_numpy().tolist()
        for row, (error, is_empty) in enumerate(zip(self.errors, self.empty)):
            record: JsonObject = {'input': self.samples.ids[row], **self.place(row)}
            record |= {'labels': list(map(vars, self.labels[row])), 'unfamiliar': self.unfamiliar[row]}
            if self.shows_boxes:
                record['empty'] = is_empty
            if error:
                record['error'] = error
            if len(columns.columns):
                record['columns'] = dict(zip(map(str, columns.columns), cells[row]))
            yield record

    def header(self) -> list[str]:
        """The columns of :meth:`rows`."""
        names = [f'{level}_level' if level in _FIXED_COLUMNS else level for level in self.levels]
        level_columns = [column for name in names for column in (name, f'{name}_score')]
        place = list(self.place(0)) if len(self) else []
        states = ['unfamiliar', *['empty'] * self.shows_boxes, 'error']
        return ['input', *place, 'label', 'path', 'score', 'guess', *level_columns, *states]

    def rows(self) -> Iterator[tuple[int, list[Any]]]:
        """The position and the cells of each label. A row with no label is given once too."""
        levels = self.levels
        for row, (error, is_empty) in enumerate(zip(self.errors, self.empty)):
            start = [self.samples.ids[row], *self.place(row).values()]
            end = [self.unfamiliar[row], *[is_empty] * self.shows_boxes, error]
            for label in or_none(self.labels[row]):
                answer = (
                    [label.label, ' > '.join(label.path), label.score, label.guess] if label else [None] * 3 + [False]
                )
                yield row, [*start, *answer, *(cell for pair in level_cells(label, levels) for cell in pair), *end]

    def to_frame(self) -> DataFrame:
        """With the user's index and columns. One that has the name of one of ours starts with ``given_``."""
        positions, cells = zip(*self.rows()) if len(self) else ((), ())
        frame = DataFrame(list(cells), columns=self.header())
        columns = self._user_columns().iloc[list(positions)]
        names = [f'given_{name}' if name in frame.columns else name for name in columns.columns]
        joined = concat([frame, columns.set_axis(names, axis=1).reset_index(drop=True)], axis=1)
        if 'left' in frame.columns:
            joined = joined.astype(dict.fromkeys(BOX_COLUMNS, 'Int64'))
        return joined.set_axis(columns.index)

    def _user_columns(self) -> DataFrame:
        columns = self.samples.columns
        if columns is None:
            return DataFrame(index=range(len(self)))
        return columns.drop(columns=list(BOX_COLUMNS), errors='ignore') if self.shows_boxes else columns

    def place(self, row: int) -> JsonObject:
        """Where in its file a row is."""
        if self.times is not None:
            return dict(zip(('start', 'end'), self.times[row]))
        if not self.shows_boxes or self.is_pooled:
            return {}
        return dict(zip(BOX_COLUMNS, (self.samples.items or [])[row].box or [None] * 4))


def _error_text(name: str, reason: str | None) -> str | None:
    if not reason or reason.startswith((NO_BOX, NO_ANIMAL)):
        return None
    return reason.partition(': ')[2] if reason.startswith(UNREADABLE) else f'{name}: {reason}.'


def joined_answers(parts: Sequence[AnswerTable]) -> AnswerTable:
    """The rows of at least one table, in order."""
    first, *others = parts
    return replace(
        first,
        samples=first.samples.followed_by(*(part.samples for part in others)),
        labels=[labels for part in parts for labels in part.labels],
        unfamiliar=[flag for part in parts for flag in part.unfamiliar],
        shows_boxes=any(part.shows_boxes for part in parts),
        times=first.times and [time for part in parts for time in part.times or ()],
    )


def or_none(labels: Sequence[Label]) -> Sequence[Label | None]:
    """A row with no label is still shown once."""
    return labels or [None]


def level_cells(label: Label | None, levels: Sequence[str]) -> list[tuple[str | None, float | None]]:
    """A label's node at each level, with its probability. Below the label there is none."""
    steps = {} if label is None else dict(zip(label.levels, zip(label.path, label.path_scores)))
    return [steps.get(level, (None, None)) for level in levels]


def as_csv(parts: Iterable[AnswerTable]) -> Iterator[str]:
    """The text, as the parts come. The first part gives the columns."""
    header: list[str] = []
    for answers in parts:
        frame = answers.to_frame().astype(object)
        if not header:
            header = list(frame.columns)
            yield csv_text([header])
        if list(frame.columns) != header:
            frame = frame.reindex(columns=header)
        yield csv_text([None if isna(cell) is True else cell for cell in row] for row in frame.to_numpy().tolist())


def as_json(parts: Iterable[AnswerTable]) -> Iterator[str]:
    """A list of the records, as the parts come."""
    before = '['
    for record in (record for answers in parts for record in answers.records()):
        text = json.dumps(record, indent=2, ensure_ascii=False, allow_nan=False, default=str)
        yield f'{before}\n  ' + text.replace('\n', '\n  ')
        before = ','
    yield '[]\n' if before == '[' else '\n]\n'


def as_webvtt(parts: Iterable[AnswerTable]) -> Iterator[str]:
    """One video's spans as subtitles, with a line a label. A span with no label has no cue."""
    yield 'WEBVTT\n'
    for answers in parts:
        for (start, end), labels in zip(answers.times or (), answers.labels):
            if lines := [caption(label.path, label.score, label.guess) for label in labels]:
                text = html.escape('\n'.join(lines), quote=False)
                yield f'\n{timestamp(start)} --> {timestamp(end)}\n{text}\n'


def caption(path: Sequence[str], score: float, guess: bool) -> str:
    """A label on one line. A guess has a question mark."""
    return f'{score:.2f}{"?" * guess}  {" › ".join(" ".join(step.split()) for step in path)}'


def timestamp(seconds: float) -> str:
    """``hh:mm:ss.mmm``."""
    minutes, milliseconds = divmod(round(1000 * seconds), 60_000)
    return f'{minutes // 60:02}:{minutes % 60:02}:{milliseconds / 1000:06.3f}'
