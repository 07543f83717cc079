"""Rating how concrete class names are."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from statistics import fmean

from rapidfuzz import fuzz, process

from hcl_mm.lexicon.neighbours import NEUTRAL, Senses, from_neighbours, from_structure, word_senses
from hcl_mm.lexicon.wordnet import base_forms, is_mostly_adjective, synset_of_id
from hcl_mm.lexicon.words import IMAGENET_ID, content_words, spellings, split_compound, split_words

_LEAST_LIKENESS = 80  # percent; a string less alike than this says nothing about the name
_SHOWN_NEIGHBOURS = 3


@dataclass(frozen=True)
class WordRating:
    """A name's concreteness, and where it came from.

    Attributes:
        rating: From 1 (abstract) to 5 (concrete).
        method: ``phrase``, ``lemma``, ``words``, ``neighbours`` or ``closest`` with the norms; ``wordnet`` without
            them; ``neutral`` for a name with no usable word.
        matched: The words that gave the rating; empty for ``neutral``.
    """

    rating: float
    method: str
    matched: str


def rate_words(names: Sequence[str], norms: Mapping[str, float] | None) -> list[WordRating]:
    """Rate each name by the first that works: the phrase, its lemma, its words, rated neighbours, the closest string.

    Args:
        names: Class names or ImageNet ids. A path is rated by its last part.
        norms: Ratings by lower-case word, as ``read_norms`` gives. None estimates from WordNet alone.
    """
    return [_rate(name, norms) or WordRating(NEUTRAL, 'neutral', '') for name in names]


def _rate(name: str, norms: Mapping[str, float] | None) -> WordRating | None:
    if norms is not None and name.lower() in norms:
        return WordRating(norms[name.lower()], 'phrase', name.lower())
    identifier = IMAGENET_ID.match(name)
    synset = synset_of_id(identifier[0]) if identifier else None
    if synset:
        if norms is None:
            return _estimate([(synset, synset.lemma_names()[0].lower(), 1.0)])
        name = synset.lemma_names()[0]
    # A remark in brackets tells senses apart, and is no part of the phrase.
    last = name.rstrip('/ ').rpartition('/')[2]
    words = split_words(re.sub(r'\([^()]*\)', ' ', last)) or split_words(last)
    if not content_words(words):
        return None
    if norms is None:
        return _by_wordnet(words)
    return (
        _look_up(words, norms) or _by_words(words, norms) or _by_neighbours(words, norms) or _by_spelling(words, norms)
    )


def _look_up(words: Sequence[str], norms: Mapping[str, float]) -> WordRating | None:
    for phrase in spellings(words, ' '):
        if phrase in norms:
            return WordRating(norms[phrase], 'phrase', phrase)
    parts_of_speech = 'nva' if len(words) == 1 else 'n'
    for pos in parts_of_speech:
        for ending in base_forms(words[-1].removesuffix("'s"), pos):
            if pos == 'n' and len(words) == 1 and is_mostly_adjective(ending):
                continue  # the rating of "rapid" is the adjective's, and says nothing of rapids
            for phrase in spellings([*words[:-1], ending], ' '):
                if phrase in norms:
                    return WordRating(norms[phrase], 'lemma', phrase)
    return None


def _by_words(words: Sequence[str], norms: Mapping[str, float]) -> WordRating | None:
    if len(words) == 1:
        if word_senses(words):  # a word of its own: a carpet is no car pet
            return None
        words = split_compound(words[0], lambda part: _look_up([part], norms))
        if whole := _look_up(words, norms):
            return whole
    parts = [_look_up([word], norms) for word in content_words(words)]
    if any(parts) and not all(parts):
        parts = [part or _by_neighbours([word], norms) for word, part in zip(content_words(words), parts)]
    return _joined(parts, 'words')


def _by_neighbours(words: Sequence[str], norms: Mapping[str, float]) -> WordRating | None:
    senses = word_senses(words)
    if not senses:
        parts = content_words(words) if len(words) > 1 else []
        return _joined([_by_neighbours([word], norms) for word in parts], 'neighbours')
    estimate = from_neighbours(senses, norms)
    if estimate is None:
        return _estimate(senses)
    rating, neighbours = estimate
    return WordRating(rating, 'neighbours', ', '.join(neighbours[:_SHOWN_NEIGHBOURS]))


def _by_spelling(words: Sequence[str], norms: Mapping[str, float]) -> WordRating | None:
    phrase = ' '.join(content_words(words))
    match = process.extractOne(phrase, list(norms), scorer=fuzz.ratio, score_cutoff=_LEAST_LIKENESS)
    if not match:
        return None
    closest = match[0]
    return WordRating(norms[closest], 'closest', closest)


def _by_wordnet(words: Sequence[str]) -> WordRating | None:
    if whole := _estimate(word_senses(words)):
        return whole
    if len(words) == 1:
        words = split_compound(words[0], lambda part: word_senses([part]))
    return _joined([_estimate(word_senses([word])) for word in content_words(words)], 'wordnet')


def _estimate(senses: Senses) -> WordRating | None:
    if not senses:
        return None
    _, form, _ = max(senses, key=lambda sense: sense[2])
    return WordRating(from_structure(senses), 'wordnet', form.replace('_', ' '))


def _joined(parts: Sequence[WordRating | None], method: str) -> WordRating | None:
    rated = [part for part in parts if part]
    if not rated:
        return None
    return WordRating(fmean(part.rating for part in rated), method, ' + '.join(part.matched for part in rated))
