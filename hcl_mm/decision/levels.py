"""Choosing among a part of the nodes: a level, a branch, or a checklist."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from hcl_mm.errors import HclError, listing, quote, warn
from hcl_mm.functional.propagate import descendant_max
from hcl_mm.hierarchy import Hierarchy, LabelSpace


def node_levels(hierarchy: Hierarchy) -> Sequence[str]:
    """The name of each node's level: the taxonomy's own, or else ``level1`` for the top, and so on."""
    return hierarchy.ranks or [f'level{depth}' for depth in hierarchy.depths.tolist()]


def level_names(hierarchy: Hierarchy) -> list[str]:
    """The levels, from the top."""
    levels = node_levels(hierarchy)  # a path may skip a rank, so each level stands where its deepest node does
    return list(dict.fromkeys(levels[node] for node in hierarchy.top_down[::-1].tolist()))[::-1]


def level_nodes(hierarchy: Hierarchy, level: str | int) -> Tensor:
    """``(C,)`` booleans: the nodes of a level, given by name or depth, and the leaves with none of them above.

    Args:
        hierarchy: The classes.
        level: Such as ``'family'`` or 2.
    """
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

    Args:
        space: The classes and the hierarchy.
        within: A node's name.
        only: A checklist, which may name classes that the model lacks.
        source: The checklist's name in messages.
    """
    if within is None and only is None:
        return None
    hierarchy = space.hierarchy
    kept = np.ones(len(hierarchy), bool)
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
