import sys
from pathlib import Path

import mmpretrain
import pytest
import torch
from mmengine.runner import Runner

from hcl_mm import Hierarchy
from hcl_mm.apis import train
from hcl_mm.engine.config import load_config
from hcl_mm.engine.running import build_runner, run_training
from hcl_mm.hierarchy import as_hierarchy
from hcl_mm.hierarchy.from_wordnet import imagenet_ids
from hcl_mm.io.config_text import write_config
from tests import wordnet_support
from tests.plain import TREE_CSV
from tests.runs import LEAVES, ROOT, image_folders, load, script

wordnet = wordnet_support.wordnet
SHIPPED = {
    'resnet/resnet18_8xb32_in1k.py': {},
    'vision_transformer/vit-base-p16_64xb64_in1k.py': {
        'model.backbone.arch': dict(_delete_=True, embed_dims=768, num_layers=1, num_heads=2, feedforward_channels=32),
        'model.backbone.img_size': 64,
    },
    'swin_transformer/swin-tiny_16xb64_in1k.py': {'model.backbone.pad_small_map': True},
    'convnext/convnext-tiny_32xb128_in1k.py': {},
    'mobilenet_v3/mobilenet-v3-small_8xb128_in1k.py': {},
    'csra/resnet101-csra_1xb16_voc07-448px.py': {'model.backbone.depth': 50, 'model.backbone.init_cfg': None},
}


def shipped_classes(config):
    from mmpretrain.datasets import VOC, ImageNet

    return (VOC if 'voc' in config else ImageNet).METAINFO['classes']


@pytest.mark.parametrize('config', SHIPPED)
def test_mmpretrains_own_configs_take_a_training_and_a_validation_step(tmp_path, write, cli, config):
    classes, is_voc = shipped_classes(config), 'voc' in config
    names = classes if is_voc else imagenet_ids()
    taxonomy = write('tree.csv', 'parent,child\n' + ''.join(f'group{i % 7},{name}\n' for i, name in enumerate(names)))
    summary = cli('attach', f'mmpretrain::{config}', '--hierarchy', taxonomy, '-o', tmp_path / 'hcl.py', '--json')
    assert summary['nodes'] == len(classes) + 7 and len((tmp_path / 'hcl.py').read_text().splitlines()) < 45

    image_folders(tmp_path / 'images', ['x'], 4, 64)
    listed = write('list.txt', ''.join(f'x/0-{i}.png {label}\n' for i, label in enumerate([0, 3, 8, len(classes) - 1])))
    pipeline = [dict(type='LoadImageFromFile'), dict(type='PackInputs')]
    data = dict(
        type='CustomDataset',
        data_prefix=str(tmp_path / 'images'),
        ann_file=str(listed),
        classes=classes,
        pipeline=pipeline,
    )
    options = {
        'train_cfg.max_epochs': 1,
        'train_cfg.val_interval': 1,
        'param_scheduler': None,
        'work_dir': str(tmp_path),
    }
    cfg = load_config(
        tmp_path / 'hcl.py', SHIPPED[config] | options | {'log_level': 'WARNING', 'default_hooks.checkpoint': None}
    )
    for loader in (cfg.train_dataloader, cfg.val_dataloader):
        loader.dataset, loader.batch_size, loader.num_workers = data, 4, 0
        loader.sampler = dict(type='DefaultSampler')
    if is_voc:
        cfg.val_evaluator = [dict(type='AveragePrecision'), cfg.val_evaluator[-1]]  # VOC's own need its annotations
    runner = build_runner(cfg, 'train_dataloader')
    metrics = run_training(runner)
    assert runner.iter == 1 and 0 < runner.message_hub.get_scalar('train/loss').current() < 100
    assert 0 <= metrics['hier/leaf_dist'] <= 2 and any(key.startswith('operating/') for key in metrics) != is_voc
    loss = runner.model.head.loss_module
    if not is_voc:  # the bird and the machine
        assert [loss.space.classes[index] for index in (134, 517)] == ['n02012849', 'n03126707']
    if 'convnext' in config:
        assert any(type(hook).__name__ == 'EMAHook' for hook in runner.hooks) and 'accuracy/top5' in metrics
        assert loss.head_loss.label_smooth_val == 0.1 and runner.model.data_preprocessor.batch_augments is not None


def test_mmpretrains_inferencer_reads_the_config_in_a_process_of_its_own(tmp_path, write, cli):
    edges = ''.join(f'group{i % 7},{name}\n' for i, name in enumerate(imagenet_ids()))
    files = ['--hierarchy', write('tree.csv', 'parent,child\n' + edges), '-o', tmp_path / 'hcl.py']
    cli('attach', 'mmpretrain::mobilenet_v3/mobilenet-v3-small-050_8xb128_in1k.py', *files)
    code = (
        'import sys; from mmpretrain import ImageClassificationInferencer as Inferencer\n'
        "assert len(Inferencer(sys.argv[1], False, 'cpu')(sys.argv[2])[0]['pred_scores']) == 1000"
    )
    script(sys.executable, '-c', code, tmp_path / 'hcl.py', image_folders(tmp_path, ['x'], 1) / 'x/0-0.png')


@pytest.fixture
def plain_config(tmp_path, write):
    """A user's own config, with nothing of ours in it."""
    pipeline = [dict(type='LoadImageFromFile'), dict(type='PackInputs')]
    data = dict(type='CustomDataset', data_prefix=str(image_folders(tmp_path / 'images', LEAVES)), pipeline=pipeline)
    loader = dict(batch_size=6, num_workers=0, dataset=data, collate_fn=dict(type='default_collate'))
    head = dict(type='StackedLinearClsHead', in_channels=128, mid_channels=[16], num_classes=4)
    backbone = dict(type='ResNet_CIFAR', depth=18, num_stages=2, strides=(2, 2), dilations=(1, 1), out_indices=(1,))
    variables = dict(
        model=dict(type='ImageClassifier', backbone=backbone, neck=dict(type='GlobalAveragePooling'), head=head),
        train_dataloader=loader | dict(sampler=dict(type='DefaultSampler', shuffle=True)),
        val_dataloader=loader | dict(sampler=dict(type='DefaultSampler', shuffle=False)),
        test_dataloader=loader | dict(sampler=dict(type='DefaultSampler', shuffle=False)),
        val_evaluator=dict(type='Accuracy'),
        test_evaluator=dict(type='Accuracy'),
        optim_wrapper=dict(optimizer=dict(type='SGD', lr=0.05, momentum=0.9)),
        train_cfg=dict(by_epoch=True, max_epochs=10, val_interval=10),
        default_hooks=dict(checkpoint=dict(type='CheckpointHook', interval=10)),
        val_cfg={},
        test_cfg={},
        randomness=dict(seed=0),
        default_scope='mmpretrain',
        log_level='WARNING',
        work_dir=str(tmp_path / 'run'),
    )
    write('tree.csv', TREE_CSV + 'vehicle,bus\n')
    return write_config(tmp_path / 'mine.py', 'Mine.', variables)


@pytest.fixture
def attached(plain_config, tmp_path, cli):
    cli('attach', plain_config, '--hierarchy', tmp_path / 'tree.csv', '-o', tmp_path / 'new/hcl.py')
    return tmp_path / 'new/hcl.py'


def test_it_trains_under_mmpretrains_own_script(attached, tmp_path, cli):
    script(
        sys.executable, Path(mmpretrain.__file__).parent / '.mim/tools/train.py', attached, '--no-persistent-workers'
    )
    assert load(tmp_path / 'run/epoch_10.pth')['meta']['hcl_mm']['classes'] == sorted(LEAVES)
    metrics = cli('test', attached, tmp_path / 'run/epoch_10.pth', '--json')
    assert metrics['accuracy/top1'] == pytest.approx(metrics['hier/leaf_hit@1']) and metrics['accuracy/top1'] > 70


def test_it_trains_on_two_ranks(attached, tmp_path):
    script(ROOT / 'tools/dist_train.sh', attached, 2)
    assert load(tmp_path / 'run/epoch_10.pth')['meta']['iter'] == 20


def test_a_model_from_before_hcl_is_scored_and_fine_tuned(plain_config, attached, tmp_path, cli):
    runner = Runner.from_cfg(load_config(plain_config, {'work_dir': str(tmp_path / 'old')}))
    runner.train()
    old = tmp_path / 'old/epoch_10.pth'
    metrics = cli('test', attached, old, '--json', '--out', tmp_path / 'scores.csv')
    assert metrics['hier/leaf_hit@1'] == pytest.approx(runner.test()['accuracy/top1'])
    assert (tmp_path / 'scores.csv').read_text().startswith('id,bulldog,car,cat,poodle\n')
    assert 'hier/dist' in cli('test', attached, old, '--json', '--tta')
    assert 'hcl-mm test CONFIG' in cli('predict', old, tmp_path / 'images', status=2)
    train(attached, {'load_from': str(old), 'train_cfg.max_epochs': 1, 'optim_wrapper.optimizer.lr': 0.0})
    before, after = torch.load(old)['state_dict'], load(tmp_path / 'run/epoch_1.pth')['state_dict']
    assert before.keys() == after.keys() and torch.equal(
        before['head.layers.1.fc.weight'], after['head.layers.1.fc.weight']
    )
    (tmp_path / 'images/car').rename(tmp_path / 'images/bus')
    for checkpoint in (old, tmp_path / 'run/epoch_1.pth'):
        assert "has 'car' as class 1" in cli('test', attached, checkpoint, status=2)


def test_names_that_do_not_match_are_listed_and_classes_mends_them(plain_config, tmp_path, write, cli):
    (tmp_path / 'images/poodle').rename(tmp_path / 'images/pudle')
    command = ['attach', plain_config, '--hierarchy', tmp_path / 'tree.csv', '-o', tmp_path / 'hcl.py']
    error = cli(*command, status=2)
    assert "'pudle' is not in" in error and "nearest: 'poodle'" in error and '--classes FILE' in error
    cli(*command, '--classes', write('classes.txt', 'bulldog\ncar\ncat\npoodle\n'))
    assert 'hier/dist' in train(tmp_path / 'hcl.py', {'train_cfg.max_epochs': 1})
    for name in ('tree.csv', 'classes.txt'):
        (tmp_path / name).unlink()
    assert 'hier/dist' in cli('test', tmp_path / 'hcl.py', tmp_path / 'run/epoch_1.pth', '--json')


def test_imagenet_maps_to_wordnet_by_itself(tmp_path, cli, wordnet):
    cli('hierarchy', 'from-wordnet', 'imagenet', '-o', tmp_path / 'tree.csv')
    cli(
        'attach',
        'mmpretrain::resnet/resnet50_8xb32_in1k.py',
        '--hierarchy',
        tmp_path / 'tree.csv',
        '-o',
        tmp_path / 'a.py',
    )
    tree = Hierarchy.from_file(tmp_path / 'tree.csv')
    assert ['bird' in ' '.join(tree.path(tree.index(crane))) for crane in ('n02012849', 'n03126707')] == [True, False]


def test_the_flags_on_reading_a_taxonomy_go_into_the_config(plain_config, tmp_path, write, cli):
    rows = [(leaf, 'зверь' if leaf != 'car' else 'машина', 'all') for leaf in LEAVES]
    tree = write('odd.csv', ('what,over,other\n' + ''.join(','.join(row) + '\n' for row in rows)).encode('cp1251'))
    flags = '--id-column', 'what', '--parent-column', 'over', '--encoding', 'cp1251'
    cli('attach', plain_config, '--hierarchy', tree, *flags, '-o', tmp_path / 'hcl.py')
    stored = load_config(tmp_path / 'hcl.py').model.head.loss.hierarchy
    assert set(as_hierarchy(stored).names) == {*LEAVES, 'зверь', 'машина'}
