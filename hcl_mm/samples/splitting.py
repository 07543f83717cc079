"""Holding out parts of a data set. The legacy generator's stream is frozen, so a split is the same under any numpy."""

from collections.abc import Sequence

import numpy as np
from scipy import sparse

from hcl_mm.errors import HclError
from hcl_mm.samples.table import SampleTable


def part_of(
    table: SampleTable,
    part: str | None,
    val_share: float = 0.1,
    test_share: float = 0.0,
    seed: int = 0,
    stratify: bool = False,
) -> SampleTable:
    """The ``'train'``, ``'val'`` or ``'test'`` part of a seeded split; None is everything.

    With ``stratify``, and always where there are groups, the split is :func:`fair_parts`.
    """
    if part is None:
        return table
    if part not in ('train', 'val', 'test') or min(val_share, test_share) < 0 or val_share + test_share >= 1:
        raise HclError(f"{table.source}: split must be 'train', 'val' or 'test', with shares that add up to under 1.")
    if stratify or table.groups is not None:
        named = zip(table.groups or (), table.ids)
        groups = [group or f'only {name}' for group, name in named] or None  # a name of its own, for the order
        parts = fair_parts(table.most_specific(), groups, (test_share, val_share), seed)
    else:
        parts = random_parts(len(table), (test_share, val_share), seed)
    if not len(rows := parts[('test', 'val', 'train').index(part)]):
        raise HclError(
            f'{table.source}: the {part} part of its {len(table)} samples is empty. Change the shares, or add samples'
            f'{" of more groups" if table.groups else ""}.'
        )
    return table.take(np.sort(rows))


def random_parts(count: int, shares: Sequence[float], seed: int) -> list[np.ndarray]:
    """The rows of a random part for each share, and then the rest."""
    sizes = [max(1, round(share * count)) if share else 0 for share in shares]
    return np.split(np.random.RandomState(seed).permutation(count), np.cumsum(sizes))


def fair_parts(
    labels: sparse.csr_array, groups: Sequence[str] | None, shares: Sequence[float], seed: int
) -> list[np.ndarray]:
    """As :func:`random_parts`, with each class in proportion. No group is cut, and the rest keeps every class.

    The groups are lined up by their rarest class, and each part takes one whenever it has fallen behind its share.
    Scikit-learn's splitters take one label a sample, may take a class's last sample, and change between releases.
    """
    random = np.random.RandomState(seed)
    count, classes = labels.shape
    group_of = np.arange(count) if groups is None else np.unique(groups, return_inverse=True)[1]
    members = sparse.csr_array((np.ones(count, np.int64), (group_of, np.arange(count))))
    held = sparse.csr_array(members @ labels.astype(np.int64))
    sizes = members.sum(axis=1)
    held.sort_indices()
    left = held.sum(axis=0)
    rank = np.argsort(np.lexsort((random.permutation(classes), -left)))  # the rarest class has the highest
    rarest = sparse.csr_array((rank[held.indices] + 1, held.indices, held.indptr), held.shape).max(axis=1).toarray()
    order = np.lexsort((random.permutation(len(sizes)), -rarest.ravel()))
    part_of = np.full(len(sizes), len(shares))

    def take(group: int, part: int) -> bool:
        entries = slice(held.indptr[group], held.indptr[group + 1])
        if (left[held.indices[entries]] <= held.data[entries]).any():
            return False
        left[held.indices[entries]] -= held.data[entries]
        part_of[group] = part
        return True

    for part, share in enumerate(shares):
        free = order[part_of[order] == len(shares)]
        rate = share * count / max(1, sizes[free].sum())
        owed = 0.0
        for group, size in zip(free.tolist(), sizes[free].tolist()):
            owed += rate * size
            if owed >= size / 2 and take(group, part):
                owed -= size
        if share and not (part_of == part).any():
            any(take(group, part) for group in free[np.argsort(sizes[free], kind='stable')].tolist())
    return [np.flatnonzero(part_of[group_of] == part) for part in range(len(shares) + 1)]
