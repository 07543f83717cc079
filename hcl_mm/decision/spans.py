"""Labels over time."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import groupby
from typing import NamedTuple

from hcl_mm.decision.labels import Label


class Span(NamedTuple):
    """The labels from ``start`` to ``end``, in seconds from a video's first frame."""

    start: float
    end: float
    labels: list[Label]


def merge_spans(steps: Iterable[Span]) -> Iterator[Span]:
    """Join neighbours that have the same labels. A score becomes its mean over the time."""
    for _, group in groupby(steps, lambda step: {(own.label, own.guess) for own in step.labels}):
        span = next(group)
        for step in group:  # noqa: B031
            share, later = (step.end - step.start) / (step.end - span.start), {own.label: own for own in step.labels}
            span = Span(span.start, step.end, [_moved(own, later[own.label], share) for own in span.labels])
        yield span._replace(labels=sorted(span.labels, key=lambda own: -own.score))


def _moved(label: Label, towards: Label, share: float) -> Label:
    pairs = zip((label.score, *label.path_scores), (towards.score, *towards.path_scores))
    score, *path_scores = (old + share * (new - old) for old, new in pairs)
    return replace(label, score=score, path_scores=tuple(path_scores))
