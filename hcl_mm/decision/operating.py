"""Backing off: the answers on the way up from the best leaf, and what each threshold makes of them."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from hcl_mm.decision.blocks import Rows, row_blocks
from hcl_mm.decision.decoders import longest_way_up, path_up, top_node
from hcl_mm.functional.nodes import node_scores, widen
from hcl_mm.functional.plan import check_scores, derived
from hcl_mm.functional.propagate import descendant_max
from hcl_mm.hierarchy import Hierarchy, LabelSpace

ACCURACIES = (90, 95, 99)
_BLOCK = 1 << 22  # scores a pass


class Ancestry(NamedTuple):
    """The way up through a label space. All but ``is_end`` have one more entry at the end, for the root.

    Attributes:
        up: Each node's parent on the longest way up.
        depths: 1 at the top, and 0 for the root.
        information: ``log(ends / ends under the node) / log(ends)``.
        is_end: The nodes that are answers in their own right: the leaves, and a softmax's classes above other classes.
    """

    up: Tensor
    depths: Tensor
    information: Tensor
    is_end: Tensor


@derived
def _ancestry(hierarchy: Hierarchy, classes: int, device: torch.device) -> Ancestry:
    nodes = len(hierarchy)
    is_end = (hierarchy.heights == 0) | (np.arange(nodes) < classes)
    ends = is_end.sum()
    ends_under = np.bincount(hierarchy.closure[np.flatnonzero(is_end)].indices, minlength=nodes)
    information = np.log(ends / ends_under) / np.log(ends) if ends > 1 else np.ones(nodes)
    parts = np.append(hierarchy.depths, 0), np.append(information, 0), is_end
    return Ancestry(longest_way_up(hierarchy, device), *(torch.tensor(part, device=device) for part in parts))


def ancestry_of(space: LabelSpace, device: torch.device) -> Ancestry:
    """The way up through a label space."""
    return _ancestry(space.hierarchy, len(space.classes) if space.activation == 'softmax' else 0, device)


def rows_a_pass(space: LabelSpace) -> int:
    """How many samples are worked on at once, so that memory stays bounded."""
    return max(1, _BLOCK // len(space.hierarchy))


def coherent_scores(outputs: Tensor, space: LabelSpace) -> Tensor:
    """``(N, C)`` probabilities from a head's ``(N, classes)``, with no child above its parent."""
    scores = node_scores(outputs, space)
    return descendant_max(scores, space.hierarchy) if space.per_node else scores


def end_scores(outputs: Tensor, space: LabelSpace) -> Tensor:
    """``(N, C)``: each end's own probability, and -1 for the other nodes."""
    return widen(outputs, space.hierarchy).masked_fill(~ancestry_of(space, outputs.device).is_end, -1)


def best_path(outputs: Tensor, space: LabelSpace) -> tuple[Tensor, Tensor]:
    """The :func:`path_up` from each sample's best end."""
    best = top_node(end_scores(outputs, space), space.hierarchy)
    return path_up(best, coherent_scores(outputs, space), space.hierarchy)


def has_end(truth: Tensor, space: LabelSpace) -> Tensor:
    """``(N,)``: whether a sample's labels hold an end, without which a specific answer cannot be confirmed."""
    return (truth & ancestry_of(space, truth.device).is_end).any(1)


class AnswerPaths(NamedTuple):
    """Labelled samples' possible answers from the best leaf up to the root, each part ``(N, depth + 1)``.

    An answer is right if the label confirms it, so one below a coarse label is not. Those above a right one are right.

    Attributes:
        scores: They never fall along a row. An answer that may not be given scores -1.
        right: Whether the node is true. The root always is.
        information: The node's, where it is right, and else 0.
        depths: The node's; 0 for the root.
    """

    scores: Tensor
    right: Tensor
    information: Tensor
    depths: Tensor

    @classmethod
    def of(cls, outputs: Rows, truth: Rows, space: LabelSpace) -> 'AnswerPaths':
        """The paths of the samples that have a true end, which are those that the metrics count."""
        parts = []
        for rows in row_blocks(truth):
            block, true = outputs[rows], truth[rows]
            check_scores(block)
            parts.append(cls.judged(*best_path(block, space), true, space).rows(has_end(true, space)))
        return cls.joined(parts)

    @classmethod
    def judged(cls, nodes: Tensor, scores: Tensor, truth: Tensor, space: LabelSpace) -> 'AnswerPaths':
        """The paths of all the samples."""
        ancestry = ancestry_of(space, nodes.device)
        right = F.pad(truth, (0, 1), value=True).gather(1, nodes)
        return cls(scores, right, ancestry.information[nodes] * right, ancestry.depths[nodes])

    @classmethod
    def joined(cls, parts: Sequence[Sequence[Tensor]]) -> 'AnswerPaths':
        """Several batches as one, on the host."""
        return cls(*(torch.cat(side).cpu() for side in zip(*parts)))

    def rows(self, which: Tensor) -> 'AnswerPaths':
        """Some of the samples."""
        return AnswerPaths(*(part[which] for part in self))

    def flat(self) -> 'AnswerPaths':
        """Flat rejection, which answers with the best leaf or not at all."""
        return AnswerPaths(*(part[:, [0, -1]] for part in self))

    def safe_from(self) -> Tensor:
        """``(N,)``: the least threshold at which a sample's answer is right, which is its best wrong node's score."""
        return self.scores.masked_fill(self.right, 0).amax(1)

    def at(self, threshold: float) -> dict[str, float]:
        """The answers over a threshold, in percent. No answer is right in ``accuracy``, and 0 in the others."""
        step = (self.scores <= threshold).sum(1, keepdim=True)
        right, information, depths = (part.gather(1, step)[:, 0] for part in self[1:])
        shares = {'accuracy': right, 'answered': depths > 0, 'answered_accuracy': right[depths > 0]}
        shares |= {'specificity': information, 'leaf': step == 0}
        shares |= {f'level{depth}': depths >= depth for depth in range(1, self.scores.shape[1])}
        return {name: 100 * float(values.double().mean()) for name, values in shares.items() if len(values)}

    def curve(self) -> tuple[Tensor, Tensor, Tensor]:
        """Each threshold at which an answer changes, upward from -1, with its accuracy and specificity in percent."""
        thresholds, order = self.scores[:, :-1].flatten().sort()
        is_last = F.pad(thresholds[1:] > thresholds[:-1], (0, 1), value=True) & (thresholds <= 1)

        def means(values: Tensor) -> Tensor:
            changes = F.pad(values.diff(dim=1).flatten()[order].cumsum(0)[is_last], (1, 0))
            return (100 * (values[:, 0].sum() + changes) / len(values)).clamp_min(0)

        return F.pad(thresholds[is_last], (1, 0), value=-1), means(self.right.double()), means(self.information)


def operating_metrics(paths: AnswerPaths) -> dict[str, float]:
    """The ``operating/`` metrics of ``docs/metrics.md``, each at the best threshold for these very samples."""
    metrics: dict[str, float] = {}
    if not len(paths.scores):
        return metrics
    for prefix, answers in (('', paths), ('flat_', paths.flat())):
        thresholds, accuracy, specificity = answers.curve()
        reachable = specificity.flip(0).cummax(0).values.flip(0)  # at that accuracy or a better one
        metrics[f'{prefix}area'] = float(reachable @ F.pad(accuracy, (1, 0)).diff() / 100)
        for asked in ACCURACIES:
            best = specificity.masked_fill(accuracy < asked - 1e-9, -1).argmax()
            shares = answers.at(float(thresholds[best]))
            kept = ['specificity', *(name for name in shares if not prefix and name.startswith(('leaf', 'level')))]
            metrics |= {f'{prefix}{name}@{asked}': shares[name] for name in kept}
    return metrics
