"""Predicting from a checkpoint alone, as a stream."""

from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from torch import Tensor

from hcl_mm.classifier.classifier import Classifier
from hcl_mm.classifier.predicting import Predictor
from hcl_mm.classifier.reading import input_reader
from hcl_mm.classifier.rules import rule_for
from hcl_mm.decision.labels import Label
from hcl_mm.decision.rule import DecisionRule
from hcl_mm.decision.spans import Span
from hcl_mm.errors import HclError
from hcl_mm.recipe import Recipe
from hcl_mm.samples import SampleTable

_INPUTS_A_STEP = 64


class Labels(list[Label]):
    """A sample's labels, from the best down. ``unfamiliar`` says whether it is unlike every training class."""

    unfamiliar: bool = False


class Inferencer:
    """Gives a model's answers one sample at a time, so that any number of inputs needs the same memory.

    Args:
        checkpoint: A saved model, or a checkpoint that was trained with hcl_mm.
        device: Where to compute, such as ``'cpu'`` or ``'cuda:1'``; by default a GPU if one works.
        batch_size: The samples in a forward pass; by default 32 images or 1024 feature rows.
        workers: The threads that decode images and clips; by default one for each core, up to 8.
        bgr: Whether image arrays are BGR, as OpenCV's are, and not RGB.
        crops: False says that the inputs are already cut, for a model that was fitted on boxes.

    Attributes:
        space: The classes and the hierarchy.
        calibration: What the model promises, or None.

    Example:
        ``for name, labels in Inferencer('model.pth')(['photos/']): print(name, labels[0].path)``
    """

    def __init__(
        self,
        checkpoint: str | Path,
        device: str | None = None,
        batch_size: int | None = None,
        workers: int | None = None,
        bgr: bool = False,
        crops: bool | None = None,
    ) -> None:
        self.model = Classifier.load(checkpoint, device).model
        self._loading: dict[str, Any] = dict(batch_size=batch_size, workers=workers)
        self._given = Recipe(crops=crops)
        self.space = self.model.space
        self.calibration = self.model.stored.calibration
        self.bgr = bgr

    def __call__(
        self,
        inputs: Any,
        decoder: str | None = None,
        thr: float | None = None,
        topk: int | None = None,
        confidence: float | None = None,
        frames: bool = False,
        on_error: Callable[[str, HclError], None] | None = None,
        **rule: Any,
    ) -> Iterator[tuple[str, Labels]]:
        """Yield each sample's name and its labels. The list is empty if the model is sure of no node.

        The list's attribute ``unfamiliar`` says whether the sample is unlike every training class.

        Args:
            inputs: Folders, files, PIL images, arrays or a DataFrame: one of them, or any iterable. It is read only as
                fast as the answers are.
            decoder: Give one label, chosen by ``'best_leaf'``, ``'top_down'``, ``'conditional_risk'`` or
                ``'back_off'``.
            thr: Give the most specific nodes that reach this score.
            topk: Give this many leaves.
            confidence: Go up from the best leaf to the first node that reaches this score.
            frames: Treat each folder, or array of images, as the frames of one clip.
            on_error: A function that gets the name and the error of an unreadable input. Without it, the error is
                raised.
            **rule: ``level`` answers at one level of the hierarchy. ``within`` allows only the nodes under one node,
                and ``only`` those under several.
        """
        predictor = Predictor(self.model, self.rule(decoder, thr, topk, confidence, **rule), **self._loading)
        for answers in (part for table in self._tables(inputs, frames) for part in predictor.answers(table)):
            for name, chosen, flag, error in zip(
                answers.samples.ids, answers.labels, answers.unfamiliar, answers.errors
            ):
                if error is None:
                    labels = Labels(chosen)
                    labels.unfamiliar = flag
                    yield name, labels
                elif on_error is None:
                    raise HclError(error)
                else:
                    on_error(name, HclError(error))

    def scores(self, inputs: Any, frames: bool = False) -> Iterator[tuple[list[str], Tensor]]:
        """Yield each batch's names, and its calibrated ``(N, classes)`` probabilities.

        Args:
            inputs: Folders, files, PIL images, arrays or a DataFrame: one of them, or any iterable.
            frames: Treat each folder, or array of images, as the frames of one clip.
        """
        for table in self._tables(inputs, frames):
            for rows, outputs in Predictor(self.model, **self._loading).batches(table):
                if isinstance(outputs, HclError):
                    raise outputs
                yield [table.ids[row] for row in rows], self.model.rule.temper(outputs.probs)

    def spans(self, video: str | Path, every: float, rule: DecisionRule | None = None) -> Iterator[Span]:
        """A video's labels over time. Each step is scored as a clip, and adjacent steps with equal labels are joined.

        Args:
            video: A file of any length.
            every: The seconds in a step.
            rule: A decision rule from :meth:`rule`; by default the model's own.

        Raises:
            HclError: For a damaged or cut-off video, after the spans that could be read.
        """
        return Predictor(self.model, rule or self.rule(), **self._loading).spans(video, every)

    def rule(self, *arguments: Any, **keywords: Any) -> DecisionRule:
        """Make a decision rule other than the model's own, to pass to :meth:`spans`.

        Args:
            *arguments: ``decoder``, ``thr``, ``topk`` and ``confidence``, in that order. They mean what they do in a
                call of the inferencer.
            **keywords: Any of those four by name, or ``level``, ``within`` and ``only``.
        """
        return rule_for(self.model, *arguments, **keywords)

    def _tables(self, inputs: Any, frames: bool) -> Iterator[SampleTable]:
        return input_reader(self.model, self._given, None, frames, self.bgr).tables(inputs, _INPUTS_A_STEP)
