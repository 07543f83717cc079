import json
import random

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from mmengine.hooks import Hook
from mmengine.runner import Runner
from torch.testing import assert_close

from hcl_mm import HclError
from hcl_mm.apis import test as run_test
from hcl_mm.apis import train
from hcl_mm.engine import CurriculumHook
from hcl_mm.engine.config import load_config
from hcl_mm.engine.running import build_runner, run_training
from tests import plain
from tests.plain import TREE, TREE_CSV
from tests.runs import HCL, PAPER_HOOK, feature_config, load

RANDOM = {'model.backbone.dropout': 0.3, 'model.backbone.norm': 'batch'}
BY_ITERATION = dict(_delete_=True, by_epoch=False, max_iters=16, val_interval=8)


@pytest.fixture(autouse=True)
def deterministic():
    """A GPU adds in any order unless it is told not to, and these tests compare runs exactly."""
    torch.use_deterministic_algorithms(torch.cuda.is_available(), warn_only=True)
    yield
    torch.use_deterministic_algorithms(False)


def runner_of(config, options=None):
    runner = build_runner(load_config(config, options), 'train_dataloader')
    return runner, next((hook for hook in runner.hooks if isinstance(hook, CurriculumHook)), None)


def curriculum(checkpoint):
    return checkpoint['meta']['hcl_mm']['curriculum']


def test_each_iteration_trains_what_algorithm_1_chose_from_the_one_before(tmp_path):
    runner, hook = runner_of(feature_config(tmp_path))
    seen = []

    class Watch(Hook):
        priority = 'HIGHEST'

        def before_train_iter(self, runner, batch_idx, data_batch=None):
            logits = runner.model(runner.model.data_preprocessor(data_batch)['inputs']).detach().cpu()
            base = F.binary_cross_entropy_with_logits(logits, data_batch['targets'], reduction='none')
            self.means = plain.ancestor_max(base, TREE).mean(0)

        def after_train_iter(self, runner, batch_idx, data_batch=None, outputs=None):
            seen.append((self.means, set(hook.curriculum.selected.nonzero()[:, 0].tolist()), outputs['loss'].item()))

    runner.register_hook(Watch())
    run_training(runner)
    assert len(seen[0][1]) == 3 and len({frozenset(selected) for _, selected, _ in seen}) > 1  # 40% of 7 at first
    for (before, _, _), (means, selected, loss) in zip(seen, seen[1:]):
        assert selected == plain.algorithm_1((64 * before).tolist(), float(hook.curriculum.threshold))
        assert loss == pytest.approx(means[list(selected)].sum().item(), rel=1e-5)


def test_train_and_test_agree_and_leave_flat_metrics_and_a_log_of_the_selection(tmp_path, cli):
    config = feature_config(tmp_path, custom_hooks=[dict(type='hcl_mm.CurriculumHook')])
    trained = cli('train', config, '--json', '--cfg-options', 'train_cfg.max_epochs=12')
    assert {'split': 'val'} | trained == json.loads((tmp_path / 'run/metrics.json').read_text()) and trained[
        'hier/leaf_hit@1'
    ] > 60
    assert cli('test', config, tmp_path / 'run/epoch_12.pth', '--json', '--work-dir', tmp_path / 'test') == trained
    assert (tmp_path / 'test/test_per_class.csv').read_text().startswith('name,positives,ap,auc\nanimal,25,')
    lines = [json.loads(line) for line in next(tmp_path.glob('run/*/vis_data/scalars.json')).read_text().splitlines()]
    logged = [line for line in lines if 'curriculum/selected' in line]
    assert logged[0]['curriculum/selected'] < 1 == logged[-1]['curriculum/depth3'] == logged[-1]['curriculum/blend']


@pytest.mark.parametrize(
    ('options', 'middle', 'last'),
    [
        ({'param_scheduler': [dict(type='OneCycleLR', eta_max=0.05, by_epoch=False)]}, 'epoch_2', 'epoch_4'),
        (
            {
                'randomness.seed': None,
                'custom_hooks': [dict(type='hcl_mm.CurriculumHook', release=0.9, handover=(0.3, 1))],
            },
            'epoch_2',
            'epoch_4',
        ),
        ({'custom_hooks': [PAPER_HOOK, dict(type='EMAHook', momentum=0.1, update_buffers=True)]}, 'epoch_1', 'epoch_4'),
        (
            {
                'train_cfg': BY_ITERATION,
                'train_dataloader.sampler.type': 'InfiniteSampler',
                'default_hooks.checkpoint': dict(type='CheckpointHook', by_epoch=False, interval=2),
                'log_processor': dict(by_epoch=False),
            },
            'iter_6',
            'iter_16',
        ),
    ],
)
def test_a_resumed_run_equals_an_unbroken_one(tmp_path, options, middle, last):
    config = feature_config(tmp_path)
    metrics = train(config, RANDOM | options)
    again = {'resume': True, 'load_from': str(tmp_path / f'run/{middle}.pth'), 'work_dir': str(tmp_path / 'again')}
    assert train(config, RANDOM | options | again) == metrics
    unbroken, resumed = (load(tmp_path / folder / f'{last}.pth') for folder in ('run', 'again'))
    assert_close(resumed['state_dict'], unbroken['state_dict'], rtol=0, atol=0)
    assert curriculum(resumed) == curriculum(unbroken)


def test_accumulating_two_batches_equals_one_of_twice_the_size(tmp_path):
    config = feature_config(tmp_path)
    train(config)
    train(
        config,
        {'train_dataloader.batch_size': 8, 'optim_wrapper.accumulative_counts': 2, 'work_dir': str(tmp_path / 'b')},
    )
    whole, halves = load(tmp_path / 'run/epoch_4.pth'), load(tmp_path / 'b/epoch_4.pth')
    assert_close(halves['state_dict'], whole['state_dict'])
    assert [step[1] for step in curriculum(halves)['history'][:16]] == [
        step[1] for step in curriculum(whole)['history']
    ]


def test_load_from_calibrates_afresh_and_calibration_leaves_no_trace(tmp_path):
    config = feature_config(tmp_path)
    train(config, RANDOM)
    saved = load(tmp_path / 'run/epoch_4.pth')
    runner, hook = runner_of(
        config, RANDOM | {'load_from': str(tmp_path / 'run/epoch_4.pth'), 'work_dir': str(tmp_path / 'b')}
    )
    states = []

    class Watch(Hook):
        def before_train(self, runner):
            generators = torch.get_rng_state().tolist(), np.random.get_state()[1].tolist(), random.getstate()
            states.append(generators)
            assert_close(dict(runner.model.state_dict()), dict(saved['state_dict']), rtol=0, atol=0, check_device=False)

    runner.register_hook(Watch(), 'HIGHEST')
    runner.register_hook(Watch(), 'LOWEST')
    run_training(runner)
    assert states[0] == states[1]
    assert hook.history[0][1].sum() == 3 and hook.curriculum.threshold < curriculum(saved)['threshold']


@pytest.mark.parametrize('threshold', ['eq9', 1.0])
def test_the_other_thresholds_and_the_warning_of_starved_classes(tmp_path, threshold):
    runner, hook = runner_of(feature_config(tmp_path, custom_hooks=[PAPER_HOOK | {'threshold': threshold}]))
    warned = []
    runner.logger.warning = warned.append
    mistakes = []

    class Count(Hook):
        def before_train_iter(self, runner, batch_idx, data_batch=None):
            logits = runner.model(runner.model.data_preprocessor(data_batch)['inputs']).cpu()
            mistakes.append(plain.ancestor_max(((logits > 0) != data_batch['targets']).float(), TREE).sum())

    runner.register_hook(Count())
    run_training(runner)
    if threshold == 'eq9':
        assert hook.curriculum.threshold == 7 + mistakes[-1] * 64 / 16 and mistakes[-1] > 0  # C + e_h
    else:
        assert all(selected.sum() == 1 for _, selected, _ in hook.history)
        assert any('never selected' in text and 'bulldog' in text for text in warned)
        hook.history = [(0, torch.ones(7, dtype=torch.bool), 0.0), *hook.history[-1:] * 10]  # once is not enough
        hook.after_train(runner)
        assert warned[-1].startswith('6 of 7 classes')


def test_a_stock_runner_needs_no_imports(tmp_path):
    runner = Runner.from_cfg(load_config(feature_config(tmp_path)))
    runner.train()
    assert runner.test()['hier/no_label'] == 0
    assert load(tmp_path / 'run/epoch_4.pth')['meta']['hcl_mm']['classes'] == list(TREE.names)


@pytest.mark.parametrize(
    ('options', 'message'),
    [
        ({'custom_hooks': []}, r"custom_hooks = \[dict\(type='hcl_mm.CurriculumHook'\)\]"),
        ({'model.head.loss': dict(type='hcl_mm.BCELoss')}, 'hcl_mm.HierarchicalCurriculumLoss'),
        ({'model.head.loss': HCL | {'activation': 'softmax'}}, "Set activation='sigmoid'"),
        ({'model.head.num_classes': 4}, 'Set num_classes=7'),
        ({'model.head.loss.type': 'hcl_mm.Focal'}, 'hcl_mm.Focal, which is not registered'),
        ({'val_evaluator': [dict(type='Accuracy')]}, 'Accuracy cannot score this head'),
        ({'val_dataloader.drop_last': True}, 'saw 32 samples of 33'),
        ({'model.backbone.in_channels': 5}, '6 features'),
    ],
)
def test_a_config_that_cannot_work_stops_with_its_cure(tmp_path, options, message):
    with pytest.raises(HclError, match=message):
        train(feature_config(tmp_path), options)


@pytest.mark.parametrize('options', [{}, {'custom_hooks': [], 'model.head.loss': dict(type='hcl_mm.BCELoss')}])
def test_a_nan_loss_stops_training_before_a_checkpoint_holds_it(tmp_path, options):
    runner, hook = runner_of(feature_config(tmp_path), options)

    class Break(Hook):
        def before_train_iter(self, runner, batch_idx, data_batch=None):
            if runner.iter == 6:
                runner.model.head.fc.bias.data[0] = torch.nan
                self.state = hook and hook.curriculum.state_dict()

    runner.register_hook(broken := Break())
    with pytest.raises(HclError, match='NaN or infinite by iteration 8'):
        run_training(runner)
    assert [path.name for path in tmp_path.glob('run/*.pth')] == ['epoch_1.pth']
    assert hook is None or hook.curriculum.state_dict() == broken.state


def test_other_hierarchies_are_refused_and_another_order_is_matched_by_name(tmp_path, write):
    config = feature_config(tmp_path)
    metrics, checkpoint = train(config), tmp_path / 'run/epoch_4.pth'
    header, *edges = TREE_CSV.splitlines()
    shuffled = write('shuffled.csv', '\n'.join([header, *reversed(edges)]))
    assert run_test(config, checkpoint, {'test_dataloader.dataset.hierarchy': str(shuffled)}) == metrics
    other = str(write('other.csv', TREE_CSV.replace('animal,cat', 'vehicle,cat')))
    with pytest.raises(HclError, match="another hierarchy.*'cat'"):
        run_test(config, checkpoint, {'test_dataloader.dataset.hierarchy': other})
    with pytest.raises(HclError, match="val.npz: its hierarchy differs.*'cat'"):
        train(config, {'val_dataloader.dataset.hierarchy': other})
    with pytest.raises(HclError, match='another head'):
        run_test(config, checkpoint, {'model.head.num_classes': 8})


def test_testing_scores_as_the_checkpoint_was_trained_and_refuses_another_backbone(tmp_path):
    config, hidden = feature_config(tmp_path), 'model.backbone.hidden_channels'
    metrics = train(
        config, {'custom_hooks': [], 'model.head.loss.type': 'hcl_mm.ConditionalSoftmaxLoss', hidden: [8, 16]}
    )
    assert run_test(config, tmp_path / 'run/epoch_4.pth', {hidden: [8, 16]}) == metrics
    with pytest.raises(HclError, match='backbone.layers.0.weight'):
        run_test(config, tmp_path / 'run/epoch_4.pth', {hidden: [9, 16]})


def test_resuming_with_no_checkpoint_yet_starts_from_load_from(tmp_path, cli):
    config = feature_config(tmp_path)
    train(config)
    arguments = ['train', config, '--json', '--cfg-options', f'load_from={tmp_path}/run/epoch_4.pth', '--work-dir']
    assert cli(*arguments, tmp_path / 'a', '--resume') == cli(*arguments, tmp_path / 'b')


def test_a_full_disk_leaves_no_half_checkpoint_and_resuming_finishes_the_same(tmp_path, monkeypatch, cli):
    from mmengine.fileio import LocalBackend

    config = feature_config(tmp_path)
    whole = train(config, {'work_dir': str(tmp_path / 'whole')})
    put = LocalBackend.put

    def put_until_full(self, content, path):
        if (tmp_path / 'run/epoch_2.pth').exists():
            put(self, content[:100], path)
            raise OSError(28, 'No space left on device')
        put(self, content, path)

    with monkeypatch.context() as patch:
        patch.setattr(LocalBackend, 'put', put_until_full)
        assert 'epoch_3.pth: could not be written (No space' in cli('train', config, status=2)
    assert sorted(path.name for path in (tmp_path / 'run').glob('*.pth')) == ['epoch_1.pth', 'epoch_2.pth']
    (tmp_path / 'run/last_checkpoint').write_text('')
    assert cli('train', config, '--resume', '--json') == whole
    assert cli('train', config, '--resume', '--json') == whole  # with nothing left to train


def test_an_iteration_that_is_not_logged_never_waits_for_the_device(tmp_path):
    from tests.nn.test_hcl import NoHostSync

    hooks = [dict(type='hcl_mm.CurriculumHook', release=0.9, handover=(0.1, 0.9))]
    runner, hook = runner_of(feature_config(tmp_path, custom_hooks=hooks))
    after, watched = hook.after_train_iter, []

    def guarded(runner, batch_idx, **more):
        if batch_idx % 2:
            return after(runner, batch_idx, **more)
        with NoHostSync():
            watched.append(after(runner, batch_idx, **more))

    hook.after_train_iter = guarded
    run_training(runner)
    assert len(watched) == 8
