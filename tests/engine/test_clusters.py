"""Devices, ranks and file backends. Torch's answers about GPUs are replaced here, so no test shows that a GPU works."""

import os
import sys
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from mmengine.fileio import BaseStorageBackend, backends

from hcl_mm import HclError, HclWarning
from hcl_mm.apis import train
from hcl_mm.cli import build_parser, running
from hcl_mm.datasets import file_contents
from hcl_mm.datasets.describe import build_dataset
from hcl_mm.datasets.overlap import count_seen, identities_of, provenance_of
from hcl_mm.device import choose_device
from hcl_mm.encoders.cache import FeatureCache
from hcl_mm.engine import progress
from hcl_mm.engine.config import load_config
from hcl_mm.io.digests import file_digests
from hcl_mm.leaderboard import pool
from hcl_mm.leaderboard.jobs import JobMaker
from hcl_mm.leaderboard.records import read_record, record_path
from hcl_mm.leaderboard.spec import read_spec
from tests.apis.test_config_kinds import LAST, pure  # noqa: F401
from tests.runs import LEAVES, feature_config, feature_data, free_port, image_folders, script


@pytest.fixture
def gpus(monkeypatch):
    """Has torch say that it has so many cards, and whether their driver works. Starting CUDA fails the test."""

    def pretend(count, works=True):
        monkeypatch.setattr(torch.cuda, 'device_count', lambda: count)
        monkeypatch.setattr(torch.cuda, 'is_available', lambda: works)
        monkeypatch.setattr(torch.cuda, '_lazy_init', lambda: pytest.fail('CUDA was started'))
        monkeypatch.setattr(os, 'environ', {k: v for k, v in os.environ.items() if k != 'CUDA_VISIBLE_DEVICES'})

    return pretend


def test_a_slurm_task_takes_its_own_gpu(tmp_path, gpus):
    gpus(4)
    os.environ.update(SLURM_PROCID='6', SLURM_NTASKS='8', SLURM_LOCALID='2')
    running._configured(build_parser().parse_args(['train', str(feature_config(tmp_path)), '--launcher', 'slurm']))
    assert choose_device() == torch.device('cuda:2')


@pytest.mark.parametrize('names', [('SLURM_PROCID', 'SLURM_NTASKS'), ('OMPI_COMM_WORLD_RANK', 'OMPI_COMM_WORLD_SIZE')])
def test_a_task_without_a_group_waits_for_nobody_and_passes_over_a_card_with_an_old_driver(tmp_path, gpus, names):
    files = sorted(map(str, image_folders(tmp_path / 'images', LEAVES, 1).glob('*/*')))
    gpus(1, works=False)
    os.environ.update(zip(names, ('1', '2')))
    cache = FeatureCache('test_resnet', 32, 'random', folder=tmp_path)
    assert len(np.concatenate(list(cache.read(files)))) == 4


def test_predicting_on_the_cpu_and_exporting_leave_the_gpu_alone(pure, cli, gpus):  # noqa: F811
    train(pure)
    gpus(1)
    cli('predict', LAST, 'val', '--device', 'cpu')
    cli('export', LAST, '-o', 'model.pt2', '--size', 16)


@pytest.fixture
def jobs(own_folder, write):
    """Three small runs, and a very long one."""
    feature_config(own_folder)
    spec = read_spec(
        write('spec.yaml', '{seeds: 1, split: val, datasets: {one: {config: config.py}}, methods: {HCL: {}}}')
    )
    maker = JobMaker(spec, own_folder)
    small = [maker.job('one', 'HCL', {}, seed, 'val') for seed in range(3)]
    return small, maker.job('one', 'HCL', {'train_cfg.max_epochs': 10**8}, 0, 'val')


def test_small_jobs_share_the_cores_and_large_ones_the_gpus_that_work(jobs, gpus, monkeypatch):
    small, large = jobs
    monkeypatch.setattr(pool.joblib, 'cpu_count', lambda: 4)
    gpus(1)
    on_cores, on_gpus = pool.plan_pools([*small, large], None)
    assert on_cores.jobs == small and [place.gpu for place in on_cores.places] == [None] * 4
    assert on_gpus.jobs == [large] and [place.gpu for place in on_gpus.places] == ['0']
    gpus(1, works=False)
    assert {place.gpu for place in pool.plan_pools([large], None)[0].places} == {None}


@pytest.mark.parametrize('can_fork', [True, False])
def test_small_jobs_share_a_process_and_a_crash_fails_only_its_own(jobs, own_folder, write, monkeypatch, can_fork):
    if not can_fork:  # as beside a GPU
        monkeypatch.setattr(pool, '_can_fork', lambda: False)
    spy = """
import os
from mmengine.hooks import Hook
from mmengine.registry import HOOKS

@HOOKS.register_module()
class Crash(Hook):
    def before_train(self, runner):
        print('process', os.getpid(), flush=True)
        if runner.seed == 1:
            os._exit(9)
"""
    write('crash_spy.py', spy)
    monkeypatch.syspath_prepend(own_folder)
    small, _ = jobs
    for job in small:
        job.config['custom_imports'] = dict(imports=['crash_spy'])
        job.config['custom_hooks'].append(dict(type='Crash'))
    pool.run_jobs(small, own_folder, 1)
    records = [read_record(record_path(own_folder, job.key)) for job in small]
    assert [record['status'] for record in records] == ['ok', 'failed', 'ok'] and 'status 9' in records[1]['error']
    logs = [record_path(own_folder, job.key, '.log').read_text() for job in small]
    first, second, third = (log.partition('process ')[2].split()[0] for log in logs)
    assert first == second != third


@pytest.fixture
def bucket(monkeypatch, tmp_path):
    """A file backend in memory, under the prefix bucket:// and the name bucket."""
    store = SimpleNamespace(files={}, reads=[], root=f'bucket://{tmp_path.name}')

    class Bucket(BaseStorageBackend):
        def get(self, path):
            store.reads.append(path)
            return store.files[path]

        get_text = get

    monkeypatch.setitem(backends.backends, 'bucket', Bucket)
    monkeypatch.setitem(backends.prefix_to_backends, 'bucket', Bucket)
    monkeypatch.setattr('mmengine.fileio.io.backend_instances', {})
    return store


def remote_data(names, **loader):
    pipeline = [dict(type='LoadImageFromFile', **loader)]
    dataset = build_dataset(dict(type='CustomDataset', data_prefix='.', lazy_init=True, pipeline=pipeline))
    dataset.load_data_list = lambda: [dict(img_path=name, gt_label=0) for name in names]
    return dataset


@pytest.mark.parametrize('by_prefix', [True, False])
def test_copies_are_found_through_a_file_backend_which_is_read_once(bucket, by_prefix):
    root = bucket.root if by_prefix else 'keys'
    loader = {} if by_prefix else dict(backend_args=dict(backend='bucket'))
    seen = {f'{root}/train/{number}': b'%d' % number for number in range(100)}
    scored = {f'{root}/val/{number}': b'%d' % (60 + number) for number in range(50)}
    bucket.files |= seen | scored
    for _ in range(2):
        first, second = (identities_of(remote_data(names, **loader)) for names in (seen, scored))
        assert count_seen(second, provenance_of(first), 'validation', 'training') == 40
    assert len(bucket.reads) == 150
    with pytest.warns(HclWarning, match='could not read 1 of 1 files'):
        identities_of(remote_data([f'{root}/gone'], **loader))


def test_a_stopped_check_keeps_what_it_read_and_says_how_far_it_is(bucket, write, monkeypatch):
    bucket.files |= {f'{bucket.root}/{number}': b'%d' % number for number in range(200)}
    lines = []

    def stop(line, logger):
        lines.append(line)
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(file_contents, '_ROUND_SECONDS', 0)
        patch.setattr(file_contents, 'print_log', stop)
        file_contents.content_digests(list(bucket.files), file_contents.Backend())
    digests = file_contents.content_digests(list(bucket.files), file_contents.Backend())
    assert lines == ['Checking for leaks: read 64 of 200 files.'] and len(bucket.reads) == 200
    assert digests[7:8] == file_digests([write('local copy', '7')])


def test_ranks_meet_after_each_round_and_agree(write):
    for number in range(257):  # the first rank needs a round more than the second
        write(f'files/{number:03}', str(number))
    code = """
import glob, os, sys, torch
from hcl_mm.datasets import file_contents as contents
from hcl_mm.io.digests import file_digests

os.environ['RANK'] = '1' if (child := os.fork()) else '0'
torch.distributed.init_process_group('gloo')
gather, rounds = contents.dist.all_gather_object, []
contents.dist.all_gather_object = lambda digests: rounds.append(len(digests)) or gather(digests)
contents._ROUND_SECONDS = 0
files = sorted(glob.glob(sys.argv[1] + '/*'))
assert contents.content_digests(files, contents.Backend()) == file_digests(files)
assert rounds == [64, 64, 0 if child else 1]
torch.distributed.barrier()
os._exit(os.waitstatus_to_exitcode(os.wait()[1]) if child else 0)
"""
    group = dict(MASTER_ADDR='127.0.0.1', MASTER_PORT=str(free_port()), WORLD_SIZE='2')
    script(sys.executable, '-c', code, write('files/000', '0').parent, **group)


def test_a_slow_validation_says_how_far_it_is(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(progress, '_QUIET_SECONDS', 0)
    train(feature_config(tmp_path), {'train_cfg.max_epochs': 1, 'progress': True})
    assert 'Validating: batch 2 of 3.' in capsys.readouterr().err


def test_the_test_data_may_not_steer_the_class_weights(tmp_path):
    other_data = {'test_dataloader.dataset.ann_file': feature_data(tmp_path, 'test.npz', 8, 2)}
    cfg = load_config(feature_config(tmp_path), other_data)
    cfg.model.head.loss = dict(type='hcl_mm.DifficultyWeightedLoss')
    cfg.custom_hooks = [dict(type='hcl_mm.DifficultyHook', factors=['measured'], held_out=cfg.test_dataloader)]
    with pytest.raises(HclError, match='held_out is the test data'):
        train(cfg)
