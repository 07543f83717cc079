"""The processes of a ``torch.distributed`` group, which share work only within :func:`together`.

Elsewhere this process is the only one, as a user's own group may give each rank other photos.
"""

import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, TypeVar

Value = TypeVar('Value')
_IS_SHARED: ContextVar[bool | None] = ContextVar('is_shared', default=None)


def group_rank() -> tuple[int, int]:
    """This process's rank, and the number of ranks that share its work."""
    distributed = sys.modules.get('torch.distributed')
    if not _IS_SHARED.get() or distributed is None or not (distributed.is_available() and distributed.is_initialized()):
        return 0, 1
    return distributed.get_rank(), distributed.get_world_size()


@contextmanager
def together() -> Iterator[None]:
    """For work that every rank does, on the same data. Within :func:`alone` it changes nothing."""
    token = _IS_SHARED.set(_IS_SHARED.get() is not False)
    try:
        yield
    finally:
        _IS_SHARED.reset(token)


@contextmanager
def alone() -> Iterator[None]:
    """For work that the other ranks do not join, and for which they must not be awaited."""
    token = _IS_SHARED.set(False)
    try:
        yield
    finally:
        _IS_SHARED.reset(token)


def gathered(value: Value) -> list[Value]:
    """Every rank's value, by rank. All ranks must call it."""
    ranks = group_rank()[1]
    if ranks == 1:
        return [value]
    values: list[Any] = [None] * ranks
    sys.modules['torch.distributed'].all_gather_object(values, value)
    return values


def share_of(tasks: Sequence[Value]) -> Sequence[Value]:
    """This rank's run of the tasks. The ranks' runs follow one another."""
    rank, ranks = group_rank()
    return tasks[len(tasks) * rank // ranks : len(tasks) * (rank + 1) // ranks]
