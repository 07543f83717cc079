import math

import pytest
import torch
import torch.nn.functional as F
from hypothesis import given
from torch.testing import assert_close

from hcl_mm import HclError, Hierarchy
from hcl_mm.functional import conditional_softmax_loss, hierarchical_cross_entropy, max_constraint_loss, soft_label_loss
from hcl_mm.functional.baselines import label_distribution
from hcl_mm.hierarchy import LabelSpace
from tests import plain
from tests.functional.test_propagate import random_space
from tests.plain import TREE, gradient, randn, random_hierarchy, random_truth, seeds


def single_labels(seed, space, rows=3):
    labels = (torch.arange(rows) + seed) % len(space.classes)
    return randn(seed, rows, len(space.classes)) * 3, labels, F.one_hot(labels, len(space.hierarchy)).double()


@given(seed=seeds)
def test_hxe_at_alpha_0_is_cross_entropy(seed):
    space = random_space(seed, 'softmax')
    logits, labels, onehot = single_labels(seed, space)
    expected = F.cross_entropy(logits, labels, reduction='none')
    assert_close(hierarchical_cross_entropy(logits, onehot, space, 0), expected)
    if space.hierarchy.is_tree:
        assert_close(hierarchical_cross_entropy(logits, onehot, space, 1e-12), expected)


def test_hxe_weights_each_step_by_its_depth():
    space = LabelSpace.fit(TREE, ['bulldog', 'poodle', 'cat', 'car'], 'softmax')
    logits, labels = torch.tensor([[0.1, 0.2, 0.3, 0.4]]).log(), F.one_hot(torch.tensor([0]), 7).float()
    expected = -sum(math.exp(-0.5 * d) * math.log(p) for d, p in [(1, 0.6), (2, 0.3 / 0.6), (3, 0.1 / 0.3)])
    assert hierarchical_cross_entropy(logits, labels, space, 0.5).item() == pytest.approx(expected, rel=1e-5)


@given(seed=seeds)
def test_soft_labels_match_the_dense_matrix(seed):
    space = random_space(seed, 'softmax', dag=False)
    logits, labels, onehot = single_labels(seed, space)
    classes, tree = range(len(space.classes)), space.hierarchy
    distance = torch.tensor([[plain.common_height(tree, a, b) for b in classes] for a in classes]).double() / tree.depth
    targets = (-4 * distance).softmax(1)[labels]
    mixed = F.cross_entropy(logits, 0.3 * targets + 0.7 * targets.roll(1, 0), reduction='none')
    assert_close(soft_label_loss(logits, 0.3 * onehot + 0.7 * onehot.roll(1, 0), space, 4), mixed)


@given(seed=seeds)
def test_conditional_softmax_is_the_path_likelihood(seed):
    tree = random_hierarchy(seed, dag=False)
    logits, node = randn(seed, 1, len(tree)) * 5, seed % len(tree)
    expected = 0
    for step in plain.ancestors(tree, node):
        siblings = [j for j in range(len(tree)) if tree.parents[j] == tree.parents[step]]
        expected += logits[0, siblings].logsumexp(0) - logits[0, step]
    assert_close(conditional_softmax_loss(logits, torch.eye(len(tree)).double()[[node]], tree)[0], expected)


@given(seed=seeds)
def test_max_constraint_matches_the_papers_formula(seed):
    hierarchy = random_hierarchy(seed)
    logits, y = randn(seed, 3, len(hierarchy)) * 2, random_truth(seed, hierarchy, 3)

    def reference(z):
        p = z.sigmoid()
        mixed = (1 - y) * plain.descendant_max(p, hierarchy) + y * plain.descendant_max(y * p, hierarchy)
        return F.binary_cross_entropy(mixed, y, reduction='none')

    assert_close(max_constraint_loss(logits, y, hierarchy), reference(logits))
    assert_close(gradient(lambda z: max_constraint_loss(z, y, hierarchy), logits), gradient(reference, logits))


def test_several_paths_share_a_sample_and_an_inner_label_stays_inner():
    closed = torch.tensor([[1.0, 1, 0, 0, 0, 1, 1], [0] * 7])
    assert label_distribution(closed, TREE).tolist() == [[0, 0.5, 0, 0, 0, 0, 0.5], [0] * 7]


def test_a_method_for_trees_refuses_a_dag_by_name():
    dag = Hierarchy.from_edges([('a', 'c'), ('b', 'c')])
    with pytest.raises(HclError, match="'c' has several parents"):
        conditional_softmax_loss(torch.zeros(1, 3), torch.zeros(1, 3), dag)
