"""The presets on grocery beside what a user would otherwise write with timm, as a table and a figure.

The fine-tuned ResNet-18 gets the processor time that the standard preset took. Each peer's one setting is chosen on the
validation photos, and that search is not counted. Run it on one thread: OMP_NUM_THREADS=1.
"""

import time
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import timm
import torch
import torch.nn.functional as F
from common import SIZE, arguments, kept, print_table, read_splits, splits_of
from matplotlib.figure import Figure
from PIL import Image
from presets import embedding_seconds, result_of
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import normalize
from torch import Tensor
from torchvision.transforms import v2

from hcl_mm.encoders.embedder import features_of
from hcl_mm.encoders.encoder import Encoder
from hcl_mm.recipe import DEFAULT_BACKBONE, PRESETS
from hcl_mm.samples import SampleTable

RATES = (1e-3, 3e-3, 1e-2)
PENALTIES = (10, 100, 1000)  # scikit-learn's C
MEAN = timm.data.IMAGENET_DEFAULT_MEAN
STD = timm.data.IMAGENET_DEFAULT_STD
Split = tuple[Tensor, Tensor]


def best_inside(grid: Sequence[float], score: Callable[[float], float]) -> float:
    """The best of a geometric grid, which grows until that value is not at its edge."""
    scores = {value: score(value) for value in grid}
    factor = grid[1] / grid[0]
    while (best := max(scores, key=scores.__getitem__)) in (min(scores), max(scores)):
        further = best * factor if best == max(scores) else best / factor
        scores[further] = score(further)
    return best


def regression(samples: dict[str, SampleTable]) -> dict[str, Any]:
    """scikit-learn's logistic regression on DINOv2's class token, in float32."""
    encoder = Encoder.pretrained(DEFAULT_BACKBONE, SIZE)
    rows = {
        split: (normalize(features_of(encoder, part.items)[:, : encoder.widths[0]]), part.labels.indices)
        for split, part in samples.items()
    }

    def score(penalty: float, split: str = 'val') -> float:
        return 100 * LogisticRegression(C=penalty, max_iter=500).fit(*rows['train']).score(*rows[split])

    penalty = best_inside(PENALTIES, score)
    seconds = embedding_seconds(encoder, [item for part in samples.values() for item in part.items])
    return {'penalty': penalty, 'top1': score(penalty, 'test'), 'seconds': seconds}


def fine_tune(train: Split, scored: Split, rate: float, seconds: float, seed: int) -> float:
    """All of ResNet-18 under AdamW with a warm-up and a cosine decay over the time, on random crops and mirrors."""
    torch.manual_seed(seed)
    network = timm.create_model('resnet18.a1_in1k', pretrained=True, num_classes=int(train[1].max()) + 1)
    network = network.to(memory_format=torch.channels_last)
    optimizer = torch.optim.AdamW(network.parameters(), weight_decay=0.05, fused=True)
    augment = v2.Compose([v2.RandomResizedCrop(SIZE, (0.5, 1)), v2.RandomHorizontalFlip()])
    scale = v2.Compose([v2.ToDtype(torch.float32, scale=True), v2.Normalize(MEAN, STD)])
    start = time.process_time()
    while (progress := (time.process_time() - start) / seconds) < 1:
        optimizer.param_groups[0]['lr'] = rate * min(10 * progress + 0.01, (1 + np.cos(np.pi * progress)) / 2)
        rows = torch.randint(len(train[1]), (32,))
        images = scale(torch.stack([augment(image) for image in train[0][rows]]))
        F.cross_entropy(network(images), train[1][rows], label_smoothing=0.1).backward()
        optimizer.step()
        optimizer.zero_grad()
    network.eval()
    with torch.no_grad():
        answers = [network(scale(v2.Resize((SIZE, SIZE))(images))).argmax(1) for images in scored[0].split(64)]
    return 100 * float((torch.cat(answers) == scored[1]).float().mean())


def pixels_of(files: list[str]) -> Tensor:
    """``(N, 3, 160, 160)`` bytes."""
    return torch.from_numpy(np.stack([Image.open(file).convert('RGB').resize((160, 160)) for file in files])).movedim(
        3, 1
    )


def draw(points: dict[str, tuple[float, float]], out: Path) -> None:
    """Each method's seconds and top-1. The presets are joined by a line."""
    figure = Figure(figsize=(6.4, 3.8), layout='constrained')
    axes = figure.subplots()
    minutes = {name: (seconds / 60, top1) for name, (seconds, top1) in points.items()}
    axes.plot(*zip(*(minutes[name] for name in PRESETS)), 'o-', label='hcl-mm fit --preset')
    axes.plot(*zip(*(point for name, point in minutes.items() if name not in PRESETS)), 's', label='Peers')
    for name, point in minutes.items():
        axes.annotate(name, point, xytext=(7, -9), textcoords='offset points')
    axes.set(xlabel='Processor minutes', ylabel='Test top-1 on grocery, %')
    axes.set_xlim(0, 1.15 * max(point[0] for point in minutes.values()))
    axes.margins(y=0.1)
    axes.legend(loc='center right')
    axes.grid(alpha=0.3)
    figure.savefig(out, dpi=110)


def main() -> None:
    parser = arguments(__doc__, 1, ['grocery'])
    parser.add_argument('--figure', type=Path, default=Path('docs/results/presets.png'))
    args = parser.parse_args()
    results = {preset: result_of(args.folder, 'grocery', preset, 0) for preset in PRESETS if preset != 'best'}
    seconds = results['standard']['processor_seconds']
    samples = read_splits(*splits_of('grocery').values())
    linear = kept(args.folder, 'peers-regression', partial(regression, samples))
    data = {
        name: (pixels_of(part.files), torch.from_numpy(part.labels.indices).long()) for name, part in samples.items()
    }
    trial = partial(fine_tune, data['train'], data['val'], seconds=seconds / 6, seed=0)
    rate = best_inside(RATES, lambda rate: kept(args.folder, f'peers-rate-{rate:g}', partial(trial, rate)))
    run = partial(fine_tune, data['train'], data['test'], rate, seconds)
    resnet = [kept(args.folder, f'peers-resnet-{seed}', partial(run, seed)) for seed in range(args.seeds)]
    results['best'] = result_of(args.folder, 'grocery', 'best', 0)
    points = {preset: (result['processor_seconds'], result['test']['class/top1']) for preset, result in results.items()}
    points['ResNet-18, fine-tuned'] = (seconds, float(np.mean(resnet)))
    points['DINOv2 and logistic regression'] = (linear['seconds'], linear['top1'])
    print(f'The ResNet learned at a rate of {rate:g}, and the regression had C = {linear["penalty"]:g}.')
    rows = [[name, f'{top1:.1f}', f'{taken:.0f}'] for name, (taken, top1) in points.items()]
    print_table(['Method', 'Test top-1', 'Processor seconds'], rows)
    draw(points, args.figure)


if __name__ == '__main__':
    main()
