"""The description of a label table, which its content settles, flags overrule, and the config keeps."""

from collections.abc import Sequence
from dataclasses import dataclass

from hcl_mm.errors import HclError, listing, quote
from hcl_mm.formats.options import NONE, Options


@dataclass(frozen=True)
class Layout(Options):
    """How a label table is read. A column is given by its header, by its number from 1, or as ``FIRST..LAST``.

    Attributes:
        header: Whether the table has one.
        file_column: The samples' ids or files; or a pattern, such as ``{video}_{start:06}``; or ``'none'``.
        label_columns: Those that hold labels by name, id or index.
        level_columns: A column a level, from the top down.
        class_columns: A 0/1 column a class.
        feature_columns: The numbers and nominal values to train on, where the samples are no files.
        nominal_columns: The features whose values are names, and no amounts.
        separator: What separates a cell's labels: a character, ``'space'``, ``'list'`` for Python's, or ``'none'``.
        path_separator: What separates the levels of a label that is a path, or ``'none'``.
        row_per_label: Whether a sample has a row for each of its labels.
        mark_column: In such a table, the column that says whether the label is true.
        minus_one: What -1 means: ``'unknown'``, ``'false'`` or ``'true'``, which keeps it as a label.
        blank: What an empty cell means: ``'false'`` or ``'unknown'``. By default a row of them is unlabelled.
        no_label: Names that stand for having no label.
        blank_names: Names that stand for a blank cell, such as ``NA``. ``'none'`` makes classes of such names.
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
    nominal_columns: Sequence[str] | None = None
    separator: str | None = None
    path_separator: str | None = None
    row_per_label: bool | None = None
    mark_column: str | None = None
    minus_one: str | None = None
    blank: str | None = None
    no_label: Sequence[str] | None = None
    blank_names: Sequence[str] | None = None
    names: str | None = None
    first_index: int | None = None
    split_column: str | None = None
    group: str | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if sum(map(bool, (self.label_columns, self.level_columns, self.class_columns))) > 1:
            raise HclError('Give one of --label-columns, --level-columns and --class-columns.')
        for name, choices in (('minus_one', ('unknown', 'false', 'true')), ('blank', ('false', 'unknown'))):
            if getattr(self, name) not in (None, *choices):
                raise HclError(f'{name}={getattr(self, name)!r} is not known. Use one of {listing(choices)}.')
        if '' in (self.separator, self.path_separator):
            raise HclError('A separator cannot be empty. For no separator, write none.')

    @property
    def has_labels(self) -> bool:
        """Whether the columns of the labels are settled."""
        return bool(self.label_columns or self.level_columns or self.class_columns)

    def without_labels(self) -> 'Layout':
        """Only what says where the samples are."""
        kept = ('header', 'file_column', 'feature_columns', 'nominal_columns', 'split_column', 'group')
        return Layout.of({name: getattr(self, name) for name in kept})

    def over(self, defaults: 'Layout') -> 'Layout':
        """This layout, with what it leaves open taken from another.

        Args:
            defaults: What it says of its labels' cells is dropped if the labels are read from other columns.
        """
        values = defaults.settled()
        if defaults.has_labels and self.has_labels and self.label_columns != defaults.label_columns:
            dropped = ('label_columns', 'no_label', *(() if self.label_columns else ('separator', 'path_separator')))
            values = {name: value for name, value in values.items() if name not in dropped}
        return Layout.of(values | self.settled())

    def describe(self) -> str:
        """The reading, in a line."""
        phrases = ['no header'] if self.header is False else []
        for name, form in _PHRASES.items():
            value = getattr(self, name)
            if value is not None and value is not False and value not in (NONE, [NONE]):
                phrases.append(form.format(value=value, shown=listing(value if isinstance(value, list) else [value])))
            if name == 'label_columns' and value:
                phrases[-1] += _SEPARATORS.get(self.separator or NONE, f', separated by {quote(self.separator)}')
            if name == 'class_columns' and value and self.blank is None:
                phrases[-1] += ', where an empty cell is 0 and an empty row is unlabelled'
        return '; '.join(phrases)


_SEPARATORS = {'list': ', as lists', 'space': ', separated by spaces', NONE: ', one a cell'}
_PHRASES = {
    'file_column': 'samples from {shown}',
    'feature_columns': 'features from {shown}',
    'nominal_columns': 'nominal values in {shown}',
    'label_columns': 'labels from {shown}',
    'level_columns': 'levels from {shown}',
    'class_columns': 'a column a class: {shown}',
    'path_separator': 'paths are separated by {shown}',
    'row_per_label': 'a row a label',
    'mark_column': 'true from 0.5 under {shown}',
    'minus_one': '-1 is {value}',
    'blank': 'an empty cell is {value}',
    'no_label': '{shown} is no label',
    'blank_names': '{shown} is unlabelled',
    'names': 'names from {value}',
    'first_index': 'indices count from {value}',
    'split_column': 'splits from {shown}',
    'group': 'groups from {shown}',
}
