"""count on batches of test photos with shifted class shares: its error, and how often its intervals hold."""

import warnings
from collections import defaultdict
from collections.abc import Iterator
from functools import cache, partial

import numpy as np
from common import arguments, classifier_for, kept, pairs, print_table, read_set, spread
from scipy import stats

from hcl_mm import HclWarning
from hcl_mm.classifier.counting import AnsweredBatch, estimator_of
from hcl_mm.classifier.model import Model
from hcl_mm.classifier.reading import read_inputs
from hcl_mm.labelling.counts import Batch, Check
from hcl_mm.labelling.sampling import tickets_of, usable_rows
from hcl_mm.recipe import Recipe
from hcl_mm.samples import SampleTable
from hcl_mm.samples.item import keys_of
from hcl_mm.samples.scenes import find_visits

BATCHES = 10  # of each kind
PHOTOS = 1000
CHECKED = 200
LARGE = 20  # photos
CASES = {'whole': 'labelled whole', 'half': 'sorted by file, labelled half way', 'later': 'a third came later'}


def batches(labels: np.ndarray, random: np.random.RandomState) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Each class is weighed by a gamma variable of shape 0.5. Photos are drawn with replacement, or else thinned out.

    With a batch's rows come booleans of those that arrived later: a third, and those of the most frequent classes.
    """
    for number in range(2 * BATCHES):
        weights = random.gamma(0.5, size=labels.max() + 1)[labels]
        if number % 2:
            rows = np.flatnonzero(random.rand(len(labels)) < 1.5 * weights)
        else:
            rows = random.choice(len(labels), PHOTOS, p=weights / weights.sum())
        lateness = weights[rows] * random.rand(len(rows))
        yield rows, lateness > np.quantile(lateness, 2 / 3)


@cache
def answered_test_photos(name: str) -> tuple[Model, SampleTable, Batch, list[str]]:
    """A set's model, its test photos, their probabilities and their labels."""
    data = read_set(name)
    model = classifier_for(name, preset='fast').fit(*pairs(data['train'])).model
    files, names = pairs(data['test'])
    pool = read_inputs(model, files, Recipe())
    return model, pool, AnsweredBatch(model, pool).batch, names


def run(name: str, seed: int) -> dict[str, float]:
    """Shares in percent, and widths in percent of the batch."""
    model, pool, photos, names = answered_test_photos(name)
    estimator = estimator_of(model)
    keys = np.array(keys_of(pool.items))
    classes = len(model.space.classes)
    labels = np.array(model.space.nodes_of(names, name))
    truths = np.pad(model.space.hierarchy.closure[:classes].toarray(), ((1, 0), (0, 1))).astype(float)
    truths[0] = np.nan
    results = defaultdict(list)
    for number, (rows, is_late) in enumerate(batches(labels, np.random.RandomState(seed))):
        batch = photos.take(rows)
        true = truths[labels[rows] + 1].sum(0)[:-1]
        counts, low, high = (part[:-1] for part in estimator.estimate(batch, find_visits(pool.take(rows))))
        tally = batch.predicted.sum(axis=0)
        for method, estimates in (('tally', tally), ('count', counts)):
            results[method].append(np.abs(estimates[:classes] - true[:classes]).sum() / 2 / len(rows))
        is_covered = (low <= true) & (true <= high)
        results['covered'] += is_covered.tolist()
        leaves = true[:classes]
        for kind, marks in (('present', leaves > 0), ('large', leaves >= LARGE), ('absent', leaves == 0)):
            results[kind] += is_covered[:classes][marks].tolist()
        results['width'].append((high - low)[:classes].mean() / len(rows))
        results['large_width'] += ((high - low)[:classes][leaves >= LARGE] / leaves[leaves >= LARGE]).tolist()
        results['confirmed'] += (low[:classes][leaves >= LARGE] > 0).tolist()

        tickets = tickets_of(keys[rows].tolist(), number)
        order = np.argsort(tickets)
        by_file = order[:CHECKED][np.argsort(rows[order[:CHECKED]])]
        samples = {'whole': order[:CHECKED], 'half': by_file[: CHECKED // 2], 'later': order[~is_late[order]][:CHECKED]}
        for case, sample in samples.items():
            is_labelled = np.isin(np.arange(len(rows)), sample)
            drawn = usable_rows(tickets, is_labelled)
            check = Check(drawn, (labels[rows] + 1)[drawn] * is_labelled[drawn], truths)
            _, low, high = (part[:-1] for part in estimator.count_checked(batch, check))
            is_covered = (low <= true) & (true <= high)
            results[case] += is_covered.tolist()
            results[f'{case}_large'] += is_covered[true >= LARGE].tolist()
            results[f'{case}_width'].append((high - low)[:classes].mean() / len(rows))
        hits = np.bincount(labels[rows][samples['whole']], minlength=classes)
        ends = stats.beta.ppf(0.025, hits + 1e-9, CHECKED - hits + 1), stats.beta.ppf(0.975, hits + 1, CHECKED - hits)
        # The checked photos alone also know what share of the batch they are.
        results['alone_width'].append((ends[1] - ends[0]).mean() * np.sqrt(1 - CHECKED / len(rows)))
    return {key: 100 * float(np.mean(values)) for key, values in results.items()}


def main() -> None:
    args = arguments(__doc__, 5, ['grocery', 'plankton']).parse_args()
    warnings.simplefilter('ignore', HclWarning)
    runs = {
        name: [kept(args.folder, f'counts-{name}-{seed}', partial(run, name, seed)) for seed in range(args.seeds)]
        for name in args.sets
    }
    figures = {
        'tally': 'Miscounted by a tally',
        'count': 'Miscounted by count',
        'covered': 'Covered: all nodes',
        'present': 'Covered: classes that are present',
        'large': f'Covered: classes with {LARGE} photos or more',
        'absent': 'Absent classes that are not confirmed',
        'confirmed': f'Classes with {LARGE} photos or more that are confirmed',
        'width': 'Width, % of the batch',
        'large_width': f'Width for classes with {LARGE} photos or more, % of the true count',
        'alone_width': 'Width from the checked photos alone',
    }
    print_table(
        ['', *runs],
        ([text, *(spread(run[key] for run in seeds) for seeds in runs.values())] for key, text in figures.items()),
    )
    rows = [
        [name, text, *(spread(run[case + part] for run in seeds) for part in ('', '_large', '_width'))]
        for name, seeds in runs.items()
        for case, text in CASES.items()
    ]
    print_table(['Data', 'The sample', 'Covered', f'Covered, from {LARGE} photos', 'Width'], rows)


if __name__ == '__main__':
    main()
