"""One of MMPretrain's configs for each model family: attach, one step, save, and predict equal to test.

The suite takes a sample. ``make test-stock`` takes them all.
"""

import os
import shutil

import numpy as np
import pytest
import torch
from mmpretrain.registry import MODELS

from hcl_mm import Classifier, HclError
from hcl_mm.apis import attach, train
from hcl_mm.apis import test as score
from hcl_mm.engine.config import load_config
from hcl_mm.engine.type_names import typed_parts
from hcl_mm.io.paths import config_path
from tests.runs import ROOT, image_folders, load

_TRAINED = """
barlowtwins/benchmarks/resnet50_8xb32-linear-coslr-100e_in1k beit/benchmarks/beit-base-p16_8xb128-coslr-100e_in1k
beitv2/benchmarks/beit-base-p16_8xb64_in1k byol/benchmarks/resnet50_8xb512-linear-coslr-90e_in1k
cae/benchmarks/beit-base-p16_8xb128-coslr-100e_in1k clip/vit-base-p32_pt-64xb64_in1k
conformer/conformer-tiny-p16_8xb128_in1k convmixer/convmixer-768-32_10xb64_in1k convnext/convnext-tiny_32xb128_in1k
convnext_v2/convnext-v2-atto_32xb32_in1k cspnet/cspresnet50_8xb32_in1k csra/resnet101-csra_1xb16_voc07-448px
davit/davit-tiny_4xb256_in1k deit/deit-tiny_4xb256_in1k deit3/deit3-small-p16_64xb64_in1k
densecl/benchmarks/resnet50_8xb32-linear-steplr-100e_in1k densenet/densenet121_4xb256_in1k
edgenext/edgenext-xxsmall_8xb256_in1k efficientformer/efficientformer-l1_8xb128_in1k
efficientnet/efficientnet-b0_8xb32_in1k efficientnet_v2/efficientnetv2-b0_8xb32_in1k eva/eva-l-p14_8xb16_in1k-196px
eva02/eva02-tiny-p14_in1k hivit/hivit-tiny-p16_16xb64_in1k hornet/hornet-tiny_8xb128_in1k hrnet/hrnet-w18_4xb32_in1k
inception_v3/inception-v3_8xb32_in1k lenet/lenet5_mnist levit/levit-128s_8xb256_in1k
mae/benchmarks/vit-base-p16_8xb128-coslr-100e_in1k maskfeat/benchmarks/vit-base-p16_8xb256-coslr-100e_in1k
mff/benchmarks/vit-base-p16_8xb2048-linear-coslr-90e_in1k milan/benchmarks/vit-base-p16_8xb2048-linear-coslr-100e_in1k
mixmim/benchmarks/mixmim-base_8xb64_in1k mlp_mixer/mlp-mixer-base-p16_64xb64_in1k mobilenet_v2/mobilenet-v2_8xb32_in1k
mobilenet_v3/mobilenet-v3-small-050_8xb128_in1k mobileone/mobileone-s1_8xb32_in1k
mobilevit/mobilevit-xxsmall_8xb128_in1k mocov2/benchmarks/resnet50_8xb32-linear-steplr-100e_in1k
mocov3/benchmarks/vit-small-p16_8xb128-linear-coslr-90e_in1k mvit/mvitv2-tiny_8xb256_in1k
poolformer/poolformer-s12_32xb128_in1k regnet/regnetx-400mf_8xb128_in1k replknet/replknet-31L_32xb64_in1k-384px
repmlp/repmlp-base_8xb64_in1k repvgg/repvgg-A0_8xb32_in1k res2net/res2net50-w14-s8_8xb32_in1k
resnest/resnest50_32xb64_in1k resnet/resnet18_8xb32_in1k resnext/resnext50-32x4d_8xb32_in1k
revvit/revvit-small_8xb256_in1k riformer/riformer-s12_8xb128_in1k seresnet/seresnet50_8xb32_in1k
shufflenet_v1/shufflenet-v1-1x_16xb64_in1k shufflenet_v2/shufflenet-v2-1x_16xb64_in1k
simclr/benchmarks/resnet50_8xb512-linear-coslr-90e_in1k simmim/benchmarks/swin-base-w6_8xb256-coslr-100e_in1k-192px
simsiam/benchmarks/resnet50_8xb512-linear-coslr-90e_in1k spark/benchmarks/convnextv2-tiny_8xb256-coslr-300e_in1k
swav/benchmarks/resnet50_8xb512-linear-coslr-90e_in1k swin_transformer/swin-tiny_16xb64_in1k
swin_transformer_v2/swinv2-tiny-w8_16xb64_in1k-256px t2t_vit/t2t-vit-t-14_8xb64_in1k tinyvit/tinyvit-5m_8xb256_in1k
tnt/tnt-s-p16_16xb64_in1k twins/twins-pcpvt-small_8xb128_in1k van/van-tiny_8xb128_in1k vgg/vgg11_8xb32_in1k
vig/vig-tiny_8xb128_in1k vision_transformer/vit-base-p16_8xb64-lora_in1k-384px wrn/wide-resnet50_8xb32_in1k
xcit/xcit-nano-12-p16_8xb128_in1k
"""
TRAINED = _TRAINED.split()
SAMPLE = ('lenet', 'deit', 'shufflenet_v2')
# Retrieval, pretraining, bare backbones, and models of images and text.
_NO_CLASSIFIER = 'arcface blip blip2 chinese_clip dinov2 flamingo glip itpn llava minigpt4 ofa otter sam'
NO_CLASSIFIER = _NO_CLASSIFIER.split()
CLASSES = [f'class{number}' for number in range(6)]
CONFIGS = config_path('mmpretrain::lenet/lenet5_mnist.py').parents[1]
IS_WHOLE = bool(os.environ.get('HCL_MM_ALL_STOCK'))


def shallow(backbone, monkeypatch):
    """Changes to a backbone's config that leave it a block or two in each stage."""
    kind = MODELS.get(backbone['type'])
    if 'depth' in backbone and hasattr(kind, 'arch_settings') and kind.__name__ not in ('VGG', 'CSPResNet'):
        block, stages = kind.arch_settings[backbone['depth']]
        monkeypatch.setitem(kind.arch_settings, backbone['depth'], (block, (1,) * len(stages)))
        return {}
    zoo = getattr(kind, 'arch_zoo', None) or getattr(kind, 'arch_settings', {})
    arch = zoo.get(backbone['arch']) if isinstance(backbone.get('arch'), str) else None
    if not isinstance(arch, dict) or kind.__name__ in (
        'Conformer',
        'MViT',
        'DenseNet',
        'HiViT',
        'EfficientFormer',
        'RegNet',
    ):
        return {}
    changes = {key: 1 for key in ('num_layers', 'depth') if isinstance(arch.get(key), int)}
    for key in ('depths', 'layers', 'num_blocks'):
        if isinstance(arch.get(key), list | tuple):
            changes[key] = [min(2, blocks) for blocks in arch[key]]
    monkeypatch.setitem(zoo, backbone['arch'], arch | changes)
    if 'num_layers' not in changes:
        return {}
    return {key: value for key, value in dict(out_indices=-1, frozen_stages=1).items() if key in backbone}


def shrunk(stock, folder, monkeypatch):
    """Options for 6 classes of 1 image each, and a shallow network. The pipelines, the loss and the hooks stay."""
    cfg = load_config(stock)
    for part in list(typed_parts(cfg.model)):
        if part['type'] == 'Pretrained':
            part.clear()
            part.update(type='Constant', layer='Identity', val=0)
    backbone = cfg.model.backbone.get('module', cfg.model.backbone)
    backbone.update(shallow(backbone, monkeypatch))
    for part in (cfg.model.head, cfg.model.head.get('loss', {}), backbone, cfg.get('data_preprocessor') or {}):
        if 'num_classes' in part:
            part['num_classes'] = len(CLASSES)
    if cfg.model.head.type in ('LeViTClsHead', 'EfficientFormerClsHead'):
        cfg.model.head.distillation = False
    options = {'model': dict(cfg.model, _delete_=True), 'data_preprocessor': cfg.get('data_preprocessor')}
    for split in ('train', 'val', 'test'):
        dataset = cfg[f'{split}_dataloader'].dataset
        pipeline = dataset.get('dataset', dataset).pipeline
        if 'mnist' in stock:
            pipeline = [dict(type='LoadImageFromFile', color_type='grayscale'), *pipeline]
        data = dict(type='CustomDataset', data_prefix=str(folder / 'images'), pipeline=pipeline)
        if split == 'train':
            data['indices'] = 2
        sampler = dict(type='DefaultSampler', shuffle=False)
        options[f'{split}_dataloader'] = dict(_delete_=True, dataset=data, sampler=sampler, batch_size=2, num_workers=0)
    if 'voc' in stock:  # its metrics need VOC's annotations
        options |= dict.fromkeys(('val_evaluator', 'test_evaluator'), [dict(type='AveragePrecision')])
    if 'Amp' in cfg.optim_wrapper.get('type', ''):  # which needs a GPU
        options['optim_wrapper'] = dict(_delete_=True, optimizer=cfg.optim_wrapper.optimizer)
    return options | {
        'train_cfg': dict(_delete_=True, by_epoch=True, max_epochs=1),
        'val_cfg': {},
        'test_cfg': {},
        'param_scheduler': None,
        'default_hooks.checkpoint': dict(_delete_=True, type='CheckpointHook', save_optimizer=False),
        'score_training_data': True,
        'randomness.seed': 0,
        'log_level': 'ERROR',
        'work_dir': str(folder / 'run'),
    }


@pytest.fixture
def taxonomy(write):
    return write('tree.csv', 'parent,child\n' + ''.join(f'group{n % 2},{name}\n' for n, name in enumerate(CLASSES)))


@pytest.mark.filterwarnings('ignore::hcl_mm.HclWarning')
@pytest.mark.parametrize('name', [name for name in TRAINED if IS_WHOLE or name.partition('/')[0] in SAMPLE])
def test_a_classifier_trains_and_predicts_as_it_tests(name, tmp_path, taxonomy, monkeypatch):
    stock = f'mmpretrain::{name}.py'
    image_folders(tmp_path / 'images', CLASSES, 1, 48)
    attach(stock, taxonomy, tmp_path / 'hcl.py', options=shrunk(stock, tmp_path, monkeypatch))
    train(tmp_path / 'hcl.py', dict.fromkeys(('val_cfg', 'val_dataloader', 'val_evaluator')))

    checkpoint = load(tmp_path / 'run/epoch_1.pth')
    assert checkpoint['meta']['iter'] == 1
    generator = torch.Generator().manual_seed(0)
    for key, value in checkpoint['state_dict'].items():  # many heads start at 0, and then say the same of any image
        if key.startswith('head.') and value.dim() > 1:
            value += torch.randn(value.shape, generator=generator) / value.shape[1] ** 0.5
    torch.save(checkpoint, tmp_path / 'run/last.pth')

    dump = dict(type='hcl_mm.DumpScores', path=str(tmp_path / 'scores.npz'))
    evaluator = [*load_config(tmp_path / 'hcl.py').test_evaluator, dump]
    assert 'hier/leaf_dist' in score(tmp_path / 'hcl.py', tmp_path / 'run/last.pth', {'test_evaluator': evaluator})
    Classifier.load(tmp_path / 'run/last.pth').save(tmp_path / 'run/model.pth')
    predicted = Classifier.load(tmp_path / 'run/model.pth').predict_proba(tmp_path / 'images')
    np.testing.assert_allclose(predicted[CLASSES], np.load(tmp_path / 'scores.npz')['scores'], atol=1e-4)
    shutil.rmtree(tmp_path / 'run')


@pytest.mark.parametrize('family', NO_CLASSIFIER if IS_WHOLE else ['arcface', 'dinov2'])
def test_other_models_are_refused_with_the_reason(family, tmp_path, taxonomy):
    with pytest.raises(HclError, match='is no ClsHead|is no ImageClassifier|has the strategy'):
        attach(min((CONFIGS / family).glob('*.py')), taxonomy, tmp_path / 'hcl.py')


def test_a_head_that_mmpretrain_cannot_train_is_refused(tmp_path, taxonomy):
    with pytest.raises(HclError, match='model.head.distillation=False'):
        attach('mmpretrain::levit/levit-128s_8xb256_in1k.py', taxonomy, tmp_path / 'hcl.py')


def test_every_family_is_listed_and_the_guide_counts_them():
    families = {folder.name for folder in CONFIGS.iterdir() if not folder.name.startswith('_')}
    assert families == {*NO_CLASSIFIER, *(name.partition('/')[0] for name in TRAINED)}
    guide = ' '.join((ROOT / 'docs/attach.md').read_text().split())
    assert f'{len(families)} model families' in guide
    assert f'{len(TRAINED)} pass' in guide and f'other {len(NO_CLASSIFIER)}' in guide
