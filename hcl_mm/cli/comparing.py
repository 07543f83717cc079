"""``compare`` and ``leaderboard``."""

import argparse
import sys
from pathlib import Path
from typing import Any

from hcl_mm.cli.common import (
    add_command,
    add_config,
    logs_aside,
    positive,
    print_json,
    print_table,
    quick_imports,
    read_options,
)


def add_commands(commands: Any) -> None:
    """Add ``compare`` and ``leaderboard``."""
    parser = add_command(commands, 'compare', compare)
    add_config(parser)
    parser.add_argument(
        '--work-dir', help='the folder for the runs and the winner; work_dirs/CONFIG-compare by default'
    )
    parser.add_argument(
        '--metric',
        metavar='KEY',
        help='the metric to compare by; by default ranking/map for tags, class/accuracy for skewed classes, and '
        'otherwise class/top1',
    )
    parser.add_argument(
        '--seeds', type=positive, default=5, help='how many runs a method gets on the test data; 5 by default'
    )
    parser.add_argument(
        '--jobs',
        type=positive,
        help='how many runs go at once; by default one for each GPU, or for each CPU core. Small runs use the CPU '
        'cores even where there is a GPU',
    )

    parser = add_command(commands, 'leaderboard', leaderboard)
    parser.add_argument('spec', help='a YAML file of data sets, methods and seeds')
    parser.add_argument('--work-dir', help='the folder for the runs and the report; work_dirs/SPEC by default')
    parser.add_argument(
        '--jobs',
        type=positive,
        help='how many runs go at once; by default one for each GPU, or for each CPU core. Small runs use the CPU '
        'cores even where there is a GPU',
    )
    parser.add_argument(
        '--model-index',
        metavar='FILE',
        help='write the results into the metafile.yml beside the spec, and import that in this model-index.yml',
    )


def compare(args: argparse.Namespace) -> None:
    """Say whether the hierarchy, adjustment or class weights help on your data, and keep the winner."""
    with logs_aside():
        with quick_imports():
            options = read_options(args)
            from hcl_mm.apis.comparing import compare

        comparison = compare(args.config, args.work_dir, args.metric, args.seeds, args.jobs, options)
    if args.json:
        print_json(vars(comparison))
    else:
        print_comparison(comparison)


def print_comparison(comparison: Any) -> None:
    """Print the result of ``compare``, with the verdict last."""
    rows = []
    for name, best in comparison.validation.items():
        test = f'{comparison.test[name][comparison.metric]:.2f}' if name in comparison.test else ''
        rows.append([name, best['setting'], f'{best["value"]:.2f}', test])
    print_table(['method', 'best setting', 'validation', 'test'], rows, comparison.metric)
    print(f'The winner on the validation data is {comparison.winner}: {comparison.config}, {comparison.checkpoint}')
    if comparison.winner == 'flat':
        line = f'{comparison.best_method} is beside it, as runner_up.py and runner_up.pth.'
        if comparison.lead > 0:
            line += f' Its lead there, {comparison.lead:.2f}, is within the noise of {comparison.margin:.2f}.'
        print(line)
    print(f'All metrics: {comparison.report}')
    print(comparison.describe())


def leaderboard(args: argparse.Namespace) -> int:
    """Compare methods over data sets and seeds."""
    with logs_aside():
        from hcl_mm.apis.comparing import leaderboard
        from hcl_mm.leaderboard import tables

        folder = Path(args.work_dir or Path('work_dirs') / Path(args.spec).stem).absolute()
        summary = leaderboard(args.spec, folder, args.jobs, args.model_index)
    if args.json:
        print_json(summary)
    else:
        for rows in filter(None, (tables.text_rows(summary), tables.rank_rows(summary))):
            print_table(rows[0], rows[1:])
        print(tables.legend(summary))
    failures = [f'{row["method"]} on {row["dataset"]}. {error}' for row in summary['rows'] for error in row['errors']]
    print(
        *(f'failed: {failure}' for failure in failures),
        f'The report is {folder / "index.html"}',
        sep='\n',
        file=sys.stderr,
    )
    return 1 if failures else 0
