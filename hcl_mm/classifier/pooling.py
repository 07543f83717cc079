"""One prediction for each visit, from those for its frames and boxes."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import torch
from scipy import sparse
from torch import Tensor

from hcl_mm.decision.blocks import Rows, by_blocks, row_blocks
from hcl_mm.samples import SampleTable
from hcl_mm.samples.unused import NO_ANIMAL, NO_BOX
from hcl_mm.samples.visits import visit_numbers

_SURE = 0.9  # two samples this sure of a class show that it is in the visit
_CERTAIN = 0.99  # and so does one that is this sure


class Pooled(NamedTuple):
    """A row for each visit. A visit of several classes has one for each.

    Attributes:
        table: The row of one sample of each: one with its most frequent label, and of those the surest.
        probs: The mean of its samples' probabilities; for tags, the largest.
        familiarity: The mean of theirs.
        members: ``(N,)``: the row that each sample went into.
    """

    table: SampleTable
    probs: Rows
    familiarity: Tensor | None
    members: np.ndarray


def pool_visits(table: SampleTable, probs: Rows, familiarity: Tensor | None, exclusive: bool) -> Pooled:
    """Without visits, every sample stays a row of its own. The labels play no part in what is pooled."""
    if table.visits is None or not len(table):
        return Pooled(table, probs, familiarity, np.arange(len(table)))
    confidence = by_blocks(lambda block: block.amax(1), probs).numpy()
    members = visit_numbers(table)
    if exclusive:
        members = _apart_by_class(table, members, probs, confidence)
    index = torch.from_numpy(members)
    sizes = index.bincount()
    pooled = torch.zeros(len(sizes), probs.shape[1])
    for rows in row_blocks(probs):
        block = probs[rows]
        pooled.scatter_reduce_(0, index[rows, None].expand_as(block), block, 'sum' if exclusive else 'amax')
    if familiarity is not None:
        sums = familiarity.new_zeros(len(sizes), *familiarity.shape[1:]).index_add_(0, index, familiarity)
        familiarity = sums / sizes.view(-1, *[1] * (familiarity.dim() - 1))
    visits = table.take(_representatives(table, members, confidence))
    if exclusive:
        return Pooled(visits, pooled / sizes[:, None], familiarity, members)
    return Pooled(_with_all_tags(visits, table, members), pooled, familiarity, members)


def visit_rows(table: SampleTable, members: np.ndarray) -> tuple[SampleTable, np.ndarray]:
    """The first sample of each pooled row, with the columns that hold for whole visits, and how much it pools.

    A visit with nothing to classify has a row too. It says that something failed, or else that there was a person or a
    vehicle, or else that it is empty. ``members`` are those of the rows without a reason. The second result has the
    pooled row of each row that has an answer.
    """
    visits = visit_numbers(table)
    reasons = table.reasons or []
    is_used = np.array([not reason for reason in reasons], bool)
    used_rows = np.flatnonzero(is_used)
    urgency = np.array([2 if reason == NO_BOX else int(NO_ANIMAL in (reason or '')) for reason in reasons])
    others = np.flatnonzero(~np.isin(visits, visits[is_used]))
    others = others[np.lexsort((urgency[others], visits[others]))]
    others = others[np.unique(visits[others], return_index=True)[1]]
    rows = np.concatenate([used_rows[np.unique(members, return_index=True)[1]], others])
    blanks = np.zeros(len(others), np.int64)
    sizes = {
        'samples': np.concatenate([np.bincount(members), blanks]),
        'individuals': np.concatenate([most_in_a_frame(table.take(used_rows), members), blanks]),
    }
    order = np.argsort(visits[rows], kind='stable')
    assert table.columns is not None
    is_whole = table.columns.astype(str).groupby(visits).nunique(dropna=False).max() <= 1
    kept = table.columns.loc[:, is_whole.to_numpy(bool)].iloc[rows[order]].reset_index(drop=True)
    kept = kept.assign(
        **{name: values[order] for name, values in sizes.items() if name == 'samples' or table.has_boxes}
    )
    return replace(table.take(rows[order]), columns=kept), order[order < len(rows) - len(others)]


def most_in_a_frame(table: SampleTable, members: np.ndarray) -> np.ndarray:
    """For each row of :func:`pool_visits`, the most of its samples that one photo has."""
    pairs, counts = np.unique(np.stack([members, _photo_numbers(table)]), axis=1, return_counts=True)
    most = np.zeros(members.max(initial=-1) + 1, np.int64)
    np.maximum.at(most, pairs[0], counts)
    return most


def _apart_by_class(table: SampleTable, visits: np.ndarray, probs: Rows, confidence: np.ndarray) -> np.ndarray:
    """Where a visit surely shows several classes, each sample goes to the one of those that it favours."""
    best = by_blocks(lambda block: block.argmax(1), probs).numpy()
    is_sure = confidence >= _SURE
    photos = _photo_numbers(table)
    in_photo = sparse.csr_array(
        (np.ones(is_sure.sum()), (photos[is_sure], best[is_sure])), (len(table), probs.shape[1])
    )
    is_beside_another = np.diff(in_photo.indptr)[photos] > 1
    votes = is_sure * np.where((confidence >= _CERTAIN) | is_beside_another, 2, 1)
    is_shown = sparse.csr_array(sparse.csr_array((votes, (visits, best)), (visits.max() + 1, probs.shape[1])) >= 2)
    rows = np.flatnonzero(np.diff(is_shown.indptr)[visits] > 1)
    classes = np.zeros(len(table), np.int64)
    for block in torch.from_numpy(rows).split(4096) if len(rows) else ():
        allowed = torch.from_numpy(is_shown[visits[block.numpy()]].toarray())
        classes[block.numpy()] = probs[block].masked_fill(~allowed, -1).argmax(1).numpy()
    return np.unique(visits * probs.shape[1] + classes, return_inverse=True)[1]


def _representatives(table: SampleTable, members: np.ndarray, confidence: np.ndarray) -> np.ndarray:
    label_keys = table.labels.astype(np.int64) @ np.random.RandomState(0).randint(1 << 30, size=len(table.classes))
    _, kinds, counts = np.unique(np.stack([members, label_keys]), axis=1, return_inverse=True, return_counts=True)
    is_coarse = np.zeros(len(table), bool) if table.unknown is None else np.diff(table.unknown.indptr) > 0
    order = np.lexsort((-confidence, -counts[kinds.ravel()], is_coarse, members))
    return order[np.unique(members[order], return_index=True)[1]]


def _with_all_tags(visits: SampleTable, table: SampleTable, members: np.ndarray) -> SampleTable:
    """A tag is true of a visit if it is true of any of its samples."""
    gather = sparse.csr_array((np.ones(len(table), bool), (members, np.arange(len(table)))))
    labels = sparse.csr_array(gather @ table.labels)
    unknown = None if table.unknown is None else sparse.csr_array((gather @ table.unknown) > labels)
    return replace(visits, labels=labels, unknown=unknown)


def _photo_numbers(table: SampleTable) -> np.ndarray:
    return visit_numbers(replace(table, visits=None))
