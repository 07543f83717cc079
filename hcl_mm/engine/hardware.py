"""Fitting a run to its machine: the process group, the loaders' workers, the batch, and half precision."""

import os

import torch
from mmengine import dist
from mmengine.config import Config
from mmengine.utils.dl_utils import set_multi_processing

from hcl_mm.device import choose_device, gpu_count
from hcl_mm.encoders.encoder import Encoder
from hcl_mm.engine.config import LOADERS
from hcl_mm.launcher import start_process_group

_MOST_WORKERS = 16
_MOST_CPU_WORKERS = 2  # the network needs the other cores
_WORKER_BYTES = 1 << 30  # allowed for a worker, which may be decoding a large photo


def start_group(cfg: Config) -> None:
    """Join a launcher's ranks before the Runner would, so that they share the work of building the data sets."""
    if cfg.get('launcher', 'none') == 'none':
        return
    if choose_device().type == 'cpu':
        start_process_group(cfg.launcher, on_gpu=False)  # MMEngine's launchers assume CUDA
    elif not dist.is_distributed():
        environment = cfg.get('env_cfg') or {}
        set_multi_processing(**environment.get('mp_cfg', {}), distributed=True)
        dist.init_dist(cfg.launcher, **environment.get('dist_cfg', {}))


def complete_loaders(cfg: Config) -> None:
    """Fill in ``num_workers='auto'``, and on a GPU pin the batches unless a loader says not to."""
    on_gpu = choose_device().type == 'cuda'
    for loader in filter(None, map(cfg.get, LOADERS)):
        if loader.get('num_workers') == 'auto':
            loader['num_workers'] = worker_count()
        if not loader.get('num_workers'):
            loader['persistent_workers'] = False
        loader['pin_memory'] = on_gpu and loader.get('pin_memory', True)


def worker_count() -> int:
    """How many processes may decode for this rank: its share of the cores but one, within half of the memory."""
    ranks = int(os.environ.get('LOCAL_WORLD_SIZE') or min(dist.get_world_size(), gpu_count() or 1))
    most = _MOST_WORKERS if choose_device().type == 'cuda' else _MOST_CPU_WORKERS
    if hasattr(os, 'sysconf'):  # Windows has none
        memory = os.sysconf('SC_PHYS_PAGES') * os.sysconf('SC_PAGE_SIZE')
        most = min(most, memory // 2 // ranks // _WORKER_BYTES)
    machine_cores = os.cpu_count() or 1
    # Slurm may have given each rank cores of its own, where torchrun's ranks share theirs.
    allowed_cores = len(os.sched_getaffinity(0)) if hasattr(os, 'sched_getaffinity') else machine_cores
    sharing_ranks = 1 if 'LOCAL_WORLD_SIZE' not in os.environ and allowed_cores < machine_cores else ranks
    return max(0, min(most, allowed_cores // sharing_ranks - 1))


def samples_that_fit(encoder: Encoder, depth: float) -> int:
    """How many samples a fine-tune's step may hold, in half of the free memory of the encoder's GPU."""
    free, _ = torch.cuda.mem_get_info(encoder.device)
    cached = torch.cuda.memory_reserved(encoder.device) - torch.cuda.memory_allocated(encoder.device)
    return max(1, (free + cached) // 2 // step_bytes(encoder, depth))


@torch.no_grad()
def step_bytes(encoder: Encoder, depth: float) -> int:
    """About what a sample adds to a step's memory: the float32 outputs of the layers that learn, and a few others."""
    sizes: list[int] = []
    layers = [module for module in encoder.tower.modules() if next(module.parameters(recurse=False), None) is not None]
    hooks = [
        layer.register_forward_hook(lambda _, __, out: sizes.append(getattr(out, 'nbytes', 0))) for layer in layers
    ]
    side = encoder.settings.resize.size
    try:
        encoder.tower(torch.zeros(encoder.streams, 3, side, side, device=encoder.device))
    finally:
        for hook in hooks:
            hook.remove()
    return int(2 * depth * sum(sizes)) + 4 * max(sizes)


def use_mixed_precision(cfg: Config) -> None:
    """Train in float16, with a gradient scaler. A light fine-tune keeps bfloat16 on a card that has it."""
    cfg.optim_wrapper.type = 'AmpOptimWrapper'
    cfg.optim_wrapper.setdefault('loss_scale', 'dynamic')
