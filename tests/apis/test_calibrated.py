"""From a trained checkpoint to calibrated answers, the report and the export."""

import csv
import json
import os
import shutil
import zipfile

import numpy as np
import pytest
import torch
from PIL import Image
from torch.testing import assert_close

from hcl_mm import HclError, HclWarning
from hcl_mm.apis import Inferencer, train
from hcl_mm.apis.calibrating import calibrate
from hcl_mm.classifier import exporting
from hcl_mm.classifier.storage import load_model
from hcl_mm.formats.scores import read_scores
from hcl_mm.io import journal
from hcl_mm.io.config_text import write_config
from tests.clips import write_clip
from tests.runs import LEAVES, feature_config, feature_data, image_folders, load

pytestmark = pytest.mark.usefixtures('own_folder')
RANKS = 'kingdom,family,breed\nanimal,dog,bulldog\nanimal,dog,poodle\nanimal,cat,\nvehicle,car,\n'
PATHS = dict(zip(LEAVES, RANKS.splitlines()[1:]))
FROZEN = dict(model='test_resnet', size=32, weights='random')


def small_config(folder, name, model, dataset, **loading):
    def loader(split):
        sampler = dict(type='DefaultSampler', shuffle=split == 'train')
        return dict(batch_size=8, num_workers=0, sampler=sampler, dataset=dataset(str(folder / split)), **loading)

    variables = dict(model=model, train_dataloader=loader('train'), val_dataloader=loader('val'), val_cfg={})
    variables |= dict(test_dataloader=loader('val'), test_cfg={}, test_evaluator=[], val_evaluator=[])
    variables |= dict(optim_wrapper=dict(optimizer=dict(type='Adam', lr=0.05)), randomness=dict(seed=0))
    variables |= dict(train_cfg=dict(by_epoch=True, max_epochs=6, val_interval=99), log_level='ERROR')
    variables |= dict(default_hooks=dict(checkpoint=dict(type='CheckpointHook', interval=6)))
    variables |= dict(default_scope='mmpretrain', work_dir=str(folder / name))
    return write_config(folder / f'{name}.py', 'A test.', variables)


@pytest.fixture(scope='module')
def photos(tmp_path_factory):
    """Coloured squares, a stock classifier with its bare weights, and a linear head on a frozen network."""
    folder = tmp_path_factory.mktemp('photos')
    for split, count in (('train', 6), ('val', 12)):
        image_folders(folder / split, LEAVES, count, 20)
    shutil.move(folder / 'val/poodle/1-0.png', folder / 'val/bulldog/mislabelled.png')
    (folder / 'ranks.csv').write_text(RANKS)
    one_stage = dict(num_stages=1, strides=[1], dilations=[1], out_indices=[0], norm_cfg=dict(type='BN', momentum=0.5))
    model = dict(
        type='ImageClassifier',
        data_preprocessor=dict(mean=[100, 110, 120], std=[50, 60, 70], to_rgb=True),
        backbone=dict(type='ResNet', depth=18, stem_channels=8, base_channels=8, **one_stage),
        neck=dict(type='GlobalAveragePooling'),
        head=dict(type='LinearClsHead', in_channels=8, num_classes=4),
    )
    steps = [dict(type='LoadImageFromFile'), dict(type='Resize', scale=(16, 16)), dict(type='PackInputs')]
    train(small_config(folder, 'stock', model, lambda root: dict(type='CustomDataset', data_root=root, pipeline=steps)))
    torch.save(load(folder / 'stock/epoch_6.pth')['state_dict'], folder / 'bare.pth')

    def cached(root):
        files = dict(type='hcl_mm.ImageFolderDataset', data_root=root, hierarchy=str(folder / 'ranks.csv'))
        return dict(type='hcl_mm.CachedFeatureDataset', dataset=files, extractor=FROZEN | {'folder': str(folder)})

    model = dict(
        type='hcl_mm.FeatureClassifier',
        backbone=dict(type='hcl_mm.MLP', in_channels=96, hidden_channels=[]),
        head=dict(type='hcl_mm.HierarchicalClsHead', in_channels=96, num_classes=7),
    )
    train(small_config(folder, 'frozen', model, cached, collate_fn=dict(type='hcl_mm.tensor_batch')))
    return folder


@pytest.fixture(scope='module')
def rows(tmp_path_factory):
    folder = tmp_path_factory.mktemp('rows')
    hooks = dict(checkpoint=dict(type='CheckpointHook', save_best='hier/leaf_hit@1', rule='greater'))
    config = feature_config(folder, default_hooks=hooks, optim_wrapper=dict(optimizer=dict(type='Adam', lr=0.03)))
    feature_data(folder, 'train.npz', 256, 0)
    feature_data(folder, 'val.npz', 200, 1)
    train(config, {'train_cfg.max_epochs': 2, 'custom_hooks': [], 'model.head.loss.type': 'hcl_mm.BCELoss'})
    return folder


def table(path):
    with open(path, newline='', encoding='utf-8') as file:
        return list(csv.DictReader(file))


def test_a_stock_checkpoint_is_calibrated_reported_and_exported(photos, cli, tmp_path):
    arguments = [
        'calibrate',
        photos / 'stock.py',
        photos / 'bare.pth',
        '--hierarchy',
        photos / 'ranks.csv',
        '--no-scenes',
        '-o',
        'c.pth',
    ]
    assert 'That takes at least 230' in cli(*arguments, '--accuracy', 0.99, status=2) and not list(
        tmp_path.glob('*.pth')
    )
    printed = cli(*arguments, '--accuracy', 0.8)
    assert 'With 90% assurance, at least 80% of new samples' in printed and 'same cameras and places' in printed
    calibration = load('c.pth')['meta']['hcl_mm']['calibration']
    cli('predict', 'c.pth', photos / 'val', '-o', 'out.csv')
    answers = table('out.csv')
    right = [row['path'].replace(' > ', ',') in PATHS[row['input'].split('/')[-2]] for row in answers]
    assert 100 * np.mean(right) == pytest.approx(calibration['measured']['accuracy']) and len(answers) == 48
    assert all(float(row['score']) > calibration['threshold'] for row in answers if row['label'])
    assert [answers[0][level] for level in ('kingdom', 'family', 'breed')] == ['animal', 'dog', 'bulldog']
    assert float(answers[0]['family_score']) > float(answers[0]['breed_score']) == float(answers[0]['score'])
    cat = photos / 'val/cat/2-0.png'
    assert cli('predict', 'c.pth', photos / 'val/poodle', '--level', 'family', '--json')[0]['labels'][0]['path'] == [
        'animal',
        'dog',
    ]
    within = cli('predict', 'c.pth', cat, '--within', 'dog', '--topk', 4, '--json')[0]['labels']
    assert sorted(entry['label'] for entry in within) == LEAVES[:2] and sum(
        entry['score'] for entry in within
    ) == pytest.approx(1)
    (tmp_path / 'stock.txt').write_text('Poodle\nwolf\n')
    assert cli('predict', 'c.pth', cat, '--only', 'stock.txt', '--json')[0]['labels'][0]['label'] == 'poodle'

    summary = cli('report', photos / 'stock.py', 'c.pth', '-o', 'r.html', '--json')
    assert summary['figures']['specificity'] == pytest.approx(calibration['measured']['specificity'])
    assert summary['doubtful'][0]['id'].endswith('mislabelled.png') and summary['doubtful'][0]['suggested'] == 'poodle'
    assert all(text in (tmp_path / 'r.html').read_text() for text in ('data:image/jpeg', 'cannot put that to the test'))

    assert cli('export', 'c.pth', '-o', 'm.pt2', '--json')['input']['shape'] == ['batch', 16, 16, 3]
    files = sorted((photos / 'val').glob('*/*.png'))
    images = np.stack([Image.open(file).resize((16, 16)) for file in files])
    about = {'hcl_mm': ''}
    scores, nodes, _ = torch.export.load('m.pt2', extra_files=about).module()(torch.from_numpy(images))
    names = json.loads(about['hcl_mm'])['names']
    predictions = [labels for _, labels in Inferencer('c.pth')(list(images))]
    assert [[names[node]] if node >= 0 else [] for node in nodes] == [
        [label.label for label in labels] for labels in predictions
    ]
    for row, labels in enumerate(predictions):
        assert all(float(scores[row, nodes[row]]) == pytest.approx(label.score, abs=1e-4) for label in labels)
    # A photo that is flagged, or nearly so, backs off. So an answer is right if it is on the photo's path.
    is_right = [node < 0 or names[node] in PATHS[file.parent.name].split(',') for file, node in zip(files, nodes)]
    assert [file.name for file, right in zip(files, is_right) if not right] == ['mislabelled.png']
    assert (nodes >= 0).sum() > 24
    assert 'Drop --size' in cli('export', 'c.pth', '-o', 'm.onnx', '--size', 8, status=2)


def test_an_export_that_disagrees_is_not_written(rows, cli, monkeypatch, tmp_path):
    joined = exporting.joined
    monkeypatch.setattr(exporting, 'joined', lambda parts: joined(parts)._replace(probs=joined(parts).probs + 2e-4))
    content = load(rows / 'run/epoch_2.pth')
    content['meta']['hcl_mm']['inference']['model']['head']['coherent'] = True
    torch.save(content, 'a.pth')
    assert "differs from the checkpoint's by 2.0e-04" in cli('export', 'a.pth', '-o', 'm.pt2', status=2)
    assert not list(tmp_path.glob('*.pt2'))


@pytest.mark.parametrize('head', [dict(scoring='softmax'), dict(scoring='conditional')], ids=str)
def test_each_scoring_exports_with_a_free_batch(rows, cli, head):
    content = load(rows / 'run/epoch_2.pth')
    content['meta']['hcl_mm']['inference']['model']['head'] |= head
    torch.save(content, 'a.pth')
    cli('calibrate', rows / 'config.py', 'a.pth', '--accuracy', 0.9, '-o', 'a.pth', '--force')
    graph, features = exporting.Graph(load_model('a.pth'), None), np.load(rows / 'val.npz')['features'][:50]
    program = graph.trace(rows)
    answers, names = program.module()(torch.from_numpy(features).float())[1], [*graph.describe()['names'], None]
    assert [names[n] for n in answers] == [
        predicted[0].label if predicted else None for _, predicted in Inferencer('a.pth')(features)
    ]
    assert len(set(answers.tolist())) > 2


def test_thresholds_a_class_are_stored_and_used(rows, cli):
    arguments = ['calibrate', rows / 'config.py', rows / 'run/epoch_2.pth', '-o', 'c.pth', '--json']
    best, precise = cli(*arguments, '--f1'), cli(*arguments, '--precision', 0.9)
    assert best['measured']['recall'] > precise['measured']['recall'] and not best['split_chose_checkpoint']
    assert precise['measured']['precision'] > 85
    inferencer = Inferencer('c.pth')
    cuts = dict(zip(inferencer.space.node_names, precise['thresholds']))
    labels = [label for _, predicted in inferencer(rows / 'val.npz') for label in predicted]
    assert all((label.score >= cuts[label.label]) != label.guess for label in labels) and len(set(cuts.values())) > 2
    assert cli('report', rows / 'config.py', 'c.pth', '-o', 'r.html', '--json')['figures']['precision'] >= 88


def test_calibrating_names_what_would_spoil_the_promise(rows, cli):
    shutil.copy(next((rows / 'run').glob('best_*.pth')), 'renamed.pth')
    arguments = ['calibrate', rows / 'config.py', 'renamed.pth', '-o', 'c.pth']
    chosen = calibrate(rows / 'config.py', 'renamed.pth', 'a.pth', 0.8, false_alarms=0)
    content = load('renamed.pth')
    torch.save({key: content[key] for key in ('meta', 'state_dict')}, 'same.pth')
    unchosen = calibrate(rows / 'config.py', 'same.pth', 'b.pth', 0.8, false_alarms=0)
    assert chosen['split_chose_checkpoint'] and chosen['threshold'] > unchosen['threshold']
    trained_on = ['--cfg-options', f'val_dataloader.dataset.ann_file={rows / "train.npz"}']
    assert 'was trained on' in cli(*arguments, '--accuracy', 0.9, *trained_on, status=2)
    assert 'such as 0.95' in cli(*arguments, '--accuracy', 95, status=2)
    assert 'drop --assurance' in cli(*arguments, '--f1', '--assurance', 0.8, status=2)


def test_the_operating_metric_reports_on_a_test_run(rows, cli):
    metric = ['--cfg-options', 'test_evaluator.1.type=hcl_mm.OperatingMetric']
    metrics = cli('test', rows / 'config.py', rows / 'run/epoch_2.pth', '--work-dir', 'w', '--json', *metric)
    answers = [predicted[0] for _, predicted in Inferencer(rows / 'run/epoch_2.pth')(rows / 'val.npz', 'best_leaf')]
    by_score = sorted(zip(answers, LEAVES * 50), key=lambda pair: -pair[0].score)
    wrong = np.cumsum([label.label != leaf for label, leaf in by_score])
    assert metrics['operating/flat_specificity@90'] == pytest.approx(((wrong <= 20).sum() - 20) / 2)
    assert metrics['operating/level1@90'] >= metrics['operating/level2@90'] >= metrics['operating/leaf@90']


def test_no_flag_is_passed_over(rows, cli):
    arguments = ['predict', rows / 'run/epoch_2.pth', rows / 'val.npz']
    backed = cli(*arguments, '--confidence', 0.6, '--json')
    assert (
        backed == cli(*arguments, '--decoder', 'back_off', '--confidence', 0.6, '--json') != cli(*arguments, '--json')
    )
    for flags, message in (
        (['--confidence', 0.6, '--topk', 2], '--confidence is for backing off'),
        (['--json', '--csv'], 'both print'),
        (['--decoder', 'top_down', '--level', 1], 'not both'),
        (['--draw', 'drawn'], 'holds feature rows'),
        (['-o', 'a.vtt'], '--every'),
        (['--device', 'abacus'], "'abacus' cannot be used"),
    ):
        assert message in cli(*arguments, *flags, status=2)
    assert cli(*arguments, '--csv', '-o', 'out.json').startswith('input,label,path,score,guess,level1,level1_score')
    with pytest.warns(HclWarning, match='plays no part'):
        list(Inferencer(arguments[1])(np.zeros(6), topk=1, confidence=0.3))
    with pytest.raises(HclError, match='takes feature rows, and not images'):
        list(Inferencer(arguments[1])(np.zeros((8, 8, 3), np.uint8)))


@pytest.mark.parametrize('run', ['stock', 'frozen'])
def test_arrays_and_pil_images_score_as_their_files_do(photos, cli, run):
    checkpoint, files = photos / run / 'epoch_6.pth', sorted((photos / 'val/cat').iterdir())[:3]
    cli('test', photos / f'{run}.py', checkpoint, '--work-dir', 'w', '--out', 'scores.csv')
    tested, inferencer = read_scores('scores.csv'), Inferencer(checkpoint, batch_size=2)
    rows = [next(at for at, name in enumerate(tested.ids) if name.endswith(file.name)) for file in files]
    arrays = np.stack([Image.open(file) for file in files])
    for each_inferencer, inputs in (
        (inferencer, [files[0], Image.open(files[1]).convert('RGBA'), arrays[2]]),
        (inferencer, arrays),
        (Inferencer(checkpoint, bgr=True), iter(arrays[..., ::-1])),
    ):
        scores = torch.cat([values for _, values in each_inferencer.scores(inputs)])
        assert_close(scores.double(), torch.from_numpy(tested.values[rows]), atol=1e-5, rtol=0)
    assert [name for name, _ in inferencer(arrays)] == ['0', '1', '2'] and len(
        list(inferencer(arrays, frames=True))
    ) == 1
    for wrong in (arrays / 255, arrays[..., :2], 5):
        with pytest.raises(HclError, match='Input 0: is'):
            list(inferencer(wrong))


def test_a_frozen_checkpoint_predicts_without_the_stack_and_exports_clips(photos, cli, monkeypatch):
    content = load(photos / 'frozen/epoch_6.pth')
    content['meta']['hcl_mm']['inference']['extractor']['frames'] = 2
    torch.save(content, 'clips.pth')
    monkeypatch.setattr('hcl_mm.compat.require_stack', lambda: pytest.fail('needs MMPretrain'))
    assert 'animal/cat' in cli('predict', 'clips.pth', photos / 'val/cat/2-0.png')
    assert cli('export', 'clips.pth', '-o', 'm.pt2', '--json')['input']['shape'] == ['batch', 2, 32, 32, 3]
    with zipfile.ZipFile('m.pt2') as archive:
        about = json.loads(archive.read(next(name for name in archive.namelist() if name.endswith('/hcl_mm'))))
    assert about['levels'][:3] == ['kingdom', 'family', 'breed'] and about['outputs'] == ['probabilities', 'labels']


def test_a_bad_file_gets_a_row_and_a_stopped_run_goes_on(photos, cli, tmp_path, monkeypatch):
    shutil.copytree(photos / 'train', 'new')
    (tmp_path / 'new/car/3-1.png').write_text('no image')
    arguments = ['predict', photos / 'frozen/epoch_6.pth', 'new', 'gone.png', '--batch-size', 4, '-o']
    assert '2 of the 25 inputs failed' in cli(*arguments, 'whole.csv', status=2)
    whole = table('whole.csv')
    assert [row['input'] for row in whole if row['error']] == ['new/car/3-1.png', 'gone.png']
    assert all(bool(row['label']) != bool(row['error']) for row in whole)

    read, add = [], journal.Journal.add

    def stopping(self, file, records):
        records = list(records)
        if 'error' not in records[0]:
            read.append(os.path.relpath(file))
        if len(read) == 10 and 'error' not in records[0]:
            shutil.copy('out.csv.partial', 'at-the-kill')
            raise KeyboardInterrupt
        return add(self, file, records)

    monkeypatch.setattr(journal, '_COMMIT_SECONDS', 0)
    monkeypatch.setattr(journal.Journal, 'add', stopping)
    cli(*arguments, 'out.csv', status=130)
    assert not (tmp_path / 'out.csv').exists()
    shutil.copy('at-the-kill', 'out.csv.partial')
    shutil.copy('new/cat/2-0.png', 'new/bulldog/0-0.png')
    cli(*arguments, 'out.csv', status=2)
    assert read[10:12] == ['new/bulldog/0-0.png', read[9]] and len(read) == 10 + 15
    assert [row['label'] for row in table('out.csv')] == ['animal/cat', *(row['label'] for row in whole[1:])]
    assert not (tmp_path / 'out.csv.partial').exists()
    shutil.copy('at-the-kill', 'out.csv.partial')
    cli(*arguments, 'out.csv', '--topk', 2, status=2)
    assert len(table('out.csv')) == 2 * 23 + 2


def test_a_newline_in_a_name_is_drawn_and_a_failed_drawing_keeps_the_table(photos, cli, tmp_path):
    content = load(photos / 'frozen/epoch_6.pth')
    tree = content['meta']['hcl_mm']['hierarchy']
    tree['labels'] = [f'{label}\nsecond line' for label in tree['labels']]
    torch.save(content, 'a.pth')
    arguments = ['predict', 'a.pth', photos / 'val/cat/2-0.png', '-o', 'out.csv', '--draw']
    cli(*arguments, 'drawn')
    assert Image.open('drawn/2-0.png.png').width == 480
    (tmp_path / 'out.csv').unlink()
    assert 'could not be written' in cli(*arguments, 'a.pth', status=2)
    assert table('out.csv')[0]['family'] == 'cat\nsecond line'


def test_a_long_video_gives_spans_as_a_table_and_as_subtitles(photos, cli, tmp_path):
    names = ['poodle'] * 10 + ['cat'] * 15 + ['car'] * 7
    frames = [np.asarray(Image.open(next((photos / 'train' / name).iterdir())))[..., ::-1] for name in names]
    write_clip(tmp_path / 'v.mkv', frames, rate=5, codec='ffv1', pix_fmt='bgr0', b_frames=0)
    arguments = ['predict', photos / 'frozen/epoch_6.pth', 'v.mkv', '--every', 1]
    spans = cli(*arguments, '--json', '-o', 'v.vtt')
    assert [(span['start'], span['end'], span['labels'][0]['path'][-1]) for span in spans] == [
        (0, 2, 'poodle'), (2, 5, 'cat'), (5, 6.4, 'car'),
    ]  # fmt: skip
    cues = (tmp_path / 'v.vtt').read_text().split('\n\n')
    assert (
        cues[0] == 'WEBVTT'
        and cues[3].startswith('00:00:05.000 --> 00:00:06.400\n')
        and cues[2].endswith('animal › cat')
    )
    cli(*arguments, '--level', 'kingdom', '-o', 'v.csv')
    assert [(row['start'], row['end'], row['label']) for row in table('v.csv')] == [
        ('0.0', '5.0', 'animal'),
        ('5.0', '6.4', 'vehicle'),
    ]
    assert '00:00:02.000' in cli(*arguments)
