"""A decision as labels with their paths."""

from dataclasses import dataclass

import numpy as np
import torch

from hcl_mm.decision.decoders import longest_way_up
from hcl_mm.decision.levels import node_levels
from hcl_mm.decision.rule import Decision
from hcl_mm.hierarchy import LabelSpace


@dataclass(frozen=True)
class Label:
    """A predicted label.

    Attributes:
        label: The class's name in the user's data, or the node's name.
        path: The short names from the top of the hierarchy down to it.
        score: Its coherent score. Among the top k it is the class's own, without the classes under it.
        guess: True if it is merely the best there is: under the threshold, or of an unfamiliar sample.
        levels: The name of the level of each step of the path.
        path_scores: The coherent score of each.
    """

    label: str
    path: tuple[str, ...]
    score: float
    guess: bool = False
    levels: tuple[str, ...] = ()
    path_scores: tuple[float, ...] = ()


class LabelNames:
    """Gives the chosen nodes their names."""

    def __init__(self, space: LabelSpace) -> None:
        self._names = space.node_names
        self._short_names = space.hierarchy.labels
        self._levels = node_levels(space.hierarchy)
        self._parents = longest_way_up(space.hierarchy, torch.device('cpu')).tolist()

    def __call__(self, decision: Decision) -> list[list[Label]]:
        """Each sample's labels, best first, from a decision on the host."""
        labels = []
        for probs, scores, chosen, guess in zip(*(part.numpy() for part in decision[:4])):
            nodes = sorted(np.flatnonzero(chosen).tolist(), key=scores.__getitem__, reverse=True)
            labels.append([self._label(node, probs, float(scores[node]), bool(guess)) for node in nodes])
        return labels

    def _label(self, node: int, probs: np.ndarray, score: float, guess: bool) -> Label:
        steps = [node]
        while self._parents[steps[0]] < len(self._names):
            steps.insert(0, self._parents[steps[0]])
        path = tuple(self._short_names[step] for step in steps)
        levels = tuple(self._levels[step] for step in steps)
        return Label(self._names[node], path, score, guess, levels, tuple(probs[steps].tolist()))
