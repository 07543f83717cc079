import csv
import io
import json
import os
import signal
import subprocess
import sys
import time

import numpy as np
import pytest
import yaml
from sklearn.metrics import average_precision_score

from hcl_mm import Classifier, HclError
from hcl_mm.apis import leaderboard, train
from hcl_mm.apis import test as run_test
from hcl_mm.leaderboard import pool
from hcl_mm.leaderboard.spec import read_spec
from tests.runs import PAPER_HOOK, feature_config, feature_data

SPEC = """
title: <i>Ours</i>
seeds: 2
metrics: [ranking/micro_ap, hier/leaf_dist]
baseline: no
options: {train_cfg.max_epochs: 2}
datasets:
  one: {config: config.py}
  007: {config: config.py, refit: {test_dataloader.dataset.ann_file: other.npz}}
methods:
  no:
    options: {model.head.loss: {type: Ours}, custom_hooks: []}
    grid: {optim_wrapper.optimizer.lr: [1e-7, 0.1]}
  =<b>a&b_50%|:
    sweep: {custom_hooks.0.share: [0.3, 0.9]}
  broken:
    only: [one]
    options: {model.head.num_classes: 3}
predictions:
  - {method: theirs, dataset: one, truth: theirs.npz, scores: [theirs.npz]}
published:
  - {method: paper, dataset: one, source: Someone 2020, metrics: {ranking/micro_ap: 99.9}}
"""


def test_a_leaderboard_survives_a_kill_tunes_on_validation_and_reruns_what_changed(own_folder, write, cli, monkeypatch):
    write(
        'mine.py',
        "from hcl_mm.models import BCELoss\nfrom mmengine import MODELS\nMODELS.register_module('Ours', True, BCELoss)",
    )
    monkeypatch.syspath_prepend(own_folder)
    hooks = [PAPER_HOOK, dict(type='EMAHook', momentum=0.3)]
    config = feature_config(own_folder, custom_hooks=hooks, custom_imports=dict(imports=['mine']))
    config.write_text(config.read_text() + "test_dataloader['dataset']['ann_file'] = 'test.npz'\n")
    feature_data(own_folder, 'test.npz', 30, 4)
    feature_data(own_folder, 'other.npz', 20, 5)
    options = {'train_cfg.max_epochs': 2, 'randomness.seed': 1, 'custom_hooks.0.share': 0.3}
    train(config, options)
    direct = cli('test', config, 'run/epoch_2.pth', '--out', 'theirs.npz', '--json')
    assert direct == run_test(config, 'run/epoch_2.pth')
    spec, runs = write('spec.yaml', SPEC), own_folder / 'board/runs'
    command = ['leaderboard', spec, '--work-dir', 'board', '--jobs', '2', '--json', '--model-index', 'model-index.yml']

    first = subprocess.Popen(
        [sys.executable, '-m', 'hcl_mm', *command], start_new_session=True, stderr=subprocess.DEVNULL
    )
    while len(list(runs.glob('[!.]*.json'))) < 3 and first.poll() is None:
        time.sleep(0.05)
    os.killpg(first.pid, signal.SIGKILL)
    first.wait()

    def stamps():
        return {path: path.stat().st_mtime_ns for path in runs.glob('[!.]*.json') if '"ok"' in path.read_text()}

    before, summary = stamps(), cli(*command, status=1)
    assert before and before.items() < stamps().items()
    rows = {(row['dataset'], row['method']): row for row in summary['rows']}
    swept = rows['one', '=<b>a&b_50%|, share 0.3']
    assert swept['metrics']['ranking/micro_ap']['values']['1'] == pytest.approx(direct['ranking/micro_ap'])
    assert rows['one', 'theirs']['metrics']['hier/leaf_dist']['mean'] == direct['hier/leaf_dist']
    assert rows['007', 'no']['chosen'] == 'lr 0.1' and swept['curriculum'] and swept['confusions']
    assert 'Set num_classes=7' in rows['one', 'broken']['errors'][1] and not rows['one', 'broken']['metrics']
    assert summary['ranks']['hier/leaf_dist']['methods'] == ['no', '=<b>a&b_50%|, share 0.3', '=<b>a&b_50%|, share 0.9']
    records = [json.loads(path.read_text()) for path in stamps()]
    assert all(record['config']['test_dataloader'] is None for record in records if record['split'] == 'val')
    assert all({'data_hash', 'seed', 'versions', 'config'} <= record.keys() for record in records)

    page, markdown, latex, table = (
        (own_folder / 'board' / name).read_text()
        for name in ('index.html', *(f'leaderboard.{kind}' for kind in ('md', 'tex', 'csv')))
    )
    assert (
        '&lt;b&gt;a&amp;b' in page and '<b>a&b' not in page and '<i>' not in page and page.count('data:image/png') == 3
    )
    assert (
        r'=\<b\>a\&b_50%\|' in markdown
        and 'paper (published) | 99.9 |' in markdown
        and 'broken (failed: 2 of 2)' in markdown
    )
    assert r'=$<$b$>$a\&b\_50\%$|$' in latex
    assert "'=<b>a&b_50%|, share 0.9" in [row['method'] for row in csv.DictReader(io.StringIO(table))]
    assert yaml.safe_load((own_folder / 'model-index.yml').read_text()) == {'Import': ['metafile.yml']}
    assert len(yaml.safe_load((own_folder / 'metafile.yml').read_text())['Models']) == 3

    before = stamps()
    feature_data(own_folder, 'other.npz', 20, 6)
    cli(*command, status=1)
    assert before.items() < stamps().items() and len(stamps()) == len(before) + 6


def test_fit_is_a_method_that_the_configs_metrics_score_also_where_processes_are_spawned(
    own_folder, write, monkeypatch
):
    monkeypatch.setattr(pool, '_HAS_SAFE_FORK', False)
    metric = dict(type='hcl_mm.RankingMetric', coherent=True, ignore=['animal'])
    feature_config(own_folder, test_evaluator=[metric], val_dataloader=None, val_cfg=None, val_evaluator=None)
    methods = '{fit: {fit: {preset: fast}}, part: {fit: {}, options: {train_dataloader.dataset.label_noise: 0.1}}}'
    spec = write('spec.yaml', f'seeds: 1\ndatasets: {{a: {{config: config.py}}}}\nmethods: {methods}')
    whole, part = leaderboard(spec, 'board', jobs=1)['rows']
    test = np.load('val.npz')
    classifier = Classifier('tree.csv', 'fast').fit('train.npz')
    probs = classifier.predict_proba(test['features'])
    tree = classifier.hierarchy_
    is_under = tree.closure[tree.indices(probs.columns)].toarray()[:, np.array(tree.names) != 'animal']
    truth = (test['labels'][:, None] == probs.columns.to_numpy()) @ is_under
    expected = average_precision_score(truth, probs.to_numpy() @ is_under, average='micro')
    assert whole['metrics']['ranking/micro_ap']['mean'] == pytest.approx(100 * expected, abs=0.01)
    assert 'fit trains on whole files' in part['errors'][0]


def test_a_grid_is_refused_where_the_test_data_is_the_validation_data(own_folder, write, cli):
    feature_config(own_folder)
    spec = write(
        'spec.yaml', 'datasets: {a: {config: config.py}}\nmethods: {b: {grid: {train_cfg.max_epochs: [1, 2]}}}'
    )
    assert 'a tests on its validation data' in cli('leaderboard', spec, status=2)


@pytest.mark.parametrize(
    ('change', 'message'),
    [
        (('seeds: 2', 'seed: 2'), "'seed' is not known"),
        (('baseline: no', 'baseline: yes'), "baseline 'yes' is no method"),
        (('[1e-7, 0.1]', '0.1'), 'methods: no: each option of the grid needs a list'),
        (('  broken:', '  no:'), 'line 16: the key repeats'),
        (
            (
                'seeds: 2',
                'a: &a [x, x]\n'
                + ''.join(f'{"a" * n}b: &{"a" * (n + 1)} [*{"a" * n}, *{"a" * n}]\n' for n in range(1, 40)),
            ),
            'alias',
        ),
    ],
)
def test_a_bad_spec_is_refused(write, change, message):
    with pytest.raises(HclError, match=f'spec.yaml.*{message}'):
        read_spec(write('spec.yaml', SPEC.replace(*change)))
