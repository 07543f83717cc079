import os
import pickle
import sys

import numpy as np
import pytest
import torch
from mmengine.logging import HistoryBuffer

from hcl_mm import HclError, compat
from hcl_mm.datasets import ColorJitter
from hcl_mm.engine.config import load_config
from hcl_mm.io.weights import read_checkpoint
from tests.runs import script


def test_a_stock_checkpoint_loads_with_the_guard_on(tmp_path):
    torch.save({'message_hub': {'loss': HistoryBuffer([1.0, 3.0], [1, 1])}, 'best': np.float64(2)}, tmp_path / 'a.pth')
    compat.allow_stock_checkpoints()
    assert read_checkpoint(tmp_path / 'a.pth')['message_hub']['loss'].mean() == 2


class Calls:
    def __init__(self, *call):
        self.call = call

    def __reduce__(self):
        return self.call[0], self.call[1:]


@pytest.mark.parametrize('payload', [Calls(getattr, HistoryBuffer, '__init__'), Calls(os.getcwd)])
def test_a_checkpoint_that_could_run_code_is_refused(tmp_path, payload):
    compat.allow_stock_checkpoints()
    torch.save({'state_dict': payload}, tmp_path / 'a.pth')
    with pytest.raises(HclError, match='a.pth.*could run code'):
        read_checkpoint(tmp_path / 'a.pth')
    with pytest.raises((pickle.UnpicklingError, HclError)):
        torch.load(tmp_path / 'a.pth')


def test_a_config_inherits_from_mmpretrain(write):
    assert load_config(write('a.py', "_base_ = 'mmpretrain::resnet/resnet18_8xb32_in1k.py'")).model.backbone.depth == 18


def test_hue_jitter_works_and_keeps_the_channel_order():
    blue = np.zeros((4, 4, 3), np.uint8) + np.array([200, 0, 0], np.uint8)
    torch.manual_seed(0)
    results = np.array([ColorJitter(hue=0.1)({'img': blue})['img'][0, 0] for _ in range(20)])
    assert (results.argmax(1) == 0).all() and results[:, 1].any() and results[:, 2].any()


def test_a_missing_stack_gets_the_install_line(monkeypatch):
    monkeypatch.setattr(compat.importlib.util, 'find_spec', lambda name: None)
    with pytest.raises(HclError, match=r'pip install "hcl-mm\[mmlab\]"'):
        compat.require_stack()


@pytest.mark.parametrize(
    ('call', 'message'), [(compat.import_models, 'transformers<5'), (compat.require_stack, 'headless')]
)
def test_an_import_that_fails_names_its_cause(monkeypatch, call, message):
    def fail(name):
        raise ImportError('something')

    monkeypatch.setattr(compat.importlib, 'import_module', fail)
    monkeypatch.setattr(compat, '_major_version', lambda package: 5)
    with pytest.raises(HclError, match=message):
        call()


def test_importing_and_help_load_neither_torch_nor_openmmlab_and_the_registry_patches_nothing():
    code = 'import sys, hcl_mm.cli; hcl_mm.cli.build_parser().format_help()\n'
    code += 'print({"torch", "mmengine"} & set(sys.modules))\n'
    code += 'import torch; guard = torch.serialization.get_safe_globals; before = guard()\n'
    code += 'import hcl_mm.registry; print([own for own in guard() if own not in before and "mmengine" in str(own)])'
    assert script(sys.executable, '-c', code).stdout == 'set()\n[]\n'
