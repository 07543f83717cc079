"""The description of a label table, which is proposed from its content, overruled by flags and kept in the config."""

from collections.abc import Sequence
from dataclasses import dataclass

from hcl_mm.errors import HclError, listing, quote
from hcl_mm.formats.options import NONE, Options

MINUS_ONE = ('unknown', 'false', 'true')
BLANK = ('false', 'unknown')


@dataclass(frozen=True)
class Layout(Options):
    """How a label table is read. A column is given by its header, by its number from 1, or as ``FIRST..LAST``.

    Attributes:
        header: Whether the table has one.
        file_column: The samples' ids or files; or a pattern, such as ``{video}_{start:06}``; or ``'none'``.
        label_columns: Those that hold labels by name, id or index.
        level_columns: A column a level, from the top down.
        class_columns: A 0/1 column a class.
        feature_columns: The numbers to train on, where the samples are no files.
        separator: What parts a cell's labels: a character, ``'space'``, ``'list'`` for Python's, or ``'none'``.
        path_separator: What parts the levels of a label that is a path, or ``'none'``.
        row_per_label: Whether a sample has a row for each of its labels.
        mark_column: In such a table, the column that says whether the label is true.
        minus_one: What -1 means: ``'unknown'``, ``'false'`` or ``'true'``, which keeps it as a label.
        blank: What an empty cell means: ``'false'`` or ``'unknown'``.
        no_label: Names that stand for having no label.
        names: The file that names the labels' ids or indices.
        first_index: The index of its first class.
        split_column: Holds train, val or test.
        group: The column of the patient, camera or source, which no split may cut through.
    """

    header: bool | None = None
    file_column: str | None = None
    label_columns: Sequence[str] | None = None
    level_columns: Sequence[str] | None = None
    class_columns: Sequence[str] | None = None
    feature_columns: Sequence[str] | None = None
    separator: str | None = None
    path_separator: str | None = None
    row_per_label: bool | None = None
    mark_column: str | None = None
    minus_one: str | None = None
    blank: str | None = None
    no_label: Sequence[str] | None = None
    names: str | None = None
    first_index: int | None = None
    split_column: str | None = None
    group: str | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if sum(map(bool, (self.label_columns, self.level_columns, self.class_columns))) > 1:
            raise HclError('Give one of --label-columns, --level-columns and --class-columns.')
        for name, choices in (('minus_one', MINUS_ONE), ('blank', BLANK)):
            if getattr(self, name) not in (None, *choices):
                raise HclError(f'{name}={getattr(self, name)!r} is not known. Use one of {listing(choices)}.')
        if '' in (self.separator, self.path_separator):
            raise HclError('A separator cannot be empty. For no separator, write none.')

    def describe(self) -> str:
        """The reading, in a line."""
        parted = {'list': 'as Python lists', 'space': 'parted by spaces', NONE: 'one a cell'}
        parts = [
            self.header is False and 'no header',
            self.file_column not in (None, NONE) and f'samples from {quote(self.file_column)}',
            self.feature_columns and f'features from {listing(self.feature_columns, 4)}',
            self.label_columns
            and f'labels from {listing(self.label_columns)}, '
            + parted.get(self.separator or NONE, f'parted by {quote(self.separator)}'),
            self.level_columns and f'levels from {listing(self.level_columns)}',
            self.class_columns and f'a column a class: {listing(self.class_columns)}',
            self.path_separator not in (None, NONE) and f'labels are paths, parted by {quote(self.path_separator)}',
            self.row_per_label and 'a row a label',
            self.mark_column not in (None, NONE) and f'true as {quote(self.mark_column)} says',
            self.minus_one and f'-1 is {self.minus_one}',
            self.blank and f'blank is {self.blank}',
            self.no_label and f'{listing(self.no_label)} is no label',
            self.names and f'names from {self.names}',
            self.first_index is not None and f'indices count from {self.first_index}',
            self.split_column not in (None, NONE) and f'splits from {quote(self.split_column)}',
            self.group not in (None, NONE) and f'groups from {quote(self.group)}',
        ]
        return '; '.join(part for part in parts if isinstance(part, str) and part)
