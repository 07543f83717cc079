"""The methods that ``hcl-mm compare`` tries on data with several labels a sample."""

from hcl_mm.leaderboard.candidates import BASELINE, CURRICULUM, HCL, Setup
from hcl_mm.leaderboard.spec import Method


def tag_candidates(setup: Setup) -> dict[str, Method]:
    """The plain loss first, and then the others."""
    loss = setup.head['loss']
    weights = dict(type='hcl_mm.DifficultyHook', factors=['frequency', 'cooccurrence'])
    methods = {
        BASELINE: setup.method(),
        'difficulty weights': setup.method(dict(type='hcl_mm.DifficultyWeightedLoss', base_loss=loss), hooks=[weights]),
    }
    if setup.has_tree:
        own = 'base_loss' if setup.binding.space.per_node else 'head_loss'
        methods['HCL'] = setup.method(HCL | {own: loss}, hooks=[CURRICULUM])
    return methods
