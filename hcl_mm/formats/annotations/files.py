"""Finding the images and clips that labels speak of, and labels from a folder a class."""

import os
import re
import unicodedata
from collections import defaultdict
from collections.abc import Collection
from functools import cached_property
from pathlib import Path
from posixpath import dirname

from hcl_mm.errors import HclError, listing, quote, warn
from hcl_mm.formats.annotated import SPLITS, Annotations, split_named
from hcl_mm.formats.annotations.layout import LabelTable, Layout
from hcl_mm.formats.classes import name_labels, read_class_list
from hcl_mm.formats.options import NONE
from hcl_mm.formats.taxonomy.taxonomy import Taxonomy
from hcl_mm.io.images import UNREAD_IMAGE_SUFFIXES
from hcl_mm.io.paths import locate

# Label Studio puts eight random digits before the name of an uploaded file.
_UPLOAD = re.compile(r'(?:/data/)?upload/\d+/[0-9a-f]{8}-([^/]+)')
_CONTAINERS = ('images', 'image', 'imgs', 'img', 'jpegimages', 'videos', 'clips', 'frames')
ClassPaths = dict[str, list[str]]  # for each folder, the parts of its path that name its class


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
        parts = name.replace('\xa0', ' ').split('/')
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
            parts = unicodedata.normalize('NFC', path).replace('\xa0', ' ').split('/')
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


def read_folders(
    folder: str | Path, suffixes: Collection[str], layout: Layout, known: Collection[str] = (), frames: bool = False
) -> LabelTable:
    """Each file's folder is its class, and nested folders are the taxonomy.

    Folders such as ``train`` and ``test`` are splits, and an ``images`` in or around every class is no class.

    Args:
        folder: The top folder.
        suffixes: The kinds of file.
        layout: Its ``names`` and ``first_index`` name the folders. ``split_column='none'`` takes splits for classes.
        known: The names that a label may have.
        frames: Whether each innermost folder is one sample, as a clip's frames are.
    """
    layout.allow(['names', 'first_index'] if layout.names else [], folder, 'class folders')
    root = locate(folder)
    names = list_files(folder, suffixes)
    if frames:
        names = list(dict.fromkeys(map(dirname, names)))
    paths = {parent: parent.split('/') for parent in set(map(dirname, names)) if parent}
    splits = {} if layout.split_column == NONE else _take_splits(paths)
    paths = _without_unlabelled_splits(_without_containers(paths, splits), splits)
    labels = {parent: unicodedata.normalize('NFC', '/'.join(path)) for parent, path in paths.items() if path}
    if not labels:
        raise HclError(f'{root}: has no class folders. Move each file into a folder named after its class.')
    if loose := [name for name in names if dirname(name) not in labels]:
        warn(f'{root}: {listing(loose)} are in no class folder, and are not used.')
    names = [name for name in names if dirname(name) in labels]
    classes = tuple(sorted(set(labels.values())))
    samples = Annotations(str(root), names, [[labels[dirname(name)]] for name in names], classes)
    samples.files = [str(root / name) for name in names]
    if splits:
        samples.splits = [splits[dirname(name)] for name in names]
    if any('/' in name for name in classes):
        samples.taxonomy = Taxonomy(str(root))
        for name in classes:
            samples.taxonomy.add_path(name.split('/'))
    if layout.split_column != NONE:
        _check_tops_are_classes(classes, root)
    if layout.names:
        samples, layout = name_labels(samples, read_class_list(layout.names, known={*known, *classes}), layout, known)
    return LabelTable(samples, layout)


def _take_splits(paths: ClassPaths) -> dict[str, str]:
    """Each folder's split, which is taken out of ``paths``: at the top, under one wrapper, or within each class."""
    has_wrapper = len({path[0] for path in paths.values()}) == 1
    for level in (0, 1, -1) if has_wrapper else (0, -1):
        splits = {folder: split_named(path[level]) for folder, path in paths.items() if len(path) > abs(level)}
        present = set(splits.values())
        has_classes = any(splits[folder] == 'train' and len(paths[folder]) > max(1, level + 1) for folder in splits)
        is_only_training = present == {'train'} and len(splits) == len(paths)
        has_several = len(present - {None}) > 1 and (level == 0 or None not in present)
        if has_classes and (is_only_training or has_several):
            for folder, path in paths.items():
                inner = path[level + 1 :] if level >= 0 else path[:-1]
                if level == 0 and inner[:1] == path[:1]:  # train/train, as archives unpack
                    inner = inner[1:]
                paths[folder] = inner if splits.get(folder) else []
            return {folder: splits.get(folder) or '' for folder in paths}
    return {}


def _without_containers(paths: ClassPaths, splits: dict[str, str]) -> ClassPaths:
    """Without a folder such as ``images`` that stands around all the classes, or within each."""
    tops = {path[0].casefold() for path in paths.values() if path}
    if len(tops) == 1 and tops.issubset(_CONTAINERS) and any(len(path) > 1 for path in paths.values()):
        paths = {folder: path[1:] for folder, path in paths.items()}
    trained = [path for folder, path in paths.items() if path and splits.get(folder, 'train') == 'train']
    classes = {tuple(path[:-1]) for path in trained}
    holders = {tuple(path[:-1]) for path in trained if path[-1].casefold() in _CONTAINERS}
    if len(classes) < 2 or holders != classes:
        return paths
    inner = {folder: path[:-1] for folder, path in paths.items() if path and path[-1].casefold() in _CONTAINERS}
    return inner | {folder: path for folder, path in paths.items() if tuple(path) in classes}


def _without_unlabelled_splits(paths: ClassPaths, splits: dict[str, str]) -> ClassPaths:
    """A split's one folder that training lacks, such as ``test/unknown``, holds unlabelled files."""
    classes = {split: {tuple(paths[folder]) for folder in paths if splits.get(folder) == split} for split in SPLITS}
    unlabelled = [split for split in SPLITS[1:] if len(classes[split]) == 1 and not classes[split] & classes['train']]
    return {folder: path for folder, path in paths.items() if splits.get(folder) not in unlabelled}


def _check_tops_are_classes(classes: Collection[str], root: Path) -> None:
    """Top folders that all hold the same classes may be folds, or versions of the same pictures."""
    tops = {name.partition('/')[0] for name in classes}
    inner = {name.partition('/')[2] for name in classes}
    if len(tops) > 1 and len(inner) > 1 and len(classes) == len(tops) * len(inner):
        hint = 'If they are splits or copies, give each on its own. If they are classes, give --split-column none.'
        message = f'{root}: {listing(sorted(tops))} hold the same folders. {hint}'
        if len({re.sub(r'\d+', '', top) for top in tops}) == 1:
            raise HclError(message)
        warn(message)
