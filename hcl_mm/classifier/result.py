"""What a fit reports: its choices, and its scores on the samples that can give fair ones."""

from dataclasses import dataclass, field, replace

import numpy as np
import torch
from scipy import sparse

from hcl_mm.classifier.hold_out import can_score, has_one_scene, scenes_in
from hcl_mm.classifier.model import Model
from hcl_mm.classifier.pooling import pool_visits
from hcl_mm.classifier.scoring import Scored, evaluate, for_model, metrics_of, unseen_part
from hcl_mm.classifier.solving import Solution
from hcl_mm.classifier.succession import Succession
from hcl_mm.classifier.training_set import TrainingSet
from hcl_mm.decision.blocks import take_rows
from hcl_mm.decision.promise import count_groups
from hcl_mm.decision.unfamiliar import NEVER
from hcl_mm.errors import HclError, quote
from hcl_mm.samples import SampleTable
from hcl_mm.samples.loading import DataReader
from hcl_mm.samples.unused import MERGED, Unused

_FEW_TAGGED = 0.05  # of the samples; so few with several labels may be slips
_TAIL = 0.025  # at each end of an interval


@dataclass
class FitResult:
    """What a fit chose, and how good it is. Each dict has the documented metric keys.

    Attributes:
        method: In words.
        seconds: How long it took.
        validation: The scores on held-out samples. It is empty if no class has a second scene.
        interval: The 95% interval of that top-1, in percent, with each scene as one draw.
        baseline: The scores of a plain linear head on the frozen network's output, on the same samples.
        test: The scores on the test samples whose scenes the model was not trained on, if there are any.
        held_out: Which samples ``validation`` is of, in words.
        samples: How many samples it learned from.
        scenes: How many scenes or groups those come in.
        notes: What else it decided, a sentence each.
        unused: Each file or row that was left out, as its ``input`` and the ``reason``.
        previous: How it compares with the model that it follows, if there is one.
    """

    method: str
    seconds: float = 0.0
    validation: dict[str, float] = field(default_factory=dict)
    interval: tuple[float, float] | None = None
    baseline: dict[str, float] = field(default_factory=dict)
    test: dict[str, float] | None = None
    held_out: str = ''
    samples: int = 0
    scenes: int = 0
    notes: list[str] = field(default_factory=list)
    unused: list[Unused] = field(default_factory=list)
    previous: Succession | None = None


def held_out_result(model: Model, data: TrainingSet, solution: Solution, frozen: Solution) -> FitResult:
    """A model's scores on the validation data, or without any on the held-out scenes of the training data.

    ``frozen`` is the solution on the frozen network, which has the plain head. Without a fine-tune it is ``solution``.
    """
    table = data.table
    result = FitResult(model.stored.method or '', samples=len(solution.train), unused=list(data.unused))
    result.scenes = count_groups(scenes_in(table)[solution.train.numpy()])
    rows = solution.held.numpy()
    rows = rows[np.isin(rows, frozen.held.numpy())]
    if table.is_in('val').any():
        rows = rows[table.is_in('val')[rows]]
        samples = table.take(rows)
        kind = 'validation'
    else:
        rows = rows[can_score(table)[rows]]
        is_lone = has_one_scene(table)
        samples = _without_classes(table.take(rows), is_lone)
        kind = 'cross-validated' if solution is frozen else 'held-out'
        if is_lone.any() and len(rows):
            result.notes.append(
                f'The held-out score leaves out the classes that have only one scene ({is_lone.sum():,}).'
            )
    if model.rule.flag is not None and model.rule.flag.threshold == NEVER:
        result.notes.append('Too few scenes are held out to flag unfamiliar photos.')
    if solution.head.settings.examples:
        result.notes.append(f'The model holds the features of {solution.head.settings.examples:,} training samples.')
    if data.unlabelled:
        verdict = 'helped, and are used' if solution.uses_unlabelled else 'did not help, and are not used'
        result.notes.append(f'On the held-out samples, {len(data.unlabelled):,} unlabelled photos {verdict}.')
    if not len(rows):
        return result
    positions = torch.from_numpy(rows)
    exclusive = model.rule.exclusive
    plain = pool_visits(samples, take_rows(frozen.plain_probs, frozen.positions_of(positions)), None, exclusive)
    result.baseline = metrics_of(model, plain.probs, plain.table)
    samples, probs, _, _ = pool_visits(
        samples, take_rows(solution.probs, solution.positions_of(positions)), None, exclusive
    )
    result.validation = metrics_of(model, probs, samples)
    unit = 'samples' if table.visits is None else 'visits'
    result.held_out = f'{len(samples):,} {kind} {unit}'
    if 'class/top1' in result.validation:
        has_leaf = np.diff(samples.labels.indptr) > 0
        result.interval = _interval(result.validation['class/top1'], count_groups(scenes_in(samples)[has_leaf]))
        if not has_leaf.all():
            result.held_out = f'{has_leaf.sum():,} {kind} {unit} with a leaf label'
    return result


def add_test_scores(result: FitResult, model: Model, test: SampleTable, inner_labels: str, everything: bool) -> None:
    """Score the test data as ``evaluate`` does. The model is made by now, so useless test data is only noted."""
    try:
        model, table = for_model(model, test, inner_labels)
        unseen, seen = unseen_part(model, table, model.recipe.by_looks, everything)
    except HclError as error:
        result.notes.append(f'There is no test score. {error}')
        result.unused += [*test.unused, *(Unused(name, 'cannot be scored') for name in test.ids)]
        return
    scored = table if everything else unseen
    result.unused += scored.unused
    if len(scored):
        result.test = evaluate(Scored(model, scored, seen, not (everything and seen)))
    if seen and not everything:
        rest = f'The test score is of the other {len(unseen):,}.' if len(unseen) else 'So there is no test score.'
        result.notes.append(f'{seen:,} of the {len(table):,} test samples are of scenes that were trained on. {rest}')


def data_notes(data: TrainingSet, reader: DataReader) -> list[str]:
    """What a user may not expect of how the data is used, a sentence each."""
    table = data.table
    notes = []
    if not table.has_boxes and reader.reading.crops is None and reader.given[0].annotations.has_boxes:
        notes.append('The data has boxes, and whole photos were used. With --crops, each box is a sample.')
    several = np.flatnonzero(np.diff(table.most_specific().indptr) > 1)
    if 0 < len(several) < _FEW_TAGGED * len(table):
        example = quote(table.ids[several[0]])
        notes.append(
            f'It is a model of tags, as {len(several):,} of the samples have several labels, such as {example}.'
        )
    if merged := sum(entry.reason == MERGED for entry in data.unused):
        notes.append(f'{merged:,} rows of later sources correct or repeat earlier ones.')
    if data.moved:
        rest = int(table.is_in('val').sum())
        outcome = f'The other {rest:,} give the score.' if rest else 'Whole scenes are held out in their place.'
        notes.append(
            f'{data.moved:,} validation samples are of the same scenes as training samples, so their score would be '
            f'too high. They are training data now. {outcome}'
        )
    return notes


def _without_classes(samples: SampleTable, is_dropped: np.ndarray) -> SampleTable:
    """A tag with no true sample has no AP, so it does not count in the mean."""
    labels = sparse.csr_array(samples.labels.multiply(~is_dropped))
    labels.eliminate_zeros()
    return replace(samples, labels=labels)


def _interval(percent: float, draws: int) -> tuple[float, float]:
    """Clopper and Pearson's."""
    from scipy.special import betaincinv

    right = percent / 100 * draws
    low = betaincinv(right, draws - right + 1, _TAIL) if right > 0 else 0.0
    high = betaincinv(right + 1, draws - right, 1 - _TAIL) if right < draws else 1.0
    return 100 * float(low), 100 * float(high)
