"""What a process of the pool does."""

import gc
import multiprocessing
import os
import shutil
import sys
import time
import traceback
import warnings
from collections import Counter
from contextlib import suppress
from multiprocessing.connection import Connection, wait
from pathlib import Path
from typing import Any, NamedTuple

import torch
from filelock import FileLock
from mmengine.config import Config
from mmengine.utils import import_modules_from_strings

from hcl_mm.decision.decoders import decode, distances_to_truth
from hcl_mm.device import default_device
from hcl_mm.engine import BindingHook, CurriculumHook
from hcl_mm.engine.curriculum_hook import shares_by_depth
from hcl_mm.engine.running import build_runner, run_test, run_training
from hcl_mm.errors import HclError
from hcl_mm.evaluation import DumpScores, RankingMetric
from hcl_mm.formats.scores import write_scores
from hcl_mm.functional import node_scores
from hcl_mm.functional.nodes import class_scores, most_specific
from hcl_mm.io.atomic import write_json
from hcl_mm.leaderboard.fit_runs import run_fit
from hcl_mm.leaderboard.jobs import Job
from hcl_mm.leaderboard.records import RunResults, finished, record_path
from hcl_mm.leaderboard.summary import ConfusedPair, CurriculumTrace

_CONFUSIONS = 12


class Place(NamedTuple):
    """Where a process computes: its GPU as ``CUDA_VISIBLE_DEVICES`` names it, or None; and how many threads it has."""

    gpu: str | None
    threads: int


class _QuietConfig(Config):
    """MMEngine lays a config out as text for its log and its hub, which takes a tenth of a small run."""

    pretty_text = '# The config is in the record of this run.'

    def dump(self, file: Any = None) -> None:
        """Write nothing."""


def serve(connection: Connection, folder: Path, place: Place, environment: dict[str, str]) -> None:
    """Run the jobs that are sent, and answer after each, until None comes or the parent ends."""
    gc.freeze()  # a collection would touch, and so copy, all that the imports left before the fork
    os.environ.update(environment, CUDA_VISIBLE_DEVICES=place.gpu or '')
    torch.set_num_threads(place.threads)
    parent = multiprocessing.parent_process()
    assert parent is not None
    with default_device(torch.device('cpu') if place.gpu is None else None), suppress(EOFError, BrokenPipeError):
        while parent.sentinel not in wait([connection, parent.sentinel]) and (job := connection.recv()):
            _work(job, folder)
            connection.send(True)


def _work(job: Job, folder: Path) -> None:
    """Run a job, and write its record, also if it fails. Its output goes to a log beside the record."""
    path = record_path(folder, job.key)
    with FileLock(path.with_name(f'.{job.key}.lock')):  # another leaderboard may share the folder
        if finished(folder, job):
            return
        scratch = path.with_suffix('')
        with open(path.with_suffix('.log'), 'w') as log:
            for stream in (1, 2):
                os.dup2(log.fileno(), stream)
        # A notebook's streams are not those descriptors.
        sys.stdout = sys.stderr = open(2, 'w', buffering=1, errors='backslashreplace', closefd=False)  # noqa: SIM115
        try:
            with warnings.catch_warnings():  # or a warning would reach only the first job's log
                results = run_fit(job) if 'fit' in job.config else _run(job, scratch)
        except Exception as error:
            traceback.print_exc(file=sys.stderr)
            message = str(error) if isinstance(error, HclError) else f'{type(error).__name__}: {error}'
            results = {'status': 'failed', 'error': message}
        shutil.rmtree(scratch, ignore_errors=True)
        write_json(path, job.record(**results))


def _run(job: Job, scratch: Path) -> RunResults:
    config_class = Config if '.pth' in job.keeps else _QuietConfig  # a checkpoint holds its config's text
    cfg = config_class(job.config | {'work_dir': str(scratch)}, format_python_code=False)  # formatting takes seconds
    import_modules_from_strings(**cfg.get('custom_imports') or {'imports': None})
    if job.is_small and not cfg.get('visualizer'):  # nothing would read their output
        cfg.default_hooks.update(logger=None, timer=None)
    scored_splits = {job.split}
    if '.val.npz' in job.keeps:
        scored_splits.add('val')
    for split in scored_splits:
        cfg[f'{split}_evaluator'] = [*cfg[f'{split}_evaluator'], dict(type='hcl_mm.DumpScores')]
    runner = build_runner(cfg, 'train_dataloader')
    runner.built = job.built
    start = time.perf_counter()
    metrics = run_training(runner)
    seconds = time.perf_counter() - start
    curriculum_hook = next((hook for hook in runner.hooks if isinstance(hook, CurriculumHook)), None)
    if '.pth' in job.keeps:
        runner.save_checkpoint(
            str(scratch.parent), f'{scratch.name}.pth', save_optimizer=False, save_param_scheduler=False
        )
    if job.split == 'test':
        metrics = run_test(runner, trained=True)
    loop = runner.test_loop if job.split == 'test' else runner.val_loop
    scorers = loop.evaluator.metrics
    for suffix in {'.npz', '.val.npz'}.intersection(job.keeps):
        dump = scorers[-1] if suffix == '.npz' else runner.val_loop.evaluator.metrics[-1]
        write_scores(scratch.with_suffix(suffix), dump.scores, dump.truth, dump.space.hierarchy.names, None)
    ranking = next((metric for metric in scorers if isinstance(metric, RankingMetric)), None)
    binding = BindingHook.of(runner).binding
    return {
        'status': 'ok',
        'metrics': metrics | {'seconds': seconds},
        'per_class': ranking.per_class if ranking else None,
        'difficulty': binding.difficulty.to_dict() if binding and binding.difficulty else None,
        'curriculum': _curriculum(curriculum_hook, runner.max_iters) if curriculum_hook else None,
        'confusions': _confusions(scorers[-1]) if binding and binding.hierarchy else None,
    }


def _curriculum(hook: CurriculumHook, iterations: int) -> CurriculumTrace:
    """The selected share of each depth over the run."""
    steps, masks, blends = zip(*hook.history)
    depths = hook.curriculum.hierarchy.depths
    by_depth = [shares_by_depth(mask.cpu().numpy(), depths).round(4).tolist() for mask in masks]
    return {'progress': [step / iterations for step in steps], 'blend': list(blends), 'by_depth': by_depth}


def _confusions(dump: DumpScores) -> list[ConfusedPair]:
    """The pairs of true and predicted leaves with the most distance in all."""
    assert dump.scores is not None and dump.truth is not None
    hierarchy = dump.space.hierarchy
    outputs = torch.from_numpy(dump.scores.values)
    truth = torch.from_numpy(dump.truth > 0)
    predicted = decode(node_scores(outputs, dump.space), hierarchy, class_probs=class_scores(outputs, dump.space))
    distances = distances_to_truth(truth, hierarchy).gather(1, predicted[:, None])[:, 0]
    true_ends = most_specific(truth.float(), hierarchy)
    wrong = (distances > 0) & (true_ends.sum(1) == 1)  # with several paths, no one of them was confused
    wrong &= ~torch.from_numpy(dump.truth).isnan().any(1)
    counts = Counter(
        zip(true_ends.argmax(1)[wrong].tolist(), predicted[wrong].tolist(), distances[wrong].int().tolist())
    )
    worst = sorted(counts.items(), key=lambda item: -item[1] * item[0][2])[:_CONFUSIONS]
    return [
        {
            'truth': hierarchy.path(true_node),
            'predicted': hierarchy.path(predicted_node),
            'distance': distance,
            'count': count,
        }
        for (true_node, predicted_node, distance), count in worst
    ]
