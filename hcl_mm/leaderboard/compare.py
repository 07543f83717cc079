"""Did it help on this data? The flat baseline against the candidates that suit a config, as a leaderboard."""

import copy
import math
import os
import sys
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, TypedDict

import numpy as np
import torch
from mmengine.config import Config

from hcl_mm.classifier.storage import load_model, save_model
from hcl_mm.datasets.describe import describe, parts_of, samples_of
from hcl_mm.datasets.overlap import have_same_contents, identities_of
from hcl_mm.engine.binding import bind_to
from hcl_mm.engine.config import as_list, innermost, is_type, load_config, plain, project_of
from hcl_mm.engine.runner import runner_class
from hcl_mm.engine.running import our_errors
from hcl_mm.engine.sizing import fill_auto
from hcl_mm.errors import HclError, warn
from hcl_mm.io.atomic import atomic_path, write_json
from hcl_mm.io.config_text import Name, write_config
from hcl_mm.io.weights import read_checkpoint
from hcl_mm.leaderboard.board import run_board, tune
from hcl_mm.leaderboard.candidates import BASELINE, Setup, dataset_key, softmax_candidates
from hcl_mm.leaderboard.gain import Rescorer, gain_interval
from hcl_mm.leaderboard.jobs import Datasets, JobMaker, describe_point
from hcl_mm.leaderboard.records import record_path
from hcl_mm.leaderboard.report import write_report
from hcl_mm.leaderboard.spec import Dataset, Method, Spec
from hcl_mm.leaderboard.summary import GridTrial
from hcl_mm.leaderboard.tag_candidates import tag_candidates
from hcl_mm.models.loss import build_module
from hcl_mm.samples import SampleTable
from hcl_mm.samples.scenes import find_scenes
from hcl_mm.type_aliases import ConfigData, Overrides

_DATA = 'data'
_TEST_SHARE = 0.2


class BestSetting(TypedDict):
    """A method's best ``value`` on the validation data, and the ``setting`` that gave it, in words."""

    value: float
    setting: str


class _BestPoint(TypedDict):
    value: float
    point: Overrides


@dataclass(frozen=True)
class Comparison:
    """What :func:`compare` measured.

    Attributes:
        metric: What was compared.
        baseline: The flat baseline's value on the test data, as the mean over the seeds.
        best: The value of ``best_method`` on the test data, as the mean over the seeds.
        gain: The difference; positive is better, also for a distance.
        interval: The ends of its 95% interval.
        verdict: ``'helps'``, ``'no clear difference'`` or ``'hurts'``.
        best_method: The candidate that was best on the validation data.
        winner: That, or ``'flat'`` if ``lead`` is at most ``margin``.
        validation: Each method's best value there, with the setting that gave it.
        test: The means of the other metrics of the two methods.
        samples: The test samples that count. A ``class/`` metric skips those that have only a coarse label.
        seeds: How many runs each mean is over.
        config: The winner's config file.
        checkpoint: The winner's weights, of the first seed.
        report: The leaderboard's page.
        lead: The gain on the validation data, over the same seeds.
        margin: For a config that is flat itself, the most that chance gives 19 times in 20; else 0.
    """

    metric: str
    baseline: float
    best: float
    gain: float
    interval: tuple[float, float]
    verdict: str
    best_method: str
    winner: str
    validation: dict[str, BestSetting]
    test: dict[str, dict[str, float]]
    samples: int
    seeds: int
    config: str
    checkpoint: str
    report: str
    lead: float = 0.0
    margin: float = 0.0

    def describe(self) -> str:
        """The gain, its interval and the verdict."""
        low, high = self.interval
        return (
            f'{self.best_method} against flat: {self.gain:+.2f} {self.metric} (95% interval {low:+.2f} to {high:+.2f}, '
            f'over {self.seeds} seeds and {self.samples} test samples). Verdict: {self.verdict}.'
        )


def compare(
    config: str | Path | Config,
    work_dir: str | Path,
    metric: str | None = None,
    seeds: int = 5,
    jobs: int | None = None,
) -> Comparison:
    """Tune each method on the validation data, and score the best and the baseline once on the test data.

    Runs that are done are kept, so a second call goes on where the first stopped.

    Args:
        config: A training config, or its file.
        work_dir: For the runs, the report, and the winner's ``best.py`` and ``best.pth``, and the other's
            ``runner_up.*``.
        metric: By default mAP for several labels a sample; else top-1, or class-averaged accuracy if they are skewed.
        seeds: Runs of each of the two methods on the test data.
        jobs: Runs at once; by default one a GPU or core.
    """
    cfg = load_config(config)
    folder = Path(work_dir).absolute()
    runner_class(cfg)  # refuses now what every run would
    if seeds < 2:
        raise HclError(f'--seeds {seeds}: an interval over the seeds needs two or more.')
    with our_errors():
        setup, tested = prepare(cfg, folder)
    return compare_methods(setup, tested, methods_for(setup), folder, metric, seeds, jobs)


def compare_methods(
    setup: Setup,
    tested: SampleTable,
    methods: dict[str, Method],
    folder: Path,
    metric: str | None,
    seeds: int,
    jobs: int | None,
) -> Comparison:
    """:func:`compare` for these methods, one of which is the baseline."""
    is_single = setup.binding.activation == 'softmax'
    metric = metric or ('ranking/map' if not is_single else 'class/accuracy' if setup.is_skewed else 'class/top1')
    rescorer = Rescorer(metric, setup.binding.space, is_single or setup.data.single_label, tuple(setup.data.counts()))
    spec = spec_of(setup, methods, metric, seeds, folder)
    maker = JobMaker(spec, folder, keeps_outputs=True, datasets=setup.datasets)
    sign = -1 if spec.is_lower_better(metric) else 1

    print(f'Tuning on the validation data: {", ".join(spec.methods)}.', file=sys.stderr)
    validation = _best_points(tune(spec, maker, jobs), sign)
    ranked = sorted(validation, key=lambda name: -sign * validation[name]['value'])  # in a tie, the simpler
    best = next(name for name in ranked if name != BASELINE)
    print(f'Testing {best} against {BASELINE}, {seeds} seeds each.', file=sys.stderr)
    summary = run_board(
        replace(spec, methods={name: spec.methods[name] for name in (BASELINE, best)}), folder, jobs, maker
    )
    rows = {row['method']: row for row in summary['rows']}
    for name, row in rows.items():
        if row['errors'] or metric not in row['metrics']:
            raise HclError(f'{name} has no {metric} on the test data. {" ".join(row["errors"][:1])}')

    def gain_on(data: SampleTable, suffix: str, alpha: float) -> tuple[float, float, float]:
        ours, theirs = (
            [rescorer.of(record_path(folder, key, suffix)) for key in rows[name]['keys']] for name in (best, BASELINE)
        )
        is_local = data.features is not None or all(map(os.path.exists, data.files or ['']))
        groups = find_scenes(data) if is_local else np.arange(len(data))
        if data is not tested and len(set(groups.tolist())) < 2:  # one group leaves only its samples to go by
            groups = np.arange(len(data))
        gain, *ends = (sign * end for end in gain_interval(ours, theirs, groups, alpha))
        return gain, min(ends), max(ends)

    validated = describe(setup.datasets.build(setup.cfg.val_dataloader.dataset), setup.binding.classes)
    lead, least, _ = gain_on(validated, '.val.npz', 0.1)
    gain, low, high = gain_on(tested, '.npz', 0.05)
    # The best of several near-equal candidates often leads by chance, which is no reason to change a flat config.
    margin = lead - least if methods[BASELINE].options == setup.as_given().options else 0.0
    winner = best if lead > margin else BASELINE
    other = BASELINE if winner == best else best
    means = {name: {key: cell['mean'] for key, cell in row['metrics'].items()} for name, row in rows.items()}
    _, runner_up = _write_model(maker, 'runner_up', other, validation[other]['point'], rows[other]['keys'][0])
    comparison = Comparison(
        metric,
        means[BASELINE][metric],
        means[best][metric],
        gain,
        (low, high),
        'helps' if low > 0 else 'hurts' if high < 0 else 'no clear difference',
        best,
        winner,
        {
            name: {'value': trial['value'], 'setting': describe_point(trial['point'])}
            for name, trial in validation.items()
        },
        means,
        len(tested) - (_coarse_count(tested) if is_single and metric.startswith('class/') else 0),
        seeds,
        *_write_model(maker, 'best', winner, validation[winner]['point'], rows[winner]['keys'][0]),
        str(folder / 'index.html'),
        lead,
        margin,
    )
    _add_frozen_backbone(setup.cfg, [comparison.checkpoint, runner_up])
    write_report(summary, folder, comparison)
    write_json(folder / 'comparison.json', vars(comparison))
    return comparison


def _coarse_count(data: SampleTable) -> int:
    return 0 if data.unknown is None else int((np.diff(data.unknown.indptr) > 1).sum())


def prepare(cfg: Config, folder: Path) -> tuple[Setup, SampleTable]:
    """Give the config a test split of its own, and read its data; features are extracted here, once.

    Args:
        cfg: It is changed in place.
        folder: For the file that notes a new hold-out.
    """
    if project_of(cfg) or not cfg.get('train_dataloader') or not cfg.get('val_dataloader'):
        raise HclError(f'{cfg.filename}: compare needs an MMPretrain classifier with training and validation data.')
    if not cfg.get('test_dataloader'):
        cfg.test_dataloader = copy.deepcopy(cfg.val_dataloader)
        cfg.test_cfg = copy.deepcopy(cfg.val_cfg)
    datasets = Datasets()
    val, test = (datasets.build(cfg[f'{split}_dataloader'].dataset) for split in ('val', 'test'))
    if have_same_contents(identities_of(val), identities_of(test)):
        _hold_out(cfg, folder)
        test = datasets.build(cfg.test_dataloader.dataset)
    fill_auto(cfg, 'train_dataloader')
    train = datasets.build(cfg.train_dataloader.dataset)
    binding = bind_to(build_module(cfg.model), train, as_list(cfg.val_evaluator))
    if binding is None:
        raise HclError(f'{cfg.filename}: its training data has no class names. Give the data set classes=[...].')
    data = samples_of(parts_of(train)[0]) if binding.unknown else None
    setup = Setup.of(cfg, binding, data or describe(train, binding.classes))
    return replace(setup, datasets=datasets), describe(test, binding.classes)


def _hold_out(cfg: Config, folder: Path) -> None:
    """With one held-out part for both jobs, carve another from the training data."""
    keys = {split: dataset_key(cfg, split, 'split') for split in ('train', 'val', 'test')}
    train, val = (_at(cfg, keys[split]) for split in ('train', 'val'))
    if not str(train.get('type')).startswith('hcl_mm.') or (train.get('split') is None) != (val.get('split') is None):
        raise HclError(f'{cfg.filename}: tests on its validation data. Give it a test_dataloader with other data.')
    if train.get('split') is not None:
        share = train.get('test_share') or _TEST_SHARE
        for split, key in keys.items():
            _at(cfg, key).update(split=split, test_share=share)
        warn(f'{cfg.filename}: has no test data of its own, so {share:.0%} of the data is held out as such.')
        return
    train.update(split='train', holdout=str(folder / 'holdout.json'))
    kept = {key: val[key] for key in ('pipeline', 'test_mode') if key in val}
    val.clear()
    val.update(copy.deepcopy(train) | kept | {'split': 'val'})
    warn(f'{cfg.filename}: tests on its validation data, so a tenth of the training data is held out for validation.')


def _at(cfg: Any, key: str) -> Any:
    for part in key.split('.'):
        cfg = cfg[part]
    return cfg


def methods_for(setup: Setup) -> dict[str, Method]:
    """The baseline, the candidates, and the config's own method if it is none of them."""
    methods = (softmax_candidates if setup.binding.activation == 'softmax' else tag_candidates)(setup)
    if all(method.options != setup.as_given().options for method in methods.values()):
        methods['your config'] = setup.as_given()
    if len(methods) < 2:
        raise HclError(
            f'{setup.cfg.filename}: there is nothing to compare, as its classes have no hierarchy and are of like '
            'sizes. Give it a taxonomy; hcl-mm hierarchy from-wordnet builds one.'
        )
    return methods


def spec_of(setup: Setup, methods: dict[str, Method], metric: str, seeds: int, folder: Path) -> Spec:
    """Our metrics replace the config's of their kind, with their defaults, so that they can be worked out again."""
    kinds = ['ClassAverageMetric', 'RankingMetric', *['HierarchicalMetric'] * setup.has_tree]
    cfg = copy.deepcopy(setup.cfg)
    metrics = as_list(cfg.val_evaluator)
    named = {key: config[key] for config in metrics for key in ('hierarchy', 'classes') if config.get(key)}
    named |= setup.named()
    others = [config for config in metrics if not is_type(config, *kinds, 'DumpScores')]
    cfg.val_evaluator = cfg.test_evaluator = [*(dict(type=f'hcl_mm.{kind}', **named) for kind in kinds), *others]
    if setup.binding.activation == 'softmax':
        shown = ['class/top1', 'class/accuracy', 'class/macro_f1', *['hier/leaf_dist'] * setup.has_tree]
    else:
        shown = ['ranking/map', 'ranking/auc', 'ranking/micro_ap', 'class/macro_f1']
    path = Path(cfg.filename or folder / 'config.py')
    return Spec(
        path, f'What helps on {path.stem}', {_DATA: Dataset([cfg])}, methods, list(range(seeds)), [0],
        list(dict.fromkeys([metric, *shown])), metric, BASELINE, 'test', 0.05, [], {}, [], [], '',
    )  # fmt: skip


def _best_points(tuning: dict[tuple[str, str], list[GridTrial]], sign: int) -> dict[str, _BestPoint]:
    best = {}
    for (_, name), trials in tuning.items():
        scored = [
            _BestPoint(value=trial['value'], point=trial['point']) for trial in trials if trial['value'] is not None
        ]
        if scored:
            best[name] = max(scored, key=lambda trial: sign * trial['value'])
        elif name == BASELINE:
            raise HclError(f'The baseline failed: {trials[0]["error"]}')
        else:
            warn(f'{name} is left out, as it failed: {trials[0]["error"]}')
    if len(best) < 2:
        raise HclError('Every candidate failed. Mend the cause that is named above, and run again.')
    return best


def _write_model(maker: JobMaker, stem: str, name: str, point: Overrides, key: str) -> tuple[str, str]:
    config = maker.folder / f'{stem}.py'
    weights = maker.folder / f'{stem}.pth'
    variables = plain(maker.config(_DATA, name, point, 0).to_dict())
    variables |= {'work_dir': str(maker.folder / stem), 'randomness': variables.get('randomness', {}) | {'seed': 0}}
    shared = {variable: variables.pop(variable) for variable in ('hierarchy', 'classes') if variable in variables}
    comment = f'Written by hcl-mm compare: {name}, {describe_point(point)}.'
    write_config(config, comment, shared | _by_reference(variables, shared), force=True)
    checkpoint = read_checkpoint(record_path(maker.folder, key, '.pth'))
    choices = sum(math.prod(map(len, method.grid.values())) for method in maker.spec.methods.values())
    checkpoint['meta']['hcl_mm'] |= {'chosen_on': 'val', 'choices': choices}
    with atomic_path(weights) as partial:
        torch.save(checkpoint, partial)
    return str(config), str(weights)


def _by_reference(value: Any, shared: ConfigData) -> Any:
    """A config's part that names the shared variables, where it held copies of them."""
    if isinstance(value, list):
        return [_by_reference(item, shared) for item in value]
    if not isinstance(value, dict):
        return value
    return {
        key: Name(key) if key in shared and item == shared[key] else _by_reference(item, shared)
        for key, item in value.items()
    }


def _add_frozen_backbone(cfg: Config, checkpoints: list[str]) -> None:
    """Make whole the checkpoints of heads on cached features. They have one backbone, which is built once."""
    dataset = innermost(cfg.train_dataloader.dataset)
    if not is_type(dataset, 'CachedFeatureDataset'):
        return
    encoder = None
    for checkpoint in checkpoints:
        model = load_model(checkpoint)
        if model.takes_pictures:
            if encoder is None:
                encoder = model.encoder
            model.encoder = encoder
            save_model(model, checkpoint)
