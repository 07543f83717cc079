import json
from importlib import import_module
from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image

from hcl_mm import HclError
from hcl_mm.engine.config import load_config
from hcl_mm.engine.running import build_runner, train
from hcl_mm.io.config_text import write_config
from hcl_mm.io.weights import read_checkpoint
from tests.adapters import projects
from tests.runs import ROOT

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


def test_yolox_goes_on_after_a_batch_with_no_object(tmp_path):
    stock = 'yolox/yolox_nano_8xb8-300e_coco.py'
    cfg = projects.attached(*detector(tmp_path, stock, OTHERS[stock]), release=None, handover=None)
    boxes = json.loads((tmp_path / 'boxes.json').read_text())
    boxes['annotations'] = [box for box in boxes['annotations'] if box['image_id'] > 1]
    (tmp_path / 'boxes.json').write_text(json.dumps(boxes))
    options = dict.fromkeys(('val_cfg', 'val_dataloader', 'val_evaluator')) | {'train_cfg.max_iters': 2}
    train(cfg, options)
    state = read_checkpoint(tmp_path / 'run/iter_2.pth')['meta']['hcl_mm_curriculum']
    assert sum(state['selected']) == round(0.4 * len(state['nodes']))
    with pytest.raises(HclError, match='has not called its loss in 1 iterations'):
        train(cfg, options | {'train_cfg.max_iters': 1})


@pytest.mark.parametrize(
    ('stock', 'reason'),
    [
        ('free_anchor/freeanchor_r50_fpn_1x_coco.py', 'bags of anchors'),
        ('autoassign/autoassign_r50-caffe_fpn_1x_coco.py', 'weighted positions'),
        ('grounding_dino/grounding_dino_r50_scratch_8xb2_1x_coco.py', 'words in a prompt'),
        ('glip/glip_atss_swin-t_a_fpn_dyhead_pretrain_obj365.py', 'words in a prompt'),
    ],
)
def test_heads_that_do_not_score_classes_with_their_loss_are_refused(tmp_path, cli, stock, reason):
    tree = projects.taxonomy(tmp_path, CLASSES)
    assert reason in cli('attach', f'mmdet::{stock}', '--hierarchy', tree, '-o', tmp_path / 'a.py', status=2)


def test_the_evaluator_sees_only_the_images_that_have_a_class(monkeypatch):
    from hcl_mm.adapters import mmdet as adapter

    pairs = []
    evaluate = adapter.COCOeval_faster.evaluate

    def counted(scoring):
        pairs.append(len(scoring.params.imgIds) * len(scoring.params.catIds))
        evaluate(scoring)

    monkeypatch.setattr(adapter.COCOeval_faster, 'evaluate', counted)
    true = [adapter._Boxes(np.array([[0.0, 0, 9, 9]]), np.array([label]), np.zeros(1)) for label in range(30)]
    precisions = adapter._precisions(true, [boxes._replace(values=np.ones(1)) for boxes in true[:20]])
    assert sum(pairs) == 30 and np.mean(precisions) == pytest.approx(2 / 3)


def test_the_guides_commands_work_also_on_a_pure_python_config(own_folder, cli):
    config, tree = detector(own_folder, RETINA, DENSE)
    tree.rename('taxonomy.csv')
    variables = load_config(config).to_dict() | {'default_scope': None}
    text = write_config('my_detector.py', 'Mine.', variables).read_text().replace("type='RetinaNet'", 'type=RetinaNet')
    Path('my_detector.py').write_text('from mmdet.models import RetinaNet\n' + text)
    guide = (ROOT / 'docs/attach.md').read_text()
    outputs = [
        cli(*line.split()[1:]) for line in guide.splitlines() if line.startswith('hcl-mm') and 'detector' in line
    ]
    assert 'hier/level1_ap' in outputs[1] and 'read_base' in Path('my_detector_hcl.py').read_text()
