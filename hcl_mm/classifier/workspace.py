"""Where a fit runs and whom it tells. Unlike a recipe, none of it is a part of the model."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True, kw_only=True)
class Workspace:
    """The fields are arguments of :class:`Classifier`."""

    device: str | None = None
    work_dir: str | Path | None = None
    force: bool = False
    log_to: str | None = None
    announce: Callable[[str], None] | None = None

    def say(self, line: str) -> None:
        """Tell the user of a step, if they listen."""
        if self.announce is not None:
            self.announce(line)
