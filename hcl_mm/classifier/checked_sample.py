"""The labels that a person gave to a random sample of a batch."""

import os
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from hcl_mm.classifier.model import Model
from hcl_mm.errors import HclError, listing, warn
from hcl_mm.labelling.counts import Check
from hcl_mm.labelling.sampling import RANDOM_REASON, seed_of, tickets_of, usable_rows
from hcl_mm.samples import SampleTable
from hcl_mm.samples.item import Item, keys_of
from hcl_mm.samples.visits import column_of

_NOTABLE = 0.05  # of the sample


@dataclass(frozen=True)
class CheckedSample:
    """A sample beside the ``N`` items of the batch that it is to bound.

    Attributes:
        labels: ``(N,)``: each item's row of ``truths``. Row 0 is that of no label.
        truths: As in :class:`Check`.
        is_listed: ``(N,)`` booleans: the items that the sample's tables have, with a label or without.
        tickets: ``(N,)``, which give the order of the draw; None if the tables do not record it.
        size: The most labels that one of the tables has for these items, which is the size that was aimed at.
    """

    source: str
    labels: np.ndarray
    truths: np.ndarray
    is_listed: np.ndarray
    tickets: np.ndarray | None
    seed: int
    size: int
    was_learned: bool

    @classmethod
    def of(cls, model: Model, pool: SampleTable, tables: Sequence[SampleTable]) -> 'CheckedSample':
        """Match the rows of some tables to a pool. A later label replaces an earlier one."""
        source = ', '.join(table.source for table in tables)
        if pool.items is None:
            raise HclError(f'{source}: a checked sample is one of photos, and {pool.source} holds feature rows.')
        cells = [cell or '' for table in tables for cell in _labels(table)]
        if not any(cells):
            raise HclError(f"{source}: has no filled column 'label'. Label the photos first.")
        ticket_columns = [column_of(table, 'ticket') for table in tables]
        seed = 0
        tickets = None
        if any(ticket_columns):
            names: list = [
                cell or '' for table, column in zip(tables, ticket_columns) for cell in column or [''] * len(table)
            ]
            seed = seed_of(names, source)
            tickets = tickets_of(keys_of(pool.items), seed)
            positions = {ticket: row for row, ticket in enumerate(tickets.tolist())}
        else:
            names = [_place(item) for table in tables for item in table.items or ()]
            positions = {_place(item): row for row, item in enumerate(pool.items)}
        listed = [(positions[name], cell) for name, cell in zip(names, cells) if name in positions]
        label_of = {row: cell for row, cell in listed if cell}
        if not label_of:
            raise HclError(
                f'{source}: none of its labelled photos is among those of {pool.source}. Draw the sample from these '
                'photos and boxes, with hcl-mm suggest --random.'
            )
        numbers = {label: number for number, label in enumerate(['', *sorted(set(label_of.values()))])}
        labels = np.zeros(len(pool), np.int64)
        labels[list(label_of)] = [numbers[label] for label in label_of.values()]
        is_listed = np.isin(np.arange(len(pool)), [row for row, _ in listed])
        is_used = np.array([bool(cell) and name in positions for name, cell in zip(names, cells)])
        size = max(int(part.sum()) for part in np.split(is_used, np.cumsum(list(map(len, tables)))))
        provenance = model.stored.provenance
        was_learned = provenance is not None and any(provenance.why_seen(pool.take(np.flatnonzero(labels)), False))
        return cls(source, labels, _truths(model, list(numbers), source), is_listed, tickets, seed, size, was_learned)

    def check(self, rows: np.ndarray) -> Check:
        """The part of the sample that is a random sample of some of the items."""
        labels = self.labels[rows]
        drawn = (
            np.flatnonzero(self.is_listed[rows])
            if self.tickets is None
            else usable_rows(self.tickets[rows], labels > 0)
        )
        return Check(drawn, labels[drawn], self.truths, self.was_learned)

    def advice(self) -> str | None:
        """What keeps the intervals wide, and how to mend it; None if the sample is in order."""
        is_labelled = self.labels > 0
        if self.tickets is None:
            blanks = int((self.is_listed & ~is_labelled).sum())
            if blanks <= _NOTABLE * is_labelled.sum():
                return None
            return (
                f'{self.source}: {blanks:,} rows have no label, which widens every interval. Label them. The table '
                'does not record the order of its draw, so those photos may be of any class.'
            )
        start = np.argsort(self.tickets)[: self.size]
        skipped = int((self.is_listed & ~is_labelled)[start].sum())
        arrived = int((~self.is_listed)[start].sum())
        if skipped + arrived <= _NOTABLE * len(start):
            return None
        causes = [f'{skipped:,} were skipped'] * bool(skipped) + [f'{arrived:,} came after it was drawn'] * bool(
            arrived
        )
        return (
            f'{self.source}: of the first {len(start):,} photos of the draw, {" and ".join(causes)}. They may be of '
            'any class, so the intervals are wider. To top the sample up, run hcl-mm suggest PHOTOS --random --count '
            f'{len(start)} --seed {self.seed} --checked SAMPLE -o more.html, label those, and give count both tables.'
        )


def _labels(table: SampleTable) -> Sequence[str | None]:
    if set(column_of(table, 'reason') or ()) - {RANDOM_REASON, None}:
        raise HclError(f'{table.source}: was not drawn at random, so it cannot bound a count. Use suggest --random.')
    return column_of(table, 'label') or [None] * len(table)


def _place(item: Item) -> tuple:
    return os.path.realpath(item.file) if item.file else id(item.source), item.box


def _truths(model: Model, labels: Sequence[str], source: str) -> np.ndarray:
    """A row for each label, of which the first is blank. Tags are joined by ``|``."""
    space = model.space
    tree = space.hierarchy
    classes = dict(zip(space.classes, range(len(tree))))
    truths = np.zeros((len(labels), len(tree) + 1), np.float32)
    truths[0] = np.nan
    strangers: set[str] = set()
    for label, truth in zip(labels[1:], truths[1:]):
        written = [label] if model.rule.exclusive else [name.strip() for name in label.split('|') if label != '[]']
        names = [model.recipe.rename.get(name, name) for name in written]
        nodes = [
            classes[name] if name in classes else tree.index(name)
            for name in names
            if name in classes or tree.has(name)
        ]
        strangers.update(name for name in names if name not in classes and not tree.has(name))
        coarse = [node for node in nodes if node >= len(classes)]
        truth[:-1][tree.closure[:, coarse].sum(axis=1) > 0] = np.nan
        truth[tree.closure[nodes].indices] = 1
        truth[-1] = bool(names) and not nodes
    if strangers:
        warn(f'{source}: has {listing(sorted(strangers))}, which the model lacks. Those photos count as unfamiliar.')
    return truths
