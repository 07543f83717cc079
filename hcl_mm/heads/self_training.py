"""A Gaussian head that also learns from samples without a label, coarse nodes first."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor

from hcl_mm.functional.nodes import node_scores
from hcl_mm.heads.blend import Blend
from hcl_mm.heads.candidates import Choice, Family, register_kind
from hcl_mm.heads.data import TrainingData
from hcl_mm.heads.fitter import HeadFitter
from hcl_mm.heads.gaussian import ClassStatistics, Gaussian, class_statistics
from hcl_mm.heads.head import Linear
from hcl_mm.hierarchy import LabelSpace

_ROUNDS = 3
_SURE = 0.6  # the probability from which a node counts
_WEIGHT = 0.3  # of a sample without a label, beside one with
_SHRINKAGE = 0.5
_SURER_A_ROUND = 0.03
_STRANGE_QUANTILE = 0.05
_MOST_COMPARED = 2000
_MOST_PROBS = 1 << 25  # of the unlabelled samples


@register_kind('self-trained')
@dataclass(frozen=True)
class SelfTrained(Gaussian):
    """It is fitted anew for each split, so the held-out labels judge it as they do any other head.

    Attributes:
        teacher: The best head on the labels alone, which makes the first guesses.
    """

    teacher: Choice
    stage = 1

    @classmethod
    def offered(cls, data: TrainingData, ranking: Sequence[Choice]) -> list[Family]:
        gaussians = Blend.gaussians(ranking)
        if data.unlabelled is None or not gaussians:
            return []
        best = gaussians[0].family
        return [cls(best.columns, best.settings, ranking[0])]

    @property
    def name(self) -> str:
        return f'{super().name} that also learned from the unlabelled photos'

    @property
    def uses_unlabelled(self) -> bool:
        return True

    def fit(self, fitter: HeadFitter, settings: Sequence[float]) -> list[Linear]:
        data = fitter.data
        assert data.unlabelled is not None and data.scenes is not None
        features = data.unlabelled[: _MOST_PROBS // data.targets.shape[1]]
        scaled = data.scaling.in_blocks(features)
        statistics = class_statistics(data.scaled, data.targets, fitter.rows, self.columns.span)
        scenes = data.scenes[fitter.rows].to(data.device)
        is_near = is_near_labelled(fitter.features(data.output_columns), scaled[:, data.output_columns.span], scenes)
        if is_near.any():
            probs = fitter.head(self.teacher)(features[is_near])
            statistics = self_train(statistics, scaled[is_near, self.columns.span], probs, data.space)
        return [statistics.solve(shrinkage) for shrinkage in settings]


@register_kind('self-trained blend')
class SelfTrainedBlend(Blend):
    """A blend whose Gaussian head is the self-trained one."""

    stage = 2

    @staticmethod
    def gaussians(ranking: Sequence[Choice]) -> list[Choice]:
        return [choice for choice in ranking if isinstance(choice.family, SelfTrained)]


def is_near_labelled(labelled: Tensor, unlabelled: Tensor, scenes: Tensor) -> Tensor:
    """``(M,)`` booleans. False for a sample that may be of no known class.

    Such a one is farther from every labelled sample than 95% of those are from the nearest of another scene.

    Args:
        labelled: ``(N, D)`` features.
        unlabelled: ``(M, D)`` features.
        scenes: ``(N,)``, each labelled sample's scene or group.
    """
    step = -(-len(labelled) // _MOST_COMPARED)
    labelled = F.normalize(labelled[::step])
    scenes = scenes[::step]

    def nearest(rows: Tensor) -> Tensor:
        return (labelled[rows] @ labelled.T).masked_fill(scenes[rows, None] == scenes, -1).amax(1)

    usual = torch.cat([nearest(rows) for rows in torch.arange(len(labelled), device=labelled.device).split(256)])
    likeness = torch.cat([(F.normalize(block) @ labelled.T).amax(1) for block in unlabelled.split(1024)])
    return likeness > usual.quantile(_STRANGE_QUANTILE)


def self_train(labelled: ClassStatistics, unlabelled: Tensor, probs: Tensor, space: LabelSpace) -> ClassStatistics:
    """The statistics of both kinds of sample. Nothing is assumed about the classes' shares of the unlabelled ones.

    In each round a sample counts at the deepest node that the head is sure of, and is shared among the classes under
    it. As in HCL's curriculum, the first round goes no deeper than the coarse nodes, and only the last to every leaf.

    Args:
        labelled: Of the samples with a label.
        unlabelled: ``(M, D)`` features.
        probs: Their calibrated ``(M, classes)`` probabilities, from a head that was fitted on the labels alone.
        space: The classes and the hierarchy.
    """
    sureness = float(probs.amax(1).mean())
    statistics = labelled
    for number in range(_ROUNDS):
        if number:
            layer = statistics.solve(_SHRINKAGE)
            logits = layer(unlabelled).masked_fill(labelled.counts == 0, -1e6)
            probs = _softmax_as_sure_as(logits, sureness + _SURER_A_ROUND * number)
        depth = math.ceil(space.hierarchy.depth * (number + 1) / _ROUNDS)
        shares = F.normalize(probs.square() * _under_sure_node(probs, space, depth), p=1)
        statistics = _joined(labelled, unlabelled, _WEIGHT * probs.amax(1, keepdim=True) * shares)
    return statistics


def _under_sure_node(probs: Tensor, space: LabelSpace, depth: int) -> Tensor:
    """``(M, classes)``: 1 for the classes under each sample's deepest sure node; all 0 if it has none."""
    tree = space.hierarchy
    depths = torch.tensor(tree.depths, device=probs.device)
    deepest, nodes = (((node_scores(probs, space) > _SURE) & (depths <= depth)) * depths).max(1)
    is_under = tree.closure[: probs.shape[1]].T.tocsr()[nodes.numpy(force=True)].toarray()
    return torch.from_numpy(is_under).to(probs) * (deepest > 0)[:, None]


def _softmax_as_sure_as(logits: Tensor, sureness: float) -> Tensor:
    """A Gaussian head is far too sure, so its temperature is that at which the mean best probability is this."""
    low = math.log(0.5)
    high = math.log(500)
    for _ in range(12):
        middle = (low + high) / 2
        probs = (logits / math.exp(middle)).softmax(1)
        if probs.amax(1).mean() > sureness:
            low = middle
        else:
            high = middle
    return probs


def _joined(labelled: ClassStatistics, features: Tensor, shares: Tensor) -> ClassStatistics:
    labelled_sums = labelled.means * labelled.counts[:, None]
    scatter = labelled.covariance * labelled.counts.sum() + labelled_sums.T @ labelled.means
    scatter += (features * shares.sum(1, keepdim=True)).T @ features
    counts = labelled.counts + shares.sum(0)
    sums = labelled_sums + shares.T @ features
    means = sums / counts.clamp_min(1e-9)[:, None]
    return ClassStatistics(counts, means, (scatter - sums.T @ means) / counts.sum())
