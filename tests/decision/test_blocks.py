"""What is worked out a block of rows at a time equals what the whole matrix gives."""

import pytest
import torch
from scipy import sparse
from sklearn.metrics import average_precision_score, roc_auc_score

from hcl_mm.decision import blocks
from hcl_mm.decision.evaluation import all_metrics
from hcl_mm.decision.held_out import Goal, HeldOut, fit_rule
from hcl_mm.decision.ranks import ranking_of_rows
from hcl_mm.decision.rule import DecisionRule
from hcl_mm.functional.propagate import descendant_max
from hcl_mm.hierarchy import LabelSpace
from tests.plain import TREE

SPACE = LabelSpace(TREE, TREE.names, 'sigmoid')


def tags(count=300):
    """Scores with many ties, true nodes, and unknown ones."""
    scores, draws, hidden = torch.rand(3, count, len(TREE), generator=torch.Generator().manual_seed(0))
    truth = descendant_max(draws < scores**4, TREE)
    return scores.round(decimals=1), truth, (hidden < 0.1) & ~truth


def test_ap_and_auc_are_scikit_learns(monkeypatch):
    monkeypatch.setattr(blocks, '_BLOCK', 500)
    scores, truth, unknown = tags()
    ranking = ranking_of_rows(scores, truth, unknown)
    for node in range(len(TREE)):
        known = truth[~unknown[:, node], node], scores[~unknown[:, node], node]
        assert ranking.ap[node] == pytest.approx(100 * average_precision_score(*known))
        assert ranking.auc[node] == pytest.approx(100 * roc_auc_score(*known))
    assert ranking.micro_ap == pytest.approx(100 * average_precision_score(truth[~unknown], scores[~unknown]))
    assert ranking_of_rows(scores, truth & False).summary() == {'no_ap': len(TREE), 'no_auc': len(TREE)}


def test_thresholds_and_metrics_do_not_depend_on_the_blocks(monkeypatch):
    scores, truth, unknown = tags()
    monkeypatch.setattr(DecisionRule, 'with_temperature', lambda rule, *samples: rule)  # it takes one block by design

    def results(truth, unknown):
        held = HeldOut(scores, truth, unknown, torch.arange(300).numpy() // 3)
        calibration = fit_rule(DecisionRule(SPACE), held.rows(torch.arange(300) > 9), Goal(f1=True))[1]
        return calibration, all_metrics(scores, truth, unknown, SPACE, False)

    calibration, metrics = results(truth, unknown)
    monkeypatch.setattr(blocks, '_BLOCK', 500)
    in_blocks = results(*(blocks.SparseRows(sparse.csr_array(marks.numpy())) for marks in (truth, unknown)))
    assert in_blocks == (calibration, pytest.approx(metrics))
