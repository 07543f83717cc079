"""Lists of class names, with the ids or numbers that stand for them."""

import ast
import json
import re
import unicodedata
import warnings
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import yaml
from yaml.constructor import BaseConstructor, ConstructorError

from hcl_mm.errors import HclError, listing, warn
from hcl_mm.formats.levels import is_id
from hcl_mm.io.numbers import whole_number
from hcl_mm.io.paths import existing_file, suffix_of
from hcl_mm.io.tables import Table, filled, header_key, header_words, read_table, table_of_records
from hcl_mm.io.text import read_json, read_yaml_nodes

ClassesLike = str | Path | Sequence[str]
_NAME_KEYS = (
    'displayname', 'classname', 'name', 'class', 'classes', 'label', 'labels', 'fine', 'category', 'classnamestr',
    'categoryname', 'labelname', 'attributename', 'scientificname', 'species',
)  # fmt: skip
_ID_KEYS = ('mid', 'wnid', 'labelname', 'code', 'synset', 'label', 'class', 'number')
_NUMBERED = (
    re.compile(r'(?P<id>\d{1,9})(?:[.)]?\s+(?:- )?|\s*[:=,;]\s*)(?P<name>\S.*)'),
    re.compile(r'(?P<name>.*[^\s:=,;])[\s:=,;]{1,4}(?P<id>\d{1,9})'),
)


@dataclass(frozen=True)
class ClassList:
    """The ``names`` in order; for each kind of id that the file has, each class's; and numbered ``lines``, whole."""

    names: Sequence[str]
    ids: Sequence[Sequence[str]] = field(default_factory=list)
    lines: Sequence[str] = ()


def read_classes(path: str | Path, *, unique: bool = True, known: Collection[str] = ()) -> tuple[str, ...]:
    """Class names in order; see :func:`read_class_list`."""
    return tuple(read_class_list(path, unique=unique, known=known).names)


def read_class_list(path: str | Path, *, unique: bool = True, known: Collection[str] = ()) -> ClassList:
    """Read a name a line, numbered or not; ids beside names; a table with a ``name`` column; JSON, YAML or Python.

    With ``unique``, a name that repeats is followed by its id, or refused if it has none. The numbers of lines such as
    ``1 mild`` are part of the names if such a line is ``known``, as a label or a node.
    """
    if suffix_of(path) == '.json':
        found = _from_content(read_json(path, parse_int=str, parse_float=str), path)
    elif suffix_of(path) in ('.yaml', '.yml') and isinstance(root := read_yaml_nodes(path), yaml.CollectionNode):
        found = _from_content(_plain_yaml(root, path), path)
    else:
        found = _from_table(path)
    if not set(found.lines).isdisjoint(known):
        found = ClassList(found.lines)
    if not found.names:
        raise HclError(f'{path}: lists no class. Write one name a line.')
    ids = [own for own in found.ids if len(set(own) - {''}) == len(own)]
    counts = Counter(found.names)
    names = [f'{n} ({ids[-1][row]})' if unique and ids and counts[n] > 1 else n for row, n in enumerate(found.names)]
    if unique:
        check_unique(names, str(path))
    return ClassList(names, ids)


def as_classes(classes: ClassesLike, *, unique: bool = True, known: Collection[str] = ()) -> tuple[str, ...]:
    """Names from a config's ``classes``, which is a file or the names themselves."""
    if isinstance(classes, str | Path):
        return read_classes(classes, unique=unique, known=known)
    names = tuple(map(str, classes))
    if unique:
        check_unique(names, 'classes')
    return names


def check_unique(names: Sequence[str], source: str) -> None:
    """Refuse a list in which a name repeats."""
    repeated = [name for name, count in Counter(names).items() if count > 1]
    if repeated:
        raise HclError(f'{source}: the class names {listing(repeated)} repeat. Give each class its own name or path.')


def warn_of_alike(names: Collection[str], source: object, what: str) -> None:
    """Point out names that differ only in their case, a full stop, the kind of letters or how a number is written."""

    def key(name: str) -> object:
        number = whole_number(name) if name[:1] != '0' and name[-1:].isdecimal() else None
        return unicodedata.normalize('NFKC', name).casefold().rstrip('.') if number is None else number

    keys = list(map(key, names))
    if len(set(keys)) < len(keys):
        counts = Counter(keys)
        alike = sorted((name for name, own in zip(names, keys) if counts[own] > 1), key=str.casefold)
        warn(f'{source}: {listing(alike)} are read as different {what}. If they are one, spell them alike.')


def _plain_yaml(root: Any, path: str | Path) -> Any:
    try:
        return BaseConstructor().construct_document(root)
    except (ConstructorError, RecursionError):
        raise HclError(f'{path}: has a key that is no name. List the classes under "names:".') from None


def _printed(lines: Sequence[str]) -> list | dict | None:
    """The list or the dict that Python printed over these lines, with text for its numbers."""
    if lines[0][:1] not in '[{' or lines[-1][-1:] not in ']}':
        return None
    try:
        with warnings.catch_warnings(action='ignore'):
            return json.loads(json.dumps(ast.literal_eval('\n'.join(lines))), parse_int=str)
    except (SyntaxError, ValueError, TypeError, RecursionError, MemoryError):
        return None


def _from_content(content: Any, path: str | Path) -> ClassList:
    if isinstance(content, dict):
        inner = (content.get(key) for key in ('id2label', 'categories', 'names', 'classes', 'labels'))
        content = next((own for own in inner if isinstance(own, list | dict)), content)
    if isinstance(content, list) and content and all(isinstance(record, dict) and record for record in content):
        return _from_columns(table_of_records(content, existing_file(path)).below(0))
    if isinstance(content, list) and all(isinstance(name, str) and name for name in content):
        return ClassList(content)
    if isinstance(content, dict):  # {"0": "cat"}, {"cat": 0} or {"0": ["n02121620", "cat"]}
        rows = [[key, *(own if isinstance(own, list) else [own])] for key, own in content.items()]
        if len(set(map(len, rows))) == 1 and all(isinstance(cell, str) and cell for row in rows for cell in row):
            return _from_pairs(list(zip(*rows)))
    raise HclError(f'{path}: must be a list of names, such as ["cat", "dog"], or map each id to its name.')


def _from_table(path: str | Path) -> ClassList:
    table = read_table(path)
    is_sheet = suffix_of(path) in ('.csv', '.tsv', '.xlsx', '.parquet')
    if not is_sheet and (content := _printed(read_table(path, split=False).columns[0])):
        return _from_content(content, path)
    if len(table.columns) == 1:
        # In a plain list a class may be called "label"; only a sheet is taken to have a header.
        return _from_lines(table.columns[0][_header_rows(table) if is_sheet else 0 :])
    header = table.find_row(_NAME_KEYS, least=2)
    if header is None and is_id(table.head[0][0]) and header_words(table.head[0][1])[-1:] == ['name']:
        header = 0
    if header is not None and not (table.head[header][0].isdecimal() or table.head[header][0].startswith('/')):
        return _from_columns(table.below(header))
    table = table.after(next((row for row, cells in enumerate(table.head) if filled(cells) > 1 or not is_sheet), 0))
    if table.head[:1] == [['', '0']]:  # a series that pandas saved
        table = table.after(1)
    has_ids = any(map(_are_ids, table.columns[:2]))
    if table.delimiter == ',' and not is_sheet:  # in a plain list, commas part a class's synonyms
        has_ids = any(all(cell.isdecimal() or cell[:1] == '/' for cell in own) for own in table.columns[:2])
    if table and len(table.columns) == 2 and all(map(all, table.columns)) and has_ids:
        return _from_pairs(table.columns)
    if is_sheet and table and all(filled(row) > 1 for row in table.rows):
        ids, names = ([own for own in table.columns if _are_ids(own) == kind] for kind in (True, False))
        if len(names) == 1 and all(names[0]):
            return _from_pairs([*ids, *names])
        raise HclError(f'{path}: has several columns. Head the one with the class names "name".')
    return _from_lines(read_table(path, split=False).columns[0])


def _header_rows(table: Table) -> int:
    """How many rows of a sheet with one column stand above the names."""
    header, (first, *others) = table.find_row(_NAME_KEYS[:9]), table.columns[0]
    if header is not None and header < 4 and header_key(table.head[header][0]) != 'fine':
        return header + 1
    is_default = first in ('0', 'x') and all(len(name) > 1 and not name[0].isdecimal() for name in others)
    return int(is_default or header_key(first) in (*_NAME_KEYS[9:], 'breed'))  # pandas heads a column 0, and R x


def _from_columns(table: Table) -> ClassList:
    named = [c for key in _NAME_KEYS if (c := table.column([key])) is not None]
    named = named or [c for c, name in enumerate(table.header) if header_words(name)[-1:] == ['name']]
    if not named:
        raise HclError(f'{table.path}: has several columns. Head the one with the class names "name".')
    column = next((c for c in named if not all(map(str.isdecimal, table.columns[c]))), named[0])
    if '' in table.columns[column]:
        raise HclError(f'{table.place(table.columns[column].index(""))}: the class has no name. Fill it in.')
    ids = [c for c, name in enumerate(table.header) if c != column and (is_id(name) or header_key(name) in _ID_KEYS)]
    return ClassList(table.columns[column], [table.columns[c] for c in ids or table.saved_index()[-1:]])


def _are_ids(cells: Sequence[str]) -> bool:
    return all(re.search(r'\d|^/', cell) and ' ' not in cell for cell in cells)


def _from_pairs(columns: Sequence[Sequence[str]]) -> ClassList:
    """Ids and then names, or the other way round. Numbers also give the order."""
    first, last = ((all(map(str.isdecimal, own)), _are_ids(own)) for own in (columns[0], columns[-1]))
    if last > first:
        columns = columns[::-1]
    if all(cell.isdecimal() and len(cell) < 19 for cell in columns[0]):
        columns = list(zip(*sorted(zip(*columns), key=lambda row: int(row[0]))))
    return ClassList(columns[-1], columns[:-1])


def _from_lines(lines: Sequence[str]) -> ClassList:
    """Numbers count the lines if they start at 0 or 1, run with few gaps, and leave names that differ."""
    lines = [line for line in lines if not line.startswith('# ')]
    for pattern in _NUMBERED:
        if len(lines) > 1 and all(map(pattern.fullmatch, lines)):
            ids, names = zip(*(match.group('id', 'name') for match in map(pattern.fullmatch, lines) if match))
            numbers = set(map(int, ids))
            is_count = len(numbers) == len(lines) and min(numbers) <= 1 and max(numbers) <= 1.25 * len(lines)
            is_count &= pattern is _NUMBERED[0] or 0 in numbers or not lines[0].endswith(f'{names[0]} {ids[0]}')
            if is_count and len(set(names)) > 0.9 * len(names):
                return replace(_from_pairs([ids, names]), lines=lines)
    if lines and all(re.match(r'[a-z]\d{2,}\s', line) for line in lines):  # ImageNet's names repeat without these ids
        return ClassList(lines, [[line.split()[0] for line in lines]])
    return ClassList(lines)
