"""Opening a local video file, and telling whether all of it is there."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

import av
from av.container import InputContainer
from av.stream import Disposition
from av.video.stream import VideoStream

from hcl_mm.errors import HclError
from hcl_mm.type_aliases import Keywords

# FFmpeg picks a reader by content. Playlists, which name other files and addresses, are not among these.
_READERS = (
    'mov,matroska,avi,mpegts,mpeg,mpegvideo,flv,asf,ogg,gif,h264,hevc,m4v,ivf,mxf,dv,rm,yuv4mpegpipe,'
    'mp3,wav,aac,flac'  # only to say that they hold no picture
)
_ASF_FILE_PROPERTIES = bytes.fromhex('a1dcab8c47a9cf118ee400c00c205365')
_MATROSKA_SEGMENT = 0x18538067
_MATROSKA_CLUSTER = 0x1F43B675
# PyAV 18 refuses a title that is not UTF-8 unless told otherwise. Later ones take it, and lack the argument.
_LENIENT: Keywords = {'metadata_errors': 'replace'} if av.__version__.startswith('18.') else {}


class ClipError(HclError):
    """A clip is missing, empty, cut off, damaged or without a picture."""


@contextmanager
def open_video(path: Path) -> Iterator[tuple[InputContainer, VideoStream]]:
    """Open a file's main video stream. FFmpeg's errors, in the block too, become :class:`ClipError`."""
    options = {'protocol_whitelist': 'file', 'format_whitelist': _READERS}
    try:
        with av.open(f'file:{path.absolute()}', container_options=options, **_LENIENT) as container:
            stills = Disposition.attached_pic | Disposition.timed_thumbnails
            streams = [stream for stream in container.streams.video if not stream.disposition & stills]
            if not streams:
                raise ClipError(f'{path}: has no video stream; it may be sound alone. Remove it from the list.')
            stream = max(streams, key=lambda stream: bool(stream.disposition & Disposition.default))
            if stream.codec_context is None:
                raise ClipError(f'{path}: its video codec is unknown. Convert it to H.264.')
            stream.codec_context.thread_count = 1  # callers read many clips at once
            yield container, stream
    except PermissionError as error:
        raise ClipError(f'{path}: could not be read ({error.strerror}). Check its permissions.') from None
    except (av.FFmpegError, OSError) as error:
        raise ClipError(
            f'{path}: is cut off, damaged or not a video ({error.strerror}). Copy it again, or remove it from the list.'
        ) from None


def cut_off(path: Path) -> ClipError:
    """The error for a file that ends too soon."""
    return ClipError(f'{path}: is cut off before its end. Copy or download it again, or remove it from the list.')


def check_whole(path: Path, container: InputContainer, seconds: float) -> None:
    """Refuse a file that ends too soon, which FFmpeg reads as a shorter clip without complaint.

    The sizes of the container's parts decide where it has them, as frame counts and durations are often wrong.

    Args:
        seconds: How long the video packets that were found last.
    """
    overruns = _OVERRUNS.get(container.format.name.partition(',')[0])
    with open(path, 'rb') as file:
        size = os.fstat(file.fileno()).st_size
        if overruns and overruns(file, size):
            raise cut_off(path)
        file.seek(max(size - 512, 0))
        blank_tail = not any(file.read())  # a download that reserved its space and stopped
    if container.duration and (blank_tail or not overruns):
        declared = container.duration / av.time_base
        least = declared - max(0.5, declared / 50)
        if seconds < least and _last_moment(path) < least:  # the sound may outlast the picture
            raise cut_off(path)


def _last_moment(path: Path) -> float:
    """When the last packet of any stream ends, in seconds."""
    with open_video(path) as (container, _):
        ends = (
            float((packet.pts + (packet.duration or 0)) * packet.time_base)
            for packet in container.demux()
            if packet.pts is not None
        )
        return max(ends, default=0.0)


def _mp4_overruns(file: BinaryIO, size: int) -> bool:
    offset = 0
    kind = b''
    while offset + 8 <= size:
        file.seek(offset)
        head = file.read(16)
        length = int.from_bytes(head[:4])
        kind = head[4:8]
        if length == 1:
            length = int.from_bytes(head[8:])
        if length < 8:  # 0 means "to the end of the file"
            return False
        offset += length
    # Phones append trailers that are not boxes, so only a box of media counts.
    return kind == b'moof' or (offset > size and kind in (b'mdat', b'moov'))


def _matroska_overruns(file: BinaryIO, size: int) -> bool:
    def number() -> tuple[int, int]:
        """A variable-length integer with its length marker, and the marker."""
        first = file.read(1) or b'\0'
        width = 9 - first[0].bit_length()
        return int.from_bytes(first + file.read(width - 1)), 1 << 7 * width

    while file.tell() < size:
        element, _ = number()
        length, marker = number()
        length -= marker
        if length < 0:
            return False
        if length == marker - 1 and element in (_MATROSKA_SEGMENT, _MATROSKA_CLUSTER):
            continue  # live recordings leave these sizes open, so look at the parts inside
        if file.seek(min(length, size), os.SEEK_CUR) > size:
            return True
        if element == _MATROSKA_SEGMENT:
            break
    return False


def _avi_overruns(file: BinaryIO, size: int) -> bool:
    while True:
        head = file.read(8)
        if head[:4] != b'RIFF':
            break
        length = int.from_bytes(head[4:], 'little')
        if length == 0xFFFFFFFF:  # written to a pipe
            return False
        # Some writers count the 8 bytes of the head too.
        if file.seek(length + length % 2, os.SEEK_CUR) > size + 8:
            return True
    return False


def _ts_overruns(file: BinaryIO, size: int) -> bool:
    """A transport stream is whole if its last packets, of one of the three sizes in use, start with the sync byte."""
    file.seek(max(size - 408, 0))
    tail = file.read().rjust(408)
    return not any(tail[-last] == tail[-last - step] == 0x47 for last, step in ((188, 188), (188, 192), (204, 204)))


def _asf_overruns(file: BinaryIO, size: int) -> bool:
    head = file.read(1 << 16)
    offset = head.find(_ASF_FILE_PROPERTIES)
    if offset < 0 or offset + 88 >= len(head) or head[offset + 88] & 1:  # a broadcast does not know its size
        return False
    return int.from_bytes(head[offset + 40 : offset + 48], 'little') > size


def _ogg_overruns(file: BinaryIO, size: int) -> bool:
    file.seek(max(size - (1 << 16), 0))  # no page is longer
    _, page_marker, page = file.read().rpartition(b'OggS\0')
    if not page_marker or len(page) < 22:
        return bool(page_marker)
    segments = page[21]
    return 22 + segments + sum(page[22 : 22 + segments]) > len(page)


# For each of FFmpeg's readers, whether a file's own structure reaches past its size. No library tells that: FFmpeg
# reads a cut-off file as a shorter clip, and the parsers of tags and metadata do not check a part's length.
_OVERRUNS = {
    'asf': _asf_overruns,
    'avi': _avi_overruns,
    'matroska': _matroska_overruns,
    'mov': _mp4_overruns,
    'mpegts': _ts_overruns,
    'ogg': _ogg_overruns,
}
