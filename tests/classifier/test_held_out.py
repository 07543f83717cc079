"""Held-out scores and the promise, on data with bursts, copies, groups, blanks and coarse labels."""

import shutil

import numpy as np
import pandas
import pytest
import torch
from PIL import Image
from scipy import stats

from hcl_mm import Classifier, HclError, HclWarning, Hierarchy
from hcl_mm.apis import Inferencer, calibrate, compare, init_config, inspect, train
from hcl_mm.datasets.describe import build_dataset
from hcl_mm.decision.held_out import Goal, HeldOut, fit_rule
from hcl_mm.decision.rule import DecisionRule
from hcl_mm.engine.config import load_config
from hcl_mm.functional import node_targets
from hcl_mm.hierarchy import LabelSpace
from hcl_mm.samples.loading import DataReader
from hcl_mm.samples.scenes import find_scenes
from tests.photos import PATHS, blocks, bursts, clusters, tiny, write_photo, write_table
from tests.runs import LEAVES, feature_config, image_folders, load

pytestmark = pytest.mark.usefixtures('own_folder')
NAMES = np.array(PATHS)
SPACE = LabelSpace.fit(Hierarchy.from_paths(PATHS), PATHS, 'softmax')
SMALL = dict(weights=None, size=32)


def split_of(config, split):
    return build_dataset(load_config(config)[f'{split}_dataloader'].dataset).data


def feature_table(path, rows, **columns):
    pandas.DataFrame(rows).add_prefix('f').assign(**columns).to_csv(path, index_label='id')
    return path


def simulated(random, count):
    """Overconfident probabilities, and labels that are drawn from the right ones."""
    logits = torch.from_numpy(
        random.normal(size=(count, 4)) * random.choice([0.5, 4], (count, 1), p=[0.4, 0.6])
    ).float()
    labels = (logits + torch.from_numpy(random.gumbel(size=(count, 4)))).argmax(1)
    return (1.5 * logits).softmax(1), node_targets(torch.eye(4)[labels], SPACE) > 0


def kept_often_enough(accuracies, asked):
    """Whether a one-sided binomial test at 1% accepts an assurance of 90%."""
    return stats.binom.cdf(int((np.array(accuracies) >= asked).sum()), len(accuracies), 0.9) > 0.01


@pytest.mark.parametrize('kind', ['bursts', 'uneven bursts', 'copies', 'coarse labels', '300 samples'])
def test_in_simulation_the_promise_holds_as_often_as_its_assurance_says(kind):
    random = np.random.default_rng(0)
    new_outputs, new_truth = simulated(random, 20_000)
    accuracies = []
    for _ in range(100):
        sizes = {
            'bursts': np.full(30, 20),
            'uneven bursts': random.choice([1, 3, 40], 120, p=[0.6, 0.3, 0.1]),
            'copies': random.integers(1, 4, 150),
        }.get(kind, np.ones(300, int))
        groups = np.repeat(np.arange(len(sizes)), sizes)
        outputs, truth = (part[groups] for part in simulated(random, len(sizes)))
        unknown = None
        if kind == 'coarse labels':  # on the hard samples, as an unsure labeller gives them
            is_below_top = torch.tensor(SPACE.hierarchy.depths > 1)
            is_hard = (outputs.amax(1) < 0.7) & truth[:, SPACE.hierarchy.index('animal')]
            unknown = is_hard[:, None] & is_below_top & torch.tensor(['animal' in name for name in SPACE.node_names])
            truth = truth & ~unknown
        rule, _ = fit_rule(DecisionRule(SPACE), HeldOut(outputs, truth, unknown, groups), Goal(0.9))
        accuracies.append(rule.paths(new_outputs, new_truth).at(rule.threshold)['accuracy'])
    assert kept_often_enough(accuracies, 90) and np.median(accuracies) < 99.5


def test_300_samples_are_fitted_and_calibrated_in_one_step():
    new_rows, new_labels = clusters(4000, 99)
    accuracies = []
    for seed in range(16):
        rows, labels = clusters(300, seed)
        model = Classifier().fit(rows, NAMES[labels], accuracy=0.95)
        answers = model.predict(new_rows)['label'].fillna('')
        accuracies.append(np.mean([name.startswith(answer) for name, answer in zip(NAMES[new_labels], answers)]))
        assert model.calibration_['samples'] == 300 and (answers != '').mean() > 0.5
    assert kept_often_enough(accuracies, 0.95)


def test_the_cost_of_coarse_labels_is_stated(cli):
    rows, labels = clusters(400)
    names = [name.partition('/')[0] if row % 3 == 0 else name for row, name in enumerate(NAMES[labels])]
    np.savez('a.npz', features=rows, labels=np.array(names))
    write_table('tree.txt', [PATHS[0]], [[path] for path in PATHS[1:]])
    text = cli('fit', 'a.npz', '--hierarchy', 'tree.txt', '--accuracy', 0.9, '-o', 'm.pth')
    assert '100 samples have only a coarse label' in text and 'count as wrong' in text


@pytest.mark.plugin
def test_bursts_stay_on_one_side(own_folder, cli):
    bursts(own_folder / 'photos', ['a', 'b'], 20, 5)
    result = tiny().fit('photos').result_
    assert result.scenes <= 40 and result.validation['class/top1'] < 72
    assert tiny(scenes=False).fit('photos').result_.validation['class/top1'] > 85
    assert 'scenes or groups' in cli('init', '--train', 'photos', '--weights', 'none', '--size', 32, '-o', 'c.py')
    trained, held = ({name.rpartition('-')[0] for name in split_of('c.py', split).ids} for split in ('train', 'val'))
    assert held and not trained & held


def test_capture_times_make_the_scenes_where_files_have_them(own_folder):
    random = np.random.default_rng(0)
    for number, time in enumerate(['10:00:00', '10:00:20', '10:01:05', '14:00:00', '14:00:01', '18:00:00']):
        exif = Image.Exif()
        exif.get_ifd(0x8769)[0x9003] = f'2024:05:01 {time}'
        for name in 'ab':
            write_photo(own_folder / 'photos' / name / f'{number}.jpg', blocks(random), exif=exif)
    scenes = find_scenes(DataReader().read('photos'))
    assert scenes.tolist() == [0, 0, 0, 1, 1, 2, 3, 3, 3, 4, 4, 5]


@pytest.mark.plugin
def test_copies_stay_on_one_side():
    random = np.random.default_rng(0)
    rows, labels = np.repeat(random.normal(size=(60, 80)), 5, 0), np.repeat(random.choice(['a', 'b', 'c'], 60), 5)
    assert Classifier().fit(rows, labels).result_.validation['class/top1'] < 55
    np.savez('a.npz', features=rows, labels=labels)
    init_config('a.npz', 'c.py')
    assert not set(split_of('c.py', 'train').features[:, 0]) & set(split_of('c.py', 'val').features[:, 0])
    result = Classifier().fit(rows, labels, test=(rows[:100], labels[:100])).result_
    assert result.samples == 300 and result.test is None and len(result.unused) == 100


@pytest.mark.plugin
def test_groups_that_cross_the_splits_are_refused_everywhere(own_folder, cli):
    rows, labels = clusters(120)
    reading = dict(group='patient', label_columns=['label'], feature_columns=['f0..f7'])
    flags = ['--group', 'patient', '--label-columns', 'label', '--feature-columns', 'f0..f7']
    patients = [f'p{row % 20}' for row in range(120)]
    for name, some in (('train', slice(80)), ('val', slice(80, None))):
        feature_table(f'{name}.csv', rows[some], label=np.array(LEAVES)[labels[some]], patient=patients[some])
    assert len(inspect('train.csv', 'val.csv', reading=reading).shared_groups) == 20
    feature_table(
        'all.csv', rows, label=np.array(LEAVES)[labels], patient=patients, split=['train'] * 80 + ['val'] * 40
    )
    for data in (['train.csv', '--val', 'val.csv'], ['all.csv']):
        assert 'are in both' in cli('init', '--train', *data, *flags, '-o', 'c.py', status=2)
        assert 'are in both' in cli('fit', *data, *flags, '-o', 'm.pth', status=2)
    init_config('train.csv', 'c.py', reading=reading, epochs=1)
    cli('train', 'c.py')
    other = [
        f'{split}_dataloader.dataset.{option}'
        for split in ('val', 'test')
        for option in ('ann_file=val.csv', 'split=None')
    ]
    for command in (
        ['train'],
        ['test', 'work_dirs/c/epoch_1.pth'],
        ['calibrate', 'work_dirs/c/epoch_1.pth', '--f1', '-o', 'm.pth'],
    ):
        assert 'groups of the' in cli(command[0], 'c.py', *command[1:], '--cfg-options', *other, status=2)


@pytest.mark.plugin
def test_a_sample_keeps_its_side_as_the_data_grows():
    rows, labels = clusters(400)
    sides = []
    for number, some in enumerate((slice(1, 300), slice(400))):
        np.savez('a.npz', features=rows[some], labels=labels[some])
        init_config('a.npz', f'{number}.py')
        sides.append([set(split_of(f'{number}.py', split).features[:, 0]) for split in ('train', 'val')])
    assert sides[0][0] < sides[1][0] and sides[0][1] < sides[1][1] and 35 <= len(sides[1][1]) <= 45


def test_calibrating_leaves_out_what_the_model_was_trained_on():
    rows, labels = clusters(300)
    model = Classifier().fit(rows[:200], NAMES[labels[:200]])
    calibration = model.calibrate(rows, NAMES[labels], accuracy=0.9).calibration_
    assert (calibration['samples'], calibration['left_out']) == (100, 200)
    with pytest.raises(HclError, match='is what the model was trained on'):
        model.calibrate(rows[:200], NAMES[labels[:200]], accuracy=0.9)
    with pytest.warns(HclWarning, match='was trained on: 200'):
        assert (
            model.evaluate(rows, NAMES[labels])['class/top1']
            == model.evaluate(rows[200:], NAMES[labels[200:]])['class/top1']
        )


def test_a_stored_promise_that_was_void_is_not_applied(request):
    content = load(request.config.rootpath / 'tests/samples/checkpoint-v2.pth')
    content['meta']['hcl_mm']['calibration']['leaked'] = 5
    torch.save(content, 'void.pth')
    with pytest.warns(HclWarning, match='promise nothing, and are not used'):
        assert Inferencer('void.pth').calibration is None


def test_a_promise_holds_only_for_the_restriction_that_it_was_made_for():
    rows, labels = clusters(1200, spread=1.5)
    model = Classifier().fit(rows, NAMES[labels], accuracy=0.95, false_alarms=0).save('m.pth')
    new_rows, new_labels = clusters(2000, 1, spread=1.5)
    dogs, names = new_rows[new_labels < 2], NAMES[new_labels[new_labels < 2]]
    with pytest.warns(HclWarning, match='with no promise'):
        assert set(model.predict(dogs, within='dog')['label']) == set(PATHS[:2])
    calibrate('m.pth', (dogs[:500], names[:500]), 'dogs.pth', 0.95, within='dog', false_alarms=0)
    answers = Classifier.load('dogs.pth').predict(dogs[500:], within='dog')['label']
    assert set(answers) == {'animal/dog', *PATHS[:2]}
    assert np.mean([name.startswith(answer) for name, answer in zip(names[500:], answers)]) >= 0.94


@pytest.mark.plugin
def test_a_blank_among_single_labels_is_unlabelled(own_folder):
    files = sorted(image_folders(own_folder / 'photos', LEAVES, 8).glob('*/*.png'))
    write_table('a.csv', ['file', 'label'], [[file, file.parent.name * (row > 1)] for row, file in enumerate(files)])
    summary = init_config('a.csv', 'c.py', **SMALL)
    assert not summary.multi_label and sum(summary.samples.values()) == 30
    model = tiny().fit('a.csv')
    assert model.model.space.activation == 'softmax' and '2 unlabelled photos' in model.result_.notes[-1]


@pytest.mark.plugin
def test_a_class_is_neither_renamed_across_branches_nor_made_of_a_coarse_label(own_folder, write):
    image_folders(own_folder / 'train', ['Fruit/Orange', 'Fruit/Lime', 'Juice/Apple'], 4)
    image_folders(own_folder / 'test', ['Fruit/Lime', 'Juice/Orange'], 2)
    with pytest.warns(HclWarning, match="has no sample of 'Juice/Orange'"):
        assert tiny().fit('train', test='test').result_.test['class/top1'] <= 50
    image_folders(own_folder / 'coarse', ['poodle', 'dog', 'cat'], 6)
    tree = write('tree.txt', 'dog/poodle\ndog/pug\ncat\n')
    init_config('coarse', 'c.py', hierarchy=tree, **SMALL)
    samples = split_of('c.py', 'train')
    assert not any(samples.labels[[row]].nnz for row, name in enumerate(samples.ids) if name.startswith('dog/'))
    assert (
        tiny(hierarchy=tree).fit('coarse').predict('coarse/dog', confidence=0.9)['path'].tolist().count('dog > poodle')
        == 0
    )


def test_feature_columns_are_matched_whatever_their_case_and_never_by_position(cli):
    rows, labels = clusters(120, spread=0.2)
    frame = pandas.DataFrame(rows, columns=list('abcdefgh'))
    model = Classifier().fit(frame, NAMES[labels], false_alarms=0).save('m.pth')
    reversed_frame = frame.iloc[:, ::-1].rename(columns=str.upper)
    reversed_frame.to_csv('new.csv', index=False)
    for inputs in ('new.csv', reversed_frame):
        assert model.predict(inputs)['label'].tolist() == NAMES[labels].tolist()
    frame.add_prefix('x').to_csv('other.csv', index=False)
    assert "lacks the features 'a'" in cli('predict', 'm.pth', 'other.csv', status=2)


def test_no_command_replaces_a_file_that_it_did_not_write(cli, write):
    rows, labels = clusters(80)
    np.savez('a.npz', features=rows, labels=labels)
    cli('fit', 'a.npz', '-o', 'm.pth')
    for command, name in (
        (['predict', 'm.pth', 'a.npz'], 'labels.csv'),
        (['fit', 'a.npz'], 'old.pth'),
        (['report', 'm.pth', 'a.npz'], 'index.html'),
        (['audit', 'a.npz'], 'mine.csv'),
    ):
        mine = write(name, 'my own work')
        assert '--force' in cli(*command, '-o', name, status=2) and mine.read_text() == 'my own work'
        cli(*command, '-o', name, '--force')
        cli(*command, '-o', name)
        mine.write_bytes(mine.read_bytes() + b'an edit')
        assert '--force' in cli(*command, '-o', name, status=2)


@pytest.mark.plugin
def test_compare_takes_no_text_for_a_path_and_keeps_groups_in_its_interval(own_folder, monkeypatch):
    rows, labels = clusters(240)
    for number, name in enumerate(('train', 'val', 'test')):
        some = slice(80 * number, 80 * number + 80)
        feature_table(f'{name}.csv', rows[some], label=NAMES[labels[some]], site=np.arange(240)[some] // 10)
    reading = dict(group='site', label_columns=['label'], feature_columns=['f0..f7'], path_separator='/')
    init_config('train.csv', 'c.py', 'val.csv', 'test.csv', reading=reading, epochs=1)
    groups = []

    def interval(ours, theirs, given, alpha):
        groups.append(len(set(given)))
        return 0.0, -1.0, 1.0

    monkeypatch.setattr('hcl_mm.leaderboard.compare.gain_interval', interval)
    monkeypatch.setattr(
        'os.scandir',
        lambda path='.', real=shutil.os.scandir: pytest.fail('lists /') if str(path) == '/' else real(path),
    )
    options = {'model.backbone.hidden_channels': [], 'model.head.in_channels': 8}
    comparison = compare('c.py', 'compared', seeds=2, jobs=1, options=options)
    page = (own_folder / 'compared/index.html').read_text()
    assert groups == [8, 8] and page.index(comparison.describe()) < page.index('<table')


@pytest.mark.plugin
def test_a_checkpoint_gets_the_flag_from_calibrate(own_folder):
    config = feature_config(own_folder, custom_hooks=[])
    np.savez('val.npz', **dict(zip(['features', 'labels'], clusters(200, width=6)), labels=np.array(LEAVES * 50)))
    np.savez('train.npz', features=clusters(200, 1, width=6)[0], labels=np.array(LEAVES * 50))
    train(config, {'model.head.loss.type': 'hcl_mm.BCELoss'})
    calibrate(config, 'run/epoch_4.pth', 'm.pth', 0.8)
    model = Classifier.load('m.pth')
    assert 0 < model.predict('val.npz')['unfamiliar'].mean() <= 0.05
    with pytest.warns(HclWarning, match='unfamiliar'):
        assert model.predict(9 * np.eye(6)[[5] * 20])['unfamiliar'].all()


def test_a_class_with_one_scene_is_left_out_of_the_held_out_score():
    """The classes lie far apart, so a model is always right. Held out, a class's only sample could only be wrong."""
    rows, labels = clusters(60, classes=30, spread=0.05, width=30)
    names = [f'class {label}' for label in labels]
    model = Classifier().fit(rows[:42], names[:42])
    result = model.result_
    assert model.evaluate(rows[42:], names[42:])['class/top1'] == result.validation['class/top1'] == 100
    assert result.held_out == '24 cross-validated samples' and 'only one scene (18)' in ' '.join(result.notes)
    expected = stats.binomtest(24, 24).proportion_ci()
    assert result.interval == pytest.approx((100 * expected.low, 100))
    grown = Classifier().fit(rows, names, previous=model).result_.previous
    assert grown['old'] == grown['new'] == 100 and grown['samples'] == 42

    result = Classifier().fit(rows[:30], names[:30]).result_
    assert (result.validation, result.baseline, result.interval) == ({}, {}, None)


def test_a_tag_with_one_scene_is_left_out_of_the_held_out_score():
    rows, labels = clusters(80, spread=0.05)
    tags = [[f'tag {label}'] + [f'rare {row}'] * (row < 8) for row, label in enumerate(labels)]
    metrics = Classifier().fit(rows, tags).result_.validation
    assert metrics['ranking/map'] == 100 and metrics['ranking/no_ap'] == 8


def test_the_interval_counts_groups_and_not_samples():
    rows, labels = clusters(200, spread=1.5)
    table = feature_table('rows.csv', rows, label=NAMES[labels], site=[f'site {row // 8}' for row in range(200)])
    result = Classifier(reading={'group': 'site', 'label_columns': ['label']}).fit(table).result_
    right = result.validation['class/top1'] / 100 * 25
    expected = stats.beta.ppf(0.025, right, 26 - right), stats.beta.ppf(0.975, right + 1, 25 - right)
    assert result.interval == pytest.approx(100 * np.array(expected))


def test_data_of_one_class_is_refused():
    with pytest.raises(HclError, match="all its samples are 'cat'"):
        Classifier().fit(clusters(20)[0], ['cat'] * 20)


def split_within_bursts(folder):
    """Of each scene's 5 shots, 3 are in train and one each in val and test."""
    bursts(folder / 'train', LEAVES, 12, 5)
    for split, shot in (('val', 3), ('test', 4)):
        for file in list((folder / 'train').glob(f'*/*-{shot}.png')):
            (folder / split / file.parent.name).mkdir(parents=True, exist_ok=True)
            file.rename(folder / split / file.parent.name / file.name)


def test_validation_photos_of_the_training_scenes_do_not_give_the_score(own_folder):
    split_within_bursts(own_folder)
    random = np.random.default_rng(1)
    for number in range(4):
        write_photo(own_folder / f'test/cat/new-{number}.png', blocks(random))
    leaked = tiny(scenes=False).fit('train', val='val').result_
    result = tiny().fit('train', val='val', test='test').result_
    assert leaked.validation['class/top1'] > 70 and result.validation['class/top1'] < 45
    assert result.held_out == '192 cross-validated samples' and result.scenes == 48
    assert '48 of the 52 test samples' in result.notes[-1] and result.test['leak/samples'] == 48


def test_validation_photos_of_other_scenes_give_the_score(own_folder):
    bursts(own_folder / 'train', LEAVES, 8, 3)
    bursts(own_folder / 'val', LEAVES, 4, 3, seed=1)
    result = tiny().fit('train', val='val').result_
    assert result.held_out == '48 validation samples' and not result.notes


@pytest.mark.plugin
def test_init_holds_out_scenes_in_place_of_validation_photos_of_the_training_scenes(own_folder):
    split_within_bursts(own_folder)
    init_config('train', 'c.py', val='val', **SMALL)
    training, validation = (
        {name.rsplit('-', 1)[0] for name in split_of('c.py', split).files} for split in ('train', 'val')
    )
    assert validation and training.isdisjoint(validation) and all('/train/' in name for name in validation)


def test_under_a_promise_the_photos_nearest_to_the_flag_back_off():
    rows, labels = clusters(800, spread=0.3)
    new_rows, new_labels = clusters(2000, 1, spread=0.3)
    model = Classifier().fit(rows, NAMES[labels])
    for goal, share in ((None, 0.05), (0.9, 0.125)):
        if goal:
            model.calibrate(accuracy=goal)
        answers = model.predict(new_rows[new_labels < 2])  # the dogs, which have a parent to back off to
        assert (answers['label'] != NAMES[new_labels[new_labels < 2]]).mean() == pytest.approx(share, abs=0.03)


@pytest.mark.parametrize(
    ('label', 'message'),
    [('toy_poodle', 'spell them alike')],
)
def test_a_label_that_looks_like_a_slip_is_named(label, message):
    rows, labels = clusters(40, classes=2)
    names = [label, *np.array(['toy poodle', 'cat'])[labels[1:]]]
    with pytest.warns(HclWarning, match=message):
        Classifier().fit(feature_table('rows.csv', rows, label=names))


def test_fit_names_the_one_sample_that_makes_it_a_model_of_tags():
    rows, labels = clusters(80)
    tags = [[LEAVES[label]] for label in labels]
    tags[7] = LEAVES[:2]
    notes = Classifier().fit(rows, tags).result_.notes
    assert "model of tags, as 1 of the samples have several labels, such as '7'" in notes[0]
