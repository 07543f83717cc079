"""Files that fix the WordNet sense of some classes."""

import re
from collections.abc import Iterator
from pathlib import Path

import yaml

from hcl_mm.errors import HclError, quote
from hcl_mm.io.paths import suffix_of
from hcl_mm.io.tables import read_table
from hcl_mm.io.text import read_json, read_yaml_nodes

_SYNSET = re.compile(r'n\d{8}|\S+\.[nvasr]\.\d+', re.IGNORECASE)
_NAME_KEYS = ('name', 'classname', 'class', 'label', 'word')
_SYNSET_KEYS = ('synset', 'sense', 'wnid', 'id')
_MAPPING = 'must map each class name to a synset, such as {"seal": "seal.n.09"}.'


def read_overrides(path: str | Path) -> dict[str, str]:
    """Synset names or ids by class name: from a table, lines of ``NAME=SYNSET``, or a JSON or YAML mapping."""
    reader = {'.json': _json_pairs, '.yaml': _yaml_pairs, '.yml': _yaml_pairs}.get(suffix_of(path), _table_pairs)
    overrides: dict[str, str] = {}
    for place, *pair in reader(path):
        name, synset = pair[0].strip(), pair[1].strip().lower()
        if not name or not _SYNSET.fullmatch(synset):
            raise HclError(
                f'{place}: needs a class name and then a synset, such as seal,seal.n.09, '
                f'but has {quote(name)} and {quote(synset)}.'
            )
        if overrides.setdefault(name, synset) != synset:
            raise HclError(f'{place}: {quote(name)} has a second, different synset. Keep one.')
    return overrides


def _json_pairs(path: str | Path) -> Iterator[tuple[str, str, str]]:
    pairs = read_json(path, object_pairs_hook=tuple)  # a dict would hide a repeated name
    if not isinstance(pairs, tuple) or not all(isinstance(synset, str) for _, synset in pairs):
        raise HclError(f'{path}: {_MAPPING}')
    return ((str(path), name, synset) for name, synset in pairs)


def _yaml_pairs(path: str | Path) -> Iterator[tuple[str, str, str]]:
    root = read_yaml_nodes(path)
    if not isinstance(root, yaml.MappingNode):
        raise HclError(f'{path}: {_MAPPING}')
    for name, synset in root.value:
        place = f'{path}, line {name.start_mark.line + 1}'
        if not isinstance(name, yaml.ScalarNode) or not isinstance(synset, yaml.ScalarNode):
            raise HclError(f'{place}: {_MAPPING}')
        yield place, name.value, synset.value


def _table_pairs(path: str | Path) -> Iterator[tuple[str, str, str]]:
    table = read_table(path, split=False)
    lines = [(index, row[0].rpartition('=')) for index, row in enumerate(table.rows) if not row[0].startswith('#')]
    if any(equals and _SYNSET.fullmatch(synset.strip()) for _, (_, equals, synset) in lines):
        yield from ((table.place(index), name, synset) for index, (name, _, synset) in lines)
        return
    table = read_table(path)
    names, synsets = 0, 1
    header = table.find_row(_SYNSET_KEYS, least=2)
    if header is not None and not any(map(_SYNSET.fullmatch, table.rows[header])):
        table = table.below(header)
        synsets = table.column(_SYNSET_KEYS) or 0
        named = table.column(_NAME_KEYS)
        names = int(synsets == 0) if named is None else named
    for index, row in enumerate(table.rows):
        synset = row[synsets] if synsets < len(row) else ''
        if not row[0].startswith('#') or _SYNSET.fullmatch(synset):
            yield table.place(index), row[names], synset
