"""Pure-Python configs, LoRA, other runners, and lines that are pasted into a config."""

import re
from pathlib import Path

import numpy as np
import pytest
import torch
from mmengine.config import Config
from mmengine.registry import RUNNERS
from mmengine.runner import Runner

from hcl_mm import Classifier, HclError, compat
from hcl_mm.apis import attach, train
from hcl_mm.engine.config import load_config
from hcl_mm.engine.running import build_runner
from hcl_mm.engine.type_names import type_name
from hcl_mm.models.loss import build_module
from tests import wordnet_support
from tests.plain import TREE_CSV
from tests.runs import LEAVES, ROOT, feature_config, image_folders, load

wordnet = wordnet_support.wordnet
PURE = """
from mmcv.transforms import LoadImageFromFile
from mmengine.dataset import DefaultSampler, default_collate
from mmengine.hooks import EMAHook
from mmpretrain.datasets import CustomDataset, PackInputs, ResizeEdge
from mmpretrain.evaluation import Accuracy
from mmpretrain.models import ImageClassifier, LabelSmoothLoss, VisionTransformer, VisionTransformerClsHead
from torch.optim import SGD

arch = dict(embed_dims=16, num_layers=1, num_heads=2, feedforward_channels=16)
model = dict(
    type=ImageClassifier,
    backbone=dict(type=VisionTransformer, arch=arch, img_size=16, patch_size=8),
    head=dict(
        type=VisionTransformerClsHead, in_channels=16, num_classes=4, init_cfg=None,
        loss=dict(type=LabelSmoothLoss, label_smooth_val=0.1),
    ),
)
pipeline = [dict(type=LoadImageFromFile), dict(type=ResizeEdge, scale=16), dict(type=PackInputs)]
train_dataloader = dict(
    batch_size=8, num_workers=0, sampler=dict(type=DefaultSampler, shuffle=False),
    collate_fn=dict(type=default_collate), dataset=dict(type=CustomDataset, data_prefix='train', pipeline=pipeline),
)
val_dataloader = dict(train_dataloader, dataset=dict(type=CustomDataset, data_prefix='val', pipeline=pipeline))
test_dataloader = val_dataloader
val_evaluator = test_evaluator = dict(type=Accuracy)
optim_wrapper = dict(optimizer=dict(type=SGD, lr=0.1))
train_cfg = dict(by_epoch=True, max_epochs=1)
val_cfg = test_cfg = dict()
custom_hooks = [dict(type=EMAHook, momentum=0.5)]
default_scope = None
log_level = 'ERROR'
work_dir = 'run'
"""
LAST = 'run/epoch_1.pth'


@pytest.fixture
def pure(own_folder, write):
    image_folders(own_folder / 'train', LEAVES, 2, 16)
    image_folders(own_folder / 'val', LEAVES, 5, 16)
    write('taxonomy.csv', TREE_CSV)
    return write('my_config.py', PURE)


def blocks(page, language):
    return re.findall(rf'```{language}\n(.*?)```', (ROOT / page).read_text(), re.DOTALL)


def assert_predicts_as_it_tests(cli, config, checkpoint, model):
    cli('test', config, checkpoint, '--out', 'scores.npz', '--force')
    predicted = Classifier.load(model).predict_proba('val')[sorted(LEAVES)]
    np.testing.assert_allclose(predicted, np.load('scores.npz')['scores'], atol=1e-5)


def test_a_pure_python_config_trains_tests_calibrates_and_reports(pure, cli):
    assert 'accuracy/top1' in cli('train', pure, '--json')
    assert_predicts_as_it_tests(cli, pure, LAST, LAST)
    cli('calibrate', pure, LAST, '--hierarchy', 'taxonomy.csv', '--accuracy', 0.5, '-o', 'model.pth')
    cli('report', pure, LAST, '--hierarchy', 'taxonomy.csv', '-o', 'report.html')


@pytest.mark.parametrize(('name', 'is_inherited'), [('my_config.py', True), ('my-config.py', False)])
def test_attach_writes_options_and_weights_that_the_stock_runner_trains(pure, cli, name, is_inherited):
    pure.rename(name)
    options = ['optim_wrapper.optimizer.lr=0.5', 'train_dataloader.dataset.pipeline.1.edge=long']
    cli('attach', name, '--hierarchy', 'taxonomy.csv', '-o', 'new/hcl.py', '--difficulty', '--cfg-options', *options)
    assert ('from ..my_config import *' in Path('new/hcl.py').read_text()) == is_inherited
    runner = Runner.from_cfg(Config.fromfile('new/hcl.py'))
    runner.train()
    assert runner.optim_wrapper.get_lr()['lr'] == [0.5]
    assert runner.train_dataloader.dataset.pipeline.transforms[1].edge == 'long'
    assert runner.model.head.loss_module.head_loss.base_loss.label_smooth_val == 0.1
    assert load(LAST)['meta']['hcl_mm']['difficulty']
    assert_predicts_as_it_tests(cli, 'new/hcl.py', LAST, LAST)


@pytest.mark.parametrize('loss', ['dict(type="CrossEntropyLoss", use_sigmoid=True)', 'dict(type="AsymmetricLoss")'])
def test_attach_weights_a_sigmoid_head(pure, write, cli, loss):
    head = f'dict(type="MultiLabelLinearClsHead", in_channels=16, num_classes=4, loss={loss})'
    write('tags.py', f'{PURE}model["head"] = {head}')
    cli('attach', 'tags.py', '--hierarchy', 'taxonomy.csv', '-o', 'hcl.py', '--difficulty')
    assert 'hier/dist' in cli('train', 'hcl.py', '--json')


def test_a_class_is_named_so_that_no_other_is_built_in_its_place():
    import mmcv.transforms
    import mmpretrain.datasets

    class ResNet(torch.nn.Module):
        """A user's own."""

    assert type_name(mmpretrain.datasets.RandomResizedCrop) == 'RandomResizedCrop'
    assert type_name(mmcv.transforms.LoadImageFromFile) == 'LoadImageFromFile'
    assert type_name(ResNet).startswith(__name__)


def test_the_guides_commands_work(pure, cli, wordnet):
    train(pure)
    Path(LAST).rename('my_checkpoint.pth')
    for command in ''.join(blocks('docs/attach.md', 'bash')).splitlines():
        if 'detector' not in command:  # those are in the adapter's tests
            cli(*command.split()[1:])
    assert load_config('resnet50_hcl.py').train_cfg.max_epochs == 30
    assert len((ROOT / 'docs/attach.md').read_text().split()) < 950


def test_the_difficulty_lines_can_be_pasted_into_a_config_from_init(pure, write, cli):
    flags = '--hierarchy', 'taxonomy.csv', '--weights', 'none', '--size', 32, '--epochs', 1
    cli('init', '--train', 'train', '--val', 'val', *flags, '-o', 'mine.py')
    pasted = [
        block for block in blocks('docs/difficulty.md', 'python') if 'DifficultyHook' in block and 'loss' in block
    ]
    assert pasted
    for lines in pasted:
        lines = lines.replace("DifficultyHook')", "DifficultyHook', factors=['frequency'])")  # the others download
        cfg = load_config(write('pasted.py', Path('mine.py').read_text() + lines))
        cfg.model.backbone.update(base_channels=4, stem_channels=4)
        cfg.model.head.in_channels = 32
        workers = {f'{split}_dataloader.num_workers': 0 for split in ('train', 'val')}
        assert 'hier/dist' in train(cfg, workers | {'log_level': 'ERROR'})
    assert "model['head']['loss']" in cli('train', write('pasted.py', PURE + lines), status=2)


@pytest.fixture
def lora(pure, write):
    base = build_module(load_config(pure).model)
    torch.nn.init.normal_(base.backbone.pos_embed)
    torch.save(base.state_dict(), 'base.pth')
    wrapped = "dict(model['backbone'], init_cfg=dict(type='Pretrained', checkpoint='base.pth', prefix='backbone'))"
    adapter = f"dict(type='LoRAModel', module={wrapped}, rank=2, targets=[dict(type='qkv')])"
    return write('lora.py', f"{PURE}model['backbone'] = {adapter}\ndefault_scope = 'mmpretrain'\n")


def test_lora_trains_resumes_and_predicts_without_its_base_file(lora, cli):
    attach(lora, 'taxonomy.csv', 'hcl.py')
    train('hcl.py')
    train('hcl.py', {'resume': 'auto', 'train_cfg.max_epochs': 2})
    weights = load('run/epoch_2.pth')['state_dict']
    torch.testing.assert_close(weights['backbone.module.pos_embed'], load('base.pth')['backbone.pos_embed'])
    assert weights['backbone.module.layers.0.attn.qkv.lora_up.weight'].any()
    assert_predicts_as_it_tests(cli, 'hcl.py', LAST, LAST)
    Path('base.pth').unlink()
    predicted = Classifier.load(LAST).predict_proba('val')[sorted(LEAVES)]
    np.testing.assert_allclose(predicted, np.load('scores.npz')['scores'], atol=1e-5)


def test_lora_never_takes_a_random_base(lora, cli):
    compat.allow_stock_checkpoints()
    runner = Runner.from_cfg(load_config(lora, {'custom_hooks': []}))  # without hcl_mm: the adapters alone are saved
    runner.train()
    expected = runner.test()['accuracy/top1']
    no_ema = '--cfg-options', 'custom_hooks=[]'
    assert cli('test', lora, LAST, '--json', *no_ema)['accuracy/top1'] == expected
    cli('calibrate', lora, LAST, '--accuracy', 0.5, '-o', 'model.pth')
    saved = load('model.pth')
    assert torch.equal(saved['state_dict']['backbone.module.pos_embed'], load('base.pth')['backbone.pos_embed'])

    no_base = 'model.backbone.module.init_cfg=None'
    assert 'without the weights that they adapt' in cli('test', lora, LAST, *no_ema, no_base, status=2)
    saved['state_dict'] = {k: v for k, v in saved['state_dict'].items() if re.search('lora_|head', k)}
    torch.save(saved, 'adapters.pth')
    assert 'base weights' in cli('predict', 'adapters.pth', 'val', status=2)
    torch.save({'backbone.other': torch.ones(1)}, 'base.pth')
    assert 'base.pth: fills 0%' in cli('train', lora, status=2)
    stock = 'mmpretrain::vision_transformer/vit-base-p16_8xb64-lora_in1k-384px.py'
    assert 'blank checkpoint' in cli('train', stock, status=2)


@pytest.mark.parametrize('kind', ['ds', 'fsdp'])
def test_a_strategy_is_refused(own_folder, write, cli, kind):
    stock = f'mmpretrain::mae/benchmarks/vit-large-p16_8xb128-{kind}-coslr-50e_in1k.py'
    assert 'Remove runner_type and strategy' in cli('train', stock, status=2)
    assert 'Strategy' in cli('attach', stock, '--hierarchy', write('tree.csv', TREE_CSV), '-o', 'a.py', status=2)


def test_a_subclass_of_the_runner_is_used(tmp_path, monkeypatch):
    class Mine(Runner):
        pass

    monkeypatch.setitem(RUNNERS.module_dict, 'Mine', Mine)
    runner = build_runner(load_config(feature_config(tmp_path, runner_type='Mine')), 'train_dataloader')
    assert isinstance(runner, Mine) and hasattr(runner, 'stop_workers')
    with pytest.raises(HclError, match='runner_type FlexibleRunner'):
        train(feature_config(tmp_path, runner_type='FlexibleRunner'))
