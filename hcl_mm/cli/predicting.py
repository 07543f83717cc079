"""``predict``."""

import argparse
import math
import sys
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import redirect_stdout
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Any, TextIO

from hcl_mm import __version__
from hcl_mm.cli.common import add_command, add_output, logs_aside, positive, print_table
from hcl_mm.errors import HclError, warn
from hcl_mm.io.atomic import write_text
from hcl_mm.io.paths import existing_file, locate

if TYPE_CHECKING:
    from hcl_mm.classifier.answers import LabelRecord
    from hcl_mm.classifier.model import Model

_PAGE = 200  # rows of the table on the screen, whose columns fit each page
_RULE = ('decoder', 'thr', 'topk', 'confidence', 'level', 'within', 'only')


def add_commands(commands: Any) -> None:
    """Add ``predict``.

    Args:
        commands: argparse's subparsers.
    """
    parser = add_command(commands, 'predict', predict)
    parser.add_argument('checkpoint', help='a saved model, or a checkpoint that was trained with hcl_mm')
    parser.add_argument(
        'inputs',
        nargs='+',
        metavar='INPUT',
        help='images, clips, folders, tables that list them, or files of feature rows',
    )
    rule = parser.add_mutually_exclusive_group()
    rule.add_argument(
        '--decoder',
        choices=['best_leaf', 'top_down', 'conditional_risk', 'back_off'],
        help='give one label, chosen by this decoder',
    )
    rule.add_argument('--thr', type=_score, help='give the most specific nodes that reach this score')
    rule.add_argument('--topk', type=positive, help='give this many leaves')
    parser.add_argument(
        '--confidence', type=_score, help='go up from the best leaf to the first node that reaches this score'
    )
    parser.add_argument('--level', metavar='NAME', help='answer at this level, such as family or 2')
    parser.add_argument('--within', metavar='NODE', help='allow only what lies under this node')
    parser.add_argument('--only', metavar='FILE', help='allow only the nodes in this list, and what lies under them')
    clips = parser.add_mutually_exclusive_group()
    clips.add_argument('--frames', action='store_true', help='treat each folder as the frames of one clip')
    clips.add_argument(
        '--every', type=float, metavar='SECONDS', help='label a video in steps of this length, and print the time spans'
    )
    parser.add_argument('--csv', action='store_true', help='print the result as CSV')
    add_output(parser, 'write a .csv, .json or .vtt file; if interrupted, the same command resumes')
    parser.add_argument('--draw', metavar='FOLDER', help='save each image with its labels')
    parser.add_argument('--device', help='where to compute, such as cpu or cuda:1')
    parser.add_argument(
        '--batch-size', type=positive, help='the samples in a forward pass; 32 images or 1024 feature rows by default'
    )
    parser.add_argument('--workers', type=positive, help='threads that decode images and clips')


def predict(args: argparse.Namespace) -> None:
    """Label photos, clips or feature rows with a model."""
    _check_flags(args)
    stdout = sys.stdout
    with logs_aside():
        from hcl_mm.apis.inferencer import Inferencer
        from hcl_mm.apis.predicting import Predictions
        from hcl_mm.classifier.answers import levels_of
        from hcl_mm.classifier.predicting import stream_has_changed
        from hcl_mm.io.journal import open_journal

        inferencer = Inferencer(args.checkpoint, args.device, args.batch_size, args.workers)
        files = _files(args, inferencer.model)
        rule = inferencer.rule(*(getattr(args, name) for name in _RULE))
        predictions = Predictions(inferencer.predictor, rule, files, args.every, args.draw)
        levels = levels_of(inferencer.space)
        flags = Counter[bool]()
        printed = '.json' if args.json else '.csv' if args.csv else None
        if args.out:
            with open_journal(args.out, _settings(args)) as journal:
                unique = dict.fromkeys(files)
                left = [file for file in unique if not journal.is_done(file)]
                if len(left) < len(unique):
                    print(f'Going on: {len(unique) - len(left)} of {len(unique)} inputs are done.', file=sys.stderr)
                for file, records in _progress(predictions.of(left), len(left)):
                    journal.add(file, records)
                write_text(
                    args.out,
                    _text(_counted(journal.records(files), flags), Path(args.out).suffix.lower(), levels, args),
                )
                print(f'Wrote {args.out}.', file=sys.stderr)
                if printed:
                    stdout.writelines(_text(journal.records(files), printed, levels, args))
        else:
            bar = _progress(predictions.of(files), len(files), hidden=bool(printed) and stdout.isatty())
            stream = _counted((record for _, records in bar for record in records), flags)
            if printed:
                for part in _text(stream, printed, levels, args):
                    print(part, end='', file=stdout, flush=True)
            else:
                _print_pages(stream, levels, args.every is not None, stdout)
    if message := stream_has_changed(inferencer.model, flags[True], flags.total()):
        warn(message)
    if predictions.failures:
        others = f' {predictions.failures} of the {len(files)} inputs failed, and each has a row that says why.'
        raise HclError(predictions.first_failure + others * (len(files) > 1))


def _counted(records: Iterable[Any], flags: Counter[bool]) -> Iterator[Any]:
    for record in records:
        flags[record['unfamiliar']] += 'error' not in record
        yield record


def _score(text: str) -> float:
    if not 0 <= float(text) < math.inf:
        raise argparse.ArgumentTypeError(f'{text!r} is not a score, such as 0.8')
    return float(text)


def _check_flags(args: argparse.Namespace) -> None:
    suffix = args.out and Path(args.out).suffix.lower()
    other_rule = args.decoder not in (None, 'back_off') or args.thr is not None or args.topk or args.level
    for is_wrong, message in (
        (args.out and suffix not in ('.csv', '.json', '.vtt'), f'{args.out}: must end in .csv, .json or .vtt.'),
        (suffix == '.vtt' and args.every is None, f'{args.out}: subtitles need times. Add --every SECONDS.'),
        (args.json and args.csv, '--json and --csv both print the result. Keep one, and write the other with -o.'),
        (args.confidence is not None and other_rule, '--confidence is for backing off. Drop it, or the other rule.'),
        (args.draw and args.every is not None, '--draw saves one picture an input, so not with --every. Drop one.'),
    ):
        if is_wrong:
            raise HclError(message)
    if not any(locate(path).exists() for path in args.inputs):
        existing_file(args.inputs[0])
    if args.frames and not any(locate(path).is_dir() for path in args.inputs):
        warn('--frames plays no part, as no input is a folder.')


def _files(args: argparse.Namespace, model: 'Model') -> list[str]:
    from hcl_mm.classifier.inputs import files_of, holds_rows, photos_in
    from hcl_mm.samples.photo_lists import MEDIA_SUFFIXES
    from hcl_mm.video.clips import VIDEO_SUFFIXES
    from hcl_mm.video.steps import check_step

    suffixes = MEDIA_SUFFIXES if args.every is None else VIDEO_SUFFIXES
    paths = [file for path in args.inputs for file in files_of(path, args.frames, suffixes)]
    files = [file for path in paths for file in photos_in(path, model)]
    rows = [file for file in files if holds_rows(file)]
    if args.every is not None:
        check_step(args.every)
    if rows and (args.draw or args.every):
        raise HclError(f'{rows[0]}: holds feature rows, which {"--draw" if args.draw else "--every"} cannot use.')
    if args.out and Path(args.out).resolve() in [
        Path(file).resolve() for file in filter(None, [*args.inputs, args.only])
    ]:
        raise HclError(f'{args.out}: is an input too. Choose another name.')
    if args.out and args.out.lower().endswith('.vtt') and len(files) > 1:
        raise HclError(f'{args.out}: subtitles are for one video, and there are {len(files)}. Write .csv or .json.')
    if args.workers and (args.every or len(rows) == len(files)):
        warn('--workers plays no part, as feature rows and long videos are read one after another.')
    return files


def _settings(args: argparse.Namespace) -> list[Any]:
    """What the records depend on, besides their inputs."""
    from hcl_mm.io.digests import plain_sha256

    digests = [plain_sha256(str(existing_file(file))) for file in (args.checkpoint, args.only) if file]
    return [__version__, digests, *(getattr(args, name) for name in (*_RULE, 'frames', 'every', 'draw', 'encoding'))]


def _progress(results: Iterable[Any], total: int, hidden: bool = False) -> Iterable[Any]:
    """A bar on a terminal, and a line now and then in a log."""
    from tqdm import tqdm

    pace = 0.2 if sys.stderr.isatty() else 30
    return tqdm(
        results, 'predict', total, False, unit='file', delay=max(2, pace), mininterval=pace, disable=hidden or total < 2
    )


def _text(records: Iterable[Any], suffix: str, levels: Sequence[str], args: argparse.Namespace) -> Iterator[str]:
    from hcl_mm.classifier.answers import as_csv, as_json, as_webvtt

    if suffix == '.csv':
        return as_csv(records, levels, args.every is not None)
    return as_json(records) if suffix == '.json' else as_webvtt(records)


def _remark(label: 'LabelRecord', is_unfamiliar: bool) -> str:
    if is_unfamiliar:
        return 'unfamiliar, a best guess' if label.get('guess') else 'unfamiliar'
    if not label:
        return 'no answer'
    return 'best guess, under the threshold' if label['guess'] else ''


def _print_pages(records: Iterable[Any], levels: Sequence[str], timed: bool, stdout: TextIO) -> None:
    from tqdm import tqdm

    from hcl_mm.classifier.answers import level_cells, timestamp

    times = ['start', 'end'] * timed
    rows = (
        [
            record['input'],
            *(timestamp(record[name]) if name in record else '' for name in times),
            *(label.get('label'), label.get('score')),
            *(name and f'{name} {score:.2f}' for name, score in level_cells(label, levels)),
            record.get('error') or _remark(label, record['unfamiliar']),
        ]
        for record in records
        for label in record['labels'] or [{}]
    )
    while page := list(islice(rows, _PAGE)):
        with tqdm.external_write_mode(), redirect_stdout(stdout):
            print_table(['input', *times, 'label', 'score', *levels, ''], page)
