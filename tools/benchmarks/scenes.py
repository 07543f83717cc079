"""How the time to find scenes grows with the photos, on synthetic signatures, beside an exact neighbour search."""

import argparse
import time

import numpy as np
import torch
from sklearn.neighbors import NearestNeighbors
from threadpoolctl import threadpool_limits

from hcl_mm.samples.looks import blank_looks
from hcl_mm.samples.scenes import scenes_of
from hcl_mm.samples.signatures import Signatures

FRAMES = 4


def synthetic(count: int, classes: int) -> Signatures:
    """Scenes of near-identical frames. Half of them have capture times, and the others are known by their looks."""
    random = np.random.default_rng(0)
    scenes = np.arange(count) // FRAMES
    looks = blank_looks(count)
    for part in ('colours', 'layout', 'centre'):
        width = looks[part].shape[1]
        values = np.abs(random.normal(size=(scenes[-1] + 1, width))[scenes] + random.normal(0, 0.05, (count, width)))
        looks[part] = 255 * np.sqrt(values / np.linalg.norm(values, axis=1, keepdims=True))
    looks['time'] = np.where(scenes // classes % 2, 3600 * scenes + np.arange(count) % FRAMES, np.nan)
    names = tuple((str(number),) for number in range(classes))
    return Signatures(random.permutation(count), np.zeros(count, np.int64), scenes % classes, names, looks)


def exact_search(signatures: Signatures) -> None:
    """The nearest neighbours alone, in the three parts of a look, by scikit-learn."""
    for part in ('colours', 'layout', 'centre'):
        NearestNeighbors(n_neighbors=16, algorithm='brute').fit(signatures.looks[part].astype(np.float32)).kneighbors()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument('--photos', type=int, nargs='+', default=[10_000, 100_000])
    parser.add_argument('--classes', type=int, nargs='+', default=[10, 1000])
    parser.add_argument('--peer', action='store_true', help='also time the exact search, which takes minutes')
    args = parser.parse_args()
    torch.set_num_threads(1)
    threadpool_limits(1)
    print('| Photos | Classes | Seconds | True scenes | Found | Cut | Exact search, s |\n|---|---|---|---|---|---|---|')
    for classes in args.classes:
        for count in args.photos:
            signatures = synthetic(count, classes)
            start = time.process_time()
            scenes = scenes_of(signatures).reshape(-1, FRAMES)
            seconds = time.process_time() - start
            if args.peer:
                exact_search(signatures)
            peer = f'{time.process_time() - start - seconds:.1f}' if args.peer else ''
            cut = (scenes != scenes[:, :1]).any(1).sum()
            print(
                f'| {count:,} | {classes} | {seconds:.1f} | {len(scenes):,} | {scenes.max() + 1:,} | {cut} | {peer} |'
            )


if __name__ == '__main__':
    main()
