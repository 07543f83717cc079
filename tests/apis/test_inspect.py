"""``inspect``, and the configs that ``init`` writes from the same reading."""

import shutil

import pytest

from hcl_mm import HclError
from hcl_mm.datasets.describe import build_dataset
from hcl_mm.engine.config import load_config
from tests.plain import TREE_CSV
from tests.runs import image_folders

pytestmark = [pytest.mark.usefixtures('own_folder'), pytest.mark.filterwarnings('ignore::hcl_mm.HclWarning')]
SMALL = ['--weights', 'none', '--size', 32, '-o', 'c.py']


def data_of(split):
    return build_dataset(load_config('c.py')[f'{split}_dataloader'].dataset).data


def test_a_table_is_counted_without_its_images(write, cli):
    rows = 'a,poodle|car,train,p1\nb,Poodle,train,p2\nc,dog,test,p2\nd,podle,test,p3\ne,,train,p1\nf,cat,test,p3\n'
    arguments = [write('t.csv', 'id,labels,split,who\n' + rows), '--hierarchy', write('tree.csv', TREE_CSV)]
    facts = cli('inspect', *arguments, '--group', 'who', '--json', status=2, output=True)
    assert [facts[key] for key in ('samples', 'classes', 'nodes', 'marks', 'unlabelled')] == [6, 5, 7, 6, 1]
    assert facts['splits'] == {'train': 3, 'test': 3} and facts['depths'] == {'2': 3, '3': 2}
    assert facts['counts']['poodle'] == 2 and facts['tail'] == dict(largest=2, median=1, smallest=1, rare=5)
    assert list(facts['unmatched']) == ['podle'] and facts['unmatched']['podle'][0] == 'poodle'
    assert (facts['untrained'], facts['shared_groups'], facts['missing']) == (['cat', 'podle'], ['p2'], None)
    assert "labels from 'labels', separated by '|'; splits from 'split'" in cli(
        'inspect', *arguments, status=2, output=True
    )


def test_missing_unreadable_and_duplicate_files(tmp_path, write, cli):
    image_folders(tmp_path / 'photos', ['x'], 3)
    shutil.copy('photos/x/0-0.png', 'photos/x/copy.png')
    write('photos/x/bad.png', 'no image')
    write('train.csv', 'file,label\n0-0,x\n0-1,y\nbad,x\n')
    write('val.csv', 'file,label\ncopy,x\n0-2,y\ngone,x\n')
    arguments = ['inspect', 'train.csv', '--val', 'val.csv', '--files', 'photos']
    facts = cli(*arguments, '--json', status=2, output=True)
    assert facts['missing'] == ['gone'] and facts['duplicates'] == [['train: 0-0', 'val: copy']]
    assert len(facts['unreadable']) == 1 and 'bad.png' in facts['unreadable'][0]
    assert cli(*arguments, '--quick', '--json', status=2, output=True)['unreadable'] is None
    assert "Duplicates across splits: 1\n  'train: 0-0', 'val: copy'" in cli(*arguments, status=2, output=True)


def test_a_root_with_splits_gives_them_all(tmp_path, cli):
    for split, count in (('train', 3), ('valid', 2), ('test', 1)):
        image_folders(tmp_path / 'root' / split, ['elm/images', 'oak/images'], count, 32 + count)  # no copies
    summary = cli('init', '--train', 'root', *SMALL, '--json')
    assert (summary['samples'], summary['classes'], summary['nodes']) == (dict(train=6, val=4, test=2), 2, None)
    assert data_of('test').ids == ['test/elm/images/0-0.png', 'test/oak/images/1-0.png']
    assert cli('inspect', 'root', '--split-column', 'none', '--quick', '--json')['classes'] == 6
    assert '--label-columns means nothing' in cli('inspect', 'root', '--label-columns', 'a', status=2)
    with pytest.raises(HclError, match="Choose one with part='train'"):
        build_dataset(dict(type='hcl_mm.ImageFolderDataset', data_root='root'))


def test_the_config_keeps_the_reading_so_that_training_does_not_guess_again(tmp_path, write, cli):
    image_folders(tmp_path / 'photos', ['x'], 6)
    rows = [f'0-{n}.png;{n % 2 + 1};{n // 2};{"train" if n < 4 else "val"}\n' for n in range(6)]
    write('t.csv', 'photo;art;cam;set\n' + ''.join(rows))
    write('names.txt', 'кошка\nсобака\n'.encode('cp1251'))
    write('tree.csv', 'nr;name;parent\n1;зверь;\n2;кошка;1\n3;собака;1\n4;дом;\n'.encode('cp1251'))
    arguments = ['--train', 't.csv', '--files', 'photos', '--classes', 'names.txt', '--hierarchy', 'tree.csv', *SMALL]
    printed = cli(
        'init', *arguments, '--label-columns', 'art', '--group', 'cam', '--encoding', 'cp1251', '--first-index', 1
    )
    assert "labels from 'art'" in printed and 'indices count from 1' in printed and '4 for train, 2 for val' in printed
    config = load_config('c.py')
    assert config.hierarchy.parent_column == 'parent' and config.val_dataloader.dataset.reading.group == 'cam'
    data = data_of('val')
    assert [data.classes[column] for column in data.labels.indices] == ['кошка', 'собака']


def test_feature_rows_with_levels_train_and_predict(write, cli):
    rows = [f'{n % 3 + n / 99},{n % 2 + 0.5},{"aab"[n % 3]},{"xyz"[n % 3]}\n' for n in range(30)]
    write('t.csv', 'width,height,coarse,fine\n' + ''.join(rows))
    summary = cli('init', '--train', 't.csv', '--epochs', 1, '-o', 'c.py', '--json')
    assert (summary['kind'], summary['nodes']) == ('features', 5) and data_of('train').feature_names == (
        'width',
        'height',
    )
    cli('train', 'c.py', '--cfg-options', 'log_level=WARNING')
    assert len(cli('predict', 'work_dirs/c/epoch_1.pth', 't.csv', '--json')) == 30


def test_the_real_grocery_list_and_its_table_of_classes(real_data, cli):
    root = real_data('grocery')
    facts = cli(
        'inspect', root / 'val.txt', '--hierarchy', root / 'classes.csv', '--label-columns', 2, '--quick', '--json'
    )
    assert (facts['samples'], facts['nodes'], facts['unmatched'], facts['missing']) == (296, 124, {}, [])


def test_the_data_may_be_given_as_for_init(write, cli):
    table = write('a.csv', 'image,label\na.jpg,elm\nb.jpg,oak\n')
    assert cli('inspect', '--train', table, '--json') == cli('inspect', table, '--json')
