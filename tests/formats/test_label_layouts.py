"""The layouts of label tables that people have, each with its right reading. All the content is invented."""

import json
import warnings

import numpy as np
import pyarrow
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pyarrow import parquet

from hcl_mm import HclError, HclWarning
from hcl_mm.formats.annotations.cells import list_items
from hcl_mm.formats.annotations.files import FileFinder, read_folders
from hcl_mm.formats.annotations.layout import Layout
from hcl_mm.formats.annotations.tables import read_labels
from hcl_mm.formats.classes import read_class_list
from hcl_mm.formats.features.rows import read_feature_rows
from hcl_mm.formats.scores import read_scores

pytestmark = pytest.mark.filterwarnings('ignore::hcl_mm.HclWarning')
WANTED = {'a.jpg': ['elm', 'oak'], 'b.jpg': ['fir'], 'c.jpg': ['oak'], 'd.jpg': ['fir', 'oak']}
NAMES = 'elm\nfir\noak\n'


def table(header, form):
    """WANTED, with each row written by a function of its file, its labels and their indices."""
    rows = [form(file, tags, [NAMES.split().index(name) for name in tags]) for file, tags in WANTED.items()]
    return '\n'.join(filter(None, [header, *rows])) + '\n'


def marks(tags, true='1', false='0'):
    return ','.join(true if name in tags else false for name in NAMES.split())


# The file's name, its content, and the file of names.
SAME_LABELS = {
    'metadata.csv': table(
        'Scan,Age,Finding Labels,Visit #,Spacing[x,y],',
        lambda f, tags, _: f'{f},4{len(tags)},{"|".join(tags)},0,.1,.1,',
    ),
    'own_header.csv': table('photo,trees', lambda f, tags, _: f'{f},{";".join(tags)}'),
    'label_first.csv': table('tags,photo', lambda f, tags, _: f'{"|".join(tags)},{f}'),
    'spaces.csv': table('image,tags', lambda f, tags, _: f'{f},{" ".join(tags)}'),
    'list.csv': table('photo,seen', lambda f, tags, _: f'{f},"{tags}"'),
    'tuple.csv': table('image,labels', lambda f, tags, _: f'{f},"{tuple(tags)}"'),
    'set.csv': table('image,labels', lambda f, tags, _: f'{f},"{{{str(tags)[1:-1]}}}"'),
    'numpy.csv': table('image,labels', lambda f, tags, _: f'{f},{np.array(tags)}'),
    'numpy_repr.csv': table('image,labels', lambda f, tags, _: f'{f},"{np.array(tags)!r}"'),
    'numpy_items.csv': table('image,labels', lambda f, tags, _: f'{f},"{list(np.array(tags))}"'),
    'no_header.csv': table('', lambda f, tags, _: f'{f},{"|".join(tags)}'),
    'ragged.csv': table('', lambda f, tags, _: f'{f},{",".join(tags)}'),
    'words.txt': table('', lambda f, tags, _: f'{f} {",".join(tags)}'),
    'pairs.csv': table('image,label', lambda f, tags, _: '\n'.join(f'{f},{name}' for name in tags)),
    'confidence.csv': table(
        'ImageID,Source,LabelName,Confidence',
        lambda f, tags, _: '\n'.join(f'{f},human,{name},{int(name in tags)}' for name in NAMES.split()),
    ),
    'matrix_metadata.csv': table(
        'Path,Site,Age,elm,fir,oak', lambda f, tags, _: f'{f},north,31,{marks(tags, "1.0", "")}'
    ),
    'plus_minus.csv': table('image,elm,fir,oak', lambda f, tags, _: f'{f},{marks(tags, "1", "-1")}'),
    'index.csv': table(',photo,elm,fir,oak', lambda f, tags, _: f'{ord(f[0])},{f},{marks(tags)}'),
    'ticks.csv': table('image,elm,fir,oak', lambda f, tags, _: f'{f},{marks(tags, "x", "")}'),
    'r_logical.csv': table('image,elm,fir,oak', lambda f, tags, _: f'{f},{marks(tags, "TRUE", "NA")}'),
    'two_indices.csv': table(
        ',Unnamed: 0,photo,labels', lambda f, tags, _: f'{ord(f[0])},7{ord(f[0])},{f},{"|".join(tags)}'
    ),
    'commented.csv': table(
        '# made in May\n# n=4, k=3, v=1\n# YTID, start, positive_labels',
        lambda f, tags, _: f'{f}, 1.0, "{",".join(tags)}"',
    ),
    'indices.txt': (table('', lambda f, _, tags: f'{f} {" ".join(map(str, tags))}'), NAMES),
    'from_one.csv': (table('image,labels', lambda f, _, tags: f'{f},{" ".join(str(n + 1) for n in tags)}'), NAMES),
    'numbered.csv': (table('image,labels', lambda f, _, tags: f'{f},{np.array(tags) + 1}'), '1 elm\n3 oak\n2 fir\n'),
    'ids.csv': (
        table('image,labels', lambda f, _, tags: f'{f},{"|".join(f"/m/{n}" for n in tags)}'),
        '/m/2,oak\n/m/0,elm\n/m/1,fir\n',
    ),
    'data_list.json': json.dumps(
        {
            'metainfo': {'classes': NAMES.split()},
            'data_list': [
                {'img_path': f, 'gt_label': [NAMES.split().index(n) for n in tags]} for f, tags in WANTED.items()
            ],
        }
    ),
    'mapping.json': json.dumps(WANTED),
    'lines.jsonl': '\n'.join(json.dumps({'file_name': f, 'labels': tags, 'width': 3}) for f, tags in WANTED.items()),
}


def read(path, known=(), **layout):
    return read_labels(path, Layout(**layout), known)


def labels_of(result):
    return dict(zip(result.ids, result.labels))


@pytest.mark.parametrize('name', SAME_LABELS)
def test_every_layout_gives_the_same_labels_and_its_description_leaves_nothing_to_guess(write, name):
    content, names = SAME_LABELS[name] if isinstance(SAME_LABELS[name], tuple) else (SAME_LABELS[name], None)
    result = read(write(name, content), names=names and str(write('names.txt', names)))
    assert labels_of(result) == WANTED
    with warnings.catch_warnings(action='error'):
        again = read(write(name, content), **result.layout.settled())
    assert again == result


def test_parquet_with_lists_an_embedded_file_and_a_saved_index(tmp_path):
    images = [{'bytes': b'\xff' * 2000, 'path': file} for file in WANTED]
    columns = {'picture': images, 'labels': list(WANTED.values()), '__index_level_0__': [5, 6, 8, 9]}
    parquet.write_table(pyarrow.table(columns), tmp_path / 'a.parquet')
    assert labels_of(read(tmp_path / 'a.parquet')) == WANTED
    (tmp_path / 'a.parquet').write_bytes((tmp_path / 'a.parquet').read_bytes()[:-20])
    with pytest.raises(HclError, match='a.parquet: is not a readable Parquet'):
        read(tmp_path / 'a.parquet')


@given(st.lists(st.text('ab ,\'"\\é[)', min_size=1).map(str.strip).filter(bool), max_size=4))
def test_printed_collections_give_their_items(names):
    for text in (str(names), str(tuple(names)), json.dumps(names), str(np.array(names)), repr(np.array(names))):
        assert list_items(text) == names, text


def test_names_that_only_look_like_lists_tags_or_paths_stay_whole(write):
    names = ['(unknown)', 'black bear', 'brown bear', 'black cat', 'brown cat', 'AC/DC', 'hoop (large)']
    result = read(write('a.csv', 'id,labels\n' + ''.join(f'{n},{name}\n' for n, name in enumerate(names * 2))))
    assert result.labels == [[name] for name in names * 2] and result.taxonomy is None


@pytest.mark.parametrize(
    ('layout', 'true', 'unknown'),
    [
        ({}, [['x'], [], ['y']], [['y'], [], []]),
        ({'blank': 'unknown'}, [['x'], [], ['y']], [['y'], ['x'], []]),
        ({'minus_one': 'true'}, [['x', 'y'], [], ['y']], None),
        ({'minus_one': 'false', 'no_label': 'x'}, [[], [], ['y']], None),
    ],
)
def test_unknown_marks(write, layout, true, unknown):
    samples = read(write('a.csv', 'id,x,y\na,1.0,-1.0\nb,,0.0\nc,0.0,1.0\n'), **layout)
    assert (samples.labels, samples.unknown) == (true, unknown)


def test_a_label_of_minus_one_is_unknown_among_indices_and_a_class_beside_one(write):
    result = read(write('a.txt', 'a.png 0\nb.png -1\nc.png 2\n'), names=str(write('n.txt', NAMES)))
    assert labels_of(result) == {'a.png': ['elm'], 'c.png': ['oak']} and result.unused == [
        ('b.png', 'has an unknown label')
    ]
    assert read(write('a.csv', 'id,label\na,1\nb,-1\n')).labels == [['1'], ['-1']]


@pytest.mark.parametrize(
    'content',
    [
        'file,Level 1,Level 2\na.jpg,tree,elm\nb.jpg,tree,\nc.jpg,bush,elm\n',
        'file,note,subcategory,category\na.jpg,x,elm,tree\nb.jpg,y,,tree\nc.jpg,z,elm,bush\n',
        'file,genus,order,family\na.jpg,elm,tree,NA\nb.jpg,,tree,\nc.jpg,elm,bush,\n',
        'file,label\na.jpg,tree > elm\nb.jpg,tree\nc.jpg,bush > elm\n',
        'file,label\na.jpg,tree/elm\nb.jpg,tree\nc.jpg,bush/elm\n',
    ],
)
def test_levels_and_paths_imply_the_taxonomy(write, content):
    samples = read(write('a.csv', content))
    assert samples.labels == [['tree/elm'], ['tree'], ['bush/elm']]
    assert samples.taxonomy.parents == {'tree': [], 'tree/elm': ['tree'], 'bush': [], 'bush/elm': ['bush']}


@pytest.mark.parametrize(
    ('header', 'cells', 'splits'),
    [
        ('split', ['Train', 'validation', 'TEST'], ['train', 'val', 'test']),
        ('where', ['training', 'dev', 'training'], ['train', 'val', 'train']),
        ('is_valid', ['False', 'True', 'False'], ['train', 'val', 'train']),
        ('split', ['train', 'extra', 'test'], ['train', '', 'test']),
        ('split', ['1', '2', '3'], None),
    ],
)
def test_split_columns(write, header, cells, splits):
    rows = ''.join(f'{n}.png,train,{cell},p{n // 2}\n' for n, cell in enumerate(cells))
    samples = read(write('a.csv', f'file,label,{header},who\n{rows}'), group='who')
    assert samples.splits == splits and samples.labels[0] == ['train'] and samples.groups[-1] == 'p1'


def test_clips_are_named_by_their_segments(write, tmp_path):
    path = write('a.csv', 'label,youtube_id,time_start,time_end\nelm,-x,5,15\noak,y_1,20,30\n')
    assert read(path).ids == ['-x', 'y_1']
    write('clips/elm/-x_000005_000015.mp4', '')
    result = read_labels(path, Layout(), finder=FileFinder(tmp_path, ['.mp4']))
    assert result.ids == ['-x_000005_000015', 'y_1_000020_000030']


@pytest.mark.parametrize(
    ('content', 'layout', 'message'),
    [
        ('file,who,what\na.png,ann,elm\nb.png,ann,oak\n', {}, '--label-columns who, or --label-columns what'),
        ('file,genres,elm,oak\na.png,x,1,0\nb.png,y,0,1\n', {}, '--label-columns genres, or --class-columns elm oak'),
        ('file,site,elm,oak,fir\na.png,x,1,0,1\nb.png,y,0,1,7\nc.png,y,0,1,0\n', {}, "line 3, column 'fir': is 7"),
        ('id,labels\n1,a\n1,b\n', {}, '--row-per-label'),
        ('id,label\na,1\nb,1\n', {'names': NAMES}, '--first-index 0 or --first-index 1'),
        ('id,label\na,0\nb,3\n', {'names': NAMES}, "line 3: '3' stands for none of the 3 classes"),
        ('id,label\na,0\n', {'group': 'camera'}, "no column 'camera', only 'id', 'label'. Correct --group"),
        ('id,x,y\na,0,1\n', {'separator': ';'}, '--separator means nothing'),
        ('id,labels\na,[1 2 ... 8 9]\n', {}, 'cut short'),
    ],
)
def test_what_cannot_be_settled_names_the_flag(write, content, layout, message):
    layout = layout | ({'names': str(write('n.txt', NAMES))} if 'names' in layout else {})
    with pytest.raises(HclError, match=f'a.csv.*{message}'):
        read(write('a.csv', content), **layout)


@pytest.mark.parametrize(
    ('content', 'message'),
    [
        ('id,labels\n1,No Finding\n2,elm\n', "--no-label 'No Finding'"),
        (SAME_LABELS['spaces.csv'], '--separator none'),
        ('id,label\n1,Elm\n2,elm.\n', "'Elm', 'elm.' are read as different classes"),
        ('id,label\na,1\nb,1.0\n', 'different classes'),
        ('id,label\na,1\nb,2\nTotal,3\n', 'line 4: read as a total'),
        (SAME_LABELS['plus_minus.csv'], '-1 is read as false'),
    ],
)
def test_a_doubt_is_stated(write, content, message):
    with pytest.warns(HclWarning, match=message):
        read(write('a.csv', content))


@pytest.mark.parametrize(
    ('name', 'content', 'ids'),
    [
        ('a.txt', '0 elm\n1 red oak\n', ['0', '1']),
        ('a.txt', '2. red oak\n1. elm\n', ['1', '2']),
        ('a.txt', '0: elm\n1: red oak\n', ['0', '1']),
        ('a.txt', 'n01\telm\nn02\tred oak\n', ['n01', 'n02']),
        ('a.csv', 'index,mid,display_name\n0,/m/a,elm\n1,/m/b,red oak\n', ['/m/a', '/m/b']),
        ('a.csv', 'LabelName,DisplayName\n/m/a,elm\n/m/b,red oak\n', ['/m/a', '/m/b']),
        ('a.csv', ',0\n0,elm\n1,red oak\n', ['0', '1']),
        ('a.json', '{"1": "red oak", "0": "elm"}', ['0', '1']),
        ('a.json', '{"elm": 0, "red oak": 1}', ['0', '1']),
        ('a.json', '{"0": ["n01", "elm"], "1": ["n02", "red oak"]}', ['n01', 'n02']),
        ('a.json', '[{"id": 4, "name": "elm"}, {"id": 9, "name": "red oak"}]', ['4', '9']),
    ],
)
def test_class_lists_with_ids(write, name, content, ids):
    listed = read_class_list(write(name, content))
    assert (list(listed.names), list(listed.ids[-1])) == (['elm', 'red oak'], ids)


@pytest.mark.parametrize('content', ['1 euro\n2 euro\n', '100 m sprint\n400 m hurdles\n', 'type 1\ntype 2\n'])
def test_numbers_that_belong_to_the_names_stay(write, content):
    assert list(read_class_list(write('a.txt', content)).names) == content.splitlines()


@pytest.mark.parametrize(
    ('folders', 'placed'),
    [
        ('train/elm train/oak valid/elm test/oak', 'oak:test elm:train oak:train elm:val'),
        ('set/Training/elm set/Testing/elm', 'elm:test elm:train'),
        ('x_train/x_train/elm x_test/x_test/elm x_pred/x_pred', 'elm:test elm:train'),
        ('elm/train elm/test oak/train', 'elm:test elm:train oak:train'),
        ('train/elm/images train/oak/images val/images test', 'elm:train oak:train'),
        ('elm/images elm/masks oak/images oak/masks', 'elm oak'),
        ('bus car train', 'bus car train'),
        ('land/train land/bus sea/ship', 'land/bus land/train sea/ship'),
        ('train/diesel train/steam bus/city', 'bus/city train/diesel train/steam'),
        ('elm/sick elm/well oak/sick oak/well', 'elm/sick elm/well oak/sick oak/well'),
    ],
)
def test_split_folders_and_containers_are_no_classes(write, tmp_path, folders, placed):
    for folder in folders.split():
        write(f'{folder}/a.png', '')
    samples = read_folders(tmp_path, ['.png'], Layout())
    pairs = zip(samples.labels, samples.splits or [''] * len(samples.ids))
    assert [f'{tags[0]}:{split}'.rstrip(':') for tags, split in pairs] == placed.split()


@pytest.mark.parametrize(
    'content',
    [
        'w,h,kind\n1.5,,elm\n3,4.5,oak\n2,0,elm\n',
        '1.5,?,elm\n3,4.5,oak\n2,0,elm\n',
        ',id,label,0,1\n0,7,elm,1.5,NaN\n1,8,oak,3,4.5\n2,9,elm,2,0\n',
        'w,h,elm,oak\n1.5,,1,0\n3,4.5,0,1\n2,0,1,0\n',
        'label,vector\nelm,"[1.5, nan]"\noak,[3.  4.5]\nelm,"[2.0, 0.0]"\n',
        {'w': [1.5, 3, 2], 'h': [None, 4.5, 0], 'label': ['elm', 'oak', 'elm']},
        {'vector': [[1.5, np.nan], [3, 4.5], [2, 0]], 'label': ['elm', 'oak', 'elm']},
    ],
)
def test_feature_rows_for_training_and_for_predicting(write, tmp_path, content):
    path = write('a.csv', content) if isinstance(content, str) else tmp_path / 'a.parquet'
    if isinstance(content, dict):
        parquet.write_table(pyarrow.table(content), path)
    result = read_labels(path, Layout(), features=None)
    np.testing.assert_array_equal(result.features, [[1.5, np.nan], [3, 4.5], [2, 0]])
    assert result.labels == [['elm'], ['oak'], ['elm']]
    if result.layout.header:
        np.testing.assert_array_equal(read_feature_rows(path, result.feature_names).features, result.features)


@pytest.mark.parametrize('header', [',id', 'Unnamed: 0,id', ',photo', ',Unnamed: 0,id'])
def test_a_saved_index_is_no_class_among_scores(write, header):
    index = '{0},' * header.count(',')
    scores = read_scores(write('a.csv', f'{header},x,y\n{index.format(0)}a,.1,.9\n{index.format(1)}b,.8,.2\n'))
    assert (scores.ids, scores.classes) == (['a', 'b'], ('x', 'y'))


@pytest.mark.parametrize('mark', ',;\t')
def test_lists_that_a_spreadsheet_cut_apart_are_refused(write, mark):
    rows = [
        ['# YTID', 'start', 'labels', ''],
        ['x1', ' 3', '" ""/m/01"', '"/m/02"""'],
        ['x2', ' 4', '" ""/m/03"""', ''],
    ]
    with pytest.raises(HclError, match='line 2: the quoted list .* was cut'):
        read_labels(write('a.csv', '\n'.join(map(mark.join, rows))), Layout())


def test_inches_and_braces_stay_in_names(write):
    content = 'image,size,label\na.jpg,"12""",elm\nb.jpg,"9""","oak 3""|{fir}"\nc.jpg,,fir\n'
    assert read_labels(write('a.csv', content), Layout()).labels == [['elm'], ['oak 3"', '{fir}'], ['fir']]
    sets = 'image,labels\na.jpg,{elm}\nb.jpg,"{oak,fir}"\n'  # as PostgreSQL prints arrays
    assert read_labels(write('b.csv', sets), Layout()).labels == [['elm'], ['oak', 'fir']]


def test_comments_alone_are_no_samples(write):
    with pytest.raises(HclError, match='holds only comments'):
        read_labels(write('a.csv', '# Segments csv created Mon Jan 1\n'), Layout())


def test_a_total_is_no_sample_among_scores(write):
    with pytest.warns(HclWarning, match='line 4: read as a total'):
        assert read_scores(write('a.csv', 'id,x,y\na,.1,.9\nb,.8,.2\nTotal,.9,1.1\n')).ids == ['a', 'b']


def test_a_list_of_files_alone_takes_their_folders(write):
    result = read_labels(write('a.txt', 'all/elm/1\nall/elm/2\nall/red_oak/3\n'), Layout())
    assert result.labels == [['elm'], ['elm'], ['red_oak']]


def test_inaturalists_ranks_are_levels(write):
    content = 'id,taxon_family_name,taxon_genus_name\n1,Corvidae,Pica\n2,Corvidae,\n'
    assert read_labels(write('a.csv', content), Layout()).labels == [['Corvidae/Pica'], ['Corvidae']]


def test_json_lines_skip_blank_lines_and_name_a_broken_one(write):
    lines = ['{"file": "a.jpg", "labels": ["x\\"", "é"]}', '', '{"file": "b.jpg", "labels": ["é"]}', ' ', '']
    assert labels_of(read(write('a.jsonl', '\n'.join(lines)))) == {'a.jpg': ['x"', 'é'], 'b.jpg': ['é']}
    lines[2] = lines[2][:-1]
    with pytest.raises(HclError, match='b.jsonl, line 3: is not valid JSON'):
        read(write('b.jsonl', '\n'.join(lines)))


@pytest.mark.parametrize('names', [('1.1', '1.2', '2.1'), ('0', '1'), ('7', '3')])
@pytest.mark.parametrize(('true', 'false'), [('true', 'false'), ('Yes', 'No'), ('x', '')])
def test_classes_that_are_named_by_numbers_head_marks_of_any_spelling(write, names, true, false):
    wanted = {f'p{row}.jpg': [names[row % len(names)]] for row in range(6)}
    rows = [[file, *(true if name in tags else false for name in names)] for file, tags in wanted.items()]
    assert labels_of(read(write('a.csv', '\n'.join(map(','.join, [['photo', *names], *rows]))))) == wanted


def test_an_empty_column_makes_no_class_of_a_label_that_is_yes_or_no(write):
    result = read(write('a.csv', 'path,label,notes\na.jpg,no,\nb.jpg,yes,\nc.jpg,no,\n'))
    assert labels_of(result) == {'a.jpg': ['no'], 'b.jpg': ['yes'], 'c.jpg': ['no']}


def test_a_label_that_reads_like_a_header_is_none_among_ids_without_an_extension(write):
    result = read(write('a.csv', 'photo,class\nimg_01,saw\nimg_02,file\nimg_03,saw\nimg_04,clip\n'))
    assert labels_of(result) == {'img_01': ['saw'], 'img_02': ['file'], 'img_03': ['saw'], 'img_04': ['clip']}
