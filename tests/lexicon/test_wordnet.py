import zipfile

import pytest

from hcl_mm.errors import HclError
from hcl_mm.io.download import checksum
from hcl_mm.lexicon import wordnet as module
from hcl_mm.lexicon.wordnet import base_forms, find_wordnet, imagenet_table, load_wordnet, synset_of_id
from hcl_mm.lexicon.words import content_words, split_compound, split_words
from tests import wordnet_support

wordnet = wordnet_support.wordnet

TINY = {
    'data.noun': '00000000 05 n 01 dog 0 000 | a pet\n',
    'index.noun': 'dog n 1 0 1 0 00000000\n',
    **dict.fromkeys(['data.adj', 'index.adj', 'index.adv', 'index.verb'], ''),
    **dict.fromkeys(['adj.exc', 'adv.exc', 'noun.exc', 'verb.exc'], ''),
}
load_afresh = load_wordnet.__wrapped__


@pytest.fixture
def bare(tmp_path, monkeypatch):
    """A machine with no WordNet, whose download address is a local folder with a tiny one."""
    with zipfile.ZipFile(tmp_path / 'served.zip', 'w') as archive:
        for name, text in TINY.items():
            archive.writestr(f'wordnet/{name}', text)
    monkeypatch.setattr('nltk.data.path', [str(tmp_path / 'nltk_data')])
    monkeypatch.setattr(module, 'DEBIAN_FOLDER', tmp_path / 'debian')
    monkeypatch.setattr(module, 'WORDNET_CHECKSUM', checksum(tmp_path / 'served.zip'))
    with wordnet_support.serving(tmp_path) as address:
        monkeypatch.setattr(module, 'WORDNET_URL', f'{address}/served.zip')
        yield tmp_path


def test_a_missing_wordnet_is_downloaded_once(bare):
    assert find_wordnet() is None
    assert load_afresh().synset('dog.n.01').definition() == 'a pet'
    (bare / 'served.zip').unlink()
    assert load_afresh().synsets('dogs', 'n')[0].name() == 'dog.n.01'


def test_a_failed_download_names_the_cures(bare):
    (bare / 'served.zip').unlink()
    with pytest.raises(HclError, match=r'WordNet is not installed.*save it as .*wordnet.zip.*apt install wordnet-base'):
        load_afresh()
    assert find_wordnet() is None


def test_debians_folder_needs_no_lexnames_and_comes_after_nltks(bare, write):
    for name, text in TINY.items():
        write(f'debian/{name}', text)
    assert load_afresh().synset('dog.n.01').lexname() == 'noun.animal'
    for name, text in TINY.items():
        write(f'nltk_data/corpora/wordnet/{name}', text.replace('pet', 'pal'))
    assert load_afresh().synset('dog.n.01').definition() == 'a pal'


@pytest.mark.parametrize('name', ['nltk_data/corpora/wordnet.zip', 'debian/data.noun'])
def test_a_damaged_wordnet_is_named(bare, write, name):
    write(name, 'cut off')
    with pytest.raises(HclError, match='is not a readable WordNet'):
        load_afresh()


@pytest.mark.parametrize(
    ('synset', 'file'),
    [('entity.n.01', 'noun.Tops'), ('day.n.01', 'noun.time'), ('rain.v.01', 'verb.weather'), ('good.a.01', 'adj.all')],
)
def test_lexicographer_files(wordnet, synset, file):
    assert wordnet.synset(synset).lexname() == file


def check_ids(ids):
    for identifier in ids:
        synset = synset_of_id(identifier)
        assert ', '.join(synset.lemma_names()).replace('_', ' ') == imagenet_table('synset_to_lemma')[identifier]
        assert synset.definition()[:40] in imagenet_table('synset_to_definition')[identifier]


def test_all_imagenet_ids_have_timms_words_and_definitions(wordnet):
    assert len(imagenet_table('synsets')) == 1000
    check_ids(imagenet_table('synsets'))
    assert synset_of_id('n00000001') is None
    assert synset_of_id('n99999999') is None


def test_ids_resolve_where_offsets_have_moved(wordnet, monkeypatch):
    """Each id is swapped for another synset's offset, as if the database had been rebuilt."""
    ids = list(imagenet_table('synsets'))
    expected = [synset_of_id(identifier) for identifier in ids]
    moved = ids[1:] + ['n00000001']
    tables = {
        name: {new: imagenet_table(name)[old] for old, new in zip(ids, moved)}
        for name in ('synset_to_lemma', 'synset_to_definition')
    }
    monkeypatch.setattr(module, 'imagenet_table', tables.get)
    assert [synset_of_id(identifier) for identifier in moved] == expected


@pytest.mark.parametrize(('word', 'lemma'), [('leaves', 'leaf'), ('boss', 'boss'), ('gas', 'gas'), ('mice', 'mouse')])
def test_base_forms(wordnet, word, lemma):
    assert base_forms(word, 'n')[0] == lemma


def test_names_are_split_into_words():
    assert split_words('Café_tables') == split_words('CafeTables') == ['cafe', 'tables']
    assert content_words(split_words('bird of prey, F-16')) == ['bird', 'prey']
    assert split_compound('tenniscourt', {'tennis', 'court'}.__contains__) == ['tennis', 'court']
