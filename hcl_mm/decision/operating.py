"""Backing off: the answers on the way up from the best leaf, and what each threshold makes of them."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from hcl_mm.decision.decoders import top_node
from hcl_mm.functional.nodes import node_scores, widen
from hcl_mm.functional.plan import check_scores, derived
from hcl_mm.functional.propagate import descendant_max
from hcl_mm.hierarchy import Hierarchy, LabelSpace

ACCURACIES = (90, 95, 99)
_BLOCK = 1 << 22  # scores a pass


class Ancestry(NamedTuple):
    """For each node, and last for the root: its parent on the longest way up, its depth, and its information.

    ``is_end`` marks, without the root, the nodes that are answers in their own right: the leaves, and a softmax's
    classes above other classes.
    """

    up: Tensor
    depths: Tensor
    information: Tensor
    is_end: Tensor


@derived
def _ancestry(hierarchy: Hierarchy, classes: int, device: torch.device) -> Ancestry:
    root = len(hierarchy)
    up = [max(own, key=hierarchy.depths.__getitem__, default=root) for own in hierarchy.parents]
    is_end = (hierarchy.heights == 0) | (np.arange(root) < classes)
    under, ends = np.bincount(hierarchy.closure[np.flatnonzero(is_end)].indices, minlength=root), is_end.sum()
    information = np.log(ends / under) / np.log(ends) if ends > 1 else np.ones(root)
    parts = [*up, root], np.append(hierarchy.depths, 0), np.append(information, 0), is_end
    return Ancestry(*(torch.tensor(part, device=device) for part in parts))


def ancestry_of(space: LabelSpace, device: torch.device) -> Ancestry:
    """The way up through a label space."""
    return _ancestry(space.hierarchy, len(space.classes) if space.activation == 'softmax' else 0, device)


def coherent_scores(outputs: Tensor, space: LabelSpace) -> Tensor:
    """``(N, classes)`` probabilities to ``(N, C)``, with no child above its parent."""
    scores = node_scores(outputs, space)
    return descendant_max(scores, space.hierarchy) if space.per_node else scores


def end_scores(outputs: Tensor, space: LabelSpace) -> Tensor:
    """``(N, C)``: each end's own probability, and -1 for the other nodes."""
    return widen(outputs, space.hierarchy).masked_fill(~ancestry_of(space, outputs.device).is_end, -1)


def climb(outputs: Tensor, scores: Tensor, space: LabelSpace) -> tuple[Tensor, Tensor]:
    """The ``(N, depth + 1)`` nodes from each sample's best end up to the root, and their coherent ``scores``.

    The root is numbered C, repeats to fill a row, and scores 2, which is above any threshold.
    """
    up, steps = ancestry_of(space, outputs.device).up, [top_node(end_scores(outputs, space), space.hierarchy)]
    for _ in range(space.hierarchy.depth):
        steps.append(up.index_select(0, steps[-1]))
    nodes = torch.stack(steps, 1)
    return nodes, F.pad(scores, (0, 1), value=2).gather(1, nodes)


def answers(outputs: Tensor, scores: Tensor, space: LabelSpace, threshold: float) -> Tensor:
    """``(N,)``: the first node of the :func:`climb` whose score exceeds the threshold; -1 for the root."""
    nodes, rising = climb(outputs, scores, space)
    node = nodes.gather(1, (rising <= threshold).sum(1, keepdim=True))[:, 0]
    return node.masked_fill(node == len(space.hierarchy), -1)


def has_end(truth: Tensor, space: LabelSpace) -> Tensor:
    """``(N,)``: whether ``(N, C)`` closed labels hold an end, without which a specific answer cannot be judged."""
    return (truth & ancestry_of(space, truth.device).is_end).any(1)


class AnswerPaths(NamedTuple):
    """Labelled samples' paths, each part ``(N, depth + 1)``. Once an answer is right, those above it are too.

    Attributes:
        scores: They never fall along a row.
        right: Whether the node is true. The root always is.
        information: ``log(leaves / leaves under the node) / log(leaves)`` where it is right, and else 0.
        depths: The node's; 0 for the root.
    """

    scores: Tensor
    right: Tensor
    information: Tensor
    depths: Tensor

    @classmethod
    def of(cls, outputs: Tensor, truth: Tensor, space: LabelSpace) -> 'AnswerPaths':
        """From ``(N, classes)`` probabilities and ``(N, C)`` closed booleans. Samples with no true end are left out."""
        check_scores(outputs)
        ancestry, parts, rows = ancestry_of(space, outputs.device), [], max(1, _BLOCK // len(space.hierarchy))
        for block, true in zip(outputs.split(rows), truth.split(rows)):
            nodes, scores = climb(block, coherent_scores(block, space), space)
            right = F.pad(true, (0, 1), value=True).gather(1, nodes)
            whole = cls(scores, right, ancestry.information[nodes] * right, ancestry.depths[nodes])
            parts.append(whole.rows(has_end(true, space)))
        return cls.joined(parts)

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
        """What a threshold gives, in percent. No answer counts as right in ``accuracy``, and as 0 in the others."""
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
    for prefix, own in (('', paths), ('flat_', paths.flat())) if len(paths.scores) else ():
        thresholds, accuracy, specificity = own.curve()
        reachable = specificity.flip(0).cummax(0).values.flip(0)  # at that accuracy or a better one
        metrics[f'{prefix}area'] = float(reachable @ F.pad(accuracy, (1, 0)).diff() / 100)
        for asked in ACCURACIES:
            best = specificity.masked_fill(accuracy < asked - 1e-9, -1).argmax()
            shares = own.at(float(thresholds[best]))
            kept = ['specificity', *(name for name in shares if not prefix and name.startswith(('leaf', 'level')))]
            metrics |= {f'{prefix}{name}@{asked}': shares[name] for name in kept}
    return metrics
