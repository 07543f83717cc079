"""Growth: each job at ten times the size, as "ours", beside the same job at its first size; and 100,000 nodes."""

import argparse
import tempfile
import warnings
from collections.abc import Callable
from pathlib import Path

import numpy as np
import torch
from losses import hcl_step, leaf_targets
from timing import Work, arguments, compare, peak_megabytes, seconds

from hcl_mm import Hierarchy
from hcl_mm.datasets import ArffDataset, VideoKeyframeDataset
from hcl_mm.decision.metrics import hierarchical_metrics
from hcl_mm.difficulty import FactorInputs, measure_difficulty
from hcl_mm.functional import ranking_metrics
from hcl_mm.hierarchy.hierarchy import index_rows
from hcl_mm.nn import HCLoss


def tree(nodes: int) -> Hierarchy:
    """Ten children a node."""
    return Hierarchy.from_edges((str(node // 10 - 1), str(node)) for node in range(nodes))


def loading(samples: int, classes: int, folder: Path, args: argparse.Namespace) -> Work:
    """A dense ARFF file of 40 features."""
    hierarchy = tree(classes)
    path = folder / f'{samples}-{classes}.arff'
    names = ['/'.join(hierarchy.path(node)) for node in range(classes)]
    header = [*(f'@attribute a{n} numeric' for n in range(40)), f'@attribute c hierarchical {",".join(names)}', '@data']
    path.write_text('\n'.join([*header, *('0.125,' * 40 + names[row * 7 % classes] for row in range(samples))]))
    return lambda: ArffDataset(path)


def listing_clips(samples: int, classes: int, folder: Path, args: argparse.Namespace) -> Work:
    """A table of clips, whose files are looked for but not decoded."""
    folder = Path(tempfile.mkdtemp(dir=folder))
    for row in range(samples):
        (folder / f'{row}.mp4').touch()
    (folder / 'a.csv').write_text('id,labels\n' + ''.join(f'{row},{row * 7 % classes}\n' for row in range(samples)))
    return lambda: VideoKeyframeDataset(ann_file=str(folder / 'a.csv'), classes=list(map(str, range(classes))))


def training(samples: int, classes: int, folder: Path, args: argparse.Namespace) -> Work:
    """The loss and the selection, in batches of 64."""
    hierarchy = tree(classes)
    logits = torch.randn(64, classes, device=args.device)
    targets = leaf_targets(hierarchy, 64, args.device)
    step = hcl_step(HCLoss(hierarchy, release=None, handover=None), logits, targets)[0]
    return lambda: [step() for _ in range(samples // 64)]


def scoring(samples: int, classes: int, folder: Path, args: argparse.Namespace) -> Work:
    """All the metrics."""
    hierarchy = tree(classes)
    scores = torch.rand(samples, classes, device=args.device)
    truth = leaf_targets(hierarchy, samples, args.device) > 0
    return lambda: (hierarchical_metrics(scores, truth, hierarchy), ranking_metrics(scores, truth))


def difficulty(samples: int, classes: int, folder: Path, args: argparse.Namespace) -> Work:
    """Three factors, from blocks of 512 features as the cache gives them."""
    labels = index_rows(np.random.randint(classes, size=(samples, 3)).tolist(), classes)
    block = np.random.rand(256, 512)
    inputs = FactorInputs(list(map(str, range(classes))), labels, features=lambda: [block] * (samples // 256))
    return lambda: measure_difficulty(inputs, ['frequency', 'visual', 'cooccurrence'])


def main() -> None:
    """Print the table."""
    args = arguments(__doc__)
    warnings.simplefilter('ignore')
    jobs: list[Callable[..., Work]] = [loading, listing_clips, training, scoring, difficulty]
    with tempfile.TemporaryDirectory() as name:
        for job in [job for job in jobs if args.only in job.__name__]:
            for what, size in (('samples', (20_480, 1000)), ('classes', (2048, 10_000))):
                small = job(2048, 1000, Path(name), args)
                large = job(*size, Path(name), args)
                compare(f'{job.__name__.replace("_", " ").capitalize()}, 10 x the {what}', large, small, args, 3)
    built: list[Hierarchy] = []
    building = seconds(lambda: built.append(tree(100_000)), args)
    logits = torch.randn(64, 100_000, device=args.device)
    targets = leaf_targets(built[0], 64, args.device)
    step = hcl_step(HCLoss(built[0], release=None, handover=None), logits, targets)[0]
    memory = peak_megabytes(step, args.device)
    time = seconds(step, args)
    print(f'\n100,000 nodes: built in {building:.2f} s; a step at batch 64 takes {time:.2f} s and {memory:.0f} MB.')


if __name__ == '__main__':
    main()
