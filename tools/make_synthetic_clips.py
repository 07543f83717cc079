"""Compose synthetic multi-label clips from the UC Merced images.

A clip pans over a few scenes in turn and has the labels of all of them, so no single frame shows every label.
"""

import argparse
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path

import av
import cv2
import numpy as np
from tqdm import tqdm

from hcl_mm.errors import HclError, listing
from hcl_mm.io.atomic import atomic_path, write_csv, write_text
from hcl_mm.io.images import IMAGE_SUFFIXES, read_image, swap_red_and_blue
from hcl_mm.io.paths import locate
from hcl_mm.io.table_files import read_table

SPLITS = {'train': 0.6, 'val': 0.15, 'test': 0.25}
SCENES = 3
SCENE_FRAMES = (8, 16)  # the fewest and the most
RATE = 12
SIDE = 128
PAN = 16  # pixels by which a scene is larger than the frame
NOTE = """SYNTHETIC clips for pipeline tests, not a video benchmark. Made by tools/make_synthetic_clips.py, seed {seed}.
Each of the {count} clips pans over {scenes} UC Merced images in turn, and has the labels of all of them.
No image is used twice, so none is shared between splits. sources.csv lists the images and frames of each clip.
Images: Yang & Newsam, ACM GIS 2010 (USGS imagery). Image labels: Chaudhuri, Demir, Chaudhuri & Bruzzone, IEEE TGRS.
"""


def read_source(folder: Path) -> tuple[list[str], dict[Path, set[str]]]:
    """The class names, and each image with its labels."""
    table = read_table(folder / 'LandUse_Multilabeled.txt').with_header()
    classes = list(table.header[1:])
    files = {path.stem: path for path in folder.glob('Images/*/*') if path.suffix.lower() in IMAGE_SUFFIXES}
    if missing := [row[0] for row in table.rows if row[0] not in files]:
        raise HclError(f'{folder / "Images"}: lacks {listing(missing)}. Unpack the images there, a folder a scene.')
    marks = table.numbers(range(1, len(table.header)))
    return classes, {
        files[row[0]]: {name for name, mark in zip(classes, marked) if mark} for row, marked in zip(table.rows, marks)
    }


def draw_scenes(pool: list[Path], labels: dict[Path, set[str]]) -> list[Path]:
    """Take a clip's images out of a shuffled pool. Each brings a label that those before it lack."""
    scenes: list[Path] = []
    shown: set[str] = set()
    for _ in range(SCENES):
        image = next((image for image in pool if labels[image] - shown), None)
        if image is None:
            raise HclError('There are too few images for that many clips. Lower --clips.')
        pool.remove(image)
        scenes.append(image)
        shown |= labels[image]
    return scenes


def pan(scenes: Sequence[Path], lengths: Sequence[int], random: np.random.Generator) -> Iterator[np.ndarray]:
    """The frames of a window that drifts over each scene."""
    for scene, length in zip(scenes, lengths):
        image = cv2.resize(swap_red_and_blue(read_image(scene)), (SIDE + PAN, SIDE + PAN), interpolation=cv2.INTER_AREA)
        start, end = random.integers(0, PAN + 1, (2, 2))
        for top, left in np.linspace(start, end, length).round().astype(int):
            yield np.ascontiguousarray(image[top : top + SIDE, left : left + SIDE])


def encode(path: Path, frames: Iterator[np.ndarray]) -> None:
    """Write H.264. One thread makes the file the same on every run."""
    with atomic_path(path) as partial, av.open(str(partial), 'w') as container:
        stream = container.add_stream('libx264', RATE, options={'preset': 'veryfast', 'crf': '20', 'threads': '1'})
        stream.width = SIDE
        stream.height = SIDE
        stream.pix_fmt = 'yuv420p'
        stream.gop_size = RATE
        for frame in frames:
            container.mux(stream.encode(av.VideoFrame.from_ndarray(frame, 'bgr24')))
        container.mux(stream.encode())


def make_clips(source: Path, out: Path, count: int, seed: int) -> None:
    """Write ``count`` clips, their label tables, the class list and a note."""
    classes, labels = read_source(source)
    random = np.random.default_rng(seed)
    images = sorted(labels)
    random.shuffle(images)
    plans = {
        split: [draw_scenes(images, labels) for _ in range(max(round(count * share), 1))]
        for split, share in SPLITS.items()
    }
    for split in SPLITS:  # an interrupted run must not leave earlier labels beside new clips
        (out / f'{split}.csv').unlink(missing_ok=True)
    sources: list[tuple[object, ...]] = [('id', 'image', 'frames')]
    for split, clips in plans.items():
        rows = [('id', 'labels')]
        for number, scenes in enumerate(tqdm(clips, split, unit='clip', disable=None)):
            name = f'{split}_{number:03}.mp4'
            lengths = random.integers(*SCENE_FRAMES, SCENES, endpoint=True).tolist()
            encode(out / 'clips' / name, pan(scenes, lengths, random))
            rows.append((name, '|'.join(label for label in classes if any(label in labels[s] for s in scenes))))
            sources += [(name, scene.name, length) for scene, length in zip(scenes, lengths)]
        write_csv(out / f'{split}.csv', rows)
    write_csv(out / 'sources.csv', sources)
    write_text(out / 'classes.txt', '\n'.join(classes) + '\n')
    write_text(out / 'SOURCE.txt', NOTE.format(seed=seed, count=sum(map(len, plans.values())), scenes=SCENES))
    print(f'{out}: ' + ', '.join(f'{len(clips)} {split}' for split, clips in plans.items()) + ' synthetic clips')


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument('--source', default='data/ucmerced_multilabel', help='default: %(default)s')
    parser.add_argument('--out', default='data/ucmerced_clips', help='default: %(default)s')
    parser.add_argument('--clips', type=int, default=600, help='in all splits together; default: %(default)s')
    parser.add_argument('--seed', type=int, default=0)
    arguments = parser.parse_args()
    try:
        make_clips(locate(arguments.source), locate(arguments.out), arguments.clips, arguments.seed)
    except HclError as error:
        sys.exit(str(error))


if __name__ == '__main__':
    main()
