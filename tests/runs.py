"""Small data and configs for tests that train."""

import os
import socket
import subprocess
import sys
from pathlib import Path

import numpy as np
import torch
from PIL import Image

from hcl_mm.io.config_text import Name, write_config
from tests.plain import TREE_CSV

ROOT = Path(__file__).parent.parent
LEAVES = ['bulldog', 'poodle', 'cat', 'car']
HCL = dict(type='hcl_mm.HierarchicalCurriculumLoss')
PAPER_HOOK = dict(type='hcl_mm.CurriculumHook', release=None, handover=None)


def feature_data(folder, name, count, seed):
    rng = np.random.default_rng(seed)
    labels = np.arange(count) % 4
    features = np.eye(4, 6)[labels] * 2 + rng.normal(size=(count, 6)) + 5
    np.savez(folder / name, features=features, labels=np.array(LEAVES)[labels])
    return str(folder / name)


def feature_config(folder, **changes):
    """Writes data and a config that trains HCL on it: 64 samples in batches of 16, and 33 for validation."""
    (folder / 'tree.csv').write_text(TREE_CSV)

    def loader(name, count, seed, shuffle):
        data = dict(
            type='hcl_mm.NpzDataset',
            ann_file=feature_data(folder, name, count, seed),
            hierarchy=str(folder / 'tree.csv'),
        )
        sampler = dict(type='DefaultSampler', shuffle=shuffle)
        return dict(
            batch_size=16, num_workers=0, dataset=data, sampler=sampler, collate_fn=dict(type='hcl_mm.tensor_batch')
        )

    metrics = [dict(type='hcl_mm.HierarchicalMetric'), dict(type='hcl_mm.RankingMetric')]
    variables = dict(
        model=dict(
            type='hcl_mm.FeatureClassifier',
            backbone=dict(type='hcl_mm.MLP', in_channels=6, hidden_channels=[16], dropout=0.0),
            head=dict(type='hcl_mm.HierarchicalClsHead', in_channels=16, num_classes=7, loss=HCL),
        ),
        train_dataloader=loader('train.npz', 64, 0, True),
        val_dataloader=loader('val.npz', 33, 1, False),
        test_dataloader=loader('val.npz', 33, 1, False),
        val_evaluator=metrics,
        test_evaluator=metrics,
        custom_hooks=[PAPER_HOOK],
        optim_wrapper=dict(optimizer=dict(type='SGD', lr=0.02, momentum=0.9)),
        train_cfg=dict(by_epoch=True, max_epochs=4, val_interval=1),
        val_cfg={},
        test_cfg={},
        randomness=dict(seed=3),
        default_hooks=dict(logger=dict(type='LoggerHook', interval=2)),
        default_scope='mmpretrain',
        log_level='WARNING',
        work_dir=str(folder / 'run'),
    )
    return write_config(folder / 'config.py', 'A test.', variables | changes, force=True)


def fine_tune_config(folder, **changes):
    """Writes 32 images of 4 classes, and a config that fine-tunes a tiny transformer on them in batches of 8."""
    images = dict(type='hcl_mm.ImageFolderDataset', data_root=str(image_folders(folder / 'photos', LEAVES, 8)))
    shared = dict(encoder=Name('encoder'), pretrained='random')
    data = dict(type='hcl_mm.FineTuneDataset', **shared, tokens=Name('tokens'), augment=True, multi_label=False)
    variables = dict(
        encoder=dict(name='test_vit', size=32),
        tokens=True,
        model=dict(
            type='hcl_mm.LightFineTune', **shared, head=dict(type='LinearClsHead', in_channels=64, num_classes=4)
        ),
        train_dataloader=dict(
            batch_size=8,
            num_workers=0,
            dataset=data | dict(dataset=images),
            sampler=dict(type='DefaultSampler', shuffle=True),
            collate_fn=dict(type='hcl_mm.tensor_batch'),
        ),
        optim_wrapper=dict(optimizer=dict(type='AdamW', lr=1e-3, fused=True)),
        train_cfg=dict(by_epoch=True, max_epochs=2),
        randomness=dict(seed=0),
        default_scope='mmpretrain',
        log_level='WARNING',
        work_dir=str(folder / 'run'),
    )
    return write_config(folder / 'config.py', 'A test.', variables | changes, force=True)


def image_folders(folder, classes, count=6, size=32):
    """Noisy squares, with a colour a class."""
    rng = np.random.default_rng(len(str(folder.name)))
    for number, name in enumerate(classes):
        (folder / name).mkdir(parents=True)
        colour = [255 * (number >> bit & 1) for bit in range(3)]
        for index in range(count):
            pixels = 0.8 * np.array(colour) + rng.uniform(0, 50, (size, size, 3))
            Image.fromarray(pixels.astype(np.uint8)).save(folder / name / f'{number}-{index}.png')
    return folder


def load(path):
    """With torch's guard on, and no exceptions from it."""
    assert not torch.serialization.get_unsafe_globals_in_checkpoint(path)
    return torch.load(path, map_location='cpu', weights_only=True)


def free_port():
    with socket.socket() as probe:
        probe.bind(('127.0.0.1', 0))
        return probe.getsockname()[1]


def two_ranks():
    """The start of a command line that runs ``hcl-mm`` under torchrun, and fails if the group outlives the command."""
    program = """
import pathlib, sys
from hcl_mm.cli import main

status = main(sys.argv[1:])
threads = [name.read_text() for name in pathlib.Path('/proc/self/task').glob('*/comm')]
assert not [name for name in threads if 'gloo' in name], 'such a thread aborts the process now and then, as it ends'
sys.exit(status)
"""
    torchrun = [sys.executable, '-m', 'torch.distributed.run', '--nproc-per-node=2', f'--master-port={free_port()}']
    return [*torchrun, '--no-python', sys.executable, '-c', program]


def script(*command, check=True, cwd=None, **variables):
    """Runs a command with this Python first on the path."""
    environment = os.environ | {'PORT': str(free_port()), 'PYTHON': sys.executable, 'GLOO_SOCKET_IFNAME': 'lo'}
    environment['PATH'] = f'{Path(sys.executable).parent}{os.pathsep}{environment["PATH"]}'
    environment['CUDA_VISIBLE_DEVICES'] = ''
    done = subprocess.run(
        list(map(str, command)), capture_output=True, text=True, env=environment | variables, cwd=cwd, timeout=600
    )
    assert not check or done.returncode == 0, done.stdout[-2000:] + done.stderr[-4000:]
    return done
