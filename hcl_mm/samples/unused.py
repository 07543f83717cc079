"""What a source held that a command did not use, and telling the user so."""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from hcl_mm.errors import LeftOutWarning, listing, warn

NO_LABEL = 'has no label'
UNUSABLE = 'is marked as unusable'
MERGED = 'is merged into the earlier row of its photo'
NO_BOX = 'has no box'
NO_ANIMAL = 'is no animal'
MISSING = 'has no file'
UNREADABLE = 'cannot be read'


class Unused(NamedTuple):
    """An ``input`` as the user wrote it. Its ``reason`` names its kind, and may add details after a colon."""

    input: str
    reason: str

    @property
    def kind(self) -> str:
        """The reason without its details."""
        return self.reason.partition(': ')[0]


def tell_of_unused(unused: Sequence[Unused], source: str) -> None:
    """Say how many were left out for each reason. A command prints that last."""
    unused = [entry for entry in unused if entry.reason != MERGED]  # a correction is not lost
    inputs = defaultdict(list)
    for entry in unused:
        inputs[entry.kind].append(entry.input)
    if inputs:
        lines = ''.join(f'\n  {kind}: {len(names):,} ({listing(names, 3)})' for kind, names in inputs.items())
        warn(f'{source}: {len(unused):,} left out.{lines}', LeftOutWarning)
