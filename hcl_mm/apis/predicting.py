"""Predicting on many files, as a stream of the records that ``hcl_mm.reports.answers`` writes."""

import os
from collections.abc import Iterator, Sequence
from itertools import groupby
from pathlib import Path

from hcl_mm.apis.inferencer import Inferencer, Outputs, Rule
from hcl_mm.apis.inputs import Input, holds_rows
from hcl_mm.decision.labels import Label
from hcl_mm.errors import HclError
from hcl_mm.reports.answers import Record
from hcl_mm.video.container import ClipError


class Predictions:
    """One model and rule, applied to files. An input that fails gets a record that says so.

    Args:
        inferencer: The model.
        rule: From :meth:`Inferencer.rule`.
        files: All the inputs.
        every: Give videos' labels as spans, in steps of this many seconds.
        draw: Also save each image with its labels, in this folder.

    Attributes:
        failures: How many inputs have failed, or could not be drawn.
        first_failure: Why the first did.
    """

    def __init__(
        self, inferencer: Inferencer, rule: Rule, files: Sequence[str], every: float | None, draw: str | None
    ) -> None:
        self.inferencer, self.rule, self.every, self.draw = inferencer, rule, every, draw
        self.failures, self.first_failure = 0, ''
        self._common = os.path.commonpath({os.path.dirname(os.path.abspath(file)) for file in files}) if draw else ''

    def of(self, files: Sequence[str]) -> Iterator[tuple[str, Iterator[Record]]]:
        """Each file with its records, which must be read before the next file's."""
        if self.every is not None:
            yield from ((file, self._spans(file, self.every)) for file in files)
            return
        for is_rows, group in groupby(files, holds_rows):
            if is_rows:
                yield from ((file, self._rows(file)) for file in group)
            else:
                for outputs in self.inferencer.outputs(Input(file, False) for file in group):
                    yield from ((record['input'], iter([record])) for record in self._records(outputs))

    def _rows(self, file: str) -> Iterator[Record]:
        for outputs in self.inferencer.outputs([Input(file, True)]):
            yield from self._records(outputs)

    def _spans(self, file: str, every: float) -> Iterator[Record]:
        try:
            for start, end, labels in self.inferencer.spans(file, every, self.rule):
                yield {'input': file, 'start': round(start, 3), 'end': round(end, 3), 'labels': list(map(vars, labels))}
        except ClipError as error:
            yield {'input': file, 'labels': [], 'error': self._failed(error)}

    def _records(self, outputs: Outputs) -> Iterator[Record]:
        if isinstance(outputs.values, HclError):
            yield {'input': outputs.names[0], 'labels': [], 'error': self._failed(outputs.values)}
            return
        for name, labels in zip(outputs.names, self.rule(outputs.values)):
            yield {'input': name, 'labels': list(map(vars, labels))} | self._drawn(name, labels)

    def _drawn(self, file: str, labels: list[Label]) -> Record:
        if self.draw:
            from hcl_mm.reports.drawing import draw_labels

            try:
                draw_labels(file, labels, Path(self.draw) / f'{os.path.relpath(file, self._common)}.png')
            except (HclError, OSError) as error:
                return {'error': self._failed(error)}
        return {}

    def _failed(self, error: Exception) -> str:
        self.failures, self.first_failure = self.failures + 1, self.first_failure or str(error)
        return str(error)
