"""Real kills, a disk that takes no more, and a cap on memory, each in a process of its own."""

import errno
import gzip
import signal
import subprocess
import sys
import zipfile
from unittest import mock

import numpy as np
import pytest
from torch.testing import assert_close

from hcl_mm.apis import train
from hcl_mm.difficulty import FeatureCache
from hcl_mm.io.download import download
from hcl_mm.io.weights import read_weights
from tests.io import test_download
from tests.io.test_download import CONTENT, DIGEST
from tests.runs import feature_config, image_folders, load, script

server = test_download.server
KILL = 'os.kill(os.getpid(), 9)'
MAIN = 'from hcl_mm.cli import main; sys.exit(main(sys.argv[1:]))'
READ = 'from hcl_mm.difficulty import FeatureCache as F; list(F("test_resnet", 32, "random", batch_size=2).read(FILES))'


def python(*lines, arguments=()):
    return script(sys.executable, '-B', '-c', '\n'.join(['import os, resource, sys', *lines]), *arguments, check=False)


def disk_takes(size):
    return f'resource.setrlimit(resource.RLIMIT_FSIZE, ({size}, {size}))'


def test_training_killed_inside_a_checkpoint_resumes_to_the_same_weights(tmp_path):
    config = feature_config(tmp_path)
    whole = train(config, {'work_dir': str(tmp_path / 'whole')})
    killed = python(
        'from mmengine.fileio import LocalBackend',
        'put = LocalBackend.put',
        'def put_half(self, content, path):',
        f'    if os.path.exists({str(tmp_path / "run/epoch_2.pth")!r}): put(self, content[:999], path); {KILL}',
        '    put(self, content, path)',
        'LocalBackend.put = put_half',
        MAIN,
        arguments=['train', config],
    )
    assert killed.returncode == -signal.SIGKILL and not (tmp_path / 'run/epoch_3.pth').exists()
    assert train(config, {'resume': True}) == whole
    assert_close(*(load(tmp_path / run / 'epoch_4.pth')['state_dict'] for run in ('run', 'whole')), rtol=0, atol=0)


def test_feature_extraction_outlives_a_kill_and_a_full_disk_and_two_runs_share_the_cache(own_folder):
    files = sorted(map(str, image_folders(own_folder / 'photos', ['a', 'b'], 60).glob('*/*.png')))
    cache, listed = FeatureCache('test_resnet', 32, 'random', batch_size=2), f'FILES = {files!r}'

    def stored():
        return len(cache.store.keys())

    killed = python(
        'from hcl_mm.difficulty import FeatureCache',
        'add, batches = FeatureCache._add, iter(range(99))',
        f'FeatureCache._add = lambda self, batch: {KILL} if next(batches) == 2 else add(self, batch)',
        listed,
        READ,
    )
    assert killed.returncode == -signal.SIGKILL and stored() == 4
    full = python(listed, disk_takes(900), READ)
    assert 'Free some space' in full.stderr and stored() == 4
    runs = [subprocess.Popen([sys.executable, '-c', f'{listed}; {READ}']) for _ in range(2)]
    assert [run.wait() for run in runs] == [0, 0] and stored() == len(files)
    fresh = FeatureCache('test_resnet', 32, 'random', folder=own_folder / 'fresh', batch_size=2)
    np.testing.assert_allclose(*(np.concatenate(list(source.read(files))) for source in (cache, fresh)), atol=1e-5)


@pytest.mark.parametrize('fault', [f'os.fsync = lambda file: {KILL}', disk_takes(3)], ids=['kill', 'full disk'])
def test_a_stopped_download_is_not_taken_for_the_file(server, tmp_path, fault):
    url, path = f'{server.url}/a', tmp_path / 'a'
    imports = 'import pathlib, pooch; from hcl_mm.io.download import download'
    stopped = python(imports, fault, f'download({url!r}, pathlib.Path({str(path)!r}), None)')
    assert stopped.returncode == -signal.SIGKILL or 'Free some space' in stopped.stderr
    assert not path.exists() and download(url, path, DIGEST).read_bytes() == CONTENT


def test_a_leaderboard_on_a_full_disk_says_so_and_then_finishes(own_folder, write, cli):
    config = feature_config(own_folder)
    write('spec.yaml', 'seeds: 1\nmetrics: [hier/mrr]\ndatasets: {one: {config: config.py}}\nmethods: {HCL: {}}\n')
    full = python(disk_takes(config.stat().st_size + 100), MAIN, arguments=['leaderboard', 'spec.yaml'])
    assert full.returncode == 2 and 'runs/' in full.stderr and 'Free some space' in full.stderr
    (row,) = cli('leaderboard', 'spec.yaml', '--json')['rows']
    assert row['metrics']['hier/mrr']['mean'] == pytest.approx(train(config, {'randomness.seed': 0})['hier/mrr'])


def test_a_full_disk_is_not_blamed_on_the_config_or_the_network(tmp_path, cli, monkeypatch):
    full = mock.Mock(side_effect=OSError(errno.ENOSPC, 'No space left on device'))
    monkeypatch.setattr('mmengine.config.Config.fromfile', full)
    assert 'left on device. Free some space' in cli('train', feature_config(tmp_path), status=2)
    monkeypatch.setattr('huggingface_hub.hf_hub_download', full)
    with pytest.raises(OSError, match='No space'):
        read_weights('hf://someone/model')


def long_line(path):
    path.write_bytes(gzip.compress(b'x' * 2**20) * 2000)


def many_lines(path):
    path.write_bytes(gzip.compress((b'x' * 1023 + b'\n') * 1024) * 2100)


def many_nodes(path):
    path.write_bytes(gzip.compress('\n'.join(map(str, range(1_000_001))).encode(), 1))


def large_sheet(path):
    with zipfile.ZipFile(path, 'w') as archive:
        archive.writestr('xl/worksheets/sheet1.xml', '')
        archive.filelist[0].file_size = 3 << 30  # as a bomb's directory says


def aliases(path):
    path.write_text('a0: &a0 [x, x]\n' + ''.join(f'a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n' for n in range(60)))


@pytest.mark.parametrize(
    ('name', 'make', 'message'),
    [
        ('a.txt.gz', long_line, 'a line of over 64 MB'),
        ('a.txt.gz', many_lines, 'over 2 GB'),
        ('a.txt.gz', many_nodes, 'over 1,000,000 nodes'),
        ('a.xlsx', large_sheet, 'over 2 GB'),
        ('a.yaml', aliases, 'alias'),
    ],
)
def test_input_past_a_limit_is_refused_in_a_gigabyte(tmp_path, name, make, message):
    make(tmp_path / name)
    cap = f'resource.setrlimit(resource.RLIMIT_DATA, ({2**30}, {2**30}))'
    refused = python(cap, MAIN, arguments=['hierarchy', 'show', tmp_path / name])
    assert refused.returncode == 2 and message in refused.stderr and name in refused.stderr
