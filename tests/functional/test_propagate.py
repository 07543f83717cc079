import math

import pytest
import torch
import torch.nn.functional as F
from hypothesis import given
from torch.testing import assert_close

from hcl_mm import HclError, Hierarchy
from hcl_mm.functional import ancestor_max, descendant_max, node_logits, node_scores, node_targets
from hcl_mm.functional.elementwise import binary_cross_entropy
from hcl_mm.functional.propagate import ancestor_max_sums, path_sum, subtree_sum
from hcl_mm.hierarchy import LabelSpace
from tests import plain
from tests.plain import TREE, gradient, randn, random_hierarchy, seeds


def test_worked_values():
    losses = torch.tensor([[0.9, 0.2, 0.1, 1.5, 0.3, 0.4, 0.6]])
    assert_close(ancestor_max(losses, TREE), torch.tensor([[0.9, 0.9, 0.9, 1.5, 0.9, 0.4, 0.6]]))


def test_all_ancestors_count_and_not_only_the_parent():
    assert ancestor_max(torch.tensor([[5.0, 1, 1]]), Hierarchy.from_paths(['a/b/c'])).tolist() == [[5, 5, 5]]


@pytest.mark.parametrize('function', [ancestor_max, descendant_max])
def test_in_a_tie_a_node_keeps_its_own_gradient(function):
    values = torch.ones(2, 7, requires_grad=True)
    function(values, TREE).sum().backward()
    assert values.grad.eq(1).all()


def _summed(members):
    return lambda values, h: torch.stack([values[:, list(members(h, j))].sum(1) for j in range(len(h))], 1)


@pytest.mark.parametrize(
    ('ours', 'reference'),
    [
        (ancestor_max, plain.ancestor_max),
        (ancestor_max_sums, lambda values, h: plain.ancestor_max(values, h).sum(0)),
        (descendant_max, plain.descendant_max),
        (subtree_sum, _summed(plain.descendants)),
        (path_sum, _summed(plain.ancestors)),
    ],
)
@given(seed=seeds)
def test_values_and_gradients_match_the_plain_version(ours, reference, seed):
    hierarchy = random_hierarchy(seed)
    values = randn(seed, 1 + seed % 4, len(hierarchy))
    before = values.clone()
    assert_close(ours(values, hierarchy), reference(values, hierarchy))
    assert_close(gradient(lambda v: ours(v, hierarchy), values), gradient(lambda v: reference(v, hierarchy), values))
    assert torch.equal(values, before)


def test_a_batch_large_enough_for_the_fast_transpose():
    hierarchy = random_hierarchy(5, dag=True)
    values = randn(0, 40_000, len(hierarchy))
    ours, reference = (lambda v, f=f: f(v, hierarchy) for f in (ancestor_max, plain.ancestor_max))
    assert_close(ours(values), reference(values))
    assert_close(gradient(ours, values), gradient(reference, values))


@given(seed=seeds)
def test_theorems_1_and_2_it_is_the_least_constrained_bound(seed):
    hierarchy = random_hierarchy(seed)
    losses = randn(seed, 3, len(hierarchy)).abs()
    constrained = ancestor_max(losses, hierarchy)
    other = losses + randn(seed + 1, *losses.shape).clamp_min(0)
    for node in hierarchy.top_down:  # any loss above the base loss that obeys the constraint
        for parent in hierarchy.parents[node]:
            other[:, node] = torch.maximum(other[:, node], other[:, parent])
            assert (constrained[:, node] >= constrained[:, parent]).all()
    assert (losses <= constrained).all() and (constrained <= other).all()


def test_a_deep_chain_and_a_wide_node():
    chain = Hierarchy([str(i) for i in range(200)], [[]] + [[i] for i in range(199)])
    values = randn(0, 3, 200)
    assert_close(ancestor_max(values, chain), values.cummax(1).values)
    star = Hierarchy([str(i) for i in range(50_001)], [[]] + [[0]] * 50_000)
    values = randn(0, 2, 50_001)
    assert_close(ancestor_max(values, star), torch.maximum(values, values[:, :1]))
    assert_close(descendant_max(values, star)[:, 0], values.amax(1))


def test_a_wrong_width_is_refused():
    with pytest.raises(HclError, match='7 nodes'):
        ancestor_max(torch.zeros(2, 6), TREE)


@given(seed=seeds)
def test_bce_is_torchs(seed):
    logits, targets = randn(seed, 4, 5) * 30, randn(seed + 1, 4, 5).sigmoid()
    ours, reference = binary_cross_entropy, lambda z, y: F.binary_cross_entropy_with_logits(z, y, reduction='none')
    assert_close(ours(logits, targets), reference(logits, targets))
    assert_close(gradient(lambda z: ours(z, targets), logits), gradient(lambda z: reference(z, targets), logits))


def random_space(seed, activation, dag=None):
    """Outputs for all the leaves, and for some inner nodes, out of order."""
    hierarchy = random_hierarchy(seed, dag)
    nodes = [j for j in range(len(hierarchy)) if hierarchy.heights[j] == 0 or (j + seed) % 5 == 0]
    return LabelSpace.fit(hierarchy, [hierarchy.names[j] for j in reversed(nodes)], activation)


@pytest.mark.parametrize(('dag', 'scale'), [(False, 1), (False, 40), (True, 2)])
@given(seed=seeds)
def test_softmax_node_logits_match_log_space(dag, scale, seed):
    space = random_space(seed, 'softmax', dag)
    outputs = set(range(len(space.classes)))
    inside = {j: plain.descendants(space.hierarchy, j) & outputs for j in range(len(space.hierarchy))}
    nodes = [j for j in inside if inside[j] != outputs]
    if not nodes:
        return

    def reference(z):
        return torch.stack(
            [z[:, [*inside[j]]].logsumexp(1) - z[:, [*outputs - inside[j]]].logsumexp(1) for j in nodes], 1
        )

    logits = randn(seed, 3, len(outputs)) * scale
    assert_close(node_logits(logits, space)[:, nodes], reference(logits))
    assert_close(gradient(lambda z: node_logits(z, space)[:, nodes], logits), gradient(reference, logits))
    assert_close(node_scores(logits.softmax(1), space)[:, nodes], reference(logits).sigmoid())


def test_confident_softmax_nodes_stay_exact_in_float32():
    space = LabelSpace.fit(TREE, ['bulldog', 'poodle', 'cat', 'car'], 'softmax')
    logits = node_logits(torch.tensor([[100.0, 100, -100, -100]]), space)[0]
    assert logits[space.hierarchy.index('dog')] == pytest.approx(200)
    assert logits[space.hierarchy.index('vehicle')] == pytest.approx(-200 - math.log(2))


def test_a_sigmoid_head_over_leaves_takes_the_maximum_and_softmax_targets_add_up():
    classes, values = ['car', 'cat', 'poodle', 'bulldog'], torch.tensor([[0.1, 0.2, 0.3, 0.4]])
    space = LabelSpace.fit(TREE, classes)
    assert space.hierarchy.names == (*classes, 'animal', 'dog', 'vehicle')
    assert_close(node_logits(values, space)[0, 4:], torch.tensor([0.4, 0.4, 0.1]))
    assert_close(node_targets(values, LabelSpace.fit(TREE, classes, 'softmax'))[0, 4:], torch.tensor([0.9, 0.7, 0.1]))
