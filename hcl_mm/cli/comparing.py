"""``compare`` and ``leaderboard``."""

import argparse
import sys
from pathlib import Path
from typing import Any

from hcl_mm import compat
from hcl_mm.cli.common import add_command, add_config, logs_aside, positive, print_json, print_table, read_config


def add_commands(commands: Any) -> None:
    """Add ``compare`` and ``leaderboard``."""
    parser = add_command(commands, 'compare', compare)
    add_config(parser)
    parser.add_argument('--work-dir', help='for the runs and the winner; work_dirs/CONFIG-compare by default')
    parser.add_argument('--metric', metavar='KEY', help='class/top1, class/accuracy or ranking/map by default')
    parser.add_argument('--seeds', type=positive, default=5, help='runs of each method on the test data')
    parser.add_argument('--jobs', type=positive, help='runs at once; one a GPU or core by default')

    parser = add_command(commands, 'leaderboard', leaderboard)
    parser.add_argument('spec', help='a YAML file of data sets, methods and seeds')
    parser.add_argument('--work-dir', help='for the runs and the report; work_dirs/SPEC by default')
    parser.add_argument('--jobs', type=positive, help='runs at once; one a GPU or core by default')
    parser.add_argument('--model-index', metavar='FILE', help='fill the metafile.yml beside the spec, and list it here')


def compare(args: argparse.Namespace) -> None:
    """Say whether the hierarchy, adjustment or class weights help on your data, and keep the winner."""
    with logs_aside():
        cfg = read_config(args)
        from hcl_mm.leaderboard.compare import compare

        folder = args.work_dir or Path('work_dirs') / f'{Path(cfg.filename).stem}-compare'
        found = compare(cfg, folder, args.metric, args.seeds, args.jobs)
    print_json(vars(found)) if args.json else print_comparison(found)


def print_comparison(found: Any) -> None:
    """Print what ``compare`` found, with the verdict last."""
    rows = [
        [
            name,
            own['setting'],
            f'{own["value"]:.2f}',
            f'{found.test[name][found.metric]:.2f}' if name in found.test else '',
        ]
        for name, own in found.validation.items()
    ]
    print_table(['method', 'best setting', 'validation', 'test'], rows, found.metric)
    print(f'The winner on the validation data is {found.winner}: {found.config}, {found.checkpoint}')
    if found.winner == 'flat':
        within = f' Its lead there, {found.lead:.2f}, is within the noise of {found.margin:.2f}.' * (found.lead > 0)
        print(f'{found.best_method} is beside it, as runner_up.py and runner_up.pth.{within}')
    print(f'All metrics: {found.report}')
    low, high = found.interval
    print(
        f'{found.best_method} against flat: {found.gain:+.2f} {found.metric} (95% interval {low:+.2f} to {high:+.2f}, '
        f'over {found.seeds} seeds and {found.samples} test samples). Verdict: {found.verdict}.'
    )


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
