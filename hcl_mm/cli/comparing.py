"""``leaderboard``."""

import argparse
import sys
from pathlib import Path
from typing import Any

from hcl_mm import compat
from hcl_mm.cli.common import add_command, logs_aside, positive, print_json, print_table


def add_commands(commands: Any) -> None:
    """Add ``leaderboard``."""
    parser = add_command(commands, 'leaderboard', leaderboard)
    parser.add_argument('spec', help='a YAML file of data sets, methods and seeds')
    parser.add_argument('--work-dir', help='for the runs and the report; work_dirs/SPEC by default')
    parser.add_argument('--jobs', type=positive, help='runs at once; one a GPU or core by default')
    parser.add_argument('--model-index', metavar='FILE', help='fill the metafile.yml beside the spec, and list it here')


def leaderboard(args: argparse.Namespace) -> int:
    """Compare methods over data sets and seeds."""
    compat.require_stack()
    with logs_aside():
        from hcl_mm.io.paths import config_path
        from hcl_mm.leaderboard import tables
        from hcl_mm.leaderboard.board import run_board
        from hcl_mm.leaderboard.model_index import update_model_index
        from hcl_mm.leaderboard.report import write_report
        from hcl_mm.leaderboard.spec import read_spec

        spec = read_spec(config_path(args.spec))
        folder = Path(args.work_dir or Path('work_dirs') / spec.path.stem).absolute()
        summary = run_board(spec, folder, args.jobs)
        page = write_report(summary, folder)
        if args.model_index:
            update_model_index(spec, summary, Path(args.model_index))
    if args.json:
        print_json(summary)
    else:
        for rows in filter(None, (tables.text_rows(summary), tables.rank_rows(summary))):
            print_table(rows[0], rows[1:])
        print(tables.legend(summary))
    failures = [f'{row["method"]} on {row["dataset"]}. {error}' for row in summary['rows'] for error in row['errors']]
    print(*(f'failed: {failure}' for failure in failures), f'The report is {page}', sep='\n', file=sys.stderr)
    return 1 if failures else 0
