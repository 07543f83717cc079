"""How often the WordNet builder picks the right sense: python tools/benchmarks/word_senses.py

CIFAR-100 and ImageNet-21k's other classes were seen during development. ImageNet-1k was held out.
"""

import random
from collections.abc import Collection, Mapping

from hcl_mm.formats.classes import read_classes
from hcl_mm.hierarchy.from_wordnet import from_wordnet, imagenet_ids
from hcl_mm.lexicon.wordnet import imagenet_table, load_wordnet, synset_of_id

# Model-labelled: the senses that fit CIFAR-100's names and superclasses, where that is not just the first noun sense.
CIFAR_SENSES = {
    'aquarium_fish': 'fish.n.01',
    'beaver': 'beaver.n.07',
    'bowl': 'bowl.n.01 bowl.n.03',
    'castle': 'palace.n.01 castle.n.02',
    'cloud': 'cloud.n.02',
    'dolphin': 'dolphin.n.02',
    'flatfish': 'flatfish.n.02',
    'forest': 'forest.n.01 forest.n.02',
    'girl': 'girl.n.01 female_child.n.01',
    'lamp': 'lamp.n.01 lamp.n.02',
    'leopard': 'leopard.n.02',
    'lobster': 'lobster.n.02',
    'maple_tree': 'maple.n.02',
    'mushroom': 'mushroom.n.01 mushroom.n.02 mushroom.n.03 mushroom.n.05',
    'otter': 'otter.n.02',
    'plate': 'plate.n.04',
    'possum': 'opossum.n.02 phalanger.n.01',
    'raccoon': 'raccoon.n.02',
    'ray': 'ray.n.07',
    'seal': 'seal.n.09',
    'shrew': 'shrew.n.02',
    'skunk': 'skunk.n.04',
    'sweet_pepper': 'sweet_pepper.n.02',
    'table': 'table.n.02 table.n.03',
    'television': 'television_receiver.n.01',
    'tiger': 'tiger.n.02',
    'trout': 'trout.n.02',
    'turtle': 'turtle.n.02',
    'whale': 'whale.n.02',
}


def first_sense(name: str) -> str | None:
    """The baseline: WordNet's first noun sense."""
    return next((synset.name() for synset in load_wordnet().synsets(name.replace(' ', '_'), 'n')), None)


def cifar_truth(path: str = 'data/cifar100_subset/classes.csv') -> dict[str, list[str]]:
    """The right synsets for each of CIFAR-100's names."""
    return {name: (CIFAR_SENSES.get(name) or first_sense(name) or '').split() for name in read_classes(path)}


def imagenet_truth(ids: Collection[str], rng: random.Random | None = None) -> dict[str, list[str]]:
    """Each id's first word, or with ``rng`` any of its words. A word that two ids share is right as either."""
    truth: dict[str, list[str]] = {}
    for synset in map(synset_of_id, ids):
        word = rng.choice(synset.lemma_names()) if rng else synset.lemma_names()[0]
        truth.setdefault(word.lower().replace('_', ' '), []).append(synset.name())
    return truth


def report(title: str, lists: Collection[Mapping[str, list[str]]], show_misses: bool = False) -> None:
    """Print one row, summed over the lists of names."""
    rows = [(sense, truth[sense.name]) for truth in lists for sense in from_wordnet(list(truth))[1]]
    misses = [sense for sense, right in rows if sense.synset not in right]
    baseline = sum(first_sense(sense.name) in right for sense, right in rows)
    ambiguous = sum(bool(sense.alternatives) for sense, _ in rows)
    doubtful = sum(sense.doubtful for sense, _ in rows)
    print(
        f'| {title} | {len(rows)} | {ambiguous} | {len(rows) - len(misses)} | {baseline} | {doubtful} '
        f'| {sum(sense.doubtful for sense in misses)} of {len(misses)} |'
    )
    if show_misses:
        print('\nMissed:', ', '.join(f'{sense.name} ({sense.synset})' for sense in misses))


def main() -> None:
    rng = random.Random(0)
    ids = imagenet_ids()
    print('| Names | Count | Ambiguous | Right | First sense right | Doubtful | Misses marked doubtful |')
    print('|---|---|---|---|---|---|---|')
    report('ImageNet-1k, first word (held out)', [imagenet_truth(ids)])
    report('ImageNet-1k, any word (held out)', [imagenet_truth(ids, rng)])
    shuffled = rng.sample(ids, len(ids))
    report('ImageNet-1k, 20 lists of 50 (held out)', [imagenet_truth(shuffled[part::20]) for part in range(20)])
    others = sorted(imagenet_table('synset_to_lemma').keys() - set(ids))
    report('ImageNet-21k, 10 lists of 200 (seen)', [imagenet_truth(rng.sample(others, 200)) for _ in range(10)])
    report('CIFAR-100 (seen)', [cifar_truth()], show_misses=True)


if __name__ == '__main__':
    main()
