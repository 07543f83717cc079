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
    """A name without its case, and with spaces, underscores and hyphens made alike."""
    name = re.sub(r'\s*(?:[/\\]|\s>\s)\s*', '/', unicodedata.normalize('NFKC', name).casefold().strip())
    return re.sub(r'[\s_-]+', ' ', re.sub(r'^(\d+)\.0$', r'\1', name))  # pandas saves the id 3 as 3.0


class NameMatcher:
    """Matches a name as it is, as a short name or an alias, then any of them spelled loosely, then as a path."""

    def __init__(
        self,
        names: Sequence[str],
        labels: Sequence[str],
        source: str,
        aliases: Sequence[Sequence[str]] = (),
        parents: Sequence[Sequence[int]] = (),
    ) -> None:
        self.names, self.labels, self.source, self.aliases, self.parents = names, labels, source, aliases, parents
        self.exact = {name: node for node, name in enumerate(names)}

    def match(self, names: Iterable[str], place: str = '', hint: str = '') -> list[int]:
        """Each name's node. Raises one error for all the names that match none or several."""
        found = [(name, self.candidates(name)) for name in names]
        wrong = {name: nodes for name, nodes in found if len(nodes) != 1}
        if not wrong:
            return [nodes[0] for _, nodes in found]
        problems = [self._problem(name, nodes) for name, nodes in list(wrong.items())[:_SHOWN]]
        if len(wrong) > _SHOWN:
            problems.append(f'and {len(wrong) - _SHOWN} more: {listing(list(wrong)[_SHOWN:], 20)}')
        hint = hint or 'Correct the name, give its full path, or add the class.'
        joint = ' ' if len(wrong) == 1 else '\n  '
        raise HclError(f'{place or self.source}:{joint}{joint.join(problems)}.{joint}{hint}')

    def candidates(self, name: str) -> list[int]:
        """The nodes that a name could mean."""
        if name in self.exact:
            return [self.exact[name]]
        found = self._short.get(name) or self._aliases.get(name)
        return found or self._loose_full.get(key := loose(name)) or self._loosely(key) or self._by_path(key.split('/'))

    def spellings(self) -> set[str]:
        """What matches one node exactly."""
        return {*self.names, *(name for name, nodes in (self._aliases | self._short).items() if len(nodes) == 1)}

    def nearest(self, name: str) -> list[str]:
        """A few names that are spelled like this one."""
        pool = self.names if '/' in name else self.labels
        near = process.extract(name, pool, limit=3, score_cutoff=60, processor=utils.default_process)
        return list(dict.fromkeys(match[0] for match in near))

    def _loosely(self, key: str) -> list[int]:
        return self._loose_short.get(key) or self._loose_aliases.get(key) or []

    def _by_path(self, parts: list[str]) -> list[int]:
        """The nodes below these short names, also where nodes are known by their ids."""
        nodes = self._loosely(parts[0]) if self.parents and len(parts) > 1 else []
        for part in parts[1:]:
            nodes = (
                [node for node in self._loosely(part) if not set(nodes).isdisjoint(self.parents[node])] if nodes else []
            )
        return nodes

    def _problem(self, name: str, nodes: list[int]) -> str:
        if nodes:
            return f'{quote(name)} is ambiguous: it could be {listing((self.names[node] for node in nodes), 4)}'
        near = self.nearest(name)
        return f'{quote(name)} is not in {self.source}' + (f' (nearest: {listing(near)})' if near else '')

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
    for node, own in enumerate(names):
        for spelling in set(map(key, own)):
            groups[spelling].append(node)
    return dict(groups)
