"""Writing readable config files, in which users' text stays text."""

import keyword
import textwrap
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from hcl_mm.errors import HclError
from hcl_mm.io.atomic import write_text

_WIDTH = 110


class Name(str):
    """A reference to an earlier variable of the config."""


def write_config(path: str | Path, comment: str, variables: Mapping[str, Any], force: bool = False) -> Path:
    """Write ``name = value`` lines under a comment. A different file that is there is replaced only by ``force``."""
    path = Path(path)
    if path.suffix != '.py':
        raise HclError(f'{path}: a config must end in .py. Choose another name.')
    lines = [f'# {line}' for line in textwrap.wrap(comment, _WIDTH)]
    lines += [f'{name} = {_render(value, 0, len(name) + 3)}' for name, value in variables.items()]
    text = '\n'.join(lines) + '\n'
    if path.exists() and not force and path.read_bytes() != text.encode():
        raise HclError(f'{path}: is there already. Choose another name, or replace it with --force.')
    write_text(path, text)
    return path


def _render(value: Any, indent: int, used: int | None) -> str:
    """Python for a value, on one line if it fits behind ``used`` columns; None forces one line."""
    if isinstance(value, Name):
        return str(value)
    if isinstance(value, str):  # MMEngine fills in {{...}} in the file's text before Python reads it
        return repr(value).replace('{', r'\x7b')
    if isinstance(value, Mapping):
        plain = all(isinstance(key, str) and key.isidentifier() and not keyword.iskeyword(key) for key in value)
        start, end = ('dict(', ')') if plain else ('{', '}')
        items = [(f'{key}=' if plain else f'{_render(key, 0, None)}: ', item) for key, item in value.items()]
    elif isinstance(value, list | tuple):
        start, end = '[]' if isinstance(value, list) else '()'
        items = [('', item) for item in value]
    else:
        return f"float('{value}')" if isinstance(value, float) and value - value != 0 else repr(value)
    parts = [key + _render(item, 0, None) for key, item in items]
    flat = start + ', '.join(parts) + (',' if start == '(' and len(items) == 1 else '') + end
    if used is None or indent + used + len(flat) <= _WIDTH:
        return flat
    margin = ' ' * (indent + 4)
    if all(not key and isinstance(item, str | int | float) for key, item in items):  # names fill their lines
        lines = ['']
        for part in parts:
            lines += [''] if lines[-1] and len(margin + lines[-1] + part) > _WIDTH else []
            lines[-1] += f'{part}, '
    else:
        lines = [f'{key}{_render(item, indent + 4, len(key))},' for key, item in items]
    return '\n'.join([start, *(margin + line.rstrip() for line in lines), ' ' * indent + end])
