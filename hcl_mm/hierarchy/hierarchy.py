"""The hierarchy: an immutable tree, forest or DAG of classes under an implicit root."""

from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from itertools import chain
from pathlib import Path
from typing import Any, NotRequired, TypedDict, cast

import numpy as np
from scipy import sparse

from hcl_mm.errors import HclError, quote
from hcl_mm.formats.classes import check_unique
from hcl_mm.formats.taxonomy.reading import read_taxonomy
from hcl_mm.formats.taxonomy.taxonomy import Taxonomy, TaxonomyLayout
from hcl_mm.hierarchy.matching import NameMatcher
from hcl_mm.io import limits
from hcl_mm.io.atomic import write_csv
from hcl_mm.io.text import text_encoding
from hcl_mm.type_aliases import Keywords, ReadingOptions


class HierarchyRecord(TypedDict):
    """A hierarchy as checkpoints hold it. The keys are the arguments of :class:`Hierarchy`."""

    names: list[str]
    parents: list[list[int]]
    labels: list[str]
    ranks: NotRequired[list[str]]
    aliases: NotRequired[list[list[str]]]


class Hierarchy:
    """Classes and their parents. The root is implicit: it is no node, and has no logit, loss or score.

    Args:
        names: The nodes, in class order.
        parents: For each node, the positions of its parents.
        labels: Short names for display; the names themselves by default.
        source: The file that it came from, for messages.
        ranks: The name of each node's level, such as ``'family'``; empty if the levels have no names.
        aliases: For each node, what else a label may call it, such as its id; empty if none has any.

    Attributes:
        depths: ``(C,)`` the longest way up; top-level nodes have 1.
        heights: ``(C,)`` the longest way down; leaves have 0.

    Example:
        >>> tree = Hierarchy.from_edges([('root', 'animal'), ('animal', 'dog'), ('root', 'car')])
        >>> tree.names, tree.depth
        (('animal', 'dog', 'car'), 2)
    """

    names: tuple[str, ...]
    parents: tuple[tuple[int, ...], ...]
    labels: tuple[str, ...]
    children: tuple[tuple[int, ...], ...]
    depths: np.ndarray
    heights: np.ndarray
    source: str
    ranks: tuple[str, ...]
    aliases: tuple[tuple[str, ...], ...]
    _derived: '_Derived'  # index tensors that the functional layer keeps, by device

    def __init__(
        self,
        names: Sequence[str],
        parents: Sequence[Sequence[int]],
        labels: Sequence[str] | None = None,
        source: str = 'the hierarchy',
        ranks: Sequence[str] = (),
        aliases: Sequence[Sequence[str]] = (),
    ) -> None:
        if not names:
            raise HclError(f'{source}: holds no class. Add at least one.')
        check_unique(names, source)
        if len(parents) != len(names) or not all(0 <= p < len(names) for p in chain.from_iterable(parents)):
            raise HclError(f'{source}: needs a list of parents for each node, each a position among the names.')
        unique_parents = tuple(tuple(dict.fromkeys(map(int, node_parents))) for node_parents in parents)
        children: list[list[int]] = [[] for _ in names]
        for node, node_parents in enumerate(unique_parents):
            for parent in node_parents:
                children[parent].append(node)
        vars(self).update(  # __setattr__ refuses every change
            names=tuple(names),
            labels=tuple(labels or names),
            source=source,
            _derived=_Derived(),
            parents=unique_parents,
            children=tuple(map(tuple, children)),
            ranks=tuple(ranks),
            aliases=tuple(map(tuple, aliases)) if any(aliases) else (),
        )
        depths, heights = self._measure()
        vars(self).update(depths=depths, heights=heights)

    @classmethod
    def from_file(
        cls, path: str | Path, encoding: str | None = None, reading: ReadingOptions | None = None
    ) -> 'Hierarchy':
        """Read a taxonomy in any layout of ``docs/taxonomies.md``.

        Args:
            path: The file.
            encoding: Its encoding, where that is not told right from its bytes.
            reading: Overrules how it is read, as the flags of ``hcl-mm hierarchy show`` do: ``{'language': 'de'}``.
        """
        with text_encoding(encoding):
            return cls.from_taxonomy(read_taxonomy(path, TaxonomyLayout.of(reading)))

    @classmethod
    def from_edges(cls, edges: Iterable[tuple[str, str]]) -> 'Hierarchy':
        """From an edge list. A sole top node is the root.

        Args:
            edges: ``(parent, child)`` names.
        """
        return cls.from_taxonomy(Taxonomy.from_edges(edges, 'the edge list'))

    @classmethod
    def from_paths(cls, paths: Iterable[str | Sequence[str]]) -> 'Hierarchy':
        """From each class's path.

        Args:
            paths: Such as ``'animal/dog'`` or ``('animal', 'dog')``.
        """
        taxonomy = Taxonomy('the path list')
        for path in paths:
            taxonomy.add_path(path.split('/') if isinstance(path, str) else path)
        return cls.from_taxonomy(taxonomy)

    @classmethod
    def flat(cls, names: Sequence[str]) -> 'Hierarchy':
        """Classes with no parents.

        Args:
            names: The classes, in order.
        """
        return cls(names, [()] * len(names), source='the class list')

    @classmethod
    def from_taxonomy(cls, taxonomy: Taxonomy) -> 'Hierarchy':
        """From what a reader returned.

        Args:
            taxonomy: The nodes by name, with their parents.
        """
        position = {name: node for node, name in enumerate(taxonomy.parents)}
        parents = [[position[parent] for parent in parent_names] for parent_names in taxonomy.parents.values()]
        labels = [taxonomy.labels.get(name, name) for name in position]
        ranks = [taxonomy.ranks[name] for name in position] if taxonomy.ranks.keys() >= position.keys() else []
        aliases = [taxonomy.aliases.get(name, ()) for name in position] if taxonomy.aliases else []
        return cls(list(position), parents, labels, taxonomy.source, ranks, aliases)

    @classmethod
    def from_dict(cls, record: HierarchyRecord, source: str = 'the stored hierarchy') -> 'Hierarchy':
        """The reverse of :meth:`to_dict`.

        Args:
            record: A :class:`HierarchyRecord`. Only ``names`` and ``parents`` are needed.
            source: Where it came from, for messages.
        """
        try:
            ranks = record.get('ranks', ())
            aliases = record.get('aliases', ())
            return cls(record['names'], record['parents'], record.get('labels'), source, ranks, aliases)
        except (KeyError, TypeError):
            raise HclError(f'{source}: needs the lists "names" and "parents", as Hierarchy.to_dict gives.') from None

    def to_dict(self) -> HierarchyRecord:
        """Plain data, as checkpoints hold it."""
        record: HierarchyRecord = {
            'names': list(self.names),
            'parents': [list(parents) for parents in self.parents],
            'labels': list(self.labels),
        }
        if self.ranks:
            record['ranks'] = list(self.ranks)
        if self.aliases:
            record['aliases'] = [list(aliases) for aliases in self.aliases]
        return record

    def to_file(self, path: str | Path) -> None:
        """Write a CSV edge list that :meth:`from_file` reads back with the same nodes and parents.

        Args:
            path: The file to write.
        """
        root = 'root'
        while root in self.names:
            root = f'_{root}'
        width = 2 if self.labels == self.names else 3
        rows = []
        for node in self.top_down.tolist():
            parent_names = [self.names[parent] for parent in self.parents[node]]
            for parent_name in parent_names or [root]:
                rows.append((parent_name, self.names[node], self.labels[node])[:width])
        write_csv(path, [('parent', 'child', 'label')[:width], *rows])

    def __setattr__(self, name: str, value: object) -> None:
        raise AttributeError('A Hierarchy cannot be changed.')

    def __len__(self) -> int:
        return len(self.names)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Hierarchy) and (self.names, self.parents) == (other.names, other.parents)

    def __hash__(self) -> int:
        return hash(self.names)

    def __repr__(self) -> str:
        return f'Hierarchy({len(self)} nodes, depth {self.depth}, {"tree" if self.is_tree else "DAG"})'

    def __deepcopy__(self, memo: dict) -> 'Hierarchy':
        return self

    def __reduce__(self) -> tuple:
        return Hierarchy, (self.names, self.parents, self.labels, self.source, self.ranks, self.aliases)

    @cached_property
    def depth(self) -> int:
        """The number of levels, which is also the root's height."""
        return int(self.depths.max())

    @cached_property
    def is_tree(self) -> bool:
        """Whether no node has several parents."""
        return all(len(parents) <= 1 for parents in self.parents)

    @cached_property
    def leaves(self) -> np.ndarray:
        """The positions of the nodes without children."""
        return _frozen(np.flatnonzero(self.heights == 0))

    @cached_property
    def top_down(self) -> np.ndarray:
        """All positions, shallower nodes first and then in class order: the order that breaks ties."""
        return _frozen(np.argsort(self.depths, kind='stable'))

    @cached_property
    def closure(self) -> sparse.csr_array:
        """Sparse ``(C, C)`` booleans: row ``j`` marks ``j`` and all its ancestors."""
        rows: list[Any] = [()] * len(self)
        total = 0
        for node in self.top_down.tolist():
            parents = self.parents[node]
            if len(parents) == 1:
                ancestors = rows[parents[0]]
            else:
                ancestors = tuple({ancestor for parent in parents for ancestor in rows[parent]})
            rows[node] = (*ancestors, node)
            total += len(ancestors) + 1
            if total > limits.MAX_ANCESTOR_PAIRS:
                raise HclError(f'{self.source}: has over {limits.MAX_ANCESTOR_PAIRS:,} ancestor pairs. Prune it.')
        return index_rows(rows, len(self))

    @cached_property
    def _matcher(self) -> NameMatcher:
        return NameMatcher(self.names, self.labels, self.source, self.aliases, self.parents)

    def spellings(self) -> set[str]:
        """The names, short names and aliases that mean one node, so that a reader of labels leaves them whole."""
        return self._matcher.spellings()

    def has(self, name: str) -> bool:
        """Whether :meth:`index` finds one node for this name.

        Args:
            name: A name, short name, alias or path.
        """
        return len(self._matcher.candidates(name)) == 1

    def index(self, name: str, place: str = '') -> int:
        """The position of the node with this name, or with this short name, alias or path if only one has it.

        Args:
            name: What to look up.
            place: Where the name came from, for the error.
        """
        return self._matcher.match([name], place)[0]

    def indices(self, names: Iterable[str], place: str = '', hint: str = '') -> list[int]:
        """As :meth:`index`; one error lists all the names that match no node, or several.

        Args:
            names: What to look up.
            place: Where the names came from, for the error.
            hint: What the error tells the user to do, in place of the usual advice.
        """
        return self._matcher.match(names, place, hint)

    def nearest(self, name: str) -> list[str]:
        """For a name that is not one node's: the nodes that it could mean, or else names that are spelled like it.

        Args:
            name: The name that did not match.
        """
        return [self.names[node] for node in self._matcher.candidates(name)] or self._matcher.nearest(name)

    def path(self, node: int) -> tuple[str, ...]:
        """The short names from the top down to a node; in a DAG, along its longest way.

        Args:
            node: The node's position.
        """
        nodes = [node]
        while self.parents[nodes[-1]]:
            deepest_parent = max(self.parents[nodes[-1]], key=self.depths.__getitem__)
            nodes.append(deepest_parent)
        return tuple(self.labels[step] for step in reversed(nodes))

    def close(self, labels: sparse.csr_array) -> sparse.csr_array:
        """The labels with their ancestors added, as sparse ``(N, C)`` booleans.

        Args:
            labels: Sparse ``(N, C)``.
        """
        closed = sparse.csr_array(labels.astype(bool) @ self.closure)
        closed.sort_indices()
        return closed

    def subset(self, nodes: Sequence[int]) -> 'Hierarchy':
        """The given nodes in the given order, with the edges among them.

        Args:
            nodes: The positions to keep.
        """
        position = {int(node): new for new, node in enumerate(nodes)}
        parents = [[position[parent] for parent in self.parents[node] if parent in position] for node in position]
        names = [self.names[node] for node in position]
        labels = [self.labels[node] for node in position]
        ranks = [self.ranks[node] for node in position] if self.ranks else []
        aliases = [self.aliases[node] for node in position] if self.aliases else []
        return Hierarchy(names, parents, labels, self.source, ranks, aliases)

    def differences(self, other: 'Hierarchy') -> list[str]:
        """The nodes that only one of the two has, or whose parents differ. Class order does not count.

        Args:
            other: The hierarchy to compare with.
        """
        parents = self._parent_names()
        other_parents = other._parent_names()
        return [name for name in parents | other_parents if parents.get(name) != other_parents.get(name)]

    def _parent_names(self) -> dict[str, set[str]]:
        return {name: {self.names[parent] for parent in parents} for name, parents in zip(self.names, self.parents)}

    def _measure(self) -> tuple[np.ndarray, np.ndarray]:
        """The depths and the heights. Refuses a cycle."""
        waiting = [len(parents) for parents in self.parents]
        order = [node for node, count in enumerate(waiting) if not count]
        depths = [1] * len(self)
        heights = [0] * len(self)
        for node in order:  # grows as children become ready
            for child in self.children[node]:
                depths[child] = max(depths[child], depths[node] + 1)
                waiting[child] -= 1
                if not waiting[child]:
                    order.append(child)
        if len(order) < len(self):
            raise HclError(f'{self.source}: has a cycle, {self._cycle(waiting)}. Remove one of these edges.')
        if max(depths) > limits.MAX_DEPTH:
            raise HclError(f'{self.source}: is over {limits.MAX_DEPTH:,} levels deep, the limit. Shorten it.')
        for node in reversed(order):
            for parent in self.parents[node]:
                heights[parent] = max(heights[parent], heights[node] + 1)
        return _frozen(np.array(depths)), _frozen(np.array(heights))

    def _cycle(self, waiting: list[int]) -> str:
        node = next(node for node, count in enumerate(waiting) if count)
        visited: dict[int, int] = {}
        while node not in visited:
            visited[node] = len(visited)
            node = next(parent for parent in self.parents[node] if waiting[parent])
        cycle = [node, *reversed(list(visited)[visited[node] :])]
        steps = [quote(self.names[step]) for step in cycle[:12]]
        if len(cycle) > 12:
            steps.append('...')
        return ' -> '.join(steps)


class _Derived:
    """Holds whatever is set on it."""


HierarchyLike = Hierarchy | str | Path | HierarchyRecord | ReadingOptions


def as_hierarchy(value: HierarchyLike) -> Hierarchy:
    """A hierarchy from what a config may give as ``hierarchy``.

    Args:
        value: A file, ``dict(file=..., OPTION=...)``, stored data, or the object.
    """
    if isinstance(value, Hierarchy):
        return value
    if isinstance(value, Mapping) and 'file' in value:
        reading: Keywords = dict(value)
        return Hierarchy.from_file(reading.pop('file'), reading.pop('encoding', None), reading)
    if isinstance(value, Mapping) and 'names' not in value:
        raise HclError("The hierarchy is a dict. Give a file, or Hierarchy.from_paths(['animal/dog', 'animal/cat']).")
    if isinstance(value, Mapping):
        return Hierarchy.from_dict(cast(HierarchyRecord, value))
    return Hierarchy.from_file(value)


def index_rows(rows: Sequence[Sequence[int]], width: int) -> sparse.csr_array:
    """Sparse booleans ``(len(rows), width)`` that mark the positions listed in each row.

    Args:
        rows: For each row, the columns to mark.
        width: The number of columns.
    """
    starts = np.concatenate([[0], np.cumsum([len(row) for row in rows], dtype=np.int64)])
    columns = np.fromiter(chain.from_iterable(rows), np.int32, starts[-1])
    matrix = sparse.csr_array((np.ones(len(columns), bool), columns, starts), shape=(len(rows), width))
    matrix.sum_duplicates()
    return matrix


def _frozen(array: np.ndarray) -> np.ndarray:
    array.setflags(write=False)
    return array
