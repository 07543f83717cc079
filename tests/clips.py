"""Generated clips."""

from collections.abc import Iterable, Mapping, Sequence
from fractions import Fraction
from itertools import chain
from pathlib import Path

import av
import numpy as np

_BITS = 12


def numbered_frames(count: int, height: int = 48, width: int = 96) -> np.ndarray:
    """BGR frames with their number drawn as bars across the top, over a texture that drifts."""
    texture = np.random.default_rng(0).integers(0, 256, (height // 8 + 1, width // 8 + 1, 3), np.uint8)
    texture = texture.repeat(8, 0).repeat(8, 1)[:height, :width]
    frames = np.stack([np.roll(texture, number, 1) for number in range(count)])
    bits = np.arange(count)[:, None] >> (np.arange(width) * _BITS // width) & 1
    frames[:, : height // 3] = 255 * bits[:, None, :, None]
    return frames


def frame_numbers(frames: np.ndarray) -> list[int]:
    """Read back the numbers that :func:`numbered_frames` drew."""
    height, width = frames.shape[1:3]
    columns = ((np.arange(_BITS) + 0.5) * width / _BITS).astype(int)
    return ((frames[:, height // 6, columns].mean(-1) > 127) @ (1 << np.arange(_BITS))).tolist()


def write_clip(
    path: Path,
    frames: np.ndarray | Iterable[np.ndarray],
    *,
    rate: int = 25,
    gop: int = 12,
    b_frames: int = 2,
    codec: str = 'libx264',
    pix_fmt: str = 'yuv420p',
    times: Sequence[int] | None = None,
    rotation: int = 0,
    mirror: bool = False,
    aspect: Fraction | None = None,
    options: Mapping[str, str] | None = None,
    muxer: Mapping[str, str] | None = None,
) -> Path:
    """Encode BGR frames of even width and height; the extension picks the container.

    Args:
        path: The file to write.
        frames: ``(N, H, W, 3)`` uint8.
        rate: Frames a second.
        gop: Frames from one I-frame to the next.
        b_frames: B-frames in a row.
        codec: The encoder.
        pix_fmt: The stored pixel format.
        times: When each frame appears, in units of ``1 / rate``. In MP4, an edit list hides those before 0.
        rotation: Degrees that a player turns the picture, anticlockwise.
        mirror: Whether a player then swaps left and right.
        aspect: A pixel's width over its height.
        options: For the encoder.
        muxer: For the container.
    """
    path.parent.mkdir(parents=True, exist_ok=True)
    rest = iter(frames)
    first = next(rest)
    defaults = {
        'libx264': {'preset': 'veryfast', 'crf': '18', 'sc_threshold': '0', 'b_strategy': '0'},
        'libx265': {'preset': 'ultrafast', 'x265-params': 'log-level=none:pools=none:frame-threads=1'},
    }.get(codec, {})
    with av.open(str(path), 'w', container_options=dict(muxer or {})) as container:
        stream = container.add_stream(codec, rate, options={**defaults, **(options or {})})
        encoder = stream.codec_context
        encoder.height, encoder.width = first.shape[:2]
        encoder.pix_fmt, encoder.gop_size, encoder.max_b_frames, encoder.thread_count = pix_fmt, gop, b_frames, 1
        if aspect:
            encoder.sample_aspect_ratio = aspect
        if rotation or mirror:
            stream.set_display_rotation(rotation, hflip=mirror)
        for number, picture in enumerate(chain([first], rest)):
            frame = av.VideoFrame.from_ndarray(np.ascontiguousarray(picture), 'bgr24')
            frame.pts, frame.time_base = number if times is None else times[number], Fraction(1, rate)
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
    return path


def write_sound(path: Path) -> Path:
    """A file with a little silence and no picture."""
    with av.open(str(path), 'w') as container:
        stream = container.add_stream('aac', 8000, layout='mono')
        frame = av.AudioFrame.from_ndarray(np.zeros((1, 4096), np.float32), 'fltp', 'mono')
        frame.sample_rate, frame.pts = 8000, 0
        container.mux(stream.encode(frame) + stream.encode())
    return path
