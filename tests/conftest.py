import os
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

os.environ.setdefault('OMP_NUM_THREADS', '1')  # the tests run in parallel themselves
settings.register_profile(
    'quick', max_examples=60, deadline=None, derandomize=True, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile('quick')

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


@pytest.fixture
def write(tmp_path):
    """Writes a file under the test's folder and gives its path."""

    def write(name, content):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    return write
