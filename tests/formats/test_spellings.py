"""A no-break space or a curly apostrophe makes no second class, site or node. All the content is invented."""

import pandas
import pytest

from hcl_mm.formats.annotations.layout import Layout
from hcl_mm.formats.sources import read_source

LABELS = "image,label\na.jpg,Smith's elm\nb.jpg,{}\nc.jpg,red oak\n"
PLAIN = "Smith's elm"
SPELLINGS = ['Smith’s elm', "Smith's\xa0elm"]


@pytest.mark.parametrize('spelling', SPELLINGS)
def test_a_label_finds_the_node_of_the_plain_spelling(write, cli, spelling):
    tree = write('tree.txt', f'tall/{PLAIN}\ntall/red oak\nlow/box\n')
    facts = cli('inspect', write('a.csv', LABELS.format(spelling)), '--hierarchy', tree, '--json')
    assert facts['classes'] == 2


@pytest.mark.parametrize('spelling', SPELLINGS)
def test_a_label_finds_the_listed_class(write, cli, spelling):
    names = write('names.txt', f'{PLAIN}\nred oak\n')
    assert cli('inspect', write('a.csv', LABELS.format(spelling)), '--classes', names, '--json')['classes'] == 2


@pytest.mark.parametrize('flags', [[], ['--label-columns', 'label']])
def test_without_a_taxonomy_they_are_one_class_or_are_refused(write, cli, flags):
    assert cli('inspect', write('a.csv', LABELS.format(SPELLINGS[1])), *flags, '--json')['classes'] == 2
    assert SPELLINGS[0] in cli('inspect', write('a.csv', LABELS.format(SPELLINGS[0])), *flags, status=2)


def test_a_table_of_photos_has_one_site_and_finds_a_file_with_such_a_space(write):
    files = [str(write(name, '')) for name in ('a\xa01.jpg', 'b.jpg')]
    photos = read_source(
        write('a.csv', 'file,site\na\xa01.jpg,north\xa0reef\nb.jpg,north reef\n'), Layout(), needs_labels=False
    )
    assert (photos.files, photos.columns['site']) == (files, ['north reef'] * 2)


def test_a_dataframes_missing_values_are_blank(write):
    files = [str(write(name, '')) for name in ('a.jpg', 'b.jpg')]
    frame = pandas.DataFrame({'file': files, 'label': ['elm', None]}).convert_dtypes()
    assert read_source(frame, Layout(), needs_labels=False).columns['label'] == ['elm', '']
