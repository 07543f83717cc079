"""What every file of labels becomes before its columns get their roles."""

from dataclasses import dataclass, field

from hcl_mm.formats.annotated import Unused
from hcl_mm.formats.annotations.layout import Layout
from hcl_mm.formats.boxes import Rectangle
from hcl_mm.io.tables import Table


@dataclass(frozen=True)
class Opened:
    """A file of labels as a table.

    Attributes:
        table: Below its header, which is 1, 2, ... unless it ``has_header``.
        layout: How the files of the ``tool`` that wrote it are read, if its signature is known.
        classes: Those that the file lists.
        is_list: Whether it is lines of words.
        unused: What the file holds beside the table's rows.
        rectangles: Each row's box, if a row is a box or a photo without one.
        box_columns: The columns that state them, if any do.
        has_boxes: Whether the file has boxes, be they the rows or not.
    """

    table: Table
    layout: Layout = Layout()
    tool: str | None = None
    has_header: bool = True
    classes: tuple[str, ...] | None = None
    is_list: bool = False
    unused: Unused = field(default_factory=list)
    rectangles: list[Rectangle | None] | None = None
    box_columns: tuple[int, ...] = ()
    has_boxes: bool = False
