import os
import subprocess
import sys

from tests.conftest import ROOT

SCRIPT = """
import sys
sys.addaudithook(lambda event, _: event in ('socket.connect', 'socket.getaddrinfo', 'os.fork') and sys.exit(event))
from hcl_mm.io.runtimes import import_onnxruntime, import_openvino
import_openvino().Core().available_devices
import_onnxruntime().get_available_providers()
assert not [name for name in sys.modules if 'telemetry' in name and 'openvino' in name]
"""


def test_the_runtimes_start_no_telemetry(tmp_path):
    """Telemetry would also leave an identifier in the home folder."""
    unset = ('ORT_DISABLE_TELEMETRY', 'CI', 'XDG_CACHE_HOME')
    environment = {name: value for name, value in os.environ.items() if name not in unset} | {'HOME': str(tmp_path)}
    subprocess.run([sys.executable, '-c', SCRIPT], env=environment, cwd=ROOT, check=True)
    assert not [path for path in tmp_path.rglob('*') if path.is_file()]
