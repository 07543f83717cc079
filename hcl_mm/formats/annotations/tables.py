"""Reading a label table as its layout says, and settling which column is what, where that is certain."""

import re
from collections.abc import Collection, Sequence
from dataclasses import replace
from itertools import chain, combinations, islice
from pathlib import Path
from statistics import fmean

from hcl_mm.errors import HclError, listing, warn
from hcl_mm.formats import headers
from hcl_mm.formats.annotated import Annotations, split_named
from hcl_mm.formats.annotations.box_rows import with_box_columns
from hcl_mm.formats.annotations.cells import list_items
from hcl_mm.formats.annotations.files import FOLDER, FileFinder, folders_of
from hcl_mm.formats.annotations.labels import OPTIONS_BY_ROLE, read_samples
from hcl_mm.formats.annotations.layout import Layout
from hcl_mm.formats.annotations.opened import Opened
from hcl_mm.formats.annotations.opening import open_labels
from hcl_mm.formats.classes import ClassList, name_labels, read_class_list, warn_of_alike
from hcl_mm.formats.features.nominal import MOST_VALUES
from hcl_mm.formats.headers import MEDIA_FILE, TIME, are_marks, is_id, is_level, names_labels, stated_levels
from hcl_mm.formats.options import NONE, choice_error, column_names, flag, says_none
from hcl_mm.io.numbers import is_number
from hcl_mm.io.tables import NumberColumn, Table, filled, header_key, header_words

_PATTERN_FIELD = re.compile(r'\{([^{}]+?)(?::0(\d))?\}')  # a column in a file_column, and its padded width
_CARRIED = ('first_index', 'minus_one', 'separator', 'path_separator', 'blank_names')
_SPLIT_KEYS = ('split', 'set', 'subset', 'partition', 'phase', 'fold', 'usage')
_GROUP = re.compile(r'(patient|subject|participant|lesion)(id)?|groupid')
_FILE_WORDS = {'input', 'file', 'filename', 'path', 'photo', 'picture', 'image', 'img', 'video', 'clip', 'scan'}
_EMBEDDING_WIDTH = 16  # so many numbers beside an image's id are no metadata
_LOOKED_AT = 200


def read_labels(
    source: str | Path | Table,
    layout: Layout,
    known: Collection[str] = (),
    classes: Sequence[str] | None = None,
    *,
    finder: FileFinder | None = None,
    features: bool | None = False,
    groups: bool = False,
    earlier: Annotations | None = None,
    needs_labels: bool = True,
    crops: bool | None = False,
) -> Annotations:
    """Read a table, a list of lines, JSON records or a tool's export.

    Args:
        source: The file, or a table below its header.
        known: The names that a label may have.
        classes: What indices stand for, where neither the file nor ``layout.names`` says.
        finder: Where the samples' files are, if they are to be files. They are not looked up yet.
        features: Whether the samples are rows of numbers; None says so if there are only numbers and no files.
        groups: Propose a group column too.
        earlier: The training data, which settles what a smaller split may not show.
        needs_labels: False reads no label, and makes a sample of each row.
        crops: Whether each box is a sample, which then has its rectangle. None says so for YOLO and a table of boxes.
    """
    opened = open_labels(source, layout.header, needs_labels, bool(crops))
    if not needs_labels:
        layout = layout.without_labels()
        opened = replace(opened, layout=opened.layout.without_labels(), classes=None)
    table = opened.table
    path = table.path
    listed = ClassList(names) if (names := opened.classes or classes) else None
    if layout.names:
        words = (part.strip(' \'"') for part in re.split(r'[|;,\[\]]', '|'.join(chain(table.header, *table.head))))
        listed = read_class_list(layout.names, known={*known, *words})
    spelled = {*known, *chain(listed.names, *listed.ids)} if listed else known
    defaults = opened.layout
    if known and defaults.path_separator == '/':  # the taxonomy says whether a slash is a part of a name
        defaults = replace(defaults, path_separator=NONE)
    if len(set(table.cells(header_key(defaults.group or '')))) < 2:  # one group cannot be split
        defaults = replace(defaults, group=None)
    if earlier and earlier.layout.group in (*table.header, FOLDER):
        defaults = replace(defaults, group=earlier.layout.group)
    if earlier and earlier.nominal_columns:
        defaults = replace(defaults, nominal_columns=earlier.nominal_columns)
    by_folder = _groups_by_folder(table, layout.over(defaults))
    columns = _Columns(opened, (replace(layout, group=NONE) if by_folder else layout).over(defaults))
    columns.settle_samples(headers.ID_KEYS if finder is None else headers.FILE_KEYS)
    if columns.layout.file_column and layout.file_column is None:
        columns.layout = replace(columns.layout, file_column=_clip_names(table, columns.layout.file_column, finder))
    columns.settle_split_and_group(groups)
    if features is None:
        may_be_rows = not opened.tool and not _names_files(table, columns.layout, finder)
        features = may_be_rows and columns.has_features(takes_nominal=finder is not None)
    features = features or bool(layout.feature_columns or columns.layout.columns(table, 'nominal_columns'))
    if not features:
        opened = with_box_columns(opened)
        columns.free = [column for column in columns.free if column not in opened.box_columns]
    columns.settle_rest(features, needs_labels)
    settled = replace(columns.layout, header=opened.has_header)
    if crops is None:
        crops = opened.tool == 'YOLO' or bool(opened.box_columns)
    joins_boxes = opened.rectangles is not None and not crops
    if joins_boxes:
        opened = replace(opened, rectangles=None)
        settled = replace(settled, row_per_label=True) if needs_labels and not settled.class_columns else settled
    if earlier and not earlier.tool and not opened.tool:
        settled = _following(settled, earlier)
    samples = read_samples(opened, settled, _ids(table, settled.file_column or NONE), spelled, listed is not None)
    settled = replace(samples.layout, row_per_label=layout.row_per_label) if joins_boxes else samples.layout
    if joins_boxes and not needs_labels and not opened.box_columns:  # a user's table keeps all its rows
        samples = samples.take(sorted({name: row for row, name in enumerate(samples.ids)}.values()))
    if listed:
        samples, settled = name_labels(samples, listed, settled, known)
    elif settled.first_index is not None:
        raise HclError(f'{path}: --first-index needs the class names. Give them with --classes FILE.')
    elif opened.is_list and all(name.isdecimal() and len(name) < 19 for name in samples.label_names()):
        samples.classes = tuple(sorted(samples.label_names(), key=int)) or None
    if not layout.has_labels and not settled.class_columns and not known:
        _check_are_classes(opened, samples, settled)
    if needs_labels and not any(samples.labels) and not samples.unknown and 'unusable' not in samples.columns:
        warn(f'{path}: no sample has a label. If some should, give --label-columns.')
    samples.layout = replace(settled, group=FOLDER) if by_folder else settled
    if by_folder and features:
        raise HclError(f'{path}: has no column {FOLDER!r}, and its rows are no files. Correct --group.')
    if by_folder:
        samples.groups = folders_of(samples.ids)
    return samples


def applicable_to_table(layout: Layout, opened: Opened) -> Layout:
    """Without the options that name columns which a table lacks, or that mean nothing for its kind of labels."""
    options = layout.settled()
    for role in layout.settled():
        try:
            _columns_in_role(opened.table, layout, role)
        except HclError:
            del options[role]
    for role, allowed in OPTIONS_BY_ROLE.items():
        if role in options:
            options = {name: value for name, value in options.items() if name in allowed or says_none(value)}
    return Layout.of(options)


def _groups_by_folder(table: Table, layout: Layout) -> bool:
    return layout.group == FOLDER and table.column([FOLDER]) is None


def _columns_in_role(table: Table, layout: Layout, role: str) -> list[int]:
    if role == 'group' and _groups_by_folder(table, layout):
        return []
    value = getattr(layout, role)
    if role == 'file_column' and value not in table.header and '{' in value:
        return table.find([name for name, _ in _PATTERN_FIELD.findall(value)], flag(role))
    return layout.columns(table, role) if role.endswith(('_column', '_columns', 'group')) else []


def _following(layout: Layout, earlier: Annotations) -> Layout:
    """With what the training data's cells settled."""
    model = earlier.layout
    if not (layout.label_columns and model.label_columns):
        return layout.over(Layout(minus_one=model.minus_one)) if layout.class_columns else layout
    if model.separator == NONE and not any(' ' in name for name in earlier.label_names()):
        model = replace(model, separator=None)  # it just had no cell with several labels
    return layout.over(Layout.of({name: getattr(model, name) for name in _CARRIED}))


def _names_files(table: Table, layout: Layout, finder: FileFinder | None) -> bool:
    names = _ids(table, layout.file_column or '1', 20)
    are_found = [bool(MEDIA_FILE.fullmatch(name) or finder and name and finder.find(name)) for name in names]
    return any(are_found) if layout.file_column else all(are_found)


def _check_are_classes(opened: Opened, samples: Annotations, layout: Layout) -> None:
    """Refuse captions or ids under a header that does not call them labels."""
    used = samples.label_names()
    warn_of_alike(samples.taxonomy.parents if samples.taxonomy else used, samples.source, 'classes')
    label_headers = layout.label_columns or ()
    is_vouched_for = opened.tool or samples.classes or not label_headers or any(map(names_labels, label_headers))
    if not is_vouched_for and layout.separator == NONE and len(used) > max(10, 0.9 * len(samples.ids)):
        doubt = f'{listing(label_headers)} has {len(used)} different values for {len(samples.ids)} samples'
        raise choice_error(opened.table, doubt, [f'{flag("label_columns", *label_headers)} if those are classes'])


def _ids(table: Table, column: str, count: int | None = None) -> Sequence[str]:
    """The first ids, from a column or a pattern. In a pattern, ``{start:06}`` pads a whole number with zeros."""
    if column == NONE:
        return list(map(str, range(len(table))[:count]))
    if column in table.header or not _PATTERN_FIELD.search(column):
        return table.columns[table.find([column], '--file-column')[0]][:count]
    texts = _PATTERN_FIELD.split(column)
    parts: list[Sequence[str]] = []
    for text, name, width in zip(texts[::3], texts[1::3], texts[2::3]):
        cells = table.columns[table.find([name], '--file-column')[0]][:count]
        if width:
            cells = [re.sub(r'\.0*$', '', cell).zfill(int(width)) for cell in cells]
        parts += [[text] * len(cells), cells]
    return [''.join(row) + texts[-1] for row in zip(*parts)]


def _clip_names(table: Table, column: str, finder: FileFinder | None) -> str:
    """A segment of a video is often named by the video and its times."""
    times = [name for name in table.header if TIME.fullmatch(header_key(name))]
    if len(times) != 2 or re.search('[{}]', ''.join([column, *times])):
        return column
    pattern = f'{{{column}}}_{{{times[0]}:06}}_{{{times[1]}:06}}'
    for names in (column, pattern):
        if finder and any(name and finder.find(name) for name in _ids(table, names, 50)):
            return names
    return column if len(set(_ids(table, column))) == len(table) else pattern


class _Columns:
    """Fills in the columns of ``layout``. ``free`` are those that have no role yet."""

    def __init__(self, opened: Opened, layout: Layout) -> None:
        self.opened = opened
        self.table = opened.table
        self.layout = layout
        taken = self.table.saved_index()
        for role in layout.settled():
            taken += _columns_in_role(self.table, layout, role)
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
