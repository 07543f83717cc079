"""Tags that a model contradicts, on samples that it did not learn from."""

from collections.abc import Iterable
from typing import NamedTuple

import torch
from torch import Tensor

from hcl_mm.decision.operating import ancestry_of
from hcl_mm.functional.nodes import most_specific
from hcl_mm.hierarchy import LabelSpace


class Suspicions(NamedTuple):
    """For each sample, ``(N,)`` each.

    Attributes:
        scores: Up to 1. Above 0, the model contradicts the label.
        labels: The node that is doubted; -1 where a tag seems to be missing.
        suggestions: The node that the model prefers; -1 where a tag seems to be one too many.
    """

    scores: Tensor
    labels: Tensor
    suggestions: Tensor


def label_nodes(truth: Tensor, space: LabelSpace) -> Tensor:
    """``(N,)``: each sample's deepest true node; -1 if it has none. ``truth`` is ``(N, C)`` closed booleans."""
    depths, nodes = (truth * ancestry_of(space, truth.device).depths[:-1].short()).max(1)
    return nodes.masked_fill(depths == 0, -1)


def usual_tag_probs(blocks: Iterable[tuple[Tensor, Tensor]]) -> Tensor:
    """``(C,)``: each tag's mean probability where it is given, which is low for a tag that the model does not know.

    Each block is ``(N, C)`` probabilities, and closed booleans of the truth.
    """
    sums = [torch.stack([(probs * truth).sum(0), truth.sum(0)]) for probs, truth in blocks]
    given_probs, given = torch.stack(sums).sum(0)
    return given_probs / (given + 1)


def suspect_tags(probs: Tensor, truth: Tensor, unknown: Tensor | None, usual: Tensor, space: LabelSpace) -> Suspicions:
    """Each sample's most surprising tag: a given one that is far less likely than usual, or a likely one that it lacks.

    Args:
        probs: ``(N, C)`` for each node.
        truth: ``(N, C)`` closed booleans.
        unknown: The same of the nodes that are neither true nor false, if there are any.
        usual: From :func:`usual_tag_probs`.
    """
    is_given = most_specific(truth.float(), space.hierarchy) > 0
    # A missing tag counts only at a leaf, as its ancestors would always score higher.
    is_lacking = ~truth & ancestry_of(space, truth.device).is_end
    if unknown is not None:
        is_lacking &= ~unknown
    surprise = torch.where(is_given, usual - 2 * probs, 2 * probs - 1).masked_fill(~(is_given | is_lacking), -1)
    scores, nodes = surprise.max(1)
    is_label = truth.gather(1, nodes[:, None])[:, 0]
    return Suspicions(scores, nodes.masked_fill(~is_label, -1), nodes.masked_fill(is_label, -1))
