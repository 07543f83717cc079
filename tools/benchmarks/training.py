"""Training through the Runner: HCL against BCE, BCE against a plain loop, and difficulty weights against none."""

import argparse
import tempfile
from pathlib import Path

import numpy as np
import torch
import torch.nn.functional as F
from mmengine.config import Config
from mmengine.hooks import Hook
from mmpretrain.structures import DataSample
from timing import Work, arguments, compare
from torch import nn

from hcl_mm.difficulty import FactorInputs, measure_difficulty
from hcl_mm.engine.config import load_config
from hcl_mm.engine.running import build_runner
from hcl_mm.hierarchy.hierarchy import index_rows
from hcl_mm.models import Binding
from hcl_mm.models.loss import build_module

CONFIGS = Path(__file__).parents[2] / 'configs' / 'hcl'


class _Stop(Hook):
    """Ends ``train`` once it is set up, so that epochs can be run one at a time."""

    priority = 'LOWEST'

    def before_train(self, runner: object) -> None:
        raise StopIteration


def runner_epochs(name: str, folder: str, args: argparse.Namespace, **options: object) -> tuple[Work, object]:
    """A function that trains one more epoch of an IMCLEF config, at the start of a long run; and its runner."""
    changes = {
        'work_dir': folder,
        'log_level': 'ERROR',
        'default_hooks.checkpoint': None,
        'train_cfg.max_epochs': 10**4,
    }
    cfg = load_config(CONFIGS / f'{name}_mlp_imclef07d.py', changes | {'param_scheduler': None} | options)
    return epochs_of(cfg, args)


def epochs_of(cfg: Config, args: argparse.Namespace) -> tuple[Work, object]:
    """A function that trains one more epoch of a config; and its runner."""
    runner = build_runner(cfg, 'train_dataloader')
    runner.model.to(args.device)
    runner.register_hook(_Stop())
    try:
        runner.train()
    except StopIteration:
        return runner.train_loop.run_epoch, runner
    raise RuntimeError('Training was not stopped.')


def imclef(args: argparse.Namespace) -> None:
    """Three rows, an epoch each."""
    with tempfile.TemporaryDirectory() as folder:
        bce, runner = runner_epochs('bce', folder, args)
        compare("IMCLEF epoch, HCL and hook, paper's form; BCE", runner_epochs('hcl', folder, args)[0], bce, args)
        default = runner_epochs('hcl', folder, args, custom_hooks=[dict(type='hcl_mm.CurriculumHook')])[0]
        compare('IMCLEF epoch, HCL and hook, default; BCE', default, bce, args)

        bce, runner = runner_epochs('bce', folder, args)
        data = runner.train_dataloader.dataset.data
        rows = torch.tensor((data.features - data.features.mean(0)) / data.features.std(0), device=args.device)
        targets = torch.tensor(data.labels.toarray(), dtype=torch.float32, device=args.device)
        model = nn.Sequential(nn.Linear(80, 800), nn.ReLU(), nn.Dropout(0.25), nn.Linear(800, 46)).to(args.device)
        optimizer = torch.optim.Adam(model.parameters(), runner.optim_wrapper.get_lr()['lr'][0], fused=True)
        last = [torch.zeros(())]

        def plain() -> None:
            for batch in torch.randperm(len(rows), device=args.device).split(128):
                optimizer.zero_grad()
                last[0] = F.binary_cross_entropy_with_logits(model(rows[batch]), targets[batch], reduction='sum') / len(
                    batch
                )
                last[0].backward()
                optimizer.step()

        compare('IMCLEF epoch through the Runner; a plain loop', bce, plain, args)
        with torch.no_grad():  # both have trained for as long, to about the same loss
            ours = runner.model.eval()(rows)
            losses = [F.binary_cross_entropy_with_logits(z, targets).item() for z in (ours, model.eval()(rows))]
        np.testing.assert_allclose(*losses, rtol=0.2)


def weighted_step(args: argparse.Namespace) -> None:
    """A ResNet-18 step on 28 images of 64 pixels and 374 classes; the same model with either loss."""
    names = tuple(map(str, range(374)))
    labels = torch.randint(374, (4000, 3)).tolist()
    weights = measure_difficulty(FactorInputs(names, index_rows(labels, 374)), ['frequency'])
    head = dict(type='MultiLabelLinearClsHead', in_channels=512, num_classes=374)
    config = dict(
        type='ImageClassifier', backbone=dict(type='ResNet', depth=18), neck=dict(type='GlobalAveragePooling')
    )
    model = build_module(config | dict(head=head)).to(args.device)
    optimizer = torch.optim.SGD(model.parameters(), 1e-4, 0.9)
    images = torch.randn(28, 3, 64, 64, device=args.device)
    samples = [DataSample().set_gt_label(sorted(set(indices))).to(args.device) for indices in labels[:28]]
    weighted, plain = (build_module(dict(type=f'hcl_mm.{name}Loss')) for name in ('DifficultyWeighted', 'BCE'))
    weighted.bind(Binding(names, 'sigmoid', difficulty=weights))
    logits = torch.randn(28, 374)
    targets = torch.rand(28, 374).round()
    expected = F.binary_cross_entropy_with_logits(
        logits, targets, torch.tensor(weights.values('weight')).float(), reduction='sum'
    )
    torch.testing.assert_close(weighted(logits, targets), expected / 28)

    def step(loss: nn.Module) -> None:
        model.head.loss_module = loss
        optimizer.zero_grad()
        model(images, samples, mode='loss')['loss'].backward()
        optimizer.step()

    compare('ResNet-18 step, difficulty-weighted; unweighted', lambda: step(weighted), lambda: step(plain), args, 31)


if __name__ == '__main__':
    options = arguments(__doc__)
    for part in (imclef, weighted_step):
        if options.only in part.__name__:
            part(options)
