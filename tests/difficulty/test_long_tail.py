"""The measured factor, the distribution-balanced loss, the exemplar classifier and the advice."""

import doctest
import math

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from scipy import sparse
from sklearn.kernel_approximation import Nystroem
from sklearn.kernel_ridge import KernelRidge
from sklearn.linear_model import Ridge
from torch.testing import assert_close

from hcl_mm import HclError
from hcl_mm.difficulty import DifficultyWeights, FactorInputs, measure_difficulty
from hcl_mm.difficulty.advice import RunScores, advise, confused_classes
from hcl_mm.difficulty.factors import steadied_ap
from hcl_mm.nn import DistributionBalancedLoss, ExemplarClassifier, exemplars
from tests.plain import TREE

pytestmark = pytest.mark.filterwarnings('ignore::hcl_mm.HclWarning')
PLAIN = dict(borrowing=0, competition=0)


def difficulty_of(counts, factors=('frequency',), norms=None):
    labels = sparse.csr_array(np.arange(max(counts.values()))[:, None] < np.array(list(counts.values())))
    return measure_difficulty(FactorInputs(list(counts), labels, norms=norms), factors)


def tagged(count, seed=0, tags=5):
    generator = torch.Generator().manual_seed(seed)
    rows = torch.randn(count, 8, generator=generator)
    return rows, (rows[:, :tags] + 0.5 * torch.randn(count, tags, generator=generator) > 0.8).float()


def scores_of(model, rows):
    return (2 * (F.normalize(rows) @ model.examples.T - 1)).exp() @ model.coefficients


def test_a_measured_ap_is_drawn_to_the_trend_by_how_few_positives_it_has():
    results = [{'ap': 90, 'positives': 2}, {'ap': 30, 'positives': 18}, {'ap': None, 'positives': 0}, {'ap': 60}]
    assert steadied_ap(np.full(4, 7), results) == pytest.approx([0.75, 0.33, 0.6, 0.6])
    rising = steadied_ap(np.array([1000, 1, 500, 30]), results)
    assert 0.6 < rising[2] <= 0.9
    with pytest.raises(HclError, match='No class has a positive'):
        steadied_ap(np.ones(1), results[2:3])


def test_measured_weights_start_equal_and_then_follow_the_ap_by_name():
    first = difficulty_of({'a': 4, 'b': 4, 'c': 4}, ['measured'])
    assert first.values('weight').tolist() == [1, 1, 1]
    results = [{'name': 'c', 'ap': 20}, {'name': 'a', 'ap': 80}, {'name': 'b', 'ap': 40}]
    stored = DifficultyWeights.from_dict(first.remeasured(results).to_dict())
    assert stored.values('weight') == pytest.approx(np.array([1, 2, 4]) * 3 / 7)
    both = difficulty_of({'a': 4, 'b': 2, 'c': 1}, ['frequency', 'measured']).remeasured(results)
    assert both.values('score') == pytest.approx([1.8, 0.9, 0.2])


@pytest.mark.parametrize('seed', range(3))
def test_the_distribution_balanced_loss_is_the_papers_formula(seed):
    (logits, targets), counts = tagged(12, seed), [50, 20, 5, 1, 9]
    logits, expected = 3 * logits[:, 3:], 0
    targets[0], targets[1, 2] = 0, torch.nan
    for row, truth in zip(logits.tolist(), targets.tolist()):
        drawn = sum(1 / n for n, y in zip(counts, truth) if y == 1)
        for z, y, n in zip(row, truth, counts):
            weight = 0.1 + (1 / (1 + math.exp(-10 * (1 / n / drawn - 0.2))) if drawn else 1)
            z -= 0.05 * math.log(100 / n - 1)
            expected += weight * {1: math.log1p(math.exp(-z)), 0: math.log1p(math.exp(2 * z)) / 2}.get(y, 0)
    assert DistributionBalancedLoss(counts, 100, unknown=True)(logits, targets).item() == pytest.approx(expected / 12)


def test_the_distribution_balanced_loss_is_finite_for_classes_on_no_sample_and_on_all():
    logits = torch.tensor([[80.0, -80.0]], requires_grad=True)
    DistributionBalancedLoss([0, 10], 10)(logits, torch.tensor([[0.0, 1.0]])).backward()
    assert logits.grad.isfinite().all() and logits.grad[0, 0] > 0 > logits.grad[0, 1]


@pytest.mark.parametrize('room', [60, 100])
def test_the_exemplars_are_kernel_ridge_regression(room):
    (rows, targets), (new, _), model = tagged(60), tagged(9, 1), ExemplarClassifier(8, 5, room, **PLAIN)
    model.fit(rows, targets)
    # On unit rows, exp(2 (cos - 1)) is the Gaussian kernel with gamma 1.
    expected = KernelRidge(0.5, kernel='rbf', gamma=1).fit(F.normalize(rows), targets).predict(F.normalize(new))
    assert_close(scores_of(model, new), torch.from_numpy(expected).float(), atol=1e-4, rtol=0)
    assert (model(new).flatten().argsort() == scores_of(model, new).flatten().argsort()).all()


def test_beyond_the_room_all_samples_are_fitted_through_some():
    (rows, targets), (new, _), model = tagged(200), tagged(9, 1), ExemplarClassifier(8, 5, 30, **PLAIN)
    model.fit(rows, targets)
    basis = Nystroem(gamma=1, n_components=30).fit(model.examples.double())
    ridge = Ridge(0.5, fit_intercept=False).fit(basis.transform(F.normalize(rows).double()), targets)
    expected = ridge.predict(basis.transform(F.normalize(new).double()))
    assert_close(scores_of(model, new), torch.from_numpy(expected).float(), atol=1e-3, rtol=0)


def test_the_loss_of_the_fit_is_that_of_leaving_each_sample_out():
    (rows, targets), model = tagged(40), ExemplarClassifier(8, 5, 40, **PLAIN)
    loss, logits = model.fit(rows, targets), []
    for sample in range(40):
        others = torch.arange(40) != sample
        ridge = KernelRidge(0.5, kernel='rbf', gamma=1).fit(F.normalize(rows)[others], targets[others])
        score = torch.from_numpy(ridge.predict(F.normalize(rows)[[sample]])).float()
        logits.append(model.curve[0] * score + model.curve[1] * (score / 0.02).asinh() + model.curve[2])
    assert_close(loss, 5 * F.binary_cross_entropy_with_logits(torch.cat(logits), targets), atol=1e-3, rtol=0)


@pytest.mark.parametrize('room', [100, 400])
def test_the_exemplars_probabilities_are_about_right_on_new_data(room):
    model, (new, truth) = ExemplarClassifier(8, 5, room), tagged(4000, 1)
    model.fit(*tagged(400))
    probs = model(new).sigmoid()
    for low, high in ((0, 0.1), (0.1, 0.5), (0.5, 1)):
        inside = (probs >= low) & (probs < high)
        assert abs(truth[inside].mean() - probs[inside].mean()) < 0.05


def test_tags_borrow_by_the_cosine_of_their_labels():
    rows, targets = tagged(50)
    targets[:, 4] = 0
    alone, borrowing = ExemplarClassifier(8, 5, 50, **PLAIN), ExemplarClassifier(8, 5, 50, borrowing=0.3)
    alone.fit(rows, targets), borrowing.fit(rows, targets)
    cosines = F.cosine_similarity(targets[:, :, None], targets[:, None], dim=0).fill_diagonal_(0)
    assert_close(borrowing.coefficients, alone.coefficients @ (torch.eye(5) + 0.3 * cosines))


@pytest.mark.parametrize('room', [79, 80])
def test_an_unknown_label_is_neither_true_nor_false_to_the_exemplars(room):
    (rows, targets), (new, _), model = tagged(80), tagged(9, 1), ExemplarClassifier(8, 5, room, **PLAIN)
    targets[:30, 0] = torch.nan
    model.fit(rows, targets)
    ridge = KernelRidge(0.5, kernel='rbf', gamma=1).fit(F.normalize(rows)[30:], targets[30:, 0])
    assert_close(scores_of(model, new)[:, 0], torch.tensor(ridge.predict(F.normalize(new))).float(), atol=0.03, rtol=0)


def test_the_exemplars_take_copies_and_blank_rows_and_refuse_bad_input():
    rows, targets = (torch.cat([part] * 3) for part in tagged(10))
    rows[0] = 0
    for room in (20, 30):
        (model := ExemplarClassifier(8, 5, room)).fit(rows, targets)
        with torch.autocast('cpu'):
            assert model(rows).dtype == torch.float32 and model(rows).isfinite().all()
    for bad, message in ((rows[:, :7], 'of 8 features'), (rows / 0, 'not finite')):
        with pytest.raises(HclError, match=message):
            model.fit(bad, targets)
    with pytest.raises(HclError, match='must be above 0'):
        ExemplarClassifier(8, 5, ridge=0)
    assert doctest.testmod(exemplars) == (0, 3)


def test_a_class_with_no_sample_is_named_and_is_not_among_the_hardest():
    counts = {'large': 400, 'small': 4, 'solved': 4, 'hopeless': 4, 'none': 0}
    results = [{'name': name, 'ap': ap} for name, ap in zip(counts, [50, 50, 100, 1, 50])]
    advice = advise(difficulty := difficulty_of(counts), results[::-1])
    assert advice['no_samples'] == ['none'] and advise(difficulty) == {'no_samples': ['none']}
    assert [record['name'] for record in difficulty.hardest(5)] == ['small', 'solved', 'hopeless', 'large']


def test_an_abstract_name_is_reported_unless_its_class_does_well():
    norms = {'boat': 4.9, 'hope': 1.2, 'ruin': 2.6, 'calm': 2.0, 'rock': 4.9}
    difficulty = difficulty_of(dict.fromkeys(norms, 3), ['semantic'], norms)
    results = [{'name': name, 'ap': ap} for name, ap in zip(norms, [70, 5, 90, 10, 60])]
    assert [record['name'] for record in advise(difficulty)['abstract']] == ['hope', 'calm', 'ruin']
    assert [record['name'] for record in advise(difficulty, results)['abstract']] == ['hope', 'calm']


def test_a_planted_confusion_is_found_and_none_in_noise():
    random, names = np.random.default_rng(0), tuple('abcdef')
    for _ in range(20):
        truth = (random.random((400, 6)) < [0.1, 0.1, 0.1, 0.1, 0.5, 0.9]).astype(np.float32)
        scores = truth + random.normal(size=truth.shape)
        assert confused_classes(RunScores(names, scores, truth)) == []
    scores[:, 0] += 3 * truth[:, 2]
    best = np.argsort(-scores[:, 0])[: int(truth[:, 0].sum())]
    wrong = best[truth[best, 0] == 0]
    expected = {'name': 'a', 'neighbour': 'c', 'shared': truth[wrong, 2].sum(), 'mistakes': len(wrong)}
    assert confused_classes(RunScores(names, scores, truth)) == [expected]
    truth[(truth[:, 2] == 1) & (truth[:, 0] == 0), 0] = np.nan  # no mistake is known there
    assert confused_classes(RunScores(names, scores, truth)) == []


def test_a_confusion_names_the_other_leaf_and_not_its_ancestors():
    truth = TREE.closure.toarray()[np.repeat(TREE.leaves, 30)].astype(np.float32)
    scores = truth + np.random.default_rng(0).normal(0, 0.01, truth.shape)
    bulldog, poodle = TREE.indices(['bulldog', 'poodle'])
    scores[:, bulldog] += truth[:, poodle]
    confused = confused_classes(RunScores(TREE.names, scores, truth, TREE))
    assert [(pair['name'], pair['neighbour']) for pair in confused] == [('bulldog', 'poodle')]
