"""Finding the images and clips that labels speak of."""

import os
import re
import unicodedata
from collections import defaultdict
from collections.abc import Collection, Sequence
from functools import cached_property
from pathlib import Path
from posixpath import dirname

from hcl_mm.errors import HclError, listing, quote
from hcl_mm.formats.annotated import Annotations, Unused
from hcl_mm.formats.annotations.folders import label_by_folder
from hcl_mm.formats.annotations.layout import Layout
from hcl_mm.io.images import UNREAD_IMAGE_SUFFIXES
from hcl_mm.io.paths import locate

FOLDER = 'folder'  # as a group, it needs no column
# Label Studio puts eight random digits before the name of an uploaded file.
_UPLOAD = re.compile(r'(?:/data/)?upload/\d+/[0-9a-f]{8}-([^/]+)')


class AmbiguousFile(HclError):
    """An id that could mean several files, or a file that several ids could mean."""


def walk_files(folder: str | Path, suffixes: Collection[str], check_links: bool = True) -> tuple[list[str], Unused]:
    """The sorted relative paths of the files under a folder, and the pictures there that are of no kind that is read.

    Hidden files and folders are passed over. ``check_links`` refuses a link that leads nowhere, as it may stand for a
    folder of files.
    """
    root = locate(folder)
    if not root.is_dir():
        raise HclError(f'{root}: no such folder. Check the path; a relative one starts in {Path.cwd()}.')
    paths = []
    unread = []
    for current, folders, files in os.walk(root, followlinks=True):
        real = Path(current).resolve()
        visible = [name for name in folders if not name.startswith(('.', '__MACOSX', '@eaDir'))]
        folders[:] = [name for name in visible if not real.is_relative_to((real / name).resolve())]
        prefix = Path(current).relative_to(root).parts
        for name in (name for name in files if name[0] != '.'):
            suffix = os.path.splitext(name)[1].lower()
            if suffix in suffixes:
                paths.append('/'.join([*prefix, name]))
            elif suffix in UNREAD_IMAGE_SUFFIXES and '.jpg' in suffixes:
                unread.append('/'.join([*prefix, name]))
            elif check_links and os.path.islink(link := Path(current, name)) and not os.path.exists(link):
                raise HclError(f'{link}: is a link to {os.readlink(link)}, which is not there. Mend or remove it.')
    stems = {os.path.splitext(name)[0] for name in paths} if unread else ()  # a camera may save each photo twice
    reasons = {True: 'is a raw copy of a photo that is read', False: 'is of a kind that is not read: save it as JPEG'}
    return sorted(paths), [(name, reasons[os.path.splitext(name)[0] in stems]) for name in sorted(unread)]


class FileFinder:
    """Finds an id's file under a folder. An id may lack its folders or its extension, and may be a Windows path.

    An id and a file match if one's path ends in the other's. So ``siteB/1.jpg`` never matches ``siteA/1.jpg``.

    Args:
        folder: The top folder. It is walked only if an id is no path of a file.
        wider: A finder for more kinds in that folder, whose walk is shared.
    """

    def __init__(self, folder: str | Path, suffixes: Collection[str], wider: 'FileFinder | None' = None) -> None:
        self.root = locate(folder)
        self.suffixes = suffixes
        self._wider = wider
        self._root_parts = self.root.absolute().parts
        self._is_current = self.root.absolute() == Path.cwd()

    @cached_property
    def paths(self) -> list[str]:
        """Those of :func:`walk_files`."""
        if self._wider is None:
            return walk_files(self.root, self.suffixes, check_links=False)[0]
        return [path for path in self._wider.paths if path.lower().endswith(tuple(self.suffixes))]

    def expected(self, name: str) -> str:
        """Where an id's file is, if the id is its path."""
        name = name.replace('\\', '/')
        if name.startswith('~/') or self._is_current and name.startswith('data/'):
            name = str(locate(name))
        return os.path.join(self.root, name)

    def find(self, name: str) -> list[str]:
        """The paths that an id could mean."""
        return self.match(name)[0]

    def match(self, name: str) -> tuple[list[str], tuple[str, ...]]:
        """The paths that an id could mean, and the id's leading folders that were dropped to find them."""
        direct = self.expected(name)
        for path in dict.fromkeys([direct, unicodedata.normalize('NFD', direct)]):
            if os.path.isfile(path):
                return [path], ()
        name = unicodedata.normalize('NFC', name).replace('\\', '/').replace('\xa0', ' ').removeprefix('./')
        parts = name.split('/')
        if paths := self._index.get(name.lstrip('/')):
            return self._located(paths), ()
        if upload := _UPLOAD.fullmatch(name):
            tails = ('/'.join(parts[start:]) for start in range(len(parts)))
            paths = next(filter(None, map(self._index.get, [*tails, upload[1]])), None)
            return self._located(paths or self._upload_index.get(upload[1], [])), ()
        # Leading folders are dropped only from another machine's absolute path, or if they are the root's own.
        is_foreign = (name[:1] == '/' or ':' in parts[0]) and not name.startswith(f'{self.root.absolute()}/')
        for start in range(1, len(parts)):
            if is_foreign or self._root_parts[-start:] == (*parts[:start],):
                depth = len(parts) - start - 1
                if paths := [path for path in self._index.get('/'.join(parts[start:]), ()) if path.count('/') == depth]:
                    return self._located(paths), (*parts[:start],)
        return [direct] if os.path.isdir(direct) else [], ()

    def match_all(self, names: Sequence[str]) -> dict[str, list[str]]:
        """The paths that each id could mean. If the top folder is one site's, the sites beside it have no files."""
        matches = {name: self.match(name) for name in dict.fromkeys(names)}
        root_folders = {dropped for _, dropped in matches.values() if dropped[-1:] == self._root_parts[-1:]}
        return {
            name: paths if not root_folders or not dropped or dropped in root_folders else []
            for name, (paths, dropped) in matches.items()
        }

    def _located(self, paths: list[str]) -> list[str]:
        return [os.path.join(self.root, path) for path in paths]

    @cached_property
    def _index(self) -> dict[str, list[str]]:
        """Every tail of every path, with and without the extension."""
        index = defaultdict(list)
        for path in self.paths:
            parts = unicodedata.normalize('NFC', path).replace('\xa0', ' ').split('/')
            for start in range(len(parts)):
                tail = '/'.join(parts[start:])
                index[tail].append(path)
                index[os.path.splitext(tail)[0]].append(path)
        return dict(index)

    @cached_property
    def _upload_index(self) -> dict[str, list[str]]:
        """By the name that Django gives an upload: ``_`` for a space, and no punctuation but ``-`` and ``.``."""
        index = defaultdict(list)
        for path in self.paths:
            name = unicodedata.normalize('NFC', os.path.basename(path)).strip().replace(' ', '_')
            index[re.sub(r'[^-\w.]', '', name)].append(path)
        return dict(index)


def find_files(samples: Annotations, finder: FileFinder, missing_ok: bool = False) -> list[str]:
    """Each sample's file. ``missing_ok`` gives, for an id without a file, the path where one was expected."""
    matches = finder.match_all(samples.ids)
    owners: dict[str, str] = {}
    for name, paths in matches.items():
        if len(paths) > 1:
            options = listing((os.path.relpath(path, finder.root) for path in paths), 3)
            place = samples.place(samples.ids.index(name))
            raise AmbiguousFile(f'{place}: {quote(name)} could be {options}. Give its full path.')
        if paths and (owner := owners.setdefault(os.path.normpath(paths[0]), name)) != name:
            place = samples.place(samples.ids.index(name))
            hint = 'If they are one file, spell it one way. If not, give --files a folder that holds both.'
            raise AmbiguousFile(f'{place}: {quote(owner)} and {quote(name)} both lead to {paths[0]}. {hint}')
    missing = [name for name, paths in matches.items() if not paths]
    if missing and not missing_ok:
        place = samples.place(samples.ids.index(missing[0]))
        problem = f'there is no file for {listing(missing, 4)} under {finder.root}'
        raise HclError(f'{place}: {problem}. Check --files and --file-column.')
    return [matches[name][0] if matches[name] else finder.expected(name) for name in samples.ids]


def folders_of(files: Sequence[str]) -> list[str | None]:
    """Each file's folder, as its group."""
    return [dirname(file.replace('\\', '/')) or '.' for file in files]


def read_folders(
    folder: str | Path, suffixes: Collection[str], layout: Layout, known: Collection[str] = (), frames: bool = False
) -> Annotations:
    """:func:`label_by_folder` of one kind of file. With ``frames``, each innermost folder is one clip."""
    names, unused = walk_files(folder, suffixes)
    if frames:
        names = list(dict.fromkeys(map(dirname, names)))
    return label_by_folder(locate(folder), names, layout, known, unused)
