"""What the readers of labelled data return."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from hcl_mm.errors import HclError, quote
from hcl_mm.formats.taxonomy.taxonomy import Taxonomy


@dataclass
class Samples:
    """Labelled samples as a file gave them.

    Attributes:
        source: The file or folder, for messages.
        ids: A name for each sample.
        labels: Each sample's class names.
        classes: The class order, where the file states one.
        taxonomy: The hierarchy, where the file has one.
        lines: Each sample's line in the file, where it has lines.
        features: ``(N, D)`` float32, as an array or a SciPy CSR array; NaN is a missing value.
        feature_names: The names of those columns, where the file has them.
        files: Each sample's image or clip.
        unknown: Each sample's classes that the file marks as neither true nor false, where it can.
        groups: Each sample's patient, camera or source, which no split may cut through, where the file has them.
    """

    source: str
    ids: list[str]
    labels: list[list[str]]
    classes: tuple[str, ...] | None = None
    taxonomy: Taxonomy | None = None
    lines: Sequence[int] | None = None
    features: Any = None
    feature_names: tuple[str, ...] | None = None
    files: list[str] | None = None
    unknown: list[list[str]] | None = None
    groups: list[str] | None = None

    def __post_init__(self) -> None:
        if not self.ids:
            raise HclError(f'{self.source}: holds no sample. Check the path.')
        if '' in self.ids:
            raise HclError(f'{self.place(self.ids.index(""))}: the id is missing. Fill it in.')
        if len(set(self.ids)) < len(self.ids):
            repeated = next(name for name, count in Counter(self.ids).items() if count > 1)
            second = self.ids.index(repeated, self.ids.index(repeated) + 1)
            raise HclError(f'{self.place(second)}: the id {quote(repeated)} repeats. Give each sample one row.')

    def place(self, row: int) -> str:
        """The start of a message about a sample."""
        if self.lines is not None:
            return f'{self.source}, line {self.lines[row]}'
        return f'{self.source}, sample {quote(self.ids[row]) if self.ids[row] else row}'
