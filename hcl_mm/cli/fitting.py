"""``fit``."""

import argparse
import shlex
import sys
from collections.abc import Mapping
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import Any

from hcl_mm.cli.arguments import add_job, job_arguments
from hcl_mm.cli.common import add_command, add_output, check_paths, logs_aside, print_json
from hcl_mm.cli.launching import launched
from hcl_mm.io.ranks import alone
from hcl_mm.type_aliases import JsonObject

_CLASSIFIER = 'classifier/classifier.py:Classifier'
_FIT = f'{_CLASSIFIER}.fit'
_SHOWN = {
    'class/top1': 'top-1',
    'class/accuracy': 'averaged over the classes',
    'ranking/map': 'mAP',
    'ranking/micro_ap': 'micro AP',
}
_WORSE_CLASSES = 8


def add_commands(commands: Any) -> None:
    """Add ``fit``."""
    parser = add_command(commands, 'fit', fit)
    add_output(parser, 'the model, a .pth file', required=True)
    add_job(parser, _FIT, {'data': '[DATA...]'}, without=['labels'])
    add_job(parser, _CLASSIFIER, {}, without=['work_dir', 'announce'])


def fit(args: argparse.Namespace) -> None:
    """Train a model on your photos, clips or feature rows."""
    check_paths(args, 'data', 'val', 'test', 'unlabelled', 'previous', 'hierarchy', 'boxes', 'rename', 'classes')
    with logs_aside(), launched(args) as is_main_rank:
        from hcl_mm.classifier.classifier import Classifier
        from hcl_mm.classifier.storage import check_model_name

        check_model_name(args.out)
        classifier = Classifier(
            **job_arguments(args, _CLASSIFIER),
            work_dir=Path(args.out).with_suffix('.finetune'),
            announce=partial(print, file=sys.stderr) if is_main_rank else None,
        )
        classifier.fit(**job_arguments(args, _FIT))
        if not is_main_rank:
            return
        with alone():
            classifier.save(args.out)
    if args.json:
        print_json({'model': args.out} | fit_record(classifier) | {'calibration': classifier.calibration_})
        return
    print(*describe_fit(classifier), sep='\n')
    print(f'Wrote {args.out}. Next: hcl-mm predict {shlex.quote(args.out)} INPUT')


def fit_record(classifier: Any) -> JsonObject:
    """A fit's result as plain data."""
    return asdict(classifier.result_) | {'unused': [entry._asdict() for entry in classifier.result_.unused]}


def describe_fit(classifier: Any) -> list[str]:
    """What a fit chose and how good it is, in a few lines."""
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
    keys = ['class/top1', 'class/accuracy'] if 'class/top1' in metrics else ['ranking/map', 'ranking/micro_ap']
    return ', '.join(f'{metrics[key]:.1f}% {_SHOWN[key]}' for key in keys if key in metrics) or 'no leaf label to score'
