"""Samples with their label names turned into a sparse matrix over known classes."""

import hashlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from hcl_mm.errors import HclError, listing, quote
from hcl_mm.formats.annotated import Annotations
from hcl_mm.hierarchy.hierarchy import Hierarchy, index_rows
from hcl_mm.samples.item import Item, as_items
from hcl_mm.samples.splitting import fair_parts, random_parts

# A label at an inner node is a class of its own, so that nothing below it is true; or it leaves unknown what is below
# it; or that, and a sample with anything unknown is skipped.
INNER_LABELS = ('class', 'unknown', 'skip')


@dataclass(frozen=True)
class SampleTable:
    """A data set in memory.

    Attributes:
        source: The file or folder, for messages.
        ids: A name for each sample.
        classes: The columns of ``labels``.
        labels: Sparse ``(N, classes)`` booleans.
        hierarchy: A hierarchy that holds the classes, if there is one.
        features: ``(N, D)``, dense or sparse, if the samples are rows of numbers.
        feature_names: Their columns' names, where known.
        items: Each sample's image, box or clip, if they are pictures.
        unknown: Like ``labels``: the classes that are neither true nor false, if there are any.
        groups: Each sample's patient, camera or source, if the data names them.
        single_label: Whether just one class is true of a sample: its label, or else one of its unknown classes.
        origin: For a part of a data set: a digest of the whole one's ids.
        contents: Each sample's digest, where its file is only a copy of it in another form.
    """

    source: str
    ids: list[str]
    classes: tuple[str, ...]
    labels: sparse.csr_array
    hierarchy: Hierarchy | None = None
    features: Any = None
    feature_names: tuple[str, ...] | None = None
    items: list[Item] | None = None
    unknown: sparse.csr_array | None = None
    groups: list[str | None] | None = None
    single_label: bool = False
    origin: str | None = None
    contents: np.ndarray | None = None

    @classmethod
    def from_annotations(
        cls,
        annotations: Annotations,
        hierarchy: Hierarchy | None = None,
        classes: Sequence[str] | None = None,
        single_label: bool = False,
        inner_labels: str = 'class',
    ) -> 'SampleTable':
        """Match each label to a class.

        Args:
            annotations: What a reader returned.
            hierarchy: Replaces the file's own.
            classes: The class order. By default it is the file's, or else all the hierarchy's nodes (its leaves, for
                ``single_label``), or else the sorted labels.
            single_label: Keep each sample's one most specific label, where otherwise its ancestors are added.
            inner_labels: What a label at an inner node says: one of :data:`INNER_LABELS`.
        """
        if hierarchy is None and annotations.taxonomy is not None:
            hierarchy = Hierarchy.from_taxonomy(annotations.taxonomy)
        has_unknown = any(annotations.unknown or ())
        first_rows: dict[str, int] = {}
        for rows in (annotations.labels, annotations.unknown or ()):
            first_rows |= {name: row for row, names in reversed(list(enumerate(rows))) for name in names}
        wants_lowest = classes is None and single_label and inner_labels != 'class'
        classes = classes or annotations.classes
        if classes is None and hierarchy is not None:
            classes = [hierarchy.names[leaf] for leaf in hierarchy.leaves] if single_label else hierarchy.names
        classes = tuple(classes or sorted(first_rows))
        if not classes:
            raise HclError(f'{annotations.source}: no sample has a label. Check the file.')
        tree = hierarchy or Hierarchy.flat(classes)
        unmatched = [row for name, row in first_rows.items() if not tree.has(name)]
        nodes = dict(zip(first_rows, tree.indices(first_rows, annotations.place(min(unmatched, default=0)))))

        def as_matrix(rows: list[list[str]]) -> sparse.csr_array:
            return index_rows([[nodes[name] for name in names] for names in rows], len(tree))

        samples = cls(
            source=annotations.source,
            ids=annotations.ids,
            classes=tree.names,
            labels=as_matrix(annotations.labels),
            hierarchy=hierarchy,
            features=annotations.features,
            feature_names=annotations.feature_names,
            items=None if annotations.files is None else as_items(annotations.files),
            unknown=as_matrix(annotations.unknown or []) if has_unknown else None,
            groups=annotations.groups,
        )
        if wants_lowest:
            classes = lowest(classes, tree)
        return samples.fitted(classes, single_label, inner_labels, annotations.place)

    def fitted(
        self, classes: Sequence[str], single_label: bool, inner_labels: str, place: Callable[[int], str] | None = None
    ) -> 'SampleTable':
        """With a column for each of ``classes``. With one label a sample, those without any are left out.

        Args:
            classes: As for :meth:`from_annotations`.
            single_label: The same.
            inner_labels: The same.
            place: Gives the start of a message about a row.
        """
        if inner_labels not in INNER_LABELS:
            raise HclError(f'inner_labels={inner_labels!r} must be one of {listing(INNER_LABELS)}.')
        if single_label and len(rows := self._labelled_rows()) < len(self):
            row_place = place and (lambda row: place(rows[row]))
            return self.labelled().fitted(classes, single_label, inner_labels, row_place)
        tree = self.hierarchy or Hierarchy.flat(self._with(classes))
        nodes = self.over(tree)
        columns = tree.indices(classes, f'the classes of {self.source}')
        ends = nodes.most_specific()
        to_nodes = index_rows([[column] for column in columns], len(tree))
        unknown = sparse.csr_array(ends.shape, dtype=bool) if nodes.unknown is None else nodes.unknown
        if inner_labels != 'class':
            unknown = (unknown + ends @ tree.closure.T) > nodes.labels
        labels = nodes.labels[:, columns]
        unknown = sparse.csr_array(unknown)[:, columns]

        def refuse(rows: np.ndarray, problem: str) -> None:
            for row in rows[:1].tolist():
                names = [tree.names[end] for end in ends[[row]].indices]
                start = place(row) if place else f'{self.source}, sample {quote(self.ids[row])}'
                facts = dict(id=quote(self.ids[row]), names=listing(names), count=len(names))
                raise HclError(f'{start}: {problem.format(**facts)}')

        # A label that is no class is fine only as the ancestor of one that is true or unknown.
        refuse(
            (ends > tree.close((labels + unknown) @ to_nodes)).nonzero()[0],
            f'{{names}} is not among the {len(classes)} classes. Add it to classes=, or correct the label; or, if it '
            "stands for any of the classes below it, set inner_labels='unknown'.",
        )
        if single_label:  # a label that is one of the classes is that class, whatever is below it
            labels = sparse.csr_array(ends[:, columns])
            refuse(
                np.flatnonzero((np.diff(ends.indptr) > 1) | (np.diff((labels + unknown).indptr) == 0)),
                '{id} has {count} labels, where one is needed. Mend it, or set multi_label=True for a sigmoid head.',
            )
            unknown = sparse.csr_array(unknown.multiply((np.diff(labels.indptr) == 0)[:, None]) > 0)
        labels.sort_indices()
        kept = unknown if unknown.count_nonzero() else None
        return replace(self, classes=tuple(classes), labels=labels, unknown=kept, single_label=single_label)

    def _with(self, classes: Sequence[str]) -> list[str]:
        present = Hierarchy.flat(self.classes)
        return [*self.classes, *(name for name in classes if not present.has(name))]

    @cached_property
    def files(self) -> list[str] | None:
        """Each item's file, where all have one."""
        files = [item.file for item in self.items or () if item.file]
        return files if self.items is not None and len(files) == len(self) else None

    def __len__(self) -> int:
        return len(self.ids)

    def labelled(self) -> 'SampleTable':
        """The samples that have a label, of any depth."""
        rows = self._labelled_rows()
        if not len(rows):
            raise HclError(f'{self.source}: no sample has a label. Check the file.')
        return self if len(rows) == len(self) else replace(self.take(rows), origin=self.origin)

    def _labelled_rows(self) -> np.ndarray:
        is_labelled = np.diff(self.labels.indptr) > 0
        if self.unknown is not None:
            unknown_counts = np.diff(self.unknown.indptr)
            is_labelled |= (unknown_counts > 0) & (self.single_label | (unknown_counts < len(self.classes)))
        return np.flatnonzero(is_labelled)

    def most_specific(self) -> sparse.csr_array:
        """Of labels that are closed among the classes, those with no label below them."""
        if self.hierarchy is None:
            return self.labels
        nodes = self.hierarchy.indices(self.classes)
        closure = self.hierarchy.closure[nodes][:, nodes]
        return sparse.csr_array(self.labels.astype(np.int32) @ closure.astype(np.int32) == 1)

    def counts(self) -> np.ndarray:
        """Samples a class. One whose single label is unknown counts as equal parts of those that it could be."""
        counts = self.labels.sum(axis=0).astype(float)
        if self.single_label and self.unknown is not None:
            counts += self.unknown.T @ (1 / np.maximum(self.unknown.sum(axis=1), 1))
        return counts

    def targets(self, rows: np.ndarray | list[int]) -> np.ndarray:
        """Dense ``(rows, classes)`` float32: 1, 0, and NaN for unknown.

        Args:
            rows: The samples' positions.
        """
        targets = self.labels[rows].toarray().astype(np.float32)
        return targets if self.unknown is None else np.where(self.unknown[rows].toarray(), np.float32('nan'), targets)

    def whole_digest(self) -> str:
        """The same for all the parts of one data set, under whatever name its file goes."""
        return self.origin or hashlib.sha256(ascii(self.ids).encode()).hexdigest()

    def take(self, rows: Sequence[int] | np.ndarray) -> 'SampleTable':
        """Some of the samples.

        Args:
            rows: Their positions.
        """
        rows = np.asarray(rows, np.int64)
        return replace(
            self,
            ids=[self.ids[row] for row in rows],
            labels=self.labels[rows],
            features=None if self.features is None else self.features[rows],
            items=None if self.items is None else [self.items[row] for row in rows],
            unknown=None if self.unknown is None or not self.unknown[rows].nnz else self.unknown[rows],
            groups=None if self.groups is None else [self.groups[row] for row in rows],
            origin=self.whole_digest(),
            contents=None if self.contents is None else self.contents[rows],
        )

    def followed_by(self, other: 'SampleTable') -> 'SampleTable':
        """These samples, and then some others.

        Args:
            other: Of the same kind, over the same classes.
        """
        both = (self, other)
        unknown = None
        if self.unknown is not None or other.unknown is not None:
            blocks = [part.labels > part.labels if part.unknown is None else part.unknown for part in both]
            unknown = sparse.csr_array(sparse.vstack(blocks))
        features = None
        if sparse.issparse(self.features):
            features = sparse.csr_array(sparse.vstack([self.features, other.features]))
        elif self.features is not None:
            features = np.concatenate([self.features, other.features])
        groups = None
        if self.groups or other.groups:
            groups = [group for part in both for group in part.groups or [None] * len(part)]
        return replace(
            self,
            ids=self.ids + other.ids,
            labels=sparse.csr_array(sparse.vstack([self.labels, other.labels])),
            features=features,
            items=self.items and self.items + (other.items or []),
            unknown=unknown,
            groups=groups,
            contents=None,
        )

    def repeated(self, times: int) -> 'SampleTable':
        """Each sample several times.

        Args:
            times: How often.
        """
        return self if times == 1 else replace(self.take(np.tile(np.arange(len(self)), times)), origin=self.origin)

    def known(self) -> 'SampleTable':
        """The samples of which nothing is unknown."""
        rows = np.arange(len(self)) if self.unknown is None else np.flatnonzero(np.diff(self.unknown.indptr) == 0)
        if not len(rows):
            raise HclError(f"{self.source}: no sample is labelled in full. Label some, or set inner_labels='unknown'.")
        return self.take(rows) if len(rows) < len(self) else self

    def over(self, hierarchy: Hierarchy, nodes: Sequence[int] | None = None) -> 'SampleTable':
        """With a column for each node of ``hierarchy``, closed under ancestors.

        Args:
            hierarchy: It holds the classes.
            nodes: The node of each class; by default found by name.
        """
        nodes = hierarchy.indices(self.classes, f'the classes of {self.source}') if nodes is None else nodes
        to_nodes = index_rows([[node] for node in nodes], len(hierarchy))
        labels = hierarchy.close(self.labels @ to_nodes)
        unknown = None
        if self.unknown is not None:
            under = sparse.csr_array(self.unknown.astype(np.int32) @ (to_nodes @ hierarchy.closure).astype(np.int32))
            if self.single_label:  # a node above all that a sample could be is true
                certain = under.copy()
                certain.data = under.data == np.repeat(self.unknown.sum(axis=1), np.diff(under.indptr))
                labels = hierarchy.close(labels + certain)
            unknown = sparse.csr_array((under > 0) > labels)
        return replace(
            self, classes=hierarchy.names, labels=labels, hierarchy=hierarchy, unknown=unknown, single_label=False
        )

    def split(
        self, part: str | None, val_share: float = 0.1, test_share: float = 0.0, seed: int = 0, stratify: bool = False
    ) -> 'SampleTable':
        """The ``'train'``, ``'val'`` or ``'test'`` part of a seeded split; None is everything.

        With ``stratify``, and always where there are groups, the split is :func:`fair_parts`.

        Args:
            part: The part to take.
            val_share: The share of the ``'val'`` part.
            test_share: The share of the ``'test'`` part.
            seed: Of the split.
            stratify: Keep each class's share in every part.
        """
        if part is None:
            return self
        if part not in ('train', 'val', 'test') or min(val_share, test_share) < 0 or val_share + test_share >= 1:
            raise HclError(
                f"{self.source}: split must be 'train', 'val' or 'test', with shares that add up to under 1."
            )
        if stratify or self.groups is not None:
            groups = self.groups and [group or f'only {name}' for group, name in zip(self.groups, self.ids)]
            parts = fair_parts(self.most_specific(), groups, (test_share, val_share), seed)
        else:
            parts = random_parts(len(self), (test_share, val_share), seed)
        if not len(rows := parts[('test', 'val', 'train').index(part)]):
            raise HclError(
                f'{self.source}: the {part} part of its {len(self)} samples is empty. Change the shares, or add samples'
                f'{" of more groups" if self.groups else ""}.'
            )
        return self.take(np.sort(rows))

    def with_wrong_leaves(self, share: float, seed: int = 0) -> 'SampleTable':
        """Label noise: a share of the samples get one leaf that they did not have, in place of their labels.

        Args:
            share: From 0 to 1.
            seed: Chooses the samples and the leaves.
        """
        if self.unknown is not None:
            raise HclError(f'{self.source}: label_noise needs labels that are all known. Remove it.')
        hierarchy = self.hierarchy or Hierarchy.flat(self.classes)
        data = self.over(hierarchy)
        random = np.random.RandomState(seed)
        rows = np.split(data.labels.indices, data.labels.indptr[1:-1])
        for row in random.permutation(len(self))[: round(share * len(self))]:
            wrong = np.setdiff1d(hierarchy.leaves, rows[row])
            rows[row] = random.choice(wrong, 1) if len(wrong) else rows[row]
        noisy = replace(data, labels=hierarchy.close(index_rows(rows, len(hierarchy))), hierarchy=self.hierarchy)  # type: ignore[arg-type]
        return noisy.fitted(self.classes, True, 'class') if self.single_label else noisy


def lowest(classes: Sequence[str], hierarchy: Hierarchy) -> tuple[str, ...]:
    """The classes that have no other below them.

    Args:
        classes: Names of nodes.
        hierarchy: It holds them.
    """
    nodes = hierarchy.indices(classes)
    return tuple(
        name for name, count in zip(classes, hierarchy.closure[sorted(set(nodes))].sum(axis=0)[nodes]) if count == 1
    )


def check_alike(first: SampleTable, second: SampleTable) -> None:
    """Refuse two parts of a data set whose hierarchies or feature columns differ.

    Args:
        first: The training data.
        second: Another part.
    """
    if first.hierarchy and second.hierarchy and (different := first.hierarchy.differences(second.hierarchy)):
        raise HclError(
            f'{second.source}: its hierarchy differs from that of {first.source}, at {listing(different)}. '
            'Give both files the same one.'
        )
    if first.features is not None and second.features is not None:
        names = first.feature_names, second.feature_names
        if first.features.shape[1] != second.features.shape[1] or (all(names) and names[0] != names[1]):
            raise HclError(
                f'{second.source}: its features are not those of {first.source}. Give both the same columns.'
            )
