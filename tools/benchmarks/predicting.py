"""``hcl-mm predict`` beside the bare model: the time to its first answer, its rate, and its memory on many files.

Times are processor times, with the model on one thread.
"""

import argparse
import itertools
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import torch
from hcl_mm.apis.inputs import files_of
from hcl_mm.apis.trained import Trained
from PIL import Image
from torch.nn.modules.module import register_module_forward_hook

from hcl_mm import cli

PREDICT = [sys.executable, '-m', 'hcl_mm', 'predict']


def process_seconds(command: list[str]) -> float:
    """A command's processor time."""
    before = sum(os.times()[2:4])
    subprocess.run(command, stdout=subprocess.DEVNULL, env=os.environ | {'OMP_NUM_THREADS': '1'}, check=True)
    return sum(os.times()[2:4]) - before


def start(checkpoint: str, files: list[str], repeats: int) -> str:
    """The whole command on one image, beside a process that only imports torch and builds the backbone."""
    settings = Trained(checkpoint, 'cpu').settings
    if extractor := settings['extractor']:
        bare = f'import torch, timm; timm.create_model({extractor["model"]!r})'
    else:
        backbone = settings['model'].get('classifier', settings['model'])['backbone']
        bare = f'import torch, mmpretrain.models as models; models.build_backbone({backbone!r})'
    commands = [*PREDICT, checkpoint, files[0], '--csv'], [sys.executable, '-W', 'ignore', '-c', bare]
    pairs = [[process_seconds(command) for command in commands] for _ in range(repeats)]
    ours, peer = map(statistics.median, zip(*pairs))
    return f'First answer, s | {ours:.1f} | {peer:.1f} | {statistics.median(a / b for a, b in pairs):.2f}'


def rate(checkpoint: str, files: list[str], repeats: int) -> str:
    """From files to a CSV file, beside the network alone on a batch that is ready.

    The two take turns a batch at a time, as a shared machine's speed drifts. The clock starts after the first batch.
    """

    def clocks() -> np.ndarray:
        """Of all the threads, and of this one, which does all but the decoding."""
        return np.array([time.process_time(), time.thread_time()])

    def take_turn(module: torch.nn.Module, *_: object) -> None:
        if type(module) is type(network) and module is not network:
            before = time.thread_time()
            network(batch)
            turns.append((time.thread_time() - before, clocks()))

    pictures, files, pairs = Trained(checkpoint, 'cpu').pictures, files[: min(16, len(files) // 32) * 32], []
    side = pictures.prepare(pictures.read(files[0]), '').shape[1:3]
    network = pictures.network if hasattr(pictures, 'network') else pictures.model.classifier.backbone
    batch = torch.randn(32, 3, *side).contiguous(memory_format=torch.channels_last)
    with tempfile.TemporaryDirectory() as folder, register_module_forward_hook(take_turn):
        for _ in range(repeats):
            turns: list[tuple[float, np.ndarray]] = []
            cli.main(['predict', checkpoint, *files, '-o', f'{folder}/out.csv'])
            bare, count = sum(own for own, _ in turns[1:]), len(files) - 32
            # The second batch was decoded before the clock started, so the others stand in for it.
            whole, own = clocks() - turns[0][1] - bare
            pairs.append(
                (count / np.array([own + (whole - own) * count / (count - 32), own]), np.full(2, count / bare))
            )
    (ours, peer), ratios = np.median(pairs, 0), np.median([a / b for a, b in pairs], 0)
    names = 'Images a second, on one core', "Images a second, without the decoding threads' time"
    return ' |\n| '.join(f'{name} | {a:.1f} | {b:.1f} | {c:.2f}' for name, a, b, c in zip(names, ours, peer, ratios))


def memory(checkpoint: str, files: list[str], repeats: int) -> str:
    """100,000 links to a few tiny images, beside 10,000."""
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        for number, file in enumerate(files[:10]):
            Image.open(file).convert('RGB').resize((32, 32)).save(folder / f'{number}.bmp')
        for part, number in itertools.product(range(10), range(10_000)):
            (folder / f'all/{part}').mkdir(parents=True, exist_ok=True)
            (folder / f'all/{part}/{number}.bmp').symlink_to(folder / f'{number % len(files[:10])}.bmp')
        # A child's ru_maxrss starts at its parent's, so the command reports its own peak.
        measured = "import timing, hcl_mm.cli; assert not hcl_mm.cli.main(); print(timing._status('VmHWM'))"
        command = [sys.executable, '-c', measured, 'predict', os.path.abspath(checkpoint), '-o', f'{name}/out.csv']
        few, many = (
            int(subprocess.check_output([*command, folder / own], cwd=Path(__file__).parent)) / 1024
            for own in ('all/0', 'all')
        )
    return f'Peak MB, 100,000 images and 10,000 | {many:.0f} | {few:.0f} | {many / few:.2f}'


def main() -> None:
    rows = {row.__name__: row for row in (start, rate, memory)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument('checkpoint')
    parser.add_argument('images', help='a folder of a few hundred')
    parser.add_argument('--only', nargs='+', choices=list(rows), default=list(rows))
    parser.add_argument('--repeats', type=int, default=3)
    args = parser.parse_args()
    torch.set_num_threads(1)
    print('| Work | Ours | Peer | Ours / peer |\n|---|---|---|---|')
    for name in args.only:
        print(f'| {rows[name](args.checkpoint, files_of(args.images, False), args.repeats)} |', flush=True)


if __name__ == '__main__':
    main()
