"""What every adapter has to do. Each project's tests skip without it; `make test-projects` installs and runs them."""

import sys

import pytest
import torch

from hcl_mm import compat
from hcl_mm.apis import attach, train
from hcl_mm.engine.config import load_config
from hcl_mm.io.config_text import write_config
from hcl_mm.io.paths import config_path
from hcl_mm.io.weights import read_checkpoint
from tests.runs import script

SMALL_RESNET = dict(depth=18, stem_channels=8, base_channels=8, init_cfg=None)


def own_config(folder, stock, model, dataset, **changes):
    """A stock config, cut down to four iterations of a small model on the given data."""
    loader = dict(_delete_=True, batch_size=2, num_workers=0, dataset=dataset)
    evaluation = loader | dict(sampler=dict(type='DefaultSampler', shuffle=False))
    variables = dict(
        _base_=[str(config_path(stock))],
        model=model,
        train_dataloader=evaluation,
        val_dataloader=evaluation,
        test_dataloader=evaluation,
        train_cfg=dict(_delete_=True, type='IterBasedTrainLoop', max_iters=4, val_interval=4),
        param_scheduler=[],
        default_hooks=dict(checkpoint=dict(_delete_=True, type='CheckpointHook', by_epoch=False, interval=2)),
        log_processor=dict(by_epoch=False),
        randomness=dict(seed=0),
        log_level='WARNING',
        work_dir=str(folder / 'run'),
    )
    return write_config(folder / 'mine.py', 'A test.', variables | changes, force=True)


def taxonomy(folder, classes):
    """Class i is in group i % 4, and the groups are in two kinds."""
    edges = [(f'kind{i % 2}', f'group{i}') for i in range(4)] + [(f'group{i % 4}', n) for i, n in enumerate(classes)]
    (folder / 'tree.csv').write_text('parent,child\n' + ''.join(f'{top},"{name}"\n' for top, name in edges))
    return folder / 'tree.csv'


def attached(config, tree, classes=None, **hook):
    """The attached config, loaded, with some arguments on its hook."""
    attach(config, tree, config.with_name('hcl.py'), classes, force=True)
    cfg = load_config(config.with_name('hcl.py'))
    cfg.custom_hooks[-1].update(hook)
    return cfg


def check_a_whole_run(cli, config, tree, loader, classes=None):
    """Stock training, HCL switched off, HCL, resuming, and the checkpoints both ways. Gives the test metrics."""
    folder = config.parent
    compat.allow_stock_checkpoints()

    def run(cfg, name, **options):
        metrics = train(cfg, {'work_dir': str(folder / name)} | options)
        return metrics, read_checkpoint(folder / name / 'iter_4.pth')

    def losses(checkpoint):
        return checkpoint['message_hub']['log_scalars']['train/loss'].data[0].tolist()

    def is_same(first, second):
        assert first['state_dict'].keys() == second['state_dict'].keys()
        return all(torch.equal(value, second['state_dict'][name]) for name, value in first['state_dict'].items())

    (stock_metrics, stock), (off_metrics, off) = (
        run(config, 'stock'),
        run(attached(config, tree, classes, handover=(0, 0)), 'off'),
    )
    assert losses(off) == losses(stock) and is_same(off, stock)

    cfg = attached(config, tree, classes, release=None, handover=None)
    assert cfg.model == load_config(config).model
    metrics, whole = run(cfg, 'whole')
    assert losses(whole)[0] == losses(stock)[0] and not is_same(whole, stock)
    assert all(value.isfinite().all() for value in whole['state_dict'].values())
    state = whole['meta']['hcl_mm_curriculum']
    assert any(state['selected']) and state['threshold'] > 0

    # Its threshold comes from the first iteration alone, so only the checkpoint can have brought it.
    resumed_metrics, resumed = run(cfg, 'resumed', resume=True, load_from=str(folder / 'whole/iter_2.pth'))
    assert resumed['meta']['iter'] == 4 and resumed['meta']['hcl_mm_curriculum']['threshold'] == state['threshold']
    assert resumed_metrics.keys() == metrics.keys() > stock_metrics.keys()

    scored = cli('test', folder / 'hcl.py', folder / 'stock/iter_4.pth', '--json')
    assert scored == pytest.approx(off_metrics)
    assert 'for MMPretrain' in cli('test', folder / 'hcl.py', folder / 'stock/iter_4.pth', '--tta', status=2)
    assert 'has HCL already' in cli('attach', folder / 'hcl.py', '--hierarchy', tree, '-o', folder / 'b.py', status=2)

    # The stock loader needs torch's guard off for any of MMEngine 0.10.7's checkpoints.
    package, _, name = loader.rpartition('.')
    code = (
        f"import sys, torch; sys.modules['hcl_mm'] = sys.modules['mmpretrain'] = None; from {package} import {name}\n"
        f"loaded, saved = {name}(*sys.argv[1:], device='cpu').state_dict(), torch.load(sys.argv[2])['state_dict']\n"
        'assert loaded.keys() == saved.keys() and all(torch.equal(loaded[key], saved[key]) for key in saved)'
    )
    files = folder / 'hcl.py', folder / 'whole/iter_4.pth'
    script(sys.executable, '-c', code, *files, TORCH_FORCE_NO_WEIGHTS_ONLY_LOAD='1')
    return scored


def check_one_step(config, tree, classes=None):
    """The first iteration's losses reach the curriculum, which selects its share of the nodes. Gives its state."""
    options = {'train_cfg.max_iters': 1, 'val_cfg': None, 'val_dataloader': None, 'val_evaluator': None}
    train(attached(config, tree, classes, release=None), options | {'default_hooks.checkpoint.save_optimizer': False})
    checkpoint = read_checkpoint(config.parent / 'run/iter_1.pth')
    state = checkpoint['meta']['hcl_mm_curriculum']
    assert sum(state['selected']) == round(0.4 * len(state['nodes']))
    assert all(value.isfinite().all() for value in checkpoint['state_dict'].values())
    return state
