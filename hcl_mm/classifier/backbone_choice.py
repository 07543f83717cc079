"""Choosing among large backbones, on a few hundred of the training samples."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from hcl_mm.classifier.options import FitOptions
from hcl_mm.classifier.planning import Workload, build_encoder, make_plan
from hcl_mm.classifier.pool import Pool
from hcl_mm.classifier.solving import solve, training_data
from hcl_mm.encoders.backbones import Backbone
from hcl_mm.encoders.encoder import Encoder
from hcl_mm.heads.judging import held_out_score

_TRIAL_SAMPLES = 400
_TRIAL_SHARE = 0.25  # of a time limit


def choose_backbone(names: Sequence[str], pool: Pool, options: FitOptions) -> tuple[str, Encoder, str]:
    """The name and the encoder whose frozen features do best in cross-validation, and a sentence that says so.

    Args:
        names: The candidates. The first wins a tie, and is taken where there is no data or no time for a trial.
        pool: The labelled images or clips.
        options: A size in them is for the candidates that can take any.
    """
    trial = _trial_pool(pool)
    files = trial.samples.files or []
    plans = {}
    for name in names:
        backbone = Backbone.named(name)
        size = backbone.size if backbone.clip_config else options.size or backbone.size
        encoder = build_encoder(name, size, files, options)
        plans[name] = make_plan(name, encoder, Workload(files), replace(options, time_limit=None))
    seconds = sum(plan.seconds for plan in plans.values())
    if options.time_limit and seconds > _TRIAL_SHARE * 60 * options.time_limit:
        return names[0], plans[names[0]].cache.encoder, 'The time limit left no room to try several backbones.'
    options.say(f'Plan: first try {len(names)} backbones on {len(files)} samples. About {seconds / 60:.0f} minutes.')
    scores = {}
    for name, plan in plans.items():
        solution = solve(training_data(trial, plan.cache), plan.cache.encoder, trial.folds(), trial.training_rows)
        scores[name] = held_out_score(solution.probs, trial.targets[solution.held]) if len(solution.held) else 0.0
    best = max(scores, key=scores.__getitem__)
    listed = ', and '.join(f'{name} {score:.1f}' for name, score in scores.items())
    return best, plans[best].cache.encoder, f'Cross-validated on {len(files)} samples, the backbones scored: {listed}.'


def _trial_pool(pool: Pool) -> Pool:
    """Training samples of different scenes. They are ordered by content, so a later fit finds most of them cached."""
    rows = pool.training_rows.numpy()
    rows = rows[np.argsort(pool.contents[rows])]
    is_first = np.zeros(len(rows), bool)
    is_first[np.unique(pool.scenes[rows], return_index=True)[1]] = True
    return pool.take(np.sort(np.concatenate([rows[is_first], rows[~is_first]])[:_TRIAL_SAMPLES]))
