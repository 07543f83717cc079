"""From the paths and flags that a user gives to a data set for each split. It needs neither torch nor OpenMMLab."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any

from hcl_mm.errors import HclError, listing, warn
from hcl_mm.formats.annotated import SPLITS, Annotations
from hcl_mm.formats.annotations.coco import is_coco, read_coco
from hcl_mm.formats.annotations.files import FileFinder
from hcl_mm.formats.annotations.layout import Layout
from hcl_mm.formats.annotations.naming import labels_in
from hcl_mm.formats.annotations.tables import LabelTable, read_folders, read_labels
from hcl_mm.formats.classes import read_classes
from hcl_mm.formats.features.arff import read_arff
from hcl_mm.formats.features.npz import read_features
from hcl_mm.formats.options import NONE
from hcl_mm.formats.taxonomy.taxonomy import Taxonomy
from hcl_mm.hierarchy import Hierarchy
from hcl_mm.hierarchy.outputs import classes_of
from hcl_mm.io.images import IMAGE_SUFFIXES
from hcl_mm.io.paths import existing_file, locate, suffix_of
from hcl_mm.io.text import text_encoding
from hcl_mm.samples.reading import open_taxonomy, split_reading
from hcl_mm.video.clips import VIDEO_SUFFIXES

Paths = Mapping[str, str | Path | None]


@dataclass(frozen=True)
class Source:
    """One split: its ``kind``, the config of its ``dataset``, what reads its samples, and what finds their files."""

    kind: str
    dataset: dict[str, Any]
    read: Callable[[], Annotations]
    finder: FileFinder | None = None
    table: LabelTable | None = None


@dataclass
class Sources:
    """What was found.

    Attributes:
        splits: By ``'train'``, ``'val'`` and ``'test'``.
        shared: The ``hierarchy`` and ``classes`` for every data set, where they are given.
        hierarchy: The one that is given.
        description: How each file is read, a line each.
    """

    splits: dict[str, Source] = field(default_factory=dict)
    shared: dict[str, Any] = field(default_factory=dict)
    hierarchy: Hierarchy | None = None
    description: list[str] = field(default_factory=list)

    @property
    def kind(self) -> str:
        """``'images'``, ``'clips'`` or ``'features'``."""
        return next(iter(self.splits.values())).kind

    def datasets(self) -> dict[str, dict[str, Any]]:
        """Each split's config."""
        return {split: source.dataset | self.shared for split, source in self.splits.items()}

    def coarse_labels(self) -> list[str]:
        """The nodes that labels name, and that are not among the listed classes but above some."""
        tree = self.hierarchy
        if tree is None or 'classes' not in self.shared:
            return []
        listed = tree.indices(filter(tree.has, self.shared['classes']))
        labels = {name for source in self.splits.values() for name in labels_in(source.read())}
        above = set(tree.closure[listed].indices.tolist()).difference(listed)
        return [tree.names[node] for node in sorted(above.intersection(tree.indices(filter(tree.has, labels))))]


def find_sources(
    paths: Paths,
    hierarchy: str | Path | None = None,
    files: str | Path | None = None,
    classes: str | Path | None = None,
    reading: Mapping[str, Any] | None = None,
    need_files: bool = True,
) -> Sources:
    """Settle how the data is read. The training data may hold the other splits too.

    Args:
        paths: The file or folder of ``'train'``, and optionally of ``'val'`` and ``'test'``.
        hierarchy: The taxonomy.
        files: The folder with a table's images or clips; by default the table's own.
        classes: A file of class names.
        reading: The fields of :class:`Layout` and :class:`TaxonomyLayout` that are settled, and ``encoding``.
        need_files: Refuse a table whose folder holds no image or clip.
    """
    layout, taxonomy_layout, encoding = split_reading(reading)
    layout = layout if classes is None else replace(layout, names=str(existing_file(classes).absolute()))
    found = Sources()
    with text_encoding(encoding):
        if taxonomy := open_taxonomy(hierarchy, taxonomy_layout, layout.names):
            found.hierarchy, file = Hierarchy.from_taxonomy(taxonomy), str(existing_file(hierarchy or '').absolute())
            found.shared['hierarchy'] = {'file': file} | taxonomy.layout.given() if taxonomy.layout.given() else file
            found.description.append(f'{hierarchy}: {taxonomy.reading}.')
        known = found.hierarchy.spellings() if found.hierarchy else set()
        opened: dict[Path, Source] = {}
        for split, path in paths.items():
            if path is None:
                continue
            where = locate(path).absolute()
            if where not in opened:
                first = next(iter(opened.values()), None)
                opened[where] = source = _open(where, files, _carried(layout, first), known, need_files, first is None)
                source.dataset.update({'encoding': encoding} if encoding else {})
                found.description.append(f'{path}: {_describe(source)}.')
                if source.kind != (first or source).kind:
                    raise HclError(f'{path}: holds {source.kind}, and another split does not. Give all the same kind.')
            found.splits |= _parts(opened[where], split, paths)
        if files and not any(source.finder for source in opened.values()):
            warn(f'--files is for a table of images or clips, and changes nothing for {paths["train"]}.')
        tables = [source.table.samples for source in opened.values() if source.table]
        if layout.names:
            listed = [name for samples in tables for name in samples.classes or ()]
            labels = () if listed else labels_in(next(iter(opened.values())).read())
            found.shared['classes'] = list(dict.fromkeys(listed or classes_of(layout.names, found.hierarchy, labels)))
    trees = [samples.taxonomy for samples in tables if samples.taxonomy]
    if taxonomy is None and len(trees) > 1 and found.kind == 'features':  # each file implies a part of it
        found.shared['hierarchy'] = Hierarchy.from_taxonomy(Taxonomy.joined(trees)).to_dict()
    found.splits = {split: found.splits[split] for split in SPLITS if split in found.splits}
    return found


def _carried(layout: Layout, first: Source | None) -> Layout:
    """For a further file: what the training data settled, as a smaller split may not show it."""
    if first is None or first.table is None:
        return layout
    settled = first.table.layout.given()
    carried = {
        key: settled[key] for key in ('first_index', 'minus_one', 'path_separator', 'separator') if key in settled
    }
    if carried.get('separator') == NONE and not any(' ' in name for name in labels_in(first.table.samples)):
        del carried['separator']
    return replace(layout, **carried | layout.given() | {'group': None, 'split_column': None})


def _open(
    path: Path, files: str | Path | None, layout: Layout, known: set[str], need_files: bool, is_first: bool
) -> Source:
    suffix = None if path.is_dir() else suffix_of(existing_file(path))
    if suffix == '.arff':
        if layout.names:
            raise HclError(f'{path}: an ARFF file names its own classes. Drop --classes.')
        layout.allow([], path, 'ARFF')
        return Source('features', dict(type='hcl_mm.ArffDataset', ann_file=str(path)), partial(read_arff, path))
    if suffix == '.npz':
        layout.allow(['names'], path, 'arrays')
        read = partial(read_features, path, classes=read_classes(layout.names, known=known) if layout.names else None)
        return Source('features', dict(type='hcl_mm.NpzDataset', ann_file=str(path)), read)
    folder = path if suffix is None else locate(files).absolute() if files else path.parent
    media = FileFinder(folder, (*IMAGE_SUFFIXES, *VIDEO_SUFFIXES))
    where: dict[str, Any] = dict(data_root=str(folder)) | ({} if suffix is None else dict(ann_file=str(path)))
    no_files = HclError(f'{folder}: holds no image or clip. For a table, give their folder with --files.')
    if suffix == '.json' and is_coco(path):
        layout.allow(['names'], path, 'a COCO file')
        if need_files and not media.paths:
            raise no_files
        read = partial(read_coco, path, folder, by_path=not known)
        return Source('images', dict(type='hcl_mm.CocoDataset', **where), read, media)
    features = False if files else None
    table = None if suffix is None else read_labels(path, layout, known, None, media, features, groups=is_first)
    if table and table.layout.feature_columns:
        rows = table.samples
        dataset = dict(type='hcl_mm.FeatureTableDataset', ann_file=str(path), reading=table.layout.given())
        return Source('features', dataset, lambda: rows, table=table)
    if not media.paths and (need_files or table is None):
        raise no_files
    names = [name for name in table.samples.ids[:100] if suffix_of(name) in media.suffixes] if table else []
    if table and not names:
        names = [file for name in table.samples.ids[:100] for file in media.find(name) if suffix_of(file)]
    clips = [name.lower().endswith(VIDEO_SUFFIXES) for name in names or media.paths]
    kind, suffixes = ('clips', VIDEO_SUFFIXES) if 2 * sum(clips) > len(clips) else ('images', IMAGE_SUFFIXES)
    finder = media.of_kind(suffixes) if table else None
    table = table or read_folders(folder, suffixes, layout, known)
    name = 'VideoKeyframe' if kind == 'clips' else 'LabelTable' if finder else 'ImageFolder'
    dataset = dict(type=f'hcl_mm.{name}Dataset', **where) | (
        {'reading': table.layout.given()} if table.layout.given() else {}
    )
    return Source(kind, dataset, lambda: table.samples, finder, table)


def _parts(source: Source, split: str, paths: Paths) -> dict[str, Source]:
    """The splits that a file gives when it is named as ``split``."""
    samples = source.table.samples if source.table else None
    if samples is None or samples.splits is None or len(present := set(samples.splits)) < 2:
        return {split: source}
    if '' in present:
        present.remove('')
        place, count = samples.place(samples.splits.index('')), samples.splits.count('')
        warn(f'{place}: names no split, so {count:,} such rows are not used. To use all, give --split-column none.')
    if split not in present:
        raise HclError(
            f'{samples.source}: has the splits {listing(sorted(present))}, and no {split}. To use all of it, give '
            '--split-column none.'
        )
    labelled = {own for own, labels in zip(samples.splits, samples.labels) if labels}
    parts = [split]
    for other in sorted(present - {split}) if split == 'train' else ():
        if paths.get(other) is None and other in labelled:
            parts.append(other)
        elif paths.get(other) != paths[split]:
            reason = f'--{other} is given' if other in labelled else 'it has no labels'
            warn(f'{samples.source}: its split {other} is not used, as {reason}.')
    return {
        part: replace(source, dataset=source.dataset | {'part': part}, read=partial(samples.part, part))
        for part in parts
    }


def _describe(source: Source) -> str:
    if source.table is None:
        return f'read by {source.dataset["type"]}'
    line = source.table.layout.describe()
    if 'ann_file' in source.dataset:
        return line
    splits = source.table.samples.splits
    parts = ['a folder a class', f'splits from the folders: {listing(sorted(set(splits)))}' if splits else '', line]
    return '; '.join(filter(None, parts))
