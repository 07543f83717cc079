"""A whole run on scikit-learn's digits, which needs no download."""

from pathlib import Path

import numpy as np
from sklearn.datasets import load_digits

from hcl_mm.apis.reporting import report
from hcl_mm.classifier.classifier import Classifier
from hcl_mm.formats.features.npz import write_arrays
from hcl_mm.io.atomic import write_text

# Model-labelled: the digits grouped by the look of their strokes.
TAXONOMY = """\
curved/one loop/0
curved/one loop/6
curved/one loop/9
curved/stacked/3
curved/stacked/8
curved/hooked/2
curved/hooked/5
straight/one stem/1
straight/one stem/7
straight/crossed/4
"""
ACCURACY = 0.98
_TRAINING_DIGITS = 600


def run_demo(folder: Path) -> Classifier:
    """Write the digits as feature rows, fit a model with a promised accuracy, and report on the test digits.

    Args:
        folder: It gets ``taxonomy.txt``, ``train.npz``, ``test.npz``, ``digits.pth`` and ``report.html``.
    """
    digits = load_digits()
    write_text(folder / 'taxonomy.txt', TAXONOMY)
    order = np.random.RandomState(0).permutation(len(digits.data))
    for split, rows in zip(('train', 'test'), np.split(order, [_TRAINING_DIGITS])):
        labels = digits.target[rows].astype(str)
        write_arrays(folder / f'{split}.npz', 'features', features=digits.data[rows], labels=labels)
    classifier = Classifier(folder / 'taxonomy.txt', preset='fast')
    classifier.fit(folder / 'train.npz', test=folder / 'test.npz', accuracy=ACCURACY).save(folder / 'digits.pth')
    report(folder / 'digits.pth', folder / 'test.npz', folder / 'report.html')
    return classifier
