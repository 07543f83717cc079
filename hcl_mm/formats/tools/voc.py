"""Pascal VOC: an XML file for each photo, beside it or in ``Annotations``."""

import os
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from posixpath import basename, splitext

from hcl_mm.errors import HclError, listing
from hcl_mm.formats.annotated import split_named
from hcl_mm.formats.annotations.box_rows import BoxRow, opened_rows
from hcl_mm.formats.annotations.cells import NO_CLASS
from hcl_mm.formats.annotations.files import walk_files
from hcl_mm.formats.annotations.opened import Opened
from hcl_mm.formats.boxes import around, canvas_of
from hcl_mm.io.images import IMAGE_SUFFIXES
from hcl_mm.io.text import read_text, read_xml

_MASK_FOLDERS = ('SegmentationClass', 'SegmentationObject')  # their pictures are named as the photos are


def has_voc_files(root: Path, names: Sequence[str]) -> bool:
    """Whether one of a folder's first XML files is an ``annotation``. Cameras write other XML beside their clips."""
    for name in names[:20]:
        try:
            if read_xml(root / name).tag == 'annotation':
                return True
        except HclError:
            continue
    return False


def read_voc(root: Path) -> Opened:
    """A row an object. A photo belongs to the XML file of its name, since ``filename`` is often out of date."""
    names, unused = walk_files(root, {*IMAGE_SUFFIXES, '.xml'})
    records = [name for name in names if name.lower().endswith('.xml')]
    if not has_voc_files(root, records):
        raise HclError(f'{root}: is a folder, and no export that is known. Give the file of the labels.')
    photos = defaultdict(list)
    for name in names:
        if not name.lower().endswith('.xml') and not any(folder in name.split('/') for folder in _MASK_FOLDERS):
            photos[_stem(name)].append(name)
    listed_splits = _listed_splits(root)
    rows = []
    owners: dict[str, str] = {}
    for record in records:
        place = str(root / record)
        annotation = read_xml(root / record)
        if annotation.tag != 'annotation':
            continue
        stated_name = (annotation.findtext('filename') or '').strip() or _stem(record)
        file = _nearest(record, photos.get(_stem(record), []), place) or stated_name
        if owners.setdefault(file, record) != record:
            raise HclError(
                f'{root}: {listing([owners[file], record])} both describe {file}. Keep each beside its photo.'
            )
        folder_splits = filter(None, map(split_named, record.split('/')[:-1]))
        split = listed_splits.get(_stem(record)) or next(folder_splits, '')
        canvas = canvas_of(annotation.findtext('size/width'), annotation.findtext('size/height'))
        objects = annotation.findall('object')
        for entry in objects:
            corners = [[entry.findtext(f'bndbox/{axis}{end}') for axis in 'xy'] for end in ('min', 'max')]
            rectangle = None if entry.find('bndbox') is None else around(corners, canvas, place)
            rows.append(BoxRow(file, (entry.findtext('name') or '').strip(), split, rectangle))
        if not objects:
            rows.append(BoxRow(file, NO_CLASS, split, None))
    others = sorted(set(names).difference(records, owners))
    return opened_rows(rows, root, 'Pascal VOC', unused + [(name, 'has no XML file') for name in others])


def _stem(name: str) -> str:
    return splitext(basename(name))[0]


def _nearest(record: str, photos: list[str], place: str) -> str | None:
    """Among photos of the record's name, the one whose folders differ in at most one, as ``Annotations`` does."""
    folders = record.split('/')[:-1]

    def distance(photo: str) -> int:
        others = photo.split('/')[:-1]
        start = len(os.path.commonprefix([folders, others]))
        end = len(os.path.commonprefix([folders[start:][::-1], others[start:][::-1]]))
        return max(len(folders), len(others)) - start - end

    least = min(map(distance, photos), default=0)
    nearest = [photo for photo in photos if distance(photo) == least <= 1]
    if len(nearest) > 1:
        raise HclError(f'{place}: could describe {listing(nearest, 3)}. Keep it beside its photo.')
    return nearest[0] if nearest else None


def _listed_splits(root: Path) -> dict[str, str]:
    """Each photo's split by its name, from ``ImageSets/Main``."""
    splits: dict[str, str] = {}
    for name, split in (('trainval', 'train'), ('train', 'train'), ('val', 'val'), ('test', 'test')):
        for file in [*root.glob(f'ImageSets/Main/{name}.txt'), *root.glob(f'*/ImageSets/Main/{name}.txt')]:
            splits |= dict.fromkeys((basename(line.strip()) for line in read_text(file).split('\n')), split)
    return splits
