"""Predicting from a checkpoint alone, as a stream."""

from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from torch import Tensor

from hcl_mm.classifier.classifier import Classifier
from hcl_mm.classifier.inputs import inputs_of
from hcl_mm.classifier.predicting import Predictor, rule_for
from hcl_mm.decision.labels import Label
from hcl_mm.decision.rule import DecisionRule
from hcl_mm.decision.spans import Span
from hcl_mm.errors import HclError


class Inferencer:
    """Gives a model's answers one sample at a time, so that any number of inputs needs the same memory.

    Args:
        checkpoint: A saved model, or a checkpoint that was trained with hcl_mm.
        device: Where to compute, such as ``'cpu'`` or ``'cuda:1'``; by default a GPU if one works.
        batch_size: The samples in a forward pass; by default 32 images or 1024 feature rows.
        workers: The threads that decode images and clips; by default one for each core, up to 8.
        bgr: Whether image arrays are BGR, as OpenCV's are, and not RGB.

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
    ) -> None:
        self.model = Classifier.load(checkpoint, device).model
        self.predictor = Predictor(self.model, batch_size, workers)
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
    ) -> Iterator[tuple[str, list[Label]]]:
        """Yield each sample's name and its labels. The list is empty if the model is sure of no node.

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
        chosen_rule = self.rule(decoder, thr, topk, confidence, **rule)
        for names, outputs in self.predictor.batches(inputs_of(inputs, self.model, frames, self.bgr)):
            if not isinstance(outputs, HclError):
                yield from (answer[:2] for answer in self.predictor.answers(names, outputs, chosen_rule))
            elif on_error is None:
                raise outputs
            else:
                on_error(names[0], outputs)

    def scores(self, inputs: Any, frames: bool = False) -> Iterator[tuple[list[str], Tensor]]:
        """Yield each batch's names, and its calibrated ``(N, classes)`` probabilities.

        Args:
            inputs: Folders, files, PIL images, arrays or a DataFrame: one of them, or any iterable.
            frames: Treat each folder, or array of images, as the frames of one clip.
        """
        for names, outputs in self.predictor.outputs(inputs_of(inputs, self.model, frames, self.bgr)):
            yield names, self.model.rule.temper(outputs.probs)

    def spans(self, video: str | Path, every: float, rule: DecisionRule | None = None) -> Iterator[Span]:
        """A video's labels over time. Each step is scored as a clip, and adjacent steps with equal labels are joined.

        Args:
            video: A file of any length.
            every: The seconds in a step.
            rule: A decision rule from :meth:`rule`; by default the model's own.

        Raises:
            HclError: For a damaged or cut-off video, after the spans that could be read.
        """
        return self.predictor.spans(video, every, rule or self.model.rule)

    def rule(self, *arguments: Any, **keywords: Any) -> DecisionRule:
        """Make a decision rule other than the model's own, to pass to :meth:`spans`.

        Args:
            *arguments: ``decoder``, ``thr``, ``topk`` and ``confidence``, in that order. They mean what they do in a
                call of the inferencer.
            **keywords: Any of those four by name, or ``level``, ``within`` and ``only``.
        """
        return rule_for(self.model, *arguments, **keywords)
