"""Predicting from a checkpoint alone."""

import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import groupby, islice
from pathlib import Path
from typing import Any, NamedTuple

import torch
from torch import Tensor
from tqdm import tqdm

from hcl_mm.apis.inputs import Input, inputs_of, read_ahead
from hcl_mm.apis.trained import Trained
from hcl_mm.decision.labels import Label, Labeller, allowed_nodes
from hcl_mm.decision.spans import Span, merge_spans
from hcl_mm.errors import HclError, warn
from hcl_mm.formats.classes import ClassesLike, as_classes
from hcl_mm.formats.features.rows import read_rows
from hcl_mm.video.container import ClipError
from hcl_mm.video.steps import read_steps

Rule = Callable[[Tensor], list[list[Label]]]
_ROWS = 1024


class Outputs(NamedTuple):
    """Samples' names with the head's ``(N, classes)`` probabilities, or one input's name with why it has none."""

    names: list[str]
    values: Tensor | HclError


class Inferencer:
    """A trained model with its classes, hierarchy, preprocessing and calibration. It runs no text from the checkpoint.

    Args:
        checkpoint: One that was trained or calibrated with hcl_mm.
        device: A GPU by default, if there is one.
        batch_size: Images, or feature rows, a forward pass; by default 32, or 1024.
        workers: Threads that decode images and clips; by default one a core, up to 8.
        bgr: Whether image arrays are BGR, as OpenCV's are, and not RGB.

    Attributes:
        space: The classes and the hierarchy.
        calibration: What ``hcl-mm calibrate`` stored, or None.

    Example:
        ``for name, labels in Inferencer('epoch_10.pth')(['photos/']): print(name, labels[0].path)``
    """

    def __init__(
        self,
        checkpoint: str | Path,
        device: str | None = None,
        batch_size: int | None = None,
        workers: int | None = None,
        bgr: bool = False,
    ) -> None:
        self.trained = Trained(checkpoint, device, batch_size or 32)
        self.space, self.calibration, self.bgr = self.trained.space, self.trained.calibration, bgr
        self.batch_size, self._rows = self.trained.batch_size, batch_size or _ROWS
        self.workers = workers or min(8, os.cpu_count() or 1)

    def __call__(
        self,
        inputs: Any,
        decoder: str | None = None,
        thr: float | None = None,
        topk: int | None = None,
        confidence: float | None = None,
        frames: bool = False,
        level: str | int | None = None,
        within: str | None = None,
        only: ClassesLike | None = None,
        on_error: Callable[[str, HclError], None] | None = None,
    ) -> Iterator[tuple[str, list[Label]]]:
        """Each sample's name, with its labels; none where the model trusts no node.

        A calibrated checkpoint answers as it was calibrated. Else a softmax head gives its best leaf, and a sigmoid
        head the most specific nodes that reach its threshold. The arguments choose another rule.

        Args:
            inputs: Images, clips, folders of them, files of feature rows, PIL images, uint8 image arrays, or arrays of
                feature rows: one, or any iterable, which is read as the answers are.
            decoder: Give one label by this decoder.
            thr: Give the most specific nodes that reach this score.
            topk: Give this many leaves.
            confidence: Back off to the deepest node that reaches this score. For ``'back_off'`` the default is the
                calibrated threshold, or else 0.5.
            frames: Take each folder, or array of images, for the frames of one clip.
            level: Answer at this level, such as ``'family'`` or 2.
            within: Allow only what lies under this node. Probabilities that add up to 1 are renormalised.
            only: The same for several nodes: their names, or a file of them.
            on_error: Called with an unreadable input's name and error, which is then not raised.
        """
        rule = self.rule(decoder, thr, topk, confidence, level, within, only)
        for names, values in self.outputs(inputs_of(inputs, self.trained, frames, self.bgr)):
            if isinstance(values, Tensor):
                yield from zip(names, rule(values))
            elif on_error is None:
                raise values
            else:
                on_error(names[0], values)

    def scores(self, inputs: Any, frames: bool = False) -> Iterator[tuple[list[str], Tensor]]:
        """Batches of names, with the head's ``(N, classes)`` probabilities, at the calibrated temperature."""
        for names, values in self.outputs(inputs_of(inputs, self.trained, frames, self.bgr)):
            if isinstance(values, HclError):
                raise values
            yield names, self.trained.calibrator.temper(values)

    def spans(self, video: str | Path, every: float, rule: Rule | None = None) -> Iterator[Span]:
        """A video's labels in time, in constant memory. Each step is scored as a clip, and equal neighbours are joined.

        Args:
            video: A file of any length.
            every: The seconds in a step.
            rule: From :meth:`rule`; by default the checkpoint's own.

        Raises:
            HclError: For a damaged or cut-off video, after the spans that could be read.
        """
        pictures, chosen = self.trained.pictures, rule or self.rule()
        faults: list[ClipError] = []

        def steps() -> Iterator[tuple[float, float, Tensor]]:
            try:
                for start, end, frames in read_steps(video, every, pictures.frames):
                    yield start, end, pictures.prepare(frames, str(video))
            except ClipError as error:
                faults.append(error)

        def labelled(steps: Iterator[tuple[float, float, Tensor]]) -> Iterator[Span]:
            while batch := list(islice(steps, max(1, self.batch_size // pictures.frames))):
                starts, ends, views = zip(*batch)
                yield from map(Span, starts, ends, chosen(self._predict(views)))

        yield from merge_spans(
            tqdm(labelled(steps()), Path(video).name, unit='step', disable=None, delay=2, leave=False)
        )
        if faults:
            raise faults[0]

    def rule(
        self,
        decoder: str | None = None,
        thr: float | None = None,
        topk: int | None = None,
        confidence: float | None = None,
        level: str | int | None = None,
        within: str | None = None,
        only: ClassesLike | None = None,
    ) -> Rule:
        """The function from the head's probabilities to labels. The arguments are those of calling the inferencer."""
        calibrator, head = self.trained.calibrator, self.trained.head
        if confidence is not None and decoder is None and thr is None and topk is None:
            decoder = 'back_off'
        elif confidence is not None and decoder != 'back_off':
            warn('confidence is for the back_off decoder, and plays no part in this rule.')
        if decoder == 'back_off' and confidence is None and calibrator.threshold is not None and level is None:
            decoder = None
        promise, cut = None, thr if thr is None else torch.tensor(thr)
        if decoder is None and thr is None and topk is None:
            promise, cut = calibrator.threshold, calibrator.thresholds
            if cut is not None and not self.calibration and head.get('thr') is None and head.get('topk'):
                cut, topk = None, head['topk']
        names = None if only is None else as_classes(only, unique=False, known=self.space.hierarchy.spellings())
        allowed = allowed_nodes(self.space, within, names, str(only) if isinstance(only, str | Path) else 'only')
        if promise is not None and allowed is not None:
            warn('The accuracy was promised for answers among all the classes. It need not hold within a part of them.')
        confidence = 0.5 if confidence is None else confidence
        labeller = Labeller(self.space, decoder, cut, topk, confidence, promise, level, allowed)
        return lambda outputs: labeller(calibrator.temper(outputs, allowed))

    def outputs(self, inputs: Iterable[Input]) -> Iterator[Outputs]:
        """The head's own probabilities, in order, a batch at a time."""
        for is_rows, group in groupby(inputs, lambda given: given.is_rows):
            if is_rows:
                for given in group:
                    yield from self._row_outputs(given)
            else:
                yield from self._picture_outputs(group)

    def _row_outputs(self, given: Input) -> Iterator[Outputs]:
        model, rows = self.trained.rows, given.values
        try:
            if rows is None:
                names, rows = read_rows(given.name, self.trained.settings['feature_names'])
            else:
                names = [str(int(given.name) + row) for row in range(len(rows))]
            model.check(rows, given.name if given.values is None else 'The input')
        except HclError as error:
            yield Outputs([given.name], error)
            return
        for start in range(0, len(names), self._rows):
            with torch.no_grad():
                values = model.predict(rows[start : start + self._rows]).cpu()
            yield Outputs(names[start : start + self._rows], values)

    def _picture_outputs(self, inputs: Iterable[Input]) -> Iterator[Outputs]:
        pictures = self.trained.pictures

        def prepared(given: Input) -> tuple[str, Any]:
            try:
                frames = pictures.read(given.name) if given.values is None else given.values
                return given.name, pictures.prepare(frames, given.name)
            except HclError as error:
                return given.name, error
            except Exception as error:  # the transforms share no error class
                return given.name, HclError(f'{given.name}: does not pass the test pipeline ({error}). Check its size.')

        samples = read_ahead(prepared, inputs, self.workers, self.batch_size + self.workers)
        for is_read, group in groupby(samples, lambda sample: isinstance(sample[1], Tensor)):
            while batch := list(islice(group, self.batch_size if is_read else 1)):
                names, views = zip(*batch)
                yield Outputs(list(names), self._predict(views) if is_read else views[0])

    @torch.no_grad()
    def _predict(self, views: Sequence[Tensor]) -> Tensor:
        alike = (list(group) for _, group in groupby(views, lambda own: own.shape))
        return torch.cat([self.trained.pictures.predict(torch.stack(group)).cpu() for group in alike])
