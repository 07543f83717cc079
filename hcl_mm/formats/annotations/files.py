"""Finding the images and clips that labels speak of."""

import os
import unicodedata
from collections import defaultdict
from collections.abc import Collection
from functools import cached_property
from pathlib import Path

from hcl_mm.errors import HclError, listing, quote, warn
from hcl_mm.formats.annotated import Annotations, split_named
from hcl_mm.formats.taxonomy.taxonomy import Taxonomy
from hcl_mm.io.images import UNREAD_IMAGE_SUFFIXES
from hcl_mm.io.paths import locate

_CONTAINERS = ('images', 'image', 'imgs', 'img', 'jpegimages', 'videos', 'clips', 'frames')


def list_files(folder: str | Path, suffixes: Collection[str]) -> list[str]:
    """The sorted relative paths of the files of these kinds under a folder. Hidden files and folders are left out."""
    root = locate(folder)
    if not root.is_dir():
        raise HclError(f'{root}: no such folder. Check the path; a relative one starts in {Path.cwd()}.')
    found, unread = list[str](), list[str]()
    for current, folders, files in os.walk(root, followlinks=True):
        real = Path(current).resolve()
        folders[:] = [
            name
            for name in folders
            if not name.startswith(('.', '__MACOSX', '@eaDir')) and not real.is_relative_to((real / name).resolve())
        ]
        prefix = Path(current).relative_to(root).parts
        for name in files:
            suffix = os.path.splitext(name)[1].lower() if name[0] != '.' else None
            if suffix in suffixes or '.jpg' in suffixes and suffix in UNREAD_IMAGE_SUFFIXES:
                (found if suffix in suffixes else unread).append('/'.join([*prefix, name]))
    stems = {os.path.splitext(name)[0] for name in found} if unread else ()  # a camera may save each photo twice
    if unread := sorted(name for name in unread if os.path.splitext(name)[0] not in stems):
        warn(
            f'{root}: pictures of a kind that is not read are left out, {len(unread):,} in all: {listing(unread, 3)}. '
            'Save them as JPEG or PNG.'
        )
    return sorted(found)


def read_class_folders(
    folder: str | Path, suffixes: Collection[str], frames: bool = False, split: bool = True
) -> Annotations:
    """Each file's folder is its class, and nested folders are the taxonomy.

    Folders such as ``train`` and ``test`` are splits, and an ``images`` in or around every class is no class.

    Args:
        folder: The top folder.
        suffixes: The kinds of file.
        frames: Whether each innermost folder is one sample, as a clip's frames are.
        split: False takes folders such as ``train`` for classes.
    """
    root, names = locate(folder), list_files(folder, suffixes)
    if frames:
        names = list(dict.fromkeys(name.rpartition('/')[0] for name in names))
    folders = [name.rpartition('/')[0] for name in names]
    placed = _place_folders(set(folders), split)
    if not placed:
        raise HclError(f'{root}: has no class folders. Move each file into a folder named after its class.')
    if loose := [name for name, own in zip(names, folders) if own not in placed]:
        warn(f'{root}: {listing(loose)} are in no class folder, and are not used.')
    names, folders = [name for name, own in zip(names, folders) if own in placed], [f for f in folders if f in placed]
    labels = [[unicodedata.normalize('NFC', placed[own][1])] for own in folders]
    splits = [placed[own][0] for own in folders]
    classes = tuple(sorted({own[0] for own in labels}))
    taxonomy = Taxonomy(str(root))
    for name in classes:
        taxonomy.add_path(name.split('/'))
    if split:
        _warn_of_copies(classes, root)
    is_nested = any('/' in name for name in classes)
    files = [str(root / name) for name in names]
    tree = taxonomy if is_nested else None
    return Annotations(str(root), names, labels, classes, tree, files=files, splits=splits if splits[0] else None)


def _warn_of_copies(classes: Collection[str], root: Path) -> None:
    """Top folders that all hold the same classes are often folds, or versions of the same pictures."""
    tops, _, rests = map(set, zip(*(name.partition('/') for name in classes)))
    if len(tops) > 1 and len(rests) > 1 and len(classes) == len(tops) * len(rests):
        warn(
            f'{root}: {listing(sorted(tops))} hold the same folders, and are read as the top classes. If they are '
            'splits or copies, give each its own --train, --val or --test; if not, give --split-column none.'
        )


def _place_folders(folders: set[str], has_splits: bool) -> dict[str, tuple[str, str]]:
    """The split, which may be empty, and the class of each folder that has a class."""
    paths = {folder: folder.split('/') for folder in folders if folder}
    splits = dict.fromkeys(paths, '')
    for level in (0, 1, -1) * has_splits:  # at the top, under one wrapping folder, or within each class
        named = {f: split_named(path[level]) for f, path in paths.items() if len(path) > abs(level)}
        sized = {f for f in named if paths[f][level].casefold().endswith(('mini', 'small', 'large'))}
        plain = {own for f, own in named.items() if f not in sized}
        named |= {f: None for f in sized if named[f] in plain}  # train_mini beside train is a part of it
        found = set(named.values())
        is_classed = any(own == 'train' and len(paths[f]) > 1 + (level == 1) for f, own in named.items())
        is_whole = found == {'train'} or len(found - {None}) > 1 and (level == 0 or None not in found)
        is_wrapped = level != 1 or len({path[0] for path in paths.values()}) == 1
        if is_classed and is_whole and is_wrapped and (len(named) == len(paths) or len(found) > 1):
            splits = {f: own for f, own in named.items() if own}
            paths = {f: paths[f][level + 1 :] if level >= 0 else paths[f][:-1] for f in splits}
            if all(len(path) > 1 and folder.startswith(f'{path[0]}/') for folder, path in paths.items()) and not level:
                paths = {folder: path[1:] for folder, path in paths.items()}  # train/train, as archives unpack
            break
    tops = {path[0] for path in paths.values() if path}
    if len(tops) == 1 and min(tops).casefold() in _CONTAINERS and any(len(path) > 1 for path in paths.values()):
        paths = {folder: path[1:] for folder, path in paths.items()}
    trained = [path for folder, path in paths.items() if path and splits[folder] in ('', 'train')]
    inner = defaultdict(set)
    for path in trained:
        inner[tuple(path[:-1])].add(path[-1])
    if len(inner) > 1 and () not in inner:
        everywhere = set.intersection(*inner.values())
        is_sole = all(len(own) == 1 for own in inner.values())
        for name in sorted(name for name in everywhere if is_sole or name.casefold() in _CONTAINERS)[:1]:
            paths = {f: path[:-1] for f, path in paths.items() if path[-1:] == [name]} | {
                f: path for f, path in paths.items() if tuple(path) in inner
            }
    classes = {'/'.join(path) for folder, path in paths.items() if splits[folder] == 'train'}
    for split in ('val', 'test'):  # one folder that training lacks, such as test/images, holds unlabelled files
        own = {'/'.join(path) for folder, path in paths.items() if splits[folder] == split}
        if len(own) == 1 and not own & classes:
            paths = {folder: path for folder, path in paths.items() if splits[folder] != split}
    return {folder: (splits[folder], '/'.join(path)) for folder, path in paths.items() if path}


class FileFinder:
    """Finds an id's file under a folder. An id may lack its folders or its extension, and may be a Windows path."""

    def __init__(self, folder: str | Path, suffixes: Collection[str]) -> None:
        self.root, self.suffixes = locate(folder), suffixes

    @cached_property
    def paths(self) -> list[str]:
        """As :func:`list_files`."""
        return list_files(self.root, self.suffixes)

    def of_kind(self, suffixes: tuple[str, ...]) -> 'FileFinder':
        """For some of the suffixes, without walking the folder again."""
        finder = FileFinder(self.root, suffixes)
        finder.paths = [path for path in self.paths if path.lower().endswith(suffixes)]
        return finder

    def find(self, name: str) -> list[str]:
        """The paths that an id could mean."""
        name = name.replace('\\', '/')
        direct = os.path.join(self.root, name)
        if os.path.isfile(direct):
            return [direct]
        parts = name.split('/')
        # Leading folders are dropped only from an absolute path, which is from another machine, or if they are ours.
        starts = range(len(parts) if name[:1] == '/' or ':' in parts[0] else 1)
        ours = [n for n in range(1, len(parts)) if self._parts[-n:] == tuple(parts[:n])]
        tails = ('/'.join(parts[start:]) for start in (*starts, *ours))
        found = next((self._index[tail] for tail in tails if tail in self._index), [])
        return [os.path.join(self.root, path) for path in found] or [direct] * os.path.isdir(direct)

    @cached_property
    def _parts(self) -> tuple[str, ...]:
        return self.root.absolute().parts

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
    """Each id's file. With ``missing_ok``, an id without a file gives the path where one was expected."""
    files, missing = [], []
    for row, name in enumerate(samples.ids):
        found = finder.find(name)
        if len(found) > 1:
            options = listing((os.path.relpath(path, finder.root) for path in found), 3)
            raise HclError(f'{samples.place(row)}: {quote(name)} could be {options}. Give its full path.')
        missing += [] if found else [row]
        files += found or [os.path.join(finder.root, name.replace('\\', '/'))]
    if missing and not missing_ok:
        names = listing((samples.ids[row] for row in missing), 4)
        raise HclError(
            f'{samples.place(missing[0])}: there is no file for {names} under {finder.root}. Check the folder '
            '(--files), and which column names the files (--file-column).'
        )
    return files
