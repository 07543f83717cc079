"""The search among heads: its registry, its sample of large data, and its held-out predictions."""

import numpy as np
import pytest
import torch
from torch.testing import assert_close

from hcl_mm import Hierarchy
from hcl_mm.heads import sampling, selection
from hcl_mm.heads.candidates import KINDS, Family
from hcl_mm.heads.cost import estimate_seconds
from hcl_mm.heads.data import Split, TrainingData
from hcl_mm.heads.head import Linear
from hcl_mm.heads.selection import HeadSearch
from hcl_mm.heads.targets import Targets
from hcl_mm.hierarchy import LabelSpace
from tests.photos import clusters

NAMES = [f'genus {number // 4}/species {number}' for number in range(24)]


def data_and_folds(activation='softmax', count=600, **extras):
    rows, labels = clusters(count, classes=24, width=24, spread=0.5)
    marks = torch.eye(24)[labels]
    marks[:40] = (torch.arange(24) // 4 == torch.from_numpy(labels[:40, None] // 4)).float()
    targets = Targets.from_dense(marks > 0 if activation == 'softmax' else marks)
    space = LabelSpace.fit(Hierarchy.from_paths(NAMES), NAMES, activation)
    everything = torch.arange(count)
    folds = [Split(everything[everything % 5 != fold], everything[everything % 5 == fold]) for fold in range(2)]
    return TrainingData(torch.from_numpy(rows), targets, space, **extras), folds


@pytest.fixture
def small_limits(monkeypatch):
    monkeypatch.setattr(sampling, '_MOST_LOGITS', 7200)
    monkeypatch.setattr(sampling, '_FEWEST_CLASSES', 4)
    monkeypatch.setattr(selection, '_MOST_KEPT_PROBS', 0)


def test_a_registered_kind_takes_part(monkeypatch):
    class Oracle(Family):
        @classmethod
        def offered(cls, data, ranking):
            return [cls(data.output_columns, (1,))]

        def describe(self, setting):
            return 'the true means'

        def fit(self, fitter, settings):
            scaling = fitter.data.scaling
            return [Linear(8 * torch.diag(scaling.scale), 8 * scaling.centre)]

    monkeypatch.setitem(KINDS, 'oracle', Oracle)
    for name in set(KINDS) - {'oracle', 'softmax'}:
        monkeypatch.delitem(KINDS, name)
    data, folds = data_and_folds(count=200)
    search = HeadSearch(data, folds)
    choice, plain = search.choose()
    assert choice.name == 'the true means' and plain.name.startswith('a softmax head (')
    assert search.fit(choice, folds[0].train)(data.features).argmax(1).equal(data.features.argmax(1))


def test_a_sample_keeps_whole_classes_and_siblings_and_the_sides_of_the_splits(small_limits):
    data, folds = data_and_folds()
    sample, splits = sampling.sample_to_choose_on(data, folds)
    kept = [NAMES.index(name) for name in sample.space.classes]
    assert len(kept) == 12 and len({number // 4 for number in kept}) == 3
    assert_close(sample.targets.counts(), data.targets.counts()[kept])
    for split, fold in zip(splits, folds, strict=True):
        rows = fold.held[data.targets[fold.held][:, kept].any(1)]
        assert sample.features[split.held].equal(data.features[rows])
        assert sample.targets[split.held].equal(data.targets[rows][:, kept])
        assert sorted([*split.train, *split.held]) == list(range(len(sample.targets)))


@pytest.mark.parametrize('activation', ['softmax', 'sigmoid'])
def test_large_data_is_predicted_on_demand_by_heads_that_never_saw_it(activation, small_limits):
    data, folds = data_and_folds(activation)
    search = HeadSearch(data, folds)
    choice, _ = search.choose()
    probs = search.held_out_probabilities(choice)
    expected = torch.cat([search.fit(choice, fold.train)(data.features[fold.held]) for fold in folds])
    assert not isinstance(probs, torch.Tensor) and probs.shape == expected.shape
    for rows in (slice(None, None, 7), torch.tensor([200, 3, 130]), torch.arange(240) % 3 == 0, slice(0)):
        assert_close(probs[rows], expected[rows], atol=1e-4, rtol=0)
    assert data.targets.members[search.held].gather(1, expected.argmax(1, keepdim=True)).float().mean() > 0.85
    torch.manual_seed(1)
    again = HeadSearch(data_and_folds(activation)[0], folds)
    assert again.held_out_probabilities(again.choose()[0])[:].equal(probs[:])


@pytest.mark.parametrize('activation', ['softmax', 'sigmoid'])
def test_in_bursts_the_blend_that_leans_on_the_gaussian_head_is_the_default(activation):
    data, folds = data_and_folds(activation, count=200, widths=(24,), scenes=torch.arange(200) // 4)
    choice, _ = HeadSearch(data, folds).choose()
    assert choice.family.is_default == (activation == 'softmax')


def test_folds_are_dropped_only_where_enough_scenes_are_held_out():
    rows = torch.arange(100_000)
    folds = [Split(rows[rows % 5 != fold], rows[rows % 5 == fold]) for fold in range(5)]
    assert len(sampling.splits_to_calibrate_on(folds, np.arange(100_000))) == 1
    assert len(sampling.splits_to_calibrate_on(folds, np.arange(100_000) % 200)) == 5


@pytest.mark.skipif(not torch.cuda.is_available(), reason='needs a GPU')
@pytest.mark.parametrize('activation', ['softmax', 'sigmoid'])
def test_a_gpu_solves_what_a_cpu_does_and_always_the_same(activation, small_limits):
    extras = dict(widths=(24,), scenes=torch.arange(600) // 3)
    if activation == 'softmax':
        extras |= dict(names=torch.eye(24), unlabelled=torch.from_numpy(clusters(200, 1, 24, 0.5, 24)[0]))
    data, folds = data_and_folds(activation, **extras)
    on_cpu, on_gpu, again = (HeadSearch(data, folds, torch.device(name)) for name in ('cpu', 'cuda', 'cuda'))
    choice, _ = on_gpu.choose()
    assert again.choose()[0] == choice
    probs = on_gpu.held_out_probabilities(choice)[:]
    assert probs.equal(again.held_out_probabilities(choice)[:])
    assert_close(probs, on_cpu.held_out_probabilities(choice)[:], atol=0.02, rtol=0)
    assert_close(on_gpu.fit(choice, folds[0].train)(data.features[folds[0].held]), probs[:120], atol=1e-3, rtol=0)


def test_the_estimate_grows_with_the_classes_and_no_faster_than_the_rows():
    few_rows, few_classes, large = (
        estimate_seconds(rows, [128], classes, torch.device('cpu'))
        for rows, classes in ((10_000, 8000), (100_000, 80), (100_000, 8000))
    )
    assert few_rows < large < 10 * few_rows and large > 5 * few_classes
