"""The second step of a fit: choosing and fitting a head on features, with its predictions for the held-out samples."""

import warnings
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from scipy import sparse
from torch import Tensor

from hcl_mm.classifier.calibrating import goal_of
from hcl_mm.classifier.hold_out import scenes_in
from hcl_mm.classifier.training_set import TrainingSet
from hcl_mm.classifier.workspace import Workspace
from hcl_mm.decision.blocks import Rows
from hcl_mm.decision.unfamiliar import Familiarity
from hcl_mm.device import choose_device, with_float64
from hcl_mm.difficulty import FactorInputs, measure_difficulty
from hcl_mm.encoders.embedder import features_of
from hcl_mm.encoders.encoder import Encoder
from hcl_mm.encoders.joined import JoinedEncoder
from hcl_mm.encoders.names import embed_names
from hcl_mm.errors import HclWarning
from hcl_mm.heads.candidates import Choice
from hcl_mm.heads.cost import estimate_seconds
from hcl_mm.heads.data import EnsembleOptions, Split, TrainingData
from hcl_mm.heads.head import Head
from hcl_mm.heads.network_blend import NetworkBlend
from hcl_mm.heads.sampling import ENSEMBLE_SCENES_TO_CALIBRATE, SCENES_TO_CALIBRATE, splits_to_calibrate_on
from hcl_mm.heads.scaling import as_tensor, take
from hcl_mm.heads.selection import HeadSearch
from hcl_mm.heads.targets import Targets
from hcl_mm.hierarchy import LabelSpace
from hcl_mm.io.ranks import gathered
from hcl_mm.recipe import Recipe
from hcl_mm.samples import SampleTable

LEAST_ENSEMBLE_ROWS = 500
_LEAST_ANNOUNCED_SECONDS = 10
_SPARSE_SLOWDOWN = 10
_DIFFICULTY_ROWS = 256


@dataclass(frozen=True)
class Solution:
    """A fitted head on an encoder's features, or on feature rows.

    Attributes:
        encoder: None for feature rows.
        head: Fitted on ``train``.
        choice: What kind of head it is.
        plain_choice: The best plain linear head.
        familiarity: Fitted on the same samples.
        train: The rows of the table that it learned from.
        held: The rows that have a held-out prediction.
        probs: Those ``(held, classes)`` predictions.
        plain_probs: The same of a plain linear head.
        held_familiarity: ``(held, 2)``, from :meth:`Familiarity.held_out`.
    """

    encoder: Encoder | JoinedEncoder | None
    head: Head | NetworkBlend
    choice: Choice
    plain_choice: Choice
    familiarity: Familiarity
    train: Tensor
    held: Tensor
    probs: Rows
    plain_probs: Rows
    held_familiarity: Tensor

    @property
    def name(self) -> str:
        """What kind of head it is, for people."""
        return self.choice.name

    @property
    def uses_unlabelled(self) -> bool:
        """Whether it learned from unlabelled samples too."""
        return self.choice.family.uses_unlabelled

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
    like: Solution | None = None,
) -> Solution:
    """Choose a head on the held-out rows of ``splits``, and fit it on the rows ``train``.

    ``like`` saves the search: the head is then of the kind and the settings that it has.
    """
    training = _training_data(data, encoder)
    scenes = SCENES_TO_CALIBRATE
    if encoder is None and tries_ensemble(data, recipe, device):
        training.ensemble = _ensemble_options(training, train, recipe)
        scenes = max(ENSEMBLE_SCENES_TO_CALIBRATE, goal_of(recipe).scenes_to_calibrate)
    search = HeadSearch(training, splits_to_calibrate_on(splits, scenes_in(data.table), scenes), _device_of(device))
    choice, plain = search.choose() if like is None else (like.choice, like.plain_choice)
    members = training.targets.members

    def familiarity_of(rows: Tensor) -> Familiarity:
        return Familiarity.fit(training.scaling, training.scaled, members, rows, data.space.activation == 'softmax')

    held_familiarity = [
        familiarity_of(split.train).held_out(training.scaled, members, split.held) for split in search.splits
    ]
    return Solution(
        encoder=encoder,
        head=search.fit(choice, train),
        choice=choice,
        plain_choice=plain,
        familiarity=familiarity_of(train),
        train=train,
        held=search.held,
        probs=search.held_out_probabilities(choice),
        plain_probs=search.held_out_probabilities(plain),
        held_familiarity=torch.cat(held_familiarity or [torch.zeros(0, 2)]),
    )


def tries_ensemble(data: TrainingSet, recipe: Recipe, device: str | None) -> bool:
    """Whether a fit on feature rows also tries the heads that are not linear."""
    if recipe.changes_loss:
        return True
    if recipe.preset == 'fast' or data.table.is_in('train').sum() < LEAST_ENSEMBLE_ROWS:
        return False
    if recipe.time_limit is None:
        return True
    return gathered(_seconds_on_rows(data, device, is_ensemble=True))[0] <= 60 * recipe.time_limit  # all ranks agree


def announce_rows_plan(data: TrainingSet, recipe: Recipe, workspace: Workspace) -> None:
    """Say what a fit on feature rows will do, unless it is over in moments."""
    is_ensemble = tries_ensemble(data, recipe, workspace.device)
    seconds = _seconds_on_rows(data, workspace.device, is_ensemble)
    if seconds < _LEAST_ANNOUNCED_SECONDS and not is_ensemble:
        return
    duration = f'About {seconds / 60:.0f} minutes' if seconds >= 90 else 'About a minute or less'
    workspace.say(f'Plan: choose a head for {len(data.table):,} rows, on {_device_of(workspace.device)}. {duration}.')


def _seconds_on_rows(data: TrainingSet, device: str | None, is_ensemble: bool) -> float:
    features = data.table.features
    rows, width = features.shape
    if sparse.issparse(features):  # the products skip the zeros, but are several times slower
        width = min(width, _SPARSE_SLOWDOWN * features.nnz // rows + 1)
    is_exclusive = data.space.activation == 'softmax'
    return estimate_seconds(rows, [width], len(data.space.classes), _device_of(device), is_exclusive, is_ensemble)


def _device_of(name: str | None) -> torch.device:
    return with_float64(choose_device(name))


def _ensemble_options(training: TrainingData, train: Tensor, recipe: Recipe) -> EnsembleOptions:
    weights = _difficulty_weights(training, train) if recipe.difficulty else None
    return EnsembleOptions(recipe.seed or 0, bool(recipe.hcl), weights)


def _difficulty_weights(training: TrainingData, train: Tensor) -> Tensor:
    """Of the paper's factors, those that need no word ratings. The variation is that of the scaled rows."""
    space = training.space
    targets = training.targets.take(train)
    labels = targets.marks
    if targets.is_exclusive:  # a coarse label is of no one class
        labels = sparse.csr_array(labels.multiply((targets.marks_a_sample() == 1)[:, None]))

    def blocks() -> Iterator[np.ndarray]:
        return (take(training.scaled, rows).to_dense().numpy() for rows in train.split(_DIFFICULTY_ROWS))

    inputs = FactorInputs(space.classes, labels, space.hierarchy if space.per_node else None, blocks)
    with warnings.catch_warnings(action='ignore', category=HclWarning):  # of small classes, which a fit expects
        weights = measure_difficulty(inputs, ('frequency', 'cooccurrence', 'visual'))
    return torch.from_numpy(weights.values('weight')).float()


def _training_data(data: TrainingSet, encoder: Encoder | None) -> TrainingData:
    table = data.table
    targets = targets_of(table, data.space)
    if encoder is None:
        return TrainingData(as_tensor(table.features), targets, data.space)
    knows_names = encoder.reads_texts and data.space.activation == 'softmax'
    items = table.items or []
    photos = {item.file or id(item.source) for item in items}
    return TrainingData(
        features=features_of(encoder, items),
        targets=targets,
        space=data.space,
        widths=encoder.widths,
        streams=encoder.streams,
        names=embed_names(encoder, data.space) if knows_names else None,
        unlabelled=features_of(encoder, data.unlabelled) if data.unlabelled else None,
        scenes=torch.from_numpy(scenes_in(table)),
        samples_a_photo=len(items) / len(photos),
    )
