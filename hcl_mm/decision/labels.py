"""From a head's scores to labels with their paths."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from hcl_mm.decision.decoders import check_decoder, decode, top_node
from hcl_mm.decision.operating import ancestry_of, answers, end_scores
from hcl_mm.errors import HclError, listing, quote, warn
from hcl_mm.functional.nodes import most_specific, node_scores, own_scores
from hcl_mm.functional.plan import check_scores
from hcl_mm.functional.propagate import descendant_max
from hcl_mm.hierarchy import Hierarchy, LabelSpace


@dataclass(frozen=True)
class Label:
    """A predicted label.

    Attributes:
        label: The class's name in the user's data, or the node's name.
        path: The short names from the top of the hierarchy down to it.
        score: Its coherent score. Among the top k it is the class's own, without the classes under it.
        guess: True if it is under the threshold, and merely the best there is.
        levels: The name of the level of each step of the path.
        path_scores: The coherent score of each.
    """

    label: str
    path: tuple[str, ...]
    score: float
    guess: bool = False
    levels: tuple[str, ...] = ()
    path_scores: tuple[float, ...] = ()


class Labeller:
    """One rule for choosing labels. With no argument but ``space``, it gives the best leaf.

    Args:
        space: The head's classes and the hierarchy.
        decoder: One label by this decoder.
        thr: The most specific nodes that reach this score, or their own among ``(C,)``.
        topk: This many leaves.
        confidence: For the ``'back_off'`` decoder.
        promise: A calibrated threshold: back off from the best leaf until a node exceeds it.
        level: Choose among the nodes of this level, and the leaves that have none above them.
        allowed: ``(C,)`` booleans; no other node is chosen.
    """

    def __init__(
        self,
        space: LabelSpace,
        decoder: str | None = None,
        thr: float | Tensor | None = None,
        topk: int | None = None,
        confidence: float = 0.5,
        promise: float | None = None,
        level: str | int | None = None,
        allowed: Tensor | None = None,
    ) -> None:
        if sum(rule is not None for rule in (decoder, thr, topk, promise)) > 1:
            raise HclError('A decoder, a threshold and a top k are three rules for choosing labels. Give one.')
        if decoder is not None and level is not None:
            raise HclError('A decoder chooses the level of its answer itself. Give a decoder or a level, not both.')
        check_decoder(decoder or 'best_leaf')
        self.space, self.decoder, self.thr, self.topk = space, decoder, thr, topk
        self.confidence, self.promise = confidence, promise
        self.allowed = torch.ones(len(space.hierarchy), dtype=torch.bool) if allowed is None else allowed
        self.level = None if level is None else level_nodes(space.hierarchy, level)
        self._names, self._levels = space.node_names, node_levels(space.hierarchy)
        self._up = ancestry_of(space, self.allowed.device).up.tolist()

    def __call__(self, outputs: Tensor) -> list[list[Label]]:
        """Each sample's labels, best first, from ``(N, classes)`` probabilities on the host."""
        check_scores(outputs)
        space, hierarchy = self.space, self.space.hierarchy
        raw = node_scores(outputs, space)
        scores = descendant_max(raw, hierarchy)
        ranked = end_scores(outputs, space) if self.level is None else scores.masked_fill(~self.level, -1)
        ranked = ranked.masked_fill(~self.allowed, -1)
        best, chosen = top_node(ranked, hierarchy), torch.zeros_like(scores, dtype=torch.bool)
        guess = torch.full_like(best, self.thr is not None, dtype=torch.bool)
        if self.thr is not None:
            reached = descendant_max(((scores >= self.thr) & self.allowed).float(), hierarchy)
            chosen = most_specific(reached, hierarchy) > 0 if self.level is None else (reached > 0) & self.level
            guess = ~chosen.any(1)
        elif self.topk is not None:
            chosen = chosen.scatter(1, ranked.topk(min(self.topk, len(hierarchy))).indices, True) & (ranked >= 0)
        elif self.promise is not None and self.level is not None:
            guess = ranked.amax(1) <= self.promise
        elif self.promise is not None:
            best = answers(outputs, scores, space, self.promise)
        elif self.decoder not in (None, 'best_leaf'):
            raw = raw if self.decoder == 'conditional_risk' else raw.masked_fill(~self.allowed, -1)
            best = decode(raw, hierarchy, self.decoder, self.confidence, own_scores(outputs, space))
        shown, labels = scores if self.topk is None else ranked, []
        for row, own, marks, top, is_guess in zip(*(part.numpy() for part in (scores, shown, chosen, best, guess))):
            nodes = sorted(np.flatnonzero(marks).tolist(), key=own.__getitem__, reverse=True) or [int(top)]
            labels.append([self._label(node, row, float(own[node]), bool(is_guess)) for node in nodes if node >= 0])
        return labels

    def _label(self, node: int, scores: np.ndarray, score: float, guess: bool) -> Label:
        steps = [node]
        while self._up[steps[0]] < len(self._names):
            steps.insert(0, self._up[steps[0]])
        path, levels = (tuple(names[step] for step in steps) for names in (self.space.hierarchy.labels, self._levels))
        return Label(self._names[node], path, score, guess, levels, tuple(scores[steps].tolist()))


def node_levels(hierarchy: Hierarchy) -> Sequence[str]:
    """The name of each node's level: the taxonomy's own, or else ``level1`` for the top, and so on."""
    return hierarchy.ranks or [f'level{depth}' for depth in hierarchy.depths.tolist()]


def level_names(hierarchy: Hierarchy) -> list[str]:
    """The levels, from the top."""
    levels = node_levels(hierarchy)  # a path may skip a rank, so each level stands where its deepest node does
    return list(dict.fromkeys(levels[node] for node in hierarchy.top_down[::-1].tolist()))[::-1]


def level_nodes(hierarchy: Hierarchy, level: str | int) -> Tensor:
    """``(C,)`` booleans: the nodes of a level, given by name or depth, and the leaves with none of them above."""
    key = str(level).strip().casefold()
    marked = np.array([name.casefold() == key for name in node_levels(hierarchy)])
    if not marked.any() and key.removeprefix('level').isdecimal():
        marked = hierarchy.depths == int(key.removeprefix('level'))
    if not marked.any():
        hint = '' if hierarchy.ranks else ' Levels get names from a taxonomy that has a column for each.'
        raise HclError(
            f'{hierarchy.source}: has no level {quote(level)}. Choose among {listing(level_names(hierarchy), 12)}, '
            f'or a depth from 1 to {hierarchy.depth}.{hint}'
        )
    return torch.from_numpy(marked | ((hierarchy.heights == 0) & ~(hierarchy.closure @ marked)))


def allowed_nodes(space: LabelSpace, within: str | None, only: Sequence[str] | None, source: str) -> Tensor | None:
    """``(C,)`` booleans: what lies under ``within`` and under any of ``only``, with its ancestors. None is everything.

    A checklist may name classes that the model lacks. ``source`` is its name in messages.
    """
    if within is None and only is None:
        return None
    hierarchy, kept = space.hierarchy, np.ones(len(space.hierarchy), bool)
    groups = [] if within is None else [space.nodes_of([within], 'within')]
    if only is not None:
        classes = set(space.classes)
        known = {name: name in classes or hierarchy.has(name) for name in only}
        unknown = [name for name, is_known in known.items() if not is_known]
        if len(unknown) == len(known):
            raise HclError(f'{source}: names no class of the model, which has {listing(space.classes, 3)}. Mend it.')
        if unknown:
            warn(
                f'{source}: {len(unknown)} of its {len(known)} names match no class of the model, or several, and are '
                f'left out: {listing(unknown)}.'
            )
        groups.append(space.nodes_of([name for name, is_known in known.items() if is_known], source))
    for nodes in groups:
        kept &= hierarchy.closure @ np.isin(np.arange(len(hierarchy)), nodes)
    if not kept.any():
        raise HclError(f'{source}: names nothing within {quote(within)}. Widen one of the two.')
    return descendant_max(torch.from_numpy(kept)[None], hierarchy)[0]
