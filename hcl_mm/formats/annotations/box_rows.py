"""Tables in which a row is a box."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from hcl_mm.errors import HclError
from hcl_mm.formats.annotated import Unused
from hcl_mm.formats.annotations.layout import Layout
from hcl_mm.formats.annotations.opened import Opened
from hcl_mm.formats.boxes import Rectangle
from hcl_mm.formats.headers import MISSING
from hcl_mm.formats.options import NONE
from hcl_mm.io.boxes import BOX_COLUMNS
from hcl_mm.io.tables import Table


class BoxRow(NamedTuple):
    """An object in a photo; or a photo that has none."""

    file: str
    label: str
    split: str
    rectangle: Rectangle | None


def opened_rows(
    rows: Sequence[BoxRow], source: Path, tool: str, unused: Unused, classes: tuple[str, ...] | None = None
) -> Opened:
    """The table of a data set that is many small files."""
    if not rows:
        raise HclError(f'{source}: holds no photo. Check the path.')
    files, labels, splits, rectangles = map(list, zip(*rows))
    table = Table(source, [files, labels], range(1, len(rows) + 1), ('file', 'label'), unit='object')
    layout = Layout(file_column='file', label_columns=['label'], separator=NONE, path_separator=NONE, blank_names=NONE)
    if any(splits):
        table = table.with_column('split', splits)
    return Opened(table, layout, tool, classes=classes, unused=unused, rectangles=rectangles, has_boxes=True)


def with_box_columns(opened: Opened) -> Opened:
    """With rectangles, if the table has ``left``, ``top``, ``width`` and ``height``. Blank cells are no box."""
    table = opened.table
    columns = tuple(column for key in BOX_COLUMNS if (column := table.column([key])) is not None)
    if opened.has_boxes or len(columns) < len(BOX_COLUMNS):
        return opened
    numbers = table.numbers(columns, 'Write pixels, or leave all 4 cells blank for a photo with no box.', MISSING)
    blanks = np.isnan(numbers).sum(1)
    for row in np.flatnonzero(blanks % 4)[:1]:
        raise HclError(f'{table.place(row)}: a part of the box is blank. Fill in all 4 cells, or none.')
    if blanks.all():
        return replace(opened, box_columns=columns)
    rectangles = [None if blank else Rectangle(*values) for blank, values in zip(blanks, numbers.tolist())]
    return replace(opened, rectangles=rectangles, box_columns=columns, has_boxes=True)
