"""Turning decoded frames into the pictures that a player shows, and scaling them down."""

import numpy as np
from av.sidedata.sidedata import SideDataContainer
from av.video.frame import VideoFrame
from av.video.reformatter import VideoReformatter
from av.video.stream import VideoStream

from hcl_mm.errors import HclError


class Painter:
    """Gives a stream's frames as upright uint8 BGR with square pixels, all of one size.

    Make it before decoding: it keeps the size that the stream starts with.
    """

    def __init__(self, stream: VideoStream) -> None:
        self._reformatter = VideoReformatter()
        self._aspect = stream.sample_aspect_ratio or 1
        self._size = stream.codec_context.width, stream.codec_context.height

    def __call__(self, frame: VideoFrame) -> np.ndarray:
        """The ``(H, W, 3)`` picture."""
        width, height = self._size
        if not (width and height):
            width = frame.width
            height = frame.height
        width = max(round(width * self._aspect), 1)
        picture = self._reformatter.reformat(frame, width, height, 'bgr24', threads=1).to_ndarray()
        return np.ascontiguousarray(_upright(picture, frame))


def shrink(frames: np.ndarray, short_side: int | None) -> np.ndarray:
    """Scale frames down to a short side. Smaller ones stay as they are.

    Args:
        frames: ``(N, H, W, 3)``, or one ``(H, W, 3)``.
        short_side: In pixels. None keeps the size.
    """
    if short_side is None:
        return frames
    check_positive('short_side', short_side)
    height, width = frames.shape[-3:-1]
    scale = short_side / min(height, width)
    if scale >= 1:
        return frames
    if frames.ndim == 4:
        return np.stack([shrink(frame, short_side) for frame in frames])
    import cv2  # only configs ask for a short side, and OpenMMLab brings OpenCV

    return cv2.resize(frames, (round(width * scale), round(height * scale)), interpolation=cv2.INTER_AREA)


def check_positive(name: str, value: object) -> None:
    """Refuse a setting that is not a whole number above zero."""
    if isinstance(value, bool) or not isinstance(value, int | np.integer) or value < 1:
        raise HclError(f'{name} must be a whole number of at least 1, not {value!r}.')


def _upright(picture: np.ndarray, frame: VideoFrame) -> np.ndarray:
    """Apply the quarter turns and mirrorings of the display matrix, which takes (x, y) to (ax + cy, bx + dy)."""
    # frame.side_data would tie the frame into a reference cycle, which holds its pixels until the next collection.
    matrix = SideDataContainer(frame).get('DISPLAYMATRIX')  # type: ignore[call-arg]
    if matrix is None:
        return picture
    a, b, _, c, d = np.frombuffer(bytes(matrix), np.int32)[:5].tolist()
    if abs(b) > abs(a):
        picture = picture.swapaxes(0, 1)
        a = c
        d = b
    if a < 0:
        picture = picture[:, ::-1]
    if d < 0:
        picture = picture[::-1]
    return picture
