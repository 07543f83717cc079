"""Predictions from any framework: a table with a column a class, or an .npz file."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from hcl_mm.errors import HclError, listing, quote
from hcl_mm.formats.annotated import Annotations
from hcl_mm.formats.annotations.layout import Layout
from hcl_mm.formats.annotations.opening import without_total
from hcl_mm.formats.annotations.tables import read_labels
from hcl_mm.formats.features.npz import read_arrays, samples_of, write_arrays
from hcl_mm.formats.headers import ID_KEYS
from hcl_mm.formats.options import NONE
from hcl_mm.formats.taxonomy.taxonomy import Taxonomy
from hcl_mm.io.atomic import write_csv
from hcl_mm.io.numbers import is_number
from hcl_mm.io.paths import suffix_of
from hcl_mm.io.table_files import read_table


@dataclass(frozen=True)
class Scores:
    """``values`` is ``(ids, classes)``. The ``activation`` and the ``taxonomy`` are the file's, if it has them."""

    source: str
    ids: list[str]
    classes: tuple[str, ...]
    values: np.ndarray
    activation: str | None = None
    taxonomy: Taxonomy | None = None


def read_scores(path: str | Path) -> Scores:
    """Read a table with an ``id`` column, or an .npz file with ``scores``, ``classes`` and ``ids``."""
    if suffix_of(path) in ('.pkl', '.pickle', '.pth', '.pt'):
        raise HclError(f'{path}: is a pickle, which could run code. Write scores with --out scores.npz or scores.csv.')
    if suffix_of(path) == '.npz':
        return _read_arrays(path)
    table = without_total(read_table(path)).with_header(ID_KEYS)
    index = table.saved_index()
    id_column = table.column(ID_KEYS)
    if id_column is None:  # the first text, or else the index that pandas saved
        first = min(len(index), len(table.header) - 1)
        is_text = not table.header[first] and not index or not any(map(is_number, table.columns[first][:200]))
        id_column = first if is_text else next(iter(index), None)
    if id_column is None:
        raise HclError(f'{path}: has no id column, only {listing(table.header)}. Head the samples\' names "id".')
    columns = [column for column in range(len(table.header)) if column != id_column and column not in index]
    if not columns or not all(table.header[column] for column in columns):
        raise HclError(f'{path}: a column has no header. Name each after its class, and quote decimal commas.')
    ids = list(table.columns[id_column])
    if len(set(ids)) < len(ids) and not is_number(table.columns[columns[0]][0]):
        raise HclError(f'{path}: has several rows a sample. Give each sample one row, and each class a column.')
    Annotations(str(path), ids, [], lines=table.lines)  # checks the ids
    values = table.numbers(columns, 'Keep only the ids and a column a class, of plain numbers such as 0.25.')
    return Scores(str(path), ids, tuple(table.header[column] for column in columns), values)


def read_truth(path: str | Path, layout: Layout, known: Collection[str] = ()) -> Annotations:
    """Read a label table, or an .npz file with ``labels``.

    Args:
        known: Names that are never split.
    """
    if suffix_of(path) != '.npz':
        return read_labels(path, replace(layout, split_column=NONE), known)
    layout.allow([], path, 'arrays')
    arrays = read_arrays(path)
    labels = arrays.get('labels')
    return samples_of(arrays, len(labels) if labels is not None and labels.ndim else 0, str(path))


def write_scores(
    path: str | Path, scores: Scores, truth: np.ndarray, truth_classes: Sequence[str], hierarchy: dict[str, Any] | None
) -> None:
    """Write a table of the scores, or for an .npz path also the truth, the hierarchy and the activation.

    Args:
        scores: The predictions.
        truth: ``(ids, truth_classes)`` marks.
        truth_classes: The names of its columns.
        hierarchy: From ``Hierarchy.to_dict()``.
    """
    if suffix_of(path) != '.npz':
        rows = ((name, *row) for name, row in zip(scores.ids, scores.values.tolist()))
        write_csv(path, [('id', *scores.classes), *rows])
        return
    arrays = dict(ids=scores.ids, classes=scores.classes, scores=scores.values, activation=scores.activation)
    write_arrays(path, 'predictions', hierarchy, **arrays, labels=truth, label_classes=truth_classes)


def _read_arrays(path: str | Path) -> Scores:
    arrays = read_arrays(path)
    values = arrays.get('scores')
    names = arrays.get('classes')
    if values is None or names is None or values.dtype.kind not in 'fiub' or values.shape[1:] != (names.size,):
        raise HclError(f'{path}: needs "scores", and "classes" to name their columns. It has {listing(arrays)}.')
    samples = samples_of(arrays | {'label_classes': names}, len(values), str(path), labelled=False)
    classes = samples.classes or ()
    for row, column in np.argwhere(~np.isfinite(values))[:1]:
        raise HclError(f'{samples.place(row)}: the score of {quote(classes[column])} is not finite. Mend the model.')
    activation = str(arrays['activation']) if 'activation' in arrays else None
    return Scores(str(path), samples.ids, classes, values, activation, samples.taxonomy)
