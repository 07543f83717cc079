import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import safetensors.torch
import timm
from PIL import Image

from hcl_mm import HclError, HclWarning
from hcl_mm.apis import Inferencer, init_config, train
from hcl_mm.apis import test as run_test
from hcl_mm.datasets.describe import build_dataset
from hcl_mm.engine.config import load_config
from hcl_mm.leaderboard.compare import compare_methods, methods_for, prepare
from hcl_mm.leaderboard.gain import gain_interval
from tests.plain import TREE_CSV
from tests.runs import LEAVES, feature_config, image_folders


def simulated(random, edge, groups, seed_noise):
    """Two methods that are equally good but for `edge`. Each is right more often on samples of its own."""
    lucks = random.uniform(0.3, 0.9, (2, groups.max() + 1))[:, groups] + [[edge], [0]]
    runs = [
        [random.uniform(size=len(groups)) < luck + random.normal(0, seed_noise) for _ in range(5)] for luck in lucks
    ]
    return [[lambda rows, hits=hits: 100 * hits[rows].mean() for hits in seed_hits] for seed_hits in runs]


@pytest.mark.parametrize(
    ('groups', 'seed_noise'), [(np.arange(300), 0), (np.arange(300) // 25, 0), (np.arange(3000), 0.03)]
)
def test_equal_methods_seldom_differ_whether_the_noise_is_in_samples_groups_or_seeds(groups, seed_noise):
    random = np.random.default_rng(0)
    ends = np.array([gain_interval(*simulated(random, 0, groups, seed_noise), groups)[1:] for _ in range(120)])
    assert (ends[:, 0] > 0).mean() <= 0.05 and (ends[:, 1] < 0).mean() <= 0.05


def test_a_real_gain_is_found_and_the_interval_of_fixed_runs_is_the_textbooks():
    random, groups = np.random.default_rng(0), np.arange(3000)
    ours, theirs = (runs[:1] * 2 for runs in simulated(random, 0.08, groups, 0))
    gain, low, high = gain_interval(ours, theirs, groups)
    differences = [ours[0](groups == row) - theirs[0](groups == row) for row in groups]
    assert low > 0 and gain == pytest.approx(np.mean(differences))
    assert (high - low) / 2 == pytest.approx(1.96 * np.std(differences) / 3000**0.5, rel=0.3)


@pytest.fixture
def coarse_photos(own_folder):
    """Nested folders in which most dogs are only 'dog'; the test's folders place and spell two classes otherwise."""
    safetensors.torch.save_file(timm.create_model('test_resnet').state_dict(), own_folder / 'net.safetensors')
    names = ['animal/dog/bulldog', 'animal/dog/poodle', 'animal/cat', 'vehicle/car']
    image_folders(own_folder / 'train', names, 10, 8)
    for file in [*own_folder.glob('train/animal/dog/*/*-[3-9].png')]:
        file.rename(own_folder / 'train/animal/dog' / file.name)
    image_folders(own_folder / 'unseen', [*names[:2], 'animal/pets/cat', 'vehicle/Car'], 8, 8)
    return ['--train', 'train', '--backbone', 'test_resnet', '--weights', 'net.safetensors', '--frozen', '--size', 32]


def test_from_folders_with_coarse_labels_to_a_verdict_and_a_model(coarse_photos, own_folder, cli):
    with pytest.warns(HclWarning, match="'animal/pets/cat' is read as the training class 'animal/cat'"):
        options = dict(backbone='test_resnet', weights='net.safetensors', frozen=True, size=32, epochs=8)
        made = init_config('train', 'c.py', test='unseen', **options)
    assert (made.classes, made.nodes) == (4, 7) and '14 training labels stop at an inner node' in made.choices[0]
    comparison = cli('compare', 'c.py', '--work-dir', 'w', '--seeds', 2, '--json')
    assert list(comparison['validation']) == ['flat', 'coarse labels', 'coarse labels + sharing', 'coarse labels + HCL']
    assert comparison['metric'] == 'class/top1' and comparison['gain'] == pytest.approx(
        comparison['best'] - comparison['baseline']
    )
    low, high = comparison['interval']
    assert low <= comparison['gain'] <= high and comparison['verdict'] == (
        'helps' if low > 0 else 'hurts' if high < 0 else 'no clear difference'
    )

    records = [json.loads(path.read_text()) for path in own_folder.glob('w/runs/*.json')]
    assert [sum(record['split'] == split for record in records) for split in ('val', 'test')] == [12, 4]
    assert not any(record['config']['test_dataloader'] for record in records if record['split'] == 'val')
    (winner,) = [
        row
        for row in json.loads((own_folder / 'w/summary.json').read_text())['rows']
        if row['method'] == comparison['winner']
    ]
    assert run_test('w/best.py', 'w/best.pth')['ranking/map'] == pytest.approx(
        winner['metrics']['ranking/map']['values']['0']
    )
    assert next(Inferencer('w/best.pth')('unseen/vehicle/Car'))[1][0].path == ('vehicle', 'car')

    summary = {row['method']: row['keys'] for row in json.loads((own_folder / 'w/summary.json').read_text())['rows']}
    on_val = {name: [np.load(f'w/runs/{key}.val.npz') for key in keys] for name, keys in summary.items()}
    assert {tuple(file['ids']) for files in on_val.values() for file in files} == {tuple(on_val['flat'][0]['ids'])}
    assert not any('unseen' in name for name in on_val['flat'][0]['ids'])
    assert comparison['margin'] == 0 and comparison['winner'] == (
        comparison['best_method'] if comparison['lead'] > 0 else 'flat'
    )
    assert Inferencer('w/runner_up.pth').space.classes == Inferencer('w/best.pth').space.classes

    stamps = [path.stat().st_mtime_ns for path in sorted(own_folder.glob('w/runs/*.json'))]
    assert comparison['verdict'] in cli('compare', 'c.py', '--work-dir', 'w', '--seeds', 2).splitlines()[-1]
    assert stamps == [path.stat().st_mtime_ns for path in sorted(own_folder.glob('w/runs/*.json'))]


def test_the_old_meaning_is_a_flag_and_one_held_out_part_becomes_two(coarse_photos, cli):
    printed = cli('init', *coarse_photos, '--inner-labels', 'class', '-o', 'c.py')
    assert '5 classes' in printed and 'no node below it is true; --inner-labels unknown' in printed
    with pytest.warns(HclWarning, match='20% of the data is held out'):
        setup, tested = prepare(load_config('c.py'), Path('w'))
    assert (len(setup.data), len(tested)) == (28, 8) and not set(setup.data.ids) & set(tested.ids)


def test_init_adjusts_and_shares_on_a_long_tail_and_compare_takes_those_out_for_the_baseline(own_folder, write):
    labels = np.repeat(LEAVES, [60, 20, 8, 4])
    np.savez('rows.npz', features=np.random.default_rng(0).normal(size=(92, 3)), labels=labels)
    init_config('rows.npz', 'c.py', hierarchy=write('tree.csv', TREE_CSV))
    head = load_config('c.py').model.head
    assert (head.type, head.num_classes, head.loss.type) == ('hcl_mm.SharingClsHead', 4, 'hcl_mm.LogitAdjustedLoss')
    with pytest.warns(HclWarning, match='held out'):
        methods = methods_for(prepare(load_config('c.py'), Path('w'))[0])
    assert list(methods) == ['flat', 'adjustment', 'adjustment + sharing', 'adjustment + HCL']
    assert methods['flat'].options['model.head'] == dict(
        type='LinearClsHead', in_channels=512, num_classes=4, loss=head.loss.base_loss
    )
    assert len({str(method.grid) for method in methods.values()}) == 1 and 'eta_max' in str(methods['flat'].grid)
    init_config('rows.npz', 'd.py', hierarchy='tree.csv', adjust=False, hcl=True)
    assert load_config('d.py').model.head.loss == dict(type='hcl_mm.HierarchicalCurriculumLoss')


def test_what_cannot_be_compared_says_why(own_folder, cli):
    image_folders(own_folder / 'flat', ['a', 'b'], 10, 8)
    Image.new('RGB', (8, 8)).save(own_folder / 'flat/a/black.png')
    cli('init', '--train', 'flat', '--weights', 'none', '-o', 'flat.py')
    assert 'nothing to compare' in cli('compare', 'flat.py', status=2)
    assert 'two or more' in cli('compare', 'flat.py', '--seeds', 1, status=2)
    assert 'class/, hier/ or ranking/' in cli('compare', feature_config(own_folder), '--metric', 'x', status=2)
    with pytest.raises(HclError, match='feature rows. Drop --backbone'):
        init_config('train.npz', 'e.py', frozen=True)


def test_a_class_of_another_split_alone_is_named(own_folder):
    image_folders(own_folder / 'a', ['cat', 'dog'], 3, 8), image_folders(own_folder / 'bb', ['cat', 'owl'], 2, 8)
    with pytest.warns(HclWarning, match="no sample of 'owl'"):
        assert init_config('a', 'c.py', val='bb', weights=None).classes == 3


def test_a_flat_config_is_kept_unless_a_lead_on_validation_data_is_clear(own_folder, write):
    random = np.random.default_rng(0)
    for name in ('train', 'val', 'test'):
        labels = np.arange(120) % 4
        np.savez(name, features=np.eye(4)[labels] + random.normal(size=(120, 4)), labels=np.array(LEAVES)[labels])
    init_config('train.npz', 'c.py', 'val.npz', 'test.npz', hierarchy=write('tree.csv', TREE_CSV), epochs=2)
    setup, tested = prepare(load_config('c.py'), Path('w'))
    twin = setup.method(options={'train_dataloader.sampler.seed': 5})
    methods = {
        name: replace(method, grid={'randomness.deterministic': [False]})
        for name, method in (('flat', setup.as_given()), ('twin', twin))
    }
    comparison = compare_methods(setup, tested, methods, own_folder / 'w', None, 3, 1)
    assert abs(comparison.lead) < comparison.margin and (comparison.winner, comparison.verdict) == (
        'flat',
        'no clear difference',
    )

    def top1(key):
        with np.load(f'w/runs/{key}.val.npz') as file:
            return 100 * np.mean(file['scores'].argmax(1) == file['labels'][:, :4].argmax(1))

    flat, twin = (np.mean([*map(top1, row['keys'])]) for row in json.loads(Path('w/summary.json').read_text())['rows'])
    assert comparison.lead == pytest.approx(twin - flat, abs=1e-4)


def test_a_few_photos_that_fill_no_batch_once_some_are_held_out_are_compared(coarse_photos, cli):
    cli('init', *coarse_photos, '--epochs', 2, '-o', 'c.py')
    with pytest.warns(HclWarning, match='held out'):
        setup, tested = prepare(load_config('c.py'), Path('w'))
        comparison = cli('compare', 'c.py', '--seeds', 2, '--jobs', 1, '--json')
    assert len(setup.data) < setup.cfg.train_dataloader.batch_size and len(comparison['validation']) == 4
    assert comparison['samples'] == tested.labels.nnz


def test_a_frozen_config_takes_hcl(coarse_photos, write, cli):
    cli('init', *coarse_photos, '--epochs', 2, '-o', 'c.py')
    tree = write('tree.txt', 'animal/dog/bulldog\nanimal/dog/poodle\nanimal/cat\nvehicle/car\n')
    cli('attach', 'c.py', '--hierarchy', tree, '-o', 'd.py')
    assert load_config('d.py').model.head.loss.type == 'hcl_mm.HierarchicalCurriculumLoss'
    assert 'hier/leaf_hit@1' in train('d.py', {'log_level': 'WARNING'})


def test_a_coarse_label_is_not_trained_as_the_one_leaf_that_is_named_below_it(own_folder, write):
    np.savez('rows.npz', features=np.eye(40), labels=np.repeat(['poodle', 'dog', 'cat', 'car'], 10))
    tree = write('tree.csv', TREE_CSV)
    assert init_config('rows.npz', 'd.py', hierarchy=tree).classes == 4
    data = build_dataset(load_config('d.py').train_dataloader.dataset).data
    assert set(data.unknown.sum(axis=1)) == {0, 2}


def test_a_list_of_the_leaves_goes_with_a_table_of_coarse_labels(own_folder, write):
    image_folders(own_folder / 'photos', ['poodle', 'dog', 'cat', 'car'], 5, 8)
    table = write(
        'a.csv', 'image,label\n' + ''.join(f'{f.name},{f.parent.name}\n' for f in own_folder.glob('*/*/*.png'))
    )
    arguments = dict(hierarchy=write('tree.csv', TREE_CSV), classes=write('names.txt', '\n'.join(LEAVES)), weights=None)
    init_config(table, 'c.py', files='photos', size=32, **arguments)
    cfg = load_config('c.py')
    data = build_dataset(cfg.train_dataloader.dataset).data
    assert (list(data.classes), cfg.model.head.num_classes, set(data.unknown.sum(axis=1))) == (LEAVES, 4, {0, 2})
