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
from hcl_mm.encoders.encoder import Encoder, PictureReader
from hcl_mm.errors import HclError
from hcl_mm.heads.head import Head, HeadRecord
from hcl_mm.hierarchy import LabelSpace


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
        head: From features to probabilities. None where MMPretrain built the whole network, which is then the encoder.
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
        self._load_encoder = load_encoder

    @classmethod
    def solved(
        cls, stored: StoredModel, encoder: Encoder | None, head: Head, familiarity: Familiarity | None
    ) -> 'Model':
        """A model whose head was solved in memory, on its encoder's device.

        Args:
            stored: As for the class.
            encoder: None for a model of rows.
            head: As for the class.
            familiarity: The same.
        """
        stored = replace(stored, solved_head=cast(HeadRecord, asdict(head.settings)))
        if encoder is None:
            return cls(stored, None, head, familiarity)
        return cls(stored, lambda: encoder, head, familiarity).to(encoder.mean.device)

    @property
    def space(self) -> LabelSpace:
        """The classes and the hierarchy."""
        return self.stored.space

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
        return self._load_encoder().to(self.device)

    def to(self, device: torch.device) -> 'Model':
        """Move it, and return it.

        Args:
            device: Where it is to compute.
        """
        self.device = device
        for module in (self.head, self.familiarity, vars(self).get('encoder')):
            if module is not None:
                module.to(device)
        return self

    def set_rule(self, rule: DecisionRule, calibration: Calibration | None) -> None:
        """Answer by another rule from now on.

        Args:
            rule: The new rule.
            calibration: What it promises.
        """
        self.rule = rule
        self.stored = replace(self.stored, rule=rule.to_dict(), calibration=calibration)

    def on_rows(self, features: Tensor) -> Outputs:
        """Classify feature rows.

        Args:
            features: ``(N, D)``, dense or sparse.
        """
        if self.head is None:
            raise HclError(f'{self.source}: takes images or clips, and not feature rows.')
        features = features.to(self.device)
        return self._outputs(features, self.head(features))

    def on_views(self, views: Tensor) -> Outputs:
        """Classify images or clips.

        Args:
            views: ``(N, views, H, W, 3)`` RGB bytes, from the encoder's ``prepare``.
        """
        if self.head is None:
            return self._outputs(*self.encoder.classify(views.to(self.device)))
        return self.on_rows(self.encoder(views.to(self.device)))

    @torch.no_grad()
    def example_probs(self) -> Tensor:
        """Its probabilities for a seeded example, which depend on all its weights."""
        random = np.random.RandomState(0)
        if self.takes_pictures:
            blocks = random.randint(256, size=(1, 8, 8, 3), dtype=np.uint8)
            views = self.encoder.prepare(blocks.repeat(64, 1).repeat(64, 2), 'An example')
            return self.on_views(views[None]).probs.float().cpu()
        return self.on_rows(self.example_rows(1, random)).probs.float().cpu()

    def example_rows(self, count: int, random: np.random.RandomState) -> Tensor:
        """Feature rows around the training data's.

        Args:
            count: How many.
            random: Draws them.
        """
        centre = self.head.centre.cpu()
        return centre + torch.from_numpy(random.normal(size=(count, len(centre)))).float()

    def _outputs(self, features: Tensor, probs: Tensor) -> Outputs:
        return Outputs(features, probs, None if self.familiarity is None else self.familiarity(features))
