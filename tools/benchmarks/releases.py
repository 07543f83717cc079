"""Embedding and whole commands beside an earlier checkout, in processor seconds on one thread, from empty caches.

It takes its photos from the grocery set. Make the other checkout with: git worktree add FOLDER COMMIT
"""

import argparse
import os
import random
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from hcl_mm.io.paths import data_root

NETWORKS = (
    ('facebook/dinov2-small', 112, 480),
    ('facebook/dinov2-small', 224, 160),
    ('timm/ViT-B-16-SigLIP2', 224, 64),
)
# It prints the seconds of filling a cache as fit does, after a first batch. A checkout may have no 8-bit network.
EMBEDDING = """
import importlib.util, sys, time
from hcl_mm.encoders.cache import EncoderCache
from hcl_mm.encoders.encoder import Encoder
name, size, *files = sys.argv[1:]
encoder = Encoder.pretrained(name, int(size))
if importlib.util.find_spec('hcl_mm.encoders.precision'):
    encoder = importlib.import_module('hcl_mm.encoders.precision').in_int8(encoder)
cache = EncoderCache(encoder)
cache.fill(files[:2])
start = time.process_time()
cache.fill(files[2:])
print(time.process_time() - start)
"""


class Checkout:
    """Runs Python on one checkout, in a folder of its own."""

    def __init__(self, code: Path, folder: Path) -> None:
        self.code = code.absolute()
        self.folder = folder
        folder.mkdir()

    def run(self, *arguments: object, status: int = 0) -> tuple[float, str]:
        """The processor seconds, and what was printed."""
        with tempfile.TemporaryDirectory() as cache:
            variables = {'PYTHONPATH': str(self.code), 'OMP_NUM_THREADS': '1', 'HCL_MM_DATA': cache}
            before = sum(os.times()[2:4])
            command = [sys.executable, *map(str, arguments)]
            done = subprocess.run(command, cwd=self.folder, env=os.environ | variables, capture_output=True, text=True)
            assert done.returncode == status, done.stderr
        return sum(os.times()[2:4]) - before, done.stdout


def print_row(name: str, earlier: float, now: float) -> None:
    print(f'| {name} | {earlier:.3g} | {now:.3g} | {earlier / now:.1f}× |', flush=True)


def copied(files: list[Path], folder: Path) -> Path:
    """In folders that are named as theirs are."""
    for file in files:
        (folder / file.parent.name).mkdir(parents=True, exist_ok=True)
        shutil.copy(file, folder / file.parent.name)
    return folder


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument('earlier', type=Path, help='the folder of the other checkout')
    parser.add_argument('--only', choices=['embedding', 'commands'])
    args = parser.parse_args()
    train, test = (sorted((data_root() / 'grocery' / split).absolute().rglob('*.jpg')) for split in ('train', 'test'))
    random.Random(0).shuffle(train)
    print('| Work | Earlier | Now | Faster by |\n|---|---|---|---|')
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        checkouts = [Checkout(args.earlier, folder / 'earlier'), Checkout(Path(__file__).parents[2], folder / 'now')]
        for network, size, count in NETWORKS if args.only != 'commands' else ():
            printed = [checkout.run('-c', EMBEDDING, network, size, *train[: count + 2])[1] for checkout in checkouts]
            print_row(f'{network} at {size} px, ms a photo', *(1000 * float(text) / count for text in printed))
        if args.only == 'embedding':
            return
        labelled, new = copied(train[:2000], folder / 'labelled'), copied(test[:1000], folder / 'new')
        commands = [
            ('fit on 2,000 photos', 0, ['fit', labelled, '--preset', 'fast', '--size', 224, '-o', 'model.pth']),
            ('predict on 1,000 photos', 0, ['predict', 'model.pth', new, '-o', 'answers.csv']),
            ('predict on 1 photo', 0, ['predict', 'model.pth', test[0]]),
            ('A mistyped flag', 2, ['predict', 'model.pth', test[0], '--topkk', 3]),
            ('A mistyped path', 2, ['predict', 'modle.pth', test[0]]),
        ]
        for title, status, arguments in commands:
            seconds = [checkout.run('-m', 'hcl_mm', *arguments, status=status)[0] for checkout in checkouts]
            print_row(f'{title}, seconds', *seconds)


if __name__ == '__main__':
    main()
