"""How a cell under a class says true, false or unknown."""

from collections.abc import Iterable

from hcl_mm.io.numbers import whole_number

_WORDED_MARKS = {'true': 1, 'false': 0, 'yes': 1, 'no': 0}
TICKS = {'x', 'X', '✓'}  # true, in a column that has nothing else
NO_MARK = ('', 'NA')  # R writes the second


def mark_of(cell: str) -> int | None:
    """1, 0 or -1, however it is spelled; None for anything else."""
    value = whole_number(cell)
    return value if value in (1, 0, -1) and not cell.startswith(('00', '01')) else _WORDED_MARKS.get(cell.casefold())


def are_marks(cells: Iterable[str]) -> bool:
    """Whether each cell is a mark, or empty."""
    return all(cell in NO_MARK or mark_of(cell) is not None for cell in cells)
