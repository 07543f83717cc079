"""What a fit reports: its choices, and its scores on the samples that can give fair ones."""

from dataclasses import dataclass, field, replace

import numpy as np
import torch
from scipy import sparse

from hcl_mm.classifier.model import Model
from hcl_mm.classifier.pool import VALIDATION, Pool
from hcl_mm.classifier.scoring import evaluate, metrics_of
from hcl_mm.classifier.solving import Solution
from hcl_mm.classifier.succession import Succession
from hcl_mm.decision.promise import count_groups
from hcl_mm.decision.unfamiliar import NEVER
from hcl_mm.errors import quote
from hcl_mm.samples import SampleTable
from hcl_mm.samples.leaks import in_training_scenes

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
        test: The scores on the test data, if there was any.
        held_out: Which samples ``validation`` is of, in words.
        samples: How many samples it learned from.
        scenes: How many scenes or groups those come in.
        notes: What else it decided, a sentence each.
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
    previous: Succession | None = None


def held_out_result(model: Model, pool: Pool, solution: Solution, frozen: Solution) -> FitResult:
    """A model's scores on the validation data, or without any on the held-out scenes of the training data.

    Args:
        model: What the fit made.
        pool: Its labelled samples.
        solution: The model's held-out predictions.
        frozen: Those on the frozen network, which has the plain head. Without a fine-tune it is ``solution``.
    """
    result = FitResult(model.stored.method or '', samples=len(solution.train))
    result.scenes = count_groups(pool.scenes[solution.train.numpy()])
    if pool.has_validation:
        rows = solution.held[torch.from_numpy(pool.parts)[solution.held] == VALIDATION]
        samples = pool.samples.take(rows.numpy())
        kind = 'validation'
    else:
        rows = solution.held[pool.can_score(solution.held)]
        samples = _without_classes(pool.samples.take(rows.numpy()), pool.has_one_scene)
        kind = 'cross-validated' if solution is frozen else 'held-out'
        unscored = int(pool.has_one_scene.sum())
        if unscored and len(rows):
            result.notes.append(f'The held-out score leaves out the classes that have only one scene ({unscored:,}).')
    if model.rule.flag is not None and model.rule.flag.threshold == NEVER:
        result.notes.append('Too few scenes are held out to flag unfamiliar photos.')
    if not len(rows):
        return result
    result.validation = metrics_of(model, solution.probs[solution.positions_of(rows)], samples)
    result.baseline = metrics_of(model, frozen.plain_probs[frozen.positions_of(rows)], samples)
    result.held_out = f'{len(rows):,} {kind} samples'
    if 'class/top1' in result.validation:
        has_leaf = np.diff(samples.labels.indptr) > 0
        result.interval = _interval(result.validation['class/top1'], count_groups(pool.scenes[rows.numpy()][has_leaf]))
        if not has_leaf.all():
            result.held_out = f'{has_leaf.sum():,} {kind} samples with a leaf label'
    return result


def data_notes(pool: Pool) -> list[str]:
    """What a user may not expect of how the data is used, a sentence each.

    Args:
        pool: The labelled samples of a fit.
    """
    notes = []
    if pool.copies:
        notes.append(f'{pool.copies:,} samples were left out, as the validation or test data has them too.')
    several = np.flatnonzero(np.diff(pool.samples.most_specific().indptr) > 1)
    if 0 < len(several) < _FEW_TAGGED * len(pool.samples):
        example = quote(pool.samples.ids[several[0]])
        notes.append(
            f'It is a model of tags, as {len(several):,} of the samples have several labels, such as {example}.'
        )
    if pool.pooled:
        notes.append(
            f'Most of the {pool.pooled:,} validation photos are of the same scenes as training photos, so their '
            'score would be too high. They are training data now, and whole scenes are held out.'
        )
    return notes


def shared_scenes_notes(model: Model, pool: Pool, test: SampleTable) -> list[str]:
    """If most test photos are of the training data's scenes, a note with the score of the others; else no note.

    Args:
        model: What the fit made.
        pool: Its labelled samples.
        test: The test data, which is always scored whole too.
    """
    is_shared = in_training_scenes(pool.samples.take(pool.training_rows.numpy()), test)
    if not is_shared.any():
        return []
    note = f'The test score is too high: {is_shared.sum():,} of its photos are of the same scenes as training photos.'
    if is_shared.all():
        return [note]
    metrics = evaluate(model, test.take(np.flatnonzero(~is_shared)))
    key, name = ('class/top1', 'top-1') if 'class/top1' in metrics else ('ranking/map', 'mAP')
    return [f'{note} The other {(~is_shared).sum():,} get {metrics.get(key, 0.0):.1f}% {name}.']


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
