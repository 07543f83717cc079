"""What to do about the hard classes: tell a neighbour apart, or give up a name that cannot be seen."""

from dataclasses import dataclass
from pathlib import Path
from typing import NotRequired, TypedDict

import numpy as np
import torch
from scipy import sparse, stats

from hcl_mm.difficulty.weights import DifficultyWeights
from hcl_mm.errors import HclError
from hcl_mm.formats.features.npz import read_arrays
from hcl_mm.formats.per_class import Records
from hcl_mm.formats.scores import read_scores
from hcl_mm.functional import ranking_metrics
from hcl_mm.hierarchy import Hierarchy
from hcl_mm.io.paths import suffix_of

_SHOWN = 20
_ABSTRACT = 3.0  # the middle of the concreteness scale
_LEAST_MISTAKES = 3
_FALSE_ALARMS = 0.05


class AbstractClass(TypedDict):
    """A class with an abstract name, its rating from 1 to 5, and its AP in percent if that is known."""

    name: str
    concreteness: float
    ap: float | None


class ConfusedClass(TypedDict):
    """A class with ``mistakes`` false alarms, of which ``shared`` are samples of ``neighbour``."""

    name: str
    neighbour: str
    shared: int
    mistakes: int


class Advice(TypedDict):
    """The lists of the difficulty report."""

    no_samples: list[str]
    abstract: NotRequired[list[AbstractClass]]
    confused: NotRequired[list[ConfusedClass]]


@dataclass(frozen=True)
class RunScores:
    """A model's scores on data that it was not trained on.

    Args:
        scores: ``(N, classes)``.
        truth: ``(N, classes)``, in which NaN is unknown.
    """

    classes: tuple[str, ...]
    scores: np.ndarray
    truth: np.ndarray
    hierarchy: Hierarchy | None = None

    @classmethod
    def from_file(cls, path: str | Path) -> 'RunScores':
        """Read what ``hcl-mm test --out scores.npz`` wrote."""
        arrays = read_arrays(path) if suffix_of(path) == '.npz' else {}
        if not {'labels', 'label_classes', 'activation'} <= arrays.keys():
            raise HclError(
                f'{path}: does not hold scores beside their truth. Write it by hcl-mm test --out scores.npz.'
            )
        scores = read_scores(path)
        truth = arrays['labels']
        count = len(scores.classes)  # the outputs' nodes come first
        if truth.dtype.kind not in 'biuf' or truth.ndim != 2 or truth[:, :count].shape != scores.values.shape:
            raise HclError(f'{path}: its labels do not fit its scores. Write it again, by hcl-mm test --out.')
        tree = None if scores.taxonomy is None else Hierarchy.from_taxonomy(scores.taxonomy)
        return cls(scores.classes, scores.values, truth[:, :count].astype(np.float32), tree)

    def per_class(self) -> Records:
        """Each class's AP and AUC."""
        scores = torch.from_numpy(self.scores)
        truth = torch.from_numpy(self.truth)
        return ranking_metrics(scores, truth > 0.5, micro=False, unknown=truth.isnan()).records(self.classes)


def advise(difficulty: DifficultyWeights, results: Records | None = None, held_out: RunScores | None = None) -> Advice:
    """The lists of the report. One is left out where its input is missing, so an empty one means none was found.

    Args:
        results: A run's record for each class, with ``name`` and ``ap``.
        held_out: A run's scores, in which to look for confusions.
    """
    advice: Advice = {'no_samples': [record['name'] for record in difficulty.classes if record.get('samples') == 0]}
    ordered = difficulty.in_order(results or [])
    if 'semantic' in difficulty.classes[0]['factors']:
        advice['abstract'] = abstract_classes(difficulty, ordered)[:_SHOWN]
    if held_out is not None:
        advice['confused'] = confused_classes(held_out)[:_SHOWN]
    return advice


def abstract_classes(difficulty: DifficultyWeights, results: Records) -> list[AbstractClass]:
    """The classes whose name is rated as more abstract than concrete, unless their AP shows that they can be seen.

    Args:
        results: For each class, in order, a record with ``ap`` in percent or None.
    """
    known_aps = [result['ap'] for result in results if result['ap'] is not None]
    abstract: list[AbstractClass] = []
    for record, result in zip(difficulty.classes, results):
        rating = 5 * record['factors']['semantic']
        is_guess = record.get('word_match') in ('closest', 'neutral')
        if is_guess or record.get('samples') == 0:
            continue
        if rating < _ABSTRACT and (result['ap'] is None or result['ap'] < min(50, np.median(known_aps))):
            abstract.append({'name': record['name'], 'concreteness': rating, 'ap': result['ap']})
    return sorted(abstract, key=lambda entry: entry['concreteness'])


def confused_classes(held_out: RunScores) -> list[ConfusedClass]:
    """The classes whose false alarms mostly have one other class, the pairs with the most of them first.

    A class with k positives has its false alarms among its k best scores, so no threshold is needed. The neighbour must
    be on half of them, and on more than chance explains, by a binomial test that is corrected for all the pairs.
    """
    is_positive = held_out.truth > 0.5
    is_negative = held_out.truth <= 0.5
    num_classes = len(held_out.classes)
    scores = np.where(is_positive | is_negative, held_out.scores, -np.inf)
    positives = is_positive.sum(0)
    thresholds = np.sort(scores, axis=0)[(len(scores) - 1 - positives).clip(0), np.arange(num_classes)]
    alarms = sparse.csr_array((scores > thresholds) & is_negative, dtype=np.int32)
    labels = sparse.csr_array(is_positive, dtype=np.int32)
    if held_out.hierarchy is not None:  # a sample's ancestors say less than its own label
        nodes = held_out.hierarchy.indices(held_out.classes)
        ancestry = held_out.hierarchy.closure[nodes][:, nodes].astype(np.int32)
        labels = sparse.csr_array(labels @ ancestry == 1, dtype=np.int32)
    pairs = sparse.coo_array(alarms.T @ labels)
    mistakes = alarms.sum(axis=0)
    likely = (pairs.data >= _LEAST_MISTAKES) & (2 * pairs.data >= mistakes[pairs.row])
    alarmed = pairs.row[likely]
    neighbours = pairs.col[likely]
    shared = pairs.data[likely]
    base_rates = (is_negative[:, alarmed] & (labels[:, neighbours].toarray() > 0)).sum(0) / is_negative.sum(0)[alarmed]
    p_values = stats.binom.sf(shared - 1, mistakes[alarmed], base_rates)
    confused: dict[int, ConfusedClass] = {}
    for pair in np.lexsort((p_values, -shared)).tolist():
        if p_values[pair] * num_classes * (num_classes - 1) < _FALSE_ALARMS:
            record: ConfusedClass = {
                'name': held_out.classes[alarmed[pair]],
                'neighbour': held_out.classes[neighbours[pair]],
                'shared': int(shared[pair]),
                'mistakes': int(mistakes[alarmed[pair]]),
            }
            confused.setdefault(alarmed[pair], record)
    return list(confused.values())
