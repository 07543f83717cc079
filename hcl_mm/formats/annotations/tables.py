"""Reading a label table as its layout says."""

import re
from collections.abc import Collection, Sequence
from dataclasses import replace
from itertools import chain
from pathlib import Path

from hcl_mm.errors import HclError, listing, warn
from hcl_mm.formats import headers
from hcl_mm.formats.annotated import Annotations
from hcl_mm.formats.annotations.box_rows import with_box_columns
from hcl_mm.formats.annotations.columns import PATTERN_FIELD, Columns, columns_in_role, groups_by_folder
from hcl_mm.formats.annotations.files import FOLDER, FileFinder, folders_of
from hcl_mm.formats.annotations.labels import OPTIONS_BY_ROLE
from hcl_mm.formats.annotations.layout import Layout
from hcl_mm.formats.annotations.opened import Opened
from hcl_mm.formats.annotations.opening import open_labels
from hcl_mm.formats.annotations.samples import read_samples
from hcl_mm.formats.classes import ClassList, name_labels, read_class_list, warn_of_alike
from hcl_mm.formats.headers import MEDIA_FILE, TIME, names_labels
from hcl_mm.formats.options import NONE, choice_error, flag, says_none
from hcl_mm.io.tables import Table, header_key

_CARRIED = ('first_index', 'minus_one', 'separator', 'path_separator', 'blank_names')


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
    by_folder = groups_by_folder(table, layout.over(defaults))
    columns = Columns(opened, (replace(layout, group=NONE) if by_folder else layout).over(defaults))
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
            columns_in_role(opened.table, layout, role)
        except HclError:
            del options[role]
    for role, allowed in OPTIONS_BY_ROLE.items():
        if role in options:
            options = {name: value for name, value in options.items() if name in allowed or says_none(value)}
    return Layout.of(options)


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
    if column in table.header or not PATTERN_FIELD.search(column):
        return table.columns[table.find([column], '--file-column')[0]][:count]
    texts = PATTERN_FIELD.split(column)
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
