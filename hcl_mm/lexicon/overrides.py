"""Files that fix the WordNet sense of some classes."""

import re
from collections.abc import Iterator
from pathlib import Path

import yaml

from hcl_mm.errors import HclError, quote
from hcl_mm.io.paths import suffix_of
from hcl_mm.io.table_files import read_table
from hcl_mm.io.text import read_json, read_yaml_nodes

_SYNSET = re.compile(r'n\d{8}|\S+\.[nvasr]\.\d+', re.IGNORECASE)
_NAME_KEYS = ('name', 'classname', 'class', 'label', 'word')
_SYNSET_KEYS = ('synset', 'sense', 'wnid', 'id')
_MAPPING = 'must map each class name to a synset, such as {"seal": "seal.n.09"}.'


def read_overrides(path: str | Path) -> dict[str, str]:
    """Synset names or ids by class name.

    Args:
        path: A table, lines of ``NAME=SYNSET``, or a JSON or YAML mapping.
    """
    reader = {'.json': _json_pairs, '.yaml': _yaml_pairs, '.yml': _yaml_pairs}.get(suffix_of(path), _table_pairs)
    overrides: dict[str, str] = {}
    for place, raw_name, raw_synset in reader(path):
        name = raw_name.strip()
        synset = raw_synset.strip().lower()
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
    name_column = 0
    synset_column = 1
    header = table.find_row(_SYNSET_KEYS, least=2)
    if header is not None and not any(map(_SYNSET.fullmatch, table.rows[header])):
        table = table.below(header)
        synset_column = table.column(_SYNSET_KEYS) or 0
        named_column = table.column(_NAME_KEYS)
        if named_column is not None:
            name_column = named_column
        elif synset_column == 0:
            name_column = 1
    for index, row in enumerate(table.rows):
        synset = row[synset_column] if synset_column < len(row) else ''
        if not row[0].startswith('#') or _SYNSET.fullmatch(synset):
            yield table.place(index), row[name_column], synset
