"""The one door for users' data: a folder, a table, a tool's export, COCO, ARFF, .npz or a DataFrame."""

import os
from collections.abc import Collection, Sequence
from dataclasses import replace
from pathlib import Path
from posixpath import dirname
from typing import TYPE_CHECKING, TypeAlias, cast

from hcl_mm.errors import HclError, listing
from hcl_mm.formats.annotated import Annotations
from hcl_mm.formats.annotations.files import FOLDER, FileFinder, find_files, folders_of, walk_files
from hcl_mm.formats.annotations.folders import are_class_folders, label_by_folder
from hcl_mm.formats.annotations.layout import Layout
from hcl_mm.formats.annotations.opening import open_labels
from hcl_mm.formats.annotations.tables import applicable_to_table, read_labels
from hcl_mm.formats.boxes import place_boxes
from hcl_mm.formats.classes import read_classes
from hcl_mm.formats.features.arff import read_arff
from hcl_mm.formats.features.npz import read_features
from hcl_mm.formats.options import says_none
from hcl_mm.formats.tools import roboflow
from hcl_mm.formats.tools.camtrap_dp import observations_of
from hcl_mm.formats.tools.coco import is_coco, read_coco
from hcl_mm.formats.tools.voc import has_voc_files
from hcl_mm.formats.tools.yolo import yolo_file
from hcl_mm.io.images import IMAGE_SUFFIXES
from hcl_mm.io.paths import VIDEO_SUFFIXES, existing_file, locate, suffix_of
from hcl_mm.io.table_files import is_frame, table_of_frame
from hcl_mm.io.tables import Table, header_key
from hcl_mm.io.text import read_json
from hcl_mm.type_aliases import ConfigData

if TYPE_CHECKING:
    from pandas import DataFrame

Source: TypeAlias = 'str | Path | DataFrame'
MEDIA_SUFFIXES = frozenset({*IMAGE_SUFFIXES, *VIDEO_SUFFIXES})
_SUFFIXES = {'images': IMAGE_SUFFIXES, 'clips': VIDEO_SUFFIXES}
_STRAY_REASONS = {'images': 'is a clip among photos', 'clips': 'is a photo among clips'}
_OPTIONS = {'folder': ['names', 'first_index'], 'coco': ['names', 'group'], 'arff': [], 'npz': ['names']}


def read_source(
    source: Source,
    layout: Layout,
    *,
    known: Collection[str] = (),
    files: str | Path | None = None,
    earlier: Annotations | None = None,
    crops: bool | None = None,
    needs_labels: bool = True,
    finds_files: bool = True,
) -> Annotations:
    """All the samples of a source, in all its splits. A missing file has the path where it was expected.

    Args:
        source: A folder, a file or a DataFrame.
        known: The names that a label may have.
        files: The folder with a table's images or clips; by default the table's own, or the current one.
        earlier: The training data, which settles what a smaller split may not show.
        crops: Whether each of the source's boxes is a sample. None says so for sources that hold nothing but boxes.
        needs_labels: False reads no label. Every file of a folder is then a sample, and rows may repeat a file.
        finds_files: False looks into no folder for a table's files, and leaves ``files`` None.
    """
    place, data_format = _identify(source)
    if not needs_labels:
        layout = layout.without_labels()
    if not is_frame(source) and not (needs_labels or crops) and _is_plain_folder(locate(source).absolute()):
        return _list_folder(locate(source).absolute())
    is_folder = data_format == 'folder'
    if isinstance(place, Path) and is_folder and (samples := _read_folder(place, layout, known, crops, needs_labels)):
        return samples
    if isinstance(place, Path) and data_format in ('arff', 'npz'):
        return _read_arrays(place, data_format, layout, known, needs_labels)
    folder = Path.cwd() if isinstance(place, Table) else place if place.is_dir() else place.parent
    folder = locate(files).absolute() if files else folder
    finder = FileFinder(folder, MEDIA_SUFFIXES) if finds_files else None
    if isinstance(place, Path) and data_format == 'coco':
        layout.allow(_OPTIONS['coco'], place, 'a COCO file')
        samples = read_coco(
            place, folder, by_path=not known, group=layout.group, needs_labels=needs_labels, crops=bool(crops)
        )
        samples.files = None
    else:
        samples = read_labels(
            place,
            layout,
            known,
            finder=finder,
            features=False if files else None,
            groups=True,
            earlier=earlier,
            needs_labels=needs_labels,
            crops=crops,
        )
        samples = _without_other_splits(samples) if needs_labels else samples
    if samples.kind == 'features':
        return samples
    samples.kind = _kind_of(samples.ids, finder)
    if needs_labels:
        samples = _of_one_kind(samples)
    if finder:
        samples.folder = str(folder)
        finder = FileFinder(folder, _SUFFIXES[samples.kind], finder) if needs_labels else finder
        samples.files = find_files(samples, finder, missing_ok=True)
        if samples.layout.group == FOLDER and FOLDER not in map(header_key, samples.columns):
            samples.groups = folders_of(samples.files)  # however each table spells its paths
    return samples if samples.rectangles is None else place_boxes(samples, needs_labels)


def applicable(layout: Layout, source: Source) -> Layout:
    """Without the options that name columns which a source lacks, or that mean nothing for its kind."""
    place, data_format = _identify(source)
    if isinstance(place, Table) or data_format == 'table':
        return applicable_to_table(layout, open_labels(place, layout.header, needs_labels=False))
    names = set(_OPTIONS[data_format])
    if data_format == 'coco' and layout.group:
        images = read_json(place).get('images') if place.is_file() else None
        if not isinstance(images, list) or not any(
            isinstance(image, dict) and layout.group in image for image in images
        ):
            names.remove('group')
    return Layout.of({name: value for name, value in layout.settled().items() if name in names or says_none(value)})


def dataset_config(samples: Annotations) -> ConfigData:
    """The config of the data set that reads a source as it was read here. One with splits needs ``part`` too."""
    if samples.boxes is not None:
        raise HclError(f'{samples.source}: a config reads whole photos, and no boxes. Give --no-crops, or use fit.')
    path = str(observations_of(Path(samples.source)))
    if samples.format in ('arff', 'npz'):
        return dict(type=f'hcl_mm.{samples.format.title()}Dataset', ann_file=path)
    reading = samples.layout.settled()
    if samples.kind == 'features':
        return dict(type='hcl_mm.FeatureTableDataset', ann_file=path, reading=reading)
    if samples.format == 'coco':
        return dict(type='hcl_mm.CocoDataset', data_root=samples.folder, ann_file=path, **reading)
    name = 'VideoKeyframe' if samples.kind == 'clips' else 'ImageFolder' if samples.format == 'folder' else 'LabelTable'
    config: ConfigData = dict(type=f'hcl_mm.{name}Dataset', data_root=samples.folder)
    if samples.format != 'folder':
        config['ann_file'] = path
    return config | ({'reading': reading} if reading else {})


def _is_plain_folder(path: Path) -> bool:
    """Camtrap DP is none, as its tables say when and where each photo was taken."""
    return observations_of(path).is_dir()


def _identify(source: Source) -> tuple[Path | Table, str]:
    """What to read, and its format."""
    if is_frame(source):
        table = table_of_frame(source)
        is_filled = cast('DataFrame', source).notna().any(axis=1).tolist()  # a CSV file's empty rows are skipped too
        return table if all(is_filled) or not any(is_filled) else table.where(is_filled), 'table'
    path = observations_of(locate(source).absolute())
    if path.is_dir():
        if (path / 'annotations.xml').is_file() and (path / 'images').is_dir():  # as CVAT's export unpacks
            return path / 'annotations.xml', 'table'
        if yolo_file(path) or roboflow.files_by_split(path, roboflow.CLASSES):
            return yolo_file(path) or path, 'table'
        return path, 'coco' if roboflow.files_by_split(path, roboflow.COCO) else 'folder'
    suffix = suffix_of(existing_file(path))
    if suffix in MEDIA_SUFFIXES:
        return path, 'folder'
    if suffix in ('.arff', '.npz'):
        return path, suffix[1:]
    return path, 'coco' if suffix == '.json' and is_coco(path) else 'table'


def _read_arrays(
    path: Path, data_format: str, layout: Layout, known: Collection[str], needs_labels: bool
) -> Annotations:
    if data_format == 'npz':
        layout.allow(_OPTIONS['npz'], path, 'arrays')
        return read_features(path, needs_labels, read_classes(layout.names, known=known) if layout.names else None)
    if layout.names:
        raise HclError(f'{path}: an ARFF file names its own classes. Drop --classes.')
    layout.allow([], path, 'ARFF')
    samples = read_arff(path)
    count = len(samples.ids)
    return samples if needs_labels else replace(samples, labels=[[]] * count, is_labelled=[False] * count)


def _list_folder(path: Path) -> Annotations:
    """Every image and clip under a folder; or one file."""
    root = path if path.is_dir() else path.parent
    names, unused = walk_files(root, MEDIA_SUFFIXES) if path.is_dir() else ([path.name], [])
    if not names:
        raise HclError(f'{path}: holds no image or clip. Check the folder.')
    top = root.resolve().name
    return Annotations(
        str(path),
        names,
        [[]] * len(names),
        files=[os.path.join(root, name) for name in names],
        is_labelled=[False] * len(names),
        columns={'folder': [dirname(name) or top for name in names]},
        unused=unused,
        kind=_kind_of(names, None),
        format='folder',
        folder=str(root),
    )


def _read_folder(
    root: Path, layout: Layout, known: Collection[str], crops: bool | None, needs_labels: bool
) -> Annotations | None:
    """None if the labels are in Pascal VOC's files: where the folders name no classes, or the boxes are asked for."""
    if not root.is_dir():
        if needs_labels:
            raise HclError(f'{root}: is one file, and has no label. Give a folder of class folders, or a table.')
        return _list_folder(root)
    paths, unused = walk_files(root, {*MEDIA_SUFFIXES, '.xml'})
    names = [name for name in paths if not name.lower().endswith('.xml')]
    has_boxes = has_voc_files(root, [name for name in paths if name.lower().endswith('.xml')])
    if has_boxes and (crops or not are_class_folders(names)):
        return None
    if not needs_labels:
        return _list_folder(root)
    if not names:
        hint = 'For a table, give its file, and the folder of its images with --files.'
        raise HclError(f'{root}: holds no image or clip. {hint}')
    samples = label_by_folder(root, names, layout, known, unused)
    return _of_one_kind(replace(samples, kind=_kind_of(samples.ids, None), folder=str(root), has_boxes=has_boxes))


def _kind_of(ids: Sequence[str], finder: FileFinder | None) -> str:
    """Whether most files are images or clips. Of ids without an extension, a few are looked up."""
    names = [name for name in ids if os.path.splitext(name)[1].lower() in MEDIA_SUFFIXES]
    if finder and not names:
        names = [file for name in ids[:100] for file in finder.find(name) if suffix_of(file)] or finder.paths
    return 'clips' if 2 * sum(name.lower().endswith(VIDEO_SUFFIXES) for name in names) > len(names) else 'images'


def _of_one_kind(samples: Annotations) -> Annotations:
    """A model learns from photos or from clips. The fewer are left out, unless a class would go with them."""
    others = _SUFFIXES['clips' if samples.kind == 'images' else 'images']
    strays = {
        row: _STRAY_REASONS[samples.kind] for row, name in enumerate(samples.ids) if name.lower().endswith(others)
    }
    rest = samples.without(strays)
    if strays and (lost := sorted(samples.label_names() - rest.label_names())):
        fewer = 'clips' if samples.kind == 'images' else 'photos'
        hint = (
            'A model learns from one kind: keep the photos and the clips apart, or save frames of the clips as photos.'
        )
        raise HclError(f'{samples.source}: holds both photos and clips, and only {fewer} of {listing(lost)}. {hint}')
    return rest


def _without_other_splits(samples: Annotations) -> Annotations:
    """Without the rows whose split has a name that is not known. A blank one stays, with the split ``''``."""
    cells = samples.columns.get(samples.layout.split_column or '', ())
    rows = enumerate(zip(cells, samples.splits or ()))
    return samples.without({row: f'is in no known split: {cell}' for row, (cell, split) in rows if cell and not split})
