"""The ``best`` preset: a large backbone beside the usual one, each with its own head."""

from collections.abc import Sequence
from copy import deepcopy
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch

from hcl_mm.classifier.hold_out import folds, scenes_in, training_rows
from hcl_mm.classifier.planning import Plan, Workload, build_encoder, make_plan, seconds_left
from hcl_mm.classifier.solving import Solution, solve, targets_of
from hcl_mm.classifier.training_set import TrainingSet
from hcl_mm.classifier.workspace import Workspace
from hcl_mm.decision.blocks import some_rows
from hcl_mm.decision.unfamiliar import Familiarity
from hcl_mm.encoders.backbones import Backbone
from hcl_mm.encoders.clip import import_open_clip
from hcl_mm.encoders.encoder import Encoder, weights_digest
from hcl_mm.encoders.joined import JoinedEncoder
from hcl_mm.heads.data import Split
from hcl_mm.heads.head import Head
from hcl_mm.heads.judging import held_out_score, lead_of
from hcl_mm.heads.network_blend import SHARES, BlendedRows, NetworkBlend, best_sharpness
from hcl_mm.heads.scaling import Scaling
from hcl_mm.io.ranks import gathered
from hcl_mm.recipe import LARGE_BACKBONES, Recipe
from hcl_mm.samples import SampleTable
from hcl_mm.samples.contents import content_ids

_TRIAL_SAMPLES = 400


@dataclass(frozen=True)
class _Blend(Solution):
    members: Sequence[Solution]
    shares: Sequence[float]

    @property
    def name(self) -> str:
        parts = [f'{share:.0%} {member.name}' for share, member in zip(self.shares, self.members)]
        return f'their heads: {" and ".join(parts)}'

    @property
    def uses_unlabelled(self) -> bool:
        return any(member.uses_unlabelled for member in self.members)


def fetch_large_backbones() -> None:
    """Meet a missing extra or connection now, and not after the usual backbone's work."""
    for name in LARGE_BACKBONES:
        backbone = Backbone.named(name)
        if backbone.clip_config:
            import_open_clip()
        weights_digest(backbone.weights)


def with_large_backbone(
    usual: Solution, splits: Sequence[Split], data: TrainingSet, recipe: Recipe, workspace: Workspace, start: float
) -> tuple[Solution, list[str]]:
    """The usual solution, or with a clear lead its blend with a large backbone's; and notes on the choice.

    ``splits`` are those that ``usual`` was judged on, and ``start`` is when the fit began.
    """
    first = usual.encoder
    assert isinstance(first, Encoder)
    if first.reads_texts or not len(usual.held):
        return usual, []
    workload = Workload.of(data)
    frozen_recipe = replace(recipe, time_limit=None)
    plans = {}
    for name in LARGE_BACKBONES:
        backbone = Backbone.named(name)
        if backbone.title != first.settings.backbone.title:
            encoder = build_encoder(name, backbone.size, workload.checked, None, workspace.device, like=first)
            plans[name] = make_plan(name, encoder, workload, frozen_recipe)
    trial_share = min(1.0, _TRIAL_SAMPLES / len(workload.items))
    seconds = sorted(plan.seconds for plan in plans.values())
    total = seconds[-1] + trial_share * sum(seconds[:-1])
    if total > seconds_left(recipe, start):
        return usual, ['The time limit left no room for a large backbone.']
    workspace.say(f'Plan: now try {" and ".join(plans)}, and add the better. About {np.ceil(total / 60):.0f} minutes.')
    large_encoder, notes = _better_backbone(plans, data, frozen_recipe, workspace)
    large = solve(data, large_encoder, splits, usual.train, recipe, workspace.device)
    solution, note = _weighed(usual, large, data)
    return solution, [*notes, note]


def _better_backbone(
    plans: dict[str, Plan], data: TrainingSet, recipe: Recipe, workspace: Workspace
) -> tuple[Encoder, list[str]]:
    """The encoder that does best in cross-validation on a few hundred training samples. The first wins a tie."""
    if len(plans) == 1:
        return next(iter(plans.values())).cache.encoder, []
    table = _trial_table(data.table)
    trial = replace(data, table=table, unlabelled=[])
    scores = {}
    for name, plan in plans.items():
        solution = solve(trial, plan.cache.encoder, folds(table), training_rows(table), recipe, workspace.device)
        targets = targets_of(table, data.space).take(solution.held)
        scores[name] = held_out_score(solution.probs, targets) if len(solution.held) else 0.0
    scores = gathered(scores)[0]
    listed = ', and '.join(f'{name} {score:.1f}' for name, score in scores.items())
    note = f'Cross-validated on {len(table)} samples, the large backbones scored: {listed}.'
    return plans[max(scores, key=scores.__getitem__)].cache.encoder, [note]


def _trial_table(table: SampleTable) -> SampleTable:
    """Training samples of different scenes. They are ordered by content, so a later fit finds most of them cached."""
    rows = training_rows(table).numpy()
    rows = rows[np.argsort(content_ids(table)[rows])]
    is_first = np.zeros(len(rows), bool)
    is_first[np.unique(scenes_in(table)[rows], return_index=True)[1]] = True
    return table.take(np.sort(np.concatenate([rows[is_first], rows[~is_first]])[:_TRIAL_SAMPLES]))


def _weighed(usual: Solution, large: Solution, data: TrainingSet) -> tuple[Solution, str]:
    """The large backbone takes many times as long, so only a lead over the standard error pays for it."""
    assert large.encoder is not None and usual.held.equal(large.held)
    targets = targets_of(data.table, data.space).take(usual.held)
    scenes = scenes_in(data.table)[usual.held.numpy()]
    rows = some_rows(usual.probs)
    sharpness = [best_sharpness(solution.probs[rows], targets[rows]) for solution in (usual, large)]
    blends = {
        share: BlendedRows(
            [usual.probs, large.probs], [(1 - share) * sharpness[0], share * sharpness[1]], targets.is_exclusive
        )
        for share in SHARES
    }
    leads = gathered({share: lead_of(blends[share], blends[0.0], targets, scenes) for share in SHARES[1:]})[0]
    share = max(leads, key=lambda share: leads[share].gain)
    before, after = (held_out_score(blends[each], targets) for each in (0.0, share))
    change = (
        f'{large.encoder.name}, at {share:.0%} of the weight, took the held-out score from {before:.1f} to {after:.1f}'
    )
    if not leads[share].is_clear:
        return usual, f'{change}. That does not pay for its time, so it is left out.'
    if share == 1:
        return large, f'{change}. It is used alone.'
    members = sorted(zip((1 - share, share), (usual, large), blends[share].weights), key=lambda member: -member[0])
    shares, solutions, weights = zip(*members)
    return _joined(solutions, shares, weights, blends[share]), f'{change}. Both are kept.'


def _joined(
    solutions: Sequence[Solution], shares: Sequence[float], weights: Sequence[float], probs: BlendedRows
) -> Solution:
    """The first solution, which has the most weight, also says what is unfamiliar."""
    encoder = JoinedEncoder([solution.encoder for solution in solutions if isinstance(solution.encoder, Encoder)])
    head = NetworkBlend([solution.head for solution in solutions if isinstance(solution.head, Head)], weights)
    familiarity = _widened(solutions[0].familiarity, encoder.widths)
    changes: dict[str, Any] = dict(encoder=encoder, head=head, familiarity=familiarity, probs=probs)
    return _Blend(**vars(solutions[0]) | changes, members=solutions, shares=shares)


def _widened(familiarity: Familiarity, widths: tuple[int, ...]) -> Familiarity:
    """The same measure on features that go on with other parts, which it does not read."""
    wide = deepcopy(familiarity).cpu()
    centre = torch.nn.functional.pad(wide.scaling.centre, (0, sum(widths) - len(wide.scaling.centre)))
    wide.scaling = Scaling(widths, normalises=True)
    wide.scaling.centre.copy_(centre)
    wide.settings['widths'] = widths
    return wide
