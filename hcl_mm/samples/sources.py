"""One labelled source as a table: a folder, a file, a DataFrame, or inputs beside their labels."""

import os
from collections.abc import Collection
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from pandas import DataFrame, Series, isna
from PIL import Image
from scipy import sparse

from hcl_mm.errors import HclError
from hcl_mm.formats.annotated import Annotations, marked_names
from hcl_mm.formats.annotations.layout import Layout
from hcl_mm.formats.options import NONE
from hcl_mm.formats.sources import read_source
from hcl_mm.io.images import array_as_rgb
from hcl_mm.io.paths import locate
from hcl_mm.io.table_files import is_frame, table_of_frame
from hcl_mm.samples.item import Item
from hcl_mm.samples.table import SampleTable
from hcl_mm.samples.unused import NO_BOX, NO_LABEL, UNUSABLE

INPUT_COLUMNS = ('input', 'file', 'filename', 'image', 'path', 'clip')
_MARKED = ('true', '1', '1.0', 'yes', 'x')


def read_labelled_source(
    source: Any,
    layout: Layout,
    *,
    known: Collection[str],
    files: str | Path | None,
    earlier: Annotations | None,
    crops: bool | None,
    finds_files: bool,
) -> tuple[Annotations, SampleTable]:
    """What the reader made of a source, and its table. The arguments are those of :func:`read_source`."""
    if isinstance(source, tuple) and len(source) == 2:
        annotations, table = _read_pair(*source, layout, known, files, crops)
    elif is_frame(source) or isinstance(source, str | os.PathLike):
        options: dict[str, Any] = dict(known=known, files=files, earlier=earlier, crops=crops, finds_files=finds_files)
        annotations, table = read_one(source, layout, **options)
    else:
        raise HclError(
            f'The data is a {type(source).__name__} without labels. Give a folder, a label file, a DataFrame, or the '
            'inputs and their labels.'
        )
    marks = annotations.columns.get('unusable', ())
    if marks:
        table = table.with_reason([mark.casefold() in _MARKED for mark in marks], UNUSABLE)
    if annotations.boxes is not None:
        table = table.with_reason([box is None for box in annotations.boxes], NO_BOX)
    return annotations, table.with_reason(np.logical_not(annotations.is_labelled), NO_LABEL)


def read_one(source: Any, layout: Layout, **options: Any) -> tuple[Annotations, SampleTable]:
    """A path, or a DataFrame, whose cells may be images. The options are those of :func:`read_source`."""
    column = input_column(source, layout) if is_frame(source) else None
    if column is None or all(isinstance(cell, str | os.PathLike) or _is_blank(cell) for cell in source[column]):
        annotations = read_source(source, layout, **options)
        return annotations, table_of(annotations, source)
    numbered = source.assign(**{column: np.arange(len(source)).astype(str)})
    options['finds_files'] = False
    annotations = read_source(numbered, replace(layout, file_column=column), **options)
    rows = annotations.positions or range(len(source))
    pictures = [item_of(source[column].iloc[row], f'Input {row}', options.get('files')) for row in rows]
    boxes = annotations.boxes or [None] * len(pictures)
    items = [replace(item, box=box) for item, box in zip(pictures, boxes)]
    return annotations, replace(table_of(annotations, source), items=items)


def table_of(annotations: Annotations, source: Any = None) -> SampleTable:
    """With the user's columns. Those of a DataFrame keep their types and its index."""
    columns = DataFrame(annotations.columns, index=annotations.positions or range(len(annotations.ids)), dtype=object)
    if is_frame(source) and annotations.positions is not None:
        kept = [position for position, name in enumerate(source.columns) if str(name).strip() in columns]
        columns = source.iloc[annotations.positions, kept]
    if annotations.layout.file_column == 'input':  # the table has it as its ids
        columns = columns.drop(columns='input', errors='ignore')
    return replace(SampleTable.as_written(annotations), columns=columns)


def input_column(frame: DataFrame, layout: Layout) -> str | None:
    """The column with a DataFrame's files or images, where it has a usual name or ``layout`` names it."""
    return next((name for name in (layout.file_column, *INPUT_COLUMNS) if name in frame.columns), None)


def item_of(picture: Any, name: str, folder: str | Path | None = None) -> Item:
    """A path, a PIL image or an image array. A relative path that leads nowhere starts in ``folder``."""
    if isinstance(picture, str | os.PathLike):
        path = locate(os.fspath(picture))
        return Item(str(path if folder is None or path.exists() else locate(folder) / path))
    if isinstance(picture, Image.Image):
        return Item(picture)
    if not hasattr(picture, '__array__'):
        raise HclError(f'{name}: is no path, PIL image or array of numbers. Give one of those.')
    return Item(Image.fromarray(array_as_rgb(np.asarray(picture), name)))


def _read_pair(
    inputs: Any, labels: Any, layout: Layout, known: Collection[str], files: str | Path | None, crops: bool | None
) -> tuple[Annotations, SampleTable]:
    are_rows = sparse.issparse(inputs) or getattr(inputs, 'ndim', 0) == 2
    inputs = inputs if are_rows else list(inputs)
    annotations = _read_labels(labels, layout, known)
    count = inputs.shape[0] if are_rows else len(inputs)
    if count != len(annotations.ids):
        problem = f'There are {count} inputs and {len(annotations.ids)} labels'
        raise HclError(f'{problem}. Give a label, or None, for each input.')
    if is_frame(inputs) and input_column(inputs, layout):
        listed, table = read_one(inputs, layout, files=files, crops=crops, needs_labels=False)
        annotations = annotations.take(listed.positions or range(count))
        annotations.boxes = listed.boxes
        written = SampleTable.as_written(annotations)
        groups = _groups_in(inputs.iloc[listed.positions or range(count)], layout)
        table = replace(table, classes=written.classes, labels=written.labels, unknown=written.unknown, groups=groups)
        return annotations, table
    if is_frame(inputs) and not _is_plain_matrix(inputs, layout):
        return _with_rows_of(inputs, annotations, layout)
    if are_rows:
        try:
            is_sparse = sparse.issparse(inputs)
            annotations.features = sparse.csr_array(inputs, dtype='f4') if is_sparse else np.asarray(inputs, np.float32)
        except (TypeError, ValueError):
            raise HclError('The feature rows hold more than numbers. For nominal columns, give a DataFrame.') from None
        if np.isinf(annotations.features.data if is_sparse else annotations.features).any():
            raise HclError('The feature rows hold an infinite value. Write a finite one, or NaN for a missing one.')
        annotations.feature_names = tuple(map(str, inputs.columns)) if is_frame(inputs) else None
        annotations.kind = 'features'
        return annotations, SampleTable.as_written(annotations)
    items = [item_of(picture, f'Input {row}', files) for row, picture in enumerate(inputs)]
    ids = [str(picture) if item.file else str(row) for row, (picture, item) in enumerate(zip(inputs, items))]
    return annotations, replace(SampleTable.as_written(annotations), ids=ids, items=items)


def _is_plain_matrix(frame: DataFrame, layout: Layout) -> bool:
    """Whether all its columns are features and numbers, so that there is nothing to read."""
    has_roles = layout.without_labels().settled() or 'group' in frame.columns
    return not has_roles and all(isinstance(dtype, np.dtype) and dtype.kind in 'fiub' for dtype in frame.dtypes)


def _with_rows_of(frame: DataFrame, labels: Annotations, layout: Layout) -> tuple[Annotations, SampleTable]:
    """Every column that has no other role is a feature."""
    table = table_of_frame(frame)
    layout = layout.without_labels().over(Layout(group='group' if 'group' in frame.columns else None))
    taken = [column for role in ('file_column', 'split_column', 'group') for column in layout.columns(table, role)]
    features = [table.name_of(column) for column in range(len(table.header)) if column not in taken]
    layout = layout.over(Layout(file_column=NONE, split_column=NONE, feature_columns=features))
    rows = read_source(frame, layout, needs_labels=False)
    fields = ('features', 'feature_names', 'nominal_columns', 'groups', 'splits', 'kind')
    annotations = replace(labels, **{name: getattr(rows, name) for name in fields})
    return annotations, SampleTable.as_written(annotations)


def _read_labels(labels: Any, layout: Layout, known: Collection[str]) -> Annotations:
    """A matrix of 0 and 1; or a name, a list or None for each sample, which is read as a table's column is."""
    if getattr(labels, 'ndim', 1) == 2:
        return _read_matrix(labels)
    cells = Series(labels.tolist() if hasattr(labels, 'tolist') else list(labels), dtype=object)
    if not len(cells):
        raise HclError('The data has no sample. Give some inputs with their labels.')
    has_paths = not known and any('/' in str(cell) for cell in cells)
    has_tags = any(isinstance(cell, str) and '|' in cell for cell in cells)
    separator = '|' if has_tags else NONE if all(isinstance(cell, str) or _is_blank(cell) for cell in cells) else None
    defaults = Layout(separator=separator, path_separator='/' if has_paths else None)
    kept = {
        name: getattr(layout, name)
        for name in ('separator', 'path_separator', 'no_label', 'blank_names', 'names', 'first_index')
    }
    frame = DataFrame({'input': np.arange(len(cells)).astype(str), 'label': cells})
    settled = Layout(file_column='input', label_columns=['label'], **kept).over(defaults)
    annotations = read_source(frame, settled, known=known, finds_files=False)
    return replace(annotations, source='The data', lines=None, columns={})


def _read_matrix(labels: Any) -> Annotations:
    marks = np.asarray(labels.toarray() if sparse.issparse(labels) else labels, float)
    if not np.isin(marks[~np.isnan(marks)], (0, 1)).all():
        raise HclError('A matrix of labels must hold 0, 1, or NaN for unknown. Or give a name for each input.')
    classes = tuple(map(str, labels.columns if is_frame(labels) else range(marks.shape[1])))
    return Annotations(
        'The data',
        list(map(str, range(len(marks)))),
        marked_names(marks == 1, classes),
        classes,
        unknown=marked_names(np.isnan(marks), classes),
        is_labelled=(~np.isnan(marks).all(1)).tolist(),
    )


def _groups_in(frame: DataFrame, layout: Layout) -> list[str | None] | None:
    name = layout.group or 'group'
    return cells_of(frame[name]) if name in frame.columns else None


def cells_of(column: Series) -> list[str | None]:
    """A column as text, as a saved table has it, with None for a blank."""
    whole = (int(cell) if isinstance(cell, float) and cell.is_integer() else cell for cell in column)
    return [None if _is_blank(cell) else str(cell).strip() or None for cell in whole]


def _is_blank(cell: Any) -> bool:
    return isna(cell) is True
