"""Predicting on any number of inputs, into a file or as a stream."""

import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import chain, groupby
from pathlib import Path
from typing import Literal

from hcl_mm import __version__
from hcl_mm.apis.answer_files import FORMATS, check_output, write_answers
from hcl_mm.classifier.answers import AnswerTable, joined_answers
from hcl_mm.classifier.classifier import Classifier, as_classifier
from hcl_mm.classifier.predicting import Predictor
from hcl_mm.classifier.reading import input_reader
from hcl_mm.classifier.resuming import resumed_answers
from hcl_mm.classifier.rules import rule_for
from hcl_mm.errors import HclError, warn
from hcl_mm.formats.classes import ClassesLike
from hcl_mm.io.digests import plain_sha256
from hcl_mm.io.journal import open_journal
from hcl_mm.io.paths import existing_file, locate
from hcl_mm.io.ranks import alone, gathered, group_rank
from hcl_mm.recipe import Recipe
from hcl_mm.samples import SampleTable
from hcl_mm.samples.inputs import Inputs
from hcl_mm.samples.loading import Data
from hcl_mm.samples.unused import Unused, tell_of_unused
from hcl_mm.samples.visits import with_visits
from hcl_mm.type_aliases import ReadingOptions
from hcl_mm.video.clips import is_clip
from hcl_mm.video.steps import check_step


@dataclass
class Predicted:
    """How a run of ``predict`` went.

    Attributes:
        rows: How many items, visits or spans it answered or tried to.
        errors: Why some have no answer.
        unused: What has no row.
        expected_accuracy: Under a promise, the share of this batch to expect a right answer or none for.
    """

    rows: int = 0
    errors: list[str] = field(default_factory=list)
    unused: list[Unused] = field(default_factory=list)
    expected_accuracy: float | None = None


def predict(
    model: Classifier | str | Path,
    inputs: Inputs,
    out: str | Path | None = None,
    *,
    format: Literal['megadetector', 'camtrap-dp'] | None = None,
    decoder: Literal['best_leaf', 'top_down', 'conditional_risk', 'back_off'] | None = None,
    thr: float | None = None,
    topk: int | None = None,
    confidence: float | None = None,
    level: str | None = None,
    within: str | None = None,
    only: ClassesLike | None = None,
    crops: bool | None = None,
    boxes: str | Path | None = None,
    min_detection: float | None = None,
    per: str | None = None,
    frames: bool = False,
    every: float | None = None,
    draw: str | Path | None = None,
    examples: Data = None,
    files: str | Path | None = None,
    reading: ReadingOptions | None = None,
    device: str | None = None,
    batch_size: int | None = None,
    workers: int | None = None,
    show: Callable[[Iterator[AnswerTable]], None] | None = None,
) -> Predicted:
    """Label photos, clips or feature rows with a model.

    It needs the same memory for any number of photos. An input that fails gets a row that says why. For a DataFrame,
    use ``Classifier.predict``.

    Args:
        model: A saved model, or a checkpoint that was trained with hcl_mm.
        inputs: Images, clips, folders, tables that list them, or files of feature rows.
        out: Write a table (.csv), records (.json), subtitles (.vtt) or a page to review them in (.html). If the run is
            interrupted, the same one goes on where it stopped.
        format: Write the output as that tool reads it.
        decoder: Give one label, chosen by this decoder.
        thr: Give the most specific nodes that reach this score.
        topk: Give this many leaves.
        confidence: Go up from the best leaf to the first node that reaches this score.
        level: Answer at this level, such as ``family`` or 2.
        within: Allow only what lies under this node.
        only: Allow only the nodes that this file lists, and what lies under them.
        crops: Whether each of the inputs' own boxes is classified, or each whole photo; by default as in training.
        boxes: A detector's file with the boxes of the photos: MegaDetector's, SpeciesNet's, or COCO results.
        min_detection: The confidence from which a detector's box counts; by default as in training, or 0.2.
        per: One answer for each visit: the column that names the visits, ``scene`` for bursts, ``photo`` for all the
            boxes of a photo, or ``none``; by default as in training.
        frames: Treat each folder as the frames of one clip.
        every: Label a video in steps of this many seconds, and give the time spans.
        draw: Also save each image with its labels, in this folder.
        examples: Labelled data, of which the page shows the likest photos beside each guess.
        files: The folder with the images or clips that a table names; by default the table's folder.
        reading: How to read a table of inputs, as in ``{'file_column': 'photo'}``.
        device: Where to compute, such as ``cpu`` or ``cuda:1``; by default a GPU if one works.
        batch_size: The samples in a forward pass; by default 32 images or 1024 feature rows.
        workers: The threads that decode images and clips; by default one for each core, up to 8.
        show: A function that reads the answers as they come.
    """
    check_output(out, format, every is not None, examples is not None)
    trained = as_classifier(model, device).model
    given = Recipe(crops=crops, min_detection=min_detection, per=per, files=files, reading=dict(reading or {}))
    per = given.over(trained.recipe).per if every is None else None
    rule = rule_for(trained, decoder, thr, topk, confidence, level, within, only, per)
    tables = [with_visits(table, per) for table in input_reader(trained, given, boxes, frames).tables(inputs)]
    if every is not None:
        tables = _videos(tables, every, inputs)
    _check_inputs(tables, out, draw, workers, every)
    # Visits are answered at the end, so a killed run keeps their features in place of their answers.
    has_visits = any(table.visits is not None for table in tables)
    is_page = Path(out or '').suffix.lower() in ('.html', '.htm')
    if out is not None and is_page:
        from hcl_mm.reports.answers import check_page_inputs

        check_page_inputs(out, tables, every is not None)
    predictor = Predictor(trained, rule, cache=has_visits or is_page, batch_size=batch_size, workers=workers)
    by_item = format in FORMATS or is_page
    answer: Callable[[SampleTable], Iterator[AnswerTable]] = partial(predictor.answers, by_item=by_item)
    if group_rank()[0] > 0:
        _help_first_rank(answer)
        return Predicted()
    if every is not None:
        answer = partial(predictor.span_answers, every=every)
    else:
        answer = partial(_with_other_ranks, answer)
    summary = Predicted(unused=[entry for table in tables for entry in table.unused])

    def finished(parts: Iterable[AnswerTable]) -> Iterator[AnswerTable]:
        for answers in parts if draw is None else _drawn(parts, tables, Path(draw), predictor):
            summary.rows += len(answers)
            summary.errors += filter(None, answers.errors)
            summary.unused += answers.pooled_without
            yield answers

    def write(parts: Iterable[AnswerTable]) -> None:
        stream = finished(parts)
        if out is not None and show is None and examples is None:
            write_answers(out, stream, format, trained, boxes, examples)
        elif out is not None:
            kept = list(stream)
            with alone():  # the other ranks do not help to embed the examples
                write_answers(out, kept, format, trained, boxes, examples)
            stream = iter(kept)
        (show or list)(stream)

    if out is None or has_visits or not isinstance(model, str | Path):
        write(predictor.with_progress(chain.from_iterable(map(answer, tables)), sum(map(len, tables))))
    else:
        digests = [plain_sha256(str(existing_file(file))) for file in (model, only) if isinstance(file, str | Path)]
        with open_journal(out, [__version__, digests, rule.to_dict(), decoder, level, frames, every]) as journal:
            write(chain.from_iterable([resumed_answers(table, answer, journal, predictor) for table in tables]))
    gathered(None)  # which dismisses the other ranks
    for message in predictor.check.warnings():
        warn(message)
    summary.expected_accuracy = predictor.check.expected_accuracy
    tell_of_unused(summary.unused, tables[0].source)
    return summary


def _with_other_ranks(
    answer: Callable[[SampleTable], Iterator[AnswerTable]], table: SampleTable
) -> Iterator[AnswerTable]:
    """The first rank alone keeps the journal and writes. It sends the others each table of pictures that is left."""
    if table.items is not None:
        gathered(table)
    yield from answer(table)


def _help_first_rank(answer: Callable[[SampleTable], Iterator[AnswerTable]]) -> None:
    while (table := gathered(None)[0]) is not None:
        for _ in answer(table):
            pass


def _videos(tables: list[SampleTable], every: float, inputs: Inputs) -> list[SampleTable]:
    """The photos in a folder are left out."""
    check_step(every)
    named = {
        str(locate(path)) for path in (inputs if isinstance(inputs, list) else [inputs]) if isinstance(path, str | Path)
    }
    videos = []
    for table in tables:
        if table.files is not None:
            table = table.without([not is_clip(file) and file not in named for file in table.files], 'is no video')
        if not len(table):
            raise HclError(f'{table.source}: holds no video. Check the folder.')
        videos.append(table)
    return videos


def _check_inputs(
    tables: list[SampleTable], out: str | Path | None, draw: str | Path | None, workers: int | None, every: float | None
) -> None:
    if not tables:
        raise HclError('There are no inputs. Give a folder, or some files.')
    rows = [table for table in tables if table.items is None]
    if rows and (draw or every):
        raise HclError(f'{rows[0].source}: holds feature rows, which {"--draw" if draw else "--every"} cannot use.')
    if draw and (every is not None or any(table.visits is not None for table in tables)):
        raise HclError('--draw saves one picture an input, so not with --every or --per. Drop one, or give --per none.')
    count = sum(map(len, tables))
    if Path(out or '').suffix.lower() == '.vtt' and count > 1:
        raise HclError(f'{out}: subtitles are for one video, and there are {count}. Write .csv or .json.')
    if workers and (every or len(rows) == len(tables)):
        warn('--workers plays no part, as feature rows and long videos are read one after another.')


def _drawn(
    parts: Iterable[AnswerTable], tables: Sequence[SampleTable], folder: Path, predictor: Predictor
) -> Iterator[AnswerTable]:
    """Save each photo with the answers for all its boxes. Where that fails, its rows say why."""
    from hcl_mm.reports.drawing import draw_answers

    files = [item.file for table in tables for item in table.items or () if item.file]
    top = os.path.commonpath({os.path.dirname(os.path.abspath(file)) for file in files}) if files else ''
    rows = (answers.take([row]) for answers in parts for row in range(len(answers)))
    for name, group in groupby(rows, lambda row: (row.samples.items or [])[0].file or row.samples.ids[0]):
        answers = joined_answers(list(group))
        items = answers.samples.items or []
        try:
            if not any(answers.errors):
                out = folder / f'{os.path.relpath(name, top) if items[0].file else name}.png'
                draw_answers(list(zip(items, answers.labels)), out, predictor.model.encoder.value_range)
        except (HclError, OSError) as error:
            answers = replace(
                answers, samples=answers.samples.with_reason([True] * len(items), f'cannot be drawn: {error}')
            )
        yield answers
