"""There is one answer on any number of processes, and each image is decoded by one of them."""

import json
import os
import sys
from pathlib import Path
from unittest.mock import patch

import pytest
import torch

from hcl_mm import Classifier
from hcl_mm.encoders.encoder import Encoder
from hcl_mm.heads.judging import Lead
from hcl_mm.launcher import detect_launcher
from tests.photos import PATHS, TINY_FLAGS, read_table
from tests.runs import ROOT, free_port, image_folders, script

needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason='needs a GPU')
# So few photos cannot judge a fine-tune, so here it always wins. Rounding to bfloat16 would depend on the ranks.
PATCHES = {
    'hcl_mm.classifier.tuning._LEAST_HELD_SCENES': '2',
    'hcl_mm.classifier.tuning.lead_of': 'lambda *_: Lead(2, 1)',
    'hcl_mm.classifier.planning.EPOCHS': '2',
    'hcl_mm.models.fine_tune.has_fast_bfloat16': 'lambda _: False',
}
PROGRAM = """
import glob, json, os, sys
from contextvars import Context
from unittest.mock import patch
from hcl_mm import Classifier
from hcl_mm.cli import main
from hcl_mm.encoders.encoder import Encoder
from hcl_mm.heads.judging import Lead
from hcl_mm.launcher import joined_ranks

for target, value in json.loads(sys.argv[1]).items():
    patch(target, eval(value)).start()
patch('mmengine.config.config.FormatCode', lambda text, **_: (text, False), create=True).start()
read = Encoder.read
with joined_ranks(None, None):
    for command in json.loads(sys.argv[2]):
        with patch.object(Encoder, 'read', autospec=True, side_effect=read) as spy:
            assert main(command) == 0
        with open(f'{command[0]}-{os.environ["RANK"]}.json', 'w') as file:
            json.dump([str(call.args[1]) for call in spy.mock_calls], file)
    rank = os.environ['RANK']
    shard = sorted(glob.glob('new/**/*.png', recursive=True))[int(rank) :: 2]
    # A new context is as in a user's own script, whose ranks each have other photos.
    Context().run(lambda: Classifier.load('two.pth').predict(shard).to_csv(f'shard-{rank}.csv'))
"""


def commands(name, device):
    fit = ['fit', 'train', '--val', 'val', *map(str, TINY_FLAGS), '-o', f'{name}.pth']
    predict = ['predict', f'{name}.pth', 'new', '-o', f'{name}.csv']
    return [[*command, '--device', device] for command in (fit, predict)]


@pytest.mark.parametrize('device', ['cpu', pytest.param('cuda', marks=needs_gpu)])
def test_two_ranks_fit_and_predict_what_one_process_does(own_folder, write, cli, monkeypatch, device):
    """The ranks do not divide the 63 training photos. They share a card if there is only one."""
    for split, count in (('train', 16), ('val', 3)):
        image_folders(own_folder / split, PATHS, count)
    image_folders(own_folder / 'new', PATHS, 2, 40)
    (own_folder / 'train/animal/cat/2-0.png').unlink()
    torchrun = [sys.executable, '-m', 'torch.distributed.run', '--nproc-per-node=2', f'--master-port={free_port()}']
    arguments = write('ranks.py', PROGRAM), json.dumps(PATCHES), json.dumps(commands('two', device))
    variables = dict(HCL_MM_DATA='shared', PYTHONPATH=os.pathsep.join([str(ROOT), *sys.path]))
    if device == 'cuda':
        variables['CUDA_VISIBLE_DEVICES'] = os.environ.get('CUDA_VISIBLE_DEVICES', '0,1')
    done = script(*torchrun, *arguments, cwd=own_folder, **variables)
    assert done.stdout.count('Chose') == done.stderr.count('Plan:') == done.stderr.count('Wrote two.csv') == 1
    for command, count in (('fit', 63 + 12), ('predict', 8)):
        first, second = (set(json.loads(Path(f'{command}-{rank}.json').read_text())) for rank in (0, 1))
        assert len(first | second) == count and min(len(first), len(second)) >= count // 2
        if device == 'cpu':  # on a GPU, each epoch of the fine-tune decodes again
            assert len(first & second) <= (3 if command == 'fit' else 0)  # the first rank times a few, for its plan

    for target, value in PATCHES.items():
        monkeypatch.setattr(target, eval(value, {'Lead': Lead}))
    with patch.object(Encoder, 'pretrained', side_effect=Encoder.pretrained) as loading:
        for command in commands('one', device):
            cli(*command)
    assert loading.call_count == 1  # the fine-tune reuses the fit's network
    one, two = (Classifier.load(f'{name}.pth').model for name in ('one', 'two'))
    assert one.stored.method == two.stored.method and 'fine-tuned' in one.stored.method
    torch.testing.assert_close(one.encoder.state_dict(), two.encoder.state_dict(), atol=2e-4, rtol=0)
    shards = {row['input']: row['label'] for rank in (0, 1) for row in read_table(f'shard-{rank}.csv')}
    assert shards == {row['input']: row['label'] for row in read_table('two.csv')}
    for alone, shared in zip(read_table('one.csv'), read_table('two.csv'), strict=True):
        assert (alone['input'], alone['label']) == (shared['input'], shared['label'])
        assert float(alone['score']) == pytest.approx(float(shared['score']), abs=1e-3)


@pytest.mark.parametrize(
    ('variables', 'launcher'),
    [
        ('RANK=1 WORLD_SIZE=2 MASTER_ADDR=a', 'pytorch'),
        ('RANK=0 WORLD_SIZE=1 MASTER_ADDR=a', None),
        ('SLURM_JOB_ID=7 SLURM_PROCID=1 SLURM_NTASKS=4 SLURM_STEP_ID=0 SLURM_STEP_NUM_TASKS=4', 'slurm'),
        ('SLURM_JOB_ID=7 SLURM_PROCID=0 SLURM_NTASKS=4', None),  # the batch script itself
        ('SLURM_JOB_ID=7 SLURM_PROCID=0 SLURM_NTASKS=4 SLURM_STEP_ID=1 SLURM_STEP_NUM_TASKS=1', None),
        ('SLURM_JOB_ID=7 SLURM_PROCID=0 SLURM_NTASKS=4 SLURM_STEP_ID=0 SLURM_PTY_PORT=1', None),
    ],
)
def test_a_process_waits_only_for_ranks_that_were_started(monkeypatch, variables, launcher):
    monkeypatch.setattr('os.environ', dict(entry.split('=') for entry in variables.split()))
    assert detect_launcher() == launcher
