"""The light fine-tune from a config, and fitting a run to its machine."""

import os
import sys
from unittest.mock import MagicMock

import numpy as np
import pytest
import torch
from PIL import Image

from hcl_mm import HclError, compat
from hcl_mm.datasets import FineTuneDataset, LoadImage, fine_tune
from hcl_mm.datasets.mirroring import mirrorable_classes
from hcl_mm.encoders.encoder import Encoder
from hcl_mm.engine import hardware
from hcl_mm.engine.config import load_config
from hcl_mm.engine.running import build_runner, run_training, train
from hcl_mm.hierarchy.hierarchy import index_rows
from hcl_mm.io.boxes import Box
from hcl_mm.samples import SampleTable
from hcl_mm.samples.item import Item
from tests.runs import feature_config, fine_tune_config, load

pytestmark = pytest.mark.usefixtures('own_folder')


def table_of(pictures, labels, classes, boxes=None):
    items = [Item(Image.fromarray(picture), box) for picture, box in zip(pictures, boxes or [None] * len(pictures))]
    ids = list(map(str, range(len(items))))
    marks = index_rows([[label] for label in labels], len(classes))
    return SampleTable('A test', ids, classes, marks, items=items, groups=ids, single_label=True)


def dataset_of(table, monkeypatch, **options):
    monkeypatch.setattr(FineTuneDataset, 'read', lambda _: table)
    encoder = dict(name='test_vit', size=32)
    return FineTuneDataset({}, encoder, 'random', tokens=False, multi_label=False, **options)


def bars():
    """A bright bar on the left, on the right, or along the top."""
    pictures = np.random.default_rng(0).integers(60, size=(36, 32, 32, 3), dtype=np.uint8)
    pictures[:12, :, :8] = pictures[12:24, :, -8:] = pictures[24:, :8] = 255
    return table_of(pictures, np.arange(36) // 12, ('left', 'right', 'top'))


class Pixels(Encoder):
    """Its features are the pixels, from which left and right can be told."""

    def forward(self, views):
        return views[:, 0, ::4, ::4].flatten(1).float()


class Blind(Pixels):
    def forward(self, views):
        return super().forward(views) + super().forward(views.flip(3))


@pytest.mark.parametrize('network', [Pixels, Blind])
def test_left_and_right_are_not_mirrored_whether_or_not_the_frozen_network_can_tell_them(network):
    assert mirrorable_classes(bars(), network.pretrained('test_vit', 32, 'random')).tolist() == [False, False, True]


def test_only_the_samples_of_mirrorable_classes_are_flipped(monkeypatch):
    monkeypatch.setattr(fine_tune, 'mirrorable_classes', lambda *_: np.array([False, True, True]))
    monkeypatch.setattr(fine_tune, '_random_crop', lambda frames, _: frames)
    dataset = dataset_of(bars(), monkeypatch, augment=True)
    dataset.choose_mirrored()
    dataset.epoch_seed = (0, 0)
    is_on_left = dataset.inputs_of(np.arange(24))[:, 0, 16, 0, 0] == 255
    assert is_on_left[:12].all() and 0 < is_on_left[12:].sum() < 12


def test_a_box_is_what_is_trained_on(monkeypatch, own_folder):
    picture = np.zeros((40, 60, 3), np.uint8)
    picture[10:30, 30:50] = 200
    box = Box(30, 10, 20, 20)
    table = table_of([picture] * 2, [0, 1], ('a', 'b'), [box, Box(0, 0, 20, 20)])
    inside, outside = dataset_of(table, monkeypatch, augment=True).inputs_of(np.arange(2))
    assert (inside == 200).all() and (outside == 0).all()
    Image.fromarray(picture).save('a.png')
    assert np.array_equal(LoadImage()({'img_path': 'a.png', 'box': tuple(box)})['img'], picture[10:30, 30:50])


def test_an_option_reaches_the_parts_that_were_given_its_variable(own_folder):
    config = fine_tune_config(own_folder)
    cfg = load_config(config, {'tokens': False, 'encoder.size': 64})
    dataset = cfg.train_dataloader.dataset
    assert dataset.tokens is False and dataset.encoder == cfg.model.encoder == dict(name='test_vit', size=64)
    cfg = load_config(config, {'tokens': False, 'train_dataloader.dataset.tokens': None})
    assert cfg.train_dataloader.dataset.tokens is None


def test_the_number_of_workers_does_not_change_what_is_learned(own_folder):
    config = fine_tune_config(own_folder, tokens=False)
    for workers in (0, 2):
        train(config, {'work_dir': f'run{workers}', 'train_dataloader.num_workers': workers})
    torch.testing.assert_close(load('run0/epoch_2.pth')['state_dict'], load('run2/epoch_2.pth')['state_dict'])


@pytest.mark.parametrize(
    ('device', 'cores', 'gigabytes', 'ranks', 'workers'),
    [
        ('cuda', 64, 512, 8, 7),
        ('cuda', 64, 512, 1, 16),
        ('cuda', 16, 8, 1, 4),
        ('cpu', 16, 64, 1, 2),
        ('cpu', 2, 8, 2, 0),
    ],
)
def test_workers_are_sized_from_the_cores_and_the_memory(monkeypatch, device, cores, gigabytes, ranks, workers):
    monkeypatch.setattr(hardware, 'choose_device', lambda: torch.device(device))
    monkeypatch.setattr(os, 'sched_getaffinity', lambda _: range(cores), raising=False)
    monkeypatch.setattr(os, 'sysconf', {'SC_PHYS_PAGES': gigabytes, 'SC_PAGE_SIZE': 1 << 30}.get, raising=False)
    monkeypatch.setenv('LOCAL_WORLD_SIZE', str(ranks))
    assert hardware.worker_count() == workers


def test_scaling_the_rate_raises_the_peak_of_one_cycle(own_folder):
    config = feature_config(
        own_folder,
        param_scheduler=[dict(type='OneCycleLR', eta_max=0.01, pct_start=0.25, by_epoch=False)],
        auto_scale_lr=dict(base_batch_size=4, enable=True),
    )
    runner = build_runner(load_config(config), 'train_dataloader')
    run_training(runner)
    assert runner.message_hub.get_scalar('train/lr').max() == pytest.approx(0.04)


def test_a_run_logs_only_where_it_is_asked_to_and_uploads_no_code(own_folder, monkeypatch):
    """A stand-in takes the place of the wandb package."""
    config = feature_config(own_folder)
    with pytest.raises(HclError, match='must be one of tensorboard'):
        train(config, {'log_to': 'neptune'})
    monkeypatch.setitem(sys.modules, 'wandb', wandb := MagicMock())
    monkeypatch.setattr(compat, 'is_installed', lambda _: True)
    train(config)
    assert not wandb.mock_calls
    train(config, {'log_to': 'wandb'})
    assert any('loss' in call.args[0] for call in wandb.log.mock_calls) and not wandb.run.log_code.called
