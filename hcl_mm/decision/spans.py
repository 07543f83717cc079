"""Labels over time."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import groupby
from typing import Any

from hcl_mm.decision.labels import Label


@dataclass(frozen=True)
class Span:
    """The labels from ``start`` to ``end``, in seconds from a video's first frame. It unpacks to those three."""

    start: float
    end: float
    labels: list[Label]
    unfamiliar: bool = False

    def __iter__(self) -> Iterator[Any]:
        return iter((self.start, self.end, self.labels))


def merge_spans(steps: Iterable[Span]) -> Iterator[Span]:
    """Join neighbours that have the same labels. A score becomes its mean over the time."""
    for _, group in groupby(
        steps, lambda step: ({(label.label, label.guess) for label in step.labels}, step.unfamiliar)
    ):
        span = next(group)
        for step in group:  # noqa: B031
            share = (step.end - step.start) / (step.end - span.start)
            later = {label.label: label for label in step.labels}
            labels = [_moved(label, later[label.label], share) for label in span.labels]
            span = replace(span, end=step.end, labels=labels)
        yield replace(span, labels=sorted(span.labels, key=lambda label: -label.score))


def _moved(label: Label, towards: Label, share: float) -> Label:
    pairs = zip((label.score, *label.path_scores), (towards.score, *towards.path_scores))
    score, *path_scores = (old + share * (new - old) for old, new in pairs)
    return replace(label, score=score, path_scores=tuple(path_scores))
