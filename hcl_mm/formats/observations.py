"""Answers in the formats of camera-trap tools: MegaDetector's, which Timelapse reads, and Camtrap DP's."""

import json
import os
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from datetime import datetime
from itertools import chain
from pathlib import Path
from types import MappingProxyType
from typing import Any, NamedTuple

from PIL import ExifTags

from hcl_mm.errors import HclError, quote, warn
from hcl_mm.formats.boxes import FRACTIONS, box_in, rectangle_of
from hcl_mm.formats.detections import UNCLASSIFIED_CATEGORIES, is_megadetector, mending
from hcl_mm.formats.matching import PhotoMatcher
from hcl_mm.io.atomic import write_csv, write_text
from hcl_mm.io.boxes import Box
from hcl_mm.io.images import open_image, upright_size
from hcl_mm.io.json_stream import json_items
from hcl_mm.io.paths import existing_file
from hcl_mm.io.tables import header_key

_DETECTION_IDS = {'animal': '1', 'human': '2', 'vehicle': '3'}
_CAMTRAP_FIELDS = (
    'observationID', 'deploymentID', 'mediaID', 'eventID', 'eventStart', 'eventEnd', 'observationLevel',
    'observationType', 'cameraSetupType', 'scientificName', 'count', 'lifeStage', 'sex', 'behavior', 'individualID',
    'individualPositionRadius', 'individualPositionAngle', 'individualSpeed', 'bboxX', 'bboxY', 'bboxWidth',
    'bboxHeight', 'classificationMethod', 'classifiedBy', 'classificationTimestamp', 'classificationProbability',
    'observationTags', 'observationComments',
)  # fmt: skip
_DEPLOYMENT_KEYS = ('deploymentid', 'deployment', 'location', 'site', 'camera')
_TIME_KEYS = ('timestamp', 'datetime', 'datecaptured')
_TYPES_BY_LABEL = {'blank': 'blank', 'empty': 'blank', **UNCLASSIFIED_CATEGORIES}


class Observation(NamedTuple):
    """The answer for one box, or for one whole photo.

    Attributes:
        file: The photo's path.
        box: None for a whole photo, an empty one or one with an error.
        labels: The answer's names, each with its score: one, several tags, or none where the model gives no answer.
        category: The detector's name for what is in the box.
        confidence: The detector's.
        is_empty: Whether the photo has no box.
        error: Why the photo has no answer.
        columns: The user's cells of the photo, by header.
        visit: The visit that the photo belongs to.
    """

    file: str
    box: Box | None = None
    labels: Sequence[tuple[str, float]] = ()
    category: str = 'animal'
    confidence: float | None = None
    is_empty: bool = False
    error: str | None = None
    columns: Mapping[str, str] = MappingProxyType({})
    visit: str | None = None

    @property
    def kind(self) -> str:
        """``'animal'``, ``'human'`` or ``'vehicle'``, by the detector's name."""
        return UNCLASSIFIED_CATEGORIES.get(self.category.casefold(), 'animal')


def write_megadetector(
    path: str | Path,
    rows: Iterable[Observation],
    classifier: str,
    detector_file: str | Path | None = None,
    folder: str | None = None,
) -> None:
    """Write MegaDetector's format, with a classification for each box that has an answer.

    Args:
        path: The file to write, which may be ``detector_file``.
        classifier: The model's name.
        detector_file: Where the boxes came from. If it has this format, all that it holds is kept, but for another
            classifier's answers. Otherwise the file is made from the rows.
        folder: Where the paths of such a new file start; by default in the photos' common folder.
    """
    photos = _by_photo(rows)
    names = sorted({name for group in photos.values() for row in group for name, _ in row.labels})
    ids = {name: str(index) for index, name in enumerate(names)}
    source = existing_file(detector_file) if detector_file else None
    info = {'format_version': '1.4'}
    categories = {'1': 'animal', '2': 'person', '3': 'vehicle'}
    if source and is_megadetector(source):
        with mending(source):
            info |= next(json_items(source, 'info'), {})
        categories = next(json_items(source, 'detection_categories'), categories)
        images = _classified_images(source, photos, ids)
    else:
        root = folder or _common_folder(photos)
        images = (_new_image(_relative(file, root), group, ids) for file, group in photos.items())
    info.pop('classifier_metadata', None)
    info |= {'classifier': classifier, 'classification_completion_time': f'{datetime.now():%Y-%m-%d %H:%M:%S}'}
    head = {'info': info, 'detection_categories': categories, 'classification_categories': dict(zip(ids.values(), ids))}
    lines = (f'{"," if number else ""}\n  {json.dumps(image)}' for number, image in enumerate(images))
    write_text(path, chain([json.dumps(head, indent=1).removesuffix('\n}'), ',\n "images": ['], lines, ['\n ]\n}\n']))


def _classified_images(source: Path, photos: dict[str, list[Observation]], ids: dict[str, str]) -> Iterator[dict]:
    with mending(source):
        matcher = PhotoMatcher(list(photos), json_items(source, 'images.item.file'), source)
        for image in json_items(source, 'images.item'):
            file = matcher.photo(image['file'])
            answers = {row.box: row for row in photos.get(file or '', ()) if row.box and row.labels}
            size = upright_size(file) if file and answers else None
            detections = image.get('detections') or []
            for entry in sorted(
                detections, key=lambda entry: -float(entry['conf'])
            ):  # of equal boxes, the surest was answered
                entry.pop('classifications', None)
                box = box_in(rectangle_of(entry['bbox'], FRACTIONS, str(source)), size) if answers else None
                if isinstance(box, Box) and box in answers:
                    entry['classifications'] = _classifications(answers.pop(box), ids)
            yield image


def _new_image(name: str, rows: list[Observation], ids: dict[str, str]) -> dict[str, Any]:
    """A photo that was classified whole has one box around all of it."""
    if all(row.error for row in rows):
        return {'file': name, 'failure': rows[0].error, 'detections': None}
    detections = []
    for row in (row for row in rows if not row.is_empty and not row.error):
        confidence = 1.0 if row.confidence is None else row.confidence
        entry = {'category': _DETECTION_IDS[row.kind], 'conf': confidence, 'bbox': _fractions(row) or [0, 0, 1, 1]}
        detections.append(entry | ({'classifications': _classifications(row, ids)} if row.labels else {}))
    return {'file': name, 'detections': detections}


def _classifications(row: Observation, ids: dict[str, str]) -> list[list]:
    return [[ids[name], round(float(score), 4)] for name, score in sorted(row.labels, key=lambda pair: -pair[1])]


def write_camtrap_dp(path: str | Path, rows: Iterable[Observation], classifier: str, folder: str | None = None) -> None:
    """Write Camtrap DP's ``observations.csv``: a row for each answer in a photo, and one for each class in a visit.

    Args:
        rows: The answers. Their columns give the deployment, the ``mediaID`` and the time. Without those, the
            deployment is the photo's folder, the id is its path, and the time is from its EXIF data.
        classifier: The model's name.
        folder: Where those paths start; by default in the photos' common folder.
    """
    photos = _by_photo(rows)
    root = folder or _common_folder(photos)
    observations = []
    zoneless = []
    for file, group in photos.items():
        cells = {header_key(header): cell for header, cell in group[0].columns.items() if cell}
        name = _relative(file, root)
        time = _capture_time(file, cells)
        if time is None and all(row.error for row in group):
            warn(f'{file}: has no observation, as neither it nor its time can be read.')
            continue
        if time is None:
            hint = 'Camtrap DP needs one: give a table with a timestamp column, such as 2031-05-01T02:00:00Z.'
            raise HclError(f'{file}: has no capture time. {hint}')
        if time.tzinfo is None:
            zoneless.append(file)
            time = time.astimezone()
        deployment = next(filter(None, map(cells.get, _DEPLOYMENT_KEYS)), os.path.dirname(name) or Path(root).name)
        photo = {
            'deploymentID': deployment,
            'mediaID': cells.get('mediaid', name),
            'eventStart': time,
            'eventEnd': time,
        }
        for row in group:
            place = photo | {'eventID': row.visit or cells.get('eventid'), 'observationLevel': 'media'}
            observations += [place | sighting for sighting in _sightings(row)]
    if zoneless:
        problem = f"{len(zoneless):,} capture times name no time zone, and are written in this computer's"
        warn(f'{zoneless[0]}: {problem}. For another, give a timestamp column with offsets.')
    visits = {row.visit for group in photos.values() for row in group} - {None}
    observations += _events([entry for entry in observations if entry['eventID'] in visits])
    now = datetime.now().astimezone()
    maker = {'classificationMethod': 'machine', 'classifiedBy': classifier, 'classificationTimestamp': now}
    write_csv(path, chain([_CAMTRAP_FIELDS], _camtrap_rows(observations, maker)))


def _sightings(row: Observation) -> list[dict[str, Any]]:
    """The fields that say what one row shows, for each of its labels."""
    if row.error:
        return [{'observationType': 'unclassified', 'observationComments': row.error}]
    if row.is_empty:
        return [{'observationType': 'blank'}]
    fields = dict(zip(('bboxX', 'bboxY', 'bboxWidth', 'bboxHeight'), _fractions(row) or ()))
    fields |= {'count': 1} if row.box else {}
    if row.kind != 'animal':
        return [fields | {'observationType': row.kind, 'classificationProbability': row.confidence}]
    sightings = []
    for label, score in row.labels:
        kind = _TYPES_BY_LABEL.get(label.casefold(), 'animal')
        named = {'observationType': kind, 'scientificName': label if kind == 'animal' else None}
        sightings.append(
            ({} if kind == 'blank' else fields) | named | {'classificationProbability': round(float(score), 4)}
        )
    return sightings or [fields | {'observationType': 'unknown'}]


def _events(observations: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """A row for each class of each visit. Its count is the most boxes in one frame, so that no animal counts twice."""
    visits = defaultdict(list)
    for entry in observations:
        visits[entry['deploymentID'], entry['eventID']].append(entry)
    events = []
    for (deployment, visit), entries in visits.items():
        times = [entry['eventStart'] for entry in entries]
        event = {'deploymentID': deployment, 'eventID': visit, 'eventStart': min(times), 'eventEnd': max(times)}
        classes = defaultdict(list)
        for entry in entries:
            classes[entry['observationType'], entry.get('scientificName')].append(entry)
        seen = [key for key in classes if key[0] not in ('blank', 'unclassified')]
        # A visit is blank only if every frame was looked at.
        for kind, name in seen or [max(classes, key=lambda key: key[0] == 'unclassified')]:
            counts = Counter(entry['mediaID'] for entry in classes[kind, name] if entry.get('count'))
            scores = [score for entry in classes[kind, name] if (score := entry.get('classificationProbability'))]
            fields = {'observationLevel': 'event', 'observationType': kind, 'scientificName': name}
            fields |= {
                'count': max(counts.values(), default=None),
                'classificationProbability': max(scores, default=None),
            }
            events.append(event | fields)
    return events


def _camtrap_rows(observations: list[dict[str, Any]], maker: dict[str, Any]) -> Iterator[list[Any]]:
    """An id is that of the photo or the visit and a number, so that the files of several months can be joined."""
    counts = Counter[str]()
    for entry in observations:
        subject = entry.get('mediaID') or f'{entry["deploymentID"]}-{entry["eventID"]}'
        counts[subject] += 1
        fields = entry | maker | {'observationID': f'{subject}-machine-{counts[subject]}'}
        cells = map(fields.get, _CAMTRAP_FIELDS)
        yield [cell.isoformat(timespec='seconds') if isinstance(cell, datetime) else cell for cell in cells]


def _capture_time(file: str, cells: dict[str, str]) -> datetime | None:
    if text := next(filter(None, map(cells.get, _TIME_KEYS)), None):
        try:
            return _parsed_time(text)
        except ValueError:
            raise HclError(f'{file}: its time is {quote(text)}. Write it as 2031-05-01T02:00:00Z.') from None
    with suppress(HclError), open_image(file) as image:  # which also turns a missing or wrong tag into HclError
        details = image.getexif().get_ifd(ExifTags.IFD.Exif)
        offset = details.get(ExifTags.Base.OffsetTimeOriginal, '').strip(' :\0')
        return _parsed_time(details[ExifTags.Base.DateTimeOriginal][:19] + offset)
    return None


def _parsed_time(text: str) -> datetime:
    """ISO 8601, or EXIF's form, which has colons in the date."""
    return datetime.fromisoformat(text[:10].replace(':', '-') + text[10:])


def _by_photo(rows: Iterable[Observation]) -> dict[str, list[Observation]]:
    photos: dict[str, list[Observation]] = {}
    for row in rows:
        group = photos.setdefault(row.file, [])
        if not any(other.box == row.box for other in group):  # a table may list a photo twice
            group.append(row)
    return photos


def _fractions(row: Observation) -> list[float] | None:
    if row.box is None:
        return None
    return [round(value / side, 6) for value, side in zip(row.box, upright_size(row.file) * 2)]


def _common_folder(files: Iterable[str]) -> str:
    return os.path.commonpath({os.path.dirname(os.path.abspath(file)) for file in files} or {os.getcwd()})


def _relative(file: str, root: str) -> str:
    return Path(os.path.relpath(file, root)).as_posix()
