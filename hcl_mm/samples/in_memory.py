"""Labelled data from Python: a DataFrame, or inputs beside their labels."""

import os
from collections.abc import Collection, Iterable
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image
from scipy import sparse

from hcl_mm.errors import HclError, listing
from hcl_mm.formats.annotated import Annotations, marked_names, split_named
from hcl_mm.formats.taxonomy.taxonomy import Taxonomy
from hcl_mm.io.images import array_as_rgb, as_rgb, upright
from hcl_mm.io.paths import locate
from hcl_mm.type_aliases import ReadingOptions

INPUT_COLUMNS = ('input', 'file', 'filename', 'image', 'path', 'clip')
_LABEL_COLUMNS = ('label', 'labels')


def is_frame(data: Any) -> bool:
    """Whether something is a DataFrame, without importing pandas.

    Args:
        data: Anything.
    """
    return hasattr(data, 'columns') and hasattr(data, 'iloc')


def input_column(frame: Any, reading: ReadingOptions) -> str | None:
    """The column with a DataFrame's files or images; None if it holds feature rows.

    Args:
        frame: The DataFrame.
        reading: Its ``file_column`` names the column, which by default is ``input``, ``file``, ``image`` or the like.
    """
    return reading.get('file_column') or next((name for name in INPUT_COLUMNS if name in frame.columns), None)


def read_frame(
    frame: Any, reading: ReadingOptions, files: str | Path | None, known: Collection[str], scratch: Path
) -> Annotations:
    """A DataFrame's samples. Nothing is guessed: its columns have the usual names, or ``reading`` names them.

    Args:
        frame: With a column of inputs or columns of features, and ``label``; optionally ``group`` and ``split``.
        reading: ``file_column``, ``feature_columns``, ``label_columns``, ``level_columns``, ``class_columns``,
            ``group`` and ``split_column``.
        files: The folder in which relative paths start.
        known: As for :func:`read_pairs`.
        scratch: The same.
    """

    def columns(names: Any) -> Any:
        names = [names] if isinstance(names, str) else list(names)
        if missing := [name for name in names if name not in frame.columns]:
            raise HclError(f'The DataFrame has no column {listing(missing)}. It has {listing(frame.columns, 12)}.')
        return frame[names]

    def optional(key: str, usual: str) -> list[str] | None:
        name = reading.get(key, usual if usual in frame.columns else 'none')
        if name == 'none':
            return None
        return [' '.join(_names(cell)) for cell in columns(name).iloc[:, 0]]

    inputs: Any = None
    if reading.get('feature_columns'):
        inputs = columns(reading['feature_columns'])
    elif name := input_column(frame, reading):
        inputs = [_under(files, cell) for cell in columns(name).iloc[:, 0]]
    label_names = reading.get('label_columns') or [name for name in _LABEL_COLUMNS if name in frame.columns]
    labels: Any = None
    if reading.get('class_columns'):
        labels = columns(reading['class_columns'])
    elif reading.get('level_columns'):
        rows = columns(reading['level_columns']).itertuples(index=False)
        labels = ['/'.join(name for cell in row for name in _names(cell)) for row in rows]
    elif label_names:
        labels = [
            [name for cell in row for name in _names(cell)] for row in columns(label_names).itertuples(index=False)
        ]
    if inputs is None or labels is None:
        raise HclError(
            f"The DataFrame has the columns {listing(frame.columns, 12)}. Call two of them 'input' and 'label', or "
            "name them, as in reading={'file_column': 'photo', 'label_columns': ['species']}."
        )
    annotations = read_pairs(inputs, labels, known, scratch)
    if groups := optional('group', 'group'):
        annotations.groups = [group or None for group in groups]
    if splits := optional('split_column', 'split'):
        annotations.splits = [split_named(name) or '' for name in splits]
    return annotations


def read_pairs(inputs: Any, labels: Any, known: Collection[str], scratch: Path) -> Annotations:
    """Inputs beside their labels.

    Args:
        inputs: Paths, PIL images or uint8 image arrays; or feature rows, as an array or a DataFrame.
        labels: For each input a name, a list of names, or None where it is unlabelled. Or a 0/1 matrix or DataFrame.
        known: The taxonomy's names. Without any, labels such as ``animal/dog`` are the taxonomy.
        scratch: A folder in which images from memory are saved, so that all later steps can take files.
    """
    classes, names, unknown = _label_lists(labels)
    features = None
    files = None
    if _are_rows(inputs):
        features = (
            sparse.csr_array(inputs, dtype=np.float32) if sparse.issparse(inputs) else np.array(inputs, np.float32)
        )
    else:
        files = save_images(inputs, scratch)
    count = len(files) if files is not None else inputs.shape[0]
    if count != len(names):
        raise HclError(f'There are {count} inputs and {len(names)} labels. Give a label, or None, for each input.')
    ids = list(map(str, range(count)))
    if files is not None and len(set(files)) == count and not any(Path(file).parent == scratch for file in files):
        ids = files
    taxonomy = None
    used = dict.fromkeys(name for row in names for name in row)
    if not known and any('/' in name for name in used):
        taxonomy = Taxonomy('the labels')
        for name in sorted(used):
            taxonomy.add_path(name.split('/'))
    feature_names = tuple(map(str, inputs.columns)) if is_frame(inputs) else None
    return Annotations('The data', ids, names, classes, taxonomy, None, features, feature_names, files, unknown)


def save_images(inputs: Iterable[Any], scratch: Path) -> list[str]:
    """A file for each input.

    Args:
        inputs: Paths, which stay as they are; or PIL images and uint8 arrays, which are saved.
        scratch: The folder to save them in.
    """
    files = []
    for position, item in enumerate(inputs):
        if isinstance(item, str | os.PathLike):
            files.append(str(locate(os.fspath(item))))
            continue
        name = f'Input {position}'
        if not isinstance(item, Image.Image):
            pixels = array_as_rgb(np.asarray(item), name)
        elif item.mode.startswith('I;16'):  # the encoder scales it
            pixels = np.asarray(upright(item, name)).astype(np.uint16)
        else:
            pixels = as_rgb(item, name)
        file = scratch / f'{os.urandom(8).hex()}.png'
        Image.fromarray(pixels).save(file, compress_level=1)
        files.append(str(file))
    return files


def _are_rows(inputs: Any) -> bool:
    return sparse.issparse(inputs) or getattr(inputs, 'ndim', 0) == 2


def _label_lists(labels: Any) -> tuple[tuple[str, ...] | None, list[list[str]], list[list[str]] | None]:
    """The class order if the labels state one, each sample's names, and each sample's unknown classes."""
    if getattr(labels, 'ndim', 1) != 2:
        cells = labels.tolist() if hasattr(labels, 'tolist') else labels
        return None, [_names(cell) for cell in cells], None
    marks = np.asarray(labels.toarray() if sparse.issparse(labels) else labels, float)
    if not np.isin(marks[~np.isnan(marks)], (0, 1)).all():
        raise HclError('A matrix of labels must hold 0, 1, or NaN for unknown. Or give a name for each input.')
    classes = tuple(map(str, labels.columns if is_frame(labels) else range(marks.shape[1])))
    return classes, marked_names(marks == 1, classes), marked_names(np.isnan(marks), classes)


def _names(cell: Any) -> list[str]:
    import pandas

    if isinstance(cell, list | tuple | set | np.ndarray):
        return [name for item in cell for name in _names(item)]
    if pandas.isna(cell):
        return []
    if isinstance(cell, float) and cell.is_integer():  # pandas makes floats of whole numbers beside a blank
        cell = int(cell)
    return [str(cell).strip()] if str(cell).strip() else []


def _under(folder: str | Path | None, cell: Any) -> Any:
    if folder is None or not isinstance(cell, str | os.PathLike):
        return cell
    return locate(folder) / cell
