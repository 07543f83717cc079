"""YOLO: ``data.yaml`` names the classes and the splits' photos, and each photo has a text file of boxes."""

import os
import re
from pathlib import Path
from typing import Any

from hcl_mm.errors import HclError, quote
from hcl_mm.formats.annotated import SPLITS, Unused
from hcl_mm.formats.annotations.box_rows import BoxRow, opened_rows
from hcl_mm.formats.annotations.cells import NO_CLASS
from hcl_mm.formats.annotations.files import walk_files
from hcl_mm.formats.annotations.opened import Opened
from hcl_mm.formats.boxes import FRACTIONS, Rectangle, around, rectangle_of
from hcl_mm.io.images import IMAGE_SUFFIXES
from hcl_mm.io.numbers import whole_number
from hcl_mm.io.text import read_text, read_tree


def yolo_file(folder: Path) -> Path | None:
    """The file that describes a folder as a YOLO data set, if it has one and files of boxes."""
    if not any(any(folder.glob(pattern)) for pattern in ('labels', '*/labels', '*/*.txt', 'images/*/*.txt')):
        return None
    candidates = sorted([*folder.glob('[!.]*.yaml'), *folder.glob('[!.]*.yml')], key=lambda path: path.stem != 'data')
    for path in candidates:
        if {'names', 'train'} <= set(re.findall(r'(?m)^(\w+)\s*:', read_text(path))):
            return path
    return None


def read_yolo(path: Path, needs_labels: bool) -> Opened:
    """A row a box. A photo with no text file, or an empty one, has no object."""
    content = read_tree(path)
    if not isinstance(content, dict) or not any(map(content.get, SPLITS)):
        raise HclError(f"{path}: is not YOLO's data.yaml, which has train and names. Give that, or a table.")
    names = _class_names(content.get('names'), path)
    rows = []
    unused: Unused = []
    splits: dict[Path, str] = {}
    for split in SPLITS:
        entries = content.get(split) or (content.get('valid') if split == 'val' else None) or []
        for entry in entries if isinstance(entries, list) else [entries]:
            place = _located(str(entry), str(content.get('path') or '.'), path)
            if place is None and split != 'train':  # exports name a test split whether it has photos or not
                unused.append((str(entry), 'is a split that is not there'))
                continue
            if place is None:
                raise HclError(f'{path}: {quote(entry)} is not there. Correct train, or path.')
            for photo in _photos(place, path.parent, unused):
                name = _shown(photo, path.parent)
                if photo in splits:
                    unused.append((name, f'is listed twice: it stays in {splits[photo]}'))
                    continue
                splits[photo] = split
                objects = _objects(_text_file(photo), names, 'kpt_shape' in content)
                rows += [BoxRow(name, label, split, box) for label, box in objects] or [
                    BoxRow(name, NO_CLASS, split, None)
                ]
    if needs_labels and rows and not any(row.rectangle for row in rows):
        raise HclError(f'{path}: no photo has a box. The boxes of images/train/a.jpg belong in labels/train/a.txt.')
    used = set(map(_text_file, splits))
    for folder in sorted({file.parent for file in used} - {photo.parent for photo in splits}):
        strays = sorted(file for file in folder.glob('[!.]*.txt') if file not in used and file.name != 'classes.txt')
        unused += [(_shown(file, path.parent), 'has boxes for no listed photo') for file in strays]
    return opened_rows(rows, path, 'YOLO', unused, tuple(dict.fromkeys(names.values())))


def _class_names(names: Any, path: Path) -> dict[int, str]:
    if isinstance(names, list):
        names = {str(index): name for index, name in enumerate(names)}
    is_mapping = isinstance(names, dict) and names and all(re.fullmatch(r'\d{1,9}', key) for key in names)
    if not is_mapping or not all(isinstance(name, str) and name.strip() for name in names.values()):
        raise HclError(f'{path}: names must list the classes, or map each index to one. Mend it.')
    return dict(sorted((int(key), name.strip()) for key, name in names.items()))


def _located(entry: str, base: str, path: Path) -> Path | None:
    """A split's folder or list. ``path`` is often that of another machine, and Roboflow writes a needless ``../``."""
    entry = entry.replace('\\', '/')
    folder = path.parent
    base_folder = folder / Path(base.replace('\\', '/')).expanduser()
    places = [base_folder / entry, folder / entry, folder / base_folder.name / entry]
    if entry.startswith('../'):
        places.insert(0, folder / entry[3:])
    return next((Path(os.path.normpath(place)) for place in places if place.exists()), None)


def _photos(place: Path, folder: Path, unused: Unused) -> list[Path]:
    """Those in a folder, or those that a text file lists."""
    if place.is_dir():
        names, unread = walk_files(place, IMAGE_SUFFIXES)
        unused += unread
        return [place / name for name in names]
    photos = []
    for line in filter(None, map(str.strip, read_text(place).replace('\\', '/').split('\n'))):
        paths = [place.parent / line, folder / line, folder / line.removeprefix('data/')]  # CVAT writes that start
        photos.append(Path(os.path.normpath(next((path for path in paths if path.exists()), paths[0]))))
    return photos


def _shown(file: Path, folder: Path) -> str:
    return (file.relative_to(folder) if file.is_relative_to(folder) else file).as_posix()


def _text_file(photo: Path) -> Path:
    """Under ``labels`` in place of the last ``images``, or else beside the photo."""
    beside = photo.with_suffix('.txt')
    mirrored = Path('/labels/'.join(beside.as_posix().rsplit('/images/', 1)))
    return mirrored if mirrored.parent.is_dir() else beside


def _objects(file: Path, names: dict[int, str], has_keypoints: bool) -> list[tuple[str, Rectangle]]:
    """A line is a class's index and then a box's centre and size, or a polygon's corners."""
    objects = []
    for number, line in enumerate(read_text(file).split('\n') if file.is_file() else (), 1):
        if not line.strip():
            continue
        place = f'{file}, line {number}'
        index, *values = line.split()
        name = names.get(whole_number(index))  # type: ignore[arg-type]
        if name is None:
            raise HclError(f'{place}: {quote(index)} is the index of no class. Count the {len(names)} names from 0.')
        if len(values) > 5 and not has_keypoints:
            rectangle = around([values[start : start + 2] for start in range(0, len(values) - 1, 2)], FRACTIONS, place)
        else:  # a fifth number is a confidence
            x, y, width, height, _ = rectangle_of(values[:4], FRACTIONS, place)
            rectangle = Rectangle(x - width / 2, y - height / 2, width, height, FRACTIONS)
        objects.append((name, rectangle))
    return objects
