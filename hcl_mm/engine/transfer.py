"""Starting a head from a checkpoint that was trained on other classes."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from scipy import sparse
from torch import nn

from hcl_mm.hierarchy import Hierarchy, LabelSpace
from hcl_mm.hierarchy.hierarchy import index_rows
from hcl_mm.type_aliases import StateDict


def row_sources(old: Hierarchy, classes: Sequence[str], space: LabelSpace) -> tuple[sparse.csr_array, list[str]]:
    """``(new, old)`` weights that make each new output's row from the old ones, and the classes that are new.

    A class keeps its row, which is found by its name, or by its last name if it has moved. A new one gets the mean of
    the kept rows under its lowest ancestor that has any; or the row of the old class that it was split from.
    """
    tree = space.hierarchy
    count = len(space.classes)
    rows = {name: row for row, name in enumerate(classes)}

    def old_row(node: int) -> list[int]:
        if space.node_names[node] in rows:
            return [rows[space.node_names[node]]]
        old_nodes = [old.index(name) for name in (tree.names[node], tree.labels[node]) if old.has(name)]
        return [row for row in old_nodes[:1] if row < len(classes)]

    kept_rows = index_rows([old_row(node) for node in range(len(tree))], len(classes))
    rows_under = sparse.csr_array(tree.closure.T @ kept_rows)

    def nearest_rows(node: int) -> np.ndarray:
        upward = sorted(tree.closure[[node]].indices, key=lambda above: -tree.depths[above])
        for above in upward:
            for rows_by_node in (kept_rows, rows_under):
                candidates = rows_by_node[[above]].indices
                if len(candidates):
                    return candidates
        return np.arange(len(classes))

    sources: list[Any] = [nearest_rows(node) for node in range(count)]
    weights = index_rows(sources, len(classes)).astype(np.float32)
    new = [space.classes[node] for node in np.flatnonzero(np.diff(kept_rows.indptr)[:count] == 0)]
    return sparse.csr_array(weights.multiply(1 / weights.sum(axis=1)[:, None])), new


def move_rows(state: StateDict, model: nn.Module, sources: sparse.csr_array) -> None:
    """In a checkpoint's weights, replace those of the head's last layer, which have a row a class.

    Args:
        state: The checkpoint's state dict, which is changed in place.
        sources: ``(new, old)`` weights from :func:`row_sources`.
    """
    wanted = {name: tensor for name, tensor in model.state_dict().items() if 'head' in name.split('.') and tensor.dim()}
    last_name = next((name for name, tensor in reversed(wanted.items()) if len(tensor) == sources.shape[0]), '')
    layer = last_name.rpartition('.')[0]
    for name, value in state.items():
        bare_name = name.removeprefix('module.')
        if bare_name in wanted and bare_name.rpartition('.')[0] == layer and len(value) == sources.shape[1]:
            state[name] = torch.from_numpy(sources @ value.float().cpu().numpy())
