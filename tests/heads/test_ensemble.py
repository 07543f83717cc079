"""The heads on feature rows that are not linear, and their ensemble."""

import io
from dataclasses import asdict
from pathlib import Path

import numpy as np
import pytest
import torch
from scipy.spatial.distance import cdist
from sklearn.ensemble import ExtraTreesRegressor
from sklearn.kernel_ridge import KernelRidge
from sklearn.metrics import average_precision_score
from torch.testing import assert_close

from hcl_mm import Classifier, HclError, Hierarchy
from hcl_mm.classifier import solving
from hcl_mm.heads import ensemble, forest, network, normaliser, sampling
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
    monkeypatch.setattr(normaliser, '_MOST_WIDTH', 2 if is_sparse else 3)
    data = checkerboard(activation, is_sparse, hcl=True, class_weights=torch.tensor([2.0, 1, 0.5, 0.5]))
    families = [kind.offered(data, [])[0] for kind in (Kernel, forest.Forest, network.NetworkFamily)]
    members = tuple(Choice(family, family.settings[0], prior_strength=1) for family in families)
    choice = Choice(Ensemble(data.output_columns, (), members), (0.5, 0.3, 0.2), prior_strength=1)
    fitter = HeadFitter(data, SPLIT.train)
    head = reloaded(fitter.head(choice))
    expected = sum(weight * fitter.head(member)(data.features) for member, weight in zip(members, choice.setting))
    assert_close(head(data.features), expected, atol=1e-5, rtol=0)
    assert head.settings.examples == 300 and choice.name.endswith('a network with HCL and difficulty weights at 20%')


@pytest.mark.parametrize('activation', ['softmax', 'sigmoid'])
def test_each_paper_and_the_seed_change_the_network(activation):
    outputs = []
    for options in ({}, {'seed': 1}, {'hcl': True}, {'class_weights': torch.tensor([3.0, 1, 1, 0.2])}):
        data = checkerboard(activation, **options)
        (family,) = network.NetworkFamily.offered(data, [])
        outputs.append(HeadFitter(data, SPLIT.train).head(Choice(family, family.settings[0]))(data.features))
    assert all(0.01 < (other - outputs[0]).abs().max() <= 1 for other in outputs[1:])


def tagged_rows(count, seed):
    """Each row has one of the checkerboard's classes, and some have a second one. Some values are missing."""
    random = np.random.default_rng(seed)
    rows = random.normal(size=(count, 3)).astype(np.float32)
    classes = 2 * (rows[:, 0] > 0) + (rows[:, 1] * rows[:, 2] > 0)
    labels = [sorted({PATHS[number], PATHS[0 if row[1] > 1 else number]}) for number, row in zip(classes, rows)]
    rows[::17, 2] = np.nan
    return rows, labels


def test_the_standard_preset_gives_coherent_tags_that_a_file_and_an_export_repeat(own_folder, monkeypatch):
    monkeypatch.setattr(solving, 'LEAST_ENSEMBLE_ROWS', 300)
    monkeypatch.setattr(solving, 'ENSEMBLE_SCENES_TO_CALIBRATE', 1)
    monkeypatch.setattr(sampling, 'ENSEMBLE_SAMPLES_TO_CHOOSE', 1)
    monkeypatch.setattr(ensemble, 'best_weights', lambda residuals: np.full(len(residuals), 1 / len(residuals)))
    monkeypatch.setattr(forest, '_DEPTH', 6)
    plans = []
    classifier = Classifier(Hierarchy.from_paths(PATHS), difficulty=True, announce=plans.append)
    classifier.fit(*tagged_rows(300, 0)).save('m.pth')
    assert plans[0].startswith('Plan: choose a head for 300 rows') and 'holds the features of 300 training' in str(
        classifier.result_.notes
    )
    assert all(kind in classifier.result_.method for kind in ('kernel', 'forest', 'difficulty weights', 'sigmoid'))
    rows, _ = tagged_rows(50, 1)
    probs = Classifier.load('m.pth').predict_proba(rows)
    np.testing.assert_allclose(probs, classifier.predict_proba(rows), atol=1e-6)
    tree = classifier.hierarchy_
    for node, parents in enumerate(tree.parents):
        assert all((probs.iloc[:, node] <= probs.iloc[:, parent]).all() for parent in parents)
    classifier.export('m.pt2')
    np.testing.assert_allclose(torch.export.load('m.pt2').module()(torch.from_numpy(rows))[0], probs, atol=1e-4)


def test_ignored_nodes_count_in_no_score_and_a_model_remembers_them(own_folder):
    tree = Hierarchy.from_paths(PATHS)
    rows, labels = tagged_rows(80, 1)
    with pytest.raises(HclError, match='--ignore.*animl'):
        Classifier(tree, 'fast', ignore=['animl']).fit(rows, labels)
    fitted = Classifier(tree, 'fast', ignore=['animal']).fit(*tagged_rows(100, 0), test=(rows, labels)).save('m.pth')
    classifier = Classifier.load('m.pth')
    probs = classifier.predict_proba(rows)
    names = classifier.hierarchy_.names
    truth = np.array([[any(label.startswith(name) for label in row) for name in names] for row in labels])
    is_scored = np.array(names) != 'animal'
    for metrics, kept in (
        (fitted.result_.test, is_scored),
        (classifier.evaluate(rows, labels), is_scored),
        (classifier.evaluate(rows, labels, ignore=[]), slice(None)),
    ):
        for key, average in (('ranking/micro_ap', 'micro'), ('ranking/map', 'macro')):
            expected = average_precision_score(truth[:, kept], probs.to_numpy()[:, kept], average=average)
            assert metrics[key] == pytest.approx(100 * expected, abs=0.01)


def test_stored_heads_give_the_answers_that_they_gave():
    """The exemplar head is from version 3 of the checkpoint, which names no layer. The ensembles are from version 4."""
    for sample in torch.load(Path(__file__).parents[1] / 'samples/heads-v4.pth', weights_only=True).values():
        head = Head(HeadSettings(**sample['settings']))
        head.load_state_dict(sample['state'])
        assert_close(head(sample['rows']), sample['probs'], atol=1e-4, rtol=0)
