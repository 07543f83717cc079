"""Reading a video of any length from start to end, a few frames a step, in constant memory."""

import math
from collections import deque
from collections.abc import Iterator
from fractions import Fraction
from itertools import groupby
from pathlib import Path

import numpy as np
from av.container import InputContainer
from av.video.frame import VideoFrame
from av.video.stream import VideoStream

from hcl_mm.errors import HclError
from hcl_mm.io.images import IMAGE_SUFFIXES
from hcl_mm.video.clips import existing_clip
from hcl_mm.video.container import ClipError, check_whole, open_video
from hcl_mm.video.pictures import Painter
from hcl_mm.video.timeline import decode_all

LEAST_STEP = 0.01


def check_step(seconds: float) -> None:
    """Refuse a step that is no usable length of time."""
    if not LEAST_STEP <= seconds < math.inf:
        raise HclError(f'A step must be a number of seconds from {LEAST_STEP}, such as 2, and not {seconds:g}.')


def read_steps(
    path: str | Path, seconds: float, count: int, gap: float | None = None
) -> Iterator[tuple[float, float, np.ndarray]]:
    """Each step's start and end, with the BGR frames on screen at the middles of ``count`` equal parts of it.

    The last step ends with the video, and may have fewer frames. What is left after it, if that is too short for a
    frame of its own, is added to it.

    Args:
        gap: Follow each frame by the one that is on screen this many seconds later, or else by the last.

    Raises:
        ClipError: As :func:`read_frames_at` does, though for a cut-off file only on reaching its end.
    """
    check_step(seconds)
    path = existing_clip(path)
    step = Fraction(seconds).limit_denominator(10**6)
    if path.is_dir():
        raise ClipError(f'{path}: is a folder of frames, which have no times. Give a video file.')
    if path.suffix.lower() in {*IMAGE_SUFFIXES} - {'.gif'}:
        raise ClipError(f'{path}: is a picture, which has no times. Give a video file, or drop --every.')
    with open_video(path) as (container, stream):
        painter = Painter(stream)
        end = Fraction(0)

        def chosen() -> Iterator[tuple[int, np.ndarray]]:
            nonlocal end
            part = 0
            frame = None
            waiting: deque[tuple[Fraction, int, np.ndarray]] = deque()  # when a frame's partner is due
            for frame, end in _with_ends(container, stream):
                while (middle := (part + Fraction(1, 2)) * step / count) < end:
                    waiting.append((middle + Fraction(gap or 0), part // count, painter(frame)))
                    part += 1
                while waiting and waiting[0][0] < end:
                    yield from shown(*waiting.popleft()[1:], frame)
            if frame is None:
                raise ClipError(f'{path}: has no frame that can be decoded. Copy it again.')
            for _, number, picture in waiting if part else [(end, 0, painter(frame))]:
                yield from shown(number, picture, frame)

        def shown(number: int, picture: np.ndarray, later: VideoFrame) -> Iterator[tuple[int, np.ndarray]]:
            yield number, picture
            if gap is not None:
                yield number, painter(later)

        last = None
        for number, group in groupby(chosen(), lambda pair: pair[0]):
            if last is not None:
                yield last[0], float(number * step), last[1]
            last = float(number * step), np.stack([picture for _, picture in group])
        assert last is not None
        yield last[0], float(end), last[1]
        check_whole(path, container, float(end))


def _with_ends(container: InputContainer, stream: VideoStream) -> Iterator[tuple[VideoFrame, Fraction]]:
    """Each frame, with when it goes. One whose time is missing or out of order follows at the stream's rate."""
    usual = 1 / Fraction(stream.guessed_rate or stream.average_rate or 25)
    tick = stream.time_base or Fraction(0)
    shown = None
    start = Fraction(0)
    origin = None
    for frame in decode_all(container, stream):
        origin = frame.pts if origin is None else origin
        if shown is not None:
            stated = start if frame.pts is None or origin is None else (frame.pts - origin) * tick
            start = stated if stated > start else start + usual
            yield shown, start
        shown = frame
    if shown is not None:
        yield shown, start + ((shown.duration or 0) * tick or usual)
