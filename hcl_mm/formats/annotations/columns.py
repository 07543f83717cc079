"""Settling which column of a label table is what, where that is certain."""

import re
from collections.abc import Sequence
from dataclasses import replace
from itertools import combinations, islice
from statistics import fmean

from hcl_mm.errors import HclError, listing, warn
from hcl_mm.formats import headers
from hcl_mm.formats.annotated import split_named
from hcl_mm.formats.annotations.cells import list_items
from hcl_mm.formats.annotations.files import FOLDER
from hcl_mm.formats.annotations.layout import Layout
from hcl_mm.formats.annotations.opened import Opened
from hcl_mm.formats.features.nominal import MOST_VALUES
from hcl_mm.formats.headers import MEDIA_FILE, TIME, are_marks, is_id, is_level, names_labels, stated_levels
from hcl_mm.formats.options import NONE, choice_error, column_names, flag
from hcl_mm.io.numbers import is_number
from hcl_mm.io.tables import NumberColumn, Table, filled, header_key, header_words

PATTERN_FIELD = re.compile(r'\{([^{}]+?)(?::0(\d))?\}')  # a column in a file_column, and its padded width
_SPLIT_KEYS = ('split', 'set', 'subset', 'partition', 'phase', 'fold', 'usage')
_GROUP = re.compile(r'(patient|subject|participant|lesion)(id)?|groupid')
_FILE_WORDS = {'input', 'file', 'filename', 'path', 'photo', 'picture', 'image', 'img', 'video', 'clip', 'scan'}
_EMBEDDING_WIDTH = 16  # so many numbers beside an image's id are no metadata
_LOOKED_AT = 200


def groups_by_folder(table: Table, layout: Layout) -> bool:
    """Whether the groups are the files' folders, and no column."""
    return layout.group == FOLDER and table.column([FOLDER]) is None


def columns_in_role(table: Table, layout: Layout, role: str) -> list[int]:
    """The positions of the columns that an option takes up."""
    if role == 'group' and groups_by_folder(table, layout):
        return []
    value = getattr(layout, role)
    if role == 'file_column' and value not in table.header and '{' in value:
        return table.find([name for name, _ in PATTERN_FIELD.findall(value)], flag(role))
    return layout.columns(table, role) if role.endswith(('_column', '_columns', 'group')) else []


class Columns:
    """Fills in the columns of ``layout``. ``free`` are those that have no role yet."""

    def __init__(self, opened: Opened, layout: Layout) -> None:
        self.opened = opened
        self.table = opened.table
        self.layout = layout
        taken = self.table.saved_index()
        for role in layout.settled():
            taken += columns_in_role(self.table, layout, role)
        self.free = sorted(set(range(len(self.table.header))).difference(taken))

    def settle_samples(self, id_keys: Sequence[str]) -> None:
        """The column that names the samples, if one does."""
        if self.layout.file_column:
            return
        table = self.table
        free = [column for column in self.free if not self._is_vectors(column)]
        keyed = [column for column in self._keyed(free, id_keys) if len(table) < 3 or not self._is_marks(column)]
        files = [column for column in free if all(map(MEDIA_FILE.fullmatch, self._some(column)))]
        others = [column for column in free if not names_labels(table.header[column])]
        ids = [column for column in others if is_id(table.header[column])]
        choices = keyed + files
        if id_keys == headers.FILE_KEYS:
            choices = [column for column in keyed if column in files] + files + keyed
        first = len(table.saved_index())
        is_unique = first in others and len(table.distinct(first)) > 0.9 * len(table)
        if self.opened.is_list or is_unique and not self._is_numbers(first) and not is_level(table.header[first]):
            choices.append(first)
        if choices or len(ids) == 1:
            self._assign('file_column', (choices + ids)[:1])

    def settle_split_and_group(self, proposes_group: bool) -> None:
        """The column of train, val and test; and that of the patient."""
        if self.layout.split_column is None:
            self._assign('split_column', list(filter(self._is_split, self.free))[:1])
        if proposes_group and self.layout.group is None:
            named = [column for column in self.free if _GROUP.fullmatch(header_key(self.table.header[column]))]
            named = [column for column in named[:1] if len(self.table.distinct(column)) >= 5]
            self._assign('group', [*filter(self._is_group, self._keyed(self.free, ['group'])), *named][:1])

    def has_features(self, takes_nominal: bool) -> bool:
        """Whether the table is certainly feature rows: vectors, or only numbers and nominal values, and labels."""
        if any(map(self._is_vectors, self.free)):
            return True
        candidates = self._feature_candidates()
        numbers = [column for column in candidates if self._is_numbers(column)]
        measured = [column for column in numbers if not self._is_marks(column)]
        measured = [column for column in measured if not TIME.fullmatch(header_key(self.table.header[column]))]
        has_labels = self.layout.has_labels or any(map(self._is_headed_as_labels, self.free))
        nominal = list(filter(self._is_nominal, candidates)) if has_labels and takes_nominal else []
        if len(candidates) - len(numbers) - len(nominal) > (not has_labels):
            return False
        if self.layout.file_column is None:
            measured += nominal
        names_files = not _FILE_WORDS.isdisjoint(header_words(self.layout.file_column or ''))
        return len(measured) >= (_EMBEDDING_WIDTH if names_files else 2)

    def settle_rest(self, are_features: bool, needs_labels: bool) -> None:
        """The samples' ids if those are still open, the columns that hold the labels, and the features."""
        if self.layout.file_column is None and are_features:
            self.layout = replace(self.layout, file_column=NONE)
        elif self.layout.file_column is None:
            if len(self.table.distinct(0)) < len(self.table) or self._is_headed_as_labels(0):
                choices = ['--file-column COLUMN for images', '--feature-columns FIRST..LAST for rows of numbers']
                raise choice_error(self.table, 'no column is certain to name the samples', choices)
            self._assign('file_column', [0])
        if needs_labels and not self.layout.has_labels:
            self._assign(*self._label_columns(are_features))
        if are_features and not self.layout.feature_columns:
            candidates = self._feature_candidates()
            vectors = list(filter(self._is_vectors, self.free))
            stated = self.layout.columns(self.table, 'nominal_columns')
            are_certain = all(self._is_numbers(column) or self._is_nominal(column) for column in candidates)
            if not vectors and not (are_certain and candidates + stated):
                raise choice_error(self.table, 'the features are not certain', ['--feature-columns FIRST..LAST'])
            self._assign('feature_columns', sorted((vectors or candidates) + stated))

    def _label_columns(self, are_features: bool) -> tuple[str, list[int]]:
        """The role of the columns that hold the labels, and their positions."""
        table = self.table
        if not self.free:
            raise HclError(f'{table.path}: has no column left for the labels. Add one, or check --file-column.')
        marks = list(filter(self._is_marks, self.free))
        filled_marks = list(filter(table.distinct, marks))
        texts = [column for column in self.free if not (column in marks or self._is_numbers(column))]
        texts = [column for column in texts if not self._is_vectors(column)]
        keyed = self._keyed(self.free, headers.LABEL_KEYS)
        worded = [column for column in self.free if names_labels(table.header[column])]
        levels = stated_levels(table, texts)
        if marks == self.free and len(filled_marks) > 1 and keyed:
            raise self._doubt(keyed, marks)
        if levels and (not keyed or keyed[0] in levels):
            return 'level_columns', levels
        named = self._keyed(keyed, ('labels', 'label'))[:1] or [column for column in keyed if column in texts] or keyed
        if len(named) == 1:
            return 'label_columns', named
        if len(self.free) == 1:
            is_class = marks and self.opened.has_header and not worded and not self.opened.is_list
            return 'class_columns' if is_class else 'label_columns', self.free
        likely = [column for column in worded if column not in marks or len(filled_marks) == 1]
        if len(filled_marks) > 1 and not likely or marks == self.free and not worded:
            return 'class_columns', self._class_columns(marks, are_features)
        if len(likely) == 1 and len(filled_marks) < 2:
            return 'label_columns', likely
        if are_features and len(texts) == 1 and not likely:
            return 'label_columns', texts
        are_ragged = not self.opened.has_header and texts == self.free and not all(table.columns[texts[-1]])
        if are_ragged and any(first & second for first, second in combinations(map(table.distinct, texts[:10]), 2)):
            return 'label_columns', texts  # a sample's first, second and further labels
        raise self._doubt(likely or texts or self.free, filled_marks)

    def _class_columns(self, marks: list[int], are_features: bool) -> list[int]:
        """One run of columns. One that is mostly marks is a class with a slip in it, which reading names."""
        shares = {column: fmean(are_marks([cell]) for cell in self._some(column)) for column in self.free}
        least = 0.6 if are_features else 0.5  # a feature is often 0 or 1
        columns = [column for column in self.free if column in marks or shares[column] >= least]
        others = sorted(set(self.free).difference(columns))
        if any(columns[0] < column < columns[-1] for column in others):
            raise self._doubt(others, list(filter(self.table.distinct, marks)))
        if others and not are_features:
            classes = listing(map(self.table.name_of, columns), 6)
            warn(f'{self.table.path}: only {classes} are read as classes. Or give --class-columns or --label-columns.')
        return columns

    def _doubt(self, columns: list[int], marks: list[int]) -> HclError:
        choices = [flag('label_columns', self.table.name_of(column)) for column in columns[:4]]
        if marks:
            choices.append(flag('class_columns', *column_names(self.table, marks)))
        if len(columns) > 1:
            choices.append('--level-columns with the levels from the top down')
        return choice_error(self.table, 'it is not certain which columns hold the labels', choices)

    def _assign(self, role: str, columns: list[int]) -> None:
        if columns:
            names = column_names(self.table, columns)
            self.layout = Layout.of(self.layout.settled() | {role: names if role.endswith('s') else names[0]})
            self.free = sorted(set(self.free).difference(columns))

    def _feature_candidates(self) -> list[int]:
        """Without ids, folds, and what is headed like labels, which would give them away."""
        columns = [column for column in self.free if not self._is_headed_as_labels(column)]
        folds = self._keyed(columns, ['fold'])
        return [column for column in columns if not is_id(self.table.header[column]) and column not in folds]

    def _keyed(self, columns: list[int], keys: Sequence[str]) -> list[int]:
        return [column for key in keys for column in columns if header_key(self.table.header[column]) == key]

    def _some(self, column: int) -> list[str]:
        """The first filled cells; for an empty column, one empty cell."""
        return list(islice(filter(None, self.table.columns[column]), _LOOKED_AT)) or ['']

    def _is_headed_as_labels(self, column: int) -> bool:
        header = self.table.header[column]
        return names_labels(header) or is_level(header) and not self._is_numbers(column)

    def _is_group(self, column: int) -> bool:
        """A column headed ``group`` is one, unless it is a level or the only place for the labels."""
        if len(self.table.distinct(column)) < 2:
            return False
        return self.layout.has_labels or len(self.free) > 1 and column not in stated_levels(self.table, self.free)

    def _is_split(self, column: int) -> bool:
        key = header_key(self.table.header[column])
        if key in _SPLIT_KEYS:
            return any(map(split_named, self._some(column)))
        if key in headers.SPLIT_FLAGS:
            return self._is_marks(column)
        if len(self.free) < 2 or self._is_headed_as_labels(column) or not split_named(self._some(column)[0]):
            return False
        splits = set(map(split_named, self.table.distinct(column)))
        return 'train' in splits and None not in splits

    def _is_marks(self, column: int) -> bool:
        if not are_marks(cell for cell in islice(self.table.columns[column], _LOOKED_AT) if cell not in headers.TICKS):
            return False
        cells = self.table.distinct(column)
        return cells <= headers.TICKS or are_marks(cells) and cells != {'NA'}

    def _is_numbers(self, column: int) -> bool:
        """Mostly, so that a slip among features is named, and does not lose their column."""
        if isinstance(numbers := self.table.columns[column], NumberColumn):
            return numbers.values.dtype != object
        cells = [cell for cell in self._some(column) if cell not in headers.MISSING]
        return 2 * sum(map(is_number, cells)) > len(cells) or not cells

    def _is_nominal(self, column: int) -> bool:
        """Text that most rows have and whose values repeat, unlike names and remarks."""
        if self._is_numbers(column) or 2 * filled(self.table.columns[column]) < len(self.table):
            return False
        return len(self.table.distinct(column)) <= min(MOST_VALUES, len(self.table) / 2)

    def _is_vectors(self, column: int) -> bool:
        cells = self.table.columns[column]
        if isinstance(cells, NumberColumn):
            return cells.values.dtype == object
        items = list_items(next(filter(None, cells), '')) or []
        are_floats = all(is_number(item) or item in headers.MISSING for item in items) and '.' in ''.join(items)
        return are_floats and len(items) > 1 and not names_labels(self.table.header[column])
