"""Camtrap DP: ``observations.csv``, ``media.csv`` and ``deployments.csv``."""

from bisect import bisect_right
from collections import defaultdict
from dataclasses import replace
from operator import itemgetter
from pathlib import Path

from hcl_mm.errors import HclError, quote
from hcl_mm.formats.annotated import Unused
from hcl_mm.formats.annotations.layout import Layout
from hcl_mm.formats.annotations.opened import Opened
from hcl_mm.formats.boxes import FRACTIONS, Rectangle, rectangle_of
from hcl_mm.formats.headers import MISSING_RANKS
from hcl_mm.formats.options import NONE
from hcl_mm.io.table_files import read_table
from hcl_mm.io.tables import Table

_NAMED_BY_TYPE = ('blank', 'human', 'vehicle')  # the other types need a scientific name to say what is there
_LABELS = 'observed scientificName'
Sightings = dict[str, list[tuple[str, Rectangle | None]]]  # by mediaID: each label, which may be '', and its box


def observations_of(path: Path) -> Path:
    """The table of observations if a path is a package or one of its files, and else the path."""
    folder = path.parent if path.name in ('datapackage.json', 'media.csv', 'deployments.csv') else path
    is_package = (folder / 'observations.csv').is_file() and (folder / 'media.csv').is_file()
    return folder / 'observations.csv' if is_package else path


def read_camtrap_dp(observations: Table, needs_labels: bool, crops: bool) -> Opened:
    """A row a media file, or with ``crops`` a row a box.

    ``blank`` says that nothing is there. A file that no person judged has an unknown label.
    """
    media_file = observations.path.with_name('media.csv')
    if not media_file.is_file():
        raise HclError(f'{observations.path}: is Camtrap DP, whose media.csv names the files. Put that beside it.')
    media, unused = _each_once(read_table(media_file).with_header(['mediaid']))
    media = _with_events(_with_deployments(media), observations)
    sightings, others = _sightings(observations, set(media.cells('mediaid')), needs_labels)
    is_image = [kind.startswith('image') for kind in media.cells('filemediatype')]
    if any(is_image):
        unused += [(file, 'is no photo') for file, is_kept in zip(media.cells('filepath'), is_image) if not is_kept]
        media = media.where(is_image)
    file_column = _file_column(media)
    has_boxes = any(rectangle for entries in sightings.values() for _, rectangle in entries)
    rows: list[tuple[int, str, Rectangle | None]] = []
    for row, media_id in enumerate(media.cells('mediaid')):
        entries = sightings.get(media_id, [])
        boxed = [(name, rectangle) for name, rectangle in entries if rectangle and crops]
        names = [name for name, rectangle in entries if name and not (rectangle and crops)]
        if boxed or set(names) != {'blank'}:  # a file in which someone saw something is not blank
            names = [name for name in names if name != 'blank']
        rows += [(row, name, rectangle) for name, rectangle in boxed]
        if not boxed or names and needs_labels:
            rows.append((row, '|'.join(dict.fromkeys(names)), None))
    positions, cells, rectangles = map(list, zip(*rows))
    layout = Layout(file_column=file_column, label_columns=[_LABELS], separator='|', path_separator=NONE)
    layout = replace(layout, blank='unknown', no_label=['blank'] if 'blank' in cells else None, group='deploymentID')
    table = media.take(positions).with_column(_LABELS, cells)
    opened = Opened(table, layout, 'Camtrap DP', unused=unused + others, has_boxes=has_boxes)
    return replace(opened, rectangles=rectangles) if crops and has_boxes else opened


def _each_once(media: Table) -> tuple[Table, Unused]:
    """Without the rows that repeat an earlier one."""
    media_ids = media.cells('mediaid')
    files = media.cells('filepath')
    first_rows: dict[str, int] = {}
    unused = []
    for row, media_id in enumerate(media_ids):
        first = first_rows.setdefault(media_id, row)
        if files[first] != files[row]:
            raise HclError(f'{media.place(row)}: the mediaID {quote(media_id)} names two files. Give each its own.')
        if first != row:
            unused.append((files[row], 'repeats an earlier row'))
    return media.where([first_rows[media_id] == row for row, media_id in enumerate(media_ids)]), unused


def _with_deployments(media: Table) -> Table:
    """With the fields of each file's deployment, if the package has them."""
    file = media.path.with_name('deployments.csv')
    if not file.is_file():
        return media
    deployments = read_table(file).with_header(['deploymentid'])
    for header, cells in zip(deployments.header, deployments.columns):
        if header not in media.header:
            values = dict(zip(deployments.cells('deploymentid'), cells))
            media = media.with_column(header, [values.get(key, '') for key in media.cells('deploymentid')])
    return media


def _with_events(media: Table, observations: Table) -> Table:
    """With each file's ``eventID``: that of its own observation, or else of the event in whose time it was taken."""
    if media.column(['eventid']) is not None or not any(observations.cells('eventid')):
        return media
    events = {}
    spans = defaultdict(set)
    keys = ('mediaid', 'eventid', 'deploymentid', 'eventstart', 'eventend')
    for media_id, event, deployment, start, end in zip(*map(observations.cells, keys)):
        if event and media_id:
            events[media_id] = event
        elif event:
            spans[deployment].add((start, end, event))
    ordered = {deployment: sorted(entries) for deployment, entries in spans.items()}

    def event_at(deployment: str, time: str) -> str:
        entries = ordered.get(deployment, [])
        position = bisect_right(entries, time, key=itemgetter(0)) - 1  # one deployment writes its times one way
        return entries[position][2] if position >= 0 and time <= entries[position][1] else ''

    rows = zip(*map(media.cells, ('mediaid', 'deploymentid', 'timestamp')))
    return media.with_column('eventID', [events.get(key) or event_at(place, time) for key, place, time in rows])


def _file_column(media: Table) -> str:
    if not any('://' in file for file in media.cells('filepath')):
        return 'filePath'
    names = set(media.cells('filename')) - {''}  # the user has downloaded them
    return 'fileName' if len(names) == len(media) else 'mediaID'


def _sightings(observations: Table, media_ids: set[str], needs_labels: bool) -> tuple[Sightings, Unused]:
    """What was seen in each file, and the observations that are no labels. Without labels, a machine's boxes count."""
    sightings = defaultdict(list)
    unused = []
    keys = ('observationid', 'mediaid', 'observationlevel', 'classificationmethod', 'observationtype', 'scientificname')
    boxes = zip(*map(observations.cells, ('bboxx', 'bboxy', 'bboxwidth', 'bboxheight')))
    for row, (box, key, media_id, level, method, kind, name) in enumerate(zip(boxes, *map(observations.cells, keys))):
        if media_id in MISSING_RANKS or level == 'event':
            unused.append((key, 'is an observation of an event'))
        elif method == 'machine' and needs_labels:
            unused.append((key, 'is an observation by a machine'))
        elif media_id not in media_ids and needs_labels:
            raise HclError(f'{observations.place(row)}: media.csv has no mediaID {quote(media_id)}. Add it.')
        else:
            has_box = not any(cell in MISSING_RANKS for cell in box)
            numbers = [cell.replace(',', '.') for cell in box]
            rectangle = rectangle_of(numbers, FRACTIONS, observations.place(row)) if has_box else None
            label = name if name not in MISSING_RANKS else kind if kind in _NAMED_BY_TYPE else ''
            sightings[media_id].append((label, rectangle))
    if needs_labels and not any(label for entries in sightings.values() for label, _ in entries):
        hint = "Export people's observations with observationLevel media, or write a table of files and labels."
        raise HclError(f'{observations.path}: has only observations of events or by machines. {hint}')
    return sightings, unused if needs_labels else []
