import json
import os

import pytest
import torch

from hcl_mm.apis import train
from tests.runs import ROOT, feature_config, script

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason='needs a GPU')


def test_training_on_a_gpu_agrees_with_the_cpu(tmp_path):
    config = feature_config(tmp_path)
    script('python', ROOT / 'tools/train.py', config, '--work-dir', tmp_path / 'cpu')
    expected = json.loads((tmp_path / 'cpu/metrics.json').read_text())
    assert train(config) == pytest.approx(expected, abs=0.5)


def test_mixed_precision_trains(tmp_path, cli):
    config = feature_config(tmp_path, custom_hooks=[dict(type='hcl_mm.CurriculumHook')])
    assert cli('train', config, '--amp', '--json', '--cfg-options', 'train_cfg.max_epochs=20')['hier/leaf_hit@1'] > 60


def test_nccl_agrees_with_one_process(tmp_path):
    config, ranks = feature_config(tmp_path), min(2, torch.cuda.device_count())
    devices = os.environ.get('CUDA_VISIBLE_DEVICES', ','.join(map(str, range(ranks))))
    options = ['--work-dir', tmp_path / 'nccl', '--cfg-options', f'train_dataloader.batch_size={16 // ranks}']
    script(ROOT / 'tools/dist_train.sh', config, ranks, *options, CUDA_VISIBLE_DEVICES=devices)
    assert json.loads((tmp_path / 'nccl/metrics.json').read_text()) == pytest.approx(train(config), abs=0.5)
