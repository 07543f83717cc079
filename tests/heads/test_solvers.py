"""The solvers against scikit-learn, and against autograd on the dense formulas."""

import numpy as np
import pytest
import torch
from scipy import sparse
from sklearn.linear_model import LogisticRegression
from torch.testing import assert_close

from hcl_mm import Hierarchy
from hcl_mm.heads import scaling
from hcl_mm.heads.gaussian import class_statistics
from hcl_mm.heads.judging import class_scores, held_out_score
from hcl_mm.heads.logistic import fit_sigmoids, fit_softmax
from hcl_mm.heads.targets import Targets
from hcl_mm.hierarchy import LabelSpace
from tests.photos import PATHS, clusters


@pytest.fixture(autouse=True)
def small_blocks(monkeypatch):
    monkeypatch.setattr(scaling, 'BLOCK_ROWS', 37)


def coarse_data():
    rows, labels = clusters(120, spread=1.5)
    possible = torch.eye(4)[labels] > 0
    possible[::3] = torch.tensor([[True, True, False, False], [False, False, True, True]])[labels[::3] // 2]
    return torch.from_numpy(rows) / 3, possible


@pytest.mark.parametrize('is_sparse', [False, True])
def test_a_softmax_with_coarse_labels_and_a_tree_reaches_the_lowest_loss(is_sparse):
    features, possible = coarse_data()
    hierarchy = LabelSpace.fit(Hierarchy.from_paths(PATHS), PATHS, 'softmax').hierarchy
    paths = torch.from_numpy(hierarchy.closure[:4].toarray()).double()
    offsets = torch.rand(120, 4, generator=torch.Generator().manual_seed(0))
    inputs = torch.cat([features, torch.full((120, 1), 0.1)], 1).double()
    nodes = torch.zeros(len(hierarchy), 9, dtype=torch.float64, requires_grad=True)
    optimiser = torch.optim.LBFGS([nodes], max_iter=200, line_search_fn='strong_wolfe')

    def closure():
        optimiser.zero_grad()
        probs = (inputs @ (paths @ nodes).T + offsets).softmax(1)
        loss = 0.25 * nodes.square().sum() - (probs * possible).sum(1).log().sum()
        loss.backward()
        return loss

    optimiser.step(closure)
    given = features.to_sparse() if is_sparse else features
    (layer,) = fit_softmax(given, Targets.from_dense(possible), [0.5], offsets.__getitem__, hierarchy)
    assert_close(layer(given).softmax(1), (inputs @ (paths @ nodes).T).softmax(1).float(), atol=0.01, rtol=0)


def test_each_sigmoid_is_scikit_learns_on_the_rows_where_its_tag_is_known():
    rows, labels = clusters(200, spread=1.5)
    targets = torch.from_numpy(np.c_[labels < 2, labels % 2 == 0]).float()
    targets[:80, 1] = torch.nan
    (layer,) = fit_sigmoids(torch.from_numpy(rows), Targets.from_dense(targets), [0.001])
    for tag, first in enumerate([0, 80]):
        expected = LogisticRegression(C=1000, tol=1e-8).fit(rows[first:], targets[first:, tag]).predict_proba(rows)
        np.testing.assert_allclose(layer(torch.from_numpy(rows)).sigmoid()[:, tag], expected[:, 1], atol=0.01)


def test_coarse_labels_are_shared_among_the_classes_by_em():
    features, possible = coarse_data()
    shares = possible / possible.sum(1, keepdim=True)
    for _ in range(6):
        means = shares.T @ features / shares.sum(0)[:, None]
        gaps = features[:, None] - means
        covariance = torch.einsum('nc,ncd,nce->de', shares, gaps, gaps) / 120
        expected = shares.sum(0), means, covariance
        shrunk = 0.7 * covariance + 0.3 * covariance.diagonal().mean() * torch.eye(8)
        distances = (gaps @ shrunk.inverse() * gaps).sum(2)
        shares = (-distances / 2).masked_fill(~possible, -torch.inf).softmax(1)
    statistics = class_statistics(features, Targets.from_dense(possible), torch.arange(120))
    assert_close(tuple(statistics), expected, atol=1e-3, rtol=1e-3)


def test_targets_and_the_scores_of_classes():
    labels = sparse.csr_array(np.array([[1, 0, 0], [1, 0, 0], [0, 1, 0], [0, 0, 0]], bool))
    unknown = sparse.csr_array(np.array([[0, 0, 0], [0, 0, 0], [0, 0, 0], [0, 1, 1]], bool))
    probs = torch.tensor([[0.8, 0.1, 0.1], [0.1, 0.2, 0.7], [0.3, 0.6, 0.1], [0.05, 0.9, 0.05]])
    single = Targets.of(labels, unknown, 'softmax')
    assert single[torch.tensor([3])].tolist() == [[False, True, True]] and single.counts().tolist() == [2, 1.5, 0.5]
    assert held_out_score(probs, single) == 75
    assert_close(class_scores(probs, single), torch.tensor([1.5 / 3, 1.5 / 2, 0.5]))
    tags = Targets.of(labels, unknown, 'sigmoid')
    assert tags[3:].isnan().tolist() == [[False, True, True]] and not tags.members[3:].any()
    assert_close(class_scores(probs, tags), torch.tensor([(1 + 2 / 3 + 0.5) / 3, 1.5 / 2, 0.5]))
