"""Whether the spans of ``predict --every`` change where a ten-minute video's clips are joined, and its memory.

Needs fight_clips in the data folder. Held-out clips are joined in a seeded random order, over and over. The model is a
linear head on frozen features, from two frames a step. With ``--task fight`` a third of the source videos are held out.
With ``--task scene`` the label is the source, among those with six clips or more, and a third of each one's clips are.
"""

import argparse
import csv
import json
import random
import subprocess
import sys
from collections import Counter
from fractions import Fraction
from itertools import cycle, pairwise
from pathlib import Path

import av

from hcl_mm import cli
from hcl_mm.apis import Inferencer
from hcl_mm.io.atomic import write_csv
from hcl_mm.io.paths import data_root

RATE, SIZE = 10, (256, 144)
# A child's ru_maxrss starts at its parent's, so the command reports its own peak.
MEASURED = "import hcl_mm.cli; hcl_mm.cli.main(); print(open('/proc/self/status').read().split('VmHWM:')[1].split()[0])"


def run(*arguments: object) -> None:
    if cli.main(list(map(str, arguments))):
        raise SystemExit(1)


def join(clips: list[dict], out: Path, seconds: int) -> list[tuple[float, dict]]:
    """Write the video, and return when each clip starts."""
    starts, written = [], 0
    with av.open(str(out), 'w') as container:
        stream = container.add_stream('libx264', RATE, options={'preset': 'ultrafast', 'crf': '16', 'threads': '1'})
        stream.width, stream.height = SIZE
        for clip in cycle(clips):
            if written >= seconds * RATE:
                break
            starts.append((written / RATE, clip))
            with av.open(clip['file']) as source:
                frames = list(source.decode(video=0))
                rate = float(source.streams.video[0].average_rate or 25)
            for moment in range(max(1, round(len(frames) / rate * RATE))):
                picture = frames[min(round(moment * rate / RATE), len(frames) - 1)].reformat(*SIZE, 'yuv420p')
                picture.pts, picture.time_base, picture.pict_type = written, Fraction(1, RATE), 0
                container.mux(stream.encode(picture))
                written += 1
        container.mux(stream.encode())
    return starts


def predict(checkpoint: Path, video: Path, every: float) -> tuple[list[dict], float]:
    """The spans, and the command's peak megabytes."""
    out = video.with_suffix('.json')
    command = [sys.executable, '-c', MEASURED, 'predict', checkpoint, video, f'--every={every}', '-o', out]
    peak = int(subprocess.check_output(command)) / 1024
    return json.loads(out.read_text()), peak


def share_of(label: str, start: float, end: float, spans: list[dict]) -> float:
    """How much of a time the spans give this label."""
    own = [span for span in spans if span['labels'][0]['label'] == label]
    return sum(max(0, min(end, span['end']) - max(start, span['start'])) for span in own) / (end - start)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument('folder', type=Path, help='for the run and the videos')
    parser.add_argument('--every', type=float, default=1)
    parser.add_argument('--task', choices=['fight', 'scene'], default='fight')
    parser.add_argument('--backbone', default='facebook/dinov2-small')
    parser.add_argument('--size', type=int, default=112)
    args, root = parser.parse_args(), data_root() / 'fight_clips'
    with open(root / 'labels.csv') as file:
        clips = [row | {'file': str(root / row['clip'])} for row in csv.DictReader(file)]
    held = [clip for clip in clips if int(clip['source']) % 3 == 0]
    if args.task == 'scene':
        sizes = Counter(clip['source'] for clip in clips)
        clips = [clip | {'label': f'scene{clip["source"]}'} for clip in clips if sizes[clip['source']] >= 6]
        held = sorted(clips, key=lambda clip: clip['label'])[::3]
    random.Random(0).shuffle(held)
    table, config, work = (args.folder / name for name in ('train.csv', 'config.py', 'run'))
    write_csv(table, [('clip', 'label'), *((clip['clip'], clip['label']) for clip in clips if clip not in held)])
    frozen = ['--backbone', args.backbone, '--frozen', '--size', args.size]
    run('init', '--train', table, '--files', root, *frozen, '-o', config, '--force')
    frames = [f'{split}_dataloader.dataset.extractor.frames=2' for split in ('train', 'val', 'test')]
    run('train', config, '--work-dir', work, '--cfg-options', 'log_level=ERROR', *frames)
    checkpoint = work / Path((work / 'last_checkpoint').read_text()).name
    for clip, (_, labels) in zip(held, Inferencer(checkpoint)([clip['file'] for clip in held])):
        clip['is_right'] = labels[0].label == clip['label']
    print(f'{len(held)} held-out clips, of which {sum(clip["is_right"] for clip in held)} are classified correctly.')

    join(held, args.folder / 'short.mp4', 60)
    starts = join(held, args.folder / 'long.mp4', 600)
    (_, short_peak), (spans, peak) = (
        predict(checkpoint, args.folder / f'{name}.mp4', args.every) for name in ('short', 'long')
    )
    borders = [(b['start'], b['labels'][0]['label']) for b in spans[1:]]
    print(f'{len(starts)} clips in {spans[-1]["end"]:.0f} s give {len(spans)} spans.')
    as_files = [clip['is_right'] for _, clip in starts]
    ends = [*(at for at, _ in starts[1:]), spans[-1]['end']]
    in_video = [share_of(clip['label'], at, end, spans) > 0.5 for (at, clip), end in zip(starts, ends)]
    for name, is_right in (('as files', as_files), ('for most of their time in the video', in_video)):
        changes = [
            (at, after['label'])
            for ((_, before), (at, after)), both in zip(pairwise(starts), pairwise(is_right))
            if all(both) and before['label'] != after['label']
        ]
        found = sum(any(abs(at - time) <= args.every and new == own for time, new in borders) for at, own in changes)
        print(f'Joins of two classes whose clips are right {name}: {found} of {len(changes)} have a border in a step.')
    print(f'Peak memory: {peak:.0f} MB for ten minutes, and {short_peak:.0f} MB for one.')


if __name__ == '__main__':
    main()
