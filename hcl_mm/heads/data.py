"""What a head is fitted on: features with their labels, and the ways in which they are held out."""

from dataclasses import dataclass, replace
from functools import cached_property
from itertools import accumulate
from typing import NamedTuple

import torch
from torch import Tensor

from hcl_mm.heads.normaliser import Normaliser
from hcl_mm.heads.scaling import Scaling
from hcl_mm.heads.targets import Targets
from hcl_mm.hierarchy import LabelSpace


class Split(NamedTuple):
    """The rows to ``train`` on, and those that are ``held`` out from that, which may be the user's validation data."""

    train: Tensor
    held: Tensor
    is_validation: bool = False


class ColumnRun(NamedTuple):
    """A run of the features, and the ``words`` that end the name of a head on it."""

    start: int
    stop: int
    words: str = ''

    @property
    def span(self) -> slice:
        """For indexing."""
        return slice(self.start, self.stop)

    @property
    def width(self) -> int:
        """How many there are."""
        return self.stop - self.start


@dataclass(frozen=True)
class EnsembleOptions:
    """For the heads on feature rows that are not linear.

    Attributes:
        seed: Of the forest and the networks.
        hcl: Train every network with HCL. Else HCL is used only where it does better.
        class_weights: ``(classes,)`` difficulty weights for the networks' loss.
    """

    seed: int = 0
    hcl: bool = False
    class_weights: Tensor | None = None


@dataclass
class TrainingData:
    """Features with their labels.

    Attributes:
        features: ``(N, D)``, dense or sparse. Heads are solved on their device.
        targets: The labels. They stay on the host, as do all positions of rows.
        space: The classes and the hierarchy.
        widths: Of the parts of an encoder's features; None for feature rows.
        streams: 2 where a second half of the parts describes motion.
        names: As in :class:`Head`, for an image and text model.
        unlabelled: The features of more samples, which have no label.
        scenes: For images and clips, each labelled sample's scene or group.
        samples_a_photo: The mean, which is above 1 for boxes.
        ensemble: For feature rows: with these, a kernel head, a forest and networks are tried and averaged.
    """

    features: Tensor
    targets: Targets
    space: LabelSpace
    widths: tuple[int, ...] | None = None
    streams: int = 1
    names: Tensor | None = None
    unlabelled: Tensor | None = None
    scenes: Tensor | None = None
    samples_a_photo: float = 1
    ensemble: EnsembleOptions | None = None

    @property
    def device(self) -> torch.device:
        """Where the features are."""
        return self.features.device

    @property
    def is_exclusive(self) -> bool:
        """Whether just one class is true of a sample."""
        return self.targets.is_exclusive

    @cached_property
    def scaling(self) -> Scaling:
        """It reads no label, so all the folds share it."""
        scaling = Scaling(self.widths or (self.features.shape[1],), self.widths is not None)
        return scaling.to(self.device).fit(self.features)

    @cached_property
    def scaled(self) -> Tensor:
        """The features after the scaling."""
        return self.scaling.in_blocks(self.features)

    @cached_property
    def inputs(self) -> Normaliser:
        """Prepares scaled features for the heads that are not linear. It reads no label either."""
        return Normaliser(self.features.shape[1]).to(self.device).fit(self.scaled)

    @property
    def output_columns(self) -> ColumnRun:
        """The network's own output, or all of a feature row."""
        return self.column_choices[0]

    @cached_property
    def column_choices(self) -> list[ColumnRun]:
        """The runs of features that are worth a head."""
        if self.widths is None:
            return [ColumnRun(0, self.features.shape[1])]
        ends = list(accumulate(self.widths))
        parts = len(ends) // self.streams
        choices = [ColumnRun(0, ends[0])]
        if parts > 1:
            choices.append(ColumnRun(0, ends[1], ' on the last block'))
        if parts > 3:
            choices.append(ColumnRun(0, ends[parts - 2], ' on several depths'))
        if self.streams > 1:
            choices.append(ColumnRun(ends[parts - 1], ends[-1], ' on motion'))
            choices.append(ColumnRun(0, ends[-1], ' on frames and motion'))
        return choices

    def to(self, device: torch.device) -> 'TrainingData':
        """The same data, to be solved on a device."""
        if device == self.device:
            return self
        names = None if self.names is None else self.names.to(device)
        unlabelled = None if self.unlabelled is None else self.unlabelled.to(device)
        return replace(self, features=self.features.to(device), names=names, unlabelled=unlabelled)
