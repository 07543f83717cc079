"""The ``hcl-mm`` command. A subcommand imports what it needs when it runs, so ``--help`` is quick."""

import argparse
import atexit
import gc
import io
import os
import sys
import warnings
from collections.abc import Sequence
from typing import Any

from hcl_mm import __version__, compat
from hcl_mm.cli import (
    calibrating,
    comparing,
    counting,
    exporting,
    fitting,
    labelling,
    measuring,
    predicting,
    running,
    scoring,
    starting,
    taxonomies,
)
from hcl_mm.errors import HclError, HclWarning, LeftOutWarning, is_full_disk
from hcl_mm.io.digests import protected_output
from hcl_mm.io.text import text_encoding

TASKS = {
    'Train a model and use it': ('fit', 'predict', 'calibrate', 'report', 'count', 'export', 'demo'),
    'Label and check your data': ('suggest', 'audit', 'inspect', 'hierarchy'),
    'Train from an MMPretrain config': ('init', 'attach', 'train', 'test', 'features', 'keyframes'),
    'Compare methods': ('compare', 'leaderboard', 'score', 'difficulty', 'difficulty-report', 'prepare'),
}
_MODULES = (
    calibrating,
    comparing,
    counting,
    exporting,
    fitting,
    labelling,
    measuring,
    predicting,
    running,
    scoring,
    starting,
    taxonomies,
)


def build_parser() -> argparse.ArgumentParser:
    """The parser of all subcommands."""
    parser = argparse.ArgumentParser(
        prog='hcl-mm',
        usage='hcl-mm COMMAND ...',
        epilog="hcl-mm COMMAND --help lists a command's flags.",
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument('--version', action='version', version=f'hcl-mm {__version__}')
    commands = parser.add_subparsers(
        dest='command', required=True, metavar='COMMAND', prog='hcl-mm', help=argparse.SUPPRESS
    )
    for module in _MODULES:
        module.add_commands(commands)
    lines = ['Classifiers for labels that form a hierarchy or a long tail.']
    for task, names in TASKS.items():
        lines += ['', f'{task}:', *(f'  {name:<19}{commands.choices[name].description}' for name in names)]
    parser.description = '\n'.join(lines)
    return parser


@atexit.register
def _end_quickly() -> None:
    """Python takes a second to take torch's modules apart. What a run left is still collected, and its files closed."""
    gc.collect()
    gc.freeze()


def main(arguments: Sequence[str] | None = None) -> int:
    """Run a command. Bad input gives one message and the status 2; ``HCL_MM_DEBUG=1`` adds the traceback."""
    args = build_parser().parse_args(arguments)
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):  # a name that the terminal cannot show is escaped
            stream.reconfigure(errors='backslashreplace')
    usual = warnings.showwarning
    left_out: list[Warning | str] = []

    def show(message: Warning | str, category: type[Warning], *rest: Any, **more: Any) -> None:
        if issubclass(category, LeftOutWarning):
            left_out.append(message)
        elif issubclass(category, HclWarning):
            print(f'warning: {message}', file=sys.stderr)
        else:
            usual(message, category, *rest, **more)

    warnings.showwarning = show  # type: ignore[assignment]
    thresholds = gc.get_threshold()
    gc.set_threshold(100_000)  # the imports make a million objects, and collecting among them takes a second
    warnings.simplefilter('always', LeftOutWarning)
    try:
        with text_encoding(args.encoding), protected_output(vars(args).get('out'), vars(args).get('force', False)):
            return args.run(args) or 0
    except KeyboardInterrupt:
        print('Stopped.', file=sys.stderr)
        return 130
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 0
    except ModuleNotFoundError as error:  # beside MMDetection and the like, only some commands work without it
        if (error.name or '').partition('.')[0] != 'mmpretrain':
            raise
        print(f'error: This needs mmpretrain. {compat.INSTALL}', file=sys.stderr)
        return 2
    except (HclError, OSError) as error:
        if os.environ.get('HCL_MM_DEBUG'):
            raise
        hint = '. Free some space, and run again.' if is_full_disk(error) else ''
        print(f'error: {error}{hint}', file=sys.stderr)
        return 2
    finally:
        gc.set_threshold(*thresholds)
        warnings.showwarning = usual
        for message in left_out:  # last, where it is seen
            print(message, file=sys.stderr)
