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
    """A :class:`Classifier`'s answers one at a time, in constant memory.

    Args:
        checkpoint: A saved model, or a checkpoint that was trained with hcl_mm.
        device: A GPU by default, if there is one.
        batch_size: Images, or feature rows, a forward pass; by default 32, or 1024.
        workers: Threads that decode images and clips; by default one a core, up to 8.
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
        """Each sample's name, with its labels; none where the model trusts no node.

        Args:
            inputs: As for :meth:`Classifier.predict`. Any iterable will do, and is read as the answers are.
            decoder: Give one label by this decoder.
            thr: Give the most specific nodes that reach this score.
            topk: Give this many leaves.
            confidence: Back off from the best leaf to the first node that reaches this score.
            frames: Take each folder, or array of images, for the frames of one clip.
            on_error: Called with an unreadable input's name and error, which is then not raised.
            **rule: ``level``, ``within`` or ``only``, as for :meth:`Classifier.predict`.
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
        """Batches of names, with their calibrated ``(N, classes)`` probabilities.

        Args:
            inputs: As for calling the inferencer.
            frames: The same.
        """
        for names, outputs in self.predictor.outputs(inputs_of(inputs, self.model, frames, self.bgr)):
            yield names, self.model.rule.temper(outputs.probs)

    def spans(self, video: str | Path, every: float, rule: DecisionRule | None = None) -> Iterator[Span]:
        """A video's labels in time. Each step is scored as a clip, and equal neighbours are joined.

        Args:
            video: A file of any length.
            every: The seconds in a step.
            rule: From :meth:`rule`; by default the model's own.

        Raises:
            HclError: For a damaged or cut-off video, after the spans that could be read.
        """
        return self.predictor.spans(video, every, rule or self.model.rule)

    def rule(self, *arguments: Any, **keywords: Any) -> DecisionRule:
        """Another way to answer, for :meth:`spans`.

        Args:
            *arguments: ``decoder``, ``thr``, ``topk`` and ``confidence``, as for calling the inferencer.
            **keywords: The same, and ``level``, ``within`` and ``only``.
        """
        return rule_for(self.model, *arguments, **keywords)
