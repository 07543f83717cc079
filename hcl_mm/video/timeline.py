"""When each frame of a video is shown: from its packets where they can be trusted, else from decoding it."""

from bisect import bisect_right
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from fractions import Fraction
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

import av
from av.container import InputContainer
from av.video.frame import VideoFrame
from av.video.stream import VideoStream

from hcl_mm.errors import warn
from hcl_mm.video.container import ClipError, check_whole, cut_off, open_video

_MOST_REORDERED = 64  # codecs store a frame at most this far from where it is shown


class PacketInfo(NamedTuple):
    """What a packet says of itself. Times are in ticks of the stream's time base."""

    pts: int | None
    dts: int | None
    duration: int
    offset: int | None
    is_key: bool
    is_hidden: bool  # cut by an edit list, though later frames may depend on it


@dataclass(frozen=True)
class Timeline:
    """The frames in the order in which they are shown.

    Attributes:
        starts: When each frame appears, in ticks; strictly increasing.
        end: When the last one goes.
        tick: A tick's length in seconds.
        intra: The frames that decode on their own.
        packets: Each frame's place among the packets. Empty if the timeline comes from decoding.
    """

    starts: Sequence[int]
    end: int
    tick: Fraction
    intra: Sequence[int]
    packets: Sequence[int] = ()

    @property
    def seconds(self) -> float:
        """From the start of the first frame to the end of the last."""
        return float((self.end - self.starts[0]) * self.tick)

    def frame_at(self, share: Fraction, fast: bool = False) -> int:
        """The number of the frame that is on screen at a moment.

        Args:
            share: The moment, as a share of the duration.
            fast: Take the I-frame that is nearest to that moment instead.
        """
        moment = self.starts[0] + share * (self.end - self.starts[0])
        frame = bisect_right(self.starts, moment) - 1
        if not (fast and self.intra):
            return frame
        after = bisect_right(self.intra, frame)
        return min(self.intra[max(after - 1, 0) : after + 1], key=lambda near: abs(self.starts[near] - moment))


def scan_packets(path: Path, container: InputContainer, stream: VideoStream) -> list[PacketInfo]:
    """List the stream's packets without decoding them, and refuse a file that is cut off.

    Args:
        container: The file, newly opened.
    """
    packets = []
    is_short = False
    for packet in container.demux(stream):
        if packet.size:
            packets.append(
                PacketInfo(
                    packet.pts, packet.dts, packet.duration or 0, packet.pos, packet.is_keyframe, packet.is_discard
                )
            )
            is_short = packet.is_corrupt
    if is_short:
        raise cut_off(path)
    times = sorted(packet.pts for packet in packets if packet.pts is not None) or [0]
    seconds = float((_end(times, None) - times[0]) * (stream.time_base or 0))
    check_whole(path, container, seconds)
    if not packets:
        raise _no_frames(path)
    return packets


def timeline_from_packets(packets: Sequence[PacketInfo], stream: VideoStream) -> Timeline | None:
    """The timeline, or None if only decoding can tell which frames there are and in what order."""
    shown = [
        (packet.pts, number) for number, packet in enumerate(packets) if not packet.is_hidden and packet.pts is not None
    ]
    if not shown or stream.time_base is None or any(packet.pts is None for packet in packets):
        return None
    ordered = sorted(shown)
    starts = [pts for pts, _ in ordered]
    places = [number for _, number in ordered]
    if not packets[0].is_key or starts[0] < (packets[0].pts or 0):  # begins in the middle of a group of pictures
        return None
    if len(set(starts)) < len(starts):
        return None
    if stream.codec_context.has_b_frames:
        if stream.container.format.name in ('avi', 'asf'):  # these store the decoding order alone
            return None
        if all(packet.pts == packet.dts for packet in packets):  # and so did the program that wrote this file
            return None
        if any(abs(stored - place) > _MOST_REORDERED for (_, stored), place in zip(shown, places)):
            return None
        if not _is_increasing([pts for pts, number in shown if packets[number].is_key]):
            return None
    elif ordered != shown:
        return None
    intra = [frame for frame, number in enumerate(places) if packets[number].is_key]
    return Timeline(starts, _end(starts, packets[places[-1]].duration), stream.time_base, intra, places)


def timeline_from_decoding(path: Path) -> Timeline:
    """Decode every frame. If their timestamps are missing or out of order, each counts as equally long."""
    with open_video(path) as (container, stream):
        frames = [(frame.pts, frame.duration, frame.key_frame) for frame in decode_all(container, stream)]
        tick = stream.time_base
        rate = stream.guessed_rate or stream.average_rate or Fraction(25)
    if not frames:
        raise _no_frames(path)
    starts = [pts for pts, _, _ in frames if pts is not None]
    intra = [index for index, (_, _, is_key) in enumerate(frames) if is_key]
    if tick and len(starts) == len(frames) and _is_increasing(starts):
        return Timeline(starts, _end(starts, frames[-1][1]), tick, intra)
    steps = {later - earlier for earlier, later in pairwise(sorted(starts))}
    if len(starts) < len(frames) or len(steps) > 1 or 0 in steps:  # else they are even, and merely shuffled
        warn(f'{path}: its timestamps are missing or out of order, so its frames are taken as equally long.')
    return Timeline(range(len(frames)), len(frames), 1 / rate, intra)


def decode_all(container: InputContainer, stream: VideoStream) -> Iterator[VideoFrame]:
    """Every frame of a newly opened file."""
    started = False
    for packet in container.demux(stream):
        started = started or packet.is_keyframe
        if packet.size:
            try:
                yield from stream.decode(packet)
            except av.InvalidDataError:
                if started:  # a recording may begin with frames whose references it lacks
                    raise
    yield from stream.decode(None)


def _is_increasing(values: Sequence[int]) -> bool:
    return all(earlier < later for earlier, later in pairwise(values))


def _end(starts: Sequence[int], last_duration: int | None) -> int:
    """A last frame of unknown duration lasts as long as the one before it."""
    if last_duration and last_duration > 0:
        return starts[-1] + last_duration
    if len(starts) > 1:
        return starts[-1] + (starts[-1] - starts[-2])
    return starts[-1] + 1


def _no_frames(path: Path) -> ClipError:
    return ClipError(f'{path}: has no frame that can be decoded. Copy it again, or remove it from the list.')
