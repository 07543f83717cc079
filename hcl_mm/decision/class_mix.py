"""The class shares that a promise holds for, and the accuracy to expect under other shares."""

from typing import NamedTuple, TypedDict

import numpy as np
import torch
from torch import Tensor

from hcl_mm.decision.blocks import Rows, row_blocks
from hcl_mm.decision.rule import DecisionRule

_LIKELIEST = 16  # the classes of a sample that are kept
_NAMED = 3
_ROUNDS = 100
_PRIOR_SAMPLES = 10  # of the calibration's mix, which steady the shares of a small batch
_BORROWED_SCENES = 2  # of the mean class, which steady the error rate of a small one


class ClassMix(TypedDict):
    """A value for each class, from the held-out samples.

    Attributes:
        shares: Its share of them.
        weights: The factor on its probabilities that makes their mean that share.
        errors: The share of its samples that get a wrong answer.
        scenes: How many independent samples that rests on.
        largest: The shares of the few most frequent classes, by name.
    """

    shares: list[float]
    weights: list[float]
    errors: list[float]
    scenes: list[float]
    largest: dict[str, float]


class Likeliest(NamedTuple):
    """The ``(N, k)`` largest calibrated probabilities of some samples, and their classes."""

    probs: Tensor
    classes: Tensor

    @classmethod
    def of(cls, outputs: Tensor, rule: DecisionRule) -> 'Likeliest':
        """Of a head's ``(N, classes)`` probabilities."""
        top = rule.temper(outputs).topk(min(_LIKELIEST, outputs.shape[1]))
        return cls(top.values.cpu().double(), top.indices.cpu())

    @classmethod
    def joined(cls, parts: 'list[Likeliest]') -> 'Likeliest':
        """Several blocks as one."""
        return cls(*map(torch.cat, zip(*parts)))

    def counts(self, weights: Tensor) -> Tensor:
        """``(classes,)``: the expected samples of each class, with its probabilities weighed."""
        probs = self.probs * weights[self.classes]
        probs /= probs.sum(1, keepdim=True).clamp_min(1e-300)
        return torch.bincount(self.classes.flatten(), probs.flatten(), len(weights))


class Expectation(NamedTuple):
    """An expected accuracy and its standard error, from 0 to 1, and the class that lowers it most by its share."""

    accuracy: float
    standard_error: float
    costliest: int
    costliest_share: float


def measure_class_mix(rule: DecisionRule, outputs: Rows, truth: Rows, is_wrong: Tensor, groups: np.ndarray) -> ClassMix:
    """The record of some held-out samples, of which ``is_wrong`` marks those that the rule answers wrongly."""
    width = outputs.shape[1]
    parts = []
    labels = []
    for rows in row_blocks(truth):
        block = outputs[rows]
        parts.append(Likeliest.of(block, rule))
        # Of a class and the class above it the likelier counts, and for a coarse label the likeliest of all.
        labels.append((block + truth[rows][:, :width]).argmax(1))
    likeliest = Likeliest.joined(parts)
    label = torch.cat(labels)
    counts = torch.bincount(label, minlength=width).double()
    weights = torch.ones_like(counts)
    for _ in range(_ROUNDS):
        weights *= (counts + 1) / (likeliest.counts(weights) + weights)
    cells, sizes = (torch.from_numpy(np.unique(groups, return_inverse=True)[1]) * width + label).unique(
        return_counts=True
    )
    scenes = counts.square() / torch.bincount(cells % width, sizes.double().square(), width).clamp_min(1)
    rates = torch.bincount(label, is_wrong.double(), width) / counts.clamp_min(1)
    errors = (rates * scenes + _BORROWED_SCENES * is_wrong.double().mean()) / (scenes + _BORROWED_SCENES)
    shares = (counts + 1) / (counts + 1).sum()
    largest = counts.argsort(descending=True, stable=True)[:_NAMED].tolist()
    return ClassMix(
        shares=shares.tolist(),
        weights=weights.tolist(),
        errors=errors.tolist(),
        scenes=scenes.tolist(),
        largest={rule.space.classes[column]: float(counts[column]) / len(label) for column in largest},
    )


def expect_accuracy(mix: ClassMix, batch: Likeliest) -> Expectation:
    """The classes' error rates, weighed by the batch's own class shares, which EM finds (Saerens et al. 2002).

    It assumes that the samples of a class look as the held-out ones did.
    """
    usual, weights, errors, scenes = torch.tensor(
        [mix['shares'], mix['weights'], mix['errors'], mix['scenes']], dtype=torch.float64
    )
    samples = len(batch.probs)
    shares = usual
    for _ in range(_ROUNDS):
        shares = (batch.counts(weights * shares / usual) + _PRIOR_SAMPLES * usual) / (samples + _PRIOR_SAMPLES)
    error = shares @ errors
    rate_variance = shares.square() @ (errors * (1 - errors) / (scenes + _BORROWED_SCENES + 1))
    share_variance = shares @ (errors - error).square() / samples
    costliest = int(((shares - usual).clamp_min(0) * errors).argmax())
    standard_error = float((rate_variance + share_variance).sqrt())
    return Expectation(1 - float(error), standard_error, costliest, float(shares[costliest]))
