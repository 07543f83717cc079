"""``features``, ``keyframes``, ``difficulty`` and ``difficulty-report``."""

import argparse
import os
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Any

from hcl_mm.cli.common import (
    add_command,
    add_config,
    add_output,
    logs_aside,
    positive,
    print_json,
    print_table,
    read_config,
)
from hcl_mm.cli.launching import launched
from hcl_mm.errors import listing
from hcl_mm.type_aliases import Keywords

if TYPE_CHECKING:
    from hcl_mm.difficulty.advice import Advice
    from hcl_mm.formats.per_class import Records

_ADVISED = 8  # of each list; the page has more


def add_commands(commands: Any) -> None:
    """Add the four commands."""
    extracting = add_command(commands, 'features', features)
    measuring = add_command(commands, 'difficulty', difficulty)
    for parser in (extracting, measuring):
        add_config(parser)
        parser.add_argument('--model', help='a timm name or an MMPretrain config; resnet50.a1_in1k by default')
        parser.add_argument('--size', type=positive, help="the side of the network's input in pixels; 224 by default")
        parser.add_argument('--weights', help="the network's weights: hf://OWNER/MODEL or a file")
    extracting.add_argument('-o', '--out', metavar='FOLDER', help='also write each split there as an .npz file')
    add_output(measuring, 'the JSON file of weights to write', required=True)
    measuring.add_argument(
        '--factors', nargs='+', metavar='NAME', help='any of frequency, visual, semantic, cooccurrence and measured'
    )
    measuring.add_argument('--results', nargs='+', metavar='CSV', help='per_class.csv of runs, for the measured factor')
    measuring.add_argument('--invert', nargs='+', metavar='NAME', help='factors to replace by 1 minus their value')
    measuring.add_argument('--norms', help='the concreteness norms as txt or xlsx, or "wordnet" for an estimate')
    measuring.add_argument('--cap', type=float, help='the largest weight, as a multiple of the median; 10 by default')
    measuring.add_argument(
        '--raw', dest='normalize', action='store_const', const=False, help='do not scale the weights to a mean of 1'
    )

    parser = add_command(commands, 'difficulty-report', difficulty_report)
    parser.add_argument('weights', help='the file from hcl-mm difficulty')
    parser.add_argument(
        '-o', '--out', required=True, metavar='FOLDER', help='the folder for index.html and the figures'
    )
    parser.add_argument('--results', nargs='+', default=[], metavar='CSV', help='per_class.csv of runs without weights')
    parser.add_argument('--weighted', nargs='+', default=[], metavar='CSV', help='per_class.csv of runs with weights')
    parser.add_argument(
        '--scores', metavar='NPZ', help='scores from hcl-mm test --out, to show which classes are confused'
    )
    parser.add_argument(
        '--predict-from',
        nargs=2,
        metavar=('WEIGHTS', 'CSV'),
        help="predict each class's AP from another data set's weights and per_class.csv",
    )

    parser = add_command(commands, 'keyframes', keyframes)
    add_config(parser)
    parser.add_argument('--jobs', type=positive, default=os.cpu_count(), help='how many clips are read at once')


def features(args: argparse.Namespace) -> None:
    """Extract pretrained features of a config's images or clips into the cache."""
    with logs_aside(), launched(args) as is_main_rank:
        cfg = read_config(args)
        from hcl_mm.apis.precomputing import extract_features

        extractor = _passed_flags(args, 'model', 'size', 'weights')
        summaries = extract_features(cfg, extractor, args.out if is_main_rank else None)
    if not is_main_rank:
        return
    if args.json:
        print_json(summaries)
    elif summaries:
        print_table(
            ['split', *next(iter(summaries.values()))],
            ([split, *summary.values()] for split, summary in summaries.items()),
        )


def keyframes(args: argparse.Namespace) -> int:
    """Check a config's clips, and extract their frames into the cache."""
    with logs_aside():
        cfg = read_config(args)
        from hcl_mm.apis.precomputing import extract_keyframes

        summary = extract_keyframes(cfg, args.jobs)
    for problem in summary['bad'].values():
        print(f'bad clip: {problem}', file=sys.stderr)
    if args.json:
        print_json(summary)
    else:
        where = 'sound. A frozen model caches their features'
        if summary['caches']:
            where = f'in {", ".join(summary["caches"])}'
        print(f'{summary["clips"] - len(summary["bad"])} of {summary["clips"]} clips are {where}.')
    return 1 if summary['bad'] else 0


def difficulty(args: argparse.Namespace) -> None:
    """Measure how hard each class of a config's training data is."""
    results = _mean_results(args.results or [])
    with logs_aside():
        cfg = read_config(args)
        from hcl_mm.apis.precomputing import measure_config

        options = _passed_flags(args, 'factors', 'invert', 'norms', 'cap', 'normalize')
        weights = measure_config(cfg, options | {'extractor': _passed_flags(args, 'model', 'size', 'weights')}, results)
    weights.to_file(args.out)
    if args.json:
        print_json(weights.to_dict())
        return
    hardest = weights.hardest(15)
    rows = ([record['name'], record['samples'], *record['factors'].values(), record['weight']] for record in hardest)
    print_table(['class', 'samples', *weights.settings['factors'], 'weight'], rows, 'The hardest classes')
    print(f'Wrote the weights of {len(weights.classes)} classes to {args.out}.')


def difficulty_report(args: argparse.Namespace) -> None:
    """Write the class difficulty page, advise on the hard classes, and predict each class's AP."""
    from hcl_mm.difficulty import DifficultyWeights
    from hcl_mm.difficulty.advice import RunScores
    from hcl_mm.difficulty.prediction import PerformanceModel
    from hcl_mm.formats.per_class import read_per_class
    from hcl_mm.reports.difficulty import write_difficulty_report

    results = _mean_results(args.results)
    weighted = _mean_results(args.weighted)
    held_out = RunScores.from_file(args.scores) if args.scores else None
    source = None
    if args.predict_from:
        ap = {record['name']: record['ap'] for record in read_per_class(args.predict_from[1])}
        source = PerformanceModel(DifficultyWeights.from_file(args.predict_from[0]), ap)
    statistics = write_difficulty_report(
        Path(args.out), DifficultyWeights.from_file(args.weights), results, weighted, source, held_out
    )
    if args.json:
        print_json(statistics)
        return
    if 'fit' in statistics:
        print_table(
            ['factor', 'Pearson with AP', 'Spearman'],
            ([factor, *correlations.values()] for factor, correlations in statistics['fit']['factors'].items()),
        )
    for name, errors in (
        ('Cross-validated', statistics.get('fit')),
        ('Fitted on the other data', statistics.get('transfer')),
    ):
        if errors:
            error = errors['error']
            constant_error = errors['constant_error']
            print(f'{name}, AP is predicted within {error:.1f} points; by a constant, {constant_error:.1f}.')
    _print_advice(statistics['advice'])
    print(f'The report is {Path(args.out) / "index.html"}')


def _print_advice(advice: 'Advice') -> None:
    tables = (
        (advice.get('confused'), 'Confused with a neighbour', ['class', 'is said of', 'times', 'of its false alarms']),
        (advice.get('abstract'), 'Perhaps too abstract to see', ['class', 'concreteness', 'AP']),
    )
    for records, title, header in tables:
        if records:
            print_table(header, (list(record.values()) for record in records[:_ADVISED]), title)
    if advice['no_samples']:
        print(f'{len(advice["no_samples"])} classes have no training sample: {listing(advice["no_samples"])}.')


def _mean_results(files: list[str]) -> 'Records':
    from hcl_mm.formats.per_class import mean_per_class, read_per_class

    return mean_per_class(list(map(read_per_class, files)))


def _passed_flags(args: argparse.Namespace, *names: str) -> Keywords:
    return {name: getattr(args, name) for name in names if getattr(args, name) is not None}
