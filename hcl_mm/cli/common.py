"""Arguments and output that the commands share."""

import argparse
import gc
import json
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, redirect_stdout
from typing import Any

from hcl_mm import compat
from hcl_mm.errors import HclError, warn
from hcl_mm.io.paths import existing_file, locate
from hcl_mm.type_aliases import Overrides


def add_command(commands: Any, name: str, run: Callable[[argparse.Namespace], Any], reports: bool = True) -> Any:
    """A subcommand whose help is the first line of ``run``'s docstring."""
    summary = (run.__doc__ or '').splitlines()[0]
    parser = commands.add_parser(name, help=summary, description=summary)
    parser.set_defaults(run=run)
    parser.add_argument('--encoding', help='the encoding of the text files, such as cp1251; detected by default')
    if reports:
        parser.add_argument('--json', action='store_true', help='print the result as JSON')
    return parser


def add_output(parser: argparse.ArgumentParser, what: str, required: bool = False) -> None:
    """``-o`` and ``--force``. The command then replaces no file that it did not write."""
    parser.add_argument('-o', '--out', required=required, help=what)
    parser.add_argument('--force', action='store_true', help='replace a file that hcl-mm did not write')


def add_config(parser: argparse.ArgumentParser) -> None:
    """The config, and ``--cfg-options``."""
    parser.add_argument('config', help='a config file, hcl_mm::FOLDER/FILE or mmpretrain::FOLDER/FILE')
    add_options(parser)


def add_options(parser: argparse.ArgumentParser) -> None:
    """``--cfg-options``."""
    parser.add_argument(
        '--cfg-options',
        nargs='+',
        action='extend',
        default=[],
        metavar='KEY=VALUE',
        help='override config values by dotted key',
    )


def read_options(args: argparse.Namespace) -> Overrides:
    """The changes to a config that ``--cfg-options`` describes."""
    if not args.cfg_options:
        return {}
    compat.require_stack()
    from mmengine.config import DictAction

    for option in args.cfg_options:
        if '=' not in option:
            raise HclError(f'--cfg-options: {option!r} has no value. Write KEY=VALUE, after the other arguments.')
    parsed = argparse.Namespace()
    DictAction([], 'options')(None, parsed, args.cfg_options)
    return parsed.options


def read_config(args: argparse.Namespace) -> Any:
    """The config that :func:`add_config`'s arguments describe."""
    compat.require_stack()
    from hcl_mm.engine.config import load_config

    return load_config(args.config, read_options(args))


@contextmanager
def logs_aside(active: bool = True) -> Iterator[None]:
    """Send MMEngine's log to standard error, so that standard output holds the result alone."""
    with redirect_stdout(sys.stderr if active else sys.stdout):
        yield


@contextmanager
def quick_imports() -> Iterator[None]:
    """Keep the garbage collector off what importing torch and OpenMMLab leaves, all of which lives on."""
    if 'torch' in sys.modules:
        yield
        return
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()


def print_json(value: Any) -> None:
    """Print strict JSON."""
    print(json.dumps(value, indent=2, ensure_ascii=False, allow_nan=False))


def print_table(header: Sequence[str], rows: Iterable[Sequence[Any]], title: str | None = None) -> None:
    """Print rows, in which text is never taken for markup, and is never cut."""
    from rich import box
    from rich.console import Console
    from rich.table import Column, Table

    console = Console(markup=False, highlight=False, emoji=False, width=None if sys.stdout.isatty() else 400)
    table = Table(
        *(Column(name, overflow='fold') for name in header), title=title, title_justify='left', box=box.SIMPLE_HEAD
    )
    for row in rows:
        table.add_row(
            *('' if cell is None else f'{cell:.3f}' if isinstance(cell, float) else str(cell) for cell in row)
        )
    console.print(table)


def print_metrics(metrics: Mapping[str, float], as_json: bool) -> None:
    """Print flat metrics."""
    if as_json:
        print_json(metrics)
    elif metrics:
        print_table(['metric', 'value'], metrics.items())


def check_paths(args: argparse.Namespace, *names: str) -> None:
    """Refuse a mistyped path at once, before the slow imports."""
    for name in names:
        given = vars(args).get(name) or []
        for path in [given] if isinstance(given, str) else given:
            if not locate(path).is_dir():
                existing_file(path)


def needs(args: argparse.Namespace, flag: str, is_there: Any, what: str) -> None:
    """Say that a flag changes nothing, if it was given without what it needs."""
    if getattr(args, flag) not in (None, False) and not is_there:
        warn(f'--{flag.replace("_", "-")} changes nothing without {what}.')


def positive(text: str, least: int = 1) -> int:
    """An argument that is a whole number."""
    if not text.isdecimal() or int(text) < least:
        raise argparse.ArgumentTypeError(f'{text!r} is not a whole number from {least}')
    return int(text)
