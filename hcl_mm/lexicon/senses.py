"""Choosing the WordNet sense of each class name, with the other classes as context."""

import math
import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from hcl_mm.errors import HclError, quote
from hcl_mm.lexicon.wordnet import (
    Synset,
    ancestors,
    base_forms,
    is_physical,
    load_wordnet,
    senses_of,
    synset_of_id,
)
from hcl_mm.lexicon.words import IMAGENET_ID, content_words, spellings, split_compound, split_words

_SYNSET_NAME = re.compile(r'\S+\.[nvasr]\.\d{1,3}')
_LINKS = ('of', 'with', 'in', 'on', 'for', 'at', 'without')
_LONGEST_PHRASE = 8

# A sense's score before context, in natural logarithms.
_RANK = 0.7  # times the log of its rank among the word's senses
_COUNT = 0.3  # times the log of its count in WordNet's tagged texts
_FIRST_LEMMA = 0.7  # the word is the synset's main name
_PHYSICAL = 1.5  # classes are mostly things that can be seen
_PROPER = 1.5  # against a proper name or a trade mark
_DERIVED = 2.0  # against a fur, a wood or a person that is called after an animal or a plant
_COMMON = 5  # a person sense with this count is a meaning of its own
_HINT = 4.0  # a word in brackets describes it
# Context.
_SMOOTH = 100  # added to each ancestor's size, so that one close neighbour does not decide alone
_ROUNDS = 6
_SURE = 0.75  # a choice with a smaller share of the belief is doubtful


@dataclass(frozen=True)
class Sense:
    """How a class name was read.

    Attributes:
        name: The class name, as given.
        synset: A name such as ``seal.n.09``; None if WordNet has nothing for the class.
        definition: WordNet's definition of it.
        doubtful: Another sense came close, a proper name won over other senses, or WordNet lacks the name.
        alternatives: The other ``(synset, definition)`` pairs, likeliest first.
    """

    name: str
    synset: str | None
    definition: str
    doubtful: bool
    alternatives: tuple[tuple[str, str], ...] = ()


@dataclass(frozen=True)
class Candidates:
    """The synsets that a name could mean, with their scores. If ``is_kind``, only its head word was found."""

    scores: dict[Synset, float]
    is_kind: bool = False


def choose_senses(classes: Sequence[str], overrides: Mapping[str, str]) -> list[tuple[Sense, Synset | None, bool]]:
    """For each class: its sense, that synset, and whether the class is only a kind of that synset.

    Args:
        classes: English names, synset names or ImageNet ids.
        overrides: For some classes, the synset to use.
    """
    readings = [_read(name, overrides.get(name)) for name in classes]
    chosen: list[tuple[Sense, Synset | None, bool]] = []
    for name, reading, belief in zip(classes, readings, _beliefs(readings)):
        if not belief:
            chosen.append((Sense(name, None, '', True), None, False))
            continue
        best, *others = sorted(belief, key=lambda synset: -round(belief[synset], 9))
        doubtful = reading.is_kind or belief[best] < _SURE or bool(others and best.instance_hypernyms())
        alternatives = tuple((other.name(), other.definition()) for other in others)
        chosen.append((Sense(name, best.name(), best.definition(), doubtful, alternatives), best, reading.is_kind))
    return chosen


def _beliefs(readings: Sequence[Candidates]) -> list[dict[Synset, float]]:
    """Each name's probabilities over its senses, given those of the other names.

    Every other class spreads a unit of mass evenly over its ancestors, and each ancestor spreads its share evenly
    over the synsets that it covers. A sense is as likely as the mass that reaches it, so sharing "aquatic mammal"
    counts for far more than sharing "object".
    """
    beliefs = [_softmax(reading.scores) for reading in readings]
    if all(len(belief) < 2 for belief in beliefs):
        return beliefs
    sizes = load_wordnet().noun_sizes
    floor = 1 / len(sizes)
    shares = [_spread(belief) for belief in beliefs]
    total: dict[int, float] = defaultdict(float)
    for share in shares:
        for node, mass in share.items():
            total[node] += mass
    open_names = [index for index, belief in enumerate(beliefs) if len(belief) > 1]
    open_names.sort(key=lambda index: sorted(beliefs[index]))  # so that class order does not count
    for index in open_names * _ROUNDS:
        for node, mass in shares[index].items():
            total[node] -= mass
        scores = {}
        for synset, prior in readings[index].scores.items():
            # The synset itself is left out: two classes seldom mean the same thing.
            ancestor_offsets = [node.offset() for node in ancestors(synset) if node != synset]
            density = math.fsum(max(total[node], 0) / (sizes[node] + _SMOOTH) for node in ancestor_offsets)
            scores[synset] = prior + math.log(floor + density)
        beliefs[index] = _softmax(scores)
        shares[index] = _spread(beliefs[index])
        for node, mass in shares[index].items():
            total[node] += mass
    return beliefs


def _spread(belief: Mapping[Synset, float]) -> dict[int, float]:
    share: dict[int, float] = defaultdict(float)
    for synset, probability in belief.items():
        for node in ancestors(synset):
            share[node.offset()] += probability / len(ancestors(synset))
    return share


def _softmax(scores: Mapping[Synset, float]) -> dict[Synset, float]:
    total = sum(map(math.exp, scores.values()))
    return {synset: math.exp(score) / total for synset, score in scores.items()}


def _read(name: str, override: str | None) -> Candidates:
    if override is not None:
        return Candidates({_named_synset(override.strip(), name): 0.0})
    if IMAGENET_ID.match(name) or _SYNSET_NAME.fullmatch(name):
        return Candidates({_named_synset(name, name): 0.0})
    reading = _read_text(name)
    hints = {form for text in re.findall(r'\(([^()]*)\)', name) for form in _noun_forms(text)}
    if not hints:
        return reading
    scores = dict(reading.scores)
    for synset in scores:
        if hints & _described_by(synset):
            scores[synset] += _HINT
    return Candidates(scores, reading.is_kind)


def _read_text(name: str) -> Candidates:
    whole = _lemma(name.lower().replace(' ', '_')) or _phrase(split_words(name))
    if whole:
        return Candidates(whole)
    # Without a remark in brackets, the folders of a path, and a leading number as in 001.Black_footed_Albatross.
    bare = re.sub(r'\([^()]*\)', ' ', name)
    bare = bare.rstrip('/ ').rpartition('/')[2]
    bare = re.sub(r'^\d+[\W_]+', '', bare)
    synonyms = [words for words in map(split_words, re.split('[,;]', bare)) if words]
    synonym_scores = [scores for scores in map(_phrase, synonyms) if scores]
    if synonym_scores:
        votes = {synset: sum(synset in scores for scores in synonym_scores) for synset in synonym_scores[0]}
        most_votes = max(votes.values())
        return Candidates({synset: score for synset, score in synonym_scores[0].items() if votes[synset] == most_votes})
    return _read_parts(synonyms[0]) if synonyms else Candidates({})


def _read_parts(words: list[str]) -> Candidates:
    if len(words) == 1:
        words = split_compound(words[0], lambda part: any(base_forms(part, pos) for pos in 'na'))
        if whole := _phrase(words):
            return Candidates(whole)
        # Short parts turn up by chance in words that are no compounds.
        if min(map(len, words)) < 4:
            return Candidates({})
    end = next((index for index, word in enumerate(words) if index and word in _LINKS), len(words))
    words = [word for word in words[:end] if content_words([word])][-_LONGEST_PHRASE:]
    for start in range(len(words)):
        if head := _phrase(words[start:]):
            # "maple tree" is that sense of maple which is a tree.
            narrow = {
                synset: score for synset, score in _phrase(words[:start]).items() if head.keys() & ancestors(synset)
            }
            return Candidates(narrow) if narrow else Candidates(head, is_kind=True)
    return Candidates({})


def _phrase(words: Sequence[str]) -> dict[Synset, float]:
    if not words or len(words) > _LONGEST_PHRASE or ''.join(words).isdigit():
        return {}
    for ending in dict.fromkeys([words[-1], *base_forms(words[-1], 'n')]):
        for spelling in spellings([*words[:-1], ending], '_'):
            if scores := _lemma(spelling):
                return scores
    return {}


def _lemma(text: str) -> dict[Synset, float]:
    scores: dict[Synset, float] = {}
    if text.isdigit():
        return scores
    for form in base_forms(text, 'n'):
        senses = senses_of(form, 'n')
        is_alive = any(synset.lexname() in ('noun.animal', 'noun.plant') for synset, _ in senses)
        for rank, (synset, lemma) in enumerate(senses, 1):
            is_proper = bool(synset.instance_hypernyms()) or lemma.name() != form
            is_nickname = synset.lexname() == 'noun.person' and lemma.count() < _COMMON
            is_derived = is_nickname or synset.lexname() == 'noun.substance'
            score = _COUNT * math.log1p(lemma.count()) - _RANK * math.log(rank)
            if synset.lemma_names()[0].lower() == form:
                score += _FIRST_LEMMA
            if is_physical(synset):
                score += _PHYSICAL
            if is_proper:
                score -= _PROPER
            if is_alive and is_derived:
                score -= _DERIVED
            scores.setdefault(synset, score)
    return scores


def _noun_forms(text: str) -> set[str]:
    return {form for word in content_words(split_words(text)) for form in [word, *base_forms(word, 'n')]}


def _described_by(synset: Synset) -> set[str]:
    names = [name for node in ancestors(synset) for name in node.lemma_names()]
    return _noun_forms(' '.join([synset.definition(), *names]))


def _named_synset(text: str, name: str) -> Synset:
    from nltk.corpus.reader.wordnet import WordNetError

    synset = None
    if identifier := IMAGENET_ID.match(text):
        synset = synset_of_id(identifier[0])
    elif _SYNSET_NAME.fullmatch(text) and int(text.rpartition('.')[2]) > 0:
        try:
            synset = load_wordnet().synset(text)
        except WordNetError:
            synset = None
    if synset is not None and synset.pos() == 'n':
        return synset
    options = _read_text(text.split('.')[0]).scores or _read_text(name).scores
    shown = ''.join(f'\n  {option.name()}: {option.definition()}' for option in list(options)[:12])
    hint = f'Choose one, such as:{shown}' if shown else 'Give a name such as dog.n.01, or an id such as n02084071.'
    raise HclError(f'class {quote(name)}: {quote(text)} is not a noun synset of WordNet 3.0. {hint}')
