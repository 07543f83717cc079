import pytest

from hcl_mm.formats.classes import read_classes
from hcl_mm.lexicon.concreteness import WordRating, rate_words
from hcl_mm.lexicon.norms import default_norms_path, read_norms
from tests import wordnet_support
from tools.benchmarks.concreteness import measure, sample_words

wordnet = wordnet_support.wordnet
# Made-up ratings.
NORMS = {'boat': 4.9, 'boots': 1.0, 'ice cream': 5.0, 'ice': 4.0, 'rock': 4.0, 'face': 3.0, 'cactus': 5.0, 'rapid': 1.0}


def test_rated_phrases_need_no_wordnet(monkeypatch):
    def refuse():
        pytest.fail('WordNet was loaded')

    monkeypatch.setattr('hcl_mm.lexicon.wordnet.load_wordnet', refuse)
    ratings = rate_words(['Ice_Cream', 'ice-cream', 'food/ice cream (cold)', '007', 'f-16', ''], NORMS)
    assert ratings == [WordRating(5.0, 'phrase', 'ice cream')] * 3 + [WordRating(3.0, 'neutral', '')] * 3


@pytest.mark.parametrize(
    ('name', 'expected'),
    [
        ('boats', (4.9, 'lemma', 'boat')),
        ('ice creams', (5.0, 'lemma', 'ice cream')),
        ('faces of rock', (3.5, 'words', 'face + rock')),
        ('rockface', (3.5, 'words', 'rock + face')),
        ('cactuz', (5.0, 'closest', 'cactus')),
        ('qzxv', (3.0, 'neutral', '')),
        ('猫', (3.0, 'neutral', '')),
    ],
)
def test_each_step(wordnet, name, expected):
    assert rate_words([name], NORMS) == [WordRating(*expected)]


def test_neighbours_pull_the_estimate(wordnet):
    high, low = (rate_words(['saguaro'], {'cactus': rating})[0] for rating in (5.0, 1.0))
    assert (high.method, high.matched) == ('neighbours', 'cactus')
    assert low.rating < rate_words(['saguaro'], None)[0].rating < high.rating


def test_a_plural_does_not_take_an_adjectives_rating(wordnet):
    assert rate_words(['rapids'], NORMS)[0].method == 'neighbours'


def test_wordnet_alone(wordnet):
    ratings = rate_words(['hammers', 'n01440764', 'zorblat dog', 'honesty', '007'], None)
    assert [rated.method for rated in ratings] == ['wordnet'] * 4 + ['neutral']
    assert [rated.matched for rated in ratings] == ['hammer', 'tench', 'dog', 'honesty', '']
    assert 1 <= ratings[3].rating < 3 < min(rated.rating for rated in ratings[:3]) <= 5


def test_corel5k_keywords(wordnet, real_data):
    norms = read_norms(real_data('concreteness') / default_norms_path().name)
    names = read_classes(real_data('corel5k') / 'labels' / 'words')
    ratings = dict(zip(names, rate_words(names, norms)))
    plurals = [name for name in names if name not in norms and name[:-1] in norms and name.endswith('s')]
    assert len(plurals) > 50
    assert [name for name in plurals if ratings[name].matched != name[:-1]] == ['rapids']
    expected = {'poppies': 'poppy', 'close-up': 'closeup', 'white-tailed': 'white + tailed'}
    assert {name: ratings[name].matched for name in expected} == expected


def test_hidden_nouns(wordnet, real_data):
    path = real_data('concreteness') / default_norms_path().name
    figures = measure(sample_words(path, 'Noun', 'report', 500), read_norms(path))
    assert figures['neighbours'] >= 0.75
    assert figures['structure'] >= 0.68
