"""ARFF files in Clus's dialect, dense or sparse."""

import math
import re
from contextlib import suppress
from dataclasses import replace
from itertools import accumulate, takewhile
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from hcl_mm.errors import HclError, listing, quote, warn
from hcl_mm.formats.annotated import Annotations
from hcl_mm.formats.taxonomy.taxonomy import Taxonomy
from hcl_mm.io.paths import existing_file
from hcl_mm.io.text import read_text

_FLOAT32_MAX = float(np.finfo(np.float32).max)
_QUOTED = r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*\""""
_ATTRIBUTE = re.compile(rf'@attribute\s+({_QUOTED}|[^\s{{]+)\s*(.*)', re.IGNORECASE)
_VALUE = re.compile(rf'((?:{_QUOTED}|[^,])*),')
# What stands before a comment. A percent sign within a name starts none.
_CODE = re.compile(rf'(?i:\s*@attribute\s+(?:{_QUOTED}|[^\s{{]+))?(?:{_QUOTED}|[^%])*')
_KINDS = dict(numeric='numeric', real='numeric', integer='numeric', string='text', key='text', date='text')
Rows = list[tuple[int, str]]  # each one's line, and its text


class _Attribute(NamedTuple):
    name: str
    kind: str  # numeric, nominal, hierarchical or text
    values: tuple[str, ...]
    line: int


def read_arff_taxonomy(path: str | Path) -> Taxonomy:
    """The hierarchy that the header declares."""
    path = existing_file(path)
    _, label, _ = _parse(path, None)
    if label is None:
        raise HclError(f'{path}: declares no hierarchy. Add a line such as "@attribute class hierarchical a,a/b".')
    return _taxonomy_of(label, path)


def read_arff(path: str | Path, target: str | None = None) -> Annotations:
    """Features and labels. A nominal attribute becomes a column a value, ``?`` becomes NaN, and sparse stays sparse.

    Args:
        path: The file, gzipped or not.
        target: The hierarchical attribute with the labels, if there are several. The others are not features.
    """
    path = existing_file(path)
    attributes, label, rows = _parse(path, target)
    if unused := [attribute.name for attribute in attributes if attribute.kind == 'text']:
        warn(f'{path}: the text attributes {listing(unused)} are not used as features.')
    if not rows:
        raise HclError(f'{path}: has no rows. Add them below @data.')
    features, cells = _plain_numbers(rows, attributes, label) or _any_rows(rows, attributes, label, path)
    labels = [[] if cell in ('', '?') else [part.strip() for part in cell.split('@')] for cell in cells]
    samples = Annotations(str(path), list(map(str, range(len(rows)))), labels, lines=[line for line, _ in rows])
    names = tuple(name for attribute in attributes for name in _feature_names(attribute))
    taxonomy = _taxonomy_of(label, path) if label else None
    samples.is_labelled = [label is not None and cell != '?' for cell in cells]
    return replace(samples, taxonomy=taxonomy, features=features, feature_names=names, kind='features', format='arff')


def _parse(path: Path, target: str | None) -> tuple[list[_Attribute], _Attribute | None, Rows]:
    """The attributes; the one with the labels, which is the last hierarchical one, as in Clus; and the rows."""
    texts = (_CODE.findall(line)[0] if '%' in line else line for line in read_text(path).split('\n'))
    lines = ((number, text.strip()) for number, text in enumerate(texts, 1) if text.strip())
    attributes = []
    for number, line in takewhile(lambda entry: entry[1].lower() != '@data', lines):
        if match := _ATTRIBUTE.fullmatch(line):
            attributes.append(_attribute(_unquote(match[1]), match[2], number, path))
        elif not line.lower().startswith('@relation'):
            raise HclError(f'{path}, line {number}: {quote(line)} is not @relation, @attribute or @data. Mend it.')
    if not attributes:
        raise HclError(f'{path}: declares no attribute. Check that it is an ARFF file.')
    targets = {attribute.name: attribute for attribute in attributes if attribute.kind == 'hierarchical'}
    if target is not None and target not in targets:
        raise HclError(f'{path}: has no hierarchical attribute {quote(target)}. Choose among: {listing(targets)}.')
    if target is None and len(targets) > 1:
        warn(f'{path}: {listing(targets)} are all hierarchical. The last gives the labels; target= chooses another.')
    return attributes, targets.get(target or next(reversed(targets), '')), list(lines)


def _attribute(name: str, declared: str, line: int, path: Path) -> _Attribute:
    word = declared.split(None, 1)[0].lower() if declared else ''
    if declared.startswith('{') and declared.endswith('}'):
        return _Attribute(name, 'nominal', tuple(dict.fromkeys(map(_unquote, _split_values(declared[1:-1])))), line)
    if word in _KINDS:
        return _Attribute(name, _KINDS[word], (), line)
    if word != 'hierarchical':
        hint = 'Use numeric, {a,b}, string or hierarchical.'
        raise HclError(f'{path}, line {line}: {quote(name)} has the unknown type {quote(declared)}. {hint}')
    if values := tuple(filter(None, map(_unquote, _split_values(declared[len(word) :])))):
        return _Attribute(name, word, values, line)
    raise HclError(f'{path}, line {line}: {quote(name)} lists no class. Add them after "hierarchical".')


def _feature_names(attribute: _Attribute) -> list[str]:
    if attribute.kind == 'nominal':
        return [f'{attribute.name}={value}' for value in attribute.values]
    return [attribute.name] if attribute.kind == 'numeric' else []


def _plain_numbers(rows: Rows, attributes: list[_Attribute], label: _Attribute | None) -> tuple[Any, list[str]] | None:
    """The usual file, numbers and then the labels, in numpy's far faster parser."""
    parts = [row.rpartition(',') for _, row in rows]
    kinds = {attribute.kind for attribute in attributes[:-1]}
    if attributes[-1] is label and kinds == {'numeric'} and all(numbers for numbers, _, _ in parts):
        with suppress(ValueError):
            texts = [numbers.replace('?', 'nan') for numbers, _, _ in parts]
            features = np.loadtxt(texts, delimiter=',', dtype=np.float32, comments=None, ndmin=2)
            if features.shape == (len(rows), len(attributes) - 1) and not np.isinf(features).any():
                return features, [_unquote(cell) for _, _, cell in parts]
    return None


def _any_rows(rows: Rows, attributes: list[_Attribute], label: _Attribute | None, path: Path) -> tuple[Any, list[str]]:
    """The features, which are sparse if a row is, and the cells of the labels."""
    offsets = [0, *accumulate(len(_feature_names(attribute)) for attribute in attributes)]
    sparse_rows = _sparse_rows([row for row in rows if row[1][0] == '{'], attributes, label, path)
    columns: list[int] = []
    values: list[float] = []
    starts = [0]
    cells = [''] * len(rows)
    for row, (line, text) in enumerate(rows):
        place = f'{path}, line {line}'
        texts = sparse_rows[line] if line in sparse_rows else dict(enumerate(_split_values(text)))
        if line not in sparse_rows and len(texts) != len(attributes):
            raise HclError(f'{place}: has {len(texts)} values for {len(attributes)} attributes. Write ? if missing.')
        for index, cell in texts.items():
            if attributes[index] is label:
                cells[row] = _unquote(cell)
            for column, value in _features(attributes[index], _unquote(cell), place):
                columns.append(offsets[index] + column)
                values.append(value)
        starts.append(len(columns))
    features = sparse.csr_array((values, columns, starts), shape=(len(rows), offsets[-1]), dtype=np.float32)
    return features.sorted_indices() if sparse_rows else features.toarray(), cells


def _sparse_rows(rows: Rows, attributes: list[_Attribute], label: _Attribute | None, path: Path) -> dict[int, dict]:
    """Each line's values by their attribute's position. An omitted nominal attribute has its first value."""
    parsed = {}
    for line, text in rows:
        pairs = [entry.split(None, 1) for entry in _split_values(text[1:-1]) if entry.strip()]
        if text[-1] != '}' or not all(len(pair) == 2 and pair[0].isdecimal() and len(pair[0]) < 12 for pair in pairs):
            raise HclError(f'{path}, line {line}: is not a whole sparse row. Write {{index value, ...}}.')
        parsed[line] = [(int(index), value) for index, value in pairs]
    # Clus counts from 1 and Weka from 0. A file shows which by using index 0, or by where its labels stand.
    count = len(attributes)
    used = {index for pairs in parsed.values() for index, _ in pairs}
    before_last = {_unquote(value) for pairs in parsed.values() for index, value in pairs if index == count - 1}
    are_labels = all('@' in value or '/' in value for value in before_last.difference(attributes[-1].values))
    first = 0 if 0 in used or label is attributes[-1] and max(used, default=0) == count - 1 and are_labels else 1
    omitted = {index: attribute.values[0] for index, attribute in enumerate(attributes) if attribute.kind == 'nominal'}
    for line, entries in parsed.items():
        if len(dict(entries)) < len(entries) or max(dict(entries), default=0) >= count + first:
            hint = f'Use each up to {count + first - 1} once.'
            raise HclError(f'{path}, line {line}: an index repeats or is too large. {hint}')
    return {line: omitted | {index - first: value for index, value in pairs} for line, pairs in parsed.items()}


def _features(attribute: _Attribute, text: str, place: str) -> list[tuple[int, float]]:
    """What a cell gives, by position among its attribute's features."""
    if attribute.kind == 'numeric':
        with suppress(ValueError):
            value = math.nan if text == '?' else float(text)
            if math.isnan(value) or abs(value) <= _FLOAT32_MAX:
                return [(0, value)]
        raise HclError(f'{place}: {quote(attribute.name)} is {quote(text)}. Write a finite number, or ?.')
    if attribute.kind != 'nominal':
        return []
    if text in attribute.values:
        return [(attribute.values.index(text), 1.0)]
    if text == '?':
        return [(column, math.nan) for column in range(len(attribute.values))]
    hint = f'Use one of {listing(attribute.values)}, or declare it.'
    raise HclError(f'{place}: {quote(text)} is not a value of {quote(attribute.name)}. {hint}')


def _unquote(text: str) -> str:
    """A value without the spaces and quotation marks around it."""
    text = text.strip()
    if len(text) > 1 and text[0] == text[-1] and text[0] in '\'"':
        return re.sub(r'\\(.)', r'\1', text[1:-1])
    return text


def _split_values(text: str) -> list[str]:
    """Split at the commas that are outside quotation marks."""
    return _VALUE.findall(f'{text},') if '"' in text or "'" in text else text.split(',')


def _taxonomy_of(attribute: _Attribute, path: Path) -> Taxonomy:
    """A DAG if the entries are ``parent/child`` edges under one root, and else a tree of paths."""
    entries = [[part.strip() for part in value.split('/')] for value in attribute.values]
    if all(len(entry) == 2 for entry in entries):
        parents, children = ({entry[side] for entry in entries} for side in (0, 1))
        tops = parents - children
        if len(tops) == 1 and (tops == {'root'} or parents & children) and all(a != b for a, b in entries):
            return Taxonomy.from_edges(((parent, child) for parent, child in entries), str(path))
    taxonomy = Taxonomy(str(path))
    for entry in entries:
        taxonomy.add_path(entry, f'{path}, line {attribute.line}')
    return taxonomy
