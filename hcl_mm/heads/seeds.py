"""Random draws that neither depend on the caller's, nor disturb them."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch


@contextmanager
def seeded(seed: int, device: torch.device) -> Iterator[None]:
    """Seed the host and a device, and put their states back afterwards."""
    with torch.random.fork_rng([device] if device.type == 'cuda' else []):
        torch.default_generator.manual_seed(seed)
        if device.type == 'cuda':
            torch.cuda.default_generators[device.index or 0].manual_seed(seed)
        yield
