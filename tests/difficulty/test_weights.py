import json

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from hypothesis import given
from scipy import sparse
from scipy.spatial.distance import cosine
from torch.testing import assert_close

from hcl_mm import HclError, HclWarning
from hcl_mm.difficulty import DifficultyWeights, FactorInputs, FeatureCache, measure_difficulty, register_factor
from hcl_mm.difficulty.factors import FACTORS
from hcl_mm.difficulty.prediction import PerformanceModel
from hcl_mm.io.digests import file_digests
from hcl_mm.models import Binding, DifficultyWeightedLoss, HierarchicalCurriculumLoss
from hcl_mm.models.loss import build_module
from tests import plain
from tests.plain import TREE, randn, random_hierarchy, random_truth, seeds
from tests.runs import LEAVES, image_folders

pytestmark = pytest.mark.filterwarnings('ignore::hcl_mm.HclWarning')
NORMS = {'boat': 4.93, 'wave': 4.55, 'ruin': 2.59}


def worked_inputs():
    labels = sparse.csr_array(np.array([[1, 1, 0], [1, 0, 0], [1, 1, 1], [1, 0, 0]], bool))
    features = np.array([[1, 0], [0, 1], [1, 1], [1, 0]])
    return FactorInputs(list(NORMS), labels, features=lambda: [features[:3], features[3:]], norms=NORMS)


def counted(names, counts):
    return FactorInputs(names, sparse.csr_array(np.arange(max(counts))[:, None] < np.array(counts)))


def test_worked_values():
    raw = measure_difficulty(worked_inputs(), normalize=False)
    expected = {
        'frequency': [1, 0.5, 0],
        'visual': [1, 0.2371, 0],
        'semantic': [0.986, 0.910, 0.518],
        'cooccurrence': [0.375, 0.75, 1],
        'weight': [0.2975, 0.4172, 0.6588],
    }
    for key, values in expected.items():
        assert raw.values(key) == pytest.approx(values, abs=1e-4)
    assert measure_difficulty(worked_inputs()).values('weight') == pytest.approx([0.6499, 0.9112, 1.4389], abs=1e-4)
    inverted = measure_difficulty(worked_inputs(), ['frequency', 'visual'], invert=['visual'])
    assert inverted.values('score') == pytest.approx([1, 1.2629, 1], abs=1e-4)
    assert raw.classes[0]['word_match'] == 'phrase'


@given(seed=seeds)
def test_factors_match_their_plain_versions_on_a_hierarchy(seed):
    hierarchy = random_hierarchy(seed)
    truth, features = random_truth(seed, hierarchy, 9).numpy(), randn(seed, 9, 4).numpy()
    inputs = FactorInputs(hierarchy.names, sparse.csr_array(truth > 0), hierarchy, lambda: np.split(features, 3))
    together, visual = truth.T @ truth, np.zeros(len(hierarchy))
    for node, rows in enumerate(truth.T > 0):
        together[node, list(plain.ancestors(hierarchy, node) | plain.descendants(hierarchy, node))] = 0
        visual[node] = max(cosine(row, features[rows].mean(0)) for row in features[rows]) if rows.sum() > 1 else 0
    for name, values in (('cooccurrence', together.sum(1) / np.maximum(truth.sum(0), 1)), ('visual', visual)):
        assert FACTORS[name](inputs) == pytest.approx(values / (values.max() or 1))


@pytest.mark.parametrize(
    ('factor', 'counts', 'message'),
    [
        ('frequency', [9, 9, 9, 1], 'capped.*'),
        ('frequency', [9, 9, 9, 0], 'no training sample'),
        ('cooccurrence', [0, 0, 0, 5], 'no other class'),
    ],
)
def test_zeros_give_finite_weights_and_a_warning(factor, counts, message):
    with pytest.warns(HclWarning, match=f"{message}: 'd'"):
        weights = measure_difficulty(counted(list('abcd'), counts), [factor], normalize=False).values('weight')
    assert weights.tolist() == ([1, 1, 1, 10] if factor == 'frequency' else [1] * 4)


def test_a_users_own_factor(monkeypatch):
    monkeypatch.setitem(FACTORS, 'length', None)
    del FACTORS['length']
    register_factor('length')(lambda inputs: [1 / len(name) for name in inputs.names])
    assert measure_difficulty(counted(['a', 'abc'], [2, 2]), ['length']).values('weight').tolist() == [0.5, 1.5]


@pytest.mark.parametrize('base', [None, dict(type='hcl_mm.FocalLoss'), dict(type='AsymmetricLoss')])
def test_the_loss_weights_both_terms_and_matches_by_name(tmp_path, base):
    measure_difficulty(worked_inputs(), normalize=False).to_file(tmp_path / 'w.json')
    logits, targets = randn(0, 5, 3).float(), (randn(1, 5, 3) > 0).float()
    terms = build_module(base or dict(type='CrossEntropyLoss', use_sigmoid=True))(
        logits, targets, reduction_override='none'
    )
    loss = DifficultyWeightedLoss(tmp_path / 'w.json', base, classes=['ruin', 'boat', 'wave'])
    assert_close(loss(logits, targets), (terms * torch.tensor([0.6588, 0.2975, 0.4172])).sum() / 5, rtol=1e-3, atol=0)
    with pytest.raises(HclError, match="'ship' is not in .*w.json.*other classes"):
        DifficultyWeightedLoss(tmp_path / 'w.json', classes=['ship', 'boat', 'wave'])(logits, targets)


def test_it_serves_as_hcls_base_loss():
    weights = measure_difficulty(counted(TREE.names, [9, 6, 2, 4, 3, 5, 5]), ['frequency'])
    loss = HierarchicalCurriculumLoss(base_loss=dict(type='hcl_mm.DifficultyWeightedLoss'), curriculum=False)
    loss.bind(Binding(TREE.names, 'sigmoid', TREE, difficulty=weights))
    logits, targets = randn(0, 4, 7), random_truth(0, TREE, 4)
    terms = F.binary_cross_entropy_with_logits(
        logits, targets, torch.tensor(weights.values('weight')), reduction='none'
    )
    assert_close(loss(logits, targets), plain.ancestor_max(terms, TREE).sum() / 4)


def test_an_edited_file_is_checked(write):
    record = measure_difficulty(worked_inputs()).to_dict()
    record['classes'][1]['weight'] = -1
    with pytest.raises(HclError, match="w.json: the weight of 'wave'"):
        DifficultyWeights.from_file(write('w.json', json.dumps(record)))


def test_prediction_finds_a_true_relation_and_not_a_false_one():
    rng = np.random.default_rng(0)
    first, second = (
        measure_difficulty(counted(list(map(str, range(60))), rng.integers(2, 300, 60)), ['frequency']) for _ in 'ab'
    )
    true = [
        dict(zip(measured.names, 80 * measured.values('frequency') + rng.normal(size=60)))
        for measured in (first, second)
    ]
    model = PerformanceModel(first, true[0] | {'0': None})
    fit, transfer = model.describe(), model.transfer(second, true[1])
    assert fit['classes'] == 59 and fit['factors']['frequency']['pearson'] > 0.98
    assert fit['error'] < 1.2 < 5 < fit['constant_error'] and transfer['error'] < 1.2 < transfer['constant_error']
    noise = PerformanceModel(first, dict(zip(first.names, rng.uniform(0, 100, 60)))).describe()
    assert noise['error'] > 0.95 * noise['constant_error']


def test_the_feature_cache_resumes_follows_content_and_refuses_a_newer_version(tmp_path, monkeypatch):
    files = sorted(map(str, image_folders(tmp_path / 'a', LEAVES, 2).rglob('*.png')))

    def cache(folder='cache'):
        return FeatureCache('resnet10t', 32, 'random', folder=tmp_path / folder, batch_size=2)

    whole, extract, seen = next(cache('other').read(files)), FeatureCache._add, []

    def failing_once(self, paths):
        seen.extend(paths)
        if len(seen) == 6:
            raise KeyboardInterrupt
        return extract(self, paths)

    monkeypatch.setattr(FeatureCache, '_add', failing_once)
    with pytest.raises(KeyboardInterrupt):
        next(cache().read(files))
    assert np.array_equal(next(cache().read(files)), whole) and seen == file_digests(files[:6] + files[4:])
    (tmp_path / 'a/bulldog/0-0.png').write_bytes((tmp_path / 'a/cat/2-0.png').read_bytes())
    assert np.array_equal(next(cache().read(files[:1]))[0], whole[4]) and len(seen) == 10
    about = cache().path / 'about.json'
    about.write_text(about.read_text().replace('"version": 2', '"version": 3'))
    with pytest.raises(HclError, match='feature-cache version 3'):
        next(cache().read(files))
