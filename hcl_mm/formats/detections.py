"""A detector's boxes for the user's photos: MegaDetector's or SpeciesNet's output, or COCO results."""

import os
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

from hcl_mm.errors import HclError, listing, quote
from hcl_mm.formats.boxes import FRACTIONS, Rectangle, box_in, canvas_of, check_are_pixels, rectangle_of
from hcl_mm.formats.matching import PhotoMatcher
from hcl_mm.io.boxes import Box
from hcl_mm.io.images import upright_size
from hcl_mm.io.json_stream import json_items, json_start
from hcl_mm.io.paths import existing_file

NOT_SEEN = "is not in the detector's file"
FAILED = 'could not be read by the detector'
UNCLASSIFIED_CATEGORIES = {'person': 'human', 'human': 'human', 'vehicle': 'vehicle'}  # each with Camtrap DP's name
_WHOLE_IMAGE = 'whole_image_classification'  # SpeciesNet lists its answer for the whole photo among the boxes
_NAME_KEYS = ('images.item.file', 'predictions.item.filepath', 'images.item.file_name')


class Detection(NamedTuple):
    """A box, with the detector's confidence and its name for what is in it."""

    box: Box
    confidence: float
    category: str

    @property
    def is_classified(self) -> bool:
        """People and vehicles keep the detector's name."""
        return self.category.casefold() not in UNCLASSIFIED_CATEGORIES


class Detections(NamedTuple):
    """What a detector says of one photo.

    Attributes:
        boxes: The confident ones, in the file's order.
        error: Why nothing is known of the photo, as a reason in ``Annotations.unused`` is phrased.
        unused: The reason for each confident box that cannot be used.
    """

    boxes: tuple[Detection, ...] = ()
    error: str | None = None
    unused: tuple[str, ...] = ()

    @property
    def is_empty(self) -> bool:
        """Whether the detector looked, and found nothing."""
        return not self.boxes and self.error is None


class _RawBox(NamedTuple):
    rectangle: Rectangle
    confidence: float
    category: str


_EMPTY = Detections()
Record = tuple[str, list[_RawBox] | str]  # a photo's name, with its confident boxes or with the detector's failure


def read_detections(
    path: str | Path, files: Sequence[str], min_confidence: float, image_ids: Sequence[str] | None = None
) -> list[Detections]:
    """One entry for each of ``files``. The detector's file is streamed.

    Args:
        files: The photos, which may repeat.
        min_confidence: A box below it is no box.
        image_ids: Each photo's id in its COCO file, for COCO results that have no ``file_name``. By default an
            ``image_id`` is a file's name without its extension.
    """
    if not 0 <= min_confidence <= 1:
        raise HclError(f'--min-detection is {min_confidence}. Give a confidence from 0 to 1.')
    path = existing_file(path)
    shared = cache(lambda value: value)  # a million boxes share a few thousand numbers
    results: dict[str, Detections] = {}
    with mending(path):
        photos, absent = _records_by_photo(path, files, min_confidence, image_ids)
        for file, raw_boxes in photos:
            detections = _placed(file, raw_boxes, shared)
            if file not in results or results[file].error:  # a second run may have read what the first could not
                results[file] = detections
    return [results.get(file, absent) for file in files]


@contextmanager
def mending(path: Path) -> Iterator[None]:
    """Turn a missing or mistyped field of a detector's file into a message."""
    try:
        yield
    except HclError:
        raise
    except (KeyError, TypeError, AttributeError, ValueError) as error:
        problem = f'{error} is missing' if isinstance(error, KeyError) else f'a value is of the wrong kind ({error})'
        raise HclError(f'{path}: is not as a detector writes it, as {problem}. Run the detector again.') from None


def is_megadetector(path: Path) -> bool:
    """Whether a detector's file has MegaDetector's format."""
    return json_start(path) == '{' and next(json_items(path, _NAME_KEYS[0]), None) is not None


def _records_by_photo(
    path: Path, files: Sequence[str], least: float, image_ids: Sequence[str] | None
) -> tuple[Iterator[Record], Detections]:
    """The records of the user's photos, and what holds for a photo that has none."""
    absent = Detections(error=NOT_SEEN)
    if json_start(path) == '[':
        first = next(json_items(path, 'item'), {'image_id': None})
        if 'image_id' in first and 'file_name' not in first:
            return _by_image_id(path, files, least, image_ids), _EMPTY
        name_key = 'item.file' if 'file' in first else 'item.file_name'
        records = _corner_records(path, least) if 'file' in first else iter(_results(path, least, 'file_name').items())
        absent = absent if 'file' in first else _EMPTY
    else:
        name_key = next((key for key in _NAME_KEYS if next(json_items(path, key), None) is not None), '')
        if not name_key:
            raise HclError(
                f"{path}: names no photo as MegaDetector's, SpeciesNet's or COCO's results do. Give one of those."
            )
        records = (_megadetector_records, _speciesnet_records, _coco_records)[_NAME_KEYS.index(name_key)](path, least)
    matcher = PhotoMatcher(files, json_items(path, name_key), path)

    def matched() -> Iterator[Record]:
        is_any = False
        for name, raw_boxes in records:
            if file := matcher.photo(name):
                is_any = True
                yield file, raw_boxes
        if files and not is_any:
            example = quote(next(json_items(path, name_key)))
            hint = 'Give the folder of photos that the detector was run on.'
            raise HclError(f'{path}: names none of the photos, such as {files[0]}. Its first is {example}. {hint}')

    return matched(), absent


def _placed(file: str, raw_boxes: list[_RawBox] | str, shared: Any) -> Detections:
    if isinstance(raw_boxes, str):
        return shared(Detections(error=f'{FAILED}: {raw_boxes}'))
    if not raw_boxes:
        return _EMPTY
    try:
        size = upright_size(file)
    except HclError as error:
        return Detections(error=f'cannot be read: {str(error).partition(": ")[2]}')
    boxes: dict[Box, Detection] = {}
    unused = []
    for rectangle, confidence, category in raw_boxes:
        box = box_in(rectangle, size)
        if isinstance(box, str):
            unused.append(box)
            continue
        if box in boxes:
            unused.append('has the same box twice')
        if box not in boxes or confidence > boxes[box].confidence:
            boxes[box] = Detection(Box(*map(shared, box)), confidence, shared(category))
    return (
        Detections(tuple(boxes.values()), None, tuple(unused))
        if boxes
        else Detections((), unused[0], tuple(unused[1:]))
    )


def _megadetector_records(path: Path, least: float) -> Iterator[Record]:
    """A category that the file does not list is no detection, as the format says."""
    categories = next(json_items(path, 'detection_categories'), None) or {'1': 'animal', '2': 'person', '3': 'vehicle'}
    for image in json_items(path, 'images.item'):
        if image.get('failure') or image.get('detections') is None:
            yield image['file'], str(image.get('failure') or 'it has no list of detections')
        else:
            yield image['file'], _confident(image['detections'], categories, least, f'{path}, {quote(image["file"])}')


def _speciesnet_records(path: Path, least: float) -> Iterator[Record]:
    """A failure of SpeciesNet's own classifier leaves the boxes whole."""
    for image in json_items(path, 'predictions.item'):
        failures = image.get('failures') or []
        if 'DETECTOR' in failures or image.get('detections') is None:
            yield image['filepath'], ', '.join(failures) or 'it has no list of detections'
        else:
            labels = {str(entry['category']): entry['label'] for entry in image['detections']}
            categories = {key: label for key, label in labels.items() if label != _WHOLE_IMAGE}
            yield (
                image['filepath'],
                _confident(image['detections'], categories, least, f'{path}, {quote(image["filepath"])}'),
            )


def _confident(entries: list[dict[str, Any]], categories: dict[str, str], least: float, place: str) -> list[_RawBox]:
    raw_boxes = []
    for entry in entries:
        if (confidence := float(entry['conf'])) >= least and (name := categories.get(str(entry['category']))):
            raw_boxes.append(_RawBox(rectangle_of(entry['bbox'], FRACTIONS, place), confidence, name.strip()))
    return raw_boxes


def _corner_records(path: Path, least: float) -> Iterator[Record]:
    """The list that Microsoft's ``megadetector`` command writes, whose boxes are two corners in pixels."""
    for image in json_items(path, 'item'):
        raw_boxes = []
        for entry in image['detections']:
            left, top, right, bottom, _ = rectangle_of(entry['bbox'], None, f'{path}, {quote(image["file"])}')
            if entry['confidence'] >= least:
                raw_boxes.append(
                    _RawBox(Rectangle(left, top, right - left, bottom - top), entry['confidence'], entry['category'])
                )
        yield image['file'], raw_boxes


def _coco_records(path: Path, least: float) -> Iterator[Record]:
    """A whole COCO file, whose annotations may have a ``score``."""
    names = {category['id']: str(category['name']) for category in json_items(path, 'categories.item')}
    results = _results(path, least, 'image_id', 'annotations.item', names)
    for image in json_items(path, 'images.item'):
        canvas = canvas_of(image.get('width'), image.get('height'))
        raw_boxes = results.pop(str(image['id']), [])
        yield (
            image['file_name'],
            [entry._replace(rectangle=entry.rectangle._replace(canvas=canvas)) for entry in raw_boxes],
        )


def _results(
    path: Path, least: float, key: str, prefix: str = 'item', names: dict[Any, str] | None = None
) -> dict[str, list[_RawBox]]:
    """COCO's entries by their photo, which they may name in any order."""
    results: dict[str, list[_RawBox]] = defaultdict(list)
    for number, entry in enumerate(json_items(path, prefix), 1):
        raw_boxes = results[str(entry[key])]
        if entry.get('bbox') and entry.get('score', 1) >= least:
            category = (names or {}).get(entry['category_id'], str(entry['category_id']))
            raw_boxes.append(
                _RawBox(rectangle_of(entry['bbox'], None, f'{path}, entry {number}'), entry.get('score', 1), category)
            )
    check_are_pixels((entry.rectangle for raw_boxes in results.values() for entry in raw_boxes), str(path))
    return results


def _by_image_id(path: Path, files: Sequence[str], least: float, image_ids: Sequence[str] | None) -> Iterator[Record]:
    """COCO results list only what was found, so a photo that they do not name is empty."""
    keys = image_ids or [os.path.splitext(os.path.basename(file))[0] for file in files]
    photos = defaultdict(set)
    for key, file in zip(keys, files, strict=True):
        photos[key.lstrip('0') if key.isdecimal() else key].add(file)
    results = _results(path, least, 'image_id')
    is_any = False
    for key, raw_boxes in results.items():
        matches = photos.get(key.lstrip('0') if key.isdecimal() else key, set())
        if len(matches) > 1:
            raise HclError(
                f'{path}: the image_id {quote(key)} could be {listing(sorted(matches), 3)}. Add each file_name.'
            )
        is_any = is_any or bool(matches)
        yield from ((file, raw_boxes) for file in matches)
    if not is_any:
        raise HclError(
            f'{path}: has the image_id of none of the photos. Give the COCO file that lists them as the data.'
        )
