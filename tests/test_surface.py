"""Programs and configs that were written against an earlier release keep working."""

import json

import pytest

from tests.runs import ROOT
from tests.surface import surface

# What the classes took through **options.
LOSS, BOUND = ['reduction', 'loss_weight'], ['hierarchy', 'classes', 'activation']
SPLIT = ['split', 'val_share', 'test_share', 'split_seed']
FILES = [*SPLIT, 'hierarchy', 'classes', 'multi_label', 'indices', 'pipeline', 'test_mode']
OPTIONS = {
    'FocalLoss': LOSS,
    'Loss': LOSS + BOUND,
    'Metric': [*BOUND, 'prefix'],
    'DumpScores': [*BOUND, 'prefix'],
    **dict.fromkeys(['ArffDataset', 'NpzDataset', 'CachedFeatureDataset'], [*SPLIT, 'label_noise']),
    'Dataset': FILES,
    'score': ['topk', 'thr', 'decoders', 'confidence'],
}


@pytest.fixture(scope='module')
def now():
    return surface()


@pytest.mark.parametrize('path', sorted((ROOT / 'tests/samples').glob('surface-*.json')), ids=lambda path: path.stem)
def test_every_released_name_flag_and_argument_is_still_there(now, path):
    released = json.loads(path.read_text())
    assert [name for kind in ('registered', 'flags') for name in released[kind] if name not in now[kind]] == []
    for name, before in released['python'].items():
        after = {own[0]: own for own in now['python'][name]}
        fixed = [own for own in before if not own[1].startswith('VAR')]
        by_position = [own[0] for own in fixed if own[1] != 'KEYWORD_ONLY']
        assert [own[0] for own in after.values() if own[1] != 'KEYWORD_ONLY'][: len(by_position)] == by_position, name
        assert all(after[key][2] in (default, 'None') or default is None for key, _, default in fixed), name
        assert all(own[2] is not None for key, own in after.items() if key not in [old[0] for old in before]), name
        if len(fixed) < len(before) and 'kwargs' not in after:
            assert set(next(own for end, own in OPTIONS.items() if name.endswith(end))) <= after.keys(), name


def test_public_classes_and_functions_list_their_arguments(now):
    assert [name for name, own in now['python'].items() if 'VAR_KEYWORD' in str(own) and '.loss' not in name] == []
