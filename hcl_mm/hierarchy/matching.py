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
    name = re.sub(r'\s*(?:[/\\]|\s>\s)\s*', '/', unicodedata.normalize('NFC', name).casefold().strip())
    return re.sub(r'[\s_-]+', ' ', name)


class NameMatcher:
    """Matches a name as it is, then as a short name, then either of them spelled loosely."""

    def __init__(self, names: Sequence[str], labels: Sequence[str], source: str) -> None:
        self.names, self.labels, self.source = names, labels, source
        self.exact = {name: node for node, name in enumerate(names)}

    def match(self, names: Iterable[str], place: str = '', cure: str = '') -> list[int]:
        """Each name's node. Raises one error for all the names that match none or several."""
        found = [(name, self.candidates(name)) for name in names]
        wrong = {name: nodes for name, nodes in found if len(nodes) != 1}
        if not wrong:
            return [nodes[0] for _, nodes in found]
        problems = [self._problem(name, nodes) for name, nodes in list(wrong.items())[:_SHOWN]]
        if len(wrong) > _SHOWN:
            problems.append(f'and {len(wrong) - _SHOWN} more: {listing(list(wrong)[_SHOWN:], 20)}')
        cure = cure or 'Correct the name, give its full path, or add the class.'
        joint = ' ' if len(wrong) == 1 else '\n  '
        raise HclError(f'{place or self.source}:{joint}{joint.join(problems)}.{joint}{cure}')

    def candidates(self, name: str) -> list[int]:
        """The nodes that a name could mean."""
        if name in self.exact:
            return [self.exact[name]]
        return self._short.get(name) or self._loose_full.get(loose(name)) or self._loose_short.get(loose(name)) or []

    def _problem(self, name: str, nodes: list[int]) -> str:
        if nodes:
            return f'{quote(name)} is ambiguous: it could be {listing((self.names[node] for node in nodes), 4)}'
        pool = self.names if '/' in name else self.labels
        near = process.extract(name, pool, limit=3, score_cutoff=60, processor=utils.default_process)
        hint = f' (nearest: {listing(dict.fromkeys(match[0] for match in near))})' if near else ''
        return f'{quote(name)} is not in {self.source}{hint}'

    @cached_property
    def _short(self) -> dict[str, list[int]]:
        return _group(self.labels, str)

    @cached_property
    def _loose_full(self) -> dict[str, list[int]]:
        return _group(self.names, loose)

    @cached_property
    def _loose_short(self) -> dict[str, list[int]]:
        return _group(self.labels, loose)


def _group(names: Sequence[str], key: Callable[[str], str]) -> dict[str, list[int]]:
    groups = defaultdict(list)
    for node, name in enumerate(names):
        groups[key(name)].append(node)
    return dict(groups)
