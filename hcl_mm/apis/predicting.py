"""Predicting on many files, as a stream of the records that ``hcl_mm.classifier.answers`` writes."""

import os
from collections.abc import Iterator, Sequence
from itertools import groupby
from pathlib import Path

from hcl_mm.classifier.answers import Record, record_of
from hcl_mm.classifier.inputs import Input, holds_rows
from hcl_mm.classifier.predicting import Answer, Batch, Predictor
from hcl_mm.decision.rule import DecisionRule
from hcl_mm.errors import HclError
from hcl_mm.video.container import ClipError


class Predictions:
    """One model and rule, applied to files. An input that fails gets a record that says so.

    Args:
        predictor: The model.
        rule: How it answers.
        files: All the inputs.
        every: Give videos' labels as spans, in steps of this many seconds.
        draw: Also save each image with its labels, in this folder.

    Attributes:
        failures: How many inputs have failed, or could not be drawn.
        first_failure: Why the first did.
    """

    def __init__(
        self, predictor: Predictor, rule: DecisionRule, files: Sequence[str], every: float | None, draw: str | None
    ) -> None:
        self.predictor = predictor
        self.rule = rule
        self.every = every
        self.draw = draw
        self.failures = 0
        self.first_failure = ''
        self._common = os.path.commonpath({os.path.dirname(os.path.abspath(file)) for file in files}) if draw else ''

    def of(self, files: Sequence[str]) -> Iterator[tuple[str, Iterator[Record]]]:
        """Each file with its records, which must be read before the next file's.

        Args:
            files: Some of the inputs.
        """
        if self.every is not None:
            yield from ((file, self._spans(file, self.every)) for file in files)
            return
        for is_rows, group in groupby(files, holds_rows):
            if is_rows:
                yield from ((file, self._rows(file)) for file in group)
            else:
                for batch in self.predictor.batches(Input(file, False) for file in group):
                    yield from ((record['input'], iter([record])) for record in self._records(batch))

    def _rows(self, file: str) -> Iterator[Record]:
        for batch in self.predictor.batches([Input(file, True)]):
            yield from self._records(batch)

    def _spans(self, file: str, every: float) -> Iterator[Record]:
        try:
            for span in self.predictor.spans(file, every, self.rule):
                times = Record(input=file, start=round(span.start, 3), end=round(span.end, 3))
                yield times | record_of(Answer(file, span.labels, span.unfamiliar))
        except ClipError as error:
            yield self._failed(Answer(file, [], False), error)

    def _records(self, batch: Batch) -> Iterator[Record]:
        if isinstance(batch.outputs, HclError):
            yield self._failed(Answer(batch.names[0], [], False), batch.outputs)
            return
        for answer in self.predictor.answers(batch.names, batch.outputs, self.rule):
            yield self._drawn(answer, Path(self.draw)) if self.draw else record_of(answer)

    def _drawn(self, answer: Answer, folder: Path) -> Record:
        from hcl_mm.reports.drawing import draw_labels

        try:
            out = folder / f'{os.path.relpath(answer.name, self._common)}.png'
            draw_labels(answer.name, answer.labels, out, self.predictor.model.encoder.value_range)
        except (HclError, OSError) as error:
            return self._failed(answer, error)
        return record_of(answer)

    def _failed(self, answer: Answer, error: Exception) -> Record:
        self.failures += 1
        self.first_failure = self.first_failure or str(error)
        return record_of(answer) | Record(error=str(error))
