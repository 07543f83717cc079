"""The heads of several networks as one, by a weighted sum of their logits."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import torch
from torch import Tensor, nn

from hcl_mm.heads.head import Head, HeadSettings

if TYPE_CHECKING:
    from hcl_mm.decision.blocks import Rows

SHARES = (0.0, 0.25, 0.5, 0.75, 1.0)  # of the second network, that are tried
_SHARPNESSES = tuple(2 ** (step / 4) for step in range(-8, 9))
_LEAST_PROB = 1e-30
_LEAST_GAP = 1e-7  # of a tag's probability from 0 and 1, which float32 still tells


@dataclass(frozen=True)
class BlendSettings:
    """Each head's shape, the factor of its logits, and how many training samples' features they hold."""

    members: tuple[HeadSettings, ...]
    weights: tuple[float, ...]
    examples: int


class NetworkBlend(nn.Module):
    """It takes the features of a ``JoinedEncoder``, whose members are in the order of the heads."""

    def __init__(self, heads: Sequence[Head], weights: Sequence[float]) -> None:
        super().__init__()
        self.members: Any = nn.ModuleList(heads)
        members = tuple(head.settings for head in heads)
        self.settings = BlendSettings(members, tuple(weights), max(member.examples for member in members))

    @property
    def centre(self) -> Tensor:
        """The features of a typical training sample."""
        return torch.cat([head.centre for head in self.members])

    def forward(self, features: Tensor) -> Tensor:
        """``(N, D)`` to ``(N, classes)`` probabilities."""
        settings = self.settings
        parts = features.split([sum(member.widths) for member in settings.members], 1)
        probs = [head(part) for head, part in zip(self.members, parts)]
        return blended(probs, settings.weights, settings.members[0].activation == 'softmax')


class BlendedRows:
    """The blend of several models' ``(N, classes)`` probabilities, computed whenever some rows are read."""

    def __init__(self, probs: Sequence['Rows'], weights: Sequence[float], is_exclusive: bool) -> None:
        self.shape = tuple(probs[0].shape)
        self.probs = probs
        self.weights = weights
        self.is_exclusive = is_exclusive

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, rows: slice | Tensor) -> Tensor:
        return blended([probs[rows] for probs in self.probs], self.weights, self.is_exclusive)


def empty_head(record: Mapping[str, Any]) -> Head | NetworkBlend:
    """The head whose settings a model's file holds, ready for ``load_state_dict``."""
    if 'members' not in record:
        return Head(HeadSettings(**record))
    return NetworkBlend([Head(HeadSettings(**member)) for member in record['members']], record['weights'])


def blended(probs: Sequence[Tensor], weights: Sequence[float], is_exclusive: bool) -> Tensor:
    """The probabilities whose logits are the weighted sum of the members'."""
    logits: Any = sum(weight * _logits(member, is_exclusive) for member, weight in zip(probs, weights))
    return logits.softmax(1) if is_exclusive else logits.sigmoid()


def best_sharpness(probs: Tensor, targets: Tensor) -> float:
    """The factor of a model's logits that gives the least Brier score, so that two models' logits are on one scale.

    ``targets`` are booleans of the possible classes; or for tags, ones and zeros with NaN for the unknown.
    """

    def brier(sharpness: float) -> float:
        tempered = blended([probs], [sharpness], targets.dtype == torch.bool)
        if targets.dtype != torch.bool:
            return float((tempered - targets).square().nansum())
        return float((1 - (tempered * targets).sum(1)).square().sum() + (tempered * ~targets).square().sum())

    return min(_SHARPNESSES, key=brier)


def _logits(probs: Tensor, is_exclusive: bool) -> Tensor:
    if is_exclusive:
        return probs.clamp_min(_LEAST_PROB).log()
    probs = probs.clamp(_LEAST_GAP, 1 - _LEAST_GAP)
    return (probs / (1 - probs)).log()
