import doctest

import numpy as np
import pytest
import torch
from scipy import stats
from sklearn.metrics import f1_score, precision_score
from torch.testing import assert_close

from hcl_mm import HclError, Hierarchy
from hcl_mm.decision import rule as calibrator_module
from hcl_mm.decision.calibration import (
    count_scores,
    fit_temperature,
    fit_thresholds,
    label_metrics,
    reliability,
    tempered,
)
from hcl_mm.decision.promise import allowed_mistakes, promise_threshold, samples_needed
from hcl_mm.functional import node_scores, node_targets
from hcl_mm.hierarchy import LabelSpace
from hcl_mm.nn import Calibrator
from tests.plain import TREE, randn

SPACE = LabelSpace.fit(TREE, ['bulldog', 'poodle', 'cat', 'car'], 'softmax')
PER_NODE = LabelSpace(TREE, TREE.names, 'sigmoid')


def overconfident(seed, count, temperature=2.5):
    """Probabilities that are right at this temperature, and labels that are drawn from the right ones."""
    logits = 2 * randn(seed, count, 4).float()
    labels = torch.multinomial(logits.softmax(1), 1, generator=torch.Generator().manual_seed(seed))[:, 0]
    return (temperature * logits).softmax(1), node_targets(torch.eye(4)[labels], SPACE) > 0


def test_the_temperature_is_found_again_for_each_kind_of_head():
    outputs, truth = overconfident(0, 4000)
    fitted = fit_temperature(outputs, truth, SPACE, True)
    assert fitted == pytest.approx(2.5, rel=0.06)
    order = SPACE.hierarchy.indices(TREE.names)
    summed = node_scores(outputs, SPACE)[:, order]
    assert fit_temperature(summed, truth[:, order], PER_NODE, True) == pytest.approx(fitted, rel=1e-3)
    assert_close(tempered(summed, PER_NODE, 2, True), node_scores(tempered(outputs, SPACE, 2, True), SPACE)[:, order])
    logits = randn(1, 3000, 7).float()
    tags = torch.rand(3000, 7, generator=torch.Generator().manual_seed(0)) < logits.sigmoid()
    assert fit_temperature((2 * logits).sigmoid(), tags, PER_NODE, False) == pytest.approx(2, rel=0.06)
    assert_close(tempered(logits.sigmoid(), PER_NODE, 2, False), (logits / 2).sigmoid())
    assert fit_temperature(0.1 + 0.6 * truth[:, :4], truth, SPACE, True) == 1


def test_a_sigmoids_temperature_keeps_the_order_to_the_ends():
    values = torch.tensor([[0, 1e-9, 1e-5, 1e-3, 0.5, 1 - 1e-5, 1]])
    cooled = tempered(values, PER_NODE, 3, False)[0]
    assert cooled[0] < 1e-6 and cooled[-1] > 1 - 1e-5 and (cooled[1:].diff() > 0).all()


def test_the_counts_are_the_binomials():
    assert [samples_needed(0.95, 0.9), samples_needed(0.95, 0.95), samples_needed(0.99, 0.9)] == [45, 59, 230]
    for count, accuracy in ((44, 0.95), (45, 0.95), (296, 0.95), (5000, 0.99)):
        mistakes = allowed_mistakes(np.arange(count), accuracy, 0.9)
        assert (
            stats.binom.cdf(mistakes, count, 1 - accuracy) <= 0.1 < stats.binom.cdf(mistakes + 1, count, 1 - accuracy)
        )
    with pytest.raises(HclError, match=r'44 labelled samples are too few .* at least 45,.* 0\.949 at most'):
        promise_threshold(torch.rand(44), 0.95, 0.9)
    with pytest.raises(HclError, match='such as 0.95 for 95%, and not be 95'):
        samples_needed(95, 0.9)


def test_the_promise_is_kept_as_often_as_it_says_and_no_more():
    """With uniform values, a threshold is its own true accuracy."""
    draws = torch.rand(2000, 200, generator=torch.Generator().manual_seed(0))
    kept = np.mean([promise_threshold(row, 0.9, 0.8) >= 0.9 for row in draws])
    assert 0.8 <= kept <= 0.88


def test_the_calibrator_keeps_its_promise_on_new_samples_and_survives_storing():
    outputs, truth = overconfident(1, 20_000)
    fitted = [Calibrator.fit(*overconfident(seed, 300), SPACE, 0.9) for seed in range(2, 22)]
    answers = [Calibrator.from_dict(calibrator.to_dict(), SPACE)(outputs)[1] for calibrator in fitted]
    accuracies = torch.stack([(truth[range(20_000), answer] | (answer < 0)).float().mean() for answer in answers])
    assert (accuracies >= 0.9).sum() >= 16 and accuracies.mean() < 0.94
    assert not doctest.testmod(calibrator_module).failed


def test_a_model_that_beats_the_goal_still_backs_off_where_that_says_more():
    outputs = torch.tensor([[0.97, 0.01, 0.01, 0.01]] * 99 + [[0.4, 0.35, 0.15, 0.1]])
    calibrator = Calibrator.fit(outputs, node_targets(torch.eye(4)[[0] * 99 + [1]], SPACE), SPACE, 0.9)
    assert [SPACE.node_names[node] for node in calibrator(outputs[-2:])[1]] == ['bulldog', 'dog']


def test_without_borrowing_the_thresholds_are_the_best_there_are():
    truth = randn(0, 300, 3) > 0.7
    scores = ((2 * truth + randn(1, 300, 3) - 1).round(decimals=1) + 0.025).sigmoid().float()
    flat = Hierarchy.flat('abc')
    best, precise = (fit_thresholds(count_scores(scores, truth), flat, goal, borrowed=0) for goal in (None, 0.8))
    for column in range(3):
        column_scores, true = scores[:, column].numpy(), truth[:, column].numpy()
        tried = [column_scores >= cut for cut in np.unique(column_scores)]
        f1 = max(2 * (predicted & true).sum() / (predicted.sum() + true.sum()) for predicted in tried)
        assert f1_score(true, column_scores >= float(best[column])) == pytest.approx(f1)
        predicted = column_scores >= float(precise[column])
        assert precision_score(true, predicted) >= 0.8
        assert (predicted & true).sum() == max((other & true).sum() for other in tried if true[other].mean() >= 0.8)
    metrics = label_metrics(scores >= best, truth)
    assert metrics['macro_f1'] == pytest.approx(100 * f1_score(truth, scores >= best, average='macro'))
    assert metrics['f1'] == pytest.approx(100 * f1_score(truth, scores >= best, average='micro'))


def test_a_class_with_no_positive_takes_the_threshold_of_its_family():
    tree = Hierarchy.from_paths([f'{family}/{name}' for family in ('low', 'high') for name in ('a', 'b', 'rare')])
    truth = (randn(0, 400, 8) > 0) & torch.tensor(['rare' not in name for name in tree.names])
    centres = torch.tensor([0.2 if name.startswith('low') else 0.8 for name in tree.names])
    scores = centres + 0.1 * (2 * truth - 1) + 0.01 * randn(1, 400, 8).float()
    assert_close(fit_thresholds(count_scores(scores, truth), tree), centres, atol=0.08, rtol=0)
    assert fit_thresholds(count_scores(1 - truth.float(), truth), tree, 0.9).tolist() == [2] * 8


def test_unknown_labels_count_for_nothing():
    space, logits = LabelSpace(Hierarchy.flat('ab'), ('a', 'b'), 'sigmoid'), randn(0, 300, 2).float()
    outputs, truth = logits.sigmoid(), (logits + randn(1, 300, 2) > 0).float()
    more = torch.cat([outputs, torch.full((99, 2), 0.9)]), torch.cat([truth, torch.full((99, 2), torch.nan)])
    known, all_ = Calibrator.fit(outputs, truth, space, precision=0.8), Calibrator.fit(*more, space, precision=0.8)
    assert all_.temperature == pytest.approx(known.temperature, rel=0.01) and all_.thresholds.equal(known.thresholds)
    assert label_metrics(more[0] > 0.5, more[1]) == label_metrics(outputs > 0.5, truth)


def test_reliability():
    means, shares, counts = reliability(torch.tensor([0.12, 0.18, 1.0]), torch.tensor([False, True, True]))
    assert (means.tolist(), shares.tolist(), counts.tolist()) == (pytest.approx([0.15, 1]), [0.5, 1], [2, 1])
