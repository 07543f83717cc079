"""Finding wrong labels: among training samples, and among samples that a model has not seen."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from hcl_mm.classifier.hold_out import folds, parts_in, scenes_in
from hcl_mm.classifier.solving import targets_of
from hcl_mm.decision.blocks import Rows, SpooledRows, by_blocks, row_blocks, some_rows
from hcl_mm.decision.evaluation import node_rows, node_truth
from hcl_mm.decision.operating import coherent_scores, rows_a_pass
from hcl_mm.decision.rule import DecisionRule
from hcl_mm.errors import HclError, warn
from hcl_mm.heads.data import TrainingData
from hcl_mm.heads.selection import HeadSearch
from hcl_mm.hierarchy import LabelSpace
from hcl_mm.labelling.evidence import compact_features, gather_evidence
from hcl_mm.labelling.kinship import Kinship
from hcl_mm.labelling.suspects import label_nodes, suspect_tags, usual_tag_probs
from hcl_mm.labelling.wrong_labels import Verdicts, WrongLabels, find_wrong_labels
from hcl_mm.samples import SampleTable
from hcl_mm.samples.contents import content_ids
from hcl_mm.samples.parts import FOLDS

_MOST_TAGGED = 15_000  # samples that the heads for tags learn from; more add little, and would take the memory
_LEAST_SCENES = 8  # of the median class
_LEAST_CHANCE = 0.01
_BLOCK = 2048
_MILESTONES = (10, 50, 200, 1000, 5000)

FeaturesOf = Callable[[np.ndarray], Tensor]


class Suspect(NamedTuple):
    """A sample's ``row``, with its doubted ``label`` and the ``suggestion`` as nodes or -1.

    Attributes:
        score: From 0 to 1; it ranks the suspects.
        chance: That the label is wrong. It is not known for tags.
    """

    row: int
    label: int
    suggestion: int
    score: float
    reason: str
    chance: float | None = None


def audit_pool(
    pool: SampleTable, space: LabelSpace, features_of: FeaturesOf, widths: tuple[int, ...] | None, streams: int = 1
) -> list[Suspect]:
    """The labels that the other samples contradict, and copies with rival labels; surest first.

    The pool is :func:`divided`. ``features_of`` takes its rows, and ``widths`` are those of an encoder's parts.
    """
    if len(np.unique(parts_in(pool) % FOLDS)) < 2:
        raise HclError(f'{pool.source}: has too few scenes or groups to hold any out. Label more photos first.')
    audit = _audit_classes if space.activation == 'softmax' else _audit_tags
    suspects = {suspect.row: suspect for suspect in audit(pool, space, features_of, widths, streams)}
    suspects |= {suspect.row: suspect for suspect in _conflicting_copies(pool, space)}
    return _surest_first(suspects.values())


def contradicted_labels(samples: SampleTable, outputs: Rows, rule: DecisionRule) -> list[Suspect]:
    """The same from a head's ``(N, classes)`` probabilities for samples that it has not learned from."""
    space = rule.space
    if space.activation == 'sigmoid':
        return _surest_first(_tag_suspects(samples, outputs, rule))
    kin = Kinship(space)
    labels = by_blocks(lambda truth: label_nodes(truth, space), node_rows(samples, space)[0])
    is_answered = torch.ones(len(space.hierarchy), dtype=torch.bool)  # a class that the model lacks is not doubted
    is_answered[: len(space.classes)] = outputs[some_rows(outputs)].amax(0) > 0
    rows = ((labels >= 0) & is_answered[labels]).nonzero()[:, 0]
    parts = [Verdicts.of(rule.temper(outputs[some]), labels[some], kin) for some in rows.split(rows_a_pass(space))]
    verdicts = Verdicts.joined(parts)
    wrong = WrongLabels(verdicts.chances(), verdicts.suggestions, torch.zeros_like(verdicts.is_contradicted))
    return _surest_first(_class_suspects(rows, labels[rows], wrong))


def likely_wrong(suspects: Sequence[Suspect]) -> dict[int, int]:
    """How many labels are likely to be wrong among the first 10, 50 and so on, and among all. Empty for tags."""
    chances = [suspect.chance for suspect in suspects if suspect.chance is not None]
    if not suspects or len(chances) < len(suspects):
        return {}
    counts = [*(count for count in _MILESTONES if count < len(chances)), len(chances)]
    return {count: round(sum(chances[:count])) for count in counts}


def _surest_first(suspects: Iterable[Suspect]) -> list[Suspect]:
    return sorted(suspects, key=lambda suspect: (-suspect.score, suspect.row))


def _audit_classes(
    pool: SampleTable, space: LabelSpace, features_of: FeaturesOf, widths: tuple[int, ...] | None, streams: int
) -> Iterator[Suspect]:
    _warn_of_small_classes(pool)
    kin = Kinship(space)
    labels = by_blocks(lambda truth: label_nodes(truth, space), node_rows(pool, space)[0])
    rows = np.flatnonzero(labels >= 0)
    labels = labels[rows]
    features = compact_features(lambda some: features_of(rows[some]), len(rows), widths, streams)
    scenes = torch.from_numpy(scenes_in(pool)[rows])
    chunks = gather_evidence(features, labels, scenes, torch.from_numpy(parts_in(pool)[rows] % FOLDS), kin)
    wrong = find_wrong_labels(chunks, kin)
    is_lone = (labels < len(space.classes)) & (labels.bincount()[labels] == 1)  # nothing can speak for its class
    chances = wrong.chances.masked_fill(is_lone | (wrong.chances < _LEAST_CHANCE), 0)
    return _class_suspects(torch.from_numpy(rows), labels, wrong._replace(chances=chances))


def _class_suspects(rows: Tensor, labels: Tensor, wrong: WrongLabels) -> Iterator[Suspect]:
    is_suspect = wrong.chances > 0
    for row, label, chance, suggestion, is_burst in zip(
        *(part[is_suspect].tolist() for part in (rows, labels, *wrong))
    ):
        reason = 'its whole scene looks like another class' if is_burst else 'it looks like another class'
        yield Suspect(row, label, suggestion, chance, reason, chance)


def _audit_tags(
    pool: SampleTable, space: LabelSpace, features_of: FeaturesOf, widths: tuple[int, ...] | None, streams: int
) -> Iterator[Suspect]:
    rows = np.sort(np.argsort(content_ids(pool), kind='stable')[:_MOST_TAGGED])
    subset = pool.take(rows)
    search = HeadSearch(
        TrainingData(features_of(rows), targets_of(subset, space), space, widths, streams), folds(subset)
    )
    choice = search.choose()[0]
    outputs = SpooledRows(len(space.classes))
    judged = []
    for split in search.splits:
        head = search.fit(choice, split.train)
        fold = parts_in(subset)[int(split.held[0])] % FOLDS
        for block in torch.from_numpy(np.flatnonzero(parts_in(pool) % FOLDS == fold)).split(_BLOCK):
            outputs.append(head(features_of(block.numpy())))
            judged += block.tolist()
    for suspect in _tag_suspects(pool.take(np.array(judged, np.int64)), outputs, DecisionRule(space)):
        yield suspect._replace(row=judged[suspect.row])


def _tag_suspects(samples: SampleTable, outputs: Rows, rule: DecisionRule) -> Iterator[Suspect]:
    space = rule.space
    truth, unknown = node_rows(samples, space)

    def probs_of(rows: slice) -> Tensor:
        return coherent_scores(rule.temper(outputs[rows]), space)

    usual = usual_tag_probs((probs_of(rows), truth[rows]) for rows in row_blocks(truth))
    for rows in row_blocks(truth):
        suspicions = suspect_tags(probs_of(rows), truth[rows], None if unknown is None else unknown[rows], usual, space)
        for row, (score, label, suggestion) in enumerate(zip(*(part.tolist() for part in suspicions)), rows.start):
            if score > 0:
                reason = (
                    'a tag seems to be missing'
                    if label < 0
                    else f'the tag {space.node_names[label]} seems not to apply'
                )
                yield Suspect(row, label, suggestion, score, reason)


def _conflicting_copies(pool: SampleTable, space: LabelSpace) -> Iterator[Suspect]:
    """Exact copies of which one has a label that another denies."""
    contents = content_ids(pool)
    order = np.argsort(contents, kind='stable')
    labels = pool.labels[order]
    is_rival = (np.diff(contents[order]) == 0) & ((labels[1:] != labels[:-1]).sum(axis=1) > 0)
    order = order[np.isin(contents[order], contents[order][1:][is_rival])]
    for rows in np.split(order, np.flatnonzero(np.diff(contents[order])) + 1) if len(order) else ():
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
            yield Suspect(row, label, suggestion, 1.0, reason, chance=0.5)


def _warn_of_small_classes(pool: SampleTable) -> None:
    first_rows = np.unique(scenes_in(pool), return_index=True)[1]
    scenes = replace(pool, features=None).take(first_rows).counts()
    median = float(np.median(scenes[scenes > 0]))
    if median < _LEAST_SCENES:
        warn(
            f'{pool.source}: the median class has too few scenes ({median:.0f}), so the model is often wrong '
            f'itself, and many suspects will have the right label. An audit works from about {_LEAST_SCENES} a class.'
        )
