"""Each reader gives the same result however a file was saved, and data or our own error if it is damaged."""

import csv
import gzip
import io
import json
import random
import warnings

import numpy as np
import openpyxl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from hcl_mm import HclError, Hierarchy
from hcl_mm.formats.annotations.layout import Layout
from hcl_mm.formats.annotations.lists import read_index_list
from hcl_mm.formats.annotations.tables import read_labels
from hcl_mm.formats.classes import read_classes
from hcl_mm.formats.features.arff import read_arff
from hcl_mm.formats.features.npz import read_features
from hcl_mm.formats.features.rows import read_feature_rows
from hcl_mm.formats.per_class import read_per_class
from hcl_mm.formats.scores import read_scores
from hcl_mm.formats.tools.coco import read_coco
from hcl_mm.io import limits, table_files
from hcl_mm.io.text import read_text
from hcl_mm.leaderboard.spec import read_spec
from tests.formats.test_arff import HEADER, ROWS
from tests.hierarchy.test_hierarchy import SAME_TREE

ODD = ['NA', 'null', 'no', '007', '1.0', 'a/b', 'Müller']


def read_label_table(path, known=()):
    return read_labels(path, Layout(blank_names='none'), known)


def labels_of(path):
    samples = read_label_table(path)
    return dict(zip(samples.ids, samples.labels))


def scores_of(path):
    scores = read_scores(path)
    return scores.ids, scores.classes, scores.values.tolist()


# The header cells whose case may change, the rows, the reader, and its right result.
TABLES = {
    'taxonomy': (
        2,
        [['parent', 'child'], *(['top', name] for name in ODD), ['NA', 'x']],
        lambda path: Hierarchy.from_file(path).names,
        (*ODD, 'x'),
    ),
    'labels': (
        2,
        [['id', 'labels'], ['01', 'NA|007'], ['2', ''], ['3', 'Müller']],
        labels_of,
        {'01': ['NA', '007'], '2': [], '3': ['Müller']},
    ),
    'matrix': (
        1,
        [['image', 'no', 'Müller'], ['a', 1, 0], ['b', 1, 1]],
        labels_of,
        {'a': ['no'], 'b': ['no', 'Müller']},
    ),
    'scores': (
        1,
        [['id', '1.0', 'Müller'], ['a', 0.25, 1.5e-07], ['b', 1, 0.5]],
        scores_of,
        (['a', 'b'], ('1.0', 'Müller'), [[0.25, 1.5e-07], [1, 0.5]]),
    ),
    'classes': (1, [['name'], *([name] for name in ODD)], read_classes, tuple(ODD)),
}


def as_text(rows, delimiter=',', end='\n'):
    out = io.StringIO()
    csv.writer(out, delimiter=delimiter, lineterminator=end).writerows(rows)
    return out.getvalue()


def as_xlsx(rows):
    book, out = openpyxl.Workbook(), io.BytesIO()
    for row in rows:
        book.active.append(row)
    book.save(out)
    return out.getvalue()


def decimal_commas(rows):
    return [[str(cell).replace('.', ',') if isinstance(cell, float) else cell for cell in row] for row in rows]


SAVED = {
    'plain.csv': lambda rows, _: as_text(rows),
    'bom.csv': lambda rows, _: as_text(rows).encode('utf-8-sig'),
    'utf16.csv': lambda rows, _: as_text(rows, '\t', '\r\n').encode('utf-16'),
    'utf16le.csv': lambda rows, _: as_text(rows).encode('utf-16-le'),
    'cp1252.csv': lambda rows, _: as_text(rows, ';', '\r\n').encode('cp1252'),
    'decomposed.csv': lambda rows, _: as_text(rows).replace('ü', 'u\u0308'),
    'decimal.csv': lambda rows, _: as_text(decimal_commas(rows), ';'),
    'quoted_decimal.csv': lambda rows, _: as_text(decimal_commas(rows)),
    'sep.csv': lambda rows, _: 'sep=;\n' + as_text(rows, ';'),
    'title.csv': lambda rows, _: as_text([['Exported in May'], [], *rows]),
    'gaps.csv': lambda rows, _: as_text([part for row in rows for part in (row + [''], [''] * len(row))]),
    'spaces.csv': lambda rows, _: as_text([[f' {cell} ' for cell in row] for row in rows]),
    'case.csv': lambda rows, fixed: as_text([[cell.upper() for cell in rows[0][:fixed]] + rows[0][fixed:], *rows[1:]]),
    'packed.csv.gz': lambda rows, _: gzip.compress(as_text(rows).encode()),
    'sheet.xlsx': lambda rows, _: as_xlsx([['Exported in May'], [], *rows]),
}


@pytest.mark.parametrize('saved', SAVED)
@pytest.mark.parametrize('table', TABLES)
def test_the_result_does_not_depend_on_how_the_file_was_saved(write, table, saved):
    fixed, rows, reader, expected = TABLES[table]
    assert reader(write(saved, SAVED[saved](rows, fixed))) == expected


@pytest.mark.parametrize('cell', ['a|b', 'a;b', 'a,b', '"a, b"', "\"['a', 'b']\"", 'a|b|a'])
def test_the_ways_to_list_labels(write, cell):
    assert labels_of(write('a.csv', f'id,labels\n1,{cell}\n2,b\n3,a\n'))['1'] == ['a', 'b']


def test_a_known_name_is_not_split_at_its_comma(write):
    assert read_label_table(write('a.csv', 'id,label\n1,"puma, cougar"\n'), {'puma, cougar'}).labels == [
        ['puma, cougar']
    ]
    assert read_classes(write('a.txt', 'puma, cougar\nlabel\n')) == ('puma, cougar', 'label')


@pytest.mark.parametrize(
    ('reader', 'content', 'message'),
    [
        (labels_of, 'id,labels\n1,a\n1,b\n', "line 3: the id '1' repeats"),
        (labels_of, 'id,labels\n1,a\n,b\n', 'line 3: the id is missing'),
        (labels_of, 'id,labels\n1,0 1 0\n2,1 0 0\n', '0/1 rows'),
        (labels_of, 'a.jpg,0,1\nb.jpg,1,0\n', 'no header'),
        (labels_of, 'id,a,b\n1,0,2\n', 'not certain which columns'),
        (scores_of, 'id,a,b\n1,0.5,NaN\n', "line 2, column 'b': 'NaN' is not a finite number"),
        (scores_of, 'id,a,b\n1,0,5,0,25\n', 'decimal commas'),
        (scores_of, 'id,a,a\n1,0,1\n', "repeats 'a'"),
        (scores_of, 'a,b\n0.5,1\n', 'no id column'),
        (read_classes, 'a\nb\na\n', "'a' repeat"),
        (read_classes, b'\x89PNG\r\n\0\0\0\rIHDR' * 3, 'not a text file'),
        (read_classes, gzip.compress(b'a\nb\n', mtime=0)[:-6], 'cut-off gzip'),
    ],
)
def test_bad_tables_are_refused_with_the_place(write, reader, content, message):
    with pytest.raises(HclError, match=f'a.csv.*{message}'):
        reader(write('a.csv', content))


def test_limits_on_lines_and_unpacked_size(write, monkeypatch):
    monkeypatch.setattr(limits, 'MAX_LINE_BYTES', 1 << 20)
    with pytest.raises(HclError, match='line of over 1 MB'):
        read_text(write('long.gz', gzip.compress(b'x' * (3 << 20))))
    monkeypatch.setenv('HCL_MM_MAX_UNPACKED_GB', '0.000001')
    for name, content in (('bomb.csv.gz', gzip.compress(b'x\n' * 10_000)), ('bomb.xlsx', as_xlsx([['a']]))):
        with pytest.raises(HclError, match='raise HCL_MM_MAX_UNPACKED_GB'):
            read_classes(write(name, content))


@pytest.mark.parametrize(
    ('arrays', 'message'),
    [
        (dict(labels=np.array([{}, {}])), 'Python objects'),
        (dict(labels=np.array([[0, 2], [1, 0]])), r'labels\[0, 1\] is 2'),
        (dict(labels=np.array([0, 2]), classes=['a', 'b']), 'index "classes"'),
        (dict(labels=np.array([0, 1, 1])), '2 rows'),
        (dict(labels=np.array([0, 1]), format='hcl_mm/features', version=2), 'version 2'),
    ],
)
def test_bad_arrays_are_refused(tmp_path, arrays, message):
    np.savez(tmp_path / 'a.npz', features=np.zeros((2, 3)), **arrays)
    with pytest.raises(HclError, match=f'a.npz.*{message}'):
        read_features(tmp_path / 'a.npz')


COCO = {
    'images': [{'id': 1, 'file_name': 'a.jpg'}],
    'annotations': [{'image_id': 1, 'category_id': 2}],
    'categories': [{'id': 2, 'name': 'cat', 'supercategory': 'animal'}],
}
SPEC = 'seeds: [0, 1]\ndatasets:\n  a: {config: a.py}\nmethods:\n  b: {grid: {lr: [1e-3]}}\n'
SPEC += 'published:\n- {method: c, dataset: a, source: d, metrics: {e: 1}}\n'
PARSERS = [(name, text, Hierarchy.from_file) for name, text in SAME_TREE.items()]
PARSERS += [(f'{name}.csv', as_text(rows), reader) for name, (_, rows, reader, _) in TABLES.items()]
PARSERS += [(f'{name}.arff', HEADER + rows, read_arff) for name, rows in ROWS.items()]
PARSERS += [
    ('numbers.arff', SAME_TREE['header.arff'] + '1,animal\n?,vehicle/car\n', read_arff),
    ('list.txt', 'a b.mp4 0 1\nc.mp4 2\n', lambda path: read_index_list(path, 'xyz')),
    ('coco.json', json.dumps(COCO), lambda path: read_coco(path, '.')),
    ('categories.json', json.dumps(COCO), Hierarchy.from_file),
    ('rows.csv', 'id,a,b\nx,1,?\n', lambda path: read_feature_rows(path, ['b', 'a'])),
    ('ap.csv', 'name,ap,auc\nx,1,\n', read_per_class),
    ('spec.yaml', SPEC, read_spec),
]
PIECES = [*',;\t\n"\'{}[]@/?:%&*-# \\>|0\0', '\n\n', 'id', 'parent', 'null', '1e999', '9' * 30, '\ufeff', '²', '!!x']


@pytest.mark.parametrize(('name', 'text', 'reader'), PARSERS, ids=[parser[0] for parser in PARSERS])
def test_damaged_text_gives_data_or_our_own_error(write, name, text, reader):
    reader(write(name, text))
    rng, refused = random.Random(name), 0
    for _ in range(300):
        damaged = text
        for _ in range(rng.randint(1, 4)):
            start = rng.randrange(len(damaged) + 1)
            damaged = (
                damaged[:start] + rng.choice(PIECES + [''] * 10) + damaged[start + rng.choice([0, 0, 1, 5, 999]) :]
            )
        try:
            with warnings.catch_warnings(action='ignore'):
                reader(write(name, damaged))
        except HclError as error:
            assert name in str(error), damaged
            refused += 1
    assert 0 < refused < 300


@pytest.mark.parametrize('name', ['château', 'ñandú', 'Å', 'Men’s', '5 €', 'maçã'])
def test_short_western_files_are_not_taken_for_another_code_page(write, name):
    assert read_classes(write('a.txt', f'{name}\n'.encode('cp1252'))) == (name,)


def test_another_code_page_can_be_named(write, cli):
    path = write('a.txt', 'зверь/кошка\n'.encode('cp1251'))
    assert Hierarchy.from_file(path, encoding='cp1251').labels == ('зверь', 'кошка')
    assert "no text encoding 'klingon'" in cli('hierarchy', 'show', path, '--encoding', 'klingon', status=2)
    assert 'not a text file in utf-8' in cli('hierarchy', 'show', path, '--encoding', 'utf-8', status=2)


@pytest.mark.parametrize(
    ('texts', 'values'),
    [
        (['1,250', '2.5'], [1250, 2.5]),
        (['1,250', '2,5'], [1.25, 2.5]),
        (['1.250', '2,5'], [1250, 2.5]),
        (['1.250', '2'], [1.25, 2]),
        (['1,250', '0,125'], [1.25, 0.125]),
        (['1,250,000', '1,250'], [1_250_000, 1250]),
        (['1.250,5', '1\u202f250,5', '\u22122,5'], [1250.5, 1250.5, -2.5]),
        (['1,250', '2'], None),
        (['1,250', '2.5', '2,5'], None),
    ],
)
def test_a_comma_means_what_the_other_numbers_show(write, texts, values):
    path = write('a.tsv', 'id\ta\n' + ''.join(f'{n}\t{cell}\n' for n, cell in enumerate(texts)))
    if values is None:
        with pytest.raises(HclError, match="line 2, column 'a': '1,250' could be 1.250 or 1250"):
            read_scores(path)
    else:
        assert read_scores(path).values[:, 0].tolist() == values


@given(st.lists(st.lists(st.text('a1é",\n', min_size=1, max_size=4), min_size=2, max_size=2), min_size=1, max_size=5))
def test_any_valid_csv_gives_its_cells_and_their_lines(rows):
    parsed = list(table_files._csv_rows(as_text(rows), ',', 'a.csv'))
    assert [row for _, row in parsed] == rows
    assert parsed[-1][0] == 1 + as_text(rows[:-1]).count('\n')
