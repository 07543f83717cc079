"""``score`` and ``leaderboard``."""

import argparse
import sys
from pathlib import Path
from typing import Any

from hcl_mm import compat
from hcl_mm.cli.common import add_command, logs_aside, positive, print_json, print_metrics, print_table


def add_commands(commands: Any) -> None:
    """Add ``score`` and ``leaderboard``."""
    parser = add_command(commands, 'score', score)
    parser.add_argument('--truth', required=True, help='a table with id and labels, or an .npz file')
    parser.add_argument('--scores', required=True, help='a table with id and a column a class, or an .npz file')
    parser.add_argument('--hierarchy', help='the taxonomy')
    parser.add_argument('--activation', choices=['sigmoid', 'softmax'], help='how leaves give their ancestors a score')
    parser.add_argument('--logits', action='store_true', help='apply the activation first')
    parser.add_argument('--coherent', action='store_true', help='rank all nodes on coherent scores, as AU(PRC) does')
    parser.add_argument('--ignore', nargs='+', default=[], metavar='NODE', help='nodes that are not scored')
    parser.add_argument('--topk', nargs='+', type=int, default=[3], metavar='K', help='for cons@k and dist@k')
    parser.add_argument('--thr', type=float, default=0.5, help='the score from which a node is predicted')
    parser.add_argument('--decoders', nargs='+', default=[], metavar='NAME', help='decoders to score as well')
    parser.add_argument('--confidence', type=float, default=0.5, help='for the back_off decoder')
    parser.add_argument('--per-class', metavar='FILE', help="write each class's AP and AUC as CSV")

    parser = add_command(commands, 'leaderboard', leaderboard)
    parser.add_argument('spec', help='a YAML file of data sets, methods and seeds')
    parser.add_argument('--work-dir', help='for the runs and the report; work_dirs/SPEC by default')
    parser.add_argument('--jobs', type=positive, help='runs at once; one a GPU or core by default')
    parser.add_argument('--model-index', metavar='FILE', help='fill the metafile.yml beside the spec, and list it here')


def score(args: argparse.Namespace) -> None:
    """Score predictions from any framework."""
    from hcl_mm.apis.scoring import score
    from hcl_mm.formats.per_class import write_per_class

    names = ('hierarchy', 'activation', 'ignore', 'coherent', 'logits', 'topk', 'thr', 'decoders', 'confidence')
    scored = score(args.truth, args.scores, **{name: getattr(args, name) for name in names})
    if args.per_class:
        write_per_class(args.per_class, scored.per_class)
    print_metrics(scored.metrics, args.json)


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
