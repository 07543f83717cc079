"""The second step of a fit: choosing and fitting a head on features, with its predictions for the held-out samples."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from hcl_mm.classifier.hold_out import scenes_in
from hcl_mm.classifier.training_set import TrainingSet
from hcl_mm.decision.blocks import Rows
from hcl_mm.decision.unfamiliar import Familiarity
from hcl_mm.device import choose_device
from hcl_mm.encoders.embedder import features_of
from hcl_mm.encoders.encoder import Encoder
from hcl_mm.encoders.names import embed_names
from hcl_mm.heads.data import Split, TrainingData
from hcl_mm.heads.head import Head
from hcl_mm.heads.sampling import splits_to_calibrate_on
from hcl_mm.heads.scaling import as_tensor
from hcl_mm.heads.selection import HeadSearch
from hcl_mm.heads.targets import Targets
from hcl_mm.hierarchy import LabelSpace
from hcl_mm.recipe import Recipe
from hcl_mm.samples import SampleTable


@dataclass(frozen=True)
class Solution:
    """A fitted head on an encoder's features, or on feature rows.

    Attributes:
        encoder: None for feature rows.
        head: Fitted on ``train``.
        name: What kind of head it is, for people.
        uses_unlabelled: Whether it learned from unlabelled samples too.
        familiarity: Fitted on the same samples.
        train: The rows of the table that it learned from.
        held: The rows that have a held-out prediction.
        probs: Those ``(held, classes)`` predictions.
        plain_probs: The same of a plain linear head.
        held_familiarity: ``(held, 2)``, from :meth:`Familiarity.held_out`.
    """

    encoder: Encoder | None
    head: Head
    name: str
    uses_unlabelled: bool
    familiarity: Familiarity
    train: Tensor
    held: Tensor
    probs: Rows
    plain_probs: Rows
    held_familiarity: Tensor

    def positions_of(self, rows: Tensor) -> Tensor:
        """Where some rows of the table stand in ``held``."""
        order = self.held.argsort()
        return order[torch.searchsorted(self.held[order], rows)]


def targets_of(table: SampleTable, space: LabelSpace) -> Targets:
    """The labels of a table that is over the classes of ``space``."""
    return Targets.of(table.labels, table.unknown, space.activation)


def solve(
    data: TrainingSet,
    encoder: Encoder | None,
    splits: Sequence[Split],
    train: Tensor,
    recipe: Recipe,
    device: str | None,
) -> Solution:
    """Choose a head on the held-out rows of ``splits``, and fit it on the rows ``train``."""
    training = _training_data(data, encoder)
    search = HeadSearch(training, splits_to_calibrate_on(splits, scenes_in(data.table)), choose_device(device))
    choice, plain = search.choose()
    members = targets_of(data.table, data.space).members

    def familiarity_of(rows: Tensor) -> Familiarity:
        return Familiarity.fit(training.scaling, training.scaled, members, rows, data.space.activation == 'softmax')

    held_familiarity = [
        familiarity_of(split.train).held_out(training.scaled, members, split.held) for split in search.splits
    ]
    return Solution(
        encoder=encoder,
        head=search.fit(choice, train),
        name=choice.name,
        uses_unlabelled=choice.family.uses_unlabelled,
        familiarity=familiarity_of(train),
        train=train,
        held=search.held,
        probs=search.held_out_probabilities(choice),
        plain_probs=search.held_out_probabilities(plain),
        held_familiarity=torch.cat(held_familiarity or [torch.zeros(0, 2)]),
    )


def _training_data(data: TrainingSet, encoder: Encoder | None) -> TrainingData:
    table = data.table
    targets = targets_of(table, data.space)
    if encoder is None:
        return TrainingData(as_tensor(table.features), targets, data.space)
    knows_names = encoder.reads_texts and data.space.activation == 'softmax'
    return TrainingData(
        features=features_of(encoder, table.items or []),
        targets=targets,
        space=data.space,
        widths=encoder.widths,
        streams=encoder.streams,
        names=embed_names(encoder, data.space) if knows_names else None,
        unlabelled=features_of(encoder, data.unlabelled) if data.unlabelled else None,
        scenes=torch.from_numpy(scenes_in(table)),
    )
