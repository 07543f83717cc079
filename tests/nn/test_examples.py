import runpy
import sys

import pytest
import torch
from mmengine.hooks import Hook

from hcl_mm.nn import HCLoss
from tests.engine.test_training import runner_of
from tests.runs import ROOT, script

EXAMPLES = ROOT / 'examples'


def test_the_plain_loop_learns_where_openmmlab_cannot_be_imported():
    code = 'import runpy, sys; sys.modules.update(mmengine=None, mmcv=None, mmpretrain=None, cv2=None)\n'
    code += f'runpy.run_path({str(EXAMPLES / "plain_loop.py")!r}, run_name="__main__")'
    lines = script(sys.executable, '-c', code).stdout.splitlines()
    assert float(lines[-1].split()[-1]) > 0.85 and '13 of 13' not in lines[0] and '13 of 13' in lines[-2]


@pytest.mark.filterwarnings('ignore')
def test_the_lightning_loop_learns_and_stores_the_curriculum(own_folder, capsys):
    module = runpy.run_path(str(EXAMPLES / 'lightning_loop.py'), run_name='__main__')['Digits']
    assert float(capsys.readouterr().out.split()[-1]) > 0.85
    restored = module.load_from_checkpoint(next(own_folder.rglob('*.ckpt'))).loss
    assert restored.blend == restored.progress == 1 and restored.curriculum.threshold > 0


def test_the_examples_are_short():
    assert all(len(path.read_text().splitlines()) < 50 for path in EXAMPLES.glob('*_loop.py'))


@pytest.mark.parametrize('schedule', [dict(release=None, handover=None), {}], ids=['paper', 'default'])
def test_on_imclef_the_plain_loop_selects_as_the_runner_does(real_data, tmp_path, monkeypatch, schedule):
    monkeypatch.setenv('HCL_MM_DATA', str(real_data('hmc').parent))
    options = {'work_dir': str(tmp_path), 'log_level': 'ERROR', 'train_cfg.max_epochs': 2, 'param_scheduler': None}
    options |= {'model.backbone.dropout': 0, 'custom_hooks': [dict(type='hcl_mm.CurriculumHook', **schedule)]}
    runner, hook = runner_of(ROOT / 'configs/hcl/hcl_mlp_imclef07d.py', options)
    first, batches, selections, start = [], [], [], {}

    def watch(model, arguments, batch):
        start.update({} if start else {name: tensor.clone() for name, tensor in model.state_dict().items()})
        if batch['mode'] == 'loss':
            (batches if torch.is_grad_enabled() else first).append((batch['inputs'], batch['targets']))

    class Watch(Hook):
        def after_train_iter(self, *_, **__):
            selections.append(hook.loss.selected.tolist())

    runner.model.register_forward_pre_hook(watch, with_kwargs=True)
    runner.register_hook(Watch())
    runner.train()

    model = torch.nn.Sequential(torch.nn.Linear(80, 800), torch.nn.ReLU(), torch.nn.Linear(800, 46))
    weights = [start['backbone.layers.0.weight'].t(), start['backbone.layers.0.bias'], start['head.fc.weight']]
    model.load_state_dict(dict(zip(model.state_dict(), [*weights, start['head.fc.bias']])))
    data = runner.train_dataloader.dataset.data
    loss = HCLoss(data.hierarchy, samples=len(data), **schedule)
    optimizer = torch.optim.Adam(model.parameters(), runner.optim_wrapper.get_lr()['lr'][0])
    fit = runpy.run_path(str(EXAMPLES / 'plain_loop.py'))['fit']
    assert [loss.selected.tolist() for _ in fit(model, loss, optimizer, first, batches)] == selections
    assert len(set(map(tuple, selections))) > 5
