"""Fitting a decision rule on held-out predictions, and the record of what it promises."""

from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor

from hcl_mm.decision.blocks import Rows, by_blocks, row_blocks, some_rows, take_rows
from hcl_mm.decision.calibration import count_labels, count_scores, fit_thresholds, metrics_of_labels
from hcl_mm.decision.class_mix import ClassMix, measure_class_mix
from hcl_mm.decision.operating import AnswerPaths, has_end
from hcl_mm.decision.promise import (
    ASSURANCE,
    count_groups,
    most_specific_threshold,
    percent,
    promise_threshold,
    samples_needed,
    validated_threshold,
)
from hcl_mm.decision.rule import DecisionRule, RuleRecord, check_goal
from hcl_mm.decision.unfamiliar import FALSE_ALARMS, UnfamiliarFlag
from hcl_mm.errors import HclError, listing, warn
from hcl_mm.functional.propagate import descendant_max

_FOLDS = 5
_SHORTFALL = 0.02  # of precision
_AIMS = 4


class Calibration(RuleRecord, total=False):
    """What a calibrated model promises, beside its rule.

    Attributes:
        accuracy: The promised accuracy, if there is one.
        assurance: The chance that it holds.
        precision: The goal for tags, if there is one.
        split: What the samples are called.
        samples: How many there were.
        independent_samples: How many scenes or groups they come in.
        coarse_samples: How many have a label that cannot confirm a leaf.
        left_out: How many more there were, which the model was trained on.
        leaked: In a model of version 0.2: how many of the samples it was trained on, which voids the promise.
        split_chose_checkpoint: Whether the same samples chose the checkpoint.
        tightened_from: The threshold before the validation data raised it, if it did.
        class_mix: The classes' shares among the samples, for which a promised accuracy holds.
        measured: What the rule gives on the samples, in percent.
    """

    accuracy: float | None
    assurance: float | None
    precision: float | None
    split: str
    samples: int
    independent_samples: int
    coarse_samples: int
    left_out: int
    leaked: int
    split_chose_checkpoint: bool
    tightened_from: float
    class_mix: ClassMix
    measured: dict[str, float]


@dataclass(frozen=True)
class Goal:
    """What a rule is fitted for.

    Attributes:
        accuracy: How often a sample's one answer must be right, counting no answer as right.
        assurance: The chance that the accuracy holds on new data like the held-out data; 0.9 by default.
        precision: For tags: what share of each class's predictions should be right.
        f1: For tags: make each class's F1 best.
        false_alarms: The share of the known classes' samples that may be flagged as unfamiliar; 0 flags none.
    """

    accuracy: float | None = None
    assurance: float | None = None
    precision: float | None = None
    f1: bool = False
    false_alarms: float = FALSE_ALARMS

    def __post_init__(self) -> None:
        check_goal(self.accuracy, self.assurance, self.precision)
        if self.assurance is not None and self.accuracy is None:
            raise HclError('The assurance belongs to a promised accuracy. Add --accuracy, or drop --assurance.')
        if not 0 <= self.false_alarms < 1:
            raise HclError(
                f'The false alarms must be a share from 0 to under 1, such as 0.05, not {self.false_alarms}.'
            )

    @property
    def scenes_to_calibrate(self) -> int:
        """Twice the fewest that can carry the promise; without one, as for 95%."""
        return 2 * samples_needed(self.accuracy or 0.95, self.assurance or ASSURANCE)


@dataclass(frozen=True)
class HeldOut:
    """Predictions for labelled samples that the model was not trained on.

    Attributes:
        outputs: The head's ``(N, classes)`` probabilities.
        truth: ``(N, C)`` closed booleans.
        unknown: The same of the nodes that are neither true nor false, if there are any.
        groups: ``(N,)``, each sample's scene or group.
        familiarity: ``(N, 2)`` from :meth:`Familiarity.held_out`, if the model has that.
        split: What the samples are called.
        choices: Among how many checkpoints these same samples chose the model.
        left_out: How many samples were left out, as the model was trained on them.
        is_validation: ``(N,)`` booleans: the user's validation data, among the folds of the training data.
        is_starved: ``(N,)`` booleans, from :func:`starved_by_folds`.
    """

    outputs: Rows
    truth: Rows
    unknown: Rows | None
    groups: np.ndarray
    familiarity: Tensor | None = None
    split: str = 'held-out'
    choices: int = 1
    left_out: int = 0
    is_validation: Tensor | None = None
    is_starved: Tensor | None = None

    def __len__(self) -> int:
        return len(self.outputs)

    def tensors(self, rows: slice | Tensor) -> tuple[Tensor, Tensor, Tensor | None]:
        """Some samples' outputs, truth and unknown nodes."""
        return self.outputs[rows], self.truth[rows], None if self.unknown is None else self.unknown[rows]

    def rows(self, kept: Tensor) -> 'HeldOut':
        """The samples that ``(N,)`` booleans mark."""
        if kept.all():
            return self
        return replace(
            self,
            outputs=take_rows(self.outputs, kept),
            truth=take_rows(self.truth, kept),
            unknown=None if self.unknown is None else take_rows(self.unknown, kept),
            groups=self.groups[kept.numpy()],
            familiarity=None if self.familiarity is None else self.familiarity[kept],
            is_validation=None if self.is_validation is None else self.is_validation[kept],
            is_starved=None if self.is_starved is None else self.is_starved[kept],
        )

    def for_goal(self, goal: Goal) -> 'HeldOut':
        """What a rule is fitted on: the validation data alone if it is enough for the goal, and else all."""
        if self.is_validation is None or not self.is_validation.any():
            return self
        validation = replace(self.rows(self.is_validation), split='val', is_validation=None)
        is_enough = count_groups(validation.groups) >= goal.scenes_to_calibrate
        return validation if is_enough or self.is_validation.all() else self


def fit_rule(rule: DecisionRule, held: HeldOut, goal: Goal) -> tuple[DecisionRule, Calibration | None]:
    """A rule with its temperature, its unfamiliar flag, and the thresholds for a goal, which hold with that flag.

    Args:
        rule: It gives the classes, and the nodes that are allowed.
        held: Samples of classes that are not allowed are left out. Validation data has the last word on a promise.
        goal: Without an accuracy, a precision or ``f1``, the rule keeps its way to choose nodes, and promises nothing.
    """
    if (allowed := rule.allowed) is not None:
        is_inside = by_blocks(lambda truth: ~(truth & ~allowed).any(1), held.truth)
        held = held.rows(is_inside if rule.exclusive else by_blocks(lambda truth: (truth & allowed).any(1), held.truth))
    held = held.for_goal(goal)
    fed = held if held.is_starved is None or held.is_starved.all() else held.rows(~held.is_starved)
    rule = rule.with_temperature(*fed.tensors(some_rows(fed.outputs)))
    rule = rule.changed(flag=_fit_flag(rule, held, goal))
    calibration: Calibration = {
        'accuracy': goal.accuracy,
        'assurance': goal.accuracy and (goal.assurance or ASSURANCE),
        'precision': goal.precision,
        'split': held.split,
        'samples': len(held),
        'independent_samples': count_groups(held.groups),
        'left_out': held.left_out,
        'leaked': 0,
        'split_chose_checkpoint': held.choices > 1,
    }
    if goal.accuracy is not None:
        rule, promise = _promise(rule, held, goal.accuracy, goal.assurance or ASSURANCE)
        calibration.update(promise)
    elif goal.precision is not None or goal.f1:
        rule, calibration['measured'] = _thresholds(rule, held, goal.precision)
    else:
        return rule, None
    return rule, {**calibration, **rule.to_dict()}


def _fit_flag(rule: DecisionRule, held: HeldOut, goal: Goal) -> UnfamiliarFlag | None:
    if held.familiarity is None or not goal.false_alarms:
        return None
    flag = UnfamiliarFlag.fit(held.familiarity[:, 0], held.groups, goal.false_alarms)
    some = some_rows(held.outputs)
    flag = flag.with_ancestors(rule.temper(held.outputs[some]), held.truth[some], held.familiarity[some, 1], rule.space)
    return flag if goal.accuracy is None else flag.with_borderline(held.familiarity[:, 0])


def _promise(rule: DecisionRule, held: HeldOut, accuracy: float, assurance: float) -> tuple[DecisionRule, Calibration]:
    """The rule with its threshold, and the entries that a promise adds to a calibration."""
    familiarity = None if held.familiarity is None else held.familiarity[:, 0]
    paths = rule.paths(held.outputs, held.truth, familiarity)

    def fit_threshold(paths: AnswerPaths) -> float:
        least = promise_threshold(paths.safe_from(), accuracy, assurance, held.groups, held.choices, held.is_starved)
        return most_specific_threshold(paths, least)

    threshold = fit_threshold(paths)
    promise: Calibration = {}
    if (rows := held.is_validation) is not None:
        raised = validated_threshold(threshold, paths.safe_from()[rows], held.groups[rows.numpy()], accuracy, assurance)
        if raised > threshold:
            promise['tightened_from'] = threshold
            threshold = raised
    rule = rule.changed(threshold=threshold)
    measured = paths.at(threshold)
    if not measured['answered']:
        warn(
            f'No answer is sure enough for {percent(accuracy)}, so the model will give none. Ask for less, add '
            'samples, or look for wrong labels with hcl-mm audit.'
        )
    flat = paths.flat()
    measured['flat_specificity'] = flat.at(fit_threshold(flat))['specificity']
    if held.unknown is not None:
        measured['unconfirmed'] = _unconfirmed_share(rule, held)
    promise['measured'] = measured
    promise['coarse_samples'] = int(by_blocks(lambda truth: ~has_end(truth, rule.space), held.truth).sum())
    if rule.exclusive:
        promise['class_mix'] = measure_class_mix(
            rule, held.outputs, held.truth, paths.safe_from() > threshold, held.groups
        )
    return rule, promise


def _unconfirmed_share(rule: DecisionRule, held: HeldOut) -> float:
    """The percentage of the samples whose answer lies below their coarse label, and so counts as wrong."""
    assert held.unknown is not None
    count = 0
    for rows in row_blocks(held.truth):
        familiarity = None if held.familiarity is None else held.familiarity[rows, 0]
        count += int((rule.decide(held.outputs[rows], familiarity).chosen & held.unknown[rows]).any(1).sum())
    return 100 * count / len(held)


def _thresholds(rule: DecisionRule, held: HeldOut, precision: float | None) -> tuple[DecisionRule, dict[str, float]]:
    """Thresholds fitted on few samples miss their precision on others, so they aim higher until they reach it."""
    hierarchy = rule.space.hierarchy
    folds = torch.from_numpy(np.unique(held.groups, return_inverse=True)[1] % _FOLDS)
    fold_counts = _fold_counts(rule, held, folds)
    counts = fold_counts.sum(0, dtype=torch.int32)
    aim = precision
    for _ in range(_AIMS):
        thresholds = torch.stack([fit_thresholds(counts - held_counts, hierarchy, aim) for held_counts in fold_counts])
        measured = _cross_validated(rule, held, thresholds, folds)
        shortfall = (precision or 0) - measured.get('precision', 100) / 100
        if aim is None or shortfall <= _SHORTFALL:
            break
        aim = min(aim + shortfall, (aim + 1) / 2)
    else:
        raise HclError(
            f'On samples that they were not fitted on, the thresholds give a precision of '
            f'{measured["precision"]:.0f}%, and not {percent(precision or 0)}. Add samples, or ask for less.'
        )
    rule = rule.changed(thresholds=fit_thresholds(counts, hierarchy, aim).tolist())
    assert rule.thresholds is not None
    names = rule.space.node_names
    if never := [name for name, threshold in zip(names, rule.thresholds.tolist()) if threshold > 1]:
        goal = f'a precision of {percent(precision)}' if precision else 'a right label'
        warn(f'{len(never)} of {len(names)} classes never reach {goal}, and are switched off: {listing(never)}.')
    return rule, measured


def _fold_counts(rule: DecisionRule, held: HeldOut, folds: Tensor) -> Tensor:
    """The :func:`count_scores` of each fold, stacked."""
    nothing = torch.zeros(0, held.truth.shape[1])
    counts = torch.stack([count_scores(nothing, nothing.bool())] * _FOLDS)
    for rows in row_blocks(held.truth):
        outputs, truth, unknown = held.tensors(rows)
        scores = rule.known_scores(outputs, unknown)
        for fold in range(_FOLDS):
            is_held = folds[rows] == fold
            count_scores(scores[is_held], truth[is_held], counts[fold])
    return counts


def _cross_validated(rule: DecisionRule, held: HeldOut, thresholds: Tensor, folds: Tensor) -> dict[str, float]:
    """Each sample is judged by the ``(folds, C)`` thresholds fitted without its fold, and by the usual 0.5."""
    hierarchy = rule.space.hierarchy
    is_leaf = torch.from_numpy(hierarchy.heights == 0)
    counts = torch.zeros(2, 3, len(hierarchy), dtype=torch.long)
    for rows in row_blocks(held.truth):
        outputs, truth, unknown = held.tensors(rows)
        scores = rule.known_scores(outputs, unknown)
        predicted = descendant_max(scores >= thresholds[folds[rows]], hierarchy)
        if held.familiarity is not None:
            predicted &= ~(rule.flags(outputs, held.familiarity[rows, 0])[:, None] & is_leaf)
        if unknown is not None:
            predicted &= ~unknown
        counts += torch.stack([count_labels(predicted, truth), count_labels(scores >= 0.5, truth)])
    fitted, usual = map(metrics_of_labels, counts)
    return fitted | {f'{name}@0.5': value for name, value in usual.items()}
