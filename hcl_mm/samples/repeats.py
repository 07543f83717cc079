"""Feature rows that take so few values that two samples are often equal by chance, and no copies."""

from dataclasses import replace

import numpy as np

from hcl_mm.errors import HclError
from hcl_mm.samples.contents import as_numbers, row_digests
from hcl_mm.samples.table import SampleTable

_CHANCE_OF_A_MATCH = 0.05
_CHANCE_OF_ALL_MATCHING = 0.01
_STANDARD_ERRORS = 3.5


def repeat_by_chance(samples: SampleTable, others: int) -> bool:
    """Whether a new row may well equal one of ``others``."""
    if not isinstance(samples.features, np.ndarray) or len(samples) < 2:
        return False
    matches = float(others)
    for column in samples.features.T:
        counts = np.unique(column, return_counts=True)[1]
        matches *= (counts * (counts - 1.0)).sum() / (len(column) * (len(column) - 1))
        if matches < _CHANCE_OF_A_MATCH:
            return False
    return True


def with_repeats_apart(samples: SampleTable) -> SampleTable:
    """Where rows repeat by chance, each gets a content of its own."""
    return replace(samples, contents=_numbered(samples)) if repeat_by_chance(samples, len(samples)) else samples


def find_trained_rows(samples: SampleTable, trained: np.ndarray) -> np.ndarray:
    """``(N,)`` booleans, where the samples hold the ``trained`` contents in their order, or nothing but such rows."""
    contents = _numbered(samples)
    is_trained = np.isin(contents, trained)
    if np.array_equal(contents[is_trained], trained):
        return is_trained
    # A new row is unlike every training row about as often as a training row is unlike all the others (Good-Turing).
    lone_share = (_value_counts(trained)[1] == 1).sum() / len(trained)
    is_unlikely = len(samples) == len(trained) or (1 - lone_share) ** len(samples) < _CHANCE_OF_ALL_MATCHING
    return np.full(len(samples), is_trained.all() and is_unlikely)


def check_not_mixed(samples: SampleTable, trained: np.ndarray) -> None:
    """Refuse rows that share more values with the ``trained`` contents than two parts of a random split would."""
    if samples.contents is not None or not repeat_by_chance(samples, len(trained)):
        return
    trained_values, trained_counts = _value_counts(trained)
    values, counts = _value_counts(_numbered(samples))
    all_values, positions = np.unique(np.concatenate([trained_values, values]), return_inverse=True)
    totals = np.bincount(positions, np.concatenate([trained_counts, counts]))
    share = len(samples) / totals.sum()
    chance_of_both = 1 - share**totals - (1 - share) ** totals
    in_both = len(trained_values) + len(values) - len(all_values)
    excess = in_both - chance_of_both.sum() - 0.5  # the half corrects for counts being whole
    if excess > _STANDARD_ERRORS * np.sqrt(chance_of_both @ (1 - chance_of_both)):
        raise HclError(
            f'{samples.source}: has training rows among its own, so a score on it would be too high. They cannot be '
            'picked out, as new rows often have the same values by chance. Give only rows that were not trained on.'
        )


def _numbered(samples: SampleTable) -> np.ndarray:
    """Each row's digest, plus the number of equal rows above it."""
    digests = as_numbers(row_digests(samples.features))
    order = np.argsort(digests, kind='stable')
    digests[order] += np.arange(len(order)) - np.searchsorted(digests[order], digests[order])
    return digests


def _value_counts(contents: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The different rows behind some :func:`_numbered` contents, and how often each occurs."""
    contents = np.sort(contents)
    starts = np.flatnonzero(~np.isin(contents - 1, contents))
    return contents[starts], np.diff(starts, append=len(contents))
