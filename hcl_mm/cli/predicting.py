"""``predict``."""

import argparse
import math
import sys
from collections.abc import Iterable, Iterator
from contextlib import redirect_stdout
from itertools import chain, islice
from pathlib import Path
from typing import TYPE_CHECKING, Any, TextIO

from hcl_mm.cli.arguments import add_job, job_arguments
from hcl_mm.cli.common import add_command, logs_aside, print_table
from hcl_mm.cli.launching import launched
from hcl_mm.errors import HclError, warn
from hcl_mm.io.paths import existing_file, locate

if TYPE_CHECKING:
    from hcl_mm.classifier.answers import AnswerTable
    from hcl_mm.decision.labels import Label

_PREDICT = 'apis/predicting.py:predict'
_PAGE = 200  # rows of the table on the screen, whose columns fit each page


def add_commands(commands: Any) -> None:
    """Add ``predict``."""
    parser = add_command(commands, 'predict', predict)
    add_job(parser, _PREDICT, {'model': 'MODEL', 'inputs': 'INPUT...'}, without=['show'])
    parser.add_argument('--csv', action='store_true', help='print the result as CSV')


def predict(args: argparse.Namespace) -> None:
    """Label photos, clips or feature rows with a model."""
    _check_flags(args)
    stdout = sys.stdout
    with logs_aside(), launched(args) as is_main_rank:
        from hcl_mm.apis.predicting import predict
        from hcl_mm.classifier.answers import as_csv, as_json

        def show(parts: Iterator['AnswerTable']) -> None:
            if not args.json and not args.csv:
                _print_pages(parts, stdout)
                return
            for text in as_json(parts) if args.json else as_csv(parts):
                print(text, end='', file=stdout, flush=True)

        is_shown = args.json or args.csv or not args.out
        summary = predict(**job_arguments(args, _PREDICT), show=show if is_shown else None)
    if not is_main_rank:
        return
    if args.out:
        print(f'Wrote {args.out}.', file=sys.stderr)
    if summary.expected_accuracy is not None:
        print(f'Expect a right answer, or none, for about {summary.expected_accuracy:.0%} of them.', file=sys.stderr)
    if summary.errors:
        others = f' {len(summary.errors)} of the {summary.rows} inputs failed, and each has a row that says why.'
        raise HclError(summary.errors[0] + others * (summary.rows > 1))


def _check_flags(args: argparse.Namespace) -> None:
    given = vars(args)
    other_rule = given.get('decoder') not in (None, 'back_off') or given.keys() & {'thr', 'topk', 'level'}
    inputs = [Path(path).resolve() for path in filter(None, [*args.inputs, given.get('only')])]
    for is_wrong, message in (
        (args.json and args.csv, '--json and --csv both print the result. Keep one, and write the other with -o.'),
        ('confidence' in given and other_rule, '--confidence is for backing off. Drop it, or the other rule.'),
        ('frames' in given and 'every' in given, '--frames is for folders, and --every for videos. Drop one.'),
        (args.out and Path(args.out).resolve() in inputs, f'{args.out}: is an input too. Choose another name.'),
    ):
        if is_wrong:
            raise HclError(message)
    for name in given.keys() & {'thr', 'confidence'}:
        if not 0 <= given[name] < math.inf:
            raise HclError(f'--{name} {given[name]:g} is not a score, such as 0.8.')
    existing_file(args.model)
    if not any(locate(path).exists() for path in args.inputs) and 'files' not in given:
        existing_file(args.inputs[0])
    if 'frames' in given and not any(locate(path).is_dir() for path in args.inputs):
        warn('--frames plays no part, as no input is a folder.')


def _remark(label: 'Label | None', is_unfamiliar: bool) -> str:
    if is_unfamiliar:
        return 'unfamiliar, a best guess' if label and label.guess else 'unfamiliar'
    if label is None:
        return 'no answer'
    return 'best guess, under the threshold' if label.guess else ''


def _screen_rows(answers: 'AnswerTable') -> Iterator[list[Any]]:
    from hcl_mm.classifier.answers import level_cells, or_none, timestamp

    levels = answers.levels
    for row, (error, is_empty) in enumerate(zip(answers.errors, answers.empty)):
        place = list(answers.place(row).values())
        if answers.times is not None:
            place = [None if seconds is None else timestamp(seconds) for seconds in place]
        name = answers.samples.ids[row]
        if answers.is_pooled and answers.samples.visits:
            name = answers.samples.visits[row] or name
        for label in or_none(answers.labels[row]):
            cells = (node and f'{node} {score:.2f}' for node, score in level_cells(label, levels))
            remark = error or ('empty' if is_empty else _remark(label, answers.unfamiliar[row]))
            yield [name, *place, label and label.label, label and label.score, *cells, remark]


def _print_pages(parts: Iterable['AnswerTable'], stdout: TextIO) -> None:
    from tqdm import tqdm

    parts = iter(parts)
    first = next(parts)
    header = ['visit' if first.is_pooled else 'input', *first.place(0), 'label', 'score', *first.levels, '']
    rows = chain.from_iterable(map(_screen_rows, chain([first], parts)))
    while page := list(islice(rows, _PAGE)):
        with tqdm.external_write_mode(), redirect_stdout(stdout):
            print_table(header, page)
