"""An item as a picture for people: the whole photo, or its box with some of the frame around it."""

from typing import NamedTuple

from PIL import Image, ImageDraw

from hcl_mm.io.boxes import Box
from hcl_mm.io.images import ValueRange, swap_red_and_blue
from hcl_mm.samples.item import Item, as_items
from hcl_mm.video.clips import is_clip, read_keyframes

BOX_COLOUR = '#ffd400'
_MARGIN = 0.3  # on each side of a box, as a share of its longer side
_LEAST_BOX_PICTURE = 192  # pixels; a smaller one is enlarged, or the outline would hide the object


class Picture(NamedTuple):
    """An ``image`` that shows the part ``frame`` of a photo."""

    image: Image.Image
    frame: Box


def picture_of(item: Item | str, value_range: ValueRange | None = None, min_side: int | None = 960) -> Image.Image:
    """The item's whole photo, or a clip's middle frame. For an item with a box it always has its full size."""
    (item,) = as_items([item])
    if item.file and is_clip(item.file):
        return Image.fromarray(swap_red_and_blue(read_keyframes(item.file, 1)[0]))
    frames = item.photo.load(None if item.box else min_side, value_range)
    return Image.fromarray(frames[len(frames) // 2])


def framed(photo: Image.Image, box: Box | None, side: int) -> Picture:
    """The photo, or the outlined box and its surroundings, at most ``side`` pixels long."""
    frame = Box(0, 0, *photo.size) if box is None else _around(box, photo.size)
    longest = max(frame.width, frame.height)
    scale = min(side, longest if box is None else max(longest, _LEAST_BOX_PICTURE)) / longest
    size = (max(1, round(frame.width * scale)), max(1, round(frame.height * scale)))
    corners = (frame.left, frame.top, frame.left + frame.width, frame.top + frame.height)
    image = photo.resize(size, Image.Resampling.BICUBIC, corners, reducing_gap=2)
    if box is not None:
        outline(image, box._replace(left=box.left - frame.left, top=box.top - frame.top), scale)
    return Picture(image, frame)


def outline(image: Image.Image, box: Box, scale: float) -> None:
    """Draw a line just outside a box, whose pixels are ``scale`` of the image's."""
    width = max(2, max(image.size) // 200)
    left, top = round(box.left * scale), round(box.top * scale)
    right, bottom = round((box.left + box.width) * scale), round((box.top + box.height) * scale)
    corners = (left - width, top - width, right + width - 1, bottom + width - 1)
    ImageDraw.Draw(image).rectangle(corners, outline=BOX_COLOUR, width=width)


def _around(box: Box, photo_size: tuple[int, int]) -> Box:
    margin = round(_MARGIN * max(box.width, box.height))
    left, top = max(0, box.left - margin), max(0, box.top - margin)
    right = min(photo_size[0], box.left + box.width + margin)
    bottom = min(photo_size[1], box.top + box.height + margin)
    return Box(left, top, right - left, bottom - top)
