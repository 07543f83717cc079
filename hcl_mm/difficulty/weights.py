"""From factors to loss weights, and the file that holds them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NotRequired, TypedDict, cast

import numpy as np

from hcl_mm.difficulty.factors import FACTORS, PAPER_FACTORS, FactorInputs, steadied_ap
from hcl_mm.errors import HclError, listing, quote, warn
from hcl_mm.formats.classes import check_unique
from hcl_mm.formats.per_class import Records
from hcl_mm.hierarchy import Hierarchy
from hcl_mm.io.atomic import write_json
from hcl_mm.io.stored import check_stamp, stamp
from hcl_mm.io.text import read_json
from hcl_mm.type_aliases import JsonObject


class ClassDifficulty(TypedDict):
    """One class, as the file holds it. A registered factor may add notes under further keys."""

    name: str
    node: NotRequired[str]  # its name in the hierarchy, where that differs
    samples: int  # in the training data
    factors: dict[str, float]  # each from 0 (hard) to 1 (easy)
    score: float  # their sum
    weight: float
    capped: bool  # whether the cap lowered the weight
    word: NotRequired[str]  # the words that the semantic factor rated
    word_match: NotRequired[str]  # and how it matched them


class DifficultySettings(TypedDict):
    """The arguments of :func:`measure_difficulty`. Its caller may add notes under further keys."""

    factors: list[str]
    invert: list[str]
    cap: float
    normalize: bool


class DifficultyRecord(TypedDict):
    """:class:`DifficultyWeights` as their file and checkpoints hold them."""

    format: str
    version: int
    settings: DifficultySettings
    classes: list[ClassDifficulty]


@dataclass(frozen=True)
class DifficultyWeights:
    """Each class's factors and weight.

    Attributes:
        classes: A record a class.
        settings: How they were made.
        source: The file, for messages.
    """

    classes: list[ClassDifficulty]
    settings: DifficultySettings
    source: str = 'the difficulty weights'

    @property
    def names(self) -> list[str]:
        """The class names."""
        return [record['name'] for record in self.classes]

    def values(self, key: str, names: Sequence[str] | None = None) -> np.ndarray:
        """One number for each class, as an array.

        Args:
            key: ``'weight'``, ``'score'``, ``'samples'`` or a factor's name.
            names: The classes, in the order wanted; all by default.
        """
        records: Sequence[Mapping[str, Any]] = self.classes  # the key is known only at run time
        if names is not None:
            records = [self.classes[row] for row in self._rows(names)]
        return np.array([record[key] if key in record else record['factors'][key] for record in records], float)

    def hardest(self, count: int) -> list[ClassDifficulty]:
        """The records with the lowest scores. A class with no training sample has no measured difficulty.

        Args:
            count: The most records to return.
        """
        trained = [record for record in self.classes if record.get('samples') != 0]
        return sorted(trained, key=lambda record: record['score'])[:count]

    def in_order(self, results: Records) -> Records:
        """A run's record for each class, matched by name; one that the run does not list has no ``ap``.

        Args:
            results: The run's records, each with a ``name``.
        """
        by_row = dict(zip(self._rows([record['name'] for record in results]), results))
        return [by_row.get(row, {'name': name, 'ap': None, 'auc': None}) for row, name in enumerate(self.names)]

    def remeasured(self, results: Records) -> 'DifficultyWeights':
        """A copy with the ``measured`` factor from a run, and new weights.

        Args:
            results: The run's records of ``name``, ``ap`` and ``positives``.
        """
        values = {name: self.values(name) for name in self.settings['factors']}
        values['measured'] = steadied_ap(self.values('samples'), self.in_order(results))
        settings = self.settings
        scores, weights, capped = _weigh(values, settings['invert'], settings['cap'], settings['normalize'])
        records = [record.copy() for record in self.classes]
        for index, record in enumerate(records):
            record['factors'] = record['factors'] | {'measured': float(values['measured'][index])}
            record['score'] = float(scores[index])
            record['weight'] = float(weights[index])
            record['capped'] = bool(capped[index])
        return replace(self, classes=records)

    def to_dict(self) -> DifficultyRecord:
        """Plain data, as the file and checkpoints hold it."""
        header = stamp('difficulty-weights')
        return {
            'format': header['format'],
            'version': header['version'],
            'settings': self.settings,
            'classes': self.classes,
        }

    def to_file(self, path: str | Path) -> None:
        """Write JSON.

        Args:
            path: The file to write.
        """
        write_json(path, self.to_dict())

    @classmethod
    def from_dict(cls, record: Any, source: str = 'the stored difficulty weights') -> 'DifficultyWeights':
        """The reverse of :meth:`to_dict`. The weights may have been edited.

        Args:
            record: The stored data, which is checked.
            source: Where it came from, for messages.
        """
        check_stamp(record, 'difficulty-weights', source)
        classes = record.get('classes')
        if not isinstance(classes, list) or not all(isinstance(c, dict) and 'name' in c for c in classes):
            raise HclError(f'{source}: "classes" must list a record with a name for each class. Make the file again.')
        for entry in classes:
            for key in ('weight', 'score'):
                if not isinstance(entry.get(key), int | float) or not 0 <= entry[key] < np.inf:
                    raise HclError(f'{source}: the {key} of {quote(entry["name"])} must be a finite number from 0.')
        check_unique([entry['name'] for entry in classes], source)
        return cls(classes, record.get('settings', {}), source)

    @classmethod
    def from_file(cls, path: str | Path) -> 'DifficultyWeights':
        """Read what :meth:`to_file` wrote.

        Args:
            path: The JSON file.
        """
        return cls.from_dict(read_json(path), str(path))

    def _rows(self, names: Sequence[str]) -> list[int]:
        aliases = [record.get('node', record['name']) for record in self.classes]
        known = Hierarchy(self.names, [()] * len(aliases), aliases, self.source)
        hint = 'The weights were made for other classes: run hcl-mm difficulty on this config.'
        return known.indices(names, "the model's classes", hint)


def measure_difficulty(
    inputs: FactorInputs,
    factors: Sequence[str] = PAPER_FACTORS,
    invert: Sequence[str] = (),
    cap: float = 10.0,
    normalize: bool = True,
    settings: JsonObject | None = None,
) -> DifficultyWeights:
    """A class's score is the sum of its factors, and its weight is the reciprocal.

    Args:
        inputs: The training data.
        factors: The registered factors to add up.
        invert: Those to replace by 1 minus their value.
        cap: No weight exceeds this many times the median.
        normalize: Scale the weights to mean 1, so that they do not lower the learning rate.
        settings: More to record in the file.
    """
    check_factors(factors, invert)
    if not 1 <= cap < np.inf:
        raise HclError(f'cap={cap} must be a finite number from 1.')
    values = {name: _measure(name, inputs) for name in factors}
    scores, weights, capped = _weigh(values, invert, cap, normalize)
    problems = {
        f'have their weight capped at {cap:g} times the median': capped,
        'have no training sample': inputs.counts == 0,
        'have one training sample': inputs.counts == 1,
    }
    if 'cooccurrence' in values:
        problems['occur with no other class'] = (values['cooccurrence'] == 0) & (inputs.counts > 0)
    for problem, mask in problems.items():
        names = [inputs.names[index] for index in np.flatnonzero(mask).tolist()]
        if names:
            warn(f'{len(names)} of {len(weights)} classes {problem}: {listing(names)}.')
    nodes = inputs.hierarchy.names if inputs.hierarchy else inputs.names
    records = []
    for index, name in enumerate(inputs.names):
        record: JsonObject = {'name': name}
        if nodes[index] != name:
            record['node'] = nodes[index]
        record['samples'] = int(inputs.counts[index])
        record['factors'] = {factor: float(value[index]) for factor, value in values.items()}
        record['score'] = float(scores[index])
        record['weight'] = float(weights[index])
        record['capped'] = bool(capped[index])
        for key, notes in inputs.notes.items():
            record[key] = notes[index]
        records.append(cast(ClassDifficulty, record))
    used_settings = {'factors': list(factors), 'invert': list(invert), 'cap': cap, 'normalize': normalize}
    return DifficultyWeights(records, cast(DifficultySettings, used_settings | dict(settings or {})))


def check_factors(factors: Sequence[str], invert: Sequence[str] = ()) -> None:
    """Refuse an unknown factor."""
    if isinstance(factors, str) or not factors or not set(factors) <= FACTORS.keys():
        raise HclError(f'factors={factors!r} must list some of: {", ".join(FACTORS)}.')
    if not set(invert) <= set(factors):
        raise HclError(f'invert={invert!r} must list some of the chosen factors: {", ".join(factors)}.')


def class_balanced_weights(counts: np.ndarray, beta: float) -> np.ndarray:
    """The reciprocal of the effective number of samples (Cui et al. 2019), scaled to mean 1.

    Args:
        counts: ``(C,)``, the training samples of each class.
        beta: From 0, which weighs all classes alike, to under 1, which nears the reciprocal of the count.
    """
    weights = (1 - beta) / (1 - beta ** np.maximum(counts, 1))
    return weights / weights.mean()


def _weigh(
    values: Mapping[str, np.ndarray], invert: Sequence[str], cap: float, normalize: bool
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The scores, the weights, and which of those are capped."""
    scores = np.sum([1 - value if name in invert else value for name, value in values.items()], axis=0)
    uncapped = np.divide(1, scores, out=np.full(len(scores), np.inf), where=scores > 0)
    finite = uncapped[np.isfinite(uncapped)]
    median = np.median(uncapped)
    if not np.isfinite(median):
        median = np.median(finite) if len(finite) else 1 / cap
    weights = np.minimum(uncapped, cap * median)
    capped = uncapped > weights
    if normalize:
        weights = weights / weights.mean()
    return scores, weights, capped


def _measure(name: str, inputs: FactorInputs) -> np.ndarray:
    values = np.asarray(FACTORS[name](inputs), float)
    if values.shape != (len(inputs.names),) or not ((values >= 0) & (values <= 1)).all():
        raise HclError(f'The factor {name!r} must give {len(inputs.names)} values from 0 to 1, one a class.')
    return values
