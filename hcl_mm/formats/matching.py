"""Which of the user's photos each name in a detector's file means.

Cameras repeat their file names and their folders' names from site to site, so whole folders are matched, and never
single names.
"""

import os
import posixpath
import re
import sys
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

from hcl_mm.errors import HclError, listing, quote

Parts = tuple[str, ...]


class _Pair(NamedTuple):
    """A folder that the detector names, one that holds photos, and how strongly they agree."""

    strength: tuple[int, int]
    named: str
    folder: str


class PhotoMatcher:
    """Finds the photo that a name means.

    A named folder means a folder of photos if the folder's path ends in it. An absolute one, which may be of another
    machine, also does if it ends in the folder's path below the photos' common folder.

    Args:
        names: All the names in the detector's file.
        source: That file. Relative names may start in its folder.
    """

    def __init__(self, files: Sequence[str], names: Iterable[str], source: Path) -> None:
        self._photos: dict[str, dict[str, str]] = {}
        by_spelling: dict[str, dict[str, str]] = {}
        for file in files:
            folder, name = os.path.split(file)
            if folder not in by_spelling:
                by_spelling[folder] = self._photos.setdefault(_plain(os.path.abspath(folder)), {})
            by_spelling[folder][sys.intern(_plain(name))] = file
        named = {_plain(name).rpartition('/')[0] for name in names}
        self._folders = _match_folders(named, list(self._photos), source)

    def photo(self, name: str) -> str | None:
        """One of ``files``; None if the name is that of another photo."""
        named, _, base_name = _plain(name).rpartition('/')
        return self._photos.get(self._folders.get(named, ''), {}).get(base_name)


def _plain(path: str) -> str:
    return unicodedata.normalize('NFC', path.replace('\\', '/'))


def _parts(path: str) -> Parts:
    return tuple(part for part in posixpath.normpath(path).split('/') if part not in ('', '.', '..'))


def _match_folders(named_folders: set[str], folders: list[str], source: Path) -> dict[str, str]:
    """Each named folder's folder of photos, where it has one."""
    parts = {folder: _parts(folder) for folder in folders}
    root = os.path.commonprefix(list(parts.values()))
    by_tail = defaultdict(list)
    for folder, path in parts.items():
        for start in range(len(path) + 1):
            by_tail[path[start:]].append(folder)
    below_root = {path[len(root) :]: folder for folder, path in parts.items()}
    pairs = []
    for named in sorted(named_folders):
        path = _parts(named)
        if re.match(r'/|\w:', named):
            candidates = [below_root[tail] for start in range(len(path) + 1) if (tail := path[start:]) in below_root]
            for folder in candidates:
                shared = len(os.path.commonprefix([path[::-1], parts[folder][::-1]]))
                if not _is_another_site(path[: len(path) - shared], folder, shared):
                    shared_above_root = shared - len(parts[folder]) + len(root)
                    pairs.append(_Pair((int(shared_above_root > 0), shared), named, folder))
        else:
            starts = [os.path.abspath(os.path.join(start, named)) for start in (source.parent, '')]
            exact = set(map(_plain, starts))
            for folder in by_tail.get(path, ()):
                is_exact = 2 * (below_root.get(path) == folder) + (folder in exact)
                pairs.append(_Pair((1 + is_exact, len(path)), named, folder))
    if any(pair.strength[0] for pair in pairs):  # the photos' own folder is named, so the others are other sites
        pairs = [pair for pair in pairs if pair.strength[0]]
    pairs = _strongest(pairs, 'named', source)
    return {pair.named: pair.folder for pair in _strongest(pairs, 'folder', source)}


def _is_another_site(unshared: Parts, folder: str, shared: int) -> bool:
    """Whether the named path turns off into a folder that stands beside the photos' own."""
    ancestors = Path(folder).parents
    if not unshared or shared >= len(ancestors):
        return False
    other = ancestors[shared] / unshared[-1]
    return other.is_dir() and not other.samefile([Path(folder), *ancestors][shared])


def _strongest(pairs: list[_Pair], side: str, source: Path) -> list[_Pair]:
    """The strongest pair of each named folder, or of each folder of photos. A tie is refused."""
    groups = defaultdict(list)
    for pair in pairs:
        groups[getattr(pair, side)].append(pair)
    chosen = []
    for group in groups.values():
        strength = max(pair.strength for pair in group)
        best = [pair for pair in group if pair.strength == strength]
        named = {_parts(pair.named) for pair in best}
        if len(named) > 1 or len({pair.folder for pair in best}) > 1:
            if side == 'named':
                folders = ' or '.join(pair.folder for pair in best[:3])  # whole, as they differ at their ends
                doubt = f'its folder {quote(best[0].named or ".")} could be {folders}'
            else:
                doubt = f'its folders {listing((pair.named for pair in best), 3)} could each be {best[0].folder}'
            raise HclError(f'{source}: {doubt}. Give the folder of photos that the detector was run on.')
        chosen += best
    return chosen
