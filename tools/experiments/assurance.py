"""How often a promise holds, on synthetic feature rows that come in scenes.

A nearest-mean head stands in for the heads of ``fit``, so that there can be many runs. The parts, the temperature and
the threshold are the shipped ones.
"""

import argparse
import warnings
from typing import NamedTuple

import numpy as np
import torch
from common import print_table
from scipy import sparse

from hcl_mm import HclError, HclWarning, Hierarchy
from hcl_mm.decision.held_out import Goal, HeldOut, fit_rule
from hcl_mm.decision.rule import DecisionRule
from hcl_mm.hierarchy import LabelSpace
from hcl_mm.samples import SampleTable
from hcl_mm.samples.parts import FOLDS, assign_parts, starved_by_folds

WIDTH = 24
NEW_SAMPLES = 4000


class World(NamedTuple):
    """The classes, the range of scenes a class, the sizes that a scene draws from, and any validation data."""

    classes: int
    scenes: tuple[int, int]
    sizes: tuple[int, ...]
    validation: int = 0
    new_noise: float = 1.0  # of validation and new samples, beside the training data's 1


WORLDS = {
    'Single photos': World(20, (20, 40), (1,)),
    'A few large scenes among small ones': World(40, (2, 14), (1, 1, 1, 1, 1, 1, 1, 3, 3, 30)),
    '1 to 4 scenes a class': World(60, (1, 4), (1, 5, 30)),
    'A tail of 1 to 3 photos a class': World(150, (1, 3), (1,)),
    '60 validation photos, alike': World(20, (20, 40), (1,), 60),
    '60 validation photos, harder': World(20, (20, 40), (1,), 60, 1.6),
    '20 validation photos, harder': World(20, (20, 40), (1,), 20, 1.6),
}


def run(world: World, accuracy: float, seed: int) -> float:
    """The accuracy on new samples, which are like any validation data; NaN if the promise is refused."""
    random = np.random.default_rng(seed)
    names = tuple(map(str, range(world.classes)))
    centres = 0.7 * random.normal(size=(world.classes, WIDTH))
    scene_labels = np.repeat(range(world.classes), random.integers(*world.scenes, world.classes, endpoint=True))
    scenes = np.repeat(range(len(scene_labels)), random.choice(world.sizes, len(scene_labels)))
    labels = scene_labels[scenes]
    rows = centres[labels] + 0.8 * random.normal(size=(len(scene_labels), WIDTH))[scenes]
    rows += 0.6 * random.normal(size=rows.shape)
    one_hot = np.eye(world.classes, dtype=bool)
    table = SampleTable('rows', [''] * len(rows), names, sparse.csr_array(one_hot[labels]), single_label=True)
    parts = assign_parts(table, np.arange(len(rows)), scenes, {}, seed)

    def predict(is_trained: np.ndarray, queries: np.ndarray) -> torch.Tensor:
        counts = one_hot[labels[is_trained]].sum(0)
        means = one_hot[labels[is_trained]].T @ rows[is_trained] / counts.clip(min=1)[:, None]
        return torch.tensor(queries @ means.T - np.square(means).sum(1) / 2 - 30 * (counts == 0)).float().softmax(1)

    def new_samples(count: int) -> tuple[torch.Tensor, torch.Tensor]:
        new_labels = random.choice(labels, count)
        queries = centres[new_labels] + world.new_noise * random.normal(size=(count, WIDTH))
        return predict(parts >= 0, queries), torch.tensor(one_hot[new_labels])

    probs = torch.zeros(len(rows), world.classes)
    for fold in range(FOLDS):
        is_held = parts % FOLDS == fold
        probs[is_held] = predict(~is_held, rows[is_held])
    val_probs, val_truth = new_samples(world.validation)
    held = HeldOut(
        outputs=torch.cat([probs, val_probs]),
        truth=torch.cat([torch.tensor(one_hot[labels]), val_truth]),
        unknown=None,
        groups=np.append(scenes, len(scene_labels) + np.arange(world.validation)),
        is_validation=torch.arange(len(rows) + world.validation) >= len(rows),
        is_starved=torch.tensor(np.pad(starved_by_folds(table, parts), (0, world.validation))),
    )
    try:
        rule, _ = fit_rule(DecisionRule(LabelSpace.fit(Hierarchy.flat(names), names, 'softmax')), held, Goal(accuracy))
    except HclError:
        return np.nan
    return rule.paths(*new_samples(NEW_SAMPLES)).at(rule.threshold)['accuracy']


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument('--runs', type=int, default=100)
    parser.add_argument('--accuracy', type=float, default=0.95)
    args = parser.parse_args()
    warnings.simplefilter('ignore', HclWarning)
    table = []
    for name, world in WORLDS.items():
        delivered = np.array([run(world, args.accuracy, seed) for seed in range(args.runs)])
        is_kept = delivered >= 100 * args.accuracy
        outcomes = is_kept.sum(), np.isnan(delivered).sum(), (delivered < 100 * args.accuracy).sum()
        table.append([name, *outcomes, f'{np.nanmean(delivered):.1f}', f'{np.nanmin(delivered):.1f}'])
    print_table(['Data', 'Kept', 'Refused', 'Broken', 'Mean accuracy', 'Lowest'], table)


if __name__ == '__main__':
    main()
