"""From a rectangle as a file states it to a box in whole pixels of the upright photo."""

import math
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any, NamedTuple

from hcl_mm.errors import HclError, quote
from hcl_mm.io.boxes import Box
from hcl_mm.io.images import upright_size

if TYPE_CHECKING:
    from hcl_mm.formats.annotated import Annotations

Size = tuple[float, float]  # a width and a height
FRACTIONS = (1.0, 1.0)  # the canvas of numbers from 0 to 1
OTHER_SHAPE = 'has another shape than its record'
_MOST_FRACTION = 2  # a box may reach a little outside its photo
_MOST_MISFITS = 0.05
# Just under a half rounds up, so that 10.5 gives one pixel whether it was written as that or as a rounded fraction.
_ROUNDING = 0.505


class Rectangle(NamedTuple):
    """A box as a file states it. ``canvas`` is the size that the file gives its photo, or None if it gives none."""

    left: float
    top: float
    width: float
    height: float
    canvas: Size | None = None


def rectangle_of(numbers: Iterable[Any], canvas: Size | None, place: str) -> Rectangle:
    """From a file's left, top, width and height, which may be text. ``place`` starts a message about them."""
    try:
        left, top, width, height = values = list(map(float, numbers))
        if not all(map(math.isfinite, values)):
            raise ValueError
    except (ValueError, TypeError, OverflowError):
        raise HclError(f'{place}: the box {quote(numbers)} is not 4 finite numbers. Mend it.') from None
    if canvas == FRACTIONS and max(values) > _MOST_FRACTION:
        raise HclError(
            f'{place}: the box {values} is in pixels, where fractions of the photo from 0 to 1 are expected.'
        )
    return Rectangle(left, top, width, height, canvas)


def canvas_of(width: Any, height: Any) -> Size | None:
    """A photo's size as its record gives it; None if it gives none that could be true."""
    try:
        size = float(width), float(height)
    except (ValueError, TypeError, OverflowError):
        return None
    return size if all(1 < side < math.inf for side in size) else None


def around(points: Sequence[Sequence[Any]], canvas: Size | None, place: str) -> Rectangle:
    """The upright rectangle around a polygon's corners."""
    try:
        xs, ys = ([float(value) for value in axis] for axis in zip(*points, strict=True))
    except (ValueError, TypeError, OverflowError):
        raise HclError(f'{place}: {quote(points)} are not the corners of a shape. Mend them.') from None
    return rectangle_of([min(xs), min(ys), max(xs) - min(xs), max(ys) - min(ys)], canvas, place)


def turned(rectangle: Rectangle, degrees: float, pivot: tuple[float, float], place: str) -> Rectangle:
    """The upright rectangle around one that is turned clockwise about a point."""
    if not degrees:
        return rectangle
    left, top, width, height, canvas = rectangle
    turn = complex(math.cos(math.radians(degrees)), math.sin(math.radians(degrees)))
    corners = [complex(x, y) - complex(*pivot) for x in (left, left + width) for y in (top, top + height)]
    corners = [corner * turn + complex(*pivot) for corner in corners]
    return around([(corner.real, corner.imag) for corner in corners], canvas, place)


def box_in(rectangle: Rectangle, size: Size | None) -> Box | str:
    """The box in a photo of some size, clipped to it; or the reason why there is none.

    A photo that was scaled since its record was made has its boxes scaled too. One of unknown size clips nothing.
    """
    left, top, width, height, canvas = rectangle
    if size and canvas and canvas != FRACTIONS and not _have_one_shape(canvas, size):
        cause = 'turned by EXIF data or by hand' if _have_one_shape(canvas[::-1], size) else 'cropped or replaced'
        sizes = f'it is {size[0]:.0f} x {size[1]:.0f} upright, and recorded as {canvas[0]:.0f} x {canvas[1]:.0f}'
        return f'{OTHER_SHAPE}: {sizes}, so it was {cause} after its boxes were drawn'
    if width <= 0 or height <= 0:
        return 'has a box with no area'
    scale_x, scale_y = (size[0] / canvas[0], size[1] / canvas[1]) if size and canvas else (1, 1)
    most_x, most_y = size or (1 << 30, 1 << 30)
    edges = (left * scale_x, top * scale_y, (left + width) * scale_x, (top + height) * scale_y)
    if edges[0] >= most_x or edges[1] >= most_y or min(edges[2:]) <= 0:
        return 'has a box outside the photo'
    x0, y0, x1, y1 = (int(min(max(edge, 0), most) + _ROUNDING) for edge, most in zip(edges, (most_x, most_y) * 2))
    return Box(x0, y0, x1 - x0, y1 - y0) if x0 < x1 and y0 < y1 else 'has a box with no area'


def check_are_pixels(rectangles: Iterable[Rectangle], source: str) -> None:
    """Refuse boxes that are all so small that they must be fractions of the photo."""
    ends = [max(r.left + r.width, r.top + r.height) for r in rectangles if r.canvas != FRACTIONS]
    if 0 < max(ends, default=0) < _MOST_FRACTION:
        hint = "Multiply them by each photo's width and height."
        raise HclError(f'{source}: its boxes are fractions from 0 to 1, where pixels are expected. {hint}')


def place_boxes(samples: 'Annotations', has_labels: bool) -> 'Annotations':
    """With ``boxes`` for ``rectangles``, and without the rows whose box cannot be used.

    Labelled rows are sorted by file and box, so that the same boxes give the same model from every format. Unlabelled
    ones keep their order, and may repeat.
    """
    rectangles = samples.rectangles or []
    check_are_pixels(filter(None, rectangles), samples.source)
    files = samples.files or samples.ids
    boxed_files = {file for file, rectangle in zip(files, rectangles) if rectangle}
    sizes = {file: _size_if_readable(file) for file in boxed_files} if samples.files else {}
    boxes: list[Box | None] = [None] * len(files)
    reasons = {}
    for row, (file, rectangle) in enumerate(zip(files, rectangles)):
        if rectangle is None:
            if has_labels and file in boxed_files:
                reasons[row] = 'is a row without a box, of a photo that has boxes'
            continue
        # A file that cannot be read keeps its rows, for the caller to say so. Their boxes only tell them apart.
        size = sizes.get(file) or ((10_000, 10_000) if rectangle.canvas == FRACTIONS else rectangle.canvas)
        box = box_in(rectangle, size)
        if isinstance(box, str):
            reasons[row] = box
        else:
            boxes[row] = box
    misfits = {files[row]: row for row, reason in reasons.items() if reason.startswith(OTHER_SHAPE)}
    if len(misfits) > _MOST_MISFITS * len(boxed_files):
        row = min(misfits.values())
        hint = f'That holds for {len(misfits):,} photos. Use the photos that were labelled, or export the boxes again.'
        raise HclError(f'{samples.source}: {quote(samples.ids[row])} {reasons[row]}. {hint}')
    samples = replace(samples, boxes=boxes, rectangles=None).without(reasons)
    return _each_once(samples) if has_labels else samples


def _each_once(samples: 'Annotations') -> 'Annotations':
    """Sorted, with one row for a photo that has no box, and one for a box that is stated twice."""
    rows = defaultdict(list)
    for row, (file, box) in enumerate(zip(samples.files or samples.ids, samples.boxes or ())):
        rows[file, box or (), tuple(samples.labels[row]) if box else ()].append(row)
    keys = sorted(rows)
    result = samples.take([rows[key][0] for key in keys])
    result.labels = [list(dict.fromkeys(name for row in rows[key] for name in samples.labels[row])) for key in keys]
    result.is_labelled = [any(samples.is_labelled[row] for row in rows[key]) for key in keys]
    repeats = [row for key in keys if key[1] for row in rows[key][1:]]
    result.unused = samples.unused + [(samples.ids[row], 'repeats an earlier row') for row in repeats]
    return result


def _size_if_readable(file: str) -> Size | None:
    try:
        return upright_size(file)
    except HclError:
        return None


def _have_one_shape(first: Size, second: Size) -> bool:
    """Up to a percent, and to the pixel by which a scaled side is rounded."""
    return abs(first[0] / first[1] * second[1] / second[0] - 1) <= 0.01 + 1 / min(*first, *second)
