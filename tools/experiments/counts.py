"""count on batches of test photos with shifted class shares, beside a tally and beside the checked photos alone."""

import warnings
from collections import defaultdict
from functools import partial

import numpy as np
import torch
from common import arguments, classifier_for, kept, pairs, print_table, read_set, spread
from scipy import stats

from hcl_mm import HclWarning
from hcl_mm.classifier.counting import Batch, classify, count_batch, truth_of

BATCHES = 40
PHOTOS = 1000
CHECKED = 200
RARE = 0.01


def run(name: str, seed: int) -> dict[str, float]:
    """A batch draws photos with replacement. Each class's share is multiplied by a random factor, gamma of shape 0.5."""
    data = read_set(name)
    model = classifier_for(name, preset='fast', seed=seed).fit(*pairs(data['train'])).model
    files, names = pairs(data['test'])
    photos = classify(model, files)
    truths = torch.stack(truth_of(model, names, name))
    classes = len(model.space.classes)
    labels = truths[:, :classes].argmax(1).numpy()
    random = np.random.RandomState(seed)
    results = defaultdict(list)
    for _ in range(BATCHES):
        weights = random.gamma(0.5, size=classes)[labels]
        rows = random.choice(len(files), PHOTOS, p=weights / weights.sum())
        batch = Batch(photos.probs[rows], photos.unfamiliar[rows])
        true = truths[rows].sum(0).numpy()[:-1]
        tally = np.bincount(batch.probs.argmax(1)[~batch.unfamiliar], minlength=classes)
        for method, counts in (('tally', tally), ('count', count_batch(model, batch).counts)):
            results[method].append(np.abs(counts[:classes] - true[:classes]).sum() / 2 / PHOTOS)
        _, low, high = count_batch(model, batch, dict(enumerate(truths[rows[:CHECKED]])))
        is_covered = (low[:-1] <= true) & (true <= high[:-1])
        hits = truths[rows[:CHECKED]].sum(0).numpy()[:-1]
        ends = stats.beta.ppf(0.025, hits + 1e-9, CHECKED - hits + 1), stats.beta.ppf(0.975, hits + 1, CHECKED - hits)
        results['covered'] += is_covered.tolist()
        results['rare_covered'] += is_covered[(true > 0) & (true < RARE * PHOTOS)].tolist()
        results['width'].append((high - low)[:-1].mean() / PHOTOS)
        # The checked photos alone also know that they are a fifth of the batch.
        results['width_alone'].append((ends[1] - ends[0]).mean() * np.sqrt(1 - CHECKED / PHOTOS))
    return {key: 100 * float(np.mean(values)) for key, values in results.items()}


def main() -> None:
    args = arguments(__doc__, 5, ['grocery', 'plankton']).parse_args()
    warnings.simplefilter('ignore', HclWarning)
    rows = []
    for name in args.sets:
        runs = [kept(args.folder, f'counts-{name}-{seed}', partial(run, name, seed)) for seed in range(args.seeds)]
        cells = [spread(result[key] for result in runs) for key in ('tally', 'count', 'covered', 'rare_covered')]
        rows.append([name, *cells, *(spread((result[key] for result in runs), 2) for key in ('width', 'width_alone'))])
    header = ['Miscounted: tally', 'count', 'Covered', 'Covered, under 1%', 'Width', 'Width, checked photos alone']
    print_table(['Data', *header], rows)


if __name__ == '__main__':
    main()
