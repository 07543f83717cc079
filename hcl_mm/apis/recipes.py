"""The training recipes that ``hcl-mm init`` writes, as config variables."""

from typing import Any

from scipy import sparse

from hcl_mm.apis.config_text import Name
from hcl_mm.hierarchy.labelled import Labelled

Variables = dict[str, Any]
HCL = dict(type='hcl_mm.HierarchicalCurriculumLoss')
BCE = dict(type='hcl_mm.BCELoss')


def feature_recipe(
    datasets: dict[str, dict], data: Labelled, outputs: int, loss: dict, epochs: int | None
) -> Variables:
    """An MLP under AdamW and one cycle, as in ``configs/recipes``.

    Few samples with several paths each did best there with heavy dropout and no norm, and the rest with batch norm.
    """
    (samples, width), paths = data.features.shape, data.most_specific().nnz / len(data)
    backbone: Variables = dict(type='hcl_mm.MLP', in_channels=width, hidden_channels=[512, 512])
    if samples < 5000 and paths > 1.5:
        backbone |= dict(dropout=0.7, input_dropout=0.2, input_noise=0.3)
    elif samples < 5000:
        backbone |= dict(norm='batch', activation='gelu', dropout=0.3, input_dropout=0.3)
    else:
        backbone |= dict(norm='batch', activation='gelu', dropout=0.1, input_dropout=0.1, input_noise=0.4)
    head = dict(type='hcl_mm.HierarchicalClsHead', in_channels=512, num_classes=outputs, prior_bias=True, loss=loss)
    collate = dict(num_workers=0, collate_fn=dict(type='hcl_mm.tensor_batch'))
    epochs = epochs or (20 if sparse.issparse(data.features) else 100 if samples < 5000 else 60)
    return {
        'model': dict(type='hcl_mm.FeatureClassifier', backbone=backbone, head=head),
        **_loaders(datasets, _batch_size(samples, 128), 1024, collate),
        **_schedule(3e-3, 0.1, epochs, max(1, epochs // 6)),
    }


def image_recipe(
    datasets: dict[str, dict],
    outputs: int,
    samples: int,
    multi_label: bool,
    loss: dict | None,
    size: int,
    weights: str | None,
    is_video: bool,
    epochs: int | None,
) -> Variables:
    """Fine-tuning a ResNet-18, under AdamW and one cycle. Clips train on a random frame and are scored on ten."""
    backbone: Variables = dict(type='ResNet', depth=18)
    backbone |= dict(init_cfg=dict(type='Pretrained', checkpoint=weights)) if weights else {}
    head: Variables = dict(type='LinearClsHead', in_channels=512, num_classes=outputs)
    if multi_label:
        head |= dict(type='hcl_mm.HierarchicalClsHead', prior_bias=True)
    head['loss'] = loss or (BCE if multi_label else dict(type='CrossEntropyLoss'))
    model = dict(type='ImageClassifier', backbone=backbone, neck=dict(type='GlobalAveragePooling'), head=head)
    # A crop that is too small would lose some of a sample's several labels.
    crop = dict(type='RandomResizedCrop', scale=size, crop_ratio_range=(0.7 if multi_label else 0.5, 1.0))
    resize, pack = dict(type='Resize', scale=(size, size)), dict(type='PackInputs')
    first, last = dict(type='hcl_mm.LoadImage'), [dict(type='hcl_mm.LoadImage'), resize]
    if is_video:
        frames: Variables = dict(count=10, short_side=size * 8 // 7)
        first = dict(type='hcl_mm.LoadRandomFrame', **frames)
        last = [dict(type='hcl_mm.LoadKeyframes', **frames), dict(type='hcl_mm.EachFrame', transforms=[resize])]
        model = dict(type='hcl_mm.MultiViewClassifier', classifier=model)
    piped = {
        split: dataset | {'pipeline': Name('train_pipeline' if split == 'train' else 'test_pipeline')}
        for split, dataset in datasets.items()
    }
    collate = dict(num_workers=2, collate_fn=dict(type='default_collate'))
    return {
        'model': model,
        'data_preprocessor': dict(mean=[123.675, 116.28, 103.53], std=[58.395, 57.12, 57.375], to_rgb=True),
        'train_pipeline': [first, crop, dict(type='RandomFlip', prob=0.5), pack],
        'test_pipeline': [*last, pack],
        **_loaders(piped, _batch_size(samples, 32), 4 if is_video else 32, collate),
        **_schedule(1e-3, 0.05, epochs or 10, 1),
    }


def runtime(has_hierarchy: bool, multi_label: bool, validates: int) -> Variables:
    """The metrics, the hooks and the seed."""
    metrics = [dict(type='hcl_mm.RankingMetric' if multi_label else 'Accuracy')]
    metrics += [dict(type='hcl_mm.HierarchicalMetric')] if has_hierarchy else []
    return {
        'val_evaluator': metrics,
        'test_evaluator': Name('val_evaluator'),
        'custom_hooks': [dict(type='hcl_mm.CurriculumHook' if has_hierarchy else 'hcl_mm.BindingHook')],
        'default_hooks': dict(
            logger=dict(type='LoggerHook', interval=50),
            checkpoint=dict(type='CheckpointHook', interval=validates, max_keep_ckpts=2),
        ),
        'randomness': dict(seed=0),
        'default_scope': 'mmpretrain',
    }


def _batch_size(samples: int, most: int) -> int:
    return min(most, max(2, samples // 8))


def _loaders(datasets: dict[str, dict], batch: int, test_batch: int, shared: Variables) -> Variables:
    def loader(split: str, **own: Any) -> Variables:
        return dict(
            **own, **shared, sampler=dict(type='DefaultSampler', shuffle=split == 'train'), dataset=datasets[split]
        )

    return {
        'train_dataloader': loader('train', batch_size=batch, drop_last=True),  # batch norm fails on one sample
        'val_dataloader': loader('val', batch_size=test_batch),
        'test_dataloader': loader('test', batch_size=test_batch) if 'test' in datasets else Name('val_dataloader'),
    }


def _schedule(rate: float, decay: float, epochs: int, validates: int) -> Variables:
    return {
        'optim_wrapper': dict(optimizer=dict(type='AdamW', lr=rate, weight_decay=decay, fused=True)),
        # OneCycleLR divides by zero if its rise is exactly one step, which 21% of a run never is.
        'param_scheduler': [dict(type='OneCycleLR', eta_max=rate, pct_start=0.21, by_epoch=False)],
        'train_cfg': dict(by_epoch=True, max_epochs=epochs, val_interval=validates),
        'val_cfg': {},
        'test_cfg': {},
    }
