"""The heads on feature rows that are not linear, and their ensemble."""

import io
from dataclasses import asdict

import numpy as np
import pytest
import torch
from scipy.spatial.distance import cdist
from sklearn.ensemble import ExtraTreesRegressor
from sklearn.kernel_ridge import KernelRidge
from torch.testing import assert_close

from hcl_mm import Hierarchy
from hcl_mm.heads import forest, inputs, network
from hcl_mm.heads.candidates import Choice
from hcl_mm.heads.data import EnsembleOptions, Split, TrainingData
from hcl_mm.heads.ensemble import Ensemble, best_weights
from hcl_mm.heads.fitter import HeadFitter
from hcl_mm.heads.head import Head, HeadSettings
from hcl_mm.heads.judging import held_out_score
from hcl_mm.heads.kernel import Kernel, KernelSetting
from hcl_mm.heads.selection import HeadSearch
from hcl_mm.heads.targets import Targets
from hcl_mm.hierarchy import LabelSpace
from tests.photos import PATHS

ROWS = torch.arange(400)
SPLIT = Split(ROWS[:300], ROWS[300:])
needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason='needs a GPU')


@pytest.fixture(autouse=True)
def small_heads(monkeypatch):
    monkeypatch.setattr(network, '_MOST_EPOCHS', 20)
    monkeypatch.setattr(network, '_hidden_widths', lambda classes: [32, 32])
    monkeypatch.setattr(forest, '_TREES', 10)


def checkerboard(activation, is_sparse=False, **options):
    """No line parts the two classes under a parent. A few labels stop at the parent."""
    features = torch.randn(400, 3, generator=torch.Generator().manual_seed(0))
    labels = 2 * (features[:, 0] > 0) + (features[:, 1] * features[:, 2] > 0)
    marks = torch.eye(4)[labels]
    is_sibling = torch.arange(4) // 2 == labels[:20, None] // 2
    marks[:20] = marks[:20].masked_fill(is_sibling, 1 if activation == 'softmax' else torch.nan)
    targets = Targets.from_dense(marks > 0 if activation == 'softmax' else marks)
    space = LabelSpace.fit(Hierarchy.from_paths(PATHS), PATHS, activation)
    features = features.to_sparse() if is_sparse else features
    return TrainingData(features, targets, space, ensemble=EnsembleOptions(**options))


def reloaded(head):
    file = io.BytesIO()
    torch.save([asdict(head.settings), head.state_dict()], file)
    settings, state = torch.load(io.BytesIO(file.getvalue()), weights_only=True)
    other = Head(HeadSettings(**settings))
    other.load_state_dict(state)
    return other


def test_the_forest_is_scikit_learns():
    data = checkerboard('sigmoid')
    rows, labels = data.features.numpy(), data.targets.expected().round()
    model = ExtraTreesRegressor(7, min_samples_split=8, random_state=0).fit(rows[:300], labels[:300])
    layer = forest.forest_layer(model, rows[:300], labels[:300], 3, is_exclusive=False)
    np.testing.assert_allclose(layer(data.features).sigmoid(), model.predict(rows), atol=2e-4)


def test_the_kernel_head_is_scikit_learns_kernel_ridge():
    data = checkerboard('softmax')
    (family,) = Kernel.offered(data, [])
    layer = HeadFitter(data, SPLIT.train).layer(Choice(family, KernelSetting(3, 1)))
    rows = (data.features - data.features.mean(0)) / data.features.std(0)
    distances = np.sqrt(cdist(rows, rows[:300], 'sqeuclidean') / 3 + 1e-4)
    nearness = np.exp(-3 * distances / np.median(distances[:300]))
    targets = data.targets.take(SPLIT.train).expected().numpy()
    model = KernelRidge(1, kernel='precomputed').fit(nearness[:300], targets - targets.mean(0))
    expected = (model.predict(nearness[300:]) + targets.mean(0)).clip(1e-3, 1 - 1e-3)
    np.testing.assert_allclose(layer(data.scaled[300:]).exp(), expected, atol=1e-3)


def test_independent_errors_are_weighed_by_their_precision_and_a_poor_member_is_dropped():
    residuals = torch.diag(torch.tensor([1.0, 2.0, 10.0]))
    np.testing.assert_allclose(best_weights(residuals), [0.8, 0.2, 0], atol=1e-4)


@pytest.mark.parametrize('device', ['cpu', pytest.param('cuda', marks=needs_gpu)])
@pytest.mark.parametrize('activation', ['softmax', 'sigmoid'])
def test_the_search_learns_what_no_line_can_and_leaves_the_random_state(activation, device):
    data = checkerboard(activation)
    state = torch.get_rng_state()
    search = HeadSearch(data, [SPLIT], torch.device(device))
    best, plain = (search.held_out_probabilities(choice) for choice in search.choose())
    assert torch.get_rng_state().equal(state)
    assert held_out_score(best, data.targets[300:]) > 80 > 70 > held_out_score(plain, data.targets[300:])
    torch.manual_seed(5)
    again = HeadSearch(checkerboard(activation), [SPLIT], torch.device(device))
    assert again.held_out_probabilities(again.choose()[0]).equal(best)


@pytest.mark.parametrize(('activation', 'is_sparse'), [('softmax', False), ('sigmoid', True)])
def test_an_ensemble_is_the_mean_of_its_members_and_is_stored_as_plain_data(activation, is_sparse, monkeypatch):
    monkeypatch.setattr(inputs, '_MOST_WIDTH', 2 if is_sparse else 3)
    data = checkerboard(activation, is_sparse, hcl=True, class_weights=torch.tensor([2.0, 1, 0.5, 0.5]))
    families = [kind.offered(data, [])[0] for kind in (Kernel, forest.Forest, network.Network)]
    members = tuple(Choice(family, family.settings[0], prior_strength=1) for family in families)
    choice = Choice(Ensemble(data.output_columns, (), members), (0.5, 0.3, 0.2), prior_strength=1)
    fitter = HeadFitter(data, SPLIT.train)
    head = reloaded(fitter.head(choice))
    expected = sum(weight * fitter.head(member)(data.features) for member, weight in zip(members, choice.setting))
    assert_close(head(data.features), expected, atol=1e-5, rtol=0)
    assert head.settings.examples == 300 and choice.name.endswith('20% a network with HCL and difficulty weights')


@pytest.mark.parametrize('activation', ['softmax', 'sigmoid'])
def test_each_paper_and_the_seed_change_the_network(activation):
    outputs = []
    for options in ({}, {'seed': 1}, {'hcl': True}, {'class_weights': torch.tensor([3.0, 1, 1, 0.2])}):
        data = checkerboard(activation, **options)
        (family,) = network.Network.offered(data, [])
        outputs.append(HeadFitter(data, SPLIT.train).head(Choice(family, family.settings[0]))(data.features))
    assert all(0.01 < (other - outputs[0]).abs().max() <= 1 for other in outputs[1:])
