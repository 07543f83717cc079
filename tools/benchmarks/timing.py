"""What the speed benchmarks share: timing two functions in turn, peak memory, and the table."""

import argparse
import statistics
import time
from collections.abc import Callable

import torch
from torch.profiler import ProfilerActivity, profile

Work = Callable[[], object]


def arguments(description: str | None) -> argparse.Namespace:
    """Parse the shared flags, and print the table's header."""
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument('--device', type=torch.device, default='cpu')
    parser.add_argument('--threads', type=int, default=1)
    parser.add_argument('--only', default='', help='run the rows whose name has this')
    parser.add_argument('--repeats', type=int, help="the most pairs of calls, in place of each row's own number")
    parser.add_argument('--profile', action='store_true', help="print our side's slowest operators")
    args = parser.parse_args()
    torch.set_num_threads(args.threads)
    torch.manual_seed(0)
    print('| Work | Ours, ms | Peer, ms | Ours / peer | Peak MB, ours | Peak MB, peer |\n|---|---|---|---|---|---|')
    return args


def seconds(work: Work, args: argparse.Namespace) -> float:
    """One call's time. On one CPU thread that is processor time, which other programs disturb less."""
    on_gpu = args.device.type == 'cuda'
    clock = time.process_time if args.threads == 1 and not on_gpu else time.perf_counter
    wait = torch.cuda.synchronize if on_gpu else lambda: None
    wait()
    start = clock()
    work()
    wait()
    return clock() - start


def peak_megabytes(work: Work, device: torch.device) -> float:
    """How far one call raises the memory in use: the GPU's, or on Linux the process's resident memory."""
    if device.type == 'cuda':
        torch.cuda.reset_peak_memory_stats()
        before = torch.cuda.memory_allocated()
        work()
        return (torch.cuda.max_memory_allocated() - before) / 2**20
    import ctypes

    ctypes.CDLL(None).malloc_trim(0)
    with open('/proc/self/clear_refs', 'w') as file:
        file.write('5')  # resets the peak
    before = _status('VmRSS')
    work()
    return (_status('VmHWM') - before) / 1024


def compare(name: str, ours: Work, peer: Work, args: argparse.Namespace, repeats: int = 15) -> None:
    """Print a row: the medians, and the median ratio, of calls that take turns after one to warm up."""
    memory = [peak_megabytes(work, args.device) for work in (ours, peer)]
    pairs = [(seconds(ours, args), seconds(peer, args)) for _ in range(min(repeats, args.repeats or repeats))]
    first, second = (1000 * statistics.median(side) for side in zip(*pairs))
    ratio = statistics.median(a / b for a, b in pairs)
    shown = f'{ratio:.2f}' if ratio > 0.5 else f'1 / {1 / ratio:.1f}'
    print(f'| {name} | {first:.1f} | {second:.1f} | {shown} | {memory[0]:.0f} | {memory[1]:.0f} |', flush=True)
    if args.profile:
        with profile(activities=[ProfilerActivity.CPU] + [ProfilerActivity.CUDA] * (args.device.type == 'cuda')) as run:
            ours()
        print(run.key_averages().table(sort_by='self_cpu_time_total', row_limit=12))


def _status(field: str) -> int:
    with open('/proc/self/status') as file:
        return next(int(line.split()[1]) for line in file if line.startswith(field))
