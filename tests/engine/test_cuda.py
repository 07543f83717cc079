"""Whole runs on a GPU. Its kernels round differently, so the weights are compared within a tolerance."""

import os

import pytest
import torch
from torch.testing import assert_close

from hcl_mm.encoders.encoder import Encoder
from hcl_mm.engine.config import load_config
from hcl_mm.engine.hardware import step_bytes, use_mixed_precision
from hcl_mm.engine.running import build_runner, run_training
from tests.engine.test_distributed import SPY, with_folder
from tests.runs import ROOT, feature_config, fine_tune_config, load, script

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason='needs a GPU')


@pytest.fixture(scope='module')
def on_cpu(tmp_path_factory):
    """The config, and the checkpoint that the CPU trains from it."""
    config = feature_config(tmp_path_factory.mktemp('cpu'))
    script('python', ROOT / 'tools/train.py', config)
    return config, load(config.parent / 'run/epoch_4.pth')


def assert_trained_alike(first, second):
    assert_close(first['state_dict'], second['state_dict'], rtol=1e-3, atol=1e-4)
    assert first['meta']['hcl_mm']['curriculum']['history'] == second['meta']['hcl_mm']['curriculum']['history']


def test_training_on_a_gpu_agrees_with_the_cpu(tmp_path, on_cpu):
    runner = build_runner(load_config(on_cpu[0], {'work_dir': str(tmp_path)}), 'train_dataloader')
    run_training(runner)
    assert runner.model.head.loss_module.core.selected.is_cuda
    assert_trained_alike(load(tmp_path / 'epoch_4.pth'), on_cpu[1])


def test_mixed_precision_trains(tmp_path, cli):
    config = feature_config(tmp_path, custom_hooks=[dict(type='hcl_mm.CurriculumHook')])
    assert cli('train', config, '--amp', '--json', '--cfg-options', 'train_cfg.max_epochs=20')['hier/leaf_hit@1'] > 60


@pytest.mark.parametrize('half', [torch.bfloat16, torch.float16], ids=str)
def test_the_fine_tune_in_half_precision_follows_float32(own_folder, monkeypatch, half):
    """For float16, the card is said to lack bfloat16."""
    if half == torch.bfloat16 and not torch.cuda.is_bf16_supported(including_emulation=False):
        pytest.skip('needs bfloat16')
    monkeypatch.setattr('hcl_mm.models.fine_tune.has_fast_bfloat16', lambda _: half == torch.bfloat16)
    config = fine_tune_config(own_folder)

    def trained(dtype):
        options = {'tokens': None, 'model.bfloat16': dtype != torch.float32, 'train_dataloader.num_workers': 2}
        cfg = load_config(config, options | {'train_cfg.max_epochs': 5})
        if dtype != torch.float32:
            use_mixed_precision(cfg)
            cfg.optim_wrapper.loss_scale = dict(init_scale=1024.0)  # so that no step is skipped
        runner = build_runner(cfg, 'train_dataloader')
        layer = runner.model.encoder.tower.network.blocks[-1].mlp.fc1
        start = layer.weight.detach().clone()
        dtypes = set()
        layer.register_forward_hook(lambda _, __, output: dtypes.add(output.dtype) if output.requires_grad else None)
        run_training(runner)
        assert dtypes == {dtype} and runner.train_dataloader.pin_memory and not runner.train_dataloader.dataset.tokens
        return (layer.weight.detach() - start).flatten()

    assert torch.cosine_similarity(trained(half), trained(torch.float32), 0) > 0.95


@pytest.mark.parametrize('name', ['facebook/dinov2-small', 'resnet50'])
def test_a_step_takes_no_more_memory_than_was_estimated(name):
    encoder = Encoder.pretrained(name, 224, 'random').cuda().requires_grad_(False)
    for parameter in encoder.tower.last_parameters(1 / 3):
        parameter.requires_grad_(True)
    images = torch.zeros(128, 1, 224, 224, 3, dtype=torch.uint8, device='cuda')
    for _ in range(2):  # the first makes the gradients
        torch.cuda.reset_peak_memory_stats()
        before = torch.cuda.memory_allocated()
        with torch.autocast('cuda'):
            encoder(images).sum().backward()
    used = (torch.cuda.max_memory_allocated() - before) / len(images)
    assert used < step_bytes(encoder, 1 / 3)


@pytest.mark.parametrize('ranks', [1, 2])
def test_nccl_carries_the_selection(tmp_path, write, on_cpu, ranks):
    """The spy fails the run unless each iteration makes one collective call, also on one GPU."""
    if ranks > torch.cuda.device_count():
        pytest.skip(f'needs {ranks} GPUs')
    write('spy.py', SPY + '\n    def after_run(self, runner):\n        assert distributed.get_backend() == "nccl"\n')
    spied = f"_base_ = {str(on_cpu[0])!r}\ncustom_imports = dict(imports=['spy'])\n"
    spied += "custom_hooks = [*_base_.custom_hooks, dict(type='Spy')]"
    options = ['--work-dir', tmp_path, '--cfg-options', f'train_dataloader.batch_size={16 // ranks}']
    visible = {'CUDA_VISIBLE_DEVICES': os.environ.get('CUDA_VISIBLE_DEVICES', ','.join(map(str, range(ranks))))}
    script(ROOT / 'tools/dist_train.sh', write('spied.py', spied), ranks, *options, **visible, **with_folder(tmp_path))
    assert_trained_alike(load(tmp_path / 'epoch_4.pth'), on_cpu[1])
