"""The training recipes that ``hcl-mm init`` writes, as config variables."""

import math
from dataclasses import dataclass
from typing import Any

from scipy import sparse

from hcl_mm.device import choose_device
from hcl_mm.encoders.backbones import Backbone
from hcl_mm.encoders.encoder import Encoder
from hcl_mm.engine.hardware import worker_count
from hcl_mm.engine.sizing import feature_width
from hcl_mm.io.config_text import Name
from hcl_mm.samples import SampleTable
from hcl_mm.type_aliases import ConfigData

DIFFICULTY_FACTORS = ['frequency', 'cooccurrence', 'visual']  # the paper's, but for the one that needs word ratings
_FROZEN_STEPS = 200
_LIGHT_BATCH = 32
_LIGHT_RATE = 3e-4  # at that batch
_LARGEST_BATCH = 512
_STEPS_AN_EPOCH = 200  # that a larger batch must leave
_ROWS = dict(num_workers=0, collate_fn=dict(type='hcl_mm.tensor_batch'))


@dataclass(frozen=True)
class Objective:
    """The head and the loss. ``shared_nodes`` is set for a head that shares along the tree."""

    outputs: int
    multi_label: bool
    has_tree: bool = False
    unknown: bool = False
    hcl: bool = False
    adjust: bool = False
    shared_nodes: int | None = None
    difficulty: bool = False

    def head(self, width: int, smoothing: float = 0.0) -> ConfigData:
        """The head's config."""
        head: ConfigData = dict(type='LinearClsHead', in_channels=width, num_classes=self.outputs)
        if self.multi_label:
            head |= dict(type='hcl_mm.HierarchicalClsHead', prior_bias=True)
        if self.shared_nodes:
            head |= dict(type='hcl_mm.SharingClsHead', num_nodes=self.shared_nodes)
        return head | {'loss': self._loss(smoothing)}

    def hooks(self) -> list[ConfigData]:
        """The custom hooks that the loss needs."""
        hooks: list[ConfigData] = [dict(type='hcl_mm.CurriculumHook' if self.hcl else 'hcl_mm.BindingHook')]
        if self.difficulty:
            hooks.append(dict(type='hcl_mm.DifficultyHook', factors=DIFFICULTY_FACTORS))
        return hooks

    def _loss(self, smoothing: float) -> ConfigData:
        loss: ConfigData = dict(type='CrossEntropyLoss')
        # HCL takes no head's loss with coarse labels, so there the weights go on its nodes' losses.
        is_by_node = self.multi_label or (self.hcl and self.unknown)
        if is_by_node:
            loss = dict(type='hcl_mm.BCELoss')
        elif self.unknown:
            loss = dict(type='hcl_mm.SoftmaxLoss')
        elif smoothing:
            loss = dict(type='LabelSmoothLoss', label_smooth_val=smoothing, mode='original')
        is_default = loss['type'] != 'LabelSmoothLoss' and not self.difficulty
        if self.difficulty:
            loss = dict(type='hcl_mm.DifficultyWeightedLoss', base_loss=loss)
        if self.hcl:
            inner = {} if is_default else {'base_loss' if is_by_node else 'head_loss': loss}
            loss = dict(type='hcl_mm.HierarchicalCurriculumLoss', **inner)
        return dict(type='hcl_mm.LogitAdjustedLoss', base_loss=loss) if self.adjust else loss


@dataclass(frozen=True)
class Network:
    """A backbone for images or clips. The default one to fine-tune is MMPretrain's own ``ResNet``."""

    name: str
    about: Backbone
    size: int
    weights: str | None
    is_default: bool
    is_video: bool
    value_range: tuple[int, int] | None = None

    @property
    def decoding(self) -> ConfigData:
        """The argument that scales 16-bit images, if there are any."""
        return dict(value_range=self.value_range) if self.value_range else {}

    def config(self) -> ConfigData:
        """Of the backbone, and of its neck if it needs one."""
        if not self.is_default:
            start = self.weights == self.about.weights or self.weights or False
            return dict(backbone=dict(type='hcl_mm.NamedBackbone', name=self.name, size=self.size, pretrained=start))
        start_cfg = dict(init_cfg=dict(type='Pretrained', checkpoint=self.weights)) if self.weights else {}
        return dict(backbone=dict(type='ResNet', depth=18) | start_cfg, neck=dict(type='GlobalAveragePooling'))


def feature_recipe(
    datasets: dict[str, ConfigData], data: SampleTable, objective: Objective, epochs: int | None
) -> ConfigData:
    """An MLP under AdamW and one cycle, as in ``configs/recipes``.

    Few samples with several paths each did best there with heavy dropout and no norm, and the rest with batch norm.
    """
    samples, width = data.features.shape
    paths = data.most_specific().nnz / len(data)
    backbone: ConfigData = dict(type='hcl_mm.MLP', in_channels=width, hidden_channels=[512, 512])
    if samples < 5000 and paths > 1.5:
        backbone |= dict(dropout=0.7, input_dropout=0.2, input_noise=0.3)
    elif samples < 5000:
        backbone |= dict(norm='batch', activation='gelu', dropout=0.3, input_dropout=0.3)
    else:
        backbone |= dict(norm='batch', activation='gelu', dropout=0.1, input_dropout=0.1, input_noise=0.4)
    epochs = epochs or (20 if sparse.issparse(data.features) else 100 if samples < 5000 else 60)
    return {
        'model': dict(type='hcl_mm.FeatureClassifier', backbone=backbone, head=objective.head(512)),
        **_loaders(datasets, _batch_size(samples, 128), 1024, _ROWS),
        **_schedule(3e-3, 0.1, epochs, max(1, epochs // 6)),
    }


def frozen_recipe(
    datasets: dict[str, ConfigData], samples: int, objective: Objective, network: Network, epochs: int | None
) -> ConfigData:
    """A linear head on cached features. Its decay is Adam's own, an L2 penalty, which is what makes sharing pay."""
    extractor: ConfigData = dict(model=network.name, size=network.size, backend='pillow', **network.decoding)
    extractor |= dict(frames=10) if network.is_video else {}
    extractor |= {} if network.weights == network.about.weights else dict(weights=network.weights)
    single = {} if objective.multi_label else dict(multi_label=False)
    cached = {
        split: dict(type='hcl_mm.CachedFeatureDataset', extractor=Name('extractor'), **single, dataset=dataset)
        for split, dataset in datasets.items()
    }
    width = feature_width(dict(backbone=dict(type='hcl_mm.NamedBackbone', name=network.name, size=network.size)))
    backbone = dict(type='hcl_mm.MLP', in_channels=width, hidden_channels=[])
    return {
        'extractor': extractor,
        'model': dict(type='hcl_mm.FeatureClassifier', backbone=backbone, head=objective.head(width)),
        **linear_training(cached, samples, objective.multi_label, epochs),
    }


def linear_training(datasets: dict[str, ConfigData], samples: int, multi_label: bool, epochs: int | None) -> ConfigData:
    """The loaders and the schedule of a linear head on feature rows."""
    batch = min(256, samples)
    epochs = epochs or max(5, math.ceil(_FROZEN_STEPS / (samples // batch)))
    optimizer: ConfigData = dict(optimizer=dict(type='Adam', lr=0.01, weight_decay=0.01, fused=True))
    if multi_label:  # the bias holds each class's frequency
        optimizer |= dict(paramwise_cfg=dict(bias_decay_mult=0.0))
    return (
        _loaders(datasets, batch, 1024, _ROWS)
        | _schedule(0.01, 0, epochs, math.ceil(epochs / 4))
        | {
            'optim_wrapper': optimizer,
            'param_scheduler': [dict(type='CosineAnnealingLR', by_epoch=False)],
        }
    )


def image_recipe(
    datasets: dict[str, ConfigData], samples: int, objective: Objective, network: Network, epochs: int | None
) -> ConfigData:
    """Fine-tuning, under AdamW and one cycle. Clips train on a random frame and are scored on ten.

    Nothing is mirrored, as no frozen model is at hand to tell which classes survive that.
    """
    parts = network.config()
    size = network.size
    multi_label = objective.multi_label
    is_video = network.is_video
    model = dict(
        type='ImageClassifier', **parts, head=objective.head(512 if network.is_default else feature_width(parts))
    )
    mean = [round(255 * value, 3) for value in network.about.mean]
    std = [round(255 * value, 3) for value in network.about.std]
    # A crop that is too small would lose some of a sample's several labels.
    crop = dict(type='RandomResizedCrop', scale=size, crop_ratio_range=(0.7 if multi_label else 0.5, 1.0))
    crop['backend'] = 'pillow'
    resize = dict(type='hcl_mm.SquareResize', size=size)
    pack = dict(type='PackInputs')
    first = dict(type='hcl_mm.LoadImage', **network.decoding)
    last = [first, resize]
    if is_video:
        frames: ConfigData = dict(count=10, short_side=size * 8 // 7)
        first = dict(type='hcl_mm.LoadRandomFrame', **frames)
        last = [dict(type='hcl_mm.LoadKeyframes', **frames), dict(type='hcl_mm.EachFrame', transforms=[resize])]
        model = dict(type='hcl_mm.MultiViewClassifier', classifier=model)
    piped = {
        split: dataset | {'pipeline': Name('train_pipeline' if split == 'train' else 'test_pipeline')}
        for split, dataset in datasets.items()
    }
    collate = dict(num_workers=worker_count(), collate_fn=dict(type='default_collate'))
    return {
        'model': model,
        'data_preprocessor': dict(mean=mean, std=std, to_rgb=True),
        'train_pipeline': [first, crop, pack],
        'test_pipeline': [*last, pack],
        **_loaders(piped, _batch_size(samples, 32), 4 if is_video else 32, collate),
        **_schedule(1e-3, 0.05, epochs or 10, 1),
    }


def light_recipe(
    datasets: dict[str, ConfigData],
    samples: int,
    objective: Objective,
    name: str,
    encoder: Encoder,
    weights: str | None,
    epochs: int,
    depth: float,
) -> ConfigData:
    """The light fine-tune, under AdamW with a warm-up and a cosine decay. The head learns faster than the blocks."""
    settings: ConfigData = dict(name=name, size=encoder.settings.resize.size)
    if encoder.is_for_clips:
        settings |= dict(frames=encoder.frames, motion=encoder.motion, is_for_clips=True)
    if encoder.value_range:
        settings['value_range'] = tuple(encoder.value_range)
    shared = dict(encoder=Name('encoder'), pretrained=Name('pretrained'))
    wrapped = {
        split: dict(type='hcl_mm.FineTuneDataset', **shared, tokens=Name('tokens'), augment=split == 'train')
        | dict(multi_label=objective.multi_label, dataset=dataset)
        for split, dataset in datasets.items()
    }
    head = objective.head(encoder.widths[0] * (2 if encoder.motion else 1), smoothing=0.1)
    batch = _light_batch(samples)
    rate = round(_LIGHT_RATE * max(1, batch / _LIGHT_BATCH) ** 0.5, 6)
    loaders = _loaders(wrapped, batch, max(1, 32 // encoder.views), _ROWS | dict(num_workers='auto'))
    loaders['train_dataloader']['sampler'] = dict(type='hcl_mm.EvenSampler', shuffle=True)
    return {
        'encoder': settings,
        'pretrained': weights or True,
        'tokens': None,
        'model': dict(type='hcl_mm.LightFineTune', **shared, depth=round(depth, 3), head=head),
        **loaders,
        **_schedule(rate, 0.05, epochs, epochs),
        'optim_wrapper': dict(
            optimizer=dict(type='AdamW', lr=rate, weight_decay=0.05, fused=True),
            paramwise_cfg=dict(custom_keys=dict(head=dict(lr_mult=3.0))),
        ),
        'param_scheduler': [
            dict(type='LinearLR', start_factor=0.04, end=1, convert_to_iter_based=True),
            dict(type='CosineAnnealingLR', by_epoch=False),
        ],
    }


def runtime(objective: Objective, is_plain: bool, validates: int) -> ConfigData:
    """The metrics, the hooks and the seed."""
    names = ['Accuracy' if is_plain and not objective.multi_label else 'hcl_mm.RankingMetric']
    if objective.has_tree:
        names.append('hcl_mm.HierarchicalMetric')
    names.append('hcl_mm.ClassAverageMetric')
    if not objective.multi_label:
        names.append('hcl_mm.OperatingMetric')
    metrics = [dict(type=name) for name in names]
    return {
        'val_evaluator': metrics,
        'test_evaluator': Name('val_evaluator'),
        'custom_hooks': objective.hooks(),
        'default_hooks': dict(
            logger=dict(type='LoggerHook', interval=50),
            checkpoint=dict(type='CheckpointHook', interval=validates, max_keep_ckpts=2),
        ),
        'randomness': dict(seed=0),
        'default_scope': 'mmpretrain',
    }


def _batch_size(samples: int, most: int) -> int:
    return min(most, max(2, samples // 8))


def _light_batch(samples: int) -> int:
    """A power of two, which ranks can share. On a GPU it grows with the data."""
    batch = _batch_size(samples, _LIGHT_BATCH)
    if choose_device().type == 'cuda':
        batch = max(batch, min(_LARGEST_BATCH, samples // _STEPS_AN_EPOCH))
    return 1 << int(math.log2(batch))


def _loaders(datasets: dict[str, ConfigData], batch: int, test_batch: int, shared: ConfigData) -> ConfigData:
    def loader(split: str, **options: Any) -> ConfigData:
        return dict(
            **options, **shared, sampler=dict(type='DefaultSampler', shuffle=split == 'train'), dataset=datasets[split]
        )

    return {
        'train_dataloader': loader('train', batch_size=batch, drop_last=True),  # batch norm fails on one sample
        'val_dataloader': loader('val', batch_size=test_batch),
        'test_dataloader': loader('test', batch_size=test_batch) if 'test' in datasets else Name('val_dataloader'),
        'auto_scale_lr': dict(base_batch_size=batch),
    }


def _schedule(rate: float, decay: float, epochs: int, validates: int) -> ConfigData:
    return {
        'optim_wrapper': dict(optimizer=dict(type='AdamW', lr=rate, weight_decay=decay, fused=True)),
        # OneCycleLR divides by zero if its rise is exactly one step, which 21% of a run never is.
        'param_scheduler': [dict(type='OneCycleLR', eta_max=rate, pct_start=0.21, by_epoch=False)],
        'train_cfg': dict(by_epoch=True, max_epochs=epochs, val_interval=validates),
        'val_cfg': {},
        'test_cfg': {},
    }
