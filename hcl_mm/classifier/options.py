"""What a user chooses of a fit."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from hcl_mm.errors import HclError, listing

PRESETS = ('fast', 'standard', 'best')
DEFAULT_BACKBONE = 'facebook/dinov2-small'
TEXT_BACKBONE = 'timm/ViT-B-16-SigLIP2'
LARGE_BACKBONES = (TEXT_BACKBONE, 'facebook/dinov2-base')


@dataclass(frozen=True)
class FitOptions:
    """The arguments of :class:`Classifier` that steer a fit; see there."""

    preset: str | None = None
    backbone: str | None = None
    size: int | None = None
    weights: str | None = None
    hcl: bool = False
    difficulty: bool = False
    time_limit: float | None = None
    scenes: bool = True
    seed: int | None = None
    device: str | None = None
    work_dir: str | Path | None = None
    force: bool = False
    announce: Callable[[str], None] | None = None

    def __post_init__(self) -> None:
        if self.preset not in (None, *PRESETS):
            raise HclError(f'The preset must be one of {listing(PRESETS)}, and not {self.preset!r}.')
        if self.time_limit is not None and not self.time_limit > 0:
            raise HclError(f'The time limit must be a number of minutes above 0, and not {self.time_limit}.')
        if self.size is not None and self.size < 1:
            raise HclError(f'The size must be a number of pixels, such as 112, and not {self.size}.')
        if self.weights and not self.backbone:
            raise HclError(f'{self.weights}: say which network these weights are for, with --backbone.')
        if self.preset == 'fast' and self.changes_loss:
            raise HclError('--hcl and --difficulty change the fine-tune, and --preset fast has none. Drop one.')

    @property
    def changes_loss(self) -> bool:
        """Whether a fine-tune is to use one of the two papers."""
        return self.hcl or self.difficulty

    def say(self, line: str) -> None:
        """Tell the user of a step, if they listen.

        Args:
            line: A sentence or two.
        """
        if self.announce is not None:
            self.announce(line)
