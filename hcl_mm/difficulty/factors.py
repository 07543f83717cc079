"""The difficulty factors of Marsden et al., and two more. Each gives a value from 0 to 1 for each class."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
from scipy import sparse

from hcl_mm.errors import HclError, listing, warn
from hcl_mm.formats.per_class import Records
from hcl_mm.hierarchy import Hierarchy
from hcl_mm.lexicon.concreteness import rate_words

PAPER_FACTORS = ('frequency', 'visual', 'semantic', 'cooccurrence')
_FEWEST = 10  # added to each count, so that the rarest classes get no huge weight
_PAIRS = 4096  # (sample, class) pairs a pass
_TREND_POSITIVES = 2  # the held-out positives at which a class's own AP counts as much as the trend's


@dataclass
class FactorInputs:
    """What a factor may use. It all comes from the training split.

    Attributes:
        names: The classes.
        labels: Sparse ``(N, C)`` booleans, closed under ancestors.
        hierarchy: A hierarchy whose nodes are the classes in this order, if there is one.
        features: Each call gives the samples' features in order, as blocks of rows.
        norms: Concreteness ratings by word; None estimates them from WordNet alone.
        notes: What a factor wants recorded about each class: a name, with a value a class.
        pixels: For masks: each class's ``(C,)`` pixels, which are then its frequency.
        regions: For masks: like ``labels``, with a row for each class in each image. ``features`` are then of these.
    """

    names: Sequence[str]
    labels: sparse.csr_array
    hierarchy: Hierarchy | None = None
    features: Callable[[], Iterable[np.ndarray]] | None = None
    norms: Mapping[str, float] | None = None
    notes: dict[str, list[str]] = field(default_factory=dict)
    pixels: np.ndarray | None = None
    regions: sparse.csr_array | None = None

    @cached_property
    def counts(self) -> np.ndarray:
        """``(C,)`` samples a class."""
        return np.bincount(self.labels.nonzero()[1], minlength=len(self.names))


Factor = Callable[[FactorInputs], np.ndarray]
FACTORS: dict[str, Factor] = {}


def register_factor(name: str) -> Callable[[Factor], Factor]:
    """Decorate a function from :class:`FactorInputs` to ``(C,)`` values from 0 (hard) to 1 (easy).

    Args:
        name: What ``factors=`` calls it. It must be new.
    """

    def register(factor: Factor) -> Factor:
        if name in FACTORS:
            raise HclError(f'There is a factor {name!r} already. Choose another name.')
        FACTORS[name] = factor
        return factor

    return register


@register_factor('frequency')
def frequency(inputs: FactorInputs) -> np.ndarray:
    """The logarithm of the number of samples, or of pixels."""
    return _over_maximum(np.log(np.maximum(inputs.counts if inputs.pixels is None else inputs.pixels, 1)))


@register_factor('root_frequency')
def root_frequency(inputs: FactorInputs) -> np.ndarray:
    """The square root of that number. It is not the paper's, and spreads the weights much further."""
    return _over_maximum(np.sqrt(_FEWEST + (inputs.counts if inputs.pixels is None else inputs.pixels)))


@register_factor('visual')
def visual_variation(inputs: FactorInputs) -> np.ndarray:
    """The largest cosine distance from a class's centroid to one of its samples, in two passes over the features."""
    read_features = inputs.features
    if read_features is None:
        raise HclError('The visual factor needs features, and these samples have none. Leave the factor out.')

    def blocks() -> Iterable[tuple[sparse.csr_array, np.ndarray]]:
        labels = inputs.labels if inputs.regions is None else inputs.regions
        start = 0
        for block in read_features():
            yield labels[start : start + len(block)], np.asarray(block, np.float64)
            start += len(block)

    centroids = np.zeros(0)
    for labels, block in blocks():
        if not centroids.size:
            centroids = np.zeros((len(inputs.names), block.shape[1]))
        present = np.unique(labels.indices)
        centroids[present] += labels[:, present].T @ block
    centroids = _unit(centroids)
    farthest = np.zeros(len(inputs.names))
    for labels, block in blocks():
        block = _unit(block)
        (rows, classes) = labels.nonzero()
        for start in range(0, len(rows), _PAIRS):
            pairs = slice(start, start + _PAIRS)
            # Half the squared distance of unit vectors is the cosine distance, and is exactly 0 for equal ones.
            distances = np.square(block[rows[pairs]] - centroids[classes[pairs]]).sum(1) / 2
            np.maximum.at(farthest, classes[pairs], distances)
    return _over_maximum(np.where(farthest > 1e-12, farthest, 0))


@register_factor('semantic')
def semantic_abstraction(inputs: FactorInputs) -> np.ndarray:
    """How concrete the class's name is, over the scale's top of 5."""
    ratings = rate_words(inputs.hierarchy.labels if inputs.hierarchy else inputs.names, inputs.norms)
    inputs.notes['word'] = [rating.matched for rating in ratings]
    inputs.notes['word_match'] = [rating.method for rating in ratings]
    unsure = [name for name, rating in zip(inputs.names, ratings) if rating.method in ('closest', 'neutral')]
    if unsure:
        warn(f'{len(unsure)} class names are no known words, so their concreteness is a guess: {listing(unsure)}.')
    return np.array([rating.rating for rating in ratings]) / 5


@register_factor('cooccurrence')
def cooccurrence(inputs: FactorInputs) -> np.ndarray:
    """The mean number of other labels on a class's samples, its ancestors and descendants apart.

    A row sum of ``Y^T Y`` is ``Y^T`` times the samples' label counts, so no C x C array is needed.
    """
    labels = inputs.labels.astype(np.int64)
    counts = inputs.counts
    pairs = labels.T @ labels.sum(axis=1) - counts
    if inputs.hierarchy is not None:
        closure = inputs.hierarchy.closure.astype(np.int64)
        pairs -= counts * (closure.sum(axis=1) - 1) + (closure.T @ counts - counts)
    return _over_maximum(pairs / np.maximum(counts, 1))


@register_factor('measured')
def measured(inputs: FactorInputs) -> np.ndarray:
    """The class's AP on held-out data (after Sinha et al. 2020): alike for all, until it is ``remeasured``."""
    return np.full(len(inputs.names), 0.5)


def steadied_ap(counts: np.ndarray, results: Records) -> np.ndarray:
    """Each class's AP from 0 to 1, drawn towards the line that AP follows over the log of the training ``counts``.

    The AP of one or two positives is mostly chance, and a class with none has only the line. A record that does not
    give its ``positives`` is taken as it is.

    Args:
        counts: ``(C,)``, the training samples of each class.
        results: For each class, in order, a record with ``ap`` in percent or None.
    """
    ap = np.array([record['ap'] for record in results], float) / 100
    known = ~np.isnan(ap)
    if not known.any():
        raise HclError('No class has a positive sample in the held-out data, so none has an AP. Hold out more.')
    positives = np.array([record.get('positives') for record in results], float).clip(1)
    trust = np.nan_to_num(positives / (positives + _TREND_POSITIVES), nan=1) * known
    sizes = np.log1p(counts) - np.log1p(counts[known]).mean()
    slope = sizes[known] @ ap[known] / (sizes[known] @ sizes[known] + 1)  # the 1 keeps it flat among equal counts
    trend = (ap[known].mean() + slope * sizes).clip(ap[known].min(), ap[known].max())
    return (trust * np.nan_to_num(ap) + (1 - trust) * trend).clip(0, 1)


def _over_maximum(values: np.ndarray) -> np.ndarray:
    return values / values.max() if values.max() > 0 else np.zeros(len(values))


def _unit(rows: np.ndarray) -> np.ndarray:
    return rows / np.maximum(np.linalg.norm(rows, axis=1, keepdims=True), 1e-300)
