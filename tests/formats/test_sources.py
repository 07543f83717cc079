"""Every source goes through one door, and nothing in it vanishes."""

import json

import numpy as np
import pandas
import pytest

from hcl_mm.errors import HclError
from hcl_mm.formats.annotations.layout import Layout
from hcl_mm.formats.features.rows import read_feature_rows
from hcl_mm.formats.sources import applicable, dataset_config, read_source

FIELDS = ('ids', 'labels', 'is_labelled', 'unknown', 'groups', 'splits', 'files', 'columns', 'positions', 'layout')
PHOTOS = ['a.jpg', 'b.jpg', 'c.jpg', 'd.jpg']


def touch(folder, *names):
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).touch()
    return folder


@pytest.mark.parametrize(
    ('cells', 'labels', 'is_labelled'),
    [
        (['cat|wet', 'cat', None, '[]'], [['cat', 'wet'], ['cat'], [], []], [True, True, False, True]),
        ([1, 2, np.nan, 1], [['1'], ['2'], [], ['1']], [True, True, False, True]),
        ([['cat', 'wet'], [], None, ('dog',)], [['cat', 'wet'], [], [], ['dog']], [True, True, False, True]),
    ],
)
def test_a_frame_reads_as_its_csv_does(tmp_path, cells, labels, is_labelled):
    columns = {'input': PHOTOS, 'label': cells, 'group': [1, 1, None, 2], 'split': ['test', None, None, '']}
    frame = pandas.DataFrame(columns, index=[7, 5, 3, 1])
    frame.to_csv(tmp_path / 'a.csv', index=False)
    from_frame = read_source(frame, Layout(), files=touch(tmp_path, *PHOTOS))
    from_file = read_source(tmp_path / 'a.csv', Layout())
    assert (from_frame.labels, from_frame.is_labelled) == (labels, is_labelled)
    assert (from_frame.groups, from_frame.splits) == (['1', '1', None, '2'], ['test', '', '', ''])
    for samples in (from_frame, from_file):
        del samples.columns['label']  # lists are printed in another way
    assert [getattr(from_frame, name) for name in FIELDS] == [getattr(from_file, name) for name in FIELDS]


def test_a_site_is_one_group_however_it_is_spelled_and_an_unknown_split_is_left_out():
    columns = {'input': [*PHOTOS, None], 'label': [*'abab', None], 'site': ['NORTH', 'north', 'north', 'south', None]}
    frame = pandas.DataFrame(columns | {'part': ['train', 'test', '', 'tset', None]})
    samples = read_source(frame, Layout(group='site', split_column='PART'), finds_files=False)
    assert (samples.groups, samples.unused) == (['north'] * 3, [('d.jpg', 'is in no known split: tset')])


def test_a_tables_files_can_be_grouped_by_their_folders(write, tmp_path):
    touch(tmp_path, 'north/a.jpg', 'north/b.jpg', 'south/c.jpg')
    path = write('a.csv', f'file,label\n{tmp_path}/north/a.jpg,elm\nb.jpg,oak\nsouth\\c.jpg,elm\n')
    samples = read_source(path, applicable(Layout(group='folder'), path))
    assert samples.groups == [str(tmp_path / site) for site in ('north', 'north', 'south')]
    assert read_source(path, Layout(), earlier=samples).groups == samples.groups


def test_a_numeric_frame_keeps_its_exact_values():
    values = np.random.default_rng(0).normal(size=(30, 40)).astype(np.float32)
    values[3, 4] = np.nan
    frame = pandas.DataFrame(values).add_prefix('x').assign(count=range(30), label=['elm', 'oak'] * 15)
    samples = read_source(frame, Layout())
    np.testing.assert_array_equal(samples.features, np.c_[values, range(30)])
    assert (samples.kind, list(samples.columns)) == ('features', ['label'])
    rows = read_feature_rows(frame.iloc[:, ::-1], samples.feature_names)
    np.testing.assert_array_equal(rows.features, samples.features)
    assert rows.columns == samples.columns


def test_a_row_of_blank_marks_is_unlabelled_unless_the_user_says_otherwise(write):
    path = write('a.csv', 'file,elm,oak\na.jpg,1,0\nb.jpg,0,0\nc.jpg,,\n')
    samples = read_source(path, Layout())
    assert samples.is_labelled == read_source(path, samples.layout).is_labelled == [True, True, False]
    assert read_source(path, Layout(blank='false')).is_labelled == [True] * 3


def test_what_a_folder_holds_is_a_sample_or_has_a_reason(tmp_path):
    touch(tmp_path, 'elm/a.jpg', 'elm/a.nef', 'elm/b.mp4', 'oak/c.jpg', 'oak/d.dng', 'e.jpg')
    samples = read_source(tmp_path, Layout())
    assert (samples.ids, samples.columns) == (['elm/a.jpg', 'oak/c.jpg'], {'folder': ['elm', 'oak']})
    assert sorted(dict(samples.unused)) == ['e.jpg', 'elm/a.nef', 'elm/b.mp4', 'oak/d.dng']
    assert dataset_config(samples) == dict(type='hcl_mm.ImageFolderDataset', data_root=str(tmp_path))
    everything = read_source(tmp_path, Layout(), needs_labels=False)
    assert everything.ids == ['e.jpg', 'elm/a.jpg', 'elm/b.mp4', 'oak/c.jpg'] and not any(everything.is_labelled)
    with pytest.raises(HclError, match="only clips of 'fir'"):
        read_source(touch(tmp_path, 'fir/f.mp4'), Layout())


@pytest.mark.parametrize(
    'text',
    ['a.jpg\nb.jpg\na.jpg\n', 'photo\na.jpg\nb.jpg\na.jpg\n', 'n,file,label\n1,a.jpg,?\n2,b.jpg,"x, y"\n3,a.jpg,\n'],
)
def test_photos_to_answer_need_no_labels_and_may_repeat(write, text):
    samples = read_source(write('a.csv', text), Layout(label_columns='species'), needs_labels=False, finds_files=False)
    assert (samples.ids, samples.labels, samples.files) == (['a.jpg', 'b.jpg', 'a.jpg'], [[]] * 3, None)


def test_an_option_applies_to_the_sources_that_have_its_column(write, tmp_path):
    layout = Layout(group='site', label_columns='species', split_column='none')
    coco = write('a.json', json.dumps({'images': [{'file_name': 'a.jpg', 'site': 1}], 'annotations': []}))
    assert applicable(layout, write('a.csv', 'file,species,site\na.jpg,elm,1\n')) == layout
    assert applicable(layout, pandas.DataFrame({'file': ['a.jpg'], 'label': ['elm']})) == Layout(split_column='none')
    assert applicable(layout, coco) == Layout(group='site', split_column='none')
    assert applicable(layout, tmp_path) == Layout(split_column='none')


@pytest.mark.parametrize('top', ['photos', 'photos/siteA'])
def test_one_site_never_gets_the_photos_of_another(write, tmp_path, top):
    touch(tmp_path, 'photos/siteA/0.jpg', 'photos/siteA/1.jpg')
    path = write(
        'a.csv', 'image,label\nD:\\cams\\siteA\\0.jpg,elm\nD:\\cams\\siteB\\0.jpg,oak\nD:\\cams\\siteB\\1.jpg,oak\n'
    )
    first, *others = read_source(path, Layout(), files=tmp_path / top).files
    assert first == str(tmp_path / 'photos/siteA/0.jpg') and all('siteB' in file for file in others)


def test_two_ids_never_share_a_file(write, tmp_path):
    path = write('a.csv', 'image,label\n/cams/siteA/0.jpg,elm\n/cams/siteB/0.jpg,oak\n')
    with pytest.raises(HclError, match='both lead to'):
        read_source(path, Layout(), files=touch(tmp_path, '0.jpg'))


@pytest.mark.parametrize('gap', ['NA', 'N/A', '?'])
def test_a_name_that_may_be_a_gap_needs_a_flag_or_the_classes(write, gap):
    path = write('a.csv', f'file,label\na.jpg,elm\nb.jpg,{gap}\n')
    with pytest.raises(HclError, match='give --blank-names .*--no-label .*--blank-names none'):
        read_source(path, Layout())
    readings = [
        (Layout(blank_names=gap), (), [], False),
        (Layout(), ['elm', 'oak'], [], False),
        (Layout(no_label=gap), (), [], True),
        (Layout(blank_names='none'), (), [gap], True),
        (Layout(), ['elm', gap], [gap], True),
    ]
    for layout, known, labels, is_labelled in readings:
        samples = read_source(path, layout, known=known)
        assert (samples.labels[1], samples.is_labelled[1]) == (labels, is_labelled)


def test_a_gap_in_a_level_ends_the_path(write):
    path = write('a.csv', 'file,level1,level2\na.jpg,tree,elm\nb.jpg,tree,?\nc.jpg,?,?\n')
    samples = read_source(path, Layout(blank_names='?'))
    assert (samples.labels, samples.is_labelled) == ([['tree/elm'], ['tree'], []], [True, True, False])


def test_a_mark_joins_labels_only_if_its_parts_are_labels(write):
    def labels(*cells):
        rows = ''.join(f'{row}.jpg,{cell}\n' for row, cell in enumerate(cells))
        return read_source(write('a.csv', f'file,label\n{rows}'), Layout()).labels[0]

    assert labels('elm#oak', 'oak#elm') == labels('elm#oak', 'elm', 'oak') == ['elm', 'oak']
    assert labels('bolt #4', 'bolt #6', 'bolt') == ['bolt #4'] and labels('C#', 'C') == ['C#']
    with pytest.raises(HclError, match=r'--separator \+'):
        labels('elm+oak', 'oak+elm')


@pytest.mark.parametrize(
    'name', ['elm\\a.jpg', '.\\elm\\a.jpg', 'C:\\Users\\é\\elm\\a.jpg', '\\\\nas\\share\\elm\\a.jpg']
)
def test_windows_paths_are_found(write, tmp_path, name):
    touch(tmp_path, 'elm/a.jpg', 'oak/a.jpg')
    (file,) = read_source(write('a.csv', f'file,label\n{name},elm\n'), Layout()).files
    assert (tmp_path / 'elm/a.jpg').samefile(file)


def test_an_arff_attribute_may_have_a_percent_sign_in_its_name(write):
    text = '@attribute dose_2%_15 numeric % a note\n@attribute class hierarchical a,a/b\n@data\n1.5,a/b % another\n'
    samples = read_source(write('a.arff', text), Layout())
    assert (samples.feature_names, samples.labels, samples.features.tolist()) == (('dose_2%_15',), [['a/b']], [[1.5]])
