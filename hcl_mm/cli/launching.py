"""Running a command on every rank of torchrun or Slurm."""

import argparse
import os
import warnings
from collections.abc import Iterator
from contextlib import contextmanager

from hcl_mm.io.ranks import group_rank
from hcl_mm.launcher import joined_ranks


@contextmanager
def launched(args: argparse.Namespace) -> Iterator[bool]:
    """Join the ranks that have the same command, if there are any. Gives whether this one is to write and to speak."""
    job = {name: str(value) for name, value in vars(args).items() if name not in ('run', 'device')}
    with joined_ranks([os.getcwd(), job], vars(args).get('device')):
        if group_rank()[0] == 0:
            yield True
            return
        with warnings.catch_warnings(action='ignore'):
            yield False
