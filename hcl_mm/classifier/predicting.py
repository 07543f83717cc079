"""The one route from a table of samples to a model's outputs and answers. Every score, count and export takes it."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import islice
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from hcl_mm.classifier.answers import AnswerTable
from hcl_mm.classifier.model import Model, Outputs
from hcl_mm.classifier.pooling import pool_visits, visit_rows
from hcl_mm.decision.batch_check import BatchCheck
from hcl_mm.decision.blocks import SpooledRows
from hcl_mm.decision.labels import Label, LabelNames
from hcl_mm.decision.rule import DecisionRule
from hcl_mm.decision.spans import Span, merge_spans
from hcl_mm.encoders.embedder import embed
from hcl_mm.encoders.encoder import MOTION_SECONDS
from hcl_mm.errors import HclError
from hcl_mm.functional.plan import check_scores
from hcl_mm.heads.scaling import as_tensor, check_rows
from hcl_mm.io.images import swap_red_and_blue
from hcl_mm.io.progress import progress_bar
from hcl_mm.samples import SampleTable
from hcl_mm.samples.detected import detector_label
from hcl_mm.samples.unused import NO_ANIMAL, NO_BOX, UNREADABLE
from hcl_mm.video.container import ClipError
from hcl_mm.video.steps import read_steps

_IMAGES = 32
_ROWS = 1024
_ROW_SCORES = 1 << 22  # a batch of rows gives at most about this many


class Predictor:
    """Feeds a model a batch at a time, and turns its outputs into answers.

    Args:
        model: On its device.
        rule: How it answers; by default as the model does.
        cache: Keep the features of pictures on disk. The answers are the same either way.
        batch_size: Images, or feature rows, a forward pass; by default 32, or 1024.
        workers: Threads that decode images and clips; by default one a core, up to 8.

    Attributes:
        check: Says whether all that was answered so far is like the held-out data.
    """

    def __init__(
        self,
        model: Model,
        rule: DecisionRule | None = None,
        *,
        cache: bool = False,
        batch_size: int | None = None,
        workers: int | None = None,
    ) -> None:
        self.model = model
        self.rule = rule or model.rule
        self.cache = cache
        self.batch_size = batch_size
        self.workers = workers
        self.check = BatchCheck(self.rule, model.stored.calibration)
        self._names = LabelNames(model.space)

    def batches(self, table: SampleTable) -> Iterator[tuple[np.ndarray, Outputs | HclError]]:
        """The positions of the rows that have no reason against them, with their outputs on the host or an error."""
        rows = np.flatnonzero([not reason for reason in _reasons(table)])
        if table.items is None:
            yield from self._row_batches(table, rows)
        elif len(rows):
            items = [table.items[row] for row in rows]
            options = dict(batch_size=self.batch_size, workers=self.workers)
            for positions, features in embed(self.model.encoder, items, cache=self.cache, **options):
                yield rows[positions], features if isinstance(features, HclError) else self._classify(features)

    def outputs(self, table: SampleTable) -> Iterator[Outputs]:
        """The same with a progress bar, and with an error raised for an unreadable item."""
        with progress_bar('Predicting', len(table), 'sample') as bar:
            for rows, outputs in self.batches(table):
                if isinstance(outputs, HclError):
                    raise outputs
                bar.update(len(rows))
                yield outputs

    def answers(self, table: SampleTable, by_item: bool = False) -> Iterator[AnswerTable]:
        """An answer for every row, in order, as they come.

        A table with visits gets one for every visit. With ``by_item``, each row then has that of its visit.
        """
        if table.visits is not None:
            yield self._visit_answers(table, by_item)
            return
        shows_boxes = table.shows_boxes
        done = 0
        for rows, outputs in self.batches(table):
            part = table.take(np.arange(done, rows[-1] + 1))
            if isinstance(outputs, HclError):
                yield self.unanswered(part.with_reason([True] * len(part), f'{UNREADABLE}: {outputs}'), shows_boxes)
            else:
                yield self._filled(self.unanswered(part, shows_boxes), rows - done, *self.decide(outputs))
            done = rows[-1] + 1
        if done < len(table):
            yield self.unanswered(table.take(np.arange(done, len(table))), shows_boxes)

    def decide(self, outputs: Outputs) -> tuple[list[list[Label]], list[bool]]:
        """Each sample's labels, and whether it is unfamiliar."""
        check_scores(outputs.probs)
        self.check.add(outputs.probs, outputs.familiarity)
        decision = self.rule.decide(outputs.probs, outputs.familiarity)
        return self._names(decision), decision.unfamiliar.tolist()

    def unanswered(self, table: SampleTable, shows_boxes: bool = False) -> AnswerTable:
        """Rows with no label, but that a person or a vehicle keeps the detector's name."""
        detections = (detector_label(table, row) if reason else None for row, reason in enumerate(_reasons(table)))
        labels = [[Label(entry[0], (entry[0],), entry[1])] if entry else [] for entry in detections]
        return AnswerTable(table, self.model.space, labels, [False] * len(table), shows_boxes)

    def with_progress(self, parts: Iterable[AnswerTable], total: int) -> Iterator[AnswerTable]:
        """The same parts, under a progress bar."""
        with progress_bar('Predicting', total, 'sample') as bar:
            for answers in parts:
                bar.update(len(answers))
                yield answers

    def span_answers(self, table: SampleTable, every: float) -> Iterator[AnswerTable]:
        """A row for each of each video's :meth:`spans`. Where a video is damaged, a last row says so."""
        for row, file in enumerate(table.files or ()):
            video = table.take([row])
            try:
                for span in self.spans(file, every):
                    times = [(round(span.start, 3), round(span.end, 3))]
                    yield AnswerTable(video, self.model.space, [list(span.labels)], [span.unfamiliar], times=times)
            except ClipError as error:
                failed = self.unanswered(video.with_reason([True], f'{UNREADABLE}: {error}'))
                yield replace(failed, times=[(None, None)])

    def spans(self, video: str | Path, every: float) -> Iterator[Span]:
        """A video's labels in time, in constant memory. Each step is scored as a clip, and equal neighbours are joined.

        A damaged or cut-off video raises its error after the spans that could be read.
        """
        encoder = self.model.encoder
        gap = MOTION_SECONDS if encoder.motion else None
        errors: list[ClipError] = []

        def steps() -> Iterator[tuple[float, float, Tensor]]:
            try:
                for start, end, frames in read_steps(video, every, encoder.frames, gap):
                    yield start, end, encoder.prepare(swap_red_and_blue(frames), str(video))
            except ClipError as error:
                errors.append(error)

        def labelled(remaining: Iterator[tuple[float, float, Tensor]]) -> Iterator[Span]:
            with progress_bar(Path(video).name, None, 'step') as bar, torch.no_grad():
                while batch := list(islice(remaining, max(1, (self.batch_size or _IMAGES) // encoder.frames))):
                    starts, ends, views = zip(*batch)
                    outputs = joined([self.model.on_views(part).cpu() for part in _stacked(views)])
                    yield from map(Span, starts, ends, *self.decide(outputs))
                    bar.update(len(batch))

        yield from merge_spans(labelled(steps()))
        if errors:
            raise errors[0]

    def _row_batches(self, table: SampleTable, rows: np.ndarray) -> Iterator[tuple[np.ndarray, Outputs]]:
        model = self.model
        if not model.takes_rows:
            raise HclError(f'{model.source}: takes images or clips, and not feature rows.')
        features = table.with_features(model.stored.columns).features
        if len(rows):
            check_rows(features, model.head.centre, table.source)
        step = self.batch_size or max(1, min(_ROWS, _ROW_SCORES // len(model.space.hierarchy)))
        for start in range(0, len(rows), step):
            yield rows[start : start + step], self._classify(as_tensor(features[rows[start : start + step]]))

    @torch.no_grad()
    def _classify(self, features: Tensor) -> Outputs:
        return self.model.on_features(features).cpu()

    def _visit_answers(self, table: SampleTable, by_item: bool) -> AnswerTable:
        """A visit is answered from those of its samples that can be classified."""
        reasons = list(_reasons(table))
        probs = SpooledRows(len(self.model.space.classes))
        familiarity = []
        with progress_bar('Predicting', len(table), 'sample') as bar:
            for rows, outputs in self.batches(table):
                bar.update(len(rows))
                if isinstance(outputs, HclError):
                    reasons[rows[0]] = f'{UNREADABLE}: {outputs}'
                else:
                    probs.append(outputs.probs)
                    familiarity += [] if outputs.familiarity is None else [outputs.familiarity]
        table = replace(table, reasons=reasons)
        used = replace(table, unused=()).used()
        pooled = pool_visits(used, probs, torch.cat(familiarity) if familiarity else None, self.rule.exclusive)
        labels, flags = (
            self.decide(Outputs(torch.zeros(0), pooled.probs[:], pooled.familiarity)) if len(used) else ([], [])
        )
        if by_item:
            answers = self.unanswered(table, table.shows_boxes)
            members = pooled.members
        else:
            visits, members = visit_rows(table, pooled.members)
            answers = self.unanswered(visits, table.shows_boxes)
            failed = tuple(entry for entry in used.unused if entry.kind not in (NO_BOX, NO_ANIMAL))
            answers = replace(answers, is_pooled=True, pooled_without=failed)
        rows = np.flatnonzero([not reason for reason in _reasons(answers.samples)])
        return self._filled(
            answers, rows, [labels[member] for member in members], [flags[member] for member in members]
        )

    @staticmethod
    def _filled(answers: AnswerTable, rows: np.ndarray, labels: list[list[Label]], flags: list[bool]) -> AnswerTable:
        for row, chosen, flag in zip(rows.tolist(), labels, flags, strict=True):
            answers.labels[row] = chosen
            answers.unfamiliar[row] = flag
        return answers


def outputs_on(model: Model, table: SampleTable) -> Outputs:
    """All the outputs for some samples, on the host. Features go through the cache."""
    return joined(list(Predictor(model, cache=True).outputs(table)))


def joined(batches: Sequence[Outputs]) -> Outputs:
    """The outputs of at least one batch as one."""
    familiarity = [batch.familiarity for batch in batches if batch.familiarity is not None]
    return Outputs(
        torch.cat([batch.features for batch in batches]),
        torch.cat([batch.probs for batch in batches]),
        torch.cat(familiarity) if familiarity else None,
    )


def _stacked(views: Sequence[Tensor]) -> list[Tensor]:
    """One batch, unless a pipeline left the sizes as they were."""
    return [torch.stack(list(views))] if len({view.shape for view in views}) == 1 else [view[None] for view in views]


def _reasons(table: SampleTable) -> Sequence[str | None]:
    return table.reasons or [None] * len(table)
