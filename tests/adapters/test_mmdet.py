import json
from importlib import import_module

import numpy as np
import pytest
import torch
from PIL import Image

from hcl_mm import HclError
from hcl_mm.engine.running import build_runner
from tests.adapters import projects

pytest.importorskip('mmdet')
CLASSES = import_module('mmdet.datasets').CocoDataset.METAINFO['classes']
FPN = dict(backbone=projects.SMALL_RESNET, neck=dict(in_channels=[8, 16, 32, 64], out_channels=32))
DENSE = FPN | dict(bbox_head=dict(in_channels=32, feat_channels=32), test_cfg=dict(score_thr=0, nms_pre=20))
BOX_HEAD = dict(in_channels=32, fc_out_channels=32)
TWO_STAGE = FPN | dict(
    rpn_head=dict(in_channels=32, feat_channels=32),
    roi_head=dict(bbox_roi_extractor=dict(out_channels=32), bbox_head=BOX_HEAD),
    test_cfg=dict(rpn=dict(max_per_img=20), rcnn=dict(score_thr=0)),
)
FASTER, RETINA = 'faster_rcnn/faster-rcnn_r50_fpn_1x_coco.py', 'retinanet/retinanet_r50_fpn_1x_coco.py'
SEESAW = dict(_delete_=True, type='SeesawLoss', num_classes=80)
OTHERS = {
    'gfl/gfl_r50_fpn_1x_coco.py': DENSE,
    'vfnet/vfnet_r50_fpn_1x_coco.py': DENSE,
    'yolox/yolox_nano_8xb8-300e_coco.py': dict(data_preprocessor=dict(batch_augments=None)),
    'yolo/yolov3_mobilenetv2_8xb24-320-300e_coco.py': dict(backbone=dict(init_cfg=None)),
    'detr/detr_r18_8xb2-500e_coco.py': dict(backbone=projects.SMALL_RESNET, neck=dict(in_channels=[64])),
    FASTER: TWO_STAGE | dict(roi_head=TWO_STAGE['roi_head'] | dict(bbox_head=BOX_HEAD | dict(loss_cls=SEESAW))),
}
BOXES = [[0, 0, 40, 40], [48, 0, 44, 36], [0, 50, 36, 44], [50, 50, 40, 40]]


def annotations(path, labels, classes=CLASSES):
    """Four boxes an image, of which the very last is a crowd."""
    images = [dict(id=n, file_name=f'{n}.png', width=96, height=96) for n in range(len(labels))]
    boxes = [
        dict(id=n + 1, image_id=n // 4, category_id=label, bbox=BOXES[n % 4], area=1600, iscrowd=n == labels.size - 1)
        for n, label in enumerate(labels.flatten().tolist())
    ]
    categories = [dict(id=n, name=name) for n, name in enumerate(classes)]
    path.write_text(json.dumps(dict(info={}, images=images, annotations=boxes, categories=categories)))
    return str(path)


def detector(folder, stock, model, labels=None):
    labels = np.arange(16).reshape(4, 4) if labels is None else labels
    for number in range(len(labels)):
        Image.fromarray(np.random.default_rng(number).integers(0, 255, (96, 96, 3), 'u1')).save(
            folder / f'{number}.png'
        )
    pipeline = [
        dict(type='LoadImageFromFile'),
        dict(type='LoadAnnotations'),
        dict(type='Resize', scale=(96, 96)),
        dict(type='PackDetInputs'),
    ]
    file = annotations(folder / 'boxes.json', labels)
    data = dict(type='CocoDataset', ann_file=file, data_prefix=dict(img=str(folder)), pipeline=pipeline)
    changes = dict(val_evaluator=dict(ann_file=file), test_evaluator=dict(ann_file=file), custom_hooks=[])
    changes['optim_wrapper'] = dict(optimizer=dict(lr=1e-4))
    return projects.own_config(folder, f'mmdet::{stock}', model, data, **changes), projects.taxonomy(folder, CLASSES)


@pytest.mark.parametrize(('stock', 'model'), [(FASTER, TWO_STAGE), (RETINA, DENSE)], ids=['softmax', 'sigmoid'])
def test_a_box_head_and_a_dense_head(tmp_path, cli, stock, model):
    metrics = projects.check_a_whole_run(cli, *detector(tmp_path, stock, model), 'mmdet.apis.init_detector')
    assert metrics['hier/level3_ap50'] == pytest.approx(100 * metrics['coco/bbox_mAP_50'], abs=0.06)
    state = torch.load(tmp_path / 'whole/iter_4.pth')['meta']['hcl_mm_curriculum']
    assert state['nodes'][80] == ('(background)' if stock == FASTER else 'kind0')


@pytest.mark.parametrize('stock', OTHERS)
def test_other_heads_and_losses(tmp_path, stock):
    assert ('(background)' in projects.check_one_step(*detector(tmp_path, stock, OTHERS[stock]))['nodes']) == (
        'detr' in stock
    )


def test_a_head_that_computes_its_own_loss_is_refused(tmp_path):
    with pytest.raises(HclError, match='no head that HCL can steer'):
        projects.attached(*detector(tmp_path, 'ssd/ssdlite_mobilenetv2-scratch_8xb24-600e_coco.py', {}))


def test_each_level_has_cocos_ap_on_its_groups(tmp_path):
    from mmdet.evaluation import CocoMetric

    rng = np.random.default_rng(0)
    true = rng.integers(0, 8, (12, 4))
    labels, scores = np.where(rng.random(true.shape) < 0.5, true, rng.integers(0, 8, true.shape)), rng.random((12, 4))
    corners = np.array(BOXES) + rng.normal(0, 2, (12, 4, 4))
    corners[..., 2:] += corners[..., :2]

    def samples(labels, corners, scores):
        columns = zip(*map(torch.tensor, (corners, labels, scores)))
        return [
            dict(img_id=n, img_path=str(tmp_path / f'{n}.png'), ori_shape=(96, 96))
            | dict(pred_instances=dict(zip(('bboxes', 'labels', 'scores'), image)))
            for n, image in enumerate(columns)
        ]

    runner = build_runner(projects.attached(*detector(tmp_path, RETINA, DENSE, true)), 'test_dataloader')
    runner.call_hook('before_test')
    # Each box is found twice, the second time as another class of its group.
    twice = [np.hstack(pair) for pair in ((labels, labels + 4), (corners, corners), (scores, scores * 0.9))]
    runner.test_evaluator.process(samples(*twice))
    metrics = runner.test_evaluator.evaluate(12)
    assert 10 < metrics['hier/level3_ap'] == pytest.approx(100 * metrics['coco/bbox_mAP'], abs=0.06)
    for depth, groups in ((1, 2), (2, 4)):
        stock = CocoMetric(annotations(tmp_path / 'coarse.json', true % groups, CLASSES[:groups]))
        stock.dataset_meta = dict(classes=CLASSES[:groups])
        stock.process({}, samples(labels % groups, corners, scores))
        expected = stock.evaluate(12)
        for ours, theirs in (('ap', 'mAP'), ('ap50', 'mAP_50')):
            assert metrics[f'hier/level{depth}_{ours}'] == pytest.approx(
                100 * expected[f'coco/bbox_{theirs}'], abs=0.06
            )
