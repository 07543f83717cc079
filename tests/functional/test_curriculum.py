import math

import pytest
import torch
import torch.nn.functional as F
from hypothesis import given

from hcl_mm import HclError, Hierarchy
from hcl_mm.functional import Curriculum, ancestor_max, select_classes
from tests import plain
from tests.plain import TREE, randn, random_hierarchy, random_truth, seeds


def chosen(mask):
    return set(mask.nonzero().flatten().tolist())


def test_worked_values():
    mask = select_classes(torch.tensor([1, 2, 6, 3, 1, 0.5, 4]), 8)
    assert {TREE.names[node] for node in chosen(mask)} == {'animal', 'dog', 'cat', 'vehicle'}


@given(seed=seeds)
def test_selection_is_algorithm_1_with_ties_and_exact_thresholds(seed):
    losses = (randn(seed, 1 + seed % 9) * 3).abs().round()
    for threshold in range(-1, 40, 3):
        assert chosen(select_classes(losses, threshold)) == plain.algorithm_1(losses.tolist(), threshold)


@given(seed=seeds)
def test_theorems_3_and_4_the_selection_solves_equation_9_between_its_bounds(seed):
    hierarchy = random_hierarchy(seed, most=8)
    truth = random_truth(seed, hierarchy, 4)
    logits = randn(seed, 4, len(hierarchy)) * 2 + (seed % 3) * (2 * truth - 1)
    nats = ancestor_max(F.binary_cross_entropy_with_logits(logits, truth, reduction='none'), hierarchy).sum(0)
    bits, wrong = nats / math.log(2), ((logits > 0) != truth).double()
    errors = plain.ancestor_max(wrong, hierarchy).sum().item()
    mask = select_classes(bits, len(hierarchy) + errors, hierarchy)
    value = plain.equation_9(bits.tolist(), mask.tolist(), errors)
    assert value == pytest.approx(plain.least_equation_9(bits.tolist(), errors))
    assert wrong.sum() <= errors <= value <= bits.sum() + 1e-9
    if mask.any():
        assert torch.equal(Curriculum(hierarchy, threshold='eq9').update(nats, 0, errors), mask)


@given(seed=seeds)
def test_a_share_selects_that_share_closed_under_ancestors(seed):
    hierarchy = random_hierarchy(seed)
    losses = ancestor_max(randn(seed, 1, len(hierarchy)).abs().round(), hierarchy)[0] * 1000
    selected = chosen(Curriculum(hierarchy, share=0.4).update(losses, 0))
    assert len(selected) == max(1, round(0.4 * len(hierarchy)))
    assert all(plain.ancestors(hierarchy, node) <= selected for node in selected)


def test_the_easiest_class_is_trained_when_none_is_selected():
    losses = torch.tensor([9.0, 9, 9, 9, 9, 5, 5])
    assert not select_classes(losses, 1).any()
    assert chosen(Curriculum(TREE, threshold=1).update(losses, 0)) == {TREE.index('vehicle')}


def test_release_and_handover_follow_their_schedule():
    curriculum = Curriculum(Hierarchy.flat(list('abcdefghij')), threshold=0, release=0.5, handover=(0.2, 0.6))
    counts = [int(curriculum.update(torch.arange(1.0, 11), progress).sum()) for progress in (0, 0.1, 0.25, 0.5, 1)]
    assert counts == [1, 2, 5, 10, 10]
    assert [curriculum.blend(progress) for progress in (0, 0.2, 0.3, 0.6, 1)] == pytest.approx([0.5, 0.5, 0.625, 1, 1])
    assert Curriculum(TREE, handover=(0.2, 0.6), start_blend=0).blend(0.3) == pytest.approx(0.25)
    assert Curriculum(TREE, handover=None).blend(0.9) == 0


def test_hardness_brings_classes_in_from_easy_to_hard_after_their_ancestors():
    curriculum = Curriculum(TREE, share=0.3, release=1, hardness=torch.tensor([3.0, 1, 7, 4, 6, 2, 0]))
    steps = [chosen(curriculum.update(torch.zeros(7), progress)) for progress in (0, 0.4, 0.6)]
    assert steps == [{5, 6}, {5, 6, 0, 1}, {5, 6, 0, 1, 3}]


@pytest.mark.parametrize('bad', [math.nan, math.inf])
def test_a_loss_that_is_not_finite_leaves_the_state_alone(bad):
    curriculum = Curriculum(TREE)
    curriculum.update(torch.arange(7.0), 0)
    before = curriculum.state_dict()
    curriculum.update(torch.tensor([bad, 0, 0, 0, 0, 0, 0]), 0)
    assert curriculum.state_dict() == before


@pytest.mark.parametrize(
    'settings',
    [
        dict(share=40),
        dict(share=0.4, threshold=3),
        dict(threshold='x'),
        dict(release=0),
        dict(handover=0.5),
        dict(start_blend=1),
    ],
)
def test_bad_settings_are_refused(settings):
    with pytest.raises(HclError, match=next(iter(settings))):
        Curriculum(TREE, **settings)
