"""A run reports its own results, of the model that was asked for, and stops only where it must."""

import json
import re

import pytest
import safetensors.torch
import timm
import torch
from mmengine.hooks import Hook
from mmengine.registry import MODELS
from mmpretrain.apis import ImageClassificationInferencer
from torch.testing import assert_close

from hcl_mm import HclError, HclWarning
from hcl_mm.apis import Inferencer, init_config, score, train
from hcl_mm.apis import test as run_test
from hcl_mm.difficulty import FeatureCache
from hcl_mm.engine.config import load_config
from hcl_mm.engine.running import build_runner, run_training
from hcl_mm.evaluation import BatchMetric
from hcl_mm.formats.per_class import read_per_class
from hcl_mm.io.digests import file_digests
from hcl_mm.models import HierarchicalClsHead
from hcl_mm.models.loss import build_module
from tests.engine.test_training import runner_of
from tests.plain import TREE, TREE_CSV
from tests.runs import HCL, LEAVES, feature_config, image_folders, load

SOFTMAX = {'model.head': dict(_delete_=True, type='LinearClsHead', in_channels=16, num_classes='auto', loss=HCL)}
SOFTMAX |= {f'{split}_dataloader.dataset.multi_label': False for split in ('train', 'val', 'test')}
QUICK = {'train_dataloader.num_workers': 0, 'val_dataloader.num_workers': 0, 'test_dataloader.num_workers': 0}


@MODELS.register_module(force=True)
class Doubled(torch.nn.Module):
    def __init__(self, inner):
        super().__init__()
        self.inner = build_module(inner)

    def forward(self, *arguments, **options):
        return 2 * self.inner(*arguments, **options)


@MODELS.register_module(force=True)
class Mine(HierarchicalClsHead):
    pass


@MODELS.register_module(force=True)
class Bare(torch.nn.Module):
    """Meets the protocol, and inherits nothing."""

    activation = 'softmax'

    def __init__(self, in_channels, num_classes, loss):
        super().__init__()
        self.num_classes, self.loss_module = num_classes, build_module(loss)
        self.fc = torch.nn.Linear(in_channels, num_classes)

    def forward(self, features):
        return self.fc(features[-1])


class Kill(Hook):
    priority = 'LOWEST'

    def __init__(self, iteration):
        self.iteration = iteration

    def before_train_iter(self, runner, *_, **__):
        if runner.iter == self.iteration:
            raise KeyboardInterrupt


@pytest.mark.parametrize('head', ['LinearClsHead', 'Bare'])
def test_hcl_inside_a_wrapper_learns_that_its_head_is_a_softmax(tmp_path, head):
    config, options = feature_config(tmp_path), SOFTMAX | {'model.head': SOFTMAX['model.head'] | {'type': head}}
    wrapped = options | {'model.head': options['model.head'] | {'loss': dict(type='Doubled', inner=HCL)}}
    assert train(config, wrapped | {'optim_wrapper.optimizer.lr': 0.01}) == pytest.approx(train(config, options))


def test_a_subclass_of_our_head_keeps_its_scoring(tmp_path):
    options = {'model.head.type': 'Mine', 'model.head.loss.type': 'hcl_mm.SoftmaxLoss', 'custom_hooks': []}
    train(feature_config(tmp_path), options)
    scores = next(Inferencer(tmp_path / 'run/epoch_4.pth').scores(tmp_path / 'val.npz'))[1]
    assert_close(scores[:, TREE.leaves.tolist()].sum(1), torch.ones(33))


def test_a_metric_needs_no_prefix_and_takes_collect_device():
    class Count(BatchMetric):
        add, take_state, compute_metrics = id, list, lambda self, results: {'x': 1}

    metric = Count(TREE, activation='sigmoid', collect_device='cpu')
    metric.process(None, [{'pred_score': torch.rand(7), 'gt_label': torch.tensor([2])}])
    assert metric.evaluate(1) == {'x': 1}


def test_large_files_that_differ_anywhere_get_different_features(tmp_path):
    content = bytearray(8 << 20)
    (tmp_path / 'a').write_bytes(content)
    content[2 << 20] = 1
    (tmp_path / 'b').write_bytes(content)
    assert len(set(file_digests([tmp_path / 'a', tmp_path / 'b']))) == 2
    assert len({FeatureCache('test_resnet', weights=str(tmp_path / name)).path for name in 'ab'}) == 2


@pytest.mark.parametrize('killed_at', [2, 5])
def test_resuming_in_a_used_folder_goes_on_with_the_new_run(tmp_path, killed_at):
    config, new = feature_config(tmp_path), {'optim_wrapper.optimizer.lr': 0.001}
    old, expected = train(config), train(config, new | {'work_dir': str(tmp_path / 'fresh')})
    runner = runner_of(config, new)[0]
    runner.register_hook(Kill(killed_at))
    with pytest.raises(KeyboardInterrupt):
        run_training(runner)
    (tmp_path / 'run/last_checkpoint').write_text('')
    assert not (tmp_path / 'run/metrics.json').exists()
    assert train(config, new | {'resume': 'auto'}) == expected != old


@pytest.mark.parametrize('head', [{}, SOFTMAX], ids=['nodes', 'softmax'])
def test_resuming_refuses_a_changed_taxonomy(tmp_path, head):
    train(config := feature_config(tmp_path), head)
    (tmp_path / 'tree.csv').write_text(TREE_CSV.replace('dog,poodle', 'animal,poodle'))
    with pytest.raises(HclError, match="another hierarchy.*'poodle'"):
        train(config, head | {'resume': 'auto'})


def test_load_from_matches_rows_by_name_and_starts_a_new_class_from_its_relatives(tmp_path):
    train(config := feature_config(tmp_path), SOFTMAX)
    old = load(tmp_path / 'run/epoch_4.pth')['state_dict']['head.fc.weight']
    (tmp_path / 'tree.csv').write_text(TREE_CSV.replace('root,animal', 'root,bus\nroot,animal') + 'dog,pug\n')
    runner = runner_of(config, SOFTMAX | {'load_from': str(tmp_path / 'run/epoch_4.pth')})[0]
    runner.register_hook(Kill(0))
    with pytest.warns(HclWarning) as caught, pytest.raises(KeyboardInterrupt):
        run_training(runner)
    assert_close(runner.model.head.fc.weight.data, torch.stack([old.mean(0), *old, old[:2].mean(0)]))
    assert "4 classes keep their weights, by name; 'bus', 'pug' start" in str([warning.message for warning in caught])
    assert '2 of the 6 classes have no training sample' in str([warning.message for warning in caught])


def test_a_test_leaves_the_validations_results_and_all_files_are_of_one_model(tmp_path):
    ema = dict(type='EMAHook', momentum=0.01, evaluate_on_origin=True)
    config = feature_config(tmp_path, custom_hooks=[dict(type='hcl_mm.CurriculumHook'), ema])
    train(config)
    dump = [dict(type='hcl_mm.RankingMetric'), dict(type='hcl_mm.DumpScores', path=str(tmp_path / 's.npz'))]
    run_test(config, tmp_path / 'run/epoch_2.pth', {'test_evaluator': dump})
    for prefix, split in (('', 'val'), ('test_', 'test')):
        metrics = json.loads((tmp_path / f'run/{prefix}metrics.json').read_text())
        ap = [record['ap'] for record in read_per_class(tmp_path / f'run/{prefix}per_class.csv')]
        assert metrics['split'] == split and metrics['ranking/map'] == pytest.approx(sum(ap) / 7)
    assert score(tmp_path / 's.npz', tmp_path / 's.npz').metrics['ranking/map'] == pytest.approx(metrics['ranking/map'])


def test_a_switch_of_the_loss_is_said(tmp_path):
    switch = dict(type='SwitchRecipeHook', schedule=[dict(action_epoch=3, loss=dict(type='hcl_mm.MaxConstraintLoss'))])
    with pytest.warns(HclWarning, match='MaxConstraintLoss replaces HierarchicalCurriculumLoss from epoch 3'):
        train(feature_config(tmp_path, custom_hooks=[dict(type='hcl_mm.CurriculumHook'), switch]))


@pytest.mark.parametrize(('overflows', 'stops'), [([5], False), (range(3, 40), True)])
def test_under_a_loss_scaler_only_a_loss_that_stays_bad_stops_the_run(tmp_path, overflows, stops):
    runner, hook = runner_of(feature_config(tmp_path), {'train_cfg.max_epochs': 8})
    scaler = torch.amp.GradScaler('cpu')

    class Overflow(Hook):
        def before_train(self, runner):
            def update_params(loss):
                scaler.scale(loss).backward()
                scaler.step(runner.optim_wrapper.optimizer)
                scaler.update()
                runner.optim_wrapper.zero_grad()

            runner.optim_wrapper.loss_scaler, runner.optim_wrapper.update_params = scaler, update_params

    runner.register_hook(Overflow())
    runner.model.head.register_forward_hook(
        lambda head, _, logits: logits * torch.inf if head.training and runner.iter in overflows else logits
    )
    if stops:
        with pytest.raises(HclError, match='NaN or infinite by iteration 24'):
            run_training(runner)
    else:
        assert run_training(runner) and runner.iter == 32 and scaler.get_scale() == 2**15


@pytest.fixture(scope='module')
def photos(tmp_path_factory):
    folder = tmp_path_factory.mktemp('guards')
    image_folders(folder / 'photos', LEAVES, 4, 32)
    (folder / 'tree.csv').write_text(TREE_CSV)
    safetensors.torch.save_file(timm.create_model('test_resnet').state_dict(), folder / 'other.safetensors')
    options = dict(hierarchy=folder / 'tree.csv', backbone='test_resnet', size=32, epochs=1)
    init_config(folder / 'photos', folder / 'config.py', weights=str(folder / 'other.safetensors'), **options)
    return folder


def test_weights_that_do_not_fit_stop_init_and_training(photos, tmp_path, cli):
    weights = photos / 'other.safetensors'
    assert 'of the 100 tensors of ResNet (0%' in cli(
        'init', '--train', photos / 'photos', '--weights', weights, '-o', tmp_path / 'a.py', status=2
    )
    start = dict(type='Pretrained', checkpoint=f'safetensors://{weights}')
    backbone = dict(_delete_=True, type='MobileNetV2', widen_factor=0.25, init_cfg=start)
    options = {'model.backbone': backbone, 'model.head.in_channels': 1280, 'work_dir': str(tmp_path)}
    with pytest.raises(HclError, match='other.safetensors: fills 0% of MobileNetV2, and leaves'):
        train(photos / 'config.py', options)


def test_a_named_backbone_starts_from_its_weights_and_mmpretrains_inferencer_takes_the_config(photos, tmp_path):
    runner = build_runner(load_config(photos / 'config.py', QUICK | {'work_dir': str(tmp_path)}), 'train_dataloader')
    runner.model.init_weights()
    stored = safetensors.torch.load_file(photos / 'other.safetensors')['conv1.0.weight']
    assert torch.equal(runner.model.backbone.network.conv1[0].weight, stored)
    run_training(runner)
    image, last = str(photos / 'photos/cat/2-0.png'), str(tmp_path / 'epoch_1.pth')
    (theirs,) = ImageClassificationInferencer(str(photos / 'config.py'), last)(image)
    assert_close(torch.tensor(theirs['pred_scores']), next(Inferencer(last).scores(image))[1][0])


def test_pictures_of_a_node_head_name_the_right_nodes(photos, tmp_path, monkeypatch, cli):
    head = dict(_delete_=True, type='hcl_mm.HierarchicalClsHead', in_channels=96, num_classes=7, thr=0.0)
    metrics = [dict(type='hcl_mm.HierarchicalMetric')]
    cfg = load_config(photos / 'config.py', QUICK | {'model.head': head, 'work_dir': str(tmp_path)})
    cfg.val_evaluator = cfg.test_evaluator = metrics
    cfg.visualizer = dict(type='UniversalVisualizer')
    train(cfg)
    cfg.dump(tmp_path / 'nodes.py')
    texts = []
    monkeypatch.setattr('matplotlib.axes.Axes.text', lambda self, x, y, text, **_: texts.append(text))
    cli('test', tmp_path / 'nodes.py', tmp_path / 'epoch_1.pth', '--show-dir', tmp_path / 'drawn')
    drawn = [LEAVES[int(picture.name[0])] for picture in tmp_path.glob('drawn/*.png')]
    assert sorted(drawn) == sorted(re.match(r'Ground truth: \d+ \((\w+)\)', text)[1] for text in texts) and drawn
    assert all(f'({name})' in texts[0] for name in TREE.names)


@pytest.mark.parametrize('flag', [['--wait-time', 1], ['--interval', 2], ['--out-item', 'pred']])
def test_a_flag_that_changes_nothing_is_named(tmp_path, flag):
    from hcl_mm.cli import build_parser

    args = build_parser().parse_args(['test', str(tmp_path / 'no.py'), 'no.pth', *map(str, flag)])
    with pytest.warns(HclWarning, match=f'{flag[0]} changes nothing'), pytest.raises(HclError, match='no such file'):
        args.run(args)


def test_train_shows_a_summary_and_the_log_keeps_all(tmp_path, capfd):
    from hcl_mm.cli import main

    assert main(['train', str(feature_config(tmp_path, log_level='INFO'))]) == 0
    shown = ''.join(capfd.readouterr())
    assert len(shown.splitlines()) < 45 and 'step 16 of 16: hier/leaf_hit@1' in shown and 'INFO' not in shown
    assert 'Epoch(train) [4][4/4]' in next(tmp_path.glob('run/*/*.log')).read_text()


def test_a_failed_run_lends_its_classes_to_no_later_loss(tmp_path, monkeypatch):
    monkeypatch.setattr('mmengine.runner.EpochBasedTrainLoop.run_iter', lambda *_: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        train(feature_config(tmp_path))
    with pytest.raises(HclError, match='does not know which class'):
        build_module(HCL | {'curriculum': False})(torch.zeros(2, 7), torch.zeros(2, 7))
