"""The labelling loop with --preset fast: chosen labels against random ones and unlabelled photos."""

import argparse
import warnings
from functools import cache, partial
from pathlib import Path

import numpy as np
from common import PHOTO_SETS, SIZE, arguments, classifier_for, kept, pairs, print_table, read_set, spread

from hcl_mm import HclWarning, apis
from hcl_mm.encoders.cache import EncoderCache
from hcl_mm.reports.pages import new_figure, write_figure

BUDGETS = (1, 2, 5)  # labels a class
data_of = cache(read_set)


def test_accuracy(name: str, rows: np.ndarray, unlabelled: list[str] | None = None) -> float:
    """Top-1 on all the test photos, of which those of a class without a label count as wrong."""
    data = data_of(name)
    classifier = classifier_for(name, preset='fast').fit(*pairs(data['train'], rows), unlabelled=unlabelled)
    files, labels = pairs(data['test'])
    features = EncoderCache(classifier.model.encoder).features(files)
    return 100 * float((classifier.predict_proba(features).idxmax(axis=1).to_numpy() == labels).mean())


def chosen_and_random(name: str, seed: int) -> dict[str, list[float]]:
    """Each seed's pool is a random 90% of the training photos."""
    train = data_of(name)['train']
    pool = np.random.RandomState(seed).permutation(len(train))[: int(0.9 * len(train))]
    counts = [budget * len(train.classes) for budget in BUDGETS]
    queue = apis.suggest([train.files[row] for row in pool], max(counts), size=SIZE)
    rows = {str(Path(file).absolute()): row for row, file in enumerate(train.files)}
    orders = {'suggest': np.array([rows[file] for file in queue['input']]), 'random': pool}
    return {method: [test_accuracy(name, order[:count]) for count in counts] for method, order in orders.items()}


def unlabelled_photos(name: str, seed: int) -> dict[str, float]:
    """Three labels a class, and the other training photos without theirs."""
    train = data_of(name)['train']
    random = np.random.RandomState(seed)
    order = random.permutation(len(train))
    rows = np.concatenate([order[train.labels.indices[order] == label][:3] for label in range(len(train.classes))])
    pool = [train.files[row] for row in np.setdiff1d(order, rows)]
    other = data_of(PHOTO_SETS[PHOTO_SETS.index(name) - 1])['train'].files
    mixed = pool + random.permutation(other)[: len(pool) // 4].tolist()
    pools = {'labels alone': None, 'unlabelled': pool, 'mixed': mixed}
    return {method: test_accuracy(name, rows, files) for method, files in pools.items()}


def show_curves(results: dict[str, list[dict]], args: argparse.Namespace) -> None:
    """A table, and the figure."""
    figure, axes = new_figure(len(results), 3, 3.4, 2.9)
    rows = []
    for axis, (name, runs) in zip(axes, results.items()):
        for method in ('suggest', 'random'):
            values = np.array([run[method] for run in runs])
            axis.errorbar(BUDGETS, values.mean(0), values.std(0, ddof=len(runs) > 1), marker='o', label=method)
            rows.append([name, method, *map(spread, values.T)])
        axis.set(title=name, xlabel='labels a class', ylabel='test top-1, %', xticks=BUDGETS)
    axes[0].legend(frameon=False)
    write_figure(figure, args.folder / 'suggest.png')
    print_table(['Data', 'Picks', *(f'{budget} a class' for budget in BUDGETS)], rows)


def show_gains(results: dict[str, list[dict]], args: argparse.Namespace) -> None:
    """As paired differences."""
    rows = []
    for name, runs in results.items():
        gains = [spread(run[method] - run['labels alone'] for run in runs) for method in ('unlabelled', 'mixed')]
        rows.append([name, spread(run['labels alone'] for run in runs), *gains])
    print_table(['Data', 'Labels alone', 'Gain from unlabelled photos', 'With a fifth from another set'], rows)


PARTS = {
    'suggest': (chosen_and_random, show_curves),
    'unlabelled': (unlabelled_photos, show_gains),
}


def main() -> None:
    parser = arguments(__doc__, 5)
    parser.add_argument('--parts', nargs='+', choices=PARTS, default=list(PARTS))
    args = parser.parse_args()
    warnings.simplefilter('ignore', HclWarning)
    for part in args.parts:
        run, show = PARTS[part]
        results = {
            name: [kept(args.folder, f'{part}-{name}-{seed}', partial(run, name, seed)) for seed in range(args.seeds)]
            for name in args.sets
        }
        show(results, args)


if __name__ == '__main__':
    main()
