"""Lists of class names."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from hcl_mm.errors import HclError, listing
from hcl_mm.io.paths import suffix_of
from hcl_mm.io.tables import filled, header_key, read_table
from hcl_mm.io.text import read_json

ClassesLike = str | Path | Sequence[str]
_NAME_KEYS = ('classname', 'name', 'class', 'classes', 'label', 'labels', 'fine', 'category')


def read_classes(path: str | Path, *, unique: bool = True) -> tuple[str, ...]:
    """Class names in order: one a line, a JSON list, or a table with a ``name`` or ``class`` column."""
    if suffix_of(path) == '.json':
        names = read_json(path, parse_int=str, parse_float=str)
        if not isinstance(names, list) or not all(isinstance(name, str) and name for name in names):
            raise HclError(f'{path}: must be a list of names, such as ["cat", "dog"].')
    else:
        names = _listed_names(path)
    if not names:
        raise HclError(f'{path}: lists no class. Write one name a line.')
    if unique:
        check_unique(names, str(path))
    return tuple(names)


def as_classes(classes: ClassesLike, *, unique: bool = True) -> tuple[str, ...]:
    """Names from a config's ``classes``, which is a file or the names themselves."""
    if isinstance(classes, str | Path):
        return read_classes(classes, unique=unique)
    names = tuple(map(str, classes))
    if unique:
        check_unique(names, 'classes')
    return names


def check_unique(names: Sequence[str], source: str) -> None:
    """Refuse a list in which a name repeats."""
    repeated = [name for name, count in Counter(names).items() if count > 1]
    if repeated:
        raise HclError(f'{source}: the class names {listing(repeated)} repeat. Give each class its own name or path.')


def _listed_names(path: str | Path) -> list[str]:
    table = read_table(path)
    is_sheet = suffix_of(path) in ('.csv', '.tsv', '.xlsx')
    if len(table.rows[0]) == 1:
        # In a plain list a class may be called "label"; only a sheet is taken to have a header.
        header = table.find_row(_NAME_KEYS) if is_sheet else None
        has_header = header is not None and header < 4 and header_key(table.rows[header][0]) != 'fine'
        return [row[0] for row in table.rows[(header or 0) + 1 if has_header else 0 :]]
    header = table.find_row(_NAME_KEYS, least=2)
    if header is not None:
        table = table.below(header)
        column = table.column(_NAME_KEYS) or 0
        for index, row in enumerate(table.rows):
            if not row[column]:
                raise HclError(f'{table.place(index)}: the class has no name. Fill it in.')
        return [row[column] for row in table.rows]
    if is_sheet and all(filled(row) > 1 for row in table.rows):
        raise HclError(f'{path}: has several columns. Head the one with the class names "name".')
    return [row[0] for row in read_table(path, split=False).rows]
