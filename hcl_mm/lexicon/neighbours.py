"""Estimating a word's concreteness from WordNet, with or without the ratings of the words around it."""

from collections.abc import Iterator, Mapping, Sequence
from functools import cache
from statistics import fmean

from hcl_mm.lexicon.norms import HIGHEST, LOWEST
from hcl_mm.lexicon.wordnet import Synset, base_forms, hypernyms, is_physical, senses_of
from hcl_mm.lexicon.words import content_words, spellings, split_words

NEUTRAL = (LOWEST + HIGHEST) / 2

# The rating of a sense, by the file in which WordNet keeps it.
_TANGIBLE = 4.6
_PERCEIVED = 3.8
_MIXED = 3.0
_ABSTRACT = 2.2
_LEVELS = {
    **{f'noun.{name}': _TANGIBLE for name in ('animal', 'artifact', 'body', 'food', 'plant', 'object')},
    **{f'noun.{name}': _PERCEIVED for name in ('person', 'substance', 'location', 'shape', 'quantity')},
    **{f'noun.{name}': _MIXED for name in ('act', 'event', 'group', 'communication', 'time', 'possession')},
    **{f'noun.{name}': _MIXED for name in ('phenomenon', 'process')},
    **{f'verb.{name}': _PERCEIVED for name in ('body', 'contact', 'motion', 'weather')},
    **{f'verb.{name}': _MIXED for name in ('consumption', 'creation', 'competition', 'perception')},
}
_ABSTRACT_ENDINGS = ('ness', 'ity', 'ism', 'tion', 'sion', 'ance', 'ence', 'ancy', 'ency', 'ship', 'ment', 'logy')
_ENDING = 0.4  # what such an ending takes off
_GLOSS = 0.3  # the share of a sense's rating that comes from the words of its definition
# The weight of each kind of neighbour, beside 1 for the estimate without any.
_NEAR = 1.0
_CHILDREN = 0.5
_MOST_CHILDREN = 12
_INFLECTED = 0.2  # the weight of reading a word as an inflected verb or adjective, such as "building" as "build"

Senses = list[tuple[Synset, str, float]]


def word_senses(words: Sequence[str]) -> Senses:
    """A phrase's synsets in all parts of speech, each with the lemma found and a weight. The weights sum to 1."""
    if not words:
        return []
    for ending in dict.fromkeys([words[-1], *base_forms(words[-1], 'n')]):
        for spelling in spellings([*words[:-1], ending], '_'):
            senses = _counted_senses(spelling)
            if senses:
                total = sum(weight for _, _, weight in senses)
                return [(synset, form, weight / total) for synset, form, weight in senses]
    return []


def _counted_senses(spelling: str) -> Senses:
    """The senses of one spelling, weighted by how often each is used."""
    senses = []
    for pos in 'nvar':
        for form in base_forms(spelling, pos):
            for rank, (synset, lemma) in enumerate(senses_of(form, pos), 1):
                weight = lemma.count() + 1 / rank
                if form != spelling and pos != 'n':
                    weight *= _INFLECTED
                senses.append((synset, form, weight))
    return senses


def from_structure(senses: Senses) -> float:
    """The estimate that needs no ratings: what kinds of thing the senses are, and what their definitions speak of."""
    rating = 0.0
    for synset, form, weight in senses:
        word_levels = [level for level in map(_word_level, _definition(synset)) if level]
        sense_level = _level(synset)
        sense_rating = sense_level
        if word_levels:
            sense_rating += _GLOSS * (fmean(word_levels) - sense_level)
        rating += weight * sense_rating
        if sense_level < _TANGIBLE and form.endswith(_ABSTRACT_ENDINGS):
            rating -= weight * _ENDING
    return rating


def from_neighbours(senses: Senses, norms: Mapping[str, float]) -> tuple[float, list[str]] | None:
    """The estimate from rated neighbours, and those words, the weightiest first. None if there is none."""
    total = from_structure(senses)
    mass = 1.0
    used: dict[str, float] = {}
    for synset, form, weight in senses:
        for importance, words in _neighbours(synset, form):
            phrases = dict.fromkeys(word.lower().replace('_', ' ') for word in words)
            rated = [phrase for phrase in phrases if phrase in norms]
            for word in rated:
                share = weight * importance / (len(rated) + 1)  # a lone neighbour is weaker evidence
                total += share * norms[word]
                mass += share
                used[word] = used.get(word, 0) + share
    if not used:
        return None
    return total / mass, sorted(used, key=lambda word: (-used[word], word))


def _neighbours(synset: Synset, form: str) -> Iterator[tuple[float, list[str]]]:
    lemmas = [lemma for lemma in synset.lemmas() if lemma.name().lower() == form]
    related = [other for lemma in lemmas for other in lemma.derivationally_related_forms() + lemma.pertainyms()]
    related += [other for lemma in lemmas for other in lemma.antonyms()]
    parents = hypernyms(synset) + sorted(synset.similar_tos())[:_MOST_CHILDREN]
    yield _NEAR, [name for name in synset.lemma_names() if not name.isupper()]  # HI, for Hawaii, is no greeting
    yield _NEAR, sorted(lemma.name() for lemma in related)
    yield _NEAR, [name for parent in parents for name in parent.lemma_names()]
    yield _CHILDREN, [child.lemma_names()[0] for child in sorted(synset.hyponyms())[:_MOST_CHILDREN]]
    yield _NEAR, [next(iter(base_forms(word, 'n')), word) for word in _definition(synset)]


def _definition(synset: Synset) -> list[str]:
    return content_words(split_words(synset.definition()))


def _level(synset: Synset) -> float:
    if synset.lexname() == 'noun.Tops':
        return _PERCEIVED if is_physical(synset) else _ABSTRACT
    return _LEVELS.get(synset.lexname(), _ABSTRACT)


@cache
def _word_level(word: str) -> float | None:
    senses = word_senses([word])
    return sum(weight * _level(synset) for synset, _, weight in senses) if senses else None
