"""A pass over training samples that leaves no trace."""

import math
from typing import Any

import torch
from torch.utils.data import DataLoader

from hcl_mm.engine import seeding
from hcl_mm.engine.binding import model_of


@torch.no_grad()
def forward_samples(runner: Any, count: int) -> None:
    """Compute the training loss of ``count`` seeded samples, which are the same for any number of ranks.

    The model is in training mode, so the losses are those that training will see. Its buffers, such as batch-norm
    statistics, and every random generator are put back afterwards.

    Args:
        count: The number of samples, over all ranks.
    """
    model = model_of(runner)
    loader = runner.train_dataloader
    ranks = runner.world_size
    generator = torch.Generator().manual_seed(runner.seed)
    order = torch.randperm(len(loader.dataset), generator=generator)[:count]
    batch_size = loader.batch_size or getattr(loader.batch_sampler, 'batch_size', 32)
    if len(order) < 2 * ranks:  # batch norm needs two samples
        order = order.repeat(2 * ranks)
    # Equal numbers of batches on all ranks, for synchronised batch norm.
    steps = min(math.ceil(len(order) / ranks / batch_size), len(order) // ranks // 2)
    batches = [batch.tolist() for batch in order[runner.rank :: ranks].tensor_split(steps)]
    buffers = [(buffer, buffer.clone()) for buffer in model.buffers()]
    was_training = model.training
    with seeding.kept_random_state():
        seeding.reseed(runner.seed, runner.rank)
        model.train()
        for batch in DataLoader(
            loader.dataset, batch_sampler=batches, collate_fn=loader.collate_fn, num_workers=loader.num_workers
        ):
            model._run_forward(model.data_preprocessor(batch, True), mode='loss')
    model.train(was_training)
    for buffer, saved in buffers:
        buffer.copy_(saved)
