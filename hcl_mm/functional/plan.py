"""A hierarchy as index tensors on a device.

Propagation works on *rows*: a ``(C, N)`` tensor with the nodes level by level. A level is then one slice, and moving a
node's values to its parent moves contiguous memory, which is several times faster than gathering columns.
"""

import re
from collections.abc import Callable
from functools import lru_cache
from typing import Any, NamedTuple, TypeVar

import numpy as np
import torch
from torch import Tensor

from hcl_mm.errors import HclError
from hcl_mm.hierarchy import Hierarchy

T = TypeVar('T')


class Step(NamedTuple):
    """Rows ``start:stop`` and one parent row for each. A tree has a step a level; a DAG has more, for extra parents."""

    start: int
    stop: int
    parents: Tensor


class Level(NamedTuple):
    """All the edges into one level, whose first row is ``start``."""

    start: int
    children: Tensor
    parents: Tensor


class Plan:
    """The index tensors of one hierarchy on one device."""

    def __init__(self, hierarchy: Hierarchy, device: torch.device) -> None:
        def tensor(values: Any) -> Tensor:
            return torch.tensor(np.asarray(values, np.int64), device=device)

        fan_in = np.array([len(parents) for parents in hierarchy.parents])
        order = np.lexsort((-fan_in, hierarchy.depths))  # so that the nodes with a k-th parent start their level
        row = np.argsort(order)
        self.order = tensor(order)
        self.row = tensor(row)
        self.is_ordered = bool((order == np.arange(len(order))).all())
        self.top_down = tensor(hierarchy.top_down)
        self.leaves = tensor(hierarchy.leaves)
        self.depths = tensor(hierarchy.depths)
        self.heights = tensor(hierarchy.heights)
        # The first parent, with C for the root; and each edge below the top level.
        self.parent = tensor([parents[0] if parents else len(order) for parents in hierarchy.parents])
        self.edge_children = tensor(np.repeat(np.arange(len(order)), fan_in))
        self.edge_parents = tensor([parent for parents in hierarchy.parents for parent in parents])
        self.sizes = np.bincount(hierarchy.depths)[1:].tolist()  # the rows in each level
        self.steps: list[Step] = []
        self.levels: list[Level] = []
        bounds = np.searchsorted(hierarchy.depths[order], np.arange(2, hierarchy.depth + 2)).tolist()
        for start, stop in zip(bounds, bounds[1:]):
            nodes = order[start:stop].tolist()
            steps: list[Step] = []
            while nodes:  # step k holds the nodes that have a k-th parent
                parent_rows = row[[hierarchy.parents[node][len(steps)] for node in nodes]]
                steps.append(Step(start, start + len(nodes), tensor(parent_rows)))
                nodes = [node for node in nodes if len(hierarchy.parents[node]) > len(steps)]
            self.steps += steps
            children = tensor(np.concatenate([np.arange(step.start, step.stop) for step in steps]))
            self.levels.append(Level(start, children, torch.cat([step.parents for step in steps])))

    def to_rows(self, values: Tensor) -> Tensor:
        """New ``(C, N)`` rows, level by level, from ``(N, C)`` values in class order."""
        return transposed(values).index_select(0, self.order)

    def from_rows(self, rows: Tensor, like_rows: bool = False) -> Tensor:
        """The reverse of :meth:`to_rows`: ``(N, C)`` in class order.

        Args:
            rows: ``(C, N)``, level by level.
            like_rows: Skip the copy, and give a transposed view.
        """
        if not self.is_ordered:
            rows = rows.index_select(0, self.row)
        if like_rows:
            return rows.t()
        return transposed(rows)


def transposed(values: Tensor) -> Tensor:
    """``values.t().contiguous()``, through four-dimensional operators, which are twice as fast on the CPU or more."""
    if torch.compiler.is_compiling() or values.numel() < 1 << 16 or 1 in values.shape or not values.is_contiguous():
        return values.t().contiguous()
    if values.is_cpu and values.dtype == torch.float32 and not values.requires_grad:
        pixel = values.view(1, 1, 1, -1).permute(0, 3, 1, 2)  # shuffling its channels is a vectorised transposition
        return torch.native_channel_shuffle(pixel, len(values)).reshape(values.shape[::-1])
    return values[None, :, :, None].contiguous(memory_format=torch.channels_last)[0, :, :, 0].t()


def derived(make: Callable[..., T]) -> Callable[..., T]:
    """Decorate ``make(hierarchy, *keys)``, so that it runs once and its result stays with the hierarchy.

    Under ``torch.compile`` it runs outside the graph, which then reads the result as an attribute.
    """

    @lru_cache
    def name_of(*keys: Any) -> str:
        return re.sub(r'\W', '_', f'{make.__name__}{keys}')

    def ensure(hierarchy: Hierarchy, *keys: Any) -> str:
        name = name_of(*keys)
        if not hasattr(hierarchy._derived, name):
            with torch.inference_mode(False):
                setattr(hierarchy._derived, name, make(hierarchy, *keys))
        return name

    # What torch.compiler.assume_constant_result does, without its two seconds of importing the compiler.
    vars(ensure)['_dynamo_marked_constant'] = True

    def get(hierarchy: Hierarchy, *keys: Any) -> T:
        return getattr(hierarchy._derived, ensure(hierarchy, *keys))

    return get


_plan = derived(Plan)


def plan_for(hierarchy: Hierarchy, values: Tensor) -> Plan:
    """The plan on the device of ``values``."""
    return _plan(hierarchy, values.device)


def check_columns(values: Tensor, hierarchy: Hierarchy) -> None:
    """Refuse a tensor that is not ``(N, C)``."""
    if values.dim() != 2 or values.shape[1] != len(hierarchy):
        raise HclError(
            f'Got a tensor of shape {tuple(values.shape)} for the {len(hierarchy)} nodes of {hierarchy.source}. '
            'Give a row a sample and a column a node, in the order of hierarchy.names.'
        )


def require_tree(hierarchy: Hierarchy, what: str) -> None:
    """Refuse a DAG, for a method that is defined on trees alone."""
    if not hierarchy.is_tree:
        name = next(name for name, parents in zip(hierarchy.names, hierarchy.parents) if len(parents) > 1)
        raise HclError(f'{what} needs a tree, but in {hierarchy.source} {name!r} has several parents. Use another.')


def check_scores(scores: Tensor) -> None:
    """Refuse NaN and infinite scores, which have no rank."""
    if scores.numel() and not torch.stack(scores.aminmax()).isfinite().all():
        row = int((~scores.isfinite()).any(1).nonzero()[0])
        raise HclError(
            f'The scores hold NaN or infinity, first in row {row} of a batch. If they come from a model, it has '
            'diverged: lower the learning rate, and check the input for NaN.'
        )
