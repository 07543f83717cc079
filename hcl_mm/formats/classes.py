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

from hcl_mm.errors import HclError, listing, warn
from hcl_mm.formats.levels import is_id
from hcl_mm.io.numbers import whole_number
from hcl_mm.io.paths import existing_file, suffix_of
from hcl_mm.io.tables import Table, filled, header_key, header_words, read_table, table_of_records
from hcl_mm.io.text import read_tree

ClassesLike = str | Path | Sequence[str]
_NAME_KEYS = (
    'displayname', 'classname', 'name', 'class', 'classes', 'label', 'labels', 'category', 'classnamestr',
    'categoryname', 'labelname', 'attributename', 'scientificname', 'species',
)  # fmt: skip
_ID_KEYS = ('mid', 'wnid', 'labelname', 'code', 'synset', 'label', 'class', 'number')
_NUMBERED = re.compile(r'(\d{1,9})(?:[.)]?\s+(?:- )?|\s*[:=,;]\s*)(\S.*)')
_NEEDS_HEADER = 'has several columns. Head the one with the class names "name".'


@dataclass(frozen=True)
class ClassList:
    """What a file of classes holds.

    Attributes:
        names: In order.
        ids: For each kind of id that the file has, each class's.
        lines: The whole lines, if they are numbered.
        may_have_header: Whether the first name could be a header that is not known.
    """

    names: Sequence[str]
    ids: Sequence[Sequence[str]] = field(default_factory=list)
    lines: Sequence[str] = ()
    may_have_header: bool = False


def read_classes(path: str | Path, *, unique: bool = True, known: Collection[str] = ()) -> tuple[str, ...]:
    """Class names in order. The arguments are those of :func:`read_class_list`."""
    return tuple(read_class_list(path, unique=unique, known=known).names)


def read_class_list(path: str | Path, *, unique: bool = True, known: Collection[str] = ()) -> ClassList:
    """Read a name a line, numbered or not; ids beside names; a table with a ``name`` column; JSON, YAML or Python.

    Args:
        path: The file.
        unique: Follow a name that repeats by its id, or refuse it if it has none.
        known: Labels and nodes. If a line such as ``1 mild`` is among them, the numbers are part of the names.
    """
    if suffix_of(path) in ('.json', '.yaml', '.yml') and isinstance(content := read_tree(path), list | dict):
        listed = _from_content(content, path)
    elif suffix_of(path) in ('.csv', '.tsv', '.xlsx', '.parquet'):
        listed = _from_sheet(read_table(path))
    else:
        listed = _from_text(path)
    if not set(listed.lines).isdisjoint(known):
        listed = ClassList(listed.lines)
    if not listed.names:
        raise HclError(f'{path}: lists no class. Write one name a line.')
    ids = [column for column in listed.ids if len(set(column) - {''}) == len(column)]
    names = list(listed.names)
    if unique and ids:
        counts = Counter(names)
        names = [f'{name} ({key})' if counts[name] > 1 else name for name, key in zip(names, ids[-1])]
    if unique:
        check_unique(names, str(path))
    return replace(listed, names=names, ids=ids)


def as_classes(classes: ClassesLike, *, unique: bool = True, known: Collection[str] = ()) -> tuple[str, ...]:
    """Names from a config's ``classes``.

    Args:
        classes: A file, or the names themselves.
        unique: As for :func:`read_class_list`.
        known: The same.
    """
    if isinstance(classes, str | Path):
        return read_classes(classes, unique=unique, known=known)
    names = tuple(map(str, classes))
    if unique:
        check_unique(names, 'classes')
    return names


def check_unique(names: Sequence[str], source: str) -> None:
    """Refuse a list in which a name repeats.

    Args:
        names: The classes.
        source: Their file, for the message.
    """
    if repeated := [name for name, count in Counter(names).items() if count > 1]:
        raise HclError(f'{source}: the class names {listing(repeated)} repeat. Give each class its own name or path.')


def warn_of_alike(names: Collection[str], source: object, what: str) -> None:
    """Point out names that differ only in their case, a full stop, the kind of letters or how a number is written.

    Args:
        names: Different ones.
        source: Their file, for the message.
        what: What they name, in the plural.
    """

    def spelling(name: str) -> object:
        number = whole_number(name) if name[:1] != '0' and name[-1:].isdecimal() else None
        return unicodedata.normalize('NFKC', name).casefold().rstrip('.') if number is None else number

    spellings = list(map(spelling, names))
    counts = Counter(spellings)
    if alike := sorted((name for name, key in zip(names, spellings) if counts[key] > 1), key=str.casefold):
        warn(f'{source}: {listing(alike)} are read as different {what}. If they are one, spell them alike.')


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
        wrapped = (content.get(key) for key in ('id2label', 'categories', 'names', 'classes', 'labels'))
        content = next((value for value in wrapped if isinstance(value, list | dict)), content)
    if isinstance(content, list) and content and all(isinstance(record, dict) and record for record in content):
        return _from_columns(table_of_records(content, existing_file(path)).below(0))
    if isinstance(content, list) and all(isinstance(name, str) and name for name in content):
        return ClassList(content)
    if isinstance(content, dict):  # {"0": "cat"}, {"cat": 0} or {"0": ["n02121620", "cat"]}
        rows = [[key, *value] if isinstance(value, list) else [key, value] for key, value in content.items()]
        if len(set(map(len, rows))) == 1 and all(isinstance(cell, str) and cell for row in rows for cell in row):
            return _from_ids_and_names(list(zip(*rows)))
    raise HclError(f'{path}: must be a list of names, such as ["cat", "dog"], or map each id to its name.')


def _from_text(path: str | Path) -> ClassList:
    """Here a class may be called "label", and commas part a class's synonyms."""
    lines = read_table(path, split=False).columns[0]
    if content := _printed(lines):
        return _from_content(content, path)
    if all('\t' in line for line in lines) or all(re.match(r'(\d+|/\S+?)[,;]', line) for line in lines[1:] or ['']):
        return _from_sheet(read_table(path))
    return _from_lines(lines)


def _from_sheet(table: Table) -> ClassList:
    if len(table.columns) == 1:
        header = table.find_row(_NAME_KEYS)
        if table.head[0] == ['0'] and not any(name[0].isdecimal() for name in table.columns[0][1:]):  # as pandas saves
            header = 0
        if header is not None and header < 4:
            return _from_lines(table.columns[0][header + 1 :])
        return replace(_from_lines(table.columns[0]), may_have_header=True)
    table = table.after(next((row for row, cells in enumerate(table.head) if filled(cells) > 1 or cells[1]), 0))
    first_row = table.head[0]
    names_a_class = any(header_key(cell) in _NAME_KEYS or header_words(cell)[-1:] == ['name'] for cell in first_row)
    if names_a_class and not _are_ids(first_row[:1]):
        return _from_columns(table.below(0))
    if first_row == ['', '0']:  # a series that pandas saved
        table = table.after(1)
    ids = [column for column in table.columns if _are_ids(column)]
    names = [column for column in table.columns if not _are_ids(column)]
    if not table or not ids or not all(map(all, table.columns)) or len(names) != 1 and len(table.columns) > 2:
        raise HclError(f'{table.path}: {_NEEDS_HEADER}')
    return _from_ids_and_names([*ids, *names])


def _from_columns(table: Table) -> ClassList:
    named = [column for key in _NAME_KEYS if (column := table.column([key])) is not None]
    named += [column for column, header in enumerate(table.header) if header_words(header)[-1:] == ['name']]
    if not named:
        raise HclError(f'{table.path}: {_NEEDS_HEADER}')
    name_column = next((column for column in named if not all(map(str.isdecimal, table.columns[column]))), named[0])
    names = table.columns[name_column]
    if '' in names:
        raise HclError(f'{table.place(names.index(""))}: the class has no name. Fill it in.')
    keyed = [column for column, header in enumerate(table.header) if is_id(header) or header_key(header) in _ID_KEYS]
    id_columns = [column for column in keyed if column != name_column] or table.saved_index()[-1:]
    return ClassList(names, [table.columns[column] for column in id_columns])


def _are_ids(cells: Sequence[str]) -> bool:
    return all(re.search(r'\d|^/', cell) and ' ' not in cell for cell in cells)


def _from_ids_and_names(columns: Sequence[Sequence[str]]) -> ClassList:
    """Ids and then names, or the other way round. Numbers also give the order."""

    def likeness_to_ids(cells: Sequence[str]) -> int:
        return all(map(str.isdecimal, cells)) + _are_ids(cells)

    if likeness_to_ids(columns[-1]) > likeness_to_ids(columns[0]):
        columns = columns[::-1]
    if all(cell.isdecimal() and len(cell) < 19 for cell in columns[0]):
        columns = list(zip(*sorted(zip(*columns), key=lambda row: int(row[0]))))
    return ClassList(columns[-1], columns[:-1])


def _from_lines(lines: Sequence[str]) -> ClassList:
    """Numbers count the lines if they start at 0 or 1, run with few gaps, and leave names that differ."""
    lines = [line for line in lines if not line.startswith('# ')]
    pairs = [match.groups() for match in map(_NUMBERED.fullmatch, lines) if match]
    if len(pairs) == len(lines) > 1:
        ids, names = zip(*pairs)
        numbers = set(map(int, ids))
        is_count = len(numbers) == len(lines) and min(numbers) <= 1 and max(numbers) <= 1.25 * len(lines)
        if is_count and len(set(names)) > 0.9 * len(names):
            return replace(_from_ids_and_names([ids, names]), lines=lines)
    if lines and all(re.match(r'[a-z]\d{2,}\s', line) for line in lines):  # ImageNet's names repeat without these ids
        return ClassList(lines, [[line.split()[0] for line in lines]])
    return ClassList(lines)
