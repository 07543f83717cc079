"""Choosing and fitting a head on some features, with its predictions for the held-out samples."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from hcl_mm.classifier.pool import Pool
from hcl_mm.decision.unfamiliar import Familiarity
from hcl_mm.encoders.cache import EncoderCache
from hcl_mm.encoders.encoder import Encoder
from hcl_mm.encoders.names import embed_names
from hcl_mm.heads.candidates import TrainingData
from hcl_mm.heads.head import Head
from hcl_mm.heads.scaling import as_tensor
from hcl_mm.heads.selection import HeadSearch, Split


@dataclass(frozen=True)
class Solution:
    """A fitted head on an encoder's features, or on feature rows.

    Attributes:
        encoder: None for feature rows.
        head: Fitted on ``train``.
        name: What kind of head it is, for people.
        familiarity: Fitted on the same samples.
        train: The rows of the pool that it learned from.
        held: The rows that have a held-out prediction.
        probs: Those ``(held, classes)`` predictions.
        plain_probs: The same of a plain linear head.
        held_familiarity: ``(held, 2)``, from :meth:`Familiarity.held_out`.
    """

    encoder: Encoder | None
    head: Head
    name: str
    familiarity: Familiarity
    train: Tensor
    held: Tensor
    probs: Tensor
    plain_probs: Tensor
    held_familiarity: Tensor

    def positions_of(self, rows: Tensor) -> Tensor:
        """Where some rows of the pool stand in ``held``.

        Args:
            rows: Each is one of those.
        """
        order = self.held.argsort()
        return order[torch.searchsorted(self.held[order], rows)]


def training_data(pool: Pool, cache: EncoderCache | None, unlabelled: Sequence[str] = ()) -> TrainingData:
    """The features of a pool, with its labels.

    Args:
        pool: Files or feature rows.
        cache: For files, that of the encoder.
        unlabelled: More files, to learn from without labels.
    """
    if cache is None:
        return TrainingData(as_tensor(pool.samples.features), pool.targets, pool.space)
    encoder = cache.encoder
    names = None
    if encoder.reads_texts and pool.space.activation == 'softmax':
        names = embed_names(encoder, pool.space)
    return TrainingData(
        features=cache.features(pool.samples.files or []),
        targets=pool.targets,
        space=pool.space,
        widths=encoder.widths,
        streams=2 if encoder.motion else 1,
        names=names,
        unlabelled=cache.features(unlabelled) if unlabelled else None,
        scenes=torch.from_numpy(pool.scenes),
    )


def solve(data: TrainingData, encoder: Encoder | None, splits: Sequence[Split], train: Tensor) -> Solution:
    """Choose a head on held-out samples, and fit it.

    Args:
        data: From :func:`training_data`.
        encoder: What made the features.
        splits: Folds, or one hold-out.
        train: The rows that the final head learns from.
    """
    search = HeadSearch(data, splits)
    choice, plain = search.choose()
    members = data.targets > 0

    def familiarity_of(rows: Tensor) -> Familiarity:
        return Familiarity.fit(data.scaling, data.scaled, members, rows, data.space.activation == 'softmax')

    held_familiarity = [
        familiarity_of(split.train).held_out(data.scaled, members, split.held) for split in search.splits
    ]
    return Solution(
        encoder=encoder,
        head=search.fit(choice, train),
        name=choice.name,
        familiarity=familiarity_of(train),
        train=train,
        held=search.held,
        probs=search.held_out_probabilities(choice),
        plain_probs=search.held_out_probabilities(plain),
        held_familiarity=torch.cat(held_familiarity or [torch.zeros(0, 2)]),
    )
