"""The labels that a person gave to a random sample of a batch."""

import os
from collections import defaultdict
from collections.abc import Hashable, Sequence

import numpy as np

from hcl_mm.classifier.counting import AnsweredBatch
from hcl_mm.classifier.model import Model
from hcl_mm.classifier.suggesting import sampling_units
from hcl_mm.errors import HclError, listing, warn
from hcl_mm.formats.options import NONE
from hcl_mm.labelling.counts import Check, Counts, Estimator
from hcl_mm.labelling.sampling import RANDOM_REASON, seed_of, tickets_of, usable_rows
from hcl_mm.samples import SampleTable
from hcl_mm.samples.checks import with_missing_files
from hcl_mm.samples.contents import content_ids
from hcl_mm.samples.item import Item
from hcl_mm.samples.visits import column_of

_NOTABLE = 0.05  # of the sample


class CheckedSample:
    """The tables of a sample, matched to the units of a batch: its classified photos, boxes or visits.

    A visit holds every class that one of its frames is labelled as. A later table replaces an earlier one's labels.

    Attributes:
        checked: How many units have a label.
        tickets: Each unit's, which give the order of the draw; None if the tables do not record it.
    """

    def __init__(self, pool: SampleTable, answered: AnsweredBatch, tables: Sequence[SampleTable]) -> None:
        self._source = source = ', '.join(table.source for table in tables)
        self._batch = answered.batch
        if pool.items is None:
            raise HclError(f'{source}: a checked sample is one of photos, and {pool.source} holds feature rows.')
        firsts, self._units = np.unique(answered.first_samples[answered.classified], return_inverse=True)
        self.tickets = None
        has_tickets = any(column_of(table, 'ticket') for table in tables)
        if has_tickets:
            names: list = [[cell or '' for cell in _cells(table, 'ticket')] for table in tables]
            seed = seed_of([ticket for tickets in names for ticket in tickets], source)
            self.tickets = _tickets(pool, answered.firsts, seed)[firsts]
            units: dict[Hashable, int] = {ticket: unit for unit, ticket in enumerate(self.tickets.tolist())}
        elif answered.has_visits:
            raise HclError(f'{source}: is no sample of visits. Draw one with suggest --random, or add --per {NONE}.')
        else:
            names = [list(map(_place, table.items or ())) for table in tables]
            units = {_place(pool.items[first]): unit for unit, first in enumerate(firsts)}

        self._is_listed = np.zeros(len(firsts), bool)
        self._size = 0  # the most labels that one table has, which is what was aimed at
        labels: dict[int, frozenset[str]] = {}
        for table, table_names in zip(tables, names):
            if has_tickets and not answered.has_visits and len(set(table_names)) < len(table_names):
                raise HclError(f'{table.source}: is a sample of visits. Count with the --per that it was drawn with.')
            self._is_listed[[units[name] for name in table_names if name in units]] = True
            given = defaultdict(set)
            for name, label in zip(table_names, _labels(table)):
                if label and name in units:
                    given[units[name]].add(label)
            labels |= {unit: frozenset(some) for unit, some in given.items()}
            self._size = max(self._size, len(given))
        if not labels:
            raise HclError(
                f'{source}: none of its labelled photos is among those of {pool.source}. Draw the sample from these '
                'photos and boxes, with hcl-mm suggest --random.'
            )
        self.checked = len(labels)
        numbers = {some: number for number, some in enumerate(dict.fromkeys([frozenset[str](), *labels.values()]))}
        self._labels = np.zeros(len(firsts), np.int64)
        self._labels[list(labels)] = [numbers[some] for some in labels.values()]
        self._truths = _truths(answered.model, list(numbers), source)
        provenance = answered.model.stored.provenance
        drawn = with_missing_files(pool.take(np.flatnonzero(np.isin(answered.firsts, firsts[list(labels)])))).used()
        self._was_learned = provenance is not None and bool(np.isin(content_ids(drawn), provenance.trained).any())

    def count(self, estimator: Estimator, rows: np.ndarray) -> Counts:
        """The counts of some classified rows, by the part of the sample that is a random sample of just those."""
        units, members = np.unique(self._units[rows], return_inverse=True)
        labels = self._labels[units]
        if self.tickets is None:
            drawn = np.flatnonzero(self._is_listed[units])
        else:
            drawn = usable_rows(self.tickets[units], labels > 0)
        batch = self._batch.take(rows).merged(members, len(units))
        return estimator.count_checked(batch, Check(drawn, labels[drawn], self._truths, self._was_learned))

    def advice(self) -> str | None:
        """What keeps the intervals wide, and how to mend it; None if the sample is in order."""
        is_labelled = self._labels > 0
        if self.tickets is None:
            blanks = int((self._is_listed & ~is_labelled).sum())
            if blanks <= _NOTABLE * is_labelled.sum():
                return None
            return (
                f'{self._source}: {blanks:,} rows have no label, which widens every interval. Label them. The table '
                'does not record the order of its draw, so those photos may be of any class.'
            )
        start = np.argsort(self.tickets)[: self._size]
        skipped = int((self._is_listed & ~is_labelled)[start].sum())
        arrived = int((~self._is_listed)[start].sum())
        if skipped + arrived <= _NOTABLE * len(start):
            return None
        counts = {'were skipped or not reached': skipped, 'came after it was drawn': arrived}
        causes = [f'{count:,} {cause}' for cause, count in counts.items() if count]
        return (
            f'{self._source}: of the first {len(start):,} in the order of the draw, {" and ".join(causes)}. They may '
            'be of any class, so the intervals are wider. To top the sample up, run hcl-mm suggest PHOTOS --random '
            f'--count {len(start)} --checked SAMPLE -o more.html, label those, and give count both tables.'
        )


def _cells(table: SampleTable, column: str) -> Sequence[str | None]:
    return column_of(table, column) or [None] * len(table)


def _labels(table: SampleTable) -> Sequence[str | None]:
    if not any(_cells(table, 'ticket')) and set(_cells(table, 'reason')) - {RANDOM_REASON, None}:
        raise HclError(f'{table.source}: was not drawn at random, so it cannot bound a count. Use suggest --random.')
    if not any(labels := _cells(table, 'label')):
        raise HclError(f"{table.source}: has no filled column 'label'. Label the photos first.")
    return labels


def _place(item: Item) -> Hashable:
    return os.path.realpath(item.file) if item.file else id(item.source), item.box


def _tickets(pool: SampleTable, firsts: np.ndarray, seed: int) -> np.ndarray:
    """As ``suggest`` deals them. Each stands at the first sample of its unit."""
    rows = np.flatnonzero([not reason for reason in with_missing_files(pool).reasons or [None] * len(pool)])
    keys, units = sampling_units(pool.take(rows))
    dealt = tickets_of(keys, seed)
    tickets = np.zeros(len(pool), dealt.dtype)
    tickets[firsts[rows]] = dealt[units]
    return tickets


def _truths(model: Model, label_sets: Sequence[frozenset[str]], source: str) -> np.ndarray:
    """As in :class:`Check`. The first set is empty, and says nothing. Tags are joined by ``|``."""
    tree = model.space.hierarchy
    classes = {name: node for node, name in enumerate(model.space.classes)}
    truths = np.zeros((len(label_sets), len(tree) + 1), np.float32)
    truths[0] = np.nan
    strangers: set[str] = set()
    for labels, truth in zip(label_sets[1:], truths[1:]):
        written = labels if model.rule.exclusive else '|'.join(labels).split('|')
        names = {model.recipe.rename.get(name.strip(), name.strip()) for name in written} - {'[]'}
        known = {name for name in names if name in classes or tree.has(name)}
        nodes = [classes[name] if name in classes else tree.index(name) for name in known]
        coarse = [node for node in nodes if node >= len(classes)]
        truth[:-1][tree.closure[:, coarse].sum(axis=1) > 0] = np.nan
        truth[tree.closure[nodes].indices] = 1
        truth[-1] = bool(names) and not known
        strangers |= names - known
    if strangers:
        warn(f'{source}: has {listing(sorted(strangers))}, which the model lacks. Those photos count as unfamiliar.')
    return truths
