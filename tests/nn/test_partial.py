"""Labels that stop at an inner node, or are unknown."""

import itertools

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from hypothesis import example, given
from sklearn import metrics
from torch.testing import assert_close

from hcl_mm import nn
from hcl_mm.decision.metrics import MetricOptions, MetricSums
from hcl_mm.functional import marginal_cross_entropy, ranking_metrics
from hcl_mm.functional.partial import known_node_targets
from hcl_mm.hierarchy import LabelSpace
from tests import plain
from tests.plain import TREE, gradient, randn, random_hierarchy, random_truth, seeds

NAN = torch.nan
LEAVES = ['bulldog', 'poodle', 'cat', 'car']


def leaf_space(seed, activation='softmax'):
    tree = random_hierarchy(seed)
    return LabelSpace.fit(tree, [tree.names[leaf] for leaf in tree.leaves], activation)


def stopped(space, seed):
    """A label at each node in turn: NaN on the leaves below it."""
    below = torch.tensor(space.hierarchy.closure.toarray()[: len(space.classes)].T)
    return randn(seed, *below.shape) * 3, torch.where(below, NAN, 0).double(), below


def test_the_worked_value_and_a_mixed_label():
    logits = torch.tensor([[0.5, 0.2, 0.2, 0.1]]).log().expand(3, 4)
    dog, car = torch.tensor([NAN, NAN, 0, 0]), torch.tensor([0, 0, 0, 1.0])
    losses = marginal_cross_entropy(logits, torch.stack([dog, car, 0.25 * dog + 0.75 * car]))
    assert_close(losses, torch.tensor([0.35667, 2.30259, 0.25 * 0.35667 + 0.75 * 2.30259]))


@given(seed=seeds)
@example(seed=7919)  # a DAG in which an unrelated node holds all the leaves of another
def test_the_marginal_is_the_log_of_the_sum_below_the_label(seed):
    space = leaf_space(seed)
    logits, targets, below = stopped(space, seed)

    def slow(z):
        return -(z.softmax(1) * below).sum(1).log()

    options = dict(hierarchy=space.hierarchy, classes=space.classes, reduction='none', unknown=True)
    for loss in (nn.SoftmaxLoss(**options), nn.HierarchicalCrossEntropyLoss(0, **options)):
        assert_close(loss(logits, targets), slow(logits))
        assert_close(gradient(lambda z, loss=loss: loss(z, targets), logits), gradient(slow, logits))


@pytest.mark.parametrize('activation', ['sigmoid', 'softmax'])
@given(seed=seeds)
def test_a_node_is_unknown_just_where_the_possible_truths_disagree(activation, seed):
    space = leaf_space(seed, activation)
    count, members = len(space.classes), torch.tensor(space.hierarchy.closure.toarray()[: len(space.classes)]).double()
    draws = randn(seed, count)
    open_ = (draws < -0.3).nonzero()[:5, 0].tolist() or [0]
    row = (draws > 0.5).double() * (activation == 'sigmoid')
    fills = torch.eye(len(open_)) if activation == 'softmax' else list(itertools.product([0, 1], repeat=len(open_)))
    worlds = row.repeat(len(fills), 1)
    worlds[:, open_], row[open_] = torch.as_tensor(fills).double(), NAN
    low, high = (worlds @ members).clamp_max(1).aminmax(dim=0)
    assert_close(known_node_targets(row[None], space)[0], low.where(low == high, NAN), equal_nan=True)


@given(seed=seeds)
def test_hcl_leaves_unknown_nodes_out_of_the_loss_and_the_selection(seed):
    tree = random_hierarchy(seed)
    logits, truth = randn(seed, 6, len(tree)), random_truth(seed, tree, 6)
    unknown = (plain.descendant_max((randn(seed + 2, *truth.shape) > 1).double(), tree) > 0) & (truth == 0)
    loss = nn.HCLoss(tree, handover=None, release=None, samples=600, unknown=True)

    def terms(z):
        base = F.binary_cross_entropy_with_logits(z, truth, reduction='none') * ~unknown
        return plain.ancestor_max(base, tree) * ~unknown

    ours = gradient(lambda z: loss(z, truth.masked_fill(unknown, NAN)), logits)
    assert_close(ours, gradient(lambda z: terms(z).sum() / 6, logits))
    assert not ours[unknown].any()
    loss.step(0.1)
    means = 600 * terms(logits).sum(0) / (~unknown).sum(0).clamp_min(1)
    assert torch.equal(loss.selected, nn.HCLoss(tree, release=None).curriculum.update(means, 0.1))


@pytest.mark.parametrize('activation', ['sigmoid', 'softmax'])
def test_with_nothing_unknown_hcl_is_as_before_and_it_hands_over_to_the_known_terms(activation):
    logits, targets = randn(0, 4, 4), torch.eye(4).double()
    with_flag, without = (nn.HCLoss(TREE, LEAVES, activation, unknown=flag) for flag in (True, False))
    assert_close(*(gradient(lambda z, loss=loss: loss(z, targets), logits) for loss in (with_flag, without)))
    targets[0, :2] = NAN
    assert gradient(lambda z: with_flag(z, targets), logits).isfinite().all()
    with_flag.step(1)
    head_loss = nn.SoftmaxLoss(TREE, LEAVES, unknown=True) if activation == 'softmax' else nn.BCELoss(unknown=True)
    assert_close(with_flag(logits, targets), head_loss(logits, targets))


def test_without_the_flag_nan_is_still_an_error():
    with pytest.raises(RuntimeError, match='outside 0 to 1'):
        nn.BCELoss()(torch.zeros(1, 2), torch.tensor([[NAN, 1]]))


@given(seed=seeds)
def test_ranking_metrics_leave_out_the_unknown_as_scikit_learn_would(seed):
    scores, truth, unknown = (
        randn(seed, 40, 3).round(decimals=1),
        randn(seed + 1, 40, 3) > 0,
        randn(seed + 2, 40, 3) > 0.5,
    )
    ours = ranking_metrics(scores, truth, unknown=unknown)
    for column in range(3):
        pair = [side[~unknown[:, column], column] for side in (truth, scores)]
        assert ours.ap[column] == pytest.approx(100 * metrics.average_precision_score(*pair))
        assert ours.auc[column] == pytest.approx(100 * metrics.roc_auc_score(*pair))
    assert ours.micro_ap == pytest.approx(100 * metrics.average_precision_score(truth[~unknown], scores[~unknown]))


def test_some_dog_is_no_mistake_of_a_model_that_says_poodle():
    sums, scores = MetricSums(TREE, MetricOptions()), torch.tensor([[0.7, 0.8, 0.1, 0.9, 0.1, 0.1, 0.1]])
    sums.add(scores, torch.tensor([[1, 1, 0, 0, 0, 0, 0]]), unknown=torch.tensor([[0, 0, 1, 1, 0, 0, 0]]) > 0)
    result = sums.result()
    assert [result[key] for key in ('hit@1', 'precision', 'exact_match', 'no_leaf')] == [100, 100, 100, 1]
    assert 'leaf_hit@1' not in result and np.isfinite(list(result.values())).all()
