"""Joining the processes that torchrun, Slurm or MPI started into one ``torch.distributed`` group."""

import gc
import os
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta

from hcl_mm.errors import HclError
from hcl_mm.io.ranks import gathered, group_rank, together

_TORCH_NAMES = ('RANK', 'WORLD_SIZE', 'LOCAL_RANK')
_NAMES = {
    'slurm': ('SLURM_PROCID', 'SLURM_NTASKS', 'SLURM_LOCALID'),
    'mpi': ('OMPI_COMM_WORLD_RANK', 'OMPI_COMM_WORLD_SIZE', 'OMPI_COMM_WORLD_LOCAL_RANK'),
}
_PATIENCE = timedelta(hours=12)  # a rank may wait for another's whole share of the photos


def detect_launcher() -> str | None:
    """``'pytorch'`` or ``'slurm'``, if one of them started this process together with others."""
    variables = os.environ
    if 'RANK' in variables and 'MASTER_ADDR' in variables and int(variables.get('WORLD_SIZE', 1)) > 1:
        return 'pytorch'
    # A batch script and an interactive shell have the job's number of tasks too, but are one process.
    is_alone = 'SLURM_PTY_PORT' in variables or ('SLURM_JOB_ID' in variables and 'SLURM_STEP_ID' not in variables)
    tasks = int(variables.get('SLURM_STEP_NUM_TASKS') or variables.get('SLURM_NTASKS') or 1)
    return 'slurm' if 'SLURM_PROCID' in variables and tasks > 1 and not is_alone else None


def start_process_group(launcher: str, on_gpu: bool) -> None:
    """Values on the host travel by gloo. Those on a GPU travel by NCCL, if each rank has a card of its own."""
    import torch

    # Imported later, these two would keep the group as a default argument, and end_process_group could not end it.
    import torch.distributed.nn
    import torch.distributed.optim
    from torch import distributed

    if distributed.is_initialized():
        return
    _set_torch_variables(launcher)
    backend = 'gloo'
    if on_gpu:
        cards = torch.cuda.device_count()
        torch.cuda.set_device(int(os.environ.get('LOCAL_RANK', 0)) % cards)
        if int(os.environ.get('LOCAL_WORLD_SIZE', 1)) <= cards and distributed.is_nccl_available():
            backend = 'cpu:gloo,cuda:nccl'
    distributed.init_process_group(backend, timeout=_PATIENCE)


def end_process_group() -> None:
    """End the group, if there is one. Nothing may still hold it: a gloo thread that outlives Python can abort."""
    distributed = sys.modules.get('torch.distributed')
    if distributed is not None and distributed.is_initialized():
        gc.collect()  # a Runner's cycles hold the group
        distributed.destroy_process_group()


@contextmanager
def joined_ranks(job: object, device: str | None) -> Iterator[None]:
    """Within the block, the ranks of a launcher share the work. Tasks that each have another ``job`` stay apart."""
    launcher = detect_launcher()
    if launcher is None or group_rank()[1] > 1:
        yield
        gathered(None)  # no rank goes on before the first has written
        return
    from hcl_mm.device import choose_device

    start_process_group(launcher, choose_device(device).type == 'cuda')
    try:
        with together():
            if any(other != job for other in gathered(job)):
                end_process_group()
            yield
            gathered(None)  # no rank leaves while another still needs it
    finally:
        end_process_group()


def _set_torch_variables(launcher: str) -> None:
    variables = os.environ
    for torch_name, name in zip(_TORCH_NAMES, _NAMES.get(launcher, ())):
        if name in variables:
            variables[torch_name] = variables[name]
    if launcher == 'slurm' and 'SLURM_STEP_NUM_TASKS' in variables:
        variables['WORLD_SIZE'] = variables['SLURM_STEP_NUM_TASKS']
    nodes = variables.get('SLURM_STEP_NODELIST') or variables.get('SLURM_NODELIST')
    if 'MASTER_ADDR' not in variables and nodes:
        hosts = subprocess.check_output(['scontrol', 'show', 'hostname', nodes], text=True).split()
        variables['MASTER_ADDR'] = hosts[0]
    if launcher != 'pytorch':  # two jobs or steps on one node must not take the same port
        step = int(variables.get('SLURM_JOB_ID', 0)) * 10 + int(variables.get('SLURM_STEP_ID', 0))
        variables.setdefault('MASTER_PORT', str(29_500 - step % 10_000))
    if not {'RANK', 'WORLD_SIZE', 'MASTER_ADDR'} <= variables.keys():
        raise HclError(f'--launcher {launcher} was not started by one. Use tools/dist_train.sh, or drop the flag.')
