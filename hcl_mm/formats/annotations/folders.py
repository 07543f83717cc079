"""Labels from a folder a class."""

import re
import unicodedata
from collections.abc import Collection
from pathlib import Path

from hcl_mm.errors import HclError, listing, warn
from hcl_mm.formats.annotated import Annotations, split_named
from hcl_mm.formats.annotations.files import list_files
from hcl_mm.formats.taxonomy.taxonomy import Taxonomy
from hcl_mm.io.paths import locate

_CONTAINERS = ('images', 'image', 'imgs', 'img', 'jpegimages', 'videos', 'clips', 'frames')
ClassPaths = dict[str, list[str]]  # for each folder, the parts of its path that name its class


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
    root = locate(folder)
    names = list_files(folder, suffixes)
    if frames:
        names = list(dict.fromkeys(map(_parent, names)))
    paths = {parent: parent.split('/') for parent in set(map(_parent, names)) if parent}
    splits = _take_splits(paths) if split else {}
    paths = _without_unlabelled_splits(_without_containers(paths, splits), splits)
    labels = {parent: unicodedata.normalize('NFC', '/'.join(path)) for parent, path in paths.items() if path}
    if not labels:
        raise HclError(f'{root}: has no class folders. Move each file into a folder named after its class.')
    if loose := [name for name in names if _parent(name) not in labels]:
        warn(f'{root}: {listing(loose)} are in no class folder, and are not used.')
    names = [name for name in names if _parent(name) in labels]
    classes = tuple(sorted(set(labels.values())))
    samples = Annotations(str(root), names, [[labels[_parent(name)]] for name in names], classes)
    samples.files = [str(root / name) for name in names]
    if splits:
        samples.splits = [splits[_parent(name)] for name in names]
    if any('/' in name for name in classes):
        samples.taxonomy = Taxonomy(str(root))
        for name in classes:
            samples.taxonomy.add_path(name.split('/'))
    if split:
        _check_tops_are_classes(classes, root)
    return samples


def _parent(name: str) -> str:
    return name.rpartition('/')[0]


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
    trained = {tuple(path) for folder, path in paths.items() if splits.get(folder) == 'train'}
    for split in ('val', 'test'):
        classes = {tuple(path) for folder, path in paths.items() if splits.get(folder) == split}
        if len(classes) == 1 and classes.isdisjoint(trained):
            paths = {folder: path for folder, path in paths.items() if splits.get(folder) != split}
    return paths


def _check_tops_are_classes(classes: Collection[str], root: Path) -> None:
    """Top folders that all hold the same classes may be folds, or versions of the same pictures."""
    tops = {name.partition('/')[0] for name in classes}
    inner = {name.partition('/')[2] for name in classes}
    if len(tops) < 2 or len(inner) < 2 or len(classes) != len(tops) * len(inner):
        return
    hint = 'If they are splits or copies, give each on its own. If they are classes, give --split-column none.'
    message = f'{root}: {listing(sorted(tops))} hold the same folders. {hint}'
    if len({re.sub(r'\d+', '', top) for top in tops}) == 1:
        raise HclError(message)
    warn(message)
