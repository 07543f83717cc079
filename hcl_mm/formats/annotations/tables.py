"""Reading a label table as its layout says, and settling what the layout leaves open."""

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from itertools import chain
from pathlib import Path

from hcl_mm.errors import HclError, listing, quote, warn
from hcl_mm.formats.annotated import Annotations, split_named
from hcl_mm.formats.annotations.columns import SPLIT_FLAGS, Columns
from hcl_mm.formats.annotations.files import FileFinder
from hcl_mm.formats.annotations.folders import read_class_folders
from hcl_mm.formats.annotations.headers import FILE_KEYS, ID_KEYS, MEDIA_FILE, TIME, mark_of, names_labels
from hcl_mm.formats.annotations.labels import Labels
from hcl_mm.formats.annotations.layout import PATTERN_FIELD, Layout
from hcl_mm.formats.annotations.naming import labels_in, name_labels
from hcl_mm.formats.annotations.opening import Opened, open_labels
from hcl_mm.formats.classes import ClassList, read_class_list, warn_of_alike
from hcl_mm.formats.features.rows import feature_matrix
from hcl_mm.formats.options import NONE, choice_error, flag
from hcl_mm.io.tables import Table, header_key

_CARRIED = ('first_index', 'minus_one', 'separator', 'path_separator')
_CLIP_NAMES = ('{0}', '{0}_{1:06}_{2:06}', '{0}_{1:06}', '{0}_{1}_{2}', 'Y{0}_{1}_{2}', 'Y{0}')


@dataclass(frozen=True)
class LabelTable:
    """What was read.

    Attributes:
        samples: With their labels.
        layout: How they were read.
        left_out: The ids whose label is unknown.
        tool: What wrote the file, if its signature is known.
    """

    samples: Annotations
    layout: Layout
    left_out: Sequence[str] = ()
    tool: str | None = None


def read_labels(
    path: str | Path,
    layout: Layout,
    known: Collection[str] = (),
    classes: Sequence[str] | None = None,
    finder: FileFinder | None = None,
    features: bool | None = False,
    groups: bool = False,
    earlier: LabelTable | None = None,
) -> LabelTable:
    """Read a table, a list of lines, JSON records or a tool's export.

    Args:
        path: The file.
        layout: What the user has settled.
        known: The names that a label may have.
        classes: What indices stand for, where neither the file nor ``layout.names`` says.
        finder: Where the samples' files are, if they are to be files. They are not looked up yet.
        features: Whether the samples are rows of numbers; None says so if there are only numbers and no files.
        groups: Propose a group column too.
        earlier: The training data, which settles what a smaller split may not show.
    """
    opened = open_labels(path, layout.header)
    table = opened.table
    listed = _class_list(opened, layout, known, opened.classes or classes or ())
    spelled = {*known, *chain(listed.names, *listed.ids)} if listed else known
    defaults = opened.layout
    if known and defaults.path_separator == '/':  # the taxonomy says whether a slash is a part of a name
        defaults = replace(defaults, path_separator=NONE)
    if len(set(table.cells(header_key(defaults.group or '')))) < 2:  # one group cannot be split
        defaults = replace(defaults, group=None)
    if earlier and earlier.layout.group in table.header:
        defaults = replace(defaults, group=earlier.layout.group)
    columns = Columns(opened, layout.over(defaults))
    columns.settle_samples(ID_KEYS if finder is None else FILE_KEYS)
    if columns.layout.file_column and layout.file_column is None:
        columns.layout = replace(columns.layout, file_column=_clip_names(table, columns.layout.file_column, finder))
    columns.settle_split_and_group(groups)
    if features is None:
        features = not opened.tool and not _names_files(table, columns.layout, finder) and columns.has_features()
    features = features or bool(layout.feature_columns)
    columns.settle_labels(features)
    settled = replace(columns.layout, header=opened.has_header)
    if earlier and not earlier.tool and not opened.tool:
        settled = _following(settled, earlier)
    labels = Labels(opened, settled, spelled, listed)
    ids = _ids(table, settled.file_column or NONE)
    rows = labels.read(ids)
    settled = labels.layout
    samples = _samples(table, ids, rows, labels)
    if features:
        feature_columns = table.find(settled.feature_columns or (), '--feature-columns')
        samples.feature_names, values = feature_matrix(table, feature_columns)
        samples.features = values if len(rows) == len(table) else values[list(rows)]
    if listed:
        samples, named = name_labels(samples, listed, settled, known)
        if opened.has_header or not settled.class_columns:  # or else the list is the header
            settled = named
    elif settled.first_index is not None:
        raise HclError(f'{path}: --first-index needs the class names. Give them with --classes FILE.')
    elif opened.is_list and all(name.isdecimal() and len(name) < 19 for name in labels_in(samples)):
        samples.classes = tuple(sorted(labels_in(samples), key=int)) or None
    if not layout.has_labels and not settled.class_columns and not known:
        _check_are_classes(opened, samples, settled)
    if not any(samples.labels) and not samples.unknown:
        warn(f'{path}: no sample has a label. If some should, give --label-columns.')
    left_out = sorted(set(ids).difference(samples.ids)) if len(rows) < len(ids) else []
    return LabelTable(samples, settled, left_out, opened.tool)


def read_folders(
    folder: str | Path, suffixes: Collection[str], layout: Layout, known: Collection[str] = (), frames: bool = False
) -> LabelTable:
    """As :func:`read_class_folders`, with names for the folders' ids or numbers.

    Args:
        folder: The top folder.
        suffixes: The kinds of file.
        layout: Its ``names`` and ``first_index`` name the folders.
        known: The names that a label may have.
        frames: Whether each innermost folder is one sample.
    """
    layout.allow(['names', 'first_index'] if layout.names else [], folder, 'class folders')
    samples = read_class_folders(folder, suffixes, frames, layout.split_column != NONE)
    if not layout.names:
        return LabelTable(samples, layout)
    listed = read_class_list(layout.names, known={*known, *labels_in(samples)})
    return LabelTable(*name_labels(samples, listed, layout, known))


def _class_list(opened: Opened, layout: Layout, known: Collection[str], names: Sequence[str]) -> ClassList | None:
    if layout.names:
        cells = chain(opened.table.header, *opened.table.head)
        words = (part.strip(' \'"') for cell in cells for part in re.split(r'[|;,\[\]]', cell))
        return read_class_list(layout.names, known={*known, *words})
    return ClassList(names) if names else None


def _following(layout: Layout, earlier: LabelTable) -> Layout:
    """With what the training data's cells settled."""
    model = earlier.layout
    if not (layout.label_columns and model.label_columns):
        return layout.over(Layout(minus_one=model.minus_one)) if layout.class_columns else layout
    if model.separator == NONE and not any(' ' in name for name in labels_in(earlier.samples)):
        model = replace(model, separator=None)  # it just had no cell with several labels
    return layout.over(Layout.of({name: getattr(model, name) for name in _CARRIED}))


def _names_files(table: Table, layout: Layout, finder: FileFinder | None) -> bool:
    names = _ids(table, layout.file_column or '1', 20)
    are_found = [bool(MEDIA_FILE.fullmatch(name) or finder and name and finder.find(name)) for name in names]
    return any(are_found) if layout.file_column else all(are_found)


def _check_are_classes(opened: Opened, samples: Annotations, layout: Layout) -> None:
    """Refuse captions or ids under a header that does not call them labels."""
    used = labels_in(samples)
    warn_of_alike(samples.taxonomy.parents if samples.taxonomy else used, samples.source, 'classes')
    headers = layout.label_columns or ()
    is_vouched_for = opened.tool or samples.classes or not headers or any(map(names_labels, headers))
    if not is_vouched_for and layout.separator == NONE and len(used) > max(10, 0.9 * len(samples.ids)):
        doubt = f'{listing(headers)} has {len(used)} different values for {len(samples.ids)} samples'
        raise choice_error(opened.table, doubt, [f'{flag("label_columns", *headers)} if those are classes'])


def _samples(table: Table, ids: Sequence[str], rows: Sequence[int], labels: Labels) -> Annotations:
    """``rows`` are those that stand for a sample."""

    def kept(values: Sequence) -> list:
        return list(values) if len(rows) == len(table) else [values[row] for row in rows]

    layout = labels.layout
    lines = kept(table.lines) if table.unit == 'line' else None
    samples = Annotations(str(table.path), kept(ids), kept(labels.true), labels.classes, labels.taxonomy, lines)
    samples.unknown = labels.unknown and kept(labels.unknown)
    if layout.group and layout.group != NONE:
        cells = table.columns[table.find([layout.group], '--group')[0]]
        samples.groups = kept([cell or f'only {name}' for cell, name in zip(cells, ids)])
    if layout.split_column and layout.split_column != NONE:
        splits = _splits(table, layout.split_column)
        if layout.row_per_label and len(set(zip(ids, splits))) > len(set(ids)):
            raise HclError(f'{table.path}: the rows of one sample are in different splits. Give each sample one split.')
        samples.splits = kept(splits)
    return samples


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
    fields = (column, *times)
    if len(times) != 2 or re.search('[{}]', ''.join(fields)):
        return column
    patterns = [re.sub(r'(?<=\{)\d', lambda digit: fields[int(digit[0])], form) for form in _CLIP_NAMES]
    patterns[0] = column
    for pattern in patterns:
        if finder and any(name and finder.find(name) for name in _ids(table, pattern, 50)):
            return pattern
    return column if len(set(_ids(table, column))) == len(table) else patterns[1]


def _splits(table: Table, name: str) -> list[str]:
    """Each row's split, which is empty where its cell names none."""
    column = table.find([name], '--split-column')[0]
    cells = table.columns[column]
    if flags := SPLIT_FLAGS.get(header_key(table.header[column])):
        splits = {cell: flags[mark_of(cell) == 1] for cell in set(cells)}
    else:
        splits = {cell: split_named(cell) or '' for cell in set(cells)}
    if not any(splits.values()):
        raise HclError(f'{table.path}: {quote(name)} holds {listing(sorted(splits))}. Write train, val or test there.')
    return [splits[cell] for cell in cells]
