"""Few labels on grocery: the class names as knowledge, and coarse labels beside a tenth of leaf labels."""

import warnings
from collections import defaultdict
from functools import partial

import numpy as np
from common import arguments, classifier_for, kept, pairs, print_table, read_set, splits_of, spread

from hcl_mm import Classifier, HclWarning
from hcl_mm.recipe import TEXT_BACKBONE


def with_names(seed: int) -> dict[str, float]:
    """Test top-1 with SigLIP 2, from 0, 1 and 3 photos a class."""
    data = read_set('grocery')
    train = data['train']
    order = np.random.RandomState(seed).permutation(len(train))
    results = {}
    for count in (0, 1, 3):
        rows = [
            row for label in range(len(train.classes)) for row in order[train.labels.indices[order] == label][:count]
        ]
        classifier = Classifier(train.hierarchy, 'fast', TEXT_BACKBONE).fit(pairs(train, rows) if rows else None)
        results[f'Names and {count} photos a class'] = classifier.evaluate(*pairs(data['test']))['class/top1']
    return results


def with_coarse_labels(seed: int) -> dict[str, float]:
    """Test top-1 of the standard preset. A tenth of each class keeps its leaf, and the rest get the leaf's parent."""
    train = read_set('grocery')['train']
    order = np.random.RandomState(seed).permutation(len(train))
    members = [order[train.labels.indices[order] == label] for label in range(len(train.classes))]
    rows = np.concatenate([some[: max(1, round(len(some) / 10))] for some in members])
    files, labels = pairs(train)
    mixed = [label if row in rows else label.rpartition('/')[0] for row, label in enumerate(labels)]
    held_out = {split: folder for split, folder in splits_of('grocery').items() if split != 'data'}
    return {
        method: classifier_for('grocery', seed=seed).fit(data, **held_out).result_.test['class/top1']
        for method, data in (('The tenth alone', pairs(train, rows)), ('With the coarse labels', (files, mixed)))
    }


def main() -> None:
    parts = {'names': with_names, 'coarse': with_coarse_labels}
    parser = arguments(__doc__, 3, ['grocery'])
    parser.add_argument('--parts', nargs='+', choices=parts, default=list(parts))
    args = parser.parse_args()
    warnings.simplefilter('ignore', HclWarning)
    values = defaultdict(list)
    for part in args.parts:
        for seed in range(args.seeds):
            for method, value in kept(args.folder, f'{part}-{seed}', partial(parts[part], seed)).items():
                values[method].append(value)
    print_table(['Labels', 'Test top-1'], ([method, spread(scores)] for method, scores in values.items()))


if __name__ == '__main__':
    main()
