"""Finding the images and clips that labels speak of."""

import os
import re
import unicodedata
from collections import defaultdict
from collections.abc import Collection
from functools import cached_property
from pathlib import Path

from hcl_mm.errors import HclError, listing, quote, warn
from hcl_mm.formats.annotated import Annotations
from hcl_mm.io.images import UNREAD_IMAGE_SUFFIXES
from hcl_mm.io.paths import locate

# Label Studio puts eight random digits before the name of an uploaded file.
_UPLOAD = re.compile(r'(?:/data/)?upload/\d+/[0-9a-f]{8}-([^/]+)')


def list_files(folder: str | Path, suffixes: Collection[str], check_links: bool = True) -> list[str]:
    """The sorted relative paths of the files under a folder. Hidden files and folders are left out.

    Args:
        folder: The top folder.
        suffixes: The kinds of file.
        check_links: Refuse a link that leads nowhere, as it may stand for a folder of them.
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
    if unread := sorted(name for name in unread if os.path.splitext(name)[0] not in stems):
        warn(f'{root}: leaves out what is not read, {len(unread):,} in all: {listing(unread, 3)}. Save them as JPEG.')
    return sorted(paths)


class FileFinder:
    """Finds an id's file under a folder. An id may lack its folders or its extension, and may be a Windows path.

    Args:
        folder: The top folder. It is walked only if an id is no path of a file.
        suffixes: The kinds of file.
        wider: A finder for more kinds in that folder, whose walk is shared.
    """

    def __init__(self, folder: str | Path, suffixes: Collection[str], wider: 'FileFinder | None' = None) -> None:
        self.root = locate(folder)
        self.suffixes = suffixes
        self._wider = wider

    @cached_property
    def paths(self) -> list[str]:
        """As :func:`list_files`."""
        if self._wider is None:
            return list_files(self.root, self.suffixes, check_links=False)
        return [path for path in self._wider.paths if path.lower().endswith(tuple(self.suffixes))]

    def find(self, name: str) -> list[str]:
        """The paths that an id could mean.

        Args:
            name: The id.
        """
        name = name.replace('\\', '/')
        direct = os.path.join(self.root, name)
        if os.path.isfile(direct):
            return [direct]
        parts = name.split('/')
        tails = ['/'.join(parts[start:]) for start in range(len(parts))]
        if upload := _UPLOAD.fullmatch(name):
            tails.append(upload[1])
        elif name[:1] != '/' and ':' not in parts[0]:
            # Leading folders are dropped only from another machine's absolute path, or if they are the root's own.
            root_parts = self.root.absolute().parts
            tails = [tail for start, tail in enumerate(tails) if not start or root_parts[-start:] == (*parts[:start],)]
        for tail in tails:
            if tail in self._index:
                return [os.path.join(self.root, path) for path in self._index[tail]]
        return [direct] if os.path.isdir(direct) else []

    @cached_property
    def _index(self) -> dict[str, list[str]]:
        """Every tail of every path, with and without the extension."""
        index = defaultdict(list)
        for path in self.paths:
            parts = unicodedata.normalize('NFC', path).split('/')
            for start in range(len(parts)):
                tail = '/'.join(parts[start:])
                index[tail].append(path)
                index[os.path.splitext(tail)[0]].append(path)
        return dict(index)


def find_files(samples: Annotations, finder: FileFinder, missing_ok: bool = False) -> list[str]:
    """Each sample's file.

    Args:
        samples: Their ids name the files.
        finder: Where to look.
        missing_ok: For an id without a file, give the path where one was expected.
    """
    files = []
    missing = []
    for row, name in enumerate(samples.ids):
        matches = finder.find(name)
        if len(matches) > 1:
            options = listing((os.path.relpath(path, finder.root) for path in matches), 3)
            raise HclError(f'{samples.place(row)}: {quote(name)} could be {options}. Give its full path.')
        if not matches:
            missing.append(row)
        files += matches or [os.path.join(finder.root, name.replace('\\', '/'))]
    if missing and not missing_ok:
        names = listing((samples.ids[row] for row in missing), 4)
        place = samples.place(missing[0])
        raise HclError(f'{place}: there is no file for {names} under {finder.root}. Check --files and --file-column.')
    return files
