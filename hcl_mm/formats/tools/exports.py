"""What labelling and monitoring tools export, each known by the columns that identify it."""

from collections import defaultdict
from dataclasses import replace
from pathlib import Path
from xml.etree import ElementTree

from hcl_mm.errors import HclError, listing, quote
from hcl_mm.formats.annotations.layout import Layout
from hcl_mm.formats.headers import MISSING_RANKS, RANKS
from hcl_mm.formats.options import NONE
from hcl_mm.formats.tools import label_studio
from hcl_mm.io.table_files import read_table, table_of_records
from hcl_mm.io.tables import Table, header_key
from hcl_mm.io.text import read_text

_LABELS = 'observed scientificName'
_NAMED_BY_TYPE = ('blank', 'human', 'vehicle')  # the other types need a scientific name to say what is there


def read_export(table: Table) -> tuple[Table, Layout, str] | None:
    """If a tool wrote a table: the rows that count with any derived column, their layout, and the tool's name.

    Args:
        table: With a header.
    """
    keys = set(map(header_key, table.header))
    for tool, signature, read in _EXPORTS:
        if keys.issuperset(signature):
            return *read(table), tool
    return None


def observations_of(path: Path) -> Path:
    """The table of observations if a path is a package or one of its files, and else the path.

    Args:
        path: What a user gave as data.
    """
    folder = path.parent if path.name in ('datapackage.json', 'media.csv', 'deployments.csv') else path
    is_package = (folder / 'observations.csv').is_file() and (folder / 'media.csv').is_file()
    return folder / 'observations.csv' if is_package else path


def read_cvat(path: Path) -> tuple[Table, Layout]:
    """CVAT for images 1.1: a row an image. Its labels are its tags, or in a file without any, those of its shapes.

    Args:
        path: The export's ``annotations.xml``.
    """
    text = read_text(path, long_lines=True)
    if '<!ENTITY' in text:
        raise HclError(f'{path}: declares XML entities, which CVAT does not write. Export it again.')
    try:
        root = ElementTree.fromstring(text.lstrip())
    except ElementTree.ParseError as error:
        raise HclError(f'{path}: is not valid XML ({error}). Export it again.') from None
    images = root.findall('image')
    if root.tag != 'annotations' or not images:
        raise HclError(f'{path}: of XML, only "CVAT for images" is read. Export it as that, as COCO JSON or as CSV.')
    records = []
    for image in images:
        labelled = [element for element in image if 'label' in element.attrib]
        tags = [element.attrib['label'] for element in labelled if element.tag == 'tag']
        shapes = [element.attrib['label'] for element in labelled if element.tag != 'tag']
        records.append(image.attrib | {'name': image.get('name', ''), 'tags': tags, 'shapes': shapes})
    column = 'tags' if any(record['tags'] for record in records) else 'shapes'
    layout = Layout(file_column='name', label_columns=[column], separator='list', path_separator=NONE)
    return table_of_records(records, path).with_header(row=0), layout


def _read_ours(table: Table) -> tuple[Table, Layout]:
    """Guesses and suggestions are no labels."""
    return table, Layout(file_column='input', label_columns=['label'], separator='|', path_separator='/')


def _read_ecotaxa(table: Table) -> tuple[Table, Layout]:
    """A predicted or dubious annotation is no label. An object's further images are no further samples."""
    image_ranks = dict(zip(reversed(table.cells('objectid')), reversed(table.cells('imgrank'))))
    rows = zip(table.cells('objectid'), table.cells('imgrank'))
    table = table.where([name != '[t]' and rank == image_ranks[name] for name, rank in rows])  # [t] is a column's type
    column = table.column(['objectannotationhierarchy', 'objectannotationcategory']) or 0
    statuses = [status.casefold() for status in table.cells('objectannotationstatus')]
    if strangers := set(statuses) - {'validated', 'predicted', 'dubious', 'unclassified', 'discarded', ''}:
        raise HclError(f'{table.path}: EcoTaxa has no status {listing(strangers)}. Write validated, or predicted.')
    accepted = 'validated' if any(statuses) else ''
    labels = [label if status == accepted else '' for label, status in zip(table.columns[column], statuses)]
    header = f'validated {table.header[column]}'
    files = 'img_file_name' if any(table.cells('imgfilename')) else 'object_id'
    layout = Layout(file_column=files, label_columns=[header], separator=NONE, path_separator='>', group='sample_id')
    return table.with_column(header, labels), layout


def _read_inaturalist(table: Table) -> tuple[Table, Layout]:
    """The label is the scientific name, below whichever ranks were exported."""
    ranks = [table.cells(f'taxon{rank}name') for rank in RANKS]
    ranks = [cells for cells in ranks if any(cells)]
    if not ranks:
        return table, Layout(label_columns=['scientific_name'], separator=NONE, path_separator=NONE)
    lineages = [' > '.join(dict.fromkeys(filter(None, names))) for names in zip(*ranks, table.cells('scientificname'))]
    header = 'ranks and scientific_name'
    return table.with_column(header, lineages), Layout(label_columns=[header], separator=NONE, path_separator=' > ')


def _read_camtrap_dp(observations: Table) -> tuple[Table, Layout]:
    """A row a media file. ``blank`` says that nothing is there; a file that no person judged has an unknown label."""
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


_EXPORTS = (  # a tool, the headers that identify its table, and its reader
    ('hcl-mm', ('input', 'label', 'reason'), _read_ours),
    ('Camtrap DP', ('observationid', 'deploymentid', 'mediaid', 'observationtype'), _read_camtrap_dp),
    ('EcoTaxa', ('objectid', 'objectannotationhierarchy'), _read_ecotaxa),
    ('EcoTaxa', ('objectid', 'objectannotationcategory'), _read_ecotaxa),
    ('iNaturalist', ('id', 'scientificname', 'imageurl'), _read_inaturalist),
    ('iNaturalist', ('id', 'scientificname', 'iconictaxonname'), _read_inaturalist),
    ('iNaturalist', ('id', 'scientificname', 'qualitygrade'), _read_inaturalist),
    ('Label Studio', ('annotationid', 'annotator', 'leadtime'), label_studio.read_flat),
)
