"""The one place that chooses a device."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

import torch

from hcl_mm.errors import HclError, quote

_DEFAULT: ContextVar[torch.device | None] = ContextVar('device', default=None)
_LOCAL_RANK_VARIABLES = ('LOCAL_RANK', 'SLURM_LOCALID', 'OMPI_COMM_WORLD_LOCAL_RANK')


def gpu_count() -> int:
    """How many GPUs work. Torch also counts a card whose driver is too old for it."""
    return torch.cuda.device_count() if torch.cuda.is_available() else 0


def choose_device(name: str | torch.device | None = None) -> torch.device:
    """The device to compute on.

    Args:
        name: Such as ``'cpu'`` or ``'cuda:1'``. By default it is this process's GPU if one works, and else the CPU.
    """
    if name is None:
        return _DEFAULT.get() or _default_device()
    try:
        return torch.empty(0, device=name).device
    except (RuntimeError, AssertionError, ImportError) as error:
        reason = str(error).partition(os.linesep)[0].partition('. ')[0]
        raise HclError(f'The device {quote(name)} cannot be used ({quote(reason)}). Try cpu.') from None


@contextmanager
def default_device(device: torch.device | None) -> Iterator[None]:
    """Make a device the one that :func:`choose_device` gives, for code that is built from a config. None keeps it."""
    token = _DEFAULT.set(device or _DEFAULT.get())
    try:
        yield
    finally:
        _DEFAULT.reset(token)


def with_float64(device: torch.device) -> torch.device:
    """Where to run what follows the network. Apple's GPU has no float64, which heads, losses and rules need."""
    return torch.device('cpu') if device.type == 'mps' else device


@contextmanager
def one_thread() -> Iterator[None]:
    """Compute on one thread, so that sums have one order on any number of cores."""
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        yield
    finally:
        torch.set_num_threads(threads)


def has_fast_int8(device: torch.device) -> bool:
    """Whether a device is an x86 CPU with AVX2. The gain from 8 bits has not been measured on others."""
    return device.type == 'cpu' and torch.backends.cpu.get_cpu_capability() in ('AVX2', 'AVX512')


def has_vnni() -> bool:
    """Whether the CPU has the instructions that are made for 8-bit products."""
    if not hasattr(torch.cpu, 'get_capabilities'):  # an older PyTorch knows only AVX-512's
        return torch.cpu._is_vnni_supported()
    capabilities = torch.cpu.get_capabilities()
    return bool(capabilities.get('avx512_vnni') or capabilities.get('avx_vnni'))


def has_fast_bfloat16(device: torch.device) -> bool:
    """Whether a device computes in bfloat16 itself. Without that, bfloat16 is several times slower than float32."""
    if device.type == 'cuda':
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return device.type == 'cpu' and torch.cpu._is_avx512_bf16_supported()


def chosen_device() -> torch.device | None:
    """The device of the enclosing :func:`default_device`, if there is one."""
    return _DEFAULT.get()


def _default_device() -> torch.device:
    gpus = gpu_count()
    if not gpus:
        return torch.device('cpu')
    local_ranks = [os.environ[name] for name in _LOCAL_RANK_VARIABLES if name in os.environ]
    if local_ranks:
        return torch.device('cuda', int(local_ranks[0]) % gpus)
    return torch.device('cuda', torch.cuda.current_device())
