"""The photos that would settle whether a class is in a batch."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
from pandas import DataFrame

from hcl_mm.classifier.counting import AnsweredBatch
from hcl_mm.reports.counts import worth_showing
from hcl_mm.reports.labelling import queue_of, tasks_of
from hcl_mm.reports.review import write_labelling_page
from hcl_mm.reports.review_links import ReviewLinks

_PHOTOS_A_CLASS = 6
_MOST_PHOTOS = 1000
_GUESSES = 3
_LEAST_PROBABILITY = 0.05


def write_unconfirmed(
    page: str | Path, table: DataFrame, answered: AnsweredBatch, members: Sequence[np.ndarray], nodes: np.ndarray
) -> dict[int, str]:
    """Write a review page with the likeliest photos of each unconfirmed row, and return the rows' links.

    The arguments are those that :func:`count_table` takes and gives.
    """
    samples = answered.answers.samples
    if samples.items is None or not table.attrs['has_intervals']:
        return {}
    model = answered.model
    space = model.space
    probs = answered.batch.probs
    by_node = (probs @ space.hierarchy.closure[: probs.shape[1]]).tocsc()
    unfamiliar = answered.batch.unfamiliar
    likeliest = {}
    for row in np.flatnonzero(worth_showing(table) & ~table['confirmed'] & table['leaf'] & (nodes >= 0)).tolist():
        scores = unfamiliar if nodes[row] == by_node.shape[1] else by_node[:, [nodes[row]]].toarray()[:, 0]
        candidates = members[row][scores[members[row]] >= _LEAST_PROBABILITY]
        likeliest[row] = candidates[np.argsort(1 - scores[candidates], kind='stable')[:_PHOTOS_A_CLASS]].tolist()
    links = ReviewLinks(page, _MOST_PHOTOS)
    links.add(likeliest.values())
    if not links.rows:
        return {}
    tasks = []
    for place, task in zip(links.rows, tasks_of(replace(samples.take(answered.classified[links.rows]), columns=None))):
        best = probs[[place]]
        guesses = [(int(best.indices[at]), float(best.data[at])) for at in np.argsort(-best.data)[:_GUESSES]]
        reason = 'it is unfamiliar' if unfamiliar[place] else 'it may show a class that is not confirmed'
        tasks.append(task._replace(reason=reason, guesses=guesses))
    write_labelling_page(links.path, queue_of(model, tasks, 'answers'), 'Classes to confirm')
    return {row: address for row, places in likeliest.items() if (address := links.address(places))}
