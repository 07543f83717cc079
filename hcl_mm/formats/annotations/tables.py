"""Reading a label table as its layout says, and proposing what the layout leaves open."""

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from itertools import chain
from pathlib import Path

from hcl_mm.errors import HclError, listing, quote, warn
from hcl_mm.formats.annotated import Annotations, split_named
from hcl_mm.formats.annotations.columns import SPLIT_FLAGS, TIME, Columns
from hcl_mm.formats.annotations.files import FileFinder, read_class_folders
from hcl_mm.formats.annotations.labels import Labels
from hcl_mm.formats.annotations.layout import Layout
from hcl_mm.formats.annotations.marks import mark_of
from hcl_mm.formats.annotations.naming import labels_in, name_labels
from hcl_mm.formats.annotations.shapes import FILE_KEYS, ID_KEYS, MEDIA_FILE, open_labels
from hcl_mm.formats.classes import ClassList, read_class_list, warn_of_alike
from hcl_mm.formats.features.rows import feature_matrix
from hcl_mm.formats.options import NONE
from hcl_mm.io.tables import Table, header_key

_FIELD = re.compile(r'\{([^{}]+?)(?::0(\d))?\}')
_CLIP_NAMES = ('{0}_{1:06}_{2:06}', '{0}_{1:06}', '{0}_{1}_{2}', 'Y{0}_{1}_{2}', 'Y{0}')


@dataclass(frozen=True)
class LabelTable:
    """The ``samples``, the ``layout`` that they were read by, and the ids ``left_out`` as their label is unknown."""

    samples: Annotations
    layout: Layout
    left_out: Sequence[str] = ()


def read_label_table(path: str | Path, known: Collection[str] = ()) -> Annotations:
    """The samples of a table, as it is proposed to be read; ``known`` names are never split."""
    return read_labels(path, Layout(), known).samples


def read_labels(
    path: str | Path,
    layout: Layout,
    known: Collection[str] = (),
    classes: Sequence[str] | None = None,
    finder: FileFinder | None = None,
    features: bool | None = False,
    groups: bool = False,
) -> LabelTable:
    """Read a table, a list of lines or JSON records.

    Args:
        path: The file.
        layout: What is settled; the rest is proposed.
        known: The names that a label may have.
        classes: What indices stand for, where neither the file nor ``layout.names`` says.
        finder: Where the samples' files are, if they are to be files. They are not looked up yet.
        features: Whether the samples are rows of numbers; None says so if there are numbers and no files.
        groups: Propose a group column too.
    """
    id_keys = ID_KEYS if finder is None else FILE_KEYS
    opened = open_labels(path, layout.header, id_keys)
    table = opened.table
    seen = (part.strip(' \'"') for cell in chain(table.header, *table.head) for part in re.split(r'[|;,\[\]]', cell))
    listed = read_class_list(layout.names, known={*known, *seen}) if layout.names else None
    if listed is None and (opened.classes or classes):
        listed = ClassList(opened.classes or classes or ())
    spelled = {*known, *chain(listed.names, *listed.ids)} if listed else known
    columns = Columns(opened, layout, spelled)
    file_column = columns.samples(id_keys)
    if file_column and layout.file_column is None:
        file_column = _clip_names(table, file_column, finder)
    if layout.feature_columns or features is None:
        some = _ids(table, file_column, 20) if file_column else []
        are_files = any(MEDIA_FILE.fullmatch(name) or finder and name and finder.find(name) for name in some)
        features = bool(layout.feature_columns) or not are_files and columns.has_features()
        if features and not file_column and finder and not layout.feature_columns:
            features = not all(name and finder.find(name) for name in table.columns[0][:20])
    file_column = file_column or (NONE if features else columns.first())
    is_proposed = not columns.is_labelled
    layout = replace(columns.layout(bool(features), groups), file_column=file_column)

    labels = Labels(opened, layout, spelled, listed)
    ids = _ids(table, file_column)
    rows = labels.read(ids)
    layout = labels.layout
    splits = _splits(table, layout.split_column)
    samples = _samples(table, ids, rows, labels, splits)
    if features:
        samples.feature_names, values = feature_matrix(table, table.find(layout.feature_columns or (), 'the features'))
        samples.features = values if len(rows) == len(table) else values[list(rows)]
    if listed:
        samples, named = name_labels(samples, listed, layout, known)
        layout = layout if layout.class_columns and not layout.header else named  # there the list is the header
    elif layout.first_index is not None:
        raise HclError(f'{path}: --first-index needs the class names. Give them with --classes FILE.')
    elif opened.is_list and all(name.isdecimal() and len(name) < 19 for name in labels_in(samples)):
        samples.classes = tuple(sorted(labels_in(samples), key=int)) or None
    if is_proposed and not layout.class_columns:
        used = labels_in(samples)
        if not known:  # a taxonomy or a class list would match them loosely
            warn_of_alike(samples.taxonomy.parents if samples.taxonomy else used, path, 'classes')
        if len(used) > max(4, 0.9 * len(rows)) and not all(name in spelled or name in known for name in used):
            warn(
                f'{path}: has {len(used)} different labels for {len(rows)} samples: {listing(sorted(used), 2)}. '
                'If those are no classes, give --label-columns or --separator.'
            )
    if not any(samples.labels) and not samples.unknown:
        warn(f'{path}: no sample has a label. If some should, give --label-columns.')
    left_out = sorted(set(ids).difference(samples.ids)) if len(rows) < len(ids) else []
    return LabelTable(samples, layout, left_out)


def read_folders(
    folder: str | Path, suffixes: Collection[str], layout: Layout, known: Collection[str] = (), frames: bool = False
) -> LabelTable:
    """As :func:`read_class_folders`, with the names that ``layout`` gives for the folders' ids or numbers."""
    layout.allow(['names', 'first_index'] * bool(layout.names), folder, 'class folders')
    samples = read_class_folders(folder, suffixes, frames, layout.split_column != NONE)
    if not layout.names:
        return LabelTable(samples, layout)
    listed = read_class_list(layout.names, known={*known, *labels_in(samples)})
    return LabelTable(*name_labels(samples, listed, layout, known))


def _samples(
    table: Table, ids: Sequence[str], rows: Sequence[int], labels: Labels, splits: list[str] | None
) -> Annotations:
    """``rows`` are those that stand for a sample."""

    def own(values: Sequence) -> list:
        return list(values) if len(rows) == len(table) else [values[row] for row in rows]

    groups = None
    if labels.layout.group not in (None, NONE):
        cells = table.columns[table.find([labels.layout.group or ''], '--group')[0]]
        groups = own([cell or f'only {name}' for cell, name in zip(cells, ids)] if '' in cells else cells)
    if splits and labels.layout.row_per_label and len(set(zip(ids, splits))) > len(set(ids)):
        raise HclError(f'{table.path}: the rows of one sample are in different splits. Give each sample one split.')
    lines = table.lines if len(rows) == len(table) else own(table.lines)
    return Annotations(
        str(table.path),
        own(ids),
        own(labels.true),
        labels.classes,
        labels.taxonomy,
        lines if table.unit == 'line' else None,
        unknown=labels.unknown and own(labels.unknown),
        groups=groups,
        splits=splits and own(splits),
    )


def _ids(table: Table, column: str, count: int | None = None) -> Sequence[str]:
    """The first ids, from a column or a pattern. In a pattern, ``{start:06}`` pads a whole number with zeros."""
    if column == NONE:
        return list(map(str, range(len(table))[:count]))
    if column in table.header or not _FIELD.search(column):
        return table.columns[table.find([column], '--file-column')[0]][:count]
    texts = _FIELD.split(column)
    parts: list[Sequence[str]] = []
    for text, name, width in zip(texts[::3], texts[1::3], texts[2::3]):
        cells = table.columns[table.find([name], '--file-column')[0]][:count]
        parts += [[text] * len(cells), [re.sub(r'\.0*$', '', c).zfill(int(width)) for c in cells] if width else cells]
    return [''.join(row) + texts[-1] for row in zip(*parts)]


def _clip_names(table: Table, column: str, finder: FileFinder | None) -> str:
    """A segment of a video is often named by the video and its times."""
    times = [name for name in table.header if TIME.fullmatch(header_key(name))]
    if len(times) != 2 or re.search('[{}]', ''.join([column, *times])):
        return column
    names = (column, *times)
    patterns = [column, *(re.sub(r'\{(\d)', lambda field: '{' + names[int(field[1])], own) for own in _CLIP_NAMES)]
    for pattern in patterns if finder else ():
        if finder and any(name and finder.find(name) for name in _ids(table, pattern, 50)):
            return pattern
    return column if len(set(_ids(table, column))) == len(table) else patterns[1]


def _splits(table: Table, name: str | None) -> list[str] | None:
    """Each row's split, which is empty where its cell names none."""
    if name is None or name == NONE:
        return None
    column = table.find([name], '--split-column')[0]
    flags = SPLIT_FLAGS.get(header_key(table.header[column]))
    named = {
        cell: flags[mark_of(cell) == 1] if flags else split_named(cell) or '' for cell in set(table.columns[column])
    }
    if not any(named.values()):
        raise HclError(f'{table.path}: {quote(name)} holds {listing(sorted(named))}. Write train, val or test there.')
    return list(map(named.__getitem__, table.columns[column]))
