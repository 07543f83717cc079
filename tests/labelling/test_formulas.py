from os.path import commonprefix

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from hypothesis import given, settings
from scipy import sparse, stats
from sklearn.kernel_ridge import KernelRidge
from sklearn.metrics import confusion_matrix
from sklearn.model_selection import LeaveOneGroupOut, cross_val_predict

from hcl_mm import Hierarchy
from hcl_mm.decision.held_out import HeldOut
from hcl_mm.decision.rule import DecisionRule
from hcl_mm.heads.gaussian import class_statistics
from hcl_mm.heads.self_training import is_near_labelled, self_train
from hcl_mm.hierarchy import LabelSpace
from hcl_mm.labelling import coverage, evidence
from hcl_mm.labelling.confusions import held_out_confusions
from hcl_mm.labelling.counts import Batch, Check, Estimator, implied_prior, shifted_probs
from hcl_mm.labelling.kinship import Kinship
from hcl_mm.labelling.sampling import draw_sample, seed_of, tickets_of, usable_rows
from tests import plain
from tests.photos import PATHS, clusters

SPACE = LabelSpace.fit(Hierarchy.from_paths(PATHS), PATHS, 'softmax')
UNTESTED = Estimator(SPACE, True, None, None)
TRUTHS = np.pad(
    np.pad(SPACE.hierarchy.closure[:4].toarray() * 1.0, ((0, 0), (0, 1))), ((1, 0), (0, 0)), constant_values=np.nan
)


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
    shifted = shifted_probs(sparse.csr_array(probs.numpy()), np.full(4, 0.25), True)
    assert shifted.mean(axis=0) == pytest.approx(shares, abs=0.012)
    assert (probs.argmax(1) == 0).double().mean() < 0.6
    possible = torch.eye(4)[labels] > 0
    assert implied_prior(probs.float(), possible, True) == pytest.approx([0.25] * 4)
    assert implied_prior(F.normalize(probs * torch.tensor(shares), p=1).float(), possible, True) == pytest.approx(
        shares, abs=0.01
    )
    is_true = random.random(20_000) < 0.1
    tags = torch.from_numpy(2 * (2 * is_true - 1 + random.normal(size=20_000)))[:, None].sigmoid()
    assert shifted_probs(sparse.csr_array(tags.numpy()), np.array([0.5]), False).mean() == pytest.approx(0.1, abs=0.01)


def as_batch(probs):
    return Batch.of(probs.float(), torch.zeros(len(probs), dtype=torch.bool), SPACE, True)


def node_counts(labels):
    return np.append(TRUTHS[1:, :-1][labels].sum(0), 0)


def in_bursts(random, shares, scenes, shots):
    """Each burst's shots are all right or all wrong."""
    probs, labels = gaussian_batch(random, shares, scenes)
    return probs.float().repeat_interleave(shots, 0), labels.repeat(shots), np.arange(scenes).repeat(shots)


def confusions_of(probs, labels, scenes):
    truth = torch.from_numpy(TRUTHS[1:, :-1][labels] > 0)
    return held_out_confusions(HeldOut(probs, truth, None, scenes), DecisionRule(SPACE))


def test_the_stored_confusions_are_those_of_scikit_learn():
    probs, labels, scenes = in_bursts(np.random.default_rng(0), [0.25] * 4, 100, 3)
    record = confusions_of(probs, labels, scenes)
    matrix = confusion_matrix(labels, probs.argmax(1))
    assert record['hits'][:4].tolist() == matrix.diagonal().tolist()
    assert record['scenes'][:4].tolist() == pytest.approx(matrix.sum(1) / 3)
    mistakes = {(true, node): count for true, node, count in record['mistakes'].tolist() if node < 4}
    assert mistakes == {pair: count for pair, count in np.ndenumerate(matrix) if count and pair[0] != pair[1]}
    assert float(record['burst']) == pytest.approx(3, abs=0.05)


@pytest.mark.parametrize('shots', [1, 8])
def test_intervals_from_confusions_cover_shifted_batches_and_do_not_confirm_an_absent_class(shots):
    """The held-out samples are single, so only the batch shows the bursts."""
    random = np.random.default_rng(0)
    covered, widths = [], []
    for _ in range(60):
        estimator = Estimator(SPACE, True, np.full(4, 0.25), confusions_of(*in_bursts(random, [0.25] * 4, 800, 1)))
        probs, labels, scenes = in_bursts(random, [0.7, 0.2, 0.1, 0], 400 // shots, shots)
        counts, low, high = estimator.estimate(as_batch(probs), scenes)
        assert counts[:4].sum() == pytest.approx(400) and (low <= counts).all() and (counts <= high).all()
        covered.append((low <= node_counts(labels)) & (node_counts(labels) <= high))
        widths.append(high[0] - low[0])
    assert np.mean(covered, 0).min() >= 0.9 and np.mean(widths) < (100 if shots == 1 else 220)


@pytest.mark.parametrize('model', ['good', 'always wrong'])
def test_checked_intervals_cover_rare_classes_too_whatever_the_models_errors(model):
    random = np.random.default_rng(0)
    labels = random.choice(4, 3000, p=[0.6, 0.375, 0.02, 0.005])
    answers = np.where(random.random(3000) < 0.95, labels, 0) if model == 'good' else (labels + 1) % 4
    batch, true = as_batch(torch.eye(4)[answers]), node_counts(labels)
    covered, widths = [], []
    for _ in range(50):
        rows = random.permutation(3000)[:200]
        counts, low, high = UNTESTED.count_checked(batch, Check(rows, labels[rows] + 1, TRUTHS))
        covered.append((low <= true) & (true <= high))
        assert counts[:4].sum() + counts[-1] == pytest.approx(3000)
        alone = stats.binomtest(int((labels[rows] == 0).sum()), 200).proportion_ci()
        widths.append((high[0] - low[0]) / 3000 / (alone.high - alone.low))
    assert np.mean(covered, 0).min() >= 0.92 and np.mean(widths) < (0.8 if model == 'good' else 1.05)


def test_a_check_of_every_photo_is_exact_and_a_blank_widens_it():
    batch = as_batch(torch.eye(4)[[0, 1, 1, 1, 2]])
    exact = UNTESTED.count_checked(batch, Check(np.arange(5), np.array([1, 1, 2, 3, 3]), TRUTHS))
    assert [part[:4].tolist() for part in exact] == [[2, 1, 2, 0]] * 3
    _, low, high = UNTESTED.count_checked(batch, Check(np.arange(5), np.array([0, 1, 2, 3, 3]), TRUTHS))
    assert (low[:4].tolist(), high[:4].tolist()) == ([1, 1, 2, 0], [2, 2, 3, 1])


def test_a_sample_that_the_model_has_learned_does_not_vouch_for_the_model():
    labels = np.arange(1000) % 2
    answers = np.where(np.arange(1000) < 200, labels, 0)
    check = Check(np.arange(200), labels[:200] + 1, TRUTHS, was_learned=True)
    counts, low, high = UNTESTED.count_checked(as_batch(torch.eye(4)[answers]), check)
    assert counts[0] == pytest.approx(500) and 400 < low[0] < 500 < high[0] < 600


def test_a_draw_keeps_its_order_as_the_pool_grows_and_a_top_up_asks_only_for_what_is_missing():
    keys = [f'photo {number // 2}' for number in range(600)]  # each has a copy
    first = draw_sample(keys[:400], 100, 7)
    assert len(set(first.columns['ticket'])) == 100 and seed_of(first.columns['ticket'], '') == 7
    assert abs(first.rows.mean() - 200) < 35
    grown = draw_sample(keys, 100, 7)
    assert grown.rows[grown.rows < 400].tolist() == first.rows[: (grown.rows < 400).sum()].tolist()
    assert draw_sample(keys, 100, 7, first.columns['ticket']).rows.tolist() == grown.rows[grown.rows >= 400].tolist()
    is_labelled = np.isin(np.arange(400), np.delete(first.rows[:60], 5))
    assert usable_rows(tickets_of(keys[:400], 7), is_labelled).tolist() == first.rows[:60].tolist()


def test_the_steps_under_the_tree_equal_the_plain_ones():
    paths = ['a/x/1', 'a/x/2', 'a/x/3', 'a/y/4', 'a/y/5', 'a/6', 'b/z/7', 'c']
    space = LabelSpace.fit(Hierarchy.from_paths(paths), paths, 'softmax')
    shared = np.array([[len(commonprefix([one.split('/'), other.split('/')])) for other in paths] for one in paths])
    np.fill_diagonal(shared, -1)
    is_near = shared == shared.max(1, keepdims=True)
    marks = np.stack([np.eye(8), is_near, (shared > 0) & ~is_near, (shared == 0) & ~is_near], 2)
    expected = (marks / marks.sum(1, keepdims=True).clip(min=1)).transpose(1, 0, 2)
    kin = Kinship(space)
    assert kin.steps(torch.arange(8)).numpy() == pytest.approx(expected)
    coarse = kin.steps(torch.tensor(space.nodes_of(['a/y'], '')))[0].numpy()
    assert coarse[:3] == pytest.approx(expected[3:5, :3].sum(0)) and coarse[3].tolist() == [1, 0, 0, 0]


def test_the_kernel_leaves_out_exactly_what_a_refit_would():
    features = plain.randn(0, 30, 4).float() / 2
    labels, scenes = np.eye(3, dtype=np.float32)[np.arange(30) % 3], np.arange(30) ** 2 // 100
    scores = evidence._kernel_scores(features, sparse.csr_array(labels), torch.from_numpy(scenes))
    for (ridge, _), groups in zip(scores, (np.arange(30), scenes)):
        refit = KernelRidge(alpha=0.3, kernel='rbf', gamma=1)
        expected = cross_val_predict(refit, features.numpy(), labels, groups=groups, cv=LeaveOneGroupOut())
        assert ridge.sinh().numpy() / 10 == pytest.approx(expected, abs=1e-4)


def test_self_training_gains_on_a_skewed_pool_and_passes_over_strangers():
    rows, labels = map(torch.from_numpy, clusters(4000, spread=0.6, width=60))
    pool = rows[12:2000][(labels[12:2000] == 0) | (torch.arange(1988) < 300)]
    statistics = class_statistics(rows, torch.eye(4)[labels] > 0, torch.arange(12))

    def logits(statistics, features):
        layer = statistics.solve(0.9)
        return features @ layer.weight.T + layer.bias

    trained = self_train(statistics, pool, (logits(statistics, pool) / 4).softmax(1), SPACE)
    before, after = (
        (logits(each, rows[2000:]).argmax(1) == labels[2000:]).float().mean() for each in (statistics, trained)
    )
    assert after > before + 0.05
    tight = torch.from_numpy(clusters(200, spread=0.2, classes=5)[0])
    is_known = torch.arange(200) % 5 < 4
    is_near = is_near_labelled(tight[:100][is_known[:100]], tight[100:], torch.arange(80))
    assert not is_near[~is_known[100:]].any() and is_near[is_known[100:]].float().mean() > 0.85
