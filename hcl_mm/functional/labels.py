"""From a head's scores to labels with their paths."""

from dataclasses import dataclass

import torch
from torch import Tensor

from hcl_mm.errors import HclError
from hcl_mm.functional.decoders import decode
from hcl_mm.functional.metrics import check_scores
from hcl_mm.functional.nodes import most_specific, node_scores, own_scores
from hcl_mm.functional.plan import plan_for
from hcl_mm.functional.propagate import descendant_max
from hcl_mm.hierarchy import LabelSpace


@dataclass(frozen=True)
class Label:
    """A predicted label.

    Attributes:
        label: The class's name in the user's data, or the node's name.
        path: The short names from the top of the hierarchy down to it.
        score: Its coherent score.
        guess: True if no node reached the threshold, and this is merely the best leaf.
    """

    label: str
    path: tuple[str, ...]
    score: float
    guess: bool = False


def predicted_labels(
    outputs: Tensor,
    space: LabelSpace,
    decoder: str | None = None,
    thr: float | None = None,
    topk: int | None = None,
    confidence: float = 0.5,
) -> list[list[Label]]:
    """Each sample's labels, best first, by one rule: a ``decoder``, a threshold, or the ``topk`` leaves."""
    if sum(rule is not None for rule in (decoder, thr, topk)) > 1:
        raise HclError('A decoder, a threshold and a top k are three rules for choosing labels. Give one.')
    check_scores(outputs)
    hierarchy, names, own = space.hierarchy, space.node_names, own_scores(outputs, space)
    raw = node_scores(outputs, space)
    scores, best = descendant_max(raw, hierarchy), decode(raw, hierarchy, decoder or 'best_leaf', confidence, own)
    chosen = torch.zeros_like(scores, dtype=torch.bool)
    if thr is not None:
        chosen = most_specific((scores >= thr).float(), hierarchy) > 0
    elif topk is not None:
        ends = (
            scores.masked_fill(plan_for(hierarchy, scores).heights > 0, -1) if own is None else own - (own == 0).float()
        )
        chosen = chosen.scatter(1, ends.topk(min(topk, len(hierarchy))).indices, True) & (ends >= 0)
    labels = []
    for row, marks, top in zip(scores.tolist(), chosen, best.tolist()):
        nodes = sorted(marks.nonzero()[:, 0].tolist(), key=row.__getitem__, reverse=True)
        guess = thr is not None and not nodes
        labels.append([Label(names[n], hierarchy.path(n), row[n], guess) for n in nodes or [top] if n >= 0])
    return labels
