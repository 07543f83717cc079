"""Running a model over any number of inputs, a batch at a time."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import groupby, islice
from pathlib import Path
from typing import NamedTuple

import torch
from torch import Tensor

from hcl_mm.classifier.inputs import Input
from hcl_mm.classifier.model import Model, Outputs
from hcl_mm.decision.decoders import just_under
from hcl_mm.decision.labels import Label, LabelNames
from hcl_mm.decision.levels import allowed_nodes
from hcl_mm.decision.rule import DecisionRule
from hcl_mm.decision.spans import Span, merge_spans
from hcl_mm.decision.unfamiliar import NEVER
from hcl_mm.encoders.encoder import MOTION_SECONDS
from hcl_mm.errors import HclError, warn
from hcl_mm.formats.classes import ClassesLike, read_classes
from hcl_mm.formats.features.rows import read_rows
from hcl_mm.functional.plan import check_scores
from hcl_mm.heads.scaling import as_tensor, check_rows
from hcl_mm.io.images import swap_red_and_blue
from hcl_mm.io.progress import progress_bar
from hcl_mm.io.threads import default_workers, read_ahead
from hcl_mm.video.container import ClipError
from hcl_mm.video.steps import read_steps

_IMAGES = 32
_ROWS = 1024
_ROW_SCORES = 1 << 22  # a batch of rows gives at most about this many


class Batch(NamedTuple):
    """Samples' names with the model's outputs, or one input's name with why it has none."""

    names: list[str]
    outputs: Outputs | HclError


class Answer(NamedTuple):
    """A sample's name, its labels from the best down, and whether it is unlike every training class."""

    name: str
    labels: list[Label]
    unfamiliar: bool


class Predictor:
    """Feeds a model, decoding in threads ahead of it.

    Args:
        model: On its device.
        batch_size: Images, or feature rows, a forward pass; by default 32, or 1024.
        workers: Threads that decode images and clips; by default one a core, up to 8.
    """

    def __init__(self, model: Model, batch_size: int | None = None, workers: int | None = None) -> None:
        self.model = model
        self.images_a_batch = batch_size or _IMAGES
        self.rows_a_batch = batch_size or max(1, min(_ROWS, _ROW_SCORES // len(model.space.hierarchy)))
        self.workers = workers or default_workers()
        self._names = LabelNames(model.space)

    def batches(self, inputs: Iterable[Input]) -> Iterator[Batch]:
        """The model's outputs on the host, in order.

        Args:
            inputs: They are read as the outputs are.
        """
        for is_rows, group in groupby(inputs, lambda item: item.is_rows):
            if is_rows:
                for item in group:
                    yield from self._row_batches(item)
            else:
                yield from self._picture_batches(group)

    def outputs(self, inputs: Iterable[Input]) -> Iterator[tuple[list[str], Outputs]]:
        """The same, with an error raised for an unreadable input.

        Args:
            inputs: They are read as the outputs are.
        """
        for names, outputs in self.batches(inputs):
            if isinstance(outputs, HclError):
                raise outputs
            yield names, outputs

    def answers(self, names: Sequence[str], outputs: Outputs, rule: DecisionRule) -> list[Answer]:
        """A batch's answers.

        Args:
            names: Of its samples.
            outputs: On the host.
            rule: From :func:`rule_for`.
        """
        check_scores(outputs.probs)
        decision = rule.decide(outputs.probs, outputs.familiarity)
        return list(map(Answer, names, self._names(decision), decision.unfamiliar.tolist()))

    def spans(self, video: str | Path, every: float, rule: DecisionRule) -> Iterator[Span]:
        """A video's labels in time, in constant memory. Each step is scored as a clip, and equal neighbours are joined.

        Args:
            video: A file of any length.
            every: The seconds in a step.
            rule: From :func:`rule_for`.

        Raises:
            HclError: For a damaged or cut-off video, after the spans that could be read.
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
            with progress_bar(Path(video).name, None, 'step') as bar:
                while batch := list(islice(remaining, max(1, self.images_a_batch // encoder.frames))):
                    starts, ends, views = zip(*batch)
                    for start, end, answer in zip(starts, ends, self.answers(starts, self._classify(views), rule)):
                        yield Span(start, end, answer.labels, answer.unfamiliar)
                    bar.update(len(batch))

        yield from merge_spans(labelled(steps()))
        if errors:
            raise errors[0]

    def _row_batches(self, item: Input) -> Iterator[Batch]:
        model = self.model
        if not model.takes_rows:
            raise HclError(f'{model.source}: takes images or clips, and not feature rows.')
        rows = item.values
        try:
            if rows is None:
                names, rows = read_rows(item.name, model.stored.columns)
                check_rows(rows, model.head.centre, item.name)
            else:
                names = [str(int(item.name) + row) for row in range(rows.shape[0])]
                check_rows(rows, model.head.centre, 'The input')
        except HclError as error:
            yield Batch([item.name], error)
            return
        for start in range(0, len(names), self.rows_a_batch):
            some = slice(start, start + self.rows_a_batch)
            with torch.no_grad():
                outputs = model.on_rows(as_tensor(rows[some])).cpu()
            yield Batch(names[some], outputs)

    def _picture_batches(self, inputs: Iterable[Input]) -> Iterator[Batch]:
        encoder = self.model.encoder

        def prepared(item: Input) -> tuple[str, Tensor | HclError]:
            try:
                frames = encoder.read(item.name) if item.values is None else item.values
                return item.name, encoder.prepare(frames, item.name)
            except HclError as error:
                return item.name, error
            except Exception as error:  # the transforms share no error class
                return item.name, HclError(f'{item.name}: does not pass the test pipeline ({error}). Check its size.')

        samples = read_ahead(prepared, inputs, self.workers, self.images_a_batch + self.workers)
        for count, group in groupby(samples, lambda sample: len(sample[1]) if isinstance(sample[1], Tensor) else 0):
            while batch := list(islice(group, max(1, self.images_a_batch // count) if count else 1)):
                names, views = zip(*batch)
                yield Batch(list(names), self._classify(views) if count else views[0])

    @torch.no_grad()
    def _classify(self, views: Sequence[Tensor]) -> Outputs:
        alike = (torch.stack(list(group)) for _, group in groupby(views, lambda sample: sample.shape))
        return joined([self.model.on_views(batch).cpu() for batch in alike])


def joined(batches: Sequence[Outputs]) -> Outputs:
    """Several batches' outputs as one.

    Args:
        batches: At least one.
    """
    familiarity = [batch.familiarity for batch in batches if batch.familiarity is not None]
    return Outputs(
        torch.cat([batch.features for batch in batches]),
        torch.cat([batch.probs for batch in batches]),
        torch.cat(familiarity) if familiarity else None,
    )


def restriction(model: Model, within: str | None, only: ClassesLike | None) -> Tensor | None:
    """``(C,)`` booleans of the nodes that may be answered; None is all.

    Args:
        model: It gives the hierarchy.
        within: Allow only what lies under this node.
        only: The same for several nodes: their names, or a file of them.
    """
    names = None if only is None else read_classes(only, unique=False, known=model.space.hierarchy.spellings())
    return allowed_nodes(model.space, within, names, str(only) if isinstance(only, str | Path) else 'only')


def rule_for(
    model: Model,
    decoder: str | None = None,
    thr: float | None = None,
    topk: int | None = None,
    confidence: float | None = None,
    level: str | int | None = None,
    within: str | None = None,
    only: ClassesLike | None = None,
) -> DecisionRule:
    """A model's own rule, or the one that the arguments choose.

    Args:
        model: It gives the temperature and the unfamiliar flag.
        decoder: Give one label by this decoder.
        thr: Give the most specific nodes that reach this score.
        topk: Give this many leaves.
        confidence: Back off from the best leaf to the first node that reaches this score. For ``'back_off'`` the
            default is the calibrated threshold, or else 0.5.
        level: Answer at this level, such as ``'family'`` or 2.
        within: Allow only what lies under this node. A promise holds only for the restriction that it was made for.
        only: The same for several nodes: their names, or a file of them.
    """
    rule = model.rule
    allowed = restriction(model, within, only)
    if allowed is not None and allowed.tolist() != (rule.to_dict()['allowed'] or [True] * len(allowed)):
        if rule.threshold is not None:
            warn(
                'The accuracy was promised for other classes than these, so each answer is the best leaf, with no '
                'promise. For one, give the same --within or --only to hcl-mm calibrate.'
            )
            rule = rule.changed(threshold=None, flag=rule.flag and replace(rule.flag, borderline=NEVER))
        rule = rule.changed(allowed=allowed)
    ways: dict[str, object] = {}
    if decoder == 'back_off' or (confidence is not None and (decoder, thr, topk) == (None, None, None)):
        if level is not None:
            raise HclError('A decoder chooses the level of its answer itself. Give a decoder or a level, not both.')
        is_promised = confidence is None and rule.threshold is not None
        ways['threshold'] = rule.threshold if is_promised else just_under(0.5 if confidence is None else confidence)
    elif confidence is not None:
        warn('confidence is for the back_off decoder, and plays no part in this rule.')
    if decoder not in (None, 'back_off'):
        ways['decoder'] = decoder
    if thr is not None:
        ways['thresholds'] = [float(thr)] * len(model.space.hierarchy)
    if topk is not None:
        ways['topk'] = topk
    if len(ways) > 1:
        raise HclError('A decoder, a threshold and a top k are three rules for choosing labels. Give one.')
    return rule.changed(**ways, level=level)


def stream_has_changed(model: Model, flagged: int, samples: int) -> str | None:
    """A warning if far more samples are flagged than the false alarms explain.

    Args:
        model: With or without a flag.
        flagged: How many were unfamiliar.
        samples: Of how many.
    """
    from scipy.special import bdtrc

    flag = model.rule.flag
    if flag is None or not flagged or bdtrc(flagged - 1, samples, min(1.0, 2 * flag.false_alarms)) > 0.001:
        return None
    has_promise = model.stored.calibration and model.stored.calibration['accuracy']
    return (
        f'{flagged:,} of the {samples:,} samples are unfamiliar, where {flag.false_alarms:.0%} would be usual. This '
        f'batch is unlike the training data, so the {"promise" if has_promise else "held-out score"} does not cover '
        'it. hcl-mm suggest --model shows what is new.'
    )
