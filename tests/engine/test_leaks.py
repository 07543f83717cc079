"""No training sample is scored in silence."""

import json
import shutil
import warnings

import numpy as np
import pytest
from hypothesis import given

from hcl_mm import HclError, HclWarning
from hcl_mm.apis import test as run_test
from hcl_mm.apis import train
from hcl_mm.datasets.describe import build_dataset
from hcl_mm.datasets.overlap import count_seen, identities_of, provenance_of
from hcl_mm.leaderboard.jobs import JobMaker
from hcl_mm.leaderboard.spec import read_spec
from tests.plain import seeds
from tests.runs import LEAVES, feature_config, image_folders

SPLITS = ('train', 'val', 'test')


def copies_in(scored, trained):
    return count_seen(identities_of(scored), provenance_of(identities_of(trained)), 'test', 'training')


def noise(path, count=80, seed=0):
    random = np.random.default_rng(seed)
    np.savez(path, features=random.normal(size=(count, 6)), labels=random.choice(LEAVES, count))
    return str(path)


def carved(folder):
    """Options that carve all three splits from one file of noise."""
    file = noise(folder / 'noise.npz')
    parts = {split: dict(ann_file=file, split=split, val_share=0.2, test_share=0.2) for split in SPLITS}
    return {f'{split}_dataloader.dataset.{key}': value for split in SPLITS for key, value in parts[split].items()}


@pytest.fixture(scope='module')
def sources(tmp_path_factory):
    folder = tmp_path_factory.mktemp('noise')
    first, other = noise(folder / 'a.npz'), dict(np.load(noise(folder / 'b.npz', 40, 1)))
    other['features'][:5] = np.load(first)['features'][10:15]
    np.savez(folder / 'b.npz', **other)
    return [first, str(shutil.copy(first, folder / 'copy.npz')), str(folder / 'b.npz')]


@given(seed=seeds)
def test_whatever_the_splits_a_shared_sample_is_refused_or_counted(sources, seed):
    random = np.random.default_rng(seed)

    def draw(*values):
        return values[random.integers(len(values))]

    def dataset(split):
        files = draw(*sources, sources[::2])
        shares = dict(val_share=draw(0.2, 0.2, 0.3), test_share=draw(0.2, 0.2, 0.1), split_seed=draw(0, 0, 0, 1))
        more = dict(split=draw(split, split, split, None), stratify=draw(False, False, True))
        return build_dataset(dict(type='hcl_mm.NpzDataset', ann_file=files, **shares, **more))

    for _ in range(2):
        trained, scored = dataset('train'), dataset(draw('val', 'test'))
        seen = {row.tobytes() for row in trained.data.features}
        shared = sum(row.tobytes() in seen for row in scored.data.features)
        try:
            assert copies_in(scored, trained) == shared
        except HclError:
            assert shared


@pytest.mark.parametrize(
    'change',
    [
        {'train_dataloader.dataset.split': None},
        {'val_dataloader.dataset.val_share': 0.5},
        {'val_dataloader.dataset.split_seed': 1},
        {'test_dataloader.dataset.test_share': 0.3},
    ],
)
def test_overlapping_parts_are_refused_before_training(tmp_path, change):
    with pytest.raises(HclError, match='overlapping parts of one data set'):
        train(feature_config(tmp_path), carved(tmp_path) | change)
    assert not list(tmp_path.glob('run/*.pth'))


def test_testing_asks_the_checkpoint_what_it_was_trained_on_and_a_purpose_is_labelled(tmp_path):
    config, options, last = feature_config(tmp_path), carved(tmp_path), tmp_path / 'run/epoch_4.pth'
    assert 'leak/samples' not in train(config, options) | run_test(config, last, options)
    options |= {f'{split}_dataloader.dataset.split_seed': 7 for split in SPLITS}  # the config agrees with itself
    with pytest.raises(HclError, match='of the 16 test samples are also training samples'):
        run_test(config, last, options)
    with pytest.warns(HclWarning, match='flatter'):
        assert 0 < run_test(config, last, options | {'score_training_data': True})['leak/samples'] < 16
        on_training_data = carved(tmp_path) | {'test_dataloader.dataset.split': 'train'}
        assert run_test(config, last, on_training_data)['leak/percent'] == 100


def test_many_copies_in_separate_files_are_refused_unless_they_are_meant(tmp_path, sources):
    options = {'train_dataloader.dataset.ann_file': sources[0], 'val_dataloader.dataset.ann_file': sources[2]}
    with pytest.raises(HclError, match='5 of the 40 validation samples are copies'):
        train(feature_config(tmp_path), options)
    with pytest.warns(HclWarning, match='5 of the 40 validation samples'):
        train(feature_config(tmp_path), options | {'score_training_data': True})
    assert json.loads((tmp_path / 'run/metrics.json').read_text())['leak/samples'] == 5


@pytest.mark.parametrize('kind', ['hcl_mm.ImageFolderDataset', 'CustomDataset'])
def test_images_are_known_by_their_content_in_any_data_set(tmp_path, kind):
    image_folders(tmp_path / 'a', LEAVES, 3, 8), image_folders(tmp_path / 'bb', LEAVES, 2, 8)
    shutil.copy(tmp_path / 'a/cat/2-0.png', tmp_path / 'bb/car/another name.png')
    first, second = (dict(type=kind, data_root=str(tmp_path / name), pipeline=[]) for name in ('a', 'bb'))
    seen = build_dataset(dict(type='RepeatDataset', dataset=first, times=2))
    assert copies_in(build_dataset(second), seen) == 1
    with pytest.raises(HclError, match='4 of the 4'):
        copies_in(build_dataset(first | {'indices': 4}), seen)


def spec(write, **dataset):
    content = {'seeds': 1, 'datasets': {'one': {'config': 'config.py'} | dataset}, 'methods': {'HCL': {}}}
    return read_spec(write('spec.yaml', json.dumps(content)))


def test_a_refit_that_takes_in_the_test_part_is_refused(own_folder, write):
    feature_config(own_folder)
    maker = JobMaker(spec(write, options=carved(own_folder), refit={'train_dataloader.dataset.split': None}))
    with pytest.raises(HclError, match='spec.yaml, one: 16 of the 16 test samples'):
        maker.job('one', 'HCL', {}, 0, 'test')
    whole = {'train_dataloader.dataset.val_share': 0}  # the way to train on the validation part too
    assert JobMaker(spec(write, options=carved(own_folder), refit=whole)).job('one', 'HCL', {}, 0, 'test').key


def test_a_runs_key_changes_when_files_swap_or_an_image_elsewhere_changes(own_folder, write):
    feature_config(own_folder)
    files = sorted(image_folders(own_folder / 'far', LEAVES, 1, 8).rglob('*.png'))
    table = write('near/labels.csv', 'image,label\n' + ''.join(f'{file},{file.parent.name}\n' for file in files))

    def keys():
        images = {'train_dataloader.dataset': dict(type='hcl_mm.LabelTableDataset', ann_file=str(table))}
        with warnings.catch_warnings(action='ignore'):
            return [
                JobMaker(spec(write, options=overrides)).job('one', 'HCL', {}, 0, 'test').key
                for overrides in ({}, images)
            ]

    before = keys()
    assert keys() == before
    shutil.copy(files[0], files[1])
    assert [old == new for old, new in zip(before, keys())] == [True, False]
    for source, target in (('train', 'spare'), ('val', 'train'), ('spare', 'val')):
        shutil.move(f'{source}.npz', f'{target}.npz')
    assert keys()[0] != before[0]


def test_imclefs_own_copies_are_counted_and_not_refused(real_data, monkeypatch):
    from tests.runs import ROOT

    monkeypatch.setenv('HCL_MM_DATA', str(real_data('hmc').parent))
    benchmarks = read_spec(ROOT / 'configs/recipes/imclef.yaml')
    job = JobMaker(benchmarks).job(*benchmarks.pairs()[0], {}, 0, 'test')
    trained, tested = (dataset for _, dataset in job.built)
    seen = {row.tobytes() for row in job.built[0][1].data.features}
    copies = [row for row in job.built[1][1].data.features if row.tobytes() in seen]
    assert (len(trained), copies_in(tested, trained)) == (10000, len(copies)) and copies
