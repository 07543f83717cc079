"""Label Studio's exports: the full JSON, and the flat JSON-MIN, CSV and TSV."""

import base64
import json
import re
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any
from urllib.parse import unquote

from hcl_mm.errors import HclError, listing, warn
from hcl_mm.formats.annotations.cells import NO_CLASS
from hcl_mm.formats.annotations.layout import Layout
from hcl_mm.formats.annotations.opened import Opened
from hcl_mm.formats.boxes import FRACTIONS, Rectangle, around, canvas_of, rectangle_of, turned
from hcl_mm.formats.headers import MEDIA_SUFFIX
from hcl_mm.io.boxes import BOX_COLUMNS
from hcl_mm.io.table_files import table_of_records
from hcl_mm.io.tables import Table, header_key

_TOOL = 'Label Studio'
_PATH_MARK = ' > '
_BOOKKEEPING = (
    'annotationid', 'annotator', 'createdat', 'updatedat', 'id', 'leadtime', 'wascancelled', 'agreement', 'reason',
    'split', 'draw', 'pool', 'ticket', *BOX_COLUMNS,
)  # fmt: skip
_USUAL_CONTROLS = ('choice', 'taxonomy', 'label')  # as the templates call them
_ADDRESS = re.compile(rf'/data/(upload|local-files)/.*|.+[?&]fileuri=.+|.+{MEDIA_SUFFIX}(\?.*)?')
_SIZE_KEYS = ('original_width', 'original_height')


def read_tasks(tasks: Sequence[dict[str, Any]], path: Path, needs_labels: bool, crops: bool) -> Opened | None:
    """None unless the records are Label Studio's. Predictions, drafts and skipped annotations are no labels."""
    if not isinstance(tasks[0].get('data'), dict):
        is_flat = any('annotation_id' in task and 'lead_time' in task for task in tasks)
        return read_flat_export(_as_table(tasks, path), needs_labels, crops) if is_flat else None
    records = []
    controls: dict[str, None] = {}
    for number, task in enumerate(tasks, 1):
        try:
            annotations = [entry for entry in task.get('annotations') or () if not entry.get('was_cancelled')]
            for annotation in annotations or [{}]:
                values = defaultdict(list)
                for result in annotation.get('result') or ():
                    value = result.get('value')
                    if isinstance(value, dict) and (_names_in(value) or _is_region(value)):
                        size = {key: result[key] for key in _SIZE_KEYS if key in result}
                        values[f'{result["from_name"]} annotations'.strip()].append(value | size)
                controls |= dict.fromkeys(values)
                annotation_id = annotation.get('id', number) if annotations else ''
                dates = {'annotation_id': annotation_id, 'updated_at': annotation.get('updated_at')}
                records.append(task['data'] | values | dates | {'task_id': task.get('id', number)})
        except (KeyError, TypeError, AttributeError) as error:
            raise HclError(f"{path}, task {number}: is not Label Studio's ({error!r}). Export it again.") from None
    return _read(_as_table(records, path), list(controls), needs_labels, crops)


def read_flat_export(table: Table, needs_labels: bool, crops: bool) -> Opened:
    """From a table with a row for each annotation."""
    controls = [header for header in table.header if header and header_key(header) not in _BOOKKEEPING]
    return _read(table, controls, needs_labels, crops)


def _read(table: Table, controls: list[str], needs_labels: bool, crops: bool) -> Opened:
    """A row a task, or a row a region. Of several controls, the user chooses."""
    addresses = (name for name, cells in zip(table.header, table.columns) if all(map(_ADDRESS.fullmatch, cells)))
    if (file_header := next(addresses, None)) is None:
        raise HclError(f"{table.path}: is Label Studio's, and no field names an image or a clip. Export an image task.")
    columns = dict(zip(table.header, table.columns))
    files = list(map(_file_of, columns[file_header]))
    is_skipped = [cell.casefold() == 'true' for cell in table.cells('wascancelled')]
    is_annotated = [bool(key) and not skipped for key, skipped in zip(table.cells('annotationid'), is_skipped)]
    results = {
        header: ['' if skipped else _parsed(cell) for cell, skipped in zip(columns[header], is_skipped)]
        for header in controls
        if header != file_header
    } or {'labels': [''] * len(table)}

    # The last annotation counts, since two people's labels together would be neither's. A photo may have a task a box.
    drawn = [header for header, values in results.items() if any(map(_regions_in, values))]
    task_ids = table.cells('taskid', 'id') if drawn else [''] * len(table)
    subjects = list(zip(files, task_ids, *map(table.cells, BOX_COLUMNS)))
    order = list(zip(is_annotated, table.cells('updatedat')))
    latest = {subjects[row]: row for row in sorted(range(len(table)), key=order.__getitem__)}
    names = list(zip(*(map(_names_in, values) for values in results.values())))
    earlier = [row for row, subject in enumerate(subjects) if latest[subject] != row]
    disputed = {files[row] for row in earlier if is_annotated[row] and names[row] != names[latest[subjects[row]]]}
    if disputed and needs_labels:
        warn(f'{table.path}: the annotations of {listing(sorted(disputed), 3)} differ, and the latest counts.')
    unused = [(files[row], 'has a later annotation') for row in earlier]
    rows = sorted(latest.values())

    rectangles = None
    if crops and drawn:
        regions = [_by_region({key: results[key][row] for key in drawn}, table.place(row)) for row in rows]
        rows = [row for row, boxes in zip(rows, regions) for _ in boxes]
        rectangles = [rectangle for boxes in regions for rectangle in boxes]
        results = {
            header: [values.get(header, '') for boxes in regions for values in boxes.values()] for header in drawn
        }
    else:
        results = {header: [values[row] for row in rows] for header, values in results.items()}
    named = [header for header, values in results.items() if any(map(_names_in, values))] or list(results)
    chosen = [header for header in named if header in _USUAL_CONTROLS] or named
    table = table.take(rows)
    columns = dict(zip(table.header, table.columns)) | {file_header: [files[row] for row in rows]}
    for header, values in results.items():
        # An annotation without a choice says that no class applies. A region without one only lacks its label.
        says_none = [header in chosen and is_annotated[row] for row in rows]
        says_none = [says and not box for says, box in zip(says_none, rectangles or [None] * len(rows))]
        columns[header] = [_as_cell(value) or (NO_CLASS if says else '') for value, says in zip(values, says_none)]
    table = replace(table, columns=list(columns.values()), header=tuple(columns))
    layout = Layout(file_column=file_header, separator='list', path_separator=_PATH_MARK)
    layout = replace(layout, label_columns=chosen if len(chosen) == 1 else None)
    if drawn and not crops and len({files[row] for row in rows}) < len(rows):
        layout = replace(layout, row_per_label=True)
    return Opened(table, layout, _TOOL, unused=unused, rectangles=rectangles, has_boxes=bool(drawn))


def _by_region(results: dict[str, Any], place: str) -> dict[Rectangle | None, dict[str, list]]:
    """One task's results by their rectangle, and then by their control. A task without regions has None."""
    regions: dict[Rectangle | None, dict[str, list]] = {}
    for header, value in results.items():
        for region in _regions_in(value):
            regions.setdefault(_rectangle(region, place), {}).setdefault(header, []).append(region)
    return regions or {None: {}}


def _rectangle(region: dict[str, Any], place: str) -> Rectangle:
    """Its numbers are percentages of the upright photo, and it turns about its top left corner."""
    canvas = canvas_of(*map(region.get, _SIZE_KEYS)) or FRACTIONS
    if 'points' in region:
        percent = around(region['points'], None, place)
    else:
        percent = rectangle_of([region[key] for key in ('x', 'y', 'width', 'height')], None, place)
    rectangle = rectangle_of([value * side / 100 for value, side in zip(percent[:4], canvas * 2)], canvas, place)
    degrees = region.get('rotation')
    return turned(rectangle, degrees if isinstance(degrees, int | float) else 0, rectangle[:2], place)


def _is_region(value: Any) -> bool:
    return isinstance(value, dict) and ('points' in value or value.keys() >= {'x', 'y', 'width', 'height'})


def _regions_in(value: Any) -> list[dict[str, Any]]:
    return list(filter(_is_region, value if isinstance(value, list) else [value]))


def _file_of(address: str) -> str:
    """A local file's path starts at the document root. Of a web address, only the path can be found on a disk."""
    if '/data/local-files/?d=' in address:
        return '/' + unquote(address.partition('?d=')[2], errors='surrogateescape').lstrip('/')
    if '/storage-data/uploaded/?filepath=' in address:
        return '/data/' + unquote(address.partition('?filepath=')[2]).lstrip('/')
    if proxied := re.search(r'[?&]fileuri=([^&]+)', address):  # a file in cloud storage, as base64 or as it is
        address = unquote(proxied[1])
        with suppress(ValueError):
            address = address if '://' in address else base64.urlsafe_b64decode(address + '==').decode()
        return re.sub(r'^[\w-]+://[^/]*', '', address)
    if address.startswith('/data/upload/') or '://' in address:
        return unquote(re.sub(r'^[\w-]+://[^/]*|\?.*', '', address))
    return address


def _as_table(records: Sequence[dict[str, Any]], path: Path) -> Table:
    """With results as JSON, as the flat exports have them."""
    cells = [{key: json.dumps(v) if isinstance(v, list | dict) else v for key, v in row.items()} for row in records]
    return table_of_records(cells, path).with_header(row=0)


def _parsed(cell: str) -> Any:
    """A sole choice is written as it is. Anything else is JSON."""
    if cell.startswith(('[', '{')):
        with suppress(ValueError, RecursionError):
            return json.loads(cell)
    return cell


def _as_cell(value: Any) -> str:
    if isinstance(value, str):
        return value
    return json.dumps(names, ensure_ascii=False) if (names := _names_in(value)) else ''


def _names_in(value: Any) -> list[str]:
    """The labels in a result's value: choices, a taxonomy's paths, or the labels of regions."""
    if isinstance(value, list):
        return [name for item in value for name in _names_in(item)]
    if not isinstance(value, dict):
        return [value] if isinstance(value, str) and value else []
    lists = [items for key, items in value.items() if key in ('choices', 'taxonomy') or key.endswith('labels')]
    items = [item for items in lists if isinstance(items, list) for item in items]
    return [_PATH_MARK.join(map(str, item)) if isinstance(item, list) else str(item) for item in items]
