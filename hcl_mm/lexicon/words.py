"""Reading class names as English words."""

import re
import unicodedata
from collections.abc import Callable, Sequence

FUNCTION_WORDS = frozenset(
    re.findall(
        r'\w+',
        'a an the and or but nor not no of in on at to for from by with without into as than that which who whose '
        'is are was be been being has have having it its their his her you your any some other such especially '
        'usually often something someone one used',
    )
)
IMAGENET_ID = re.compile(r'n\d{8}(?![^\W_])')  # alone, or leading a name such as n02085620-Chihuahua
_SHORTEST_PART = 3


def split_words(name: str) -> list[str]:
    """Lower-case words without accents: ``Café_tables`` and ``CafeTables`` give ``['cafe', 'tables']``."""
    plain = ''.join(letter for letter in unicodedata.normalize('NFKD', name) if not unicodedata.combining(letter))
    spaced = re.sub(r'(?<=[a-z]{2})(?=[A-Z][a-z])', ' ', plain.replace('\u2019', "'"))
    return re.findall(r"[^\W_]+(?:'[^\W_]+)?", spaced.casefold())


def content_words(words: Sequence[str]) -> list[str]:
    """The words that carry meaning: no numbers, single letters or function words."""
    return [word for word in words if len(word) > 1 and word not in FUNCTION_WORDS and word.replace("'", '').isalpha()]


def spellings(words: Sequence[str], space: str) -> list[str]:
    """The ways to write a phrase: spaced, hyphenated, with one of its gaps hyphenated or closed, and run together.

    Args:
        space: What stands for a space, such as WordNet's ``'_'``.
    """
    forms = [space.join(words), '-'.join(words)]
    for gap in range(1, min(len(words), 6)):
        forms += [space.join(words[:gap]) + joint + space.join(words[gap:]) for joint in ('-', '')]
    return list(dict.fromkeys([*forms, ''.join(words)]))


def split_compound(word: str, is_word: Callable[[str], object]) -> list[str]:
    """The two words that ``tenniscourt`` runs together, split as evenly as possible; else the word alone.

    Args:
        is_word: Gives a true value for a part that is a word.
    """
    cuts = range(_SHORTEST_PART, min(len(word) - _SHORTEST_PART + 1, 30))
    for cut in sorted(cuts, key=lambda cut: abs(2 * cut - len(word))):
        if is_word(word[:cut]) and is_word(word[cut:]):
            return [word[:cut], word[cut:]]
    return [word]
