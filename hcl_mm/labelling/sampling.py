"""A random sample to check, which stays valid when its table is sorted, half labelled, or outgrown by the pool.

Each item holds a ticket: a digest of its content and the seed. A sample is the items with the lowest tickets. So the
order of the draw can be worked out again for any pool, and an item that arrived later takes its place in that order.
"""

import hashlib
import re
from collections import Counter
from collections.abc import Collection, Sequence
from typing import NamedTuple

import numpy as np

from hcl_mm.errors import HclError, listing

RANDOM_REASON = 'drawn at random'
_TICKET = re.compile(r's(\d+)-[0-9a-f]{14}')  # the letter keeps a spreadsheet from reading it as a number


class Draw(NamedTuple):
    """The drawn ``rows`` of a pool, in order, and the ``columns`` that the sample's table keeps for each of them."""

    rows: np.ndarray
    columns: dict[str, list]


def tickets_of(keys: Sequence[str], seed: int) -> np.ndarray:
    """``(N,)`` texts that sort in a random order. Exact copies get tickets of their own."""
    copies: Counter[str] = Counter()
    tickets = []
    for key in keys:
        copies[key] += 1
        digest = hashlib.sha256(f'{seed} {copies[key]} {key}'.encode()).hexdigest()
        tickets.append(f's{seed}-{digest[:14]}')
    return np.array(tickets, dtype=str)


def draw_sample(keys: Sequence[str], count: int, seed: int, labelled: Collection[str] = ()) -> Draw:
    """The first ``count`` items of a pool in random order, less those whose tickets are ``labelled`` already."""
    tickets = tickets_of(keys, seed)
    rows = np.argsort(tickets)[:count]
    places = np.flatnonzero(~np.isin(tickets[rows], list(labelled)))
    rows = rows[places]
    return Draw(
        rows, {'draw': (places + 1).tolist(), 'pool': [len(keys)] * len(rows), 'ticket': tickets[rows].tolist()}
    )


def seed_of(tickets: Sequence[str], source: str) -> int:
    """The one seed that some tickets were drawn with."""
    if damaged := [repr(ticket) for ticket in tickets if not _TICKET.fullmatch(ticket)]:
        raise HclError(
            f"{source}: the column 'ticket' has {listing(damaged, 2)}, which suggest did not write. Keep that column "
            'as it was, and add no rows of your own.'
        )
    seeds = sorted({int(ticket[1:].partition('-')[0]) for ticket in tickets})
    if len(seeds) > 1:
        raise HclError(f'{source}: mixes the seeds {listing(list(map(str, seeds)))}. Give the samples of one seed.')
    return seeds[0]


def usable_rows(tickets: np.ndarray, is_labelled: np.ndarray) -> np.ndarray:
    """The start of the draw that gives the narrowest intervals. Any start of it is a random sample of these items.

    An item without a label in that start may be of any class, so it widens every interval by its share.
    """
    order = np.argsort(tickets)
    sizes = np.arange(1, len(order) + 1)
    gaps = np.cumsum(~is_labelled[order])
    # Chance is overrated, so that a short start is not picked for its luck.
    chance = np.minimum(0.9, 3 * np.sqrt((1 - sizes / len(order)) / sizes))
    widths = np.append(1, gaps / sizes + (1 - gaps / sizes) * chance)
    return order[: widths.argmin()]
