"""Choosing among large backbones, on a few hundred of the training samples."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from hcl_mm.classifier.hold_out import folds, scenes_in, training_rows
from hcl_mm.classifier.planning import Workload, build_encoder, make_plan
from hcl_mm.classifier.solving import solve, targets_of
from hcl_mm.classifier.training_set import TrainingSet
from hcl_mm.classifier.workspace import Workspace
from hcl_mm.encoders.backbones import Backbone
from hcl_mm.encoders.encoder import Encoder
from hcl_mm.heads.judging import held_out_score
from hcl_mm.recipe import Recipe
from hcl_mm.samples import SampleTable
from hcl_mm.samples.contents import content_ids

_TRIAL_SAMPLES = 400
_TRIAL_SHARE = 0.25  # of a time limit


def choose_backbone(
    names: Sequence[str], data: TrainingSet, recipe: Recipe, workspace: Workspace
) -> tuple[str, Encoder, str]:
    """The name and the encoder whose frozen features do best in cross-validation, and a sentence that says so."""
    table = _trial_table(data.table)
    trial = replace(data, table=table, unlabelled=[])
    items = table.items or []
    plans = {}
    for name in names:
        backbone = Backbone.named(name)
        size = backbone.size if backbone.clip_config else recipe.size or backbone.size
        encoder = build_encoder(name, size, items, recipe.weights, workspace.device)
        plans[name] = make_plan(name, encoder, Workload(items), replace(recipe, time_limit=None))
    seconds = sum(plan.seconds for plan in plans.values())
    if recipe.time_limit and seconds > _TRIAL_SHARE * 60 * recipe.time_limit:
        return names[0], plans[names[0]].cache.encoder, 'The time limit left no room to try several backbones.'
    workspace.say(f'Plan: first try {len(names)} backbones on {len(items)} samples. About {seconds / 60:.0f} minutes.')
    scores = {}
    for name, plan in plans.items():
        solution = solve(trial, plan.cache.encoder, folds(table), training_rows(table), recipe, workspace.device)
        scores[name] = (
            held_out_score(solution.probs, targets_of(table, data.space).take(solution.held))
            if len(solution.held)
            else 0.0
        )
    best = max(scores, key=scores.__getitem__)
    listed = ', and '.join(f'{name} {score:.1f}' for name, score in scores.items())
    return best, plans[best].cache.encoder, f'Cross-validated on {len(items)} samples, the backbones scored: {listed}.'


def _trial_table(table: SampleTable) -> SampleTable:
    """Training samples of different scenes. They are ordered by content, so a later fit finds most of them cached."""
    rows = training_rows(table).numpy()
    rows = rows[np.argsort(content_ids(table)[rows])]
    is_first = np.zeros(len(rows), bool)
    is_first[np.unique(scenes_in(table)[rows], return_index=True)[1]] = True
    return table.take(np.sort(np.concatenate([rows[is_first], rows[~is_first]])[:_TRIAL_SAMPLES]))
