import numpy as np
import pytest
import torch
import torch.nn.functional as F
from hypothesis import given, settings
from scipy import stats

from hcl_mm import Hierarchy
from hcl_mm.heads.gaussian import class_statistics
from hcl_mm.heads.self_training import is_near_labelled, self_train
from hcl_mm.hierarchy import LabelSpace
from hcl_mm.labelling import coverage
from hcl_mm.labelling.counts import checked_counts, implied_prior, shifted_probs
from tests import plain
from tests.photos import PATHS, clusters


@settings(max_examples=10)
@given(plain.seeds)
def test_the_lazy_picks_equal_the_plain_greedy_ones(seed):
    features = F.normalize(plain.randn(seed, 60, 5))
    pool, labelled, weights = features[:55], features[55:], plain.randn(seed, 55).abs()
    likeness = (4 * (pool @ features.T - 1)).exp()
    chosen = list(range(55, 60))
    for _ in range(12):
        others = [row for row in range(55) if row not in chosen]
        chosen.append(max(others, key=lambda row: float(likeness[:, [*chosen, row]].amax(1) @ weights)))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(coverage, '_BLOCK', 7)
        assert coverage.pick_by_coverage(pool, 12, weights, labelled).rows.tolist() == chosen[5:]
    assert sorted(coverage.pick_by_coverage(pool, 55).rows.tolist()) == list(range(55))


def gaussian_batch(random, shares, count):
    """The exact posterior under equal shares, and the labels."""
    labels = random.choice(4, count, p=shares)
    return torch.from_numpy(1.5 * (1.5 * np.eye(4)[labels] + random.normal(size=(count, 4)))).softmax(1), labels


def test_shifted_shares_are_found_again():
    random = np.random.default_rng(0)
    shares = np.array([0.7, 0.2, 0.08, 0.02])
    probs, labels = gaussian_batch(random, shares, 20_000)
    assert shifted_probs(probs, torch.full((4,), 0.25), True).mean(0) == pytest.approx(shares, abs=0.012)
    assert (probs.argmax(1) == 0).double().mean() < 0.6
    possible = torch.eye(4)[labels] > 0
    assert implied_prior(probs.float(), possible, True) == pytest.approx([0.25] * 4)
    assert implied_prior(F.normalize(probs * torch.tensor(shares), p=1).float(), possible, True) == pytest.approx(
        shares, abs=0.01
    )
    is_true = random.random(20_000) < 0.1
    tags = torch.from_numpy(2 * (2 * is_true - 1 + random.normal(size=20_000)))[:, None].sigmoid()
    assert float(shifted_probs(tags, torch.tensor([0.5]), False).mean()) == pytest.approx(0.1, abs=0.01)


@pytest.mark.parametrize('model', ['good', 'always wrong'])
def test_the_intervals_cover_rare_classes_too_whatever_the_models_errors(model):
    random = np.random.default_rng(0)
    labels = random.choice(4, 3000, p=[0.6, 0.375, 0.02, 0.005])
    answers = np.where(random.random(3000) < 0.95, labels, 0) if model == 'good' else (labels + 1) % 4
    truth, predicted = torch.eye(4)[labels], torch.eye(4)[answers]
    covered, widths = [], []
    for _ in range(150):
        rows = torch.from_numpy(random.permutation(3000)[:200])
        counts, low, high = checked_counts(predicted, predicted > 0, rows, truth[rows])
        covered.append(
            (low <= np.bincount(labels)) & (np.bincount(labels) <= high) & (low <= counts) & (counts <= high)
        )
        alone = stats.binomtest(int(truth[rows, 0].sum()), 200).proportion_ci()
        widths.append((high[0] - low[0]) / 3000 / (alone.high - alone.low))
    assert np.mean(covered, 0).min() >= 0.94 and np.mean(widths) < (0.8 if model == 'good' else 1.05)


def test_a_check_of_every_photo_is_exact_and_an_unknown_label_widens_it():
    truth = torch.eye(3)[[0, 0, 1, 2, 2]]
    predicted = torch.eye(3)[[0, 1, 1, 1, 2]]
    assert [part.tolist() for part in checked_counts(predicted, predicted > 0, torch.arange(5), truth)] == [
        [2, 1, 2]
    ] * 3
    truth[0, :2] = torch.nan
    _, low, high = checked_counts(predicted, predicted > 0, torch.arange(5), truth)
    assert (low.tolist(), high.tolist()) == ([1, 1, 2], [2, 2, 2])


def test_self_training_gains_on_a_skewed_pool_and_passes_over_strangers():
    space = LabelSpace.fit(Hierarchy.from_paths(PATHS), PATHS, 'softmax')
    rows, labels = map(torch.from_numpy, clusters(4000, spread=0.6, width=60))
    pool = rows[12:2000][(labels[12:2000] == 0) | (torch.arange(1988) < 300)]
    statistics = class_statistics(rows, torch.eye(4)[labels] > 0, torch.arange(12))

    def logits(statistics, features):
        layer = statistics.solve(0.9)
        return features @ layer.weight.T + layer.bias

    trained = self_train(statistics, pool, (logits(statistics, pool) / 4).softmax(1), space)
    before, after = (
        (logits(each, rows[2000:]).argmax(1) == labels[2000:]).float().mean() for each in (statistics, trained)
    )
    assert after > before + 0.05
    tight = torch.from_numpy(clusters(200, spread=0.2, classes=5)[0])
    is_known = torch.arange(200) % 5 < 4
    is_near = is_near_labelled(tight[:100][is_known[:100]], tight[100:], torch.arange(80))
    assert not is_near[~is_known[100:]].any() and is_near[is_known[100:]].float().mean() > 0.85
