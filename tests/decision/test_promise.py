"""The promise beside validation data and under other class shares, on probabilities that are right by construction."""

import numpy as np
import pytest
import torch

from hcl_mm import HclError, Hierarchy
from hcl_mm.decision import batch_check
from hcl_mm.decision.batch_check import BatchCheck
from hcl_mm.decision.held_out import Goal, HeldOut, fit_rule
from hcl_mm.decision.promise import promise_threshold
from hcl_mm.decision.rule import DecisionRule
from hcl_mm.formats.annotated import Annotations
from hcl_mm.hierarchy import LabelSpace
from hcl_mm.reports.promise import promise_summary
from hcl_mm.samples.parts import starved_by_folds
from hcl_mm.samples.table import SampleTable

NAMES = ['common', 'lookalike', 'plain', 'other']
SPACE = LabelSpace.fit(Hierarchy.flat(NAMES), NAMES, 'softmax')
CENTRES = torch.tensor([[0, 0], [1.2, 0], [0, 4], [4, 4]])
SHARES = torch.tensor([0.5, 0.06, 0.24, 0.2])


def drawn(count, seed, shares=SHARES, noise=1.0):
    """The probabilities of a model that knows the usual shares and noise, and the truth."""
    generator = torch.Generator().manual_seed(seed)
    labels = torch.multinomial(shares, count, replacement=True, generator=generator)
    points = CENTRES[labels] + noise * torch.randn(count, 2, generator=generator)
    return (SHARES.log() - torch.cdist(points, CENTRES).square() / 2).softmax(1), torch.eye(4, dtype=bool)[labels]


def fitted(training, validation=None, accuracy=0.95):
    parts = [training] if validation is None else [training, validation]
    probs, truth = map(torch.cat, zip(*parts))
    rows = torch.arange(len(probs))
    held = HeldOut(probs, truth, None, rows.numpy(), is_validation=rows >= len(training[0]))
    return fit_rule(DecisionRule(SPACE), held, Goal(accuracy))


def delivered(rule, samples):
    return rule.paths(*samples).at(rule.threshold)['accuracy'] / 100


def test_validation_data_that_refutes_the_promise_tightens_it():
    accuracies = []
    for seed in range(10):
        rule, calibration = fitted(drawn(1000, seed), drawn(70, 100 + seed, noise=2.5))
        accuracies.append(delivered(rule, drawn(5000, 99, noise=2.5)))
        assert calibration['tightened_from'] < rule.threshold and 'was raised' in promise_summary(calibration)
    assert np.median(accuracies) >= 0.95 and min(accuracies) > 0.9


def test_it_is_refused_if_that_data_is_too_little_to_carry_it():
    with pytest.raises(HclError, match=r'refutes a promise of 95%.* 30 labelled samples are too few'):
        fitted(drawn(1000, 0), drawn(30, 1, noise=4))


def test_validation_data_like_the_training_data_mostly_changes_nothing():
    calibrations = [fitted(drawn(300, seed), drawn(40, 100 + seed))[1] for seed in range(12)]
    assert sum('tightened_from' in calibration for calibration in calibrations) <= 4
    assert calibrations[0]['samples'] == 340


def test_enough_validation_data_sets_the_promise_alone():
    calibration = fitted(drawn(300, 0), drawn(90, 1))[1]
    assert (calibration['split'], calibration['samples']) == ('val', 90)


@pytest.mark.parametrize('shares', [SHARES, torch.tensor([0.2, 0.6, 0.1, 0.1]), torch.tensor([0.2, 0, 0.4, 0.4])])
def test_the_accuracy_of_a_batch_is_foreseen_without_its_labels(shares, monkeypatch):
    monkeypatch.setattr(batch_check, '_MOST_KEPT', 1000)
    rule, calibration = fitted(drawn(4000, 0))
    probs, truth = drawn(4000, 1, shares)
    check = BatchCheck(rule, calibration)
    for block in probs[truth.float().argmax(1).argsort()].split(300):  # folder by folder
        check.add(block, None)
    accuracy = delivered(rule, (probs, truth))
    assert check.expected_accuracy == pytest.approx(accuracy, abs=0.01 + (1 - accuracy) / 6)
    assert len(check.warnings()) == (accuracy < 0.9)
    assert all("'lookalike'" in text and 'hcl-mm calibrate' in text for text in check.warnings())


def test_the_promise_names_its_class_mix_and_no_other_rule_gets_an_estimate():
    rule, calibration = fitted(drawn(4000, 0))
    assert 'same shares (50% common' in promise_summary(calibration)
    older = {name: value for name, value in calibration.items() if name != 'class_mix'}
    for check in (BatchCheck(rule, older), BatchCheck(rule, None), BatchCheck(rule.changed(topk=2), calibration)):
        check.add(drawn(100, 1, torch.eye(4)[1])[0])
        assert check.expected_accuracy is None and not check.warnings()


def test_samples_whose_fold_took_their_class_need_no_margin_but_still_count():
    safe_from = torch.linspace(1, 0, 1000)
    groups = np.arange(1000)
    groups[:40] = 0  # one scene makes the surest mistakes
    is_starved = torch.arange(1000) < 40
    assert promise_threshold(safe_from, 0.9, 0.9, groups) > 0.95
    assert promise_threshold(safe_from, 0.9, 0.9, groups, is_starved=is_starved) == safe_from[100]
    assert promise_threshold(safe_from, 0.9, 0.9, is_starved=torch.arange(1000) > 20) > safe_from[100]


def test_a_fold_starves_a_class_of_which_it_holds_over_two_thirds():
    names = [[name] for name in 'aaaabbbbb']
    table = SampleTable.from_annotations(Annotations('rows', list('012345678'), names), single_label=True)
    parts = np.array([0, 0, 5, 1, 0, 1, -1, -1, -1])
    assert np.flatnonzero(starved_by_folds(table, parts)).tolist() == [0, 1, 2]
