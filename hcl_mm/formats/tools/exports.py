"""What labelling and monitoring tools export, each known by the columns or the keys that identify it."""

import json
import re
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any
from urllib.parse import unquote
from xml.etree import ElementTree

from hcl_mm.errors import HclError, listing, warn
from hcl_mm.formats.annotations.layout import Layout
from hcl_mm.formats.annotations.opened import Opened
from hcl_mm.formats.headers import MEDIA_SUFFIX, RANKS
from hcl_mm.formats.options import NONE
from hcl_mm.formats.tools.camtrap_dp import read_camtrap_dp
from hcl_mm.io.table_files import table_of_records
from hcl_mm.io.tables import Table, header_key
from hcl_mm.io.text import read_text

_PATH_MARK = ' > '
_BOOKKEEPING = (
    'annotationid', 'annotator', 'createdat', 'updatedat', 'id', 'leadtime', 'wascancelled', 'agreement', 'reason',
    'split',
)  # fmt: skip
_USUAL_CONTROLS = ('choice', 'taxonomy', 'label')  # as the templates call them
_ADDRESS = re.compile(rf'/data/(upload|local-files)/.*|.+{MEDIA_SUFFIX}(\?.*)?')


def read_export(table: Table, needs_labels: bool = True) -> Opened | None:
    """If a tool wrote a table: the rows that count, with any derived column."""
    keys = set(map(header_key, table.header))
    if keys.issuperset(('observationid', 'deploymentid', 'mediaid', 'observationtype')):
        return read_camtrap_dp(table, needs_labels)
    for tool, signature, read in _EXPORTS:
        if keys.issuperset(signature):
            return Opened(*read(table), tool)
    return None


def observations_of(path: Path) -> Path:
    """The table of observations if a path is a package or one of its files, and else the path."""
    folder = path.parent if path.name in ('datapackage.json', 'media.csv', 'deployments.csv') else path
    is_package = (folder / 'observations.csv').is_file() and (folder / 'media.csv').is_file()
    return folder / 'observations.csv' if is_package else path


def read_cvat(path: Path) -> tuple[Table, Layout]:
    """CVAT for images 1.1: a row an image. Its labels are its tags, or in a file without any, those of its shapes."""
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
        records.append(image.attrib | {'name': image.get('name', ''), 'tags': tags or None, 'shapes': shapes})
    column = 'tags' if any(record['tags'] for record in records) else 'shapes'
    layout = Layout(file_column='name', label_columns=[column], separator='list', path_separator=NONE)
    return table_of_records(records, path).with_header(row=0), layout


def read_tasks(tasks: Sequence[dict[str, Any]], path: Path) -> tuple[Table, Layout] | None:
    """A row a task, if the records are Label Studio's. Predictions, drafts and skipped annotations are no labels.

    Args:
        tasks: At least one, of the full JSON or of JSON-MIN.
        path: Their file.
    """
    if not isinstance(tasks[0].get('data'), dict):
        is_flat = any('annotation_id' in task and 'lead_time' in task for task in tasks)
        return _read_label_studio(_as_table(tasks, path)) if is_flat else None
    records = []
    controls: dict[str, None] = {}
    for number, task in enumerate(tasks, 1):
        try:
            annotations = [entry for entry in task.get('annotations') or () if not entry.get('was_cancelled')]
            for annotation in annotations or [{}]:
                values = defaultdict(list)
                for result in annotation.get('result') or ():
                    if _names_in(result.get('value')):
                        values[f'{result["from_name"]} annotations'.strip()].append(result['value'])
                controls |= dict.fromkeys(values)
                bookkeeping = {
                    'updated_at': annotation.get('updated_at'),
                    'annotation_id': number if annotations else '',
                }
                records.append(task['data'] | values | bookkeeping)
        except (KeyError, TypeError, AttributeError) as error:
            raise HclError(f"{path}, task {number}: is not Label Studio's ({error!r}). Export it again.") from None
    return _by_file(_as_table(records, path), list(controls))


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


def _read_label_studio(table: Table) -> tuple[Table, Layout]:
    """A row a task, from a flat export, which has a row for each annotation."""
    table = table.where([cell.casefold() != 'true' for cell in table.cells('wascancelled')])
    headers = [header for header in table.header if header and header_key(header) not in _BOOKKEEPING]
    return _by_file(table, headers)


def _by_file(table: Table, label_headers: list[str]) -> tuple[Table, Layout]:
    """With paths for addresses, and lists of names for results. Of several controls, the user chooses."""
    columns = dict(zip(table.header, table.columns))
    addresses = (header for header, cells in columns.items() if cells and all(map(_ADDRESS.fullmatch, cells)))
    if (file_header := next(addresses, None)) is None:
        raise HclError(f"{table.path}: is Label Studio's, and no field names an image or a clip. Export an image task.")
    files = list(map(_file_of, columns[file_header]))
    labels = {header: list(map(_as_names, columns[header])) for header in label_headers if header != file_header}
    labels = labels or {'labels': [''] * len(table)}
    no_choice = ['[]' if annotation else '' for annotation in table.cells('annotationid')]
    labels = {header: [cell or blank for cell, blank in zip(cells, no_choice)] for header, cells in labels.items()}
    # A file's last annotation counts, since two people's labels together would be neither's.
    last_rows = {files[row]: row for row in sorted(range(len(table)), key=table.cells('updatedat').__getitem__)}
    rows = list(zip(*labels.values()))
    if disputed := sorted({file for row, file in enumerate(files) if rows[row] != rows[last_rows[file]]}):
        warn(f'{table.path}: the annotations of {listing(disputed, 3)} differ, and the latest counts.')
    columns |= {file_header: files, **labels}
    table = replace(table, columns=list(columns.values()), header=tuple(columns))
    controls = [header for header in labels if header in _USUAL_CONTROLS] or list(labels)
    layout = Layout(file_column=file_header, separator='list', path_separator=_PATH_MARK)
    layout = replace(layout, label_columns=controls if len(controls) == 1 else None)
    return table.where([last_rows[file] == row for row, file in enumerate(files)]), layout


def _file_of(address: str) -> str:
    """A local file's path starts at the document root. Of a web address, only the path can be found on a disk."""
    if '/data/local-files/?d=' in address:
        return '/' + unquote(address.partition('?d=')[2], errors='surrogateescape').lstrip('/')
    if address.startswith('/data/upload/') or '://' in address:
        return unquote(re.sub(r'^\w+://[^/]*|\?.*', '', address))
    return address


def _as_table(records: Sequence[dict[str, Any]], path: Path) -> Table:
    """With results as JSON, as the flat exports have them."""
    cells = [{key: json.dumps(v) if isinstance(v, list | dict) else v for key, v in row.items()} for row in records]
    return table_of_records(cells, path).with_header(row=0)


def _as_names(cell: str) -> str:
    """A sole choice is written as it is. Anything else is JSON, and becomes a list of names."""
    if cell.startswith(('[', '{')):
        with suppress(ValueError, RecursionError):
            return json.dumps(_names_in(json.loads(cell)), ensure_ascii=False)
    return cell


def _names_in(value: Any) -> list[str]:
    """The labels in a result's value: choices, a taxonomy's paths, or the labels of regions."""
    if isinstance(value, list):
        return [name for item in value for name in _names_in(item)]
    if not isinstance(value, dict):
        return [value] if isinstance(value, str) else []
    lists = [items for key, items in value.items() if key in ('choices', 'taxonomy') or key.endswith('labels')]
    items = [item for items in lists if isinstance(items, list) for item in items]
    return [_PATH_MARK.join(map(str, item)) if isinstance(item, list) else str(item) for item in items]


_EXPORTS = (  # a tool, the headers that identify its table, and its reader
    ('hcl-mm', ('input', 'label', 'reason'), _read_ours),
    ('EcoTaxa', ('objectid', 'objectannotationhierarchy'), _read_ecotaxa),
    ('EcoTaxa', ('objectid', 'objectannotationcategory'), _read_ecotaxa),
    ('iNaturalist', ('id', 'scientificname', 'imageurl'), _read_inaturalist),
    ('iNaturalist', ('id', 'scientificname', 'iconictaxonname'), _read_inaturalist),
    ('iNaturalist', ('id', 'scientificname', 'qualitygrade'), _read_inaturalist),
    ('Label Studio', ('annotationid', 'annotator', 'leadtime'), _read_label_studio),
)
