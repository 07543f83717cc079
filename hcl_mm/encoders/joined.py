"""Several encoders as one, for a model that blends their heads."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate
from typing import Any, cast

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from hcl_mm.encoders.encoder import Encoder, EncoderRecord, EncoderSettings, PictureReader
from hcl_mm.encoders.resizing import Resize
from hcl_mm.type_aliases import ConfigData


@dataclass(frozen=True)
class SideBySide:
    """Several resizes of one picture in a row, with their tops level."""

    resizes: tuple[Resize, ...]
    backend: str = 'pillow'

    @property
    def min_side(self) -> int:
        """How small a JPEG may be decoded."""
        return max(resize.min_side or 0 for resize in self.resizes)

    def __call__(self, pixels: np.ndarray) -> Tensor:
        return self._joined([resize(pixels) for resize in self.resizes])

    def traced(self, images: Tensor) -> Tensor:
        """As :meth:`Resize.traced`."""
        return self._joined([resize.traced(images) for resize in self.resizes])

    def apart(self, views: Tensor) -> list[Tensor]:
        """Each resize's ``(..., size, size, 3)`` part."""
        sizes = [resize.size for resize in self.resizes]
        return [views[..., :size, end - size : end, :] for size, end in zip(sizes, accumulate(sizes))]

    def _joined(self, squares: list[Tensor]) -> Tensor:
        height = max(resize.size for resize in self.resizes)
        return torch.cat([F.pad(square, (0, 0, 0, 0, 0, height - square.shape[-3])) for square in squares], -2)


class JoinedEncoder(PictureReader):
    """Its features are those of each member in turn. ``embed`` takes them from the members, and so from their caches.

    Args:
        members: They read clips and 16-bit values alike.
    """

    resize: Any

    def __init__(self, members: Sequence[Encoder]) -> None:
        super().__init__()
        self.members: Any = nn.ModuleList(members)
        self.resize = SideBySide(tuple(member.settings.resize for member in members))
        self.frames = members[0].frames
        self.motion = members[0].motion
        self.is_for_clips = members[0].is_for_clips
        self.value_range = members[0].value_range

    @property
    def name(self) -> str:
        """For messages."""
        return ' and '.join(member.name for member in self.members)

    @property
    def widths(self) -> tuple[int, ...]:
        """Of all the members' parts."""
        return tuple(width for member in self.members for width in member.widths)

    @property
    def is_int8(self) -> bool:
        return any(member.is_int8 for member in self.members)

    @property
    def steps(self) -> list[ConfigData]:
        return [dict(type='SideBySide', steps=[member.steps for member in self.members])]

    def to_record(self) -> EncoderRecord:
        """The first member's record, which lists the others."""
        first, *others = (member.to_record() for member in self.members)
        return cast(EncoderRecord, first | {'others': others})

    def to(self, *arguments: Any, **keywords: Any) -> 'JoinedEncoder':
        """Each member knows whether it moves."""
        for member in self.members:
            member.to(*arguments, **keywords)
        return self

    def forward(self, views: Tensor) -> Tensor:
        parts = zip(self.members, self.resize.apart(views))
        return torch.cat([member(part.to(member.device)).to(views.device) for member, part in parts], 1)


def empty_encoder(record: EncoderRecord) -> Encoder | JoinedEncoder:
    """The encoder of a record, ready for ``load_state_dict``."""
    first: Any = {name: value for name, value in record.items() if name != 'others'}
    members = [Encoder(EncoderSettings.from_dict(member)) for member in (first, *record.get('others', ()))]
    return members[0] if len(members) == 1 else JoinedEncoder(members)
