"""A trained model in memory: its encoder, its head, and its decision rule."""

from collections.abc import Callable
from dataclasses import asdict, replace
from functools import cached_property
from typing import Any, NamedTuple, cast

import numpy as np
import torch
from torch import Tensor

from hcl_mm.checkpoint import StoredModel
from hcl_mm.decision.held_out import Calibration
from hcl_mm.decision.rule import DecisionRule
from hcl_mm.decision.unfamiliar import Familiarity
from hcl_mm.device import with_float64
from hcl_mm.encoders.encoder import PictureReader
from hcl_mm.errors import HclError
from hcl_mm.heads.head import Head, HeadRecord
from hcl_mm.heads.network_blend import NetworkBlend
from hcl_mm.hierarchy import LabelSpace
from hcl_mm.recipe import Recipe


class Outputs(NamedTuple):
    """A batch's ``(N, D)`` features, the head's ``(N, classes)`` probabilities, and ``(N,)`` familiarity or None."""

    features: Tensor
    probs: Tensor
    familiarity: Tensor | None

    def cpu(self) -> 'Outputs':
        """On the host."""
        familiarity = None if self.familiarity is None else self.familiarity.cpu()
        return Outputs(self.features.cpu(), self.probs.float().cpu(), familiarity)


class Model:
    """What every saved model and every checkpoint becomes.

    Args:
        stored: Its classes, its rule and its history.
        load_encoder: Gives the part that takes images and clips, when it is first needed; None for a model of rows.
        head: From features to probabilities. None where MMPretrain built the whole network. That is then the encoder,
            and its features end with the probabilities.
        familiarity: Measures how much a sample is like the training classes.
        state: The weights of whatever MMPretrain built, under its names.

    Attributes:
        rule: How it answers.
        device: Where it computes.
    """

    def __init__(
        self,
        stored: StoredModel,
        load_encoder: Callable[[], PictureReader] | None,
        head: Any,
        familiarity: Familiarity | None = None,
        state: dict[str, Tensor] | None = None,
    ) -> None:
        self.stored = stored
        self.head = head
        self.familiarity = familiarity
        self.state = state or {}
        self.rule = stored.decision_rule()
        self.device = torch.device('cpu')
        self._encoder_device = self.device
        self._load_encoder = load_encoder

    @classmethod
    def solved(
        cls,
        stored: StoredModel,
        encoder: PictureReader | None,
        head: Head | NetworkBlend,
        familiarity: Familiarity | None,
    ) -> 'Model':
        """A model whose head was solved in memory, on its encoder's device."""
        stored = replace(stored, solved_head=cast(HeadRecord, asdict(head.settings)))
        if encoder is None:
            return cls(stored, None, head, familiarity)
        return cls(stored, lambda: encoder, head, familiarity).to(encoder.device)

    @property
    def space(self) -> LabelSpace:
        """The classes and the hierarchy."""
        return self.stored.space

    @property
    def recipe(self) -> Recipe:
        """How it was made. Of a config's checkpoint, nothing is known but what it was calibrated for."""
        return self.stored.recipe or Recipe()

    @property
    def source(self) -> str:
        """What messages call it."""
        return self.stored.source

    @property
    def takes_pictures(self) -> bool:
        """Whether it classifies images and clips."""
        return self._load_encoder is not None

    @property
    def takes_rows(self) -> bool:
        """Whether it classifies feature rows: its own kind, or those of its encoder."""
        return self.head is not None

    @cached_property
    def encoder(self) -> Any:
        """The part that takes images and clips."""
        if self._load_encoder is None:
            raise HclError(f'{self.source}: takes feature rows, and not images. Give an ARFF, .npz or CSV file.')
        return self._load_encoder().to(self._encoder_device)

    def to(self, device: torch.device) -> 'Model':
        """Move it, and return it."""
        self.device = with_float64(device)
        self._encoder_device = self.device if self.head is None else device
        for module in (self.head, self.familiarity):
            if module is not None:
                module.to(self.device)
        if 'encoder' in vars(self):
            self.encoder.to(self._encoder_device)
        return self

    def set_rule(self, rule: DecisionRule, calibration: Calibration | None) -> None:
        """Answer by another rule from now on."""
        self.rule = rule
        self.stored = replace(self.stored, rule=rule.to_dict(), calibration=calibration)

    def on_features(self, features: Tensor) -> Outputs:
        """Classify ``(N, D)`` feature rows, dense or sparse, or what the encoder gave."""
        features = features.to(self.device)
        if self.head is None:
            features, probs = features.tensor_split([-len(self.space.classes)], 1)
        else:
            probs = self.head(features)
        return Outputs(features, probs, None if self.familiarity is None else self.familiarity(features))

    def on_views(self, views: Tensor) -> Outputs:
        """Classify ``(N, views, H, W, 3)`` RGB bytes, from the encoder's ``prepare``."""
        return self.on_features(self.encoder(views.to(self.encoder.device)))

    @torch.no_grad()
    def example_probs(self) -> Tensor:
        """Its probabilities for a seeded example, which depend on all its weights.

        An 8-bit network's features vary with the processor, so it is left out here, and checks its own tensors.
        """
        random = np.random.RandomState(0)
        if self.takes_pictures and not self.encoder.is_int8:
            blocks = random.randint(256, size=(1, 8, 8, 3), dtype=np.uint8)
            views = self.encoder.prepare(blocks.repeat(64, 1).repeat(64, 2), 'An example')
            return self.on_views(views[None]).probs.float().cpu()
        return self.on_features(self.example_rows(1, random)).probs.float().cpu()

    def example_rows(self, count: int, random: np.random.RandomState) -> Tensor:
        """Feature rows around the training data's."""
        centre = self.head.centre.cpu()
        return centre + torch.from_numpy(random.normal(size=(count, len(centre)))).float()
