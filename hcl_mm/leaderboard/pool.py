"""Running jobs side by side, in processes that are forked after the imports."""

import multiprocessing
import os
import sys
import time
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import suppress
from multiprocessing.connection import wait
from pathlib import Path
from typing import Any, NamedTuple, cast

import joblib
import torch
from tqdm import tqdm

from hcl_mm.device import gpu_count
from hcl_mm.io.atomic import write_json
from hcl_mm.leaderboard.jobs import Job
from hcl_mm.leaderboard.records import RunRecord, finished, read_record, record_path
from hcl_mm.leaderboard.worker import Place, serve

_SMALL_JOBS_A_PROCESS = 25  # MMEngine keeps each run's logger and messages until its process ends
_HAS_SAFE_FORK = sys.platform == 'linux'  # Windows has no fork, and macOS's libraries do not survive one


class _Pool(NamedTuple):
    """Jobs, a place for each that runs at once, and how many of them one process does."""

    jobs: list[Job]
    places: list[Place]
    jobs_a_process: int


def run_jobs(jobs: Sequence[Job], folder: Path, workers: int | None = None) -> None:
    """Run those that have not succeeded before. A run that crashes is recorded as failed, and the others go on.

    Small runs take less time than starting CUDA does, so they go to the CPU's cores even where there is a GPU.

    Args:
        jobs: The runs.
        workers: How many at once; by default one for each core, or for each GPU where those are used.
    """
    pending = [job for job in {job.key: job for job in jobs}.values() if not finished(folder, job)]
    if not pending:
        return
    (folder / 'runs').mkdir(parents=True, exist_ok=True)
    pools = plan_pools(pending, workers)
    at_once = max(len(pool.places) for pool in pools)
    start = time.monotonic()
    for done, line in enumerate((line for pool in pools for line in _run_pool(pool, folder)), 1):
        if done == 1:  # the first run also waited for the imports
            start = time.monotonic()
        seconds_left = (time.monotonic() - start) / max(1, done - 1) * (len(pending) - done)
        estimate = f'; about {tqdm.format_interval(seconds_left)} left' if at_once < done < len(pending) else ''
        print(f'[{done}/{len(pending)}] {line}{estimate}', file=sys.stderr)


def plan_pools(jobs: Sequence[Job], workers: int | None) -> list[_Pool]:
    """Where the small jobs run, and where the others do."""
    cores = joblib.cpu_count()
    # On the CPU each run has one thread, so that its result does not depend on how many run beside it.
    on_cores = [Place(gpu=None, threads=1)] * (workers or cores)
    for_large = on_cores
    if gpus := _gpus():
        count = workers or len(gpus)
        for_large = [Place(gpus[slot % len(gpus)], max(1, cores // count)) for slot in range(count)]
    pools = [
        _Pool([job for job in jobs if job.is_small], on_cores, _SMALL_JOBS_A_PROCESS),
        _Pool([job for job in jobs if not job.is_small], for_large, 1),
    ]
    return [pool for pool in pools if pool.jobs]


class _Worker:
    """A process that does the jobs that it is sent."""

    def __init__(self, context: Any, place: Place, folder: Path) -> None:
        self.place = place
        self.jobs: list[Job] = []
        self.connection, far_end = context.Pipe()
        self.process = context.Process(target=serve, args=(far_end, folder, place, dict(os.environ)))
        self.process.start()
        far_end.close()

    def send(self, job: Job) -> None:
        self.jobs.append(job)
        with suppress(OSError):  # it has crashed, which waiting for it will show
            self.connection.send(job)

    def has_survived(self) -> bool:
        """Once its job has ended."""
        with suppress(EOFError, OSError):
            return self.connection.poll() and self.connection.recv()
        return False

    def stop(self) -> None:
        with suppress(OSError):
            self.connection.send(None)
        self.process.join()
        self.connection.close()


def _run_pool(pool: _Pool, folder: Path) -> Iterator[str]:
    """A line for each job, as it ends. An executor of processes would fail all its jobs when one crashes."""
    context = _context(pool)
    waiting = deque(pool.jobs)
    busy: list[_Worker] = []

    def give_next(worker: _Worker) -> None:
        job = waiting.popleft()
        if not finished(folder, job):
            record_path(folder, job.key).unlink(missing_ok=True)  # an earlier failure is not this run's
        busy.append(worker)
        worker.send(job)

    try:
        for place in pool.places[: len(waiting)]:
            give_next(_Worker(context, place, folder))
        while busy:
            signs = {sign: worker for worker in busy for sign in (worker.connection, worker.process.sentinel)}
            worker = signs[wait(list(signs))[0]]
            job = worker.jobs[-1]
            goes_on = worker.has_survived() and len(worker.jobs) < pool.jobs_a_process and bool(waiting)
            if not goes_on:
                worker.stop()
            busy.remove(worker)
            if waiting:
                give_next(worker if goes_on else _Worker(context, worker.place, folder))
            yield f'{job.label}: {_outcome(job, folder, worker.process.exitcode)}'
    finally:
        for worker in busy:
            worker.process.kill()


def _context(pool: _Pool) -> Any:
    """A fork server spends seconds on the imports, so small jobs are forked from this process where that is safe."""
    if not _HAS_SAFE_FORK:
        return multiprocessing.get_context('spawn')
    if pool.jobs_a_process > 1 and _can_fork():
        return multiprocessing.get_context('fork')
    if gpu_count():  # asking for CUDA in the usual way would start it in the fork server, and no child could use it
        os.environ.setdefault('PYTORCH_NVML_BASED_CUDA_CHECK', '1')
    context = multiprocessing.get_context('forkserver')
    context.set_forkserver_preload([serve.__module__, 'torch._dynamo', 'matplotlib.pyplot', 'timm'])
    return context


def _can_fork() -> bool:
    """CUDA, a group of ranks and autograd's own threads do not survive a fork."""
    if gpu_count() or torch.distributed.is_initialized():
        return False
    with suppress(OSError):
        return not any('autograd' in name.read_text() for name in Path('/proc/self/task').glob('*/comm'))
    return False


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
    count = gpu_count()
    return os.environ.get('CUDA_VISIBLE_DEVICES', ','.join(map(str, range(count)))).split(',')[:count]
