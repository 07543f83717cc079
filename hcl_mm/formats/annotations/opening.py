"""Making one table with a header of whatever holds labels: a sheet, lines of words, or JSON records."""

import json
import re
from collections.abc import Sequence
from dataclasses import replace
from itertools import takewhile
from os.path import commonprefix
from pathlib import Path
from typing import Any

from hcl_mm.errors import HclError, quote, warn
from hcl_mm.formats.annotations.opened import Opened
from hcl_mm.formats.headers import ID_KEYS, LABEL_KEYS, MEDIA_FILE, MEDIA_SUFFIX, TICKS, are_marks, names_labels
from hcl_mm.formats.tools import roboflow
from hcl_mm.formats.tools.cvat import read_cvat
from hcl_mm.formats.tools.exports import read_export
from hcl_mm.formats.tools.label_studio import read_tasks
from hcl_mm.formats.tools.voc import read_voc
from hcl_mm.formats.tools.yolo import read_yolo, yolo_file
from hcl_mm.io.numbers import is_number
from hcl_mm.io.paths import existing_file, locate, suffix_of
from hcl_mm.io.table_files import read_table, table_of, table_of_records
from hcl_mm.io.tables import Table, filled, header_key
from hcl_mm.io.text import read_json, read_text

_INDICES = re.compile(r'-?\d[\d,]*')
_FILE_AND_REST = re.compile(rf'(.*?{MEDIA_SUFFIX})(?:\s+(.*))?')


def open_labels(
    source: str | Path | Table, header: bool | None, needs_labels: bool = True, crops: bool = False
) -> Opened:
    """Read a file of labels.

    Args:
        source: The file, the folder of a tool's export, or a table below its header.
        header: Whether the file has one; None tells that from its content.
        needs_labels: False takes a bare list of files too, and asks nothing of a tool's labels.
        crops: Of an export that labels both photos and boxes, read the boxes.
    """
    if isinstance(source, Table):
        opened = Opened(source)
    elif locate(source).is_dir():
        opened = _from_folder(locate(source), needs_labels)
    elif suffix_of(source) in ('.yaml', '.yml'):
        opened = read_yolo(existing_file(source), needs_labels)
    elif suffix_of(source) == '.xml':
        opened = read_cvat(existing_file(source), crops)
    elif suffix_of(source) in ('.json', '.jsonl', '.ndjson'):
        opened = _from_json(existing_file(source), needs_labels, crops)
    else:
        opened = _from_table(read_table(source), header, needs_labels)
    return opened if opened.tool else read_export(opened.table, needs_labels, crops) or opened


def _from_folder(folder: Path, needs_labels: bool) -> Opened:
    if description := yolo_file(folder):
        return read_yolo(description, needs_labels)
    if tables := roboflow.files_by_split(folder, roboflow.CLASSES):
        return roboflow.read_classes(folder, tables)
    return read_voc(folder)


def without_total(table: Table) -> Table:
    """Without a last row that sums the others."""
    last_row = [column[-1] for column in table.columns]
    is_headed_total = header_key(next(filter(None, last_row), '')) in ('total', 'totals', 'grandtotal')
    if len(table) > 2 and is_headed_total and any(map(is_number, last_row)):
        warn(f'{table.place(len(table) - 1)}: read as a total, which is no sample. If it is one, rename it.')
        return replace(table, columns=[column[:-1] for column in table.columns], lines=table.lines[:-1])
    return table


def _from_table(table: Table, has_header: bool | None, needs_labels: bool) -> Opened:
    if table.unit != 'line':
        return Opened(table.with_header(row=0))
    comment_count = sum(1 for _ in takewhile(re.compile(r'#(\s|$)').match, table.columns[0]))
    if comment_count == len(table):
        raise HclError(f'{table.path}: holds only comments. Add the samples.')
    comments = table.head[:comment_count]
    table = without_total(table.after(comment_count))
    if comments and has_header is not False and any(map(names_labels, comments[-1][1:])):  # as in AudioSet
        for row, cells in enumerate(zip(*table.columns)):  # a spreadsheet cuts `x, "a,b"` at each comma
            if torn := next((quote(cell) for cell in cells if cell[:1] == '"' and cell.count('"') == 1), None):
                raise HclError(f'{table.place(row)}: the quoted list {torn} was cut apart. Use the original file.')
        return Opened(replace(table, header=(comments[-1][0].lstrip('# '), *comments[-1][1:])))
    is_list = len(table.columns) == 1
    if table.delimiter in (',', ';') and all(re.search(rf'{MEDIA_SUFFIX}\s+\S', ','.join(row)) for row in table.head):
        table = read_table(table.path, split=False).after(comment_count)  # the commas are within names or lists
        is_list = True
    if is_list and not needs_labels and not any(re.search(rf'{MEDIA_SUFFIX}\s', cells[0]) for cells in table.head):
        return _from_names(table, has_header)
    if is_list:
        table = _from_words(table)
    below_title = (row for row, cells in enumerate(table.head) if filled(cells) > 1 or MEDIA_FILE.fullmatch(cells[0]))
    table = table.after(next(below_title, 0))
    has_files = [any(map(MEDIA_FILE.fullmatch, cells)) for cells in table.head[:2]]
    is_headed = not has_files[0] and (has_files[-1] or table.find_row((*ID_KEYS, *LABEL_KEYS), least=2) == 0)
    is_data = not is_headed and (has_files[0] or is_list or _is_like_the_rest(table))
    if has_header is False or is_data and not has_header:
        return Opened(table.numbered(), has_header=False, is_list=is_list)
    return Opened(table.with_header(row=0 if is_headed or is_data else None), is_list=is_list)


def _is_like_the_rest(table: Table) -> bool:
    """Whether the first row is data."""
    cells = table.head[0]
    below = [column[1:2000] for column in table.columns]
    if not cells[0] or len(table) < 2 or cells[0].startswith('Unnamed: '):
        return False
    if are_marks(set().union(*below[1:]) - TICKS) and not are_marks(set(cells[1:]) - TICKS):
        return False
    if any(cell[:1] == '[' or cell and not is_number(cell) and cell in column for cell, column in zip(cells, below)):
        return True
    if not is_number(cells[0]) and re.sub(r'\d+', '0', cells[0]) == re.sub(r'\d+', '0', below[0][0]):
        return True  # as img_01 above img_02
    numbers = [cell for cell in cells if is_number(cell)]
    is_pandas_header = len(numbers) > 2 and numbers == list(map(str, range(len(numbers))))
    are_numbers = all(is_number(cell) or not cell for cell in cells[1:]) or 2 * len(numbers) > len(cells)
    return are_numbers and not is_pandas_header


def _from_names(table: Table, has_header: bool | None) -> Opened:
    """One column, which names files."""
    if has_header is None:
        are_files = [bool(MEDIA_FILE.fullmatch(cells[0])) for cells in table.head[:2]]
        has_header = not are_files[0] and (are_files[-1] or header_key(table.head[0][0]) in ID_KEYS)
    return Opened(table.with_header(row=0) if has_header else table.numbered(), has_header=has_header, is_list=True)


def _from_words(table: Table) -> Table:
    """Lines of a file and then its labels; or of files alone, whose folders are their labels."""
    lines = table.columns[0]
    # A number that ends a line is no index among names, as in "Boeing 707" beside "Concorde".
    are_indices = all(_INDICES.fullmatch(line.split()[-1]) for line in lines[2:200] if ' ' in line)
    odd_rows = [row for row, line in enumerate(lines) if not _FILE_AND_REST.fullmatch(line)]
    if 0 < len(odd_rows) < len(lines) / 2 and header_key(lines[odd_rows[-1]].split()[0]) not in ID_KEYS:
        raise HclError(f'{table.place(odd_rows[-1])}: names no file, as the other lines do. Mend or remove it.')
    split = table_of(zip(table.lines, (_file_and_labels(line, are_indices) for line in lines)), table.path)
    if len(split.columns) > 1:
        return split
    parents = [re.split(r'[/\\]', line)[:-1] for line in lines]
    shared_depth = len(commonprefix(parents))
    folders = ['/'.join(parts[shared_depth:]) for parts in parents]
    if not all(folders) or len(set(folders)) == len(lines) > 2:
        raise HclError(f'{table.path}: has one column. Give it two, id and labels, separated by commas or tabs.')
    return replace(table, columns=[lines, folders])


def _file_and_labels(line: str, are_indices: bool) -> Sequence[str]:
    """A line is split after the file's extension, or else before the indices at its end, or else after one word."""
    if match := _FILE_AND_REST.fullmatch(line):
        return match[1], ' '.join((match[2] or '').split())
    indices = list(takewhile(_INDICES.fullmatch, line.split()[:0:-1]))
    if indices and are_indices:
        return line.rsplit(None, len(indices))[0], ' '.join(reversed(indices))
    return line.split(None, 1)


def _from_json(path: Path, needs_labels: bool, crops: bool) -> Opened:
    """Label Studio's tasks, MMPretrain's ``data_list``, any list of records, or a mapping from files to labels."""
    content = read_json(path) if suffix_of(path) == '.json' else _json_lines(path)
    classes = None
    if isinstance(content, dict) and 'data_list' in content:
        if isinstance(metainfo := content.get('metainfo'), dict) and isinstance(metainfo.get('classes'), list):
            classes = tuple(map(str, metainfo['classes']))
        content = content['data_list']
    elif isinstance(content, dict) and content and all(map(MEDIA_FILE.fullmatch, content)):
        content = [{'file': name, 'labels': labels} for name, labels in content.items()]
    if not isinstance(content, list) or not content or not all(isinstance(item, dict) and item for item in content):
        raise HclError(f"{path}: is not COCO's, not MMPretrain's, and no list of records. Save it as one of those.")
    if tasks := read_tasks(content, path, needs_labels, crops):
        return tasks
    return Opened(table_of_records(content, path).with_header(row=0), classes=classes)


def _json_lines(path: Path) -> list[Any]:
    records = []
    for number, line in enumerate(read_text(path).split('\n'), 1):
        try:
            records += [json.loads(line)] if line.strip() else []
        except (ValueError, RecursionError):
            raise HclError(f'{path}, line {number}: is not valid JSON. Mend that line.') from None
    return records
