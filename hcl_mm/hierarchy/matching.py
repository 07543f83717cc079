"""Finding nodes by name."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from functools import cached_property

from rapidfuzz import process, utils

from hcl_mm.errors import HclError, listing, quote

_SHOWN = 8


def loose(name: str) -> str:
    """A name without its case or curly apostrophes, and with spaces, underscores and hyphens made alike.

    Args:
        name: A name or a path. A path's separators all become ``/``.
    """
    name = unicodedata.normalize('NFKC', name).replace('’', "'").casefold().strip()
    name = re.sub(r'\s*(?:[/\\]|\s>\s)\s*', '/', name)
    name = re.sub(r'^(\d+)\.0$', r'\1', name)  # pandas saves the id 3 as 3.0
    return re.sub(r'[\s_-]+', ' ', name)


class NameMatcher:
    """Matches a name as it is, as a short name or an alias, then any of them spelled loosely, then as a path.

    Args:
        names: The nodes' full names.
        labels: Their short names.
        aliases: For each node, its other names; may be empty.
        parents: For each node, the positions of its parents. Without them no path is followed.
    """

    def __init__(
        self,
        names: Sequence[str],
        labels: Sequence[str],
        source: str,
        aliases: Sequence[Sequence[str]] = (),
        parents: Sequence[Sequence[int]] = (),
    ) -> None:
        self.names = names
        self.labels = labels
        self.source = source
        self.aliases = aliases
        self.parents = parents
        self.exact = {name: node for node, name in enumerate(names)}

    def match(self, names: Iterable[str], place: str = '', hint: str = '') -> list[int]:
        """Each name's node. Raises one error for all the names that match none or several.

        Args:
            place: Where the names came from, for the error.
            hint: What the error tells the user to do, in place of the usual advice.
        """
        matches = [(name, self.candidates(name)) for name in names]
        unmatched = {name: nodes for name, nodes in matches if len(nodes) != 1}
        if not unmatched:
            return [nodes[0] for _, nodes in matches]
        problems = [self._problem(name, nodes) for name, nodes in list(unmatched.items())[:_SHOWN]]
        if len(unmatched) > _SHOWN:
            problems.append(f'and {len(unmatched) - _SHOWN} more: {listing(list(unmatched)[_SHOWN:], 20)}')
        hint = hint or 'Correct the name, give its full path, or add the class.'
        separator = ' ' if len(unmatched) == 1 else '\n  '
        raise HclError(f'{place or self.source}:{separator}{separator.join(problems)}.{separator}{hint}')

    def candidates(self, name: str) -> list[int]:
        """The nodes that a name could mean.

        Args:
            name: A name, short name, alias or path.
        """
        if name in self.exact:
            return [self.exact[name]]
        nodes = self._short.get(name) or self._aliases.get(name)
        if nodes:
            return nodes
        key = loose(name)
        return self._loose_full.get(key) or self._loosely(key) or self._by_path(key.split('/'))

    def spellings(self) -> set[str]:
        """What matches one node exactly."""
        return {*self.names, *(name for name, nodes in (self._aliases | self._short).items() if len(nodes) == 1)}

    def nearest(self, name: str) -> list[str]:
        """A few names that are spelled like this one.

        Args:
            name: The name that did not match. One with a ``/`` is compared with the full names.
        """
        pool = self.names if '/' in name else self.labels
        near = process.extract(name, pool, limit=3, score_cutoff=60, processor=utils.default_process)
        return list(dict.fromkeys(match[0] for match in near))

    def _loosely(self, key: str) -> list[int]:
        return self._loose_short.get(key) or self._loose_aliases.get(key) or []

    def _by_path(self, parts: list[str]) -> list[int]:
        """The nodes below these short names, also where nodes are known by their ids."""
        if not self.parents or len(parts) < 2:
            return []
        nodes = self._loosely(parts[0])
        for part in parts[1:]:
            if not nodes:
                break
            parents = set(nodes)
            nodes = [node for node in self._loosely(part) if not parents.isdisjoint(self.parents[node])]
        return nodes

    def _problem(self, name: str, nodes: list[int]) -> str:
        if nodes:
            return f'{quote(name)} is ambiguous: it could be {listing((self.names[node] for node in nodes), 4)}'
        problem = f'{quote(name)} is not in {self.source}'
        nearest = self.nearest(name)
        if nearest:
            problem += f' (nearest: {listing(nearest)})'
        return problem

    @cached_property
    def _short(self) -> dict[str, list[int]]:
        return _group(zip(self.labels), str)

    @cached_property
    def _aliases(self) -> dict[str, list[int]]:
        return _group(self.aliases, str)

    @cached_property
    def _loose_full(self) -> dict[str, list[int]]:
        return _group(zip(self.names), loose)

    @cached_property
    def _loose_short(self) -> dict[str, list[int]]:
        return _group(zip(self.labels), loose)

    @cached_property
    def _loose_aliases(self) -> dict[str, list[int]]:
        return _group(self.aliases, loose)


def _group(names: Iterable[Sequence[str]], key: Callable[[str], str]) -> dict[str, list[int]]:
    """The nodes for each key of their names."""
    groups = defaultdict(list)
    for node, node_names in enumerate(names):
        for spelling in set(map(key, node_names)):
            groups[spelling].append(node)
    return dict(groups)
