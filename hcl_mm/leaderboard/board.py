"""From a spec to its summary: tune on validation data, run the seeds, and gather the rows."""

import platform
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from hcl_mm.apis.scoring import score
from hcl_mm.errors import HclError, warn
from hcl_mm.formats.per_class import mean_per_class
from hcl_mm.io.stored import stamp
from hcl_mm.leaderboard.jobs import Job, JobMaker, describe_point
from hcl_mm.leaderboard.pool import run_jobs
from hcl_mm.leaderboard.records import read_record, record_path
from hcl_mm.leaderboard.spec import Options, Spec
from hcl_mm.leaderboard.statistics import compare_ranks, paired_interval, spread

Row = dict[str, Any]


def run_board(spec: Spec, folder: Path, workers: int | None = None, maker: JobMaker | None = None) -> dict[str, Any]:
    """Run what is missing, and return the summary."""
    maker = maker or JobMaker(spec, folder)
    if spec.split == 'test' and (shared := [name for name in spec.datasets if maker.tests_on_validation(name)]):
        note = f'The test data of {", ".join(shared)} is also its validation data.'
        warn(note)
        spec = replace(spec, notes=f'{spec.notes} {note}'.strip())

    tuning = tune(spec, maker, workers, least=2)
    chosen = {pair: _best(spec, tuning[pair]) if pair in tuning else spec.points(*pair)[0] for pair in spec.pairs()}
    finals = {
        pair: [] if point is None else [maker.job(*pair, point, seed, spec.split) for seed in spec.seeds]
        for pair, point in chosen.items()
    }
    run_jobs([job for jobs in finals.values() for job in jobs], folder, workers)
    rows = [
        _trained_row(spec, pair, chosen[pair], tuning.get(pair, []), _records(jobs, folder))
        for pair, jobs in finals.items()
    ]
    if leaks := {
        row['dataset']: row['metrics']['leak/samples']['mean'] for row in rows if 'leak/samples' in row['metrics']
    }:
        counts = ', '.join(f'{count:g} in {dataset}' for dataset, count in leaks.items())
        warn(note := f'Some scored samples are in the training data too: {counts}.')
        spec = replace(spec, notes=f'{spec.notes} {note}'.strip())
    rows += map(_predicted_row, spec.predictions)
    rows += [
        _row(entry['dataset'], entry['method'], 'published', {'published': entry['metrics']})
        | {'source': entry['source']}
        for entry in spec.published
    ]
    return summarise(spec, rows) | {'versions': maker.versions, 'machine': platform.machine()}


def tune(
    spec: Spec, maker: JobMaker, workers: int | None, least: int = 1
) -> dict[tuple[str, str], list[dict[str, Any]]]:
    """Each grid point's value on the validation data, for the rows that have at ``least`` so many."""
    trials = {
        pair: [(point, [maker.job(*pair, point, seed, 'val') for seed in spec.tuning_seeds]) for point in points]
        for pair in spec.pairs()
        if len(points := spec.points(*pair)) >= least
    }
    run_jobs([job for tried in trials.values() for _, jobs in tried for job in jobs], maker.folder, workers)
    return {
        pair: [_trial(spec, point, _records(jobs, maker.folder)) for point, jobs in tried]
        for pair, tried in trials.items()
    }


def summarise(spec: Spec, rows: list[Row]) -> dict[str, Any]:
    """Add the comparisons to the rows. A failed or published row takes no part in them."""
    rows = sorted(rows, key=lambda row: list(spec.datasets).index(row['dataset']))
    whole = {(row['dataset'], row['method']): row for row in rows if row['kind'] != 'published' and not row['errors']}
    for (dataset, method), row in whole.items():
        baseline = whole.get((dataset, spec.baseline))
        if baseline is None or method == spec.baseline or not row['kind'] == baseline['kind'] == 'trained':
            continue
        for name, cell in row['metrics'].items():
            if name in baseline['metrics']:
                cell['difference'] = paired_interval(cell['values'], baseline['metrics'][name]['values'], spec.alpha)
    return stamp('leaderboard-summary') | {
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
        'ranks': {name: ranks for name in spec.metrics if (ranks := _ranks(spec, whole, name))},
    }


def _records(jobs: list[Job], folder: Path) -> list[dict[str, Any]]:
    missing = {'status': 'failed', 'error': 'The run left no record.'}
    return [read_record(record_path(folder, job.key)) or job.record(**missing) for job in jobs]


def _trial(spec: Spec, point: Options, records: list[dict[str, Any]]) -> dict[str, Any]:
    if errors := [record['error'] for record in records if record['status'] != 'ok']:
        return {'point': point, 'value': None, 'error': errors[0]}
    if any(spec.select_by not in record['metrics'] for record in records):
        raise HclError(
            f'{spec.path}: select_by is {spec.select_by}, which the runs do not report. '
            f'Choose among: {", ".join(records[0]["metrics"])}.'
        )
    return {'point': point, 'value': float(np.mean([record['metrics'][spec.select_by] for record in records]))}


def _best(spec: Spec, trials: list[dict[str, Any]]) -> Options | None:
    scored = [trial for trial in trials if trial['value'] is not None]
    best = min if spec.is_lower_better(spec.select_by) else max
    return best(scored, key=lambda trial: trial['value'])['point'] if scored else None


def _row(dataset: str, method: str, kind: str, results: dict[str, dict[str, float]], errors: Any = ()) -> Row:
    """A metric is shown only if every run reports it."""
    names = [name for name in next(iter(results.values()), {}) if all(name in result for result in results.values())]
    values = {name: {run: result[name] for run, result in results.items()} for name in names}
    metrics = {name: spread(list(own.values())) | {'values': own} for name, own in values.items()}
    return {
        'dataset': dataset,
        'method': method,
        'kind': kind,
        'runs': len(results),
        'errors': list(errors),
        'metrics': metrics,
    }


def _trained_row(
    spec: Spec, pair: tuple[str, str], point: Options | None, trials: list[dict], records: list[dict[str, Any]]
) -> Row:
    good = [record for record in records if record['status'] == 'ok']
    errors = [f'Seed {record["seed"]}: {record["error"]}' for record in records if record['status'] != 'ok']
    if point is None:
        errors = [f'Every point of the grid failed: {trials[0]["error"]}']
    first = good[0] if good else {}
    return _row(*pair, 'trained', {str(record['seed']): record['metrics'] for record in good}, errors) | {
        'chosen': describe_point(point or {}),
        'tuning': trials,
        'swept': spec.methods[pair[1]].swept,
        'keys': [record['key'] for record in records],
        'per_class': mean_per_class([record['per_class'] for record in good if record['per_class']]),
        'curriculum': first.get('curriculum'),
        'confusions': first.get('confusions'),
    }


def _predicted_row(entry: dict[str, Any]) -> Row:
    options = {key: entry[key] for key in ('hierarchy', 'activation', 'ignore', 'coherent') if key in entry}
    results, errors = {}, []
    for file in entry['scores']:
        try:
            results[file] = score(entry['truth'], file, **options).metrics
        except HclError as error:
            errors.append(str(error))
    return _row(entry['dataset'], entry['method'], 'predictions', results, errors)


def _ranks(spec: Spec, rows: dict[tuple[str, Any], Row], metric: str) -> dict[str, Any] | None:
    """Over the methods that have the metric on every data set."""
    means = {pair: row['metrics'][metric]['mean'] for pair, row in rows.items() if metric in row['metrics']}
    datasets = list(dict.fromkeys(dataset for dataset, _ in means))
    methods = [m for m in dict.fromkeys(method for _, method in means) if all((d, m) in means for d in datasets)]
    if len(datasets) < 2 or len(methods) < 2:
        return None
    table = np.array([[means[dataset, method] for method in methods] for dataset in datasets])
    return {'datasets': datasets, 'methods': methods} | compare_ranks(table, spec.is_lower_better(metric), spec.alpha)
