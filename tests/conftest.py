import gc
import json
import os
import shutil
import sys
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings
from hypothesis.internal.conjecture import providers

os.environ['ORT_DISABLE_TELEMETRY'] = '1'  # some tests import ONNX Runtime themselves
os.environ.setdefault('OMP_NUM_THREADS', '1')  # the tests run in parallel themselves
if os.environ.get('HCL_MM_TEST_CUDA'):
    os.environ.setdefault('CUBLAS_WORKSPACE_CONFIG', ':4096:8')  # which deterministic matrix products need
else:  # the suite compares runs in this process with scripts on the CPU
    os.environ['CUDA_VISIBLE_DEVICES'] = ''
settings.register_profile(
    'quick', max_examples=60, deadline=None, derandomize=True, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile('quick')
# Hypothesis would also draw the constants of loaded modules, so a test's examples would depend on the tests before it.
providers.is_local_module_file = lambda _: False

ROOT = Path(__file__).parent.parent
DATA = Path(os.environ.get('HCL_MM_DATA') or ROOT / 'data').absolute()


@pytest.fixture(scope='session')
def real_data():
    """Gives the folder of a real data set, or skips. With HCL_MM_REQUIRE_DATA set, as in CI, it fails instead."""

    def find(name):
        if not (DATA / name).exists():
            (pytest.fail if os.environ.get('HCL_MM_REQUIRE_DATA') else pytest.skip)(f'needs {DATA / name}')
        return DATA / name

    return find


@pytest.fixture(autouse=True, scope='session')
def own_digest_notes(tmp_path_factory):
    os.environ.setdefault(
        'HF_HOME', str(Path(os.environ.get('XDG_CACHE_HOME') or Path.home() / '.cache') / 'huggingface')
    )
    os.environ['XDG_CACHE_HOME'] = str(tmp_path_factory.mktemp('cache'))


@pytest.fixture(autouse=True)
def unformatted_configs(monkeypatch):
    """MMEngine lays its config out with yapf four times a run, which takes longer than these runs. Scripts keep it."""
    for module in ('mmengine.config.config', 'yapf.yapflib.yapf_api'):
        if module in sys.modules:
            monkeypatch.setattr(sys.modules[module], 'FormatCode', lambda text, **_: (text, False), raising=False)


@pytest.fixture(autouse=True)
def no_runner_is_training():
    """A stock Runner that an error stopped leaves its stage in the hub, where a hookless loss looks for its data."""
    if module := sys.modules.get('mmengine.logging.message_hub'):
        module.MessageHub.get_current_instance().update_info('loop_stage', None)


@pytest.fixture(autouse=True)
def no_ensemble_on_rows(monkeypatch):
    """The default preset trains networks on 500 feature rows or more, which takes minutes. Its own tests ask for it."""
    if module := sys.modules.get('hcl_mm.classifier.solving'):
        monkeypatch.setattr(module, 'LEAST_ENSEMBLE_ROWS', 10**9)


@pytest.fixture
def write(tmp_path):
    """Writes a file under the test's folder and gives its path."""

    def write(name, content):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    return write


def pytest_collection_modifyitems(items):
    gc.freeze()  # or every collection would go through all that the imports left
    for item in items:
        part = item.path.relative_to(ROOT / 'tests').parts[0] if item.path.is_relative_to(ROOT / 'tests') else ''
        if part in ('datasets', 'models', 'evaluation', 'engine', 'apis', 'leaderboard', 'test_compat.py'):
            item.add_marker(pytest.mark.plugin)


@pytest.fixture
def cli(capsys):
    """Runs hcl-mm in this process. Gives the parsed JSON with --json, else the text; with status=2, the error,
    unless output is asked for."""
    from hcl_mm.cli import main

    def run(*arguments, status=0, output=False):
        capsys.readouterr()
        assert main(list(map(str, arguments))) == status, capsys.readouterr().err[-3000:]
        out, error = capsys.readouterr()
        return error if status == 2 and not output else json.loads(out) if '--json' in arguments else out

    return run


@pytest.fixture
def own_folder(tmp_path, monkeypatch):
    """Works in the test's folder, with its own data and caches."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv('HCL_MM_DATA', str(tmp_path / 'data'))
    return tmp_path


@pytest.fixture
def page():
    """A browser's tab. With HCL_MM_REQUIRE_DATA set, as in CI, a missing browser fails the test."""
    if not (browser := shutil.which('chromium') or shutil.which('google-chrome')):
        (pytest.fail if os.environ.get('HCL_MM_REQUIRE_DATA') else pytest.skip)('needs chromium on the PATH')
    from playwright.sync_api import sync_playwright

    with sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=browser).new_context(offline=True).new_page()
