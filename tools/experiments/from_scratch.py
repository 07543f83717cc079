"""Does HCL help a small network that is trained from scratch on few images? Run label_sets.py first.

A three-layer convolutional network sees ten images a class at 32 pixels. Each loss takes the better of two learning
rates on the validation images. This is a plain PyTorch loop over ``hcl_mm.nn``.
"""

import csv
from collections import Counter

import numpy as np
import torch
from label_sets import SETS
from PIL import Image
from torch import Tensor, nn

from hcl_mm import Hierarchy
from hcl_mm.functional import hierarchical_metrics, node_scores, node_targets
from hcl_mm.hierarchy import LabelSpace
from hcl_mm.io.paths import data_root
from hcl_mm.nn import HCLoss

LOSSES = {'cross entropy': None, 'HCL': {}, 'HCL to the end': dict(handover=(1, 1))}
RATES, SEEDS, STEPS, EACH = (0.003, 0.01), 3, 300, 10
Data = tuple[Tensor, Tensor]


def load(name: str, table: str, space: LabelSpace, most: int = 10**9) -> Data:
    """The first images of each class."""
    seen: Counter = Counter()
    with open(data_root() / 'label_sets' / name / f'{table}.csv') as file:
        rows = [row for row in csv.DictReader(file) if not seen.update([row['label']]) and seen[row['label']] <= most]
    images = [Image.open(data_root() / name / row['image']).convert('RGB').resize((32, 32)) for row in rows]
    pixels = torch.from_numpy(np.stack(images)).permute(0, 3, 1, 2) / 64 - 2
    return pixels, torch.tensor([space.classes.index(row['label']) for row in rows])


def train(data: Data, space: LabelSpace, options: dict | None, rate: float, seed: int) -> nn.Module:
    """With random shifts and mirror images, under AdamW and one cycle."""
    torch.manual_seed(seed)
    widths = (3, 16, 32, 64)
    blocks = [
        [nn.Conv2d(a, b, 3, 1 + (a == 3), 1), nn.BatchNorm2d(b), nn.ReLU(), nn.MaxPool2d(2)]
        for a, b in zip(widths, widths[1:])
    ]
    model = nn.Sequential(*sum(blocks, []), nn.Flatten(), nn.Linear(256, len(space.classes)))
    hcl = (
        None if options is None else HCLoss(space.hierarchy, space.classes, 'softmax', samples=len(data[1]), **options)
    )
    optimizer = torch.optim.AdamW(model.parameters(), rate, weight_decay=0.05, fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, rate, total_steps=STEPS)
    for step in range(STEPS):
        rows = torch.randperm(len(data[1]))[:64]
        images = data[0][rows].roll(torch.randint(-3, 4, (2,)).tolist(), (2, 3))
        (hcl or nn.functional.cross_entropy)(model(images.flip(3) if step % 2 else images), data[1][rows]).backward()
        optimizer.step()
        optimizer.zero_grad()
        schedule.step()
        if hcl is not None:
            hcl.step((step + 1) / STEPS)
    return model.eval()


@torch.no_grad()
def score(model: nn.Module, data: Data, space: LabelSpace) -> tuple[float, float]:
    """Top-1, and the mean distance of the top leaf."""
    scores = torch.cat([model(batch).softmax(1) for batch in data[0].split(256)])
    truth = node_targets(torch.eye(len(space.classes))[data[1]], space)
    metrics = hierarchical_metrics(node_scores(scores, space), truth, space.hierarchy)
    return metrics['leaf_hit@1'], metrics['leaf_dist']


def main() -> None:
    """Print the table."""
    print('| Data | Loss | Rate | Top-1 | Distance |\n|---|---|---|---|---|')
    for name in SETS:
        tree = Hierarchy.from_file(data_root() / 'label_sets' / name / 'taxonomy.txt')
        space = LabelSpace.fit(tree, [tree.names[leaf] for leaf in tree.leaves], 'softmax')
        data, val, test = (
            load(name, 'full-0-train', space, EACH),
            load(name, 'full-0-val', space),
            load(name, 'test', space),
        )
        for loss, options in LOSSES.items():
            tried = {rate: train(data, space, options, rate, 0) for rate in RATES}
            rate = max(RATES, key=lambda rate: score(tried[rate], val, space)[0])
            models = [tried[rate], *(train(data, space, options, rate, seed) for seed in range(1, SEEDS))]
            results = np.array([score(model, test, space) for model in models])
            (top1, distance), spread = results.mean(0), results.std(0, ddof=1)
            print(
                f'| {name} | {loss} | {rate} | {top1:.1f} ± {spread[0]:.1f} | {distance:.3f} ± {spread[1]:.3f} |',
                flush=True,
            )


if __name__ == '__main__':
    main()
