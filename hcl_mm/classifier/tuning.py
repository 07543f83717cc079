"""The fine-tune of a fit: whether there is to be one, and whether it is kept."""

from copy import deepcopy
from typing import TYPE_CHECKING, NamedTuple

import torch

from hcl_mm.classifier.hold_out import one_hold_out, scenes_in, training_rows
from hcl_mm.classifier.openmmlab import has_openmmlab
from hcl_mm.classifier.planning import STRENGTHS, Plan, Workload
from hcl_mm.classifier.solving import Solution, solve, targets_of
from hcl_mm.classifier.training_set import TrainingSet
from hcl_mm.classifier.workspace import Workspace
from hcl_mm.decision.held_out import Goal
from hcl_mm.decision.promise import count_groups
from hcl_mm.encoders.cache import EncoderCache
from hcl_mm.encoders.encoder import Encoder
from hcl_mm.encoders.precision import choose_precision
from hcl_mm.errors import HclError
from hcl_mm.heads.data import Split
from hcl_mm.heads.judging import Lead, held_out_score, lead_of
from hcl_mm.io.ranks import gathered
from hcl_mm.recipe import Recipe

if TYPE_CHECKING:
    from hcl_mm.bridge.fine_tuning import FineTune

_LEAST_HELD_SCENES = 20  # to judge a fine-tune on, and to set its unfamiliar flag
_LEAST_HELD_GROUPS = 5  # the same, for groups that the data names, or where the user asks for a fine-tune's loss


class _Trial(NamedTuple):
    """A fine-tune at one strength, and its lead over the frozen model."""

    strength: float
    cache: EncoderCache
    solution: Solution
    lead: Lead


def fine_tune_split(encoder: Encoder, data: TrainingSet, recipe: Recipe, goal: Goal) -> tuple[Split | None, list[str]]:
    """What a fine-tune trains on and holds out; or None, with a note on why there is none."""
    if recipe.preset == 'fast':
        return None, []
    needed = _LEAST_HELD_GROUPS if data.table.groups or recipe.changes_loss else _LEAST_HELD_SCENES
    if goal.accuracy is not None:
        needed = goal.scenes_to_calibrate
    split = one_hold_out(data.table, needed)
    scenes = count_groups(scenes_in(data.table)[split.held.numpy()])
    if encoder.reads_texts:
        reason = 'An image and text model stays frozen, so that it keeps knowing the class names.'
    elif scenes < needed:
        reason = (
            f'The backbone stays frozen: a fine-tune is judged on {needed} held-out scenes, and there are {scenes}.'
        )
    elif not has_openmmlab():
        reason = (
            'The backbone stays frozen, as a fine-tune needs OpenMMLab. It helps most on photos that are unlike '
            'everyday ones. For it, run: pip install "hcl-mm[mmlab]"'
        )
    else:
        return split, []
    if recipe.changes_loss:
        raise HclError(f'--hcl and --difficulty change the fine-tune. {reason} Drop them.')
    return None, [reason]


def fine_tuned(
    fine_tune: 'FineTune',
    plan: Plan,
    data: TrainingSet,
    split: Split,
    frozen: Solution,
    recipe: Recipe,
    workspace: Workspace,
) -> tuple[Solution, str]:
    """The fine-tuned solution if it is clearly better, and else the frozen one; with a note that says which."""
    table = data.table
    workload = Workload.of(data)
    targets = targets_of(table, data.space).take(split.held)
    # The folds train on other samples than the fine-tune does, so the frozen model is judged anew on its split.
    frozen_probs = solve(data, plan.cache.encoder, [split], split.train, recipe, workspace.device, frozen).probs
    encoder = fine_tune.run()
    trials: list[_Trial] = []
    for strength in STRENGTHS:
        tuned = partly_tuned(plan.encoder, encoder, strength)
        if plan.cache.encoder.is_int8:
            tuned = choose_precision(tuned, workload.checked, len(workload.items), recipe.int8, cache=False)
        cache = EncoderCache(tuned)
        like = trials[0].solution if trials else None
        solution = solve(data, cache.encoder, [split], training_rows(table), recipe, workspace.device, like)
        lead = lead_of(solution.probs, frozen_probs, targets, scenes_in(table)[split.held.numpy()])
        trials.append(_Trial(strength, cache, solution, gathered(lead)[0]))
    best = max(trials, key=lambda trial: trial.lead.gain)
    for trial in trials:
        if trial is not best or not best.lead.is_clear:
            trial.cache.store.delete()
    before, after = (held_out_score(probs, targets) for probs in (frozen_probs, best.solution.probs))
    change = f'The fine-tune, at {best.strength:.0%} strength, took the held-out score from {before:.1f} to {after:.1f}'
    if best.lead.is_clear:
        return best.solution, f'{change}. Its lead is over the standard error, so it is kept.'
    return frozen, f'{change}. That is no clear gain, so the frozen backbone is kept.'


@torch.no_grad()
def partly_tuned(frozen: Encoder, tuned: Encoder, strength: float) -> Encoder:
    """From the frozen weights at 0 to the tuned ones at 1. Part of the way keeps more of what pretraining taught.

    The method is that of Wortsman et al. 2022.
    """
    encoder = deepcopy(tuned)
    for parameter, start in zip(encoder.parameters(), frozen.parameters(), strict=True):
        parameter.lerp_(start, 1 - strength)
    encoder.repin()
    return encoder
