import csv
import io
import json
import multiprocessing
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
from torch.testing import assert_close

from hcl_mm import HclError
from hcl_mm.apis import Inferencer, init_config, train
from hcl_mm.engine.config import load_config
from hcl_mm.formats.scores import read_scores
from tests.plain import TREE_CSV
from tests.runs import LEAVES, feature_config, feature_data, image_folders, load

pytestmark = pytest.mark.usefixtures('own_folder')
QUICK = [
    '--cfg-options',
    'log_level=WARNING',
    *(f'{split}_dataloader.num_workers=0' for split in ('train', 'val', 'test')),
]
ODD = ['NA', '007', 'Müller', '=1+1', "it's {{$HOME:x}}", '[b]a&b']


def test_the_demo(cli):
    lines = cli('demo').splitlines()
    assert 'at least 98%' in lines[-3] and 'of the answers are right' in Path(lines[-1].split(': ')[1]).read_text()
    answers = cli(*lines[-2].split()[3:], '--json')
    labels = np.load('work_dirs/demo/test.npz')['labels']
    leaves = [
        (row['labels'][0]['path'][-1], true)
        for row, true in zip(answers, labels)
        if len((row['labels'] or [{'path': ''}])[0]['path']) == 3
    ]
    assert len(leaves) > 900 and np.mean([answer == true for answer, true in leaves]) > 0.98


def test_from_nested_folders_with_odd_names_to_predictions_without_the_other_files(tmp_path, cli):
    classes = [f'{"ab"[index % 2]}/{name}' for index, name in enumerate(ODD)]
    image_folders(tmp_path / 'train', classes, 8)
    image_folders(tmp_path / 'val', classes[:3], 2)
    summary = cli('init', '--train', 'train', '--val', 'val', '--weights', 'none', '--size', 32, '-o', 'c.py', '--json')
    assert summary == dict(
        config='c.py', kind='images', samples=dict(train=48, val=6), classes=6, nodes=8, multi_label=False
    )
    assert 'is there already' in cli('init', '--train', 'train', '-o', 'c.py', status=2)
    cli('train', 'c.py', *QUICK, 'train_cfg.max_epochs=6', 'default_hooks.checkpoint.interval=6')
    cli('test', 'c.py', 'work_dirs/c/epoch_6.pth', '--out', 'scores.csv', *QUICK)
    shutil.move('work_dirs/c/epoch_6.pth', 'model.pth')
    for folder in ('train', 'work_dirs'):
        shutil.rmtree(folder)
    (tmp_path / 'c.py').unlink()

    tested = read_scores('scores.csv')
    ((names, scores),) = Inferencer('model.pth').scores(['val'])
    assert names == [f'val/{name}' for name in tested.ids] and tested.classes == tuple(sorted(classes))
    assert_close(scores.double(), torch.from_numpy(tested.values), atol=1e-5, rtol=0)
    records = cli('predict', 'model.pth', 'val', '--json', '--draw', 'drawn')
    assert [record['labels'][0]['label'] for record in records] == [tested.classes[i] for i in tested.values.argmax(1)]
    assert all('/'.join(record['labels'][0]['path']) == record['labels'][0]['label'] for record in records)
    assert len(list((tmp_path / 'drawn').rglob('*.png'))) == 6
    assert all(name in cli('predict', 'model.pth', names[0], '--topk', 6) for name in ODD)
    assert (
        cli('predict', 'model.pth', names[0], '--decoder', 'back_off', '--confidence', 1.1, '--json')[0]['labels'] == []
    )
    (tmp_path / 'val/broken.png').write_text('no image')
    assert 'broken.png' in cli('predict', 'model.pth', 'val', status=2)


def test_a_multi_label_table_with_workers_resumes_exactly_and_names_a_bad_image(tmp_path, write, cli):
    image_folders(tmp_path / 'photos', LEAVES, 4)
    rows = [f'{n}-{i},{leaf}{"|car" * (i == 0)}\n' for n, leaf in enumerate(LEAVES) for i in range(4)]
    write('labels.csv', 'image,labels\n' + ''.join(rows))
    arguments = ['--files', 'photos', '--hierarchy', write('tree.csv', TREE_CSV), '--weights', 'none', '--size', 32]
    assert cli('init', '--train', 'labels.csv', *arguments, '--epochs', 2, '-o', 'c.py', '--json')['multi_label']
    options = {'log_level': 'WARNING', 'train_dataloader.persistent_workers': True, 'train_dataloader.batch_size': 6}
    others = set(multiprocessing.active_children())
    metrics = train('c.py', options)
    assert set(multiprocessing.active_children()) <= others
    assert (
        train('c.py', options | {'resume': True, 'load_from': 'work_dirs/c/epoch_1.pth', 'work_dir': 'again'})
        == metrics
    )
    assert_close(load('again/epoch_2.pth')['state_dict'], load('work_dirs/c/epoch_2.pth')['state_dict'], rtol=0, atol=0)
    labels = cli('predict', 'again/epoch_2.pth', 'photos/cat/2-0.png', '--thr', 0, '--json')[0]['labels']
    assert sorted(label['label'] for label in labels) == sorted(LEAVES)
    for file in (tmp_path / 'photos/cat').iterdir():
        file.write_text('no image')
    error = cli('train', 'c.py', '--json', status=2).rpartition('error: ')[2]
    assert f'{tmp_path}/photos/cat/2-' in error and 'Traceback' not in error
    assert set(multiprocessing.active_children()) <= others


@pytest.mark.parametrize('hierarchy', [['--hierarchy', 'tree.csv'], []], ids=['tree', 'flat'])
def test_from_npz_to_predictions_on_rows(tmp_path, write, cli, hierarchy):
    write('tree.csv', TREE_CSV)
    files = [feature_data(tmp_path, f'{split}.npz', 200, seed) for seed, split in enumerate(('train', 'test'))]
    cli('init', '--train', files[0], '--test', files[1], *hierarchy, '--epochs', 6, '-o', 'c.py')
    cli('train', 'c.py', *QUICK)
    assert cli('test', 'c.py', 'work_dirs/c/epoch_6.pth', '--json', *QUICK)['ranking/map'] > 75
    rows = np.eye(4, 6) * 4 + 5
    write(
        'rows.csv',
        'id,' + ','.join('abcdef') + '\n' + ''.join(f'={n},{",".join(map(str, row))}\n' for n, row in enumerate(rows)),
    )
    table = list(csv.DictReader(io.StringIO(cli('predict', 'work_dirs/c/epoch_6.pth', 'rows.csv', '--csv'))))
    assert [(row['input'], row['label']) for row in table] == [(f"'={n}", leaf) for n, leaf in enumerate(LEAVES)]
    assert table[0]['path'] == ('animal > dog > bulldog' if hierarchy else 'bulldog')


def test_integer_labels_keep_their_meaning(cli):
    labels = np.arange(240) % 12 + 1
    np.savez('a.npz', X=np.eye(13)[labels] + np.random.RandomState(0).rand(240, 13) / 100, y=labels)
    cli('init', '--train', 'a.npz', '--epochs', 12, '-o', 'c.py')
    cli('train', 'c.py', *QUICK)
    assert [int(predicted[0].label) for _, predicted in Inferencer('work_dirs/c/epoch_12.pth')(np.eye(13)[1:])] == list(
        range(1, 13)
    )


def test_the_test_data_does_not_make_the_labels_tags(write):
    rows = ''.join(f'{row},{row % 7},{("cat", "dog")[row % 2]}\n' for row in range(40))
    write('train.csv', f'width,height,label\n{rows}')
    write('test.csv', 'width,height,label\n0.5,1,cat\n1.5,2,cat|dog\n')
    with pytest.raises(HclError, match='test.csv, line 3: .* has 2 labels, and each training sample has one'):
        init_config('train.csv', 'c.py', test='test.csv')
    assert init_config('train.csv', 'c.py', val='test.csv', test='test.csv').multi_label


def test_a_grey_model_predicts(tmp_path, cli):
    image_folders(tmp_path / 'photos', LEAVES, 3)
    cli('init', '--train', 'photos', '--weights', 'none', '--size', 32, '--epochs', 1, '-o', 'c.py')
    grey = dict(type='LoadImageFromFile', color_type='grayscale')
    options = {f'{split}_dataloader.dataset.pipeline.0': grey for split in ('train', 'val', 'test')}
    options |= {'model.backbone.in_channels': 1, 'data_preprocessor': dict(mean=[128], std=[64]), 'log_level': 'ERROR'}
    train('c.py', options | {'train_dataloader.num_workers': 0, 'val_dataloader.num_workers': 0})
    assert len(cli('predict', 'work_dirs/c/epoch_1.pth', 'photos/cat', '--json')) == 3


def test_arff_with_one_class_and_files_that_disagree(write, cli):
    header = '@attribute a numeric\n@attribute c hierarchical {}\n@data\n'
    rows = ''.join(f'{index % 2 + index / 1000},{"?x"[index % 2]}\n' for index in range(40))
    cli('init', '--train', write('a.arff', header.format('x') + rows), '--epochs', 6, '-o', 'c.py')
    assert cli('train', 'c.py', '--json', *QUICK)['ranking/auc'] == 100
    assert len(cli('predict', 'work_dirs/c/epoch_6.pth', 'a.arff', '--json')) == 40
    other = write('b.arff', header.format('x,x/y') + rows)
    assert 'its hierarchy differs' in cli('init', '--train', 'a.arff', '--val', other, '-o', 'd.py', status=2)


def test_init_reads_coco(real_data, cli):
    root = real_data('coco_tiny')
    cli('init', '--train', root / 'annotations/instances_val2017.json', '--files', root / 'val2017', '-o', 'c.py')
    assert load_config('c.py').model.head.num_classes == 92


def test_predict_runs_nothing_that_a_checkpoint_names(tmp_path, cli):
    train(feature_config(tmp_path), {'train_cfg.max_epochs': 1})
    checkpoint = load('run/epoch_1.pth')
    checkpoint['meta']['cfg'] = 'raise SystemExit'
    torch.save(checkpoint, 'a.pth')
    cli('predict', 'a.pth', 'val.npz', '-o', 'out.json')
    assert len(json.loads((tmp_path / 'out.json').read_text())) == 33
    checkpoint['meta']['hcl_mm']['inference']['model']['head'] = dict(type='os.getcwd')
    torch.save(checkpoint, 'a.pth')
    assert "'os.getcwd', which is not a registered name" in cli('predict', 'a.pth', 'val.npz', status=2)
    (tmp_path / 'a.pth').write_bytes((tmp_path / 'a.pth').read_bytes()[:500])
    assert 'a.pth: is damaged' in cli('predict', 'a.pth', 'val.npz', status=2)
