"""How often the promised accuracy is met, what backing off gains, and where unseen classes and wrong labels land.

Needs cifar100_subset, cub100 and grocery in the data folder. It prints the tables of docs/predicting.md.
"""

import argparse
import csv
import math
from collections import defaultdict
from pathlib import Path

import numpy as np
import torch
from linear import best_decay, fit_head, image_split
from scipy.stats import betabinom
from torch import Tensor

from hcl_mm import Hierarchy
from hcl_mm.decision.calibration import allowed_mistakes, fit_temperature, fit_threshold, tempered
from hcl_mm.decision.mistakes import Mistakes
from hcl_mm.decision.operating import AnswerPaths, answers, coherent_scores
from hcl_mm.decision.rule import Calibrator
from hcl_mm.difficulty import FeatureCache
from hcl_mm.functional import node_targets
from hcl_mm.hierarchy import LabelSpace
from hcl_mm.io.paths import data_root

BACKBONES = {'ResNet-18': ('resnet18.a1_in1k', 128), 'DINOv2': ('facebook/dinov2-small', 112)}
ACCURACIES, ASSURANCE, SAMPLES, SPLITS = (0.9, 0.95, 0.99), 0.9, 500, 200
HEADERS = {
    'promise': 'Asked | Accuracy | Met | Expected | Met, fixed temperature | Answered | Specificity | Flat | Ratio',
    'val': 'Asked | Accuracy on test | Answered | Specificity',
    'unseen': 'Asked | Rule | True ancestor | No answer | Wrong',
    'noise': 'Top-1 | Planted among the 48 labels to check',
}


def taxonomy(root: Path, classes: tuple[str, ...]) -> Hierarchy:
    """CUB's ranks, CIFAR's superclasses, or the folders."""
    if (root / 'taxonomy.csv').exists():
        return Hierarchy.from_file(root / 'taxonomy.csv')
    if root.name.startswith('cifar'):
        with open(root / 'classes.csv') as file:
            return Hierarchy.from_paths((row['coarse'], row['fine']) for row in csv.DictReader(file))
    return Hierarchy.from_paths(classes)


def closed(labels: Tensor, space: LabelSpace) -> Tensor:
    return node_targets(torch.eye(len(space.classes))[labels], space) > 0


def spread(values: list[float]) -> str:
    return f'{np.mean(values):.1f} ± {np.std(values, ddof=1):.1f}'


def promises(outputs: Tensor, truth: Tensor, space: LabelSpace) -> list[str]:
    """Calibrate on some of the test images and score the others, many times."""

    def climbs_at(rows: Tensor | slice) -> AnswerPaths:
        temperature = fit_temperature(outputs[rows], truth[rows], space, True)
        return AnswerPaths.of(tempered(outputs, space, temperature, True), truth, space)

    fixed, found, random = climbs_at(slice(None)), defaultdict(list), torch.Generator().manual_seed(0)
    for _ in range(SPLITS):
        order = torch.randperm(len(outputs), generator=random)
        paths = climbs_at(order[:SAMPLES])
        for rule, own in (('back off', paths), ('flat', paths.flat()), ('fixed', fixed)):
            calibrating, others = own.rows(order[:SAMPLES]), own.rows(order[SAMPLES:])
            for asked in ACCURACIES:
                for name, value in others.at(fit_threshold(calibrating, asked, ASSURANCE)).items():
                    found[rule, asked, name].append(value)
    rows, scored = [], len(outputs) - SAMPLES
    for asked in ACCURACIES:
        # The true error is a beta variable, and the scored images add a binomial's noise to it.
        allowed = allowed_mistakes(SAMPLES, asked, ASSURANCE)
        expected = betabinom.cdf(math.floor(scored * (1 - asked) + 1e-9), scored, allowed + 1, SAMPLES - allowed)
        met, if_fixed = (
            np.mean(np.array(found[r, asked, 'accuracy']) >= 100 * asked - 1e-9) for r in ('back off', 'fixed')
        )
        ours, flat = (found[rule, asked, 'specificity'] for rule in ('back off', 'flat'))
        rows.append(
            f'{asked:.0%} | {spread(found["back off", asked, "accuracy"])} | {met:.1%} | {expected:.1%} | '
            f'{if_fixed:.1%} | '
            f'{np.mean(found["back off", asked, "answered"]):.0f} | {spread(ours)} | {spread(flat)} | '
            f'{np.mean(ours) / np.mean(flat):.2f}'
        )
    return rows


def unseen(train: tuple, test: tuple, tree: Hierarchy, decay: float, seeds: int = 5) -> list[str]:
    """Train and calibrate without a fifth of the classes, and see what their images get."""
    classes, found = train[2], defaultdict(list)
    nodes = tree.indices(classes)
    for seed in range(seeds):
        is_seen = torch.randperm(len(classes), generator=torch.Generator().manual_seed(seed)) >= len(classes) // 5
        renumbered, names = is_seen.cumsum(0) - 1, [name for name, seen in zip(classes, is_seen) if seen]
        space, known, tested = LabelSpace.fit(tree, names, 'softmax'), is_seen[train[1]], is_seen[test[1]]
        outputs = fit_head(train[0][known], renumbered[train[1][known]], decay)(test[0])
        truth = closed(renumbered[test[1][tested]], space)
        temperature = fit_temperature(outputs[tested], truth, space, True)
        outputs = tempered(outputs, space, temperature, True)
        paths, new = AnswerPaths.of(outputs[tested], truth, space), outputs[~tested]
        true = tree.closure[[nodes[label] for label in test[1][~tested]]][:, tree.indices(space.hierarchy.names)]
        for asked in ACCURACIES[1:]:
            backed = answers(new, coherent_scores(new, space), space, fit_threshold(paths, asked, ASSURANCE))
            rejected = new.argmax(1).where(new.amax(1) > fit_threshold(paths.flat(), asked, ASSURANCE), -1)
            for rule, node in (('back off', backed), ('flat', rejected)):
                right = torch.from_numpy(true.toarray())[range(len(node)), node] & (node >= 0)
                shares = [100 * float(own.float().mean()) for own in (right, node < 0, ~right & (node >= 0))]
                found[f'{asked:.0%} | {rule}'].append(shares)
    return [' | '.join([rule, *map(spread, zip(*shares))]) for rule, shares in found.items()]


def planted(outputs: Tensor, labels: Tensor, space: LabelSpace, seeds: int = 5) -> str:
    """Move 2% of the labels to a random other class. How many of the report's doubts are those?"""
    shares, count = [], len(space.classes)
    for seed in range(seeds):
        random = torch.Generator().manual_seed(seed)
        moved = torch.rand(len(labels), generator=random) < 0.02
        noisy = (labels + moved * torch.randint(1, count, labels.shape, generator=random)) % count
        doubts = Mistakes(outputs, closed(noisy, space), space, None).doubts(48)
        shares.append(100 * float(moved[[own.sample for own in doubts]].float().mean()))
    return f'{100 * (outputs.argmax(1) == labels).float().mean():.1f} | {spread(shares)}'


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument('--sets', nargs='+', default=['cifar100_subset', 'cub100', 'grocery'])
    tables = defaultdict(list)
    for name in parser.parse_args().sets:
        for backbone, settings in BACKBONES.items():
            root, cache = data_root() / name, FeatureCache(*settings)
            train, test = (image_split(root, split, cache) for split in ('train', 'test'))
            tree, decay = taxonomy(root, train[2]), best_decay(*train[:2])
            space, head = LabelSpace.fit(tree, train[2], 'softmax'), fit_head(*train[:2], decay)
            outputs, truth = head(test[0]), closed(test[1], space)
            rows = {'promise': promises(outputs, truth, space), 'noise': [planted(outputs, test[1], space)]}
            if name == 'cub100':
                rows['unseen'] = unseen(train, test, tree, decay)
            if name == 'grocery':
                val, rows['val'] = image_split(root, 'val', cache), []
                for asked in ACCURACIES:
                    own = Calibrator.fit(head(val[0]), closed(val[1], space), space, asked)
                    at = AnswerPaths.of(own.temper(outputs), truth, space).at(own.threshold or 0)
                    shown = (f'{at[key]:.1f}' for key in ('accuracy', 'answered', 'specificity'))
                    rows['val'].append(' | '.join([f'{asked:.0%}', *shown]))
            for table, own in rows.items():
                tables[table] += [f'| {name} | {backbone} | {row} |' for row in own]
    for table, rows in tables.items():
        header = f'| Data | Features | {HEADERS[table]} |'
        print(header, '|---' * (header.count('|') - 1) + '|', *rows, '', sep='\n')


if __name__ == '__main__':
    main()
