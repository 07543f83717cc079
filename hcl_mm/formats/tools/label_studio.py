"""Label Studio's exports: the full JSON, and the flat CSV, TSV and JSON-MIN."""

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
from hcl_mm.formats.annotations.headers import MEDIA_SUFFIX
from hcl_mm.formats.annotations.layout import Layout
from hcl_mm.io.tables import Table, header_key, table_of_records

_PATH_MARK = ' > '
_BOOKKEEPING = (
    'annotationid', 'annotator', 'createdat', 'updatedat', 'id', 'leadtime', 'wascancelled', 'agreement', 'reason',
    'split',
)  # fmt: skip
_USUAL_CONTROLS = ('choice', 'taxonomy', 'label')  # as the templates call them
_ADDRESS = re.compile(rf'/data/(upload|local-files)/.*|.+{MEDIA_SUFFIX}(\?.*)?')


def are_tasks(records: Sequence[dict[str, Any]]) -> bool:
    """Whether some JSON records are Label Studio's tasks.

    Args:
        records: At least one.
    """
    if isinstance(records[0].get('data'), dict):
        return True
    return any('annotation_id' in record and 'lead_time' in record for record in records)


def read_tasks(tasks: Sequence[dict[str, Any]], path: Path) -> tuple[Table, Layout]:
    """A row a task. Predictions, drafts and skipped annotations are no labels.

    Args:
        tasks: The full JSON, or JSON-MIN.
        path: Their file.
    """
    if 'data' not in tasks[0]:
        records = [{key: _as_cell(value) for key, value in task.items()} for task in tasks]
        return read_table(table_of_records(records, path).with_header(row=0))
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
                fields = task['data'] | values | {'updated_at': annotation.get('updated_at')}
                records.append({key: _as_cell(value) for key, value in fields.items()})
        except (KeyError, TypeError, AttributeError) as error:
            raise HclError(f"{path}, task {number}: is not Label Studio's ({error!r}). Export it again.") from None
    return _by_file(table_of_records(records, path).with_header(row=0), list(controls))


def read_table(table: Table) -> tuple[Table, Layout]:
    """A row a task, from a flat export, which has a row for each annotation.

    Args:
        table: With a column for each of the task's fields, and for each control.
    """
    table = table.where([cell.casefold() != 'true' for cell in table.cells('wascancelled')])
    headers = [header for header in table.header if header and header_key(header) not in _BOOKKEEPING]
    return _by_file(table, headers)


def _by_file(table: Table, label_headers: list[str]) -> tuple[Table, Layout]:
    """With paths for addresses, and lists of names for results. Of several controls, the user chooses."""
    addresses = [cells for cells in table.columns if any(cells) and all(map(_ADDRESS.fullmatch, cells))]
    if not addresses:
        raise HclError(f"{table.path}: is Label Studio's, and no field names an image or a clip. Export an image task.")
    file_header = table.header[table.columns.index(addresses[0])]
    columns = list(table.columns)
    columns[table.header.index(file_header)] = [_file_of(address) for address in addresses[0]]
    label_headers = [header for header in label_headers if header != file_header]
    for column in map(table.header.index, label_headers):
        columns[column] = list(map(_as_names, columns[column]))
    table = replace(table, columns=columns)
    if not label_headers:
        table = table.with_column('labels', [''] * len(table))
        label_headers = ['labels']
    controls = [header for header in label_headers if header in _USUAL_CONTROLS] or label_headers
    labels = controls if len(controls) == 1 else None
    layout = Layout(file_column=file_header, label_columns=labels, separator='list', path_separator=_PATH_MARK)
    return _latest(table, file_header, label_headers), layout


def _latest(table: Table, file_header: str, label_headers: list[str]) -> Table:
    """Each file's last annotation, since two people's labels together would be neither's."""
    files = table.columns[table.header.index(file_header)]
    in_order = sorted(range(len(table)), key=table.cells('updatedat').__getitem__)
    last_rows = {files[row]: row for row in in_order}
    labels = list(zip(*(table.columns[table.header.index(header)] for header in label_headers)))
    if disputed := sorted({file for row, file in enumerate(files) if labels[row] != labels[last_rows[file]]}):
        warn(f'{table.path}: the annotations of {listing(disputed, 3)} differ, and the latest counts.')
    return table.where([last_rows[file] == row for row, file in enumerate(files)])


def _file_of(address: str) -> str:
    """A local file's path starts at the document root. Of a web address, only the path can be found on a disk."""
    if '/data/local-files/?d=' in address:
        return '/' + unquote(address.partition('?d=')[2], errors='surrogateescape').lstrip('/')
    if address.startswith('/data/upload/') or '://' in address:
        return unquote(re.sub(r'^\w+://[^/]*|\?.*', '', address))
    return address


def _as_cell(value: Any) -> Any:
    return json.dumps(value) if isinstance(value, list | dict) else value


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
