"""From the paths and flags that a user gives to a source for each split. It needs neither torch nor OpenMMLab."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

from hcl_mm.errors import HclError, listing, warn
from hcl_mm.formats.annotated import SPLITS, Annotations
from hcl_mm.formats.annotations.files import FileFinder, find_files, list_files, read_folders
from hcl_mm.formats.annotations.layout import LabelTable, Layout
from hcl_mm.formats.annotations.tables import read_labels
from hcl_mm.formats.classes import read_classes
from hcl_mm.formats.features.arff import read_arff
from hcl_mm.formats.features.npz import read_features
from hcl_mm.formats.options import NONE
from hcl_mm.formats.taxonomy.taxonomy import Taxonomy
from hcl_mm.formats.tools.coco import is_coco, read_coco
from hcl_mm.formats.tools.exports import observations_of
from hcl_mm.hierarchy import Hierarchy
from hcl_mm.hierarchy.outputs import classes_of
from hcl_mm.io.images import IMAGE_SUFFIXES
from hcl_mm.io.paths import existing_file, locate, suffix_of
from hcl_mm.io.text import text_encoding
from hcl_mm.samples.reading import open_taxonomy, split_reading
from hcl_mm.type_aliases import ConfigData, ReadingOptions
from hcl_mm.video.clips import VIDEO_SUFFIXES

Paths = Mapping[str, str | Path | None]


@dataclass(frozen=True)
class Source:
    """One split.

    Attributes:
        kind: ``'images'``, ``'clips'`` or ``'features'``.
        dataset: The config of its data set.
        read: Gives its samples, whose files may not have been looked up.
        finder: Looks them up.
        table: The whole table or folder that it is a part of.
    """

    kind: str
    dataset: ConfigData
    read: Callable[[], Annotations]
    finder: FileFinder | None = None
    table: LabelTable | None = None

    def annotations(self) -> Annotations:
        """Its samples, each with its file."""
        annotations = self.read()
        if annotations.files is None and self.finder is not None:
            return replace(annotations, files=find_files(annotations, self.finder))
        return annotations

    @property
    def blank_is_unlabelled(self) -> bool:
        """Whether a sample with no label may just be unlabelled. Marks of 0, or a name for no label, say more."""
        if self.table is None:
            return False
        layout = self.table.layout
        return not (layout.class_columns or layout.mark_column or set(layout.no_label or ()) - {NONE})


@dataclass
class Sources:
    """The splits of a user's data.

    Attributes:
        splits: By ``'train'``, ``'val'`` and ``'test'``.
        shared: The ``hierarchy`` and ``classes`` for every data set, where they are given.
        hierarchy: The one that is given.
        description: How each file is read, a line each.
    """

    splits: dict[str, Source] = field(default_factory=dict)
    shared: ConfigData = field(default_factory=dict)
    hierarchy: Hierarchy | None = None
    description: list[str] = field(default_factory=list)

    @property
    def kind(self) -> str:
        """``'images'``, ``'clips'`` or ``'features'``."""
        return next(iter(self.splits.values())).kind

    @property
    def is_arff(self) -> bool:
        """Whether the files are ARFF, whose labels are tags over a whole hierarchy."""
        return any('Arff' in source.dataset['type'] for source in self.splits.values())

    @property
    def blank_is_unlabelled(self) -> bool:
        """Whether that holds for every split."""
        return all(source.blank_is_unlabelled for source in self.splits.values())

    def datasets(self) -> dict[str, ConfigData]:
        """Each split's config."""
        return {split: source.dataset | self.shared for split, source in self.splits.items()}

    def coarse_labels(self) -> list[str]:
        """The nodes that labels name, and that are not among the listed classes but above some."""
        tree = self.hierarchy
        if tree is None or 'classes' not in self.shared:
            return []
        listed = tree.indices(filter(tree.has, self.shared['classes']))
        labels = {name for source in self.splits.values() for name in source.read().label_names()}
        above = set(tree.closure[listed].indices.tolist()).difference(listed)
        return [tree.names[node] for node in sorted(above.intersection(tree.indices(filter(tree.has, labels))))]


def find_sources(
    paths: Paths,
    hierarchy: Hierarchy | str | Path | None = None,
    files: str | Path | None = None,
    classes: str | Path | None = None,
    reading: ReadingOptions | None = None,
    need_files: bool = True,
) -> Sources:
    """Settle how the data is read. The training data may hold the other splits too.

    Args:
        paths: The file or folder of each of ``'train'``, ``'val'`` and ``'test'`` that is given.
        hierarchy: The taxonomy, or its file.
        files: The folder with a table's images or clips; by default the table's own.
        classes: A file of class names.
        reading: The fields of :class:`Layout` and :class:`TaxonomyLayout` that are settled, and ``encoding``.
        need_files: Refuse a table whose folder holds no image or clip.
    """
    layout, taxonomy_layout, encoding = split_reading(reading)
    if classes is not None:
        layout = replace(layout, names=str(existing_file(classes).absolute()))
    sources = Sources()
    with text_encoding(encoding):
        if isinstance(hierarchy, Hierarchy):
            sources.hierarchy = hierarchy
        elif taxonomy := open_taxonomy(hierarchy, taxonomy_layout, layout.names):
            sources.hierarchy = Hierarchy.from_taxonomy(taxonomy)
            file = str(existing_file(hierarchy or '').absolute())
            options = taxonomy.layout.settled()
            sources.shared['hierarchy'] = {'file': file} | options if options else file
            sources.description.append(f'{hierarchy}: {taxonomy.reading}.')
        known = sources.hierarchy.spellings() if sources.hierarchy else set()
        opened: dict[Path, Source] = {}
        for split, path in paths.items():
            if path is None:
                continue
            where = observations_of(locate(path).absolute())
            if where not in opened:
                first = next(iter(opened.values()), None)
                file_layout = layout if first is None else _further_layout(layout, where)
                source = _open(where, files, file_layout, known, need_files, first.table if first else None)
                if first is not None and source.kind != first.kind:
                    raise HclError(f'{path}: holds {source.kind}, and another split does not. Give all the same kind.')
                if encoding:
                    source.dataset['encoding'] = encoding
                opened[where] = source
                sources.description.append(f'{path}: {_describe(source)}.')
            sources.splits |= _parts(opened[where], split, paths)
        first = next(iter(opened.values()))
        if files and not any(source.finder for source in opened.values()):
            warn(f'--files is for a table of images or clips, and changes nothing for {next(iter(opened))}.')
        tables = [source.table.samples for source in opened.values() if source.table]
        if layout.names:
            listed = [name for samples in tables for name in samples.classes or ()]
            listed = listed or list(classes_of(layout.names, sources.hierarchy, first.read().label_names()))
            sources.shared['classes'] = list(dict.fromkeys(listed))
    trees = [samples.taxonomy for samples in tables if samples.taxonomy]
    if hierarchy is None and len(trees) > 1 and sources.kind == 'features':  # each file implies a part of it
        sources.shared['hierarchy'] = Hierarchy.from_taxonomy(Taxonomy.joined(trees)).to_dict()
    sources.splits = {split: sources.splits[split] for split in SPLITS if split in sources.splits}
    return sources


def _further_layout(layout: Layout, path: Path) -> Layout:
    """The flags that also hold for the validation and the test data."""
    return replace(layout, split_column=None, group=None if path.is_dir() else layout.group)


def _open(
    path: Path, files: str | Path | None, layout: Layout, known: set[str], need_files: bool, earlier: LabelTable | None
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
    folder = path
    place: ConfigData = dict(data_root=str(path))
    if suffix is not None:
        folder = locate(files).absolute() if files else path.parent
        place = dict(data_root=str(folder), ann_file=str(path))
    media = FileFinder(folder, (*IMAGE_SUFFIXES, *VIDEO_SUFFIXES))
    no_files = HclError(
        f'{folder}: holds no image or clip. For a table, give their folder with --files, or name its numbers '
        'with --feature-columns.'
    )
    if suffix == '.json' and is_coco(path):
        layout.allow(['names', 'group'], path, 'a COCO file')
        if layout.group:
            place['group'] = layout.group
        if need_files and not media.paths:
            raise no_files
        read = partial(read_coco, path, folder, by_path=not known, group=layout.group)
        return Source('images', dict(type='hcl_mm.CocoDataset', **place), read, media)
    table = None
    if suffix is not None:
        table = read_labels(path, layout, known, None, media, False if files else None, groups=True, earlier=earlier)
    if table and table.layout.feature_columns:
        rows = table.samples
        dataset = dict(type='hcl_mm.FeatureTableDataset', ann_file=str(path), reading=table.layout.settled())
        return Source('features', dataset, lambda: rows, table=table)
    names = _some_file_names(table, media)
    if (need_files or table is None) and not any(map(media.find, names)) and not media.paths:
        if table is None:
            list_files(folder, media.suffixes)  # names a link that leads nowhere
        raise no_files
    are_clips = [name.lower().endswith(VIDEO_SUFFIXES) for name in names or media.paths]
    kind = 'clips' if 2 * sum(are_clips) > len(are_clips) else 'images'
    suffixes = VIDEO_SUFFIXES if kind == 'clips' else IMAGE_SUFFIXES
    if table is None:
        dataset_type = 'ImageFolder'
        finder = None
        table = read_folders(folder, suffixes, layout, known)
    else:
        dataset_type = 'LabelTable'
        finder = FileFinder(folder, suffixes, media)
    if kind == 'clips':
        dataset_type = 'VideoKeyframe'
    dataset = dict(type=f'hcl_mm.{dataset_type}Dataset', **place)
    if table.layout.settled():
        dataset['reading'] = table.layout.settled()
    annotations = table.samples
    return Source(kind, dataset, lambda: annotations, finder, table)


def _some_file_names(table: LabelTable | None, media: FileFinder) -> list[str]:
    """A few of a table's files, whose extensions say whether they are images or clips."""
    if table is None:
        return []
    ids = table.samples.ids[:100]
    names = [name for name in ids if suffix_of(name) in media.suffixes]
    return names or [file for name in ids for file in media.find(name) if suffix_of(file)]


def _parts(source: Source, split: str, paths: Paths) -> dict[str, Source]:
    """The splits that a file gives when it is named as ``split``."""
    samples = source.table.samples if source.table else None
    if samples is None or samples.splits is None or len(set(samples.splits)) < 2:
        return {split: source}
    present = set(samples.splits) - {''}
    if count := samples.splits.count(''):
        place = samples.place(samples.splits.index(''))
        warn(f'{place}: names no split, so {count:,} such rows are not used. To use all, give --split-column none.')
    if split not in present:
        raise HclError(
            f'{samples.source}: has the splits {listing(sorted(present))}, and no {split}. To use all of it, give '
            '--split-column none.'
        )
    labelled = {name for name, labels in zip(samples.splits, samples.labels) if labels}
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
        return f'written by {source.table.tool}; {line}' if source.table.tool else line
    parts = ['a folder a class']
    if splits := source.table.samples.splits:
        parts.append(f'splits from the folders: {listing(sorted(set(splits)))}')
    return '; '.join(filter(None, [*parts, line]))
