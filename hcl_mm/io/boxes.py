"""A rectangle in a photo."""

from typing import NamedTuple

BOX_COLUMNS = ('left', 'top', 'width', 'height')


class Box(NamedTuple):
    """Whole pixels of the upright photo, counted from its top left corner."""

    left: int
    top: int
    width: int
    height: int
