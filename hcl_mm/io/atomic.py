"""Writing files so that they are either whole or absent."""

import csv
import io
import json
import os
import re
import secrets
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from hcl_mm.errors import HclError

# What a spreadsheet would run as a formula, behind any number of guarding apostrophes.
FORMULA = re.compile(r"'*[=+\-@\t\r]")


@contextmanager
def atomic_path(path: str | Path) -> Iterator[Path]:
    """Yield a hidden file beside ``path``, with the same extension, that replaces it if the block succeeds."""
    path = Path(path)
    if path.exists() and not (path.is_file() or path.is_dir()):  # a pipe or a device must not be replaced
        yield path
        return
    target = path.resolve()
    partial = target.with_name(f'.partial-{secrets.token_hex(6)}{path.suffix}')
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        try:
            yield partial
            with open(partial, 'rb+') as file:
                os.fsync(file.fileno())
            os.replace(partial, target)
        finally:
            partial.unlink(missing_ok=True)
    except OSError as error:
        hint = 'Free some space or choose another place, then run again.'
        raise HclError(f'{path}: could not be written ({error.strerror or error}). {hint}') from error


def write_text(path: str | Path, text: str | Iterable[str]) -> None:
    """Write UTF-8 atomically."""
    parts = [text] if isinstance(text, str) else text
    with atomic_path(path) as partial, open(partial, 'wb') as file:
        file.writelines(part.encode('utf-8', 'backslashreplace') for part in parts)


def write_json(path: str | Path, value: Any) -> None:
    """Write strict, readable JSON atomically."""
    write_text(path, json.dumps(value, indent=2, ensure_ascii=False, allow_nan=False) + '\n')


def csv_text(rows: Iterable[Sequence[Any]]) -> str:
    """Rows as CSV. Text that a spreadsheet would run gets a leading apostrophe, which our table reader takes off."""
    out = io.StringIO()
    guarded = ([f"'{cell}" if isinstance(cell, str) and FORMULA.match(cell) else cell for cell in row] for row in rows)
    csv.writer(out, lineterminator='\n').writerows(guarded)
    return out.getvalue()


def write_csv(path: str | Path, rows: Iterable[Sequence[Any]]) -> None:
    """Write :func:`csv_text` atomically."""
    write_text(path, csv_text(rows))
