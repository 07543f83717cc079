"""``calibrate``."""

import argparse
from typing import Any

from hcl_mm.cli.common import add_command, add_config, logs_aside, print_json, print_table, read_config


def add_commands(commands: Any) -> None:
    """Add ``calibrate``."""
    parser = add_command(commands, 'calibrate', calibrate)
    add_scored(parser)
    goal = parser.add_mutually_exclusive_group(required=True)
    goal.add_argument('--accuracy', type=float, help='one answer a sample, right this often, such as 0.95')
    goal.add_argument('--precision', type=float, help='several labels a sample, of which this share is right')
    goal.add_argument('--f1', action='store_true', help="several labels a sample, for each class's best F1")
    parser.add_argument('--assurance', type=float, help='the chance that the accuracy holds; 0.9 by default')
    parser.add_argument('--split', choices=['val', 'test'], default='val', help='the data to calibrate on')
    parser.add_argument('-o', '--out', required=True, help='the calibrated checkpoint')


def add_scored(parser: argparse.ArgumentParser) -> None:
    """The config and the checkpoint, and the taxonomy for one that has none."""
    add_config(parser)
    parser.add_argument('checkpoint', help='any that fits the config, also one that was trained without hcl_mm')
    parser.add_argument('--hierarchy', metavar='FILE', help='the taxonomy, unless the checkpoint or the config has it')
    parser.add_argument('--classes', metavar='FILE', help="each output's node, where the data's names do not match")


def calibrate(args: argparse.Namespace) -> None:
    """Fit a checkpoint's temperature and thresholds, for answers with a promised accuracy."""
    with logs_aside():
        cfg = read_config(args)
        from hcl_mm.apis.calibrating import calibrate
        from hcl_mm.reports.promise import MEANINGS, promise_text

        goal = args.accuracy, args.assurance, args.precision
        calibration = calibrate(cfg, args.checkpoint, args.out, *goal, args.split, args.hierarchy, args.classes)
    if args.json:
        print_json({'checkpoint': args.out} | calibration)
        return
    print(f'Wrote {args.out}.\n{promise_text(calibration)}')
    print_table(
        ['on those samples' if args.accuracy else 'cross-validated', '%', ''],
        ([name, f'{value:.1f}', MEANINGS.get(name, '')] for name, value in calibration['measured'].items()),
    )
