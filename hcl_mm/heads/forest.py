"""The forest: extremely randomised trees (Geurts et al. 2006), whose leaves average their training samples' labels."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from hcl_mm.heads.candidates import Choice, Family, register_kind
from hcl_mm.heads.data import TrainingData
from hcl_mm.heads.fitter import HeadFitter
from hcl_mm.heads.layers import StoredLayer, as_logits, register_layer
from hcl_mm.heads.normaliser import Normaliser
from hcl_mm.heads.seeds import seeded

_TREES = 120
_DEPTH = 32
_LEAF_SAMPLES = 3
_KEPT_A_LEAF = 8  # samples; few leaves have more, and those mostly have the same labels
_VOTE = 840  # of a leaf. Each size up to 8 divides it, so the sums are exact in any order
_LABEL_COMPONENTS = 32
_MOST_TRIED_COLUMNS = 100  # at a split
_MOST_ROWS = 12_000
_MOST_TARGETS = 1 << 24
_LEAST_PROB = 1e-4


@register_layer('forest')
class ForestLayer(StoredLayer):
    """All the trees' nodes in one table. A leaf is its own child, so every row takes the same number of steps.

    Attributes:
        roots: ``(trees,)`` nodes.
        columns: ``(nodes,)``, the feature that each compares with its threshold.
        successors: ``(2 * nodes,)``: each node's child for a value up to the threshold, and then for a higher one.
        members: ``(nodes, 8)``, some training samples of each leaf. The rest of the row is ``samples``.
        labels: ``(samples, outputs)``, what those are labelled.
    """

    roots: Tensor
    columns: Tensor
    thresholds: Tensor
    successors: Tensor
    members: Tensor
    labels: Tensor

    def __init__(
        self, width: int, outputs: int, samples: int, trees: int, nodes: int, depth: int, is_exclusive: bool
    ) -> None:
        super().__init__(
            width=width,
            outputs=outputs,
            samples=samples,
            trees=trees,
            nodes=nodes,
            depth=depth,
            is_exclusive=is_exclusive,
        )
        self.depth = depth
        self.is_exclusive = is_exclusive
        self.inputs = Normaliser(width)
        self.register_buffer('roots', torch.zeros(trees, dtype=torch.long))
        self.register_buffer('columns', torch.zeros(nodes, dtype=torch.int32))
        self.register_buffer('thresholds', torch.zeros(nodes))
        self.register_buffer('successors', torch.zeros(2 * nodes, dtype=torch.int32))
        self.register_buffer('members', torch.zeros(nodes, _KEPT_A_LEAF, dtype=torch.int32))
        self.register_buffer('labels', torch.zeros(samples, outputs, dtype=torch.float16))

    def forward(self, features: Tensor) -> Tensor:
        rows = self.inputs(features)
        nodes = self.roots.expand(rows.shape[0], -1)
        for _ in range(self.depth):
            is_higher = rows.gather(1, self.columns[nodes].long()) > self.thresholds[nodes]
            nodes = self.successors[2 * nodes + is_higher.long()].long()
        samples = len(self.labels)
        members = self.members[nodes].long()
        votes = (_VOTE / (members < samples).sum(2, keepdim=True).float()).expand_as(members)
        weights = rows.new_zeros(rows.shape[0], samples + 1).scatter_add(1, members.flatten(1), votes.flatten(1))
        probs = weights[:, :samples] @ self.labels.float() / (_VOTE * len(self.roots))
        return as_logits(probs, self.is_exclusive, _LEAST_PROB)


@register_kind('forest')
class Forest(Family):
    """For the ensemble. The trees split on the labels' principal components, so many classes cost no more than few."""

    prior_strength = 1.0

    @classmethod
    def offered(cls, data: TrainingData, ranking: Sequence[Choice]) -> list[Family]:
        rows, classes = data.targets.shape
        if data.ensemble is None or rows > _MOST_ROWS or rows * classes > _MOST_TARGETS:
            return []
        return [cls(data.output_columns, (data.ensemble.seed,))]

    def describe(self, setting: int) -> str:
        return 'a forest'

    def fit(self, fitter: HeadFitter, settings: Sequence[int]) -> list[ForestLayer]:
        from sklearn.ensemble import ExtraTreesRegressor

        (seed,) = settings
        data = fitter.data
        rows = data.inputs(fitter.features(self.columns)).cpu().numpy()
        labels = fitter.targets.expected()
        with seeded(seed, labels.device):
            components = labels @ torch.pca_lowrank(labels, min(_LABEL_COMPONENTS, *labels.shape))[2]
        forest = ExtraTreesRegressor(
            _TREES,
            max_depth=_DEPTH,
            min_samples_leaf=_LEAF_SAMPLES,
            max_features=min(-(-rows.shape[1] // 3), _MOST_TRIED_COLUMNS),
            n_jobs=torch.get_num_threads(),
            random_state=seed % 2**32,
        )
        forest.fit(rows, components.squeeze(1).numpy())
        layer = forest_layer(forest, rows, labels, self.columns.width, data.is_exclusive)
        layer.inputs = data.inputs
        return [layer.to(data.device)]


def forest_layer(forest: Any, rows: np.ndarray, labels: Tensor, width: int, is_exclusive: bool) -> ForestLayer:
    """One of scikit-learn's forests as tensors, with the ``labels`` of its training ``rows`` in the leaves."""
    trees = [estimator.tree_ for estimator in forest.estimators_]
    sizes = np.array([tree.node_count for tree in trees])
    roots = sizes.cumsum() - sizes
    nodes = int(sizes.sum())
    depth = max(int(tree.max_depth) for tree in trees)
    layer = ForestLayer(width, labels.shape[1], len(rows), len(trees), nodes, depth, is_exclusive)
    children = np.concatenate([np.c_[tree.children_left, tree.children_right] for tree in trees])
    successors = np.where(children < 0, np.arange(nodes)[:, None], children + roots.repeat(sizes)[:, None])
    leaves = (forest.apply(rows) + roots).ravel()
    order = np.argsort(leaves, kind='stable')
    leaves = leaves[order]
    places = np.arange(len(leaves)) - np.searchsorted(leaves, leaves)
    is_kept = places < _KEPT_A_LEAF
    members = np.full((nodes, _KEPT_A_LEAF), len(rows))
    members[leaves[is_kept], places[is_kept]] = order[is_kept] // len(trees)
    layer.roots.copy_(torch.from_numpy(roots))
    layer.columns.copy_(torch.from_numpy(np.concatenate([tree.feature for tree in trees]).clip(0)))
    layer.thresholds.copy_(torch.from_numpy(np.concatenate([tree.threshold for tree in trees])))
    layer.successors.copy_(torch.from_numpy(successors.ravel()))
    layer.members.copy_(torch.from_numpy(members))
    layer.labels.copy_(labels)
    return layer
