"""How well unrated words are rated: python tools/benchmarks/concreteness.py [--part tuning]

The norms' words are split in half by a seed. The estimators' constants were chosen on the tuning half, and the
figures come from the other half. The words being scored are hidden from the norms.
"""

import argparse
import random
from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path

from scipy.stats import spearmanr

from hcl_mm.formats.classes import read_classes
from hcl_mm.io.paths import locate
from hcl_mm.io.table_files import read_table
from hcl_mm.lexicon.concreteness import rate_words
from hcl_mm.lexicon.neighbours import from_neighbours, from_structure, word_senses
from hcl_mm.lexicon.norms import default_norms_path, read_norms
from hcl_mm.lexicon.words import split_words


def sample_words(path: Path, pos: str, part: str, count: int) -> list[str]:
    """Words from one half of the norms whose dominant part of speech, as the norms give it, is ``pos``."""
    table = read_table(path).below(0)
    rows = random.Random(0).sample(table.rows, len(table.rows))[part == 'report' :: 2]
    column = table.header.index('Dom_Pos')
    return [row[0].lower() for row in rows if row[column] == pos][:count]


def measure(words: Sequence[str], norms: Mapping[str, float]) -> dict[str, float]:
    """Spearman's correlation of each estimate with the hidden ratings. ``known`` counts the words in WordNet."""
    hidden = set(words)
    rest = {word: rating for word, rating in norms.items() if word not in hidden}
    known = {word: senses for word in words if (senses := word_senses(split_words(word)))}
    structure = {word: from_structure(senses) for word, senses in known.items()}
    estimates = {
        'neighbours': {word: (from_neighbours(senses, rest) or [structure[word]])[0] for word, senses in known.items()},
        'structure': structure,
        'with norms': {word: rated.rating for word, rated in zip(words, rate_words(words, rest))},
        'without norms': {word: rated.rating for word, rated in zip(words, rate_words(words, None))},
    }
    figures = {
        name: spearmanr(list(estimate.values()), [norms[word] for word in estimate])[0]
        for name, estimate in estimates.items()
    }
    return {'known': len(known), **figures}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument('--norms', type=Path, default=default_norms_path())
    parser.add_argument('--part', choices=['report', 'tuning'], default='report')
    parser.add_argument('--count', type=int, default=2000, help='words for each part of speech')
    args = parser.parse_args()
    norms = read_norms(args.norms)
    print('| Words | Hidden | In WordNet | Neighbours | WordNet alone | All steps, with norms | All steps, without |')
    print('|---|---|---|---|---|---|---|')
    for pos in ('Noun', 'Adjective', 'Verb'):
        words = sample_words(args.norms, pos, args.part, args.count)
        known, *figures = measure(words, norms).values()
        print(f'| {pos}s | {len(words)} | {known} |', ' | '.join(f'{figure:.3f}' for figure in figures), '|')
    if locate('data/corel5k/labels/words').exists():
        names = read_classes('data/corel5k/labels/words')
        ratings = rate_words(names, norms)
        print('\nCorel5k:', dict(Counter(rated.method for rated in ratings)))
        for name, rated in zip(names, ratings):
            if rated.matched != name:
                print(f'  {name}: {rated.matched} ({rated.method}, {rated.rating:.2f})')


if __name__ == '__main__':
    main()
