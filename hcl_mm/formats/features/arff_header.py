"""The header of an ARFF file in Clus's dialect."""

import re
from dataclasses import dataclass
from pathlib import Path

from hcl_mm.errors import HclError, listing, quote, warn
from hcl_mm.formats.taxonomy.taxonomy import Taxonomy

_QUOTED = r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*\""""
_ATTRIBUTE = re.compile(rf'@attribute\s+({_QUOTED}|[^\s{{]+)\s*(.*)', re.IGNORECASE)
_VALUE = re.compile(rf'(?:{_QUOTED}|[^,])*')
_CODE = re.compile(rf'(?:{_QUOTED}|[^%])*')


@dataclass(frozen=True)
class Attribute:
    """A column: ``kind`` is numeric, nominal, hierarchical or text, and ``values`` is what the header lists."""

    name: str
    kind: str
    values: tuple[str, ...]
    line: int


def unquote(text: str) -> str:
    """A value without the spaces and quotation marks around it.

    Args:
        text: As it is written.
    """
    text = text.strip()
    if len(text) > 1 and text[0] == text[-1] and text[0] in '\'"':
        return re.sub(r'\\(.)', r'\1', text[1:-1])
    return text


def split_values(text: str) -> list[str]:
    """Split at the commas that are outside quotation marks.

    Args:
        text: A row, or a list of values.
    """
    if '"' not in text and "'" not in text:
        return text.split(',')
    values = []
    start = 0
    while start <= len(text):
        match = _VALUE.match(text, start)
        assert match is not None  # it may be empty
        values.append(match[0])
        start = match.end() + 1
    return values


def code_of(line: str) -> str:
    """A line without its comment.

    Args:
        line: Of the file.
    """
    match = _CODE.match(line) if '%' in line else None
    return (match[0] if match else line).strip()


def parse_header(lines: list[str], path: Path) -> tuple[list[Attribute], int]:
    """The attributes, and the index of the first line after ``@data``.

    Args:
        lines: The file's.
        path: The file, for messages.
    """
    attributes = []
    for number, raw in enumerate(lines, 1):
        line = code_of(raw)
        if line.lower() == '@data':
            break
        if match := _ATTRIBUTE.fullmatch(line):
            attributes.append(_attribute(unquote(match[1]), match[2], number, path))
        elif line and not line.lower().startswith('@relation'):
            raise HclError(f'{path}, line {number}: {quote(line)} is not @relation, @attribute or @data. Mend it.')
    if not attributes:
        raise HclError(f'{path}: declares no attribute. Check that it is an ARFF file.')
    return attributes, number


def find_target(attributes: list[Attribute], target: str | None, path: Path) -> Attribute | None:
    """The hierarchical attribute that holds the labels: the named one, or else the last, as in Clus.

    Args:
        attributes: The header's.
        target: The name that the user gave.
        path: The file, for messages.
    """
    candidates = [attribute for attribute in attributes if attribute.kind == 'hierarchical']
    names = [attribute.name for attribute in candidates]
    if target is not None:
        if target not in names:
            raise HclError(f'{path}: has no hierarchical attribute {quote(target)}. Choose among: {listing(names)}.')
        return candidates[names.index(target)]
    if len(candidates) > 1:
        warn(f'{path}: {listing(names)} are all hierarchical. The last gives the labels; target= chooses another.')
    return candidates[-1] if candidates else None


def taxonomy_of(attribute: Attribute, path: Path) -> Taxonomy:
    """A DAG if the entries are ``parent/child`` edges under one root, and else a tree of paths.

    Args:
        attribute: A hierarchical one.
        path: The file, for messages.
    """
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


def _attribute(name: str, declared: str, line: int, path: Path) -> Attribute:
    word = declared.split(None, 1)[0].lower() if declared else ''
    if declared.startswith('{') and declared.endswith('}'):
        return Attribute(name, 'nominal', tuple(dict.fromkeys(map(unquote, split_values(declared[1:-1])))), line)
    if word in ('numeric', 'real', 'integer'):
        return Attribute(name, 'numeric', (), line)
    if word in ('string', 'key', 'date'):
        return Attribute(name, 'text', (), line)
    if word == 'hierarchical':
        values = tuple(filter(None, map(unquote, split_values(declared[len(word) :]))))
        if not values:
            raise HclError(f'{path}, line {line}: {quote(name)} lists no class. Add them after "hierarchical".')
        return Attribute(name, 'hierarchical', values, line)
    hint = 'Use numeric, {a,b}, string or hierarchical.'
    raise HclError(f'{path}, line {line}: {quote(name)} has the unknown type {quote(declared)}. {hint}')
