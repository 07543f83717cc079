"""What the descriptions of label tables and of taxonomies share."""

import shlex
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields
from itertools import islice
from typing import Any, Self

from hcl_mm.errors import HclError, listing, quote
from hcl_mm.io.tables import Table

NONE = 'none'  # overrules a proposal with nothing
_SHOWN_COLUMNS = 30


@dataclass(frozen=True)
class Options:
    """Fields that are None until a flag gives them, or the file settles them."""

    def __post_init__(self) -> None:
        for name, value in self.settled().items():
            if name.endswith('_columns') or name in ('no_label', 'blank_names', 'relations'):
                object.__setattr__(self, name, [value] if isinstance(value, str) else list(map(str, value)))

    @classmethod
    def options(cls) -> list[str]:
        """The fields' names."""
        return [field.name for field in fields(cls)]

    @classmethod
    def of(cls, values: Mapping[str, Any] | None) -> Self:
        """From a config's dict."""
        if wrong := [key for key in values or {} if key not in cls.options()]:
            raise HclError(f'{listing(wrong)} says nothing of how to read a file. Use {listing(cls.options(), 20)}.')
        return cls(**(values or {}))

    def settled(self) -> dict[str, Any]:
        """The fields that are set, as a config holds them."""
        return {name: value for name in self.options() if (value := getattr(self, name)) is not None}

    def columns(self, table: Table, name: str) -> list[int]:
        """The positions of the columns that an option names; none if it is open or ``'none'``."""
        value = getattr(self, name) or NONE
        return [] if says_none(value) else table.find([value] if isinstance(value, str) else value, flag(name))

    def allow(self, names: Sequence[str], source: object, kind: str) -> None:
        """Refuse an option that would be ignored.

        Args:
            names: The options that count.
            kind: What it is read as.
        """
        if idle := [flag(name) for name, value in self.settled().items() if name not in names and not says_none(value)]:
            raise HclError(f'{source}: is read as {kind}, for which {" and ".join(idle)} means nothing. Drop it.')


def says_none(value: Any) -> bool:
    """Whether an option's value is ``'none'``, alone or as a list."""
    return value in (NONE, [NONE])


def flag(name: str, *values: str) -> str:
    """An option as it is typed."""
    return shlex.join([f'--{name.replace("_", "-")}', *values])


def column_names(table: Table, columns: Sequence[int]) -> list[str]:
    """Names that :meth:`Table.find` takes, in which a long run of columns is ``FIRST..LAST``."""
    names = [table.name_of(column) for column in columns]
    is_run = len(names) > 8 and list(columns) == list(range(columns[0], columns[-1] + 1))
    return [f'{names[0]}..{names[-1]}'] if is_run and '..' not in names[0] + '.' else names


def choice_error(table: Table, doubt: str, choices: Sequence[str]) -> HclError:
    """The error that shows a table's columns with a few values each, and the flags that choose among them.

    Args:
        table: With a header.
        doubt: What is not certain.
        choices: The flags for each reading.
    """
    lines = [f'{table.path}: {doubt}. Give {", or ".join(choices)}. The columns are:']
    for column, cells in enumerate(table.columns[:_SHOWN_COLUMNS]):
        values = list(dict.fromkeys(filter(None, islice(cells, 200))))[:3]
        lines.append(f'  {table.name_of(column)[:40]}: {", ".join(quote(value, 30) for value in values) or "empty"}')
    if len(table.columns) > _SHOWN_COLUMNS:
        lines.append(f'  and {listing(table.header[_SHOWN_COLUMNS:], 12)}')
    return HclError('\n'.join(lines))
