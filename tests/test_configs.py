import re
import sys

import pytest
from mmengine.dataset import Compose
from mmengine.registry import HOOKS, METRICS, DefaultScope
from mmpretrain.registry import DATASETS

from hcl_mm.engine.config import LOADERS, as_list, classifier_of, innermost, load_config
from hcl_mm.leaderboard.jobs import JobMaker
from hcl_mm.leaderboard.spec import read_spec
from hcl_mm.models.loss import build_module
from tests.runs import ROOT, script

pytestmark = pytest.mark.plugin
# Those of MMSegmentation are built in tests/adapters.
CONFIGS = sorted(
    path for path in (ROOT / 'configs').glob('*/*.py') if path.parent.name not in ('_base_', 'segmentation')
)


def build_parts(cfg):
    model = classifier_of(cfg)
    for part, key in ((model.backbone, 'in_channels'), (model.head, 'in_channels'), (model.head, 'num_classes')):
        part.update({key: 8} if part.get(key) == 'auto' else {})
    with DefaultScope.overwrite_default_scope('mmpretrain'):
        assert build_module(cfg.model).state_dict()
        for hook in as_list(cfg.get('custom_hooks')):
            HOOKS.build(hook)
        for metric in as_list(cfg.test_evaluator or cfg.val_evaluator):
            METRICS.build(metric)
        for loader in filter(None, map(cfg.get, LOADERS)):
            assert DATASETS.get(loader.dataset.type)
            Compose(innermost(loader.dataset).get('pipeline', []))


@pytest.mark.parametrize('path', CONFIGS, ids=lambda path: path.stem)
def test_every_shipped_config_builds_and_is_in_its_readme(path):
    build_parts(load_config(f'hcl_mm::{path.parent.name}/{path.name}'))
    listed = re.findall(r'`([\w{},*-]+?)(?:\.py)?`', (path.parent / 'README.md').read_text())
    patterns = [name.replace('{', '(').replace('}', ')').replace(',', '|') for name in listed if '*' not in name]
    assert any(re.fullmatch(pattern, path.stem) for pattern in patterns)


@pytest.mark.parametrize('path', sorted((ROOT / 'configs').glob('*/*.yaml')), ids=lambda path: path.stem)
def test_every_shipped_spec_makes_its_jobs(path, own_folder):
    spec = read_spec(path)
    maker = JobMaker(spec)
    keys = [maker.job(*pair, point, 0, 'test').key for pair in spec.pairs() for point in spec.points(*pair)]
    assert len(set(keys)) == len(keys) > 1


def test_the_papers_experiment_on_the_real_imclef(real_data, tmp_path, cli, monkeypatch):
    monkeypatch.setenv('HCL_MM_DATA', str(real_data('hmc').parent))
    config = ROOT / 'configs/hcl/hcl_mlp_imclef07d.py'
    cli(
        'train',
        config,
        '--work-dir',
        tmp_path,
        '--cfg-options',
        'log_level=ERROR',
        'default_hooks.checkpoint.interval=25',
    )
    metrics = cli('test', config, tmp_path / 'epoch_25.pth', '--work-dir', tmp_path, '--json')
    assert metrics['hier/hit@1'] > 87.5 and metrics['hier/cons@3'] > 0.834


@pytest.mark.skipif(sys.platform != 'linux', reason='reads the peak memory in kilobytes')
def test_reuters_trains_in_under_3_gb(real_data, tmp_path):
    code = (
        'import resource, sys; from hcl_mm.cli import main; main(sys.argv[1:]); print(resource.getrusage(0).ru_maxrss)'
    )
    arguments = [
        'train',
        ROOT / 'configs/hcl/hcl_mlp_reuters-rcv1.py',
        '--work-dir',
        tmp_path,
        '--cfg-options',
        'train_cfg.max_epochs=1',
    ]
    done = script(sys.executable, '-c', code, *arguments, HCL_MM_DATA=str(real_data('reuters_rcv1').parent))
    (tmp_path / 'epoch_1.pth').unlink()
    assert int(done.stdout.split()[-1]) < 3e6
