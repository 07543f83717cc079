import json
import os
import re

import pytest
from torch.testing import assert_close

from hcl_mm.apis import train
from tests.runs import ROOT, feature_config, free_port, load, script

SPY = """
import atexit
import os
from pathlib import Path
from mmengine.hooks import Hook
from mmengine.registry import HOOKS
from torch import distributed


@atexit.register
def name_the_threads():
    print('threads at exit:', [name.read_text() for name in Path('/proc/self/task').glob('*/comm')])


@HOOKS.register_module()
class Spy(Hook):
    '''Fails if the hooks make two collective calls in an iteration; or on rank 1, if it is told to.'''

    priority = 'HIGHEST'
    calls = 0

    def before_run(self, runner):
        reduce = distributed.all_reduce

        def counted(*arguments, **options):
            self.calls += 1
            return reduce(*arguments, **options)

        distributed.all_reduce = counted

    def before_train_iter(self, runner, **_):
        assert self.calls == 1, self.calls
        self.calls = 0
        if os.environ.get('FAIL') and runner.rank == 1 and runner.iter == 2:
            raise RuntimeError('rank one broke')
"""


@pytest.fixture
def two_ranks(tmp_path, write):
    write('spy.py', SPY)
    config = feature_config(tmp_path)
    spied = "_base_ = 'config.py'\ncustom_imports = dict(imports=['spy'])\n"
    spied += "custom_hooks = [*_base_.custom_hooks, dict(type='Spy')]"
    command = [ROOT / 'tools/dist_train.sh', write('spied.py', spied), 2, '--work-dir', tmp_path / 'two']
    return config, [*command, '--cfg-options', 'train_dataloader.batch_size=8']


def with_folder(folder):
    return {'PYTHONPATH': os.pathsep.join(filter(None, [str(folder), os.environ.get('PYTHONPATH')]))}


def test_two_ranks_equal_one_with_twice_the_batch(tmp_path, two_ranks, cli):
    config, command = two_ranks
    metrics = train(config)
    threads = re.findall('threads at exit:.*', script(*command, **with_folder(tmp_path)).stdout)
    assert threads and 'gloo' not in str(threads)  # one that is left aborts a finished job now and then
    one, two = load(tmp_path / 'run/epoch_4.pth'), load(tmp_path / 'two/epoch_4.pth')
    assert_close(two['state_dict'], one['state_dict'])
    first, second = (checkpoint['meta']['hcl_mm']['curriculum'] for checkpoint in (one, two))
    assert second['history'] == first['history'] and len({step[1] for step in first['history']}) > 1
    assert second['threshold'] == pytest.approx(first['threshold'])
    assert json.loads((tmp_path / 'two/metrics.json').read_text()) == pytest.approx(
        metrics | {'split': 'val'}
    )  # of 33 samples

    scores = tmp_path / 'scores.npz'
    done = script(ROOT / 'tools/dist_test.sh', config, tmp_path / 'run/epoch_4.pth', 2, '--out', scores, '--json')
    assert json.loads(done.stdout[done.stdout.index('{') :]) == pytest.approx(metrics)
    scored = cli('score', '--truth', scores, '--scores', scores, '--json')
    assert {name: scored[name] for name in metrics} == pytest.approx(metrics)


def test_two_ranks_resume_a_loop_by_iterations_with_measured_weights_exactly(tmp_path, write):
    feature_config(
        tmp_path,
        train_cfg=dict(by_epoch=False, max_iters=12, val_interval=99),
        log_processor=dict(by_epoch=False),
        default_hooks=dict(checkpoint=dict(type='CheckpointHook', by_epoch=False, interval=7)),
        custom_hooks=[dict(type='hcl_mm.DifficultyHook', factors=['measured'], refreshes=3)],
    )
    weighted = "head=dict(loss=dict(type='hcl_mm.DifficultyWeightedLoss')), backbone=dict(dropout=0.2)"
    command = [ROOT / 'tools/dist_train.sh', write('c.py', f"_base_ = 'config.py'\nmodel = dict({weighted})"), 2]
    script(*command)
    script(*command, '--resume', tmp_path / 'run/iter_7.pth', '--work-dir', tmp_path / 'again')
    whole, resumed = (load(tmp_path / name / 'iter_12.pth') for name in ('run', 'again'))
    assert_close(resumed['state_dict'], whole['state_dict'], rtol=0, atol=0)
    weights = [
        [record['weight'] for record in run['meta']['hcl_mm']['difficulty']['classes']] for run in (whole, resumed)
    ]
    assert weights[0] == weights[1] and len(set(weights[0])) > 1


def test_when_one_rank_fails_the_job_ends_with_its_error(tmp_path, two_ranks):
    done = script(*two_ranks[1], check=False, FAIL='1', **with_folder(tmp_path))
    assert done.returncode != 0 and 'rank one broke' in done.stderr


def test_the_slurm_script_trains_under_a_stand_in_for_srun(tmp_path, write):
    srun = """#!/bin/bash
while [[ $1 == --* ]]; do shift; done
for rank in 0 1; do SLURM_PROCID=$rank SLURM_LOCALID=$rank SLURM_NTASKS=2 "$@" & jobs+=($!); done
wait "${jobs[0]}" && wait "${jobs[1]}"
"""
    write('bin/srun', srun).chmod(0o755)
    variables = dict(PATH=f'{tmp_path}/bin:{os.environ["PATH"]}', MASTER_ADDR='127.0.0.1', MASTER_PORT=str(free_port()))
    script(
        ROOT / 'tools/slurm_train.sh',
        'cpu',
        'job',
        feature_config(tmp_path),
        tmp_path / 'a b',
        GPUS_PER_NODE='0',
        **variables,
    )
    assert load(tmp_path / 'a b/epoch_4.pth')['meta']['iter'] == 8
