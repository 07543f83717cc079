"""The exemplar head, measured weights and the advice, through training and the commands."""

import json
from dataclasses import replace

import numpy as np
import pytest
import torch
from scipy import sparse
from sklearn.metrics import average_precision_score
from torch.testing import assert_close

from hcl_mm import HclError, HclWarning
from hcl_mm.apis import Inferencer, train
from hcl_mm.classifier.storage import load_model
from hcl_mm.cli import build_parser
from hcl_mm.datasets.describe import build_dataset
from hcl_mm.engine import DifficultyHook
from hcl_mm.engine.binding import bind_to
from hcl_mm.engine.config import load_config
from hcl_mm.engine.running import build_runner, run_training
from hcl_mm.engine.sizing import fill_auto
from hcl_mm.formats.scores import read_scores
from hcl_mm.leaderboard.candidates import Setup
from hcl_mm.leaderboard.tag_candidates import tag_candidates
from hcl_mm.models.loss import build_module
from hcl_mm.nn import DistributionBalancedLoss
from tests.runs import HCL, LEAVES, feature_config, feature_data, load

pytestmark = [pytest.mark.usefixtures('own_folder'), pytest.mark.filterwarnings('ignore::hcl_mm.HclWarning')]
WEIGHTED = dict(type='hcl_mm.DifficultyWeightedLoss')
EXEMPLARS = dict(
    type='hcl_mm.FeatureClassifier',
    backbone=dict(type='hcl_mm.MLP', in_channels='auto', hidden_channels=[]),
    head=dict(type='hcl_mm.ExemplarHead', in_channels='auto', num_classes='auto', examples=80),
)


def measured(**options):
    return [dict(type='hcl_mm.DifficultyHook', factors=['measured'], **options)]


def test_the_exemplar_head_trains_predicts_from_its_checkpoint_and_exports(tmp_path, cli):
    config = feature_config(tmp_path, model=EXEMPLARS, custom_hooks=[], train_cfg=dict(by_epoch=True, max_epochs=1))
    trained = cli('train', config, '--json')
    assert cli('test', config, 'run/epoch_1.pth', '--out', 'scores.npz', '--json') == trained
    assert trained['ranking/map'] > 80
    scores, rows = torch.from_numpy(read_scores('scores.npz').values), np.load('val.npz')['features']
    ((_, predicted),) = Inferencer('run/epoch_1.pth').scores(['val.npz'])
    assert_close(predicted, scores)

    rows, free = torch.from_numpy(rows).float(), {'rows': {0: torch.export.Dim('batch')}}
    program = torch.export.export(load_model('run/epoch_1.pth').head, (rows[:3],), dynamic_shapes=free)
    assert_close(program.module()(rows), scores)
    with pytest.raises(HclError, match=r'hidden_channels=\[\]'):
        train(config, {'model.backbone.hidden_channels': [4]})


def test_compare_tries_the_exemplars_on_dense_rows_with_as_many_settings(tmp_path):
    def setup_of(config):
        cfg = load_config(config)
        fill_auto(cfg, 'train_dataloader')
        dataset = build_dataset(cfg.train_dataloader.dataset)
        return Setup.of(cfg, bind_to(build_module(cfg.model), dataset, []), dataset.data)

    setup = setup_of(feature_config(tmp_path))
    methods = tag_candidates(setup)
    assert list(methods) == ['flat', 'difficulty weights', 'HCL', 'exemplars']
    assert {len(values) for method in methods.values() for values in method.grid.values()} == {3}
    head = {'model.head': methods['exemplars'].options['model.head'] | {'_delete_': True}}
    assert train(setup.cfg, methods['exemplars'].options | head)['ranking/map'] > 80
    assert load('run/epoch_1.pth')['state_dict']['head.fc.examples'].shape == (64, 6)
    rows = sparse.csr_array(setup.data.features)
    assert 'exemplars' not in tag_candidates(replace(setup, data=replace(setup.data, features=rows)))
    with pytest.raises(HclError, match='Compare a config with a linear head'):
        tag_candidates(setup_of(feature_config(tmp_path, model=EXEMPLARS)))


def test_measured_weights_follow_the_held_out_ap_and_resume_exactly(tmp_path, cli):
    config = feature_config(tmp_path, custom_hooks=measured(refreshes=3))
    options = {'model.head.loss': WEIGHTED, 'model.backbone.dropout': 0.2}
    with pytest.warns(HclWarning, match='The validation data steers the class weights'):
        runner = build_runner(load_config(config, options), 'train_dataloader')
        run_training(runner)
    first, last = (load(f'run/epoch_{epoch}.pth') for epoch in (1, 4))
    assert {record['weight'] for record in first['meta']['hcl_mm']['difficulty']['classes']} == {1}
    difficulty = last['meta']['hcl_mm']['difficulty']
    assert json.loads((tmp_path / 'run/difficulty.json').read_text()) == difficulty
    weights = [record['weight'] for record in difficulty['classes']]
    assert runner.model.head.loss_module.core.class_weights.tolist() == pytest.approx(weights)

    cli('test', config, 'run/epoch_3.pth', '--out', 'third.npz', '--work-dir', 'third')  # the last refresh saw this one
    third = np.load('third.npz')
    ap = average_precision_score(third['labels'], third['scores'], average=None)
    assert [record['factors']['measured'] for record in difficulty['classes']] == pytest.approx(ap, abs=0.06)
    arguments = ['--factors', 'measured', '--results', 'third/test_per_class.csv', '--json']
    by_command = cli('difficulty', config, '-o', 'w.json', *arguments)
    assert [record['weight'] for record in by_command['classes']] == pytest.approx(weights, rel=0.15)

    train(config, options | {'resume': True, 'load_from': 'run/epoch_2.pth', 'work_dir': 'again'})
    assert_close(load('again/epoch_4.pth')['state_dict'], last['state_dict'], rtol=0, atol=0)


def test_measured_weights_reach_hcl_on_a_softmax_head_from_data_of_their_own(tmp_path, recwarn):
    cfg = load_config(feature_config(tmp_path))
    held_out = {**cfg.val_dataloader.to_dict()}
    held_out['dataset'] |= dict(ann_file=feature_data(tmp_path, 'held.npz', 20, 2), multi_label=False)
    options = {f'{split}_dataloader.dataset.multi_label': False for split in ('train', 'val')}
    options |= {
        'model.head': dict(_delete_=True, type='LinearClsHead', in_channels=16, num_classes=4),
        'model.head.loss': HCL | {'base_loss': WEIGHTED},
        'custom_hooks': [*cfg.custom_hooks, *measured(held_out=held_out)],
        'train_cfg.max_epochs': 1,
    }
    run_training(runner := build_runner(load_config(cfg, options), 'train_dataloader'))
    weights = runner.model.head.loss_module.base_loss.core.class_weights
    assert (
        len(weights) == 7
        and weights.std() > 0.1
        and not [warning for warning in recwarn if 'steers' in str(warning.message)]
    )


def test_a_measured_factor_that_could_do_nothing_is_refused(tmp_path, cli):
    with pytest.raises(HclError, match='serve the measured factor'):
        DifficultyHook(refreshes=3)
    config = feature_config(tmp_path, custom_hooks=measured())
    with pytest.raises(HclError, match='changes only the weights'):
        train(config, {'model.head.loss': dict(type='hcl_mm.BCELoss')})
    assert 'go together' in cli('difficulty', config, '-o', 'w.json', status=2)


def test_the_distribution_balanced_loss_counts_the_training_data(tmp_path):
    options = {'model.head.loss': dict(type='hcl_mm.DistributionBalancedLoss', mu=0.3), 'train_cfg.max_epochs': 1}
    run_training(
        runner := build_runner(load_config(feature_config(tmp_path, custom_hooks=[]), options), 'train_dataloader')
    )
    logits, targets = torch.randn(7, 7), torch.eye(7)
    expected = DistributionBalancedLoss([48, 32, 16, 16, 16, 16, 16], 64, mu=0.3)(logits, targets)
    assert_close(runner.model.head.loss_module(logits, targets), expected)


def test_unknown_labels_count_for_no_factor_and_no_loss(tmp_path, cli):
    config = feature_config(tmp_path, custom_hooks=[dict(type='hcl_mm.DifficultyHook', factors=['frequency'])])
    labels = np.repeat(['dog', 'poodle', 'cat', 'bulldog'], [40, 8, 12, 4])
    np.savez('train.npz', features=np.random.rand(64, 6), labels=labels)
    options = {'train_dataloader.dataset.inner_labels': 'unknown', 'train_cfg.max_epochs': 1}
    for loss in (WEIGHTED, dict(type='hcl_mm.DistributionBalancedLoss')):
        run_training(
            runner := build_runner(load_config(config, options | {'model.head.loss': loss}), 'train_dataloader')
        )
        logits = torch.zeros(1, 7, requires_grad=True)
        runner.model.head.loss_module(logits, torch.tensor([[1, 1, np.nan, np.nan, 0, 0, 0]])).backward()
        assert logits.grad.sign().tolist() == [[-1, -1, 0, 0, 1, 1, 1]]
    classes = json.loads((tmp_path / 'run/difficulty.json').read_text())['classes']
    assert [record['samples'] for record in classes] == [64, 52, 4, 8, 12, 0, 0]


def test_the_commands_advise_pass_over_empty_classes_and_name_idle_flags(tmp_path, cli):
    config = feature_config(tmp_path, model=EXEMPLARS, custom_hooks=[], train_cfg=dict(by_epoch=True, max_epochs=1))
    for name, labels in (('train', np.arange(60) % 3), ('val', np.arange(160) % 4)):  # no car is trained on
        noise = np.random.default_rng(len(labels)).normal(size=(len(labels), 6))
        features = np.eye(4, 6)[np.array([0, 0, 2, 3])[labels]] * 9 + noise
        np.savez(f'{name}.npz', features=features, labels=np.array(LEAVES)[labels])
    text = cli('difficulty', config, '-o', 'w.json', '--factors', 'frequency')
    assert 'poodle' in text and 'car' not in text and 'vehicle' not in text
    for factor, flags, message in (
        ('frequency', ['--norms', 'wordnet'], '--norms changes nothing'),
        ('frequency', ['--size', '64'], '--size can change nothing without the visual'),
        ('visual', ['--size', '64'], '--size can change nothing here'),
    ):
        with pytest.warns(HclWarning, match=message):
            args = ['difficulty', str(config), '-o', 'x.json', '--factors', factor, *flags]
            (parsed := build_parser().parse_args(args)).run(parsed)

    train(config)
    cli('test', config, 'run/epoch_1.pth', '--out', 'scores.npz')
    advice = cli('difficulty-report', 'w.json', '--scores', 'scores.npz', '-o', 'report', '--json')['advice']
    assert advice['no_samples'] == ['vehicle', 'car']
    assert {('bulldog', 'poodle'), ('poodle', 'bulldog')} <= {
        (pair['name'], pair['neighbour']) for pair in advice['confused']
    }
    page = (tmp_path / 'report/index.html').read_text().partition('<h2>Classes</h2>')[2]
    assert page.index('>animal<') < page.index('>car<')
    assert 'hcl-mm test --out' in cli('difficulty-report', 'w.json', '--scores', 'val.npz', '-o', 'report', status=2)
