"""Training on labels at any depth, with every kind of head; and the sharing head and adjustment in a run."""

import numpy as np
import pytest
import torch
from mmpretrain.models import LinearClsHead
from torch.testing import assert_close

from hcl_mm import HclError
from hcl_mm.apis import Inferencer, train
from hcl_mm.apis import test as run_test
from hcl_mm.engine.config import load_config
from tests.plain import TREE_CSV
from tests.runs import HCL, LEAVES, feature_config, image_folders, load

METRICS = [dict(type=f'hcl_mm.{name}Metric') for name in ('Hierarchical', 'Ranking', 'ClassAverage')]
STEERED = [dict(type='hcl_mm.CurriculumHook')]
NODES, SOFTMAX, SHARING = 'hcl_mm.HierarchicalClsHead', 'LinearClsHead', 'hcl_mm.SharingClsHead'


def loss(name, **options):
    return dict(type=f'hcl_mm.{name}Loss', **options)


def coarse_config(folder, head, own_loss, multi_label=False, inner_labels='unknown'):
    """Three in four dogs are only 'dog', and three in four cats only 'animal'."""
    cfg = load_config(feature_config(folder), {'val_evaluator': METRICS, 'test_evaluator': METRICS})
    arrays = dict(np.load(folder / 'train.npz'))
    arrays['labels'][16:] = [
        {'bulldog': 'dog', 'poodle': 'dog', 'cat': 'animal'}.get(x, x) for x in arrays['labels'][16:]
    ]
    np.savez(folder / 'train.npz', **arrays)
    cfg.model.head = dict(type=head, in_channels=16, num_classes='auto', loss=own_loss)
    cfg.custom_hooks, cfg.train_cfg.max_epochs = STEERED * ('Curriculum' in str(own_loss)), 12
    cfg.train_cfg.val_interval, cfg.default_hooks.checkpoint = 12, dict(type='CheckpointHook', interval=6)
    for split in ('train', 'val', 'test'):
        cfg[f'{split}_dataloader'].dataset.update(multi_label=multi_label, inner_labels=inner_labels)
    return cfg


@pytest.mark.parametrize(
    ('head', 'own_loss', 'multi_label'),
    [
        (SOFTMAX, loss('Softmax'), False),
        (SOFTMAX, HCL, False),
        (SOFTMAX, loss('SoftLabel'), False),
        (SHARING, loss('LogitAdjusted', base_loss=HCL), False),
        (NODES, loss('BCE'), True),
        (NODES, HCL, True),
        (NODES, HCL, False),
        (NODES, loss('MaxConstraint'), True),
        (NODES, loss('ConditionalSoftmax'), False),
        ('hcl_mm.SharingMultiLabelClsHead', loss('Focal'), True),
    ],
)
def test_every_head_learns_the_leaves_and_is_scored_on_coarse_labels(tmp_path, head, own_loss, multi_label):
    cfg = coarse_config(tmp_path, head, own_loss, multi_label)
    metrics = train(cfg)
    assert metrics['hier/leaf_hit@1'] > 55 and metrics['class/macro_f1'] > 30
    cfg.test_dataloader.dataset.ann_file = str(tmp_path / 'train.npz')
    assert run_test(cfg, tmp_path / 'run/epoch_12.pth')['hier/no_leaf'] == 36


def test_skipping_trains_on_the_leaves_alone_and_a_stock_loss_is_refused(tmp_path):
    cfg = coarse_config(tmp_path, SOFTMAX, dict(type='CrossEntropyLoss'))
    with pytest.raises(HclError, match='unknown.*hcl_mm.SoftmaxLoss'):
        train(cfg)
    train(cfg, {'train_dataloader.dataset.inner_labels': 'skip'})
    assert load(tmp_path / 'run/epoch_12.pth')['meta']['hcl_mm']['counts'] == [4, 4, 4, 16]


def test_a_sharing_head_resumes_exactly_and_swaps_checkpoints_with_the_stock_head(tmp_path):
    cfg = coarse_config(tmp_path, SHARING, loss('Softmax'))
    cfg.optim_wrapper.optimizer.weight_decay = 0.05
    metrics, last = train(cfg), tmp_path / 'run/epoch_12.pth'
    train(cfg, {'resume': True, 'load_from': str(tmp_path / 'run/epoch_6.pth'), 'work_dir': str(tmp_path / 'b')})
    assert_close(load(tmp_path / 'b/epoch_12.pth')['state_dict'], load(last)['state_dict'], rtol=0, atol=0)
    head = {name[5:]: value for name, value in load(last)['state_dict'].items() if name.startswith('head.')}
    LinearClsHead(4, 16).load_state_dict(head)
    assert run_test(cfg, last) == pytest.approx(metrics) == run_test(cfg, last, {'model.head.type': SOFTMAX})
    assert load(last)['meta']['hcl_mm']['inference']['model']['head']['type'] == SOFTMAX
    assert len(list(Inferencer(last)(tmp_path / 'val.npz'))) == 33


def test_photos_in_an_inner_folder_train_a_stock_image_classifier_under_mixup(own_folder, write):
    image_folders(own_folder / 'photos', [*LEAVES, 'dog'], 4, 8)
    pipeline = [dict(type='hcl_mm.LoadImage'), dict(type='PackInputs')]
    data = dict(type='hcl_mm.ImageFolderDataset', data_root='photos', inner_labels='unknown', pipeline=pipeline)
    data['hierarchy'] = str(write('taxonomy.csv', TREE_CSV))
    loader = dict(batch_size=10, num_workers=0, dataset=data, sampler=dict(type='DefaultSampler'))
    model = dict(
        type='ImageClassifier',
        backbone=dict(type='TIMMBackbone', model_name='test_resnet'),
        neck=dict(type='GlobalAveragePooling'),
        head=dict(type=SOFTMAX, in_channels='auto', num_classes='auto', loss=HCL),
        train_cfg=dict(augments=dict(type='Mixup', alpha=1.0)),
    )
    loaders = {f'{split}_dataloader': loader for split in ('train', 'val', 'test')}
    config = feature_config(own_folder, model=model, custom_hooks=STEERED, val_evaluator=METRICS, **loaders)
    assert train(config, {'train_cfg.max_epochs': 1})['hier/no_leaf'] == 4
    weights = load(own_folder / 'run/epoch_1.pth')['state_dict']['head.fc.weight']
    assert weights.shape == (4, 96) and torch.isfinite(weights).all()
    with pytest.raises(HclError, match='Accuracy cannot score'):
        train(config, {'val_evaluator': [dict(type='Accuracy')]})
