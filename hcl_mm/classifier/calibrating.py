"""The third step of a fit, and all of ``calibrate``: fitting the decision rule on held-out predictions."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from hcl_mm.classifier.hold_out import scenes_in
from hcl_mm.classifier.model import Model
from hcl_mm.classifier.pooling import pool_visits
from hcl_mm.classifier.predicting import Predictor
from hcl_mm.classifier.reading import check_has_groups
from hcl_mm.classifier.scoring import unseen_part
from hcl_mm.decision.blocks import Rows, SparseRows, SpooledRows, some_rows
from hcl_mm.decision.evaluation import node_rows
from hcl_mm.decision.held_out import Goal, HeldOut, fit_rule
from hcl_mm.decision.promise import ASSURANCE, count_groups, samples_needed
from hcl_mm.decision.unfamiliar import FALSE_ALARMS, Familiarity
from hcl_mm.errors import HclError
from hcl_mm.heads.scaling import Scaling
from hcl_mm.labelling.confusions import held_out_confusions
from hcl_mm.labelling.counts import implied_prior
from hcl_mm.recipe import Recipe
from hcl_mm.samples import SampleTable
from hcl_mm.samples.classes import over_own_classes
from hcl_mm.samples.contents import content_ids
from hcl_mm.samples.unused import Unused, tell_of_unused
from hcl_mm.samples.visits import with_scenes
from hcl_mm.type_aliases import Keywords

_FOLDS = 5
_GOAL = ('accuracy', 'assurance', 'precision', 'f1')


def goal_of(recipe: Recipe) -> Goal:
    """What a recipe asks of the rule."""
    false_alarms = FALSE_ALARMS if recipe.false_alarms is None else recipe.false_alarms
    return Goal(recipe.accuracy, recipe.assurance, recipe.precision, bool(recipe.f1), false_alarms)


def calibrate(model: Model, held: HeldOut, recipe: Recipe, allowed: Tensor | None = None) -> None:
    """Give a model the rule that meets a recipe's goal, and have it remember that goal.

    ``allowed`` has ``(C,)`` booleans of the nodes that may be answered. A goal for only those is not remembered.
    """
    goal = goal_of(recipe)
    plain_rule = replace(model.stored, rule=None, calibration=None).decision_rule()
    model.set_rule(*fit_rule(plain_rule.changed(allowed=allowed), held, goal))
    held = held.for_goal(goal)
    outputs, truth, unknown = held.tensors(some_rows(held.outputs))
    if unknown is not None and model.rule.exclusive:
        truth = truth | unknown
    unrestricted = model.rule.changed(allowed=None)
    prior = implied_prior(unrestricted.temper(outputs), truth[:, : outputs.shape[1]], model.rule.exclusive)
    kept: Keywords = {name: getattr(recipe, name) if allowed is None else None for name in _GOAL}
    model.stored = replace(
        model.stored,
        prior=tuple(prior.tolist()),
        confusions=held_out_confusions(held, model.rule),
        recipe=replace(model.recipe, **kept, false_alarms=recipe.false_alarms, per=recipe.per),
    )


def goal_after(model: Model, given: Recipe) -> Recipe:
    """The model's recipe with what the user chose now. With no goal in either, tags get their best F1."""
    recipe = given.over(model.recipe)
    if recipe.accuracy is None and recipe.precision is None and not model.rule.exclusive:
        recipe = replace(recipe, f1=True)
    goal_of(recipe)
    return recipe


def calibrate_on(
    model: Model, written: SampleTable, inner_labels: str, given: Recipe, allowed: Tensor | None, split: str
) -> None:
    """Calibrate on those of some labelled samples that are new to the model, and of its classes."""
    recipe = goal_after(model, given)
    if recipe.accuracy is not None:
        check_has_groups(model, written, given)
    table = over_own_classes(written, model.space, model.rule.exclusive, inner_labels, model.recipe.hierarchy)
    held, unused = predict_held_out(model, table, split, recipe.by_looks)
    calibrate(model, held, recipe, allowed)
    tell_of_unused(unused, table.source)


def recalibrate(model: Model, held: HeldOut | None, recipe: Recipe, allowed: Tensor | None) -> None:
    """Calibrate on the held-out predictions of the fit that made the model."""
    if held is None or recipe.per != model.recipe.per:
        raise HclError(f'{model.source}: holds no held-out predictions for that. Give calibrate some labelled data.')
    scenes = count_groups(held.for_goal(goal_of(recipe)).groups)
    if (
        recipe.accuracy
        and model.stored.choices
        and scenes < samples_needed(recipe.accuracy, recipe.assurance or ASSURANCE)
    ):
        raise HclError(
            f'The fine-tune held out {scenes} scenes, which are too few for that promise. Fit again with '
            f'accuracy={recipe.accuracy:g}, which holds out more, or give calibrate other labelled data.'
        )
    calibrate(model, held, recipe, allowed)


def held_out_of(
    model: Model, table: SampleTable, probs: Rows, familiarity: Tensor | None, is_starved: np.ndarray | None = None
) -> HeldOut:
    """Predictions for samples that have scenes, pooled if they have visits. Only a fit's folds can starve a sample."""
    pooled = pool_visits(table, probs, familiarity, model.rule.exclusive)
    truth, unknown = node_rows(pooled.table, model.space)
    is_validation = None if table.parts is None else torch.from_numpy(pooled.table.is_in('val'))
    starved = None if is_starved is None else torch.from_numpy(np.bincount(pooled.members, is_starved) > 0)
    return HeldOut(
        pooled.probs,
        truth,
        unknown,
        scenes_in(pooled.table),
        pooled.familiarity,
        is_validation=is_validation,
        is_starved=starved,
    )


def predict_held_out(
    model: Model, table: SampleTable, split: str, by_looks: bool
) -> tuple[HeldOut, tuple[Unused, ...]]:
    """Predictions to calibrate on, for the samples that are new to a model; and all that is left out.

    A model without a ``Familiarity`` gets one, from these samples.
    """
    unseen, seen = unseen_part(model, table, by_looks)
    if not len(unseen):
        raise HclError(
            f'{table.source}: is what the model was trained on, or of the same scenes or groups, where it is right '
            'more often than on new samples. Calibrate on held-out data, or give fit the --accuracy.'
        )
    unseen = with_scenes(unseen, by_looks)
    probs = SpooledRows(len(model.space.classes))
    features = _features_on(model, unseen, probs.append)
    members = _class_members(model, unseen)
    if model.familiarity is None:
        familiarity = _cross_fitted_familiarity(model, features, members, scenes_in(unseen))
    else:
        module = model.familiarity.cpu()
        familiarity = module.held_out(module.scaling(features), members, torch.arange(len(unseen)))
        module.to(model.device)
    provenance = model.stored.provenance
    is_all_new = provenance and len(provenance.contents) and not np.isin(content_ids(unseen), provenance.contents).any()
    choices = 1 if is_all_new else model.stored.choices or 1
    held = held_out_of(model, unseen, probs, familiarity)
    return replace(held, split=split, choices=choices, left_out=seen), unseen.unused


def fit_familiarity(model: Model, table: SampleTable) -> None:
    """Give a model that ``fit`` did not make the class means of some of its training samples."""
    features = _features_on(model, table, lambda probs: None)
    _set_familiarity(model, _fitter(model, features, _class_members(model, table))(torch.arange(len(table))))


def _fitter(model: Model, features: Tensor, members: SparseRows) -> Callable[[Tensor], Familiarity]:
    widths = model.encoder.widths if model.takes_pictures and model.head is not None else (features.shape[1],)
    scaling = Scaling(widths, normalises=model.takes_pictures).fit(features)
    scaled = scaling(features)
    return lambda rows: Familiarity.fit(scaling, scaled, members, rows, model.rule.exclusive)


def _cross_fitted_familiarity(model: Model, features: Tensor, members: SparseRows, scenes: np.ndarray) -> Tensor | None:
    folds = torch.from_numpy(scenes % _FOLDS)
    if len(folds.unique()) < 2:
        return None
    fit = _fitter(model, features, members)
    familiarity = torch.zeros(len(scenes), 2)
    for fold in folds.unique():
        module = fit((folds != fold).nonzero()[:, 0])
        rows = (folds == fold).nonzero()[:, 0]
        familiarity[rows] = module.held_out(module.scaling(features), members, rows)
    _set_familiarity(model, fit(torch.arange(len(scenes))))
    return familiarity


def _set_familiarity(model: Model, familiarity: Familiarity) -> None:
    model.familiarity = familiarity.to(model.device)
    model.stored = replace(model.stored, familiarity=familiarity.settings)


def _class_members(model: Model, table: SampleTable) -> SparseRows:
    """Each sample's class or possible classes, or its tags."""
    nodes = table.over(model.space.hierarchy, range(len(table.classes)))
    marks = nodes.marks() if model.space.activation == 'softmax' else nodes.labels
    return SparseRows(marks[:, : len(model.space.classes)])


def _features_on(model: Model, table: SampleTable, take_probs: Callable[[Tensor], None]) -> Tensor:
    features = []
    for outputs in Predictor(model, cache=True).outputs(table):
        take_probs(outputs.probs)
        features.append(outputs.features)
    return torch.cat(features)
