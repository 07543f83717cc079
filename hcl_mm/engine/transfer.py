"""Starting a head from a checkpoint that was trained on other classes."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from scipy import sparse
from torch import nn

from hcl_mm.hierarchy import Hierarchy, LabelSpace
from hcl_mm.hierarchy.hierarchy import index_rows


def row_sources(old: Hierarchy, classes: Sequence[str], space: LabelSpace) -> tuple[sparse.csr_array, list[str]]:
    """``(new, old)`` weights that make each new output's row from the old ones, and the classes that are new.

    A class keeps its row, which is found by its name, or by its last name if it has moved. A new one gets the mean of
    the kept rows under its lowest ancestor that has any; or the row of the old class that it was split from.
    """
    tree, count = space.hierarchy, len(space.classes)
    rows = {name: row for row, name in enumerate(classes)}

    def old_row(node: int) -> list[int]:
        if space.node_names[node] in rows:
            return [rows[space.node_names[node]]]
        found = [old.index(name) for name in (tree.names[node], tree.labels[node]) if old.has(name)]
        return [row for row in found[:1] if row < len(classes)]

    own = index_rows([old_row(node) for node in range(len(tree))], len(classes))
    under = sparse.csr_array(tree.closure.T @ own)
    sources: list[Any] = []
    everything = np.arange(len(classes))
    for node in range(count):
        upward = sorted(tree.closure[[node]].indices, key=lambda above: -tree.depths[above])
        nearest = (kept for above in upward for kept in (own[[above]].indices, under[[above]].indices) if len(kept))
        sources.append(next(nearest, everything))
    weights = index_rows(sources, len(classes)).astype(np.float32)
    new = [space.classes[node] for node in np.flatnonzero(np.diff(own.indptr)[:count] == 0)]
    return sparse.csr_array(weights.multiply(1 / weights.sum(axis=1)[:, None])), new


def move_rows(state: dict[str, Any], model: nn.Module, sources: sparse.csr_array) -> None:
    """In a checkpoint's weights, replace those of the head's last layer, which have a row a class."""
    wanted = {name: own for name, own in model.state_dict().items() if 'head' in name.split('.') and own.dim()}
    layer = next((name for name, own in reversed(wanted.items()) if len(own) == sources.shape[0]), '').rpartition('.')[
        0
    ]
    for name, value in state.items():
        plain = name.removeprefix('module.')
        if plain in wanted and plain.rpartition('.')[0] == layer and len(value) == sources.shape[1]:
            state[name] = torch.from_numpy(sources @ value.float().cpu().numpy())
