"""Labels from a folder a class."""

import re
import unicodedata
from collections.abc import Collection
from pathlib import Path
from posixpath import dirname

from hcl_mm.errors import HclError, listing, warn
from hcl_mm.formats.annotated import SPLITS, Annotations, Unused, split_named
from hcl_mm.formats.annotations.layout import Layout
from hcl_mm.formats.classes import name_labels, read_class_list
from hcl_mm.formats.options import NONE
from hcl_mm.formats.taxonomy.taxonomy import Taxonomy

_CONTAINERS = ('images', 'image', 'imgs', 'img', 'jpegimages', 'videos', 'clips', 'frames')
ClassPaths = dict[str, list[str]]  # for each folder, the parts of its path that name its class


def label_by_folder(
    root: Path, names: list[str], layout: Layout, known: Collection[str], unused: Unused
) -> Annotations:
    """Each file's folder is its class, and nested folders are the taxonomy.

    Folders such as ``train`` and ``test`` are splits, and an ``images`` in or around every class is no class.

    Args:
        names: The files' paths in it.
        layout: Its ``names`` and ``first_index`` name the folders. ``split_column='none'`` takes splits for classes.
        known: The names that a label may have.
        unused: What else the folder holds.
    """
    layout.allow(['names', 'first_index'] if layout.names else [], root, 'class folders')
    paths = {parent: parent.split('/') for parent in set(map(dirname, names)) if parent}
    splits = {} if layout.split_column == NONE else _take_splits(paths)
    paths = _without_unlabelled_splits(_without_containers(paths, splits), splits)
    labels = {parent: unicodedata.normalize('NFC', '/'.join(path)) for parent, path in paths.items() if path}
    if not labels:
        raise HclError(f'{root}: has no class folders. Move each file into a folder named after its class.')
    unused = unused + [(name, 'is in no class folder') for name in names if dirname(name) not in labels]
    names = [name for name in names if dirname(name) in labels]
    classes = tuple(sorted(set(labels.values())))
    samples = Annotations(str(root), names, [[labels[dirname(name)]] for name in names], classes, format='folder')
    samples.files = [str(root / name) for name in names]
    samples.columns = {'folder': list(map(dirname, names))}
    samples.unused = unused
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
    samples.layout = layout
    return samples


def are_class_folders(names: list[str]) -> bool:
    """Whether files lie in two folders or more that are not named as splits or containers are."""
    folders = {part for parent in set(map(dirname, names)) for part in parent.split('/') if part}
    folders = {name for name in folders if not split_named(name) and name.casefold() not in _CONTAINERS}
    return len(folders) > 1 and not any('JPEGImages' in name for name in names)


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
