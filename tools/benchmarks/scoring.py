"""Metrics and the ARFF reader, beside other libraries. Needs the benchmarks extra and data/hmc."""

import argparse
import re
import tempfile
from pathlib import Path

import arff
import hiclass.metrics
import numpy as np
import scipy.io.arff
import torch
from sklearn.metrics import average_precision_score, roc_auc_score
from timing import Work, arguments, compare, seconds
from torchmetrics.functional.classification import multilabel_auroc, multilabel_average_precision

from hcl_mm import Hierarchy
from hcl_mm.decision.metrics import hierarchical_f1
from hcl_mm.formats.features.arff import read_arff
from hcl_mm.functional import ranking_metrics


def against_faster(name: str, ours: Work, peers: dict[str, Work], args: argparse.Namespace, repeats: int) -> None:
    """Check that every peer agrees, and compare with the fastest."""
    results: dict[str, object] = {}
    times = {key: seconds(lambda key=key: results.update({key: peers[key]()}), args) for key in peers}
    for result in results.values():
        np.testing.assert_allclose(ours(), result, rtol=1e-4)
    faster = min(times, key=times.__getitem__)
    compare(f'{name}; {faster}', ours, peers[faster], args, repeats)


def ranking(args: argparse.Namespace) -> None:
    """20,000 samples of 1,000 classes, with 2% positives."""
    truth = torch.rand(20_000, 1000, device=args.device) < 0.02
    scores = (torch.randn(truth.shape, device=args.device) + truth).sigmoid()
    marks = truth.long()
    arrays = truth.cpu().numpy(), scores.cpu().numpy()

    def ours() -> list[float]:
        summary = ranking_metrics(scores, truth, micro=False).summary()
        return [summary['map'] / 100, summary['auc'] / 100]

    peers = {
        'scikit-learn': lambda: [average_precision_score(*arrays), roc_auc_score(*arrays)],
        'torchmetrics': lambda: [
            metric(scores, marks, 1000, validate_args=False).item()
            for metric in (multilabel_average_precision, multilabel_auroc)
        ],
    }
    against_faster('mAP and AUC, 20,000 x 1,000', ours, peers, args, 3)


def f1(args: argparse.Namespace) -> None:
    """100,000 samples in a tree of 5 x 5 x 4 leaves. Each side gets the labels in its own form."""
    paths = np.array([[f'a{n // 20}', f'b{n // 4}', f'c{n}'] for n in range(100)])
    tree = Hierarchy.from_paths(paths.tolist())
    true = torch.randint(100, (100_000,))
    predicted = torch.where(torch.rand(100_000) < 0.6, true, torch.randint(100, (100_000,)))
    marks = [torch.eye(len(tree), dtype=torch.bool)[tree.leaves[side]].to(args.device) for side in (predicted, true)]
    levels = paths[true], paths[predicted]
    peers = {'HiClass': lambda: 100 * hiclass.metrics.f1(*levels)}
    against_faster('Hierarchical F1, 100,000 samples', lambda: hierarchical_f1(*marks, tree), peers, args, 3)


def reading(args: argparse.Namespace) -> None:
    """Diatoms' 2,065 x 371 numbers. The peers, which know no hierarchical attribute, get the file without it."""
    source = Path('data/hmc/Diatoms_train.arff')
    lines = [line for line in source.read_text().splitlines() if 'hierarchical' not in line]
    with tempfile.TemporaryDirectory() as folder:
        plain = Path(folder) / 'plain.arff'
        plain.write_text('\n'.join(line if line.startswith('@') else re.sub(',[^,]*$', '', line) for line in lines))
        peers = {
            'liac-arff': lambda: np.array(arff.loads(plain.read_text())['data']),
            'SciPy': lambda: scipy.io.arff.loadarff(plain)[0].view(float).reshape(2065, -1),
        }
        against_faster('Reading dense ARFF', lambda: read_arff(source).features, peers, args, 9)


if __name__ == '__main__':
    options = arguments(__doc__)
    for part in (ranking, f1, reading):
        if options.only in part.__name__:
            part(options)
