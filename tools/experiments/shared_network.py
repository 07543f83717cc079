"""Do class weights help where the classes share a network that learns? The difficulty paper's test, cut to fit a CPU.

The first three stages of a pretrained ResNet-18 are frozen, and their output for 64-pixel images is stored, pooled to
2 x 2. The pretrained last stage and the head then learn under SGD, as a leaderboard: seeds are paired, and every method
picks its learning rate among the same three on validation data. It resumes after a kill.

    python tools/experiments/shared_network.py work_dirs/shared_network
"""

import argparse
from pathlib import Path
from typing import Any

import numpy as np
import torch.nn.functional as F
import yaml
from torch import Tensor, nn

from hcl_mm import cli
from hcl_mm.datasets.describe import build_dataset, describe
from hcl_mm.difficulty import FeatureCache
from hcl_mm.difficulty.factors import PAPER_FACTORS
from hcl_mm.engine.config import load_config
from hcl_mm.formats.features.npz import write_arrays
from hcl_mm.io.atomic import write_text
from hcl_mm.io.config_text import write_config
from hcl_mm.io.weights import read_weights
from hcl_mm.registry import MODELS

NETWORK = 'resnet18.a1_in1k'
SIZE = 64
SPLITS = ('train', 'val', 'test')
# Each data set's config, epochs and learning rates.
DATA = {
    'Corel5k': ('hcl_mm::difficulty/bce_resnet50_corel5k.py', 6, [0.1, 0.3, 1.0]),
    'UC Merced': ('hcl_mm::difficulty/bce_resnet50_ucmerced.py', 8, [0.1, 0.3, 1.0]),
}


class FirstStages(FeatureCache):
    """The frozen part."""

    def identity(self) -> str:
        return f'{self.model}, three stages'

    def load(self, network: Any) -> None:
        super().load(network)
        network.layer4 = nn.AdaptiveAvgPool2d(2)
        network.global_pool = nn.Flatten()


@MODELS.register_module()
class LastStage(nn.Module):
    """ResNet-18's last stage on 2 x 2 inputs, as linear layers: the kernels' other taps would only see padding."""

    def __init__(self, in_channels: int) -> None:
        super().__init__()
        state = read_weights(f'hf://timm/{NETWORK}')

        def layer(convolution: str, norm: str, taps: slice) -> nn.Module:
            weight = state[f'layer4.{convolution}.weight'][..., taps, taps].flatten(1)
            linear = nn.Linear(*weight.shape[::-1], bias=False)
            batch_norm = nn.BatchNorm1d(len(weight))
            linear.load_state_dict({'weight': weight})
            batch_norm.load_state_dict({key: state[f'layer4.{norm}.{key}'] for key in batch_norm.state_dict()})
            return nn.Sequential(linear, batch_norm)

        centre = slice(1, 2)
        self.first = nn.Sequential(layer('0.conv1', '0.bn1', slice(1, 3)), nn.ReLU(), layer('0.conv2', '0.bn2', centre))
        self.shortcut = layer('0.downsample.0', '0.downsample.1', slice(1))
        self.second = nn.Sequential(layer('1.conv1', '1.bn1', centre), nn.ReLU(), layer('1.conv2', '1.bn2', centre))

    def forward(self, rows: Tensor) -> tuple[Tensor]:
        middle = F.relu(self.first(rows) + self.shortcut(rows[:, ::4]))
        return (F.relu(self.second(middle) + middle),)


def prepare(folder: Path, source: str, epochs: int) -> dict[str, Any]:
    """Store a data set's activations, and return the config that trains on them."""
    cfg = load_config(source)
    cache = FirstStages(NETWORK, SIZE)
    config = {}
    for split in SPLITS:
        path = folder / f'{split}.npz'
        if not path.exists():
            data = describe(build_dataset(cfg[f'{split}_dataloader'].dataset))
            features = np.concatenate(list(cache.read(data.files)))
            write_arrays(path, 'features', features=features, labels=data.labels.toarray(), classes=data.classes)
        config[f'{split}_dataloader'] = dict(
            batch_size=128 if split == 'train' else 512,
            drop_last=split == 'train',
            num_workers=0,
            sampler=dict(type='DefaultSampler', shuffle=split == 'train'),
            collate_fn=dict(type='hcl_mm.tensor_batch'),
            dataset=dict(type='hcl_mm.NpzDataset', ann_file=str(path)),
        )
    head = dict(type='hcl_mm.HierarchicalClsHead', in_channels=512, num_classes='auto', prior_bias=True)
    backbone = dict(type='hcl_mm.LastStage', in_channels=1024)
    metrics = [dict(type='hcl_mm.RankingMetric')]
    return config | dict(
        model=dict(type='hcl_mm.FeatureClassifier', backbone=backbone, head=head, standardize=False),
        optim_wrapper=dict(optimizer=dict(type='SGD', lr=0.01, momentum=0.9, fused=True)),
        param_scheduler=[dict(type='CosineAnnealingLR', by_epoch=False)],
        train_cfg=dict(by_epoch=True, max_epochs=epochs),
        val_cfg={},
        test_cfg={},
        val_evaluator=metrics,
        test_evaluator=metrics,
    )


def weighted(**options: Any) -> dict[str, Any]:
    """A method with difficulty weights."""
    hook = dict(type='hcl_mm.DifficultyHook', **options)
    return {'options': {'model.head.loss': dict(type='hcl_mm.DifficultyWeightedLoss'), 'custom_hooks': [hook]}}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument('folder', type=Path, help='for the activations, the runs and the report')
    parser.add_argument('--jobs', default='1', help='runs at once')
    args = parser.parse_args()
    folder = args.folder.absolute()
    datasets = {}
    configs = {}
    for name, (source, epochs, rates) in DATA.items():
        dataset_folder = folder / name.lower().replace(' ', '')
        configs[name] = prepare(dataset_folder, source, epochs)
        path = write_config(dataset_folder / 'config.py', f'The last stage on {name}.', configs[name], force=True)
        datasets[name] = {'config': str(path), 'grid': {'optim_wrapper.optimizer.lr': rates}}
    held_out = configs['Corel5k']['val_dataloader']
    long_tailed = {'only': ['Corel5k']}
    methods = {
        'No weights': {},
        'Four factors': weighted(),
        'Measured': weighted(factors=['measured'], held_out=held_out) | long_tailed,
        'Four factors and measured': weighted(factors=[*PAPER_FACTORS, 'measured'], held_out=held_out) | long_tailed,
        'Distribution-balanced': {'options': {'model.head.loss': dict(type='hcl_mm.DistributionBalancedLoss')}}
        | long_tailed,
    }
    spec = {
        'title': 'Class weights on a shared network that learns',
        'seeds': 5,
        'metrics': ['ranking/map', 'ranking/auc', 'ranking/micro_ap'],
        'datasets': datasets,
        'methods': methods,
    }
    write_text(folder / 'spec.yaml', yaml.safe_dump(spec, sort_keys=False))
    return cli.main(['leaderboard', str(folder / 'spec.yaml'), '--work-dir', str(folder), '--jobs', args.jobs])


if __name__ == '__main__':
    raise SystemExit(main())
