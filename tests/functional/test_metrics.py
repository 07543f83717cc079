import itertools

import numpy as np
import pytest
import torch
from hypothesis import given
from sklearn import metrics as sk

from hcl_mm import HclError, Hierarchy
from hcl_mm.decision.metrics import MetricOptions, hierarchical_f1
from hcl_mm.functional import decode, descendant_max, hierarchical_metrics, node_scores, ranking_metrics
from hcl_mm.hierarchy import LabelSpace
from tests import plain
from tests.plain import TREE, randn, random_hierarchy, random_truth, seeds

SCORES = torch.tensor(
    [[0.9, 0.8, 0.3, 0.6, 0.1, 0.2, 0.05], [0.5, 0.7, 0.6, 0.1, 0.4, 0.2, 0.05], [0.6, 0.3, 0.1, 0.2, 0.5, 0.4, 0.35]]
)
TRUTH = descendant_max(torch.eye(7)[[2, 4, 6]], TREE)


@pytest.mark.parametrize(
    ('row', 'expected'), [(0, [100, 100, 0, 1, 1]), (1, [0, 100 / 3, 2, 1 / 3, 2]), (2, [0, 100 / 3, 3, 1, 3])]
)
def test_worked_values(row, expected):
    result = hierarchical_metrics(SCORES[row : row + 1], TRUTH[row : row + 1], TREE)
    assert [result[key] for key in ('hit@1', 'mrr', 'dist', 'cons@3', 'leaf_dist')] == pytest.approx(expected)


def test_worked_micro_ap_and_top_leaves():
    assert ranking_metrics(SCORES, TRUTH).micro_ap == pytest.approx(63.6988, abs=1e-4)
    assert [TREE.names[node] for node in decode(SCORES, TREE)] == ['poodle', 'bulldog', 'cat']


def plain_metrics(scores, truth, hierarchy, ignored):
    nodes = [j for j in range(len(hierarchy)) if j not in ignored]
    by_metric = {}
    sets = np.zeros(3)
    for row, marks in zip(scores.tolist(), truth.tolist()):
        true = {j for j, mark in enumerate(marks) if mark}
        ranked = sorted(nodes, key=lambda j, row=row: (-row[j], plain.depth(hierarchy, j), j))
        leaves = [j for j in ranked if plain.height(hierarchy, j) == 0]

        def distance(node, true=true):
            return 0 if node in true else min(plain.common_height(hierarchy, node, other) for other in true)

        one = {}
        if true & set(nodes):
            rank = 1 + [j in true for j in ranked].index(True)
            one |= {'hit@1': 100 * (rank == 1), 'mrr': 100 / rank, 'dist': distance(ranked[0])}
        if true & set(leaves):
            one |= {'leaf_hit@1': 100 * (leaves[0] in true), 'leaf_dist': distance(leaves[0])}
            one |= {'dist@3': np.mean([distance(j) for j in leaves[:3]])}
            one |= {} if leaves[0] in true else {'severity': distance(leaves[0])}
        pairs = [low not in plain.ancestors(hierarchy, high) for high, low in itertools.combinations(ranked[:3], 2)]
        one['cons@3'] = np.mean(pairs or [1])
        for level in range(1, hierarchy.depth + 1):
            here = [j for j in ranked if plain.depth(hierarchy, j) == level]
            one |= {f'level{level}_acc': 100 * (here[0] in true)} if true & set(here) else {}
        edges = [row[j] > row[parent] for j in nodes for parent in hierarchy.parents[j] if parent in nodes]
        one |= {'violations': 100 * np.mean(edges)} if edges else {}
        predicted = {a for j, score in enumerate(row) if score >= 0.5 for a in plain.ancestors(hierarchy, j)} - ignored
        one['exact_match'] = 100 * (predicted == true - ignored)
        sets += len(predicted & true), len(predicted), len(true - ignored)
        for key, value in one.items():
            by_metric.setdefault(key, []).append(value)
    shares = {'precision': sets[1], 'recall': sets[2], 'f1': sets[1:].mean()}
    result = {key: np.mean(values) for key, values in by_metric.items()}
    return result | {key: 100 * sets[0] / whole for key, whole in shares.items() if whole}


@given(seed=seeds)
def test_every_metric_matches_the_plain_version_under_ties(seed):
    hierarchy = random_hierarchy(seed)
    scores, truth = randn(seed, 6, len(hierarchy)).sigmoid().round(decimals=1), random_truth(seed, hierarchy, 6)
    ignored = {0} if seed % 3 == 0 else set()
    ours = hierarchical_metrics(scores, truth, hierarchy, MetricOptions(ignore=[f'n{j}' for j in ignored]))
    assert ours['no_label'] == sum(not row[len(ignored) :].any() for row in truth)
    ours = {key: value for key, value in ours.items() if not key.startswith('no_')}
    assert ours == pytest.approx(plain_metrics(scores, truth, hierarchy, ignored))
    if not ignored:
        assert hierarchical_f1(scores >= 0.5, truth, hierarchy) == pytest.approx(ours.get('f1', 0))


@given(seed=seeds)
def test_coherent_scores_are_fully_consistent(seed):
    hierarchy = random_hierarchy(seed)
    scores = descendant_max(randn(seed, 5, len(hierarchy)).sigmoid(), hierarchy)
    result = hierarchical_metrics(scores, random_truth(seed, hierarchy, 5), hierarchy)
    assert result['cons@3'] == 1 and result.get('violations', 0) == 0


@pytest.mark.parametrize('dtype', [torch.float64, torch.float32, torch.bfloat16])
@given(seed=seeds)
def test_ranking_matches_scikit_learn_under_ties(dtype, seed):
    scores, truth = randn(seed, 12, 5).round(decimals=seed % 2).to(dtype), randn(seed + 1, 12, 5) > 0.3
    truth[:, 0], truth[:, 1] = False, True
    ours, numbers = ranking_metrics(scores, truth), scores.double()
    for column in range(5):
        positives, pair = truth[:, column].sum(), (truth[:, column], numbers[:, column])
        ap = 100 * sk.average_precision_score(*pair) if positives else np.nan
        auc = 100 * sk.roc_auc_score(*pair) if 0 < positives < 12 else np.nan
        assert [ours.ap[column].item(), ours.auc[column].item()] == pytest.approx([ap, auc], nan_ok=True)
    assert ours.micro_ap == pytest.approx(100 * sk.average_precision_score(truth, numbers, average='micro'))
    assert ours.summary()['no_ap'] >= 1 and ours.summary()['no_auc'] >= 2


def test_with_no_positive_at_all_nothing_is_made_up():
    assert ranking_metrics(torch.rand(3, 2), torch.zeros(3, 2)).summary() == {'no_ap': 2, 'no_auc': 2}


@pytest.mark.parametrize('metric', [ranking_metrics, lambda scores, truth: hierarchical_metrics(scores, truth, TREE)])
def test_nan_scores_are_refused(metric):
    scores = SCORES.clone()
    scores[1, 2] = torch.nan
    with pytest.raises(HclError, match='NaN.*row 1'):
        metric(scores, TRUTH)


@given(seed=seeds)
def test_decoders_match_their_definitions(seed):
    hierarchy = random_hierarchy(seed, dag=seed % 2 == 1)
    scores = randn(seed, 4, len(hierarchy)).sigmoid()
    leaves, coherent = hierarchy.leaves.tolist(), plain.descendant_max(scores, hierarchy)
    for index, row in enumerate(scores.tolist()):
        options = [j for j in range(len(hierarchy)) if not hierarchy.parents[j]]
        while options:
            node = max(options, key=row.__getitem__)
            options = hierarchy.children[node]
        assert decode(scores, hierarchy, 'top_down')[index] == node
        node = max(leaves, key=row.__getitem__)
        while node >= 0 and coherent[index, node] < 0.7:
            node = max(hierarchy.parents[node], key=lambda j: plain.depth(hierarchy, j), default=-1)
        assert decode(scores, hierarchy, 'back_off', 0.7)[index] == node
        if hierarchy.is_tree:
            risk = {a: sum(row[b] * plain.common_height(hierarchy, a, b) for b in leaves) for a in leaves}
            assert decode(scores, hierarchy, 'conditional_risk')[index] == min(risk, key=risk.get)


def test_a_softmax_class_above_another_can_be_the_answer():
    space = LabelSpace.fit(TREE, ['dog', 'poodle', 'car'], 'softmax')
    outputs = torch.tensor([[0.6, 0.1, 0.3]])
    class_probs = torch.nn.functional.pad(outputs, (0, len(space.hierarchy) - 3))
    for method in ('best_leaf', 'top_down', 'conditional_risk'):
        assert decode(node_scores(outputs, space), space.hierarchy, method, class_probs=class_probs).tolist() == [0]


def test_one_class():
    result = hierarchical_metrics(torch.tensor([[0.9], [0.2]]), torch.tensor([[1], [0]]), Hierarchy.flat(['a']))
    assert (result['hit@1'], result['f1'], result['no_label']) == (100, 100, 1)
