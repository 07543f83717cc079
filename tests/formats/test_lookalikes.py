"""Files that look like another layout: each reads rightly, or is told its cause. All the content is invented."""

import json
import warnings

import pytest

from hcl_mm import HclError, HclWarning, Hierarchy
from hcl_mm.formats.annotations.files import read_folders
from hcl_mm.formats.annotations.layout import Layout
from hcl_mm.formats.annotations.tables import read_labels
from hcl_mm.formats.classes import read_classes
from hcl_mm.io.images import IMAGE_SUFFIXES


def read(path, features=False, **layout):
    return read_labels(path, Layout(**layout), features=features)


def folders(write, *paths, **options):
    for path in paths:
        top = write(f'top/{path}/a.jpg', '').parents[path.count('/') + 1]
    return read_folders(top, ['.jpg'], Layout(**options))


@pytest.mark.parametrize(
    ('name', 'content'),
    [
        ('pandas.csv', '0\nelm\nfir\noak\n'),
        ('headed.csv', 'Species\nelm\nfir\noak\n'),
        ('own_header.csv', 'TreeId,TreeName\n0,elm\n1,fir\n2,oak\n'),
        ('two_ids.csv', '0,elm,/m/7\n1,fir,/m/8\n2,oak,/m/9\n'),
        ('commented.txt', '# made in May\nelm\nfir\noak\n'),
        ('dict.txt', "{1: 'fir',\n 0: 'elm',\n 2: \"oak\"}\n"),
        ('list.txt', "['elm', 'fir', 'oak']"),
        ('data.yaml', "train: ../train\nnc: 3\nnames: ['elm', 'fir', 'oak']\n"),
        ('data.yml', 'path: here\nnames:\n  0: elm\n  2: oak\n  1: fir\n'),
        ('plain.yaml', 'elm\nfir\noak\n'),
    ],
)
def test_a_class_lists_header_and_syntax_are_no_classes(write, name, content):
    assert read_classes(write(name, content)) == ('elm', 'fir', 'oak')


@pytest.mark.parametrize('names', [['0', '1', '2'], ['0', '1 to 5', '6 or more'], ['x', 'y', 'z'], ['[unk]', '[pad]']])
@pytest.mark.parametrize('suffix', ['csv', 'txt'])
def test_classes_that_only_look_like_those_stay(write, names, suffix):
    assert list(read_classes(write(f'a.{suffix}', '\n'.join(names)))) == names


def test_a_number_that_ends_a_name_is_no_index(write):
    result = read(write('a.txt', '101 Glider 7\n102 Kite\n103 Glider 7\n104 Blimp 7\n105 Kite\n'))
    assert result.labels == [['Glider 7'], ['Kite'], ['Glider 7'], ['Blimp 7'], ['Kite']]
    assert read(write('b.txt', 'my clip 7\nyour clip 8\nour clip 7\n')).ids[:2] == ['my clip', 'your clip']


def test_the_labels_own_number_and_the_fold_are_no_features(write):
    rows = ''.join(f'{n / 7},{n % 5 / 3},{n % 3},{n % 2},{n % 4},{["elm", "oak"][n % 2]}\n' for n in range(12))
    result = read(write('a.csv', 'width,height,fold,target,attribute_1,category\n' + rows), features=None)
    assert result.feature_names == ('width', 'height', 'attribute_1')


def test_boxes_are_no_features(write):
    rows = 'image_id,label,x_min,y_min,x_max,y_max\na,elm,3,4,50,60\nb,oak,5,6,70,80\n'
    assert read(write('a.csv', rows), features=None).features is None


@pytest.mark.parametrize(
    ('name', 'content', 'message'),
    [
        ('a.csv', "image,labels\na.jpg,\"{'elm': 0.9, 'oak': 0.0}\"\n", 'is a mapping'),
        ('a.json', json.dumps({'a.jpg': {'label': 'elm', 'width': 3}}), 'is a mapping'),
        ('a.json', json.dumps([{'image': 'a.jpg', 'labels': [{'name': 'elm', 'score': 1}]}]), 'is a mapping'),
        ('a.xml', '<annotation>\n<object/>\n</annotation>', 'Give the folder'),
        ('a.txt', '3\nelm oak\na.jpg 1 -1\nb.jpg -1 1\nc.jpg 1 1\n', 'line 2: names no file'),
        ('a.txt', '1 elm/a.jpg\n2 elm/b.jpg\n3 oak/c.jpg\n', 'has one column'),
        ('a.tsv', 'file\tlabels\n1\ta.jpg\telm\n2\tb.jpg\toak\n', 'more cells than the header'),
        ('a.csv', 'image,elm,fir,oak\na.jpg,n/a,0,0\nb.jpg,1,1,0\nc.jpg,,0,1\n', "line 2, column 'elm'"),
        ('a.csv', 'image,elm,fir,oak\na.jpg,1,0,0\nb.jpg,0,1,x\nc.jpg,0,0,1\n', "line 3, column 'oak'"),
    ],
)
def test_what_is_no_label_is_refused(write, name, content, message):
    with pytest.raises(HclError, match=message):
        read(write(name, content))


def test_a_table_without_any_label_is_pointed_out(write):
    with pytest.warns(HclWarning, match='no sample has a label'):
        read(write('a.csv', 'image,labels\na.jpg,\nb.jpg,\n'))


@pytest.mark.parametrize(
    'tops', [('train_mini', 'val'), ('train_dir', 'val_dir'), ('Training/Images', 'Validation/Images')]
)
def test_split_folders_by_other_names(write, tops):
    samples = folders(write, *(f'{top}/{name}' for top in tops for name in ('elm', 'oak')), f'{tops[0]}/elm/@eaDir')
    assert (samples.classes, samples.splits) == (('elm', 'oak'), ['train', 'train', 'val', 'val'])


def test_top_folders_that_hold_the_same_classes_are_pointed_out(write):
    paths = [f'{top}/{name}' for top in ('colour', 'grey') for name in ('elm', 'oak')]
    with pytest.warns(HclWarning, match="'colour', 'grey' hold the same folders"):
        folders(write, *paths)
    with warnings.catch_warnings(action='error'):
        assert list(folders(write, *paths, split_column='none').classes) == paths


def test_pictures_that_are_left_out_are_counted_unless_they_have_a_readable_twin(write):
    for name in ('elm/a.jfif', 'elm/b.JPG', 'elm/b.NEF', 'elm/c.CR3', 'oak/d.dng', 'oak/e.png', 'oak/notes.txt'):
        top = write(f'top/{name}', '').parents[1]
    samples = read_folders(top, IMAGE_SUFFIXES, Layout())
    assert samples.ids == ['elm/a.jfif', 'elm/b.JPG', 'oak/e.png']
    with pytest.warns(HclWarning) as warnings:
        samples.warn_of_unused()
    assert "not read, 2 in all: 'elm/c.CR3', 'oak/d.dng'" in str(warnings[-1].message)


@pytest.mark.parametrize('header', ['order,family,common name', 'order,family,kind', 'level1,level2,English name'])
def test_a_column_that_tells_the_last_levels_rows_apart_is_not_dropped(write, header):
    with pytest.raises(HclError, match='not certain whether .* is a level'):
        Hierarchy.from_file(write('t.csv', f'{header}\nA,F,x\nA,F,y\nA,G,z\nB,H,w\n'))
    if 'kind' not in header:
        assert Hierarchy.from_file(write('u.csv', f'{header}\nA,F,x\nA,G,z\nB,H,w\nB,I,v\n')).depth == 2
