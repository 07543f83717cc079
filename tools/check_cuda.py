"""Run every CUDA test and benchmark, and write their results as Markdown tables."""

import argparse
import os
import platform
import subprocess
import sys
import tempfile
from collections import Counter, defaultdict
from pathlib import Path
from xml.etree import ElementTree

import torch

from hcl_mm.io.atomic import write_text

ROOT = Path(__file__).parent.parent
TESTS = [
    'tests/test_devices.py',
    'tests/nn/test_hcl.py',
    'tests/engine/test_cuda.py',
    'tests/engine/test_training.py',
    'tests/engine/test_fine_tune.py',
    'tests/engine/test_launched.py',
    'tests/classifier/test_devices.py',
    'tests/heads/test_ensemble.py',
    'tests/heads/test_search.py',
]
BENCHMARKS = ['embedding', 'fine_tuning', 'losses', 'training', 'scoring', 'scale', 'segmentation']
_MOST_TEST_PROCESSES = 8  # they share the first card


def run(*arguments: str | Path, **variables: str) -> subprocess.CompletedProcess:
    """Run Python in the checkout, and show what it printed."""
    command = [sys.executable, *map(str, arguments)]
    environment = os.environ | variables
    done = subprocess.run(command, cwd=ROOT, env=environment, text=True, capture_output=True)
    print(done.stdout, done.stderr, sep='', flush=True)
    return done


def test_table(files: list[str]) -> tuple[list[str], bool]:
    """A row for each test function, over its cases; and whether all passed."""
    counts: dict[str, Counter] = defaultdict(Counter)
    with tempfile.TemporaryDirectory() as folder:
        flags = ['-q', '-n', 'auto', f'--maxprocesses={_MOST_TEST_PROCESSES}', f'--junitxml={folder}/all.xml']
        status = run('-m', 'pytest', *flags, *files, HCL_MM_TEST_CUDA='1').returncode
        for case in ElementTree.parse(f'{folder}/all.xml').iter('testcase'):
            outcome = next((part.tag for part in case if part.tag in ('failure', 'error', 'skipped')), 'passed')
            counts[f'{case.get("classname")}.{case.get("name", "").partition("[")[0]}'][outcome] += 1
    rows = [
        f'| {name} | {n["passed"]} | {n["failure"] + n["error"]} | {n["skipped"]} |'
        for name, n in sorted(counts.items())
    ]
    return ['| Test | Passed | Failed | Skipped |', '|---|---|---|---|', *rows], status == 0


def main() -> int:
    """The status is 1 if a test or a benchmark failed. A benchmark whose data or package is missing is only noted."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument('-o', '--out', type=Path, default=Path('work_dirs/cuda.md'))
    parser.add_argument('--device', type=torch.device, default='cuda', help='of the benchmarks')
    parser.add_argument('--tests', nargs='+', default=TESTS)
    parser.add_argument('--benchmarks', nargs='*', choices=BENCHMARKS, default=BENCHMARKS)
    args = parser.parse_args()
    if args.device.type == 'cuda' and not torch.cuda.is_available():
        parser.error('torch finds no GPU. Check nvidia-smi, and that this is a CUDA build of torch.')
    name = torch.cuda.get_device_name(args.device) if args.device.type == 'cuda' else args.device
    table, passed = test_table(args.tests)
    versions = f'Python {platform.python_version()}, torch {torch.__version__}, CUDA {torch.version.cuda}'
    lines = [f'# {name}', '', f'GPUs: {torch.cuda.device_count()}. {versions}.', '', *table]
    write_text(args.out, '\n'.join(lines) + '\n')
    for benchmark in args.benchmarks:
        done = run(f'tools/benchmarks/{benchmark}.py', '--device', str(args.device))
        lines += ['', f'## {benchmark}.py', '', done.stdout.rstrip()]
        if done.returncode:
            cause = done.stderr.strip().rpartition('\n')[2]
            lines += ['', f'Stopped: {cause}']
            passed &= 'no such file' in cause or cause.startswith('ModuleNotFoundError')
        write_text(args.out, '\n'.join(lines) + '\n')
    print(f'Wrote {args.out}.')
    return 0 if passed else 1


if __name__ == '__main__':
    sys.exit(main())
