"""Making one table with a header of whatever holds labels: a sheet, lines of words, or JSON records."""

import json
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import islice, takewhile
from os.path import commonprefix
from pathlib import Path
from typing import Any

from hcl_mm.errors import HclError, quote, warn
from hcl_mm.formats.annotations.marks import TICKS, are_marks
from hcl_mm.io.numbers import is_number
from hcl_mm.io.paths import existing_file, suffix_of
from hcl_mm.io.tables import Table, filled, header_key, header_words, read_table, table_of, table_of_records
from hcl_mm.io.text import read_json, read_text

ID_KEYS = (
    'id', 'imageid', 'image', 'filename', 'file', 'filepath', 'imagepath', 'imgpath', 'path', 'img', 'imagename',
    'imagelabel', 'videoid', 'video', 'clip', 'sampleid',
)  # fmt: skip
FILE_KEYS = ('filename', 'file', 'filepath', 'imagepath', 'imgpath', 'path', *ID_KEYS)
LABEL_KEYS = ('labels', 'label', 'classes', 'class', 'tags', 'categories', 'category', 'keywords', 'target')
LABEL_WORDS = {*LABEL_KEYS, 'tag', 'targets', 'species', 'breed', 'diagnosis', 'dx', 'genre', 'genres', 'attribute'}
_MEDIA = r'\.(?i:jpe?g|png|bmp|gif|tiff?|webp|avif|p[gp]m|mp4|m4v|mkv|avi|mov|webm|mpe?g|wmv|flv|ogv|ts)'
MEDIA_FILE = re.compile(rf'(?!https?:).+{_MEDIA}')
_TOTALS = ('total', 'totals', 'grandtotal')
_INDICES = re.compile(r'-?\d[\d,]*')
_NAMED = re.compile(rf'(.*?{_MEDIA})(?:\s+(.*))?')


@dataclass(frozen=True)
class Opened:
    """A table below its header, which is 1, 2, ... where the file has none, and the ``classes`` that it lists."""

    table: Table
    has_header: bool = True
    classes: tuple[str, ...] | None = None
    is_list: bool = False


def open_labels(path: str | Path, header: bool | None, id_keys: tuple[str, ...]) -> Opened:
    """Read a file of labels; ``header`` says whether it has one, where that is not to be told from its content."""
    if suffix_of(path) in ('.json', '.jsonl', '.ndjson'):
        return _from_json(existing_file(path))
    if suffix_of(path) == '.xml':
        raise HclError(f'{path}: XML annotations are not read. Export them as CSV or as COCO JSON.')
    table = read_table(path)
    if table.unit != 'line':
        return Opened(table.with_header(row=0))
    _refuse_torn_lists(table)
    if all(re.match(r'#(\s|$)', cell) for cell in table.columns[0]):
        raise HclError(f'{table.path}: holds only comments. Add the samples.')
    table, is_list = without_total(table), len(table.columns) == 1
    if table.delimiter in (',', ';') and all(re.search(rf'{_MEDIA}\s+\S', ','.join(row)) for row in table.head):
        table, is_list = read_table(path, split=False), True  # the commas are within names or lists
    if is_list:
        table = _from_words(table)
    if len(table.columns) > 2 and not table.head[0][-1] and _are_counted_files(table.head[1:]):
        rows = [['', *table.head[0][:-1]], *table.rows[1:]]  # R's write.table gives the row numbers no header cell
        table = table_of(rows, table.path, table.lines)
    keys = (*id_keys, *LABEL_KEYS)
    table = _below_comments(table, keys, header)
    if table.header:
        return Opened(table, is_list=is_list)
    first = next((r for r, row in enumerate(table.head) if filled(row) > 1 or MEDIA_FILE.fullmatch(row[0])), 0)
    if header is None:
        is_keyed = table.find_row(keys, least=2) is not None and (not is_list or table.find_row(keys) == first)
        has_file = any(map(MEDIA_FILE.fullmatch, table.head[first])) and not (
            is_keyed and filled(table.head[first]) < 2
        )
        header = not has_file and (is_keyed or not (is_list or _is_data(table, first)))
    if not header:
        return Opened(table.after(first).numbered(), False, is_list=is_list)
    row = table.header_row(id_keys if table.find_row(id_keys, least=2) is not None else ())
    if any(MEDIA_FILE.fullmatch(cell) for cells in table.head[: row + 1] if filled(cells) > 1 for cell in cells):
        row = first  # the key is a label that reads like a header
    elif row > table.header_row() and table.head[row][0] and _starts_like_the_next(table, row):
        row = table.header_row()
    return Opened(table.with_header(row=row), is_list=is_list)


def _below_comments(table: Table, keys: Sequence[str], header: bool | None) -> Table:
    """Without the ``#`` lines at the top; and with a header if the last of them is one, as in AudioSet."""
    start = next((row for row, cells in enumerate(table.head) if filled(cells) > 1 or cells[0][:1] == '#'), 0)
    rows = enumerate(islice(table.columns[0], start, None), start)
    end = next((row for row, cell in rows if not re.match(r'#(\s|$|\w+$)', cell)), start)
    if end == start:
        return table
    below, last = table.after(end), [column[end - 1] for column in table.columns]
    last[0] = last[0].lstrip('# ')
    is_named = any(header_key(cell) in keys or LABEL_WORDS & {*header_words(cell)} for cell in last)
    is_header = is_named or filled(last) == len(last) and _is_data(below, 0)
    if header is not False and is_header and filled(last) > 1 and {*keys}.isdisjoint(map(header_key, below.head[0])):
        return replace(below, header=tuple(last))
    is_row = filled(table.head[start]) == len(last) and table.head[start][0][:2] != '# '  # as with the id #1
    return table if is_row and header is not False else below


def _refuse_torn_lists(table: Table) -> None:
    """A spreadsheet takes no quotation mark that follows a space, so it cuts ``x, "a,b"`` at each comma."""
    quoted = [column for column in table.columns if '"' in ''.join(column)]
    for row, cells in enumerate(zip(*quoted) if len(quoted) > 1 else ()):
        odd = [cell for cell in cells if cell.count('"') == 1]
        if (start := next((cell for cell in odd if cell[0] == '"'), None)) and any(cell[-1] == '"' for cell in odd):
            raise HclError(
                f'{table.place(row)}: the quoted list that starts with {quote(start)} was cut into several cells, as a '
                'spreadsheet does when it saves such a file. Use the original file, or join the labels with |.'
            )


def without_total(table: Table) -> Table:
    """Without a last row that sums the others."""
    last_row = [column[-1] for column in table.columns]
    if len(table) > 2 and header_key(next(filter(None, last_row))) in _TOTALS and any(map(is_number, last_row)):
        warn(f'{table.place(len(table) - 1)}: read as a total, which is no sample. If it is one, rename it.')
        return replace(table, columns=[column[:-1] for column in table.columns], lines=table.lines[:-1])
    return table


def _is_data(table: Table, row: int) -> bool:
    """Whether a row is like those below it."""
    cells, below = table.head[row], [column[row + 1 : row + 2000] for column in table.columns]
    if not cells[0] or not len(below[0]) or cells[0].startswith('Unnamed: '):
        return False
    if any(MEDIA_FILE.fullmatch(cell) or cell[:1] == '[' for cell in cells):
        return True
    if len(cells) > 2 and are_marks((marks := set().union(*below[1:])) - TICKS):
        are_worded = any(marks) and not any(map(is_number, marks))
        if not are_marks({*cells[1:]} - TICKS) or are_worded and all(map(is_number, cells[1:])):
            return False  # classes that are named by numbers
    if any(cell and not is_number(cell) and cell in own for cell, own in zip(cells, below)):
        return True
    if _starts_like_the_next(table, row):
        return True
    numbers = [cell for cell in cells if is_number(cell)]
    counts = len(numbers) > 2 and numbers == [str(int(numbers[0] != '0') + n) for n in range(len(numbers))]
    are_numbers = all(is_number(cell) or not cell for cell in cells[1:]) or 2 * len(numbers) > len(cells)
    return are_numbers and not counts  # pandas heads columns 0, 1, 2


def _starts_like_the_next(table: Table, row: int) -> bool:
    """Whether a row's first cell is text that only its digits part from the one below, as img_01 from img_02."""
    shapes = [re.sub(r'\d+', '0', cell) for cell in table.columns[0][row : row + 2]]
    return shapes == shapes[:1] * 2 and not is_number(table.columns[0][row])


def _from_words(table: Table) -> Table:
    """Lines of a file and then its labels, or a matrix whose cells are parted by spaces."""
    lines = table.columns[0]
    comments = list(takewhile(lambda line: line[0] == '#' and not _NAMED.fullmatch(line), lines))
    if len(comments) < len(lines) and any(re.match(r'#[^\W\d]', line) for line in comments) and len(comments) > 1:
        return _from_words(table.after(len(comments)))
    last = lines[-1].split()
    if len(last) > 3 and set(last[1:]) <= {'0', '1', '-1'}:
        for start, line in enumerate(lines[:3]):
            names = line.split()
            if len(last) - len(names) in (0, 1) and not any(map(is_number, names)):
                rows = [['id', *names[1 - len(last) :]], *map(str.split, lines[start + 1 :])]
                return table_of(rows, table.path, table.lines[start:])

    words = [[word.strip('"') for word in line.split()] for line in lines[:200]]
    if _are_counted_files(words[1:]) and not any(map(MEDIA_FILE.fullmatch, words[0])):
        return table_of(([word.strip('"') for word in line.split()] for line in lines), table.path, table.lines)
    if _are_counted_files(words):
        lines = [line.split(None, 1)[-1] for line in lines]
    # A number that ends a line is no index among names, as in "Boeing 707" beside "Concorde".
    are_indices = all(_INDICES.fullmatch(own[-1]) for own in words[2:] if len(own) > 1 and own[0] != '#')
    are_indices |= len({own[0] for own in words}) < len(words)
    split = table_of((_file_and_labels(line, are_indices) for line in lines), table.path, table.lines)
    if len(split.columns) < 2 and len(set(folders := _folders(lines))) > 1 and all(folders):
        warn(f"{table.path}: lists only files, so each one's folder is read as its label. If not, add the labels.")
        return replace(table, columns=[lines, folders])
    if len(split.columns) < 2:
        raise HclError(
            f'{table.path}: has one column. Give it two, id and labels, parted by commas, semicolons, tabs or spaces.'
        )
    counts = {len(cell.split()) for cell in set(split.columns[1])}
    if len(counts) == 1 and min(counts) > 1 and len(lines) > 2 and re.fullmatch(r'[\d ]+', split.columns[1][-1]):
        warn(
            f'{table.path}: every line has {min(counts)} numbers, which are read as its labels. If they are columns, '
            'part them with commas or tabs, and give --label-columns.'
        )
    return split


def _are_counted_files(rows: Sequence[Sequence[str]]) -> bool:
    """Whether rows of one width count from 1, and each names a file after its number."""
    are_counted = len(rows) > 2 and all(row[0] == str(number) for number, row in enumerate(rows, 1))
    return are_counted and all(len(row) == len(rows[0]) and any(map(MEDIA_FILE.fullmatch, row)) for row in rows)


def _folders(files: Sequence[str]) -> list[str]:
    """Each file's folders, below those that they all share."""
    paths = [re.split(r'[/\\]', file)[:-1] for file in files]
    shared = len(commonprefix(paths))
    return ['/'.join(path[shared:]) for path in paths]


def _file_and_labels(line: str, are_indices: bool) -> Sequence[str]:
    """A line is parted after the file's extension, or else before the indices at its end, or else after one word."""
    if line.startswith('# '):
        return [line]
    if match := _NAMED.fullmatch(line):
        return match[1], ' '.join((match[2] or '').split())
    indices = list(takewhile(_INDICES.fullmatch, line.split()[:0:-1])) if are_indices else []
    return (line.rsplit(None, len(indices))[0], ' '.join(indices[::-1])) if indices else line.split(None, 1)


def _from_json(path: Path) -> Opened:
    """MMPretrain's ``data_list``, any list of records, or a mapping from files to labels."""
    content: Any = read_json(path) if suffix_of(path) == '.json' else _json_lines(path)
    classes = None
    if isinstance(content, dict) and 'data_list' in content:
        names = content['metainfo'].get('classes') if isinstance(content.get('metainfo'), dict) else None
        content, classes = content['data_list'], tuple(map(str, names)) if isinstance(names, list) else None
    elif isinstance(content, dict) and content and all(map(MEDIA_FILE.fullmatch, content)):
        content = [{'file': name, 'labels': labels} for name, labels in content.items()]
    if not isinstance(content, list) or not content or not all(isinstance(own, dict) and own for own in content):
        raise HclError(
            f"{path}: is neither a COCO file, nor MMPretrain's with data_list, nor a list of records. Save it as one."
        )
    if isinstance(content[0].get('data'), dict) and 'annotations' in content[0]:
        raise HclError(f"{path}: is Label Studio's full export. Export it as JSON-MIN or CSV.")
    return Opened(table_of_records(content, path).with_header(row=0), classes=classes)


def _json_lines(path: Path) -> list[Any]:
    """Parsed as one list: it is quicker, and the records share their keys."""
    lines = read_text(path).split('\n')
    try:
        return json.loads(f'[{",".join(filter(str.strip, lines))}]')
    except (ValueError, RecursionError):
        number = next((number for number, line in enumerate(lines, 1) if line.strip() and not _is_json(line)), 1)
        raise HclError(f'{path}, line {number}: is not valid JSON. Mend that line.') from None


def _is_json(text: str) -> bool:
    try:
        json.loads(text)
    except (ValueError, RecursionError):
        return False
    return True
