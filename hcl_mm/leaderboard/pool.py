"""Running jobs side by side, each in a process of its own that is forked after the imports."""

import multiprocessing
import os
import sys
import time
from collections.abc import Sequence
from multiprocessing.pool import ThreadPool
from pathlib import Path
from queue import SimpleQueue
from typing import Any, cast

import joblib
from tqdm import tqdm

from hcl_mm.io.atomic import write_json
from hcl_mm.leaderboard.jobs import Job
from hcl_mm.leaderboard.records import RunRecord, finished, read_record, record_path
from hcl_mm.leaderboard.worker import work


def run_jobs(jobs: Sequence[Job], folder: Path, workers: int | None = None) -> None:
    """Run those that have not succeeded before. A run that crashes is recorded as failed, and the others go on.

    Args:
        jobs: The runs.
        folder: The leaderboard's folder.
        workers: How many at once; by default one for each GPU, or for each core if there is none.
    """
    pending = [job for job in {job.key: job for job in jobs}.values() if not finished(folder, job)]
    if not pending:
        return
    (folder / 'runs').mkdir(parents=True, exist_ok=True)
    gpus = _gpus()
    cores = joblib.cpu_count()
    # On the CPU each run has one thread, so that its result does not depend on how many run beside it.
    slots: SimpleQueue[int] = SimpleQueue()
    workers = workers or len(gpus) or cores
    threads = max(1, cores // workers) if gpus else 1
    for slot in range(workers):
        slots.put(slot)
    # Asking for CUDA in the usual way would start it in the fork server, and then no child could use it.
    os.environ.setdefault('PYTORCH_NVML_BASED_CUDA_CHECK', '1')
    context = multiprocessing.get_context('forkserver')
    context.set_forkserver_preload(
        [work.__module__, 'torch._dynamo', 'matplotlib.pyplot', 'sklearn.preprocessing', 'timm']
    )

    def run(job: Job) -> str:
        """A pool of processes would fail all its jobs when one crashes, so a pool of threads waits for one each."""
        if not finished(folder, job):
            record_path(folder, job.key).unlink(missing_ok=True)  # an earlier failure is not this run's
        slot = slots.get()
        environment = dict(os.environ)
        if gpus:
            environment['CUDA_VISIBLE_DEVICES'] = gpus[slot % len(gpus)]
        process = context.Process(target=work, args=(job, folder, threads, environment))
        started.append(process)
        process.start()
        process.join()
        slots.put(slot)
        return f'{job.label}: {_outcome(job, folder, process.exitcode)}'

    started: list[Any] = []
    start = time.monotonic()
    try:
        with ThreadPool(workers) as pool:
            for done, line in enumerate(pool.imap_unordered(run, pending), 1):
                if done == 1:  # the first run also waited for the imports
                    start = time.monotonic()
                seconds_left = (time.monotonic() - start) / max(1, done - 1) * (len(pending) - done)
                estimate = f'; about {tqdm.format_interval(seconds_left)} left' if workers < done < len(pending) else ''
                print(f'[{done}/{len(pending)}] {line}{estimate}', file=sys.stderr)
    finally:
        for process in filter(context.Process.is_alive, started):
            process.kill()


def _outcome(job: Job, folder: Path, status: int | None) -> str:
    path = record_path(folder, job.key)
    record = read_record(path)
    if record is None:
        error = f'The process ended with status {status}, perhaps out of memory.'
        record = cast(RunRecord, job.record(status='failed', error=error))
        write_json(path, record)
    if record['status'] == 'ok':
        return f'{record["metrics"]["seconds"]:.0f} s'
    return f'failed: {record["error"]} See {path.with_suffix(".log")}'


def _gpus() -> list[str]:
    import torch

    count = torch.cuda.device_count()
    return os.environ.get('CUDA_VISIBLE_DEVICES', ','.join(map(str, range(count)))).split(',')[:count]
