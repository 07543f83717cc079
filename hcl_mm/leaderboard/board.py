"""From a spec to its summary: tune on validation data, run the seeds, and gather the rows."""

import platform
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from hcl_mm.errors import HclError, warn
from hcl_mm.formats.per_class import mean_per_class
from hcl_mm.io.stored import stamp
from hcl_mm.leaderboard.jobs import Job, JobMaker, describe_point
from hcl_mm.leaderboard.pool import run_jobs
from hcl_mm.leaderboard.records import RunRecord, read_record, record_path
from hcl_mm.leaderboard.spec import PredictionsEntry, PublishedEntry, Spec
from hcl_mm.leaderboard.statistics import compare_ranks, paired_interval, spread
from hcl_mm.leaderboard.summary import GridTrial, MethodRanks, MetricResult, Row, Summary
from hcl_mm.type_aliases import Overrides


def run_board(
    spec: Spec, folder: Path, workers: int | None = None, maker: JobMaker | None = None, score: Any = None
) -> Summary:
    """Run what is missing, and return the summary.

    Args:
        workers: How many runs at once; by default one for each GPU, or for each core if there is none.
        score: ``hcl_mm.apis.score``, for a spec that has predictions.
    """
    maker = maker or JobMaker(spec, folder)
    if spec.split == 'test':
        shared = [name for name in spec.datasets if maker.tests_on_validation(name)]
        if shared:
            spec = _with_warning(spec, f'The test data of {", ".join(shared)} is also its validation data.')

    tuning = tune(spec, maker, workers, least=2)
    chosen: dict[tuple[str, str], Overrides | None] = {}
    for pair in spec.pairs():
        if pair in tuning:
            chosen[pair] = _best(spec, tuning[pair])
        else:
            chosen[pair] = spec.points(*pair)[0]
    finals: dict[tuple[str, str], list[Job]] = {pair: [] for pair in chosen}
    for pair, point in chosen.items():
        if point is not None:
            finals[pair] = [maker.job(*pair, point, seed, spec.split) for seed in spec.seeds]
    run_jobs([job for jobs in finals.values() for job in jobs], folder, workers)
    rows = [
        _trained_row(spec, pair, chosen[pair], tuning.get(pair, []), _records(jobs, folder))
        for pair, jobs in finals.items()
    ]
    leaks = {row['dataset']: row['metrics']['leak/samples']['mean'] for row in rows if 'leak/samples' in row['metrics']}
    if leaks:
        counts = ', '.join(f'{count:g} in {dataset}' for dataset, count in leaks.items())
        spec = _with_warning(spec, f'Some scored samples are in the training data too: {counts}.')
    rows += [_predicted_row(entry, score) for entry in spec.predictions]
    rows += map(_published_row, spec.published)
    summary = summarise(spec, rows)
    summary['versions'] = maker.versions
    summary['machine'] = platform.machine()
    return summary


def tune(spec: Spec, maker: JobMaker, workers: int | None, least: int = 1) -> dict[tuple[str, str], list[GridTrial]]:
    """Score each grid point on the validation data.

    Args:
        workers: How many runs at once; by default one for each GPU, or for each core if there is none.
        least: A row whose grid has fewer points than this is skipped.

    Returns:
        For each data set and method, a :class:`~hcl_mm.leaderboard.summary.GridTrial` for each point.
    """
    trials = {}
    for pair in spec.pairs():
        points = spec.points(*pair)
        if len(points) >= least:
            trials[pair] = [
                (point, [maker.job(*pair, point, seed, 'val') for seed in spec.tuning_seeds]) for point in points
            ]
    run_jobs([job for tried in trials.values() for _, jobs in tried for job in jobs], maker.folder, workers)
    return {
        pair: [_trial(spec, point, _records(jobs, maker.folder)) for point, jobs in tried]
        for pair, tried in trials.items()
    }


def summarise(spec: Spec, rows: list[Row]) -> Summary:
    """Add the comparisons to the rows. A failed or published row takes no part in them.

    Args:
        rows: The rows, whose metrics get their ``difference`` in place.
    """
    rows = sorted(rows, key=lambda row: list(spec.datasets).index(row['dataset']))
    complete_rows: dict[tuple[str, Any], Row] = {
        (row['dataset'], row['method']): row for row in rows if row['kind'] != 'published' and not row['errors']
    }
    for (dataset, method), row in complete_rows.items():
        baseline = complete_rows.get((dataset, spec.baseline))
        if baseline is None or method == spec.baseline or not row['kind'] == baseline['kind'] == 'trained':
            continue
        for name, result in row['metrics'].items():
            if name in baseline['metrics']:
                result['difference'] = paired_interval(
                    result['values'], baseline['metrics'][name]['values'], spec.alpha
                )
    rankings = {}
    for name in spec.metrics:
        ranking = _ranks(spec, complete_rows, name)
        if ranking:
            rankings[name] = ranking
    header = stamp('leaderboard-summary')
    return {
        'format': header['format'],
        'version': header['version'],
        'title': spec.title,
        'notes': spec.notes,
        'split': spec.split,
        'seeds': spec.seeds,
        'baseline': spec.baseline,
        'select_by': spec.select_by,
        'alpha': spec.alpha,
        'metrics': spec.metrics,
        'lower_is_better': [name for name in spec.metrics if spec.is_lower_better(name)],
        'rows': rows,
        'ranks': rankings,
    }


def _with_warning(spec: Spec, note: str) -> Spec:
    """Warn, and add the same text to the spec's notes."""
    warn(note)
    return replace(spec, notes=f'{spec.notes} {note}'.strip())


def _records(jobs: list[Job], folder: Path) -> list[RunRecord]:
    records = []
    for job in jobs:
        record = read_record(record_path(folder, job.key))
        if record is None:
            record = job.record(status='failed', error='The run left no record.')
        records.append(record)
    return records


def _trial(spec: Spec, point: Overrides, records: list[RunRecord]) -> GridTrial:
    if errors := [record['error'] for record in records if record['status'] != 'ok']:
        return {'point': point, 'value': None, 'error': errors[0]}
    if any(spec.select_by not in record['metrics'] for record in records):
        raise HclError(
            f'{spec.path}: select_by is {spec.select_by}, which the runs do not report. '
            f'Choose among: {", ".join(records[0]["metrics"])}.'
        )
    return {'point': point, 'value': float(np.mean([record['metrics'][spec.select_by] for record in records]))}


def _best(spec: Spec, trials: list[GridTrial]) -> Overrides | None:
    scored = [(trial['value'], trial['point']) for trial in trials if trial['value'] is not None]
    if not scored:
        return None
    best = min if spec.is_lower_better(spec.select_by) else max
    _, point = best(scored, key=lambda pair: pair[0])
    return point


def _row(dataset: str, method: str, kind: str, results: dict[str, dict[str, float]], errors: Any = ()) -> Row:
    """A metric is shown only if every run reports it."""
    names = [name for name in next(iter(results.values()), {}) if all(name in result for result in results.values())]
    metrics: dict[str, MetricResult] = {}
    for name in names:
        values = {run: result[name] for run, result in results.items()}
        metrics[name] = {**spread(list(values.values())), 'values': values}
    return {
        'dataset': dataset,
        'method': method,
        'kind': kind,
        'runs': len(results),
        'errors': list(errors),
        'metrics': metrics,
    }


def _trained_row(
    spec: Spec, pair: tuple[str, str], point: Overrides | None, trials: list[GridTrial], records: list[RunRecord]
) -> Row:
    succeeded = [record for record in records if record['status'] == 'ok']
    errors = [f'Seed {record["seed"]}: {record["error"]}' for record in records if record['status'] != 'ok']
    if point is None:
        errors = [f'Every point of the grid failed: {trials[0]["error"]}']
    row = _row(*pair, 'trained', {str(record['seed']): record['metrics'] for record in succeeded}, errors)
    row['chosen'] = describe_point(point or {})
    row['tuning'] = trials
    row['swept'] = spec.methods[pair[1]].swept
    row['keys'] = [record['key'] for record in records]
    row['per_class'] = mean_per_class([record['per_class'] for record in succeeded if record['per_class']])
    row['curriculum'] = succeeded[0].get('curriculum') if succeeded else None
    row['confusions'] = succeeded[0].get('confusions') if succeeded else None
    return row


def _predicted_row(entry: PredictionsEntry, score: Any) -> Row:
    options = {key: value for key, value in entry.items() if key in ('hierarchy', 'activation', 'ignore', 'coherent')}
    results = {}
    errors = []
    for file in entry['scores']:
        try:
            results[file] = score(entry['truth'], file, **options).metrics
        except HclError as error:
            errors.append(str(error))
    return _row(entry['dataset'], entry['method'], 'predictions', results, errors)


def _published_row(entry: PublishedEntry) -> Row:
    row = _row(entry['dataset'], entry['method'], 'published', {'published': entry['metrics']})
    row['source'] = entry['source']
    return row


def _ranks(spec: Spec, rows: dict[tuple[str, str], Row], metric: str) -> MethodRanks | None:
    """Over the methods that have the metric on every data set."""
    means = {pair: row['metrics'][metric]['mean'] for pair, row in rows.items() if metric in row['metrics']}
    datasets = list(dict.fromkeys(dataset for dataset, _ in means))
    all_methods = dict.fromkeys(method for _, method in means)
    methods = [method for method in all_methods if all((dataset, method) in means for dataset in datasets)]
    if len(datasets) < 2 or len(methods) < 2:
        return None
    table = np.array([[means[dataset, method] for method in methods] for dataset in datasets])
    rank_test = compare_ranks(table, spec.is_lower_better(metric), spec.alpha)
    return {'datasets': datasets, 'methods': methods, **rank_test}
