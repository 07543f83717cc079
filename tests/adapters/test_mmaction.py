import numpy as np
import pytest

from tests.adapters import projects
from tests.clips import numbered_frames, write_clip

pytest.importorskip('mmaction')
STOCK = 'mmaction::recognition/tsn/tsn_imagenet-pretrained-r50_8xb32-1x1x3-100e_kinetics400-rgb.py'
CLASSES = [f'action {number}' for number in range(8)]


def recogniser(folder, multi_class=False, **head):
    for number in range(8):
        write_clip(folder / f'{number}.mp4', np.roll(numbered_frames(6, 32, 32), 4 * number, 1))
    (folder / 'list.txt').write_text(''.join(f'{n}.mp4 {n}{f" {7 - n}" * multi_class}\n' for n in range(8)))
    (folder / 'classes.txt').write_text('\n'.join(CLASSES))
    pipeline = [
        dict(type='DecordInit'),
        dict(type='SampleFrames', clip_len=1, num_clips=2, test_mode=True),
        dict(type='DecordDecode'),
        dict(type='FormatShape', input_format='NCHW'),
        dict(type='PackActionInputs'),
    ]
    data = dict(type='VideoDataset', ann_file=str(folder / 'list.txt'), data_prefix=dict(video=str(folder)))
    data |= dict(pipeline=pipeline, multi_class=multi_class, num_classes=8)
    model = dict(
        backbone=dict(depth=18, pretrained=None),
        cls_head=dict(num_classes=8, in_channels=512, multi_class=multi_class, **head),
    )
    return projects.own_config(folder, STOCK, model, data), projects.taxonomy(folder, CLASSES), folder / 'classes.txt'


def test_a_recogniser(tmp_path, cli):
    config, tree, classes = recogniser(tmp_path)
    assert '--classes FILE' in cli('attach', config, '--hierarchy', tree, '-o', tmp_path / 'a.py', status=2)
    metrics = projects.check_a_whole_run(cli, config, tree, 'mmaction.apis.init_recognizer', classes)
    assert metrics['hier/level3_acc'] == pytest.approx(100 * metrics['acc/top1'])
    assert {'hier/level1_acc', 'hier/level2_acc'} < metrics.keys()


@pytest.mark.parametrize(
    'head', [dict(label_smooth_eps=0.1), dict(multi_class=True, loss_cls=dict(type='BCELossWithLogits'))]
)
def test_smoothed_labels_and_several_labels(tmp_path, head):
    projects.check_one_step(*recogniser(tmp_path, **head))


def test_a_stock_config_is_attached_to_without_its_data(tmp_path, write, cli):
    names = [f'action {number}' for number in range(400)]
    command = ['attach', STOCK, '--hierarchy', projects.taxonomy(tmp_path, names), '-o', tmp_path / 'a.py', '--json']
    assert cli(*command, '--classes', write('all.txt', '\n'.join(names)))['nodes'] == 406
    assert 'num_classes=400, for 8' in cli(*command, '--classes', write('few.txt', '\n'.join(names[:8])), status=2)
