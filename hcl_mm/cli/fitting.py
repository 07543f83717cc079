"""``fit``."""

import argparse
import shlex
import sys
from collections.abc import Mapping
from dataclasses import asdict
from pathlib import Path
from typing import Any

from hcl_mm.cli.common import add_command, add_output, add_promise, logs_aside, positive, print_json
from hcl_mm.cli.reading import add_backbone, add_data, add_scenes, reading_of

_SHOWN = {'class/top1': 'top-1', 'class/accuracy': 'averaged over the classes', 'ranking/map': 'mAP'}
_WORSE_CLASSES = 8


def add_commands(commands: Any) -> None:
    """Add ``fit``.

    Args:
        commands: argparse's subparsers.
    """
    parser = add_command(commands, 'fit', fit)
    parser.add_argument(
        'data',
        nargs='*',
        metavar='DATA',
        help='class folders or label files; later ones correct the labels of earlier ones',
    )
    add_output(parser, 'the model, a .pth file', required=True)
    add_data(parser)
    parser.add_argument(
        '--preset',
        choices=['fast', 'standard', 'best'],
        help='fast solves a head on frozen features; standard, the default, also fine-tunes the last blocks; best '
        'chooses among larger backbones',
    )
    add_backbone(parser)
    parser.add_argument('--accuracy', type=float, help='promise answers that are right this often, such as 0.95')
    add_promise(parser)
    parser.add_argument(
        '--unlabelled', nargs='+', metavar='PHOTOS', help='photos without labels, which are used if they help'
    )
    parser.add_argument(
        '--from',
        dest='previous',
        metavar='MODEL',
        help="keep an earlier model's settings, taxonomy, promise and hold-out",
    )
    parser.add_argument(
        '--time-limit',
        type=float,
        metavar='MINUTES',
        help='pick the image size, fine-tuned depth and epochs to finish in this time',
    )
    parser.add_argument('--hcl', action='store_true', help='fine-tune with the hierarchical curriculum loss')
    parser.add_argument('--difficulty', action='store_true', help='fine-tune with class difficulty weights')
    parser.add_argument(
        '--inner-labels',
        choices=['unknown', 'class'],
        help='what a label at an inner node means: the classes below it are unknown, or it is a class of its own '
        'and they are false',
    )
    add_scenes(parser)
    parser.add_argument('--seed', type=lambda text: positive(text, 0), help='seeds the hold-out and the fine-tune')


def fit(args: argparse.Namespace) -> None:
    """Train a model on your photos, clips or feature rows."""
    with logs_aside():
        from hcl_mm.classifier.classifier import Classifier
        from hcl_mm.classifier.storage import check_model_name

        check_model_name(args.out)
        names = ('weights', 'hcl', 'difficulty', 'time_limit', 'scenes', 'seed', 'device', 'files', 'classes', 'force')
        classifier = Classifier(
            args.hierarchy,
            args.preset,
            args.backbone,
            args.size,
            reading=reading_of(args),
            inner_labels=args.inner_labels,
            work_dir=Path(args.out).with_suffix('.finetune'),
            announce=lambda line: print(line, file=sys.stderr),
            **{name: getattr(args, name) for name in names},
        )
        fit_names = ('val', 'test', 'unlabelled', 'previous', 'accuracy', 'assurance', 'false_alarms')
        classifier.fit(args.data or None, **{name: getattr(args, name) for name in fit_names}).save(args.out)
    if args.json:
        print_json({'model': args.out} | asdict(classifier.result_) | {'calibration': classifier.calibration_})
        return
    print(*describe_fit(classifier), sep='\n')
    print(f'Wrote {args.out}. Next: hcl-mm predict {shlex.quote(args.out)} INPUT')


def describe_fit(classifier: Any) -> list[str]:
    """What a fit chose and how good it is, in a few lines.

    Args:
        classifier: One that was just fitted.
    """
    from hcl_mm.reports.promise import promise_summary

    result = classifier.result_
    lines = [f'Chose {result.method}.']
    if result.samples:
        sizes = (
            f'{result.samples:,} samples of {len(classifier.classes_):,} classes, in {result.scenes:,} scenes or groups'
        )
        lines.append(' '.join([f'It learned from {sizes}.', *result.notes]))
    if result.validation:
        interval = (
            ' The 95% interval of the top-1 is {:.0f} to {:.0f}.'.format(*result.interval) if result.interval else ''
        )
        lines.append(f'On {result.held_out}: {_scores(result.validation)}.{interval}')
    else:
        lines.append('No sample could be held out, so there is no score. Label photos of more scenes, or give --val.')
    if result.baseline:
        lines.append(f'A plain linear head on the same samples: {_scores(result.baseline)}.')
    if result.test:
        lines.append(f'On the test data: {_scores(result.test)}.')
    if classifier.calibration_:
        lines.append(promise_summary(classifier.calibration_))
    if previous := result.previous:
        lines.append(
            f'On {previous["samples"]:,} samples that both models held out, the old one is right on '
            f'{previous["old"]:.1f}% and the new one on {previous["new"]:.1f}%.'
        )
        worse = ['{name} ({old} to {new} of {samples})'.format(**entry) for entry in previous['worse'][:_WORSE_CLASSES]]
        lines.append(f'Classes that got worse: {", ".join(worse)}.' if worse else 'No class lost two samples or more.')
    return lines


def _scores(metrics: Mapping[str, float]) -> str:
    keys = ['class/top1', 'class/accuracy'] if 'class/top1' in metrics else ['ranking/map']
    return ', '.join(f'{metrics[key]:.1f}% {_SHOWN[key]}' for key in keys if key in metrics) or 'no leaf label to score'
