"""Decoding chosen frames of a video with as little work as still gives the exact picture."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import chain

import av
from av.container import InputContainer
from av.packet import Packet
from av.video.frame import VideoFrame
from av.video.stream import VideoStream

from hcl_mm.video.timeline import PacketInfo, Timeline

# Reading past this many packets costs about as much as a seek, which may land a group of pictures early.
_SEEK_COST = 100
# Here no frame depends on one marked as non-reference. In HEVC, those of a higher temporal layer may.
_SKIPPING_CODECS = ('h264', 'mpeg2video')


class MisleadingPackets(Exception):
    """The decoder did not give what the packets promised, so the file must be decoded from its start."""


@dataclass
class Run:
    """Packets ``first`` to ``last``, decoded in one go from an I-frame."""

    first: int
    last: int


def plan_runs(packets: Sequence[PacketInfo], wanted: Collection[int]) -> list[Run]:
    """The fewest packets that decode the wanted ones: a run goes on unless a later I-frame is nearer to the next.

    Args:
        packets: All the stream's packets, in stored order.
        wanted: The numbers of the packets to decode.
    """
    runs: list[Run] = []
    for last in sorted(wanted):
        first = last
        # In an open group of pictures, a frame shown before its I-frame also needs the group before.
        while first and not (packets[first].is_key and (packets[first].pts or 0) <= (packets[last].pts or 0)):
            first -= 1
        while runs and first <= runs[-1].last:
            first = min(first, runs.pop().first)
        runs.append(Run(first, last))
    return runs


def decode_frames(
    container: InputContainer,
    stream: VideoStream,
    packets: Sequence[PacketInfo],
    timeline: Timeline,
    frames: Collection[int],
) -> Iterator[tuple[int, VideoFrame]]:
    """Yield each of the timeline's ``frames`` with its number, or raise :class:`MisleadingPackets`.

    Args:
        frames: The numbers of the frames to decode.
    """
    pending = {timeline.packets[frame]: frame for frame in frames}
    cursor = _Cursor(container, stream, packets)
    try:
        for run in plan_runs(packets, pending):
            is_sound = run.first == 0 or packets[run.first].is_hidden
            latest = None
            for frame in _decode_run(stream, cursor.read(run), set(pending)):
                packet_number = frame.pts
                if packet_number is None or not run.first <= packet_number <= run.last:
                    raise MisleadingPackets
                pts = packets[packet_number].pts or 0
                if latest is not None and pts <= latest:
                    raise MisleadingPackets
                latest = pts
                is_sound = is_sound or (packet_number == run.first and frame.key_frame)
                if packet_number in pending:
                    if not is_sound:
                        raise MisleadingPackets
                    yield pending.pop(packet_number), frame
    except av.FFmpegError as error:
        raise MisleadingPackets from error
    if pending:
        raise MisleadingPackets


def _decode_run(stream: VideoStream, run: Iterator[tuple[int, Packet]], wanted: set[int]) -> Iterator[VideoFrame]:
    """The frames of a run, each with its packet's number as ``pts``, less unwanted ones that no other needs."""
    decoder = stream.codec_context
    may_skip = decoder.name in _SKIPPING_CODECS
    for packet_number, packet in run:
        if may_skip:
            decoder.skip_frame = 'DEFAULT' if packet_number in wanted else 'NONREF'
        packet.pts = packet_number
        packet.dts = None
        yield from decoder.decode(packet)
    yield from decoder.decode(None)
    decoder.flush_buffers()


class _Cursor:
    """Reads packets by number. Containers seek roughly, so it finds out where each seek has landed."""

    def __init__(self, container: InputContainer, stream: VideoStream, packets: Sequence[PacketInfo]) -> None:
        self._container = container
        self._stream = stream
        self._packets = packets
        self._numbers = {(packet.offset, packet.pts): packet_number for packet_number, packet in enumerate(packets)}
        self._source: Iterator[tuple[int, Packet]] = iter(())
        self._last: int | None = None

    def read(self, run: Run) -> Iterator[tuple[int, Packet]]:
        """The packets of a run that lies after the last one read."""
        if self._last is None or run.first - self._last > _SEEK_COST:
            self._seek(run.first)
        for packet_number, packet in self._source:
            self._last = packet_number
            if packet_number >= run.first:
                yield packet_number, packet
            if packet_number == run.last:
                return
        raise MisleadingPackets

    def _seek(self, goal: int) -> None:
        """Move to a packet, or to a little before it."""
        moment = min(time for time in (self._packets[goal].pts, self._packets[goal].dts) if time is not None)
        for seconds_early in (0, 1, 10):
            try:
                self._container.seek(moment - int(seconds_early / (self._stream.time_base or 1)), stream=self._stream)
            except av.FFmpegError:
                continue
            source = _numbered(self._container.demux(self._stream), self._packets, self._numbers)
            landed = next(source, None)
            if landed and landed[0] <= goal:
                self._source = chain([landed], source)
                return
        raise MisleadingPackets


def _numbered(
    source: Iterator[Packet], packets: Sequence[PacketInfo], numbers: Mapping[tuple[int | None, int | None], int]
) -> Iterator[tuple[int, Packet]]:
    """Number the packets from the first that is known by its offset and time."""
    packet_number = None
    for packet in source:
        if packet.size:
            if packet_number is None:
                packet_number = numbers.get((packet.pos, packet.pts))
            else:
                packet_number += 1
            if packet_number is not None:
                if packet_number >= len(packets) or packet.pts != packets[packet_number].pts:
                    raise MisleadingPackets
                yield packet_number, packet
