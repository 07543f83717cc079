"""Arrays in .npz files, which are never unpickled: labelled features, and predictions."""

import json
import zipfile
import zlib
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from scipy import sparse

from hcl_mm.errors import HclError, listing
from hcl_mm.formats.annotated import Annotations, marked_names
from hcl_mm.formats.annotations.cells import list_items, split_cells
from hcl_mm.formats.classes import check_unique
from hcl_mm.formats.taxonomy.taxonomy import Taxonomy
from hcl_mm.io import limits
from hcl_mm.io.atomic import atomic_path
from hcl_mm.io.paths import existing_file
from hcl_mm.io.stored import check_stamp, stamp

_KINDS = ('features', 'predictions')
_SPELLINGS = {'x': 'features', 'X': 'features', 'Y': 'labels', 'y': 'labels', 'id': 'ids'}


def read_arrays(path: str | Path) -> dict[str, np.ndarray]:
    """Every array of the file. ``X`` and ``y`` are also ``features`` and ``labels``."""
    path = existing_file(path)
    limits.check_zip(path, default_gb=64)
    try:
        with np.load(path, allow_pickle=False) as file:
            arrays = {name: np.asarray(file[name]) for name in file.files}
    except (ValueError, OSError, EOFError, MemoryError, zipfile.BadZipFile, zlib.error) as error:
        if 'pickle' in str(error):
            raise HclError(f'{path}: holds Python objects, which could run code. Save text with dtype=str.') from None
        raise HclError(f'{path}: is damaged ({error}). Save it again with numpy.savez.') from None
    kind = str(arrays.get('format', '')).removeprefix('hcl_mm/')
    if kind in _KINDS:
        check_stamp({name: arrays[name].tolist() for name in ('format', 'version') if name in arrays}, kind, path)
    return {name: arrays[short] for short, name in _SPELLINGS.items() if short in arrays} | arrays


def write_arrays(path: str | Path, kind: str, hierarchy: dict | None = None, **arrays: Any) -> None:
    """Write a versioned file atomically.

    Args:
        kind: ``'features'`` or ``'predictions'``.
        hierarchy: From ``Hierarchy.to_dict()``.
    """
    if hierarchy is not None:
        arrays['hierarchy'] = json.dumps(hierarchy)
    with atomic_path(path) as partial, open(partial, 'wb') as file:
        np.savez(file, **stamp(kind), **arrays)


def read_features(path: str | Path, labelled: bool = True, classes: tuple[str, ...] | None = None) -> Annotations:
    """Read ``features`` (or ``X``), with ``labels`` (or ``y``) and optionally ``classes``, ``ids`` and ``hierarchy``.

    Sparse features are the arrays ``data``, ``indices``, ``indptr`` and ``shape`` of a CSR matrix.

    Args:
        classes: They stand in for the file's where it has none.
    """
    arrays = ({'classes': np.array(classes)} if classes else {}) | read_arrays(path)
    features: Any = arrays.get('features')
    if features is None and {'data', 'indices', 'indptr', 'shape'} <= arrays.keys():
        try:
            features = sparse.csr_array((arrays['data'], arrays['indices'], arrays['indptr']), tuple(arrays['shape']))
            features.check_format(full_check=True)
        except (ValueError, TypeError) as error:
            raise HclError(f'{path}: its sparse arrays are not a CSR matrix ({error}). Save tocsr().') from None
    if features is None or features.ndim != 2 or features.dtype.kind not in 'fiub':
        raise HclError(f'{path}: needs numbers named "features", a row a sample, but has {listing(arrays)}.')
    features = features.astype(np.float32)
    if np.isinf(features.data if sparse.issparse(features) else features).any():
        raise HclError(f'{path}: "features" holds an infinite value. Use NaN for a missing one.')
    samples = samples_of(arrays, features.shape[0], str(path), labelled)
    return replace(samples, features=features, kind='features', format='npz')


def _texts(array: np.ndarray) -> list[str]:
    return [item.decode(errors='replace') if isinstance(item, bytes) else str(item) for item in array.ravel().tolist()]


def samples_of(arrays: dict[str, np.ndarray], count: int, source: str, labelled: bool = True) -> Annotations:
    """The ids, labels, classes and hierarchy among the arrays."""
    names = arrays.get('label_classes', arrays.get('classes'))
    classes = None if names is None else tuple(_texts(names))
    check_unique(classes or (), source)
    ids = _texts(arrays.get('ids', np.arange(count)))
    raw_labels = arrays.get('labels') if labelled else None
    if labelled and (raw_labels is None or raw_labels.ndim not in (1, 2)):
        raise HclError(f'{source}: needs "labels": names, indices or a 0/1 matrix. It has {listing(arrays)}.')
    if len(ids) != count or (raw_labels is not None and len(raw_labels) != count):
        raise HclError(f'{source}: "ids" and "labels" must each have {count} rows, one a sample.')
    labels: list[list[str]] = [[] for _ in ids]
    unknown: list[list[str]] | None = None
    is_labelled = [raw_labels is not None] * count
    if raw_labels is not None and raw_labels.ndim == 2:
        classes = classes or tuple(map(str, range(raw_labels.shape[1])))
        if raw_labels.shape[1] != len(classes) or not classes:
            problem = f'"labels" has {raw_labels.shape[1]} columns for {len(classes)} classes'
            raise HclError(f'{source}: {problem}. Give each a column.')
        for row, column in np.argwhere((raw_labels != 0) & (raw_labels != 1) & (raw_labels == raw_labels))[:1]:
            hint = 'A matrix holds 0, 1, or NaN for unknown. For one index a sample, make it one-dimensional.'
            raise HclError(f'{source}: labels[{row}, {column}] is {raw_labels[row, column]}. {hint}')
        labels = marked_names(raw_labels == 1, classes)
        unknown = marked_names(raw_labels != raw_labels, classes)
        is_labelled = (raw_labels == raw_labels).any(1).tolist()
    elif raw_labels is not None and raw_labels.dtype.kind in 'US':
        cells = _texts(raw_labels)
        is_labelled = list(map(bool, cells))
        separator = '|' if all(list_items(cell) is None for cell in set(cells)) else 'list'
        labels = list(map(split_cells(set(cells), separator, source, set(classes or ())).__getitem__, cells))
    elif raw_labels is not None:
        is_index = raw_labels.dtype.kind in 'iu' and (raw_labels >= 0).all()
        if not is_index or (classes and raw_labels.max(initial=0) >= len(classes)):
            raise HclError(f'{source}: "labels" must be whole numbers from 0 that index "classes". Or give the names.')
        labels = [[classes[index] if classes else str(index)] for index in raw_labels.tolist()]
    taxonomy = _taxonomy(arrays, source)
    unknown = unknown if any(unknown or ()) else None
    return Annotations(source, ids, labels, classes, taxonomy, unknown=unknown, is_labelled=is_labelled)


def _taxonomy(arrays: dict[str, np.ndarray], source: str) -> Taxonomy | None:
    if 'hierarchy' not in arrays:
        return None
    try:
        record = json.loads(str(arrays['hierarchy']))
        names = record['names']
        parent_names = ([names[parent] for parent in positions] for positions in record['parents'])
        parents = dict(zip(names, parent_names, strict=True))
        labels, ranks, aliases = (dict(zip(names, record.get(key, ()))) for key in ('labels', 'ranks', 'aliases'))
        return Taxonomy(source, parents, labels, ranks, aliases)
    except (ValueError, KeyError, TypeError, IndexError):
        raise HclError(f'{source}: "hierarchy" is not the JSON of Hierarchy.to_dict(). Leave it out.') from None
