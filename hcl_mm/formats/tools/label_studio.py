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
from hcl_mm.formats.annotations.layout import Layout
from hcl_mm.formats.headers import MEDIA_SUFFIX
from hcl_mm.io.table_files import table_of_records
from hcl_mm.io.tables import Table, header_key

_PATH_MARK = ' > '
_BOOKKEEPING = (
    'annotationid', 'annotator', 'createdat', 'updatedat', 'id', 'leadtime', 'wascancelled', 'agreement', 'reason',
    'split',
)  # fmt: skip
_USUAL_CONTROLS = ('choice', 'taxonomy', 'label')  # as the templates call them
_ADDRESS = re.compile(rf'/data/(upload|local-files)/.*|.+{MEDIA_SUFFIX}(\?.*)?')


def read_tasks(tasks: Sequence[dict[str, Any]], path: Path) -> tuple[Table, Layout] | None:
    """A row a task, if the records are Label Studio's. Predictions, drafts and skipped annotations are no labels.

    Args:
        tasks: At least one, of the full JSON or of JSON-MIN.
        path: Their file.
    """
    if not isinstance(tasks[0].get('data'), dict):
        is_flat = any('annotation_id' in task and 'lead_time' in task for task in tasks)
        return read_flat(_as_table(tasks, path)) if is_flat else None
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
                records.append(task['data'] | values | {'updated_at': annotation.get('updated_at')})
        except (KeyError, TypeError, AttributeError) as error:
            raise HclError(f"{path}, task {number}: is not Label Studio's ({error!r}). Export it again.") from None
    return _by_file(_as_table(records, path), list(controls))


def read_flat(table: Table) -> tuple[Table, Layout]:
    """A row a task, from a flat export, which has a row for each annotation.

    Args:
        table: With a column for each of the task's fields, and for each control.
    """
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
