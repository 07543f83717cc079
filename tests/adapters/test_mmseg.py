from importlib import import_module

import numpy as np
import pytest
import torch
from PIL import Image
from sklearn.metrics import jaccard_score

from hcl_mm.adapters.mask_difficulty import regions_of
from hcl_mm.difficulty import DifficultyWeights
from hcl_mm.engine.config import load_config
from hcl_mm.engine.running import build_runner, train
from hcl_mm.io.weights import read_checkpoint
from tests.adapters import projects

pytest.importorskip('mmseg')
CLASSES = import_module('mmseg.datasets').CityscapesDataset.METAINFO['classes']
STOCK = 'mmseg::fcn/fcn_r18-d8_4xb2-80k_cityscapes-512x1024.py'


def segmenter(folder, **head):
    """A quarter of the pixels are ignored."""
    rng = np.random.default_rng(0)
    for number in range(4):
        labels = rng.choice([*range(19), *[255] * 6], (4, 4)).astype(np.uint8).repeat(8, 0).repeat(8, 1)
        Image.fromarray(labels).save(folder / f'{number}_gtFine_labelTrainIds.png')
        Image.fromarray(labels[..., None] * np.uint8([13, 50, 90])).save(folder / f'{number}_leftImg8bit.png')
    pipeline = [dict(type=name) for name in ('LoadImageFromFile', 'LoadAnnotations', 'PackSegInputs')]
    data = dict(type='CityscapesDataset', data_prefix=dict(img_path=str(folder), seg_map_path=str(folder)))
    model = dict(
        pretrained=None,
        data_preprocessor=dict(size=(32, 32)),
        backbone=projects.SMALL_RESNET,
        decode_head=dict(in_channels=64, channels=16, **head),
        auxiliary_head=dict(in_channels=32, channels=16, **head),
    )
    return projects.own_config(folder, STOCK, model, data | dict(pipeline=pipeline)), projects.taxonomy(folder, CLASSES)


def test_a_segmenter_with_an_auxiliary_head(tmp_path, cli):
    metrics = projects.check_a_whole_run(cli, *segmenter(tmp_path), 'mmseg.apis.init_model')
    assert 0 < metrics['hier/level3_miou'] == pytest.approx(metrics['mIoU'], abs=0.006)


def test_coarse_masks_and_difficulty_from_attach_to_a_checkpoint(tmp_path, own_folder, cli):
    """The road is said to be a kind of sidewalk, so its pixels are coarse."""
    config, tree = segmenter(tmp_path, loss_decode=[dict(type='CrossEntropyLoss'), dict(type='DiceLoss')])
    tree.write_text(tree.read_text().replace('group0,"road"', 'sidewalk,"road"'))
    out = tmp_path / 'hcl.py'
    cli('attach', config, '--hierarchy', tree, '--difficulty', '-o', out)
    metrics = train(out)
    assert 0 < metrics['hier/level4_miou'] == pytest.approx(metrics['mIoU'], abs=0.006)
    weights = read_checkpoint(tmp_path / 'run/iter_4.pth')['state_dict']
    assert weights['decode_head.conv_seg.bias'][1] == weights['auxiliary_head.conv_seg.bias'][1] < -1000
    difficulty = DifficultyWeights.from_file(tmp_path / 'run/difficulty.json')
    pixels = np.bincount(np.ravel([Image.open(file) for file in tmp_path.glob('*Ids.png')]))[:19]
    assert np.average(difficulty.values('weight', CLASSES), weights=pixels) == pytest.approx(1)
    frequency = difficulty.values('frequency', CLASSES[2:])
    assert frequency / frequency.max() == pytest.approx(np.log(pixels[2:].clip(1)) / np.log(pixels[2:].max()))
    train(out, {'resume': True, 'load_from': str(tmp_path / 'run/iter_2.pth'), 'work_dir': str(tmp_path / 'on')})
    assert DifficultyWeights.from_file(tmp_path / 'on/difficulty.json').classes == difficulty.classes
    cli('attach', config, '--hierarchy', tree, '--inner-labels', 'class', '-o', out, '--force')
    assert 'inner_labels' not in out.read_text()


def test_regions_pool_the_features_under_each_class():
    mask = torch.tensor([[0, 0, 2, 2], [0, 255, 2, 0]])
    classes, pixels, features = regions_of(mask, torch.tensor([[[1.0, 5.0]]]), 3)
    assert (classes.tolist(), pixels.tolist(), features.tolist()) == ([0, 2], [4, 3], [[2], [5]])


def test_the_shipped_config_builds_and_its_cache_follows_the_weights(own_folder):
    small = dict(name='test_vit', size=(32, 64), weights='random')
    cfg = load_config('hcl_mm::segmentation/ce_dinov2_garments.py', {'model.backbone': small})
    backbone = import_module('mmseg.registry').MODELS.build(cfg.model | {'_scope_': 'mmseg'}).backbone
    images = torch.randn(3, 3, 32, 64)
    for _ in range(2):
        backbone.load_state_dict({name: torch.randn_like(value) for name, value in backbone.state_dict().items()})
        expected = backbone.network.forward_features(images)[:, 1:].mT.unflatten(2, (2, 4))
        backbone(images[:2])
        torch.testing.assert_close(backbone(images)[0], expected, atol=0.01, rtol=0.01)
        assert len(backbone._cached) == 3


def test_both_heads_count_their_pixels_but_for_the_ignored(tmp_path):
    runner = build_runner(projects.attached(*segmenter(tmp_path)), 'train_dataloader')
    hook = next(hook for hook in runner.hooks if hasattr(hook, 'steer'))
    hook.before_train(runner)
    batch = runner.model.data_preprocessor(next(iter(runner.train_dataloader)), True)
    runner.model.parse_losses(runner.model(**batch, mode='loss'))[0].backward()
    labels = torch.stack([sample.gt_sem_seg.data for sample in batch['data_samples']])
    assert hook.loss.statistics[-2] == 2 * (labels != 255).sum() < 2 * labels.numel()


@pytest.mark.parametrize(
    'head',
    [
        dict(loss_decode=[dict(type='CrossEntropyLoss', class_weight=[0.5] * 19), dict(type='DiceLoss')]),
        dict(loss_decode=dict(use_sigmoid=True)),
        dict(sampler=dict(type='OHEMPixelSampler', thresh=0.7, min_kept=100)),
    ],
    ids=['dice', 'sigmoid', 'ohem'],
)
def test_other_losses(tmp_path, head):
    projects.check_one_step(*segmenter(tmp_path, **head))


def test_focal_loss(tmp_path, monkeypatch):
    """On the CPU, MMSegmentation's own fails on class indices, with or without HCL. So it is handed one-hot targets."""
    focal = import_module('mmseg.models.losses.focal_loss').FocalLoss
    stock = focal.forward

    def forward(self, logits, labels, **others):
        return stock(self, logits, (labels[:, None] == torch.arange(19)[:, None, None]).to(logits), **others)

    monkeypatch.setattr(focal, 'forward', forward)
    projects.check_one_step(*segmenter(tmp_path, loss_decode=dict(_delete_=True, type='FocalLoss')))


def test_each_level_has_the_miou_of_its_groups(tmp_path):
    runner = build_runner(projects.attached(*segmenter(tmp_path)), 'test_dataloader')
    runner.call_hook('before_test')
    true, predicted = torch.randint(19, (2, 4, 1, 9, 9), generator=torch.Generator().manual_seed(0))
    true[:, :, 0] = 255
    samples = [dict(gt_sem_seg=dict(data=a), pred_sem_seg=dict(data=b)) for a, b in zip(true, predicted)]
    runner.test_evaluator.process(samples)
    metrics, counted = runner.test_evaluator.evaluate(4), true != 255
    for depth, groups in enumerate((2, 4, 19), 1):
        expected = jaccard_score(true[counted] % groups, predicted[counted] % groups, average='macro')
        assert metrics[f'hier/level{depth}_miou'] == pytest.approx(100 * expected)


def test_a_stock_config_is_attached_to_without_its_data_and_other_heads_are_refused(tmp_path, cli):
    config, tree = segmenter(tmp_path, loss_decode=dict(_delete_=True, type='DiceLoss'))
    assert cli('attach', STOCK, '--hierarchy', tree, '-o', tmp_path / 'a.py', '--json')['nodes'] == 25
    assert 'no head that HCL can steer' in cli('attach', config, '--hierarchy', tree, '-o', tmp_path / 'b.py', status=2)
