"""``calibrate`` and ``report``, which take a model with data, or a config with a checkpoint."""

import argparse
from typing import Any

from hcl_mm.cli.common import (
    add_command,
    add_options,
    add_output,
    add_promise,
    logs_aside,
    print_json,
    print_table,
    read_options,
)
from hcl_mm.cli.reading import add_label_reading, add_scenes, reading_of
from hcl_mm.type_aliases import Keywords


def add_commands(commands: Any) -> None:
    """Add the two commands.

    Args:
        commands: argparse's subparsers.
    """
    parser = add_command(commands, 'calibrate', calibrate)
    _add_subject(parser)
    goal = parser.add_mutually_exclusive_group(required=True)
    goal.add_argument('--accuracy', type=float, help='give one answer a sample, and be right this often, such as 0.95')
    goal.add_argument('--precision', type=float, help='give several labels a sample, of which this share is right')
    goal.add_argument('--f1', action='store_true', help="give several labels a sample, at each class's best F1")
    add_promise(parser)
    parser.add_argument(
        '--within',
        metavar='NODE',
        help='answer only with this node and those under it; the promise is made for that restriction',
    )
    parser.add_argument(
        '--only', metavar='FILE', help='answer only with the nodes that this file lists, and those under them'
    )
    parser.add_argument(
        '--split', choices=['val', 'test'], default='val', help='the split to calibrate on; val by default'
    )
    add_scenes(parser)
    add_output(parser, 'the calibrated model', required=True)

    parser = add_command(commands, 'report', report)
    _add_subject(parser)
    parser.add_argument(
        '--split',
        choices=['train', 'val', 'test'],
        help='the split to report on; test by default, or val if there is none',
    )
    add_output(parser, 'the page, an .html file', required=True)


def calibrate(args: argparse.Namespace) -> None:
    """Fit a model's thresholds, for answers with a promised accuracy."""
    with logs_aside():
        from hcl_mm.apis.calibrating import calibrate
        from hcl_mm.reports.promise import MEANINGS, promise_text

        names = ('accuracy', 'assurance', 'precision', 'false_alarms', 'within', 'only', 'scenes')
        options = {name: getattr(args, name) for name in names} | _subject_options(args)
        calibration = calibrate(args.model, args.data, args.out, **options)
    if args.json:
        print_json({'checkpoint': args.out, **calibration})
        return
    print(f'Wrote {args.out}.\n{promise_text(calibration)}')
    print_table(
        ['on those samples' if args.accuracy else 'cross-validated', '%', ''],
        ([name, f'{value:.1f}', MEANINGS.get(name, '')] for name, value in calibration['measured'].items()),
    )


def report(args: argparse.Namespace) -> None:
    """Write a page of a model's mistakes, and of the labels that are likeliest to be wrong."""
    with logs_aside():
        from hcl_mm.apis.reporting import report

        summary = report(args.model, args.data, args.out, **_subject_options(args))
    if args.json:
        print_json({'page': args.out} | summary)
    else:
        print(f'Wrote {args.out}.')


def _add_subject(parser: argparse.ArgumentParser) -> None:
    parser.add_argument('model', metavar='MODEL', help='a saved model, or a config')
    parser.add_argument(
        'data', metavar='DATA', help='labelled data if MODEL is a model; a checkpoint if it is a config'
    )
    parser.add_argument('--files', '--images', help='the folder with the images or clips that a table names')
    parser.add_argument('--hierarchy', metavar='FILE', help='the taxonomy, for a config and a checkpoint that lack it')
    parser.add_argument('--classes', metavar='FILE', help="the class names in order, where the data's do not match")
    add_options(parser)
    add_label_reading(parser)


def _subject_options(args: argparse.Namespace) -> Keywords:
    options = {name: getattr(args, name) for name in ('split', 'hierarchy', 'classes', 'files')}
    return options | {'options': read_options(args), 'reading': reading_of(args)}
