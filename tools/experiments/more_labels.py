"""Is the report right about which classes gain most from more labels?

Corel5k's training part is cut at random into 1,200 images to train on, 450 to validate on, and a reserve. Each rule
names 20 tags, of those with enough images in reserve, and 5 images of each are added with all their tags. The exemplar
head on frozen ResNet-18 features is fitted again, and scored on the test part.

    python tools/experiments/more_labels.py
"""

import argparse
from collections import defaultdict
from pathlib import Path

import numpy as np
import torch

from hcl_mm.difficulty import FeatureCache
from hcl_mm.difficulty.advice import ADDED, worth_of_labels
from hcl_mm.formats.annotations.lists import read_index_list
from hcl_mm.formats.classes import read_classes
from hcl_mm.functional import ranking_metrics
from hcl_mm.io.paths import locate
from hcl_mm.leaderboard.statistics import paired_interval
from hcl_mm.nn import ExemplarClassifier
from hcl_mm.samples import Samples

TRAIN, VALIDATION, TAGS = 1200, 450, 20


def read(root: Path, name: str) -> tuple[torch.Tensor, torch.Tensor]:
    """A part's features and labels."""
    data = Samples.from_annotations(
        read_index_list(root / 'labels' / name, read_classes(root / 'labels/words'), first_index=1)
    )
    blocks = FeatureCache('resnet18.a1_in1k', 128).read([str(root / f'images/{own}.jpeg') for own in data.ids])
    return torch.from_numpy(np.concatenate(list(blocks))), torch.from_numpy(data.labels.toarray()).float()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument('--draws', type=int, default=12)
    draws, root = parser.parse_args().draws, locate('data/corel5k')
    (features, labels), test = read(root, 'training_label'), read(root, 'test_label')

    def fit(rows: list[int]) -> ExemplarClassifier:
        model = ExemplarClassifier(features.shape[1], labels.shape[1], len(rows))
        model.fit(features[rows], labels[rows])
        return model

    def test_ap(model: ExemplarClassifier) -> torch.Tensor:
        return ranking_metrics(model(test[0]), test[1], micro=False).ap

    overall, named, before_all = defaultdict(dict), defaultdict(dict), []
    for draw in range(draws):
        random = np.random.RandomState(1000 + draw)
        train, validation, reserve = np.split(random.permutation(len(labels)), [TRAIN, TRAIN + VALIDATION])
        model, counts = fit(train.tolist()), labels[train].sum(0).numpy()
        results = ranking_metrics(model(features[validation]), labels[validation]).records([''] * len(counts))
        before = test_ap(model)
        before_all.append(float(before.nanmean()))
        rules = {'report': worth_of_labels(counts, results), 'rarest': -counts, 'random': random.rand(len(counts))}
        for rule, worth in rules.items():
            added, tags = [], []
            for tag in np.lexsort((random.rand(len(counts)), -worth)).tolist():
                left = [row for row in reserve[labels[reserve, tag].numpy() > 0].tolist() if row not in added]
                if counts[tag] and len(left) >= ADDED and len(tags) < TAGS:
                    added, tags = added + left[:ADDED], [*tags, tag]
            gain = test_ap(fit(train.tolist() + added)) - before
            overall[rule][draw], named[rule][draw] = float(gain.nanmean()), float(gain[tags].nanmean())

    def interval(values: dict, baseline: dict) -> str:
        return '{mean:+.2f} ({low:+.2f} to {high:+.2f})'.format(**paired_interval(values, baseline, 0.05))

    print(f'mAP before: {np.mean(before_all):.2f}. Means over {draws} draws, with 95% intervals.')
    nothing = dict.fromkeys(range(draws), 0.0)
    for rule in overall:
        print(f'{rule}: mAP {interval(overall[rule], nothing)}; the named tags {interval(named[rule], nothing)}')
    for rule in ('rarest', 'random'):
        print(f'report less {rule}: mAP {interval(overall["report"], overall[rule])}')


if __name__ == '__main__':
    main()
