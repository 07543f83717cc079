"""Decoding users' text files, however they were saved."""

import gzip
import io
import json
import unicodedata
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from itertools import islice
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import yaml

from hcl_mm.errors import HclError, quote
from hcl_mm.io import limits
from hcl_mm.io.paths import existing_file, suffix_of

_ENCODING: ContextVar[str | None] = ContextVar('encoding', default=None)
# With more candidates, a short Western file is often taken for another code page.
_ENCODINGS = ('ascii', 'utf-8', 'utf-8-sig', 'utf-16', 'utf-16-le', 'utf-16-be', 'utf-32', 'cp1252')


@contextmanager
def text_encoding(encoding: str | None) -> Iterator[None]:
    """Read users' text files in one encoding within the block.

    Args:
        encoding: Python's name for it. None changes nothing.
    """
    token = _ENCODING.set(encoding or _ENCODING.get())
    try:
        yield
    finally:
        _ENCODING.reset(token)


def read_text(path: str | Path, *, long_lines: bool = False) -> str:
    """A file's text, with ``\\n`` line ends and composed accents. The file may be gzipped.

    Args:
        long_lines: Lift the limit on a line's length, for JSON, which often is one line.
    """
    import chardet

    path = existing_file(path)
    content = _read_bytes(path, long_lines)
    encoding = _ENCODING.get()
    if encoding is None:
        encoding = chardet.detect(content, include_encodings=_ENCODINGS, max_bytes=len(content) + 1)['encoding']
    if encoding is None:
        raise HclError(f'{path}: is not a text file. Save it as UTF-8, or give its --encoding.')
    try:
        text = io.TextIOWrapper(io.BytesIO(content), encoding).read()
    except LookupError:
        raise HclError(f'There is no text encoding {quote(encoding)}. Name one such as utf-8 or cp1251.') from None
    except UnicodeError:
        raise HclError(f'{path}: is not a text file in {encoding}. Save it as UTF-8, or give its --encoding.') from None
    if '\0' in text:
        raise HclError(f'{path}: is not a text file, as it holds a NUL. Save it as UTF-8 text.')
    return unicodedata.normalize('NFC', text.lstrip('\ufeff'))


def read_json(path: str | Path, **options: Any) -> Any:
    """Parse a JSON file."""
    text = read_text(path, long_lines=True)
    try:
        return json.loads(text, **options)
    except json.JSONDecodeError as error:
        raise HclError(f'{path}, line {error.lineno}: is not valid JSON ({error.msg}). Mend that line.') from None
    except HclError:
        raise
    except (RecursionError, ValueError):
        raise HclError(f'{path}: is nested too deeply, or holds an enormous number. Simplify it.') from None


def read_xml(path: str | Path) -> ElementTree.Element:
    """An XML file's root. Entities are refused, as a few of them can unfold to gigabytes."""
    text = read_text(path, long_lines=True)
    if '<!ENTITY' in text:
        raise HclError(f'{path}: declares XML entities, which no labelling tool writes. Export it again.')
    try:
        return ElementTree.fromstring(text.lstrip())
    except ElementTree.ParseError as error:
        raise HclError(f'{path}: is not valid XML ({error}). Export it again.') from None


def read_tree(path: str | Path) -> Any:
    """A JSON or YAML file's content, in which every name and number is text."""

    def mapping(pairs: list[tuple[Any, Any]]) -> dict[str, Any]:
        entries: dict[str, Any] = {}
        for key, value in pairs:
            if not isinstance(key, str):
                raise HclError(f'{path}: a key must be a plain name. Put it in quotes.')
            if key in entries:
                raise HclError(f'{path}: {quote(key)} stands twice under one parent. Merge the two entries.')
            entries[key] = value
        return entries

    def plain(node: yaml.Node | None, is_value: bool = False) -> Any:
        if isinstance(node, yaml.MappingNode):
            return mapping([(plain(key), plain(value, True)) for key, value in node.value])
        if isinstance(node, yaml.SequenceNode):
            return [plain(item) for item in node.value]
        return None if node is None or (is_value and node.tag.endswith(':null')) else node.value

    if suffix_of(path) == '.json':
        return read_json(path, parse_int=str, parse_float=str, parse_constant=str, object_pairs_hook=mapping)
    try:
        return plain(read_yaml_nodes(path, most_names=limits.MAX_NODES))
    except RecursionError:
        raise HclError(f'{path}: is nested too deeply for YAML. Use a table.') from None


def read_yaml_nodes(path: str | Path, *, aliases: bool = False, most_names: int | None = None) -> yaml.Node | None:
    """Parse YAML to its node graph, in which every scalar is still text.

    Args:
        aliases: Whether to accept ``*alias``. Even then, the document must stay small with them expanded.
        most_names: Refuse a document with more scalars, which libyaml counts far faster than they are composed.
    """
    text = read_text(path)
    try:
        if most_names and len(text) > 2 * most_names:
            events = yaml.parse(text, Loader=getattr(yaml, 'CSafeLoader', yaml.SafeLoader))
            names = (event for event in events if getattr(event, 'value', '') not in ('', 'name', 'children'))
            if next(islice(names, most_names, None), None):
                raise HclError(f'{path}: has over {most_names:,} nodes, the limit. Prune it.')
        root = yaml.compose(text, Loader=yaml.SafeLoader)
    except yaml.YAMLError as error:
        mark = getattr(error, 'problem_mark', None)
        place = f', line {mark.line + 1}' if mark else ''
        problem = getattr(error, 'problem', None) or 'a character that YAML forbids'
        raise HclError(f'{path}{place}: is not valid YAML ({problem}). Mend that line.') from None
    except HclError:
        raise
    except (RecursionError, ValueError, OverflowError):
        raise HclError(f'{path}: is nested too deeply or badly escaped for YAML. Use a table instead.') from None
    _check_aliases(root, path, aliases)
    return root


def _check_aliases(root: yaml.Node | None, path: str | Path, aliases: bool) -> None:
    seen: set[int] = set()
    repeats = 0
    pending = [root] if root else []
    while pending:
        node = pending.pop()
        repeats += id(node) in seen
        if repeats > (100_000 if aliases else 0):
            raise HclError(f'{path}, line {node.start_mark.line + 1}: a YAML alias repeats this entry. Write it out.')
        seen.add(id(node))
        if isinstance(node, yaml.MappingNode):
            pending.extend(part for pair in node.value for part in pair)
        elif isinstance(node, yaml.SequenceNode):
            pending.extend(node.value)


def _read_bytes(path: Path, long_lines: bool) -> bytes:
    """Check the limits in a pass that keeps nothing, then read. No library's opener bounds what gzip unpacks."""
    try:
        with open(path, 'rb') as file:
            if not file.seekable():
                return file.read()
            packed = file.read(2) == b'\x1f\x8b'
        limits.check_size(path.stat().st_size, path)
        with gzip.open(path) if packed else open(path, 'rb') as stream:
            size = line = 0
            while chunk := stream.read(1 << 20):
                size += len(chunk)
                end = max(chunk.rfind(b'\n'), chunk.rfind(b'\r'))
                line = line + len(chunk) if end < 0 else len(chunk) - end
                limits.check_size(size, path)
                if line > limits.MAX_LINE_BYTES and not long_lines:
                    raise HclError(f'{path}: has a line of over {limits.MAX_LINE_BYTES >> 20} MB. Check the file.')
            stream.seek(0)
            return stream.read()
    except (EOFError, zlib.error, gzip.BadGzipFile):
        raise HclError(f'{path}: is a damaged or cut-off gzip file. Copy or download it again.') from None
    except OSError as error:
        raise HclError(f'{path}: could not be read ({error.strerror}). Check its permissions.') from None
