"""The hierarchy: an immutable tree, forest or DAG of classes under an implicit root."""

from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from itertools import chain
from pathlib import Path
from typing import Any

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
        above = tuple(tuple(dict.fromkeys(map(int, own))) for own in parents)
        below: list[list[int]] = [[] for _ in names]
        for node, own in enumerate(above):
            for parent in own:
                below[parent].append(node)
        vars(self).update(names=tuple(names), labels=tuple(labels or names), source=source, _derived=_Derived())
        vars(self).update(parents=above, children=tuple(map(tuple, below)), ranks=tuple(ranks))
        vars(self).update(aliases=tuple(map(tuple, aliases)) if any(aliases) else ())
        vars(self).update(zip(('depths', 'heights'), self._measure()))

    @classmethod
    def from_file(
        cls, path: str | Path, encoding: str | None = None, reading: Mapping[str, Any] | None = None
    ) -> 'Hierarchy':
        """Read a taxonomy in any layout of ``docs/files.md``.

        Args:
            path: The file.
            encoding: Its encoding, where that is not told right from its bytes.
            reading: Overrules how it is read, as the flags of ``hcl-mm hierarchy show`` do: ``{'language': 'de'}``.
        """
        with text_encoding(encoding):
            return cls.from_taxonomy(read_taxonomy(path, TaxonomyLayout.of(reading)))

    @classmethod
    def from_edges(cls, edges: Iterable[tuple[str, str]]) -> 'Hierarchy':
        """From ``(parent, child)`` names. A sole top node is the root."""
        return cls.from_taxonomy(Taxonomy.from_edges(edges, 'the edge list'))

    @classmethod
    def from_paths(cls, paths: Iterable[str | Sequence[str]]) -> 'Hierarchy':
        """From paths such as ``'animal/dog'`` or ``('animal', 'dog')``."""
        taxonomy = Taxonomy('the path list')
        for path in paths:
            taxonomy.add_path(path.split('/') if isinstance(path, str) else path)
        return cls.from_taxonomy(taxonomy)

    @classmethod
    def flat(cls, names: Sequence[str]) -> 'Hierarchy':
        """Classes with no parents."""
        return cls(names, [()] * len(names), source='the class list')

    @classmethod
    def from_taxonomy(cls, taxonomy: Taxonomy) -> 'Hierarchy':
        """From what a reader returned."""
        position = {name: node for node, name in enumerate(taxonomy.parents)}
        parents = [[position[parent] for parent in own] for own in taxonomy.parents.values()]
        labels = [taxonomy.labels.get(name, name) for name in position]
        ranks = [taxonomy.ranks[name] for name in position] if taxonomy.ranks.keys() >= position.keys() else []
        aliases = [taxonomy.aliases.get(name, ()) for name in position] if taxonomy.aliases else []
        return cls(list(position), parents, labels, taxonomy.source, ranks, aliases)

    @classmethod
    def from_dict(cls, record: Mapping[str, Any], source: str = 'the stored hierarchy') -> 'Hierarchy':
        """The reverse of :meth:`to_dict`."""
        try:
            more = record.get('ranks', ()), record.get('aliases', ())
            return cls(record['names'], record['parents'], record.get('labels'), source, *more)
        except (KeyError, TypeError):
            raise HclError(f'{source}: needs the lists "names" and "parents", as Hierarchy.to_dict gives.') from None

    def to_dict(self) -> dict[str, Any]:
        """Plain data, as checkpoints hold it."""
        nodes = {'names': list(self.names), 'parents': [list(own) for own in self.parents], 'labels': list(self.labels)}
        more = {'ranks': list(self.ranks), 'aliases': list(map(list, self.aliases))}
        return nodes | {key: own for key, own in more.items() if own}

    def to_file(self, path: str | Path) -> None:
        """Write a CSV edge list that :meth:`from_file` reads back with the same nodes and parents."""
        root = 'root'
        while root in self.names:
            root = f'_{root}'
        width = 2 if self.labels == self.names else 3
        rows = [
            (parent, self.names[node], self.labels[node])[:width]
            for node in self.top_down.tolist()
            for parent in [self.names[parent] for parent in self.parents[node]] or [root]
        ]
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
        return all(len(own) <= 1 for own in self.parents)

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
            own = self.parents[node]
            above = rows[own[0]] if len(own) == 1 else tuple({a for parent in own for a in rows[parent]})
            rows[node] = (*above, node)
            total += len(above) + 1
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
        """Whether :meth:`index` finds one node for this name."""
        return len(self._matcher.candidates(name)) == 1

    def index(self, name: str, place: str = '') -> int:
        """The position of the node with this name, or with this short name, alias or path if only one has it."""
        return self._matcher.match([name], place)[0]

    def indices(self, names: Iterable[str], place: str = '', hint: str = '') -> list[int]:
        """As :meth:`index`; one error lists all the names that match no node, or several."""
        return self._matcher.match(names, place, hint)

    def nearest(self, name: str) -> list[str]:
        """For a name that is not one node's: the nodes that it could mean, or else names that are spelled like it."""
        return [self.names[node] for node in self._matcher.candidates(name)] or self._matcher.nearest(name)

    def path(self, node: int) -> tuple[str, ...]:
        """The short names from the top down to a node; in a DAG, along its longest way."""
        nodes = [node]
        while own := self.parents[nodes[-1]]:
            nodes.append(max(own, key=self.depths.__getitem__))
        return tuple(self.labels[step] for step in reversed(nodes))

    def close(self, labels: sparse.csr_array) -> sparse.csr_array:
        """Sparse ``(N, C)`` labels with their ancestors added."""
        closed = sparse.csr_array(labels.astype(bool) @ self.closure)
        closed.sort_indices()
        return closed

    def subset(self, nodes: Sequence[int]) -> 'Hierarchy':
        """The given nodes in the given order, with the edges among them."""
        position = {int(node): new for new, node in enumerate(nodes)}
        parents = [[position[parent] for parent in self.parents[node] if parent in position] for node in position]
        names, labels, ranks = ([own[n] for n in position if own] for own in (self.names, self.labels, self.ranks))
        aliases = [self.aliases[n] for n in position if self.aliases]
        return Hierarchy(names, parents, labels, self.source, ranks, aliases)

    def differences(self, other: 'Hierarchy') -> list[str]:
        """The nodes that only one of the two has, or whose parents differ. Class order does not count."""
        mine, theirs = (
            {name: {h.names[parent] for parent in own} for name, own in zip(h.names, h.parents)} for h in (self, other)
        )
        return [name for name in {**mine, **theirs} if mine.get(name) != theirs.get(name)]

    def _measure(self) -> tuple[np.ndarray, np.ndarray]:
        waiting = [len(own) for own in self.parents]
        order = [node for node, count in enumerate(waiting) if not count]
        depths, heights = [1] * len(self), [0] * len(self)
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
        return ' -> '.join(quote(self.names[step]) for step in cycle[:12]) + (' -> ...' if len(cycle) > 12 else '')


class _Derived:
    """Holds whatever is set on it."""


HierarchyLike = Hierarchy | str | Path | Mapping[str, Any]


def as_hierarchy(value: HierarchyLike) -> Hierarchy:
    """What a config may give as ``hierarchy``: a file, ``dict(file=..., OPTION=...)``, stored data, or the object."""
    if isinstance(value, Hierarchy):
        return value
    if isinstance(value, Mapping) and 'file' in value:
        reading = dict(value)
        return Hierarchy.from_file(reading.pop('file'), reading.pop('encoding', None), reading)
    return Hierarchy.from_dict(value) if isinstance(value, Mapping) else Hierarchy.from_file(value)


def index_rows(rows: Sequence[Sequence[int]], width: int) -> sparse.csr_array:
    """Sparse booleans ``(len(rows), width)`` that mark the positions listed in each row."""
    starts = np.concatenate([[0], np.cumsum([len(row) for row in rows], dtype=np.int64)])
    columns = np.fromiter(chain.from_iterable(rows), np.int32, starts[-1])
    matrix = sparse.csr_array((np.ones(len(columns), bool), columns, starts), shape=(len(rows), width))
    matrix.sum_duplicates()
    return matrix


def _frozen(array: np.ndarray) -> np.ndarray:
    array.setflags(write=False)
    return array
