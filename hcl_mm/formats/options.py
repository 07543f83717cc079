"""What the descriptions of label tables and of taxonomies share."""

import shlex
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields
from typing import Any, Self

from hcl_mm.errors import HclError, listing
from hcl_mm.io.tables import Table

NONE = 'none'  # overrules a proposal with nothing


@dataclass(frozen=True)
class Options:
    """Fields that are None until a flag gives them, or the file's content suggests them."""

    def __post_init__(self) -> None:
        for name, value in self.given().items():
            if name.endswith('_columns') or name in ('no_label', 'relations'):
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

    def given(self) -> dict[str, Any]:
        """The fields that are set, as a config holds them."""
        return {name: value for name in self.options() if (value := getattr(self, name)) is not None}

    def allow(self, names: Sequence[str], source: object, kind: str) -> None:
        """Refuse what is set, other than ``names``, rather than ignore it."""
        if idle := [flag(name) for name, value in self.given().items() if name not in names and value != NONE]:
            raise HclError(f'{source}: is read as {kind}, for which {" and ".join(idle)} means nothing. Drop it.')


def flag(name: str, *values: str) -> str:
    """An option as it is typed."""
    return shlex.join([f'--{name.replace("_", "-")}', *(value[:60] for value in values)])


def column_names(table: Table, columns: Sequence[int]) -> list[str]:
    """Names that :meth:`Table.find` takes, in which a long run of columns is ``FIRST..LAST``."""
    names = [table.name_of(column) for column in columns]
    is_run = len(names) > 20 and list(columns) == list(range(columns[0], columns[-1] + 1))
    return [f'{names[0]}..{names[-1]}'] if is_run and '..' not in names[0] + '.' else names
