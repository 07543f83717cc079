"""Compiling a network by OpenVINO. That takes seconds, so the last few results stay in the user's cache folder."""

import hashlib
import io
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

import platformdirs
import torch

from hcl_mm import __version__
from hcl_mm.errors import HclError
from hcl_mm.io.atomic import atomic_path
from hcl_mm.io.runtimes import import_openvino

_MOST_STREAMS = 8
_KEPT_FILES = 6


def compiled_network(digest: str, onnx_content: Callable[[], bytes]) -> Any:
    """OpenVINO's ``CompiledModel`` for this CPU and PyTorch's number of threads. ``digest`` names the network."""
    openvino = import_openvino()
    core = _core()
    threads = torch.get_num_threads()
    settings = {
        'INFERENCE_PRECISION_HINT': 'f32',  # or the layers between would use bfloat16 on some processors
        'INFERENCE_NUM_THREADS': threads,
        'NUM_STREAMS': min(threads, _MOST_STREAMS),
        'ENABLE_CPU_PINNING': False,  # other programs, and the threads that decode, share the cores
    }
    processor = [core.get_property('CPU', name) for name in ('FULL_DEVICE_NAME', 'OPTIMIZATION_CAPABILITIES')]
    identity = ascii([digest, __version__, openvino.__version__, processor, settings])
    file = platformdirs.user_cache_path('hcl_mm') / 'networks' / hashlib.sha256(identity.encode()).hexdigest()[:24]
    with suppress(OSError, RuntimeError):
        return core.import_model(io.BytesIO(_read(file)), 'CPU', settings)
    compiled = core.compile_model(core.read_model(onnx_content()), 'CPU', settings)
    with suppress(OSError, HclError):  # it is only a saving
        content = io.BytesIO()
        compiled.export_model(content)
        _write(file, content.getvalue())
    return compiled


@cache
def _core() -> Any:
    """One for the whole process.

    Each core installs a stack for signals, and puts the earlier one back when it is dropped. With two cores, that may
    be freed memory, and the next signal then kills the process.
    """
    return import_openvino().Core()


def _read(file: Path) -> bytes:
    """A file starts with its checksum, as OpenVINO would not notice damage."""
    with open(file, 'rb') as stream:
        checksum, content = stream.read(32), stream.read()
    if hashlib.sha256(content).digest() != checksum:
        raise OSError(f'{file} is damaged')
    with suppress(OSError):
        file.touch()
    return content


def _write(file: Path, content: bytes) -> None:
    with atomic_path(file) as partial:
        partial.write_bytes(hashlib.sha256(content).digest() + content)
    for old in sorted(file.parent.iterdir(), key=lambda path: path.stat().st_mtime)[:-_KEPT_FILES]:
        old.unlink()
