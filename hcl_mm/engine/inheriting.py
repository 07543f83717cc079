"""Writing a config as the changes to another, in that one's style."""

import keyword
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from mmengine.config import Config

from hcl_mm.engine.config import is_pure_python, plain, read_config_file
from hcl_mm.errors import HclError
from hcl_mm.io.config_text import Merged, write_config
from hcl_mm.io.paths import config_path
from hcl_mm.type_aliases import ConfigLike

_PYTHON_OBJECT = object()  # stands for any value that can be inherited, but not written


def write_child(cfg: Config, base: str | Path, out: str | Path, comment: str, force: bool) -> None:
    """Write a config that inherits from ``base``, and equals ``cfg``.

    A pure-Python base that ``import`` cannot name, as with a hyphen in its path, is copied into a text config instead.

    Args:
        cfg: The base, loaded and then changed.
        base: Its file, or ``PACKAGE::folder/config.py``.
        force: Replace a different file that is there.
    """
    source = config_path(base).resolve()
    relative = Path(os.path.relpath(source, Path(out).resolve().parent))
    variables = _comparable(cfg.to_dict())
    changes = _changes(_comparable(read_config_file(source).to_dict()), variables)
    if not is_pure_python(source):
        # MMEngine by itself finds a package's configs through pkg_resources, which setuptools no longer has.
        write_config(out, comment, {'_base_': [str(source if '::' in str(base) else relative)]} | changes, force)
    elif module := _relative_module(relative):
        # The changes hold names, which need the scope and the imports that a pure-Python config does without.
        lookup = {key: plain(variables[key]) for key in ('default_scope', 'custom_imports') if key in variables}
        for value in changes.values():
            if isinstance(value, dict):
                value.pop('_delete_', None)
        write_config(out, comment, changes | lookup, force, module)
    else:
        write_config(out, f'A copy of {source.name}. {comment}', plain(variables), force)


def _changes(old: ConfigLike, new: ConfigLike) -> Merged:
    """What MMEngine merges into ``old`` to give ``new``, which has all its keys."""
    changes = Merged()
    for key, value in new.items():
        if key in old and old[key] == value:
            continue
        if not isinstance(value, Mapping) or key not in old:
            changes[key] = plain(value)
        elif (
            isinstance(old[key], Mapping)
            and old[key].keys() <= value.keys()
            and old[key].get('type') == value.get('type')
        ):
            changes[key] = _changes(old[key], value)
        else:
            changes[key] = {'_delete_': True} | plain(value)
    return changes


def _relative_module(path: Path) -> str | None:
    """``..configs.mine`` for ``../configs/mine.py``."""
    parts = path.with_suffix('').parts
    names = [part for part in parts if part != '..']
    if not all(name.isidentifier() and not keyword.iskeyword(name) for name in names):
        return None
    return '.' * (1 + parts.count('..')) + '.'.join(names)


def _comparable(config: Any) -> Any:
    """Without the marks that inheriting from ``mmpretrain::`` leaves, and the same each time that a file is read."""
    if isinstance(config, Mapping):
        return {key: _comparable(value) for key, value in config.items() if (key, value) != ('_scope_', 'mmpretrain')}
    if isinstance(config, list | tuple):
        return type(config)(map(_comparable, config))
    try:
        return plain(config)
    except HclError:
        return _PYTHON_OBJECT
