"""Proposing what each column of a label table is. Where two readings are plausible, both are named."""

import re
from collections.abc import Collection, Sequence
from dataclasses import replace
from itertools import combinations, islice
from typing import Any, NoReturn

from hcl_mm.errors import HclError, listing, quote, warn
from hcl_mm.formats.annotated import split_named
from hcl_mm.formats.annotations.cells import list_items
from hcl_mm.formats.annotations.layout import Layout
from hcl_mm.formats.annotations.marks import TICKS, are_marks
from hcl_mm.formats.annotations.shapes import FILE_KEYS, LABEL_KEYS, LABEL_WORDS, MEDIA_FILE, Opened
from hcl_mm.formats.levels import is_id, is_level, top_down
from hcl_mm.formats.options import NONE, column_names, flag
from hcl_mm.io.numbers import is_number
from hcl_mm.io.parquet import NumberColumn
from hcl_mm.io.tables import header_key, header_words

_FILE_WORDS = {'name', 'file', 'photo', 'picture', 'image', 'img', 'video', 'clip', 'sample', 'scan'}
MISSING = ('', '?', 'NA', 'NaN', 'nan')  # of a feature
SPLIT_FLAGS = {'isvalid': ('train', 'val'), 'isval': ('train', 'val'), 'istest': ('train', 'test')} | dict.fromkeys(
    ('istrain', 'istraining', 'istrainingimg', 'istrainingimage'), ('test', 'train')
)
TIME = re.compile(r'(time)?(start|end)(time|seconds|sec|s)?')
_BOX = re.compile(r'(bbox)?[xy](min|max)')
_SPLIT_KEYS = ('split', 'set', 'subset', 'partition', 'phase', 'fold', 'usage')
_GROUP = re.compile(r'(patient|subject|participant|lesion)(id)?|groupid')
_LOOKED_AT = 200


class Columns:
    """Fills in a layout's columns. ``free`` has those that have no role yet."""

    def __init__(self, opened: Opened, given: Layout, known: Collection[str]) -> None:
        self.opened, self.table, self.given, self.known = opened, opened.table, given, known
        table, self.found = self.table, dict[str, Any]()
        taken = table.saved_index() if opened.has_header else []
        for name, value in given.given().items():
            if (name.endswith(('_column', '_columns')) or name == 'group') and value not in (NONE, [NONE]):
                names = [value] if isinstance(value, str) else value
                if name == 'file_column' and value not in table.header and '{' in value:
                    names = re.findall(r'\{([^{}]+?)(?::0\d)?\}', value)
                taken += table.find(names, flag(name))
        self.free = [column for column in range(len(table.header)) if column not in taken]
        self.is_labelled = bool(given.label_columns or given.level_columns or given.class_columns)

    def samples(self, id_keys: Sequence[str]) -> str | None:
        """The column that names the samples, if one does."""
        if self.given.file_column:
            return self.given.file_column
        table = self.table
        # A class of a 0/1 table may itself be called "path" or "target".
        free = [c for c in self.free if len(table) < 3 or not self._is_marks(c)]
        free = [c for c in free if not self._is_vectors(c)]
        keyed = [c for key in id_keys for c in free if header_key(table.header[c]) == key]
        files = [c for c in free if all(map(MEDIA_FILE.fullmatch, self._some(c)))]
        choices = [c for c in keyed if c in files and id_keys == FILE_KEYS] + keyed + files + [0] * self.opened.is_list
        column = choices[0] if choices else self._unkeyed_samples(free)
        self.free = [c for c in self.free if c != column]
        return None if column is None else table.name_of(column)

    def first(self) -> str:
        """The column for the samples' ids where none is sure to be: a saved index, or the first that is no label."""
        index = self.table.saved_index() if self.opened.has_header else []
        column = next(iter(index or [c for c in self.free if not self._is_label(c)]), None)
        if column is None:
            raise HclError(f'{self.table.path}: has no column that names the samples. Give it with --file-column.')
        self.free = [c for c in self.free if c != column]
        return self.table.name_of(column)

    def has_features(self) -> bool:
        """Whether there are numbers to train on: vectors, or columns that are no ids, times, boxes or labels."""
        headers = self.table.header
        numbers = [c for c in self.free if self._is_numbers(c) and not self._is_label(c) and not self._is_marks(c)]
        keys = [header_key(headers[c]) for c in numbers if not is_id(headers[c])]
        measured = [key for key in keys if not TIME.fullmatch(key) and not _BOX.fullmatch(key)]
        return len(measured) > 1 or any(map(self._is_vectors, self.free))

    def layout(self, are_features: bool, groups: bool) -> Layout:
        """The layout with its other columns filled in; ``groups`` asks for one of those too."""
        self._splits()
        if groups and self.given.group is None:
            for column in [c for c in self.free if _GROUP.fullmatch(header_key(self.table.header[c]))][:1]:
                if 5 <= len(self.table.distinct(column)) < len(self.table):
                    self._give('group', column)
        if not self.is_labelled:
            self._labels(are_features)
        if are_features and not self.given.feature_columns:
            named = [c for c in self.free if not is_id(self.table.header[c]) and not is_level(self.table.header[c])]
            named = [c for c in named if header_key(self.table.header[c]) != 'fold' and not self._repeats_labels(c)]
            numbers = [c for c in named if self._is_vectors(c)] or [c for c in named if self._is_numbers(c)]
            if not numbers:
                raise HclError(f'{self.table.path}: has no column of numbers. Name them with --feature-columns.')
            self._give('feature_columns', numbers)
            if self.free:
                warn(f'{self.table.path}: {self._names(self.free)} are no features. Choose with --feature-columns.')
        return replace(self.given, header=self.opened.has_header, **self.found)

    def _unkeyed_samples(self, free: list[int]) -> int | None:
        """The first column, if it is text that differs; or else one whose header or cells look like ids."""
        table = self.table
        others = [
            c for c in free if not self._is_label(c) and (table.header[c] == 'name' or not is_level(table.header[c]))
        ]
        starts_unique = 0 in others and self._is_unique(0)
        if starts_unique and not self._is_numbers(0):
            return 0
        named = [c for c in others if is_id(table.header[c]) or header_key(table.header[c]) in ('ytid', 'fname')]
        texts = [c for c in others if (len(self.free) > 1 or self.is_labelled) and not self._is_numbers(c)]
        texts = [c for c in texts if len(table.distinct(c)) == len(table)]
        worded = [c for c in texts if not _FILE_WORDS.isdisjoint(header_words(table.header[c]))]
        if starts_unique and all(map(str.isdecimal, self._some(0))):
            return 0 if 0 in named else next(iter(worded), None)
        bare = [c for c in texts if ' ' not in ''.join(self._some(c))]
        return next(iter(worded + named + bare), None)

    def _splits(self) -> None:
        for column in self.free if self.given.split_column is None else ():
            key, cells = header_key(self.table.header[column]), self._some(column)
            if key in _SPLIT_KEYS:
                is_split = any(map(split_named, cells))
            elif key in SPLIT_FLAGS:
                is_split = self._is_marks(column)
            else:
                is_split = len(self.free) > 1 and 'train' in map(split_named, cells) and not self._is_label(column)
                is_split = is_split and all(map(split_named, self.table.distinct(column)))
            if is_split:
                return self._give('split_column', column)

    def _labels(self, are_features: bool) -> None:
        table, free = self.table, self.free
        if not free:
            raise HclError(f'{table.path}: has no column left for the labels. Add one, or check --file-column.')
        marks = [c for c in free if self._is_marks(c)]
        keyed = [c for key in LABEL_KEYS for c in free if header_key(table.header[c]) == key]
        is_sole = keyed and not any(any(table.columns[c]) for c in free if c != keyed[0])
        if len(marks) == len(free) > 1 and not is_sole:
            if keyed:
                name = table.header[keyed[0]]
                warn(
                    f'{table.path}: every column holds 0 or 1, so {quote(name)} is read as a class. If it is the '
                    f'label, give {flag("label_columns", name)}.'
                )
            return self._give('class_columns', marks)
        texts = [c for c in free if c not in marks and not self._is_numbers(c) and not self._is_vectors(c)]
        levels = [
            c for c in texts if is_level(table.header[c]) and header_key(table.header[c]) not in ('name', 'label')
        ]
        numbered = [c for c in free if re.fullmatch(r'(label|tag|class|genre)\d+', header_key(table.header[c]))]
        if not keyed and self._share_names([c for c in numbered if c not in marks]):
            return self._give('label_columns', numbered)
        if len(levels) > 1 and (not keyed or keyed[0] in levels and self._are_levels(levels)):
            return self._give('level_columns', top_down(table, levels))
        if keyed:
            return self._give('label_columns', keyed[:1])
        if len(free) == 1:
            is_class = marks and self.opened.has_header and not self._is_label(free[0]) and not self.opened.is_list
            return self._give('class_columns' if is_class else 'label_columns', free)
        named = [c for c in free if self._is_label(c) and (c not in marks or len(marks) == 1)]
        known = [c for c in texts if 2 * sum(cell in self.known for cell in self._some(c)) > len(self._some(c))]
        lists = [c for c in texts if any('|' in cell or list_items(cell) is not None for cell in self._some(c))]
        likely = [c for c in named if c in known] or known or named or lists
        if sum(bool(table.distinct(c)) for c in marks) > 1:
            if likely:
                self._stop(likely, marks)
            return self._matrix(marks)
        if not self.opened.has_header and self._share_names(texts):
            return self._give('label_columns', texts)
        choices = likely or (texts if are_features or self.opened.has_header else free)
        if not choices and not are_features and self.opened.has_header:
            return self._give('class_columns', free)  # which is refused with the place of a cell that is no mark
        if len(choices) > 1 and (likely or not self.opened.has_header):
            choices = self._finest(choices)
        if len(choices) == 1 and not likely and self.opened.has_header and (marks or not are_features):
            if marks:
                self._stop(choices, marks)
            warn(f'{table.path}: {self._names(choices)} is read as the labels. If not, give --label-columns.')
        if len(choices) != 1:
            self._stop(choices or free[::-1], marks)
        self._give('label_columns', choices)

    def _matrix(self, marks: list[int]) -> None:
        """A column that is mostly marks is a class with a slip in it, which reading names. The rest is metadata."""
        rest = [c for c in self.free if c not in marks]
        near = [c for c in rest if 2 * sum(are_marks([cell]) for cell in self._some(c)) > len(self._some(c))]
        columns = sorted(marks + near)
        if len(near) < len(rest):
            warn(
                f'{self.table.path}: the classes are {self._names(columns)}, and not '
                f'{self._names([c for c in rest if c not in near])}. Choose others with --class-columns FIRST..LAST.'
            )
        self._give('class_columns', columns)

    def _finest(self, columns: list[int]) -> list[int]:
        """The column that settles all the others, if there is one; of two that settle each other, the names."""
        table = self.table
        finest = max(columns, key=lambda c: (len(table.distinct(c)), not self._is_numbers(c)))
        count = len(set(table.columns[finest]))
        if count == len(table) or len(set(zip(*(table.columns[c] for c in columns)))) > count:
            return columns
        if coarser := [c for c in columns if len(table.distinct(c)) < len(table.distinct(finest))]:
            levels = [table.name_of(c) for c in (*sorted(coarser, key=lambda c: len(table.distinct(c))), finest)]
            warn(
                f'{table.path}: the labels are read from column {quote(levels[-1])}, the finest. Choose another with '
                f'--label-columns, or make a hierarchy of them with {flag("level_columns", *levels)}.'
            )
        return [finest]

    def _stop(self, columns: list[int], marks: list[int]) -> NoReturn:
        options = [flag('label_columns', self.table.name_of(c)) for c in columns[:6]]
        names = [self.table.name_of(c) for c in marks]
        options += [flag('class_columns', *(names if len(names) < 7 else [f'{names[0]}..{names[-1]}']))] * bool(marks)
        options += ['--level-columns with the levels from the top down'] * (len(columns) > 1)
        raise HclError(f'{self.table.path}: several columns could hold the labels. Give {", or ".join(options)}.')

    def _repeats_labels(self, column: int) -> bool:
        """Whether a column is headed like labels, and follows from them. As a feature it would give them away."""
        layout = replace(self.given, **self.found)
        names = layout.label_columns or layout.level_columns or layout.class_columns
        if not names or not self._is_label(column):
            return False
        labels = [self.table.columns[c] for c in self.table.find(names, 'the labels')]
        return len(set(zip(self.table.columns[column], *labels))) == len(set(zip(*labels)))

    def _are_levels(self, columns: list[int]) -> bool:
        """Beside ``class`` or ``category``, others are levels only if their headers leave no doubt."""
        keys = ' '.join(header_key(self.table.header[c]) for c in columns)
        return re.search('sub|super|genus|family|phylum|species', keys) is not None

    def _share_names(self, columns: list[int]) -> bool:
        """Whether these hold a sample's first, second and further labels."""
        pairs = combinations(columns[:10], 2)
        return any(self.table.distinct(a) & self.table.distinct(b) for a, b in pairs)

    def _give(self, role: str, columns: int | list[int]) -> None:
        is_one = isinstance(columns, int)
        own = [columns] if isinstance(columns, int) else columns
        self.found[role] = self.table.name_of(own[0]) if is_one else column_names(self.table, own)
        taken = set(own)
        self.free = [column for column in self.free if column not in taken]

    def _names(self, columns: list[int]) -> str:
        return listing(map(self.table.name_of, columns), 6)

    def _some(self, column: int) -> list[str]:
        """The first filled cells; for an empty column, one empty cell."""
        return list(islice(filter(None, self.table.columns[column]), _LOOKED_AT)) or ['']

    def _is_unique(self, column: int) -> bool:
        return len(self.table.distinct(column)) > 0.9 * len(self.table)

    def _is_label(self, column: int) -> bool:
        header = self.table.header[column]
        return (
            'label' in header.casefold()
            or (header == 'y' and 'x' not in self.table.header)
            or not LABEL_WORDS.isdisjoint(header_words(header))
        )

    def _is_marks(self, column: int) -> bool:
        if not are_marks(cell for cell in islice(self.table.columns[column], _LOOKED_AT) if cell not in TICKS):
            return False
        cells = self.table.distinct(column)
        return cells <= TICKS or are_marks(cells) and cells != {'NA'}

    def _is_numbers(self, column: int) -> bool:
        """Mostly, so that a slip among features is named, and does not lose their column."""
        cells = [cell for cell in self._some(column) if cell not in MISSING]
        return 2 * sum(map(is_number, cells)) > len(cells) or not cells

    def _is_vectors(self, column: int) -> bool:
        cells = self.table.columns[column]
        items = list_items(next(filter(None, cells), '')) or []
        are_floats = all(is_number(item) or item in MISSING for item in items) and '.' in ''.join(items)
        if isinstance(cells, NumberColumn):
            return cells.has_lists
        return are_floats and len(items) > 1 and not self._is_label(column)
