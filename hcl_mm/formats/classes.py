"""Lists of class names, and giving those names to labels that are ids or indices."""

import ast
import json
import re
import unicodedata
import warnings
from collections import Counter
from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from hcl_mm.errors import HclError, listing, quote, warn
from hcl_mm.formats.annotated import Annotations
from hcl_mm.formats.annotations.layout import Layout
from hcl_mm.formats.headers import is_id, stated_levels
from hcl_mm.io.numbers import whole_number
from hcl_mm.io.paths import existing_file, suffix_of
from hcl_mm.io.table_files import read_table, table_of_records
from hcl_mm.io.tables import Table, filled, header_key, header_words
from hcl_mm.io.text import read_tree

ClassesLike = str | Path | Sequence[str]
_NAME_KEYS = (
    'displayname', 'classname', 'name', 'class', 'classes', 'label', 'labels', 'category', 'classnamestr',
    'categoryname', 'labelname', 'attributename', 'scientificname', 'species',
)  # fmt: skip
_ID_KEYS = ('mid', 'wnid', 'labelname', 'code', 'synset', 'label', 'class', 'number')
_NUMBERED = re.compile(r'(\d{1,9})(?:[.)]?\s+(?:- )?|\s*[:=,;]\s*)(\S.*)')
_NO_LITERAL = (SyntaxError, ValueError, TypeError, RecursionError, MemoryError)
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


def read_classes(classes: ClassesLike, *, unique: bool = True, known: Collection[str] = ()) -> tuple[str, ...]:
    """Class names in order.

    Args:
        classes: A file, or the names themselves.
    """
    if isinstance(classes, str | Path):
        return tuple(read_class_list(classes, unique=unique, known=known).names)
    names = tuple(map(str, classes))
    if unique:
        check_unique(names, 'classes')
    return names


def read_class_list(path: str | Path, *, unique: bool = True, known: Collection[str] = ()) -> ClassList:
    """Read a name a line, numbered or not; ids beside names; a table with a ``name`` column; JSON, YAML or Python.

    Args:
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


def check_unique(names: Sequence[str], source: str) -> None:
    """Refuse a list in which a name repeats."""
    if repeated := [name for name, count in Counter(names).items() if count > 1]:
        raise HclError(f'{source}: the class names {listing(repeated)} repeat. Give each class its own name or path.')


def spelling(name: str) -> object:
    """What names share that differ only in case, underscores, a full stop, the kind of letters or a number's form."""
    number = whole_number(name) if name[:1] != '0' and name[-1:].isdecimal() else None
    plain = unicodedata.normalize('NFKC', name).replace('’', "'").replace('_', ' ')
    return plain.casefold().rstrip('.') if number is None else number


def warn_of_alike(names: Collection[str], source: object, what: str) -> None:
    """Point out different names of one :func:`spelling`. ``what`` says what they name, in the plural."""
    spellings = list(map(spelling, names))
    counts = Counter(spellings)
    if alike := sorted((name for name, key in zip(names, spellings) if counts[key] > 1), key=str.casefold):
        warn(f'{source}: {listing(alike)} are read as different {what}. If they are one, spell them alike.')


def _from_content(content: Any, path: str | Path) -> ClassList:
    if isinstance(content, dict):
        wrapped = (content.get(key) for key in ('id2label', 'categories', 'names', 'classes', 'labels'))
        content = next((value for value in wrapped if isinstance(value, list | dict)), content)
    if isinstance(content, list) and content and all(isinstance(record, dict) and record for record in content):
        if listed := _from_columns(table_of_records(content, existing_file(path)).below(0)):
            return listed
        raise HclError(f'{path}: {_NEEDS_HEADER}')
    if isinstance(content, list) and all(isinstance(name, str) and name for name in content):
        return ClassList(content)
    if isinstance(content, dict):  # {"0": "cat"}, {"cat": 0} or {"0": ["n02121620", "cat"]}
        rows = [[key, *value] if isinstance(value, list) else [key, value] for key, value in content.items()]
        if len(set(map(len, rows))) == 1 and all(isinstance(cell, str) and cell for row in rows for cell in row):
            return _from_ids_and_names(list(zip(*rows)))
    raise HclError(f'{path}: must be a list of names, such as ["cat", "dog"], or map each id to its name.')


def _from_text(path: str | Path) -> ClassList:
    """Here a class may be called "label", and commas separate a class's synonyms."""
    lines = read_table(path, split=False).columns[0]
    printed = None
    if lines[0][:1] in '[{' and lines[-1][-1:] in ']}':
        with warnings.catch_warnings(action='ignore'), suppress(*_NO_LITERAL):
            printed = json.loads(json.dumps(ast.literal_eval('\n'.join(lines))), parse_int=str)
    if printed:
        return _from_content(printed, path)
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
    if not _are_ids(table.head[0][:1]) and (listed := _from_columns(table.below(0))):
        return listed
    if table.head[0] == ['', '0']:  # a series that pandas saved
        table = table.after(1)
    ids = [column for column in table.columns if _are_ids(column)]
    names = [column for column in table.columns if not _are_ids(column)]
    if not table or not ids or not all(map(all, table.columns)) or len(names) != 1 and len(table.columns) > 2:
        raise HclError(f'{table.path}: {_NEEDS_HEADER}')
    return _from_ids_and_names([*ids, *names])


def _from_columns(table: Table) -> ClassList | None:
    """The classes, if a header says where their names are. Of several levels, they are the last."""
    named = [column for key in _NAME_KEYS if (column := table.column([key])) is not None]
    named += [column for column, header in enumerate(table.header) if header_words(header)[-1:] == ['name']]
    named = named or stated_levels(table, range(len(table.header)))[-1:]
    if not named:
        return None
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
    likeness_to_ids = [all(map(str.isdecimal, cells)) + _are_ids(cells) for cells in columns]
    if likeness_to_ids[-1] > likeness_to_ids[0]:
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


def name_labels(
    samples: Annotations, listed: ClassList, layout: Layout, known: Collection[str] = ()
) -> tuple[Annotations, Layout]:
    """The samples with names for labels; and the layout, with ``names`` and ``first_index`` only if they are needed.

    Args:
        layout: How the samples were read.
        known: The taxonomy's names. A class keeps its id where that is among them and its name is not.
    """
    first_index = layout.first_index
    used = samples.label_names() | set(samples.classes or ())
    knows_names = any(name in known for name in listed.names)  # then a number may be a node's id by chance
    ids = [keys for keys in reversed(listed.ids) if not (knows_names and keys[0].isdecimal())]
    names = [next((key for key in keys if key in known), keys[0]) for keys in zip(listed.names, *ids)]
    lookups = [dict(zip(map(_plain, keys), names)) for keys in (listed.names, *listed.ids)]
    lookup = max(lookups, key=lambda candidate: sum(_plain(label) in candidate for label in used))
    are_numbers = bool(used) and all(_plain(label).isdecimal() and len(label) < 19 for label in used)
    lists_numbers = any(all(map(str.isdecimal, keys)) for keys in (listed.names, *listed.ids))
    are_listed = all(_plain(label) in lookup or label in known for label in used)
    if are_numbers and (first_index is not None or not (are_listed or lists_numbers)):
        if first_index is None:
            first_index = _first_index({int(_plain(label)) for label in used}, listed, samples.source)
        lookup = {str(index): name for index, name in enumerate(names, first_index)}
    elif first_index is not None and used:
        raise HclError(f'{samples.source}: its labels are no indices, so --first-index means nothing. Drop it.')
    strangers = {label for label in used if _plain(label) not in lookup and label not in known}.difference(names)
    if strangers and (are_numbers or lookup is not lookups[0]):
        row = next((row for row, labels in enumerate(samples.labels) if not strangers.isdisjoint(labels)), 0)
        label = next((name for name in samples.labels[row] if name in strangers), min(strangers))
        problem = f'{quote(label)} stands for none of the {len(names)} classes, which are {listing(lookup, 3)}'
        raise HclError(f'{samples.place(row)}: {problem}. Check --classes and --first-index.')
    renames = {label: lookup.get(_plain(label), label) for label in used}
    if lookup is lookups[0]:
        renames |= dict(zip(listed.names, names))  # 007 and 7 may both be names
    if listed.ids and any(name in known for name in names):  # a file of ids often lists more than the taxonomy has
        in_use = set(renames.values())
        names = [name for name in names if name in known or name in in_use]
    if all(renames[label] == label for label in used):
        return replace(samples, classes=tuple(names)), replace(layout, names=None)
    samples = replace(samples.renamed(renames), classes=tuple(names), taxonomy=None)
    return samples, replace(layout, first_index=first_index)


def _plain(label: str) -> str:
    """A whole number without leading zeros, and without the ``.0`` that pandas adds."""
    whole = whole_number(label) if label[-1:].isdecimal() else None
    return label if whole is None else str(whole)


def _first_index(indices: set[int], listed: ClassList, source: str) -> int:
    first_name = quote(listed.names[0])
    if min(indices) > 0 and max(indices) < len(listed.names):
        raise HclError(f'{source}: {first_name} could have the index 0 or 1. Give --first-index 0 or --first-index 1.')
    if listed.may_have_header and len(indices) == max(indices) + 1 == len(listed.names) - 1:
        raise HclError(f"{source}: {first_name} could be the class list's header. Delete it, or give --first-index 0.")
    return min(1, *indices)
