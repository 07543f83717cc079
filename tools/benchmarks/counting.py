"""Processor time and peak memory of count, report and audit on 100,000 made-up rows of 1,000 classes."""

import argparse
import resource
import tempfile
import time
import warnings
from multiprocessing import get_context
from pathlib import Path

import numpy as np

from hcl_mm import Classifier, HclWarning, apis

CLASSES = 1000
WIDTH = 128
TRAINING_ROWS = 10_000
NOISE = 0.05
NAMES = np.array([f'order {number // 100}/genus {number // 5}/species {number}' for number in range(CLASSES)])


def made_up(count: int, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """Rows and their classes. The species of a genus lie close together."""
    fixed = np.random.default_rng(0)
    centres = 0.5 * fixed.normal(size=(CLASSES // 5, WIDTH)).repeat(5, 0) + 0.35 * fixed.normal(size=(CLASSES, WIDTH))
    labels = np.arange(count) % CLASSES
    noise = np.random.default_rng(seed).standard_normal((count, WIDTH), np.float32)
    return centres.astype(np.float32)[labels] + noise, labels


def run(job: str, folder: Path, count: int) -> None:
    """One job, in a process of its own."""
    warnings.simplefilter('ignore', HclWarning)
    rows, labels = made_up(TRAINING_ROWS if job == 'fit' else count, 1 + (job == 'fit'))
    start = time.process_time()
    result = ''
    if job == 'fit':
        Classifier(preset='fast').fit(rows, NAMES[labels]).save(folder / 'model.pth')
    elif job == 'count':
        table = apis.count(folder / 'model.pth', rows, folder / 'counts.html')
        species = table[table['leaf']][:-1]
        is_covered = (species['count_low'] <= count / CLASSES) & (count / CLASSES <= species['count_high'])
        result = f'{is_covered.mean():.1%} of the intervals hold'
    elif job == 'report':
        apis.report(folder / 'model.pth', (rows, NAMES[labels]), folder / 'report.html')
    else:
        is_moved = np.random.default_rng(3).random(count) < NOISE
        suspects = apis.audit((rows, NAMES[np.where(is_moved, labels // 5 * 5 + (labels + 1) % 5, labels)]))
        found = is_moved[suspects['input'][: is_moved.sum()].astype(int)].sum() / is_moved.sum()
        result = f'{found:.1%} of the moved labels are among as many top suspects'
    memory = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    print(f'| {job} | {time.process_time() - start:.0f} s | {memory:,.0f} MB | {result} |', flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument('--rows', type=int, default=100_000)
    parser.add_argument('--jobs', nargs='+', default=['fit', 'count', 'report', 'audit'])
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        for job in args.jobs:
            process = get_context('fork').Process(target=run, args=(job, Path(folder), args.rows))
            process.start()
            process.join()


if __name__ == '__main__':
    main()
