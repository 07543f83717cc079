"""The rows of an ARFF file in Clus's dialect, dense or sparse."""

import math
from dataclasses import replace
from pathlib import Path

import numpy as np
from scipy import sparse

from hcl_mm.errors import HclError, listing, quote, warn
from hcl_mm.formats.annotated import Annotations
from hcl_mm.formats.features import arff_header
from hcl_mm.formats.features.arff_header import Attribute, code_of, find_target, parse_header, split_values, unquote
from hcl_mm.formats.taxonomy.taxonomy import Taxonomy
from hcl_mm.io.paths import existing_file
from hcl_mm.io.text import read_text

_FLOAT32_MAX = float(np.finfo(np.float32).max)


def read_arff_taxonomy(path: str | Path) -> Taxonomy:
    """The hierarchy that the header declares.

    Args:
        path: The file.
    """
    path = existing_file(path)
    target = find_target(parse_header(read_text(path).split('\n'), path)[0], None, path)
    if target is None:
        raise HclError(f'{path}: declares no hierarchy. Add a line such as "@attribute class hierarchical a,a/b".')
    return arff_header.taxonomy_of(target, path)


def read_arff(path: str | Path, target: str | None = None) -> Annotations:
    """Features and labels. A nominal attribute becomes a column a value, ``?`` becomes NaN, and sparse stays sparse.

    Args:
        path: The file, gzipped or not.
        target: The hierarchical attribute with the labels, if there are several. The others are not features.
    """
    path = existing_file(path)
    lines = read_text(path).split('\n')
    attributes, start = parse_header(lines, path)
    label = find_target(attributes, target, path)
    if unused := [attribute.name for attribute in attributes if attribute.kind == 'text']:
        warn(f'{path}: the text attributes {listing(unused)} are not used as features.')
    numbered = [(number, row) for number, line in enumerate(lines[start:], start + 1) if (row := code_of(line))]
    if not numbered:
        raise HclError(f'{path}: has no rows. Add them below @data.')
    reader = _Rows(path, attributes, label)
    if any(row[0] == '{' for _, row in numbered):
        features, cells = reader.read_sparse(numbered)
    else:
        features, cells = reader.plain_numbers(numbered) or reader.read_dense(numbered)
    labels = [[] if cell in ('', '?') else [part.strip() for part in cell.split('@')] for cell in cells]
    taxonomy = arff_header.taxonomy_of(label, path) if label else None
    samples = Annotations(str(path), list(map(str, range(len(cells)))), labels, None, taxonomy)
    return replace(samples, lines=[number for number, _ in numbered], features=features, feature_names=(*reader.names,))


class _Rows:
    """Turns rows into features and label cells."""

    def __init__(self, path: Path, attributes: list[Attribute], label: Attribute | None) -> None:
        self.path = path
        self.attributes = attributes
        self.label = label
        self.names: list[str] = []
        self.offsets: list[int] = []
        for attribute in attributes:
            self.offsets.append(len(self.names))
            if attribute.kind == 'numeric':
                self.names.append(attribute.name)
            elif attribute.kind == 'nominal':
                self.names += [f'{attribute.name}={value}' for value in attribute.values]

    def plain_numbers(self, rows: list[tuple[int, str]]) -> tuple[np.ndarray, list[str]] | None:
        """The usual file, numbers and then the labels, in numpy's parser. None leaves it to :meth:`read_dense`."""
        *numeric, last = self.attributes
        if last is not self.label or not numeric or any(attribute.kind != 'numeric' for attribute in numeric):
            return None
        parts = [row.rpartition(',') for _, row in rows]
        if not all(part[0] for part in parts):
            return None
        texts = [part[0].replace('?', 'nan') for part in parts]
        try:
            features = np.loadtxt(texts, delimiter=',', dtype=np.float32, comments=None, ndmin=2)
        except ValueError:
            return None
        if features.shape != (len(rows), len(numeric)) or np.isinf(features).any():
            return None
        return features, [unquote(part[2]) for part in parts]

    def read_dense(self, rows: list[tuple[int, str]]) -> tuple[np.ndarray, list[str]]:
        features, cells = self._collect([(number, self._dense_pairs(number, row)) for number, row in rows])
        return features.toarray(), cells

    def read_sparse(self, rows: list[tuple[int, str]]) -> tuple[sparse.csr_array, list[str]]:
        parsed = {number: self._sparse_pairs(number, row) for number, row in rows if row[0] == '{'}
        # Clus counts from 1 and Weka from 0. A file shows which by using index 0, or by where its labels stand.
        used = {index for pairs in parsed.values() for index, _ in pairs}
        count = len(self.attributes)
        from_zero = 0 in used or (self.label is self.attributes[-1] and count not in used and self._has_labels(parsed))
        collected = []
        for number, row in rows:
            if number not in parsed:
                collected.append((number, self._dense_pairs(number, row)))
                continue
            pairs = {index - (not from_zero): value for index, value in parsed[number]}
            if len(pairs) < len(parsed[number]) or max(pairs, default=0) >= count:
                raise self._error(number, f'an index repeats or is too large. Use each up to {count - from_zero} once.')
            collected.append((number, list(pairs.items())))
        nominal = [(i, a.values[0]) for i, a in enumerate(self.attributes) if a.kind == 'nominal']
        for _, row_pairs in collected if nominal else []:  # an omitted nominal attribute has its first value
            present = {index for index, _ in row_pairs}
            row_pairs += [pair for pair in nominal if pair[0] not in present]
        return self._collect(collected)

    def _error(self, number: int, problem: str) -> HclError:
        return HclError(f'{self.path}, line {number}: {problem}')

    def _has_labels(self, parsed: dict[int, list[tuple[int, str]]]) -> bool:
        """Whether the index before the last holds class names, as it does when counting from 0."""
        known = set(self.attributes[-1].values)
        cells = [value for pairs in parsed.values() for index, value in pairs if index == len(self.attributes) - 1]
        return bool(cells) and all('@' in value or '/' in value or unquote(value) in known for value in cells)

    def _dense_pairs(self, number: int, row: str) -> list[tuple[int, str]]:
        values = split_values(row)
        if len(values) != len(self.attributes):
            problem = f'has {len(values)} values for {len(self.attributes)} attributes'
            raise self._error(number, f'{problem}. Write ? for a missing value.')
        return list(enumerate(values))

    def _sparse_pairs(self, number: int, row: str) -> list[tuple[int, str]]:
        pairs = [entry.split(None, 1) for entry in split_values(row[1:-1]) if entry.strip()]
        if row[-1] != '}' or not all(len(pair) == 2 and pair[0].isdecimal() and len(pair[0]) < 12 for pair in pairs):
            raise self._error(number, 'is not a whole sparse row. Write {index value, ...}.')
        return [(int(index), value) for index, value in pairs]

    def _collect(self, rows: list[tuple[int, list[tuple[int, str]]]]) -> tuple[sparse.csr_array, list[str]]:
        columns: list[int] = []
        values: list[float] = []
        starts = [0]
        cells = [''] * len(rows)
        for row, (number, pairs) in enumerate(rows):
            for index, raw in pairs:
                attribute = self.attributes[index]
                offset = self.offsets[index]
                text = unquote(raw)
                if attribute.kind == 'numeric':
                    columns.append(offset)
                    values.append(self._number(text, attribute, number))
                elif attribute is self.label:
                    cells[row] = text
                elif attribute.kind == 'nominal' and text in attribute.values:
                    columns.append(offset + attribute.values.index(text))
                    values.append(1.0)
                elif attribute.kind == 'nominal' and text == '?':
                    columns += range(offset, offset + len(attribute.values))
                    values += [math.nan] * len(attribute.values)
                elif attribute.kind == 'nominal':
                    problem = f'{quote(text)} is not a value of {quote(attribute.name)}'
                    raise self._error(number, f'{problem}. Use one of {listing(attribute.values)}, or declare it.')
            starts.append(len(columns))
        features = sparse.csr_array((values, columns, starts), shape=(len(rows), len(self.names)), dtype=np.float32)
        features.sort_indices()
        return features, cells

    def _number(self, text: str, attribute: Attribute, number: int) -> float:
        try:
            value = math.nan if text == '?' else float(text)
        except ValueError:
            value = math.inf
        if abs(value) > _FLOAT32_MAX:
            raise self._error(number, f'{quote(attribute.name)} is {quote(text)}. Write a finite number, or ?.')
        return value
