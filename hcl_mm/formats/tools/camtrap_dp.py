"""Camtrap DP: the observations of a camera-trap package, joined to its media."""

from collections import defaultdict
from dataclasses import replace
from pathlib import Path

from hcl_mm.errors import HclError, quote
from hcl_mm.formats.annotations.layout import Layout
from hcl_mm.formats.levels import MISSING_RANKS
from hcl_mm.formats.options import NONE
from hcl_mm.io.tables import Table, read_table

_LABELS = 'observed scientificName'
_NAMED_BY_TYPE = ('blank', 'human', 'vehicle')  # the other types need a scientific name to say what is there


def observations_of(path: Path) -> Path:
    """The table of observations if a path is a package or one of its files, and else the path.

    Args:
        path: What a user gave as data.
    """
    folder = path.parent if path.name in ('datapackage.json', 'media.csv', 'deployments.csv') else path
    is_package = (folder / 'observations.csv').is_file() and (folder / 'media.csv').is_file()
    return folder / 'observations.csv' if is_package else path


def read(observations: Table) -> tuple[Table, Layout]:
    """A row for each media file, with what people observed in it.

    ``blank`` says that nothing is there. A file without an observation of its own, or with only a machine's or an
    ``unclassified`` one, has an unknown label.

    Args:
        observations: With ``media.csv`` beside it.
    """
    media_file = observations.path.with_name('media.csv')
    if not media_file.is_file():
        raise HclError(f'{observations.path}: is Camtrap DP, whose media.csv names the files. Put that beside it.')
    media = read_table(media_file).with_header(['mediaid'])
    labels = _labels_by_media(observations, set(media.cells('mediaid')))
    is_image = [kind.startswith('image') for kind in media.cells('filemediatype')]
    if any(is_image):
        media = media.where(is_image)
    files = media.cells('filepath')
    file_column = 'filePath'
    if any('://' in file for file in files):  # the user has downloaded them
        names = set(media.cells('filename')) - {''}
        file_column = 'fileName' if len(names) == len(media) else 'mediaID'
    cells = ['|'.join(labels.get(key, ())) for key in media.cells('mediaid')]
    layout = Layout(file_column=file_column, label_columns=[_LABELS], separator='|', path_separator=NONE)
    layout = replace(layout, blank='unknown', no_label=['blank'] if 'blank' in cells else None, group='deploymentID')
    return media.with_column(_LABELS, cells), layout


def _labels_by_media(observations: Table, media_ids: set[str]) -> dict[str, list[str]]:
    labels = defaultdict(list)
    keys = ('mediaid', 'observationlevel', 'classificationmethod', 'observationtype', 'scientificname')
    for row, (media_id, level, method, kind, name) in enumerate(zip(*map(observations.cells, keys))):
        if media_id in MISSING_RANKS or level == 'event' or method == 'machine':
            continue
        if media_id not in media_ids:
            raise HclError(f'{observations.place(row)}: media.csv has no mediaID {quote(media_id)}. Add it.')
        if name not in MISSING_RANKS:
            labels[media_id].append(name)
        elif kind in _NAMED_BY_TYPE:
            labels[media_id].append(kind)
    if not labels:
        hint = "Export people's observations with observationLevel media, or write a table of files and labels."
        raise HclError(f'{observations.path}: has only observations of events or by machines. {hint}')
    return labels
