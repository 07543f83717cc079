"""Samples with their label names turned into a sparse matrix over known classes."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import sparse

from hcl_mm.errors import HclError, listing, quote
from hcl_mm.formats.samples import Samples
from hcl_mm.hierarchy.hierarchy import Hierarchy, index_rows


@dataclass(frozen=True)
class Labelled:
    """A data set in memory.

    Attributes:
        source: The file or folder, for messages.
        ids: A name for each sample.
        classes: The columns of ``labels``.
        labels: Sparse ``(N, classes)`` booleans.
        hierarchy: A hierarchy that holds the classes, if there is one.
        features: ``(N, D)``, dense or sparse, if the samples are rows of numbers.
        feature_names: Their columns' names, where known.
        files: Each sample's image or clip, if they are files.
    """

    source: str
    ids: list[str]
    classes: tuple[str, ...]
    labels: sparse.csr_array
    hierarchy: Hierarchy | None = None
    features: Any = None
    feature_names: tuple[str, ...] | None = None
    files: list[str] | None = None

    @classmethod
    def from_samples(
        cls,
        samples: Samples,
        hierarchy: Hierarchy | None = None,
        classes: Sequence[str] | None = None,
        single_label: bool = False,
    ) -> 'Labelled':
        """Match each label to a class.

        Args:
            samples: What a reader returned.
            hierarchy: Replaces the file's own.
            classes: The class order. By default it is the file's, or else all the hierarchy's nodes (its leaves, for
                ``single_label``), or else the sorted labels.
            single_label: Keep each sample's one most specific label, where otherwise its ancestors are added.
        """
        if hierarchy is None and samples.taxonomy is not None:
            hierarchy = Hierarchy.from_taxonomy(samples.taxonomy)
        first_row = {name: row for row, own in reversed(list(enumerate(samples.labels))) for name in own}
        classes = classes or samples.classes
        if classes is None and hierarchy is not None:
            classes = [hierarchy.names[leaf] for leaf in hierarchy.leaves] if single_label else hierarchy.names
        classes = tuple(classes or sorted(first_row))
        if not classes:
            raise HclError(f'{samples.source}: no sample has a label. Check the file.')
        known = hierarchy or Hierarchy.flat(classes)
        unknown = [row for name, row in first_row.items() if not known.has(name)]
        node = dict(zip(first_row, known.indices(first_row, samples.place(min(unknown, default=0)))))
        columns = known.indices(classes, f'the classes of {samples.source}')
        closed = known.close(index_rows([[node[name] for name in own] for own in samples.labels], len(known)))
        labels = closed[:, columns]
        # A label that is no class is fine only as the ancestor of one that is.
        lost = closed.astype(np.int8) - known.close(labels @ index_rows([[c] for c in columns], len(known)))
        lost.eliminate_zeros()
        if lost.nnz:
            row = int(lost.nonzero()[0][0])
            raise HclError(
                f'{samples.place(row)}: {listing(samples.labels[row])} is not among the {len(classes)} classes. '
                'Add it to classes=, or correct the label.'
            )
        if single_label:
            labels = _most_specific(labels, known.closure[columns][:, columns])
            for row in np.flatnonzero(np.diff(labels.indptr) != 1)[:1]:
                raise HclError(
                    f'{samples.place(row)}: {quote(samples.ids[row])} has {len(samples.labels[row])} labels, where one '
                    'is needed. Mend it, or set multi_label=True and use a sigmoid head.'
                )
        labels.sort_indices()
        return cls(
            samples.source,
            samples.ids,
            classes,
            labels,
            hierarchy,
            samples.features,
            samples.feature_names,
            samples.files,
        )

    def __len__(self) -> int:
        return len(self.ids)

    def most_specific(self) -> sparse.csr_array:
        """Of labels that are closed among the classes, those with no label below them."""
        if self.hierarchy is None:
            return self.labels
        nodes = self.hierarchy.indices(self.classes)
        return _most_specific(self.labels, self.hierarchy.closure[nodes][:, nodes])

    def take(self, rows: Sequence[int] | np.ndarray) -> 'Labelled':
        """The given samples."""
        rows = np.asarray(rows, np.int64)
        return replace(
            self,
            ids=[self.ids[row] for row in rows],
            labels=self.labels[rows],
            features=None if self.features is None else self.features[rows],
            files=None if self.files is None else [self.files[row] for row in rows],
        )

    def over(self, hierarchy: Hierarchy, nodes: Sequence[int] | None = None) -> 'Labelled':
        """With a column for each node of ``hierarchy``, closed under ancestors; ``nodes`` are the classes' own."""
        nodes = hierarchy.indices(self.classes, f'the classes of {self.source}') if nodes is None else nodes
        labels = hierarchy.close(self.labels @ index_rows([[node] for node in nodes], len(hierarchy)))
        return replace(self, classes=hierarchy.names, labels=labels, hierarchy=hierarchy)

    def split(self, part: str | None, val_share: float = 0.1, test_share: float = 0.0, seed: int = 0) -> 'Labelled':
        """The ``'train'``, ``'val'`` or ``'test'`` part of a seeded random split; None is everything."""
        if part is None:
            return self
        if part not in ('train', 'val', 'test') or min(val_share, test_share) < 0 or val_share + test_share >= 1:
            raise HclError(
                f"{self.source}: split must be 'train', 'val' or 'test', with shares that add up to under 1."
            )
        # The legacy generator's stream is frozen, so a split stays the same under any numpy.
        order = np.random.RandomState(seed).permutation(len(self))
        test, val = (max(1, round(share * len(self))) if share else 0 for share in (test_share, val_share))
        rows = {'test': order[:test], 'val': order[test : test + val], 'train': order[test + val :]}[part]
        if not len(rows):
            raise HclError(f'{self.source}: the {part} part of its {len(self)} samples is empty. Change the shares.')
        return self.take(np.sort(rows))

    def with_wrong_leaves(self, share: float, seed: int = 0) -> 'Labelled':
        """Label noise: a share of the samples get one leaf that they did not have, in place of their labels."""
        hierarchy = self.hierarchy or Hierarchy.flat(self.classes)
        data, random = self.over(hierarchy), np.random.RandomState(seed)
        rows = np.split(data.labels.indices, data.labels.indptr[1:-1])
        for row in random.permutation(len(self))[: round(share * len(self))]:
            wrong = np.setdiff1d(hierarchy.leaves, rows[row])
            rows[row] = random.choice(wrong, 1) if len(wrong) else rows[row]
        return replace(data, labels=hierarchy.close(index_rows(rows, len(hierarchy))), hierarchy=self.hierarchy)  # type: ignore[arg-type]


def _most_specific(labels: sparse.csr_array, closure: sparse.csr_array) -> sparse.csr_array:
    """Of closed labels, those with no label below them."""
    return sparse.csr_array((labels.astype(np.int32) @ closure.astype(np.int32)) == 1)
