"""``calibrate`` and ``report``, which take a model with data, or a config with a checkpoint."""

import argparse
from pathlib import Path
from typing import Any

from hcl_mm.cli.arguments import add_job, job_arguments
from hcl_mm.cli.common import add_command, check_paths, logs_aside, print_json, print_table
from hcl_mm.cli.counting import protected_review_page

_CALIBRATE = 'apis/calibrating.py:calibrate'
_REPORT = 'apis/reporting.py:report'
_SUBJECT = {'config': 'MODEL', 'checkpoint': 'DATA'}


def add_commands(commands: Any) -> None:
    """Add the two commands."""
    add_job(add_command(commands, 'calibrate', calibrate), _CALIBRATE, _SUBJECT)
    add_job(add_command(commands, 'report', report), _REPORT, _SUBJECT)


def calibrate(args: argparse.Namespace) -> None:
    """Fit a model's thresholds, for answers with a promised accuracy."""
    _check_subject(args)
    with logs_aside():
        from hcl_mm.apis.calibrating import calibrate
        from hcl_mm.reports.promise import MEANINGS, promise_text

        calibration = calibrate(**job_arguments(args, _CALIBRATE))
    if args.json:
        print_json({'checkpoint': args.out, **(calibration or {})})
    elif calibration is None:
        print(f'Wrote {args.out}. It promises nothing; --accuracy asks for a promise.')
    else:
        print(f'Wrote {args.out}.\n{promise_text(calibration)}')
        print_table(
            ['on those samples' if calibration['accuracy'] else 'cross-validated', '%', ''],
            ([name, f'{value:.1f}', MEANINGS.get(name, '')] for name, value in calibration['measured'].items()),
        )


def report(args: argparse.Namespace) -> None:
    """Write a page of a model's mistakes and of labels to check, or a table of its scores by class."""
    _check_subject(args)
    with logs_aside():
        from hcl_mm.apis.reporting import report

        with protected_review_page(args):
            summary = report(**job_arguments(args, _REPORT))
    if args.json:
        print_json({'page': args.out} | summary)
    else:
        print(f'Wrote {args.out}.')


def _check_subject(args: argparse.Namespace) -> None:
    """A config may be a package's, and its checkpoint an address."""
    if Path(args.config).suffix == '.pth':
        check_paths(args, 'config', 'checkpoint', 'boxes')
