"""Writing readable config files, in which users' text stays text."""

import keyword
import textwrap
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import black

from hcl_mm.errors import HclError
from hcl_mm.io.atomic import write_text

_WIDTH = 110


class Name(str):
    """A reference to an earlier variable of the config."""


class Merged(dict):
    """Changes to a dict that the config inherits."""


def write_config(
    path: str | Path, comment: str, variables: Mapping[str, Any], force: bool = False, base_module: str | None = None
) -> Path:
    """Write ``name = value`` lines under a comment.

    Args:
        path: A .py file.
        comment: Plain text.
        variables: Plain data by name.
        force: Replace a different file that is there.
        base_module: For a pure-Python config, the relative module that it inherits from, such as ``.mine``. A
            variable that is a :class:`Merged` then changes the base's.
    """
    path = Path(path)
    if path.suffix != '.py':
        raise HclError(f'{path}: a config must end in .py. Choose another name.')
    lines = [f'# {line}' for line in textwrap.wrap(comment, _WIDTH)]
    if base_module:
        lines += ['from mmengine.config import read_base', 'with read_base():', f'    from {base_module} import *']
    for name, value in variables.items():
        is_merged = base_module and isinstance(value, Merged)
        lines.append(f'{name}.merge({_render(value)})' if is_merged else f'{name} = {_render(value)}')
    style = black.Mode(line_length=_WIDTH, string_normalization=False, magic_trailing_comma=False)
    text = black.format_str('\n'.join(lines), mode=style)
    if path.exists() and not force and path.read_bytes() != text.encode():
        raise HclError(f'{path}: is there already. Choose another name, or replace it with --force.')
    write_text(path, text)
    return path


def _render(value: Any) -> str:
    """Python for a value. MMEngine's own printer does not escape text, and no other writes ``dict(a=1)``."""
    if isinstance(value, Name):
        return str(value)
    if isinstance(value, str):  # MMEngine fills in {{...}} in the file's text before Python reads it
        return repr(value).replace('{', r'\x7b')
    if isinstance(value, Mapping):
        if all(isinstance(key, str) and key.isidentifier() and not keyword.iskeyword(key) for key in value):
            return f'dict({", ".join(f"{key}={_render(item)}" for key, item in value.items())})'
        return '{' + ', '.join(f'{_render(key)}: {_render(item)}' for key, item in value.items()) + '}'
    if isinstance(value, list | tuple):
        return ('[{}]' if isinstance(value, list) else '({})').format(''.join(f'{_render(item)},' for item in value))
    return f"float('{value}')" if isinstance(value, float) and value - value != 0 else repr(value)
