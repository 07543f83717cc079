"""Finding wrong labels from out-of-fold predictions."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from hcl_mm.classifier.hold_out import folds, parts_in, scenes_in
from hcl_mm.classifier.solving import targets_of
from hcl_mm.decision.evaluation import node_truth
from hcl_mm.decision.operating import coherent_scores
from hcl_mm.errors import HclError, warn
from hcl_mm.heads.data import TrainingData
from hcl_mm.heads.selection import HeadSearch
from hcl_mm.hierarchy import LabelSpace
from hcl_mm.labelling.suspects import Suspicions, suspect_classes, suspect_tags, usual_tag_probs
from hcl_mm.samples import SampleTable
from hcl_mm.samples.contents import content_ids
from hcl_mm.samples.parts import FOLDS

_MOST_TRAINING = 15_000  # samples; more add little to a linear head, and would take the memory
_BLOCK = 2048
_LEAST_SCENES = 8  # of the median class


class Suspect(NamedTuple):
    """A sample's ``row``, its doubted ``label`` and the ``suggestion`` as nodes or -1, and how sure that is."""

    row: int
    label: int
    suggestion: int
    score: float
    reason: str


def audit_pool(
    pool: SampleTable,
    space: LabelSpace,
    features_of: Callable[[np.ndarray], Tensor],
    widths: tuple[int, ...] | None,
    streams: int = 1,
) -> list[Suspect]:
    """The labels that a head contradicts when their scene is held out, and copies with rival labels; surest first."""
    _warn_of_small_classes(pool, space)
    rows = np.sort(np.argsort(content_ids(pool), kind='stable')[:_MOST_TRAINING])
    subset = pool.take(rows)
    data = TrainingData(features_of(rows), targets_of(subset, space), space, widths, streams)
    search = HeadSearch(data, folds(subset))
    if not search.splits:
        raise HclError(f'{pool.source}: has too few scenes or groups to hold any out. Label more photos first.')
    choice = replace(search.choose()[0], prior_strength=1.0)  # the labels are as skewed as the training data
    usual = None
    if space.activation == 'sigmoid':
        truth, _ = node_truth(subset.take(search.held.numpy()), space)
        usual = usual_tag_probs(coherent_scores(search.held_out_probabilities(choice)[:], space), truth)
    suspects: dict[int, Suspect] = {}
    for split in search.splits:
        head = search.fit(choice, split.train)
        fold = parts_in(subset)[int(split.held[0])] % FOLDS
        for block in torch.from_numpy(np.flatnonzero(parts_in(pool) % FOLDS == fold)).split(_BLOCK):
            samples = pool.take(block.numpy())
            suspicions = suspicions_of(head(features_of(block.numpy())), samples, space, usual, head.has_samples)
            suspects |= {suspect.row: suspect for suspect in listed(suspicions, block)}
    suspects |= {suspect.row: suspect for suspect in _conflicting_copies(pool, space)}
    return sorted(suspects.values(), key=lambda suspect: (-suspect.score, suspect.row))


def suspicions_of(
    probs: Tensor, samples: SampleTable, space: LabelSpace, usual: Tensor | None, has_samples: Tensor | None = None
) -> Suspicions:
    """How surely some held-out probabilities contradict each sample's labels."""
    truth, unknown = node_truth(samples, space)
    if usual is not None:
        return suspect_tags(coherent_scores(probs, space), truth, unknown, usual, space)
    possible = (truth if unknown is None else truth | unknown)[:, : probs.shape[1]]
    suspicions = suspect_classes(probs, truth, possible, space)
    if has_samples is None:
        return suspicions
    return suspicions._replace(scores=suspicions.scores * (possible & has_samples).any(1))


def listed(suspicions: Suspicions, rows: Tensor) -> Iterator[Suspect]:
    """The samples whose label is contradicted."""
    is_suspect = suspicions.scores > 0
    for row, score, label, suggestion in zip(*(part[is_suspect].tolist() for part in (rows, *suspicions))):
        reason = 'it looks like another class'
        if label < 0 or suggestion < 0:
            reason = 'a tag seems to be missing' if label < 0 else 'a tag seems not to apply'
        yield Suspect(row, label, suggestion, score, reason)


def _conflicting_copies(pool: SampleTable, space: LabelSpace) -> Iterator[Suspect]:
    """Exact copies of which one has a label that another denies."""
    contents = content_ids(pool)
    order = np.argsort(contents, kind='stable')
    runs = np.split(order, np.flatnonzero(np.diff(contents[order])) + 1)
    for rows in (rows for rows in runs if len(rows) > 1):
        samples = pool.take(rows)
        truth, unknown = node_truth(samples, space)
        is_denied = ~truth if unknown is None else ~(truth | unknown)
        is_disputed = truth & is_denied.any(0)
        if not is_disputed.any():
            continue
        depths = torch.tensor(space.hierarchy.depths)
        for position, row in enumerate(rows.tolist()):
            others = is_disputed & is_denied[position]
            other = int(others.any(1).int().argmax()) if others.any() else (position + 1) % len(rows)
            label, suggestion = (
                int((marks * depths).argmax()) if marks.any() else -1
                for marks in (is_disputed[position], others[other])
            )
            reason = f'it is an exact copy of {samples.ids[other]}, which has another label'
            yield Suspect(row, label, suggestion, 1.0, reason)


def _warn_of_small_classes(pool: SampleTable, space: LabelSpace) -> None:
    first_rows = np.unique(scenes_in(pool), return_index=True)[1]
    scenes = replace(pool, features=None).take(first_rows).counts()
    median = float(np.median(scenes[scenes > 0]))
    if median < _LEAST_SCENES and space.activation == 'softmax':
        warn(
            f'{pool.source}: the median class has too few scenes ({median:.0f}), so the model is often wrong '
            f'itself, and most suspects will have the right label. An audit works from about {_LEAST_SCENES} a class.'
        )
