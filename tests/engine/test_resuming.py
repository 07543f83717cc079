"""A loop by iterations resumes at once, and with the batches of an unbroken run."""

import random
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from mmengine.dataset import DefaultSampler, InfiniteSampler
from mmengine.runner import IterBasedTrainLoop
from torch.testing import assert_close
from torch.utils.data import DataLoader, RandomSampler

from hcl_mm import HclError
from hcl_mm.apis import train
from hcl_mm.datasets.features import FeatureDataset
from hcl_mm.engine.resuming import ResumingHook
from tests.runs import feature_config, load

SAMPLERS = {
    'infinite': lambda data: InfiniteSampler(data, seed=5),
    'by passes': lambda data: DefaultSampler(data, seed=5),
    "PyTorch's": RandomSampler,
}


class Noisy(list):
    def __getitem__(self, index):
        return index, random.random(), np.random.rand(), torch.rand(()).item()


def batches(sampler, start, workers=0, rank=0, size=3):
    data = Noisy(range(10))
    loader = DataLoader(
        data, size, sampler=SAMPLERS[sampler](data), num_workers=workers, collate_fn=list, drop_last=True
    )
    runner = SimpleNamespace(train_dataloader=loader, seed=5, rank=rank, iter=start, cfg={}, _resume=False)
    runner.visualizer = None
    runner.train_loop = loop = IterBasedTrainLoop(runner, loader, 9)
    ResumingHook().before_train_epoch(runner)
    drawn = [next(loop.dataloader_iterator) for _ in range(9)]
    ResumingHook().after_train(runner)
    return [batch for batch in drawn if batch][: 9 - start]


@pytest.mark.parametrize('sampler', SAMPLERS)
def test_random_transforms_repeat_after_a_resume_and_with_workers(sampler):
    whole = batches(sampler, 0)
    assert batches(sampler, 5) == whole[5:] and batches(sampler, 4, workers=1) == whole[4:]
    samples = sum(whole, [])
    assert len({sample[0] for sample in samples[:9]}) == 9 and [sample[0] for sample in samples[:9]] != [
        sample[0] for sample in samples[9:18]
    ]
    assert len({sample[1:] for sample in samples + sum(batches(sampler, 0, rank=1), [])}) == 54


def test_data_that_fills_no_batch_is_refused():
    with pytest.raises(HclError, match='does not fill one batch'):
        batches('by passes', 0, size=11)


@pytest.mark.parametrize('sampler', ['InfiniteSampler', 'DefaultSampler'])
def test_a_resumed_run_loads_only_the_batches_that_it_trains_on(tmp_path, monkeypatch, sampler):
    options = {
        'train_cfg': dict(_delete_=True, by_epoch=False, max_iters=16, val_interval=99),
        'train_dataloader.sampler.type': sampler,
        'default_hooks.checkpoint': dict(type='CheckpointHook', by_epoch=False, interval=13),
        'log_processor': dict(by_epoch=False),
        'model.head.loss': dict(type='hcl_mm.BCELoss'),
        'custom_hooks': [],
        'randomness.seed': None,
    }
    sizes, fetch = [], FeatureDataset.__getitems__

    def noisy(dataset, indices):
        sizes.append(len(dataset))
        return (batch := fetch(dataset, indices)) | {
            'inputs': batch['inputs'] + np.random.rand() * (len(dataset) == 64)
        }

    monkeypatch.setattr(FeatureDataset, '__getitems__', noisy)
    train(config := feature_config(tmp_path), options)
    sizes.clear()
    train(config, options | {'resume': True, 'load_from': str(tmp_path / 'run/iter_13.pth'), 'work_dir': str(tmp_path)})
    assert sizes.count(64) == 3
    assert_close(
        *(load(run_folder / 'iter_16.pth')['state_dict'] for run_folder in (tmp_path, tmp_path / 'run')), rtol=0, atol=0
    )
