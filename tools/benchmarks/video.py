"""Time frame reading against mmcv.VideoReader, and the keyframe cache against the clip.

Prints median times and their ratios, and exits with 1 if a ratio misses its goal or the frames differ.
"""

import argparse
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import av
import cv2
import mmcv
import numpy as np

from hcl_mm.video.clips import read_frames_at, read_keyframes
from hcl_mm.video.keyframe_cache import KeyframeCache

SECONDS = 20
RATE = 25  # at 30 a second, all ten frames would be I-frames of the GOP 30 clip, which flatters us
COUNT = 10
POSITIONS = np.random.default_rng(0).random(20).tolist()


def write_clip(path: Path, gop: int, height: int) -> None:
    """A pan over a texture with a moving inset, in x264's default preset, with I-frames only every ``gop`` frames."""
    width = height * 8 // 9 * 2
    length = SECONDS * RATE
    random = np.random.default_rng(0)
    size = (width + length, height + length // 2)
    layers = [random.random((size[1] // grain, size[0] // grain, 3), np.float32) for grain in (60, 12, 3)]
    scene = np.tensordot([140, 75, 40], [cv2.resize(layer, size) for layer in layers], 1).astype(np.uint8)
    with av.open(str(path), 'w') as container:
        stream = container.add_stream('libx264', RATE, options={'sc_threshold': '0', 'threads': '1'})
        stream.width = width
        stream.height = height
        stream.pix_fmt = 'yuv420p'
        stream.gop_size = gop
        for number in range(length):
            frame = scene[number // 2 : number // 2 + height, number : number + width].copy()
            side = height // 3
            left = 3 * number % (width - height // 3)
            turn = cv2.getRotationMatrix2D((side, side), number, 1)
            frame[side : 2 * side, left : left + side] = cv2.warpAffine(scene, turn, (side, side))
            container.mux(stream.encode(av.VideoFrame.from_ndarray(frame, 'bgr24')))
        container.mux(stream.encode())


def mmcv_keyframes(path: Path, *, seek: bool) -> np.ndarray:
    """The same frames, by indexing or by reading through the clip."""
    reader = mmcv.VideoReader(str(path))
    wanted = [(2 * span + 1) * len(reader) // (2 * COUNT) for span in range(COUNT)]
    if seek:
        return np.stack([reader[number] for number in wanted])
    return np.stack([frame for number, frame in zip(range(wanted[-1] + 1), reader) if number in wanted])


def time_in_turn(jobs: list[Callable[[], object]], repeats: int) -> np.ndarray:
    """Median wall and CPU milliseconds, ``(jobs, 2)``. The jobs alternate, so that other load falls on all alike."""
    times = np.empty((repeats + 1, len(jobs), 2))
    for repeat in range(repeats + 1):
        for index, job in enumerate(jobs):
            wall = time.perf_counter()
            cpu = time.process_time()
            job()
            times[repeat, index] = time.perf_counter() - wall, time.process_time() - cpu
    return 1000 * np.median(times[1:], axis=0)  # the first round warms up


def report(title: str, ours: np.ndarray, other: np.ndarray, goal: float) -> bool:
    """Print one comparison, and say whether both clocks meet the goal."""
    ratios = other / ours
    met = bool((ratios >= goal).all())
    cells = [
        f'{clock} {ours[i]:6.1f} vs {other[i]:6.1f} ms {ratios[i]:5.1f}x' for i, clock in enumerate(('wall', 'CPU'))
    ]
    print(f'  {title:<38}{"   ".join(cells)}   goal {goal:g}x {"met" if met else "MISSED"}')
    return met


def compare(path: Path, cache: KeyframeCache, repeats: int) -> bool:
    """Run all the comparisons on one clip."""
    frames = read_keyframes(path, COUNT)
    same = all(np.array_equal(frames, mmcv_keyframes(path, seek=seek)) for seek in (True, False))
    print(f'  frames equal those of mmcv.VideoReader: {same}')
    cache.store(path)
    ours, indexed, through, cached, direct = time_in_turn(
        [
            lambda: read_keyframes(path, COUNT),
            lambda: mmcv_keyframes(path, seek=True),
            lambda: mmcv_keyframes(path, seek=False),
            lambda: [cache.training_frame(path, position).shape for position in POSITIONS],
            lambda: [read_frames_at(path, [position], short_side=cache.short_side).shape for position in POSITIONS],
        ],
        repeats,
    )
    results = [
        report(f'{COUNT} frames vs mmcv, indexing', ours, indexed, 1.5),
        report(f'{COUNT} frames vs mmcv, reading through', ours, through, 1.5),
        report('training frame, cache vs clip', cached / len(POSITIONS), direct / len(POSITIONS), 10),
    ]
    return same and all(results)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument('--height', type=int, default=360, help='of the 16:9 clips; default: %(default)s')
    parser.add_argument('--repeats', type=int, default=7)
    arguments = parser.parse_args()
    cv2.setNumThreads(1)  # for resizing; mmcv's decoder still uses every core
    results = []
    with tempfile.TemporaryDirectory() as folder:
        for gop in (30, 250):
            path = Path(folder, f'gop{gop}.mp4')
            write_clip(path, gop, arguments.height)
            print(f'GOP {gop}: {SECONDS} s of {arguments.height}p H.264, {path.stat().st_size / 1e6:.1f} MB')
            results.append(compare(path, KeyframeCache(Path(folder, 'cache')), arguments.repeats))
    sys.exit(0 if all(results) else 1)


if __name__ == '__main__':
    main()
