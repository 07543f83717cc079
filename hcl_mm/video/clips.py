"""Reading chosen frames of a clip: a video file, or a folder of frames."""

import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from fractions import Fraction
from pathlib import Path

import numpy as np
from av.video.frame import VideoFrame

from hcl_mm.errors import HclError, warn
from hcl_mm.io.paths import VIDEO_SUFFIXES, locate
from hcl_mm.video.container import ClipError, cut_off, open_video
from hcl_mm.video.frame_folders import list_frames, read_listed
from hcl_mm.video.pictures import Painter, check_positive, shrink
from hcl_mm.video.seeking import MisleadingPackets, decode_frames
from hcl_mm.video.timeline import (
    Timeline,
    decode_all,
    scan_packets,
    timeline_from_decoding,
    timeline_from_packets,
)

__all__ = ['VIDEO_SUFFIXES', 'ClipError', 'ClipInfo', 'check_clip', 'read_frames_at', 'read_keyframes', 'shrink']


@dataclass(frozen=True)
class ClipInfo:
    """What a clip holds, whatever its header says.

    Attributes:
        frames: How many frames are shown.
        seconds: For how long; None for a folder of frames.
        size: The upright picture's ``(width, height)``.
    """

    frames: int
    seconds: float | None
    size: tuple[int, int]


def read_keyframes(path: str | Path, count: int, *, fast: bool = False, short_side: int | None = None) -> np.ndarray:
    """The frames shown at the middles of ``count`` equal spans of a clip. A short clip repeats frames.

    The result and the errors are those of :func:`read_frames_at`.

    Args:
        path: A local video file, or a folder of frames.
        fast: Take the I-frame nearest to each moment instead.
        short_side: :func:`shrink` each frame as it is read, which saves memory.
    """
    return read_frames_at(path, span_middles(count), fast=fast, short_side=short_side)


def read_frames_at(
    path: str | Path, positions: Sequence[float], *, fast: bool = False, short_side: int | None = None
) -> np.ndarray:
    """The frames shown at given moments of a clip.

    Args:
        path: A local video file, or a folder of frames.
        positions: Shares of the clip's duration, from 0 up to but not including 1, in any order.
        fast: Take the I-frame nearest to each moment instead.

    Returns:
        Upright uint8 BGR with square pixels, ``(len(positions), H, W, 3)``.

    Raises:
        ClipError: If the clip is missing, empty, cut off, damaged or without a picture.
    """
    if len(positions) == 0:
        raise HclError('positions is empty. Give at least one.')
    shares = [exact_share(position) for position in positions]
    _, pictures = _read(path, lambda timeline: [timeline.frame_at(share, fast) for share in shares], short_side)
    return np.stack(pictures)


def read_frame_pairs(path: str | Path, count: int, gap: float) -> np.ndarray:
    """The frames of :func:`read_keyframes`, each followed by the one that is shown a moment later.

    Args:
        path: A local video file, or a folder of frames. In a folder, the later frame is the next one.
        gap: The seconds between the frames of a pair. At the clip's end, the later one is the last frame.
    """

    def choose(timeline: Timeline) -> list[int]:
        seconds = 1 if locate(path).is_dir() else gap
        step = max(1, round(seconds * len(timeline.starts) / timeline.seconds))
        firsts = [timeline.frame_at(exact_share(position), False) for position in span_middles(count)]
        return [frame for first in firsts for frame in (first, min(first + step, len(timeline.starts) - 1))]

    return np.stack(_read(path, choose, None)[1])


def check_clip(path: str | Path) -> ClipInfo:
    """Check that a clip is all there and that its first and last frames decode, or raise :class:`ClipError`."""
    timeline, (picture, _) = _read(path, lambda timeline: [0, len(timeline.starts) - 1], None)
    seconds = None if locate(path).is_dir() else timeline.seconds
    return ClipInfo(len(timeline.starts), seconds, (picture.shape[1], picture.shape[0]))


def is_clip(path: str | Path) -> bool:
    """Whether a sample's path is a video or a folder of frames, and not an image."""
    return os.path.isdir(path) or Path(path).suffix.lower() in VIDEO_SUFFIXES


def span_middles(count: int) -> list[float]:
    """The positions at the middles of ``count`` equal spans."""
    check_positive('count', count)
    return [(span + 0.5) / count for span in range(count)]


def exact_share(position: float) -> Fraction:
    """A position as the fraction that it stands for, so that 0.15 of 20 frames is 3, and not a little less.

    Args:
        position: A share of the clip's duration, from 0 up to but not including 1.
    """
    if not 0 <= position < 1:
        raise HclError(f'A position in a clip must be at least 0 and below 1, not {position}.')
    share = Fraction(float(position))
    simple = share.limit_denominator(10**9)
    return simple if simple < 1 else share


def existing_clip(path: str | Path) -> Path:
    """:func:`locate` a clip, which must be a folder or a plain file with something in it."""
    clip = locate(path)
    if not os.path.exists(clip):
        raise ClipError(f'{clip}: no such clip. Give a local file or folder; a relative path starts in {Path.cwd()}.')
    if not clip.is_dir() and not (clip.is_file() and clip.stat().st_size):
        raise ClipError(f'{clip}: is empty. Copy it again, or remove it from the list.')
    return clip


def _read(
    path: str | Path, choose: Callable[[Timeline], list[int]], short_side: int | None
) -> tuple[Timeline, list[np.ndarray]]:
    """The clip's timeline, and the pictures of the frames that ``choose`` picks from it."""

    def in_order(frames: list[int], numbered: Iterable[tuple[int, np.ndarray]]) -> list[np.ndarray]:
        pictures = {frame: shrink(picture, short_side) for frame, picture in numbered}
        return [pictures[frame] for frame in frames]

    path = existing_clip(path)
    if path.is_dir():
        files = list_frames(path)
        even = Timeline(range(len(files)), len(files), Fraction(1), ())
        frames = choose(even)
        return even, in_order(frames, read_listed(files, set(frames)))
    with open_video(path) as (container, stream):
        painter = Painter(stream)
        packets = scan_packets(path, container, stream)
        if timeline := timeline_from_packets(packets, stream):
            frames = choose(timeline)
            decoded = decode_frames(container, stream, packets, timeline, frames)
            try:
                return timeline, in_order(frames, _paint(path, painter, decoded))
            except MisleadingPackets:
                pass
    timeline = timeline_from_decoding(path)
    frames = choose(timeline)
    return timeline, in_order(frames, _paint(path, painter, _decode_from_start(path, set(frames))))


def _decode_from_start(path: Path, frames: set[int]) -> Iterator[tuple[int, VideoFrame]]:
    last = max(frames)
    with open_video(path) as (container, stream):
        for number, frame in enumerate(decode_all(container, stream)):
            if number in frames:
                yield number, frame
            if number == last:
                return
    raise cut_off(path)


def _paint(path: Path, painter: Painter, decoded: Iterable[tuple[int, VideoFrame]]) -> Iterator[tuple[int, np.ndarray]]:
    for number, frame in decoded:
        if frame.is_corrupt:
            warn(f'{path}, frame {number}: is damaged, and the decoder has patched it. Copy the clip again.')
        yield number, painter(frame)
