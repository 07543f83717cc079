import pytest
import torch
from mmengine.evaluator import Evaluator
from mmpretrain.structures import DataSample

from hcl_mm import HclError
from hcl_mm.evaluation import HierarchicalMetric, RankingMetric, base
from hcl_mm.functional import hierarchical_metrics, ranking
from tests.functional.test_metrics import SCORES, TRUTH
from tests.plain import TREE
from tests.runs import LEAVES


def evaluate(metrics, classes, scores, labels, chunk=2):
    evaluator = Evaluator(metrics)
    evaluator.dataset_meta = {'classes': classes}
    samples = [DataSample().set_pred_score(score).set_gt_label(label) for score, label in zip(scores, labels)]
    for start in range(0, len(samples), chunk):
        evaluator.process(samples[start : start + chunk])
    return evaluator.evaluate(len(samples))


def test_the_worked_values_in_any_class_order_and_twice_over():
    metrics = [HierarchicalMetric(TREE), RankingMetric(hierarchy=TREE, classwise=True)]
    for _ in range(2):
        result = evaluate(metrics, TREE.names[::-1], SCORES.flip(1), [[4], [2, 2, 6], [0]])
        expected = {
            'hier/hit@1': 100 / 3,
            'hier/mrr': 500 / 9,
            'hier/dist': 5 / 3,
            'hier/cons@3': 7 / 9,
            'hier/leaf_dist': 2,
        }
        assert {key: result[key] for key in expected} == pytest.approx(expected)
        assert result['ranking/micro_ap'] == pytest.approx(63.6988, abs=1e-4)
        assert result['ranking/no_ap'] == 1 and result['ranking/ap/car'] == 100 and 'ranking/ap/poodle' not in result


def test_a_softmax_model_is_scored_by_the_sums_of_its_leaves():
    leaves = torch.tensor([[0.25, 0.25, 0.125, 0.375]])
    nodes = torch.tensor([[0.625, 0.5, 0.25, 0.25, 0.125, 0.375, 0.375]])
    result = evaluate([HierarchicalMetric(TREE)], LEAVES, leaves, [0])
    assert result == {f'hier/{key}': value for key, value in hierarchical_metrics(nodes, TRUTH[:1], TREE).items()}


def test_a_multi_hot_row_given_as_indices_is_refused():
    with pytest.raises(HclError, match='0/1 row'):
        evaluate([RankingMetric()], LEAVES, torch.rand(1, 4), [[0, 1, 0, 1]])


def test_what_the_metrics_keep():
    hierarchical, ranking = HierarchicalMetric(TREE), RankingMetric()
    for metric in (hierarchical, ranking):
        metric.dataset_meta = {'classes': TREE.names}
        for _ in range(11):
            metric.process(None, [dict(pred_score=SCORES, gt_score=TRUTH, sample_idx=torch.arange(3))])
    assert not hierarchical.results and all(len(pair) == 2 for pair in hierarchical.take_state().values())
    assert sum(array.nbytes for batch in ranking.take_state() for array in batch) == 5 * 10 * SCORES.numel()


def test_a_head_that_only_began_like_a_softmax_is_refused():
    scores = torch.tensor([[0.25, 0.25, 0.125, 0.375], [0.9, 0.9, 0.1, 0.1]])
    with pytest.raises(HclError, match='Say so with activation='):
        evaluate([HierarchicalMetric(TREE)], LEAVES, scores, [0, 1], chunk=1)


def test_a_large_batch_is_scored_in_blocks_with_the_same_result(monkeypatch):
    generator = torch.Generator().manual_seed(0)
    scores = torch.randint(3, (101, 4), generator=generator).float().softmax(1)  # with many ties
    labels = torch.randint(4, (101,), generator=generator)
    sorted_sizes = []
    sort = ranking._sorted

    def score():
        metric = RankingMetric(hierarchy=TREE, classes=LEAVES, activation='softmax')
        metric.dataset_meta = {'classes': LEAVES}
        metric.process(None, [dict(pred_score=scores, gt_score=labels, sample_idx=torch.arange(101))])
        return len(metric.results), metric.evaluate(101)

    _, whole = score()
    monkeypatch.setattr(base, '_BLOCK', 10 * len(TREE))
    monkeypatch.setattr(ranking, '_BLOCK', 101)
    monkeypatch.setattr(ranking, '_sorted', lambda values: sorted_sizes.append(values.numel()) or sort(values))
    blocks, in_blocks = score()
    assert blocks == 10 and in_blocks == pytest.approx(whole) and max(sorted_sizes) < 150
