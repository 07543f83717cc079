"""How a model errs on held-out samples, in a record that is small enough to store with it."""

from typing import TypedDict

import numpy as np
import torch
from scipy import sparse
from torch import Tensor

from hcl_mm.decision.held_out import HeldOut
from hcl_mm.decision.operating import coherent_scores, rows_a_pass
from hcl_mm.decision.rule import DecisionRule
from hcl_mm.hierarchy import LabelSpace


class Confusions(TypedDict):
    """Counts of held-out samples. A node is predicted by :func:`predicted_nodes`, whatever the rule answers.

    Attributes:
        samples: ``(C + 1,)``: those that are of each node. The last entry stands for the unfamiliar ones.
        scenes: ``(C + 1,)``: how many independent samples those are worth.
        hits: ``(C + 1,)``: those of them that were predicted there.
        others: ``(C + 1,)``: those that are known not to be of the node.
        false_hits: ``(C + 1,)``: those of the others that were predicted there.
        mistakes: ``(pairs, 3)``: a true class, a node that it was wrongly predicted at, and how often. Empty for tags.
        burst: One number: how many samples of its scene share a typical wrong prediction, itself included.
    """

    samples: Tensor
    scenes: Tensor
    hits: Tensor
    others: Tensor
    false_hits: Tensor
    mistakes: Tensor
    burst: Tensor


def predicted_nodes(probs: Tensor, unfamiliar: Tensor, space: LabelSpace, exclusive: bool) -> sparse.csr_array:
    """``(N, C + 1)`` booleans: the best class or the likely tags, with their ancestors; or else unfamiliar."""
    if exclusive:
        marks = np.ones(len(probs), bool), (np.arange(len(probs)), probs.argmax(1).numpy())
        nodes = space.hierarchy.close(sparse.csr_array(marks, shape=(len(probs), len(space.hierarchy))))
    else:
        nodes = sparse.csr_array((coherent_scores(probs, space) >= 0.5).numpy())
    flags = unfamiliar.numpy()[:, None]
    predicted = sparse.hstack([nodes.multiply(~flags), sparse.csr_array(flags)], format='csr')
    predicted.eliminate_zeros()
    return predicted


def held_out_confusions(held: HeldOut, rule: DecisionRule) -> Confusions:
    """The record of some held-out predictions, under the rule that was fitted on them."""
    space = rule.space
    blocks = [_marks(held, rule, rows) for rows in torch.arange(len(held)).split(rows_a_pass(space))]
    truth, unknown, predicted = (sparse.vstack(parts, format='csr') for parts in zip(*blocks))
    scenes = np.unique(held.groups, return_inverse=True)[1]
    if rule.exclusive:  # a coarse label does not say which class a mistake came from
        rows = np.flatnonzero(truth[:, : len(space.classes)].sum(axis=1))
        truth, unknown, predicted, scenes = truth[rows], unknown[rows], predicted[rows], scenes[rows]
    is_false = predicted > truth + unknown
    samples = truth.sum(axis=0)
    squares = by_scene(truth, scenes).power(2).sum(axis=0)
    false_by_scene = by_scene(is_false, scenes)
    mistakes = np.zeros((0, 3))
    if rule.exclusive:
        pairs = (truth[:, : len(space.classes)].T.astype(np.int64) @ is_false.astype(np.int64)).tocoo()
        mistakes = np.stack([pairs.row, pairs.col, pairs.data], 1)
    return {
        'samples': torch.tensor(samples),
        'scenes': torch.tensor(samples**2 / squares.clip(min=1)).float(),
        'hits': torch.tensor(truth.multiply(predicted).sum(axis=0)),
        'others': torch.tensor(len(scenes) - samples - unknown.sum(axis=0)),
        'false_hits': torch.tensor(is_false.sum(axis=0)),
        'mistakes': torch.tensor(mistakes).int(),
        'burst': torch.tensor(float((false_by_scene.power(2).sum() + 1) / (false_by_scene.sum() + 1))),
    }


def _marks(held: HeldOut, rule: DecisionRule, rows: Tensor) -> tuple[sparse.csr_array, ...]:
    """Some samples' true, unknown and predicted nodes, as ``(rows, C + 1)`` booleans."""
    outputs, truth, unknown = held.tensors(rows)
    unfamiliar = rule.flags(outputs, None if held.familiarity is None else held.familiarity[rows, 0])
    predicted = predicted_nodes(rule.temper(outputs), unfamiliar, rule.space, rule.exclusive)
    unknown = torch.zeros_like(truth) if unknown is None else unknown
    return *(sparse.csr_array(np.pad(marks.numpy(), ((0, 0), (0, 1)))) for marks in (truth, unknown)), predicted


def by_scene(marks: sparse.csr_array, scenes: np.ndarray) -> sparse.csr_array:
    """``(scenes, width)``: the sums of each scene's rows."""
    entries = marks.tocoo()
    shape = (scenes.max(initial=0) + 1, marks.shape[1])
    return sparse.csr_array((entries.data.astype(np.int64), (scenes[entries.row], entries.col)), shape=shape)
