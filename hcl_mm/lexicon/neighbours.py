"""Estimating a word's concreteness from WordNet, with or without the ratings of the words around it."""

from collections.abc import Iterator, Mapping, Sequence
from functools import cache
from statistics import fmean

from hcl_mm.lexicon.norms import HIGHEST, LOWEST
from hcl_mm.lexicon.wordnet import Synset, base_forms, hypernyms, is_physical, senses_of
from hcl_mm.lexicon.words import content_words, spellings, split_words

NEUTRAL = (LOWEST + HIGHEST) / 2

# The rating of a sense, by the file in which WordNet keeps it.
_TANGIBLE, _PERCEIVED, _MIXED, _ABSTRACT = 4.6, 3.8, 3.0, 2.2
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
_NEAR, _CHILDREN = 1.0, 0.5
_MOST_CHILDREN = 12
_INFLECTED = 0.2  # the weight of reading a word as an inflected verb or adjective, such as "building" as "build"

Senses = list[tuple[Synset, str, float]]


def word_senses(words: Sequence[str]) -> Senses:
    """A phrase's synsets in all parts of speech, each with the lemma found and a weight. The weights sum to 1."""
    if not words:
        return []
    for ending in dict.fromkeys([words[-1], *base_forms(words[-1], 'n')]):
        for spelling in spellings([*words[:-1], ending], '_'):
            found = [
                (synset, form, (lemma.count() + 1 / rank) * (1 if form == spelling or pos == 'n' else _INFLECTED))
                for pos in 'nvar'
                for form in base_forms(spelling, pos)
                for rank, (synset, lemma) in enumerate(senses_of(form, pos), 1)
            ]
            if found:
                total = sum(weight for _, _, weight in found)
                return [(synset, form, weight / total) for synset, form, weight in found]
    return []


def from_structure(senses: Senses) -> float:
    """The estimate that needs no ratings: what kinds of thing the senses are, and what their definitions speak of."""
    rating = 0.0
    for synset, form, weight in senses:
        described = [level for word in _definition(synset) if (level := _word_level(word))]
        own = _level(synset)
        rating += weight * (own + _GLOSS * (fmean(described) - own) if described else own)
        rating -= weight * _ENDING * (own < _TANGIBLE and form.endswith(_ABSTRACT_ENDINGS))
    return rating


def from_neighbours(senses: Senses, norms: Mapping[str, float]) -> tuple[float, list[str]] | None:
    """The estimate from rated neighbours, and those words, the weightiest first. None if there is none."""
    total, mass = from_structure(senses), 1.0
    used: dict[str, float] = {}
    for synset, form, weight in senses:
        for importance, words in _neighbours(synset, form):
            rated = [word for word in dict.fromkeys(word.lower().replace('_', ' ') for word in words) if word in norms]
            for word in rated:
                share = weight * importance / (len(rated) + 1)  # a lone neighbour is weaker evidence
                total += share * norms[word]
                mass += share
                used[word] = used.get(word, 0) + share
    return (total / mass, sorted(used, key=lambda word: (-used[word], word))) if used else None


def _neighbours(synset: Synset, form: str) -> Iterator[tuple[float, list[str]]]:
    own = [lemma for lemma in synset.lemmas() if lemma.name().lower() == form]
    related = [other for lemma in own for other in lemma.derivationally_related_forms() + lemma.pertainyms()]
    related += [other for lemma in own for other in lemma.antonyms()]
    above = hypernyms(synset) + sorted(synset.similar_tos())[:_MOST_CHILDREN]
    yield _NEAR, [name for name in synset.lemma_names() if not name.isupper()]  # HI, for Hawaii, is no greeting
    yield _NEAR, sorted(lemma.name() for lemma in related)
    yield _NEAR, [name for parent in above for name in parent.lemma_names()]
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
