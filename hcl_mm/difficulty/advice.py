"""What to do about the hard classes: label more, tell a neighbour apart, or give up a name that cannot be seen."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from scipy import sparse, stats

from hcl_mm.difficulty.factors import steadied_ap
from hcl_mm.difficulty.weights import DifficultyWeights
from hcl_mm.errors import HclError
from hcl_mm.formats.features.npz import read_arrays
from hcl_mm.formats.scores import read_scores
from hcl_mm.functional import ranking_metrics
from hcl_mm.hierarchy import Hierarchy
from hcl_mm.io.paths import suffix_of

Records = list[dict[str, Any]]
ADDED = 5  # the samples whose worth is weighed
_SHOWN = 20
_ABSTRACT = 3.0  # the middle of the concreteness scale
_LEAST_MISTAKES, _FALSE_ALARMS = 3, 0.05


@dataclass(frozen=True)
class HeldOut:
    """A model's ``(N, classes)`` scores, and their truth, in which NaN is unknown."""

    classes: tuple[str, ...]
    scores: np.ndarray
    truth: np.ndarray
    hierarchy: Hierarchy | None = None

    @classmethod
    def from_file(cls, path: str | Path) -> 'HeldOut':
        """Read what ``hcl-mm test --out scores.npz`` wrote."""
        arrays = read_arrays(path) if suffix_of(path) == '.npz' else {}
        if not {'labels', 'label_classes', 'activation'} <= arrays.keys():
            raise HclError(
                f'{path}: does not hold scores beside their truth. Write it by hcl-mm test --out scores.npz.'
            )
        scores, truth = read_scores(path), arrays['labels']
        count = len(scores.classes)  # the outputs' nodes come first
        if truth.dtype.kind not in 'biuf' or truth.ndim != 2 or truth[:, :count].shape != scores.values.shape:
            raise HclError(f'{path}: its labels do not fit its scores. Write it again, by hcl-mm test --out.')
        tree = None if scores.taxonomy is None else Hierarchy.from_taxonomy(scores.taxonomy)
        return cls(scores.classes, scores.values, truth[:, :count].astype(np.float32), tree)

    def per_class(self) -> Records:
        """Each class's AP and AUC."""
        scores, truth = torch.from_numpy(self.scores), torch.from_numpy(self.truth)
        return ranking_metrics(scores, truth > 0.5, micro=False, unknown=truth.isnan()).records(self.classes)


def advise(
    difficulty: DifficultyWeights, results: Records | None = None, held_out: HeldOut | None = None
) -> dict[str, Any]:
    """The lists of the report. One is left out where its input is missing, so an empty one means none was found."""
    advice: dict[str, Any] = {'no_samples': [own['name'] for own in difficulty.classes if own.get('samples') == 0]}
    ordered = difficulty.in_order(results or [])
    if any(own['ap'] is not None for own in ordered):
        counts = difficulty.values('samples')
        worth, ap = worth_of_labels(counts, ordered), 100 * steadied_ap(counts, ordered)
        advice['label_more'] = [
            {'name': difficulty.classes[row]['name'], 'samples': int(counts[row]), 'ap': float(ap[row])}
            for row in np.argsort(-worth, kind='stable')[:_SHOWN].tolist()
            if worth[row] > 0
        ]
    if 'semantic' in difficulty.classes[0]['factors']:
        advice['abstract'] = abstract_classes(difficulty, ordered)[:_SHOWN]
    if held_out is not None:
        advice['confused'] = confused_classes(held_out)[:_SHOWN]
    return advice


def worth_of_labels(counts: np.ndarray, results: Sequence[Mapping[str, Any]]) -> np.ndarray:
    """How much AP a few more samples should give each class, up to a common factor.

    AP is taken to follow an S-curve over the log of the count. So it rises most where the count grows by the largest
    factor, and where the class is neither solved nor hopeless. A class with no sample has no curve, and gets 0.
    """
    ap = steadied_ap(counts, results)
    return ap * (1 - ap) * np.log1p(ADDED / (counts + 1)) * (counts > 0)


def abstract_classes(difficulty: DifficultyWeights, results: Sequence[Mapping[str, Any]]) -> Records:
    """The classes whose name is rated as more abstract than concrete, unless their AP shows that they can be seen."""
    known = [own['ap'] for own in results if own['ap'] is not None]
    found = [
        {'name': own['name'], 'concreteness': rating, 'ap': result['ap']}
        for own, result in zip(difficulty.classes, results)
        if (rating := 5 * own['factors']['semantic']) < _ABSTRACT
        and own.get('samples') != 0
        and own.get('word_match') not in ('closest', 'neutral')
        and (result['ap'] is None or result['ap'] < min(50, np.median(known)))
    ]
    return sorted(found, key=lambda own: own['concreteness'])


def confused_classes(held_out: HeldOut) -> Records:
    """The classes whose false alarms mostly have one other class, the pairs with the most of them first.

    A class with k positives has its false alarms among its k best scores, so no threshold is needed. The neighbour must
    be on half of them, and on more than chance explains, by a binomial test that is corrected for all the pairs.
    """
    true, false, count = held_out.truth > 0.5, held_out.truth <= 0.5, len(held_out.classes)
    scores, positives = np.where(true | false, held_out.scores, -np.inf), true.sum(0)
    bar = np.sort(scores, axis=0)[(len(scores) - 1 - positives).clip(0), np.arange(count)]
    alarms, labels = sparse.csr_array((scores > bar) & false, dtype=np.int32), sparse.csr_array(true, dtype=np.int32)
    if held_out.hierarchy is not None:  # a sample's ancestors say less than its own label
        nodes = held_out.hierarchy.indices(held_out.classes)
        above = held_out.hierarchy.closure[nodes][:, nodes].astype(np.int32)
        labels = sparse.csr_array(labels @ above == 1, dtype=np.int32)
    pairs, mistakes = sparse.coo_array(alarms.T @ labels), alarms.sum(axis=0)
    likely = (pairs.data >= _LEAST_MISTAKES) & (2 * pairs.data >= mistakes[pairs.row])
    own, other, shared = pairs.row[likely], pairs.col[likely], pairs.data[likely]
    usual = (false[:, own] & (labels[:, other].toarray() > 0)).sum(0) / false.sum(0)[own]
    chance = stats.binom.sf(shared - 1, mistakes[own], usual)
    found: dict[int, dict[str, Any]] = {}
    for pair in np.lexsort((chance, -shared)).tolist():
        if chance[pair] * count * (count - 1) < _FALSE_ALARMS:
            record = {'name': held_out.classes[own[pair]], 'neighbour': held_out.classes[other[pair]]}
            found.setdefault(own[pair], record | {'shared': int(shared[pair]), 'mistakes': int(mistakes[own[pair]])})
    return list(found.values())
